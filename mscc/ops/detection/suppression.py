"""Greedy non-maximum suppression: in order of score, a box is kept unless it clashes with one that was kept.

The sorted boxes are taken a block at a time. A block is compared with the boxes kept so far, and then with itself until
nothing changes. So the work follows the candidates times the survivors, and no matrix is larger than a block.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, Value
from mscc.ir.dtypes import bool_, int32, int64
from mscc.ops.arrays.gathering import masked_select
from mscc.ops.arrays.layout import dims_of, permuted, reshaped
from mscc.ops.arrays.padding import Widths, padded, require_at_most
from mscc.ops.detection.boxes import area, columns_of, common_area
from mscc.ops.math.elementwise import at_least_float32, cast, clamp, maximum, minimum, not_equal, where
from mscc.ops.math.reductions import any_, sum_
from mscc.ops.math.scans import cumsum
from mscc.ops.operands import count, floats, read
from mscc.ops.program.state import stop_gradient
from mscc.ops.random.distributions import require_all
from mscc.ops.registry import operator_class
from mscc.tensors.shapes import as_dim, as_size, broadcast_all, floor_quotient, larger, require_shape, smaller
from mscc.tensors.tensor import Tensor, as_tensor, wrap

# Takes the positions of later and of earlier boxes, each as (images, classes, boxes), and has an axis for each.
Clashes = Callable[[Tensor, Tensor], Tensor]
_BLOCK = 128


def _taken(rows: Tensor, at: Tensor) -> Tensor:
    """Reads each row at its own positions, which are in range."""
    return wrap(p.gather(read(rows), *p.along_axis(read(at), at.ndim - 1)))


def _steps(size: Dim) -> Tensor:
    return wrap(p.iota(size=size, dtype=int64))


def _blocks_for(counts: Tensor, block: int) -> Dim:
    largest = maximum(wrap(p.reduce_max(read(counts), axes=tuple(range(counts.ndim)))), 0)
    return as_dim((largest + (block - 1)) // block)


def _among_themselves(is_open: Tensor, blocks: Tensor) -> Tensor:
    """Returns the open boxes that no earlier survivor `blocks`. Each round settles at least one more of them."""

    def settle(_: Value, carries: list[Value]) -> list[Value]:
        before = wrap(carries[0])
        after = is_open & ~any_(blocks & before[..., None, :], -1)
        return [read(any_(not_equal(after, before))), read(after)]

    return wrap(p.repeat_while(dims_of(is_open)[-1], [read(is_open)], settle)[0])


def survivors(scores: Tensor, is_candidate: Tensor, most: Dim, clashes: Clashes) -> Tensor:
    """Returns the positions of up to `most` boxes for each image and class, the best first, and then -1.

    The scores have the shape (images, classes, boxes). Of equal ones, the first is the better.
    """
    images, classes, total = dims_of(scores)
    most = smaller(most, total)
    if most == 0:
        return wrap(p.full(p.INDEX.with_shape((images, classes, 0)), -1))
    block = min(total, _BLOCK) if isinstance(total, int) else _BLOCK
    order = wrap(p.top_positions(read(where(is_candidate, scores, -math.inf)), count=total, descending=True))
    is_ranked, limit, within = _taken(is_candidate, order), count(most, int64), _steps(block)
    ends = wrap(p.reduce_max(read(where(is_ranked, _steps(total) + 1, 0)), axes=(2,)))

    def window(rows: Tensor, number: Value) -> Tensor:
        """Reads a block of each row, and repeats the last element beyond the end."""
        at = minimum(wrap(number) * block + within, count(dims_of(rows)[2] - 1, int64))
        return wrap(p.gather(read(rows), read(at), axes=(2,)))

    def take_block(number: Value, carries: list[Value]) -> list[Value]:
        kept, counts = map(wrap, carries)
        members, ranks = window(order, number), wrap(number) * block + within

        def compare(earlier: Value, are_open: list[Value]) -> list[Value]:
            rivals = window(kept, earlier)
            is_lost = any_(clashes(members, maximum(rivals, 0)) & (rivals >= 0)[..., None, :], -1)
            return [p.scalar(True, bool_), read(wrap(are_open[0]) & ~is_lost)]

        is_open = window(is_ranked, number) & (ranks < ends[..., None])
        is_open = wrap(p.repeat_while(_blocks_for(counts, block), [read(is_open)], compare)[0])
        stays = _among_themselves(is_open, clashes(members, members) & (within < within[:, None]))
        slots = counts[..., None] + cumsum(stays, -1, int64) - 1
        stays = stays & (slots < limit)
        # What is not kept goes to one more slot, as -1.
        places = p.along_axis(read(where(stays, slots, limit)), 2)
        written = p.scatter(read(kept), read(where(stays, members, -1)), *places, accumulate=False)
        counts = counts + sum_(stays, -1, dtype=int64)
        return [read(any_((counts < limit) & (ends > (wrap(number) + 1) * block))), written, read(counts)]

    start = [p.full(p.INDEX.with_shape((images, classes, most + 1)), -1), p.zeros(read(ends).type)]
    kept, _ = p.repeat_while(floor_quotient(total + block - 1, block), start, take_block)
    return wrap(p.slice_axis(kept, 2, 0, most))


def _boxes_at(boxes: Tensor, at: Tensor) -> Tensor:
    """Reads (images, 1 or classes, boxes, ...) at positions for each image and class."""
    shape = dims_of(at)
    sets = wrap(p.positions(shape, 1)) % count(dims_of(boxes)[1], int64)
    return wrap(p.gather(read(boxes), p.positions(shape, 0), read(sets), read(at)))


def overlapping(boxes: Tensor, threshold: Any) -> Clashes:
    """Boxes of shape (images, 1 or classes, boxes, 4) clash if their intersection over union exceeds `threshold`."""
    wide = at_least_float32(stop_gradient(boxes))

    def clashes(later: Tensor, earlier: Tensor) -> Tensor:
        a = [_boxes_at(wide[..., at], later)[..., None] for at in range(4)]
        b = [_boxes_at(wide[..., at], earlier)[..., None, :] for at in range(4)]
        common = common_area(a, b)
        return as_tensor(common / (area(a) + area(b) - common) > threshold)

    return clashes


def with_ordered_corners(boxes: Tensor) -> Tensor:
    """Returns boxes that are given by any two opposite corners with the low corner first."""
    first, second = boxes[..., :2], boxes[..., 2:]
    return wrap(p.concat(read(minimum(first, second)), read(maximum(first, second)), axis=boxes.ndim - 1))


@operator_class("NMSWithMask", init=["iou_threshold"])
def _nms_with_mask(bboxes: Any, iou_threshold: float = 0.5) -> tuple[Tensor, Tensor, Tensor]:
    """Sorts rows of (x0, y0, x1, y1, score), the best first. Gives those, their numbers, and which ones survive."""
    scores = columns_of("bboxes", bboxes, 5)[4]
    (total,) = dims_of(scores)
    ranked = wrap(p.gather(read(bboxes), p.top_positions(read(scores), count=total, descending=True)))
    everything = wrap(p.full(p.FLAG.with_shape((1, 1, total)), True))
    rows = stop_gradient(ranked)[None, None]
    kept = survivors(rows[..., 4], everything, total, overlapping(rows[..., :4], iou_threshold))[0, 0]
    marks = p.zeros(p.FLAG.with_shape((total + 1,)))
    marks = p.scatter(marks, read(kept >= 0), read(kept + 1), accumulate=False)
    return ranked, cast(_steps(total), int32), wrap(p.slice_axis(marks, 0, 1, total))


def _number(setting: Any) -> Any:
    return reshaped(setting, ()) if isinstance(setting, Tensor) else setting


def _iou_threshold(setting: Any) -> Any:
    threshold = _number(setting)
    require_all((threshold >= 0) & (threshold <= 1), "iou_threshold must lie between 0 and 1")
    return threshold


def _selected(scores: Any, total: Dim, most: Dim, score_threshold: Any, clashes: Clashes) -> Tensor:
    require_shape("scores", scores, total)
    row = stop_gradient(floats(scores))[None, None]
    kept = survivors(row, row > _number(score_threshold), most, clashes)[0, 0]
    return cast(masked_select(kept, kept >= 0), int32)


@operator_class("NonMaxSuppressionV3")
def _non_max_suppression(
    boxes: Any, scores: Any, max_output_size: Any, iou_threshold: Any, score_threshold: Any
) -> Tensor:
    """Returns the int32 positions of the boxes that survive, the best first. Any two opposite corners give a box."""
    require_shape("boxes", boxes, None, 4)
    clashes = overlapping(with_ordered_corners(as_tensor(boxes))[None, None], _iou_threshold(iou_threshold))
    return _selected(scores, dims_of(boxes)[0], larger(as_dim(max_output_size), 0), score_threshold, clashes)


@operator_class("NonMaxSuppressionWithOverlaps")
def _with_overlaps(
    overlaps: Any, scores: Any, max_output_size: Any, overlap_threshold: Any, score_threshold: Any
) -> Tensor:
    """Like `NonMaxSuppressionV3`, from a matrix of overlaps. One that equals the threshold suppresses too."""
    require_shape("overlaps", overlaps, None, None)
    require_shape("overlaps", overlaps, None, total := dims_of(overlaps)[0])
    table, threshold = read(stop_gradient(overlaps)), _number(overlap_threshold)

    def clashes(later: Tensor, earlier: Tensor) -> Tensor:
        pairs = broadcast_all([read(later[..., None]), read(earlier[..., None, :])])
        return as_tensor(wrap(p.gather(table, *pairs)) >= threshold)

    return _selected(scores, total, as_size(max_output_size), score_threshold, clashes)


@operator_class("CombinedNonMaxSuppression", init=["pad_per_class", "clip_boxes"])
def _combined(
    boxes: Any,
    scores: Any,
    max_output_size_per_class: Any,
    max_total_size: Any,
    iou_threshold: Any,
    score_threshold: Any,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Suppresses within each class, and gives each image's best boxes, their scores, their classes and their number.

    It takes boxes as (images, boxes, 1 or classes, 4) and scores as (images, boxes, classes), and pads with zeros.
    """
    require_shape("scores", scores, None, None, None)
    images, total, classes = dims_of(scores)
    require_shape("boxes", boxes, images, total, None, 4)
    require_at_most(1, classes, "the scores must have at least one class")
    sets = dims_of(boxes)[2]
    fits = p.equal(p.dim_value((sets - 1) * (sets - classes)), p.dim_value(0))
    p.require(fits, ValueError, "there must be one box for all classes, or one for each")
    each, wanted = as_size(max_output_size_per_class), as_size(max_total_size)
    wanted = smaller(wanted, each * classes) if pad_per_class else wanted
    # A box of zeros ends each row, and stands for whatever is missing.
    corners = wrap(padded(read(permuted(floats(boxes), (0, 2, 1, 3))), [(0, 0), (0, 0), (0, 1), (0, 0)]))
    rows = wrap(padded(read(permuted(floats(scores), (0, 2, 1))), [(0, 0), (0, 0), (0, 1)]))
    ranked, clashes = stop_gradient(rows), overlapping(with_ordered_corners(corners), _iou_threshold(iou_threshold))
    is_candidate = (ranked > _number(score_threshold)) & (_steps(total + 1) < count(total, int64))
    kept = survivors(ranked, is_candidate, each, clashes)

    width = dims_of(kept)[2]
    room: Widths = [(0, 0), (0, larger(classes * width, wanted) - classes * width)]
    keys = where(kept >= 0, _taken(ranked, maximum(kept, 0)), -math.inf)
    keys, places = (reshaped(x, (images, classes * width)) for x in (keys, kept))
    best = wrap(p.top_positions(padded(read(keys), room, -math.inf), count=wanted, descending=True))
    at = _taken(wrap(padded(read(places), room, -1)), best)
    is_valid, examples = at >= 0, p.positions(dims_of(at), 0)
    labels, at = where(is_valid, best // count(width, int64), 0), where(is_valid, at, count(total, int64))
    found = wrap(p.gather(read(corners), examples, read(labels % count(sets, int64)), read(at)))
    return (
        clamp(found, 0, 1) if clip_boxes else found,
        wrap(p.gather(read(rows), examples, read(labels), read(at))),
        cast(labels, rows.dtype),
        sum_(is_valid, 1, dtype=int32),
    )
