"""A ready-made training loop, as in `mindspore.train`."""

from mscc.amp import DynamicLossScaleManager, FixedLossScaleManager, LossScaleManager, build_train_network
from mscc.checkpoints import load_checkpoint, load_checkpoint_async, load_param_into_net, save_checkpoint
from mscc.names import explains_missing_names
from mscc.nn.metrics import (
    F1,
    MAE,
    MSE,
    ROC,
    Accuracy,
    BleuScore,
    ConfusionMatrix,
    ConfusionMatrixMetric,
    CosineSimilarity,
    Dice,
    Fbeta,
    HausdorffDistance,
    Loss,
    MeanSurfaceDistance,
    Metric,
    OcclusionSensitivity,
    Perplexity,
    Precision,
    Recall,
    RootMeanSquareDistance,
    Top1CategoricalAccuracy,
    Top5CategoricalAccuracy,
    TopKCategoricalAccuracy,
    auc,
    get_metric_fn,
    get_metrics,
    names,
    rearrange_inputs,
)
from mscc.train.callbacks.callback import Callback, LambdaCallback, RunContext
from mscc.train.callbacks.collector import SummaryCollector
from mscc.train.callbacks.monitors import History, LossMonitor, TimeMonitor
from mscc.train.callbacks.saving import BackupAndRestore, CheckpointConfig, ModelCheckpoint
from mscc.train.callbacks.steering import EarlyStopping, LearningRateScheduler, ReduceLROnPlateau
from mscc.train.feeding import DatasetHelper, connect_network_with_dataset, data_sink
from mscc.train.model import Model, export
from mscc.train.summary import SummaryRecord

__all__ = [
    "F1",
    "MAE",
    "MSE",
    "ROC",
    "Accuracy",
    "BackupAndRestore",
    "BleuScore",
    "Callback",
    "CheckpointConfig",
    "ConfusionMatrix",
    "ConfusionMatrixMetric",
    "CosineSimilarity",
    "DatasetHelper",
    "Dice",
    "DynamicLossScaleManager",
    "EarlyStopping",
    "Fbeta",
    "FixedLossScaleManager",
    "HausdorffDistance",
    "History",
    "LambdaCallback",
    "LearningRateScheduler",
    "Loss",
    "LossMonitor",
    "LossScaleManager",
    "MeanSurfaceDistance",
    "Metric",
    "Model",
    "ModelCheckpoint",
    "OcclusionSensitivity",
    "Perplexity",
    "Precision",
    "Recall",
    "ReduceLROnPlateau",
    "RootMeanSquareDistance",
    "RunContext",
    "SummaryCollector",
    "SummaryRecord",
    "TimeMonitor",
    "Top1CategoricalAccuracy",
    "Top5CategoricalAccuracy",
    "TopKCategoricalAccuracy",
    "auc",
    "build_train_network",
    "connect_network_with_dataset",
    "data_sink",
    "export",
    "get_metric_fn",
    "get_metrics",
    "load_checkpoint",
    "load_checkpoint_async",
    "load_param_into_net",
    "names",
    "rearrange_inputs",
    "save_checkpoint",
]

__getattr__ = explains_missing_names(globals())
