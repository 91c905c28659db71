"""Reductions over the slices that share an id, and histograms."""

from __future__ import annotations

import math
from typing import Any

from mscc import primitives as p
from mscc.ir import Value
from mscc.ir.dtypes import float32, float64, int32, int64
from mscc.ops.arrays.creation import ones_like
from mscc.ops.arrays.layout import dims_of, ravel
from mscc.ops.arrays.scattering import scattered
from mscc.ops.math.elementwise import cast, clamp, equal, finite_range, floor, isfinite, maximum, real_div, where
from mscc.ops.math.reductions import amax, amin
from mscc.ops.operands import read
from mscc.ops.registry import operator, operator_class
from mscc.tensors.indexing import checked_index
from mscc.tensors.shapes import as_dim, as_size, larger, require_equal
from mscc.tensors.tensor import Tensor, as_tensor, number_of_dim, wrap


def _by_segment(how: str, input: Any, segment_ids: Any, num_segments: Any, empty: Any = None) -> Tensor:
    """A segment without slices gets `empty`, or the number that changes nothing."""
    x, ids, size = read(input), as_tensor(segment_ids), as_size(num_segments)
    message = ("ids of shape ", dims_of(ids), " do not fit a tensor of shape ", x.shape)
    require_equal(max(ids.ndim, x.rank), x.rank, *message)
    for own, wanted in zip(dims_of(ids), x.shape, strict=False):
        require_equal(own, wanted, *message)
    is_kept = ids >= 0
    # Those that are left out go to one more segment, which is then dropped.
    chosen = checked_index(read(ids * is_kept), size)
    index = p.select(read(is_kept), chosen, p.broadcast_to(p.dim_value(size), chosen.shape))
    whole = x.type.with_shape((size + 1, *x.shape[ids.ndim :]))

    def kept(totals: Value) -> Tensor:
        return wrap(p.slice_axis(totals, 0, 0, size))

    if how in ("add", "mul"):
        return kept(read(scattered(how, p.full(whole, int(how == "mul")), input, [index])))
    lowest, highest = finite_range(x.dtype.real)
    bound = highest if how == "min" else lowest
    extremes = scattered(how, p.full(whole, bound * math.inf if x.dtype.is_float else bound), input, [index])
    is_used = p.scatter(
        p.zeros(whole), p.full(x.type.with_shape((*index.shape, *whole.shape[1:])), 1), index, accumulate=False
    )
    return where(equal(kept(is_used), 0), bound if empty is None else empty, kept(read(extremes)))


def _sorted_segments(how: str, input: Any, segment_ids: Any) -> Tensor:
    ids = as_tensor(segment_ids)
    p.require(read((ids >= 0).all()), ValueError, "a segment's id cannot be negative")
    return _by_segment(how, input, ids, amax(cast(ids, int64), initial=-1) + 1, 0)


def _segment_family(name: str, how: str) -> None:
    def unsorted(input: Any, segment_ids: Any, num_segments: Any) -> Tensor:
        """Reduces the slices in each of `num_segments` segments. A slice with a negative id is left out."""
        return _by_segment(how, input, segment_ids, num_segments)

    def up_to_largest(input: Any, segment_ids: Any) -> Tensor:
        """Reduces the slices in each segment up to the largest id. An empty segment has the extreme 0."""
        return _sorted_segments(how, input, segment_ids)

    unsorted.__name__ = f"unsorted_segment_{name}"
    operator(f"UnsortedSegment{name.title()}", method=True)(unsorted)
    operator_class(f"Segment{name.title()}")(up_to_largest)


for _name, _how in {"sum": "add", "prod": "mul", "max": "max", "min": "min"}.items():
    _segment_family(_name, _how)


@operator_class("SegmentMean")
def _segment_mean(input: Any, segment_ids: Any) -> Tensor:
    """Returns the mean of the slices in each segment up to the largest id, or 0 for an empty one."""
    sizes = _sorted_segments("add", ones_like(input), segment_ids)
    return real_div(_sorted_segments("add", input, segment_ids), maximum(sizes, 1))


def tally(bins: Any, size: Any, weights: Any = None) -> Tensor:
    """Returns the number of elements in each of `size` bins as int64, or their total weight.

    Negative bins are left out, and the others are below `size`.
    """
    if weights is None:
        return wrap(p.count_bins(read(ravel(bins)), size=as_size(size)))
    return _by_segment("add", ravel(weights), ravel(bins), size)


def occurrences(input: Any, weights: Any = None, minlength: Any = 0) -> Tensor:
    """Returns how often each integer from 0 to the largest occurs, as int64, or the total of its weights."""
    x = as_tensor(input)
    # Both extremes come before the check, so that one pass finds them.
    least, most = amin(x, initial=0), amax(cast(x, int64), initial=-1)
    p.require(read(least >= 0), ValueError, "bincount takes no negative integers")
    size = larger(as_dim(most + 1), as_size(minlength))
    return tally(x, number_of_dim(size), weights)


@operator(method=True)
def bincount(input: Any, weights: Any = None, minlength: Any = 0) -> Tensor:
    """Returns how often each integer from 0 to the largest occurs, as float32, or the total of its weights."""
    counts = occurrences(input, weights, minlength)
    return cast(counts, float32) if weights is None else counts


@operator_class("Bincount")
def _bincount(array: Any, size: Any, weights: Any) -> Tensor:
    """Returns the total weight of each integer below `size`. Empty weights count as ones."""
    x, given = as_tensor(array), as_tensor(weights)
    counts = tally(where(x < size, x, -1), size, None if given._type.size == 0 else given)
    return cast(counts, given.dtype)


def _bin_of(x: Tensor, bins: int, low: Tensor, high: Tensor) -> Tensor:
    """Elements outside the range go to the nearest bin."""
    if bins <= 0:
        raise ValueError(f"the number of bins must be positive, not {bins}")
    is_valid = (low < high) & isfinite(high - low)
    p.require(read(is_valid), ValueError, "a histogram's range must be finite, with its lower end first")
    return clamp(cast(floor((x - low) * bins / (high - low)), int64), 0, bins - 1)


@operator("Histogram", init=["bins", "min", "max"], method=True)
def histc(input: Any, bins: int = 100, min: float = 0.0, max: float = 0.0) -> Tensor:
    """Returns how many elements lie in each of `bins` equal parts of [min, max], or by default of their own range."""
    x = cast(input, float64)
    low, high = (amin(x), amax(x)) if min == max else (cast(min, float64), cast(max, float64))
    is_point = equal(low, high)
    low, high = where(is_point, low - 1, low), where(is_point, high + 1, high)
    return cast(tally(where((x >= low) & (x <= high), _bin_of(x, bins, low, high), -1), bins), as_tensor(input).dtype)


@operator_class("HistogramFixedWidth", init=["nbins", "dtype"])
def _fixed_width(input: Any, range: Any, nbins: int, dtype: Any = int32) -> Tensor:
    """Returns how many elements lie in each of `nbins` equal parts of a range. The outer bins take those beyond it."""
    ends = cast(range, float64)
    return cast(tally(_bin_of(cast(input, float64), nbins, ends[0], ends[1]), nbins), dtype)
