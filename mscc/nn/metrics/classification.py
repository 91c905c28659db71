"""Accuracy, precision, recall and the F-scores. Classes lie along axis 1, and a label may be one-hot."""

from __future__ import annotations

from typing import Any

import numpy as np

from mscc.ir.dtypes import Array
from mscc.nn.metrics.metric import Collecting, Ratio, Summing, check_same_shape
from mscc.ops.operands import check_at_least, check_choice


def _classes(scores: Array, label: Array) -> Array:
    """Returns the class of each example, in the shape of the scores without their axis 1."""
    shape = scores.shape[:1] + scores.shape[2:]
    if scores.ndim > 1 and label.shape == scores.shape and scores.shape[1] > 1:
        return np.asarray(label.argmax(1))
    if scores.ndim < 2 or label.shape not in (shape, (shape[0], 1, *shape[1:])):
        raise ValueError(f"scores of shape {list(scores.shape)} do not fit labels of shape {list(label.shape)}")
    return label.reshape(shape)


def _flags(prediction: Array, label: Array) -> tuple[Array, Array]:
    """Returns both as bools, with a row for each example and a column for each class."""
    check_same_shape(prediction, label)
    if not all(np.isin(each, (0, 1)).all() for each in (prediction, label)):
        raise ValueError('with eval_type="multilabel", the prediction and the label hold only zeros and ones')
    predicted, actual = (np.moveaxis(each == 1, 1, -1).reshape(-1, each.shape[1]) for each in (prediction, label))
    return predicted, actual


def _counts(scores: Array, label: Array) -> Array:
    """Returns three rows: how often each class was rightly predicted, predicted, and there."""
    actual, predicted, count = (
        _classes(scores, label).astype(np.int64).ravel(),
        scores.argmax(1).ravel(),
        scores.shape[1],
    )
    if ((actual < 0) | (actual >= count)).any():
        raise ValueError(f"there are {count} classes, but the labels go from {actual.min()} to {actual.max()}")
    return np.stack([np.bincount(each, minlength=count) for each in (actual[actual == predicted], predicted, actual)])


def _shares(parts: Array, wholes: Array, average: bool) -> Any:
    shares = np.divide(parts, wholes, out=np.zeros(len(parts)), where=wholes != 0)
    return float(shares.mean()) if average else shares


class TopKCategoricalAccuracy(Ratio):
    """Computes the share of examples whose class, which may be one-hot, is among the `k` with the highest scores."""

    def __init__(self, k: int) -> None:
        super().__init__()
        check_at_least(1, k=k)
        self.k = k

    def _summary(self, scores: Array, label: Array) -> Any:
        classes = _classes(scores, label)
        best = np.argsort(-scores.astype(np.float64), 1, kind="stable")[:, : self.k]
        return (best == classes[:, None]).sum(), classes.size


class Top1CategoricalAccuracy(TopKCategoricalAccuracy):
    """Computes the share of examples whose class has the highest score."""

    def __init__(self) -> None:
        super().__init__(1)


class Top5CategoricalAccuracy(TopKCategoricalAccuracy):
    """Computes the share of examples whose class is among the five with the highest scores."""

    def __init__(self) -> None:
        super().__init__(5)


class Accuracy(Ratio):
    """Computes the share of examples whose class has the highest score, or for "multilabel" whose flags all agree."""

    def __init__(self, eval_type: str = "classification") -> None:
        super().__init__()
        check_choice("eval_type", eval_type, "classification", "multilabel")
        self._type = eval_type

    def _summary(self, prediction: Array, label: Array) -> Any:
        if self._type == "multilabel":
            hits = np.equal(*_flags(prediction, label)).all(1)
        else:
            hits = _classes(prediction, label) == prediction.argmax(1)
        return hits.sum(), hits.size


class _ShareOfHits(Collecting):
    # The row of the counts to divide by.
    _whole: int

    def __init__(self, eval_type: str = "classification") -> None:
        super().__init__()
        check_choice("eval_type", eval_type, "classification", "multilabel")
        self._type = eval_type

    def _summary(self, prediction: Array, label: Array) -> Any:
        if self._type == "multilabel":
            predicted, actual = _flags(prediction, label)
            return np.stack([predicted & actual, predicted, actual]).sum(2)
        counts = _counts(prediction, label)
        if self._summaries and self._summaries[0].shape != counts.shape:
            raise ValueError(f"{type(self).__name__} got another number of classes than in its earlier batches")
        return counts

    def eval(self, average: bool = False) -> Any:
        """Returns a score for each class, or with "multilabel" for each example. `average` gives their mean."""
        counts = np.concatenate(self._seen(), 1) if self._type == "multilabel" else np.sum(self._seen(), 0)
        return _shares(counts[0], counts[self._whole], average)


class Precision(_ShareOfHits):
    """Computes the share of the predictions that are right."""

    _whole = 1


class Recall(_ShareOfHits):
    """Computes the share of the labels that are predicted."""

    _whole = 2


class Fbeta(Summing):
    """Computes the harmonic mean of precision and recall, in which recall weighs `beta` squared times as much."""

    def __init__(self, beta: float) -> None:
        super().__init__()
        if not beta > 0:
            raise ValueError(f"beta must be positive, but is {beta}")
        self.beta = beta

    def _summary(self, scores: Array, label: Array) -> Any:
        return _counts(scores, label)

    def eval(self, average: bool = False) -> Any:
        """Returns a score for each class, or with `average` their mean."""
        (hits, predicted, actual), weight = self._totals(), self.beta**2
        return _shares((1 + weight) * hits, weight * actual + predicted, average)


class F1(Fbeta):
    """Computes the harmonic mean of precision and recall."""

    def __init__(self) -> None:
        super().__init__(1.0)
