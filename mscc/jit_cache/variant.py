"""A variant is one compiled form of a `@jit` function, with the checks that say whether a call may use it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import Value
from mscc.jit_cache.alias_checks import AliasChecks
from mscc.jit_cache.fast_call import MISS, fast_call
from mscc.jit_cache.program import Program, interpret_with_checks, run_natively
from mscc.staging.arguments import Matched, match
from mscc.staging.entry import is_countable
from mscc.staging.errors import Refusal
from mscc.staging.objects.patterns import Dynamic, Either, Fixed, Kind, Nested, Pattern
from mscc.staging.objects.slots import ContentsSlot
from mscc.staging.objects.stand_ins import IRRELEVANT, HostValue
from mscc.staging.state.effect_log import current_log
from mscc.staging.values.outside_stores import Known, storing
from mscc.tensors import transactions
from mscc.tensors.borrowing import is_borrowed
from mscc.tensors.context import checks_finite, wanted_target
from mscc.tensors.mutation import latest_value, propagate_view_writes
from mscc.tensors.parameter import Parameter
from mscc.tensors.tensor import Tensor, value_of, wrap
from mscc.tensors.trace import current, epoch
from mscc.tensors.traits import PLAIN
from mscc.tensors.views import living_sources, overlap
from mscc.transforms.per_example import MapVectorizer, has_maps_for_lanes
from mscc.transforms.rewriter import rewrite

_NOT_BUILT = object()


def _leaf_patterns(pattern: Pattern) -> Iterator[Pattern]:
    if not isinstance(pattern, Nested | Either):
        yield pattern
        return
    for part in pattern.items if isinstance(pattern, Nested) else pattern.options:
        yield from _leaf_patterns(part)


class Variant:
    def __init__(self, program: Program, *, is_native: bool = True) -> None:
        self.program = program
        self.staged = staged = program.staged
        self.target, self.weight_dtype = wanted_target(), current.weight_dtype
        self.guards = staged.stage.guards
        # This takes the positional arguments, and returns MISS unless cheap checks show that nothing has changed.
        self.fast: Callable[[Sequence[Any]], Any] = lambda args: MISS
        self.epoch_seen = -1
        # The label of the guard that failed in the latest call, if its arguments fitted.
        self.miss_reason = ""
        self._needs_new_fast_call = True
        stage = staged.stage
        writes_plain_tensor = any(
            not isinstance(self.program.tensors[weight], Parameter) for weight in staged.entry.updated
        )
        # Whether the program would differ if two of its tensors were one.
        self.depends_on_aliasing = bool(
            staged.changed_inputs or writes_plain_tensor or stage.aliasing.compares_identity
        )
        has_effects = self.depends_on_aliasing or bool(staged.stored_slots or staged.changed_containers)
        # The traits of its tensors on which the program depends.
        self.fixed_traits = [] if self.weight_dtype is None else ["is_weight"]
        if stage.inputs.writes_contiguous_copy or (stage.inputs.reads_traits and has_effects):
            self.fixed_traits.append("is_strided")
        self.fixed_inputs = [
            (staged.entry.inputs.index(capture.param), capture.tensor)
            for key, capture in stage.inputs.arguments.items()
            if key in stage.inputs.arguments_also_captured
        ]
        self._alias_checks = AliasChecks(program)
        self._is_effectful = any(op.effectful for op in staged.entry.function.body.ops)
        self.accesses = self._accesses(is_native)
        self.guards.pinned |= stage.inputs.arguments_also_captured
        # They would keep the first call's arguments alive.
        stage.inputs.arguments.clear()
        self._is_native = is_native
        if is_native or stage.checks_finite:
            staged.entry.function.runner = run_natively if is_native else interpret_with_checks
        elif has_maps_for_lanes(staged.entry.function):  # NumPy does a group as fast as one example.
            rewrite(staged.entry.function, MapVectorizer())

    def _accesses(self, is_native: bool) -> transactions.AccessSet:
        """Return what every call touches. A plain tensor is not among it, since another may take its place."""
        staged, accesses = self.staged, transactions.AccessSet()
        for slot in (*self.guards.all, *(slot for slot, _ in staged.counters)):
            accesses.reads.update(transactions.keys_of_place(slot.holder, slot.key))
        for slot in (slot for slots in staged.stored_slots for slot in slots):
            accesses.writes.update(transactions.keys_of_place(slot.holder, slot.key))
        for weight, tensor in self.program.tensors.items():
            if isinstance(tensor, Parameter):
                keys = accesses.writes if weight in staged.entry.updated else accesses.reads
                keys.update(transactions.keys_of([tensor]))
        if is_native and self._is_effectful:
            accesses.writes.add(id(self))  # Its native model stays locked during a callback.
        return accesses

    @property
    def plain_weights(self) -> list[Tensor]:
        """Return the captured tensors that are no Parameters."""
        return [tensor for tensor in self.program.tensors.values() if not isinstance(tensor, Parameter)]

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Return the result, or MISS if this variant does not fit the call."""
        self.miss_reason = ""
        is_for_here = self.target == wanted_target() and self.weight_dtype is current.weight_dtype
        is_for_here &= self.staged.stage.checks_finite == checks_finite()
        if not is_for_here or (found := self._match(args, kwargs)) is None:
            return MISS
        while True:
            transaction = transactions.create(self.accesses, *self._touched(found))
            result = transactions.run(transaction, self._call_in_transaction, transaction, found, args, kwargs)
            if result is not _NOT_BUILT:
                return result
            with self.program.lock:  # Other threads need not wait for the C++ compiler.
                self.program.ensure_built()

    def _call_in_transaction(
        self, transaction: transactions.Transaction, found: Matched | None, args: Any, kwargs: Any
    ) -> Any:
        while True:
            if found and found.containers:
                found = self._match(args, kwargs)  # The transaction before may have changed them.
            if found is None or not self._accepts(found):
                return MISS
            if transactions.widen(transaction, *self._touched(found)):
                break
        return _NOT_BUILT if self.program.executable is None and not self._is_recorded else self._run(found)

    @property
    def _is_recorded(self) -> bool:
        return current.trace.is_taping or not self._is_native

    def _match(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Matched | None:
        found = Matched()
        positional, keywords = self.staged.arguments.items
        if not match(positional, args, found):
            return None
        own = len(found.containers)
        if not match(keywords, kwargs, found):
            return None
        del found.containers[own]  # The dict of keywords is no argument.
        return found

    def _touched(self, found: Matched) -> tuple[list[Any], list[Any]]:
        """Return what this call reads, and what it writes, beyond `accesses`."""
        written: list[Any] = [tensor for tensor, _ in self._written(found) if not isinstance(tensor, Parameter)]
        written += [found.containers[position] for position in self.staged.changed_containers]
        written += [found.ndarrays[position] for position in self.staged.changed_inputs if position in found.ndarrays]
        return [*found.inputs, *found.ndarrays.values(), *found.containers, *self.plain_weights], written

    def _written(self, found: Matched) -> list[tuple[Tensor, Value]]:
        """Return the tensors that the call writes, each with the input that stands for it."""
        staged = self.staged
        return [
            *((found.inputs[position], staged.entry.inputs[position]) for position in staged.changed_inputs),
            *((self.program.tensors[weight], staged.weights[weight].param) for weight in staged.entry.updated),
        ]

    def _accepts(self, found: Matched) -> bool:
        with self.program.lock:
            if not self._still_holds():
                return False
        if any(found.inputs[position] is not tensor for position, tensor in self.fixed_inputs):
            return False
        if any(type(slot.get()) is not kind or not is_countable(slot.get()) for slot, kind in self.staged.counters):
            return False
        if self.fixed_traits and not self._has_same_traits(found):
            return False
        if not self.depends_on_aliasing:
            return True
        watched = self.staged.stage.write_times.watched.values()
        if any(living_sources(tensor) and param not in watched for tensor, param in self._written(found)):
            return False
        tensors: list[Any] = [
            each for each in (*found.inputs, *self.program.tensors.values()) if isinstance(each, Tensor)
        ]
        tensors += found.ndarrays.values()
        return len(set(map(id, tensors))) == len(tensors)

    def _has_same_traits(self, found: Matched) -> bool:
        traits = self.staged.stage.inputs.traits
        return all(
            getattr(tensor._traits, name) is getattr(traits.get(param, PLAIN), name)
            for param, tensor in self._tensors_by_input(found).items()
            for name in (self.fixed_traits if isinstance(tensor, Tensor) else ())
        )

    def _still_holds(self) -> bool:
        now, moved = epoch.count, dict[int, Tensor]()
        has_moved_on = self.guards.namespaces_changed() or now != self.epoch_seen
        broken = self.guards.first_broken(moved, watched_too=has_moved_on)
        if broken is not None:
            self.miss_reason, self.epoch_seen = broken.label, -1
            return False
        self.program.tensors = {
            weight: moved.get(id(tensor), tensor) for weight, tensor in self.program.tensors.items()
        }
        self._needs_new_fast_call |= self.guards.were_refreshed or has_moved_on
        self.epoch_seen = now
        return True

    def _run(self, found: Matched) -> Any:
        staged, written = self.staged, self._written(found)
        self._alias_checks.before_call(found, [tensor for tensor, _ in written])
        counters = [np.array(slot.get()) for slot, _ in staged.counters]
        sources = self._source_contents(found, written)
        if staged.stage.calls_back and (log := current_log()) is not None:
            log.tensors = self._known(found).objects
        if self._is_recorded:
            outputs = self._record(found, [*map(p.literal, counters), *sources])
        else:
            arrays = (np.require(np.asarray(value.data), requirements=("C", "A")) for value in sources)
            outputs = self._execute([*self.program.inputs(found), *counters, *arrays])
        if staged.stage.calls_back:
            self._alias_checks.require_unchanged_containers()
        return self._write_back(found, written, outputs)

    def _write_back(self, found: Matched, written: list[tuple[Tensor, Value]], outputs: list[Value]) -> Any:
        """Make the call's stores and its writes to its arguments, and return its result."""
        staged = self.staged
        has_stores = bool(staged.stored_slots or staged.changed_containers)
        with storing(self._known(found)) if has_stores or staged.returns_containers else nullcontext():
            result, inputs, times, stored, containers = self.program.unpack(outputs)
        epoch.stores += has_stores
        for slots, value in zip(staged.stored_slots, stored, strict=True):
            for slot in () if value is IRRELEVANT else slots:
                slot.set(value)
        for position, value in zip(staged.changed_inputs, inputs, strict=True):
            if position in found.ndarrays:
                found.ndarrays[position][...] = value
            else:
                current.trace.write(found.inputs[position], value_of(value))
        times_by_param = dict(zip(staged.stage.write_times.times, map(value_of, times), strict=True))
        propagate_view_writes(
            (tensor, times_by_param.get(param)) for tensor, param in written if tensor._view is not None
        )
        for position, value in zip(staged.changed_containers, containers, strict=True):
            ContentsSlot(found.containers[position]).set(value)
        return result if staged.returned_array is None else found.ndarrays[staged.returned_array]

    def _source_contents(self, found: Matched, written: list[tuple[Tensor, Value]]) -> list[Value]:
        """Return what the source holds, for each view that the function may update in place."""
        staged, contents = self.staged, []
        for param in staged.stage.write_times.sources:
            view = self._tensors_by_input(found)[param]
            if any(other is not view and overlap(view, other) for other, _ in written):
                raise Refusal(
                    f"`{staged.entry.name}` updates a view in place, and also writes to another that overlaps it; "
                    "pass their source, and take the views inside the function"
                )
            contents.append(latest_value(view))
        return contents

    def _tensors_by_input(self, found: Matched) -> dict[Value, Any]:
        weights = {capture.param: self.program.tensors[weight] for weight, capture in self.staged.weights.items()}
        return dict(zip(self.staged.entry.inputs, found.inputs, strict=False)) | weights

    def _known(self, found: Matched) -> Known:
        params = self.staged.entry.inputs
        objects: dict[Hashable, Any] = {
            param: each for param, each in self._tensors_by_input(found).items() if not is_borrowed(each)
        }
        objects |= {params[at]: array for at, array in found.ndarrays.items()}
        return Known(objects, found.containers, {params[at]: array for at, array in found.lent.items()})

    def _execute(self, arrays: list[Any]) -> list[Value]:
        with self.program.lock:
            self.program.bind_weights()
            if self._needs_new_fast_call:
                self.fast, self._needs_new_fast_call = fast_call(self), False
        return self.program.run(arrays)

    def _record(self, found: Matched, more_inputs: list[Value]) -> list[Value]:
        """Record the call on the eager tape as one operation, whose derivative is compiled in turn."""
        entry, trace = self.staged.entry, current.trace
        self.program.prepare_runner()
        sizes = [p.dim_value(found.sizes[dim.dim]) for dim in entry.dims]
        inputs = [
            value_of(each) if isinstance(each, Tensor) else p.literal(array)
            for each, array in zip(found.inputs, found.arrays(), strict=True)
        ]
        operands = [*sizes, *inputs, *more_inputs, *map(value_of, self.program.tensors.values())]
        results = (p.effectful_call if self._is_effectful else p.call)(entry.function, operands)
        for value in results if self._written(found) else ():
            value.data = np.array(value.data)  # It may be the old contents of something that is about to be written.
        for weight, value in zip(entry.updated, results[len(entry.outputs) :], strict=True):
            trace.write(self.program.tensors[weight], value)
        self._note_untaped_floats(operands, results[: len(entry.outputs)])
        return results[: len(entry.outputs)]

    def _note_untaped_floats(self, operands: list[Value], outputs: list[Value]) -> None:
        """Tell the eager tape of the floats that leave as NumPy's or Python's, which it cannot follow."""

        def note(sources: list[Value], result: Any) -> None:
            current.trace.note_numpy_call(np.asarray, [wrap(each) for each in sources if each.dtype.is_inexact], result)

        for leaf in _leaf_patterns(self.staged.outcome):
            if isinstance(leaf, Dynamic) and leaf.kind in (Kind.ARRAY, Kind.NUMBER, Kind.SCALAR):
                if leaf.dtype.is_inexact and self.staged.stage.arrays.were_used:
                    note(outputs, 0.0)
            elif isinstance(leaf, Fixed) and isinstance(leaf.thing, HostValue) and leaf.thing.is_from_numpy:
                note(operands, getattr(leaf.thing.latest, "value", None))
