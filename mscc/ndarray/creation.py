"""This module compiles the functions that make arrays, convert them, or tell of their types."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from mscc import numpy as mnp
from mscc import ops
from mscc.ndarray.operands import (
    cast,
    compiles,
    dtype_of,
    is_weak,
    operand,
    promoted,
    require_supported,
    result_type,
    to_array,
    to_dtype,
    view,
)
from mscc.tensors.ndarrays import DTYPES, FUNCTIONS, METHODS, PROPERTIES, StagedArray, StagedScalar
from mscc.tensors.shapes import as_shape, broadcast_to
from mscc.tensors.tensor import Number, Tensor, as_number, only_element, value_of, wrap

# Each item of the list is an operation of its own.
_MAX_LISTED = 1024


def _require_row_major(order: Any) -> None:
    require_supported(order in (None, "A", "C", "K"))


@compiles("array")
def _array(object: Any, dtype: Any = None, *, copy: Any = True, order: Any = None, ndmin: int = 0) -> Any:
    _require_row_major(order)
    if not copy:
        require_supported(not ndmin)
        return _asarray(object, dtype)
    x = operand(object, dtype)
    return to_array(x[(None,) * (ndmin - x.ndim)])


@compiles("asarray asanyarray")
def _asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    _require_row_major(order)
    has_memory = isinstance(a, Tensor) and not isinstance(a, Number | StagedScalar)
    if copy or not has_memory or (dtype is not None and np.dtype(dtype) != dtype_of(a)):
        return to_array(operand(a, dtype))
    return a if isinstance(a, StagedArray) else view(a, lambda x: x, keeps_order=True)


@compiles("ascontiguousarray")
def _ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    array = _asarray(a, dtype)
    return array if array._is_contiguous and array.ndim else METHODS["reshape"](array, array.shape or 1)


@compiles("copy")
def _copy(a: Any, order: Any = None) -> Any:
    return _array(a, order=order)


@compiles("astype", methods="astype")
def _astype(a: Any, dtype: Any, *, copy: bool = True) -> Any:
    return cast(a, dtype) if isinstance(a, StagedScalar) else _asarray(a, dtype, copy=copy)


def _converted(dtype: Any, value: Any, /) -> Any:
    return operand(value, dtype)


compiles(methods="copy")(lambda a, order=None: a if isinstance(a, StagedScalar) else _copy(a, order))
for _dtype in DTYPES:
    compiles(_dtype.type.__name__)(functools.partial(_converted, _dtype))


@compiles("full")
def _full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = None) -> Any:
    _require_row_major(order)
    return to_array(wrap(broadcast_to(value_of(operand(fill_value, dtype)), as_shape(shape))))


@compiles("full_like")
def _full_like(a: Any, fill_value: Any, dtype: Any = None, order: Any = None, *, shape: Any = None) -> Any:
    like = operand(a)
    return _full(like.shape if shape is None else shape, fill_value, dtype_of(like) if dtype is None else dtype, order)


def _register_filled(name: str, value: int) -> None:
    compiles(name)(lambda shape, dtype=None, order=None: _full(shape, value, np.dtype(dtype), order))
    compiles(f"{name}_like")(
        lambda a, dtype=None, order=None, *, shape=None: _full_like(a, value, dtype, order, shape=shape)
    )


for _name, _value in {"zeros": 0, "ones": 1, "empty": 0}.items():
    _register_filled(_name, _value)


@compiles("arange")
def _arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (start, stop)
    own = result_type(np.int64(0), start, stop, step)
    require_supported(own.kind == "i" or dtype is None or np.dtype(dtype).kind == "f")
    bounds = (each if is_weak(each) else operand(each, own) for each in (start, stop, step))
    return cast(ops.arange(*bounds, dtype=to_dtype(own)), own if dtype is None else dtype)


@compiles("linspace")
def _linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None, axis: int = 0
) -> Any:
    first, last, _ = promoted(start, stop, 1.0)
    require_supported(dtype is None or np.dtype(dtype).kind == "f")
    count = as_number(value_of(num)) if isinstance(num, Tensor) else operator.index(num)
    numbers = mnp.linspace(
        first, last, count, endpoint, dtype=first.dtype if dtype is None else to_dtype(dtype), axis=axis
    )
    return (numbers, (last - first) / (count - 1 if endpoint else count)) if retstep else numbers


@compiles("logspace")
def _logspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0) -> Any:
    require_supported(is_weak(base))
    return base ** _linspace(start, stop, num, endpoint)


@compiles("meshgrid")
def _meshgrid(*xi: Any, sparse: bool = False, indexing: str = "xy") -> Any:
    vectors = [operand(each).ravel() for each in xi]
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else list(range(len(xi)))
    require_supported(indexing in ("xy", "ij"))
    grids = [
        x[tuple(slice(None) if at == axis else None for at in range(len(xi)))]
        for x, axis in zip(vectors, axes, strict=True)
    ]
    shape = tuple(vectors[axis].shape[0] for axis in axes)
    return tuple(grid if sparse else ops.broadcast_to(grid, shape) for grid in grids)


@compiles("indices")
def _indices(dimensions: Any, dtype: Any = int) -> Any:
    return ops.stack(_meshgrid(*(_arange(size, dtype=dtype) for size in dimensions), indexing="ij"))


def _window(*weights: float) -> Callable[[Any], Any]:
    def window(M: Any) -> Any:
        angles = _linspace(0, 2 * np.pi, M)
        return ops.where(operand(M) == 1, 1, sum(w * ops.cos(k * angles) for k, w in enumerate(weights)))

    return window


compiles("hanning")(_window(0.5, -0.5))
compiles("hamming")(_window(0.54, -0.46))
compiles("blackman")(_window(0.42, -0.5, 0.08))
compiles("eye")(lambda N, M=None, k=0, dtype=float: mnp.eye(N, M, k, to_dtype(dtype)))
compiles("identity")(lambda n, dtype=None: mnp.eye(n, dtype=to_dtype(dtype)))
compiles("tri")(lambda N, M=None, k=0, dtype=float: mnp.tri(N, M, k, to_dtype(dtype)))
compiles("diag_indices")(lambda n, ndim=2: (to_array(_arange(n)),) * ndim)
compiles("diag_indices_from")(lambda arr: (to_array(_arange(arr.shape[0])),) * arr.ndim)
compiles("ix_")(lambda *args: mnp.ix_(*map(_positions, args)))


def _positions(thing: Any) -> Any:
    index = operand(thing)
    return cast(ops.nonzero(index)[:, 0], np.intp) if index.dtype.is_bool else index


@compiles("vander")
def _vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    return mnp.vander(operand(x, np.promote_types(result_type(x), int)), N, increasing)


@compiles(methods="item")
def _item(a: Any, *index: Any) -> Any:
    x = operand(a)
    if index:
        x = (
            x.ravel()[index[0]]
            if len(index) == 1 and not isinstance(index[0], tuple)
            else x[index[0] if len(index) == 1 else index]
        )
    return as_number(only_element(value_of(x)), keeps_gradient=True)


@compiles(methods="tolist")
def _tolist(a: Any) -> Any:
    x = operand(a)
    require_supported(operator.index(x.size) <= _MAX_LISTED)
    return [_tolist(row) for row in x] if x.ndim else _item(x)


def _of_type(function: Callable[..., Any]) -> Callable[..., Any]:
    """Answer a question about types by asking it of a constant."""

    def example(thing: Any) -> Any:
        if isinstance(thing, Number):
            return thing.python_type()
        require_supported(not isinstance(thing, list | tuple))
        if not isinstance(thing, Tensor):
            return thing
        return dtype_of(thing).type(0) if isinstance(thing, StagedScalar) else np.zeros(1, dtype_of(thing))

    return lambda *things: function(*map(example, things))


for _function in (np.result_type, np.iscomplexobj, np.isrealobj, np.isscalar):
    FUNCTIONS[_function] = _of_type(_function)
compiles("shape")(lambda a: operand(a).shape)
compiles("ndim")(lambda a: operand(a).ndim)
compiles("size")(lambda a, axis=None: operand(a).size if axis is None else operand(a).shape[axis])
PROPERTIES.update({name: operator.attrgetter(name) for name in ("itemsize", "nbytes", "ndim", "shape", "size")})
PROPERTIES.update(dtype=dtype_of)
