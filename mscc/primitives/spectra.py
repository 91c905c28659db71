"""Defines the eigenvalue and singular value decompositions, and gives their results derivatives.

Their expansion is Jacobi's method, whose rotations can all run at once.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, Op, TensorType, Value
from mscc.primitives.base import Derivatives
from mscc.primitives.composed import Composed
from mscc.primitives.factorizations import OnMatrices, orthogonal_factor, solve_upper
from mscc.primitives.matrix_terms import Matrix, sweep

# Jacobi's method converges quadratically, in about ten sweeps.
_MAX_SWEEPS = 60
# Below this cosine, two float64 columns count as orthogonal.
_ORTHOGONAL = 1e-15
# Columns whose product is below this are rounding errors, of a matrix whose largest element is about 1.
_NEGLIGIBLE = 1e-40
# Squared singular values that differ by less than this part of their sum count as equal.
_EQUAL = 1e-9


def _jacobi_rotations(a: Matrix) -> Matrix:
    """Finds an orthogonal `v` such that the columns of `a @ v` are orthogonal.

    Each iteration turns all the columns in pairs at once, and moves them on as in a tournament.
    """
    pairs = p.ceil_quotient(a.width, 2)
    # There is a row for each column of `a` and its column of `v`. An odd number gets a last partner of zeros.
    start = a.T.above(a.filled(0, 2 * pairs - a.width, a.height)).beside(a.identity(2 * pairs, a.width))
    seats, last = start.row_numbers, 2 * pairs - 1
    # The first keeps its seat, and the others go round. With one pair, nobody moves.
    next_order = (seats < pairs).choose(
        (seats < 2).choose(seats * pairs, seats - 1), seats.equals(last).choose(pairs - 1, seats + 1)
    )
    next_order = (seats.equals(1) & seats.equals(last)).choose(1, next_order)

    def turn(at: Dim, x: Matrix, worst: Matrix) -> list[Matrix]:
        first, second = x.rows(0, pairs), x.rows(pairs, pairs)
        own, other, both = (
            (u.columns(0, a.height) * v.columns(0, a.height)).fold_columns(p.reduce_sum)
            for u, v in ((first, first), (second, second), (first, second))
        )
        is_needed = abs(both) > (own * other).apply(p.sqrt) * _ORTHOGONAL + _NEGLIGIBLE
        ratio = (other - own) / (both * 2)
        root = (ratio * ratio + 1).apply(p.sqrt)
        tangent = is_needed.choose(own.filled(1, 1, 1) / (ratio + (ratio < 0).choose(-root, root)), 0)
        secant = (tangent * tangent + 1).apply(p.sqrt)
        x = ((first - second * tangent) / secant).above((second + first * tangent) / secant)
        return [x.take_rows(next_order), worst.apply(p.maximum, abs(tangent))]

    def one_sweep(_: Value, carries: list[Value]) -> list[Value]:
        x, worst = sweep(last, [Matrix(carries[0]), a.filled(0, pairs, 1)], turn)
        return [p.reduce_any((worst > _ORTHOGONAL).value, axes=tuple(range(a.value.rank))), x.value]

    if pairs == 0:
        return a.identity(0, 0)
    (turned,) = p.repeat_while(_MAX_SWEEPS, [start.value], one_sweep)
    return Matrix(turned).rows(0, a.width).columns(a.height, a.width).T


def _right_vectors(a: Matrix) -> Matrix:
    """Returns the right singular vectors, by descending singular value."""
    v = _jacobi_rotations(a)
    return v.T.take_rows(Matrix(p.sort_order((-(a @ v).column_lengths()).value)).T).T


def mirrored_spectrum(a: Matrix) -> Matrix:
    """Returns a matrix whose singular vectors are the eigenvectors of a symmetric `a`, in the opposite order."""
    bound = abs(a).apply(p.stop_gradient).fold_rows(p.reduce_sum).fold_columns(p.reduce_max)
    return a.identity(a.height, a.width) * (bound * 2) - a


class Decomposition(OnMatrices):
    """Gives a row of values and then, with `vectors`, a row for the vector of each. The vectors may have either sign.

    All are NaN unless the float64 matrix is finite. `singular_vectors` and `known_value` add the derivatives.
    """

    def values_and_vectors(self, a: Matrix) -> tuple[Matrix, Matrix]:
        raise NotImplementedError

    def result_shape(self, x: TensorType, **attrs: Any) -> tuple[Dim, Dim]:
        return 1 + x.shape[-1] if attrs["vectors"] else 1, x.shape[-1]

    def differentiable_operands(self, op: Op) -> Sequence[Value]:
        return ()

    def compute(self, a: Matrix, *, vectors: bool) -> Matrix:
        values, v = self.values_and_vectors(a)
        return (a.peak() < math.inf).choose(values.above(v.T) if vectors else values, math.nan)


class SymmetricEigen(Decomposition):
    """Has the eigenvalues of a symmetric matrix in ascending order."""

    def values_and_vectors(self, a: Matrix) -> tuple[Matrix, Matrix]:
        v = _right_vectors(mirrored_spectrum(a / a.peak()))
        return (v * (a @ v)).fold_rows(p.reduce_sum), v


class SingularDecomposition(Decomposition):
    """Has a singular value for each column, in descending order, and the right singular vectors."""

    def values_and_vectors(self, a: Matrix) -> tuple[Matrix, Matrix]:
        scaled = a / a.peak()
        v = _right_vectors(scaled)
        return (scaled @ v).column_lengths() * a.peak(), v


def left_vectors(image: Matrix, width: Dim) -> Matrix:
    """Normalizes the images of the right vectors. Unlike a division, it finds the vectors of values that are zero."""
    u = orthogonal_factor.of(image, width=width)
    signs = (u.columns(0, image.width) * image).fold_rows(p.reduce_sum).beside(u.filled(1, 1, width - image.width))
    return (signs < 0).choose(-u, u)


class TrianglePseudoInverse(OnMatrices):
    """Inverts a square, upper triangular `r`, but for its singular values up to `max(least, part * largest)`.

    Frobenius norms bound the values from both sides, and mostly show that the plain inverse is the answer.
    """

    def differentiable_operands(self, op: Op) -> Sequence[Value]:
        return ()

    def compute(self, least: Matrix, part: Matrix, r: Matrix) -> Matrix:
        def norm(x: Matrix) -> Matrix:
            return (x * x).fold_rows(p.reduce_sum).fold_columns(p.reduce_sum).apply(p.sqrt)

        def floor(largest: Matrix) -> Matrix:
            return least.apply(p.maximum, part * largest)

        def at_any_rank() -> list[Value]:
            packed = singular_decomposition.of(r, vectors=True)
            values, v = packed.rows(0), packed.rows(1, r.width).T
            is_dropped = values.apply(p.less_equal, floor(values.fold_columns(p.reduce_max)))
            return [(is_dropped.choose(0, v / values) @ left_vectors(r @ v, r.width).T).value]

        inverted = solve_upper(r, r.identity(r.height, r.width))
        is_regular = (norm(inverted) * abs(floor(norm(r))) < 0.5).value
        are_all = p.reduce_all(is_regular, axes=tuple(range(is_regular.rank)))
        return Matrix(p.branch(are_all, lambda: [inverted.value], at_any_rank)[0])


class _Known(OnMatrices):
    """Passes its second operand through, and gives it its derivative as a function of the first."""

    def compute(self, a: Matrix, known: Matrix, **attrs: Any) -> Matrix:
        return known

    def differentiable_operands(self, op: Op) -> Sequence[Value]:
        return op.operands[:1]


class KnownValue(_Known):
    """Has the value of its first operand, which is then computed only for the sake of a derivative."""

    def push(self, formula: Matrix, known: Matrix, result: Matrix, tangent: Matrix) -> Matrix:
        return tangent

    def pull(self, formula: Matrix, known: Matrix, result: Matrix, cotangent: Matrix) -> list[Matrix]:
        return [cotangent]


class SingularVectors(_Known):
    """Gives the right singular vectors of `a`.

    Those of equal values have no derivative. The values still have one, so `for_values` leaves such pairs out.
    """

    def _over_gaps(self, x: Matrix, image: Matrix, for_values: bool) -> Matrix:
        squares = (image * image).fold_rows(p.reduce_sum)
        gaps = squares - squares.T
        is_used = (
            abs(gaps) > (squares + squares.T) * _EQUAL if for_values else abs(x.row_numbers - x.column_numbers) > 0
        )
        return is_used.choose(x / is_used.choose(gaps, 1), 0)

    def push(self, a: Matrix, known: Matrix, v: Matrix, da: Matrix, *, for_values: bool) -> Matrix:
        image = a @ v
        return v @ self._over_gaps((image.T @ (da @ v)).symmetric() * 2, image, for_values)

    def pull(self, a: Matrix, known: Matrix, v: Matrix, dv: Matrix, *, for_values: bool) -> list[Matrix]:
        image = a @ v
        return [image @ (self._over_gaps(v.T @ dv, image, for_values).symmetric() * 2) @ v.T]


class SpectrumCheck(Composed):
    """Passes `x` through: the eigenvalues or singular values of `a`, or at `order` 1 a first derivative of them.

    Repeated values have no second derivative, though a symmetric function of them may. The chain rule cannot find that
    one, and would leave terms out. So where `is_simple` is false, a second derivative by `a` raises.
    """

    def infer(self, x: TensorType, a: TensorType, is_simple: TensorType, **attrs: Any) -> TensorType:
        return x

    def expand(self, x: Value, a: Value, is_simple: Value, **attrs: Any) -> Value:
        return x

    def differentiable_operands(self, op: Op) -> Sequence[Value]:
        return op.operands[: 1 + op.attrs["order"]]

    def _require_simple(self, is_simple: Value) -> None:
        p.require(
            p.reduce_all(is_simple, axes=tuple(range(is_simple.rank))),
            NotImplementedError,
            "a repeated eigenvalue or singular value, or a singular value of zero, has no second derivative. Write the "
            "function without them, as with the trace of a power, or add distinct numbers to the matrix's diagonal",
        )

    def jvp(self, op: Op, tangents: Derivatives) -> Value | None:
        if tangents[0] is None:
            return None  # The function is linear in the values, so no term is missing.
        if op.attrs["order"] and tangents[1] is not None:
            self._require_simple(op.operands[2])
        return self(tangents[0], *op.operands[1:], order=1)

    def vjp(self, op: Op, cotangent: Value, position: int) -> Value | None:
        if position == 0:
            return self(cotangent, *op.operands[1:], order=1)
        self._require_simple(op.operands[2])
        return None

    def batch(self, *operands: Value, **attrs: Any) -> Value:
        return self(*operands, **attrs)


class PseudoInverse(_Known):
    """Gives the pseudo-inverse of `a`, whose derivative is that at a constant rank."""

    def push(self, a: Matrix, known: Matrix, x: Matrix, da: Matrix) -> Matrix:
        left, right = x @ x.T @ da.T, da.T @ x.T @ x
        return -(x @ da @ x) + left - left @ a @ x + right - x @ a @ right

    def pull(self, a: Matrix, known: Matrix, x: Matrix, dx: Matrix) -> list[Matrix]:
        return [self.push(a.T, known, x.T, dx)]


symmetric_eigen = SymmetricEigen("symmetric_eigen")
singular_decomposition = SingularDecomposition("singular_decomposition")
triangle_pseudo_inverse = TrianglePseudoInverse("triangle_pseudo_inverse")
known_value = KnownValue("known_value")
singular_vectors = SingularVectors("singular_vectors")
spectrum_check = SpectrumCheck("spectrum_check")
pseudo_inverse = PseudoInverse("pseudo_inverse")
