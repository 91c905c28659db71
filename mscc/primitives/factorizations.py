"""Defines triangular solves and the factorizations of small dense matrices.

Each expands to a loop with an iteration for each column, so the graph does not grow with the matrix. No derivative goes
through such a loop: each has a closed form, in primitives that have one too.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, Op, TensorType, Value
from mscc.ir.dtypes import float32, float64, int64
from mscc.primitives.base import Derivatives
from mscc.primitives.composed import Composed
from mscc.primitives.matrix_terms import Matrix, sweep

# Jacobi's method converges quadratically, in about ten sweeps.
_MAX_SWEEPS = 60
# Below this cosine, two float64 columns count as orthogonal.
_ORTHOGONAL = 1e-15
# Columns whose product is below this are rounding errors, of a matrix whose largest element is about 1.
_NEGLIGIBLE = 1e-40
# Squared singular values that differ by less than this part of their sum count as equal.
_EQUAL = 1e-9


class OnMatrices(Composed):
    """Has rules that are written on `Matrix`. By default, its result has the shape of the last operand."""

    def result_shape(self, x: TensorType, **attrs: Any) -> tuple[Dim, Dim]:
        return x.shape[-2], x.shape[-1]

    def compute(self, *operands: Any, **attrs: Any) -> Matrix:
        raise NotImplementedError

    def push(self, *operands_result_tangents: Any, **attrs: Any) -> Matrix:
        """Returns the result's tangent."""
        raise NotImplementedError

    def pull(self, *operands_result_cotangent: Any, **attrs: Any) -> Sequence[Matrix]:
        """Returns the cotangent of each differentiable operand."""
        raise NotImplementedError

    def infer(self, *types: TensorType, **attrs: Any) -> TensorType:
        x = types[-1]
        if x.dtype not in (float32, float64) or x.rank < 2 or any(each.dtype is not x.dtype for each in types):
            raise TypeError(f"{self.name} needs matrices of float32 or float64, got {', '.join(map(str, types))}")
        return x.with_shape((*x.shape[:-2], *self.result_shape(x, **attrs)))

    def expand(self, *operands: Value, **attrs: Any) -> Value:
        return self.compute(*map(Matrix, operands), **attrs).value

    def of(self, *operands: Matrix, **attrs: Any) -> Matrix:
        return Matrix(self(*(operand.value for operand in operands), **attrs))

    def jvp(self, op: Op, tangents: Derivatives) -> Value:
        given = [p.or_zeros(tangent, x.type) for x, tangent in zip(op.operands, tangents, strict=False)]
        return self.push(*map(Matrix, [*op.operands, op.result, *given]), **op.attrs).value

    def vjp(self, op: Op, cotangent: Value, position: int) -> Value:
        return self.pull(*map(Matrix, [*op.operands, op.result, cotangent]), **op.attrs)[position].value

    def batch(self, *operands: Value, **attrs: Any) -> Value:
        return self(*operands, **attrs)


class SolveLower(OnMatrices):
    """Solves `a @ x == b` for `x`. It reads only the lower triangle of `a`, and takes a `unit` diagonal for ones."""

    def compute(self, a: Matrix, b: Matrix, *, unit: bool) -> Matrix:
        def step(at: Dim, x: Matrix) -> list[Matrix]:
            column, rows = a.columns(at), x.row_numbers
            solved = x.rows(at) if unit else x.rows(at) / column.rows(at)
            return [(rows > at).choose(x - column * solved, rows.equals(at).choose(solved, x))]

        return sweep(b.height, [b], step)[0]

    def push(self, a: Matrix, b: Matrix, x: Matrix, da: Matrix, db: Matrix, *, unit: bool) -> Matrix:
        return self.of(a, db - da.lower(strictly=unit) @ x, unit=unit)

    def pull(self, a: Matrix, b: Matrix, x: Matrix, dx: Matrix, *, unit: bool) -> list[Matrix]:
        db = solve_upper(a.T, dx, unit=unit)
        return [-(db @ x.T).lower(strictly=unit), db]


def solve_upper(a: Matrix, b: Matrix, *, unit: bool = False) -> Matrix:
    return solve_lower.of(a.reversed, b.reversed, unit=unit).reversed


def _halved_diagonal(x: Matrix) -> Matrix:
    return (x.lower() + x.lower(strictly=True)) * 0.5


def _symmetric(x: Matrix) -> Matrix:
    return (x + x.T) * 0.5


class Cholesky(OnMatrices):
    """Solves `l @ l.T == a` for a lower `l`. It reads the lower triangle, but derivatives assume a symmetric `a`."""

    def compute(self, a: Matrix) -> Matrix:
        def step(at: Dim, x: Matrix) -> list[Matrix]:
            rows, columns, root = x.row_numbers, x.column_numbers, x.columns(at).rows(at).apply(p.sqrt)
            column = (rows > at).choose(x.columns(at) / root, rows.equals(at).choose(root, 0))
            return [(columns > at).choose(x - column * column.T, columns.equals(at).choose(column, x))]

        return sweep(a.height, [a], step)[0]

    def push(self, a: Matrix, factor: Matrix, da: Matrix) -> Matrix:
        half = solve_lower.of(factor, _symmetric(da), unit=False)
        return factor @ _halved_diagonal(solve_lower.of(factor, half.T, unit=False))

    def pull(self, a: Matrix, factor: Matrix, cotangent: Matrix) -> list[Matrix]:
        half = solve_upper(factor.T, _halved_diagonal(factor.T @ cotangent.lower()))
        return [_symmetric(solve_upper(factor.T, half.T))]


class LuFactors(OnMatrices):
    """Eliminates with partial pivoting, in `depth` = min(height, width) steps.

    The result holds both triangles, then a column with the row of `a` that each row came from, and then one with the
    row that each step exchanged its own for.
    """

    def result_shape(self, x: TensorType, **attrs: Any) -> tuple[Dim, Dim]:
        return x.shape[-2], x.shape[-1] + 2

    def compute(self, a: Matrix, *, depth: Dim) -> Matrix:
        rows = a.row_numbers

        def step(at: Dim, x: Matrix, pivots: Matrix) -> list[Matrix]:
            best, columns = abs(x.columns(at)).largest_row_from(at), x.column_numbers
            chosen = rows.equals(best).choose(x, 0).fold_rows(p.reduce_sum)
            x, pivot = rows.equals(at).choose(chosen, rows.equals(best).choose(x.rows(at), x)), chosen.columns(at)
            factors = x.columns(at) / pivot.equals(0).choose(1, pivot)
            reduced = ((columns > at) & (columns < a.width)).choose(x - factors * chosen, x)
            x = (rows > at).choose(columns.equals(at).choose(factors, reduced), x)
            return [x, rows.equals(at).choose(best, pivots)]

        factors, pivots = sweep(depth, [a.beside(rows.cast_like(a)), rows], step)
        return factors.beside(pivots.cast_like(a))

    def _parts(self, a: Matrix, packed: Matrix, depth: Dim) -> tuple[Matrix, Matrix, Matrix]:
        """Returns both triangles, made square by the identity, and the order of the rows."""
        (height, width), factors = (a.height, a.width), packed.columns(0, a.width)
        lower = factors.lower(strictly=True).columns(0, depth).beside(a.filled(0, height, height - depth))
        upper = factors.upper().rows(0, depth).above(a.identity(width, width).rows(depth, width - depth))
        return lower + a.identity(height, height), upper, packed.columns(width)

    def push(self, a: Matrix, packed: Matrix, da: Matrix, *, depth: Dim) -> Matrix:
        lower, upper, order = self._parts(a, packed, depth)
        inner = solve_lower.of(upper.T, solve_lower.of(lower, da.take_rows(order), unit=True).T, unit=False).T
        return (lower @ inner.lower(strictly=True) + inner.upper() @ upper).beside(a.filled(0, a.height, 2))

    def pull(self, a: Matrix, packed: Matrix, cotangent: Matrix, *, depth: Dim) -> list[Matrix]:
        (lower, upper, order), given = self._parts(a, packed, depth), cotangent.columns(0, a.width)
        inner = (lower.T @ given).lower(strictly=True) + (given @ upper.T).upper()
        permuted = solve_upper(lower.T, solve_upper(upper, inner.T).T, unit=True)
        return [permuted.take_rows(Matrix(p.sort_order(p.cast(order.T.value, dtype=int64))).T)]


def permutation_sign(exchanges: Matrix, like: Matrix) -> Matrix:
    """Returns the sign of an elimination's permutation, from the column of its pivot rows."""
    stayed = exchanges.equals(exchanges.row_numbers.cast_like(exchanges))
    return stayed.choose(1, like.filled(-1, 1, 1)).fold_rows(p.reduce_prod)


def _reflected(x: Matrix, packed: Matrix, scale: Matrix, at: Dim) -> Matrix:
    rows = packed.row_numbers
    normal = (rows > at).choose(packed.columns(at), rows.equals(at).cast_like(x))
    return x - normal * (scale * (normal * x).fold_rows(p.reduce_sum))


def reflections(a: Matrix, depth: Dim) -> list[Matrix]:
    """Computes Householder's QR in LAPACK's form: `r` with the normals below its diagonal, and a row of scales."""

    def step(at: Dim, x: Matrix, scales: Matrix) -> list[Matrix]:
        rows, columns, given = x.row_numbers, x.column_numbers, x.columns(at)
        peak = (rows < at).choose(0, given).column_peaks()
        head, tail = given.rows(at) / peak, (rows > at).choose(given, 0) / peak
        is_done = tail.equals(0).fold_rows(p.reduce_all)
        length = is_done.choose(1, head * head + (tail * tail).fold_rows(p.reduce_sum)).apply(p.sqrt)
        goal = (head < 0).choose(length, -length)
        scale = is_done.choose(0, (goal - head) / goal)
        top = rows.equals(at).choose(is_done.choose(given, goal * peak), given)
        column = (rows > at).choose(tail / (head - goal), top)
        packed = columns.equals(at).choose(column, x)
        x = (columns > at).choose(_reflected(x, packed, scale, at), packed)
        return [x, scales.column_numbers.equals(at).choose(scale, scales)]

    return sweep(depth, [a, a.filled(0, 1, depth)], step)


def reflected(x: Matrix, packed: Matrix, scales: Matrix) -> Matrix:
    """Returns `q @ x`, for the `q` that `reflections` has packed."""
    last = scales.width - 1
    return sweep(scales.width, [x], lambda at, x: [_reflected(x, packed, scales.columns(last - at), last - at)])[0]


class OrthogonalFactor(OnMatrices):
    """Gives the first `width` columns of the `q` of `q @ r == a`, for an `a` that is no wider than it is high."""

    def result_shape(self, x: TensorType, **attrs: Any) -> tuple[Dim, Dim]:
        return x.shape[-2], attrs["width"]

    def compute(self, a: Matrix, *, width: Dim) -> Matrix:
        return reflected(a.identity(a.height, width), *reflections(a, a.width))

    def _triangle(self, a: Matrix, q: Matrix) -> Matrix:
        if q.width != a.width:
            raise NotImplementedError("the columns that complete a basis have no derivative; ask for the reduced form")
        return q.T @ a

    def push(self, a: Matrix, q: Matrix, da: Matrix, *, width: Dim) -> Matrix:
        scaled = solve_lower.of(self._triangle(a, q).T, da.T, unit=False).T
        inside = q.T @ scaled
        turn = inside.lower(strictly=True)
        return scaled + q @ (turn - turn.T - inside)

    def pull(self, a: Matrix, q: Matrix, dq: Matrix, *, width: Dim) -> list[Matrix]:
        triangle, inside = self._triangle(a, q), q.T @ dq
        return [solve_upper(triangle, (dq + q @ ((inside - inside.T).lower(strictly=True) - inside)).T).T]


class JacobiRotations(OnMatrices):
    """Finds an orthogonal `v` such that the columns of `a @ v` are orthogonal. `singular_vectors` adds its derivative.

    Each iteration turns the columns in `pairs` = ceil(width / 2) pairs at once, and moves them on as in a tournament.
    """

    def result_shape(self, x: TensorType, **attrs: Any) -> tuple[Dim, Dim]:
        return x.shape[-1], x.shape[-1]

    def differentiable_operands(self, op: Op) -> Sequence[Value]:
        return ()

    def compute(self, a: Matrix, *, pairs: Dim) -> Matrix:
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


class _Known(OnMatrices):
    """Passes its second operand through, and gives it its derivative as a function of the first."""

    def compute(self, a: Matrix, known: Matrix, **attrs: Any) -> Matrix:
        return known

    def differentiable_operands(self, op: Op) -> Sequence[Value]:
        return op.operands[:1]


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
        return v @ self._over_gaps(_symmetric(image.T @ (da @ v)) * 2, image, for_values)

    def pull(self, a: Matrix, known: Matrix, v: Matrix, dv: Matrix, *, for_values: bool) -> list[Matrix]:
        image = a @ v
        return [image @ (_symmetric(self._over_gaps(v.T @ dv, image, for_values)) * 2) @ v.T]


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


class Inverse(_Known):
    """Gives the inverse of `a`, or its `pseudo` inverse at a constant rank."""

    def push(self, a: Matrix, known: Matrix, x: Matrix, da: Matrix, *, pseudo: bool) -> Matrix:
        dx = -(x @ da @ x)
        if not pseudo:
            return dx
        left, right = x @ x.T @ da.T, da.T @ x.T @ x
        return dx + left - left @ a @ x + right - x @ a @ right

    def pull(self, a: Matrix, known: Matrix, x: Matrix, dx: Matrix, *, pseudo: bool) -> list[Matrix]:
        return [self.push(a.T, known, x.T, dx, pseudo=pseudo)]


solve_lower = SolveLower("solve_lower")
cholesky = Cholesky("cholesky_factor")
lu_factors = LuFactors("lu_factors")
orthogonal_factor = OrthogonalFactor("orthogonal_factor")
jacobi_rotations = JacobiRotations("jacobi_rotations")
singular_vectors = SingularVectors("singular_vectors")
spectrum_check = SpectrumCheck("spectrum_check")
known_inverse = Inverse("known_inverse")
