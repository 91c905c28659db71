"""Scores that add up over the batches of an evaluation, in NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np

from mscc.ir.dtypes import Array
from mscc.ops.operands import check_choice


class Metric:
    """Accumulates a score over batches.

    A subclass defines `clear()`, `update(*outputs)` for each batch, and `eval()`.
    """

    def clear(self) -> None:
        """Forgets the batches so far."""
        raise NotImplementedError(f"{type(self).__name__} must define clear")

    def update(self, *inputs: Any) -> None:
        """Takes in one batch."""
        raise NotImplementedError(f"{type(self).__name__} must define update")

    def eval(self) -> Any:
        """Returns the score of the batches so far."""
        raise NotImplementedError(f"{type(self).__name__} must define eval")

    def _convert_data(self, data: Any) -> Array:
        return np.asarray(data)

    def __call__(self, *inputs: Any) -> Any:
        self.clear()
        self.update(*inputs)
        return self.eval()


class _Mean(Metric):
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._total, self._count = 0.0, 0

    def _scores(self, *inputs: Any) -> Any:
        """Returns a score for each example."""
        raise NotImplementedError

    def update(self, *inputs: Any) -> None:
        scores = np.atleast_1d(self._scores(*map(np.asarray, inputs)))
        self._total += float(scores.sum(dtype=np.float64))
        self._count += len(scores)

    def eval(self) -> float:
        if not self._count:
            raise RuntimeError(f"{type(self).__name__} has seen no examples")
        return self._total / self._count


class Loss(_Mean):
    """Computes the mean of the batches' losses."""

    def _scores(self, loss: Array) -> Any:
        return loss.mean()


class MAE(_Mean):
    """Computes the absolute error, summed over each example's elements and averaged over examples."""

    def _scores(self, prediction: Array, label: Array) -> Any:
        return np.abs(prediction - label.reshape(prediction.shape))


class MSE(_Mean):
    """Computes the squared error, summed over each example's elements and averaged over examples."""

    def _scores(self, prediction: Array, label: Array) -> Any:
        return np.square(prediction - label.reshape(prediction.shape))


class TopKCategoricalAccuracy(_Mean):
    """Computes the share of examples whose class, which may be one-hot, is among the `k` with the highest scores."""

    def __init__(self, k: int) -> None:
        super().__init__()
        self.k = k

    def _scores(self, prediction: Array, label: Array) -> Any:
        classes = label.argmax(1) if label.shape == prediction.shape else label
        best = np.argsort(-prediction.astype(np.float64), 1, kind="stable")[:, : self.k]
        hits = (best == classes.reshape(len(best), 1, *best.shape[2:])).any(1)
        return hits.ravel()


class Top1CategoricalAccuracy(TopKCategoricalAccuracy):
    """Computes the share of examples whose class has the highest score."""

    def __init__(self) -> None:
        super().__init__(1)


class Top5CategoricalAccuracy(TopKCategoricalAccuracy):
    """Computes the share of examples whose class is among the five with the highest scores."""

    def __init__(self) -> None:
        super().__init__(5)


class Accuracy(TopKCategoricalAccuracy):
    """Computes the share of examples whose class has the highest score."""

    def __init__(self, eval_type: str = "classification") -> None:
        check_choice("eval_type", eval_type, "classification")
        super().__init__(1)


_BY_NAME: dict[str, Any] = {
    "acc": Accuracy,
    "accuracy": Accuracy,
    "loss": Loss,
    "mae": MAE,
    "mse": MSE,
    "top_1_accuracy": Top1CategoricalAccuracy,
    "top_5_accuracy": Top5CategoricalAccuracy,
}


def by_name(metrics: Any) -> dict[str, Metric]:
    """Takes a dict of metrics, or a collection of their names."""
    if isinstance(metrics, dict):
        return metrics
    for name in metrics:
        check_choice("a metric's name", name, *_BY_NAME)
    return {name: _BY_NAME[name]() for name in metrics}
