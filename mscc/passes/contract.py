"""Sums over an outer product without forming it. The gradients of single examples are such products.

g = a[:, :, None] * b[:, None, :]
sum(g * scale[:, None, None], axis=0)        transpose(a * scale[:, None]) @ b
sum(g * g, axis=(1, 2))                      sum(a * a, axis=1) * sum(b * b, axis=1)

The factors meet in another order, so a check of their magnitudes chooses between this and the plain sum at run time.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from mscc import primitives as p
from mscc.ir import Dim, Function, Op, Value, current_builder, product
from mscc.ir.dtypes import float32, float64
from mscc.passes.magnitudes import cannot_overflow, cannot_underflow, sum_bound
from mscc.primitives.term import Term
from mscc.transforms.rewriter import Rewriter, copy_function

# A smaller outer product is made as fast as a matrix product is set up, and a narrower one fills no tile.
_MIN_SIZE, _MIN_SIDE = 4096, 4
_MAX_DEPTH = 2
# If the squares of float32 products add up to a number between these, none overflowed, and underflows are negligible.
_LEAST_SQUARES, _MOST_SQUARES = 2.0**-180, 2.0**254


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


def _widened_square(x: Value) -> Value | None:
    """The tensor of which `x` is the square in a wider type, as in a norm."""
    square = x.made_by(p.multiply)
    widening = square.operands[0].made_by(p.cast) if square and square.operands[0] is square.operands[1] else None
    return widening.operands[0] if widening and widening.operands[0].dtype is float32 else None


def _factors_of_terms(x: Value) -> list[Value]:
    if x.dtype is float64 and (narrow := _widened_square(x)) is not None:
        return 2 * (_factors(narrow, depth=1) or [])
    return (_factors(x) or []) if x.dtype is float32 else []


def _two_sides(op: Op) -> tuple[list[Value], list[Value]] | None:
    """The factors of a sum that can be contracted. The first of each side has all the axes of that side."""
    if op.operator is not p.reduce_sum:
        return None
    (x,), summed = op.operands, frozenset(op.attrs["axes"])
    factors = sorted(_factors_of_terms(x), key=lambda factor: -len(_axes_of(factor)))
    left = [factor for factor in factors if _axes_of(factor) <= _axes_of(factors[0])]
    right = [factor for factor in factors if factor not in left]
    if not (right and x.type.is_static and _is_at_least(x.type.size, _MIN_SIZE)):
        return None
    first, second = _axes_of(left[0]), _axes_of(right[0])
    if first | second != _axes_of(x) or any(not _axes_of(factor) <= second for factor in right):
        return None
    if not all(_is_at_least(product(x.shape[a] for a in own), _MIN_SIDE) for own in (first - second, second - first)):
        return None
    is_product = x.dtype is float32 and summed.isdisjoint(first ^ second) and not summed.isdisjoint(first)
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
        (terms,), shape = op.operands, op.result.shape

        def plain() -> list[Value]:
            return [p.reduce_sum(self._formed_again(terms), axes=summed)]

        if (_axes_of(left[0]) ^ _axes_of(right[0])).isdisjoint(summed):
            factors = [*left, *right]
            is_safe = cannot_overflow(sum_bound(factors, product(terms.shape[axis] for axis in summed)), float32)
            if len(factors) > 2:
                is_safe = p.logical_and(is_safe, cannot_underflow(factors))
            return p.branch(is_safe, lambda: [p.reshape(_as_product(left, right, summed), shape=shape)], plain)
        total = Term(p.reshape(_sum_of_squares(left[0], right[0], summed), shape=shape))
        if terms.dtype is float32:
            return [p.cast(total.value, dtype=float32)]
        in_range = (total > _LEAST_SQUARES).choose(total.apply(p.less, _MOST_SQUARES), total.equals(0))
        return p.branch(p.reduce_all(in_range.value, axes=tuple(range(len(shape)))), lambda: [total.value], plain)

    def _formed_again(self, x: Value) -> Value:
        """Bypasses CSE, which would find the outer product ahead of the branch, and so keep it there."""
        if x.op is None or x.op.operator is p.broadcast:
            return self.read(x)
        copies = {operand: self._formed_again(operand) for operand in dict.fromkeys(x.op.operands)}
        operands = [copies[operand] for operand in x.op.operands]
        return current_builder().append(x.op.operator, operands, x.op.attrs, [Value(x.type, x.name)]).result


def _sum_of_squares(a: Value, b: Value, summed: p.Axes) -> Value:
    """In float64, neither side overflows or underflows."""
    squares = [p.multiply(wide, wide) for wide in (p.cast(a, dtype=float64), p.cast(b, dtype=float64))]
    totals, least = ([reduce(x, axes=summed) for x in squares] for reduce in (p.reduce_sum, p.reduce_min))
    # It is NaN just where one of the terms would have been infinity times zero.
    check = p.add(p.multiply(totals[0], least[1]), p.multiply(totals[1], least[0]))
    return p.select(p.equal(check, check), p.multiply(*totals), check)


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
