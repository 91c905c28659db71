"""NumPy's functions that move, join, split and pick elements."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mscc import ops
from mscc.numpy.arrays import EXPORTS, asarray, offer
from mscc.ops.arrays import gathering, joining, layout, searching
from mscc.ops.arrays.creation import arange
from mscc.ops.math.elementwise import cast, clamp, minimum, where
from mscc.ops.operands import check_choice, read
from mscc.staging.values.lists import RunTimeList
from mscc.tensors.shapes import as_axes, as_axis, as_size, as_sizes, broadcast_all
from mscc.tensors.tensor import Tensor, number_of_dim, wrap
from mscc.tensors.trace import invoke


def _same(name: str, first: str) -> None:
    """Offers an operator whose first argument may be any data, and is named as in NumPy."""
    operator = getattr(ops, name)

    def apply(a: Any = None, *args: Any, **kwargs: Any) -> Any:
        return operator(asarray(kwargs.pop(first, a)), *args, **kwargs)

    apply.__name__, apply.__doc__ = name, operator.__doc__
    offer(arrays=0)(apply)


for _name in "argwhere diagonal diff moveaxis rot90 squeeze tile transpose".split():
    _same(_name, "a")
for _name in "fliplr flipud".split():
    _same(_name, "m")
_same("ravel", "x")
_same("broadcast_to", "array")


@offer()
def reshape(x: Any, new_shape: Any) -> Tensor:
    """Returns the same elements in another shape, of which one size may be -1."""
    return layout.reshape(x, new_shape)


@offer()
def size(a: Any, axis: int | None = None) -> Any:
    """Returns the number of elements, in all or along one axis."""
    return a.size if axis is None else a.shape[axis]


@offer()
def expand_dims(a: Any, axis: Any) -> Any:
    """Adds an axis of size 1 at each of the places."""
    for each in as_axes(axis, a.ndim + len(as_sizes(axis))) if as_sizes(axis) else ():
        a = layout.expand_dims(a, each)
    return a


@offer()
def swapaxes(x: Any, axis1: int, axis2: int) -> Tensor:
    """Exchanges two axes."""
    return layout.swapaxes(x, axis1, axis2)


@offer()
def rollaxis(x: Any, axis: int, start: int = 0) -> Tensor:
    """Moves an axis to just before the one at `start`."""
    before = start + x.ndim if start < 0 else start
    return layout.moveaxis(x, axis, before - 1 if as_axis(axis, x.ndim) < before else before)


@offer()
def flip(m: Any, axis: Any = None) -> Tensor:
    """Reverses the order of elements along the axes, or along all."""
    return layout.flip(m, tuple(range(m.ndim)) if axis is None else axis)


@offer()
def roll(a: Any, shift: Any, axis: Any = None) -> Tensor:
    """Shifts elements along the axes, or along the flattened tensor; those that fall off come back in front."""
    shifts, axes = as_sizes(shift), as_sizes(0 if axis is None else axis)
    shifts, axes = shifts * (len(axes) if len(shifts) == 1 else 1), axes * (len(shifts) if len(axes) == 1 else 1)
    rolled = gathering.roll(a.ravel() if axis is None else a, shifts, axes)
    return layout.reshaped(rolled, layout.dims_of(a))


@offer()
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Tensor:
    """Repeats each slice along `axis`, or each element of the flattened tensor."""
    return gathering.repeat_interleave(a, repeats, axis)


@offer(arrays=0)
def broadcast_arrays(*args: Any) -> list[Tensor]:
    """Returns each tensor in their common shape."""
    return list(map(wrap, broadcast_all([read(asarray(each)) for each in args])))


def _at_least(operator: Callable[[Any], Any]) -> None:
    def apply(*arys: Any) -> Any:
        results = [operator(asarray(each)) for each in arys]
        return results[0] if len(results) == 1 else results

    apply.__name__, apply.__doc__ = operator.__name__, operator.__doc__
    offer(arrays=0)(apply)


def _tensors(arrays: Any) -> Any:
    return arrays if isinstance(arrays, RunTimeList) else [asarray(each) for each in arrays]


def _joiner(operator: Callable[[Any], Tensor]) -> None:
    def apply(tup: Any) -> Tensor:
        return operator(_tensors(tup))

    apply.__name__, apply.__doc__ = operator.__name__, operator.__doc__
    offer(arrays=0)(apply)


for _operator in (joining.atleast_1d, joining.atleast_2d, joining.atleast_3d):
    _at_least(_operator)
for _joining in (joining.hstack, joining.vstack, joining.dstack, joining.column_stack):
    _joiner(_joining)


@offer(arrays=0)
def concatenate(arrays: Any, axis: int | None = 0) -> Tensor:
    """Joins tensors along an axis that they have, or flattened."""
    parts = _tensors(arrays)
    return joining.cat([x.ravel() for x in parts]) if axis is None else joining.cat(parts, axis)


@offer(arrays=0)
def stack(arrays: Any, axis: int = 0) -> Tensor:
    """Joins tensors of one shape along a new axis."""
    return joining.stack(_tensors(arrays), axis)


for _name in ("concatenate", "stack"):
    EXPORTS[_name].takes_run_time_list = True


@offer(arrays=2)
def append(arr: Any, values: Any, axis: int | None = None) -> Tensor:
    """Joins two tensors along an axis, or flattened."""
    return concatenate((arr, values), axis)


@offer()
def array_split(x: Any, indices_or_sections: Any, axis: int = 0) -> tuple[Tensor, ...]:
    """Cuts an axis at the listed indices, or into so many parts, of which the first may be one larger."""
    return joining.tensor_split(x, indices_or_sections, axis)


@offer()
def split(x: Any, indices_or_sections: Any, axis: int = 0) -> tuple[Tensor, ...]:
    """Cuts an axis at the listed indices, or into so many equal parts."""
    if isinstance(indices_or_sections, int):
        return joining.split_evenly(x, axis, indices_or_sections)
    return array_split(x, indices_or_sections, axis)


def _splitter(name: str, axis: int) -> None:
    def apply(x: Any, indices_or_sections: Any) -> tuple[Tensor, ...]:
        return split(x, indices_or_sections, 0 if axis == x.ndim == 1 else axis)

    apply.__name__, apply.__doc__ = name, f"Applies `split` along axis {axis}."
    offer()(apply)


for _axis, _name in enumerate(("vsplit", "hsplit", "dsplit")):
    _splitter(_name, _axis)


@offer(arrays=2)
def take(a: Any, indices: Any, axis: int | None = None, mode: str = "clip") -> Tensor:
    """Returns the slices along `axis` at the indices, or those elements of the flattened tensor."""
    return gathering.take(a, indices, axis, mode)


@offer(arrays=2)
def take_along_axis(arr: Any, indices: Any, axis: int | None) -> Tensor:
    """Gathers along `axis`: for axis 0, `result[i, j] = arr[indices[i, j], j]`. The other axes broadcast."""
    x, along = (arr.ravel(), 0) if axis is None else (arr, as_axis(axis, arr.ndim))
    if x.ndim != indices.ndim:
        raise ValueError(f"the indices must have rank {x.ndim}, not {indices.ndim}")
    own = EXPORTS["ix_"](*map(arange, x.shape))
    chosen: Tensor = x[(*own[:along], indices, *own[along + 1 :])]
    return chosen


@offer()
def choose(a: Any, choices: Any, mode: str = "clip") -> Tensor:
    """Returns each element from the one of `choices` that the element of `a` numbers."""
    return gathering.choose(a, _tensors(choices), mode)


@offer()
def unique(x: Any, return_inverse: bool = False) -> Any:
    """Returns the distinct elements in ascending order; with `return_inverse`, also each element's index among them."""
    found = searching.sorted_unique(x.ravel(), return_inverse=return_inverse)
    return (found[0], found[1].int()) if return_inverse else found


@offer(arrays=2)
def isin(element: Any, test_elements: Any, invert: bool = False) -> Tensor:
    """Returns whether each element is among `test_elements`, or with `invert` is not."""
    return searching.isin(element, test_elements) ^ invert


@offer(arrays=2)
def in1d(ar1: Any, ar2: Any, invert: bool = False) -> Tensor:
    """Returns `isin` of the flattened tensor."""
    return isin(ar1.ravel(), ar2, invert)


@offer(arrays=2)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Tensor:
    """Returns the distinct elements of `ar1` that are not in `ar2`."""
    values = ar1.ravel() if assume_unique else unique(ar1)
    return gathering.masked_select(values, isin(values, ar2, True))


@offer(arrays=2)
def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False) -> Any:
    """Returns the distinct elements that both have, in order; if asked, also where each first has them."""
    values = unique(ar1)
    common = gathering.masked_select(values, isin(values, ar2))
    sorts = (x.ravel().sort() for x in (ar1, ar2))
    return (common, *(order[ordered.searchsorted(common)] for ordered, order in sorts)) if return_indices else common


@offer(arrays=2)
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Tensor:
    """Returns where each of `v` would go in the sorted vector `a`."""
    return searching.searchsorted(a, v, out_int32=True, side=side, sorter=sorter)


@offer(arrays=2)
def digitize(x: Any, bins: Any, right: bool = False) -> Tensor:
    """Returns the number of each element's bin, whose edges rise or fall.

    With `right`, a bin includes its larger edge.
    """
    before = searchsorted(bins.sort()[0], x, "left" if right else "right")
    return where((bins[:1] > bins[-1:]).any(), bins.shape[0] - before, before)


_STATISTICS = {"maximum": "amax", "minimum": "amin", "mean": "mean"}


def _pairs(given: Any, rank: int) -> Any:
    return np.broadcast_to(np.asarray(given), (rank, 2)).tolist()


def pad_widths(given: Any, rank: int) -> list[list[Any]]:
    """Returns the widths before and after each axis, which may be known only at run time."""
    found: list[Any] = []

    def numbered(item: Any) -> Any:
        if isinstance(item, tuple | list) or getattr(item, "ndim", 0) > 0:
            return [numbered(each) for each in item]
        found.append(number_of_dim(as_size(item)))
        return len(found) - 1

    return [[found[at] for at in pair] for pair in _pairs(numbered(given), rank)]


def _padded(x: Any, widths: list[int], mode: str, values: list[Any], lengths: list[Any]) -> Any:
    """Pads along the first axis."""
    size, column = x.shape[0], (..., *[None] * (x.ndim - 1))
    places = arange(-widths[0], size + widths[1])
    if mode in ("reflect", "symmetric"):
        period = 2 * size - 2 if mode == "reflect" else 2 * size
        mirror = period if mode == "reflect" else period - 1
        return x[minimum(places % period, mirror - places % period)]
    inside = x[places % size if mode == "wrap" else clamp(places, 0, size - 1)]
    if mode in ("wrap", "edge"):
        return inside
    for side, distance in enumerate((-places[column], places[column] - (size - 1))):
        fill = values[side]
        if mode == "linear_ramp":
            fill = inside + (fill - cast(inside, "float64")) * distance / max(widths[side], 1)
            fill = fill if x.dtype.is_float else fill.floor()
        elif mode in _STATISTICS:
            part = x if lengths[side] is None else x[-lengths[side] :] if side else x[: lengths[side]]
            fill = getattr(cast(part, "float64") if mode == "mean" else part, _STATISTICS[mode])(0)
            fill = fill if x.dtype.is_float else fill.round()
        inside = where(distance > 0, cast(fill, x.dtype), inside)
    return inside


@offer()
def pad(
    arr: Any,
    pad_width: Any,
    mode: str = "constant",
    stat_length: Any = None,
    constant_values: Any = 0,
    end_values: Any = 0,
    reflect_type: str = "even",
) -> Any:
    """Pads each axis with widths (before, after), in one of NumPy's modes."""
    check_choice("mode", mode, "constant", "edge", "wrap", "reflect", "symmetric", "linear_ramp", "empty", *_STATISTICS)
    check_choice("reflect_type", reflect_type, "even")
    values = end_values if mode == "linear_ramp" else constant_values
    settings = zip(
        pad_widths(pad_width, arr.ndim), _pairs(values, arr.ndim), _pairs(stat_length, arr.ndim), strict=True
    )
    for axis, (widths, fills, lengths) in enumerate(settings):
        arr = _padded(arr.moveaxis(axis, 0), widths, mode, fills, lengths).moveaxis(0, axis)
    return arr


@offer(arrays=0)
def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any) -> Tensor:
    """Calls `func1d` on each vector along `axis`. The axes of its result take that axis's place."""
    x = layout.moveaxis(asarray(arr), axis, -1)
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    results = stack([invoke(func1d, row, *args, **kwargs) for row in rows])
    added, along = range(results.ndim - 1), as_axis(axis, x.ndim)
    whole = layout.reshape(results, (*x.shape[:-1], *results.shape[1:]))
    return layout.moveaxis(whole, [x.ndim - 1 + each for each in added], [along + each for each in added])


@offer(arrays=0)
def apply_over_axes(func: Callable[..., Any], a: Any, axes: Any) -> Tensor:
    """Calls `func(a, axis)` for each axis in turn, and puts back an axis that it drops."""
    x = asarray(a)
    for axis in as_sizes(axes):
        result = invoke(func, x, as_axis(axis, x.ndim))
        x = result if result.ndim == x.ndim else layout.expand_dims(result, axis)
    return x
