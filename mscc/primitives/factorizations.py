"""Defines triangular solves and the factorizations of dense matrices.

Each expands to a loop with an iteration for each column, so the graph does not grow with the matrix. No derivative goes
through such a loop: each has a closed form, in primitives that have one too. The CPU has routines in place of
the loops: see `matrix_routines.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from mscc import primitives as p
from mscc.ir import Attrs, Dim, Op, TensorType, Value, product
from mscc.ir.dtypes import float32, float64, int64
from mscc.primitives.base import Derivatives
from mscc.primitives.composed import Composed
from mscc.primitives.matrix_terms import Matrix, sweep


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


def side_by_side(solve: Callable[[Matrix], Matrix], b: Matrix, shared_axes: int) -> Matrix:
    """Solves for right sides whose leading axes share a matrix, as more columns of one system."""
    if not shared_axes:
        return solve(b)
    shape, last = b.value.shape, b.value.rank - 1
    order = (*range(shared_axes, last), *range(shared_axes), last)
    moved = p.permute(b.value, axes=order)
    x = solve(Matrix(p.reshape(moved, shape=(*shape[shared_axes:last], product(shape[:shared_axes]) * b.width))))
    apart = p.reshape(x.value, shape=(*x.value.shape[:-1], *shape[:shared_axes], b.width))
    return Matrix(p.permute(apart, axes=p.inverse_permutation(order)))


class _Solve(OnMatrices):
    """Has a matrix as its first operand and the right sides as its second, whose type the result has."""

    def infer(self, *types: TensorType, **attrs: Any) -> TensorType:
        return super().infer(*types, types[1], **attrs)

    def batch_some(self, size: Dim, operands: Sequence[Value], mapped: Sequence[bool], attrs: Attrs) -> Value:
        if any(has_axis for position, has_axis in enumerate(mapped) if position != 1):
            return super().batch_some(size, operands, mapped, attrs)
        a, b, *others = map(Matrix, operands)
        return side_by_side(lambda columns: self.of(a, columns, *others, **attrs), b, 1).value


class TriangularSolve(_Solve):
    """Solves `a @ x == b` for `x`. It reads only one triangle of `a`, and takes a `unit` diagonal for ones."""

    def compute(self, a: Matrix, b: Matrix, *, lower: bool, unit: bool) -> Matrix:
        if not lower:
            return self.compute(a.reversed, b.reversed, lower=True, unit=unit).reversed

        def step(at: Dim, x: Matrix) -> list[Matrix]:
            column, rows = a.columns(at), x.row_numbers
            solved = x.rows(at) if unit else x.rows(at) / column.rows(at)
            return [(rows > at).choose(x - column * solved, rows.equals(at).choose(solved, x))]

        return sweep(b.height, [b], step)[0]

    def push(self, a: Matrix, b: Matrix, x: Matrix, da: Matrix, db: Matrix, *, lower: bool, unit: bool) -> Matrix:
        read = da.lower(strictly=unit) if lower else da.upper(strictly=unit)
        return self.of(a, db - read @ x, lower=lower, unit=unit)

    def pull(self, a: Matrix, b: Matrix, x: Matrix, dx: Matrix, *, lower: bool, unit: bool) -> list[Matrix]:
        db = self.of(a.T, dx, lower=not lower, unit=unit)
        da = -(db @ x.T)
        return [da.lower(strictly=unit) if lower else da.upper(strictly=unit), db]


def solve_lower(a: Matrix, b: Matrix, *, unit: bool = False) -> Matrix:
    return triangular_solve.of(a, b, lower=True, unit=unit)


def solve_upper(a: Matrix, b: Matrix, *, unit: bool = False) -> Matrix:
    return triangular_solve.of(a, b, lower=False, unit=unit)


def _halved_diagonal(x: Matrix) -> Matrix:
    return (x.lower() + x.lower(strictly=True)) * 0.5


class Cholesky(OnMatrices):
    """Solves `l @ l.T == a` for a lower `l`. It reads the lower triangle, but derivatives assume a symmetric `a`."""

    def compute(self, a: Matrix) -> Matrix:
        def step(at: Dim, x: Matrix) -> list[Matrix]:
            rows, columns, root = x.row_numbers, x.column_numbers, x.columns(at).rows(at).apply(p.sqrt)
            column = (rows > at).choose(x.columns(at) / root, rows.equals(at).choose(root, 0))
            return [(columns > at).choose(x - column * column.T, columns.equals(at).choose(column, x))]

        return sweep(a.height, [a], step)[0]

    def push(self, a: Matrix, factor: Matrix, da: Matrix) -> Matrix:
        half = solve_lower(factor, da.symmetric())
        return factor @ _halved_diagonal(solve_lower(factor, half.T))

    def pull(self, a: Matrix, factor: Matrix, cotangent: Matrix) -> list[Matrix]:
        half = solve_upper(factor.T, _halved_diagonal(factor.T @ cotangent.lower()))
        return [solve_upper(factor.T, half.T).symmetric()]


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
        inner = solve_lower(upper.T, solve_lower(lower, da.take_rows(order), unit=True).T).T
        return (lower @ inner.lower(strictly=True) + inner.upper() @ upper).beside(a.filled(0, a.height, 2))

    def pull(self, a: Matrix, packed: Matrix, cotangent: Matrix, *, depth: Dim) -> list[Matrix]:
        (lower, upper, order), given = self._parts(a, packed, depth), cotangent.columns(0, a.width)
        inner = (lower.T @ given).lower(strictly=True) + (given @ upper.T).upper()
        permuted = solve_upper(lower.T, solve_upper(upper, inner.T).T, unit=True)
        return [permuted.take_rows(_inverse_order(order))]


def _inverse_order(order: Matrix) -> Matrix:
    return Matrix(p.sort_order(p.cast(order.T.value, dtype=int64))).T


def solve_factored(factors: Matrix, order: Matrix, b: Matrix) -> Matrix:
    return solve_upper(factors, solve_lower(factors, b.take_rows(order), unit=True))


class LinearSolve(_Solve):
    """Solves `a @ x == b`, or `a.T @ x == b`, by the `lu_factors` of `a`. Its derivatives use the same factors."""

    def differentiable_operands(self, op: Op) -> Sequence[Value]:
        return op.operands[:2]

    def compute(self, a: Matrix, b: Matrix, packed: Matrix, *, transposed: bool) -> Matrix:
        factors, order = packed.columns(0, a.width), packed.columns(a.width)
        if not transposed:
            return solve_factored(factors, order, b)
        return solve_upper(factors.T, solve_lower(factors.T, b), unit=True).take_rows(_inverse_order(order))

    def push(
        self, a: Matrix, b: Matrix, packed: Matrix, x: Matrix, da: Matrix, db: Matrix, *, transposed: bool
    ) -> Matrix:
        return self.of(a, db - (da.T if transposed else da) @ x, packed, transposed=transposed)

    def pull(self, a: Matrix, b: Matrix, packed: Matrix, x: Matrix, dx: Matrix, *, transposed: bool) -> list[Matrix]:
        db = self.of(a, dx, packed, transposed=not transposed)
        return [-(x @ db.T if transposed else db @ x.T), db]


def solve(a: Matrix, b: Matrix, *, transposed: bool = False) -> Matrix:
    packed = lu_factors.of(a.apply(p.stop_gradient), depth=a.height)
    return linear_solve.of(a, b, packed, transposed=transposed)


class Inverse(OnMatrices):
    def compute(self, a: Matrix) -> Matrix:
        return solve(a, a.identity(a.height, a.width))

    def push(self, a: Matrix, x: Matrix, da: Matrix) -> Matrix:
        return -(x @ da @ x)

    def pull(self, a: Matrix, x: Matrix, dx: Matrix) -> list[Matrix]:
        return [self.push(a.T, x.T, dx)]


def permutation_sign(exchanges: Matrix, like: Matrix) -> Matrix:
    """Returns the sign of an elimination's permutation, from the column of its pivot rows."""
    stayed = exchanges.equals(exchanges.row_numbers.cast_like(exchanges))
    return stayed.choose(1, like.filled(-1, 1, 1)).fold_rows(p.reduce_prod)


class HouseholderFactors(OnMatrices):
    """Takes `depth` steps of Householder's QR. It has no derivative, but its expansion has.

    The result is in LAPACK's form, `r` with the normals below its diagonal, and then has a row with their scales.
    """

    def result_shape(self, x: TensorType, **attrs: Any) -> tuple[Dim, Dim]:
        return x.shape[-2] + 1, x.shape[-1]

    def differentiable_operands(self, op: Op) -> Sequence[Value]:
        return ()

    def compute(self, a: Matrix, *, depth: Dim) -> Matrix:
        def step(at: Dim, x: Matrix, scales: Matrix) -> list[Matrix]:
            rows, columns, given = x.row_numbers, x.column_numbers, x.columns(at)
            peak = (rows < at).choose(0, given).column_peaks()
            head, tail = given.rows(at) / peak, (rows > at).choose(given, 0) / peak
            is_done = tail.equals(0).fold_rows(p.reduce_all)
            length = is_done.choose(1, head * head + (tail * tail).fold_rows(p.reduce_sum)).apply(p.sqrt)
            goal = (head < 0).choose(length, -length)
            scale = is_done.choose(0, (goal - head) / goal)
            normal = rows.equals(at).choose(1, tail / is_done.choose(1, head - goal))
            top = rows.equals(at).choose(is_done.choose(given, goal * peak), given)
            x = (columns > at).choose(x - normal * (scale * (normal * x).fold_rows(p.reduce_sum)), x)
            is_own = columns.equals(at)
            return [is_own.choose((rows > at).choose(normal, top), x), is_own.choose(scale, scales)]

        return Matrix.above(*sweep(depth, [a, a.filled(0, 1, a.width)], step))


def unpack_reflections(packed: Matrix, depth: Dim) -> tuple[Matrix, Matrix]:
    """Splits `householder_factors` into LAPACK's matrix and the row of scales."""
    return packed.rows(0, packed.height - 1), packed.rows(packed.height - 1).columns(0, depth)


def product_of_reflections(factors: Matrix, scales: Matrix, width: Dim) -> Matrix:
    """Returns the first columns of `q`, by the compact WY form. Its triangle comes from the normals' Gram matrix."""
    normals = factors.columns(0, scales.width).lower(strictly=True) + factors.identity(factors.height, scales.width)
    weights = solve_upper(scales.T * (normals.T @ normals), scales.T * normals.rows(0, width).T, unit=True)
    return factors.identity(factors.height, width) - normals @ weights


class OrthogonalFactor(OnMatrices):
    """Gives the first `width` columns of the `q` of `q @ r == a`, for an `a` that is no wider than it is high."""

    def result_shape(self, x: TensorType, **attrs: Any) -> tuple[Dim, Dim]:
        return x.shape[-2], attrs["width"]

    def compute(self, a: Matrix, *, width: Dim) -> Matrix:
        return product_of_reflections(*unpack_reflections(householder_factors.of(a, depth=a.width), a.width), width)

    def _triangle(self, a: Matrix, q: Matrix) -> Matrix:
        if q.width != a.width:
            raise NotImplementedError("the columns that complete a basis have no derivative; ask for the reduced form")
        return q.T @ a

    def push(self, a: Matrix, q: Matrix, da: Matrix, *, width: Dim) -> Matrix:
        scaled = solve_lower(self._triangle(a, q).T, da.T).T
        inside = q.T @ scaled
        turn = inside.lower(strictly=True)
        return scaled + q @ (turn - turn.T - inside)

    def pull(self, a: Matrix, q: Matrix, dq: Matrix, *, width: Dim) -> list[Matrix]:
        triangle, inside = self._triangle(a, q), q.T @ dq
        return [solve_upper(triangle, (dq + q @ ((inside - inside.T).lower(strictly=True) - inside)).T).T]


triangular_solve = TriangularSolve("triangular_solve")
cholesky = Cholesky("cholesky_factor")
lu_factors = LuFactors("lu_factors")
linear_solve = LinearSolve("linear_solve")
inverse = Inverse("matrix_inverse")
householder_factors = HouseholderFactors("householder_factors")
orthogonal_factor = OrthogonalFactor("orthogonal_factor")
