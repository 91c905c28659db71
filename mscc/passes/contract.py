"""Sums over an outer product without forming it. The gradients of single examples are such products.

g = a[:, :, None] * b[:, None, :]
sum(g * scale[:, None, None], axis=0)        transpose(a * scale[:, None]) @ b
sum(g * g, axis=(1, 2))                      sum(a * a, axis=1) * sum(b * b, axis=1)
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from mscc import primitives as p
from mscc.ir import Dim, Function, Op, Value, product
from mscc.ir.dtypes import float32, float64
from mscc.transforms.rewriter import Rewriter, copy_function

# A smaller outer product is made as fast as a matrix product is set up, and a narrower one fills no tile.
_MIN_SIZE, _MIN_SIDE = 4096, 4
_MAX_DEPTH = 2


def contract_outer_products(function: Function) -> Function:
    sums = {op: found for op in function.body.walk() if (found := _two_sides(op))}
    return copy_function(function, object(), _Contractor(sums)) if sums else function


def _axes_of(x: Value) -> frozenset[int]:
    return frozenset(axis for axis, size in enumerate(x.shape) if size != 1)


def _is_at_least(size: Dim, least: int) -> bool:
    return not isinstance(size, int) or size >= least


def _factors(x: Value, depth: int = _MAX_DEPTH) -> list[Value] | None:
    """What is broadcast and multiplied to make `x`, if nothing else goes into it."""
    if spread := x.made_by(p.broadcast):
        return [spread.operands[0]]
    if not (depth and (op := x.made_by(p.multiply))):
        return None
    left, right = (_factors(operand, depth - 1) for operand in op.operands)
    return [*left, *right] if left and right else None


def _two_sides(op: Op) -> tuple[list[Value], list[Value]] | None:
    """The factors of a sum that can be contracted. The first of each side has all the axes of that side."""
    if op.operator is not p.reduce_sum or op.result.dtype is not float32:
        return None
    (x,), summed = op.operands, frozenset(op.attrs["axes"])
    factors = sorted(_factors(x) or (), key=lambda factor: -len(_axes_of(factor)))
    left = [factor for factor in factors if _axes_of(factor) <= _axes_of(factors[0])]
    right = [factor for factor in factors if factor not in left]
    if not (right and x.type.is_static and _is_at_least(x.type.size, _MIN_SIZE)):
        return None
    first, second = _axes_of(left[0]), _axes_of(right[0])
    if first | second != _axes_of(x) or any(not _axes_of(factor) <= second for factor in right):
        return None
    if not all(_is_at_least(product(x.shape[a] for a in own), _MIN_SIDE) for own in (first - second, second - first)):
        return None
    is_product = summed.isdisjoint(first ^ second) and not summed.isdisjoint(first)
    is_square = all(side == [side[0]] * 2 for side in (left, right)) and summed & _axes_of(x) == first ^ second
    return (left, right) if is_product or is_square else None


class _Contractor(Rewriter):
    def __init__(self, sums: dict[Op, tuple[list[Value], list[Value]]]) -> None:
        super().__init__()
        self._sums = sums

    def op(self, op: Op) -> Sequence[Value]:
        if op not in self._sums:
            return super().op(op)
        left, right = map(self.read_all, self._sums[op])
        summed = op.attrs["axes"]
        is_square = not (_axes_of(left[0]) ^ _axes_of(right[0])).isdisjoint(summed)
        result = _sum_of_squares(left[0], right[0], summed) if is_square else _as_product(left, right, summed)
        return [p.reshape(result, shape=op.result.shape)]


def _sum_of_squares(a: Value, b: Value, summed: p.Axes) -> Value:
    """In float64, neither side overflows where the whole would not."""
    squares = [p.multiply(wide, wide) for wide in (p.cast(a, dtype=float64), p.cast(b, dtype=float64))]
    totals, least = ([reduce(x, axes=summed) for x in squares] for reduce in (p.reduce_sum, p.reduce_min))
    # It is NaN just where one of the terms would have been infinity times zero.
    check = p.add(p.multiply(totals[0], least[1]), p.multiply(totals[1], least[0]))
    return p.cast(p.select(p.equal(check, check), p.multiply(*totals), check), dtype=float32)


def _as_product(left: list[Value], right: list[Value], summed: p.Axes) -> Value:
    a, b = (functools.reduce(p.multiply, (p.broadcast(x, shape=side[0].shape) for x in side)) for side in (left, right))
    shared = _axes_of(a) & _axes_of(b)
    batch, depth = sorted(shared.difference(summed)), sorted(shared.intersection(summed))
    rows, cols = sorted(_axes_of(a) - shared), sorted(_axes_of(b) - shared)

    def grouped(x: Value, *groups: list[int]) -> Value:
        order = [axis for group in groups for axis in group]
        moved = p.permute(x, axes=(*order, *(axis for axis in range(x.rank) if axis not in order)))
        return p.reshape(moved, shape=tuple(product(x.shape[axis] for axis in group) for group in groups))

    lead, kept = [batch] if batch else [], [*batch, *rows, *cols]
    result = p.matmul(p.swap_last(grouped(a, *lead, depth, rows)), grouped(b, *lead, depth, cols))
    unfolded = p.reshape(result, shape=tuple((b if axis in cols else a).shape[axis] for axis in kept))
    return p.permute(unfolded, axes=p.inverse_permutation([sorted(kept).index(axis) for axis in kept]))
