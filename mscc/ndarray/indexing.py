"""This module compiles reads and writes of an array's elements."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from mscc import numpy as mnp
from mscc import ops
from mscc import primitives as p
from mscc.functional.subprograms import current_stage
from mscc.ndarray.operands import (
    as_axis,
    as_viewable,
    cast,
    cast_same_kind,
    compiles,
    dtype_of,
    is_weak,
    operand,
    promoted,
    require_supported,
    result_type,
    snapshot_of,
    store,
    to_numpy,
    view,
)
from mscc.staging.values.lists import has_rows
from mscc.tensors.indexing import checked_index, get_item, set_item, true_indices
from mscc.tensors.mutation import assign
from mscc.tensors.ndarrays import FUNCTIONS, UFUNC_METHODS, StagedArray, StagedScalar
from mscc.tensors.shapes import broadcast_to
from mscc.tensors.tensor import Tensor, as_number, holds_tensors, value_of, wrap


def _index(index: Any) -> tuple[Any, ...]:
    def convert(item: Any) -> Any:
        require_supported(not isinstance(item, str))
        return operand(item) if has_rows(item) or (isinstance(item, list | tuple) and holds_tensors(item)) else item

    return tuple(map(convert, index if isinstance(index, tuple) else (index,)))


def _is_integer(item: Any) -> bool:
    if isinstance(item, Tensor):
        return not item.ndim and item.dtype.is_integer
    return isinstance(item, int | np.integer) and not isinstance(item, bool)


def _is_basic(items: tuple[Any, ...]) -> bool:
    """Return whether the index takes a view."""
    return all(item is None or item is ... or isinstance(item, slice) or _is_integer(item) for item in items)


def _keeps_order(items: tuple[Any, ...]) -> bool:
    """Return whether a basic index takes one contiguous run of elements."""
    rest = [item for item in items if item is not None]
    while rest and _is_integer(rest[0]):
        rest.pop(0)
    if rest and isinstance(rest[0], slice) and rest[0].step is None:
        rest.pop(0)
    return all(x is ... or (isinstance(x, slice) and x.start is x.stop is x.step is None) for x in rest)


def _has_run_time_step(item: Any) -> bool:
    return isinstance(item, slice) and isinstance(item.step, Tensor) and value_of(item.step).data is None


def _without_run_time_step(array: Any, items: tuple[Any, ...]) -> tuple[Any, ...]:
    """Replace a slice whose step is known only at run time by its positions, since a window's step is a constant."""
    axes = [at for at, item in enumerate(items) if _has_run_time_step(item)]
    if not axes:
        return items
    # Beside other index arrays, or integers, the positions would broadcast.
    require_supported(len(axes) == 1 and len(items) <= array.ndim and all(isinstance(x, slice) for x in items))
    (axis,) = axes
    item, size = items[axis], operand(array.shape[axis])
    step = cast_same_kind(item.step, np.intp)
    p.require(value_of(step != 0), ValueError, "slice step cannot be zero")
    is_forward = step > 0
    lowest = cast(is_forward, np.intp) - 1
    highest = size + lowest

    def bound(given: Any, is_low: Any) -> Any:
        if given is None:
            return ops.where(is_low, lowest, highest)
        at = cast_same_kind(operand(given), np.intp)
        return ops.minimum(ops.maximum(ops.where(at < 0, at + size, at), lowest), highest)

    start, stop = bound(item.start, is_forward), bound(item.stop, ~is_forward)
    count = ops.maximum(-((start - stop) // step), 0)
    return (*items[:axis], start + step * ops.arange(as_number(value_of(count))), *items[axis + 1 :])


def _get_item(array: Any, index: Any) -> Any:
    if array is np.r_ or array is np.c_:
        return to_numpy(_joined(array, index if isinstance(index, tuple) else (index,)))
    if array is np.mgrid or array is np.ogrid:
        return to_numpy(_grid(array, index))
    items = _index(index)
    if any(map(_has_run_time_step, items)):
        source = as_viewable(array)
        return snapshot_of(source, get_item(operand(source), _without_run_time_step(array, items)))
    is_element = len(items) == array.ndim and all(map(_is_integer, items))
    if is_element or not _is_basic(items) or isinstance(array, StagedScalar | np.generic) or _is_flat(array):
        return to_numpy(get_item(operand(array), items))
    return view(array, lambda x: get_item(x, items), keeps_order=_keeps_order(items))


def _is_flat(array: Any) -> bool:
    return isinstance(array, StagedArray) and array._is_flat


def _grid(trick: Any, index: Any) -> Any:
    def points(item: slice) -> Any:
        require_supported(
            all(x is None or is_weak(x) or type(x) is complex for x in (item.start, item.stop, item.step))
        )
        start = 0 if item.start is None else item.start
        if isinstance(item.step, complex):
            return FUNCTIONS[np.linspace](start, item.stop, int(abs(item.step)))
        return FUNCTIONS[np.arange](start, item.stop, 1 if item.step is None else item.step)

    if not isinstance(index, tuple):
        return points(index)
    grids = FUNCTIONS[np.meshgrid](*promoted(*map(points, index)), sparse=trick is np.ogrid, indexing="ij")
    return grids if trick is np.ogrid else ops.stack(list(map(operand, grids)))


def _joined(trick: Any, items: tuple[Any, ...]) -> Any:
    parts = promoted(*items)
    if trick is np.c_:
        return ops.cat([part if part.ndim > 1 else part.ravel()[:, None] for part in parts], -1)
    return ops.cat([ops.atleast_1d(part) for part in parts])


def _set_item(array: Any, index: Any, value: Any) -> None:
    current_stage().arrays.require_writable(array)
    items, new = _without_run_time_step(array, _index(index)), operand(value, dtype_of(array))
    is_element = len(items) == array.ndim and all(map(_is_integer, items))
    require_supported(not (is_element and new.ndim))
    if is_element and array.dtype.is_integer and isinstance(value, Tensor) and value.dtype.is_float:
        p.require(value_of(~ops.isnan(operand(value))), ValueError, "cannot convert float NaN to integer")
    if len(items) == 1 and isinstance(items[0], np.ndarray) and items[0].dtype == bool:
        items = (operand(items[0]),)
    if array._base is not None and _is_basic(items):
        # The steps join, so that only these elements of the base are written.
        array, items = view(array, lambda x: get_item(x, items)), (...,)
    set_item(array, items[0] if len(items) == 1 and isinstance(items[0], Tensor) else items, new)


FUNCTIONS.update({operator.getitem: _get_item, operator.setitem: _set_item})
compiles(methods="fill")(lambda a, value: _set_item(a, ..., value))


@compiles("copyto")
def _copyto(dst: Any, src: Any, *, where: Any = True) -> None:
    current_stage().arrays.require_writable(dst)
    new, old = promoted(src, dst)
    store(dst, new if where is True else ops.where(operand(where, bool), new, old))


@compiles("fill_diagonal")
def _fill_diagonal(a: Any, val: Any) -> None:
    require_supported(a.ndim == 2)
    places = ops.arange(ops.diagonal(operand(a)).shape[0])
    new = operand(val, result_type(a)).ravel()
    _set_item(a, (places, places), new[places % new.shape[0]])


@compiles("put", methods="put")
def _put(a: Any, ind: Any, v: Any) -> None:
    flat, places, new = operand(a).ravel(), operand(ind).ravel(), operand(v, result_type(a)).ravel()
    flat[places] = new[ops.arange(places.shape[0]) % new.shape[0]]
    _set_item(a, ..., flat.reshape(a.shape))


def _along(x: Any, indices: Any, axis: Any) -> tuple[Any, ...]:
    along = as_axis(axis, x.ndim)
    own = mnp.ix_(*map(ops.arange, x.shape))
    return (*own[:along], operand(indices), *own[along + 1 :])


compiles("put_along_axis")(lambda arr, indices, values, axis: _set_item(arr, _along(arr, indices, axis), values))


@compiles("take_along_axis")
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    return mnp.take_along_axis(operand(arr), operand(indices), axis)


@compiles("take", methods="take")
def _take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Any:
    x, along = (operand(a).ravel(), 0) if axis is None else (operand(a), axis)
    places = cast_same_kind(indices, np.intp) if isinstance(indices, Tensor) else operand(indices, np.intp)
    along = as_axis(along, x.ndim)
    if mode != "raise":
        # MindSpore's clip counts a negative index from the end.
        return mnp.take(x, ops.maximum(places, 0) if mode == "clip" else places, along, mode)
    return x[(*[slice(None)] * along, places)]


def _at(ufunc: Any, a: Any, indices: Any, b: Any) -> None:
    """Compile `np.add.at` and `np.subtract.at`, which count an index as often as it occurs."""
    current_stage().arrays.require_writable(a)
    flat, new = promoted(a, b)
    require_supported(ufunc in (np.add, np.subtract) and flat.dtype is a.dtype and not a.dtype.is_bool)
    places = value_of(ops.arange(a.size).reshape(a.shape)[_index(indices)])
    updates = broadcast_to(value_of(new if ufunc is np.add else -new), places.shape)
    assign(a, wrap(p.scatter(value_of(flat.ravel()), updates, places, accumulate=True)).reshape(a.shape))


UFUNC_METHODS["at"] = _at


@compiles("nonzero", methods="nonzero")
def _nonzero(a: Any) -> tuple[Any, ...]:
    mask = operand(a, bool)
    require_supported(mask.ndim)
    return tuple(map(wrap, true_indices(value_of(mask))))


def _register_triangle(name: str) -> None:
    @compiles(f"{name}_indices")
    def indices(n: Any, k: Any = 0, m: Any = None) -> Any:
        return _nonzero(mnp.tri(n, m, k) if name == "tril" else 1 - mnp.tri(n, m, k - 1))

    @compiles(f"{name}_indices_from")
    def indices_from(arr: Any, k: Any = 0) -> Any:
        rows, columns = arr.shape
        if isinstance(rows, int) and isinstance(columns, int):
            return getattr(np, f"{name}_indices")(rows, k, columns)
        return indices(rows, k, columns)


_register_triangle("tril")
_register_triangle("triu")
compiles("flatnonzero")(lambda a: _nonzero(operand(a).ravel())[0])
compiles("argwhere")(lambda a: ops.stack(_nonzero(a), 1))
compiles("unravel_index")(lambda indices, shape: mnp.unravel_index(operand(indices, np.intp), shape))


@compiles("delete")
def _delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    x, along = (operand(arr).ravel(), 0) if axis is None else (operand(arr), axis)
    along = as_axis(along, x.ndim)
    size = x.shape[along]
    if _is_integer(obj):
        places = ops.arange(size - 1)
        kept = places + (places >= wrap(checked_index(value_of(operand(obj, np.intp)), x._type.shape[along])))
    elif isinstance(size, int) and not holds_tensors(obj):
        kept = operand(np.delete(np.arange(size), obj))
    else:
        kept = ops.arange(size) >= 0
        kept[_index(obj)] = False
    return x[(*[slice(None)] * along, kept)]


@compiles("insert")
def _insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    x, along = (operand(arr).ravel(), 0) if axis is None else (operand(arr), axis)
    x, new = ops.moveaxis(x, along, 0), operand(values, result_type(arr))
    require_supported(isinstance(obj, int) and (new.ndim < x.ndim or x.ndim == 1))
    p.require(value_of(operand(x.shape[0]) >= abs(obj)), IndexError, f"index {obj} is out of bounds")
    new = new.ravel() if x.ndim == 1 else ops.broadcast_to(new, (1, *x.shape[1:]))
    return ops.moveaxis(ops.cat([x[:obj], new, x[obj:]]), 0, along)
