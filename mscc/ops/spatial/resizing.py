"""Resampling images: on a regular grid one axis at a time, or at any points."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from itertools import product as combinations
from operator import add, mul
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import Dim, DType, Shape, Value
from mscc.ir.dtypes import float64, int32, int64
from mscc.ir.ranges import likely
from mscc.ops.arrays.joining import stack
from mscc.ops.arrays.layout import dims_of, reshaped
from mscc.ops.arrays.padding import require_at_most
from mscc.ops.linalg.matmul import matmul
from mscc.ops.math.elementwise import at_least_float32, cast, where
from mscc.ops.operands import check_choice, count, floats, read
from mscc.ops.registry import operator, operator_class
from mscc.ops.spatial.pooling import adaptive_avg_pool
from mscc.ops.spatial.windows import check_rank, taken_along
from mscc.tensors.shapes import as_dim, as_shape, as_sizes, floor_quotient, require_equal
from mscc.tensors.tensor import Tensor, as_tensor, wrap

# A position on an axis, and the weight of what lies there.
Tap = tuple[Tensor, Any]
_INTERPOLATED = {"linear": 1, "bilinear": 2, "trilinear": 3, "bicubic": 2}


def _clipped(x: Tensor, last: Any) -> Tensor:
    """Clamps to [0, last], with no gradient at a bound."""
    return where(x <= 0, 0, where(x >= last, last, x))


def _cubic(distance: Tensor, sharpness: float, *, is_near: bool) -> Tensor:
    """Evaluates Keys's kernel, for a distance below 1 or between 1 and 2."""
    if is_near:
        return ((sharpness + 2) * distance - (sharpness + 3)) * distance * distance + 1
    return (((distance - 5) * distance + 8) * distance - 4) * sharpness


def cubic_kernel(distance: Tensor, sharpness: float) -> Tensor:
    """Evaluates Keys's kernel at any distance."""
    near, far = (_cubic(distance, sharpness, is_near=is_near) for is_near in (True, False))
    return where(distance < 1, near, where(distance < 2, far, 0))


def _taps(place: Tensor, sharpness: float | None, dtype: DType = int64) -> list[Tap]:
    """Returns the neighbours of a place between pixels: two for a linear kernel, and four for a cubic one."""
    below = wrap(p.floor(read(place)))
    first, part = cast(below, dtype), place - below
    if sharpness is None:
        return [(first, 1 - part), (first + 1, part)]
    distances = {-1: 1 + part, 0: part, 1: 1 - part, 2: 2 - part}
    return [(first + step, _cubic(far, sharpness, is_near=step in (0, 1))) for step, far in distances.items()]


def _source_places(length: Dim, size: Dim, grid: str, scale: float | None) -> Tensor:
    """Returns where each pixel of the result lies in the input.

    A grid maps "corners" to corners, "centers" of pixels in proportion, or counts from the "origin".
    """
    steps, old, new = wrap(p.iota(size=size, dtype=float64)), count(length, float64), count(size, float64)
    if grid == "corners":
        return steps * (old - 1) / where(new > 1, new - 1, 1)
    shift = 0.5 if grid == "centers" else 0.0
    return ((steps + shift) * old / new if scale is None else (steps + shift) / scale) - shift


def _nearest(x: Value, axis: int, size: Dim, grid: str, scale: float | None) -> Value:
    length = x.shape[axis]
    factor = floor_quotient(size, length) if isinstance(length, int) else 0 if scale is None else int(scale)
    if grid != "corners" and factor * length == size and scale in (None, factor):
        spaced = p.repeat_along(x, (*x.shape[: axis + 1], factor, *x.shape[axis + 1 :]), (axis + 1,))
        return p.reshape(spaced, shape=(*x.shape[:axis], size, *x.shape[axis + 1 :]))
    places = _source_places(length, size, grid, scale) + (0.0 if grid == "origin" else 0.5)
    return taken_along(x, axis, read(_clipped(cast(places, int64), count(length - 1, int64))))


def _interpolated(x: Tensor, axis: int, size: Dim, grid: str, scale: float | None, sharpness: float | None) -> Tensor:
    length = dims_of(x)[axis]
    places, last = _source_places(length, size, grid, scale), count(length - 1, int64)
    taps = _taps(_clipped(places, last) if sharpness is None else places, sharpness)
    if sharpness == -0.5:
        # This kernel leaves out what lies beyond the edge, where the others repeat the edge.
        taps = [(at, where((at >= 0) & (at <= last), weight, 0)) for at, weight in taps]
        total = reduce(add, [weight for _, weight in taps])
        taps = [(at, weight / total) for at, weight in taps]
    along = (size, *(1,) * (x.ndim - axis - 1))
    parts = [
        wrap(taken_along(read(x), axis, read(_clipped(at, last)))) * reshaped(cast(weight, x.dtype), along)
        for at, weight in taps
    ]
    return as_tensor(reduce(add, parts))


def resize(input: Any, sizes: Shape, kernel: str, grid: str, scales: Sequence[float] | None = None) -> Tensor:
    """Resamples the axes after (batch, channels) with a "nearest", "linear", "cubic" or "keys" kernel.

    The last two are Keys's cubic kernel, at a sharpness of -0.75 and of -0.5.
    """
    source = as_tensor(input) if kernel == "nearest" else floats(input)
    check_rank(read(source), len(sizes))
    x = source if kernel == "nearest" else at_least_float32(source)
    sharpness = {"cubic": -0.75, "keys": -0.5}.get(kernel)
    for axis, size in reversed(list(enumerate(sizes, 2))):
        for each in (size, dims_of(x)[axis]):
            require_at_most(1, each, "resizing needs sizes that are positive, but one is ", each)
        scale = None if scales is None else scales[axis - 2]
        if size == dims_of(x)[axis] and scale in (None, 1):
            x = wrap(read(x))
        elif kernel == "nearest":
            x = wrap(_nearest(read(x), axis, size, grid, scale))
        else:
            x = _interpolated(x, axis, size, grid, scale, sharpness)
    return cast(x, source.dtype)


def _for_each_axis(name: str, setting: Any, rank: int) -> list[Any]:
    given = as_sizes(setting) if isinstance(setting, tuple | list) or np.ndim(setting) else [setting] * rank
    if len(given) != rank:
        raise ValueError(f"{name} is one number, or one for each of the {rank} spatial axes, not {len(given)}")
    return given


def _scaled(length: Dim, scale: float) -> Dim:
    if not scale > 0:
        raise ValueError(f"a scale factor must be positive, but is {scale}")
    if isinstance(length, int):
        return math.floor(length * scale)
    return length * int(scale) if scale == int(scale) else as_dim(cast(count(length, float64) * scale, int64))


@operator(aliases=["upsample"])
def interpolate(
    input: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
) -> Tensor:
    """Resizes the axes after (batch, channels) to `size`, or by `scale_factor`."""
    check_choice("mode", mode, "nearest", "nearest-exact", "area", *_INTERPOLATED)
    lengths, scales = dims_of(input)[2:], None
    rank = _INTERPOLATED.get(mode, min(max(len(lengths), 1), 3))
    check_rank(read(input), rank)
    if (size is None) == (scale_factor is None):
        raise ValueError("give either size or scale_factor")
    if recompute_scale_factor and size is not None:
        raise ValueError("recompute_scale_factor needs a scale_factor, not a size")
    if align_corners is not None and mode not in _INTERPOLATED:
        raise ValueError(f"align_corners has no meaning for the mode {mode!r}")
    if size is None:
        scales = list(map(float, _for_each_axis("scale_factor", scale_factor, rank)))
    sizes = as_shape(_for_each_axis("size", size, rank)) if scales is None else tuple(map(_scaled, lengths, scales))
    if mode == "area":
        return adaptive_avg_pool(
            rank, input, [count(each, int64) if not isinstance(each, int) else each for each in sizes]
        )
    cubic = "cubic" if align_corners else "keys"
    kernel = cubic if mode == "bicubic" else "linear" if mode in _INTERPOLATED else "nearest"
    grid = "corners" if align_corners else "origin" if mode == "nearest" else "centers"
    return resize(input, sizes, kernel, grid, None if recompute_scale_factor else scales)


def _resizer(name: str, kernel: str, *init: str) -> None:
    def resized(input: Any, size: Any, align_corners: bool = False, half_pixel_centers: bool = False) -> Tensor:
        if align_corners and half_pixel_centers:
            raise ValueError("align_corners and half_pixel_centers cannot both be true")
        grid = "corners" if align_corners else "centers" if half_pixel_centers else "origin"
        chosen = "keys" if kernel == "cubic" and half_pixel_centers else kernel
        return resize(input, as_shape(_for_each_axis("size", size, 2)), chosen, grid)

    resized.__doc__ = f"Resizes images of shape (batch, channels, height, width) with a {kernel} kernel."
    operator_class(name, init=[*init, "align_corners", "half_pixel_centers"])(resized)


_resizer("ResizeNearestNeighbor", "nearest", "size")
_resizer("ResizeNearestNeighborV2", "nearest")
_resizer("ResizeBilinearV2", "linear")
_resizer("ResizeBicubic", "cubic")


@operator_class("ResizeLinear1D", init=["coordinate_transformation_mode"])
def _resize_linear(input: Any, size: Any, coordinate_transformation_mode: str = "align_corners") -> Tensor:
    """Resizes the last of three axes with a linear kernel."""
    check_choice("coordinate_transformation_mode", coordinate_transformation_mode, "align_corners", "half_pixel")
    return interpolate(input, size, mode="linear", align_corners=coordinate_transformation_mode == "align_corners")


@operator_class("UpsampleNearest3D")
def _upsample_nearest(input: Any, output_size: Any = None, scales: Any = None) -> Tensor:
    """Resizes a volume to `output_size` or by `scales`, taking the nearest voxel."""
    check_rank(read(input), 3)
    return interpolate(input, output_size, scales)


@operator_class("UpsampleTrilinear3D", init=["align_corners"])
def _upsample_trilinear(input: Any, output_size: Any = None, scales: Any = None, align_corners: bool = False) -> Tensor:
    """Resizes a volume to `output_size` or by `scales`, with a linear kernel."""
    return interpolate(input, output_size, scales, "trilinear", align_corners)


def _kept_inside(place: Tensor, length: Tensor, padding_mode: str, align_corners: bool) -> Tensor:
    if padding_mode == "reflection":
        low, extent = (0.0, length - 1) if align_corners else (-0.5, length)
        period = where(extent > 0, 2 * extent, 1)
        turned = (place - low) % period
        place = where(turned > extent, period - turned, turned) + low
    return place if padding_mode == "zeros" else _clipped(place, length - 1)


@operator()
def grid_sample(
    input: Any, grid: Any, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Tensor:
    """Samples an image or a volume at the points of `grid`, which are (x, y[, z]) with the edges at -1 and 1."""
    check_choice("mode", mode, "bilinear", "nearest", "bicubic")
    check_choice("padding_mode", padding_mode, "zeros", "border", "reflection")
    source, points, corners = floats(input), at_least_float32(grid), bool(align_corners)
    shape, rank = dims_of(source), source.ndim - 2
    message = ("a grid of shape ", dims_of(points), " does not fit an input of shape ", shape)
    require_equal(points.ndim, source.ndim if rank in (2, 3) else -1, *message)
    require_equal(dims_of(points)[-1], rank, *message)
    require_equal(dims_of(points)[0], shape[0], *message)

    def taps_along(axis: int) -> list[tuple[Tensor, Any, Tensor]]:
        require_at_most(1, shape[axis], "an empty image cannot be sampled")
        length, narrow = count(shape[axis], points.dtype), int32 if likely(shape[axis]) < 1 << 30 else int64
        unit = (points[..., rank + 1 - axis] + 1) / 2
        place = unit * (length - 1) if corners else unit * length - 0.5
        if mode == "bicubic":
            taps = [(_kept_inside(at, length, padding_mode, corners), w) for at, w in _taps(place, -0.75, place.dtype)]
        else:
            place = _kept_inside(place, length, padding_mode, corners)
            taps = _taps(place, None, place.dtype) if mode == "bilinear" else [(wrap(p.round_even(read(place))), 1)]
        tested = [(at, weight, (at >= 0) & (at < length)) for at, weight in taps]
        return [(cast(cast(where(inside, at, 0), narrow), int64), weight, inside) for at, weight, inside in tested]

    pixels, examples = p.move_axis(read(at_least_float32(source)), 1, rank + 1), p.positions(dims_of(points)[:-1], 0)
    parts = []
    for corner in combinations(*map(taps_along, range(2, rank + 2))):
        places, weights, are_inside = zip(*corner, strict=True)
        found = wrap(p.gather(pixels, examples, *map(read, places)))
        weight, is_inside = reduce(mul, weights), reduce(Tensor.__and__, are_inside)
        parts.append(where(is_inside[..., None], found, 0) * (weight[..., None] if mode != "nearest" else weight))
    return cast(wrap(p.move_axis(read(reduce(add, parts)), rank + 1, 1)), source.dtype)


def _grid_sampler(rank: int) -> None:
    @operator_class(f"GridSampler{rank}D", init=["interpolation_mode", "padding_mode", "align_corners"])
    def sample(
        input: Any,
        grid: Any,
        interpolation_mode: str = "bilinear",
        padding_mode: str = "zeros",
        align_corners: bool = False,
    ) -> Tensor:
        """Returns `grid_sample` for one rank."""
        check_rank(read(input), rank)
        return grid_sample(input, grid, interpolation_mode, padding_mode, align_corners)


_grid_sampler(2)
_grid_sampler(3)


@operator("AffineGrid", init=["align_corners"])
def affine_grid(theta: Any, size: Any, align_corners: bool = False) -> Tensor:
    """Returns the grid with which `grid_sample` applies affine maps, for a result of shape `size`."""
    maps, shape = floats(theta), as_shape(size)
    rank, lengths = len(shape) - 2, shape[2:]
    message = ("maps of shape ", dims_of(maps), " do not fit a result of shape ", shape)
    require_equal(maps.ndim, 3 if rank in (2, 3) else -1, *message)
    for own, wanted in zip(dims_of(maps), (shape[0], rank, rank + 1), strict=True):
        require_equal(own, wanted, *message)

    def centers(axis: int) -> Tensor:
        length = count(lengths[axis], float64)
        extent = where(length > 1, length - 1, 1) if align_corners else length
        return (2 * wrap(p.positions(lengths, axis, float64)) - (length - 1)) / extent

    points = cast(stack([centers(axis) for axis in reversed(range(rank))], -1), at_least_float32(maps).dtype)
    linear = reshaped(at_least_float32(maps)[..., :rank].mT, (shape[0], *(1,) * (rank - 1), rank, rank))
    return cast(matmul(points, linear) + reshaped(maps[..., rank], (shape[0], *(1,) * rank, rank)), maps.dtype)
