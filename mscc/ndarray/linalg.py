"""This module compiles products and `np.linalg`."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from mscc import numpy as mnp
from mscc import ops
from mscc import primitives as p
from mscc.ir import Value
from mscc.ndarray.operands import (
    allow_other_choice,
    as_viewable,
    cast,
    common,
    compiles,
    dtype_of,
    inexact,
    operand,
    require_supported,
    snapshot_of,
    to_array,
    with_out,
)
from mscc.ndarray.ufuncs import compute
from mscc.ops.linalg import factorizations
from mscc.tensors.ndarrays import StagedArray
from mscc.tensors.shapes import larger, smaller
from mscc.tensors.tensor import number_of_dim, value_of, wrap

# NumPy offers its named tuples only here.
_RESULTS = importlib.import_module("numpy.linalg._linalg")


def _numbers(*things: Any) -> list[Any]:
    operands = common(*things)
    require_supported(not operands[0].dtype.is_bool)
    return operands


compiles("dot", methods="dot")(lambda a, b, out=None: with_out(mnp.dot(*_numbers(a, b)), out))
compiles("vdot")(lambda a, b: ops.vdot(*_numbers(a, b)))
compiles("vecdot")(lambda x1, x2, *, axis=-1: ops.vecdot(*_numbers(x1, x2), axis=axis))
compiles("inner")(lambda a, b: mnp.inner(*_numbers(a, b)))
compiles("outer")(lambda a, b: compute(np.multiply, operand(a).ravel()[:, None], operand(b).ravel()))
compiles("kron")(lambda a, b: mnp.kron(*_numbers(a, b)))
compiles("multi_dot", within=np.linalg)(lambda arrays: mnp.multi_dot(_numbers(*arrays)))


@compiles("tensordot")
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    x, y = _numbers(a, b)
    return to_array(mnp.tensordot(x, y, axes=axes))


@compiles("cross")
def _cross(a: Any, b: Any, *, axis: Any = None) -> Any:
    x, y = _numbers(a, b)
    return to_array(mnp.cross(x, y, axis=axis))


@compiles("convolve")
def _convolve(a: Any, v: Any, mode: str = "full", *, is_correlation: bool = False) -> Any:
    x, y = (ops.atleast_1d(each) for each in _numbers(a, v))
    require_supported(mode in ("full", "same", "valid") and x.ndim == y.ndim == 1)
    (n,), (m,) = x._type.shape, y._type.shape
    p.require(value_of(operand(x.size * y.size) > 0), ValueError, "neither array can be empty")
    shortest, longest = number_of_dim(smaller(n, m)), number_of_dim(larger(n, m))
    skipped = {"full": 0, "same": (shortest - 1) // 2, "valid": shortest - 1}[mode]
    if is_correlation and mode == "same":
        # If the first is the shorter, NumPy swaps the two, and reverses the result.
        skipped = (shortest - 1 + (x.size < y.size)) // 2
    size = {"full": x.size + y.size - 1, "same": longest, "valid": longest - shortest + 1}[mode]
    signal, taps = (y, x) if isinstance(n, int) and not (isinstance(m, int) and m <= n) else (x, y)

    def slid() -> Value:
        margin = ops.zeros(taps.size - 1, x.dtype)
        reached = ops.narrow(ops.cat([margin, signal, margin]), 0, skipped, size + taps.size - 1)
        return value_of(ops.conv1d(reached[None, None], taps[None, None, ::-1]).reshape(size))

    def added() -> Value:
        return value_of(ops.narrow(_sum_of_shifts(signal, taps), 0, skipped, size))

    if not (x.dtype.is_inexact and isinstance(taps.size, int)):
        return wrap(added())
    # A tap that is not finite would make NaN of the margin's zeros.
    return wrap(p.branch(value_of(ops.all(ops.isfinite(taps))), lambda: [slid()], lambda: [added()])[0])


def _sum_of_shifts(signal: Any, taps: Any) -> Any:
    """Return the full convolution, as one pass over the signal for each tap."""

    def add(tap: Value, totals: Sequence[Value]) -> list[Value]:
        at = p.as_dim(tap)
        term = value_of(signal * wrap(p.slice_axis(value_of(taps), 0, at, 1)))
        return [p.write_slice(totals[0], term, starts=(at,), steps=(1,), accumulate=True)]

    empty = value_of(ops.zeros(signal.size + taps.size - 1, signal.dtype))
    return wrap(p.repeat(taps._type.shape[0], [empty], add)[0])


compiles("correlate")(lambda a, v, mode="valid": _convolve(a, ops.conj(operand(v))[::-1], mode, is_correlation=True))


@compiles("trace", methods="trace")
def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    x = operand(a)
    return ops.sum(cast(ops.diagonal(x, offset, axis1, axis2), np.ones(1, dtype_of(x)).sum().dtype), -1)


@compiles("einsum")
def _einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    require_supported(isinstance(subscripts, str))
    tensors = _numbers(*operands)
    result = cast(ops.einsum(subscripts, *tensors), dtype_of(tensors[0]))
    # Of one operand, NumPy may give a view.
    return snapshot_of(as_viewable(operands[0]), result) if len(operands) == 1 and result.ndim else result


def _require(holds: Any, message: str) -> None:
    p.require(value_of(ops.all(holds)), np.linalg.LinAlgError, message)


def _matrices(a: Any, *, is_square: bool = True) -> Any:
    x = inexact(a)
    require_supported(dtype_of(x) != np.float16)
    if x.ndim < 2:
        raise np.linalg.LinAlgError(f"{x.ndim}-dimensional array given. Array must be at least two-dimensional")
    if is_square:
        _require(operand(x.shape[-1] == x.shape[-2]), "Last 2 dimensions of the array must be square")
    return x


def _widened(x: Any) -> Any:
    return cast(x, complex if x.dtype.is_complex else float)


def _regular(x: Any) -> Any:
    """Return the matrices in float64, in which NumPy computes, checked as LAPACK does: no pivot is exactly zero."""
    wide = _widened(x)
    real = factorizations.as_blocks(wide, wide.dtype) if x.dtype.is_complex else wide
    _require(ops.diagonal(factorizations.lu_factor(real)[0], 0, -2, -1) != 0, "Singular matrix")
    return wide


@compiles("solve", within=np.linalg)
def _solve(a: Any, b: Any) -> Any:
    x, y = common(_matrices(a), inexact(b))
    solution = ops.matrix_solve(_regular(x), _widened(y[:, None] if y.ndim == 1 else y))
    return cast(solution[..., 0] if y.ndim == 1 else solution, dtype_of(x))


@compiles("inv", within=np.linalg)
def _inv(a: Any) -> Any:
    x = _matrices(a)
    return cast(ops.inverse(_regular(x)), dtype_of(x))


@compiles("cholesky", within=np.linalg)
def _cholesky(a: Any, *, upper: bool = False) -> Any:
    x = _matrices(a)
    factor = ops.cholesky(_widened(x), upper)
    is_positive = ops.all(ops.real(ops.diagonal(factor, 0, -2, -1)) > 0, -1)
    _require(is_positive | ops.any(ops.isnan(x), (-2, -1)), "Matrix is not positive definite")
    return cast(factor, dtype_of(x))


@compiles("matrix_power", within=np.linalg)
def _matrix_power(a: Any, n: int) -> Any:
    if n == 1 and type(a) is StagedArray and a.ndim > 1 and a.shape[-1] == a.shape[-2]:
        return a
    return ops.matrix_power(_inv(a) if n < 0 else operand(a), abs(n))


@compiles("qr", within=np.linalg)
def _qr(a: Any, mode: str = "reduced") -> Any:
    require_supported(mode in ("reduced", "complete", "r"))
    q, r = ops.qr(_matrices(a, is_square=False), "reduced" if mode == "r" else mode)
    return r if mode == "r" else _RESULTS.QRResult(q, r)


@compiles("eigh", within=np.linalg)
def _eigh(a: Any, UPLO: str = "L") -> Any:
    allow_other_choice()
    return _RESULTS.EighResult(*factorizations.eigh(_matrices(a), UPLO.upper() == "L"))


@compiles("svd", within=np.linalg)
def _svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    x = _matrices(a, is_square=False)
    _require(~ops.isnan(x), "SVD did not converge")
    if not compute_uv:
        return ops.svd(x, compute_uv=False)
    allow_other_choice()
    values, u, v = ops.svd(x, full_matrices)
    return _RESULTS.SVDResult(u, values, v.mH)


@compiles("lstsq", within=np.linalg)
def _lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    x, y = common(_matrices(a, is_square=False), inexact(b))
    wanted, (height, width) = dtype_of(x), x.shape
    x, y, epsilon = _widened(x), _widened(y), float(np.finfo(float).eps)
    tolerance = epsilon * ops.maximum(operand(height, float), width) if rcond is None else operand(rcond, float)
    tolerance = ops.where(tolerance < 0, epsilon, tolerance)
    solution, values = ops.pinv(x, rtol=tolerance) @ y, _svd(x, compute_uv=False)
    rank = ops.sum(values > tolerance * values[0])
    residuals = ops.sum(abs(y - x @ solution) ** 2, 0).ravel()
    # There are residuals only for a tall matrix of full rank.
    residuals = residuals[ops.broadcast_to((rank == width) & (height > width), residuals.shape)]
    real = wanted.type().real.dtype
    return cast(solution, wanted), cast(residuals, real), cast(rank, np.int32), cast(values, real)


@compiles("polyfit")
def _polyfit(x: Any, y: Any, deg: int) -> Any:
    points = inexact(x)
    powers = mnp.vander(cast(points, float), deg + 1)
    scale = ops.sqrt(ops.sum(powers * powers, 0))
    rcond = operand(points.shape[0], float) * float(np.finfo(dtype_of(points)).eps)
    return (_lstsq(powers / scale, y, rcond)[0].T / scale).T


@compiles("matrix_rank", within=np.linalg)
def _matrix_rank(A: Any, tol: Any = None) -> Any:
    x = operand(A)
    require_supported(x.ndim > 1)
    values = _svd(x, compute_uv=False)
    relative = ops.maximum(operand(x.shape[-2], float), x.shape[-1]) * float(np.finfo(dtype_of(values)).eps)
    return cast(ops.sum(values > (values[..., :1] * relative if tol is None else operand(tol)[..., None]), -1), np.intp)


@compiles("pinv", within=np.linalg)
def _pinv(a: Any, rcond: Any = None) -> Any:
    return ops.pinv(_matrices(a, is_square=False), rtol=operand(1e-15 if rcond is None else rcond, float))


@compiles("cond", within=np.linalg)
def _cond(x: Any) -> Any:
    values = _svd(x, compute_uv=False)
    return ops.where(values[..., 0] == 0, np.inf, values[..., 0] / values[..., -1])


compiles("norm", within=np.linalg)(
    lambda x, ord=None, axis=None, keepdims=False: ops.norm(inexact(x), ord, axis, keepdims)
)
compiles("det", within=np.linalg)(lambda a: ops.det(_matrices(a)))
compiles("slogdet", within=np.linalg)(lambda a: _RESULTS.SlogdetResult(*ops.slogdet(_matrices(a))))
compiles("svdvals", within=np.linalg)(lambda x: _svd(x, compute_uv=False))
compiles("eigvalsh", within=np.linalg)(lambda a, UPLO="L": factorizations.eigh(_matrices(a), UPLO.upper() == "L")[0])
