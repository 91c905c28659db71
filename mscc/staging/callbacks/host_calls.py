"""A callback is the last resort, for what truly needs Python while the compiled function runs."""

from __future__ import annotations

import ast
import contextlib
import functools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import Value
from mscc.ir.dtypes import Array
from mscc.ir.tree import leaves
from mscc.staging.callbacks.visibility import OutsideView, has_changed
from mscc.staging.errors import Refusal, mark_deliberate, refusal_at, unmark
from mscc.staging.objects.slots import AttributeSlot, CellSlot, ContentsSlot, Slot
from mscc.staging.objects.stand_ins import HostValue
from mscc.staging.state.constant_evaluation import evaluate_early
from mscc.staging.state.copies import contents_of, have_changed, references_to
from mscc.staging.state.effect_log import Bailout, current_log, once
from mscc.staging.state.hints import RestartHints
from mscc.staging.state.stage import Stage
from mscc.staging.values.marshalling import CallbackMarshaller, unmarshal
from mscc.tensors.mutation import assign, assign_changes, assign_memory
from mscc.tensors.ndarrays import StagedArray
from mscc.tensors.parameter import Parameter
from mscc.tensors.tensor import Tensor, wrap
from mscc.tensors.trace import Watched, casting_weights, current, eagerly

# Each gives an array that shares the memory of its first argument.
_LENDERS = (Tensor.asnumpy, Tensor.numpy, Parameter.asnumpy, np.asarray, np.asanyarray)
IN_PLACE = frozenset("iadd iand ifloordiv ilshift imatmul imod imul ior ipow irshift isub itruediv ixor".split())


@dataclass
class _Outcome:
    result: Any = None
    error: BaseException | None = None
    # The new contents of the tensors that it wrote, under the keys of `_Callback._tensors`.
    written: dict[Hashable, Array] = field(default_factory=dict)
    # The outside places that it stored to, where the function does too.
    stored: list[Slot] = field(default_factory=list)
    # Its copies of the function's own objects, if it has changed or kept one.
    copies: dict[int, Any] = field(default_factory=dict)
    has_changed_copy: bool = False
    # By position among the tensors, its copies of staged arrays that something still refers to, as a view does.
    kept_arrays: dict[int, Array] = field(default_factory=dict)

    def size(self) -> int:
        held = (*leaves(self.result), *self.written.values()) if type(self.result) is tuple else (self.result,)
        return sum(each.nbytes for each in held if isinstance(each, np.ndarray | Tensor))


def call_at_run_time(
    stage: Stage,
    function: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    reason: str,
    *,
    is_effect: bool = False,
    sees_outside: bool = True,
    is_whole_call: bool = False,
    may_repeat: bool = False,
) -> HostValue:
    """Leave the call to Python, at this point of every run. An effect would need that even on constants.

    With `is_whole_call`, it is all that the call expression in the source does. With `may_repeat`, it does no harm to
    make the call again, where the program has been staged again in such a way that its operands have other origins.
    """
    return _Callback(stage, function, args, kwargs, reason, is_effect, sees_outside, is_whole_call, may_repeat).emit()


def _temporaries(node: ast.AST | None, hosts: Sequence[HostValue]) -> list[HostValue]:
    """Return the results that no name holds, since they come from calls right inside this call."""
    if not isinstance(node, ast.Call):
        return []
    receiver = node.func.value if isinstance(node.func, ast.Attribute) else None
    calls = [each for each in (receiver, *node.args, *(x.value for x in node.keywords)) if isinstance(each, ast.Call)]
    methods = [host for host in hosts if receiver is not None and host.origin is node.func and not host.lent]
    results = (*hosts, *(source for method in methods for source in method.sources))
    return [*methods, *(host for host in results if host.origin in calls and not host.lent)]


def _call(function: Any, args: Any, kwargs: Any) -> Any:
    return function(*args, **kwargs)


def _caller_at(stage: Stage) -> Callable[[Any, Any, Any], Any]:
    """Return `_call`, in a frame that passes for the user's line: logging, warnings and tracebacks look at their
    caller.
    """
    frame = next((frame for frame in reversed(stage.frames) if not frame.keeps_location), None)
    if frame is None or (location := stage.builder.location) is None:
        return _call
    code = _call.__code__.replace(
        co_filename=location.file, co_name=frame.function.__name__, co_firstlineno=max(location.line - 1, 0)
    )
    return FunctionType(code, frame.function.__globals__)


def _ancestors(hosts: Sequence[HostValue]) -> Iterable[HostValue]:
    found, pending = dict[int, HostValue](), list(hosts)
    while pending:
        if id(host := pending.pop()) not in found:
            found[id(host)] = host
            pending += host.sources
    return found.values()


def _can_host(slot: Slot) -> bool:
    """Return whether callbacks could take over the object that it belongs to."""
    is_instance = not isinstance(slot.holder, Watched | Tensor | type | ModuleType | FunctionType)
    return isinstance(slot, ContentsSlot) or (isinstance(slot, AttributeSlot) and is_instance)


class _Callback:
    def __init__(
        self,
        stage: Stage,
        function: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        reason: str,
        is_effect: bool,
        sees_outside: bool,
        is_whole_call: bool,
        may_repeat: bool,
    ) -> None:
        self._stage, self._reason, self._location = stage, reason, stage.builder.location
        self._site, self._call = stage.site(function), _caller_at(stage)
        self._sent = sent = CallbackMarshaller(stage, keeps_parameters=is_effect)
        self._pattern = sent((function, tuple(args), tuple(kwargs.items())))
        computed = [host for host in sent.hosts if not host.is_constant]
        unknown = [value for value in sent.values if value.data is None]
        if unknown and not stage.rolling.is_speculating and not is_effect and not sent.hosts:
            if all(evaluate_early(value, stage.rolling.loops) is not None for value in unknown):
                stage.prefer_unrolling()
            stage.arrays.prefer_constant_arguments(unknown)
        is_inevitable = any(host.is_inevitable for host in sent.hosts) or (is_effect and not computed)
        stage.note_callback(reason, is_inevitable=is_inevitable, is_new=not computed)

        operand_types = tuple((x.dtype, tuple(n if isinstance(n, int) else -1 for n in x.shape)) for x in unknown)
        self._result = result = HostValue(hash((self._site, operand_types, *(x.key for x in computed))))
        stage.allocated(result)
        may_repeat &= is_effect or len(computed) == len(sent.hosts)
        self._log_key = self._site, may_repeat and tuple(host.lineage for host in computed)
        result.lineage = hash(self._log_key)
        result.is_inevitable, result.recursive_calls = is_inevitable, stage.recursive_calls
        roots = (*sent.outside, *(root for host in sent.hosts for root in host.roots))
        result.roots = list({id(root): root for root in roots}.values())
        result.sources = computed
        for host in _ancestors(computed) if is_effect else ():
            host.roots = list({id(root): root for root in (*host.roots, *result.roots)}.values())  # It may keep them.
        result.lent = list({id(pair[1]): pair for host in computed for pair in host.lent}.values())
        self._lent = [(tensor, host) for tensor, host in result.lent if stage.can_reach(tensor)]
        if any(function is each for each in _LENDERS) and args and isinstance(args[0], Tensor):
            result.lent = [(args[0], result)]
        # The result of an in-place operator is the array that it was given, and staged code goes on with its own.
        self._returns_operand = any(function is getattr(operator, name) for name in IN_PLACE)
        # By position among the tensors, what stands for each copy that is known to outlive the call.
        known = sorted(stage.hints.kept_arrays.get(self._site, ()))
        self._kept_arrays = {number: HostValue() for number in known if number < len(sent.tensors)}
        result.lent += [(sent.tensors[number][1], host) for number, host in self._kept_arrays.items()]
        is_numpy = str(getattr(function, "__module__", "")).startswith("numpy") and bool(sent.tensors)
        is_numpy |= any(tensor._is_array for _, tensor in sent.tensors)
        result.is_from_numpy = is_numpy or any(host.is_from_numpy for host in computed)
        self._view = OutsideView(
            stage, result.roots if sees_outside else (), has_effects=is_effect, draws=is_effect and not computed
        )
        result.origin = node = stage.frames[-1].node if stage.frames else None
        self._temporaries = _temporaries(node, computed) if is_whole_call else []
        self._errors = np.geterr() if np.geterr() != stage.callbacks.numpy_errors else None
        self._weight_dtype = current.weight_dtype
        self._scopes, self._repeats = list(stage.scopes), stage.repeats
        self._occurrence = self._site, stage.callbacks.counts[self._site]
        stage.callbacks.counts[self._site] += 1
        self._may_keep = is_effect and sees_outside
        # For each position among the copies, what stands for that object after the callback.
        self._taken_over: dict[int, HostValue] = {}
        self._writes = list(stage.hints.callback_writes.get(self._site, {}).items())

    def emit(self) -> HostValue:
        stage, result = self._stage, self._result
        if (error := stage.hints.raised.get(self._occurrence)) is not None:
            p.callback(p.Action(self._pass_over, (self._reason,)), [])
            raise mark_deliberate(unmark(error))
        operands = [*self._sent.values, *self._view.operands]
        tensors = {key: self._staged_tensor(key) if outside is None else outside for key, outside in self._writes}
        self._writes = [(key, outside) for key, outside in self._writes if tensors[key] is not None]
        present = [stage.read(tensors[key]) for key, _ in self._writes]
        action = p.Action(self._run, (self._reason,))
        written = p.callback(action, [*operands, *present], [value.type for value in present])
        weights = [stage.read(weight) for weight in self._view.weights()]
        inherited = (value for host in self._sent.hosts for value in host.inputs)
        result.inputs = list(dict.fromkeys([*operands, *weights, *inherited]))
        for (key, _), value in zip(self._writes, written, strict=True):
            self._take_write(key, tensors[key], value)
        self._move_copies_to_host()
        for tensor, host in result.lent:
            if any(host is own for own in (result, *self._kept_arrays.values())):
                base = tensor._base if isinstance(tensor, StagedArray) and tensor._base is not None else tensor
                stage.after_writes(base, functools.partial(self._refresh, tensor, host))
        return result

    def _take_write(self, key: Any, tensor: Tensor, value: Value) -> None:
        if isinstance(key, tuple) and key[0] == "lent":
            assign_memory(tensor, value)
        elif not tensor._is_array and self._stage.write_times.is_view(tensor):
            assign_changes(tensor, value)
        else:
            assign(tensor, wrap(value))

    def _move_copies_to_host(self) -> None:
        stage, result, copies = self._stage, self._result, self._sent.copies
        is_changed = stage.hints.kept_copies.get(self._site)
        for position, original in enumerate(copies.originals):
            stage.escapes.sent.setdefault(id(original), []).append(copies)
            is_older = stage.allocation_region(original) is not stage.region
            copies.are_used_later |= (is_older and self._repeats) or any(original is x for x in stage.inputs.containers)
            if is_changed is None:
                continue
            if not is_older and stage.owner_of_memory(original) is original and original not in stage.shared_arrays:
                host = self._taken_over[position] = stage.allocated(HostValue(hash((result.key, position))))
                host.inputs, host.roots, host.is_inevitable = result.inputs, result.roots, result.is_inevitable
                host.recursive_calls, stage.escapes.hosted[id(original)] = stage.recursive_calls, host
            elif is_changed:
                raise Refusal(
                    "this call changes its argument in place at run time, but that is a view, or was made outside this "
                    "run-time branch or loop; use a function that returns its result"
                )
            else:
                stage.aliasing.copied[id(original)] = original

    def _staged_tensor(self, key: Any) -> Any:
        kind, position = key
        tensors = [tensor for _, tensor in self._sent.tensors] if kind == "given" else [x for x, _ in self._lent]
        return tensors[position] if position < len(tensors) else None

    def _refresh(self, tensor: Tensor, host: HostValue) -> None:
        """Make a write to a tensor show in the array that shares its memory."""
        lent, site = host.latest, self._stage.site(np.copyto)

        def run(arrays: Sequence[Array]) -> list[Array]:
            once(site, lambda: np.copyto(lent.value, arrays[0]) if lent.is_shared else None)
            return []

        p.callback(p.Action(run, (self._reason,)), [self._stage.read(tensor)])

    # What follows runs with the compiled program.

    def _pass_over(self, arrays: Sequence[Array]) -> list[Array]:
        """Skip the logged call that raised, so that the next one from this line does not get its outcome."""
        once(self._log_key, _Outcome)
        return []

    def _run(self, arrays: Sequence[Array]) -> list[Array]:
        count = len(arrays) - len(self._writes)
        outcome = once(self._log_key, lambda: self._compute(arrays[:count]), _Outcome.size)
        if outcome.error is not None:
            raise self._for_scopes(outcome.error)
        latest = self._result.latest
        latest.value, latest.outcome = outcome.result, outcome
        for position, host in self._taken_over.items():
            host.latest.value = outcome.copies.get(position)
        for temporary in self._temporaries:
            # The file in `open(path, "w").write(text)` is closed only when nothing refers to it.
            if hasattr(temporary.latest, "outcome"):  # It may lie in an arm that was never taken.
                temporary.latest.value = temporary.latest.outcome.result = None
        if any(host is self._result for _, host in self._result.lent):
            latest.is_shared = isinstance(outcome.result, np.ndarray) and outcome.result.dtype == arrays[0].dtype
        for number, host in self._kept_arrays.items():
            host.latest.value, host.latest.is_shared = outcome.kept_arrays.get(number), number in outcome.kept_arrays
        if (log := current_log()) is not None:
            log.hosts[id(self._result)] = self._result
        self._require_expected(outcome)
        new_values = [outcome.written.get(key, old) for (key, _), old in zip(self._writes, arrays[count:], strict=True)]
        if any(
            (new.shape, new.dtype) != (old.shape, old.dtype)
            for new, old in zip(new_values, arrays[count:], strict=True)
        ):
            raise refusal_at(self._location, "this call gives a Parameter another shape or dtype; make it outside")
        return new_values

    def _compute(self, arrays: Sequence[Array]) -> _Outcome:
        outcome, count = _Outcome(), len(self._sent.values)
        given = [np.array(array) for array in arrays[:count]]
        watched: list[tuple[Hashable, Array, Array]] = [
            (("given", number), given[at], arrays[at]) for number, (at, _) in enumerate(self._sent.tensors)
        ]
        for number, (_, host) in enumerate(self._lent):
            if getattr(host.latest, "is_shared", False):
                watched.append((("lent", number), host.latest.value, host.latest.value.copy()))
        staged_arrays = [(number, at) for number, (at, tensor) in enumerate(self._sent.tensors) if tensor._is_array]
        errors = np.errstate(**self._errors) if self._errors else contextlib.nullcontext()
        shown = self._view.shown(arrays[count:], outcome.written, outcome.stored)
        with eagerly(), casting_weights(self._weight_dtype), shown, errors:
            request = function, args, keywords = unmarshal(self._pattern, given)
            variables = [(slot, slot.get()) for slot in self._variables_in(request)]
            copies = self._sent.copies.take()
            contents = contents_of(copies)
            kept = [*copies.values(), *filter(callable, (*args, *dict(keywords).values()))] if copies else []
            references = references_to(kept)
            array_references = [references_to([given[at]]) for _, at in staged_arrays]
            try:
                outcome.result = self._call(function, args, dict(keywords))
            except BaseException as error:
                if not self._scopes:
                    raise
                outcome.error = error
        if not all(slot.is_unchanged(old, slot.get()) for slot, old in variables):
            raise refusal_at(
                self._location,
                "this call assigns to a variable of the compiled function at run time, which compiled code would not "
                "see; return the value instead",
            )
        if outcome.error is None and not self._returns_operand:
            counts = zip(staged_arrays, array_references, strict=True)
            outcome.kept_arrays = {
                number: given[at] for (number, at), old in counts if references_to([given[at]]) > old
            }
        outcome.has_changed_copy = have_changed(copies, contents)
        is_kept = self._may_keep and outcome.error is None and references_to(kept) > references
        outcome.copies = copies if outcome.has_changed_copy or is_kept or self._taken_over else {}
        outcome.written.update((key, new.copy()) for key, new, old in watched if has_changed(old, new))
        return outcome

    def _variables_in(self, request: Any) -> Iterator[Slot]:
        """Yield the callback's own copies of the variables of each function that the compiled one has made."""
        pending, seen = [request], set[int]()
        while pending and self._sent.codes:
            thing = pending.pop()
            if isinstance(thing, tuple):
                pending += thing
            elif isinstance(thing, functools.partial):
                pending += (thing.func, thing.args, *thing.keywords.values())
            elif isinstance(thing, FunctionType) and id(thing.__code__) in self._sent.codes and id(thing) not in seen:
                seen.add(id(thing))
                slots = [CellSlot(cell) for cell in thing.__closure__ or ()]
                pending += (slot.get() for slot in slots)
                yield from slots

    def _require_expected(self, outcome: _Outcome) -> None:
        site, guards = self._site, self._stage.guards
        broken = self._view.broken_guards()
        fatal = [x for x in broken if not _can_host(x.slot) or self._view.was_read_before(x)]
        if fatal or outcome.stored:
            label = fatal[0].label if fatal else outcome.stored[0].key or guards.label(outcome.stored[0].holder)
            raise refusal_at(
                self._location,
                f"this call changes `{label}` at run time, which the compiled function uses too; "
                "make the call outside the compiled function",
            )
        known = {key for key, _ in self._writes}
        captures = self._stage.inputs.captures
        writes = {key: captures[key].tensor if key in captures else None for key in outcome.written if key not in known}
        copies_matter = bool(outcome.copies) and self._sent.copies.are_used_later
        known_to_matter = self._stage.hints.kept_copies.get(site)
        is_unexpected = copies_matter and (known_to_matter is None or outcome.has_changed_copy > known_to_matter)
        kept_arrays = outcome.kept_arrays.keys() - self._kept_arrays.keys()
        if writes or broken or is_unexpected or kept_arrays:

            def update_hints(hints: RestartHints) -> None:
                hints.kept_copies.update({site: outcome.has_changed_copy} if is_unexpected else {})
                hints.callback_writes[site] = hints.callback_writes.get(site, {}) | writes
                hints.kept_arrays[site] = hints.kept_arrays.get(site, set()) | kept_arrays
                hints.hosted.update((id(guard.slot.holder), guard.slot.holder) for guard in broken)

            message = "this call changes a tensor or an object that the compiled function uses; make it outside"
            raise Bailout(self._location, message, update_hints, [guard.slot for guard in broken])

    def _for_scopes(self, error: BaseException) -> BaseException:
        """Return what to raise, so that the `try` and `with` statements around the callback see its error."""
        if not any(scope.intercepts(type(error)) for scope in self._scopes):
            return error
        message = (
            f"a `try` or `with` would have to see the {type(error).__name__} that this call raises in a run-time loop, "
            "and compiled code cannot catch; test for the condition with `if` instead"
        )

        def update_hints(hints: RestartHints) -> None:
            if self._repeats:
                hints.prefers_unrolling = True
            else:
                hints.raised[self._occurrence] = error

        can_learn = not (self._repeats and self._stage.hints.prefers_unrolling)
        raised = Bailout(self._location, message, update_hints) if can_learn else refusal_at(self._location, message)
        raised.__cause__ = error
        return raised


def receive_values(
    stage: Stage, host: HostValue, placeholders: Sequence[Value], arrays: Callable[[Any], Sequence[Array]]
) -> list[Value]:
    """Return the `arrays` that are made from what the callback computed. A size that varies comes before its tensor."""
    # The inputs are operands here too, so that a gradient that would pass through Python is refused, not lost.
    inputs = [value for value in host.inputs if value.dtype.is_inexact and stage.is_visible(value)]
    received: dict[Value, Value] = {}

    def fetch(wanted: list[Value]) -> None:
        positions = [at for at, value in enumerate(placeholders) if value in wanted]

        def run(_: Sequence[Array]) -> list[Array]:
            made = arrays(host.latest.value)
            return [made[at] for at in positions]

        types = [p.retype(value.type, received) for value in wanted]
        received.update(zip(wanted, p.callback(p.Action(run, ("receive",)), inputs, types), strict=True))

    # The program must know a tensor's size before it can make room for it.
    fetch([value for value in placeholders if value.type.is_static])
    if later := [value for value in placeholders if not value.type.is_static]:
        fetch(later)
    return [received[value] for value in placeholders]
