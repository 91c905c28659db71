"""mscc: an ahead-of-time compiler for Python that is written against MindSpore's API."""

# Nothing is loaded until it is used: the names of this module itself are listed in `top_level.py`.

import importlib
import importlib.util
import sys
from types import ModuleType
from typing import TYPE_CHECKING

from mscc.names import PUBLIC_MODULES, explain_missing_submodules, missing_name
from mscc.version import __version__ as __version__

_PUBLIC_SUBMODULES = sorted({name.split(".")[1] for name in PUBLIC_MODULES[1:]})
# Submodules' names that are offered here too. In `top_level.py` they would hide Python's own, or load the layers.
_BORROWED = {
    **dict.fromkeys(("bool", "int", "float"), "dtype"),
    **dict.fromkeys(
        """Accuracy BackupAndRestore BleuScore Callback CheckpointConfig ConfusionMatrix ConfusionMatrixMetric
        CosineSimilarity DatasetHelper Dice DynamicLossScaleManager EarlyStopping F1 Fbeta FixedLossScaleManager
        HausdorffDistance History LambdaCallback LearningRateScheduler Loss LossMonitor LossScaleManager MAE MSE
        MeanSurfaceDistance Metric Model ModelCheckpoint OcclusionSensitivity Perplexity Precision ROC Recall
        ReduceLROnPlateau RootMeanSquareDistance RunContext SummaryCollector SummaryRecord TimeMonitor
        Top1CategoricalAccuracy Top5CategoricalAccuracy TopKCategoricalAccuracy auc build_train_network
        connect_network_with_dataset data_sink export get_metric_fn rearrange_inputs""".split(),
        "train",
    ),
}


def _load(name: str) -> ModuleType:
    if "mscc.tensors.trace" not in sys.modules:
        return importlib.import_module(f"mscc.{name}")
    # The first use may come from a function that is being staged, and what a module makes is no part of that.
    with sys.modules["mscc.tensors.trace"].eagerly():
        return importlib.import_module(f"mscc.{name}")


def __dir__() -> list[str]:
    return [*_load("top_level").__all__, *_PUBLIC_SUBMODULES, *_BORROWED]


def _is_submodule(name: str) -> bool:
    return name.isidentifier() and importlib.util.find_spec(f"mscc.{name}") is not None


if TYPE_CHECKING:
    from mscc import amp as amp
    from mscc import boost as boost
    from mscc import common as common
    from mscc import communication as communication
    from mscc import compat as compat
    from mscc import context as context
    from mscc import dataset as dataset
    from mscc import dtype as dtype
    from mscc import experimental as experimental
    from mscc import graphs as graphs
    from mscc import log as log
    from mscc import mint as mint
    from mscc import nn as nn
    from mscc import numpy as numpy
    from mscc import onnx as onnx
    from mscc import ops as ops
    from mscc import scipy as scipy
    from mscc import train as train
    from mscc.top_level import *  # noqa: F403
    from mscc.train import *  # noqa: F403
else:

    def __getattr__(name):
        if name == "__all__":
            return [each for each in __dir__() if _BORROWED.get(each) != "dtype"]
        if name in _PUBLIC_SUBMODULES:
            return _load(name)
        if name in _BORROWED:
            return getattr(_load(_BORROWED[name]), name)
        # An internal module is left to the import statement that is asking for it.
        if not (name.startswith("__") or _is_submodule(name)):
            top_level = _load("top_level")
            globals().update({each: getattr(top_level, each) for each in top_level.__all__})
        if name not in globals():
            raise missing_name(__name__, name, __dir__)
        return globals()[name]


explain_missing_submodules(_PUBLIC_SUBMODULES)
