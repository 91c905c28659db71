"""The overlap of two masks, and the distances between their surfaces."""

from __future__ import annotations

from typing import Any

import numpy as np

from mscc.ir.dtypes import Array
from mscc.nn.metrics.metric import Latest, Ratio, check_same_shape
from mscc.ops.operands import check_choice


class Dice(Ratio):
    """Adds up the Dice coefficient of each batch as a whole, and divides by the number of examples."""

    def __init__(self, smooth: float = 1e-5) -> None:
        super().__init__()
        if not smooth > 0:
            raise ValueError(f"smooth must be positive, but is {smooth}")
        self.smooth = smooth

    def _summary(self, prediction: Array, label: Array) -> Any:
        check_same_shape(prediction, label)
        a, b = (each.astype(np.float64).ravel() for each in (prediction, label))
        return 2 * (a @ b) / (a @ a + b @ b + self.smooth), len(label)


def _surface(mask: Array) -> Array:
    """Returns the elements of the mask that, along some axis, have a neighbour outside it."""
    padded, inner = np.pad(mask, 1), (slice(1, -1),) * mask.ndim
    neighbours = [np.roll(padded, shift, axis)[inner] for axis in range(mask.ndim) for shift in (-1, 1)]
    return np.asarray(mask & ~np.all(neighbours, 0))


def _distance_transform(targets: Array, metric: str) -> Array:
    """Returns each element's distance from the nearest target. All three metrics separate by axis."""
    combine, power = np.maximum if metric == "chessboard" else np.add, 2 if metric == "euclidean" else 1
    nearest = np.where(targets, 0.0, np.inf)
    for axis in range(targets.ndim):
        lines = np.moveaxis(nearest, axis, 0)
        before = lines.copy()
        for gap in range(1, len(lines)):
            np.minimum(lines[gap:], combine(before[:-gap], gap**power), out=lines[gap:])
            np.minimum(lines[:-gap], combine(before[gap:], gap**power), out=lines[:-gap])
    return np.asarray(nearest ** (1 / power))


class _SurfaceMetric(Latest):
    _takes = ("the prediction", "the label", "the class to compare")

    def __init__(self, symmetric: bool = False, distance_metric: str = "euclidean") -> None:
        super().__init__()
        check_choice("distance_metric", distance_metric, "euclidean", "chessboard", "taxicab")
        self.symmetric, self.distance_metric = symmetric, distance_metric

    def _summary(self, prediction: Array, label: Array, chosen: Array) -> Any:
        check_same_shape(prediction, label)
        masks = np.stack([each if each.dtype == bool else each == chosen for each in (prediction, label)])
        if not masks.any():
            raise ValueError(f"neither the prediction nor the label has class {chosen}")
        box = (slice(at.min(), at.max() + 1) for at in np.nonzero(masks.any(0)))
        return [_surface(self._flattened(mask)) for mask in masks[(slice(None), *box)]]

    def _flattened(self, mask: Array) -> Array:
        return mask

    def _distances(self) -> list[Array]:
        """Returns those from the predicted surface to the true one, and if `symmetric` those back."""
        predicted, actual = self._seen()[0]
        if not (predicted.any() and actual.any()):
            return [np.array([np.inf])]
        ways = [(predicted, actual), (actual, predicted)] if self.symmetric else [(predicted, actual)]
        return [_distance_transform(end, self.distance_metric)[start] for start, end in ways]


class MeanSurfaceDistance(_SurfaceMetric):
    """Computes the mean distance from a class's predicted surface to its true one, in the latest batch."""

    def eval(self) -> float:
        return float(np.mean([each.mean() for each in self._distances()]))


class RootMeanSquareDistance(_SurfaceMetric):
    """Computes the root mean square of those distances, or as in MindSpore their mean square unless `symmetric`."""

    def eval(self) -> float:
        mean_square = float(np.mean([np.square(each).mean() for each in self._distances()]))
        return mean_square**0.5 if self.symmetric else mean_square


class HausdorffDistance(_SurfaceMetric):
    """Computes the largest distance between a class's two surfaces in the latest batch, or a `percentile` of them.

    `crop` drops each axis along which the masks are one element thick, so that a flat shape has an inside.
    """

    def __init__(
        self,
        distance_metric: str = "euclidean",
        percentile: float | None = None,
        directed: bool = False,
        crop: bool = True,
    ) -> None:
        super().__init__(not directed, distance_metric)
        if percentile is not None and not 0 <= percentile <= 100:
            raise ValueError(f"a percentile lies between 0 and 100, but this is {percentile}")
        self.percentile, self.directed, self.crop = percentile, directed, crop

    def _flattened(self, mask: Array) -> Array:
        return np.atleast_1d(mask.squeeze()) if self.crop else mask

    def eval(self) -> float:
        def largest(distances: Array) -> float:
            is_ranked = self.percentile and np.isfinite(distances).all()
            return float(np.percentile(distances, self.percentile or 100) if is_ranked else distances.max())

        return max(map(largest, self._distances()))
