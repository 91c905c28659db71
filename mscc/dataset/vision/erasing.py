"""The transforms that blank out rectangles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from mscc.dataset.randomness import generator
from mscc.dataset.transform_base import Count, Fraction, Limits, Offset, UnfitInput
from mscc.dataset.vision.base import ArrayTransform, channel_fill, happens, integer, saturate, uniform, with_channels
from mscc.dataset.vision.resizing import Areas, AspectRatios
from mscc.ir.dtypes import Array

_Color = Annotated[float | Sequence[float], Limits(lengths=(1, 3))]


def _writable(image: Array, inplace: bool) -> Array:
    return image if inplace and image.flags.writeable else image.copy()


@dataclass(eq=False)
class Erase(ArrayTransform):
    """Fills a rectangle with one value, or with one for each channel."""

    top: Offset
    left: Offset
    height: Count
    width: Count
    value: _Color = 0.0
    inplace: bool = False

    def _apply(self, image: Array) -> Array:
        image = _writable(image, self.inplace)
        part = with_channels(image)[..., self.top : self.top + self.height, self.left : self.left + self.width, :]
        color = channel_fill(np.resize(self.value, 3), part.shape[-1])
        part[...] = saturate(color.astype(np.float64), image.dtype)
        return image


@dataclass(eq=False)
class CutOut(ArrayTransform):
    """Zeroes squares at random places, which may reach beyond the image."""

    length: Count
    num_patches: Count = 1
    is_hwc: bool = True

    def _apply(self, image: Array) -> Array:
        image = image.copy()
        planes = np.moveaxis(image, -1, 0) if self.is_hwc else image
        if image.ndim != 3 or self.length > min(planes.shape[1:]):
            raise UnfitInput(
                f"with is_hwc={self.is_hwc}, {image.shape} is no image that holds a square of {self.length}"
            )
        for _ in range(self.num_patches):
            top, left = (integer(-self.length, extent) for extent in planes.shape[1:])
            planes[:, max(top, 0) : top + self.length, max(left, 0) : left + self.length] = 0
        return image


@dataclass(eq=False)
class RandomErasing(ArrayTransform):
    """With a probability, fills a random rectangle of an array of [channels, height, width].

    `value` is a number, one for each channel, or "random" for standard normal noise.
    """

    prob: Fraction = 0.5
    scale: Areas = (0.02, 0.33)
    ratio: AspectRatios = (0.3, 3.3)
    value: _Color | str = 0
    inplace: bool = False
    max_attempts: Count = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(not isinstance(self.value, str) or self.value == "random", "the only word for value is 'random'")

    def _apply(self, image: Array) -> Array:
        if image.ndim != 3:
            raise UnfitInput(f"the image must have the shape [channels, height, width], but has {image.shape}")
        _, rows, columns = image.shape
        for _ in range(self.max_attempts if happens(self.prob) else 0):
            area, ratio = uniform(self.scale) * rows * columns, uniform(self.ratio)
            width = round(math.sqrt(area * ratio))
            height = round(width / ratio)
            if height < rows and width < columns:
                image = _writable(image, self.inplace)
                top, left = integer(0, rows - height), integer(0, columns - width)
                part = image[:, top : top + height, left : left + width]
                is_noise = isinstance(self.value, str)
                part[...] = generator().standard_normal(part.shape) if is_noise else np.reshape(self.value, (-1, 1, 1))
                break
        return image
