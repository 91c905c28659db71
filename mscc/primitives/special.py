"""Defines the special functions that NumPy lacks. The interpreter computes them in float64, to about 1e-13."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mscc.ir.dtypes import FLOATS, Array, float64
from mscc.primitives.elementwise import FUNCTION, Elementwise, Partial, cast, erf, erfc, exp, round_even, sin
from mscc.primitives.term import Term

# The Bernoulli numbers B2, B4, ...
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
# A recurrence first moves an argument up by this much, to where the asymptotic series is accurate.
SHIFT = 10


def power_series(x: Any, coefficients: list[float]) -> Any:
    """The constant term comes first."""
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = x * total + coefficient
    return total


def _log_gamma(x: Array) -> Array:
    positive = np.where(x < 0, 1 - x, x)
    is_small = positive < SHIFT
    rising = np.where(is_small, math.prod(positive + step for step in range(SHIFT)), 1)
    z = np.where(is_small, positive + SHIFT, positive)
    series = power_series(1 / (z * z), [b / (2 * k * (2 * k - 1)) for k, b in enumerate(BERNOULLI, 1)]) / z
    value = (z - 0.5) * (np.log(z) - 1) + 0.5 * math.log(2 * math.pi / math.e) + series - np.log(abs(rising))
    reflected = math.log(math.pi) - np.log(abs(np.sin(math.pi * (x - np.rint(x))))) - value
    result = np.select([np.isinf(x), x < 0], [math.inf, reflected], value)
    # Near the roots at 1 and 2 the terms cancel, so there it is the integral of digamma, by Gauss's three-point rule.
    root = np.clip(np.rint(x), 1, 2)
    if (is_near := abs(x - root) < 0.02).any():
        start, span = root[is_near], (x - root)[is_near]
        low, middle, high = (_digamma(start + span * (0.5 + side * math.sqrt(0.15))) for side in (-1, 0, 1))
        result[is_near] = span * (5 * low + 8 * middle + 5 * high) / 18 + 0.0
    return result


def _digamma(x: Array) -> Array:
    positive = np.where(x < 0, 1 - x, x)
    z, fraction = positive + SHIFT, x - np.rint(x)
    series = power_series(1 / (z * z), [0, *(b / (2 * k) for k, b in enumerate(BERNOULLI, 1))])
    value = np.log(z) - 0.5 / z - series - 1 / positive - sum(1 / (positive + step) for step in range(1, SHIFT))
    return np.where(x < 0, np.where(fraction == 0, math.nan, value - math.pi / np.tan(math.pi * fraction)), value)


def _inverse_erf(y: Array) -> Array:
    target = np.where(abs(y) < 1, abs(y), 0)
    # Winitzki's estimate is good to 0.2%, and each of Halley's steps triples the digits.
    logarithm = np.log1p(-target * target)
    middle = 2 / (math.pi * 0.147) + 0.5 * logarithm
    x = np.sqrt(-logarithm / 0.147 / (np.sqrt(middle * middle - logarithm / 0.147) + middle))
    for _ in range(3):
        error = np.where(target > 0.5, (1 - target) - erfc.numpy(x), erf.numpy(x) - target)
        step = error * (math.sqrt(math.pi) / 2) * np.exp(x * x)
        x = x - step / (1 + x * step)
    return np.asarray(np.copysign(np.select([abs(y) < 1, abs(y) == 1], [x, math.inf], math.nan), y))


def trigamma(given: Term) -> Term:
    """Spells the derivative of `digamma` out as a series, which can be differentiated any number of times."""
    x = Term(cast(given.value, dtype=float64))
    is_reflected = -x > 0
    positive = is_reflected.choose(1 - x, x)
    inverse = 1 / (positive + SHIFT)
    value = inverse * (inverse * 0.5 + power_series(inverse * inverse, [1, *BERNOULLI]))
    for step in reversed(range(SHIFT)):
        inverse = 1 / (positive + step)
        value = value + inverse * inverse
    cosecant = math.pi / (math.pi * is_reflected.choose(x - x.apply(round_even), 0.5)).apply(sin)
    return Term(cast(is_reflected.choose(cosecant * cosecant - value, value).value, dtype=given.value.dtype))


def _special(name: str, function: Callable[[Array], Array], partial: Partial) -> Elementwise:
    def evaluate(x: Array) -> Array:
        return function(x.astype(np.float64).ravel()).astype(x.dtype).reshape(x.shape)

    return Elementwise(name, FLOATS, evaluate, partial, cost=FUNCTION, header="math/special")


erfinv = _special("erfinv", _inverse_erf, lambda g, x, out: g * (math.sqrt(math.pi) / 2) * (out * out).apply(exp))
digamma = _special("digamma", _digamma, lambda g, x, out: g * trigamma(x))
lgamma = _special("lgamma", _log_gamma, lambda g, x, out: g * x.apply(digamma))
