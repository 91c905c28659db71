"""Wraps IR values as batches of matrices in their last two axes, so that linear algebra reads like its formulas."""

from __future__ import annotations

import math
from collections.abc import Callable

from mscc import primitives as p
from mscc.ir import Dim, Value, product
from mscc.ir.dtypes import int64


class Matrix:
    """Wraps a batch of matrices. The other operand of an elementwise operation is a number, or has the same rank."""

    __slots__ = ("value",)

    def __init__(self, value: Value) -> None:
        self.value = value

    @property
    def height(self) -> Dim:
        return self.value.shape[-2]

    @property
    def width(self) -> Dim:
        return self.value.shape[-1]

    @property
    def T(self) -> Matrix:
        return Matrix(p.swap_last(self.value))

    @property
    def reversed(self) -> Matrix:
        """Flips both axes, which makes an upper triangle a lower one."""
        return Matrix(p.flip(p.flip(self.value, self.value.rank - 1), self.value.rank - 2))

    def rows(self, start: Dim, count: Dim = 1) -> Matrix:
        return Matrix(p.slice_axis(self.value, self.value.rank - 2, start, count))

    def columns(self, start: Dim, count: Dim = 1) -> Matrix:
        return Matrix(p.slice_axis(self.value, self.value.rank - 1, start, count))

    def beside(self, *others: Matrix) -> Matrix:
        return Matrix(p.concat(self.value, *(other.value for other in others), axis=self.value.rank - 1))

    def above(self, *others: Matrix) -> Matrix:
        return Matrix(p.concat(self.value, *(other.value for other in others), axis=self.value.rank - 2))

    def filled(self, number: float, height: Dim, width: Dim) -> Matrix:
        """Returns a batch of matrices of this dtype, filled with `number`."""
        return Matrix(p.full(self.value.type.with_shape((*self.value.shape[:-2], height, width)), number))

    def identity(self, height: Dim, width: Dim) -> Matrix:
        ones = self.filled(1, height, width)
        return ones.row_numbers.equals(ones.column_numbers).choose(ones, 0)

    @property
    def row_numbers(self) -> Matrix:
        return Matrix(p.positions((*self.value.shape[:-1], 1), self.value.rank - 2))

    @property
    def column_numbers(self) -> Matrix:
        return Matrix(p.positions((*self.value.shape[:-2], 1, self.width), self.value.rank - 1))

    def lower(self, *, strictly: bool = False) -> Matrix:
        return (self.row_numbers > self.column_numbers - (0 if strictly else 1)).choose(self, 0)

    def upper(self, *, strictly: bool = False) -> Matrix:
        return (self.row_numbers > self.column_numbers - (1 if strictly else 0)).choose(0, self)

    def symmetric(self) -> Matrix:
        return (self + self.T) * 0.5

    def diagonal(self) -> Matrix:
        """Returns the diagonal as a row."""
        return self.row_numbers.equals(self.column_numbers).choose(self, 0).fold_rows(p.reduce_sum)

    def largest_row_from(self, start: Dim) -> Matrix:
        """Returns the first row from `start` on that holds a column's largest magnitude, or `start` after a NaN."""
        rows = self.row_numbers
        sizes = (rows < start).choose(-1, self)
        best = sizes.equals(sizes.fold_rows(p.reduce_max)).choose(rows, self.height).fold_rows(p.reduce_min)
        return best.equals(self.height).choose(start, best)

    def column_peaks(self) -> Matrix:
        """Returns a row of constants that scale the columns, so that their squares neither overflow nor underflow."""
        peaks = abs(self).apply(p.stop_gradient).fold_rows(p.reduce_max)
        return ((peaks > 0) & (peaks < math.inf)).choose(peaks, 1)

    def column_lengths(self) -> Matrix:
        """Returns the Euclidean length of each column. A column of zeros has no gradient."""
        peaks = self.column_peaks()
        squares = ((self / peaks) * (self / peaks)).fold_rows(p.reduce_sum)
        return squares.equals(0).choose(0, squares.equals(0).choose(1, squares).apply(p.sqrt)) * peaks

    def peak(self) -> Matrix:
        """Returns a constant to divide by, so that no square overflows."""
        peak = abs(self).apply(p.stop_gradient).fold_rows(p.reduce_max).fold_columns(p.reduce_max)
        return peak.equals(0).choose(1, peak)

    def fold_rows(self, reduction: p.Reduction) -> Matrix:
        """Reduces each column, which leaves one row."""
        folded = reduction(self.value, axes=(self.value.rank - 2,))
        return Matrix(p.reshape(folded, shape=(*self.value.shape[:-2], 1, self.width)))

    def fold_columns(self, reduction: p.Reduction) -> Matrix:
        """Reduces each row, which leaves one column."""
        folded = reduction(self.value, axes=(self.value.rank - 1,))
        return Matrix(p.reshape(folded, shape=(*self.value.shape[:-1], 1)))

    def take_rows(self, order: Matrix) -> Matrix:
        """Gathers the rows that the column `order` names. Its numbers must be in range."""
        flat = (product(self.value.shape[:-2]), order.height)
        table = p.reshape(self.value, shape=(flat[0], self.height, self.width))
        taken = p.gather(table, p.positions(flat, 0), p.reshape(p.cast(order.value, dtype=int64), shape=flat))
        return Matrix(p.reshape(taken, shape=(*self.value.shape[:-2], order.height, self.width)))

    def cast_like(self, other: Matrix) -> Matrix:
        return Matrix(p.cast(self.value, dtype=other.value.dtype))

    def _typed(self, other: Operand) -> Value:
        if isinstance(other, Matrix):
            return other.value
        number = p.scalar(other, self.value.dtype) if isinstance(other, int | float) else p.dim_value(other)
        return p.reshape(number, shape=(1,) * self.value.rank)

    def apply(self, primitive: Callable[..., Value], *others: Operand) -> Matrix:
        return _elementwise(primitive, self.value, *map(self._typed, others))

    def choose(self, if_true: Operand, if_false: Operand) -> Matrix:
        typed = next(choice for choice in (if_true, if_false) if isinstance(choice, Matrix))
        return _elementwise(p.select, self.value, typed._typed(if_true), typed._typed(if_false))

    def equals(self, other: Operand) -> Matrix:
        return self.apply(p.equal, other)

    def __gt__(self, other: Operand) -> Matrix:
        return _elementwise(p.less, self._typed(other), self.value)

    def __lt__(self, other: Operand) -> Matrix:
        return self.apply(p.less, other)

    def __and__(self, other: Matrix) -> Matrix:
        return self.apply(p.logical_and, other)

    def __abs__(self) -> Matrix:
        return self.apply(p.absolute)

    def __neg__(self) -> Matrix:
        return self.apply(p.negative)

    def __add__(self, other: Operand) -> Matrix:
        return self.apply(p.add, other)

    def __sub__(self, other: Operand) -> Matrix:
        return self.apply(p.subtract, other)

    def __mul__(self, other: Operand) -> Matrix:
        return self.apply(p.multiply, other)

    def __truediv__(self, other: Operand) -> Matrix:
        return self.apply(p.divide, other)

    def __matmul__(self, other: Matrix) -> Matrix:
        return Matrix(p.matmul(self.value, other.value))


Operand = Matrix | float | Dim


def _elementwise(primitive: Callable[..., Value], *values: Value) -> Matrix:
    shape = tuple(next((dim for dim in dims if dim != 1), 1) for dims in zip(*(x.shape for x in values), strict=True))
    return Matrix(primitive(*(p.broadcast_to(x, shape) for x in values)))


def sweep(trip_count: Dim, initials: list[Matrix], step: Callable[..., list[Matrix]]) -> list[Matrix]:
    """Emits a counted loop, in which `step(index, *carries)` gives the next carries."""

    def body(index: Value, carries: list[Value]) -> list[Value]:
        return [each.value for each in step(p.as_dim(index), *map(Matrix, carries))]

    if trip_count == 0:
        return initials
    return list(map(Matrix, p.repeat(trip_count, [each.value for each in initials], body)))
