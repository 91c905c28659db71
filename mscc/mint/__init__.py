"""The operators with PyTorch's arguments, as in `mindspore.mint`. Positions are int64 here."""

from mscc.mint import linalg as linalg
from mscc.mint import nn as nn
from mscc.mint import optim as optim
from mscc.mint import special as special
from mscc.mint.functions import EXPORTS
from mscc.names import explains_missing_names

__all__ = sorted([*EXPORTS, "linalg", "nn", "optim", "special"])
__getattr__ = explains_missing_names(globals())

globals().update(EXPORTS)
