"""Cells: layers, losses and optimizers."""

from typing import Any

from mscc.nn.activations import (
    CELU,
    ELU,
    GELU,
    HSigmoid,
    HSwish,
    LeakyReLU,
    LogSigmoid,
    LogSoftmax,
    Mish,
    PReLU,
    ReLU,
    ReLU6,
    SeLU,
    Sigmoid,
    SiLU,
    Softmax,
    Softsign,
    Tanh,
    get_activation,
)
from mscc.nn.cell import Cell
from mscc.nn.containers import CellDict, CellList, SequentialCell
from mscc.nn.convolution import AvgPool2d, Conv1d, Conv2d, Conv3d, MaxPool2d
from mscc.nn.derivatives import Jvp, Vjp
from mscc.nn.layers import Dense, Dropout, Embedding, Flatten, Identity, MatMul
from mscc.nn.losses import (
    BCELoss,
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    L1Loss,
    LossBase,
    MAELoss,
    MSELoss,
    NLLLoss,
    SmoothL1Loss,
    SoftmaxCrossEntropyWithLogits,
)
from mscc.nn.normalization import BatchNorm1d, BatchNorm2d, LayerNorm
from mscc.nn.optimizers import SGD, Adam, AdamWeightDecay, Momentum, Optimizer, RMSProp
from mscc.nn.training import TrainOneStepCell, WithLossCell
from mscc.ops.registry import missing_name

__all__ = [
    "CELU",
    "ELU",
    "GELU",
    "SGD",
    "Adam",
    "AdamWeightDecay",
    "AvgPool2d",
    "BCELoss",
    "BCEWithLogitsLoss",
    "BatchNorm1d",
    "BatchNorm2d",
    "Cell",
    "CellDict",
    "CellList",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "CrossEntropyLoss",
    "Dense",
    "Dropout",
    "Embedding",
    "Flatten",
    "HSigmoid",
    "HSwish",
    "Identity",
    "Jvp",
    "L1Loss",
    "LayerNorm",
    "LeakyReLU",
    "LogSigmoid",
    "LogSoftmax",
    "LossBase",
    "MAELoss",
    "MSELoss",
    "MatMul",
    "MaxPool2d",
    "Mish",
    "Momentum",
    "NLLLoss",
    "Optimizer",
    "PReLU",
    "RMSProp",
    "ReLU",
    "ReLU6",
    "SeLU",
    "SequentialCell",
    "SiLU",
    "Sigmoid",
    "SmoothL1Loss",
    "Softmax",
    "SoftmaxCrossEntropyWithLogits",
    "Softsign",
    "Tanh",
    "TrainOneStepCell",
    "Vjp",
    "WithLossCell",
    "get_activation",
]


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name, __all__)
