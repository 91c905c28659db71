"""Probability distributions, as in `mindspore.nn.probability.distribution`."""

from mscc.names import explains_missing_names
from mscc.nn.probability.distribution.base import Distribution
from mscc.nn.probability.distribution.continuous import Normal, Uniform
from mscc.nn.probability.distribution.discrete import Bernoulli, Categorical

__all__ = ["Bernoulli", "Categorical", "Distribution", "Normal", "Uniform"]

__getattr__ = explains_missing_names(globals())
