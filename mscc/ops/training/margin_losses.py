"""Losses that ask for a margin between scores or distances."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mscc import primitives as p
from mscc.ir.dtypes import int64
from mscc.ops.arrays.layout import dims_of
from mscc.ops.math.elementwise import cast, clamp, equal, maximum, minimum, rsqrt, square, where
from mscc.ops.math.reductions import all_, any_, mean, sum_
from mscc.ops.math.scans import cumsum
from mscc.ops.neural.activations import relu, softplus
from mscc.ops.operands import check_choice, count, floats, read
from mscc.ops.registry import operator, operator_class
from mscc.ops.training.losses import Labels, binary_cross_entropy_with_logits, reduced
from mscc.tensors.tensor import Tensor, as_tensor, wrap
from mscc.tensors.trace import invoke


@operator("SoftMarginLoss", init=["reduction"])
def soft_margin_loss(input: Any, target: Any, reduction: str = "mean") -> Tensor:
    """Computes `log(1 + exp(-target * input))`, for targets of 1 and -1."""
    return reduced(softplus(-floats(input) * target), reduction)


@operator()
def hinge_embedding_loss(inputs: Any, targets: Any, margin: float = 1.0, reduction: str = "mean") -> Tensor:
    """Computes the input where the target is 1, and how far it falls short of `margin` where that is -1."""
    x = floats(inputs)
    return reduced(where(equal(targets, -1), 0, x) + where(equal(targets, 1), 0, maximum(margin - x, 0)), reduction)


@operator()
def margin_ranking_loss(input1: Any, input2: Any, target: Any, margin: float = 0.0, reduction: str = "mean") -> Tensor:
    """Computes how far the first input falls short of leading by `margin`, or for a target of -1 the second."""
    return reduced(clamp(margin - (floats(input1) - input2) * target, 0), reduction)


@operator()
def cosine_embedding_loss(
    input1: Any, input2: Any, target: Any, margin: float = 0.0, reduction: str = "mean"
) -> Tensor:
    """Computes one minus the cosine between rows whose target is 1, and its excess over `margin` where that is -1."""
    if not -1 <= margin <= 1:
        raise ValueError(f"margin lies between -1 and 1, but is {margin}")
    a, b = floats(input1), floats(input2)
    axis = min(1, a.ndim - 1)
    cosine = sum_(a * b, axis) * rsqrt(sum_(square(a), axis) + 1e-12) * rsqrt(sum_(square(b), axis) + 1e-12)
    excess = maximum(cosine - margin, 0)
    return reduced(where(equal(target, 1), 1 - cosine, where(equal(target, -1), excess, 0)), reduction)


@operator()
def multi_margin_loss(
    input: Any, target: Any, p: int = 1, margin: float = 1, weight: Any = None, reduction: str = "mean"
) -> Tensor:
    """Computes how far each row's class falls short of leading each other class by `margin`, to the power `p`."""
    check_choice("p", p, 1, 2)
    x = floats(input)
    labels = Labels(target, x, None, weight)
    shortfalls = where(labels.is_label, 0, relu(margin - labels.pick(x)[..., None] + x) ** p)
    return reduced(labels.weighted(mean(shortfalls, -1)), reduction)


@operator_class("MultiMarginLoss", init=["p", "margin", "reduction"])
def _multi_margin(
    x: Any, target: Any, weight: Any = None, p: int = 1, margin: float = 1.0, reduction: str = "mean"
) -> Tensor:
    """Returns `multi_margin_loss`."""
    return multi_margin_loss(x, target, p, margin, weight, reduction)


@operator()
def multilabel_margin_loss(input: Any, target: Any, reduction: str = "mean") -> Tensor:
    """Computes how far each of a row's classes falls short of leading each other class by 1.

    A negative target ends them.
    """
    x, labels = floats(input), cast(target, int64)
    classes = dims_of(x)[-1]
    p.require(read(all_(labels < count(classes, int64))), IndexError, "a label is not one of the ", classes, " classes")
    counts = equal(cumsum(cast(labels < 0, int64), -1), 0)
    matches = equal(labels[..., None], wrap(p.positions((classes,), 0, int64))) & counts[..., None]
    shortfalls = relu(1 - sum_(where(matches, x[..., None, :], 0), -1, True) + x[..., None, :])
    return reduced(mean(sum_(where(counts[..., None] & ~any_(matches, -2, True), shortfalls, 0), -2), -1), reduction)


@operator()
def multilabel_soft_margin_loss(input: Any, target: Any, weight: Any = None, reduction: str = "mean") -> Tensor:
    """Computes, for each row, the mean over its classes of `binary_cross_entropy_with_logits`."""
    return reduced(mean(binary_cross_entropy_with_logits(input, target, weight, reduction="none"), -1), reduction)


def triplet_loss(
    distance: Callable[[Any, Any], Any],
    anchor: Any,
    positive: Any,
    negative: Any,
    margin: Any,
    swap: bool,
    reduction: str,
) -> Tensor:
    """Computes the triplet loss under any distance."""
    far = invoke(distance, anchor, negative)
    far = minimum(far, invoke(distance, positive, negative)) if swap else far
    return reduced(relu(invoke(distance, anchor, positive) - far + margin), reduction)


def row_distance(a: Any, b: Any, order: float = 2, eps: float = 1e-6) -> Tensor:
    """Returns the distance between rows, along axis 1. `eps` keeps its gradient finite where they are equal."""
    gaps = abs(floats(a) - b + eps)
    return as_tensor(sum_(gaps**order, min(1, gaps.ndim - 1)) ** (1 / order))


@operator("TripletMarginLoss", init=["p", "swap", "eps", "reduction"])
def triplet_margin_loss(
    anchor: Any,
    positive: Any,
    negative: Any,
    margin: Any = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """Computes how far the anchor falls short of being nearer to `positive` than to `negative` by `margin`."""
    return triplet_loss(lambda a, b: row_distance(a, b, p, eps), anchor, positive, negative, margin, swap, reduction)
