"""Plans the undo logs, which let a call write a part of a weight in place although it may still fail.

    cache[:, t] = k            save(log, cache[:, t]); cache[:, t] = k
    assert ok                  if not ok: restore the log's records, the newest first, and fail

A log never allocates, so its size is fixed at compile time. Where the program bounds its writes, the log
has room for just those. Otherwise, as in a loop of unknown length, it records up to a fraction of the weight, then
takes one snapshot of the whole, and needs nothing more. A callee that updates an argument in place is passed the log.
`runtime_cpp/mscc/core/undo.h` has the format.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from mscc.ir import Device, Dim, Shape, TensorType, product
from mscc.ir.dtypes import uint8
from mscc.kernels.allocation import late_allocations
from mscc.kernels.buffers import Access, Buffer, Role
from mscc.kernels.duration import is_interruptible
from mscc.kernels.graph import KernelGraph
from mscc.kernels.steps import Allocate, Branch, Copy, GraphCall, Kernel, Kind, Loop, Node, Step, all_steps
from mscc.primitives import Strided

# A smaller tensor is copied faster than a part of it is logged.
MIN_LOGGED_BYTES = 1024
# A log whose writes have no bound records up to this fraction of its weight before it takes the snapshot.
_RECORDED_FRACTION = 4
# A run of this many bytes is recorded about as fast as a snapshot would copy it.
_WIDE_BYTES = 256
_WORD = 8

StorageOf = Callable[[Buffer], Buffer]


@dataclass(frozen=True)
class Window:
    """Says which elements a node writes: a run of `width` for each point of `starts`, moved by the `indices`."""

    starts: Strided
    width: Dim
    # Each index tensor has the shape of `starts`, and comes with the stride that it multiplies.
    indices: list[tuple[Access, Dim]]

    def record_bytes(self, itemsize: int) -> float:
        count, width = product(self.starts.shape), self.width
        if not (isinstance(count, int) and isinstance(width, int)):
            return math.inf
        return (math.ceil(count * width * itemsize / _WORD) + count + 2) * _WORD


@dataclass(frozen=True)
class Log:
    # Its first `limit` bytes hold records. Any others hold the snapshot.
    memory: Buffer
    limit: int
    has_snapshot: bool


@dataclass
class UndoPlan:
    # An entry owns a log for each of these weights. A callee owns none.
    logs: dict[Buffer, Log] = field(default_factory=dict)
    # Each of these steps writes these storages, and must log what it overwrites.
    logged_writes: dict[Step, list[Buffer]] = field(default_factory=dict)


def whole_bytes(buffer: Buffer) -> int:
    size = buffer.type.size
    assert isinstance(size, int)
    return size * buffer.dtype.itemsize


def loggable_weights(graph: KernelGraph) -> set[Buffer]:
    """Return the large weights that copies connect to a write of a part. Any other gains nothing from a log."""
    neighbours: dict[Buffer, list[Buffer]] = defaultdict(list)
    pending = []
    for step in graph.steps() if graph.updated else ():
        if isinstance(step, Copy):
            neighbours[step.target].append(step.source)
            neighbours[step.source].append(step.target)
            if step.for_update:
                pending.append(step.target)
    reached = set()
    while pending:
        reached.add(buffer := pending.pop())
        pending += neighbours.pop(buffer, ())
    return {weight for weight in graph.updated if weight in reached and whole_bytes(weight) >= MIN_LOGGED_BYTES}


def passes_logs(step: Step) -> bool:
    """Tell whether the step is a call whose callee logs its own writes. One inside a GPU kernel cannot."""
    return isinstance(step, GraphCall) and step.callee.team is None


def windows_written(step: Step, storage: Buffer, storage_of: StorageOf) -> list[Window | None]:
    """Return what the step itself overwrites in `storage`. None stands for all of it."""
    if isinstance(step, Kernel):
        nodes = (node for node in step.stored if storage_of(node.output.buffer) is storage)
        return [_window(node) if node.partial else None for node in nodes]
    is_passed_on = passes_logs(step) and storage in map(storage_of, step.updates())
    return [] if is_passed_on else [None]


def _window(node: Node) -> Window:
    layout = node.output.layout
    strides, offset, indices = layout.strides, layout.offset, []
    for index, scale in zip(node.inputs[1:] if node.kind is Kind.SCATTER else (), node.index_strides, strict=True):
        if index.buffer.role is Role.POSITIONS:
            strides = tuple(own + scale * step for own, step in zip(strides, index.layout.strides, strict=True))
            offset = offset + scale * index.layout.offset
        else:
            indices.append((index, scale))
    axes = [axis for axis, size in enumerate(layout.shape) if size != 1]
    unindexed = [axis for axis in axes if all(index.layout.strides[axis] == 0 for index, _ in indices)]
    width: Dim = 1
    while (inner := next((axis for axis in unindexed if strides[axis] == width), None)) is not None:
        width = width * layout.shape[inner]
        axes.remove(inner)
        unindexed.remove(inner)

    def outer(all_strides: Shape, start: Dim) -> Strided:
        return Strided(tuple(layout.shape[axis] for axis in axes), tuple(all_strides[axis] for axis in axes), start)

    tensors = [(Access(x.buffer, outer(x.layout.strides, x.layout.offset)), scale) for x, scale in indices]
    return Window(outer(strides, offset), width, tensors)


def _storages_written(step: Step, storage_of: StorageOf) -> list[Buffer]:
    if step.regions or isinstance(step, Allocate):
        return []
    if isinstance(step, Copy) and storage_of(step.target) is storage_of(step.source):
        return []
    return list(dict.fromkeys(map(storage_of, step.writes())))


def _steps_before_failure(graph: KernelGraph) -> Iterator[Step]:
    """Yield the steps after whose writes the call may still fail."""
    late = late_allocations(graph)

    def may_fail(step: Step) -> bool:
        return any(
            is_interruptible(each, graph) if isinstance(each, Loop) else each.may_fail or each in late
            for each in all_steps([step])
        )

    def walk(steps: list[Step], is_exposed: bool) -> Iterator[Step]:
        for step in reversed(steps):
            fails = is_exposed or may_fail(step)
            for region in step.regions:
                yield from walk(region, fails if isinstance(step, Loop) else is_exposed)
            # A kernel or a copy can only run out of memory, which it does before it writes.
            if is_exposed or (fails and not isinstance(step, Kernel | Copy)):
                yield step
            is_exposed = fails

    return walk(graph.execution_order, False)


def plan_undo(graph: KernelGraph, storage_of: StorageOf, storage_in: Callable[[KernelGraph], StorageOf]) -> UndoPlan:
    """Decide which writes are logged. `storage_in` gives the coalescing of a callee."""
    weights, plan = loggable_weights(graph), UndoPlan()
    targets = weights or set(graph.in_place_outputs if graph.team is None else ())
    if not targets:
        return plan
    for step in _steps_before_failure(graph) if weights else graph.steps():
        if written := [storage for storage in _storages_written(step, storage_of) if storage in targets]:
            plan.logged_writes[step] = written
    needs = _Needs(storage_in).of(graph.execution_order, plan.logged_writes, storage_of) if weights else {}
    for weight in graph.updated:
        if need := needs.get(weight):
            whole = whole_bytes(weight)
            # The host pays only for what it touches, so there wide runs are worth recording up to a snapshot's size.
            is_cheap = weight.device is Device.CPU and _writes_wide_runs(plan, weight, storage_of)
            limit = int(need) if need <= whole else whole // (1 if is_cheap else _RECORDED_FRACTION) // 64 * 64
            size = limit if need <= whole else limit + whole
            memory = Buffer(TensorType(uint8, (max(size, 2),)), f"{weight.name}_records", device=weight.device)
            plan.logs[weight] = Log(memory, limit, has_snapshot=need > whole)
    return plan


def _writes_wide_runs(plan: UndoPlan, weight: Buffer, storage_of: StorageOf) -> bool:
    """Tell whether no write is known to be narrow. A callee's may be."""

    def is_wide(window: Window | None) -> bool:
        width = None if window is None else window.width
        return not isinstance(width, int) or width * weight.dtype.itemsize >= _WIDE_BYTES

    steps = (step for step, written in plan.logged_writes.items() if weight in written)
    return all(not passes_logs(step) and all(map(is_wide, windows_written(step, weight, storage_of))) for step in steps)


class _Needs:
    """Bounds the bytes of records that steps add to each storage's log. Infinity says that it may take the snapshot."""

    def __init__(self, storage_in: Callable[[KernelGraph], StorageOf]) -> None:
        self._storage_in = storage_in
        self._callees: dict[KernelGraph, dict[Buffer, float]] = {}

    def of(self, steps: list[Step], logged: dict[Step, list[Buffer]], storage_of: StorageOf) -> dict[Buffer, float]:
        total: dict[Buffer, float] = defaultdict(float)
        for step in steps:
            if isinstance(step, Branch):
                first, second = (self.of(arm, logged, storage_of) for arm in step.regions)
                for storage in first | second:
                    total[storage] += max(first.get(storage, 0), second.get(storage, 0))
            elif isinstance(step, Loop):
                trip_count = math.inf if step.limit is None or step.limit.data is None else step.limit.data.item()
                for storage, need in self.of(step.body, logged, storage_of).items():
                    total[storage] += need and need * max(trip_count, 1)
            for storage in logged.get(step, ()):
                for window in windows_written(step, storage, storage_of):
                    total[storage] += window.record_bytes(storage.dtype.itemsize) if window else math.inf
            if step in logged and isinstance(step, GraphCall) and passes_logs(step):
                inner = self._of_callee(step.callee)
                for result, output in zip(step.updates(), step.callee.in_place_outputs, strict=True):
                    total[storage_of(result)] += inner.get(output, 0)
        return total

    def _of_callee(self, callee: KernelGraph) -> dict[Buffer, float]:
        if callee not in self._callees:
            self._callees[callee] = dict.fromkeys(callee.in_place_outputs, math.inf)  # A recursion finds this.
            storage_of = self._storage_in(callee)
            logged = plan_undo(callee, storage_of, self._storage_in).logged_writes
            self._callees[callee] = self.of(callee.execution_order, logged, storage_of)
        return self._callees[callee]
