"""A ready-made training loop, as in `mindspore.train`."""

from mscc.checkpoints import load_checkpoint, load_checkpoint_async, load_param_into_net, save_checkpoint
from mscc.names import explains_missing_names
from mscc.train.callbacks import Callback, CheckpointConfig, LossMonitor, ModelCheckpoint, RunContext, TimeMonitor
from mscc.train.metrics import (
    MAE,
    MSE,
    Accuracy,
    Loss,
    Metric,
    Top1CategoricalAccuracy,
    Top5CategoricalAccuracy,
    TopKCategoricalAccuracy,
)
from mscc.train.model import Model, export

__all__ = [
    "MAE",
    "MSE",
    "Accuracy",
    "Callback",
    "CheckpointConfig",
    "Loss",
    "LossMonitor",
    "Metric",
    "Model",
    "ModelCheckpoint",
    "RunContext",
    "TimeMonitor",
    "Top1CategoricalAccuracy",
    "Top5CategoricalAccuracy",
    "TopKCategoricalAccuracy",
    "export",
    "load_checkpoint",
    "load_checkpoint_async",
    "load_param_into_net",
    "save_checkpoint",
]

__getattr__ = explains_missing_names(globals())
