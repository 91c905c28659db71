"""Loss functions as Cells."""

from __future__ import annotations

from typing import Any

from mscc.frontend.tensor import Tensor
from mscc.nn.cell import Cell
from mscc.ops import losses
from mscc.ops.operands import check_choice, floats


class LossBase(Cell):
    """A loss whose elements are combined by `reduction`: "mean", "sum" or "none"."""

    def __init__(self, reduction: str | None = "mean") -> None:
        super().__init__()
        self.reduction = reduction or "none"
        check_choice("reduction", self.reduction, "mean", "sum", "none")

    def get_loss(self, x: Tensor, weights: Any = 1.0) -> Tensor:
        """Weighs the elements' losses and combines them."""
        return losses.reduced(x * weights, self.reduction)


class MSELoss(LossBase):
    """The squared differences."""

    def construct(self, logits: Any, labels: Any) -> Tensor:
        return losses.mse_loss(logits, labels, self.reduction)


class L1Loss(LossBase):
    """The absolute differences."""

    def construct(self, logits: Any, labels: Any) -> Tensor:
        return losses.l1_loss(logits, labels, self.reduction)


class MAELoss(L1Loss):
    """The absolute differences."""


class SmoothL1Loss(LossBase):
    """Quadratic for differences below `beta`, and linear beyond."""

    def __init__(self, beta: float = 1.0, reduction: str = "none") -> None:
        super().__init__(reduction)
        self.beta = beta

    def construct(self, logits: Any, labels: Any) -> Tensor:
        return losses.smooth_l1_loss(logits, labels, self.beta, self.reduction)


class NLLLoss(LossBase):
    """Minus the log-probability of each row's class."""

    def __init__(self, weight: Any = None, ignore_index: int = -100, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.weight, self.ignore_index = weight, ignore_index

    def construct(self, logits: Any, labels: Any) -> Tensor:
        return losses.nll_loss(logits, labels, self.weight, self.ignore_index, self.reduction)


class CrossEntropyLoss(LossBase):
    """The cross entropy of logits against classes, or against probabilities."""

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
    """The cross entropy of logits against probabilities, or with `sparse` against classes."""

    def __init__(self, sparse: bool = False, reduction: str = "none") -> None:
        super().__init__(reduction)
        self.sparse = sparse

    def construct(self, logits: Any, labels: Any) -> Tensor:
        target = labels if self.sparse else floats(labels)
        return losses.cross_entropy(logits, target, ignore_index=None, reduction=self.reduction)


class BCELoss(LossBase):
    """The cross entropy of probabilities against labels between 0 and 1."""

    def __init__(self, weight: Any = None, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.weight = weight

    def construct(self, logits: Any, labels: Any) -> Tensor:
        return losses.binary_cross_entropy(logits, labels, self.weight, self.reduction)


class BCEWithLogitsLoss(LossBase):
    """`BCELoss` of the sigmoid of the logits, without overflow."""

    def __init__(self, reduction: str = "mean", weight: Any = None, pos_weight: Any = None) -> None:
        super().__init__(reduction)
        self.weight, self.pos_weight = weight, pos_weight

    def construct(self, logits: Any, labels: Any) -> Tensor:
        return losses.binary_cross_entropy_with_logits(logits, labels, self.weight, self.pos_weight, self.reduction)
