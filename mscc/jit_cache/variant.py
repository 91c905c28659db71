"""One compiled form of a `@jit` function, and the checks that say whether a call may use it."""

from __future__ import annotations

import os
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from mscc import primitives as p
from mscc.ir import Device, Entry, Function, TensorType, Value, Weight
from mscc.ir.dtypes import Array
from mscc.jit_cache.fast_call import MISS, fast_call
from mscc.staging.arguments import Matched, match
from mscc.staging.entry import StagedCall, is_countable
from mscc.staging.errors import Refusal
from mscc.staging.objects.slots import ContentsSlot
from mscc.staging.objects.stand_ins import IRRELEVANT
from mscc.staging.state.effect_log import current_log
from mscc.staging.values.outside_stores import Known, storing
from mscc.staging.values.packing import unpack
from mscc.tensors import transactions
from mscc.tensors.borrowing import is_borrowed
from mscc.tensors.context import cuda_target, wanted_target
from mscc.tensors.gpu_storage import is_shared
from mscc.tensors.memory import host_array, shared_on_gpu, shares_memory
from mscc.tensors.mutation import propagate_view_writes
from mscc.tensors.parameter import Parameter
from mscc.tensors.tensor import Tensor, value_of
from mscc.tensors.trace import current, epoch
from mscc.tensors.views import latest_value, living_sources, overlap

if TYPE_CHECKING:
    from mscc.runtime.hosted import Executable

_NOT_BUILT = object()
_whole_functions: weakref.WeakKeyDictionary[Function, dict[Hashable, Executable]] = weakref.WeakKeyDictionary()
_variants: weakref.WeakSet[Variant] = weakref.WeakSet()


def _after_fork() -> None:
    for variant in _variants:
        variant._lock = threading.Lock()  # The child lacks the thread that may have held it.


os.register_at_fork(after_in_child=_after_fork)


def _built(entry: Entry) -> Executable:
    """For the target that is set now."""
    # Eager code never needs the compiler's back end, which is slow to import.
    from mscc.runtime.hosted import Executable
    from mscc.toolchain import lower_entries, resolve_cpu

    if wanted_target()[0] is Device.CPU:
        return Executable(lower_entries([entry], cpu := resolve_cpu()).module, cpu, transactions.paused)
    from mscc.runtime.hosted_cuda import CudaExecutable

    return CudaExecutable(lower_entries([entry], cuda := cuda_target()).module, cuda, transactions.paused)


def run_natively(function: Function, arrays: Sequence[Array]) -> Sequence[Array]:
    """Runs a function that the eager tape recorded, or one derived from it, with everything passed as an input."""
    built, target = _whole_functions.setdefault(function, {}), wanted_target()
    if target not in built:
        built[target] = _built(Entry(function, 0, [], []))
    outputs = built[target].call(*(np.require(array, requirements=("C", "A")) for array in arrays))
    assert outputs is not None
    return outputs


class Variant:
    # Where results are not plain arrays: makes a tensor of one. `native` then takes tensors, and not their arrays.
    as_tensor: Callable[[Any], Tensor] | None = None

    def __init__(self, staged: StagedCall, *, is_native: bool = True) -> None:
        self.staged = staged
        self.target = wanted_target()
        self.native: Callable[..., tuple[Any, ...] | None] = lambda *inputs: None
        self.guards = staged.stage.guards
        self.tensors: dict[Weight, Tensor] = {weight: capture.tensor for weight, capture in staged.weights.items()}
        # Takes the positional arguments, and gives MISS unless it can tell at a glance that nothing has changed.
        self.fast: Callable[[Sequence[Any]], Any] = lambda args: MISS
        self.executable: Executable | None = None
        self.epoch_seen = self.writes_seen = -1
        # Why the latest call could not use it, if its arguments fitted.
        self.miss_reason = ""
        self._bound: dict[Weight, tuple[Array, int]] = {}
        self._packed: list[Weight] = []
        self._needs_new_fast_call = True
        self._lock = threading.Lock()
        _variants.add(self)
        stage = staged.stage
        writes_plain_tensor = any(not isinstance(self.tensors[weight], Parameter) for weight in staged.entry.updated)
        # Whether the program would differ if two of its tensors were one.
        self.depends_on_aliasing = bool(
            staged.changed_inputs or writes_plain_tensor or stage.aliasing.compares_identity
        )
        self.fixed_inputs = [
            (staged.entry.inputs.index(capture.param), capture.tensor)
            for key, capture in stage.inputs.arguments.items()
            if key in stage.inputs.arguments_also_captured
        ]
        self._guarded_containers = [slot.holder for slot in self.guards.all if isinstance(slot, ContentsSlot)]
        self._stored_containers = [
            slot.holder for slots in staged.stored_slots for slot in slots if isinstance(slot, ContentsSlot)
        ]
        # Callbacks change these while the program runs.
        self._hosted_arrays = [each for each in stage.hints.hosted.values() if isinstance(each, np.ndarray)]
        self._is_effectful = any(op.effectful for op in staged.entry.function.body.ops)
        self.accesses = self._accesses(is_native)
        self.guards.pinned |= stage.inputs.arguments_also_captured
        # They would keep the first call's arguments alive.
        stage.inputs.arguments.clear()
        staged.entry.function.runner = run_natively if is_native else None

    def _accesses(self, is_native: bool) -> transactions.AccessSet:
        """What every call touches. A plain tensor is not among it, since another may take its place."""
        staged, accesses = self.staged, transactions.AccessSet()
        for slot in (*self.guards.all, *(slot for slot, _ in staged.counters)):
            accesses.reads.update(transactions.keys_of_place(slot.holder, slot.key))
        for slot in (slot for slots in staged.stored_slots for slot in slots):
            accesses.writes.update(transactions.keys_of_place(slot.holder, slot.key))
        for weight, tensor in self.tensors.items():
            if isinstance(tensor, Parameter):
                (accesses.writes if weight in staged.entry.updated else accesses.reads).update(
                    transactions.keys_of([tensor])
                )
        if is_native and self._is_effectful:
            accesses.writes.add(id(self))  # Its native model stays locked during a callback.
        return accesses

    @property
    def plain_weights(self) -> list[Tensor]:
        """The captured tensors that are no Parameters."""
        return [tensor for tensor in self.tensors.values() if not isinstance(tensor, Parameter)]

    @property
    def binds_shared_memory(self) -> bool:
        """Whether native code uses the host's copy of a tensor that another library may write on the GPU."""
        return any(is_shared(self.tensors[weight]) for weight in self._bound)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The result, or MISS if this variant does not fit the call."""
        self.miss_reason = ""
        if self.target != wanted_target() or (found := self._match(args, kwargs)) is None:
            return MISS
        while True:
            transaction = transactions.create(self.accesses, *self._touched(found))
            if (
                result := transactions.run(transaction, self._call_in_transaction, transaction, found, args, kwargs)
            ) is not _NOT_BUILT:
                return result
            with self._lock:  # Other threads need not wait for the C++ compiler.
                self._ensure_built()

    def _call_in_transaction(
        self, transaction: transactions.Transaction, found: Matched | None, args: Any, kwargs: Any
    ) -> Any:
        while True:
            if found and found.containers:
                found = self._match(args, kwargs)  # The turn before may have changed them.
            if found is None or not self._accepts(found):
                return MISS
            if transactions.widen(transaction, *self._touched(found)):
                break
        return _NOT_BUILT if self.executable is None and not self._is_recorded else self._run(found)

    @property
    def _is_recorded(self) -> bool:
        return current.trace.is_taping or self.staged.entry.function.runner is None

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
        """What this call reads, and what it writes, beyond `accesses`."""
        written = [tensor for tensor, _ in self._written(found) if not isinstance(tensor, Parameter)]
        written += [found.containers[position] for position in self.staged.changed_containers]
        return [*found.inputs, *found.containers, *self.plain_weights], written

    def _written(self, found: Matched) -> list[tuple[Tensor, Value]]:
        """The tensors that the call writes, each with the input that stands for it."""
        staged = self.staged
        return [
            *((found.inputs[position], staged.entry.inputs[position]) for position in staged.changed_inputs),
            *((self.tensors[weight], staged.weights[weight].param) for weight in staged.entry.updated),
        ]

    def _accepts(self, found: Matched) -> bool:
        with self._lock:
            if not self._still_holds():
                return False
        if any(found.inputs[position] is not tensor for position, tensor in self.fixed_inputs):
            return False
        if any(type(slot.get()) is not kind or not is_countable(slot.get()) for slot, kind in self.staged.counters):
            return False
        if not self.depends_on_aliasing:
            return True
        watched = self.staged.stage.write_times.watched.values()
        if any(living_sources(tensor) and param not in watched for tensor, param in self._written(found)):
            return False
        tensors = [each for each in (*found.inputs, *self.tensors.values()) if isinstance(each, Tensor)]
        return len(set(map(id, tensors))) == len(tensors)

    def _still_holds(self) -> bool:
        now, moved = epoch.count, dict[int, Tensor]()
        has_moved_on = self.guards.namespaces_changed() or now != self.epoch_seen
        broken = self.guards.first_broken(moved, watched_too=has_moved_on)
        if broken is not None:
            self.miss_reason, self.epoch_seen = broken.label, -1
            return False
        self.tensors = {weight: moved.get(id(tensor), tensor) for weight, tensor in self.tensors.items()}
        self._needs_new_fast_call |= self.guards.were_refreshed or has_moved_on
        self.epoch_seen = now
        return True

    def _run(self, found: Matched) -> Any:
        staged, written = self.staged, self._written(found)
        if staged.changed_containers or staged.stage.callbacks.reasons:
            self._require_distinct(found.containers)
        if written or staged.changed_containers or self._stored_containers or self._hosted_arrays:
            self._require_own_memory(found, [tensor for tensor, _ in written])
        counters = [np.array(slot.get()) for slot, _ in staged.counters]
        sources = self._source_contents(found, written)
        if staged.stage.calls_back and (log := current_log()) is not None:
            log.tensors = self._known(found).objects
        if self._is_recorded:
            outputs = self._record(found, [*map(p.literal, counters), *sources])
        else:
            arrays = (np.require(np.asarray(value.data), requirements=("C", "A")) for value in sources)
            outputs = self._execute([*self._inputs(found), *counters, *arrays])
        has_stores = bool(staged.stored_slots or staged.changed_containers)
        if staged.stage.calls_back:
            self._require_unchanged_containers()
        with storing(self._known(found)) if has_stores else nullcontext():
            result, inputs, times, stored, containers = self._unpack(outputs)
        epoch.stores += has_stores
        for slots, value in zip(staged.stored_slots, stored, strict=True):
            for slot in () if value is IRRELEVANT else slots:
                slot.set(value)
        for position, value in zip(staged.changed_inputs, inputs, strict=True):
            current.trace.write(found.inputs[position], value_of(value))
        times_by_param = dict(zip(staged.stage.write_times.times, map(value_of, times), strict=True))
        propagate_view_writes(
            (tensor, times_by_param.get(param)) for tensor, param in written if tensor._view is not None
        )
        for position, value in zip(staged.changed_containers, containers, strict=True):
            ContentsSlot(found.containers[position]).set(value)
        return result if staged.returned_container is None else found.containers[staged.returned_container]

    def _source_contents(self, found: Matched, written: list[tuple[Tensor, Value]]) -> list[Value]:
        """For each view that the function may update in place, what its source holds there."""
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
        weights = {capture.param: self.tensors[weight] for weight, capture in self.staged.weights.items()}
        return dict(zip(self.staged.entry.inputs, found.inputs, strict=False)) | weights

    def _known(self, found: Matched) -> Known:
        params = self.staged.entry.inputs
        objects: dict[Hashable, Any] = {
            param: each for param, each in self._tensors_by_input(found).items() if not is_borrowed(each)
        }
        return Known(objects, found.containers, {params[at]: array for at, array in found.lent.items()})

    def _inputs(self, found: Matched) -> list[Any]:
        return found.arrays()

    def _unpack(self, outputs: list[Value]) -> Any:
        return unpack(self.staged.outcome, iter(outputs))

    def _build(self) -> Executable:
        executable = _built(self.staged.entry)
        self.native = executable.call
        return executable

    def _require_unchanged_containers(self) -> None:
        """Storing new contents would undo what a callback has done to them meanwhile."""
        for container in self._stored_containers:
            guard = self.guards.all.get(ContentsSlot(container))
            if guard is not None and not self.guards.holds(guard):
                raise Refusal(
                    f"a callback has changed `{guard.label}`, which `{self.staged.entry.name}` changes too; "
                    "make that call outside the compiled function"
                )

    def _require_distinct(self, containers: list[Any]) -> None:
        """The function has its own copy of each container among its arguments."""
        changed = [containers[position] for position in self.staged.changed_containers]
        changed += self._stored_containers
        uses = Counter(map(id, [*containers, *self._guarded_containers]))
        if shared := [each for each in changed if uses[id(each)] > 1]:
            raise Refusal(
                f"`{self.staged.entry.name}` changes a {type(shared[0]).__name__} that it reaches both as an argument "
                "and by another name; pass it once, or pass a copy"
            )

    def _require_own_memory(self, found: Matched, written: list[Tensor]) -> None:
        """The program takes all its tensors and arrays for separate, and writes each at a time of its own choosing."""
        name = self.staged.entry.name
        used = [each for each in (*found.inputs, *self.tensors.values()) if isinstance(each, Tensor)]
        sources = [source for tensor in written if tensor._view is not None for source in living_sources(tensor)]
        if sources and not set(map(id, sources)).isdisjoint(map(id, used)):
            raise Refusal(
                f"`{name}` writes to a view that was taken outside it, and also uses the tensor that the view is part "
                "of; take the view inside the function"
            )
        changed = [*(found.containers[at] for at in self.staged.changed_containers), *self._stored_containers]
        changed += self._hosted_arrays
        # A tensor whose contents were read at compile time is guarded through its own array.
        own = {id(host_array(tensor)) for tensor in written if id(tensor) in self.guards.pinned}
        guarded = [each for each in self._guarded_containers if id(each) not in own]
        if shares_memory([*written, *sources, *changed], [*used, *found.containers, *guarded, *changed]):
            raise Refusal(
                f"`{name}` writes to a tensor or an array, and also uses another that shares its memory through "
                "`from_numpy` or `asnumpy`; pass a copy"
            )
        self._require_own_gpu_memory([*written, *sources], used)

    def _require_own_gpu_memory(self, written: list[Tensor], used: list[Tensor]) -> None:
        name = self.staged.entry.name
        for tensor, memory in shared_on_gpu(written):
            if not memory.is_writable:
                raise ValueError(f"`{name}` writes to a GPU array that is read-only")
            # Another library's view of a weight is a snapshot, like any view: the call copies it before it writes.
            is_weight = any(tensor is each for each in self.tensors.values())
            others = [each for each in used if each is not tensor and not (is_weight and is_borrowed(each))]
            if any(memory.overlaps(other) for _, other in shared_on_gpu(others)):
                raise Refusal(
                    f"`{name}` writes to a GPU array, and also uses another that shares its memory; pass a copy"
                )

    def _ensure_built(self) -> None:
        if self.executable is None:
            executable = self._build()
            self._packed = [weight for weight in self.tensors if weight in executable.packed_weights]
            for weight in self._packed:
                cast(Parameter, self.tensors[weight])._is_packed = True
            if self._packed:
                epoch.count += 1  # Functions that write these must now say so.
            self.executable = executable

    def _prepare(self) -> None:
        self._bind(list(self.tensors))
        if self._needs_new_fast_call:
            self.fast, self._needs_new_fast_call = fast_call(self), False

    def _execute(self, arrays: list[Any]) -> list[Value]:
        with self._lock:
            self._prepare()
        written = [self.tensors[weight] for weight in self.staged.entry.updated]
        try:
            outputs = self.native(*arrays)
        finally:  # Ctrl-C may be raised just as the call returns.
            for tensor in written:
                tensor._changed()
        assert outputs is not None
        return [Value(TensorType.of(array), data=array) for array in outputs]

    def _bind(self, weights: list[Weight]) -> None:
        """Tells the native code which weights have moved, and which of those that it packs may have changed."""
        assert self.executable is not None
        writes, is_on_loan = epoch.writes, False
        for weight in weights:
            tensor = self.tensors[weight]
            data, version = tensor._concrete(), 0
            if weight in self.executable.packed_weights:
                is_on_loan |= tensor._is_on_loan
                version = -1 if tensor._is_on_loan else tensor._version
            known = self._bound.get(weight)
            if known is None or known[0] is not data or known[1] != version or version < 0:
                self._bound[weight] = data, version
                self.executable.bind(weight, data)
        self.writes_seen = -1 if is_on_loan else writes

    def refresh_packs(self) -> None:
        with self._lock:
            self._bind(self._packed)

    def _record(self, found: Matched, more_inputs: list[Value]) -> list[Value]:
        """On the eager tape the call is one operation, whose derivative is compiled in turn."""
        entry, trace = self.staged.entry, current.trace
        sizes = [p.dim_value(found.sizes[dim.dim]) for dim in entry.dims]
        inputs = [
            value_of(each) if isinstance(each, Tensor) else p.literal(array)
            for each, array in zip(found.inputs, found.arrays(), strict=True)
        ]
        operands = [*sizes, *inputs, *more_inputs, *map(value_of, self.tensors.values())]
        results = (p.effectful_call if self._is_effectful else p.call)(entry.function, operands)
        for value in results if self._written(found) else ():
            value.data = np.array(value.data)  # It may be the old contents of something that is about to be written.
        for weight, value in zip(entry.updated, results[len(entry.outputs) :], strict=True):
            trace.write(self.tensors[weight], value)
        return results[: len(entry.outputs)]
