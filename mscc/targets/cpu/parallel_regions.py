"""Finds neighbouring kernels that need nothing from each other, so that one fork and one join serve them all.

An optimizer's update of sixty tensors is then one parallel region, and so is a padded tensor with its borders.
"""

from __future__ import annotations

from collections.abc import Iterator

from mscc.ir.ranges import exceeds
from mscc.kernels import MemoryPlan
from mscc.kernels.allocation import WITHOUT_SCRATCH
from mscc.kernels.buffers import Buffer
from mscc.kernels.memory import static_bytes
from mscc.kernels.steps import Allocate, Kernel, Step
from mscc.kernels.work import kernel_cost
from mscc.machine.target import Target

# This bounds the time that comparing them takes.
_MAX_KERNELS = 256


def side_by_side(steps: list[Step], plan: MemoryPlan, target: Target) -> Iterator[list[Step]]:
    """Yields the steps that do anything, in order: independent kernels in groups, and the others alone."""
    group: list[Step] = []
    read: set[Buffer] = set()
    # This maps each storage that the group writes to its buffer, if all the writers have their own parts of that.
    written: dict[Buffer, Buffer | None] = {}
    # Only storages in the arena can overlap each other. No kernel here writes a slot.
    read_in_arena: set[Buffer] = set()
    written_in_arena: set[Buffer] = set()

    def overlap(a: Buffer, b: Buffer) -> bool:
        return any(
            first < second + (static_bytes(b) or 0) and second < first + (static_bytes(a) or 0)
            for first in places(a, b)
            for second in places(b, a)
        )

    def places(buffer: Buffer, other: Buffer) -> list[int]:
        """Returns the offsets that `buffer` may have. Two buffers of one swap group never have the same."""
        partners = plan.swap_groups.get(buffer, {buffer})
        return [plan.offsets[each] for each in ({buffer} if other in partners else partners)]

    def finished() -> list[list[Step]]:
        work = sum(kernel_cost(step) for step in group if isinstance(step, Kernel))
        done = [group[:]] if len(group) > 1 and exceeds(work, 2 * target.task_cost - 1) else [[step] for step in group]
        for each in (group, read, written, read_in_arena, written_in_arena):
            each.clear()
        return done

    for step in steps:
        if does_nothing(step, plan):
            continue
        if not (isinstance(step, Kernel) and _is_plain(step, plan)):
            yield from (*finished(), [step])
            continue
        reads = {plan.storage_of(buffer) for buffer in step.reads()}
        writes = {
            plan.storage_of(node.output.buffer): node.output.buffer if node.is_own else None for node in step.stored
        }
        arena_reads, arena_writes = (
            {storage for storage in storages if storage in plan.offsets} for storages in (reads, writes)
        )
        clashes = (
            any(a in written for a in reads)
            or any(
                a in read or (a in written and (part is None or written[a] is not part)) for a, part in writes.items()
            )
            or any(overlap(a, b) for a in arena_reads | arena_writes for b in written_in_arena if a is not b)
            or any(overlap(a, b) for a in arena_writes for b in read_in_arena)
        )
        if clashes or len(group) == _MAX_KERNELS:
            yield from finished()
        group.append(step)
        read |= reads
        written |= writes
        read_in_arena |= arena_reads
        written_in_arena |= arena_writes
    yield from finished()


def does_nothing(step: Step, plan: MemoryPlan) -> bool:
    if isinstance(step, Allocate):
        return not step.buffer.is_scalar and plan.storage_of(step.buffer) not in plan.slots
    return plan.removes(step)


def _is_plain(kernel: Kernel, plan: MemoryPlan) -> bool:
    """Tells whether the kernel has a fixed size, writes no scalar and no slot, and needs no scratch."""
    return (
        isinstance(kernel.size, int)
        and kernel.size > 1
        and all(node.kind in WITHOUT_SCRATCH for node in kernel.nodes)
        and not any(buffer.is_scalar or plan.storage_of(buffer) in plan.slots for buffer in kernel.writes())
    )
