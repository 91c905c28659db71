"""Loss functions."""

from __future__ import annotations

import math
from typing import Any

from mscc import primitives as p
from mscc.ir.dtypes import int32, int64
from mscc.ops.arrays.layout import dims_of, moveaxis
from mscc.ops.math.elementwise import at_least_float32, cast, equal, exp, log, maximum, not_equal, square, where
from mscc.ops.math.reductions import all_, mean, peak, sum_
from mscc.ops.neural.activations import log_softmax, softmax, softplus
from mscc.ops.operands import check_choice, count, floats, inexact, read
from mscc.ops.program.state import stop_gradient
from mscc.ops.registry import operator, operator_class
from mscc.tensors.shapes import broadcast_to, require_equal
from mscc.tensors.tensor import Tensor, as_tensor, wrap

_TINY = 1e-12


def reduced(losses: Tensor, reduction: str) -> Tensor:
    """Returns the losses themselves ("none"), their "mean" or their "sum"."""
    check_choice("reduction", reduction, "none", "mean", "sum")
    if losses.dtype.is_complex:
        raise TypeError(f"a loss is real, but this one is {losses.dtype.name}; take `abs()` of complex differences")
    return losses if reduction == "none" else mean(losses) if reduction == "mean" else sum_(losses)


@operator()
def mse_loss(input: Any, target: Any, reduction: str = "mean") -> Tensor:
    """Computes the squared differences."""
    return reduced(square(floats(input) - target), reduction)


@operator()
def l1_loss(input: Any, target: Any, reduction: str = "mean") -> Tensor:
    """Computes the absolute differences."""
    return reduced(abs(inexact(input) - target), reduction)


@operator("SmoothL1Loss", init=["beta", "reduction"])
def smooth_l1_loss(input: Any, target: Any, beta: float = 1.0, reduction: str = "none") -> Tensor:
    """Computes a loss that is quadratic for differences below `beta`, and linear beyond."""
    if beta < 0:
        raise ValueError(f"beta cannot be negative, but is {beta}")
    gap = abs(inexact(input) - target)
    return reduced(where(gap < beta, square(gap) * (0.5 / beta), gap - 0.5 * beta) if beta else gap, reduction)


@operator()
def huber_loss(input: Any, target: Any, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """Computes half the square of a difference below `delta`, and grows linearly beyond."""
    if delta <= 0:
        raise ValueError(f"delta must be positive, but is {delta}")
    return smooth_l1_loss(input, target, delta, reduction) * delta


@operator_class("L2Loss")
def _l2_loss(input: Any) -> Tensor:
    """Computes half the sum of the squares."""
    return sum_(square(floats(input))) * 0.5


@operator("KLDivLoss", init=["reduction"])
def kl_div(logits: Any, labels: Any, reduction: str = "mean") -> Tensor:
    """Computes the divergence of log-probabilities from probabilities. "batchmean" divides its sum by the number of
    rows.
    """
    y = floats(labels)
    losses = where(y <= 0, 0, y * (log(where(y <= 0, 1, y)) - logits))
    if reduction == "batchmean":
        return sum_(losses) / count((*dims_of(losses), 1)[0], losses.dtype)
    return reduced(losses, reduction)


@operator()
def gaussian_nll_loss(
    x: Any, target: Any, var: Any, full: bool = False, eps: float = 1e-6, reduction: str = "mean"
) -> Tensor:
    """Computes minus the log-density of the target under a normal distribution. `var` may lack the last axis."""
    given, gaps = floats(var), floats(x) - target
    p.require(read(all_(~(given < 0))), ValueError, "a variance cannot be negative")
    given = given[..., None] if given.ndim == gaps.ndim - 1 else given
    # A variance below `eps` is raised to it, and still gets a gradient.
    variance = given + stop_gradient(maximum(given, eps) - given)
    return reduced(
        0.5 * (log(variance) + square(gaps) / variance + (math.log(2 * math.pi) if full else 0.0)), reduction
    )


def _log_of_chance(chance: Tensor, rest: Tensor) -> Tensor:
    """Returns `log(chance + tiny)`, with MindSpore's slope: `rest / max(chance * rest, tiny)`, which is finite at 0 and
    1.
    """
    wide = at_least_float32(chance)  # In float16, tiny would be zero.
    own, other = (stop_gradient(maximum(each, 0)) for each in (wide, at_least_float32(rest)))
    stretch = (own + _TINY) * other / maximum(own * other, _TINY)
    return cast(log(own + _TINY + (wide - stop_gradient(wide)) * stretch), chance.dtype)


@operator("BinaryCrossEntropy", init=["reduction"])
def binary_cross_entropy(logits: Any, labels: Any, weight: Any = None, reduction: str = "mean") -> Tensor:
    """Computes the cross entropy of probabilities against labels between 0 and 1. Its slope is at most 1e12."""
    x, y = floats(logits), floats(labels)
    losses = -(y * _log_of_chance(x, 1 - x) + (1 - y) * _log_of_chance(1 - x, x))
    return reduced(losses if weight is None else losses * weight, reduction)


@operator("BCEWithLogitsLoss", init=["reduction"])
def binary_cross_entropy_with_logits(
    input: Any, target: Any, weight: Any = None, pos_weight: Any = None, reduction: str = "mean"
) -> Tensor:
    """Computes `binary_cross_entropy` of `sigmoid(input)`, without overflow."""
    x, y = floats(input), floats(target)
    losses = (1 - y) * x + softplus(-x) * (1 if pos_weight is None else 1 + (pos_weight - 1) * y)
    return reduced(losses if weight is None else losses * weight, reduction)


@operator_class("SigmoidCrossEntropyWithLogits")
def _sigmoid_cross_entropy(logits: Any, label: Any) -> Tensor:
    """Returns `binary_cross_entropy_with_logits` for each element."""
    return binary_cross_entropy_with_logits(logits, label, reduction="none")


def _classes_last(input: Any) -> Tensor:
    x = floats(input)
    return moveaxis(x, 1, -1) if x.ndim > 2 else x


class Labels:
    """Holds a class for each row of scores, checked to be one of the classes or else `ignore_index`."""

    def __init__(self, target: Any, scores: Tensor, ignore_index: int | None, weight: Any) -> None:
        labels, shape = as_tensor(target), dims_of(scores)
        if not labels.dtype.is_integer:
            raise TypeError(f"class labels must be integers, not {labels.dtype.name}")
        message = ("labels of shape ", dims_of(labels), " do not fit scores whose rows have shape ", shape[:-1])
        if len(shape) == 1:
            labels = labels.reshape(())
        require_equal(labels.ndim, len(shape) - 1, *message)
        for own, wanted in zip(dims_of(labels), shape, strict=False):
            require_equal(own, wanted, *message)
        # Positions as narrow as the labels keep the comparison in the scores' vector lanes.
        dtype = int32 if labels.itemsize < 4 or labels.dtype is int32 else int64
        labels = wrap(broadcast_to(read(cast(labels, dtype)), shape[:-1]))
        self.counts = as_tensor(True) if ignore_index is None else not_equal(labels, ignore_index)
        is_valid = ((labels >= 0) & (labels < count(shape[-1], dtype))) | ~self.counts
        p.require(read(all_(is_valid)), IndexError, "a label is not one of the ", shape[-1], " classes")
        # A comparison, unlike a gather, fuses with the pass over the row, and so does its gradient.
        self.is_label = equal(wrap(p.positions(shape, len(shape) - 1, dtype)), labels[..., None])
        self.weight = None if weight is None else self.pick(cast(weight, scores.dtype))

    def pick(self, scores: Tensor) -> Tensor:
        return sum_(where(self.is_label, scores, 0), -1)

    def weighted(self, losses: Tensor) -> Tensor:
        return losses if self.weight is None else losses * self.weight

    def reduced(self, losses: Tensor, reduction: str) -> Tensor:
        kept = where(self.counts, losses, 0)
        if reduction != "mean" or (self.weight is None and not self.counts.ndim and losses.ndim):
            return reduced(kept, reduction)
        return sum_(kept) / sum_(where(self.counts, 1 if self.weight is None else self.weight, 0), dtype=kept.dtype)


def _check_smoothing(label_smoothing: float) -> None:
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing lies between 0 and 1, but is {label_smoothing}")


@operator()
def nll_loss(
    inputs: Any,
    target: Any,
    weight: Any = None,
    ignore_index: int | None = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Computes minus the log-probability of each row's class. Classes lie along axis 1."""
    _check_smoothing(label_smoothing)
    x = _classes_last(inputs)
    labels = Labels(target, x, ignore_index, weight)
    losses = -labels.weighted(labels.pick(x))
    if label_smoothing:
        losses = (1 - label_smoothing) * losses - label_smoothing * mean(x if weight is None else x * weight, -1)
    return labels.reduced(losses, reduction)


@operator()
def cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    ignore_index: int | None = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Computes the cross entropy of logits against classes, or against probabilities. Classes lie along axis 1."""
    _check_smoothing(label_smoothing)
    x = _classes_last(input)
    if as_tensor(target).dtype.is_float:
        if as_tensor(target).ndim != x.ndim:
            raise TypeError("a target of floats holds probabilities, and has the shape of the logits")
        wanted = _classes_last(target)
        if label_smoothing:
            wanted = wanted * (1 - label_smoothing) + label_smoothing / count(dims_of(x)[-1], x.dtype)
        return reduced(-sum_(log_softmax(x) * (wanted if weight is None else wanted * weight), -1), reduction)
    if label_smoothing:
        log_probabilities = log_softmax(input, min(1, x.ndim - 1))
        return nll_loss(log_probabilities, target, weight, ignore_index, reduction, label_smoothing)
    labels, top = Labels(target, x, ignore_index, weight), peak(x, -1)
    # In this form the gradient reuses the value's exponentials.
    losses = log(sum_(exp(x - top), -1)) + (top.squeeze(-1) - labels.pick(x))
    return labels.reduced(labels.weighted(losses), reduction)


@operator_class("SoftmaxCrossEntropyWithLogits")
def _softmax_cross_entropy(logits: Any, labels: Any) -> tuple[Tensor, Tensor]:
    """Returns each row's cross entropy against probabilities, and its gradient by the logits."""
    return cross_entropy(logits, labels, reduction="none"), softmax(logits) - labels


@operator_class("SparseSoftmaxCrossEntropyWithLogits", init=["is_grad"])
def _sparse_softmax_cross_entropy(logits: Any, labels: Any, is_grad: bool = False) -> Tensor:
    """Returns the mean cross entropy against classes, or with `is_grad` its gradient by the logits."""
    x = floats(logits)
    if not is_grad:
        return cross_entropy(x, labels, ignore_index=None)
    return (softmax(x) - cast(Labels(labels, x, None, None).is_label, x.dtype)) / count(dims_of(x)[0], x.dtype)


@operator_class("NLLLoss", init=["reduction", "ignore_index"])
def _nll_loss(
    logits: Any, labels: Any, weight: Any, reduction: str = "mean", ignore_index: int = -100
) -> tuple[Tensor, Tensor]:
    """Returns `nll_loss`, and the sum of the weights of the rows that count."""
    classes = Labels(labels, floats(logits), ignore_index, weight)
    total = sum_(where(classes.counts, 1.0 if classes.weight is None else classes.weight, 0))
    return nll_loss(logits, labels, weight, ignore_index, reduction), total
