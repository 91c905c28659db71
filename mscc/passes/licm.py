"""Moves what a loop would compute on every trip to just before the loop, in place."""

from __future__ import annotations

from mscc import primitives as p
from mscc.ir import Function, Op, symbols_of
from mscc.passes.in_place import expand_operations


def hoist_invariants(function: Function) -> Function:
    return expand_operations(function, lambda op: [*_take_invariants(op), op] if op.operator is p.loop else [op])


def _take_invariants(loop: Op) -> list[Op]:
    (body,) = loop.regions
    varying = set(body.params)
    taken: list[Op] = []
    kept: list[Op] = []
    for op in body.ops:
        if _is_safe_anywhere(op) and varying.isdisjoint(op.uses()):
            taken.append(op)
        else:
            kept.append(op)
            varying.update(op.results)
    body.ops = kept
    return taken


def _is_safe_anywhere(op: Op) -> bool:
    """Whether it stays in bounds without the checks before it, as it must if the loop makes no trip."""
    operator = op.operator
    if isinstance(operator, p.Elementwise | p.Reduction) or operator in (p.matmul, p.permute):
        return True
    if not isinstance(operator, p.Primitive) or operator.may_fail or operator in (p.gather, p.scatter):
        return False
    return not any(symbols_of((*op.attrs.values(), *(operand.shape for operand in op.operands))))
