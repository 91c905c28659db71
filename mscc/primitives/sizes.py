"""Conversions between dims and the int64 scalars that hold them at run time."""

from __future__ import annotations

from functools import reduce
from typing import cast

from mscc import primitives as p
from mscc.ir import Dim, Value, dtypes
from mscc.ir.dims import positive_first

# Looking further back through arithmetic finds nothing about shapes, and the polynomials could explode.
_MAX_DEPTH = 6


def dim_value(dim: Dim) -> Value:
    """Emits the arithmetic that computes `dim`."""
    total: Value | None = None
    for monomial, coefficient in positive_first(dim):
        factors = cast("list[Value]", list(monomial))
        scale = coefficient if total is None else abs(coefficient)
        if scale != 1 or not factors:
            factors.append(p.scalar(scale, dtypes.int64))
        term = reduce(p.multiply, factors)
        total = term if total is None else (p.add if coefficient > 0 else p.subtract)(total, term)
    assert total is not None
    return total


def as_dim(value: Value, depth: int = _MAX_DEPTH) -> Dim:
    """An int64 scalar as a dim, seen through the arithmetic that made it."""
    if value.data is not None:
        return int(value.data)
    op = value.op
    if op is None or depth == 0 or op.operator not in (p.add, p.subtract, p.multiply):
        return value.dim
    left, right = (as_dim(operand, depth - 1) for operand in op.operands)
    return left * right if op.operator is p.multiply else left + right if op.operator is p.add else left - right
