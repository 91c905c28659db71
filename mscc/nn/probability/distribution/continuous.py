"""Distributions of real numbers."""

from __future__ import annotations

import math
from typing import Any

from mscc import ops
from mscc.ir.dtypes import float32
from mscc.nn.probability.distribution.base import Distribution

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class Normal(Distribution):
    """Is the normal distribution. A sample is `mean + sd * noise`, so gradients pass through it."""

    def __init__(
        self, mean: Any = None, sd: Any = None, seed: int | None = None, dtype: Any = float32, name: str = "Normal"
    ) -> None:
        super().__init__(seed, dtype, name, {"param_dict": {"mean": mean, "sd": sd}})
        self._mean_value, self._sd_value = self._add_parameter(mean, "mean"), self._add_parameter(sd, "sd")
        if sd is not None:
            self._require(self._sd_value > 0, "`sd` must be positive")

    def _get_dist_type(self) -> str:
        return "Normal"

    def _mean(self, mean: Any = None, sd: Any = None) -> Any:
        return self._check_param_type(mean, sd)[0]

    _mode = _mean

    def _sd(self, mean: Any = None, sd: Any = None) -> Any:
        return self._check_param_type(mean, sd)[1]

    def _entropy(self, mean: Any = None, sd: Any = None) -> Any:
        return ops.log(self._sd(mean, sd)) + (_LOG_ROOT_TWO_PI + 0.5)

    def _standardized(self, value: Any, mean: Any, sd: Any) -> Any:
        mean, sd = self._check_param_type(mean, sd)
        return (ops.cast(value, self.dtype) - mean) / sd

    def _log_prob(self, value: Any, mean: Any = None, sd: Any = None) -> Any:
        return -0.5 * ops.square(self._standardized(value, mean, sd)) - ops.log(self._sd(mean, sd)) - _LOG_ROOT_TWO_PI

    def _cdf(self, value: Any, mean: Any = None, sd: Any = None) -> Any:
        return 0.5 * ops.erfc(self._standardized(value, mean, sd) * -math.sqrt(0.5))

    def _survival_function(self, value: Any, mean: Any = None, sd: Any = None) -> Any:
        return 0.5 * ops.erfc(self._standardized(value, mean, sd) * math.sqrt(0.5))

    def _kl_loss(self, dist: str, mean_b: Any, sd_b: Any, mean: Any = None, sd: Any = None) -> Any:
        self._check_other(dist)
        (mean, sd), (mean_b, sd_b) = self._check_param_type(mean, sd), self._check_param_type(mean_b, sd_b)
        log_ratio = ops.log(sd / sd_b)
        return 0.5 * (ops.square((mean - mean_b) / sd_b) + ops.expm1(2 * log_ratio)) - log_ratio

    def _cross_entropy(self, dist: str, mean_b: Any, sd_b: Any, mean: Any = None, sd: Any = None) -> Any:
        return self._entropy(mean, sd) + self._kl_loss(dist, mean_b, sd_b, mean, sd)

    def _sample(self, shape: Any = (), mean: Any = None, sd: Any = None) -> Any:
        mean, sd = self._check_param_type(mean, sd)
        return ops.cast(mean + sd * ops.standard_normal((*shape, *mean.shape), self.seed or None), self.dtype)


class Uniform(Distribution):
    """Is the uniform distribution from `low` to `high`."""

    def __init__(
        self, low: Any = None, high: Any = None, seed: int | None = None, dtype: Any = float32, name: str = "Uniform"
    ) -> None:
        super().__init__(seed, dtype, name, {"param_dict": {"low": low, "high": high}})
        self.low, self.high = self._add_parameter(low, "low"), self._add_parameter(high, "high")
        if low is not None and high is not None:
            self._require(self.low < self.high, "`low` must be less than `high`")

    def _get_dist_type(self) -> str:
        return "Uniform"

    def _range(self, low: Any = None, high: Any = None) -> Any:
        low, high = self._check_param_type(low, high)
        return high - low

    def _mean(self, low: Any = None, high: Any = None) -> Any:
        low, high = self._check_param_type(low, high)
        return (low + high) / 2

    def _var(self, low: Any = None, high: Any = None) -> Any:
        return ops.square(self._range(low, high)) / 12

    def _entropy(self, low: Any = None, high: Any = None) -> Any:
        return ops.log(self._range(low, high))

    def _prob(self, value: Any, low: Any = None, high: Any = None) -> Any:
        value, (low, high) = ops.cast(value, self.dtype), self._check_param_type(low, high)
        return ops.where((low <= value) & (value <= high), 1 / (high - low), 0)

    def _cdf(self, value: Any, low: Any = None, high: Any = None) -> Any:
        value, (low, high) = ops.cast(value, self.dtype), self._check_param_type(low, high)
        return ops.clamp((value - low) / (high - low), 0, 1)

    def _kl_loss(self, dist: str, low_b: Any, high_b: Any, low: Any = None, high: Any = None) -> Any:
        self._check_other(dist)
        (low, high), (low_b, high_b) = self._check_param_type(low, high), self._check_param_type(low_b, high_b)
        return ops.where((low_b <= low) & (high <= high_b), ops.log((high_b - low_b) / (high - low)), math.inf)

    def _cross_entropy(self, dist: str, low_b: Any, high_b: Any, low: Any = None, high: Any = None) -> Any:
        return self._entropy(low, high) + self._kl_loss(dist, low_b, high_b, low, high)

    def _sample(self, shape: Any = (), low: Any = None, high: Any = None) -> Any:
        low, high = self._check_param_type(low, high)
        return ops.cast(low + (high - low) * ops.rand((*shape, *low.shape), seed=self.seed or None), self.dtype)
