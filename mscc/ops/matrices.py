"""Products of matrices, norms, and the parts of a matrix."""

from __future__ import annotations

import math
from operator import index
from typing import Any

from mscc import primitives as p
from mscc.frontend import arithmetic
from mscc.frontend.shapes import as_axis, as_sizes, require_equal
from mscc.frontend.tensor import Tensor, as_tensor, wrap
from mscc.ir import product
from mscc.ir.dtypes import int64
from mscc.ops.elementwise import cast, equal, maximum, not_equal, sqrt, square, where
from mscc.ops.joining import cat
from mscc.ops.layout import dims_of, permuted, rank, ravel, reshaped, swapaxes
from mscc.ops.operands import check_choice, floats
from mscc.ops.reductions import amax, amin, argmax, sum_
from mscc.ops.registry import operator, operator_class


@operator(aliases=["mm", "bmm"], method=True)
def matmul(input: Any, other: Any) -> Tensor:
    """NumPy's `@`: a vector counts as one row or column, and the leading axes broadcast."""
    return arithmetic.matmul(input, other)


@operator_class("BatchMatMul", init=["transpose_a", "transpose_b"])
def batch_matmul(a: Any, b: Any, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    """Products of matrices in the last two axes, either of which may be transposed first."""
    if min(rank(a), rank(b)) < 2:
        raise ValueError(f"expected matrices, but got tensors of ranks {rank(a)} and {rank(b)}")
    return matmul(swapaxes(a, -1, -2) if transpose_a else a, swapaxes(b, -1, -2) if transpose_b else b)


@operator_class("MatMul", init=["transpose_a", "transpose_b"])
def _matmul(a: Any, b: Any, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    """The product of two matrices, either of which may be transposed first."""
    if max(rank(a), rank(b)) > 2:
        raise ValueError(f"MatMul takes tensors of rank 2, not {rank(a)} and {rank(b)}; use BatchMatMul")
    return batch_matmul(a, b, transpose_a, transpose_b)


@operator("Dense")
def dense(input: Any, weight: Any, bias: Any = None) -> Tensor:
    """`input @ weight.T + bias`."""
    result = matmul(input, as_tensor(weight).T)
    return result if bias is None else result + bias


def per_channel(vector: Any, like: Any) -> Tensor:
    """A vector, shaped to meet axis 1 of `like`."""
    return reshaped(vector, (product(dims_of(vector)), *(1,) * (rank(like) - 2)))


@operator("BiasAdd")
def bias_add(input: Any, bias: Any) -> Tensor:
    """Adds a vector along axis 1."""
    return as_tensor(input) + per_channel(bias, input)


@operator(aliases=["tensordot"])
def tensor_dot(x1: Any, x2: Any, axes: Any = 2) -> Tensor:
    """Sums products over pairs of axes: two lists of them, or the last `axes` of one and the first of the other."""
    a, b = dims_of(x1), dims_of(x2)
    given = (range(len(a) - axes, len(a)), range(axes)) if isinstance(axes, int) else map(as_sizes, axes)
    left, right = ([as_axis(axis, len(dims)) for axis in each] for each, dims in zip(given, (a, b), strict=True))
    for i, j in zip(left, right, strict=True):
        require_equal(a[i], b[j], f"axis {i} of shape ", a, f" does not match axis {j} of shape ", b)
    rows, cols = [i for i in range(len(a)) if i not in left], [j for j in range(len(b)) if j not in right]
    inner = product(a[i] for i in left)
    first = reshaped(permuted(x1, (*rows, *left)), (product(a[i] for i in rows), inner))
    second = reshaped(permuted(x2, (*right, *cols)), (inner, product(b[j] for j in cols)))
    return reshaped(matmul(first, second), (*(a[i] for i in rows), *(b[j] for j in cols)))


@operator(method=True)
def dot(input: Any, other: Any) -> Tensor:
    """NumPy's `dot`: sums over the last axis of `input` and the last but one of `other`."""
    return tensor_dot(input, other, (-1, max(rank(other) - 2, 0)))


@operator(method=True)
def outer(input: Any, vec2: Any) -> Tensor:
    """The product of every element of one vector with every element of another."""
    return tensor_dot(ravel(input), ravel(vec2), 0)


@operator("MatrixSolve", init=["adjoint"])
def matrix_solve(matrix: Any, rhs: Any, adjoint: bool = False) -> Tensor:
    """Solves `matrix @ x == rhs` by elimination with partial pivoting, unrolled over the matrix's fixed size."""
    a, shape = floats(swapaxes(matrix, -1, -2) if adjoint else matrix), dims_of(matrix)
    require_equal(shape[-2] if len(shape) > 1 else -1, shape[-1], "expected square matrices, not shape ", shape)
    size = index(a.shape[-1])
    system, rows = cat([a, rhs], -1), wrap(p.iota(size=size, dtype=int64))[:, None]
    for step in range(size):
        best = argmax(where(rows >= step, abs(system[..., step : step + 1]), -1), -2, True)
        pivot_row = sum_(where(equal(rows, best), system, 0), -2, True)
        pivot_row = pivot_row / pivot_row[..., step : step + 1]
        system = where(equal(rows, best), system[..., step : step + 1, :], system)
        system = where(equal(rows, step), pivot_row, system - system[..., step : step + 1] * pivot_row)
    return system[..., size:]


def vector_norm(input: Any, order: float, axis: Any, keepdims: bool = False) -> Tensor:
    """The `order`-norm over the axes. At a vector of zeros, its gradient is zero."""
    x = floats(input)
    if math.isinf(order):
        return (amax if order > 0 else amin)(abs(x), axis, keepdims)
    if order in (0, 1):
        return sum_(abs(x) if order else cast(not_equal(x, 0), x.dtype), axis, keepdims)
    total = sum_(square(x) if order == 2 else abs(x) ** order, axis, keepdims)
    is_zero = equal(total, 0)
    return where(is_zero, 0 if order > 0 else math.inf, where(is_zero, 1, total) ** (1 / order))


@operator(method=True)
def norm(input: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    """A vector's norm along one axis, or a matrix's over two; by default the root of the sum of squares."""
    axes = list(range(rank(input))) if axis is None else as_sizes(axis)
    if ord is None or ord == "fro" or len(axes) == 1:
        return vector_norm(input, 2 if ord is None or ord == "fro" else ord, axis, keepdims)
    if len(axes) != 2:
        raise ValueError(f"a norm of order {ord} is taken over one axis or two, not {len(axes)}")
    check_choice("a matrix norm's order", ord, "fro", 1, -1, math.inf, -math.inf)
    sums = sum_(abs(floats(input)), axes[math.isinf(ord)], True)
    return (amax if ord > 0 else amin)(sums, axes, keepdims)


@operator_class("L2Normalize", init=["axis", "epsilon"])
def _l2_normalize(input: Any, axis: Any = 0, epsilon: float = 1e-4) -> Tensor:
    """`x / sqrt(max(sum(x * x), epsilon))` along an axis."""
    return floats(input) * (1 / sqrt(maximum(sum_(square(input), axis, True), epsilon)))


@operator("Cdist", init=["p"])
def cdist(x1: Any, x2: Any, p: float = 2.0) -> Tensor:
    """The p-norm distance from each row of `x1` to each row of `x2`."""
    return vector_norm(as_tensor(x1)[..., :, None, :] - as_tensor(x2)[..., None, :, :], p, -1)


@operator("Renorm", init=["p", "dim", "maxnorm"], method=True)
def renorm(input: Any, p: float, dim: int, maxnorm: float) -> Tensor:
    """Scales down each slice along `dim` whose p-norm is above `maxnorm`."""
    x = floats(input)
    others = [axis for axis in range(x.ndim) if axis != as_axis(dim, x.ndim)]
    length = vector_norm(x, p, others, True) if others else abs(x)
    return x * where(length > maxnorm, maxnorm / (length + 1e-7), 1)


def _above_diagonal(input: Any) -> Tensor:
    """For each element of a matrix, its column less its row."""
    shape = dims_of(input)[-2:]
    if len(shape) < 2:
        raise ValueError(f"expected matrices, but got a tensor of rank {len(shape)}")
    return wrap(p.subtract(p.positions(shape, 1), p.positions(shape, 0)))


@operator("Tril", init=["diagonal"], method=True)
def tril(input: Any, diagonal: Any = 0) -> Tensor:
    """Zeroes what lies above a diagonal."""
    return where(_above_diagonal(input) <= diagonal, input, False)


@operator("Triu", init=["diagonal"], method=True)
def triu(input: Any, diagonal: Any = 0) -> Tensor:
    """Zeroes what lies below a diagonal."""
    return where(_above_diagonal(input) >= diagonal, input, False)


@operator("MatrixBandPart")
def matrix_band_part(input: Any, lower: Any, upper: Any) -> Tensor:
    """Keeps so many diagonals below and above the main one. A negative number keeps them all."""
    offset, below, above = _above_diagonal(input), as_tensor(lower), as_tensor(upper)
    return where(((below < 0) | (-offset <= below)) & ((above < 0) | (offset <= above)), input, False)
