"""The transforms that mix the images of a batch, and their one-hot labels in the same proportions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mscc.dataset.randomness import generator
from mscc.dataset.transform_base import Count, Fraction, Positive, UnfitInput
from mscc.dataset.vision.base import ImageTransform, happens, integer
from mscc.dataset.vision.enums import ImageBatchFormat
from mscc.dataset.vision.tones import blend
from mscc.ir.dtypes import Array


def _mix(first: Array, second: Any, weights: Array) -> Array:
    """Takes a weight for each example."""
    weights = weights.reshape(-1, *[1] * (first.ndim - 1))
    return np.asarray(weights * first + (1 - weights) * second)


class _BatchTransform(ImageTransform):
    _columns = 2

    def _run(self, inputs: Sequence[Any]) -> Any:
        images, labels = map(np.asarray, inputs)
        if images.ndim != 4:
            raise UnfitInput(
                f"the images must have four axes, but have the shape {images.shape}; apply it after `batch`"
            )
        if labels.ndim not in (2, 3) or len(labels) != len(images):
            raise UnfitInput(f"the labels of {len(images)} images must be one-hot, but have the shape {labels.shape}")
        return self._apply(images, labels)


@dataclass(eq=False)
class MixUpBatch(_BatchTransform):
    """Blends a batch with a shuffled copy of itself, by one weight from Beta(alpha, alpha)."""

    alpha: Positive = 1.0

    def _apply(self, images: Array, labels: Array) -> tuple[Array, Array]:
        weight, order = generator().beta(self.alpha, self.alpha), generator().permutation(len(images))
        labels = labels.astype(np.float32)
        return blend(images, images[order], weight), blend(labels, labels[order], weight)


@dataclass(eq=False)
class CutMixBatch(_BatchTransform):
    """With a probability for each image, pastes in a rectangle of another, with an area from Beta(alpha, alpha)."""

    image_batch_format: ImageBatchFormat
    alpha: Positive = 1.0
    prob: Fraction = 1.0

    def _apply(self, images: Array, labels: Array) -> tuple[Array, Array]:
        mixed, order, kept = images.copy(), generator().permutation(len(images)), np.ones(len(images), np.float32)
        axis = -1 if self.image_batch_format == ImageBatchFormat.NHWC else 1
        sources, targets = np.moveaxis(images, axis, 1), np.moveaxis(mixed, axis, 1)
        for index, other in enumerate(order):
            if happens(self.prob):
                side = math.sqrt(1 - generator().beta(self.alpha, self.alpha))
                rows, columns = (self._span(extent, side) for extent in sources.shape[2:])
                patch = sources[other, :, rows, columns]
                targets[index, :, rows, columns] = patch
                kept[index] = 1 - patch.size / sources[other].size
        labels = labels.astype(np.float32)
        return mixed, _mix(labels, labels[order], kept)

    @staticmethod
    def _span(extent: int, fraction: float) -> slice:
        center, reach = integer(0, extent), int(extent * fraction) // 2
        start, stop = (min(max(each, 0), extent - 1) for each in (center - reach, center + reach))
        return slice(start, max(stop, start + 1))


@dataclass(eq=False)
class MixUp(_BatchTransform):
    """Blends each image with the next, by a weight of its own. Without `is_single`, it blends with the last result."""

    batch_size: Count
    alpha: Positive
    is_single: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._previous: tuple[Array, ...] = ()
        self._keeps_state = not self.is_single

    def _apply(self, *batch: Array) -> tuple[Array, ...]:
        self._require(len(batch[0]) == self.batch_size, f"a batch of {len(batch[0])} is not of {self.batch_size}")
        weights = generator().beta(self.alpha, self.alpha, self.batch_size)
        if self.is_single:
            return tuple(_mix(each, np.roll(each, -1, axis=0), weights) for each in batch)
        others = self._previous or batch
        self._previous = tuple(_mix(each, other, weights) for each, other in zip(batch, others, strict=True))
        return tuple(each.copy() for each in self._previous)
