"""This module compiles the functions that reshape, join, split, pad and sort."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mscc import numpy as mnp
from mscc import ops
from mscc import primitives as p
from mscc.ndarray.operands import (
    allow_other_choice,
    as_axes,
    as_axis,
    as_viewable,
    cast,
    cast_same_kind,
    common,
    compiles,
    operand,
    require_supported,
    snapshot_of,
    store,
    to_array,
    view,
)
from mscc.numpy.rearranging import pad_widths
from mscc.ops.arrays.segments import tally
from mscc.ops.arrays.sorting import first_occurrences
from mscc.staging.objects.source import interpreted
from mscc.staging.values.lists import has_rows
from mscc.tensors.ndarrays import METHODS, PROPERTIES, StagedArray, StagedScalar
from mscc.tensors.shapes import as_dim, as_sizes, broadcast_all, require_equal, smaller
from mscc.tensors.tensor import Tensor, number_of_dim, value_of, wrap
from mscc.tensors.trace import invoke

# Views.


@compiles("reshape")
def _reshape(a: Any, shape: Any, order: str = "C") -> Any:
    require_supported(order == "C")
    source, sizes = as_viewable(a), tuple(as_sizes(shape))
    if getattr(source, "_is_contiguous", True):
        return view(source, lambda x: x.reshape(sizes), keeps_order=True)
    return snapshot_of(source, operand(source).reshape(sizes))  # Its strides decide whether NumPy copies it.


def _one_or_many(sizes: tuple[Any, ...]) -> Any:
    return sizes[0] if len(sizes) == 1 else sizes


@compiles("transpose permute_dims")
def _transpose(a: Any, axes: Any = None) -> Any:
    if isinstance(a, StagedScalar):
        return a
    return view(a, lambda x: ops.transpose(x, axes) if x.ndim > 1 else x, keeps_order=operand(a).ndim < 2)


def _with_axes(a: Any, axes: tuple[int, ...]) -> Any:
    """Return a view that has a new axis of size 1 at each of these positions."""
    return view(
        a, lambda x: x[(*(None if at in axes else slice(None) for at in range(x.ndim + len(axes))),)], keeps_order=True
    )


@compiles("squeeze", methods="squeeze")
def _squeeze(a: Any, axis: Any = None) -> Any:
    shape = operand(a).shape
    axes = [at for at in as_axes(axis, len(shape)) if axis is not None or shape[at] == 1]
    for at in axes:
        require_equal(as_dim(shape[at]), 1, "cannot select an axis to squeeze out which has size not equal to one")
    return view(a, lambda x: x[(*(0 if at in axes else slice(None) for at in range(x.ndim)),)], keeps_order=True)


@compiles("flip")
def _flip(m: Any, axis: Any = None) -> Any:
    axes = as_axes(axis, operand(m).ndim)
    return view(m, lambda x: x[(*(slice(None, None, -1 if at in axes else None) for at in range(x.ndim)),)])


def _at_least(added: dict[int, tuple[int, ...]]) -> Callable[..., Any]:
    def widen(a: Any) -> Any:
        axes = added.get(operand(a).ndim, ())
        return a if type(a) is StagedArray and not axes else _with_axes(a, axes)

    return lambda *arys: _one_or_many(tuple(map(widen, arys)))


def _read_only(a: Any, take: Callable[[Any], Any]) -> Any:
    source = as_viewable(a)
    return snapshot_of(source, take(operand(source)))


@compiles("diagonal", methods="diagonal")
def _diagonal(a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return _read_only(a, lambda x: ops.diagonal(x, offset, axis1, axis2))


@compiles("broadcast_arrays")
def _broadcast_arrays(*args: Any) -> Any:
    values = broadcast_all([value_of(operand(each)) for each in args])
    return tuple(snapshot_of(as_viewable(each), wrap(value)) for each, value in zip(args, values, strict=True))


@compiles("sliding_window_view", within=np.lib.stride_tricks)
def _sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Any:
    def windows(whole: Any) -> Any:
        for along, size in zip(as_axes(axis, whole.ndim), as_sizes(window_shape), strict=True):
            fits = operand(whole.shape[along] >= size)
            p.require(value_of(operand(size) >= 0), ValueError, "`window_shape` cannot contain negative values")
            p.require(value_of(fits), ValueError, "window shape cannot be larger than input array shape")
            places = ops.arange(whole.shape[along] - size + 1)[:, None] + ops.arange(size)
            whole = ops.moveaxis(whole[(*[slice(None)] * along, places)], along + 1, -1)
        return whole

    return _read_only(x, windows)


def _parts(x: Any, cuts: Any, axis: Any, *, must_divide: bool) -> list[Any]:
    along = as_axis(axis, x.ndim)
    if isinstance(cuts, int | np.integer):
        each, extra = divmod(x.shape[along], int(cuts))
        if must_divide:
            require_equal(as_dim(extra), 0, "array split does not result in an equal division")
        cuts = [at * each + number_of_dim(smaller(at, as_dim(extra))) for at in range(1, cuts)]
    return [x[(*[slice(None)] * along, slice(*ends))] for ends in zip([None, *cuts], [*cuts, None], strict=True)]


def _split(ary: Any, indices_or_sections: Any, axis: Any = 0, *, must_divide: bool = True) -> Any:
    return view(ary, lambda x: _parts(x, indices_or_sections, axis, must_divide=must_divide), keeps_order=axis == 0)


compiles("split")(_split)
compiles("array_split")(
    lambda ary, indices_or_sections, axis=0: _split(ary, indices_or_sections, axis, must_divide=False)
)
compiles("vsplit")(lambda ary, indices_or_sections: _split(ary, indices_or_sections))
compiles("hsplit")(lambda ary, indices_or_sections: _split(ary, indices_or_sections, min(operand(ary).ndim - 1, 1)))
compiles(methods="reshape")(lambda a, *shape, order="C": _reshape(a, _one_or_many(shape), order))
compiles(methods="transpose")(lambda a, *axes: _transpose(a, _one_or_many(axes) or None))
compiles("ravel", methods="ravel")(lambda a, order="C": _reshape(a, -1, order))
compiles(methods="flatten")(lambda a: operand(a).ravel())
compiles("swapaxes", methods="swapaxes")(lambda a, axis1, axis2: view(a, lambda x: ops.swapaxes(x, axis1, axis2)))
compiles("moveaxis")(lambda a, source, destination: view(a, lambda x: ops.moveaxis(x, source, destination)))
compiles("expand_dims")(lambda a, axis: _with_axes(a, as_axes(axis, operand(a).ndim + len(as_sizes(axis)))))
compiles("fliplr")(lambda m: _flip(m, 1))
compiles("flipud")(lambda m: _flip(m, 0))
compiles("rot90")(lambda m, k=1, axes=(0, 1): view(m, lambda x: ops.rot90(x, k, axes)))
compiles("atleast_1d")(_at_least({0: (0,)}))
compiles("atleast_2d")(_at_least({0: (0, 1), 1: (0,)}))
compiles("atleast_3d")(_at_least({0: (0, 1, 2), 1: (0, 2), 2: (2,)}))
compiles("broadcast_to")(lambda array, shape: _read_only(array, lambda x: mnp.broadcast_to(x, tuple(as_sizes(shape)))))
compiles("diag")(lambda v, k=0: _diagonal(v, k) if operand(v).ndim == 2 else mnp.diag(operand(v), k))


def _flat(a: Any) -> Any:
    flat = _reshape(a, -1)
    flat._is_flat = True
    return flat


PROPERTIES.update(flat=_flat, T=_transpose, mT=lambda a: METHODS["swapaxes"](a, -1, -2))


# New arrays.


def _joiner(join: Callable[[Any], Any], join_stacked: Callable[[Any], Any]) -> Callable[..., Any]:
    """Join a sequence of arrays. One that a run-time loop has filled comes as one array, with a leading axis."""

    def apply(tup: Any, *, dtype: Any = None) -> Any:
        require_supported(isinstance(tup, list | tuple | Tensor | np.ndarray))
        is_stacked = has_rows(tup) or not isinstance(tup, list | tuple)
        result = join_stacked(operand(tup)) if is_stacked else join(common(*tup))
        return result if dtype is None else cast_same_kind(result, dtype)

    return apply


def _merged(stacked: Any, axis: int) -> Any:
    along = as_axis(axis, stacked.ndim - 1)
    count, *shape = stacked.shape
    return ops.moveaxis(stacked, 0, along).reshape((*shape[:along], count * shape[along], *shape[along + 1 :]))


@compiles("concatenate concat")
def _concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    join = _joiner(
        lambda parts: mnp.concatenate(parts, axis), lambda x: x.ravel() if axis is None else _merged(x, axis)
    )
    return join(arrays, dtype=dtype)


@compiles("stack")
def _stack(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    return _joiner(lambda parts: ops.stack(parts, axis), lambda x: ops.moveaxis(x, 0, axis))(arrays, dtype=dtype)


def _rows(x: Any) -> Any:
    return _merged(x, 0) if x.ndim > 2 else x if x.ndim == 2 else x[:, None]


def _layers(x: Any) -> Any:
    added = {1: (slice(None), None, None, None), 2: (slice(None), None, slice(None), None), 3: (..., None)}
    return _merged(x[added[x.ndim]] if x.ndim in added else x, 2)


compiles("vstack")(_joiner(ops.vstack, _rows))
compiles("hstack")(_joiner(ops.hstack, lambda x: _merged(x, 1) if x.ndim > 2 else x.ravel()))
compiles("dstack")(_joiner(ops.dstack, _layers))
compiles("column_stack")(_joiner(ops.column_stack, lambda x: _merged(x, 1) if x.ndim > 2 else _rows(x).T))
compiles("append")(lambda arr, values, axis=None: _concatenate((arr, values), axis))


@compiles("block")
def _block(arrays: Any) -> Any:
    def depth_of(item: Any) -> int:
        return 1 + depth_of(item[0]) if isinstance(item, list) else 0

    def join(item: Any, depth: int) -> Any:
        require_supported(depth_of(item) == depth and not has_rows(item))
        if not depth:
            return operand(item)
        parts = common(*(join(each, depth - 1) for each in item))
        rank = max(depth, *(part.ndim for part in parts))
        return ops.cat([part[(None,) * (rank - part.ndim)] for part in parts], -depth)

    return join(arrays, depth_of(arrays))


@compiles("pad")
def _pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    require_supported(mode in ("constant", "edge", "reflect", "symmetric", "wrap"))
    x = operand(array)
    if mode != "constant":
        require_supported(mode != "reflect" or not any(isinstance(size, int) and size == 1 for size in x.shape))
        return mnp.pad(x, pad_width, mode)
    fills = ops.broadcast_to(operand(constant_values, x.dtype.numpy), (x.ndim, 2))
    for axis, pair in enumerate(pad_widths(pad_width, x.ndim)):
        before, after = (
            ops.broadcast_to(fills[axis, side], (*x.shape[:axis], width, *x.shape[axis + 1 :]))
            for side, width in enumerate(pair)
        )
        x = ops.cat([before, x, after], axis)
    return x


@compiles("repeat", methods="repeat")
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    return mnp.repeat(operand(a), repeats.tolist() if isinstance(repeats, np.ndarray | np.generic) else repeats, axis)


compiles("tile")(lambda A, reps: ops.tile(operand(A), tuple(as_sizes(reps))))
compiles("roll")(lambda a, shift, axis=None: mnp.roll(operand(a), shift, axis))
compiles("tril")(lambda m, k=0: mnp.tril(operand(m), k))
compiles("triu")(lambda m, k=0: mnp.triu(operand(m), k))
compiles("diagflat")(lambda v, k=0: mnp.diagflat(operand(v), k))


@interpreted
def _each_row(function: Any, rows: Any, args: Any, kwargs: Any) -> Any:
    return np.array([function(row, *args, **kwargs) for row in rows])


@compiles("apply_along_axis")
def _apply_along_axis(func1d: Any, axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    along = as_axis(axis, operand(arr).ndim)
    x = ops.moveaxis(operand(arr), along, -1)
    rows = snapshot_of(as_viewable(arr), x.reshape(math.prod(x.shape[:-1]), x.shape[-1]))
    results = operand(invoke(_each_row, func1d, rows, args, kwargs))
    added = range(results.ndim - 1)
    whole = results.reshape((*x.shape[:-1], *results.shape[1:]))
    return to_array(ops.moveaxis(whole, [x.ndim - 1 + at for at in added], [along + at for at in added]))


# Sorting and searching.


def _sorted(a: Any, axis: Any) -> Any:
    return ops.sort(operand(a).ravel()) if axis is None else ops.sort(operand(a), axis)


compiles("sort")(lambda a, axis=-1, kind=None, *, stable=None: _sorted(a, axis)[0])
compiles("argsort", methods="argsort")(lambda a, axis=-1, kind=None, *, stable=None: cast(_sorted(a, axis)[1], np.intp))


@compiles("lexsort")
def _lexsort(keys: Any, axis: int = -1) -> Any:
    first, *others = map(operand, keys)
    order = _sorted(first, axis)[1]
    # Each sort is stable, so the last key decides first.
    for key in others:
        require_supported(key.ndim == first.ndim)
        require_equal(key._type.size, first._type.size, "all keys need to be the same shape")
        order = mnp.take_along_axis(order, _sorted(mnp.take_along_axis(key, order, axis), axis)[1], axis)
    return cast(order, np.intp)


@compiles("partition")
def _partition(a: Any, kth: Any, axis: Any = -1) -> Any:
    allow_other_choice()
    return _sorted(a, axis)[0]


@compiles("argpartition")
def _argpartition(a: Any, kth: Any, axis: Any = -1) -> Any:
    allow_other_choice()
    return cast(_sorted(a, axis)[1], np.intp)


@compiles(methods="sort")
def _sort_in_place(a: Any, axis: Any = -1, kind: Any = None) -> None:
    store(a, _sorted(a, axis)[0])


@compiles("searchsorted", methods="searchsorted")
def _searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    ordered, wanted = common(a, v)
    return cast(mnp.searchsorted(ordered, wanted, side=side), np.intp)


@compiles("unique")
def _unique(ar: Any, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False) -> Any:
    x = operand(ar)
    # Only the first of each value is sorted.
    firsts = ops.nonzero(wrap(first_occurrences(value_of(x.ravel()))[0]))[:, 0]
    ordered, order = ops.sort(x.ravel()[firsts])
    earlier = ops.roll(ordered, 1, 0)
    # NumPy counts all NaNs as one value.
    is_first = (ops.arange(ordered.size) == 0) | ((ordered != earlier) & (earlier == earlier))
    starts = ops.nonzero(is_first)[:, 0]
    results = [ordered[starts]]
    if return_index:
        results.append(cast(firsts[order[starts]], np.intp))
    if return_inverse:
        results.append(_searchsorted(results[0], x))
    if return_counts:
        results.append(tally(_searchsorted(results[0], x), starts.size))
    return _one_or_many(tuple(results))


@compiles("digitize")
def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    values, edges = common(x, bins)
    return cast(mnp.digitize(values, edges, right=right), np.intp)


@compiles("isin")
def _isin(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    values, members = common(element, test_elements)
    return mnp.isin(values, members, invert=invert)


# Sets.


def _members(a: Any, assume_unique: bool) -> Any:
    return operand(a).ravel() if assume_unique else _unique(a)


def _sorted_together(ar1: Any, ar2: Any, assume_unique: bool) -> Any:
    """Return the members of both in order. A common member comes twice."""
    return ops.sort(ops.cat(common(_members(ar1, assume_unique), _members(ar2, assume_unique))))[0]


@compiles("setdiff1d")
def _setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    members = _members(ar1, assume_unique)
    return members[_isin(members, ar2, invert=True)]


@compiles("intersect1d")
def _intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False) -> Any:
    ordered = _sorted_together(ar1, ar2, assume_unique)
    both = ordered[:-1][ordered[1:] == ordered[:-1]]
    if not return_indices:
        return both
    sorts = (ops.sort(operand(each).ravel()) for each in (ar1, ar2))
    return (both, *(cast(order[_searchsorted(own, both)], np.intp) for own, order in sorts))


@compiles("setxor1d")
def _setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    ordered = _sorted_together(ar1, ar2, assume_unique)
    places = ops.arange(ordered.shape[0])
    is_first = (places == 0) | (ordered != ops.roll(ordered, 1, 0))
    return ordered[is_first & ops.roll(is_first, -1, 0)]


compiles("union1d")(lambda ar1, ar2: _unique(_concatenate((ar1, ar2), None)))
