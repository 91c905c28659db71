"""Functions of each element that are short formulas over those in `elementwise`."""

from __future__ import annotations

import math
from typing import Any

from mscc import primitives as p
from mscc.ir import Value
from mscc.ir.dtypes import float64, uint8, uint64
from mscc.ops.arrays.creation import full_like
from mscc.ops.arrays.layout import identity
from mscc.ops.math.complex_numbers import complex_, imag, real
from mscc.ops.math.elementwise import (
    add,
    binary,
    cast,
    div,
    equal,
    finite_range,
    isfinite,
    isnan,
    log_of_exp_sum,
    mul,
    square,
    sub,
    unary,
    where,
)
from mscc.ops.math.scans import counted_loop
from mscc.ops.operands import floats
from mscc.ops.program.state import stop_gradient
from mscc.ops.registry import operator
from mscc.tensors import arithmetic
from mscc.tensors.promotion import align, float_type, result_type
from mscc.tensors.tensor import Tensor, as_tensor, wrap


def _float_pair(input: Any, other: Any) -> list[Tensor]:
    return [wrap(x) for x in align(input, other, dtype=float_type(input, other))]


def _signbit(input: Any) -> Tensor:
    x = as_tensor(input)
    return (x < 0) | (equal(x, 0) & (1 / x < 0)) if x.dtype.is_float else x < 0


def _copysign(input: Any, other: Any) -> Tensor:
    x, y = _float_pair(input, other)
    return where(equal(_signbit(x), _signbit(y)), x, -x)


def _hypot(input: Any, other: Any) -> Tensor:
    return wrap(p.hypot(*align(input, other, dtype=float_type(input, other))))


def _logaddexp(input: Any, other: Any) -> Tensor:
    return wrap(log_of_exp_sum(*align(input, other, dtype=float_type(input, other))))


def _logaddexp2(input: Any, other: Any) -> Tensor:
    x, y = _float_pair(input, other)
    return _logaddexp(x * math.log(2), y * math.log(2)) / math.log(2)


def _ldexp(input: Any, other: Any) -> Tensor:
    return cast(cast(input, float64) * 2.0 ** cast(other, float64), float_type(input, other))


def _heaviside(input: Any, other: Any) -> Tensor:
    x, at_zero = map(wrap, align(input, other))
    return where(equal(x, 0), at_zero, where(isnan(x), stop_gradient(x), x > 0))


def _gcd(input: Any, other: Any) -> Tensor:
    dtype = result_type(input, other)
    if not dtype.is_integer:
        raise TypeError(f"only integers have common divisors, not {dtype.name}")

    def step(iteration: Value, pair: list[Value]) -> list[Value]:
        a, b = pair
        return [p.select(p.equal(b, p.zeros(b.type)), a, b), p.fmod(a, b)]

    # Euclid's algorithm is slowest for Fibonacci numbers, which gain 0.69 bits at each step.
    return abs(wrap(counted_loop(12 * dtype.itemsize, align(input, other), step)[0]))


def _lcm(input: Any, other: Any) -> Tensor:
    x, y = map(wrap, align(input, other))
    return abs(x // _gcd(x, y) * y)


def _quotient_or_zero(input: Any, other: Any, is_zero: Tensor) -> Tensor:
    return where(is_zero, 0, div(input, where(is_zero, 1, other)))


def _fmax(input: Any, other: Any) -> Tensor:
    x, y = map(wrap, align(input, other))
    return where(isnan(y) | (x >= y), x, y)


def _fmin(input: Any, other: Any) -> Tensor:
    x, y = map(wrap, align(input, other))
    return where(isnan(y) | (x <= y), x, y)


unary("deg2rad", "", "Converts degrees to radians.", lambda x: floats(x) * (math.pi / 180))
unary("rad2deg", "", "Converts radians to degrees.", lambda x: floats(x) * (180 / math.pi))
unary("signbit", "", "Returns whether each element is negative, or -0.", _signbit)
unary("isposinf", "", "Returns whether each element is `inf`.", lambda x: equal(floats(x), math.inf))
unary("isneginf", "", "Returns whether each element is `-inf`.", lambda x: equal(floats(x), -math.inf))
unary("positive", "", "Returns `+x`.", identity)

copysign = binary("copysign", "", "Returns the magnitude of `input` with the sign of `other`.", _copysign)
binary("hypot", "Hypot", "Returns `sqrt(input ** 2 + other ** 2)` without overflow.", _hypot)
binary("logaddexp", "", "Returns `log(exp(input) + exp(other))` without overflow.", _logaddexp)
binary("logaddexp2", "", "Returns `log2(2 ** input + 2 ** other)` without overflow.", _logaddexp2)
binary("ldexp", "", "Returns `input * 2 ** other`.", _ldexp)
binary("fmax", "Fmax", "Returns the larger of each pair, ignoring a NaN.", _fmax)
binary("fmin", "Fmin", "Returns the smaller of each pair, ignoring a NaN.", _fmin)
binary("gcd", "Gcd", "Returns the greatest common divisor.", _gcd)
binary("lcm", "Lcm", "Returns the least common multiple.", _lcm)
binary(
    "truncate_div",
    "TruncateDiv",
    "Returns the quotient, rounded toward zero.",
    lambda x, y: div(x, y, rounding_mode="trunc"),
)
binary("squared_difference", "SquaredDifference", "Returns `(input - other) ** 2`.", lambda x, y: square(sub(x, y)))
binary(
    "div_no_nan",
    "DivNoNan",
    "Returns the quotient, or 0 where `other` is 0.",
    lambda x, y: _quotient_or_zero(x, y, equal(y, 0)),
)
binary(
    "mul_no_nan",
    "MulNoNan",
    "Returns the product, or 0 where `other` is 0.",
    lambda x, y: mul(where(equal(y, 0) & ~isfinite(x), 0, x), y),
)


@operator("Xdivy", method=True)
def xdivy(input: Any, other: Any) -> Tensor:
    """Returns the quotient, or zero where `input` is zero."""
    return _quotient_or_zero(input, other, equal(input, 0) & (equal(other, 0) | isnan(other)))


@operator("Heaviside", method=True)
def heaviside(input: Any, values: Any) -> Tensor:
    """Returns 0 below zero, 1 above, and `values` at zero."""
    return _heaviside(input, values)


@operator(method=True)
def float_power(input: Any, exponent: Any) -> Tensor:
    """Returns `input ** exponent` in float64."""
    return cast(input, float64) ** cast(exponent, float64)


@operator("Addcmul", method=True, inplace=True)
def addcmul(input: Any, tensor1: Any, tensor2: Any, value: Any = 1) -> Tensor:
    """Returns `input + value * tensor1 * tensor2`."""
    return add(input, mul(tensor1, tensor2), alpha=value)


@operator("Addcdiv", method=True, inplace=True)
def addcdiv(input: Any, tensor1: Any, tensor2: Any, value: Any = 1) -> Tensor:
    """Returns `input + value * tensor1 / tensor2`."""
    return add(input, div(tensor1, tensor2), alpha=value)


@operator("NanToNum", init=["nan", "posinf", "neginf"], method=True, inplace=True)
def nan_to_num(input: Any, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Tensor:
    """Replaces NaN and the infinities: by default with zero, and the largest numbers of the dtype."""
    x = as_tensor(input)
    if x.dtype.is_complex:
        return complex_(*(nan_to_num(part(x), nan, posinf, neginf) for part in (real, imag)))
    if not x.dtype.is_float:
        return identity(x)
    largest = finite_range(x.dtype)[1]
    infinity = where(
        x > 0, cast(largest if posinf is None else posinf, x.dtype), -largest if neginf is None else neginf
    )
    return where(isfinite(x), x, where(isnan(x), 0 if nan is None else nan, infinity))


@operator("ApproximateEqual", init=["tolerance"], method=True)
def approximate_equal(input: Any, other: Any, tolerance: float = 1e-5) -> Tensor:
    """Returns whether `|input - other| < tolerance`."""
    return abs(sub(*_float_pair(input, other))) < tolerance


@operator("Eps")
def eps(input: Any) -> Tensor:
    """Returns the gap between 1 and the next number of the input's float type, in the input's shape."""
    dtype = as_tensor(input).dtype
    if not dtype.is_float:
        raise TypeError(f"only floats have a rounding error, not {dtype.name}")
    return full_like(input, 2 - 2 * math.frexp(finite_range(dtype)[1])[0])


@operator("PopulationCount")
def population_count(input: Any) -> Tensor:
    """Returns the number of set bits in each integer, as uint8."""
    x = as_tensor(input)
    if not x.dtype.is_integer:
        raise TypeError(f"only integers have their bits counted, not {x.dtype.name}")
    bits = cast(x, uint64) & (2 ** (8 * x.itemsize) - 1)
    # Adds neighbouring fields of 1, 2, 4, ... bits.
    for width in (1, 2, 4, 8, 16, 32):
        mask = (2**64 - 1) // (2**width + 1)
        bits = (bits & mask) + (arithmetic.shift_right(bits, width) & mask)
    return cast(bits, uint8)
