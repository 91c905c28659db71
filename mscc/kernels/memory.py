"""The memory plan says which buffers share storage, and where each storage lies.

It works as a register allocator does. Two buffers interfere if one is written while the other is live. The two sides
of a copy, or an elementwise kernel's input and output, are coalesced when they do not interfere: that is how
Parameters, carries and indexed writes come to be updated in place. One buffer of each coalesced set represents it, and
is called its storage. A carry that cannot be coalesced, such as a stencil's grid, swaps pointers with its next value.
Storage of fixed size then gets an offset in its device's arena, and the rest gets slots that grow on demand.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from mscc.ir import Device
from mscc.ir.ranges import exceeds, upper_bound
from mscc.kernels.buffers import Buffer, Role
from mscc.kernels.graph import KernelGraph
from mscc.kernels.lifetimes import TEMPORARY, Liveness
from mscc.kernels.spans import Packer, Spans
from mscc.kernels.steps import Copy, Step
from mscc.kernels.undo import UndoPlan, plan_undo

ALIGNMENT = 64
# A swap keeps its buffers from being coalesced with an output or a weight, which a small copy does not repay.
_MIN_SWAPPED_BYTES = 4096
_MAX_BOUNDED_BYTES = 8 << 20


@dataclass
class ArenaSize:
    """A graph needs this much of one device's memory."""

    arena_bytes: int = 0
    slot_count: int = 0


@dataclass
class MemoryPlan:
    # These are the parents in a union-find forest, whose roots are the storages.
    coalesced_with: dict[Buffer, Buffer] = field(default_factory=dict)
    offsets: dict[Buffer, int] = field(default_factory=dict)
    slots: dict[Buffer, int] = field(default_factory=dict)
    # These copies in loops become an exchange of two pointers.
    swaps: set[Copy] = field(default_factory=set)
    # Each storage that takes part in a swap may end up at the address of any other in its group.
    swap_groups: dict[Buffer, set[Buffer]] = field(default_factory=dict)
    arena_sizes: dict[Device, ArenaSize] = field(default_factory=lambda: {device: ArenaSize() for device in Device})
    undo: UndoPlan = field(default_factory=UndoPlan)
    # The host's logs that have room for a snapshot lie apart, in memory that costs nothing until it is touched.
    log_offsets: dict[Buffer, int] = field(default_factory=dict)
    log_bytes: int = 0

    def storage_of(self, buffer: Buffer) -> Buffer:
        """Return the representative of the buffers that were coalesced with this one."""
        parents = self.coalesced_with
        while buffer in parents:
            parents[buffer] = parents.get(parents[buffer], parents[buffer])  # Path halving keeps chains short.
            buffer = parents[buffer]
        return buffer

    def removes(self, step: Step) -> bool:
        """Tell whether the step is a copy whose two sides were coalesced."""
        return isinstance(step, Copy) and self.storage_of(step.target) is self.storage_of(step.source)


def static_bytes(buffer: Buffer) -> int | None:
    """Return the bytes that a buffer takes in the arena. A run-time size gets its upper bound, if that is modest."""
    size = buffer.type.size * buffer.dtype.itemsize
    if buffer.role is Role.GROWING:
        return None
    return size if isinstance(size, int) else None if exceeds(size, _MAX_BOUNDED_BYTES) else upper_bound(size)


def is_worth_swapping(copy: Copy) -> bool:
    are_temporary = copy.target.role is copy.source.role is Role.TEMPORARY
    return are_temporary and not copy.crosses_devices and (static_bytes(copy.target) or 0) >= _MIN_SWAPPED_BYTES


def plan_memory(graph: KernelGraph, alignment: int = ALIGNMENT) -> MemoryPlan:
    plan = _Planner(graph, alignment).run()
    plan.undo = plan_undo(graph, plan.storage_of, lambda callee: _Planner(callee, alignment).run().storage_of)
    for log in plan.undo.logs.values():  # A log is held for the whole call, so it follows everything else.
        if log.has_snapshot and log.memory.device is Device.CPU:
            plan.log_offsets[log.memory] = plan.log_bytes
            plan.log_bytes += _aligned_bytes(log.memory, alignment)
        else:
            size = plan.arena_sizes[log.memory.device]
            plan.offsets[log.memory] = size.arena_bytes
            size.arena_bytes += _aligned_bytes(log.memory, alignment)
    return plan


class _Planner:
    def __init__(self, graph: KernelGraph, alignment: int) -> None:
        self._alignment = alignment
        self._liveness = Liveness.of(graph)
        # Coalescing merges lifetimes, so that each storage has one.
        self._lifetimes = self._liveness.lifetimes
        self._plan = MemoryPlan()

    def run(self) -> MemoryPlan:
        plan, storage_of = self._plan, self._plan.storage_of
        # Copies in inner loops go first, then the other copies, then reuse that only helps the cache.
        affinities = sorted(self._liveness.affinities, key=lambda affinity: affinity[0])
        for _, target, source in (each for each in affinities if each[0] < 0):
            self._coalesce(storage_of(target), storage_of(source))
        in_loops = {time: copy for time, (copy, depth) in self._liveness.copies.items() if depth}
        candidates = {time: copy for time, copy in in_loops.items() if self._may_swap(time, copy)}
        movable = {storage_of(buffer) for copy in candidates.values() for buffer in (copy.target, copy.source)}
        for _, target, source in (each for each in affinities if each[0] >= 0):
            storages = [storage_of(target), storage_of(source)]
            is_movable = not movable.isdisjoint(storages)
            if not is_movable or all(each.role is Role.TEMPORARY for each in storages):
                self._coalesce(*storages)
                if is_movable and storage_of(target) is storage_of(source):
                    movable.add(storage_of(target))
        for time, copy in candidates.items():
            if self._may_swap(time, copy):
                self._add_swap(copy)
        for device in Device:
            self._pack(device)
        return plan

    def _overwrites(self, writer: Buffer, other: Buffer) -> bool:
        """Tell whether `writer` is written while `other` is live. A copy from `other` would change nothing."""
        copies, times = self._liveness.copies, self._lifetimes[writer].writes_during(self._lifetimes[other].live)
        return any(time not in copies or self._plan.storage_of(copies[time][0].source) is not other for time in times)

    def _coalesce(self, first: Buffer, second: Buffer) -> None:
        root, child = (second, first) if first.role is Role.TEMPORARY else (first, second)
        fits = child.dtype is root.dtype and child.type.size == root.type.size and child.device is root.device
        if first is second or not fits or child.role is not Role.TEMPORARY or root.role is Role.GROWING:
            return
        small, large = sorted((first, second), key=lambda storage: self._lifetimes[storage].complexity)
        interfere = any(self._plan.storage_of(other) is large for other in self._lifetimes[small].interferences)
        if not (interfere or self._overwrites(small, large) or self._overwrites(large, small)):
            joint = self._lifetimes.pop(large)
            joint.absorb(self._lifetimes.pop(small))
            self._plan.coalesced_with[child], self._lifetimes[root] = root, joint

    def _may_swap(self, time: int, copy: Copy) -> bool:
        target, source = self._plan.storage_of(copy.target), self._plan.storage_of(copy.source)
        are_alike = target.role is source.role is Role.TEMPORARY and static_bytes(target) == static_bytes(source)
        is_dead = target is not source and time not in self._lifetimes[source].live
        return are_alike and is_worth_swapping(copy) and is_dead

    def _add_swap(self, copy: Copy) -> None:
        self._plan.swaps.add(copy)
        groups, storages = self._plan.swap_groups, map(self._plan.storage_of, (copy.target, copy.source))
        small, large = sorted((groups.setdefault(storage, {storage}) for storage in storages), key=len)
        large |= small
        groups.update(dict.fromkeys(small, large))

    def _pack(self, device: Device) -> None:
        """Put each storage, the largest first, in the lowest gap that is free for as long as it is held."""
        plan = self._plan
        storages = (each for each in self._lifetimes if each.role in TEMPORARY and each.device is device)
        # Storages that swap may each be at any of their addresses, so all of those must be free while one is live.
        group_times: dict[int, Spans] = {}
        for storage, group in plan.swap_groups.items():
            group_times.setdefault(id(group), Spans()).update(self._lifetimes[storage].held)
        arena, slots = Packer(self._liveness.now), Packer(self._liveness.now)
        for storage in sorted(storages, key=lambda each: (-_aligned_bytes(each, self._alignment), each.serial)):
            swaps = plan.swap_groups.get(storage)
            time = group_times[id(swaps)] if swaps else self._lifetimes[storage].held
            if static_bytes(storage) is None:
                plan.slots[storage] = slots.place(time, 1)
            else:
                plan.offsets[storage] = arena.place(time, _aligned_bytes(storage, self._alignment))
        plan.arena_sizes[device] = ArenaSize(arena.size, slots.size)


def _aligned_bytes(buffer: Buffer, alignment: int) -> int:
    return -(-(static_bytes(buffer) or 0) // alignment) * alignment
