"""Gives each reader of a cheap outer operation its own copy, in place, so that the large result is never stored.

g = broadcast(a) * broadcast(b)        sum(g * g) and mean(g * scale) each multiply a and b again,
sum(g * g), mean(g * scale)            inside their own kernels
"""

from __future__ import annotations

from dataclasses import replace

from mscc import primitives as p
from mscc.ir import Function, Op, Value
from mscc.passes.in_place import expand_operations

# A smaller result stays in L1, where reading it costs no more than making it.
_MIN_SIZE = 4096


def recompute_outer_operations(function: Function) -> Function:
    return expand_operations(function, _with_own_copies)


def _chain_to(value: Value) -> list[Op]:
    """The outer operation behind `value`, and the reshapes between the two; or nothing."""
    op, size = value.op, value.type.size
    if op is None or (isinstance(size, int) and size < _MIN_SIZE):
        return []
    if op.operator is p.reshape:
        return [*chain, op] if (chain := _chain_to(op.operands[0])) else []
    is_cheap = isinstance(op.operator, p.Elementwise) and not op.operator.costly
    return [op] if is_cheap and all(x.made_by(p.broadcast) for x in op.operands) else []


def _with_own_copies(op: Op) -> list[Op]:
    if not isinstance(op.operator, p.Elementwise | p.Reduction):
        return [op]
    ops: list[Op] = []
    copies: dict[Value, Value] = {}
    for link in (link for operand in dict.fromkeys(op.operands) for link in _chain_to(operand)):
        result = Value(link.result.type, link.result.name)
        result.op = replace(link, operands=tuple(copies.get(x, x) for x in link.operands), results=[result])
        copies[link.result] = result
        ops.append(result.op)
    op.operands = tuple(copies.get(x, x) for x in op.operands)
    return [*ops, op]
