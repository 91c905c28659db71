"""The transforms of an image together with its bounding boxes, whose rows start with (x, y, width, height)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from mscc.dataset.transform_base import Fraction, UnfitInput
from mscc.dataset.vision.affine import RandomHorizontalFlip, flip
from mscc.dataset.vision.base import ArrayTransform, get_image_size, happens
from mscc.dataset.vision.cropping import RandomCrop, Window, crop
from mscc.dataset.vision.enums import Inter
from mscc.dataset.vision.resizing import RandomResize, RandomResizedCrop, Resize, resize
from mscc.ir.dtypes import Array

_TOLERANCE = 1e-4


def _cropped(boxes: Array, window: Window) -> Array:
    """Drops the boxes that miss the window, and clips the others to it."""
    start, extent = boxes[:, :2] - (window.left, window.top), (window.width, window.height)
    stop = start + boxes[:, 2:4]
    is_kept = ((start <= extent) & (stop >= 0)).all(axis=1)
    boxes[:, :2] = np.maximum(start, 0)
    boxes[:, 2:4] = np.minimum(stop, extent) - np.maximum(start, 0)
    return np.asarray(boxes[is_kept])


def _scaled(boxes: Array, old_size: Sequence[int], image: Array) -> tuple[Array, Array]:
    boxes[:, :4] *= np.tile(np.divide(get_image_size(image), old_size)[::-1], 2)
    return image, boxes


class _BoxTransform(ArrayTransform):
    """Hands `_move` the image, and a copy of the boxes to change."""

    _columns: ClassVar[int | None] = 2

    def _run(self, inputs: Sequence[Any]) -> Any:
        image, boxes = self._take(inputs[0]), np.array(inputs[1], np.float32)
        if boxes.ndim != 2 or boxes.shape[1] < 4:
            raise UnfitInput(f"the boxes must have the shape [count, 4 or more], but have {boxes.shape}")
        height, width = get_image_size(image)
        is_inside = (boxes[:, :2] >= -_TOLERANCE) & (boxes[:, :2] + boxes[:, 2:4] - (width, height) <= _TOLERANCE)
        if not is_inside.all():
            box = boxes[np.argmin(is_inside.all(axis=1)), :4].tolist()
            raise UnfitInput(f"the box (x, y, width, height) = {box} leaves an image {width} wide and {height} high")
        return self._move(image, boxes)

    def _move(self, image: Array, boxes: Array) -> tuple[Array, Array]:
        raise NotImplementedError


class RandomHorizontalFlipWithBBox(_BoxTransform, RandomHorizontalFlip):
    """Mirrors left and right with a probability."""

    def _move(self, image: Array, boxes: Array) -> tuple[Array, Array]:
        if not happens(self.prob):
            return image, boxes
        axis = int(self._is_vertical)
        boxes[:, axis] = get_image_size(image)[1 - axis] - boxes[:, axis] - boxes[:, 2 + axis]
        return flip(image, vertically=self._is_vertical), boxes


class RandomVerticalFlipWithBBox(RandomHorizontalFlipWithBBox):
    """Mirrors top and bottom with a probability."""

    _is_vertical = True


class ResizeWithBBox(_BoxTransform, Resize):
    """Resizes as `Resize` does, and scales the boxes."""

    def _move(self, image: Array, boxes: Array) -> tuple[Array, Array]:
        return _scaled(boxes, get_image_size(image), self._apply(image))


class RandomResizeWithBBox(_BoxTransform, RandomResize):
    """Resizes as `RandomResize` does, and scales the boxes."""

    def _move(self, image: Array, boxes: Array) -> tuple[Array, Array]:
        return _scaled(boxes, get_image_size(image), self._apply(image)[0])


class RandomCropWithBBox(_BoxTransform, RandomCrop):
    """Crops as `RandomCrop` does, clips the boxes, and drops those that it misses."""

    def _move(self, image: Array, boxes: Array) -> tuple[Array, Array]:
        (image,), window = self._crop([image])
        return image, _cropped(boxes, window)


class RandomResizedCropWithBBox(_BoxTransform, RandomResizedCrop):
    """Crops and resizes as `RandomResizedCrop` does, clips and scales the boxes, and drops those that it misses."""

    def _move(self, image: Array, boxes: Array) -> tuple[Array, Array]:
        window = self._window([image])
        return _scaled(_cropped(boxes, window), window[2:], self._cut(image, window))


@dataclass(eq=False)
class BoundingBoxAugment(_BoxTransform):
    """Applies a transform inside each box with the probability `ratio`."""

    transform: Callable[..., Any]
    ratio: Fraction = 0.3

    def _move(self, image: Array, boxes: Array) -> tuple[Array, Array]:
        image = image.copy()
        for left, top, width, height in boxes[:, :4].astype(int).tolist():
            if happens(self.ratio) and height > 0 and width > 0:
                part = crop(image, Window(top, left, height, width))
                part[...] = resize(np.asarray(self.transform(part)), (height, width), Inter.LINEAR)
        return image, boxes
