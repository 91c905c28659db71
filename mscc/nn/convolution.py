"""Layers over images and sequences, whose axes are (batch, channels, ...)."""

from __future__ import annotations

import math
from typing import Any

from mscc.frontend.tensor import Tensor
from mscc.ir.dtypes import float32
from mscc.nn.cell import Cell
from mscc.nn.layers import check_positive, new_weight
from mscc.ops import windows
from mscc.ops.layout import squeeze
from mscc.ops.operands import check_choice


class _Convolution(Cell):
    _rank: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        pad_mode: str = "same",
        padding: Any = 0,
        dilation: Any = 1,
        group: int = 1,
        has_bias: bool = False,
        weight_init: Any = None,
        bias_init: Any = None,
        data_format: str = "NCHW",
        dtype: Any = float32,
    ) -> None:
        super().__init__()
        check_positive(in_channels=in_channels, out_channels=out_channels, group=group)
        check_choice("pad_mode", pad_mode, "same", "valid", "pad")
        check_choice("data_format", data_format, "NCHW", "NCDHW")
        if in_channels % group or out_channels % group:
            raise ValueError(f"{in_channels} and {out_channels} channels cannot both form {group} groups")
        self.in_channels, self.out_channels, self.group, self.has_bias = in_channels, out_channels, group, has_bias
        self.kernel_size = windows.per_axis("kernel_size", kernel_size, self._rank)
        self.stride = windows.per_axis("stride", stride, self._rank)
        self.dilation = windows.per_axis("dilation", dilation, self._rank)
        self.pad_mode, self.padding = pad_mode, padding
        # MindSpore stores a one-dimensional filter as an image of one row.
        shape = (out_channels, in_channels // group, *(1,) * (self._rank == 1), *self.kernel_size)
        if isinstance(weight_init, Tensor) and self._rank == 1 and weight_init.ndim == 3:
            weight_init = weight_init[:, :, None]
        self.weight = new_weight(weight_init, shape, math.prod(shape[1:]), dtype)
        self.bias = new_weight(bias_init, (out_channels,), math.prod(shape[1:]), dtype) if has_bias else None

    def construct(self, x: Any) -> Tensor:
        convolve = (windows.conv1d, windows.conv2d, windows.conv3d)[self._rank - 1]
        weight, bias = (
            self._cast_float(squeeze(self.weight, 2) if self._rank == 1 else self.weight),
            self._cast_float(self.bias),
        )
        return convolve(x, weight, bias, self.stride, self.pad_mode, self.padding, self.dilation, self.group)


class Conv1d(_Convolution):
    """Slides filters along one axis. By default it pads to keep ceil(size / stride) elements, and has no bias."""

    _rank = 1


class Conv2d(_Convolution):
    """Slides filters along two axes. By default it pads to keep ceil(size / stride) elements, and has no bias."""

    _rank = 2


class Conv3d(_Convolution):
    """Slides filters along three axes. By default it pads to keep ceil(size / stride) elements, and has no bias."""

    _rank = 3


class MaxPool2d(Cell):
    """The largest element of each window."""

    def __init__(
        self, kernel_size: Any = 1, stride: Any = 1, pad_mode: str = "valid", padding: Any = 0, dilation: Any = 1
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.dilation = kernel_size, stride, dilation
        self.pad_mode, self.padding = pad_mode, padding

    def construct(self, x: Any) -> Tensor:
        return windows.max_pool(2, x, self.kernel_size, self.stride, self.pad_mode, self.padding, self.dilation)


class AvgPool2d(Cell):
    """The mean of each window."""

    def __init__(
        self,
        kernel_size: Any = 1,
        stride: Any = 1,
        pad_mode: str = "valid",
        padding: Any = 0,
        *,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.count_include_pad = kernel_size, stride, count_include_pad
        self.pad_mode, self.padding = pad_mode, padding

    def construct(self, x: Any) -> Tensor:
        return windows.avg_pool(
            2, x, self.kernel_size, self.stride, self.pad_mode, self.padding, self.count_include_pad
        )
