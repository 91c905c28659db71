"""Loop-invariant code motion: moves what a loop would compute in every iteration to just before the loop."""

from __future__ import annotations

from mscc import primitives as p
from mscc.ir import Entry, Op, symbols_of
from mscc.machine.target import Target
from mscc.passes.manager import expand_operations


def hoist_invariants(unit: Entry, target: Target) -> bool:
    return expand_operations(unit.function, lambda op: [*_take_invariants(op), op] if op.operator is p.loop else [op])


def _take_invariants(loop: Op) -> list[Op]:
    (body,) = loop.regions
    varying = set(body.params)
    taken: list[Op] = []
    kept: list[Op] = []
    for op in body.ops:
        if can_speculate(op) and varying.isdisjoint(op.uses()):
            taken.append(op)
        else:
            kept.append(op)
            varying.update(op.results)
    body.ops = kept
    return taken


def can_speculate(op: Op) -> bool:
    """Tells whether an operation may run where the program would not run it, without the checks before it."""
    operator = op.operator
    if isinstance(operator, p.Elementwise | p.Reduction | p.Matmul) or operator in (p.permute, p.fourier_table):
        return True
    if not isinstance(operator, p.Primitive) or operator.may_fail or operator.effectful:
        return False
    if operator in (p.gather, p.scatter):
        return False
    return not any(symbols_of((*op.attrs.values(), *(operand.shape for operand in op.operands))))
