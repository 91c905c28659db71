"""Measures of how alike two batches of images are, and other layers for images of shape (N, C, H, W)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mscc import ops
from mscc.ir.dtypes import float32
from mscc.nn.cell import Cell
from mscc.nn.layers import check_positive
from mscc.ops.arrays.layout import dims_of, reshaped
from mscc.ops.operands import check_choice
from mscc.tensors.shapes import require_equal
from mscc.tensors.tensor import Tensor, as_tensor
from mscc.tensors.trace import invoke


class _Comparison(Cell):
    def __init__(self, max_val: float = 1.0) -> None:
        super().__init__()
        if not max_val > 0:
            raise ValueError(f"max_val must be positive, but is {max_val}")
        self.max_val = max_val

    def _in_units_of_max(self, img1: Any, img2: Any) -> tuple[Tensor, Tensor]:
        first, second = dims_of(img1), dims_of(img2)
        check_choice("the ranks of the images", (len(first), len(second)), (4, 4))
        for a, b in zip(first, second, strict=True):
            require_equal(a, b, "the images have the shapes ", first, " and ", second)
        return ops.cast(img1, float32) / self.max_val, ops.cast(img2, float32) / self.max_val


class PSNR(_Comparison):
    """Computes each pair's peak signal-to-noise ratio in decibels, for pixels from 0 to `max_val`."""

    def construct(self, img1: Any, img2: Any) -> Any:
        x, y = self._in_units_of_max(img1, img2)
        return -10 * ops.log10(ops.mean(ops.square(x - y), (1, 2, 3)))


class SSIM(_Comparison):
    """Computes each pair's structural similarity (Wang et al., 2004) under a Gaussian window, over all channels."""

    def __init__(
        self, max_val: float = 1.0, filter_size: int = 11, filter_sigma: float = 1.5, k1: float = 0.01, k2: float = 0.03
    ) -> None:
        super().__init__(max_val)
        check_positive(filter_size=filter_size)
        if not filter_sigma > 0:
            raise ValueError(f"filter_sigma must be positive, but is {filter_sigma}")
        self.filter_size, self.filter_sigma, self.k1, self.k2 = filter_size, filter_sigma, k1, k2

    def _blurred(self, x: Tensor) -> Any:
        """The window is separable, so it takes one pass along each axis."""
        offsets = np.arange(self.filter_size) - (self.filter_size - 1) // 2
        bell = np.exp(-0.5 * (offsets / self.filter_sigma) ** 2)
        taps = Tensor(bell / bell.sum(), float32)
        batch, channels, *plane = dims_of(x)
        planes = reshaped(x, (batch * channels, 1, *plane))
        planes = ops.conv2d(ops.conv2d(planes, taps.reshape(1, 1, -1, 1)), taps.reshape(1, 1, 1, -1))
        return reshaped(planes, (batch, channels, *dims_of(planes)[2:]))

    def _by_channel(self, x: Tensor, y: Tensor) -> tuple[Any, Any]:
        """Returns the similarity, and the part of it that leaves brightness out."""
        mean_x, mean_y = self._blurred(x), self._blurred(y)
        cross, squares = 2 * mean_x * mean_y, mean_x * mean_x + mean_y * mean_y
        luminance = (cross + self.k1**2) / (squares + self.k1**2)
        covariance, variances = 2 * self._blurred(x * y) - cross, self._blurred(x * x + y * y) - squares
        contrast = (covariance + self.k2**2) / (variances + self.k2**2)
        return ops.mean(luminance * contrast, (2, 3)), ops.mean(contrast, (2, 3))

    def construct(self, img1: Any, img2: Any) -> Any:
        return ops.mean(self._by_channel(*self._in_units_of_max(img1, img2))[0], 1)


class MSSSIM(SSIM):
    """Computes the structural similarity at a scale for each of the `power_factors`, each half as fine as the last."""

    def __init__(
        self,
        max_val: float = 1.0,
        power_factors: Sequence[float] = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333),
        filter_size: int = 11,
        filter_sigma: float = 1.5,
        k1: float = 0.01,
        k2: float = 0.03,
    ) -> None:
        super().__init__(max_val, filter_size, filter_sigma, k1, k2)
        check_positive(level=len(power_factors))
        self.power_factors, self.level = tuple(power_factors), len(power_factors)

    def construct(self, img1: Any, img2: Any) -> Any:
        x, y = self._in_units_of_max(img1, img2)
        product: Any = 1
        for power in self.power_factors[:-1]:
            product = product * ops.relu(self._by_channel(x, y)[1]) ** power
            x, y = ops.avg_pool2d(x, 2, 2), ops.avg_pool2d(y, 2, 2)
        return ops.mean(product * ops.relu(self._by_channel(x, y)[0]) ** self.power_factors[-1], 1)


class ImageGradients(Cell):
    """Computes the differences to the next row and to the next column, which are zero in the last of each."""

    def construct(self, images: Any) -> tuple[Any, Any]:
        x = as_tensor(images)
        check_choice("the rank of the images", x.ndim, 4)
        return ops.pad(x[:, :, 1:] - x[:, :, :-1], (0, 0, 0, 1)), ops.pad(x[..., 1:] - x[..., :-1], (0, 1))


class CentralCrop(Cell):
    """Keeps about this fraction of the height and of the width, with equal margins on both sides."""

    def __init__(self, central_fraction: float) -> None:
        super().__init__()
        if not 0 < central_fraction <= 1:
            raise ValueError(f"central_fraction must lie in (0, 1], but is {central_fraction}")
        self.central_fraction = central_fraction

    def construct(self, image: Any) -> Any:
        x = as_tensor(image)
        check_choice("the rank of the image", x.ndim, 3, 4)
        height, width = x.shape[-2:]
        top, left = (invoke(int, (size - size * self.central_fraction) / 2) for size in (height, width))
        return x[..., top : height - top, left : width - left].copy()
