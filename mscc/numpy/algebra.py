"""NumPy's products, polynomials and interpolation."""

from __future__ import annotations

from functools import reduce
from typing import Any

from mscc import ops
from mscc.numpy.arrays import asarray, offer
from mscc.ops.arrays.creation import arange, zeros, zeros_like
from mscc.ops.arrays.joining import atleast_1d, cat, stack
from mscc.ops.arrays.layout import moveaxis
from mscc.ops.arrays.searching import searchsorted
from mscc.ops.linalg import diagonals
from mscc.ops.math.elementwise import cast, clamp, equal, isnan, where
from mscc.ops.operands import check_choice, floats
from mscc.tensors.tensor import Tensor


@offer(arrays=2)
def dot(a: Any, b: Any) -> Any:
    """Sums over the last axis of `a` and the last but one of `b`. A number only scales."""
    return ops.dot(a, b) if a.ndim and b.ndim else a * b


@offer(arrays=0)
def multi_dot(arrays: Any) -> Any:
    """Returns the product of matrices, from the left."""
    return reduce(dot, arrays)


@offer(arrays=2)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    """Sums products over pairs of axes: two lists of them, or the last `axes` of one and the first of the other."""
    return ops.tensor_dot(a, b, axes)


@offer(arrays=2)
def inner(a: Any, b: Any) -> Any:
    """Sums products over the last axis of each."""
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@offer(arrays=2)
def outer(a: Any, b: Any) -> Any:
    """Returns the product of every element of one tensor with every element of another, as a matrix."""
    return ops.outer(a, b)


@offer(arrays=2)
def kron(a: Any, b: Any) -> Any:
    """Returns the Kronecker product."""
    return ops.kron(a, b)


@offer(arrays=2)
def cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Any:
    """Returns the cross product of vectors of three elements, or of two with a third of zero."""
    axes = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    first, second = (list(moveaxis(x, along, 0)) for x, along in zip((a, b), axes, strict=False))
    if not {len(first), len(second)} <= {2, 3}:
        raise ValueError(f"a cross product takes vectors of 2 or 3 elements, not {len(first)} and {len(second)}")
    x, y = [*first, zeros_like(first[0])][:3], [*second, zeros_like(second[0])][:3]
    parts = [x[i] * y[j] - x[j] * y[i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return parts[2] if len(first) == len(second) == 2 else stack(parts, axes[2])


@offer()
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Tensor:
    """Returns the sum of a diagonal."""
    return diagonals.diagonal_sum(a, offset, axis1, axis2, dtype)


@offer()
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """Returns a vector's norm along one axis, or a matrix's over two."""
    return ops.norm(x, ord, axis, keepdims)


@offer()
def matrix_power(a: Any, n: int) -> Any:
    """Returns a square matrix to an integer power."""
    return ops.matrix_power(a, n)


@offer()
def vander(x: Any, N: Any = None, increasing: bool = False) -> Tensor:
    """Returns a column for each of a vector's first `N` powers."""
    return cast(diagonals.vander(x, N, increasing), x.dtype)


@offer(arrays=2)
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    """Returns the convolution of two vectors: all of it, the middle of the longer one's size, or where they fully
    overlap.
    """
    check_choice("mode", mode, "full", "same", "valid")
    long, short = sorted(atleast_1d([a, v]), key=len, reverse=True)
    if long.ndim > 1 or short.ndim > 1 or not len(short):
        raise ValueError("convolve takes two vectors that are not empty")
    margin = zeros(len(short) - 1, long.dtype)
    skipped = {"full": 0, "same": len(margin) // 2, "valid": len(margin)}[mode]
    size = len(long) + {"full": 1, "same": 0, "valid": -1}[mode] * len(margin)
    return cat([margin, long, margin])[arange(skipped, skipped + size)[:, None] + arange(len(short))] @ short[::-1]


@offer(arrays=2)
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    """Returns `convolve`, without reversing `v`, and with its conjugate."""
    x, y = atleast_1d([a, ops.conj(v)])
    return convolve(x, y[::-1], mode) if len(x) >= len(y) else convolve(y, x[::-1], mode)[::-1]


@offer(arrays=3)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Tensor:
    """Interpolates linearly between the points `(xp, fp)`, whose `xp` rise. Beyond them, it is `left` or `right`."""
    if xp.ndim != 1:
        raise ValueError(f"xp must be a vector, not a tensor of rank {xp.ndim}")
    points, heights = stack([floats(xp), floats(fp)]).unstack(0, 2)
    after = searchsorted(points, x, right=True)
    low, high = (clamp(index, 0, xp.shape[0] - 1) for index in (after - 1, after))
    is_end = equal(low, high)
    share = where(is_end, 0, x - points[low]) / where(is_end, 1, points[high] - points[low])
    result = where(isnan(x), x, heights[low] + share * (heights[high] - heights[low]))
    result = result if left is None else where(x < points[0], left, result)
    return result if right is None else where(x > points[-1], right, result)


@offer(arrays=2)
def polyval(p: Any, x: Any) -> Any:
    """Returns the polynomial with these coefficients, the highest power's first, at `x`."""
    return reduce(lambda total, coefficient: total * x + coefficient, p, zeros(x.shape, x.dtype))


@offer(arrays=2)
def polyadd(a1: Any, a2: Any) -> Any:
    """Returns the sum of two polynomials."""
    long, short = sorted(atleast_1d([a1, a2]), key=len, reverse=True)
    return long + cat([zeros(len(long) - len(short), short.dtype), short])


@offer(arrays=2)
def polysub(a1: Any, a2: Any) -> Any:
    """Returns the difference of two polynomials."""
    return polyadd(a1, -a2)


@offer(arrays=2)
def polymul(a1: Any, a2: Any) -> Any:
    """Returns the product of two polynomials."""
    return convolve(a1, a2)


@offer()
def polyder(p: Any, m: int = 1) -> Any:
    """Returns the `m`-th derivative of a polynomial."""
    for _ in range(m):
        p = p[:-1] * arange(p.shape[0] - 1, 0, -1, dtype=p.dtype)
    return p


@offer()
def polyint(p: Any, m: int = 1, k: Any = None) -> Any:
    """Returns the `m`-th integral of a polynomial, with the constants `k`."""
    result = floats(p)
    for constant in asarray(0 if k is None else k, result.dtype).broadcast_to((m,)):
        result = cat([result / arange(result.shape[0], 0, -1), constant[None]])
    return result
