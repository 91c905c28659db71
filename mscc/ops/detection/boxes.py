"""Boxes as rows of (x0, y0, x1, y1). The operators here count both corners as pixels inside a box."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, product
from mscc.ir.dtypes import int32, uint64
from mscc.ops.arrays.joining import stack
from mscc.ops.arrays.layout import dims_of, ravel
from mscc.ops.arrays.padding import padded
from mscc.ops.math.elementwise import at_least_float32, cast, clamp, exp, log, maximum, minimum, where
from mscc.ops.operands import check_choice, count, floats, read, read_mask
from mscc.ops.program.state import stop_gradient
from mscc.ops.random.generators import Draw, seed_of_class
from mscc.ops.registry import operator, operator_class
from mscc.tensors import arithmetic
from mscc.tensors.shapes import larger, require_shape
from mscc.tensors.tensor import Tensor, wrap

# The coordinates of the low corner, and then those of the high one.
Corners = Sequence[Tensor]
_NO_MEANS, _NO_STDS = (0.0, 0.0, 0.0, 0.0), (1.0, 1.0, 1.0, 1.0)
# Keeps the overlap of two empty boxes at zero.
_TINY_AREA = 1e-10


def columns_of(name: str, table: Any, width: int = 4, rows: Dim | None = None) -> list[Tensor]:
    """Returns the columns of a matrix, as floats of at least 32 bits."""
    require_shape(name, table, rows, width)
    wide = at_least_float32(table)
    return [wide[:, column] for column in range(width)]


def area(box: Corners, border: int = 0) -> Tensor:
    return (box[2] - box[0] + border) * (box[3] - box[1] + border)


def common_area(a: Corners, b: Corners, border: int = 0) -> Tensor:
    width, height = (maximum(minimum(a[at + 2], b[at + 2]) - maximum(a[at], b[at]) + border, 0) for at in (0, 1))
    return width * height


@operator("IOU", init=["mode"])
def iou(anchor_boxes: Any, gt_boxes: Any, mode: str = "iou") -> Tensor:
    """Returns the overlap of each of `gt_boxes` with each anchor, over their union or, for "iof", over its own area.

    No gradient passes through it.
    """
    check_choice("mode", mode, "iou", "iof")
    anchors = columns_of("anchor_boxes", stop_gradient(anchor_boxes))
    truths = [each[:, None] for each in columns_of("gt_boxes", stop_gradient(gt_boxes))]
    common = common_area(anchors, truths, 1)
    whole = area(anchors, 1) + area(truths, 1) - common if mode == "iou" else area(truths, 1)
    return cast(common / (whole + _TINY_AREA), floats(anchor_boxes).dtype)


def _centers_and_sides(box: Corners) -> tuple[list[Tensor], list[Tensor]]:
    return [(box[at] + box[at + 2]) * 0.5 for at in (0, 1)], [box[at + 2] - box[at] + 1 for at in (0, 1)]


def _check_statistics(means: Sequence[float], stds: Sequence[float]) -> None:
    if (len(means), len(stds)) != (4, 4):
        raise ValueError(f"means and stds have four numbers each, not {len(means)} and {len(stds)}")


@operator("BoundingBoxEncode", init=["means", "stds"])
def bounding_box_encode(
    anchor_box: Any, groundtruth_box: Any, means: Sequence[float] = _NO_MEANS, stds: Sequence[float] = _NO_STDS
) -> Tensor:
    """Returns each box's shift from its anchor, in the anchor's sides, and the logarithms of the sides' ratios."""
    _check_statistics(means, stds)
    centers, sides = _centers_and_sides(columns_of("anchor_box", anchor_box))
    places, lengths = _centers_and_sides(columns_of("groundtruth_box", groundtruth_box, 4, dims_of(anchor_box)[0]))
    deltas = [(places[at] - centers[at]) / sides[at] for at in (0, 1)] + [log(lengths[at] / sides[at]) for at in (0, 1)]
    standardized = [(delta - mean) / std for delta, mean, std in zip(deltas, means, stds, strict=True)]
    return cast(stack(standardized, 1), floats(anchor_box).dtype)


@operator("BoundingBoxDecode", init=["max_shape", "means", "stds", "wh_ratio_clip"])
def bounding_box_decode(
    anchor_box: Any,
    deltas: Any,
    max_shape: Any,
    means: Sequence[float] = _NO_MEANS,
    stds: Sequence[float] = _NO_STDS,
    wh_ratio_clip: float = 0.016,
) -> Tensor:
    """Undoes `bounding_box_encode`, and clamps the corners to `max_shape`, a height and a width, unless that is None.

    A side changes by a factor between `wh_ratio_clip` and its inverse.
    """
    _check_statistics(means, stds)
    centers, sides = _centers_and_sides(columns_of("anchor_box", anchor_box))
    given = columns_of("deltas", deltas, 4, dims_of(anchor_box)[0])
    moves = [delta * std + mean for delta, mean, std in zip(given, means, stds, strict=True)]
    limit = abs(math.log(wh_ratio_clip))
    places = [centers[at] + sides[at] * moves[at] for at in (0, 1)]
    reaches = [(sides[at] * exp(clamp(moves[at + 2], -limit, limit)) - 1) * 0.5 for at in (0, 1)]
    corners = [places[at] - reaches[at] for at in (0, 1)] + [places[at] + reaches[at] for at in (0, 1)]
    if max_shape is not None:
        height, width = max_shape
        corners = [clamp(each, 0, size) for each, size in zip(corners, (width, height) * 2, strict=True)]
    return cast(stack(corners, 1), floats(anchor_box).dtype)


@operator("CheckValid")
def check_valid(bboxes: Any, img_metas: Any) -> Tensor:
    """Returns whether each box lies inside an image, whose height, width and scale begin `img_metas`."""
    x0, y0, x1, y1 = columns_of("bboxes", bboxes)
    require_shape("img_metas", img_metas, None)
    height, width, scale = (at_least_float32(img_metas)[at] for at in range(3))
    return (x0 >= 0) & (y0 >= 0) & (x1 <= width * scale - 1) & (y1 <= height * scale - 1)


def _chosen(mask: Any, wanted: int, draw: Draw) -> tuple[Tensor, Tensor]:
    shape = read_mask(mask).shape
    if wanted <= 0 or not shape:
        raise ValueError(f"count must be positive and the mask must have an axis, but they are {wanted} and {shape}")
    size, last = product(shape), 2**63
    # The smallest of random keys are a uniform sample, and what is not eligible comes after all of them.
    keys = read(where(ravel(mask), arithmetic.shift_right(draw.bits((size,)), 1), Tensor(last, uint64)))
    keys = padded(keys, [(0, larger(size, wanted) - size)], Tensor(last, uint64))
    order = p.top_positions(keys, count=wanted, descending=False)
    is_chosen = wrap(p.gather(keys, order)) < Tensor(last, uint64)
    flat = where(is_chosen, wrap(order), 0)
    places = [flat // count(product(shape[at + 1 :]), flat.dtype) % count(n, flat.dtype) for at, n in enumerate(shape)]
    return cast(stack(places, 1), int32), is_chosen


@operator()
def choice_with_mask(input_x: Any, count: int = 256, seed: Any = None) -> tuple[Tensor, Tensor]:
    """Draws `count` different true elements. Gives their int32 coordinates, and which rows hold one: the first."""
    return _chosen(input_x, count, Draw.next(seed))


@operator_class("RandomChoiceWithMask", init=["count", "seed", "seed2"])
def _choice_with_mask(input_x: Any, count: int = 256, seed: int = 0, seed2: int = 0) -> tuple[Tensor, Tensor]:
    """Draws `choice_with_mask`."""
    return choice_with_mask(input_x, count, seed_of_class(seed, seed2))
