"""The memory plan: which buffers share a place, and where each place is.

It works as a register allocator does. Buffers interfere if one is written while the other is live. The two sides
of a copy, or an elementwise kernel's input and output, become one place when they do not interfere: that is how
Parameters, carries and indexed writes come to be updated in place. A carry that cannot be, such as a stencil's grid,
exchanges places with its next value. Places of fixed size then get offsets in their
device's arena, and the others get slots that grow on demand.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from mscc.ir import Device
from mscc.kernels.buffers import Buffer, Role
from mscc.kernels.graph import KernelGraph
from mscc.kernels.lifetimes import TEMPORARY, Liveness
from mscc.kernels.spans import Packer, Spans
from mscc.kernels.steps import Copy

ALIGNMENT = 64
# A swap keeps its buffers from sharing the place of an output or a weight, which a small copy does not repay.
_MIN_SWAPPED_BYTES = 4096


@dataclass
class Room:
    """What a graph needs of one device's memory."""

    arena_bytes: int = 0
    slot_count: int = 0


@dataclass
class MemoryPlan:
    # The buffer whose place each buffer uses, where that is another.
    shared_with: dict[Buffer, Buffer] = field(default_factory=dict)
    offsets: dict[Buffer, int] = field(default_factory=dict)
    slots: dict[Buffer, int] = field(default_factory=dict)
    # The copies in loops that become an exchange of two pointers.
    swaps: set[Copy] = field(default_factory=set)
    # For each home that takes part in one: all the homes that may come to be in one another's places.
    swap_groups: dict[Buffer, set[Buffer]] = field(default_factory=dict)
    rooms: dict[Device, Room] = field(default_factory=lambda: {device: Room() for device in Device})

    def home(self, buffer: Buffer) -> Buffer:
        shared_with = self.shared_with
        while buffer in shared_with:
            keeper = shared_with[buffer]
            shared_with[buffer] = shared_with.get(keeper, keeper)  # Halves a long chain.
            buffer = shared_with[buffer]
        return buffer


def static_bytes(buffer: Buffer) -> int | None:
    size = buffer.type.size
    return size * buffer.dtype.itemsize if isinstance(size, int) and buffer.role is not Role.GROWING else None


def is_worth_swapping(copy: Copy) -> bool:
    are_temporary = copy.target.role is copy.source.role is Role.TEMPORARY
    return are_temporary and not copy.crosses_devices and (static_bytes(copy.target) or 0) >= _MIN_SWAPPED_BYTES


def plan_memory(graph: KernelGraph) -> MemoryPlan:
    return _Planner(graph).run()


class _Planner:
    def __init__(self, graph: KernelGraph) -> None:
        self._liveness = Liveness.of(graph)
        # Of each home.
        self._lifetimes = self._liveness.lifetimes
        self._plan = MemoryPlan()

    def run(self) -> MemoryPlan:
        plan, home = self._plan, self._plan.home
        # Copies in inner loops first, then the other copies, then reuse that only helps the cache.
        pairs = sorted(self._liveness.pairs, key=lambda pair: pair[0])
        for _, target, source in (pair for pair in pairs if pair[0] < 0):
            self._share(home(target), home(source))
        in_loops = {time: copy for time, (copy, depth) in self._liveness.copies.items() if depth}
        candidates = {time: copy for time, copy in in_loops.items() if self._may_swap(time, copy)}
        movable = {home(buffer) for copy in candidates.values() for buffer in (copy.target, copy.source)}
        for _, target, source in (pair for pair in pairs if pair[0] >= 0):
            homes = [home(target), home(source)]
            is_movable = not movable.isdisjoint(homes)
            if not is_movable or all(each.role is Role.TEMPORARY for each in homes):
                self._share(*homes)
                if is_movable and home(target) is home(source):
                    movable.add(home(target))
        for time, copy in candidates.items():
            if self._may_swap(time, copy):
                self._add_swap(copy)
        for device in Device:
            self._place(device)
        return plan

    def _overwrites(self, writer: Buffer, other: Buffer) -> bool:
        """A copy from the other writes only what is there already."""
        copies, times = self._liveness.copies, self._lifetimes[writer].writes_during(self._lifetimes[other].live)
        return any(time not in copies or self._plan.home(copies[time][0].source) is not other for time in times)

    def _share(self, first: Buffer, second: Buffer) -> None:
        keeper, guest = (second, first) if first.role is Role.TEMPORARY else (first, second)
        fits = guest.dtype is keeper.dtype and guest.type.size == keeper.type.size and guest.device is keeper.device
        if first is second or not fits or guest.role is not Role.TEMPORARY or keeper.role is Role.GROWING:
            return
        small, large = sorted((first, second), key=lambda home: self._lifetimes[home].complexity)
        are_rivals = any(self._plan.home(rival) is large for rival in self._lifetimes[small].rivals)
        if not (are_rivals or self._overwrites(small, large) or self._overwrites(large, small)):
            joint = self._lifetimes.pop(large)
            joint.absorb(self._lifetimes.pop(small))
            self._plan.shared_with[guest], self._lifetimes[keeper] = keeper, joint

    def _may_swap(self, time: int, copy: Copy) -> bool:
        target, source = self._plan.home(copy.target), self._plan.home(copy.source)
        are_alike = target.role is source.role is Role.TEMPORARY and static_bytes(target) == static_bytes(source)
        is_dead = target is not source and time not in self._lifetimes[source].live
        return are_alike and is_worth_swapping(copy) and is_dead

    def _add_swap(self, copy: Copy) -> None:
        self._plan.swaps.add(copy)
        groups, homes = self._plan.swap_groups, map(self._plan.home, (copy.target, copy.source))
        small, large = sorted((groups.setdefault(home, {home}) for home in homes), key=len)
        large |= small
        groups.update(dict.fromkeys(small, large))

    def _place(self, device: Device) -> None:
        """Largest first, each in the lowest gap that is free while it is held."""
        plan = self._plan
        homes = (home for home in self._lifetimes if home.role in TEMPORARY and home.device is device)
        # Buffers that exchange their places may each be in any of them, so all must be free while one is live.
        group_times: dict[int, Spans] = {}
        for home, group in plan.swap_groups.items():
            group_times.setdefault(id(group), Spans()).update(self._lifetimes[home].held)
        arena, slots = Packer(self._liveness.now), Packer(self._liveness.now)
        for home in sorted(homes, key=lambda home: (-_aligned_bytes(home), home.serial)):
            time = group_times[id(plan.swap_groups[home])] if home in plan.swap_groups else self._lifetimes[home].held
            if static_bytes(home) is None:
                plan.slots[home] = slots.place(time, 1)
            else:
                plan.offsets[home] = arena.place(time, _aligned_bytes(home))
        plan.rooms[device] = Room(arena.size, slots.size)


def _aligned_bytes(buffer: Buffer) -> int:
    return -(-(static_bytes(buffer) or 0) // ALIGNMENT) * ALIGNMENT
