"""Layers that pad, resize or rearrange an image."""

from __future__ import annotations

from typing import Any

from mscc.nn.cell import Cell
from mscc.nn.layers import check_positive
from mscc.ops.arrays.padding import for_every_axis, mirror_pad, pad, pad_axes
from mscc.ops.operands import check_choice
from mscc.ops.spatial import patches, resizing
from mscc.tensors.tensor import Tensor


class Pad(Cell):
    """Pads every axis by a pair of widths: with zeros, or with a mirror image ("REFLECT" or "SYMMETRIC")."""

    def __init__(self, paddings: Any, mode: str = "CONSTANT") -> None:
        super().__init__()
        check_choice("mode", mode, "CONSTANT", "REFLECT", "SYMMETRIC")
        for_every_axis(len(paddings), paddings)
        self.paddings, self.mode = paddings, mode

    def construct(self, x: Any) -> Tensor:
        if self.mode == "CONSTANT":
            return pad_axes(x, self.paddings)
        return mirror_pad(x, self.paddings, self.mode)


class _PadLastAxes(Cell):
    _rank: int
    _mode = "constant"
    value: Any = None

    def __init__(self, padding: Any) -> None:
        super().__init__()
        self.padding = tuple(padding) if isinstance(padding, tuple | list) else (padding,) * (2 * self._rank)
        if len(self.padding) % 2 or len(self.padding) > 2 * self._rank:
            raise ValueError(f"padding is one width, or two for each of at most {self._rank} axes, not {padding}")

    def construct(self, x: Any) -> Tensor:
        return pad(x, self.padding, self._mode, self.value)


class _ConstantPad(_PadLastAxes):
    def __init__(self, padding: Any, value: float) -> None:
        super().__init__(padding)
        self.value = value


class _ReflectionPad(_PadLastAxes):
    _mode = "reflect"


class _ReplicationPad(_PadLastAxes):
    _mode = "replicate"


class ConstantPad1d(_ConstantPad):
    """Pads one axis with `value`. The widths start at the last axis."""

    _rank = 1


class ConstantPad2d(_ConstantPad):
    """Pads two axes with `value`. The widths start at the last axis."""

    _rank = 2


class ConstantPad3d(_ConstantPad):
    """Pads three axes with `value`. The widths start at the last axis."""

    _rank = 3


class ZeroPad2d(_PadLastAxes):
    """Pads two axes with zeros. The widths are (left, right, top, bottom)."""

    _rank = 2


class ReflectionPad1d(_ReflectionPad):
    """Pads one axis with a mirror image that leaves out the edge. The widths start at the last axis."""

    _rank = 1


class ReflectionPad2d(_ReflectionPad):
    """Pads two axes with a mirror image that leaves out the edge. The widths start at the last axis."""

    _rank = 2


class ReflectionPad3d(_ReflectionPad):
    """Pads three axes with a mirror image that leaves out the edge. The widths start at the last axis."""

    _rank = 3


class ReplicationPad1d(_ReplicationPad):
    """Pads one axis by repeating the edge. The widths start at the last axis."""

    _rank = 1


class ReplicationPad2d(_ReplicationPad):
    """Pads two axes by repeating the edge. The widths start at the last axis."""

    _rank = 2


class ReplicationPad3d(_ReplicationPad):
    """Pads three axes by repeating the edge. The widths start at the last axis."""

    _rank = 3


class Upsample(Cell):
    """Applies `ops.interpolate` as a layer."""

    def __init__(
        self,
        size: Any = None,
        scale_factor: Any = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__()
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def construct(self, x: Any) -> Tensor:
        settings = (self.size, self.scale_factor, self.mode, self.align_corners, self.recompute_scale_factor)
        return resizing.interpolate(x, *settings)


class PixelShuffle(Cell):
    """Makes a square of pixels of each run of `upscale_factor ** 2` channels."""

    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        check_positive(upscale_factor=upscale_factor)
        self.upscale_factor = upscale_factor

    def construct(self, x: Any) -> Tensor:
        return patches.pixel_shuffle(x, self.upscale_factor)


class PixelUnshuffle(Cell):
    """Computes the inverse of `PixelShuffle`."""

    def __init__(self, downscale_factor: int) -> None:
        super().__init__()
        check_positive(downscale_factor=downscale_factor)
        self.downscale_factor = downscale_factor

    def construct(self, x: Any) -> Tensor:
        return patches.pixel_unshuffle(x, self.downscale_factor)


class ChannelShuffle(Cell):
    """Interleaves the channels of so many groups."""

    def __init__(self, groups: int) -> None:
        super().__init__()
        check_positive(groups=groups)
        self.groups = groups

    def construct(self, x: Any) -> Tensor:
        return patches.channel_shuffle(x, self.groups)


class Unfold(Cell):
    """Turns each patch of an image into one pixel. Every setting has the form (1, rows, columns, 1)."""

    def __init__(self, ksizes: Any, strides: Any, rates: Any, padding: str = "valid") -> None:
        super().__init__()
        for setting in (ksizes, strides, rates):
            if len(setting) != 4 or (setting[0], setting[3]) != (1, 1):
                raise ValueError(f"ksizes, strides and rates are each (1, rows, columns, 1), not {setting}")
        self.ksizes, self.strides, self.rates = tuple(ksizes), tuple(strides), tuple(rates)
        self.padding = padding

    def construct(self, x: Any) -> Tensor:
        return patches.patches_as_channels(2, x, self.ksizes[1:3], self.strides[1:3], self.rates[1:3], self.padding)
