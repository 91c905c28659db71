"""Pooling layers. Their input is (batch, channels, ...), or the same without the batch."""

from __future__ import annotations

from typing import Any

from mscc.nn.cell import Cell
from mscc.ops.spatial import pooling
from mscc.ops.spatial.windows import CHANNELS_FIRST, given_widths, is_channels_last, per_axis
from mscc.tensors.tensor import Tensor


class _Pool(Cell):
    _rank: int

    def __init__(
        self, kernel_size: Any, stride: Any, pad_mode: str, padding: Any, ceil_mode: bool, data_format: str
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.pad_mode, self.padding = kernel_size, stride, pad_mode, padding
        self.ceil_mode, self.format = ceil_mode, data_format or CHANNELS_FIRST[self._rank]
        per_axis("kernel_size", kernel_size, self._rank)
        per_axis("stride", stride, self._rank)
        given_widths(pad_mode, padding, self._rank)
        is_channels_last(self.format, self._rank)

    def extend_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, pad_mode={self.pad_mode}"


class _MaxPool(_Pool):
    def __init__(
        self,
        kernel_size: Any = 1,
        stride: Any = 1,
        pad_mode: str = "valid",
        padding: Any = 0,
        dilation: Any = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
        data_format: str = "",
    ) -> None:
        super().__init__(kernel_size, stride, pad_mode, padding, ceil_mode, data_format)
        self.dilation, self.return_indices = dilation, return_indices

    def construct(self, x: Any) -> Any:
        settings = (self.kernel_size, self.stride, self.pad_mode, self.padding, self.dilation, self.ceil_mode)
        return pooling.max_pool(self._rank, x, *settings, self.return_indices, self.format)


class _AvgPool(_Pool):
    def __init__(
        self,
        kernel_size: Any = 1,
        stride: Any = 1,
        pad_mode: str = "valid",
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        data_format: str = "",
    ) -> None:
        super().__init__(kernel_size, stride, pad_mode, padding, ceil_mode, data_format)
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def construct(self, x: Any) -> Tensor:
        settings = (self.kernel_size, self.stride, self.pad_mode, self.padding, self.ceil_mode)
        return pooling.avg_pool(self._rank, x, *settings, self.count_include_pad, self.divisor_override, self.format)


class _AdaptiveAvgPool(Cell):
    _rank: int

    def __init__(self, output_size: Any) -> None:
        super().__init__()
        self.output_size = output_size

    def construct(self, x: Any) -> Tensor:
        return pooling.adaptive_avg_pool(self._rank, x, self.output_size)


class _AdaptiveMaxPool(Cell):
    _rank: int

    def __init__(self, output_size: Any, return_indices: bool = False) -> None:
        super().__init__()
        self.output_size, self.return_indices = output_size, return_indices

    def construct(self, x: Any) -> Any:
        return pooling.adaptive_max_pool(self._rank, x, self.output_size, self.return_indices)


class _MaxUnpool(Cell):
    _rank: int

    def __init__(self, kernel_size: Any, stride: Any = None, padding: Any = 0) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding

    def construct(self, x: Any, indices: Any, output_size: Any = None) -> Tensor:
        return pooling.max_unpool(self._rank, x, indices, self.kernel_size, self.stride, self.padding, output_size)


class _LPPool(Cell):
    _rank: int

    def __init__(self, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False) -> None:
        super().__init__()
        self.norm_type, self.kernel_size, self.stride, self.ceil_mode = norm_type, kernel_size, stride, ceil_mode

    def construct(self, x: Any) -> Tensor:
        return pooling.lp_pool(self._rank, x, self.norm_type, self.kernel_size, self.stride, self.ceil_mode)


class MaxPool1d(_MaxPool):
    """Computes the largest element of each window over one axis, and on request its position.

    The default stride is 1.
    """

    _rank = 1


class MaxPool2d(_MaxPool):
    """Computes the largest element of each window over two axes, and on request its position.

    The default stride is 1.
    """

    _rank = 2


class MaxPool3d(_MaxPool):
    """Computes the largest element of each window over three axes, and on request its position.

    The default stride is 1.
    """

    _rank = 3


class AvgPool1d(_AvgPool):
    """Computes the mean of each window over one axis. The default stride is 1."""

    _rank = 1


class AvgPool2d(_AvgPool):
    """Computes the mean of each window over two axes. The default stride is 1."""

    _rank = 2


class AvgPool3d(_AvgPool):
    """Computes the mean of each window over three axes. The default stride is 1."""

    _rank = 3


class AdaptiveAvgPool1d(_AdaptiveAvgPool):
    """Averages one axis down to `output_size`. None keeps a size."""

    _rank = 1


class AdaptiveAvgPool2d(_AdaptiveAvgPool):
    """Averages two axes down to `output_size`. None keeps a size."""

    _rank = 2


class AdaptiveAvgPool3d(_AdaptiveAvgPool):
    """Averages three axes down to `output_size`. None keeps a size."""

    _rank = 3


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """Reduces one axis to `output_size` by taking the largest elements. None keeps a size."""

    _rank = 1


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """Reduces two axes to `output_size` by taking the largest elements. None keeps a size."""

    _rank = 2


class AdaptiveMaxPool3d(_AdaptiveMaxPool):
    """Reduces three axes to `output_size` by taking the largest elements. None keeps a size."""

    _rank = 3


class MaxUnpool1d(_MaxUnpool):
    """Puts what max pooling over one axis found back in its place, among zeros."""

    _rank = 1


class MaxUnpool2d(_MaxUnpool):
    """Puts what max pooling over two axes found back in its place, among zeros."""

    _rank = 2


class MaxUnpool3d(_MaxUnpool):
    """Puts what max pooling over three axes found back in its place, among zeros."""

    _rank = 3


class LPPool1d(_LPPool):
    """Computes `sum(x ** norm_type) ** (1 / norm_type)` for each window over one axis."""

    _rank = 1


class LPPool2d(_LPPool):
    """Computes `sum(x ** norm_type) ** (1 / norm_type)` for each window over two axes."""

    _rank = 2
