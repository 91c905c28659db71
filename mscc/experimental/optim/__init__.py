"""Optimizers with PyTorch's arguments and formulas, whose settings live in `param_groups`."""

from mscc.experimental.optim import lr_scheduler
from mscc.experimental.optim.algorithms import (
    ASGD,
    SGD,
    Adadelta,
    Adagrad,
    Adam,
    Adamax,
    AdamW,
    NAdam,
    RAdam,
    RMSprop,
    Rprop,
)
from mscc.experimental.optim.optimizer import Optimizer
from mscc.names import explains_missing_names

__all__ = [
    "ASGD",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "Rprop",
    "lr_scheduler",
]


__getattr__ = explains_missing_names(globals())
