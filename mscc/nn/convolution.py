"""Convolutions over sequences, images and volumes, whose axes are (batch, channels, ...)."""

from __future__ import annotations

import math
from typing import Any

from mscc.ir.dtypes import float32
from mscc.nn.cell import Cell
from mscc.nn.layers import check_positive, new_weight
from mscc.ops.arrays.layout import squeeze
from mscc.ops.arrays.padding import pad
from mscc.ops.linalg.matmul import bias_add
from mscc.ops.spatial.convolution import convolve, convolve_transposed
from mscc.ops.spatial.windows import CHANNELS_FIRST, check_output_padding, given_widths, is_channels_last, per_axis
from mscc.tensors.tensor import Tensor


class _Convolution(Cell):
    _rank: int
    _is_transposed = False
    output_padding: Any = 0
    # Subclasses with a `construct` of their own use this.
    bias_add = staticmethod(bias_add)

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
        data_format: str = "",
        dtype: Any = float32,
    ) -> None:
        super().__init__()
        check_positive(in_channels=in_channels, out_channels=out_channels, group=group)
        given_widths(pad_mode, padding, self._rank)
        if in_channels % group or out_channels % group:
            raise ValueError(f"{in_channels} and {out_channels} channels cannot both form {group} groups")
        self.in_channels, self.out_channels, self.group, self.has_bias = in_channels, out_channels, group, has_bias
        self.kernel_size = per_axis("kernel_size", kernel_size, self._rank)
        self.stride = per_axis("stride", stride, self._rank)
        self.dilation = per_axis("dilation", dilation, self._rank)
        self.pad_mode, self.padding, self.data_format = pad_mode, padding, data_format or CHANNELS_FIRST[self._rank]

        count, depth = (in_channels, out_channels) if self._is_transposed else (out_channels, in_channels)
        # MindSpore stores a one-dimensional filter as an image of one row.
        size = (1, *self.kernel_size) if self._rank == 1 else self.kernel_size
        each = (*size, depth // group) if is_channels_last(self.data_format, self._rank) else (depth // group, *size)
        if isinstance(weight_init, Tensor) and self._rank == 1 and weight_init.ndim == 3:
            weight_init = weight_init[:, :, None]
        self.weight = new_weight(weight_init, (count, *each), math.prod(each), dtype)
        self.bias = new_weight(bias_init, (out_channels,), math.prod(each), dtype) if has_bias else None

    def _convolve(self, x: Any, output_padding: Any) -> Tensor:
        weight = self._cast_float(squeeze(self.weight, 2) if self._rank == 1 else self.weight)
        bias = self._cast_float(self.bias)
        settings = (self.stride, self.pad_mode, self.padding, self.dilation, self.group)
        if self._is_transposed:
            return convolve_transposed(self._rank, x, weight, bias, *settings, output_padding, self.data_format)
        return convolve(self._rank, x, weight, bias, *settings, self.data_format)

    def construct(self, x: Any) -> Tensor:
        return self._convolve(x, self.output_padding)

    def extend_repr(self) -> str:
        shown = ("kernel_size", "stride", "pad_mode", "padding", "dilation", "group", "has_bias")
        settings = ", ".join(f"{name}={getattr(self, name)}" for name in shown)
        return f"input_channels={self.in_channels}, output_channels={self.out_channels}, {settings}"


class Conv1d(_Convolution):
    """Slides filters along one axis. By default it pads to keep ceil(size / stride) elements, and has no bias."""

    _rank = 1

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
        dtype: Any = float32,
    ) -> None:
        settings = (kernel_size, stride, pad_mode, padding, dilation, group)
        super().__init__(in_channels, out_channels, *settings, has_bias, weight_init, bias_init, dtype=dtype)


class Conv2d(_Convolution):
    """Slides filters along two axes. By default it pads to keep ceil(size / stride) elements, and has no bias."""

    _rank = 2

    def conv2d(self, x: Any, weight: Any) -> Tensor:
        """Returns its convolution by other filters, without the bias.

        Subclasses that standardize their weights use it.
        """
        settings = (self.stride, self.pad_mode, self.padding, self.dilation, self.group)
        return convolve(2, x, self._cast_float(weight), None, *settings, self.data_format)


class Conv3d(_Convolution):
    """Slides filters along three axes. By default it pads to keep ceil(size / stride) elements, and has no bias."""

    _rank = 3


class Conv1dTranspose(Conv1d):
    """Computes the transpose of `Conv1d`. By default it makes an axis `stride` times as long."""

    _is_transposed = True


class Conv2dTranspose(_Convolution):
    """Computes the transpose of `Conv2d`.

    `output_padding` adds rows and columns of zeros at the bottom and on the right.
    """

    _rank, _is_transposed = 2, True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        pad_mode: str = "same",
        padding: Any = 0,
        output_padding: Any = 0,
        dilation: Any = 1,
        group: int = 1,
        has_bias: bool = False,
        weight_init: Any = None,
        bias_init: Any = None,
        dtype: Any = float32,
    ) -> None:
        settings = (kernel_size, stride, pad_mode, padding, dilation, group)
        super().__init__(in_channels, out_channels, *settings, has_bias, weight_init, bias_init, dtype=dtype)
        self.output_padding = check_output_padding(output_padding, stride, dilation, pad_mode, self._rank)

    def construct(self, x: Any) -> Tensor:
        rows, columns = self.output_padding
        return pad(self._convolve(x, 0), (0, columns, 0, rows))


class Conv3dTranspose(_Convolution):
    """Computes the transpose of `Conv3d`. `output_padding` chooses among the sizes that a stride maps to one."""

    _rank, _is_transposed = 3, True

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
        output_padding: Any = 0,
        has_bias: bool = False,
        weight_init: Any = None,
        bias_init: Any = None,
        data_format: str = "NCDHW",
        dtype: Any = float32,
    ) -> None:
        settings = (kernel_size, stride, pad_mode, padding, dilation, group)
        super().__init__(in_channels, out_channels, *settings, has_bias, weight_init, bias_init, data_format, dtype)
        self.output_padding = check_output_padding(output_padding, stride, dilation, pad_mode, self._rank)
