"""Reduces complex matrices to real ones by Householder reflections, as LAPACK does, for the real factorizations.

Derivatives go through the reflections. Where a column is exactly zero, they are NaN.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mscc import primitives as p
from mscc.ir import Dim, Value
from mscc.ops.math.complex_numbers import conj, real, squared_size
from mscc.ops.math.elementwise import cast, cos, exp, sqrt, where
from mscc.ops.math.reductions import amax, sum_
from mscc.ops.operands import read
from mscc.tensors.shapes import smaller
from mscc.tensors.tensor import wrap


class _Reflection(NamedTuple):
    """Is the unitary matrix `I - scale * normal @ normal.mH`."""

    normal: Any
    scale: Any

    def times(self, x: Any) -> Any:
        return x - self.scale * self.normal * sum_(conj(self.normal) * x, -2, True)

    def determinant(self) -> Any:
        return 1 - self.scale * sum_(squared_size(self.normal), -2, True)


def _positions(x: Any, axis: int) -> Any:
    return wrap(p.positions(read(x).shape, x.ndim + axis))


def _identity(x: Any, size: Dim) -> Any:
    ones = wrap(p.full(read(x).type.with_shape((*read(x).shape[:-2], size, size)), 1))
    return where(_positions(ones, -2) == _positions(ones, -1), ones, 0)


def _reflection(x: Any, col: Dim, row: Dim) -> _Reflection:
    """Returns the one that makes this element real, and zeros of those below it."""
    column = wrap(p.slice_axis(read(x), x.ndim - 1, col, 1))
    below = _positions(column, -2) - wrap(p.dim_value(row))
    column = where(below >= 0, column, 0)
    peak = wrap(p.stop_gradient(read(amax(abs(column), -2, True, initial=0))))
    is_zero = peak == 0
    column = column / where(is_zero, 1, peak)
    head, length = sum_(where(below == 0, column, 0), -2, True), sqrt(sum_(squared_size(column), -2, True))
    goal = where(real(head) < 0, length, -length) + is_zero
    return _Reflection(where(below == 0, 1, column / (head - goal)), conj(goal - head) / goal * ~is_zero)


def _sweep(count: Dim, initials: Sequence[Any], step: Callable[..., Sequence[Any]]) -> list[Any]:
    def body(at: Value, carries: list[Value]) -> list[Value]:
        return [read(each) for each in step(p.as_dim(at), *map(wrap, carries))]

    return list(initials if count == 0 else map(wrap, p.repeat(count, [read(each) for each in initials], body)))


def _mixing(x: Any) -> Any:
    """Returns a fixed, dense unitary matrix. It keeps a diagonal matrix from having columns that are zero."""
    one = _identity(x, read(x).shape[-1])
    places = cast(_positions(one, -2)[..., :1], x.dtype.real)
    normal = exp(1j * places * places) * (2 + cos(places))
    return _Reflection(normal, 2 / sum_(squared_size(normal), -2, True)).times(one)


def _but_one(size: Dim) -> Dim:
    return size - smaller(size, 1)


def triangularized(a: Any) -> tuple[Any, Any, Any]:
    """Returns a square unitary `q`, the `r` of `q @ r == a` with noise below its diagonal, and `det(q)`."""
    height, width = read(a).shape[-2:]

    def step(at: Dim, r: Any, inverse: Any, phase: Any) -> Sequence[Any]:
        reflection = _reflection(r, at, at)
        return reflection.times(r), reflection.times(inverse), phase * reflection.determinant()

    r, inverse, phase = _sweep(smaller(height, width), [a, _identity(a, height), _identity(a, 1)], step)
    return inverse.mH, r, conj(phase)[..., 0, 0]


def tridiagonalized(a: Any) -> tuple[Any, Any]:
    """Returns a unitary `q`, and the real `t` of `q @ t @ q.mH == a`, for a Hermitian `a`."""

    def step(at: Dim, t: Any, inverse: Any) -> Sequence[Any]:
        reflection = _reflection(t, at, at + 1)
        return reflection.times(reflection.times(t).mH), reflection.times(inverse)

    mixing = _mixing(a)
    t, inverse = _sweep(_but_one(read(a).shape[-1]), [mixing @ a @ mixing.mH, mixing], step)
    return inverse.mH, real(t)


def bidiagonalized(a: Any) -> tuple[Any, Any, Any]:
    """Returns the `u`, `b` and `v` of `u @ b @ v.mH == a`. The first and last are unitary, and `b` is real."""
    height, width = read(a).shape[-2:]

    def step(at: Dim, b: Any, left: Any, right: Any) -> Sequence[Any]:
        first = _reflection(b, at, at)
        turned = first.times(b).mH
        second = _reflection(turned, at, at + 1)
        return second.times(turned).mH, first.times(left), second.times(right)

    # The last column has nothing to its right, and takes a step of its own unless the matrix is wide.
    mixing, count = _mixing(a), smaller(height, _but_one(width))
    b, left, right = _sweep(count, [a @ mixing.mH, _identity(a, height), mixing], step)

    def finish(at: Dim, b: Any, left: Any) -> Sequence[Any]:
        last = _reflection(b, count, count)
        return last.times(b), last.times(left)

    b, left = _sweep(smaller(height, width) - count, [b, left], finish)
    return left.mH, real(b), right.mH
