"""Reading, writing and making the diagonals of matrices."""

from __future__ import annotations

from operator import index
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, Value, product
from mscc.ir.dtypes import bool_, int64
from mscc.ops.arrays.creation import arange, full, ones, zeros
from mscc.ops.arrays.gathering import nonzero
from mscc.ops.arrays.joining import cat
from mscc.ops.arrays.layout import dims_of, identity, moveaxis, rank, ravel, reshaped
from mscc.ops.linalg.matmul import tril, triu
from mscc.ops.math.elementwise import cast, equal, maximum, minimum, where
from mscc.ops.math.reductions import reduce_sum, sum_
from mscc.ops.operands import check_choice, count
from mscc.ops.registry import operator, operator_class, tensor_method
from mscc.tensors.promotion import operand_value
from mscc.tensors.shapes import as_axes, as_axis, as_dim, as_sizes, broadcast_to, larger, require_equal, smaller
from mscc.tensors.tensor import Tensor, as_tensor, number_of_dim, wrap
from mscc.tensors.views import view_of


@operator(method=True)
def diagonal(input: Any, offset: Any = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """Returns a view of the diagonal `offset` above the main one, in the plane of two axes, as the last axis."""
    dims = dims_of(input)
    if len(dims) < 2:
        raise ValueError(f"a diagonal needs a tensor of rank 2 or more, not {len(dims)}")
    others = [axis for axis in range(len(dims)) if axis not in as_axes((dim1, dim2), len(dims))]
    order = (as_axis(dim1, len(dims)), as_axis(dim2, len(dims)), *others)
    starts = larger(-as_dim(offset), 0), larger(as_dim(offset), 0)
    length = larger(smaller(dims[order[0]] - starts[0], dims[order[1]] - starts[1]), 0)

    def places() -> list[Value]:
        steps = p.iota(size=length, dtype=int64)
        return [p.add(steps, p.broadcast_to(p.dim_value(start), (length,))) for start in starts]

    def get(x: Value) -> Value:
        return p.move_axis(p.gather(p.permute(x, axes=order), *places()), 0, len(others))

    def put(x: Value, new: Value) -> Value:
        stored = p.scatter(p.permute(x, axes=order), p.move_axis(new, len(others), 0), *places(), accumulate=False)
        return p.permute(stored, axes=p.inverse_permutation(order))

    return view_of(as_tensor(input), get, put)


@operator(method=True)
def diagonal_scatter(input: Any, src: Any, offset: Any = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """Returns a copy whose `diagonal` is `src`."""
    result = identity(input)
    diagonal(result, offset, dim1, dim2)[...] = src
    return result


@operator()
def diag_embed(input: Any, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Returns square matrices of zeros in the plane of two new axes, with the input's last axis on a diagonal."""
    x = as_tensor(input)
    if not x.ndim:
        raise ValueError("a tensor of rank 0 has no axis to put on a diagonal")
    side = x.shape[-1] + abs(offset)
    matrices = diagonal_scatter(zeros((*x.shape[:-1], side, side), x.dtype), x, offset, -2, -1)
    return moveaxis(matrices, (-2, -1), (dim1, dim2))


@operator(method=True)
def diagflat(input: Any, offset: int = 0) -> Tensor:
    """Returns a square matrix of zeros, with all the input's elements on a diagonal."""
    return diag_embed(ravel(input), offset)


def vector_or_diagonal(input: Any, diagonal_offset: int = 0) -> Tensor:
    """Returns NumPy's `diag`: a matrix with a vector on a diagonal, or a diagonal of a matrix."""
    if rank(input) not in (1, 2):
        raise ValueError(f"diag takes a vector or a matrix, not a tensor of rank {rank(input)}")
    return diag_embed(input, diagonal_offset) if rank(input) == 1 else identity(diagonal(input, diagonal_offset))


@tensor_method("diag")
def _diag(input: Tensor, diagonal: int | None = None) -> Tensor:
    """Without an argument, this is `ops.diag`.

    With one, that diagonal of a matrix, or a matrix with this vector on it.
    """
    return diag(input) if diagonal is None else vector_or_diagonal(input, diagonal)


@operator("Diag")
def diag(input: Any) -> Tensor:
    """Returns a tensor of twice the rank, with `input` on its diagonal."""
    return reshaped(diagflat(input), dims_of(input) * 2)


@operator_class("DiagPart")
def _diag_part(input: Any) -> Tensor:
    """Undoes `Diag`."""
    dims = dims_of(input)
    half = dims[: len(dims) // 2]
    for own, wanted in zip(dims, half * 2 + (-1,), strict=False):
        require_equal(own, wanted, "the two halves of the shape ", dims, " differ")
    return reshaped(diagonal(reshaped(input, (product(half),) * 2)), half)


@operator("Trace")
def trace(input: Any) -> Tensor:
    """Returns the sum of a matrix's main diagonal, in its own dtype."""
    return reduce_sum(diagonal(input), -1)


@tensor_method("trace")
def diagonal_sum(input: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Tensor:
    """Returns the sum of a `diagonal`."""
    entries = diagonal(input, offset, axis1, axis2)
    return sum_(entries, -1, dtype=entries.dtype if dtype is None and entries.itemsize >= 4 else dtype)


@tensor_method("fill_diagonal", inplace=True)
def fill_diagonal(input: Any, fill_value: Any, wrap: bool = False) -> Tensor:
    """Returns a copy that holds one value where all indices are equal.

    With `wrap`, that starts over in a tall matrix.
    """
    x = as_tensor(input)
    if x.ndim < 2:
        raise ValueError(f"a diagonal needs a tensor of rank 2 or more, not {x.ndim}")
    first, *others = (_positions(x, axis) for axis in range(x.ndim))
    if wrap and x.ndim == 2:
        first = first % (x.shape[1] + 1)
    is_on = equal(first, others[0])
    for other in others[1:]:
        is_on = is_on & equal(first, other)
    return where(is_on, cast(fill_value, x.dtype), x)


operator_class("FillDiagonal", init=["fill_value", "wrap"])(fill_diagonal)


def _positions(x: Tensor, axis: int) -> Tensor:
    return wrap(p.positions(dims_of(x), axis))


class _Band:
    """Holds the diagonals `k[0]` to `k[1]` of a matrix, packed as rows with the highest first."""

    def __init__(self, k: Any, align: str) -> None:
        check_choice("align", align, "RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT")
        ends = [index(each) for each in as_sizes(k)]
        self.low, self.high = ends[0], ends[-1]
        if len(ends) > 2 or self.low > self.high:
            raise ValueError(f"k is one diagonal, or the lowest and the highest, not {ends}")
        self.count = self.high - self.low + 1
        self.above_right, self.below_right = (side == "RIGHT" for side in align.split("_"))

    def longest(self, rows: Dim, columns: Dim) -> Dim:
        return smaller(rows + min(self.high, 0), columns - max(self.low, 0))

    def padding_before(self, offset: Tensor, rows: Dim, columns: Dim) -> Tensor:
        length = minimum(count(rows, int64) + minimum(offset, 0), count(columns, int64) - maximum(offset, 0))
        is_right = ((offset > 0) & self.above_right) | ((offset < 0) & self.below_right)
        return where(is_right, count(self.longest(rows, columns), int64) - length, 0)

    def stored(self, matrices: Tensor, diagonals: Any) -> Tensor:
        dims = dims_of(matrices)
        rows, columns = dims[-2:]
        packed = operand_value(diagonals if self.count > 1 else as_tensor(diagonals)[..., None, :], matrices.dtype)
        packed = broadcast_to(packed, (*dims[:-2], self.count, self.longest(rows, columns)))
        row, column = (wrap(p.positions((rows, columns), axis)) for axis in (0, 1))
        offset = column - row
        is_inside = (offset >= self.low) & (offset <= self.high)
        place = minimum(row, column) + self.padding_before(offset, rows, columns)
        return where(is_inside, wrap(packed)[..., (self.high - offset) * is_inside, place * is_inside], matrices)


@operator("MatrixSetDiagV3", init=["align"])
def matrix_set_diag(input: Any, diagonal: Any, k: Any = 0, align: str = "RIGHT_LEFT") -> Tensor:
    """Returns a copy of the matrices with other diagonals `k[0]` to `k[1]`.

    `align` says where the shorter ones are padded.
    """
    return _Band(k, align).stored(as_tensor(input), diagonal)


@operator("MatrixDiagV3", init=["align"])
def matrix_diag(
    input: Any, k: Any = 0, num_rows: Any = -1, num_cols: Any = -1, padding_value: Any = 0, align: str = "RIGHT_LEFT"
) -> Tensor:
    """Returns matrices with the given diagonals `k[0]` to `k[1]`.

    A size of -1 is the least that fits; two make a square.
    """
    x, band, rows, columns = as_tensor(input), _Band(k, align), index(num_rows), index(num_cols)
    least = x.shape[-1] - min(band.high, 0), x.shape[-1] + max(band.low, 0)
    if rows == columns == -1:
        least = (x.shape[-1] + max(-band.high, band.low, 0),) * 2
    batch = x.shape[: -2 if band.count > 1 else -1]
    shape = (*batch, least[0] if rows == -1 else rows, least[1] if columns == -1 else columns)
    return band.stored(full(shape, padding_value, dtype=x.dtype), x)


@operator("MatrixDiagPartV3", init=["align"])
def matrix_diag_part(input: Any, k: Any = 0, padding_value: Any = 0, align: str = "RIGHT_LEFT") -> Tensor:
    """Returns the diagonals `k[0]` to `k[1]` of the matrices, the highest first.

    `align` says where shorter ones are padded.
    """
    x, band = as_tensor(input), _Band(k, align)
    rows, columns = dims_of(x)[-2:]
    offset = arange(band.high, band.low - 1, -1)[:, None]
    place = arange(number_of_dim(band.longest(rows, columns))) - band.padding_before(offset, rows, columns)
    row, column = place - minimum(offset, 0), place + maximum(offset, 0)
    is_inside = (place >= 0) & (row < x.shape[-2]) & (column < x.shape[-1])
    parts = where(is_inside, x[..., row * is_inside, column * is_inside], cast(padding_value, x.dtype))
    return parts if band.count > 1 else parts[..., 0, :]


def _triangle_indices(name: str, keep: Any) -> None:
    def apply(row: int, col: int, offset: int = 0, *, dtype: Any = int64) -> Tensor:
        return cast(nonzero(keep(ones((row, col), bool_), offset)).T, dtype)

    apply.__name__, apply.__doc__ = (
        f"{name}_indices",
        f"Returns the rows, and the columns, of the elements that `{name}` keeps.",
    )
    operator()(apply)


_triangle_indices("tril", tril)
_triangle_indices("triu", triu)


@operator()
def block_diag(*inputs: Any) -> Tensor:
    """Returns a matrix of zeros with the given matrices along its diagonal. A vector counts as a row."""
    if any(rank(each) > 2 for each in inputs):
        raise ValueError("block_diag takes tensors of rank 2 at most")
    blocks = [reshaped(each, (1, 1, *dims_of(each))[-2:]) for each in inputs]
    return cat(
        [
            cat([x if at == own else zeros((x.shape[0], y.shape[1]), x.dtype) for at, y in enumerate(blocks)], 1)
            for own, x in enumerate(blocks)
        ]
    )


@operator()
def vander(input: Any, N: Any = None, increasing: bool = False) -> Tensor:
    """Returns a column for each of a vector's first `N` powers, the highest first. Integers give int64."""
    x = as_tensor(input)
    if x.ndim != 1:
        raise ValueError(f"vander takes a vector, not a tensor of rank {x.ndim}")
    powers = arange(x.shape[0] if N is None else N)
    return x[:, None] ** (powers if increasing else powers[::-1])
