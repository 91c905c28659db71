"""The transforms that crop and pad."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np

from mscc.dataset.rows import is_pil
from mscc.dataset.transform_base import Count, Limits, UnfitInput
from mscc.dataset.vision.affine import flip
from mscc.dataset.vision.base import (
    ArrayTransform,
    Fill,
    Image,
    ImageTransform,
    PILTransform,
    Size,
    channel_fill,
    common_size,
    get_image_size,
    integer,
    like,
    pair,
    with_channels,
)
from mscc.dataset.vision.enums import Border, SliceMode
from mscc.dataset.vision.pil import pil_color, pillow
from mscc.ir.dtypes import Array

_Padding = Annotated[int | Sequence[int], Limits(0, lengths=(2, 4))]


class Window(NamedTuple):
    top: int
    left: int
    height: int
    width: int


def crop(image: Image, window: Window) -> Image:
    top, left, height, width = window
    rows, columns = get_image_size(image)
    if top + height > rows or left + width > columns:
        raise UnfitInput(f"{height} x {width} pixels from ({top}, {left}) do not fit an image of {rows} x {columns}")
    if is_pil(image):
        return image.crop((left, top, left + width, top + height))
    return like(with_channels(image)[..., top : top + height, left : left + width, :], image)


def _sides(padding: Any) -> list[int]:
    """Returns the padding at the left, the top, the right and the bottom."""
    return [int(each) for each in np.resize(padding, 4)]


def _pad(image: Image, sides: Sequence[int], fill: Any = 0, border: Border = Border.CONSTANT) -> Image:
    if not any(sides):
        return image
    if is_pil(image):
        if border == Border.CONSTANT:
            return pillow("ImageOps").expand(image, tuple(sides), pil_color(image, fill))
        padded = pillow().fromarray(_pad(np.asarray(image), sides, fill, border))
        if image.mode == "P":
            padded.putpalette(image.getpalette())
        return padded
    left, top, right, bottom = sides
    pixels = with_channels(image)
    *leading, height, width, channels = pixels.shape
    if border != Border.CONSTANT:
        widths = [*[(0, 0)] * len(leading), (top, bottom), (left, right), (0, 0)]
        return like(np.pad(pixels, widths, border.value), image)
    padded = np.empty((*leading, top + height + bottom, left + width + right, channels), image.dtype)
    padded[...] = np.tile(channel_fill(fill, channels).astype(image.dtype), (padded.shape[-2], 1))
    padded[..., top : top + height, left : left + width, :] = pixels
    return like(padded, image)


def _center_crop(image: Image, size: Any) -> Image:
    height, width = pair(size)
    spare = [old - new for old, new in zip(get_image_size(image), (height, width), strict=True)]
    top, left = (round(each / 2) if is_pil(image) else each // 2 for each in spare)
    image = _pad(image, [max(0, each) for each in (-left, -top, left - spare[1], top - spare[0])])
    return crop(image, Window(max(top, 0), max(left, 0), height, width))


@dataclass(eq=False)
class Crop(ArrayTransform):
    """Cuts out `size`, which is (height, width), from `coordinates`, which are (top, left)."""

    coordinates: Annotated[Sequence[int], Limits(0, lengths=(2,))]
    size: Size

    def _apply(self, image: Array) -> Image:
        return crop(image, Window(*pair(self.coordinates), *pair(self.size)))


@dataclass(eq=False)
class CenterCrop(ImageTransform):
    """Cuts out the middle, and pads a smaller image with zeros."""

    size: Size

    def _apply(self, image: Image) -> Image:
        return _center_crop(image, self.size)


@dataclass(eq=False)
class FiveCrop(PILTransform):
    """Returns the top left, top right, bottom left, bottom right and middle of a PIL image."""

    size: Size

    def _apply(self, image: Image) -> tuple[Image, ...]:
        height, width = pair(self.size)
        self._require(height <= image.height and width <= image.width, f"the image is smaller than {self.size}")
        corners = [(top, left) for top in (0, image.height - height) for left in (0, image.width - width)]
        return *(crop(image, Window(*corner, height, width)) for corner in corners), _center_crop(image, self.size)


@dataclass(eq=False)
class TenCrop(FiveCrop):
    """Returns the five crops of a PIL image, and those of its mirror image."""

    use_vertical_flip: bool = False

    def _apply(self, image: Image) -> tuple[Image, ...]:
        return super()._apply(image) + super()._apply(flip(image, vertically=self.use_vertical_flip))


@dataclass(eq=False)
class RandomCrop(ImageTransform):
    """Pads as `Pad` does, and cuts out a random window, the same in all columns."""

    size: Size
    padding: _Padding | None = None
    pad_if_needed: bool = False
    fill_value: Fill = 0
    padding_mode: Border = Border.CONSTANT
    _columns: ClassVar[int | None] = None

    def _apply(self, *images: Image) -> tuple[Image, ...]:
        if not is_pil(images[0]) and images[0].ndim > 3:
            crops = [RandomCrop._apply(self, *each) for each in zip(*images, strict=True)]
            return tuple(np.stack(column) for column in zip(*crops, strict=True))
        return self._crop(images)[0]

    def _crop(self, images: Sequence[Image]) -> tuple[tuple[Image, ...], Window]:
        """Also returns where the window lies in the unpadded image."""
        (rows, columns), (height, width) = common_size(images), pair(self.size)
        left, top, right, bottom = sides = _sides(0 if self.padding is None else self.padding)
        rows, columns = top + rows + bottom, left + columns + right
        down, across = (max(0, height - rows), max(0, width - columns)) if self.pad_if_needed else (0, 0)
        rows, columns = rows + 2 * down, columns + 2 * across
        if height > rows or width > columns:
            raise UnfitInput(f"a padded image of {rows} x {columns} is smaller than {self.size}; set pad_if_needed")
        window = Window(integer(0, rows - height), integer(0, columns - width), height, width)
        for each in (sides, [across, down] * 2):
            images = [_pad(image, each, self.fill_value, self.padding_mode) for image in images]
        unpadded = window._replace(top=window.top - top - down, left=window.left - left - across)
        return tuple(crop(image, window) for image in images), unpadded


@dataclass(eq=False)
class Pad(ImageTransform):
    """Pads by one number, by (left and right, top and bottom), or by (left, top, right, bottom)."""

    padding: _Padding
    fill_value: Fill = 0
    padding_mode: Border = Border.CONSTANT

    def _apply(self, image: Image) -> Image:
        return _pad(image, _sides(self.padding), self.fill_value, self.padding_mode)


@dataclass(eq=False)
class PadToSize(ArrayTransform):
    """Pads to a size, with the image at `offset`, which is (top, left), or else in the middle."""

    size: Size
    offset: Annotated[int | Sequence[int], Limits(0, lengths=(0, 2))] | None = None
    fill_value: Fill = 0
    padding_mode: Border = Border.CONSTANT

    def _apply(self, image: Array) -> Image:
        down, across = np.subtract(pair(self.size), get_image_size(image)).tolist()
        is_centered = self.offset is None or not np.size(self.offset)
        top, left = (down // 2, across // 2) if is_centered else pair(self.offset)
        sides = [left, top, across - left, down - top]
        if min(sides) < 0:
            raise UnfitInput(f"an image of {get_image_size(image)} at the offset {self.offset} exceeds {self.size}")
        return _pad(image, sides, self.fill_value, self.padding_mode)


@dataclass(eq=False)
class SlicePatches(ArrayTransform):
    """Cuts an image into a grid, and returns a column for each patch, row by row."""

    num_height: Count = 1
    num_width: Count = 1
    slice_mode: SliceMode = SliceMode.PAD
    fill_value: Annotated[int, Limits(0, 255)] = 0

    def _apply(self, image: Array) -> tuple[Image, ...]:
        rows, columns = get_image_size(image)
        if rows < self.num_height or columns < self.num_width:
            raise UnfitInput(f"an image of {rows} x {columns} has fewer pixels along an axis than patches")
        if self.slice_mode == SliceMode.PAD:
            image = _pad(image, [0, 0, -columns % self.num_width, -rows % self.num_height], self.fill_value)
        height, width = np.floor_divide(get_image_size(image), (self.num_height, self.num_width)).tolist()
        grid = np.ndindex(self.num_height, self.num_width)
        return tuple(crop(image, Window(row * height, column * width, height, width)) for row, column in grid)
