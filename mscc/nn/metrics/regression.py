"""Losses, errors and similarities."""

from __future__ import annotations

from typing import Any

import numpy as np

from mscc.ir.dtypes import Array
from mscc.nn.metrics.metric import Latest, Ratio
from mscc.ops.operands import check_choice


class Loss(Ratio):
    """Computes the mean of the batches' losses."""

    _takes = ("the loss",)

    def _summary(self, loss: Array) -> Any:
        return loss.mean(dtype=np.float64), 1


def _errors(prediction: Array, label: Array) -> Array:
    return np.atleast_1d(prediction.astype(np.float64) - label.reshape(prediction.shape))


class MAE(Ratio):
    """Computes the absolute error, summed over each example's elements and averaged over examples."""

    def _summary(self, prediction: Array, label: Array) -> Any:
        return np.abs(_errors(prediction, label)).sum(), len(np.atleast_1d(label))


class MSE(Ratio):
    """Computes the squared error, summed over each example's elements and averaged over examples."""

    def _summary(self, prediction: Array, label: Array) -> Any:
        return np.square(_errors(prediction, label)).sum(), len(np.atleast_1d(label))


class CosineSimilarity(Latest):
    """Computes the "cosine" or "dot" similarity of each two rows of the latest batch, or each row's "sum" or "mean"."""

    _takes = ("a matrix",)

    def __init__(self, similarity: str = "cosine", reduction: str = "none", zero_diagonal: bool = True) -> None:
        super().__init__()
        check_choice("similarity", similarity, "cosine", "dot")
        check_choice("reduction", reduction, "none", "sum", "mean")
        self.similarity, self.reduction, self.zero_diagonal = similarity, reduction, zero_diagonal

    def _summary(self, rows: Array) -> Any:
        if self.similarity == "cosine":
            rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        return rows @ rows.T

    def eval(self) -> Any:
        pairs = self._seen()[0].copy()
        if self.zero_diagonal:
            np.fill_diagonal(pairs, 0)
        return pairs if self.reduction == "none" else getattr(pairs, self.reduction)(-1)
