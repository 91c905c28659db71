"""The receiver operating characteristic, and the area under a curve."""

from __future__ import annotations

from typing import Any

import numpy as np

from mscc.ir.dtypes import Array
from mscc.nn.metrics.metric import Collecting, check_same_shape


def _curve(scores: Array, is_positive: Array) -> tuple[Array, Array, Array]:
    if is_positive.all() or not is_positive.any():
        raise ValueError("a ROC curve needs both positive and negative examples")
    thresholds, ranks = np.unique(scores, return_inverse=True)
    false, true = (
        np.append(0, np.bincount(ranks[chosen], minlength=len(thresholds))[::-1].cumsum())
        for chosen in (~is_positive, is_positive)
    )
    return false / false[-1], true / true[-1], np.append(thresholds[-1:] + 1, thresholds[::-1])


class ROC(Collecting):
    """Computes the false positive rates, the true positive rates and their thresholds, over all the batches.

    The label `pos_label`, by default 1, is the positive one. With scores for `class_num` classes along axis 1, each of
    the three is a list, with the curve of each class against the others.
    """

    def __init__(self, class_num: int | None = None, pos_label: int | None = None) -> None:
        super().__init__()
        self.class_num, self.pos_label = class_num, pos_label

    def _summary(self, scores: Array, label: Array) -> Any:
        count = scores.shape[1] if scores.ndim == label.ndim + 1 else 1
        if count != (self.class_num or 1):
            raise ValueError(f"class_num is {self.class_num}, but there are scores for {count} classes")
        if count > 1 and self.pos_label is not None:
            raise ValueError("with several classes, each is the positive one in turn, so leave out pos_label")
        columns = np.moveaxis(scores, 1, -1) if scores.ndim > label.ndim else scores[..., None]
        check_same_shape(columns[..., 0], label)
        return columns.reshape(-1, count).copy(), label.flatten()

    def eval(self) -> Any:
        scores, labels = map(np.concatenate, zip(*self._seen(), strict=True))
        if scores.shape[1] == 1:
            return _curve(scores[:, 0], labels == (1 if self.pos_label is None else self.pos_label))
        curves = [_curve(column, labels == positive) for positive, column in enumerate(scores.T)]
        return tuple(map(list, zip(*curves, strict=True)))


def auc(x: Any, y: Any, reorder: bool = False) -> float:
    """Computes the area under a curve by the trapezoidal rule. `x` must be monotonic, unless `reorder` sorts it."""
    x, y = (np.asarray(each, np.float64).squeeze() for each in (x, y))
    if x.ndim != 1 or x.shape != y.shape or len(x) < 2:
        raise ValueError(f"a curve has two or more points, but x has shape {list(x.shape)} and y {list(y.shape)}")
    if reorder:
        order = np.lexsort((y, x))
        x, y = x[order], y[order]
    widths = np.diff(x)
    if (widths < 0).any() and (widths > 0).any():
        raise ValueError("x both rises and falls; pass reorder=True to sort the points")
    return float(np.abs(widths) @ (y[1:] + y[:-1]) / 2)
