"""The memory plan: which buffers share a place, and where each place is.

It works as a register allocator does. Buffers interfere if one is written while the other is live. The two sides
of a copy, or an elementwise kernel's input and output, become one place when they do not interfere: that is how
Parameters, carries and indexed writes come to be updated in place. A carry that cannot be, such as a stencil's grid,
exchanges places with its next value. Places of fixed size then get offsets in their
device's arena, and the others get slots that grow on demand.

A step that may fail, or a loop that may be interrupted, counts as reading every weight, so a call that fails has
changed none of them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from mscc.ir import Device
from mscc.kernels.buffers import Buffer, Role
from mscc.kernels.duration import is_interruptible
from mscc.kernels.graph import KernelGraph
from mscc.kernels.steps import Branch, Copy, Kernel, Kind, Loop, Step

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
    rooms: dict[Device, Room] = field(default_factory=lambda: {device: Room() for device in Device})

    def home(self, buffer: Buffer) -> Buffer:
        while buffer in self.shared_with:
            buffer = self.shared_with[buffer]
        return buffer

    @property
    def swap_groups(self) -> list[set[Buffer]]:
        """The homes that may come to be in one another's places."""
        groups: list[set[Buffer]] = []
        for pair in ({self.home(copy.target), self.home(copy.source)} for copy in self.swaps):
            touching = [group for group in groups if group & pair]
            groups = [*(group for group in groups if not group & pair), pair.union(*touching)]
        return groups


def plan_memory(graph: KernelGraph) -> MemoryPlan:
    liveness = _Liveness(graph)
    liveness.walk(graph.execution_order, {*graph.updated, *filter(liveness.is_planned, graph.outputs)}, record=True)
    plan, conflicts = MemoryPlan(), liveness.conflicts
    # Copies in inner loops first, then the other copies, then reuse that only helps the cache.
    pairs = sorted(liveness.pairs, key=lambda pair: pair[0])
    for _, target, source in (pair for pair in pairs if pair[0] < 0):
        _share(plan, conflicts, plan.home(target), plan.home(source))
    candidates = [copy for copy in liveness.live_after if _may_swap(plan, copy, liveness.live_after[copy])]
    for _, target, source in (pair for pair in pairs if pair[0] >= 0):
        homes = [plan.home(target), plan.home(source)]
        movable = {plan.home(buffer) for copy in candidates for buffer in (copy.target, copy.source)}
        if movable.isdisjoint(homes) or all(home.role is Role.TEMPORARY for home in homes):
            _share(plan, conflicts, *homes)
    plan.swaps = {copy for copy in candidates if _may_swap(plan, copy, liveness.live_after[copy])}
    _join_conflicts(conflicts, plan.swap_groups)
    homes = sorted((buffer for buffer in conflicts if buffer.role in _TEMPORARY), key=lambda buffer: buffer.serial)
    for device, room in plan.rooms.items():
        local = [home for home in homes if home.device is device]
        plan.offsets |= _assign_offsets(room, conflicts, [home for home in local if static_bytes(home) is not None])
        plan.slots |= _assign_slots(room, conflicts, [home for home in local if static_bytes(home) is None])
    return plan


_TEMPORARY = (Role.TEMPORARY, Role.GROWING)
_Conflicts = dict[Buffer, set[Buffer]]


def static_bytes(buffer: Buffer) -> int | None:
    size = buffer.type.size
    return size * buffer.dtype.itemsize if isinstance(size, int) and buffer.role is not Role.GROWING else None


def _may_swap(plan: MemoryPlan, copy: Copy, live_after: set[Buffer]) -> bool:
    target, source = plan.home(copy.target), plan.home(copy.source)
    are_alike = target.role is source.role is Role.TEMPORARY and static_bytes(target) == static_bytes(source)
    return are_alike and target is not source and all(plan.home(buffer) is not source for buffer in live_after)


def _join_conflicts(conflicts: _Conflicts, groups: list[set[Buffer]]) -> None:
    """Buffers that exchange their places may each be in any of them, so all must be free while one is live."""
    for group in groups:
        others = group.union(*(conflicts[buffer] for buffer in group))
        for buffer in group:
            conflicts[buffer] = others - {buffer}
        for other in others - group:
            conflicts[other] |= group


class _Liveness:
    def __init__(self, graph: KernelGraph) -> None:
        self.conflicts: _Conflicts = defaultdict(set)
        self.pairs: list[tuple[int, Buffer, Buffer]] = []
        # For each copy of a large tensor in a loop.
        self.live_after: dict[Copy, set[Buffer]] = {}
        self._graph = graph
        self._updated = set(graph.updated)
        self._read_first: dict[Loop, set[Buffer]] = {}
        self._depth = 0

    def is_planned(self, buffer: Buffer) -> bool:
        return not buffer.is_scalar and (buffer.role in (*_TEMPORARY, Role.OUTPUT) or buffer in self._updated)

    def walk(self, steps: list[Step], live_after: Iterable[Buffer], *, record: bool) -> set[Buffer]:
        """The buffers that are live before `steps`."""
        live = set(live_after)
        for step in reversed(steps):
            if isinstance(step, Branch):
                live = self.walk(step.if_true, live, record=record) | self.walk(step.if_false, live, record=record)
            elif isinstance(step, Loop):
                if step not in self._read_first:
                    self._read_first[step] = self.walk(step.body, (), record=False)
                    if is_interruptible(step, self._graph):
                        self._read_first[step] |= self._updated
                live |= self._read_first[step]
                if record:
                    self._depth += 1
                    self.walk(step.body, live, record=True)
                    self._depth -= 1
            else:
                reads = set(filter(self.is_planned, step.reads()))
                if step.may_fail:
                    reads |= self._updated
                if record:
                    self._record(step, reads, live)
                live.difference_update(step.defines())
                live |= reads
                live.update(filter(self.is_planned, step.updates()))
        return live

    def _record(self, step: Step, reads: set[Buffer], live: set[Buffer]) -> None:
        written = list(filter(self.is_planned, step.writes()))
        reusable = sorted(_read_in_step(step) & reads, key=lambda b: b.serial) if isinstance(step, Kernel) else []
        for target in written:
            others = live | reads | set(written)
            if isinstance(step, Copy) and step.source in reads:
                others.discard(step.source)
                self.pairs.append((-self._depth, target, step.source))
                if self._depth and not step.crosses_devices and (static_bytes(target) or 0) >= _MIN_SWAPPED_BYTES:
                    self.live_after[step] = set(live)
            elif isinstance(step, Kernel) and target in step.defines() and target.type.size == step.size:
                for source in reusable:
                    if source not in live:
                        others.discard(source)
                        self.pairs.append((1, target, source))
            others.discard(target)
            self.conflicts[target] |= others
            for other in others:
                self.conflicts[other].add(target)


def _read_in_step(kernel: Kernel) -> set[Buffer]:
    """The inputs whose every element is read only at the point that writes the same element of the outputs."""
    if any(node.kind is Kind.ROW for node in kernel.nodes):
        return set()  # A row is visited more than once.
    in_step: set[Buffer] = set()
    otherwise: set[Buffer] = set()
    for node in kernel.nodes:
        for access in node.inputs:
            is_streamed = any(access is streamed for streamed in node.streamed)
            (in_step if is_streamed and access.is_whole and node.size == kernel.size else otherwise).add(access.buffer)
    return in_step - otherwise


def _share(plan: MemoryPlan, conflicts: _Conflicts, first: Buffer, second: Buffer) -> None:
    if first is second:
        return
    keeper, guest = (second, first) if first.role is Role.TEMPORARY else (first, second)
    fits = guest.dtype is keeper.dtype and guest.type.size == keeper.type.size and guest.device is keeper.device
    if not fits or guest.role is not Role.TEMPORARY or keeper.role is Role.GROWING or guest in conflicts[keeper]:
        # They may have one place or two, but must never overlap in part.
        conflicts[keeper].add(guest)
        conflicts[guest].add(keeper)
        return
    plan.shared_with[guest] = keeper
    for other in conflicts.pop(guest, ()):
        conflicts[other].discard(guest)
        conflicts[other].add(keeper)
        conflicts[keeper].add(other)


def _assign_offsets(room: Room, conflicts: _Conflicts, homes: list[Buffer]) -> dict[Buffer, int]:
    """Largest first, each in the lowest gap that its conflicts leave."""
    sizes = {home: -(-(static_bytes(home) or 0) // ALIGNMENT) * ALIGNMENT for home in homes}
    offsets: dict[Buffer, int] = {}
    for home in sorted(homes, key=lambda home: -sizes[home]):
        offset = 0
        for start, size in sorted((offsets[other], sizes[other]) for other in conflicts[home] if other in offsets):
            if start >= offset + sizes[home]:
                break
            offset = max(offset, start + size)
        offsets[home] = offset
        room.arena_bytes = max(room.arena_bytes, offset + sizes[home])
    return offsets


def _assign_slots(room: Room, conflicts: _Conflicts, homes: list[Buffer]) -> dict[Buffer, int]:
    slots: dict[Buffer, int] = {}
    for home in homes:
        taken = {slots[other] for other in conflicts[home] if other in slots}
        slots[home] = next(slot for slot in range(len(taken) + 1) if slot not in taken)
        room.slot_count = max(room.slot_count, slots[home] + 1)
    return slots
