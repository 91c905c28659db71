"""The layers with PyTorch's arguments and names of Parameters, as in `mindspore.mint.nn`."""

from mscc.mint.nn import functional as functional
from mscc.mint.nn import stateless, weighted
from mscc.names import explains_missing_names

_EXPORTS = stateless.EXPORTS | weighted.EXPORTS
__all__ = sorted([*_EXPORTS, "functional"])
__getattr__ = explains_missing_names(globals())

globals().update(_EXPORTS)
