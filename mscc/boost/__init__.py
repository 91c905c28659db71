"""Gradient accumulation, as in `mindspore.boost`."""

from mscc.boost.grad_accumulation import GradientAccumulation
from mscc.names import explains_missing_names

__all__ = ["GradientAccumulation"]

__getattr__ = explains_missing_names(globals())
