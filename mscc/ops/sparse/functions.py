"""The operators that take sparse tensors, or the tensors that make one."""

from __future__ import annotations

import itertools
from dataclasses import replace
from functools import reduce
from typing import Any, TypeVar

import mscc.ops.math.formulas
import mscc.ops.neural.activations  # noqa: F401 - the unary operators below are made of these modules' own
from mscc import primitives as p
from mscc.ir import TensorType, Value
from mscc.ir.dtypes import float32, int64
from mscc.ops.operands import read
from mscc.ops.registry import EXPORTS, operator, operator_class, tensor_method
from mscc.ops.sparse.entries import (
    Entries,
    index_vector,
    require_fits,
    require_in_range,
    require_row_starts,
    require_same_shape,
    stacked,
)
from mscc.ops.sparse.tensors import COOTensor, CSRTensor
from mscc.tensors.promotion import is_number, promote_types
from mscc.tensors.shapes import as_axis, as_shape, as_size, larger, require_equal, smaller
from mscc.tensors.tensor import Tensor, as_dtype, number_of_dim, wrap

M = TypeVar("M", CSRTensor, COOTensor)

# Each of these operators `f` has a `csr_f` and a `coo_f`.
UNARY = """abs acos acosh asin asinh atan atanh ceil cos cosh exp expm1 floor inv isfinite isinf isnan log log1p neg
    relu relu6 round sigmoid sin sinh softsign sqrt square tan tanh""".split()


def _given(kind: type[M], operand: Any) -> M:
    if not isinstance(operand, kind):
        raise TypeError(f"expected a {kind.__name__}, not {type(operand).__name__}")
    return operand


def _matrix(dense: Any) -> Value:
    if (matrix := read(dense)).rank != 2:
        raise ValueError(f"expected a dense matrix, not a tensor of rank {matrix.rank}")
    return matrix


def _on_values(prefix: str, kind: type[M], name: str) -> None:
    def apply(x: Any) -> Any:
        return _given(kind, x)._with_values(EXPORTS[name](x.values))

    apply.__name__ = f"{prefix}_{name}"
    apply.__doc__ = f"Applies `{name}` to the values that a {kind.__name__} stores. Its other elements stay zero."
    operator()(apply)


for _name in UNARY:
    _on_values("csr", CSRTensor, _name)
    _on_values("coo", COOTensor, _name)


@operator()
def dense_to_sparse_coo(tensor: Any) -> COOTensor:
    """Returns the elements of a matrix that are not zero, in row-major order, as a COOTensor with int32 indices."""
    return COOTensor._of_entries(Entries.of_dense(read(tensor)))


@operator()
def dense_to_sparse_csr(tensor: Any) -> CSRTensor:
    """Returns the elements of a matrix that are not zero as a CSRTensor with int32 indices."""
    matrix: CSRTensor = CSRTensor._of_ordered(Entries.of_dense(read(tensor)))
    return matrix


tensor_method("to_coo")(dense_to_sparse_coo)
tensor_method("to_csr")(dense_to_sparse_csr)


@operator()
def csr_to_coo(tensor: Any) -> COOTensor:
    """Returns a CSRTensor's entries, in the same order, as a COOTensor."""
    return _given(CSRTensor, tensor).to_coo()


@operator()
def csr_to_dense(csr_tensor: Any) -> Tensor:
    """Returns the dense form of a CSRTensor."""
    return _given(CSRTensor, csr_tensor).to_dense()


@operator()
def csr_mv(csr_tensor: Any, dense: Any) -> Tensor:
    """Multiplies a CSRTensor by a dense column of shape `[n, 1]`, or by a vector."""
    return _given(CSRTensor, csr_tensor).mv(dense)


@operator()
def csr_mm(
    a: Any, b: Any, trans_a: bool = False, trans_b: bool = False, adjoint_a: bool = False, adjoint_b: bool = False
) -> Any:
    """Multiplies a CSRTensor by another, or by a dense matrix. Either may be transposed first."""
    if (trans_a and adjoint_a) or (trans_b and adjoint_b):
        raise ValueError("csr_mm takes the transpose of an operand or its adjoint, but not both")

    def entries(x: Any, transposes: bool, is_adjoint: bool) -> Entries:
        own = _given(CSRTensor, x)._entries()
        return own.adjoint() if is_adjoint else own.transposed() if transposes else own

    left = entries(a, trans_a, adjoint_a)
    if isinstance(b, CSRTensor):
        return CSRTensor._of_ordered(left.times_sparse(entries(b, trans_b, adjoint_b)))
    right = p.conjugate(_matrix(b)) if adjoint_b else _matrix(b)
    return wrap(left.times_dense(p.swap_last(right) if trans_b or adjoint_b else right))


@operator()
def csr_mul(x: Any, y: Any) -> CSRTensor:
    """Multiplies each entry of a CSRTensor by a number, or by its element of a dense tensor, which is broadcast."""
    product: CSRTensor = _given(CSRTensor, x) * y
    return product


@operator()
def csr_div(x: Any, y: Any) -> Any:
    """Divides as `csr_mul` multiplies. For a `y` of one element it returns only the values, as MindSpore's does."""
    quotient = _given(CSRTensor, x) / y
    return quotient.values if is_number(y) or (read(y).type.size == 1 and y.ndim <= 2) else quotient


@operator()
def csr_add(a: Any, b: Any, alpha: Any, beta: Any) -> CSRTensor:
    """Returns `alpha * a + beta * b` for two CSRTensors, coalesced."""
    return _given(CSRTensor, a).add(b, alpha, beta)


@operator()
def csr_reduce_sum(csr_tensor: Any, axis: int) -> Tensor:
    """Returns the dense sum of a CSRTensor along an axis, which stays with size 1."""
    return _given(CSRTensor, csr_tensor).sum(axis)


@operator()
def csr_softmax(logits: Any, dtype: Any) -> CSRTensor:
    """Returns the softmax of the entries in each row of a CSRTensor, in `dtype`. Its other elements take no part."""
    if not (dtype := as_dtype(dtype)).is_float:
        raise TypeError(f"a softmax has floats, not {dtype.name}")
    entries = _given(CSRTensor, logits)._entries().astype(promote_types(dtype, float32))
    return _given(CSRTensor, logits)._with_values(wrap(p.cast(entries.softmax(), dtype=dtype)))


@operator()
def csr_gather(indptr: Any, indices: Any, dense: Any, dense_shape: Any) -> Tensor:
    """Returns the elements of `dense` at the entries of a CSRTensor that has this structure and shape."""
    table, shape = read(dense), as_shape(dense_shape)
    values = wrap(p.zeros(table.type.with_shape((*read(indices).shape[:1], *shape[2:]))))
    return wrap(CSRTensor(indptr, indices, values, tuple(map(number_of_dim, shape)))._entries().sample(table))


@operator()
def csr2coo(indptr: Any, nnz: Any) -> Tensor:
    """Returns the row of each of the `nnz` entries that `indptr` describes."""
    starts, count = index_vector(read(indptr), "indptr"), as_size(nnz)
    require_row_starts(starts, count)
    return wrap(p.entry_rows(starts, p.zeros(starts.type.with_shape((count,)))))


@operator()
def coo2csr(row_indices: Any, height: Any) -> Tensor:
    """Returns the `indptr` of entries that lie in these of `height` rows."""
    rows, size = index_vector(read(row_indices), "row_indices"), as_size(height)
    require_in_range(rows, size)
    require_fits(rows.shape[0], rows.dtype)
    return wrap(p.cast(p.row_starts(rows, size=size), dtype=rows.dtype))


@operator()
def coo_add(x1: Any, x2: Any, thresh: Any) -> COOTensor:
    """Adds two COOTensors. Where both have an entry, a sum whose magnitude is below `thresh` is left out."""
    return _given(COOTensor, x1).add(x2, thresh)


@operator()
def coo_concat(sp_input: Any, concat_dim: int = 0) -> COOTensor:
    """Joins two or more COOTensors along an axis. The result's entries are in row-major order."""
    parts = [(COOTensor(*x) if isinstance(x, tuple) else _given(COOTensor, x))._entries() for x in sp_input]
    if len(parts) < 2:
        raise ValueError(f"coo_concat joins two or more tensors, not {len(parts)}")
    axis, first = as_axis(concat_dim, 2), parts[0].shape
    *offsets, total = itertools.accumulate((part.shape[axis] for part in parts), initial=0)
    for part in parts:
        message = ("cannot join shapes ", first, " and ", part.shape, f" along axis {axis}")
        require_equal(first[1 - axis], part.shape[1 - axis], *message)
        require_fits(total, part.coordinates[axis].dtype)
    moved = [part.moved(axis, offset) for part, offset in zip(parts, offsets, strict=True)]
    joined = Entries.joined(moved, (*first[:axis], total, *first[axis + 1 :]))
    return COOTensor._of_entries(joined.taken(joined.order()))


def _entries(indices: Any, values: Any, shape: Any) -> Entries:
    return Entries.checked(read(indices), read(values), as_shape(shape))


@operator("Coalesce")
def coalesce(x_indices: Any, x_values: Any, x_shape: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Sorts entries, each of which is a column of `x_indices`, and sums those at one place. The shape comes third."""
    table = index_vector(read(x_indices), "x_indices", 2)
    entries = _entries(wrap(p.swap_last(table)), x_values, x_shape).coalesced()
    return wrap(stacked(entries.coordinates, 0)), wrap(entries.values), Tensor(x_shape)


@operator_class("SparseToDense")
def sparse_to_dense(indices: Any, values: Any, sparse_shape: Any) -> Tensor:
    """Returns zeros with the values stored at the rows of `indices`. Of two at one place, the last wins."""
    entries = _entries(indices, values, sparse_shape)
    zeros = p.zeros(TensorType(entries.values.dtype, entries.shape))
    return wrap(p.scatter(zeros, entries.values, *entries.positions, accumulate=False))


@operator_class("SparseTensorDenseAdd")
def _sparse_dense_add(x1_indices: Any, x1_values: Any, x1_shape: Any, x2: Any) -> Tensor:
    """Returns the dense `x2` with the values added at the rows of `x1_indices`."""
    return wrap(_entries(x1_indices, x1_values, x1_shape).added_to(read(x2)))


@operator_class("SparseTensorDenseMatmul", init=["adjoint_st", "adjoint_dt"])
def sparse_dense_matmul(
    indices: Any, values: Any, sparse_shape: Any, dense: Any, adjoint_st: bool = False, adjoint_dt: bool = False
) -> Tensor:
    """Multiplies a matrix in coordinate form by a dense one. Either may be replaced by its adjoint first."""
    entries, matrix = _entries(indices, values, sparse_shape), _matrix(dense)
    right = p.swap_last(p.conjugate(matrix)) if adjoint_dt else matrix
    return wrap((entries.adjoint() if adjoint_st else entries).times_dense(right))


@operator_class("SparseSlice")
def _sparse_slice(indices: Any, values: Any, shape: Any, start: Any, size: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the indices, values and shape of a window of a sparse tensor. The window ends where the tensor does."""
    entries, starts, sizes = _entries(indices, values, shape), as_shape(start), as_shape(size)
    require_same_shape((len(starts), len(sizes)), (len(entries.shape),) * 2)
    entries = replace(entries, coordinates=tuple(entries.positions))
    for axis, offset in enumerate(starts):
        entries = entries.moved(axis, -offset)
    window = [larger(smaller(n, whole - at), 0) for n, whole, at in zip(sizes, entries.shape, starts, strict=True)]
    inside = ((wrap(x) >= 0) & (wrap(x) < number_of_dim(n)) for x, n in zip(entries.coordinates, window, strict=True))
    kept = entries.where(reduce(p.logical_and, map(read, inside)))
    return wrap(stacked(kept.coordinates, 1)), wrap(kept.values), Tensor(list(map(number_of_dim, window)), int64)
