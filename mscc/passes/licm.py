"""Loop-invariant code motion: moves what a loop would compute in every iteration to just before the loop."""

from __future__ import annotations

from mscc import primitives as p
from mscc.ir import Entry, Op, symbols_of
from mscc.ir.ranges import range_of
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
    if operator.trusts_indices:
        return _only_reorders(op)
    if operator.is_total:
        return all(range_of(size).least >= 0 for size in op.attrs.values() if symbols_of(size))
    return _stays_inside(op) or not any(symbols_of((*op.attrs.values(), *(operand.shape for operand in op.operands))))


def _only_reorders(op: Op) -> bool:
    """Tells whether it gathers a vector by a permutation, which no contents can put out of range."""
    x, order = op.operands[0], op.operands[-1]
    is_permutation = order.op is not None and getattr(order.op.operator, "is_permutation", False)
    return op.operator is p.gather and is_permutation and x.rank == 1 and x.shape == order.shape


def _stays_inside(op: Op) -> bool:
    """Tells whether it is a view that takes each axis of a run-time size whole."""
    if op.operator is p.reshape:
        before, after = ([size for size in x.shape if size != 1] for x in (op.operands[0], op.result))
        return before == after
    if op.operator is not p.strided_slice:
        return False
    axes = zip(op.operands[0].shape, op.attrs["starts"], op.attrs["sizes"], op.attrs["steps"], strict=True)
    return all(axis[1:] == (0, axis[0], 1) or not symbols_of(axis) for axis in axes)
