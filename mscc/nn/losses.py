"""Loss functions as Cells."""

from __future__ import annotations

import math
from typing import Any

from mscc.ir import product
from mscc.nn.activations import get_activation
from mscc.nn.cell import Cell
from mscc.ops.arrays.layout import dims_of, moveaxis, reshaped
from mscc.ops.math.elementwise import at_least_float32, cast, exp, log, maximum, mul, sqrt, square, where
from mscc.ops.math.reductions import mean, sum_
from mscc.ops.neural import activations
from mscc.ops.operands import check_choice, floats
from mscc.ops.training import losses, margin_losses
from mscc.ops.training.ctc import ctc_loss
from mscc.tensors.tensor import Tensor, as_tensor
from mscc.tensors.trace import invoke


class LossBase(Cell):
    """Combines the elements of a loss by `reduction`: "mean", "sum" or "none"."""

    _reductions: tuple[str, ...] = ("mean", "sum", "none")
    # Losses written for MindSpore use these without making them.
    reduce_mean, reduce_sum, mul = staticmethod(mean), staticmethod(sum_), staticmethod(mul)

    def __init__(self, reduction: str | None = "mean") -> None:
        super().__init__()
        self.reduction = reduction or "none"
        check_choice("reduction", self.reduction, *self._reductions)
        self.reduce, self.average = self.reduction != "none", self.reduction != "sum"

    def get_axis(self, x: Tensor) -> tuple[int, ...]:
        """Returns all the axes of `x`."""
        return tuple(range(x.ndim))

    def get_loss(self, x: Tensor, weights: Any = 1.0) -> Tensor:
        """Weighs the elements' losses and combines them."""
        return cast(losses.reduced(at_least_float32(x) * weights, self.reduction), floats(x).dtype)


class MSELoss(LossBase):
    """Computes the squared differences."""

    def construct(self, logits: Any, labels: Any) -> Tensor:
        return losses.mse_loss(logits, labels, self.reduction)


class L1Loss(LossBase):
    """Computes the absolute differences."""

    def construct(self, logits: Any, labels: Any) -> Tensor:
        return losses.l1_loss(logits, labels, self.reduction)


class MAELoss(L1Loss):
    """Computes the absolute differences."""


class SmoothL1Loss(LossBase):
    """Computes a loss that is quadratic for differences below `beta`, and linear beyond."""

    def __init__(self, beta: float = 1.0, reduction: str = "none") -> None:
        super().__init__(reduction)
        self.beta = beta

    def construct(self, logits: Any, labels: Any) -> Tensor:
        return losses.smooth_l1_loss(logits, labels, self.beta, self.reduction)


class NLLLoss(LossBase):
    """Computes minus the log-probability of each row's class."""

    def __init__(self, weight: Any = None, ignore_index: int = -100, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.weight, self.ignore_index = weight, ignore_index

    def construct(self, logits: Any, labels: Any) -> Tensor:
        return losses.nll_loss(logits, labels, self.weight, self.ignore_index, self.reduction)


class CrossEntropyLoss(LossBase):
    """Computes the cross entropy of logits against classes, or against probabilities."""

    def __init__(
        self, weight: Any = None, ignore_index: int = -100, reduction: str = "mean", label_smoothing: float = 0.0
    ) -> None:
        super().__init__(reduction)
        self.weight, self.ignore_index, self.label_smoothing = weight, ignore_index, label_smoothing

    def construct(self, logits: Any, labels: Any) -> Tensor:
        return losses.cross_entropy(
            logits, labels, self.weight, self.ignore_index, self.reduction, self.label_smoothing
        )


class SoftmaxCrossEntropyWithLogits(LossBase):
    """Computes the cross entropy of logits against probabilities, or with `sparse` against classes."""

    def __init__(self, sparse: bool = False, reduction: str = "none") -> None:
        super().__init__(reduction)
        self.sparse = sparse

    def construct(self, logits: Any, labels: Any) -> Tensor:
        target = labels if self.sparse else floats(labels)
        return losses.cross_entropy(logits, target, ignore_index=None, reduction=self.reduction)


class BCELoss(LossBase):
    """Computes the cross entropy of probabilities against labels between 0 and 1."""

    def __init__(self, weight: Any = None, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.weight = weight

    def construct(self, logits: Any, labels: Any) -> Tensor:
        return losses.binary_cross_entropy(logits, labels, self.weight, self.reduction)


class BCEWithLogitsLoss(LossBase):
    """Computes `BCELoss` of the sigmoid of the logits, without overflow."""

    def __init__(self, reduction: str = "mean", weight: Any = None, pos_weight: Any = None) -> None:
        super().__init__(reduction)
        self.weight, self.pos_weight = weight, pos_weight

    def construct(self, logits: Any, labels: Any) -> Tensor:
        return losses.binary_cross_entropy_with_logits(logits, labels, self.weight, self.pos_weight, self.reduction)


class RMSELoss(LossBase):
    """Computes the root of the mean of the squared differences."""

    def __init__(self) -> None:
        super().__init__()

    def construct(self, logits: Any, label: Any) -> Tensor:
        return sqrt(losses.mse_loss(logits, label))


class HuberLoss(LossBase):
    """Computes half the square of a difference below `delta`, and grows linearly beyond."""

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction)
        self.delta = delta

    def construct(self, logits: Any, labels: Any) -> Tensor:
        return losses.huber_loss(logits, labels, self.reduction, self.delta)


class KLDivLoss(LossBase):
    """Applies `ops.kl_div`, whose `reduction` may also be "batchmean"."""

    _reductions = (*LossBase._reductions, "batchmean")

    def construct(self, logits: Any, labels: Any) -> Tensor:
        return losses.kl_div(logits, labels, self.reduction)


class GaussianNLLLoss(LossBase):
    """Applies `ops.gaussian_nll_loss`."""

    def __init__(self, *, full: bool = False, eps: float = 1e-6, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.full, self.eps = full, eps

    def construct(self, logits: Any, labels: Any, var: Any) -> Tensor:
        return losses.gaussian_nll_loss(logits, labels, var, self.full, self.eps, self.reduction)


class PoissonNLLLoss(LossBase):
    """Computes minus the log-probability of counts at a rate, or its logarithm.

    `full` adds Stirling's `log(target!)`.
    """

    def __init__(self, log_input: bool = True, full: bool = False, eps: float = 1e-8, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.log_input, self.full, self.eps = log_input, full, eps

    def construct(self, input: Any, target: Any) -> Tensor:
        x, counts = floats(input), floats(target)
        terms = exp(x) - counts * x if self.log_input else x - counts * log(maximum(x, self.eps))
        if self.full:
            many = maximum(counts, 1)
            terms = terms + where(counts > 1, many * log(many) - many + 0.5 * log(2 * math.pi * many), 0)
        return self.get_loss(terms)


class CTCLoss(LossBase):
    """Applies `ops.ctc_loss`. Scores of rank 2 are one example."""

    def __init__(self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False) -> None:
        super().__init__(reduction)
        self.blank, self.zero_infinity = blank, zero_infinity

    def construct(self, log_probs: Any, targets: Any, input_lengths: Any, target_lengths: Any) -> Tensor:
        settings = self.blank, self.reduction, self.zero_infinity
        if as_tensor(log_probs).ndim != 2:
            return ctc_loss(log_probs, targets, input_lengths, target_lengths, *settings)[0]
        durations, lengths = (as_tensor(each).reshape(1) for each in (input_lengths, target_lengths))
        log_probs, targets = as_tensor(log_probs)[:, None], as_tensor(targets).reshape(1, -1)
        return reshaped(ctc_loss(log_probs, targets, durations, lengths, *settings)[0], ())


class SoftMarginLoss(LossBase):
    """Applies `ops.soft_margin_loss`."""

    def construct(self, logits: Any, labels: Any) -> Tensor:
        return margin_losses.soft_margin_loss(logits, labels, self.reduction)


class HingeEmbeddingLoss(LossBase):
    """Applies `ops.hinge_embedding_loss`."""

    def __init__(self, margin: float = 1.0, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.margin = margin

    def construct(self, logits: Any, labels: Any) -> Tensor:
        return margin_losses.hinge_embedding_loss(logits, labels, self.margin, self.reduction)


class MarginRankingLoss(LossBase):
    """Applies `ops.margin_ranking_loss`."""

    def __init__(self, margin: float = 0.0, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.margin = margin

    def construct(self, input1: Any, input2: Any, target: Any) -> Tensor:
        return margin_losses.margin_ranking_loss(input1, input2, target, self.margin, self.reduction)


class CosineEmbeddingLoss(LossBase):
    """Applies `ops.cosine_embedding_loss`."""

    def __init__(self, margin: float = 0.0, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.margin = margin

    def construct(self, logits_x1: Any, logits_x2: Any, labels: Any) -> Tensor:
        return margin_losses.cosine_embedding_loss(logits_x1, logits_x2, labels, self.margin, self.reduction)


class MultiMarginLoss(LossBase):
    """Applies `ops.multi_margin_loss`."""

    def __init__(self, p: int = 1, margin: float = 1.0, reduction: str = "mean", weight: Any = None) -> None:
        super().__init__(reduction)
        self.p, self.margin, self.weight = p, margin, weight

    def construct(self, x: Any, target: Any, weight: Any = None) -> Tensor:
        weight = self.weight if weight is None else weight
        return margin_losses.multi_margin_loss(x, target, self.p, self.margin, weight, self.reduction)


class MultilabelMarginLoss(LossBase):
    """Applies `ops.multilabel_margin_loss`."""

    def construct(self, x: Any, target: Any) -> Tensor:
        return margin_losses.multilabel_margin_loss(x, target, self.reduction)


class MultiLabelSoftMarginLoss(LossBase):
    """Applies `ops.multilabel_soft_margin_loss`."""

    def __init__(self, weight: Any = None, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.weight = weight

    def construct(self, x: Any, target: Any) -> Tensor:
        return margin_losses.multilabel_soft_margin_loss(x, target, self.weight, self.reduction)


class TripletMarginLoss(LossBase):
    """Applies `ops.triplet_margin_loss`. A margin in the call takes the place of its own."""

    def __init__(
        self, p: float = 2, swap: bool = False, eps: float = 1e-6, reduction: str = "mean", margin: Any = 1.0
    ) -> None:
        super().__init__(reduction)
        self.p, self.swap, self.eps, self.margin = p, swap, eps, margin

    def construct(self, x: Any, positive: Any, negative: Any, margin: Any = None) -> Tensor:
        settings = self.margin if margin is None else margin, self.p, self.eps, self.swap, self.reduction
        return margin_losses.triplet_margin_loss(x, positive, negative, *settings)


class TripletMarginWithDistanceLoss(LossBase):
    """Computes the triplet loss under any distance, by default the Euclidean."""

    def __init__(
        self, distance_function: Any = None, swap: bool = False, reduction: str = "mean", margin: float = 1.0
    ) -> None:
        super().__init__(reduction)
        self.distance_function, self.swap, self.margin = distance_function, swap, margin

    def construct(self, x: Any, positive: Any, negative: Any) -> Tensor:
        distance = margin_losses.row_distance if self.distance_function is None else self.distance_function
        return margin_losses.triplet_loss(distance, x, positive, negative, self.margin, self.swap, self.reduction)


def _dice(prediction: Any, truth: Any, axes: Any, smooth: float) -> Tensor:
    x, y = floats(prediction), floats(truth)
    return 1 - 2 * sum_(x * y, axes) / (sum_(square(x), axes) + sum_(square(y), axes) + smooth)


class DiceLoss(LossBase):
    """Computes one minus the overlap of a prediction and the truth, as a share of their sizes."""

    def __init__(self, smooth: float = 1e-5) -> None:
        super().__init__()
        self.smooth = smooth

    def construct(self, logits: Any, label: Any) -> Tensor:
        return _dice(logits, label, None, self.smooth)


class MultiClassDiceLoss(LossBase):
    """Computes the mean over the classes, along axis 1, of `DiceLoss` after an activation."""

    # The second argument has MindSpore's spelling.
    def __init__(self, weights: Any = None, ignore_indiex: int | None = None, activation: Any = "softmax") -> None:
        super().__init__()
        self.weights, self.ignore_indiex = weights, ignore_indiex
        self.activation = get_activation(activation) if isinstance(activation, str) else activation

    def construct(self, logits: Any, label: Any) -> Tensor:
        x = logits if self.activation is None else invoke(self.activation, logits)
        by_class = _dice(x, label, (0, *range(2, x.ndim)), 1e-5)
        if self.ignore_indiex is not None:
            by_class[self.ignore_indiex] = 0
        return mean(by_class if self.weights is None else by_class * moveaxis(self.weights, 0, -1), -1)


class FocalLoss(LossBase):
    """Cross entropy in which a class of probability `p` weighs `(1 - p) ** gamma`.

    Classes lie along axis 1. There the labels have either one class, or a probability for each.
    """

    def __init__(self, weight: Any = None, gamma: float = 2.0, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.weight, self.gamma = weight, gamma

    def construct(self, logits: Any, labels: Any) -> Tensor:
        x, target = (
            moveaxis(reshaped(each, (*dims_of(each)[:2], product(dims_of(each)[2:]))), 1, 2)
            for each in (logits, labels)
        )
        surprise = -activations.log_softmax(x)
        terms = (1 - exp(-surprise)) ** self.gamma * (surprise if self.weight is None else surprise * self.weight)
        is_class = dims_of(target)[2] == 1
        picked = losses.Labels(cast(target[..., 0], int), x, None, None).pick(terms) if is_class else terms * target
        return self.get_loss(mean(picked, 1))
