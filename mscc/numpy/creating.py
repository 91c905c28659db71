"""NumPy's functions that make tensors from sizes and numbers."""

from __future__ import annotations

from typing import Any

from mscc import ops
from mscc import primitives as p
from mscc.ir.dtypes import float32, float64, int32
from mscc.numpy.arrays import EXPORTS, asarray, narrowed, offer
from mscc.ops.arrays import creation
from mscc.ops.arrays.gathering import bounded
from mscc.ops.arrays.joining import stack
from mscc.ops.arrays.layout import broadcast_to, identity, moveaxis, one_sequence
from mscc.ops.linalg.diagonals import vector_or_diagonal
from mscc.ops.math.elementwise import cast, equal
from mscc.ops.operands import check_choice, read
from mscc.tensors.promotion import float_type
from mscc.tensors.shapes import as_dim, as_sizes
from mscc.tensors.tensor import Tensor, as_dtype


@offer(arrays=0)
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    """Returns a tensor of one value, or of a tensor broadcast to the shape."""
    return identity(broadcast_to(asarray(fill_value, dtype), shape))


@offer()
def full_like(a: Any, fill_value: Any, dtype: Any = None, shape: Any = None) -> Tensor:
    """Returns `full`, by default in the shape and the dtype of `a`."""
    return full(a.shape if shape is None else shape, fill_value, dtype or a.dtype)


def _filler(name: str, value: int) -> None:
    def of_shape(shape: Any, dtype: Any = float32) -> Tensor:
        return full(shape, value, dtype or float32)

    def like(a: Any, dtype: Any = None, shape: Any = None) -> Tensor:
        return full_like(a, value, dtype, shape)

    of_shape.__name__, of_shape.__doc__ = name, f"Returns a tensor filled with {value}."
    like.__name__, like.__doc__ = f"{name}_like", f"Returns `{name}`, by default in the shape and the dtype of `a`."
    offer(arrays=0)(of_shape)
    offer()(like)


for _name, _value in {"zeros": 0, "ones": 1, "empty": 0}.items():
    _filler(_name, _value)


@offer()
def copy(a: Any) -> Tensor:
    """Returns a copy."""
    return identity(a)


@offer(arrays=0)
def asfarray(a: Any, dtype: Any = float32) -> Tensor:
    """Returns `asarray`, as floats."""
    return asarray(a, dtype if as_dtype(dtype).is_float else float32)


@offer(arrays=0)
def arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Tensor:
    """Returns the numbers from `start` up to but without `stop`."""
    x = creation.arange(start, stop, 1 if step is None else step, dtype=dtype)
    return narrowed(x) if dtype is None else x


@offer(arrays=0)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    """Returns `num` evenly spaced numbers along `axis`; with `retstep`, also their spacing."""
    dtype = as_dtype(dtype or float_type(start, stop))
    rows = creation.linspace(start, stop, num if endpoint else num + 1, dtype=float64)[..., :num]
    numbers = cast(moveaxis(rows if dtype.is_float else rows.floor(), -1, axis), dtype)
    spacing = (cast(stop, float64) - cast(start, float64)) / (num - 1 if endpoint else num)
    return (numbers, cast(spacing, float_type(numbers))) if retstep else numbers


@offer(arrays=0)
def logspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None, axis: int = 0
) -> Tensor:
    """Returns `base` to the power of `linspace`."""
    powers = cast(base, float64) ** linspace(start, stop, num, endpoint, dtype=float64, axis=axis)
    return cast(powers, dtype or float_type(start, stop))


@offer(arrays=0)
def geomspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0) -> Tensor:
    """Returns `num` numbers from `start` to `stop`, with one ratio between neighbours."""
    first = cast(start, float64)
    growth = logspace(0, (cast(stop, float64) / first).log2(), num, endpoint, 2, float64)
    return cast(moveaxis(first * growth, 0, axis), dtype or float_type(start, stop))


def _above_diagonal(rows: Any, columns: Any) -> Tensor:
    return arange(rows if columns is None else columns) - arange(rows)[:, None]


@offer(arrays=0)
def eye(N: Any, M: Any = None, k: int = 0, dtype: Any = float32) -> Tensor:
    """Returns a matrix with ones on the diagonal `k`."""
    return cast(equal(_above_diagonal(N, M), k), dtype)


@offer(arrays=0)
def identity_(n: Any, dtype: Any = float32) -> Tensor:
    """Returns the identity matrix."""
    return eye(n, dtype=dtype)


@offer(arrays=0)
def tri(N: Any, M: Any = None, k: int = 0, dtype: Any = float32) -> Tensor:
    """Returns a matrix with ones on and below the diagonal `k`."""
    return cast(_above_diagonal(N, M) <= k, dtype)


def _triangle(name: str) -> None:
    def part(m: Any, k: int = 0) -> Any:
        return getattr(ops, name)(m if m.ndim > 1 else broadcast_to(m, m.shape * 2), k)

    def indices(n: int, k: int = 0, m: int | None = None) -> tuple[Tensor, ...]:
        return tuple(getattr(ops, f"{name}_indices")(n, n if m is None else m, k, dtype=int32))

    def indices_from(arr: Any, k: int = 0) -> tuple[Tensor, ...]:
        rows, columns = asarray(arr).shape
        return indices(rows, k, columns)

    part.__name__, part.__doc__ = name, getattr(ops, name).__doc__
    for function in (indices, indices_from):
        function.__name__ = f"{name}_{function.__name__}"
        function.__doc__ = f"Returns the rows, and the columns, of the elements that `{name}` keeps."
        offer(arrays=0)(function)
    offer()(part)


_triangle("tril")
_triangle("triu")


@offer()
def diag(v: Any, k: int = 0) -> Tensor:
    """Returns a matrix with a vector on its diagonal `k`, or that diagonal of a matrix."""
    return vector_or_diagonal(v, k)


@offer()
def diagflat(v: Any, k: int = 0) -> Tensor:
    """Returns a matrix with all the elements on its diagonal `k`."""
    return diag(v.ravel(), k)


@offer(arrays=0)
def diag_indices(n: Any, ndim: int = 2) -> tuple[Tensor, ...]:
    """Returns the indices of the main diagonal."""
    return tuple(arange(n) for _ in range(ndim))


@offer(arrays=0)
def ix_(*args: Any) -> tuple[Tensor, ...]:
    """Returns vectors of indices, shaped so that together they choose a block."""
    return tuple(asarray(x)[(..., *[None] * (len(args) - 1 - at))][(None,) * at] for at, x in enumerate(args))


EXPORTS["ix_"] = EXPORTS.pop("ix")


@offer(arrays=0)
def meshgrid(*xi: Any, sparse: bool = False, indexing: str = "xy") -> list[Tensor]:
    """Returns each vector, repeated over a grid with an axis for each; with `sparse`, only shaped to broadcast."""
    vectors = [asarray(x).ravel() for x in xi]
    grids = list(creation.meshgrid(*vectors, indexing=indexing))
    if not sparse:
        return grids
    return [x.swapaxes(0, 1) if indexing == "xy" and len(xi) > 1 else x for x in ix_(*vectors)]


@offer(arrays=0)
def indices(dimensions: Any, dtype: Any = int32, sparse: bool = False) -> Any:
    """Returns, for each axis, every element's index along it."""
    grids = meshgrid(*(arange(size, dtype=dtype) for size in dimensions), sparse=sparse, indexing="ij")
    return tuple(grids) if sparse else stack(grids)


class _Grid:
    """Gives a grid over the ranges of the slices that index it. An imaginary step is a number of points."""

    def __init__(self, sparse: bool) -> None:
        self.sparse = sparse

    def __getitem__(self, slices: Any) -> Any:
        if not isinstance(slices, tuple):
            start, step = slices.start or 0, slices.step
            is_count = isinstance(step, complex)
            return linspace(start, slices.stop, int(abs(step))) if is_count else arange(start, slices.stop, step)
        grids = meshgrid(*(self[each] for each in slices), sparse=self.sparse, indexing="ij")
        return grids if self.sparse else stack(grids)


EXPORTS.update(mgrid=_Grid(False), ogrid=_Grid(True))


@offer()
def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Tensor, ...]:
    """Returns the index along each axis, for positions in the flattened tensor."""
    check_choice("order", order, "C", "F")
    step, columns = -1 if order == "C" else 1, []
    for size in as_sizes(shape)[::step]:
        columns.append(indices % size)
        indices = indices // size
    p.require(read(equal(indices, 0).all()), ValueError, "a position lies outside the shape")
    return tuple(columns[::step])


@offer(arrays=0)
def ravel_multi_index(multi_index: Any, dims: Any, mode: str = "clip", order: str = "C") -> Tensor:
    """Returns the positions in the flattened tensor, for an index along each axis."""
    check_choice("order", order, "C", "F")
    check_choice("mode", mode, "clip", "wrap")
    position = asarray(0)
    for column, size in list(zip(multi_index, as_sizes(dims), strict=True))[:: 1 if order == "C" else -1]:
        position = position * size + bounded(column, as_dim(size), mode)
    return narrowed(position)


def _window(name: str, operator: str) -> None:
    def window(M: Any) -> Any:
        return getattr(ops, f"{operator}_window")(M, False)

    window.__name__, window.__doc__ = name, f"Returns the symmetric {operator.title()} window of `M` points."
    offer(arrays=0)(window)


for _name in ("bartlett", "blackman", "hamming", "hanning"):
    _window(_name, _name.replace("hanning", "hann"))


@offer(arrays=0)
def rand(*shape: Any, dtype: Any = float32) -> Any:
    """Draws uniform numbers in [0, 1)."""
    return ops.rand(one_sequence(shape), dtype=dtype)


@offer(arrays=0)
def randn(*shape: Any, dtype: Any = float32) -> Any:
    """Draws standard normal numbers."""
    return ops.randn(one_sequence(shape), dtype=dtype)


@offer(arrays=0)
def randint(minval: int, maxval: int | None = None, shape: Any = None, dtype: Any = int32) -> Any:
    """Draws uniform integers in [minval, maxval), or in [0, minval)."""
    low, high = (0, minval) if maxval is None else (minval, maxval)
    return ops.randint(low, high, (1,) if shape is None else tuple(as_sizes(shape)), dtype=dtype)
