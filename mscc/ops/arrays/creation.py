"""Tensors made from sizes and numbers."""

from __future__ import annotations

import math
from typing import Any

from mscc import primitives as p
from mscc.ir import DType, Shape
from mscc.ir.dtypes import float32, float64, int32, int64
from mscc.ops.arrays.layout import dims_of, transpose
from mscc.ops.math.elementwise import cast, equal, maximum, where
from mscc.ops.operands import check_choice, count, read
from mscc.ops.registry import operator, operator_class, tensor_method
from mscc.tensors.promotion import float_type, operand_value, result_type
from mscc.tensors.shapes import as_dim, as_shape, as_size, broadcast_to, floor_quotient, larger, require_equal
from mscc.tensors.tensor import Tensor, as_dtype, as_tensor, only_element, wrap


def dtype_or(dtype: Any, default: DType) -> DType:
    """Returns the dtype that the caller chose, if any."""
    return default if dtype is None else as_dtype(dtype)


def _filled(shape: Shape, value: Any, dtype: DType) -> Tensor:
    return wrap(broadcast_to(only_element(operand_value(value, dtype)), shape))


def tensor(
    input_data: Any = None, dtype: Any = None, shape: Any = None, init: Any = None, const_arg: bool = False
) -> Tensor:
    """Calls `Tensor(...)`."""
    return Tensor(input_data, dtype, shape, init, const_arg)


@tensor_method("init_data")
def _init_data(input: Tensor) -> Tensor:
    """Returns this tensor: one that is made with an initializer has its data from the start."""
    return input


@operator("Zeros")
def zeros(shape: Any, dtype: Any = None) -> Tensor:
    """Returns a tensor of zeros, float32 by default."""
    return _filled(as_shape(shape), 0, dtype_or(dtype, float32))


@operator("Ones")
def ones(shape: Any, dtype: Any = None) -> Tensor:
    """Returns a tensor of ones, float32 by default."""
    return _filled(as_shape(shape), 1, dtype_or(dtype, float32))


@operator("FillV2")
def full(shape: Any, fill_value: Any, *, dtype: Any = None) -> Tensor:
    """Returns a tensor of one value, by default in that value's dtype."""
    return _filled(as_shape(shape), fill_value, dtype_or(dtype, result_type(fill_value)))


@operator("Fill")
def fill(type: Any, shape: Any, value: Any) -> Tensor:
    """Returns a tensor of one value."""
    return full(shape, value, dtype=type)


@operator()
def full_like(input: Any, fill_value: Any, *, dtype: Any = None) -> Tensor:
    """Returns one value, in the shape and by default the dtype of `input`."""
    return _filled(dims_of(input), fill_value, dtype_or(dtype, as_tensor(input).dtype))


@operator("ZerosLike")
def zeros_like(input: Any, *, dtype: Any = None) -> Tensor:
    """Returns zeros, in the shape and by default the dtype of `input`."""
    return full_like(input, 0, dtype=dtype)


@operator("OnesLike")
def ones_like(input: Any, *, dtype: Any = None) -> Tensor:
    """Returns ones, in the shape and by default the dtype of `input`."""
    return full_like(input, 1, dtype=dtype)


@tensor_method("new_zeros", "new_empty")
def _new_zeros(input: Tensor, shape: Any, dtype: Any = None) -> Tensor:
    """Returns zeros, by default in this tensor's dtype."""
    return zeros(shape, dtype_or(dtype, input.dtype))


@tensor_method("new_ones")
def _new_ones(input: Tensor, shape: Any, dtype: Any = None) -> Tensor:
    """Returns ones, by default in this tensor's dtype."""
    return ones(shape, dtype_or(dtype, input.dtype))


@tensor_method("new_full")
def _new_full(input: Tensor, shape: Any, fill_value: Any, *, dtype: Any = None) -> Tensor:
    """Returns one value, by default in this tensor's dtype."""
    return full(shape, fill_value, dtype=dtype_or(dtype, input.dtype))


@operator("Fills", method=True)
def fills(input: Any, value: Any) -> Tensor:
    """Returns one value, in the shape and the dtype of `input`."""
    return full_like(input, value)


tensor_method("fill")(fills)


@operator("TupleToArray")
def tuple_to_array(input: Any) -> Tensor:
    """Returns a tuple of numbers as an int32 or a float32 vector."""
    own = result_type(*input) if input else float32
    return Tensor(input, own if own.is_complex else float32 if own.is_float else int32)


@operator("ScalarToTensor")
def scalar_to_tensor(input: Any, dtype: Any = float32) -> Tensor:
    """Returns a number as a tensor of rank 0."""
    return cast(input, dtype)


@operator("Eye")
def eye(n: Any, m: Any = None, dtype: Any = None) -> Tensor:
    """Returns a matrix with ones on its diagonal."""
    shape = as_shape((n, n if m is None else m))
    return cast(wrap(p.equal(p.positions(shape, 0), p.positions(shape, 1))), dtype_or(dtype, float32))


@operator()
def arange(start: Any = 0, end: Any = None, step: Any = 1, *, dtype: Any = None) -> Tensor:
    """Returns the numbers from `start` up to but without `end`. With one argument, that is the end."""
    if end is None:
        start, end = 0, start
    own = result_type(start, end, step)
    wide = float64 if own.is_float else int64
    first, last, stride = (wrap(only_element(operand_value(each, wide))) for each in (start, end, step))
    p.require(read(~equal(stride, 0)), ValueError, "the step of a range cannot be zero")
    if own.is_float:
        steps = wrap(p.ceil(read((last - first) / stride)))
        p.require(read(abs(steps) < math.inf), ValueError, "a range must have finite bounds")
        length = as_dim(cast(steps, int64))
    elif isinstance(step, int):
        length = floor_quotient((as_dim(last) - as_dim(first)) * (1 if step > 0 else -1) + abs(step) - 1, abs(step))
    else:
        length = as_dim(-((first - last) // stride))
    return cast(wrap(p.iota(size=larger(length, 0), dtype=wide)) * stride + first, dtype_or(dtype, own))


@operator("Range", init=["maxlen"])
def range_(start: Any, end: Any, step: Any, maxlen: int = 1000000) -> Tensor:
    """Returns `arange`, which may give at most `maxlen` numbers."""
    numbers = arange(start, end, step)
    require_equal(larger(dims_of(numbers)[0], maxlen), maxlen, f"the range has more than maxlen={maxlen} numbers")
    return numbers


@operator("LinSpace")
def linspace(start: Any, end: Any, steps: Any, *, dtype: Any = None) -> Tensor:
    """Returns `steps` evenly spaced numbers from `start` to `end`, both included. Tensors of bounds give a row each."""
    length = as_size(steps)
    first, last = (cast(bound, float64)[..., None] for bound in (start, end))
    places, gaps = wrap(p.iota(size=length, dtype=float64)), maximum(count(length - 1, float64), 1)
    numbers = where(equal(places, gaps), last, first + (last - first) * places / gaps)
    return cast(numbers, dtype_or(dtype, float_type(start, end)))


@operator("LogSpace", init=["steps", "base", "dtype"])
def logspace(start: Any, end: Any, steps: Any = 10, base: Any = 10, *, dtype: Any = float32) -> Tensor:
    """Returns `base` to the power of `linspace(start, end, steps)`."""
    return cast(cast(base, float64) ** linspace(start, end, steps, dtype=float64), dtype)


@operator("OneHot", init=["axis"])
def one_hot(indices: Any, depth: Any, on_value: Any = 1, off_value: Any = 0, axis: int = -1) -> Tensor:
    """Returns a new axis of size `depth`, which is on at each index. An index outside it turns nothing on."""
    chosen = read(indices)
    if not chosen.dtype.is_integer:
        raise TypeError(f"indices must be integers, not {chosen.dtype.name}")
    if not -1 <= axis <= chosen.rank:
        raise ValueError(f"axis {axis} is out of range for indices of rank {chosen.rank}")
    along = chosen.rank if axis == -1 else axis
    shape = (*chosen.shape[:along], as_size(depth), *chosen.shape[along:])
    is_on = p.equal(p.repeat_along(p.cast(chosen, dtype=int64), shape, (along,)), p.positions(shape, along))
    return where(wrap(is_on), on_value, off_value)


@operator()
def meshgrid(*inputs: Any, indexing: str = "xy") -> tuple[Tensor, ...]:
    """Returns each vector, repeated over a grid with an axis for each. With "xy", the first two axes are swapped."""
    check_choice("indexing", indexing, "xy", "ij")
    vectors = [read(each) for each in inputs]
    if any(vector.rank > 1 for vector in vectors):
        raise ValueError("meshgrid takes tensors of rank 1")
    shape, axes = tuple(vector.type.size for vector in vectors), range(len(vectors))
    grids = [wrap(p.repeat_along(x, shape, tuple(a for a in axes if a != own))) for own, x in enumerate(vectors)]
    return tuple(transpose(grid, (1, 0, *axes[2:])) if indexing == "xy" and len(axes) > 1 else grid for grid in grids)


@operator_class("Meshgrid", init=["indexing"])
def _meshgrid(inputs: Any, indexing: str = "xy") -> tuple[Tensor, ...]:
    """Returns `meshgrid` of a sequence of vectors."""
    return meshgrid(*inputs, indexing=indexing)
