"""Defines the products of a sparse matrix with dense ones, and the routines that convert between its forms.

Each product is bilinear in its first two operands, and the three are each other's derivatives. The other two operands
are the matrix's structure, as int32 or int64, which must be valid. Entries may be in any order, and repeated ones add.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import Attrs, Dim, Op, Shape, TensorType, Value
from mscc.ir.dtypes import NUMBERS, Array, float32, int32, int64
from mscc.primitives.base import Derivatives
from mscc.primitives.numerics import computable
from mscc.primitives.routines import CpuRoutine, Routine

# NumPy holds no more terms than this at once, unless one column of the dense matrix has more.
_MAX_TERMS = 1 << 22


def _check_indices(*vectors: TensorType) -> None:
    if any(each.dtype not in (int32, int64) or each.rank != 1 for each in vectors):
        raise TypeError(f"indices are vectors of int32 or int64, not {', '.join(map(str, vectors))}")


def _check_product(name: str, dense: TensorType, *pairs: tuple[Any, Any]) -> None:
    if dense.dtype not in NUMBERS:
        raise TypeError(f"a sparse product is not defined for {dense.dtype.name} tensors")
    if dense.rank != 2 or any(given != expected for given, expected in pairs):
        raise TypeError(f"the operands of {name} do not fit: {dense}, {', '.join(str(given) for given, _ in pairs)}")


def _strips(count: int, width: int) -> Iterator[slice]:
    step = max(_MAX_TERMS // max(count, 1), 1)
    return (slice(start, start + step) for start in range(0, width, step))


def _merged(x: Value) -> Value:
    """Emits the examples one after another, along their own first axis."""
    return p.reshape(x, shape=(x.shape[0] * x.shape[1], *x.shape[2:]))


def _along_diagonal(indices: Value, size: Dim) -> Value:
    """Emits the indices of a block-diagonal matrix, in which each example's are `size` further on."""
    offsets = p.multiply(p.positions(indices.shape, 0), p.broadcast_to(p.dim_value(size), indices.shape))
    return _merged(p.add(p.cast(indices, dtype=int64), offsets))


class _SparseRoutine(Routine):
    header, gpu_header = "core/sparse", "cuda/sparse"
    allocates = False


class _Product(_SparseRoutine):
    cpu_header = "cpu/sparse"
    trusts_indices = True

    def differentiable_operands(self, op: Op) -> Sequence[Value]:
        return op.operands[:2]

    def simplify(self, *operands: Value, **attrs: Any) -> Value | None:
        dtype = operands[0].dtype
        if dtype.itemsize >= 4:
            return None
        wide = (p.cast(x, dtype=float32 if dtype.is_float else int32) for x in operands[:2])
        return p.cast(self(*wide, *operands[2:], **attrs), dtype=dtype)

    def jvp(self, op: Op, tangents: Derivatives) -> Value:
        varied = ((*op.operands[:at], x, *op.operands[at + 1 :]) for at, x in enumerate(tangents) if x is not None)
        return reduce(p.add, (self(*operands, **op.attrs) for operands in varied))


class _TimesDense(_Product):
    """Multiplies the sparse matrix, whose values are the first operand, by the second."""

    def batch_some(self, size: Dim, operands: Sequence[Value], mapped: Sequence[bool], attrs: Attrs) -> Value:
        if list(mapped) != [False, True, False, False]:
            return super().batch_some(size, operands, mapped, attrs)
        # Examples that share the sparse matrix are more columns of one dense matrix.
        (values, dense, *structure), (_, depth, width) = operands, operands[1].shape
        wide = self(values, p.reshape(p.move_axis(dense, 0, 1), shape=(depth, size * width)), *structure, **attrs)
        return p.move_axis(p.reshape(wide, shape=(wide.shape[0], size, width)), 1, 0)


class CsrProduct(_TimesDense):
    """SpMV and SpMM: row `i` sums `values[j] * dense[indices[j]]` over `indptr[i] <= j < indptr[i + 1]`."""

    def infer(self, values: TensorType, dense: TensorType, indptr: TensorType, indices: TensorType) -> TensorType:
        _check_indices(indptr, indices)
        _check_product(self.name, dense, (values, indices.with_dtype(dense.dtype)))
        return dense.with_shape((indptr.shape[0] - 1, dense.shape[1]))

    def evaluate(self, values: Array, dense: Array, indptr: Array, indices: Array) -> Array:
        factors, used = computable(values)[:, None], np.flatnonzero(np.diff(indptr))
        result = np.zeros((len(indptr) - 1, dense.shape[1]), factors.dtype)
        for strip in _strips(len(values), dense.shape[1]) if len(used) else ():
            terms = computable(dense[:, strip]).take(indices, 0)
            terms *= factors
            result[used, strip] += np.add.reduceat(terms, indptr[used], 0, result.dtype)
        return result.astype(values.dtype, copy=False)

    def vjp(self, op: Op, cotangent: Value, position: int) -> Value:
        values, dense, indptr, indices = op.operands
        rows = entry_rows(indptr, indices)
        if position == 0:
            return sampled_product(cotangent, dense, rows, indices)
        return coo_product(values, cotangent, indices, rows, size=dense.shape[0])

    def batch(self, values: Value, dense: Value, indptr: Value, indices: Value) -> Value:
        (examples, count), rows = values.shape, indptr.shape[1] - 1
        end = p.reshape(p.dim_value(examples * count), shape=(1,))
        starts = p.concat(_along_diagonal(p.slice_axis(indptr, 1, 0, rows), count), end, axis=0)
        result = self(_merged(values), _merged(dense), starts, _along_diagonal(indices, dense.shape[1]))
        return p.reshape(result, shape=(examples, rows, dense.shape[2]))

    def sizes(self, values: TensorType, dense: TensorType, indptr: TensorType, indices: TensorType) -> Shape:
        return indptr.shape[0] - 1, values.shape[0], dense.shape[1]


class CooProduct(_TimesDense, CpuRoutine):
    """Adds `values[j] * dense[cols[j]]` to row `rows[j]` of `size` rows of zeros. A transposed product is one."""

    def infer(
        self, values: TensorType, dense: TensorType, rows: TensorType, cols: TensorType, *, size: Dim
    ) -> TensorType:
        _check_indices(rows)
        _check_product(self.name, dense, (values, rows.with_dtype(dense.dtype)), (cols, rows))
        return dense.with_shape((size, dense.shape[1]))

    def expand(self, values: Value, dense: Value, rows: Value, cols: Value, *, size: Dim) -> Value:
        """Sorts the entries by row. Nothing in that needs a check first, so it can leave a loop or a call."""
        height = size if isinstance(size, int) else p.as_dim(p.maximum(p.dim_value(size), p.dim_value(0)))
        order = row_order(rows, size=height)
        result = csr_product(p.gather(values, order), dense, row_starts(rows, size=height), p.gather(cols, order))
        return p.reshape(result, shape=(size, dense.shape[1]))

    def simplify(self, *operands: Value, **attrs: Any) -> Value | None:
        values, dense, rows, cols = operands
        source = rows.made_by(entry_rows)
        if source and source.operands[0].shape == (attrs["size"] + 1,):
            return csr_product(values, dense, source.operands[0], cols)
        return super().simplify(*operands, **attrs)

    def vjp(self, op: Op, cotangent: Value, position: int) -> Value:
        values, dense, rows, cols = op.operands
        if position == 0:
            return sampled_product(cotangent, dense, rows, cols)
        return self(values, cotangent, cols, rows, size=dense.shape[0])

    def batch(self, values: Value, dense: Value, rows: Value, cols: Value, *, size: Dim) -> Value:
        examples, depth, width = dense.shape
        structure = _along_diagonal(rows, size), _along_diagonal(cols, depth)
        result = self(_merged(values), _merged(dense), *structure, size=examples * size)
        return p.reshape(result, shape=(examples, size, width))

    def sizes(self, values: TensorType, dense: TensorType, *structure: TensorType, size: Dim) -> Shape:
        return values.shape[0], size, dense.shape[1]


class SampledProduct(_Product):
    """SDDMM: element `j` of the result is the dot product of `left[rows[j]]` and `right[cols[j]]`."""

    def infer(self, left: TensorType, right: TensorType, rows: TensorType, cols: TensorType) -> TensorType:
        _check_indices(rows)
        _check_product(self.name, left, (right, left.with_shape((*right.shape[:1], *left.shape[1:]))), (cols, rows))
        return rows.with_dtype(left.dtype)

    def evaluate(self, left: Array, right: Array, rows: Array, cols: Array) -> Array:
        a, b = computable(left), computable(right)
        result = np.zeros(len(rows), a.dtype)
        for strip in _strips(len(rows), a.shape[1]):
            result += (a[:, strip].take(rows, 0) * b[:, strip].take(cols, 0)).sum(1, a.dtype)
        return result.astype(left.dtype, copy=False)

    def vjp(self, op: Op, cotangent: Value, position: int) -> Value:
        left, right, rows, cols = op.operands
        if position == 0:
            return coo_product(cotangent, right, rows, cols, size=left.shape[0])
        return coo_product(cotangent, left, cols, rows, size=right.shape[0])

    def batch(self, left: Value, right: Value, rows: Value, cols: Value) -> Value:
        structure = _along_diagonal(rows, left.shape[1]), _along_diagonal(cols, right.shape[1])
        return p.reshape(self(_merged(left), _merged(right), *structure), shape=rows.shape)

    def sizes(self, left: TensorType, right: TensorType, rows: TensorType, cols: TensorType) -> Shape:
        return rows.shape[0], left.shape[1]


class EntryRows(_SparseRoutine):
    """Gives each entry's row, in the type of `indices`, whose contents it does not read."""

    is_total = True

    def infer(self, indptr: TensorType, indices: TensorType) -> TensorType:
        _check_indices(indptr, indices)
        return indices

    def evaluate(self, indptr: Array, indices: Array) -> Array:
        return np.repeat(np.arange(len(indptr) - 1, dtype=indices.dtype), np.diff(indptr))

    def batch(self, indptr: Value, indices: Value) -> Value:
        ends = p.slice_axis(indptr, 1, 1, indptr.shape[1] - 1)
        return p.cast(p.search_sorted(p.positions(indices.shape, 1, ends.dtype), ends, right=True), dtype=indices.dtype)

    def sizes(self, indptr: TensorType, indices: TensorType) -> Shape:
        return indptr.shape[0], indices.shape[0]


class RowStarts(_SparseRoutine):
    """Gives the `indptr` that entries in these of `size` rows have once they are sorted. It ignores other rows."""

    is_total = True
    # A GPU's scan takes scratch memory.
    allocates = True

    def infer(self, rows: TensorType, *, size: Dim) -> TensorType:
        _check_indices(rows)
        return TensorType(int64, (size + 1,))

    def evaluate(self, rows: Array, *, size: int) -> Array:
        counts = np.bincount(rows[(rows >= 0) & (rows < size)], minlength=size)
        return np.concatenate([np.zeros(1, np.int64), counts.cumsum()])

    def batch(self, rows: Value, *, size: Dim) -> Value:
        first = p.zeros(TensorType(int64, (rows.shape[0], 1)))
        return p.concat(first, p.running_sum(p.count_bins(rows, size=size)), axis=1)

    def sizes(self, rows: TensorType, *, size: Dim) -> Shape:
        return rows.shape[0], size


class RowSort(CpuRoutine):
    """Is `sort_order` for entries in `size` rows, by counting. With other rows it still gives some permutation."""

    cpu_header = "cpu/sparse"
    is_total = is_permutation = True

    def infer(self, rows: TensorType, *, size: Dim) -> TensorType:
        _check_indices(rows)
        return rows.with_dtype(int64)

    def expand(self, rows: Value, *, size: Dim) -> Value:
        return p.sort_order(rows)

    def batch(self, rows: Value, *, size: Dim) -> Value:
        return p.sort_order(rows)

    def sizes(self, rows: TensorType, *, size: Dim) -> Shape:
        return rows.shape[0], size + 1

    def scratch_bytes(self, sizes: Shape) -> Dim:
        return sizes[1] * int64.itemsize


csr_product = CsrProduct("csr_product")
coo_product = CooProduct("coo_product")
sampled_product = SampledProduct("sampled_product")
entry_rows = EntryRows("entry_rows")
row_starts = RowStarts("row_starts")
row_order = RowSort("row_order")
