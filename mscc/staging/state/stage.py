"""A Stage holds the state of one staging: the IR so far, the undo journal, the captured tensors and the guards."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import CellType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from mscc import primitives as p
from mscc.ir import Block, Builder, TensorType, Value, current_builder
from mscc.ir.dims import lone_symbol
from mscc.ir.dtypes import Array
from mscc.ir.scopes import Root
from mscc.ir.tree import children, is_container, rebuild
from mscc.staging.errors import CannotRoll, Reason, Refusal, Restart
from mscc.staging.objects.purity import is_foreign_object, is_pure, is_transparent
from mscc.staging.objects.slots import AttributeSlot, CellSlot, ContentsSlot, Slot, TensorSlot
from mscc.staging.objects.source import is_python_class
from mscc.staging.objects.stand_ins import Choice, HostValue, Shown
from mscc.staging.state.arrays import Arrays
from mscc.staging.state.constant_evaluation import evaluate_early
from mscc.staging.state.guards import Guards
from mscc.staging.state.handles import Handles
from mscc.staging.state.hints import RestartHints
from mscc.staging.state.limits import check_nesting, check_operations, check_type
from mscc.staging.state.records import Aliasing, Callbacks, Capture, Escapes, Inputs, Rolling, Stores
from mscc.staging.state.regions import Region, Scope
from mscc.staging.state.shared_arrays import SharedArrays
from mscc.staging.state.write_times import WriteTimes
from mscc.tensors import transactions
from mscc.tensors.context import checks_finite, records_scopes
from mscc.tensors.gpu_storage import is_shared
from mscc.tensors.ndarrays import StagedArray
from mscc.tensors.parameter import Parameter
from mscc.tensors.shapes import known_range
from mscc.tensors.tensor import Number, Tensor, wrap
from mscc.tensors.trace import NeedsRunTime, Trace, current

if TYPE_CHECKING:
    from mscc.staging.state.frames import Frame

# A larger constant is stored with the weights, and not in the source.
_MAX_LITERAL_SIZE = 4096
# Characters from Unicode's private area, which mark a run-time value inside a string while it is being formatted.
MARK_OPEN, MARK_CLOSE = "\ue000", "\ue001"


def _position(node: Any) -> tuple[int, ...]:
    return () if node is None else (node.lineno, node.col_offset, node.end_lineno, node.end_col_offset)


class Stage(Trace):
    is_staging = True

    def __init__(self, hints: RestartHints, *, allows_callbacks: bool) -> None:
        super().__init__()
        self.hints = hints
        self.root = Region(0)
        self.regions = [self.root]
        self.builder = Builder(self.root.block)
        self.checks_finite = checks_finite()
        self.builder.root = Root(None, self.checks_finite) if records_scopes() else None
        self.frames: list[Frame] = []
        self.scopes: list[Scope] = []
        self.guards = Guards(self.is_local, lambda slot: any(slot in region.changes for region in self.regions))
        self.inputs, self.stores, self.aliasing, self.rolling = Inputs(), Stores(), Aliasing(), Rolling()
        self.callbacks = Callbacks(allows_callbacks)
        self.escapes = Escapes({key: HostValue.of(thing) for key, thing in hints.hosted.items()})
        self.write_times, self.shared_arrays, self.handles = WriteTimes(self), SharedArrays(self), Handles(self)
        self.arrays = Arrays(self)
        self.recursive_calls = 0
        # While a string is being formatted, the run-time values in it.
        self.shown: list[Shown] | None = None
        # The interpreter sets these two.
        self.interpret: Callable[[Any, Sequence[Any], Mapping[str, Any]], Any]
        self.before_raise: Callable[[BaseException], None]
        self._allocations: dict[int, tuple[Any, Region]] = {}
        self._opaque_types: dict[type, bool] = {}
        self._after_writes: dict[int, list[tuple[Region, Callable[[], None]]]] = {}

    # Regions and the journal.

    @property
    def region(self) -> Region:
        return self.regions[-1]

    @property
    def repeats(self) -> bool:
        return any(region.repeats for region in self.regions)

    @contextmanager
    def inside(self, region: Region | None = None, changes: Mapping[Slot, Any] | None = None) -> Iterator[Region]:
        """Stage into a new region, or again into one that left these `changes`, and then undo its stores."""
        check_nesting(len(self.regions))
        region = region or Region(len(self.regions))
        self.regions.append(region)
        region.is_open = True
        try:
            with self.builder.inside(region.block), self.builder.at(self.builder.location):
                for slot, value in (changes or {}).items():
                    self.store(slot, value)
                yield region
        finally:
            region.roll_back()
            region.is_open = False
            self.regions.pop()
            self.region.read_lists |= region.read_lists

    def allocated(self, thing: Any) -> Any:
        """Note an object that the staged code has just made."""
        self._allocations[id(thing)] = thing, self.region
        return thing

    def allocated_with(self, part: Any, whole: Any) -> Any:
        """Note an object that is as old as another of the function's own."""
        self._allocations.setdefault(id(part), (part, self._allocations[id(whole)][1]))
        return part

    def allocation_region(self, thing: Any) -> Region | None:
        """Return the region that made it, or None for an object from outside the function."""
        if isinstance(thing, Tensor):
            region: Region | None = thing._region
            return region if region is not None and region.first_serial >= self.root.first_serial else None
        return self._allocations[id(thing)][1] if id(thing) in self._allocations else None

    def is_local(self, thing: Any) -> bool:
        return self.allocation_region(thing) is not None

    def owner_of_memory(self, container: Any) -> Any:
        """Return the array that a NumPy view looks into, if staged code has met that, or else the container."""
        base = container.base if isinstance(container, np.ndarray) else None
        is_known = isinstance(base, np.ndarray) and (id(base) in self.guards.known or self.is_local(base))
        if is_known or id(container) in self.guards.known:
            return base if is_known else container
        views = self.guards.views.get(id(base), {}).values()
        return next((view for view in views if np.shares_memory(view, container)), container)

    def prepare(self, slot: Slot) -> None:
        """Call this before anything changes the slot."""
        if self.allocation_region(slot.holder) is not self.region and slot not in self.region.changes:
            guard = self.guards.all.get(slot) if self.reserve(slot.holder, slot.key) else None
            if guard is not None and not slot.is_unchanged(guard.expected, slot.get()):
                raise Restart  # Another thread has stored there since the function read it.
            self.journal(slot, slot.get())

    def reserve(self, holder: Any, key: Any) -> bool:
        """Call this before reading what a place will be rolled back to. True if other threads could store there."""
        return not self.is_local(holder) and transactions.reserve(holder, key)

    def journal(self, slot: Slot, old: Any) -> None:
        if self.allocation_region(slot.holder) is not self.region and slot not in self.region.changes:
            self.reserve(slot.holder, slot.key)
            self.region.changes[slot] = old
            if slot.is_inherited():
                self.region.inherited.add(slot)

    def store(self, slot: Slot, value: Any) -> None:
        if isinstance(slot, ContentsSlot) and isinstance(value, Choice) and not isinstance(slot.holder, list | dict):
            if id(slot.holder) in self.guards.known and self.callbacks.are_allowed:
                self.host(slot.holder)  # Only a list or a dict can hold contents that are undecided.
        self.prepare(slot)
        self.note_store(slot)
        slot.set(value)

    def note_store(self, slot: Slot) -> None:
        self.stores.count += 1
        if not self.is_local(slot.holder) or id(slot.holder) in self.inputs.parameters:
            self.stores.outside.append(slot)

    def note_hiding(self, slot: Slot) -> None:
        """Call this before a store to an outside attribute. A path that skips it must go on seeing the class's."""
        if slot not in self.stores.hides and (slot.is_inherited() or slot in self.root.inherited):
            cell = CellType(False)
            self._allocations[id(cell)], self.stores.hides[slot] = (cell, self.root), CellSlot(cell, "hides")
        if slot in self.stores.hides:
            self.store(self.stores.hides[slot], True)

    def require_changeable(self, thing: Any) -> None:
        if id(thing) in self.escapes.logged:
            self.hints.reads_appended_lists = True
            raise Restart
        is_detached = isinstance(thing, Tensor) and thing._traits.is_detached
        if is_detached:
            self.prefer_linked_views()
        if is_detached or id(thing) in self.aliasing.copied:
            kind = "array" if isinstance(thing, StagedArray) else type(thing).__name__
            raise Refusal(
                f"this {kind} is changed in place, but compiled code holds only a copy of it: it is "
                "an item of a list that grows or is indexed at run time, an argument or a view in a run-time "
                "recursion, or a view that `contiguous` may or may not copy; compute a new value, write to a "
                "`.copy()`, or write to the whole tensor instead"
            )

    # What is left to Python.

    @property
    def calls_back(self) -> bool:
        return bool(self.callbacks.counts)

    def site(self, function: Any) -> Hashable:
        """Return a key for a call of `function` here, which is the same in every staging of one call."""
        path = tuple((frame.source.file, *_position(frame.node)) for frame in self.frames)
        return path, function.__name__ if inspect.isroutine(function) else type(function).__name__

    def is_opaque(self, thing: Any) -> bool:
        """Return whether it is an outside object whose state no guard could follow."""
        if id(thing) not in self.guards.known:
            return False
        kind = type(thing)
        if kind not in self._opaque_types:
            self._opaque_types[kind] = not is_transparent(kind)
        return self._opaque_types[kind] and not (callable(thing) and not is_python_class(kind) and is_pure(thing))

    def stand_in(self, thing: Any) -> Any:
        """Return what staged code holds for the object: itself, unless only callbacks may use it."""
        self.note_use(thing)
        if id(thing) not in self.escapes.hosted and self.is_opaque(thing):
            self.escapes.hosted[id(thing)] = HostValue.of(thing)
        return self.escapes.hosted.get(id(thing), thing)

    def note_use(self, thing: Any) -> None:
        for copies in self.escapes.sent.get(id(thing), ()):
            copies.are_used_later = True

    def host(self, thing: Any) -> None:
        """Start again, with an outside object left to callbacks throughout."""
        self.hints.hosted[id(thing)] = thing
        raise Restart

    def fall_back(self, key: Any) -> NoReturn:
        """Start again, with this function, class or call site left to a callback."""
        if key in self.hints.opaque:
            raise Refusal("this call can be neither compiled nor left to Python; make it outside the function")
        self.hints.opaque.add(key)
        raise Restart

    def abandon_inlining(self, *, stores: bool = False) -> None:
        """Give up on the library's function that is being interpreted, if there is one."""
        if self.frames and (inlining := self.frames[-1].inlining) is not None:
            if stores and id(inlining.owner) in self.guards.known and is_foreign_object(inlining.owner):
                self.hints.hosted[id(inlining.owner)] = inlining.owner
            self.fall_back(inlining.key)

    def note_callback(self, reason: str, *, is_inevitable: bool = False, is_new: bool = True) -> None:
        """Note that the program needs Python at run time here. Unless that is inevitable, unrolling may do without.

        It is not new if it only goes on with what an earlier callback computed.
        """
        self.abandon_inlining()
        if self.rolling.is_speculating and not is_inevitable:
            raise CannotRoll
        if not self.callbacks.are_allowed:
            advice = "use operations that compile" if self.arrays.were_used else "use tensor operations"
            advice = reason.advice if isinstance(reason, Reason) else advice
            raise Refusal(f"{reason}, which needs a Python callback; {advice}, or move it out of the compiled function")
        if is_new:
            self.callbacks.reasons.append((self.builder.location, reason))

    def note_outside_store(self, reason: str) -> None:
        self.abandon_inlining(stores=True)
        self.note_callback(reason, is_inevitable=True)

    def prefer_unrolling(self) -> None:
        """Start again with loops unrolled, if any was rolled by choice."""
        if self.rolling.loops and not self.hints.prefers_unrolling:
            self.hints.prefers_unrolling = True
            raise Restart

    def prefer_linked_views(self) -> None:
        """Start again with views that keep their sources when they leave a branch or a loop, unless they do."""
        if not self.hints.links_views:
            self.hints.links_views = True
            raise Restart

    # Tensors.

    def own(self, tensor: Tensor) -> Tensor:
        """Return the staged tensor that stands for `tensor`."""
        if (region := self.allocation_region(tensor)) is not None:
            if not region.is_open and tensor._data is None:
                raise Refusal(
                    "this tensor was computed inside a run-time branch or loop, and left it inside an object that "
                    "mscc cannot look into; keep it in a variable, a tuple, a list, a dict or an attribute"
                )
            if region.is_open:
                return tensor
        if id(tensor) in self.inputs.arguments:
            self.inputs.arguments_also_captured.add(id(tensor))
            return self.inputs.arguments[id(tensor)].proxy
        if id(tensor) not in self.inputs.captures:
            if isinstance(tensor, Parameter):
                self.guards.attribute(tensor, "_generation")
            is_named = isinstance(tensor, Parameter) and tensor.name != "Parameter"
            self.inputs.captures[id(tensor)] = self.capture(
                tensor, tensor.name if is_named else self.guards.label(tensor)
            )
        return self.inputs.captures[id(tensor)].proxy

    def capture(self, tensor: Tensor, name: str, type: TensorType | None = None) -> Capture:
        param, proxy = Value(type or TensorType.of(tensor._concrete()), name), Tensor.__new__(Tensor)
        proxy._value, proxy._region = param, self.root
        proxy._traits = self.inputs.traits[param] = tensor._traits.without_limits()
        if tensor._is_parameter:
            self.inputs.parameters[id(proxy)] = tensor
        self.inputs.values.add(param)
        self._note_sizes(param)
        check_type(param.type, set())
        self.write_times.watch(tensor, proxy, param)
        return Capture(tensor, proxy, param)

    def _note_sizes(self, value: Value, scope: Block | None = None) -> None:
        """A number that is a size in one arm may be negative in the other, so that holds only within `scope`."""
        for size in value.shape:
            if not isinstance(size, int) and isinstance(symbol := lone_symbol(size), Value) and not known_range(symbol):
                self.ranges[symbol] = 0, None
                if scope is not None:
                    self.range_scopes[symbol] = scope

    def is_input(self, tensor: Tensor) -> bool:
        """Return whether it is an argument or an outside tensor, or stands for one."""
        inputs = (*self.inputs.arguments.values(), *self.inputs.captures.values())
        return not self.is_local(tensor) or any(tensor is each.proxy for each in inputs)

    def is_visible(self, value: Value) -> bool:
        return (value.op is None and value in self.inputs.values) or any(
            value.op in region.block.ops or value in region.block.params for region in self.regions
        )

    def can_reach(self, tensor: Tensor) -> bool:
        region = self.allocation_region(tensor)
        return tensor._data is not None if region is None else region.is_open

    def read(self, tensor: Tensor) -> Value:
        own = self.own(tensor)
        value = self.arrays.read(own) if isinstance(own, StagedArray) else own._value
        assert value is not None
        return value

    def attach(self, tensor: Tensor, value: Value) -> None:
        tensor._value, tensor._region = value, self.region
        self.rolling.tensors_made += not isinstance(tensor, Number)
        self._note_sizes(value, current_builder().block)
        check_type(value.type, self.given_sizes)
        check_operations(len(self.region.block.ops))

    def adopt(self, tensor: Tensor) -> None:
        data = tensor._concrete()
        if data.size <= _MAX_LITERAL_SIZE:
            self.attach(tensor, p.literal(data))
            return
        stored = Tensor.__new__(Tensor)
        stored._data = data.copy()
        self.inputs.captures[id(stored)] = self.capture(stored, "constant")
        self.attach(tensor, self.inputs.captures[id(stored)].param)

    def rename(self, tensor: Tensor, value: Value) -> None:
        if isinstance(tensor, StagedArray) and tensor._base is not None:
            raise Refusal("a view of an array cannot be differentiated here; pass a copy")
        self.store(TensorSlot(self.own(tensor)), value)

    def write(self, tensor: Tensor, value: Value) -> None:
        own = self.own(tensor)
        if isinstance(own, StagedArray) and own._base is not None:
            self.arrays.write_through(own, value)
            return
        self.arrays.note_write(own)
        self.require_changeable(own)
        self.inputs.writes_contiguous_copy |= id(own) in self.inputs.contiguous_copies
        if (parameter := self._parameter_for(own)) is not None:
            current.scope.before_write(parameter, lambda: self.read(own))
        if parameter is not None or any(map(self.is_parameter, self._linked(own))):
            value = p.overwrite(self.read(own), value)
        self.rename(tensor, value)
        self.shared_arrays.note_write(own)
        for region, action in self._after_writes.get(id(own), ()):
            if region.is_open:
                action()

    def after_writes(self, tensor: Tensor, action: Callable[[], None]) -> None:
        """Have `action` staged after each later write to the tensor in this region."""
        self._after_writes.setdefault(id(self.own(tensor)), []).append((self.region, action))

    def share_memory(self, tensor: Tensor, array: Array) -> None:
        self.shared_arrays.add(self.own(tensor), array)

    def latest(self, tensor: Tensor) -> Value:
        return self.write_times.latest(self.own(tensor))

    def note_write(self, tensor: Tensor, put: Callable[[Value, Value], Value], new: Value) -> None:
        self.write_times.note(self.own(tensor), put, new)

    def note_contiguous(self, tensor: Tensor, result: Tensor) -> None:
        self.inputs.reads_traits = True
        if tensor._traits.is_strided is None:
            self.aliasing.copied[id(self.own(tensor))] = self.own(tensor)
        if result is not tensor and any(traits.is_strided for traits in self.inputs.traits.values()):
            self.inputs.contiguous_copies[id(result)] = result

    def is_parameter(self, tensor: Tensor) -> bool:
        return self._parameter_for(tensor) is not None

    def _parameter_for(self, own: Tensor) -> Tensor | None:
        return own if own._is_parameter else self.inputs.parameters.get(id(own))

    def _linked(self, own: Tensor) -> list[Tensor]:
        return [other for other, _ in self.aliases(own)] if id(own) in self.aliasing.tensors else []

    def link(self, first: Tensor, second: Tensor, condition: Value) -> None:
        """Note that the two are one tensor when `condition` holds, so that a write to either reaches both."""
        first, second = self.own(first), self.own(second)
        self.aliasing.tensors.setdefault(id(first), []).append((second, self.region, condition))
        self.aliasing.tensors.setdefault(id(second), []).append((first, self.region, condition))

    def aliases(
        self, tensor: Tensor, passes_through: Callable[[Tensor], bool] = lambda _: True
    ) -> list[tuple[Tensor, Value]]:
        tensor = self.own(tensor)
        found: dict[int, tuple[Tensor, Value]] = {}
        pending: list[tuple[Tensor, Value | None]] = [(tensor, None)]
        while pending:
            reached, so_far = pending.pop()
            for other, region, step in self.aliasing.tensors.get(id(reached), ()):
                if region.is_open and other is not tensor:
                    condition = step if so_far is None else p.logical_and(so_far, step)
                    if id(other) in found:
                        found[id(other)] = other, p.logical_or(found[id(other)][1], condition)
                        continue
                    found[id(other)] = other, condition
                    if passes_through(other):
                        pending.append((other, condition))
        return list(found.values())

    def contents(self, tensor: Tensor) -> Array:
        own = self.own(tensor)
        if own._data is not None:
            return own._data.copy()
        value, capture = self.read(own), self.inputs.captures.get(id(tensor))
        if capture is not None and value is capture.param and not (isinstance(tensor, Parameter) or is_shared(tensor)):
            self.guards.pinned.add(id(tensor))
            self.guards.add(ContentsSlot(tensor._concrete()), self.guards.label(tensor))
            return tensor._concrete().copy()
        data = evaluate_early(value, self.rolling.loops)
        if data is None:
            what = f"this {tensor.python_type.__name__}" if isinstance(tensor, Number) else "this tensor's contents"
            raise NeedsRunTime(f"Python needs {what}, which only the compiled program will compute")
        return np.array(data)

    def show(self, tensor: Tensor, render: Callable[[Any], str]) -> str | None:
        if self.read(tensor).data is not None:
            return None
        if self.shown is None:
            return f"<{tensor._type}>"
        self.shown.append(Shown(self.as_it_is_now(tensor), render))
        return f"{MARK_OPEN}{len(self.shown) - 1}{MARK_CLOSE}"

    def as_it_is_now(self, thing: Any) -> Any:
        """Return a copy that later writes leave alone."""

        def snapshot(leaf: Any) -> Any:
            if type(leaf) is StagedArray:
                return copy.copy(leaf)
            return wrap(self.read(leaf)) if type(leaf) is Tensor else leaf

        return self.local_copy(thing, snapshot)

    def local_copy(self, thing: Any, convert: Callable[[Any], Any] = lambda leaf: leaf) -> Any:
        """Copy nested tuples, lists and dicts as the function's own, with `convert` applied to everything else."""
        if not is_container(thing):
            return convert(thing)
        copy = rebuild(thing, [self.local_copy(item, convert) for item in children(thing)])
        return copy if isinstance(copy, tuple) else self.allocated(copy)

    def before_change(self, holder: Any, name: str) -> None:
        is_journalled = AttributeSlot(holder, name) in self.region.changes
        if self.region is not self.root and not self.is_local(holder) and not is_journalled:
            raise Refusal(
                f"this call renames the Parameter `{holder.name}` under a condition that is known only at run time; "
                "make it outside the compiled function"
            )

    def rely_on(self, holder: Any, *names: str) -> None:
        for name in names:
            self.guards.attribute(holder, name)

    def label(self, thing: Any) -> str:
        return self.guards.label(thing)

    def call(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return self.interpret(function, args, kwargs)
