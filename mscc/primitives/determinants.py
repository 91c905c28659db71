"""Defines the determinant and its derivatives. They are polynomials in the matrix, so are finite at a singular one.

Jacobi's formula, `det(a) * inverse(a).T`, is zero times infinity there. So near one, the first two derivatives come
from a diagonal form of the matrix, as products of the other pivots. No partial product overflows or underflows.
"""

from __future__ import annotations

import math
import sys
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, Op, TensorType, Value
from mscc.primitives.base import Derivatives
from mscc.primitives.factorizations import OnMatrices, inverse, lu_factors, permutation_sign
from mscc.primitives.matrix_terms import Matrix, sweep
from mscc.primitives.scaled_products import ScaledProduct

# Up to this condition number, the gradient comes from Jacobi's formula, which is much quicker.
_MAX_CONDITION = 1e8


def _exchanged(x: Matrix, at: Dim, other: Matrix) -> Matrix:
    rows = x.row_numbers
    return x.take_rows(rows.equals(at).choose(other, rows.equals(other).choose(at, rows)))


def _diagonalized(a: Matrix) -> tuple[Matrix, ScaledProduct, Matrix, Matrix]:
    """Eliminates with complete pivoting: `left @ a @ right.T` is diagonal, and `sign` is their determinant.

    A zero pivot comes only when all that remains is zero, so no multiplier exceeds 1, whatever the rank.
    """
    rows = a.row_numbers

    def step(at: Dim, x: Matrix, left: Matrix, right: Matrix, sign: Matrix) -> list[Matrix]:
        column = (rows < at).choose(0, abs(x)).fold_rows(p.reduce_max).T.largest_row_from(at)
        x, right = _exchanged(x.T, at, column).T, _exchanged(right, at, column)
        row = abs(x.columns(at)).largest_row_from(at)
        x, left = _exchanged(x, at, row), _exchanged(left, at, row)
        sign = row.equals(at).equals(column.equals(at)).choose(sign, -sign)
        pivot = x.rows(at).columns(at)
        down, across = ((rows > at).choose(y.columns(at) / pivot.equals(0).choose(1, pivot), 0) for y in (x, x.T))
        return [x - down * x.rows(at), left - down * left.rows(at), right - across * right.rows(at), sign]

    one = a.identity(a.height, a.width)
    x, left, right, sign = sweep(a.height, [a, one, one, a.filled(1, 1, 1)], step)
    return left, ScaledProduct.of_each(x.diagonal()), right, sign


class SignedPivotProduct(OnMatrices):
    """Gives the determinant from float64 `lu_factors`. It comes only from an expansion, so has no derivative."""

    def result_shape(self, x: TensorType, **attrs: Any) -> tuple[Dim, Dim]:
        return 1, 1

    def compute(self, packed: Matrix) -> Matrix:
        pivots = ScaledProduct.of_each(packed.columns(0, packed.height).diagonal())
        return pivots.total().rounded() * permutation_sign(packed.columns(packed.height + 1), packed)


class Determinant(OnMatrices):
    """Gives the determinant of each float64 matrix, as a matrix of one element."""

    def result_shape(self, x: TensorType, **attrs: Any) -> tuple[Dim, Dim]:
        return 1, 1

    def compute(self, a: Matrix) -> Matrix:
        return signed_pivot_product.of(lu_factors.of(a, depth=a.height))

    def push(self, a: Matrix, result: Matrix, da: Matrix) -> Matrix:
        return (cofactors.of(a) * da).fold_rows(p.reduce_sum).fold_columns(p.reduce_sum)

    def pull(self, a: Matrix, result: Matrix, cotangent: Matrix) -> list[Matrix]:
        return [cofactors.of(a) * cotangent]


class Cofactors(OnMatrices):
    """Gives the determinant's gradient."""

    def compute(self, a: Matrix) -> Matrix:
        def at_any_rank() -> list[Value]:
            left, pivots, right, sign = _diagonalized(a)
            return [((left.T * (pivots.total().without(pivots).rounded() * sign)) @ right).value]

        value, inverted = determinant.of(a), inverse.of(a)
        is_normal = (abs(value) > sys.float_info.min) & (abs(value) < math.inf)
        is_regular = (is_normal & (a.peak() * inverted.peak() < _MAX_CONDITION)).value
        are_all = p.reduce_all(is_regular, axes=tuple(range(is_regular.rank)))
        return Matrix(p.branch(are_all, lambda: [(inverted.T * value).value], at_any_rank)[0])

    def push(self, a: Matrix, result: Matrix, da: Matrix) -> Matrix:
        return cofactors_tangent.of(a, da)

    def pull(self, a: Matrix, result: Matrix, cotangent: Matrix) -> list[Matrix]:
        return [cofactors_tangent.of(a, cotangent)]


class CofactorsTangent(OnMatrices):
    """Gives the determinant's Hessian times the direction `e`. Its own derivative by `a` needs the inverse of `a`."""

    def compute(self, a: Matrix, e: Matrix) -> Matrix:
        left, pivots, right, sign = _diagonalized(a)
        is_diagonal, inner = a.row_numbers.equals(a.column_numbers), left @ e @ right.T
        others = is_diagonal.choose(0, pivots.total().without(pivots).without(pivots.T).rounded())
        tangent = is_diagonal.choose((others * inner.diagonal()).fold_columns(p.reduce_sum), -(others * inner.T))
        return left.T @ (tangent * sign) @ right

    def _third_derivative(self, a: Matrix, e: Matrix, f: Matrix) -> Matrix:
        gradient = cofactors.of(a)
        e, f = ((gradient.T / determinant.of(a)) @ x for x in (e, f))
        of_e, of_f, of_both = (x.diagonal().fold_columns(p.reduce_sum) for x in (e, f, e @ f))
        return gradient * (of_e * of_f - of_both) + gradient @ (e @ f + f @ e - f * of_e - e * of_f).T

    def jvp(self, op: Op, tangents: Derivatives) -> Value:
        is_a_fixed = tangents[0] is None
        return (
            self(op.operands[0], p.or_zeros(tangents[1], op.result.type)) if is_a_fixed else super().jvp(op, tangents)
        )

    def push(self, a: Matrix, e: Matrix, result: Matrix, da: Matrix, de: Matrix) -> Matrix:
        return self.of(a, de) + self._third_derivative(a, e, da)

    def pull(self, a: Matrix, e: Matrix, result: Matrix, cotangent: Matrix) -> list[Matrix]:
        return [self._third_derivative(a, e, cotangent), self.of(a, cotangent)]


signed_pivot_product = SignedPivotProduct("signed_pivot_product")
determinant = Determinant("determinant")
cofactors = Cofactors("cofactors")
cofactors_tangent = CofactorsTangent("cofactors_tangent")
