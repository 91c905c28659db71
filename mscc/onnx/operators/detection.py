"""Operators on boxes."""

from __future__ import annotations

from mscc import ops
from mscc import primitives as p
from mscc.onnx.table import dims, rule
from mscc.ops.arrays.layout import dims_of
from mscc.ops.detection.boxes import columns_of
from mscc.ops.detection.regions import align_regions
from mscc.ops.detection.suppression import overlapping, survivors, with_ordered_corners
from mscc.ops.operands import check_choice, read
from mscc.tensors.indexing import true_indices
from mscc.tensors.shapes import larger, require_shape
from mscc.tensors.tensor import Tensor, wrap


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
    require_shape("scores", scores, None, None, None)
    require_shape("boxes", boxes, dims_of(scores)[0], dims_of(scores)[2], 4)
    if center_point_box:
        centers, halves = boxes[..., :2], boxes[..., 2:] / 2
        boxes = ops.cat([centers - halves, centers + halves], -1)
    threshold = 0 if iou_threshold is None else iou_threshold.reshape(())
    is_candidate = ops.equal(scores, scores) if score_threshold is None else scores > score_threshold.reshape(())
    limit = larger((dims(most) or [0])[0], 0)
    kept = survivors(scores, is_candidate, limit, overlapping(with_ordered_corners(boxes)[:, None], threshold))
    found = true_indices(read(kept >= 0))
    return ops.stack([wrap(each) for each in (*found[:2], p.gather(read(kept), *found))], 1)


@rule("RoiAlign", since=10)
def _roi_align(
    x: Tensor,
    rois: Tensor,
    images: Tensor,
    *,
    mode: str,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: str = "output_half_pixel",
) -> Tensor:
    check_choice("mode", mode, "avg", "max")
    check_choice("coordinate_transformation_mode", coordinate_transformation_mode, "half_pixel", "output_half_pixel")
    x0, y0, x1, y1 = columns_of("rois", rois)
    require_shape("batch_indices", images, dims_of(rois)[0])
    is_centered = coordinate_transformation_mode == "half_pixel"
    starts = [each * spatial_scale - 0.5 * is_centered for each in (x0, y0)]
    sides = [each * spatial_scale for each in (x1 - x0, y1 - y0)]
    boxes = [*starts, *(side if is_centered else ops.maximum(side, 1) for side in sides)]
    samples = sampling_ratio if sampling_ratio > 0 else p.ceil
    return align_regions(x, images, boxes, (output_height, output_width), samples, takes_largest=mode == "max")
