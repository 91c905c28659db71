"""Decides which kernels share a launch. Each keeps its own schedule, and so its bits.

Independent kernels form a phase, and take different blocks of one grid. A kernel is delayed to the latest phase that it
may join, so an optimizer's updates gather at the end of a step. Consecutive phases that are all small then run in one
block, with a barrier where there would be a graph node.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from mscc.kernels import MemoryPlan
from mscc.kernels.buffers import Buffer
from mscc.kernels.memory import static_bytes
from mscc.kernels.steps import Kernel, Step
from mscc.targets.cuda.shared_launches import MAX_ARGUMENTS, Part

# A dependent graph node takes one or two microseconds, or about as long as this many rounds of a block.
_ROUNDS_PER_NODE = 8
# The first is the runtime's limit on a grid. The others bound nvcc's time for one kernel, and this module's.
_MAX_BLOCKS, _MAX_PARTS, _MAX_DELAY = 8192, 64, 256


@dataclass
class _Footprint:
    """Holds the memory that some steps touch."""

    read: set[Buffer] = field(default_factory=set)
    # This maps each storage that is written to its buffer, if all the writers have their own parts of that.
    written: dict[Buffer, Buffer | None] = field(default_factory=dict)
    # Storages in the arena may overlap: each of these has a first byte, an end, and whether it is written.
    spans: set[tuple[Buffer, int, int, bool]] = field(default_factory=set)

    @staticmethod
    def of(step: Step, plan: MemoryPlan) -> _Footprint:
        own = {node.output.buffer for node in step.stored if node.is_own} if isinstance(step, Kernel) else set()
        read = set(map(plan.storage_of, step.reads()))
        written = {plan.storage_of(buffer): buffer if buffer in own else None for buffer in step.writes()}
        spans = {
            (storage, plan.offsets[place], plan.offsets[place] + (static_bytes(storage) or 0), storage in written)
            for storage in (*read, *written)
            if storage in plan.offsets
            for place in plan.swap_groups.get(storage, [storage])
        }
        return _Footprint(read, written, spans)

    def add(self, other: _Footprint) -> None:
        self.read |= other.read
        self.written |= other.written
        self.spans |= other.spans

    def conflicts_with(self, other: _Footprint) -> bool:
        return (
            any(storage in other.written for storage in self.read)
            or any(
                storage in other.read
                or (storage in other.written and (part is None or other.written[storage] is not part))
                for storage, part in self.written.items()
            )
            or any(
                (writes or other_writes) and begin < other_end and other_begin < end and storage is not other_storage
                for storage, begin, end, writes in self.spans
                for other_storage, other_begin, other_end, other_writes in other.spans
            )
        )


@dataclass
class _Phase:
    steps: list[Step]
    # It has none if its one step cannot share a launch.
    parts: list[Part]
    footprint: _Footprint

    def has_room_for(self, part: Part) -> bool:
        parts = [*self.parts, part]
        is_open = bool(self.parts) and not any(each.is_alone for each in parts)
        return is_open and sum(each.blocks for each in parts) <= _MAX_BLOCKS and _fit_one_kernel(parts)

    @property
    def suits_one_block(self) -> bool:
        """Tells whether running its blocks in turn takes less extra time than a launch of its own."""
        in_turn = sum(part.blocks * part.rounds for part in self.parts)
        return bool(self.parts) and in_turn - max(part.rounds for part in self.parts) <= _ROUNDS_PER_NODE


def _fit_one_kernel(parts: Sequence[Part]) -> bool:
    arguments = set().union(*(part.variables for part in parts))
    return len(parts) <= _MAX_PARTS and len(arguments) <= MAX_ARGUMENTS


def plan_launches(steps: Sequence[Step], parts: Mapping[Step, Part], plan: MemoryPlan) -> Iterator[list[list[Step]]]:
    """Yields the phases of each launch. A step that is not among `parts` is alone in its own."""
    chain: list[_Phase] = []
    for phase in _phases(steps, parts, plan):
        joins = chain and chain[-1].suits_one_block and phase.suits_one_block
        if chain and not (joins and _fit_one_kernel([part for each in (*chain, phase) for part in each.parts])):
            yield [each.steps for each in chain]
            chain = []
        chain.append(phase)
    if chain:
        yield [each.steps for each in chain]


def _phases(steps: Sequence[Step], parts: Mapping[Step, Part], plan: MemoryPlan) -> Iterable[_Phase]:
    """Delays steps, and advances none. So no weight is written ahead of a check or an allocation."""
    phases: list[_Phase] = []
    for step in reversed(steps):
        footprint, part, chosen = _Footprint.of(step, plan), parts.get(step), None
        for phase in phases[: -_MAX_DELAY - 1 : -1] if part else ():
            if footprint.conflicts_with(phase.footprint):
                break
            if part and phase.has_room_for(part):
                chosen = phase
        if chosen and part:
            chosen.steps.insert(0, step)
            chosen.parts.insert(0, part)
            chosen.footprint.add(footprint)
        else:
            phases.append(_Phase([step], [part] if part else [], footprint))
    return reversed(phases)
