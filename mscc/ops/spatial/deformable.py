"""Deformable convolution (Dai and others, 2017), with the modulation of its second version (Zhu and others, 2019)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, TensorType, Value
from mscc.ir.dtypes import bool_, int64
from mscc.ops.arrays.layout import dims_of, permuted, reshaped
from mscc.ops.linalg.einsum import einsum
from mscc.ops.math.elementwise import at_least_float32, cast, equal, where
from mscc.ops.operands import count, floats, read
from mscc.ops.registry import operator, operator_class
from mscc.ops.spatial.sampling import Tap, blended, framed, framed_taps
from mscc.ops.spatial.windows import Window, channels_first, check_rank, in_format, is_channels_last, windows_over
from mscc.tensors.shapes import floor_quotient, require_equal, require_shape
from mscc.tensors.tensor import Tensor, wrap


def _share(size: Dim, groups: int, what: str) -> Dim:
    if groups < 1:
        raise ValueError(f"the number of groups must be positive, but is {groups}")
    each = floor_quotient(size, groups)
    require_equal(each * groups, size, f"{groups} groups cannot share {what} of ", (size,))
    return each


class Deformation:
    """Moves and scales each tap of two windows over (batch, channels, height, width), for each of some groups of
    channels.
    """

    def __init__(self, x: Any, windows: Sequence[Window], groups: int) -> None:
        check_rank(read(x), 2)
        self.batch, self.channels, *self.lengths = dims_of(x)
        self.windows, self.groups, self.taps = windows, groups, windows[0].size * windows[1].size
        self.stops = tuple(window.stops(length) for window, length in zip(windows, self.lengths, strict=True))
        shape = (self.batch * groups, _share(self.channels, groups, "an axis of channels"), *self.lengths)
        self.pixels = framed(permuted(reshaped(at_least_float32(x), shape), (0, 2, 3, 1)))

    def split(self, name: str, field: Any, *sizes: int) -> Tensor:
        """Checks a tensor that has some channels for each stop, and gives those the `sizes`."""
        require_shape(name, field, self.batch, math.prod(sizes), *self.stops)
        return reshaped(cast(field, self.pixels.dtype), (self.batch, *sizes, *self.stops))

    def _taps(self, axis: int, tap: Tensor, offset: Tensor) -> list[Tap]:
        window, length, dtype = self.windows[axis], self.lengths[axis], offset.dtype
        stops = wrap(p.positions((self.stops[axis], *(1,) * (2 - axis)), 0))
        place = cast(stops * window.stride + tap * window.dilation - count(window.before, int64), dtype) + offset
        is_inside = (place >= -1) & (place < count(length, dtype))
        # An offset that is NaN shows in the result.
        return [(at, where(equal(place, place), weight, place)) for at, weight in framed_taps(place, is_inside, length)]

    def samples(self, tap: Tensor, down: Tensor, across: Tensor, scale: Tensor) -> Tensor:
        """Returns (..., batch, *stops, groups, channels of a group) for fields of (..., batch, *stops, groups)."""
        images = wrap(p.positions((self.batch, 1, 1, 1), 0)) * self.groups + wrap(p.iota(size=self.groups, dtype=int64))
        rows = [(at, weight * scale) for at, weight in self._taps(0, tap // self.windows[1].size, down)]
        return blended(self.pixels, images, rows, self._taps(1, tap % self.windows[1].size, across))

    def convolve(self, fields: Sequence[Tensor], weight: Any, bias: Any, groups: int) -> Tensor:
        """Applies filters, given the two offsets and the scale as (batch, groups, taps, *stops).

        It takes one tap at a time, so the samples never need more memory than the input.
        """
        shape, inputs = dims_of(weight), _share(self.channels, groups, "an axis of channels")
        require_shape("the filters", weight, None, inputs, *(window.size for window in self.windows))
        outputs, dtype = _share(shape[0], groups, "an axis of filters"), self.pixels.dtype
        filters = permuted(reshaped(cast(weight, dtype), (groups, outputs, inputs, self.taps)), (3, 0, 2, 1))
        by_tap = [read(each) for each in (filters, *(permuted(field, (2, 0, 3, 4, 1)) for field in fields))]
        points = self.batch * self.stops[0] * self.stops[1]

        def add_tap(tap: Value, carries: list[Value]) -> list[Value]:
            own_filters, *own_fields = (wrap(p.gather(each, tap)) for each in by_tap)
            found = reshaped(self.samples(wrap(tap), *own_fields), (points, groups, inputs))
            return [p.scalar(True, bool_), p.add(carries[0], read(einsum("pgi,gio->pgo", found, own_filters)))]

        (total,) = p.repeat_while(self.taps, [p.zeros(TensorType(dtype, (points, groups, outputs)))], add_tap)
        result = reshaped(wrap(total), (self.batch, *self.stops, shape[0]))
        if bias is not None:
            require_shape("the bias", bias, shape[0])
            result = result + reshaped(cast(bias, dtype), shape[:1])
        return permuted(result, (0, 3, 1, 2))


def _deformation(
    x: Any, offsets: Any, size: Any, strides: Any, pads: Any, dilations: Any, groups: int, modulated: bool
) -> tuple[Deformation, list[Tensor]]:
    """Reads MindSpore's arguments. Its offsets hold all the moves along x, then those along y, and then the scales."""
    if not modulated:
        raise ValueError("modulated must be True; for the first version, give scales of one")
    check_rank(read(x), 2)
    deformation = Deformation(x, windows_over(dims_of(x)[2:], size, strides, dilations, "pad", pads), groups)
    parts = deformation.split("offsets", offsets, 3, groups, deformation.taps)
    return deformation, [parts[:, 1], parts[:, 0], parts[:, 2]]


@operator()
def deformable_conv2d(
    x: Any,
    weight: Any,
    offsets: Any,
    kernel_size: Any,
    strides: Any,
    padding: Any,
    bias: Any = None,
    dilations: Any = (1, 1, 1, 1),
    groups: int = 1,
    deformable_groups: int = 1,
    modulated: bool = True,
) -> Tensor:
    """Convolves bilinear samples that `offsets` moves and scales. Outside the image they are zero.

    The channels of `offsets` are (x, y or scale; deformable group; tap). `padding` is (top, bottom, left, right).
    """
    settings = kernel_size, strides, padding, dilations, deformable_groups, modulated
    deformation, fields = _deformation(x, offsets, *settings)
    return cast(deformation.convolve(fields, weight, bias, groups), floats(x).dtype)


@operator_class(
    "DeformableOffsets", init=["strides", "pads", "ksize", "dilations", "data_format", "deformable_groups", "modulated"]
)
def _deformable_offsets(
    x: Any,
    offsets: Any,
    strides: Any,
    pads: Any,
    ksize: Any,
    dilations: Any = (1, 1, 1, 1),
    data_format: str = "NCHW",
    deformable_groups: int = 1,
    modulated: bool = True,
) -> Tensor:
    """Returns the samples of `deformable_conv2d` as an image, with a patch of `ksize` for each place of the filter."""
    for each in (x, offsets):
        check_rank(read(each), 2)
    if is_channels_last(data_format, 2):
        strides, dilations = ((each[0], each[3], each[1], each[2]) for each in (strides, dilations))
    image, moves = (wrap(channels_first(read(each), 2, data_format)) for each in (x, offsets))
    deformation, fields = _deformation(image, moves, ksize, strides, pads, dilations, deformable_groups, modulated)
    taps = wrap(p.positions((deformation.taps, 1, 1, 1, 1), 0))
    found = deformation.samples(taps, *(permuted(field, (2, 0, 3, 4, 1)) for field in fields))
    batch, channels, (rows, columns) = deformation.batch, deformation.channels, deformation.stops
    height, width = (window.size for window in deformation.windows)
    patches = permuted(reshaped(found, (height, width, batch, rows, columns, channels)), (2, 5, 3, 0, 4, 1))
    result = reshaped(patches, (batch, channels, rows * height, columns * width))
    return cast(wrap(in_format(read(result), 2, data_format)), floats(x).dtype)
