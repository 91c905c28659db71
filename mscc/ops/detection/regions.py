"""The features of rectangular regions, resampled to one size."""

from __future__ import annotations

import math
from functools import reduce
from operator import index
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, DType, TensorType, Value
from mscc.ir.dtypes import bool_, float32, float64, int64
from mscc.ops.arrays.layout import dims_of, permuted
from mscc.ops.arrays.padding import require_at_most
from mscc.ops.detection.boxes import Corners, columns_of
from mscc.ops.math.elementwise import at_least_float32, cast, clamp, maximum, minimum, where
from mscc.ops.math.reductions import all_, sum_
from mscc.ops.operands import check_choice, count, floats, read
from mscc.ops.program.state import stop_gradient
from mscc.ops.registry import operator, operator_class
from mscc.ops.spatial.sampling import Tap, blended, framed, framed_taps, weighted_pixels
from mscc.tensors.shapes import as_dim, as_shape, require_shape, smaller
from mscc.tensors.tensor import Tensor, as_tensor, wrap


def _rounded(rounding: p.Primitive, x: Tensor) -> Tensor:
    return wrap(rounding(read(x)))


def _image_numbers(numbers: Any, images: Dim) -> Tensor:
    given = as_tensor(numbers)
    fits = (given >= 0) & (cast(given, int64) < count(images, int64))
    p.require(read(all_(fits)), IndexError, "a region names none of the ", images, " images")
    return cast(given, int64)


class _Bins:
    """Divides each region along one axis into bins, each with evenly spaced samples."""

    def __init__(self, start: Tensor, side: Tensor, bins: int, samples: int | p.Primitive, length: Dim) -> None:
        self.length, self.last = length, count(length - 1, side.dtype)
        size = side / bins
        if isinstance(samples, int):
            self.samples = wrap(p.full(read(size).type, samples))
        else:
            self.samples = where(size > 0, maximum(_rounded(samples, size), 1), 0)
        self.step = size / maximum(self.samples, 1)
        self.first = start[:, None] + wrap(p.iota(size=bins, dtype=side.dtype)) * size[:, None] + self.step[:, None] / 2
        self.visited = cast(self.samples, int64)
        if not isinstance(samples, int):
            # They lie over half a pixel apart, so only this many can meet the image, however large the region is.
            most = count(2 * length + 6, side.dtype)
            skipped = _rounded(p.floor, (-2 - self.first) / self.step[:, None])
            skipped = minimum(maximum(skipped, 0), (self.samples - most)[:, None])
            self.first = where((self.samples > most)[:, None], self.first + skipped * self.step[:, None], self.first)
            self.visited = cast(minimum(self.samples, most), int64)

    def taps(self, regions: Tensor | None, number: Tensor) -> list[Tap]:
        """Returns the taps of one sample in each bin. A sample up to a pixel beyond the edge takes the edge."""
        first, step = (_of(regions, each) for each in (self.first, self.step))
        place = first + (cast(number, step.dtype) * step)[:, None]
        is_inside = (place >= -1) & (place <= self.last + 1)
        return framed_taps(minimum(maximum(place, 0), self.last), is_inside, self.length)


def _of(regions: Tensor | None, rows: Tensor) -> Tensor:
    return rows if regions is None else wrap(p.gather(read(rows), read(regions)))


def align_regions(
    features: Any,
    images: Any,
    boxes: Corners,
    size: tuple[int, int],
    samples: int | p.Primitive,
    *,
    takes_largest: bool = False,
) -> Tensor:
    """Returns the mean of the bilinear samples in each bin of regions (x, y, width, height), or their largest term.

    `samples` is their number along each axis of a bin, or how to round the bin's size to that number. Each iteration
    takes one sample in every bin of the regions that have one left, so the work follows the sum of their areas.
    """
    require_shape("features", features, None, None, None, None)
    if min(size) <= 0:
        raise ValueError(f"the pooled height and width must be positive, but are {size}")
    source = floats(features)
    (batch, channels, height, width), (total,) = dims_of(source), dims_of(boxes[0])
    pixels, numbers = framed(permuted(at_least_float32(source), (0, 2, 3, 1))), _image_numbers(images, batch)
    x, y, breadth, depth = (cast(stop_gradient(each), pixels.dtype) for each in boxes)
    down, across = _Bins(y, depth, size[0], samples, height), _Bins(x, breadth, size[1], samples, width)
    visits = down.visited * across.visited
    order = None if isinstance(samples, int) else p.top_positions(read(visits), count=total, descending=True)

    def take_sample(iteration: Value, carries: list[Value]) -> list[Value]:
        number, left, regions = wrap(iteration), total, None
        if order is not None:
            left = smaller(as_dim(sum_(visits > number, dtype=int64)), total)
            regions = wrap(p.slice_axis(order, 0, 0, left))
        in_a_row = _of(regions, across.visited)
        rows = [(at[:, :, None], weight[:, :, None]) for at, weight in down.taps(regions, number // in_a_row)]
        columns = [(at[:, None], weight[:, None]) for at, weight in across.taps(regions, number % in_a_row)]
        taps = pixels, _of(regions, numbers)[:, None, None], rows, columns
        if takes_largest:
            new = reduce(maximum, weighted_pixels(*taps), wrap(p.slice_axis(carries[0], 0, 0, left)))
        else:
            new = blended(*taps)
        window = {"starts": (0,) * 4, "steps": (1,) * 4, "accumulate": not takes_largest}
        return [p.scalar(True, bool_), p.write_slice(carries[0], read(new), **window)]

    most = maximum(wrap(p.reduce_max(read(visits), axes=(0,))), 0)
    rounds = samples * samples if isinstance(samples, int) else as_dim(most)
    start = p.full(TensorType(pixels.dtype, (total, *size, channels)), -math.inf if takes_largest else 0)
    (found,) = p.repeat_while(rounds, [start], take_sample)
    if order is not None:
        found = p.gather(found, p.scatter(order, p.iota(size=total, dtype=int64), order, accumulate=False))
    has_samples, divisors = (each[:, None, None, None] for each in (visits > 0, down.samples * across.samples))
    result = where(has_samples, wrap(found), 0) if takes_largest else wrap(found) / where(has_samples, divisors, 1)
    return cast(permuted(result, (0, 3, 1, 2)), source.dtype)


@operator_class("ROIAlign", init=["pooled_height", "pooled_width", "spatial_scale", "sample_num", "roi_end_mode"])
def _roi_align(
    features: Any,
    rois: Any,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    sample_num: int = 2,
    roi_end_mode: int = 1,
) -> Tensor:
    """Averages bilinear samples in each bin of the regions (image, x0, y0, x1, y1), which get no gradient.

    With a `sample_num` of 0, a bin has a sample for each whole pixel. `roi_end_mode` 1 counts the far corner as a
    pixel, and 0 widens a region to at least one.
    """
    check_choice("roi_end_mode", roi_end_mode, 0, 1)
    images, x0, y0, x1, y1 = columns_of("rois", rois, 5)
    sides = [(high + roi_end_mode - low) * spatial_scale for low, high in ((x0, x1), (y0, y1))]
    boxes = [x0 * spatial_scale, y0 * spatial_scale, *(side if roi_end_mode else maximum(side, 1) for side in sides)]
    return align_regions(
        features, images, boxes, (pooled_height, pooled_width), index(sample_num) if sample_num > 0 else p.floor
    )


def _crop_taps(
    low: Tensor, high: Tensor, size: Dim, length: Dim, method: str, dtype: DType
) -> tuple[list[Tap], Tensor]:
    """Returns the taps of each box along one axis, and which samples lie inside the image."""
    steps, last = wrap(p.iota(size=size, dtype=float64)), count(length - 1, float64)
    if method == "bilinear_v2":
        # It resizes a window of whole pixels, whose centers it keeps in proportion.
        begin, end = (cast(_rounded(p.trunc, x * count(length, x.dtype)), float64)[:, None] for x in (low, high))
        extent = maximum(end - begin + 1, 1)
        place = clamp(begin + clamp((steps + 0.5) * extent / count(size, float64) - 0.5, 0, extent - 1), 0, last)
    else:
        # In this form a box that ends at the edge has its last sample exactly there, and not outside.
        gaps = count(size - 1, float64)
        steps, gaps = where(gaps > 0, steps, 0.5), maximum(gaps, 1)
        place = (cast(low, float64)[:, None] * (gaps - steps) + cast(high, float64)[:, None] * steps) * last / gaps
        place = cast(cast(place, low.dtype), float64)  # What the boxes could not express must not decide a pixel.
    is_inside = (place >= 0) & (place <= last)
    place = where(is_inside, place, 0)
    if method == "nearest":
        ones = p.full(read(place).type.with_dtype(dtype), 1)
        return [(cast(place + 0.5, int64), wrap(ones))], is_inside
    below = _rounded(p.floor, place)
    part = cast(place - below, dtype)
    return [(cast(below, int64), 1 - part), (cast(_rounded(p.ceil, place), int64), part)], is_inside


@operator("CropAndResize", init=["method", "extrapolation_value"])
def crop_and_resize(
    image: Any, boxes: Any, box_indices: Any, crop_size: Any, method: str = "bilinear", extrapolation_value: float = 0.0
) -> Tensor:
    """Resamples boxes (y0, x0, y1, x1) of channels-last images, whose edges are at 0 and 1, and gives float32.

    "bilinear" and "nearest" give `extrapolation_value` outside the image; "bilinear_v2" repeats the edge.
    """
    check_choice("method", method, "bilinear", "nearest", "bilinear_v2")
    require_shape("image", image, None, None, None, None)
    pixels, sizes, (y0, x0, y1, x1) = as_tensor(image), as_shape(crop_size), columns_of("boxes", boxes)
    require_shape("box_indices", box_indices, dims_of(boxes)[0])
    if len(sizes) != 2:
        raise ValueError(f"crop_size is a height and a width, not {len(sizes)} numbers")
    batch, height, width, _ = dims_of(pixels)
    for each in (*sizes, height, width):
        require_at_most(1, each, "cropping needs sizes that are positive, but one is ", each)
    dtype = float64 if pixels.dtype is float64 else float32
    rows, has_row = _crop_taps(y0, y1, sizes[0], height, method, dtype)
    columns, has_column = _crop_taps(x0, x1, sizes[1], width, method, dtype)
    found = blended(
        pixels,
        _image_numbers(box_indices, batch)[:, None, None],
        [(at[:, :, None], weight[:, :, None]) for at, weight in rows],
        [(at[:, None], weight[:, None]) for at, weight in columns],
    )
    return cast(where(has_row[:, :, None, None] & has_column[:, None, :, None], found, extrapolation_value), float32)
