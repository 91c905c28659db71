"""Special functions that are series in float64, accurate to about 1e-13, and are differentiated term by term.

Where a function has several formulas, each sees only arguments that suit it, or its overflow would reach the gradient.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from mscc import primitives as p
from mscc.ir.dtypes import float64
from mscc.ops.arrays.joining import addn, stack
from mscc.ops.math.elementwise import (
    cast,
    clamp,
    digamma,
    equal,
    exp,
    floor,
    isinf,
    isnan,
    lgamma,
    log,
    not_equal,
    rsqrt,
    sin,
    square,
    unary,
    where,
)
from mscc.ops.operands import floats, read
from mscc.ops.registry import operator
from mscc.primitives.special import BERNOULLI, SHIFT, power_series, trigamma
from mscc.primitives.term import Term
from mscc.tensors.promotion import align, float_type
from mscc.tensors.tensor import Tensor, as_tensor, wrap

# Every power is at its limit by here, and zero times this is still zero.
_HUGE_EXPONENT = 1e300


def _in_float64(function: Callable[[Tensor], Tensor]) -> Callable[[Any], Tensor]:
    return lambda input: cast(function(cast(input, float64)), float_type(input))


def _is_pole(x: Tensor) -> Tensor:
    return (x <= 0) & equal(x, floor(x))


def _bessel_i(order: int, is_scaled: bool) -> Callable[[Any], Tensor]:
    def bessel(signed: Tensor) -> Tensor:
        is_small = abs(signed) < 20
        small, large = where(is_small, signed, 0), where(is_small, 20, abs(signed))
        near = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(37)]
        far = [
            math.prod(((2 * j - 1) ** 2 - 4 * order**2) / (8 * j) for j in range(1, k + 1)) / math.sqrt(2 * math.pi)
            for k in range(21)
        ]
        series = power_series(square(small) * 0.25, near) * (small * 0.5) ** order
        tail = power_series(1 / large, far) * rsqrt(large)
        if is_scaled:
            series = series * exp(-abs(small))
        else:
            root = exp(large * 0.5)  # The exponential overflows before the function does.
            tail = where(isinf(large), math.inf, tail * root * root)
        return where(is_small, series, where(signed < 0, -tail, tail) if order else tail)

    return _in_float64(bessel)


def _sinc(input: Any) -> Tensor:
    angle = floats(input) * math.pi
    is_small = abs(angle) < 0.1
    series = power_series(square(where(is_small, angle, 0)), [(-1) ** k / math.factorial(2 * k + 1) for k in range(5)])
    large = where(is_small, 1, angle)
    return where(is_small, series, sin(large) / large)


unary("sinc", "Sinc", "Returns `sin(pi * x) / (pi * x)`, and 1 at zero.", _sinc)
unary(
    "bessel_i0",
    "BesselI0",
    "Returns the modified Bessel function of the first kind and order 0.",
    _bessel_i(0, False),
    "i0",
)
unary(
    "bessel_i1", "BesselI1", "Returns the modified Bessel function of the first kind and order 1.", _bessel_i(1, False)
)
bessel_i0e = unary(
    "bessel_i0e", "BesselI0e", "Returns `bessel_i0(x) * exp(-abs(x))`, without overflow.", _bessel_i(0, True)
)
unary("bessel_i1e", "BesselI1e", "Returns `bessel_i1(x) * exp(-abs(x))`, without overflow.", _bessel_i(1, True))


@operator("Mvlgamma", init=["p"], method=True)
def mvlgamma(input: Any, p: int) -> Tensor:
    """Returns the logarithm of the multivariate gamma function of dimension `p`."""
    if p < 1:
        raise ValueError(f"the dimension must be positive, not {p}")
    x = floats(input)
    total = lgamma(stack([x - 0.5 * step for step in range(p)])).sum(0) + p * (p - 1) / 4 * math.log(math.pi)
    return where(x > (p - 1) / 2, total, math.nan)


def _hurwitz(s: Tensor, q: Tensor) -> Tensor:
    """Sums by the Euler-Maclaurin formula, for a positive `q`."""
    z = q + SHIFT
    last = z**-s
    total = addn([(q + step) ** -s for step in range(SHIFT)]) + z ** (1 - s) / (s - 1) + 0.5 * last
    term = last * s / z
    for k, bernoulli in enumerate(BERNOULLI, 1):
        total = total + term * (bernoulli / math.factorial(2 * k))
        term = term * (s + (2 * k - 1)) * (s + 2 * k) / square(z)
    return total


@operator("Zeta")
def zeta(input: Any, other: Any) -> Tensor:
    """Returns Hurwitz's zeta function: the sum of `(other + k) ** -input` over k from 0 on."""
    s, q = map(wrap, align(input, other, dtype=float64))
    s, is_negative = where(s > _HUGE_EXPONENT, _HUGE_EXPONENT, s), q < 0
    # The terms with a negative base are the difference of two tails. Near a pole, the distance to it is exact.
    below = floor(q)
    starts = where(is_negative, q - below, q), where(is_negative, below + 1 - q, 1), where(is_negative, 1 - q, 1)
    sums = _hurwitz(s, stack(starts))
    value = sums[0] + where(is_negative, where(equal(s % 2, 0), 1, -1) * (sums[1] - sums[2]), 0)
    value = where((s < 1) | (is_negative & not_equal(s, floor(s))), math.nan, value)
    return cast(where(equal(s, 1) | (_is_pole(q) & (s > 1)), math.inf, value), float_type(input, other))


@operator("Polygamma")
def polygamma(n: Any, input: Any) -> Tensor:
    """Returns the `n`-th derivative of `digamma`."""
    if as_tensor(n).dtype.is_float:
        raise TypeError("the order of a derivative is an integer, not a float")
    order, x = cast(n, float64), cast(input, float64)
    if isinstance(n, int) and n == 1:
        return cast(where(_is_pole(x), math.inf, wrap(trigamma(Term(read(x))).value)), float_type(input))
    p.require(read((order >= 0).all()), ValueError, "the order of a derivative cannot be negative")
    is_first = equal(order, 0)
    s = where(is_first, 2, order + 1)
    higher = where(equal(s % 2, 0), 1, -1) * exp(lgamma(s)) * zeta(s, x)
    return cast(where(is_first, digamma(x), higher), float_type(input))


@operator("Logit", init=["eps"], method=True)
def logit(input: Any, eps: float | None = None) -> Tensor:
    """Returns the inverse of the sigmoid, after limiting the input to [eps, 1 - eps]."""
    x = floats(input) if eps is None or eps < 0 else clamp(floats(input), eps, 1 - eps)
    return log(x / (1 - x))


@operator("Xlogy", method=True)
def xlogy(input: Any, other: Any) -> Tensor:
    """Returns `input * log(other)`, and zero where `input` is zero."""
    x, y = map(wrap, align(input, other, dtype=float_type(input, other)))
    return x * log(where(equal(x, 0) & ~isnan(y) & ((y <= 0) | isinf(y)), 1, y))
