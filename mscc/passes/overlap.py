"""Moves each collective up to where its operand is ready, so that it runs beside what follows.

    d_w2 = ...; d_w1 = ...                       d_w2 = ...; all_reduce(d_w2)
    all_reduce(d_w2); all_reduce(d_w1)           d_w1 = ...; all_reduce(d_w1)

Effects keep their order, so ranks whose programs were optimised differently still meet.
"""

from __future__ import annotations

from mscc import primitives as p
from mscc.ir import Block, Entry, Op, Value
from mscc.machine.target import Target


def start_collectives_early(unit: Entry, target: Target) -> bool:
    blocks = [x for x in unit.function.body.blocks() if any(isinstance(op.operator, p.Collective) for op in x.ops)]
    for block in blocks:
        _reorder(block)
    return bool(blocks)


def _only_packs(op: Op) -> bool:
    """With fixed sizes, these need none of the checks that they might pass."""
    is_plain = isinstance(op.operator, p.View) or op.operator in (p.concat, p.cast)
    return is_plain and all(value.type.is_static for value in (*op.operands, op.result))


def _reorder(block: Block) -> None:
    readers = block.readers()
    # An operation that moves takes the place of the one that it must follow, and a later turn there.
    order = {op: (position, 0) for position, op in enumerate(block.ops)}
    turns = iter(range(1, len(block.ops) + 1))
    last_effect = -1

    def move_up(op: Op, floor: int) -> None:
        makers = [value.op for value in op.uses() if value.op in order]
        order[op] = max([floor, *(order[maker][0] for maker in makers)]), next(turns)

    def packing_of(value: Value) -> list[Op]:
        found, pending = [], [value]
        while pending:
            op = pending.pop().op
            if op is not None and op in order and _only_packs(op) and readers[op.result] == 1:
                found.append(op)
                pending += set(op.operands)
        return sorted(found, key=order.__getitem__)

    for op in block.ops:
        if isinstance(op.operator, p.JobFact):
            move_up(op, -1)
        elif isinstance(op.operator, p.Collective):
            for step in packing_of(op.operands[0]):
                move_up(step, -1)
            move_up(op, last_effect)
        if op.effectful:
            last_effect = order[op][0]
    block.ops.sort(key=order.__getitem__)
