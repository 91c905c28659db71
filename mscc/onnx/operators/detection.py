"""Operators on boxes."""

from __future__ import annotations

import math

from mscc import ops
from mscc import primitives as p
from mscc.ir import Value
from mscc.ir.dtypes import int64
from mscc.onnx.table import dims, rule
from mscc.ops.arrays.layout import dims_of
from mscc.ops.operands import read
from mscc.tensors.indexing import true_indices
from mscc.tensors.shapes import larger, smaller
from mscc.tensors.tensor import Tensor, wrap


def _area(low: Tensor, high: Tensor) -> Tensor:
    sides = ops.maximum(high - low, 0)
    return sides[..., 0] * sides[..., 1]


@rule("NonMaxSuppression", constants=(3, 4))
def _non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    iou_threshold: Tensor | None = None,
    score_threshold: Tensor | None = None,
    *,
    center_point_box: int,
) -> Tensor:
    """Each round keeps the best box that is left, for all images and classes at once, and drops what overlaps it."""
    first, second = boxes[..., :2], boxes[..., 2:]
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    low, high = ops.minimum(first, second), ops.maximum(first, second)
    batch, classes, count = dims_of(scores)
    rounds = smaller(larger(*dims(most) or [0], 0), count)  # type: ignore[call-arg]
    images, places = p.positions((batch, classes), 0), wrap(p.iota(size=count, dtype=int64))

    def step(iteration: Value, carries: list[Value]) -> list[Value]:
        is_left, kept = wrap(carries[0]), carries[1]
        peak = wrap(p.reduce_max(read(ops.where(is_left, scores, -math.inf)), axes=(2,)))
        is_best = is_left & ops.equal(scores, peak[..., None])
        best = wrap(p.reduce_min(read(ops.where(is_best, places, p.NO_LIMIT)), axes=(2,)))
        was_found = best < p.NO_LIMIT
        a, b = (
            wrap(p.gather(read(each), images, read(ops.where(was_found, best, 0))))[:, :, None] for each in (low, high)
        )
        common = _area(ops.maximum(a, low[:, None]), ops.minimum(b, high[:, None]))
        overlap = common / (_area(a, b) + _area(low, high)[:, None] - common)
        is_dropped = overlap > (0 if iou_threshold is None else iou_threshold.reshape(()))
        is_left = is_left & ~is_dropped & ops.not_equal(places, best[..., None])
        kept = p.scatter(kept, read(ops.where(was_found, best, -1)), iteration, axes=(2,), accumulate=False)
        return [read(ops.any(is_left)), read(is_left), kept]

    is_candidate = ops.equal(scores, scores) if score_threshold is None else scores > score_threshold.reshape(())
    nothing = p.full(p.INDEX.with_shape((batch, classes, rounds)), -1)
    kept = nothing if rounds == 0 else p.repeat_while(rounds, [read(is_candidate), nothing], step)[1]
    found = true_indices(read(wrap(kept) >= 0))
    return ops.stack([wrap(each) for each in (*found[:2], p.gather(kept, *found))], 1)
