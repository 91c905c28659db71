"""Converts between dims and the int64 scalars that hold them at run time, and finds the ranges of those scalars."""

from __future__ import annotations

import math
from functools import reduce
from typing import cast

from mscc import primitives as p
from mscc.ir import Dim, Value, dtypes
from mscc.ir.dims import ANY_INTEGER, Range, positive_first
from mscc.ir.ranges import range_of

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
    """Returns an int64 scalar as a dim, seen through the arithmetic that made it."""
    if value.data is not None:
        return int(value.data)
    op = value.op
    if op is None or depth == 0 or op.operator not in (p.add, p.subtract, p.multiply):
        return value.dim
    left, right = (as_dim(operand, depth - 1) for operand in op.operands)
    return left * right if op.operator is p.multiply else left + right if op.operator is p.add else left - right


def range_after(primitive: p.Primitive, first: Value, second: Value) -> Range:
    """Returns the range of one step of size arithmetic."""
    x, y = as_dim(first, 0), as_dim(second, 0)
    if primitive in (p.add, p.subtract, p.multiply):
        return range_of(x * y if primitive is p.multiply else x + y if primitive is p.add else x - y)
    a, b = range_of(x), range_of(y)
    if primitive in (p.minimum, p.maximum):
        pick = min if primitive is p.minimum else max
        hint = None if a.likely is None or b.likely is None else pick(a.likely, b.likely)
        return Range(pick(a.least, b.least), pick(a.most, b.most), math.gcd(a.divisor, b.divisor), hint)
    if primitive is p.floor_divide and isinstance(y, int) and y > 0:
        divisor = a.divisor // y if a.divisor % y == 0 else 1
        return Range(a.least // y, a.most // y, divisor, a.likely and a.likely // y)
    return Range(0, b.most - 1) if primitive is p.remainder and b.least > 0 else ANY_INTEGER


def ceil_quotient(dividend: Dim, divisor: Dim) -> Dim:
    if isinstance(dividend, int) and isinstance(divisor, int):
        return -(-dividend // divisor)
    return as_dim(p.floor_divide(dim_value(dividend + divisor - 1), dim_value(divisor)))
