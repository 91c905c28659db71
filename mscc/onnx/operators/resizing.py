"""`Resize`: each axis in turn is read at the places where the result's elements fall."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from mscc import ops
from mscc import primitives as p
from mscc.ir import Dim
from mscc.ir.dtypes import float32, float64, int64
from mscc.onnx.operators.layout import axes_of
from mscc.onnx.table import dims, rule
from mscc.ops.arrays.layout import dims_of, reshaped
from mscc.ops.arrays.padding import require_at_most
from mscc.ops.math.elementwise import at_least_float32
from mscc.ops.operands import check_choice, count, read
from mscc.ops.spatial.resizing import cubic_kernel
from mscc.ops.spatial.windows import taken_along
from mscc.tensors.shapes import as_size, floor_quotient
from mscc.tensors.tensor import Tensor, wrap
from mscc.tensors.trace import NeedsRunTime, current

_CENTERED = ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric")
_TRANSFORMS = (*_CENTERED, "align_corners", "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize")


@dataclass
class _Axis:
    """Describes how one axis changes from `length` to `size`."""

    axis: int
    length: Dim
    size: Dim
    # A float if it is known, and a float64 tensor if not. Without one, it is `size / length`.
    scale: Any = None
    # For cropping, the start and the end as parts of the length.
    region: tuple[Any, Any] = (0.0, 1.0)

    def factor(self) -> int:
        """Returns the scale if it is a whole number, and otherwise 0."""
        if self.scale is None:
            times = self.size if self.length == 1 else floor_quotient(self.size, self.length)
            return times if isinstance(times, int) and times * self.length == self.size else 0
        is_whole = isinstance(self.scale, float) and self.scale.is_integer()
        return int(self.scale) if is_whole and self.size == self.length * int(self.scale) else 0

    def unscaled(self, x: Any) -> Any:
        return x * count(self.length, float64) / count(self.size, float64) if self.scale is None else x / self.scale

    def places(self, transform: str) -> Tensor:
        """Returns where in the input each element of the result lies."""
        steps, old, new = (
            wrap(p.iota(size=self.size, dtype=float64)),
            count(self.length, float64),
            count(self.size, float64),
        )
        if transform in ("align_corners", "tf_crop_and_resize"):
            start, end = self.region
            between = start * (old - 1) + steps * (end - start) * (old - 1) / ops.maximum(new - 1, 1)
            return (
                between if transform == "align_corners" else ops.where(new > 1, between, (start + end) / 2 * (old - 1))
            )
        places: Tensor = self.unscaled(steps if transform == "asymmetric" else steps + 0.5)
        if transform == "half_pixel_symmetric":
            places = places + (old - self.unscaled(new)) / 2
        if transform == "tf_half_pixel_for_nn" and self.scale is None:  # It would shift an axis that keeps its size.
            return ops.where(ops.equal(new, old), steps, places)
        places = places - 0.5 if transform in _CENTERED else places
        return ops.where(new > 1, places, 0) if transform == "pytorch_half_pixel" else places

    def spread(self, vector: Tensor, rank: int) -> Tensor:
        """Lets the last axis of `vector` broadcast along this axis of a tensor of this rank."""
        return reshaped(vector, (*dims_of(vector), *(1,) * (rank - self.axis - 1)))

    def take(self, x: Tensor, indices: Tensor) -> Tensor:
        return wrap(taken_along(read(x), self.axis, read(ops.clamp(indices, 0, count(self.length - 1, int64)))))


def _nearest(x: Tensor, axis: _Axis, transform: str, rounding: str) -> Tensor:
    is_repetition = (transform in _CENTERED and rounding.startswith("round")) or (transform, rounding) == (
        "asymmetric",
        "floor",
    )
    if is_repetition and (factor := axis.factor()):
        return ops.repeat_interleave(x, factor, axis.axis)
    # The scale is a float32, so a place that it misses by less than that can resolve was meant to be hit.
    places = ops.cast(ops.cast(axis.places(transform), float32), float64)
    shifted = places + {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(rounding, 0.0)
    is_ceiling = rounding in ("round_prefer_floor", "ceil")
    return axis.take(x, ops.cast(ops.ceil(shifted) if is_ceiling else ops.floor(shifted), int64))


def _interpolated(
    x: Tensor, axis: _Axis, places: Tensor, sharpness: float | None, antialias: bool, exclude_outside: bool
) -> Tensor:
    """Applies a linear kernel, or with a `sharpness` a cubic one. Antialiasing widens it as the axis shrinks."""
    stretch = ops.maximum(axis.unscaled(Tensor(1.0, float64)), 1) if antialias else Tensor(1.0, float64)
    (radius,) = dims(ops.cast(ops.ceil(stretch * (1 if sharpness is None else 2)), int64))
    offsets = wrap(p.iota(size=2 * as_size(radius), dtype=int64)) + count(1 - radius, int64)
    taps = ops.cast(ops.floor(places), int64) + offsets[:, None]
    distance = abs(taps - places) / stretch
    weights = ops.maximum(1 - distance, 0) if sharpness is None else cubic_kernel(distance, sharpness)
    if exclude_outside:
        weights = ops.where((taps >= 0) & (taps < count(axis.length, int64)), weights, 0)
    if antialias or exclude_outside:
        weights = weights / ops.sum(weights, 0)
    weights = axis.spread(ops.cast(weights, x.dtype), x.ndim)
    if antialias:
        return ops.sum(axis.take(x, taps) * weights, axis.axis)
    return reduce(ops.add, [axis.take(x, tap) * weight for tap, weight in zip(taps, weights, strict=True)])


def _floats(tensor: Tensor | None) -> list[Any]:
    if tensor is None:
        return []
    try:
        return list(map(float, current.trace.contents(tensor)))
    except NeedsRunTime:
        return list(ops.cast(tensor, float64))


def _scaled(length: Dim, scale: Any, rounding: float = 0.0) -> Dim:
    if isinstance(scale, float) and scale.is_integer():
        return as_size(length * int(scale))
    # As in ONNX Runtime, a product in float32 makes 10 * 0.7 give 7.
    return as_size(*dims(ops.cast(count(length, float32) * ops.cast(scale, float32) + rounding, int64)))


def _plan(x: Tensor, chosen: Sequence[int], scales: list[Any], sizes: list[Dim], policy: str) -> list[_Axis]:
    lengths = [dims_of(x)[axis] for axis in chosen]
    if len(sizes or scales) != len(chosen):
        raise ValueError(f"{len(chosen)} axes need as many scales or sizes, not {len(sizes or scales)}")
    if sizes and policy == "stretch":
        return [_Axis(axis, length, as_size(size)) for axis, length, size in zip(chosen, lengths, sizes, strict=True)]
    if sizes:
        ratios = [count(size, float64) / count(length, float64) for size, length in zip(sizes, lengths, strict=True)]
        scales = _floats(reduce(ops.minimum if policy == "not_larger" else ops.maximum, ratios)[None]) * len(chosen)
    triples = zip(chosen, lengths, scales, strict=True)
    return [
        _Axis(axis, length, _scaled(length, scale, 0.5 if sizes else 0.0), scale) for axis, length, scale in triples
    ]


@rule("Resize", since=11, constants=(1, 2))
def _resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    mode: str,
    coordinate_transformation_mode: str,
    nearest_mode: str,
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> Tensor:
    transform, crops = coordinate_transformation_mode, coordinate_transformation_mode == "tf_crop_and_resize"
    check_choice("mode", mode, "nearest", "linear", "cubic")
    check_choice("coordinate_transformation_mode", transform, *_TRANSFORMS)
    check_choice("nearest_mode", nearest_mode, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    check_choice("keep_aspect_ratio_policy", keep_aspect_ratio_policy, "stretch", "not_larger", "not_smaller")
    plan = _plan(x, axes_of(axes, x.ndim) or range(x.ndim), _floats(scales), dims(sizes), keep_aspect_ratio_policy)
    bounds = _floats(roi) if crops else []
    for axis, region in zip(plan, zip(bounds, bounds[len(plan) :], strict=False), strict=False):
        axis.region = region
    result, outside = x if mode == "nearest" else at_least_float32(x), []
    for axis in sorted(plan, key=lambda each: -each.axis):
        if axis.factor() == 1 and all(isinstance(each, float) for each in axis.region) and axis.region == (0, 1):
            continue
        require_at_most(1, axis.length, "an empty axis cannot be resized")
        places = axis.places(transform)
        if mode == "nearest":
            result = _nearest(result, axis, transform, nearest_mode)
        else:
            sharpness = cubic_coeff_a if mode == "cubic" else None
            result = _interpolated(result, axis, places, sharpness, bool(antialias), bool(exclude_outside))
        if crops:
            outside.append(axis.spread((places < 0) | (places > count(axis.length - 1, float64)), x.ndim))
    if outside:
        result = ops.where(reduce(ops.logical_or, outside), extrapolation_value, result)
    if result.dtype.is_float and not x.dtype.is_float:
        limits = np.iinfo(x.dtype.numpy)
        result = ops.clamp(ops.rint(result), limits.min, limits.max)
    return ops.cast(result, x.dtype)


@rule("Upsample", since=7, constants=(1,))
def _upsample(x: Tensor, scales: Any, *, mode: str) -> Tensor:
    settings = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return _resize(x, None, Tensor(scales), mode=mode, **settings)  # type: ignore[arg-type]
