"""Which parts of an image a classifier relies on."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from mscc.ir.dtypes import Array
from mscc.nn.metrics.metric import Latest
from mscc.ops.operands import check_at_least
from mscc.tensors.tensor import Tensor


class OcclusionSensitivity(Latest):
    """Computes how far a class's score falls when `pad_val` covers each element and those within `margin` of it.

    `b_box` has the first and the last position to try along each axis of the image; a negative one means the edge.
    """

    _takes = ("the network", "a batch of one image", "its class")

    def __init__(
        self, pad_val: float = 0.0, margin: Any = 2, n_batch: int = 128, b_box: Sequence[int] | None = None
    ) -> None:
        super().__init__()
        check_at_least(1, n_batch=n_batch)
        self.pad_val, self.margin, self.n_batch, self.b_box = pad_val, margin, n_batch, b_box

    def _prepared(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        return inputs[0], *map(self._convert_data, inputs[1:])

    def _ranges(self, shape: tuple[int, ...]) -> list[range]:
        box = [-1] * (2 * len(shape)) if self.b_box is None else self.b_box
        bounds = zip(box[::2], box[1::2], shape, strict=False)
        ranges = [range(max(first, 0), size if last < 0 else last + 1) for first, last, size in bounds]
        if len(box) != 2 * len(shape) or not all(
            0 < len(r) and r.stop <= n for r, n in zip(ranges, shape, strict=True)
        ):
            raise ValueError(f"b_box {self.b_box} does not fit an image of shape {list(shape)}")
        return ranges

    def _summary(self, network: Any, image: Array, label: Array) -> Any:
        if len(image) != 1 or label.size != 1:
            raise RuntimeError(f"it takes one image and one class, not {len(image)} and {label.size}")
        ranges, margins = self._ranges(image.shape[1:]), np.broadcast_to(self.margin, image.ndim - 1)

        def scores(images: Array) -> Array:
            return np.array(network(Tensor(images)))[:, int(label.item())].astype(np.float64)

        centres, found = itertools.product(*ranges), []
        while batch := list(itertools.islice(centres, self.n_batch)):
            images = np.repeat(image, len(batch), 0)
            for covered, centre in zip(images, batch, strict=True):
                covered[tuple(map(slice, np.maximum(centre - margins, 0), centre + margins))] = self.pad_val
            found.append(scores(images))
        return (scores(image) - np.concatenate(found)).reshape([*map(len, ranges)]).squeeze()

    def eval(self) -> Any:
        return self._seen()[0]
