"""Dense linear algebra, on batches of matrices in the last two axes.

A singular matrix, or one that is not positive definite where it must be, gives infinities or NaN and no error.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from operator import index
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, DType, Shape
from mscc.ir.dtypes import HALVES, bfloat16, complex128, float16, float32, float64, int32, int64
from mscc.ops.arrays.layout import dims_of
from mscc.ops.arrays.padding import require_at_most
from mscc.ops.linalg.complex_factorizations import bidiagonalized, triangularized, tridiagonalized
from mscc.ops.math.elementwise import cast, maximum, where
from mscc.ops.operands import check_choice, count, read
from mscc.ops.registry import operator, operator_class, tensor_method
from mscc.primitives import factorizations
from mscc.primitives.factorizations import (
    permutation_sign,
    product_of_reflections,
    side_by_side,
    solve_factored,
    solve_lower,
    unpack_reflections,
)
from mscc.primitives.matrix_terms import Matrix, sweep
from mscc.primitives.spectra import Decomposition, left_vectors, mirrored_spectrum
from mscc.tensors.promotion import float_type, operand_value, result_type
from mscc.tensors.shapes import broadcast_shapes, broadcast_to, is_nonnegative, require_equal, smaller
from mscc.tensors.tensor import Tensor, as_tensor, wrap

_EPSILONS = {float16: 2.0**-10, bfloat16: 2.0**-7, float32: 2.0**-23, float64: 2.0**-52}
# Eigenvalues that are within so many rounding errors of each other count as repeated.
_CLOSE = 64
# So do all that `singular_vectors` may take for equal. For `eigh`, which shifts them, this is a part of the largest.
_UNRESOLVED = 1e-7
# Singular values that differ by less than this part of the largest do so by rounding errors.
_NOISE = 1e-14
# A vector's largest element is positive. Each counts this much less than the last, so that rounding breaks no ties.
_TILT = 2.0**-24
# Enough terms of the exponential's series for float64, at a norm of 1.
_SERIES_TERMS = 18


def _matrix(input: Any, dtype: DType, *, is_square: bool = False) -> Matrix:
    x = operand_value(input, float32 if dtype in HALVES else dtype)
    if x.rank < 2:
        raise ValueError(f"expected matrices, but got a tensor of rank {x.rank}")
    if is_square:
        require_equal(x.shape[-2], x.shape[-1], "expected square matrices, not shape ", x.shape)
        x = p.reshape(x, shape=(*x.shape[:-1], x.shape[-2]))
    return Matrix(x)


def as_blocks(input: Any, dtype: DType) -> Tensor:
    """Returns complex matrices as real ones, with a block [[a, -b], [b, a]] for each `a + bi`.

    Products, inverses and conjugate transposes of the real matrices are those of the complex ones.
    """
    z = _matrix(input, dtype)
    a, b = (p.reshape(x, shape=(*x.shape[:-1], 1, z.width, 1)) for x in p.parts_of(z.value))
    last = a.rank - 1
    blocks = p.concat(p.concat(a, p.negative(b), axis=last), p.concat(b, a, axis=last), axis=last - 2)
    return wrap(p.reshape(blocks, shape=(*z.value.shape[:-2], 2 * z.height, 2 * z.width)))


def _by_blocks(function: Callable[..., Tensor], *inputs: Any, shape: Shape = ()) -> Tensor:
    """Applies a function of real matrices to complex ones. Its result has this `shape`, or else the last one's."""
    dtype, (height, width) = result_type(*inputs), shape or dims_of(inputs[-1])[-2:]
    x = read(function(*(as_blocks(each, dtype) for each in inputs)))
    left = wrap(p.reshape(x, shape=(*x.shape[:-2], height, 2, width, 2)))[..., 0]
    return wrap(p.make_complex(read(left[..., 0, :]), read(left[..., 1, :])))


def _solved(
    method: Callable[[Matrix, Matrix], Matrix],
    matrix: Any,
    rhs: Any,
    *,
    is_square: bool = True,
    dtype: DType | None = None,
) -> Tensor:
    """Returns what `method` makes of both sides, which it gets with one batch and one height."""
    dtype = dtype or float_type(matrix, rhs)
    a, b = _matrix(matrix, dtype, is_square=is_square), _matrix(rhs, dtype)
    require_equal(a.height, b.height, "shapes ", a.value.shape, " and ", b.value.shape, " make no system of equations")
    batch = broadcast_shapes(a.value.shape[:-2], b.value.shape[:-2])
    shared_axes = max(b.value.rank - a.value.rank, 0)
    left = Matrix(broadcast_to(a.value, (*batch[shared_axes:], a.height, a.width)))
    right = p.reshape(b.value, shape=(*b.value.shape[:-2], a.height, b.width))
    right = broadcast_to(right, (*batch, a.height, b.width))
    return _tensor(side_by_side(partial(method, left), Matrix(right), shared_axes), matrix, rhs)


def _tensor(x: Matrix, *inputs: Any) -> Tensor:
    """Returns a result in the dtype that these inputs call for."""
    return wrap(p.cast(x.value, dtype=float_type(*inputs)))


def _vector(row: Matrix, *inputs: Any) -> Tensor:
    return _tensor(row, *inputs)[..., 0, :]


def for_vectors_too(solve: Callable[[Any], Tensor], matrix: Any, rhs: Any) -> Tensor:
    """A right side of one axis fewer than the matrices, or of only one, holds vectors."""
    given, shape = as_tensor(rhs), dims_of(matrix)
    is_vector = given.ndim == 1 or (given.ndim == len(shape) - 1 and dims_of(given) == shape[:-1])
    return solve(given[..., None])[..., 0] if is_vector else solve(given)


def _constant(x: Matrix) -> Matrix:
    return Matrix(p.stop_gradient(x.value))


def _lu(a: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    """Returns both triangles, the order of the rows, and the exchanges."""
    depth = smaller(a.height, a.width)
    packed = p.lu_factors.of(a, depth=depth)
    order, pivots = (Matrix(p.cast(packed.columns(a.width + at).value, dtype=int64)) for at in (0, 1))
    return packed.columns(0, a.width), order, pivots.rows(0, depth)


@operator("MatrixSolve", init=["adjoint"])
def matrix_solve(matrix: Any, rhs: Any, adjoint: bool = False) -> Tensor:
    """Returns the `x` of `matrix @ x == rhs`, by elimination with partial pivoting.

    `adjoint` takes the matrix's conjugate transpose first.
    """
    if result_type(matrix, rhs).is_complex:
        return _by_blocks(partial(matrix_solve, adjoint=adjoint), matrix, rhs)
    return _solved(partial(factorizations.solve, transposed=bool(adjoint)), matrix, rhs)


def solve(matrix: Any, rhs: Any) -> Tensor:
    """Returns `matrix_solve`, whose right side may also hold vectors."""
    return for_vectors_too(lambda columns: matrix_solve(matrix, columns), matrix, rhs)


@operator()
def solve_triangular(a: Any, b: Any, trans: Any = 0, lower: bool = False, unit_diagonal: bool = False) -> Tensor:
    """Returns the `x` of `a @ x == b`, or of `a.T @ x == b` for `trans` "T". Only one triangle of `a` is read."""
    check_choice("trans", trans, 0, 1, 2, "N", "T", "C")
    is_transposed = trans not in (0, "N")

    def substitute(left: Matrix, right: Matrix) -> Matrix:
        triangle = left.T if is_transposed else left
        return p.triangular_solve.of(triangle, right, lower=bool(lower) != is_transposed, unit=bool(unit_diagonal))

    return for_vectors_too(partial(_solved, substitute, a), a, b)


@operator_class("MatrixTriangularSolve", init=["lower", "adjoint"])
def _triangular_solve(matrix: Any, rhs: Any, lower: bool = True, adjoint: bool = False) -> Tensor:
    """Returns the `x` of `matrix @ x == rhs`. Only one triangle of the matrix is read."""
    return solve_triangular(matrix, rhs, int(adjoint), lower)


@tensor_method("triangular_solve")
def triangular_solve(
    input: Any, A: Any, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> tuple[Tensor, Tensor]:
    """Returns the `x` of `A @ x == input`, and a copy of `A`, of which only one triangle is read."""
    return solve_triangular(A, input, int(transpose), not upper, unitriangular), wrap(read(A))


@operator(method=True)
def inverse(input: Any) -> Tensor:
    """Returns the inverse of each matrix."""
    if result_type(input).is_complex:
        return _by_blocks(inverse, input)
    return _tensor(p.inverse.of(_matrix(input, float_type(input), is_square=True)), input)


@operator_class("MatrixInverse", init=["adjoint"])
def _inverse(input: Any, adjoint: bool = False) -> Tensor:
    """Returns the inverse of each matrix, or of its conjugate transpose."""
    return inverse(as_tensor(input).mH if adjoint else input)


def _widened(input: Any, *, is_square: bool = False) -> Tensor:
    return wrap(_matrix(input, complex128, is_square=is_square).value)


def _phase_and_diagonal(input: Any) -> tuple[Tensor, Tensor]:
    """Returns the factors of a complex determinant: one of size 1, and real ones along the last axis."""
    _, r, phase = triangularized(_widened(input, is_square=True))
    return phase, wrap(Matrix(read(r)).diagonal().value).real()[..., 0, :]


@operator("MatrixDeterminant", aliases=["matrix_determinant"], method=True)
def det(input: Any) -> Tensor:
    """Returns the determinant of each matrix."""
    if (dtype := result_type(input)).is_complex:
        phase, diagonal = _phase_and_diagonal(input)
        return cast(phase * diagonal.prod(-1), dtype)
    return _tensor(p.determinant.of(_matrix(input, float64, is_square=True)), input)[..., 0, 0]


@operator("LogMatrixDeterminant", aliases=["log_matrix_determinant"], method=True)
def slogdet(input: Any) -> tuple[Tensor, Tensor]:
    """Returns the sign of each determinant, and the logarithm of its size."""
    if (dtype := result_type(input)).is_complex:
        phase, sizes = _phase_and_diagonal(input)
        return cast(phase * sizes.sign().prod(-1), dtype), cast(abs(sizes).log().sum(-1), dtype.real)
    factors, _, exchanges = _lu(_matrix(input, float64, is_square=True))
    diagonal = factors.diagonal()
    sign = permutation_sign(exchanges, factors) * diagonal.apply(p.sign).fold_columns(p.reduce_prod)
    size = abs(diagonal).apply(p.log).fold_columns(p.reduce_sum)
    return _tensor(sign, input)[..., 0, 0], _tensor(size, input)[..., 0, 0]


@operator(method=True)
def logdet(input: Any) -> Tensor:
    """Returns the logarithm of each determinant, which is NaN for a negative one."""
    sign, size = slogdet(input)
    if sign.dtype.is_complex:
        return size + sign.angle() * 1j
    return where(sign < 0, math.nan, size)


@operator("Cholesky", init=["upper"], method=True)
def cholesky(input: Any, upper: bool = False) -> Tensor:
    """Returns the lower `l` of `l @ l.mH == input`, from its lower triangle; or `l.mH`, from its upper."""
    if result_type(input).is_complex:
        return _by_blocks(partial(cholesky, upper=upper), input)
    a = _matrix(input, float_type(input), is_square=True)
    return _tensor(p.cholesky.of(a.T).T if upper else p.cholesky.of(a), input)


@operator("CholeskySolve", init=["upper"], method=True)
def cholesky_solve(input: Any, input2: Any, upper: bool = False) -> Tensor:
    """Returns the `x` of `a @ x == input`, where `input2` is the Cholesky factor of `a`."""
    half = solve_triangular(input2, input, int(upper), not upper)
    return solve_triangular(input2, half, int(not upper), not upper)


@operator("CholeskyInverse", init=["upper"], method=True)
def cholesky_inverse(input: Any, upper: bool = False) -> Tensor:
    """Returns the inverse of the matrix whose Cholesky factor this is."""
    factor = _matrix(input, float_type(input), is_square=True)
    half = solve_lower(factor.T if upper else factor, factor.identity(factor.height, factor.width))
    return _tensor(half.T @ half, input)


def lu_factor(input: Any) -> tuple[Tensor, Tensor]:
    """Returns both triangles of each matrix in one, and the pivot row of each step, counted from 0."""
    factors, _, pivots = _lu(_matrix(input, float_type(input)))
    return _tensor(factors, input), cast(wrap(pivots.value), int32)[..., 0]


def _order(factors: Matrix, pivots: Any) -> Matrix:
    """Returns the order that exchanges with rows counted from 1 leave."""
    given, batch = read(pivots), factors.value.shape[:-2]
    if not (given.dtype.is_integer and given.rank):
        raise TypeError(f"pivots are integers along an axis, not {given.type}")
    depth = smaller(factors.height, factors.width)
    exchanges = Matrix(broadcast_to(read(cast(pivots, int64)[..., None, :] - 1), (*batch, 1, depth)))
    is_valid = p.reduce_all(((exchanges > -1) & (exchanges < factors.height)).value, axes=tuple(range(len(batch) + 2)))
    p.require(is_valid, ValueError, "a pivot is a row, counted from 1, of a matrix of height ", factors.height)
    rows = factors.row_numbers

    def step(at: Dim, order: Matrix) -> list[Matrix]:
        other = exchanges.columns(at)
        return [order.take_rows(rows.equals(at).choose(other, rows.equals(other).choose(at, rows)))]

    return sweep(depth, [rows], step)[0]


@operator("LuSolve", method=True)
def lu_solve(b: Any, LU_data: Any, LU_pivots: Any) -> Tensor:
    """Returns the `x` of `a @ x == b`, from the factors of `a` and their pivots, which count from 1."""

    def substitute(factors: Matrix, right: Matrix) -> Matrix:
        return solve_factored(factors, _order(factors, LU_pivots), right)

    return _solved(substitute, LU_data, b)


@operator("LuUnpack", init=["unpack_data", "unpack_pivots"])
def lu_unpack(LU_data: Any, LU_pivots: Any, unpack_data: bool = True, unpack_pivots: bool = True) -> tuple[Any, ...]:
    """Returns the P, L and U of `a == P @ L @ U`, from packed factors and pivots that count from 1."""
    x = _matrix(LU_data, as_tensor(LU_data).dtype)
    depth, parts = smaller(x.height, x.width), list[Matrix | None]([None] * 3)
    if unpack_pivots:
        parts[0] = x.row_numbers.equals(_order(x, LU_pivots).T)
    if unpack_data:
        parts[1:] = x.lower(strictly=True).columns(0, depth) + x.identity(x.height, depth), x.upper().rows(0, depth)
    return tuple(part and cast(wrap(part.value), as_tensor(LU_data).dtype) for part in parts)


@operator()
def qr(input: Any, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    """Returns an orthogonal Q and an upper triangular R with `Q @ R == input`. The mode "complete" makes Q square."""
    check_choice("mode", mode, "reduced", "complete")
    if (dtype := result_type(input)).is_complex:
        whole, r = (Matrix(read(each)) for each in triangularized(_widened(input))[:2])
        kept = r.height if mode == "complete" else smaller(r.height, r.width)
        return cast(wrap(whole.columns(0, kept).value), dtype), cast(wrap(r.upper().rows(0, kept).value), dtype)
    a = _matrix(input, float64)
    depth = smaller(a.height, a.width)
    q = p.orthogonal_factor.of(a.columns(0, depth), width=a.height if mode == "complete" else depth)
    return _tensor(q, input), _tensor((q.T @ a).upper(), input)


@tensor_method("qr")
def _qr_method(input: Any, some: bool = True) -> tuple[Tensor, Tensor]:
    """Returns `ops.qr`, reduced unless `some` is false."""
    return qr(input, "reduced" if some else "complete")


@operator_class("Qr", init=["full_matrices"])
def _qr(input: Any, full_matrices: bool = False) -> tuple[Tensor, Tensor]:
    """Returns `qr`, complete on request."""
    return _qr_method(input, not full_matrices)


@operator("Geqrf", method=True)
def geqrf(input: Any) -> tuple[Tensor, Tensor]:
    """Returns R, with the normals of the reflections that make Q below its diagonal, and their scales."""
    a = _matrix(input, float64)
    depth, qr = smaller(a.height, a.width), p.householder_factors
    packed, scales = unpack_reflections(p.known_value.of(qr.compute(a, depth=depth), qr.of(a, depth=depth)), depth)
    return _tensor(packed, input), _vector(scales, input)


@operator("Orgqr", method=True)
def orgqr(input: Any, input2: Any) -> Tensor:
    """Returns the Q of what `geqrf` gave."""
    packed, scales = _matrix(input, float64), _matrix(as_tensor(input2)[..., None, :], float64)
    require_at_most(scales.width, packed.width, "there are more scales than columns")
    require_at_most(packed.width, packed.height, "there are more columns than rows")
    scales = Matrix(broadcast_to(scales.value, (*packed.value.shape[:-2], 1, scales.width)))
    return _tensor(product_of_reflections(packed, scales, packed.width), input)


def _is_wide(a: Matrix) -> bool:
    """Returns whether the matrices are known to have more columns than rows.

    The transpose then has fewer columns to rotate.
    """
    return is_nonnegative(a.width - a.height - 1)


def _decomposed(decomposition: Decomposition, a: Matrix) -> tuple[Matrix, Matrix]:
    """Returns a row of values, and their vectors as columns, with signs that do not depend on the algorithm."""
    packed = decomposition.of(a, vectors=True)
    v = packed.rows(1, a.width)
    tilted = v * (v.column_numbers.cast_like(v) * -_TILT + 1)
    is_negative = tilted.fold_columns(p.reduce_max) < -tilted.fold_columns(p.reduce_min)
    return packed.rows(0), is_negative.choose(v.filled(0, 1, 1) - v, v).T


def _spectrum(values: Matrix, a: Matrix, input: Any, *, is_singular: bool) -> Tensor:
    """Returns eigenvalues, or singular values, which meet their own negatives at zero."""
    sizes, rounding = abs(values), min(_CLOSE * _EPSILONS[float_type(input)], 2.0**-7) + _UNRESOLVED
    noise = sizes.fold_columns(p.reduce_max) * (_NOISE if is_singular else _UNRESOLVED)
    is_close = abs(values - values.T).apply(p.less_equal, sizes * rounding + noise)
    if_same = sizes.apply(p.less_equal, noise) if is_singular else noise < 0
    is_repeated = is_close.row_numbers.equals(is_close.column_numbers).choose(if_same, is_close)
    is_simple = p.logical_not(is_repeated.fold_rows(p.reduce_any).value)
    return _vector(Matrix(p.spectrum_check(values.value, a.value, is_simple, order=0)), input)


def _once_each(values: Tensor, input: Any) -> Tensor:
    """Returns a complex matrix's spectrum from that of `as_blocks`, which has each value twice."""
    pairs = wrap(p.reshape(read(values), shape=(*dims_of(input)[:-2], smaller(*dims_of(input)[-2:]), 2)))
    return cast(pairs.mean(-1), result_type(input).real)


def singular_values(input: Any) -> Tensor:
    """Returns the singular values of each matrix, in descending order."""
    values: Tensor = svd(input, compute_uv=False)
    return values


@operator(method=True)
def svd(input: Any, full_matrices: bool = False, compute_uv: bool = True) -> Any:
    """Returns the `s`, `u` and `v` of `u @ diag(s) @ v.mH == input`, with `s` in descending order; or only `s`."""
    if (dtype := result_type(input)).is_complex:
        sizes = _once_each(svd(as_blocks(input, complex128), compute_uv=False), input)
        if not compute_uv:
            return sizes
        left, bidiagonal, right = bidiagonalized(_widened(input))
        _, by_rows, by_columns = svd(bidiagonal, full_matrices)
        return sizes, cast(left @ by_rows, dtype), cast(right @ by_columns, dtype)
    given = _matrix(input, float64)
    tall = given.T if _is_wide(given) else given
    (known, v), scale = _decomposed(p.singular_decomposition, tall), tall.peak()
    a, depth = tall / scale, smaller(tall.height, tall.width)
    lengths = (a @ p.singular_vectors.of(a, v, for_values=True).columns(0, depth)).column_lengths()
    values = _spectrum(p.known_value.of(lengths * scale, known.columns(0, depth)), a, input, is_singular=True)
    if not compute_uv:
        return values
    v = p.singular_vectors.of(a, v, for_values=False)
    u = left_vectors(a @ v.columns(0, depth), a.height if full_matrices else depth)
    v = v if full_matrices else v.columns(0, depth)
    return values, *(_tensor(each, input) for each in ((v, u) if _is_wide(given) else (u, v)))


@operator_class("Svd", init=["full_matrices", "compute_uv"])
def _svd(input: Any, full_matrices: bool = False, compute_uv: bool = True) -> Any:
    """Returns `svd`, which always gives three results: one zero stands for each factor that is not computed."""
    found = svd(input, full_matrices, compute_uv)
    return found if compute_uv else (found, Tensor([0], found.dtype), Tensor([0], found.dtype))


def _symmetric_from(a: Matrix, lower: bool) -> Matrix:
    return (a.row_numbers > a.column_numbers).choose(*((a, a.T) if lower else (a.T, a)))


def eigh(input: Any, lower: bool = True) -> tuple[Tensor, Tensor]:
    """Returns the ascending eigenvalues of symmetric matrices, of which one triangle is read, and their vectors as
    columns. Complex matrices are Hermitian.
    """
    if (dtype := result_type(input)).is_complex:
        z = Matrix(read(_widened(input, is_square=True)))
        half = wrap((z.lower(strictly=True) if lower else z.upper(strictly=True)).value)
        hermitian = half + half.adjoint() + wrap(z.lower().upper().value).real()
        basis, tridiagonal = tridiagonalized(hermitian)
        return _once_each(eigh(as_blocks(hermitian, complex128))[0], input), cast(basis @ eigh(tridiagonal)[1], dtype)
    given = _symmetric_from(_matrix(input, float64, is_square=True), lower)
    (known, v), a = _decomposed(p.symmetric_eigen, given), given / given.peak()
    for_values, v = (p.singular_vectors.of(mirrored_spectrum(a), v, for_values=each) for each in (True, False))
    values = p.known_value.of((for_values * (given @ for_values)).fold_rows(p.reduce_sum), known)
    return _spectrum(values, a, input, is_singular=False), _tensor(v, input)


def _inverted_triangle(factors: Matrix, width: Dim, atol: Any, rtol: Any) -> Matrix:
    """Returns the pseudo-inverse of the R in the first `width` columns of a packed QR."""
    depth, batch = smaller(factors.height, width), factors.value.shape[:-2]
    square = factors.rows(0, depth).columns(0, width).upper().above(factors.filled(0, width - depth, width))
    limits = (_constant(Matrix(broadcast_to(operand_value(x, float64), (*batch, 1, 1)))) for x in (atol, rtol))
    return p.triangle_pseudo_inverse.of(*limits, square).columns(0, depth)


def _pseudo_inverse(given: Matrix, atol: Any, rtol: Any) -> Matrix:
    tall = _constant(given.T if _is_wide(given) else given)
    scale, depth = tall.peak(), smaller(tall.height, tall.width)
    factors, scales = unpack_reflections(p.householder_factors.of(tall / scale, depth=depth), depth)
    least, part = (cast(each, float64)[..., None, None] for each in (atol, rtol))
    inverted = _inverted_triangle(factors, tall.width, least / wrap(scale.value), part)
    found = inverted @ product_of_reflections(factors, scales, depth).T / scale
    return p.pseudo_inverse.of(given, found.T if _is_wide(given) else found)


def _default_tolerance(input: Any) -> Tensor:
    height, width = dims_of(input)[-2:]
    return maximum(count(height, float64), count(width, float64)) * _EPSILONS[float_type(input)]


@operator()
def pinv(input: Any, *, atol: Any = None, rtol: Any = None, hermitian: bool = False) -> Tensor:
    """Returns the pseudo-inverse. Singular values up to `max(atol, rtol * largest)` count as zero."""
    if result_type(input).is_complex:
        real = partial(pinv, atol=atol, rtol=rtol, hermitian=hermitian)
        return _by_blocks(real, input, shape=dims_of(input)[:-3:-1])
    a = _matrix(input, float64, is_square=hermitian)
    atol = 0 if atol is None else atol
    rtol = where(cast(atol, float64) > 0, 0, _default_tolerance(input)) if rtol is None else rtol
    return _tensor(_pseudo_inverse(_symmetric_from(a, True) if hermitian else a, atol, rtol), input)


def _least_squares(a: Matrix, b: Matrix, rtol: Tensor) -> Matrix:
    if _is_wide(a):
        return _pseudo_inverse(a, 0, rtol) @ b
    # The reflections reach the right sides too, so only a derivative needs Q or the whole pseudo-inverse.
    depth, scale, peaks = smaller(a.height, a.width), a.peak(), b.column_peaks()
    packed = p.householder_factors.of(_constant((a / scale).beside(b / peaks)), depth=depth)
    factors, scales = unpack_reflections(packed, depth)
    inverted = _inverted_triangle(factors, a.width, 0, rtol)
    whole = p.pseudo_inverse.of(a, inverted @ product_of_reflections(factors, scales, depth).T / scale)
    x = inverted @ factors.rows(0, depth).columns(a.width, b.width)
    return p.known_value.of(whole @ b, x * (peaks / scale))


@operator("Lstsq", method=True)
def lstsq(input: Any, A: Any) -> Tensor:
    """Returns the shortest `x` that brings `input @ x` nearest to `A`."""
    if result_type(input, A).is_complex:
        width = dims_of(input)[-1]
        return for_vectors_too(lambda b: _by_blocks(lstsq, input, b, shape=(width, dims_of(b)[-1])), input, A)

    def project(a: Matrix, b: Matrix) -> Matrix:
        return _least_squares(a, b, _default_tolerance(input))

    return for_vectors_too(partial(_solved, project, input, is_square=False, dtype=float64), input, A)


@operator("MatrixPower", init=["n"], method=True)
def matrix_power(input: Any, n: int) -> Tensor:
    """Returns each matrix to a whole power, by squaring. A negative one inverts it first."""
    x = as_tensor(input) if index(n) >= 0 else inverse(input)
    base = _matrix(x, x.dtype, is_square=True)
    result = base if n else base.identity(base.height, base.width)
    for bit in bin(abs(n))[3:]:
        result = result @ result @ base if bit == "1" else result @ result
    return cast(wrap(result.value), x.dtype)


@operator("MatrixExp")
def matrix_exp(input: Any) -> Tensor:
    """Returns the exponential of each matrix: a series for a small enough fraction of it, squared again and again."""
    if result_type(input).is_complex:
        return _by_blocks(matrix_exp, input)
    a = _matrix(input, float64, is_square=True)
    size = _constant(abs(a)).fold_rows(p.reduce_sum).fold_columns(p.reduce_max)
    halvings = ((size > 1) & (size < math.inf)).choose((size.apply(p.log) / math.log(2)).apply(p.ceil), 0)
    small, one = a * (halvings.filled(2, 1, 1).apply(p.power, -halvings)), a.identity(a.height, a.width)

    def number(at: Dim) -> Matrix:
        return Matrix(p.broadcast_to(p.cast(p.dim_value(at), dtype=float64), size.value.shape))

    (series,) = sweep(_SERIES_TERMS, [one], lambda at, x: [one + small @ x / number(_SERIES_TERMS - at)])
    most = p.reduce_max(halvings.value, axes=tuple(range(size.value.rank)))
    trip_count = p.as_dim(p.maximum(p.cast(most, dtype=int64), p.dim_value(0)))
    return _tensor(sweep(trip_count, [series], lambda at, x: [(halvings > number(at)).choose(x @ x, x)])[0], input)
