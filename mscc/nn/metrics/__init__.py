"""Scores that add up over the batches of an evaluation, in NumPy."""

from __future__ import annotations

from typing import Any

from mscc.names import explains_missing_names
from mscc.nn.metrics.classification import (
    F1,
    Accuracy,
    Fbeta,
    Precision,
    Recall,
    Top1CategoricalAccuracy,
    Top5CategoricalAccuracy,
    TopKCategoricalAccuracy,
)
from mscc.nn.metrics.confusion import ConfusionMatrix, ConfusionMatrixMetric
from mscc.nn.metrics.curves import ROC, auc
from mscc.nn.metrics.language import BleuScore, Perplexity
from mscc.nn.metrics.metric import Metric, rearrange_inputs
from mscc.nn.metrics.occlusion import OcclusionSensitivity
from mscc.nn.metrics.regression import MAE, MSE, CosineSimilarity, Loss
from mscc.nn.metrics.segmentation import Dice, HausdorffDistance, MeanSurfaceDistance, RootMeanSquareDistance
from mscc.ops.operands import check_offers

__all__ = [
    "F1",
    "MAE",
    "MSE",
    "ROC",
    "Accuracy",
    "BleuScore",
    "ConfusionMatrix",
    "ConfusionMatrixMetric",
    "CosineSimilarity",
    "Dice",
    "Fbeta",
    "HausdorffDistance",
    "Loss",
    "MeanSurfaceDistance",
    "Metric",
    "OcclusionSensitivity",
    "Perplexity",
    "Precision",
    "Recall",
    "RootMeanSquareDistance",
    "Top1CategoricalAccuracy",
    "Top5CategoricalAccuracy",
    "TopKCategoricalAccuracy",
    "auc",
    "get_metric_fn",
    "get_metrics",
    "names",
    "rearrange_inputs",
]

_BY_NAME: dict[str, Any] = {
    "F1": F1,
    "acc": Accuracy,
    "accuracy": Accuracy,
    "auc": auc,
    "bleu_score": BleuScore,
    "confusion_matrix": ConfusionMatrix,
    "confusion_matrix_metric": ConfusionMatrixMetric,
    "cosine_similarity": CosineSimilarity,
    "dice": Dice,
    "hausdorff_distance": HausdorffDistance,
    "loss": Loss,
    "mae": MAE,
    "mean_surface_distance": MeanSurfaceDistance,
    "mse": MSE,
    "occlusion_sensitivity": OcclusionSensitivity,
    "perplexity": Perplexity,
    "precision": Precision,
    "recall": Recall,
    "roc": ROC,
    "root_mean_square_distance": RootMeanSquareDistance,
    "top_1_accuracy": Top1CategoricalAccuracy,
    "top_5_accuracy": Top5CategoricalAccuracy,
    "topk": TopKCategoricalAccuracy,
}


def names() -> list[str]:
    """Returns the names that `get_metric_fn` knows."""
    return sorted(_BY_NAME)


def get_metric_fn(name: str, *args: Any, **kwargs: Any) -> Any:
    """Makes the metric of this name, with these arguments."""
    if name not in _BY_NAME:
        raise KeyError(f"there is no metric {name!r}; choose from {', '.join(_BY_NAME)}")
    return _BY_NAME[name](*args, **kwargs)


def get_metrics(metrics: Any) -> dict[str, Metric] | None:
    """Returns metrics by name, from such a dict or from a collection of names."""
    if metrics is None:
        return None
    if not isinstance(metrics, dict | set | frozenset | list | tuple):
        raise TypeError(f"metrics is a dict of Metrics or a set of their names, not {type(metrics).__name__}")
    if not isinstance(metrics, dict):
        # A set's own order would change from run to run.
        order = metrics if isinstance(metrics, list | tuple) else sorted(metrics)
        return {name: get_metric_fn(name) for name in order}
    for name, metric in metrics.items():
        check_offers(f"the metric {name!r}", metric, "a Metric", "update")
    return metrics


__getattr__ = explains_missing_names(globals())
