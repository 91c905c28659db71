"""Products of matrices, and their triangles."""

from __future__ import annotations

from typing import Any

from mscc import primitives as p
from mscc.ir import Value, product
from mscc.ops.arrays.layout import dims_of, permuted, rank, ravel, reshaped, swapaxes
from mscc.ops.math.complex_numbers import conj
from mscc.ops.math.elementwise import cast, where
from mscc.ops.math.reductions import sum_
from mscc.ops.operands import check_choice, read
from mscc.ops.registry import operator, operator_class
from mscc.tensors import arithmetic
from mscc.tensors.promotion import align
from mscc.tensors.shapes import as_axis, as_sizes, require_equal
from mscc.tensors.tensor import Tensor, as_tensor, wrap


@operator(aliases=["mm", "bmm"], method=True)
def matmul(input: Any, other: Any) -> Tensor:
    """Multiplies as NumPy's `@` does: a vector counts as one row or column, and the leading axes broadcast."""
    return arithmetic.matmul(input, other)


@operator_class("BatchMatMul", init=["transpose_a", "transpose_b"])
def batch_matmul(a: Any, b: Any, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    """Multiplies the matrices in the last two axes, either of which may be transposed first."""
    if min(rank(a), rank(b)) < 2:
        raise ValueError(f"expected matrices, but got tensors of ranks {rank(a)} and {rank(b)}")
    return matmul(swapaxes(a, -1, -2) if transpose_a else a, swapaxes(b, -1, -2) if transpose_b else b)


@operator_class("MatMul", init=["transpose_a", "transpose_b"])
def _matmul(a: Any, b: Any, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    """Multiplies two matrices, either of which may be transposed first."""
    if max(rank(a), rank(b)) > 2:
        raise ValueError(f"MatMul takes tensors of rank 2, not {rank(a)} and {rank(b)}; use BatchMatMul")
    return batch_matmul(a, b, transpose_a, transpose_b)


@operator("Dense")
def dense(input: Any, weight: Any, bias: Any = None) -> Tensor:
    """Returns `input @ weight.T + bias`."""
    result = matmul(input, as_tensor(weight).T)
    return result if bias is None else result + bias


def per_channel(vector: Any, like: Any) -> Tensor:
    """Returns a vector, shaped to meet axis 1 of `like`."""
    return reshaped(vector, (product(dims_of(vector)), *(1,) * (rank(like) - 2)))


@operator()
def bias_add(input: Any, bias: Any) -> Tensor:
    """Adds a vector along axis 1."""
    return as_tensor(input) + per_channel(bias, input)


@operator_class("BiasAdd", init=["data_format"])
def _bias_add(input: Any, bias: Any, data_format: str = "NCHW") -> Tensor:
    """Adds a vector along axis 1, or for "NHWC" along the last axis."""
    check_choice("data_format", data_format, "NCHW", "NCDHW", "NHWC")
    return as_tensor(input) + bias if data_format == "NHWC" else bias_add(input, bias)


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
    """Sums over the last axis of `input` and the last but one of `other`, as NumPy's `dot` does."""
    return tensor_dot(input, other, (-1, max(rank(other) - 2, 0)) if min(rank(input), rank(other)) else 0)


@operator()
def vdot(input: Any, other: Any) -> Tensor:
    """Returns the dot product of two flattened tensors, with `input` conjugated."""
    return dot(conj(ravel(input)), ravel(other))


@operator("Ger", aliases=["ger"], method=True)
def outer(input: Any, vec2: Any) -> Tensor:
    """Returns the product of every element of one vector with every element of another."""
    return tensor_dot(ravel(input), ravel(vec2), 0)


@operator(method=True)
def inner(input: Any, other: Any) -> Tensor:
    """Sums products over the last axis of both. A tensor of rank 0 only scales the other."""
    return tensor_dot(input, other, (-1, -1) if min(rank(input), rank(other)) else 0)


@operator(method=True)
def mv(mat: Any, vec: Any) -> Tensor:
    """Multiplies a matrix by a vector."""
    if (rank(mat), rank(vec)) != (2, 1):
        raise ValueError(f"expected a matrix and a vector, not tensors of ranks {rank(mat)} and {rank(vec)}")
    return matmul(mat, vec)


@operator()
def vecdot(x: Any, y: Any, *, axis: int = -1) -> Tensor:
    """Returns the dot products of the vectors along an axis, with `x` conjugated."""
    products = conj(x) * y
    return cast(sum_(products, axis), products.dtype)


@operator()
def batch_dot(x1: Any, x2: Any, axes: Any = None) -> Tensor:
    """Returns `tensor_dot` over one pair of axes, for each example along the first axis."""
    a, b = read(x1), read(x2)
    given = (a.rank - 1, max(b.rank - 2, 1)) if axes is None else (as_sizes(axes) * 2)[:2]
    left, right = as_axis(given[0], a.rank), as_axis(given[1], b.rank)
    if 0 in (left, right):
        raise ValueError("the first axis is the batch, and cannot be summed over")
    require_equal(a.shape[0], b.shape[0], "shapes ", a.shape, " and ", b.shape, " differ in their batch")
    a, b = p.move_axis(a, left, a.rank - 1), p.move_axis(b, right, 1)
    rows = reshaped(wrap(a), (a.shape[0], product(a.shape[1:-1]), a.shape[-1]))
    result = matmul(rows, reshaped(wrap(b), (*b.shape[:2], product(b.shape[2:]))))
    return reshaped(result, (a.shape[0], *((*a.shape[1:-1], *b.shape[2:]) or (1,))))


@operator()
def kron(input: Any, other: Any) -> Tensor:
    """Returns the Kronecker product: a block of `other`, scaled, for each element of `input`."""
    a, b = dims_of(input), dims_of(other)
    pairs = list(zip((1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b, strict=True))
    outside = reshaped(input, tuple(dim for size, _ in pairs for dim in (size, 1)))
    inside = reshaped(other, tuple(dim for _, size in pairs for dim in (1, size)))
    return reshaped(outside * inside, tuple(product(pair) for pair in pairs))


@operator("Cross", init=["dim"], method=True)
def cross(input: Any, other: Any, dim: int | None = None) -> Tensor:
    """Returns the cross products of the vectors along `dim`: by default, the first axis of size 3."""
    a, b = align(input, other)
    axis = as_axis(dim, a.rank) if dim is not None else (*a.shape, 3).index(3) % max(a.rank, 1)
    for size in a.shape[:axis] if dim is None else ():
        is_other = p.not_equal(p.dim_value(size), p.dim_value(3))
        p.require(is_other, ValueError, "a size that is known only at run time is 3 too; give the axis as `dim`")
    require_equal(a.shape[axis] if a.rank else 1, 3, "a cross product needs an axis of size 3, not shape ", a.shape)

    def turned(x: Value, by: int) -> Value:
        return p.concat(p.slice_axis(x, axis, by, 3 - by), p.slice_axis(x, axis, 0, by), axis=axis)

    return wrap(p.subtract(p.multiply(turned(a, 1), turned(b, 2)), p.multiply(turned(a, 2), turned(b, 1))))


def _weighted_sum(input: Any, beta: Any, result: Tensor, alpha: Any) -> Tensor:
    """With no weight, not even a NaN of the input counts."""
    scaled: Tensor = result * alpha
    return scaled if isinstance(beta, int | float) and beta == 0 else scaled + as_tensor(input) * beta


@operator(method=True)
def addmm(input: Any, mat1: Any, mat2: Any, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """Returns `beta * input + alpha * (mat1 @ mat2)`."""
    return _weighted_sum(input, beta, matmul(mat1, mat2), alpha)


@operator(method=True)
def addmv(input: Any, mat: Any, vec: Any, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """Returns `beta * input + alpha * (mat @ vec)`."""
    return _weighted_sum(input, beta, mv(mat, vec), alpha)


@operator(method=True)
def addr(input: Any, vec1: Any, vec2: Any, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """Returns `beta * input + alpha * outer(vec1, vec2)`."""
    return _weighted_sum(input, beta, outer(vec1, vec2), alpha)


@operator(method=True)
def baddbmm(input: Any, batch1: Any, batch2: Any, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """Returns `beta * input + alpha * (batch1 @ batch2)`, for batches of matrices."""
    return _weighted_sum(input, beta, batch_matmul(batch1, batch2), alpha)


@operator(method=True)
def addbmm(input: Any, batch1: Any, batch2: Any, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """Returns `beta * input + alpha * (batch1 @ batch2).sum(0)`."""
    return _weighted_sum(input, beta, tensor_dot(batch1, batch2, ((0, 2), (0, 1))), alpha)


def _above_diagonal(input: Any) -> Tensor:
    """Returns, for each element of a matrix, its column less its row."""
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
