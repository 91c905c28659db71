"""Confusion matrices, and the rates that follow from true and false positives and negatives."""

from __future__ import annotations

from typing import Any

import numpy as np

from mscc.ir.dtypes import Array
from mscc.nn.metrics.metric import Summing, check_same_shape
from mscc.ops.operands import check_at_least, check_choice

_NORMALIZED_AXES = {"target": 1, "prediction": 0, "all": (0, 1), "no_norm": None}
_SYNONYMS = {
    "tpr": "sensitivity recall hit_rate true_positive_rate",
    "tnr": "specificity selectivity true_negative_rate",
    "ppv": "precision positive_predictive_value",
    "npv": "negative_predictive_value",
    "fnr": "miss_rate false_negative_rate",
    "fpr": "fall_out false_positive_rate",
    "fdr": "false_discovery_rate",
    "for": "false_omission_rate",
    "pt": "prevalence_threshold",
    "ts": "threat_score critical_success_index csi",
    "acc": "accuracy",
    "ba": "balanced_accuracy",
    "f1": "f1_score",
    "mcc": "matthews_correlation_coefficient",
    "fm": "fowlkes_mallows_index",
    "bm": "informedness bookmaker_informedness",
    "mk": "markedness deltap",
}
_RATE_NAMES = {name: short for short, names in _SYNONYMS.items() for name in (short, *names.split())}


class ConfusionMatrix(Summing):
    """Counts the examples by their label, in rows, and their predicted class, in columns.

    A prediction is a class, a score for each class, or a float that means class 1 from `threshold` on. `normalize`
    divides by the sum of each row ("target"), of each column ("prediction") or of "all".
    """

    def __init__(self, num_classes: int, normalize: str = "no_norm", threshold: float = 0.5) -> None:
        super().__init__()
        check_at_least(1, num_classes=num_classes)
        check_choice("normalize", normalize, *_NORMALIZED_AXES)
        self.num_classes, self.normalize, self.threshold = num_classes, normalize, threshold

    def _summary(self, prediction: Array, label: Array) -> Any:
        if prediction.ndim == label.ndim + 1:
            prediction = prediction.argmax(1)
        elif prediction.dtype.kind == "f":
            prediction = prediction >= self.threshold
        check_same_shape(prediction, label)
        pairs, count = np.stack([label.ravel(), prediction.ravel()]).astype(np.int64), self.num_classes
        if ((pairs < 0) | (pairs >= count)).any():
            raise ValueError(f"there are {count} classes, but the batch has those from {pairs.min()} to {pairs.max()}")
        return np.bincount(pairs[0] * count + pairs[1], minlength=count**2).reshape(count, count)

    def eval(self) -> Any:
        counts, axes = self._totals(), _NORMALIZED_AXES[self.normalize]
        return counts / (1 if axes is None else np.maximum(counts.sum(axes, keepdims=True), 1))


def _divide(a: Any, b: Any) -> Any:
    return a / np.where(b == 0, np.nan, b)


def _rate(name: str, tp: Array, fp: Array, tn: Array, fn: Array) -> Any:
    """Returns NaN where the rate is undefined."""
    tpr, tnr, ppv, npv = _divide(tp, tp + fn), _divide(tn, tn + fp), _divide(tp, tp + fp), _divide(tn, tn + fn)
    return {
        "tpr": tpr,
        "tnr": tnr,
        "ppv": ppv,
        "npv": npv,
        "fnr": 1 - tpr,
        "fpr": 1 - tnr,
        "fdr": 1 - ppv,
        "for": 1 - npv,
        "pt": _divide(np.sqrt(tpr * (1 - tnr)) + tnr - 1, tpr + tnr - 1),
        "ts": _divide(tp, tp + fn + fp),
        "acc": _divide(tp + tn, tp + fp + tn + fn),
        "ba": (tpr + tnr) / 2,
        "f1": _divide(2 * tp, 2 * tp + fn + fp),
        "mcc": _divide(tp * tn - fp * fn, np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))),
        "fm": np.sqrt(ppv * tpr),
        "bm": tpr + tnr - 1,
        "mk": ppv + npv - 1,
    }[name]


class ConfusionMatrixMetric(Summing):
    """Computes a rate, such as "sensitivity", "precision" or "f1 score", of binary masks with classes along axis 1.

    The rate is that of all elements together. With `calculation_method` it is taken for each example and class, and
    those that are defined are averaged: first over the classes, or with `decrease="sum"` summed within each batch and
    weighted by their number. As in MindSpore, it is `skip_channel=False` that leaves out class 0.
    """

    def __init__(
        self,
        skip_channel: bool = True,
        metric_name: str = "sensitivity",
        calculation_method: bool = False,
        decrease: str = "mean",
    ) -> None:
        super().__init__()
        reductions = (f"{how}{over}" for how in ("mean", "sum") for over in ("", "_batch", "_channel"))
        # The others leave more than one number for a batch.
        check_choice("decrease", decrease, *(("mean", "sum") if calculation_method else ("none", *reductions)))
        name = metric_name.lower().replace(" ", "_")
        check_choice("metric_name", name, *_RATE_NAMES)
        self.skip_channel, self.metric_name, self._rate = skip_channel, metric_name, _RATE_NAMES[name]
        self.calculation_method, self.decrease = calculation_method, decrease

    def _summary(self, prediction: Array, label: Array) -> Any:
        check_same_shape(prediction, label)
        if label.ndim < 2 or not np.isin(label, (0, 1)).all():
            raise ValueError("the label holds only zeros and ones, with examples along axis 0 and classes along axis 1")
        first = 0 if self.skip_channel or label.shape[1] == 1 else 1
        prediction, label = (each.reshape(*each.shape[:2], -1)[:, first:] for each in (prediction, label))
        is_right, is_positive = prediction == label, label == 1
        cases = [is_right & is_positive, ~is_right & ~is_positive, is_right & ~is_positive, ~is_right & is_positive]
        counts: Any = np.sum(cases, 3, dtype=np.float64)
        if not self.calculation_method:
            return counts.sum((1, 2))
        rates = _rate(self._rate, *counts)
        sums, defined = np.nansum(rates, 1), (~np.isnan(rates)).sum(1)
        if self.decrease == "sum":
            return sums.sum() * defined.sum(), defined.sum()
        return (sums / np.maximum(defined, 1)).sum(), np.count_nonzero(defined)

    def eval(self) -> Any:
        if not self.calculation_method:
            return _rate(self._rate, *self._totals()[:, None])
        total, count = self._totals()
        if not count:
            raise RuntimeError(f"no example so far has a {self.metric_name}")
        return float(total / count)
