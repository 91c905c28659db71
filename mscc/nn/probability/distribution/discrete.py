"""Distributions of classes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from mscc import ops
from mscc.ir.dtypes import int32
from mscc.nn.probability.distribution.base import Distribution
from mscc.ops.random.rejection import choose
from mscc.tensors.tensor import Tensor

# A Bernoulli's `log_prob` keeps its probability this far from 0 and 1.
_MARGIN = float(np.finfo(np.float32).eps)


def _times_log(weight: Any, x: Any) -> Any:
    """Returns `weight * log(x)`. Where the weight is zero, so are the result and its gradients."""
    return weight * ops.log(ops.where(weight == 0, 1, x))


class Bernoulli(Distribution):
    """Gives 1 with the probability `probs`, and otherwise 0."""

    def __init__(self, probs: Any = None, seed: int | None = None, dtype: Any = int32, name: str = "Bernoulli") -> None:
        super().__init__(seed, dtype, name, {"param_dict": {"probs": probs}})
        self.probs = self._add_parameter(probs, "probs")
        if probs is not None:
            self._require((self.probs >= 0) & (self.probs <= 1), "`probs` must lie between 0 and 1")

    def _get_dist_type(self) -> str:
        return "Bernoulli"

    def _get_dist_args(self, probs1: Any = None) -> tuple[Any, ...]:
        return super()._get_dist_args(probs1)

    def _mean(self, probs1: Any = None) -> Any:
        return self._check_param_type(probs1)

    def _mode(self, probs1: Any = None) -> Any:
        return ops.cast(self._mean(probs1) > 0.5, self.dtype)

    def _var(self, probs1: Any = None) -> Any:
        chance = self._mean(probs1)
        return chance * (1 - chance)

    def _entropy(self, probs1: Any = None) -> Any:
        return self._cross_entropy("Bernoulli", self._mean(probs1), probs1)

    def _cross_entropy(self, dist: str, probs1_b: Any, probs1: Any = None) -> Any:
        self._check_other(dist)
        own, other = self._mean(probs1), self._mean(probs1_b)
        return -_times_log(own, other) - _times_log(1 - own, 1 - other)

    def _kl_loss(self, dist: str, probs1_b: Any, probs1: Any = None) -> Any:
        return self._cross_entropy(dist, probs1_b, probs1) - self._entropy(probs1)

    def _log_prob(self, value: Any, probs1: Any = None) -> Any:
        value, chance = ops.cast(value, self.parameter_type), ops.clamp(self._mean(probs1), _MARGIN, 1 - _MARGIN)
        return value * ops.log(chance) + (1 - value) * ops.log1p(-chance)

    def _cdf(self, value: Any, probs1: Any = None) -> Any:
        value = ops.cast(value, self.parameter_type)
        return ops.where(value < 0, 0, ops.where(value < 1, 1 - self._mean(probs1), 1))

    def _sample(self, shape: Any = (), probs1: Any = None) -> Any:
        chance = self._mean(probs1)
        return ops.cast(ops.rand((*shape, *chance.shape), seed=self.seed or None) < chance, self.dtype)


class Categorical(Distribution):
    """Gives class `k` with the probability `probs[..., k]`.

    As in MindSpore, `mean` and `var` keep the last axis, and `entropy` and `kl_loss` drop all axes of size 1.
    """

    def __init__(
        self, probs: Any = None, seed: int | None = None, dtype: Any = int32, name: str = "Categorical"
    ) -> None:
        super().__init__(seed, dtype, name, {"param_dict": {"probs": probs}})
        self.probs = self._add_parameter(probs, "probs")
        if probs is not None:
            if not self.probs.ndim:
                raise ValueError(f"for {name}, `probs` needs an axis of classes")
            self._require(
                (self.probs >= 0) & (abs(self.probs.sum(-1, keepdims=True) - 1) < 1e-2), "`probs` must sum to 1"
            )
            self.is_scalar_batch, self.broadcast_shape = self.probs.ndim == 1, self.probs.shape[:-1]

    def _get_dist_type(self) -> str:
        return "Categorical"

    def _with_classes(self, probs: Any) -> tuple[Tensor, Tensor]:
        probs = self._check_param_type(probs)
        return probs, ops.arange(probs.shape[-1], dtype=int32)

    def _mean(self, probs: Any = None) -> Any:
        probs, classes = self._with_classes(probs)
        return ops.sum(probs * classes, -1, True)

    def _mode(self, probs: Any = None) -> Any:
        return ops.cast(ops.argmax(self._check_param_type(probs), -1), self.dtype)

    def _var(self, probs: Any = None) -> Any:
        probs, classes = self._with_classes(probs)
        return ops.sum(probs * ops.square(classes - self._mean(probs)), -1, True)

    def _entropy(self, probs: Any = None) -> Any:
        probs = self._check_param_type(probs)
        return -ops.squeeze(ops.sum(_times_log(probs, probs), -1))

    def _kl_loss(self, dist: str, probs_b: Any, probs: Any = None) -> Any:
        self._check_other(dist)
        own, other = (each / ops.sum(each, -1, True) for each in map(self._check_param_type, (probs, probs_b)))
        return ops.squeeze(ops.sum(_times_log(own, own) - _times_log(own, other), -1))

    def _cross_entropy(self, dist: str, probs_b: Any, probs: Any = None) -> Any:
        return self._entropy(probs) + self._kl_loss(dist, probs_b, probs)

    def _log_prob(self, value: Any, probs: Any = None) -> Any:
        probs, classes = self._with_classes(probs)
        is_chosen = classes == ops.cast(value, int32)[..., None]
        return ops.where(ops.any(is_chosen, -1), ops.log(ops.sum(ops.where(is_chosen, probs, 0), -1)), math.nan)

    def _cdf(self, value: Any, probs: Any = None) -> Any:
        probs, classes = self._with_classes(probs)
        return ops.sum(ops.where(classes <= ops.cast(value, int32)[..., None], probs, 0), -1)

    def _sample(self, shape: Any = (), probs: Any = None) -> Any:
        probs = ops.stop_gradient(self._check_param_type(probs))
        drawn = choose(probs.reshape(-1, probs.shape[-1]), math.prod(shape), True, self.seed or None)
        return ops.cast(drawn.T.reshape((*shape, *probs.shape[:-1])), self.dtype)
