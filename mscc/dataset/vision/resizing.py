"""The transforms that resize."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np

from mscc.dataset.rows import is_pil
from mscc.dataset.transform_base import Count, Limits, Offset, UnfitInput
from mscc.dataset.vision.base import (
    ArrayTransform,
    Image,
    ImageTransform,
    Size,
    common_size,
    get_image_size,
    integer,
    pair,
    uniform,
)
from mscc.dataset.vision.cropping import Window, crop
from mscc.dataset.vision.enums import Inter
from mscc.dataset.vision.files import decode, encoded_bytes
from mscc.dataset.vision.filters import resize_array
from mscc.dataset.vision.pil import pil_filter
from mscc.ir.dtypes import Array

Areas = Annotated[Sequence[float], Limits(0, lengths=(2,), is_range=True)]
AspectRatios = Annotated[Sequence[float], Limits(0, excludes_low=True, lengths=(2,), is_range=True)]


def _round_half_up(value: float) -> int:
    return math.floor(value + 0.5)


def resize(image: Image, size: Any, interpolation: Inter) -> Image:
    """A single number is the length of the shorter side."""
    height, width = get_image_size(image)
    if not height or not width:
        raise UnfitInput(f"an image of {height} x {width} has no pixels")
    if np.ndim(size) == 0:
        # The longer side is rounded down, so its last pixel depends on the very arithmetic that MindSpore uses.
        if not is_pil(image):
            longer = int(np.float32(max(height, width)) / np.float32(min(height, width)) * np.float32(size))
        elif size == min(height, width):
            return image
        else:
            longer = int(size / (width / height) if width < height else size * (width / height))
        size = (size, longer) if height < width else (longer, size)
    if is_pil(image):
        return image.resize((int(size[1]), int(size[0])), pil_filter(interpolation))
    return resize_array(image, pair(size), interpolation)


@dataclass(eq=False)
class Resize(ImageTransform):
    """Resizes to (height, width), or so that the shorter side has one length."""

    size: Size
    interpolation: Inter = Inter.LINEAR

    def _apply(self, image: Image) -> Image:
        return resize(image, self.size, self.interpolation)


@dataclass(eq=False)
class RandomResize(ArrayTransform):
    """Resizes as `Resize` does, by a random method that is the same in all columns."""

    size: Size
    _columns: ClassVar[int | None] = None

    def _apply(self, *images: Array) -> tuple[Image, ...]:
        interpolation = (Inter.LINEAR, Inter.NEAREST, Inter.CUBIC, Inter.AREA)[integer(0, 3)]
        return tuple(resize(image, self.size, interpolation) for image in images)


@dataclass(eq=False)
class ResizedCrop(ArrayTransform):
    """Cuts out a window and resizes it. A single number as `size` gives a square."""

    top: Offset
    left: Offset
    height: Count
    width: Count
    size: Size
    interpolation: Inter = Inter.BILINEAR

    def _apply(self, image: Array) -> Image:
        window = Window(self.top, self.left, self.height, self.width)
        return resize(crop(image, window), pair(self.size), self.interpolation)


@dataclass(eq=False)
class RandomResizedCrop(ImageTransform):
    """Cuts out a window of a random fraction of the area and a random aspect ratio, and resizes it.

    The window is the same in all columns. If none fits in `max_attempts` draws, it is the largest in the middle.
    """

    size: Size
    scale: Areas = (0.08, 1.0)
    ratio: AspectRatios = (3 / 4, 4 / 3)
    interpolation: Inter = Inter.BILINEAR
    max_attempts: Count = 10
    _columns: ClassVar[int | None] = None

    def _apply(self, *images: Image) -> tuple[Image, ...]:
        window = self._window(images)
        return tuple(self._cut(image, window) for image in images)

    def _cut(self, image: Image, window: Window) -> Image:
        return resize(crop(image, window), pair(self.size), self.interpolation)

    def _round(self, image: Image) -> Callable[[float], int]:
        return round if is_pil(image) else _round_half_up

    def _window(self, images: Sequence[Image]) -> Window:
        (rows, columns), whole = common_size(images), self._round(images[0])
        for _ in range(self.max_attempts):
            area, ratio = uniform(self.scale) * rows * columns, math.exp(uniform([math.log(r) for r in self.ratio]))
            width = max(whole(math.sqrt(area * ratio)), 1)
            height = max(whole(width / ratio), 1)
            if height <= rows and width <= columns:
                return Window(integer(0, rows - height), integer(0, columns - width), height, width)
        height = max(min(rows, whole(columns / self.ratio[0])), 1)
        width = max(min(columns, whole(rows * self.ratio[1])), 1)
        return Window(whole((rows - height) / 2), whole((columns - width) / 2), height, width)


class RandomCropDecodeResize(RandomResizedCrop):
    """Does what `Decode` and then `RandomResizedCrop` do."""

    def _take(self, image: Any) -> Any:
        # The image stays with Pillow until it is cropped, so that only the window is copied out.
        return decode(encoded_bytes(image))

    def _round(self, image: Image) -> Callable[[float], int]:
        return _round_half_up

    def _cut(self, image: Image, window: Window) -> Image:
        return resize(np.array(crop(image, window)), pair(self.size), self.interpolation)
