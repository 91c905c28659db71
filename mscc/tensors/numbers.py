"""Arithmetic on numbers that are known only at run time gives Python's value, or raises.

An int is held in 64 bits and carries a bound on how many it needs, so that only what might overflow is checked.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from types import MethodType
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import Value
from mscc.ir.dtypes import complex128, float64, int64
from mscc.tensors.promotion import align, operand_value, result_type
from mscc.tensors.tensor import Number, as_number, value_of, wrap
from mscc.tensors.trace import NeedsRunTime, current

# An int of this many bits stays in that class when a small step is added: overflow would take 2 ** 46 such steps.
COUNTER_BITS = 62
_STEP_BITS = 16
_INT_BITS = 63
_FLOAT_BITS = 53


def bits_of(number: Any) -> int:
    """Return a bound on the bits that an int needs, without its sign."""
    return number._bits if isinstance(number, Number) else int(number).bit_length()


def _is_int(number: Any) -> bool:
    return not result_type(number).is_float


def _result_bits(name: str, a: Any, b: Any) -> int:
    """Return a bound on the bits of the result. Over 63, it might not fit."""
    first, second = bits_of(a), bits_of(b)
    if name in ("pow", "lshift"):
        if isinstance(b, Number):
            return _INT_BITS + 1
        return first * int(b) if name == "pow" else first + int(b)
    if name in ("add", "sub"):
        low, high = sorted((first, second))
        if high < COUNTER_BITS:
            return high + 1
        return COUNTER_BITS if high == COUNTER_BITS and low <= _STEP_BITS else _INT_BITS + 1
    if name == "floordiv":
        return first + (first == _INT_BITS and (isinstance(b, Number) or b == -1))
    if name == "and" and (masks := [bits_of(each) for each in (a, b) if not isinstance(each, Number) and each >= 0]):
        return masks[0]
    return {"mul": first + second, "mod": second, "rshift": first}.get(name, min(max(first, second) + 1, _INT_BITS))


def _float(number: float) -> Value:
    return p.scalar(number, float64)


def require_within_limits(condition: Value, error: type[Exception], message: str) -> None:
    """Emit a check that Python itself would not make."""
    current.trace.limit_checks.add(condition)
    p.require(condition, error, message)


def require_int64(fits: Value) -> None:
    require_within_limits(fits, OverflowError, "an int that is known only at run time must fit 64 bits")


def is_finite(x: Value) -> Value:
    return p.less(p.absolute(x), _float(math.inf))


def _check_float_power(a: Any, b: Any, x: Value, y: Value, result: Value) -> None:
    def may_be_negative(number: Any) -> bool:
        return isinstance(number, Number) or number < 0

    zero = _float(0)
    if may_be_negative(b) and (isinstance(a, Number) or a == 0):
        divides_by_zero = p.logical_and(p.equal(x, zero), p.logical_and(p.less(y, zero), is_finite(y)))
        p.require(p.logical_not(divides_by_zero), ZeroDivisionError, "0.0 cannot be raised to a negative power")
    is_ordinary = p.logical_not(p.logical_and(is_finite(x), is_finite(y)))
    if may_be_negative(a) and not _is_int(b) and (isinstance(b, Number) or b % 1):
        is_real = p.logical_or(p.less_equal(zero, x), p.equal(p.floor(y), y))
        message = "a fractional power of a negative number is complex; write `complex(x) ** y`"
        require_within_limits(p.logical_or(is_ordinary, is_real), ValueError, message)
    if isinstance(b, Number) or not 0 <= b <= 1:
        p.require(p.logical_or(is_ordinary, is_finite(result)), OverflowError, "Numerical result out of range")


def _on_complex_numbers(name: str, function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    x, y = align(a, b, dtype=complex128)
    if name == "truediv":
        p.require(p.not_equal(y, p.zeros(y.type)), ZeroDivisionError, "complex division by zero")
    result = value_of(function(wrap(x), b if name == "pow" and not isinstance(b, Number) else wrap(y)))
    if name == "pow" and (isinstance(b, Number) or b.imag or b.real < 0):
        real, imaginary = p.parts_of(y)
        is_plain = p.logical_and(p.less_equal(_float(0), real), p.equal(imaginary, _float(0)))
        message = "0.0 to a negative or complex power"
        p.require(p.logical_or(p.not_equal(x, p.zeros(x.type)), is_plain), ZeroDivisionError, message)
    return as_number(result, keeps_gradient=True)


def on_numbers(name: str, function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """Apply the operator `name`, which `function` applies to tensors, with the meaning that Python gives it."""
    dtype = result_type(a, b)
    if dtype.is_complex:
        return _on_complex_numbers(name, function, a, b)
    is_negative_power = name == "pow" and not isinstance(b, Number) and b < 0
    if dtype.is_float or name == "truediv" or is_negative_power:
        dtype = float64
    elif name not in ("and", "or", "xor"):
        dtype = int64
    if dtype is int64 and any(not isinstance(each, Number) and not -(2**63) <= each < 2**63 for each in (a, b)):
        raise NeedsRunTime("an int beyond 64 bits cannot meet one that is known only at run time")
    if dtype is int64 and any(isinstance(each, np.integer) and not isinstance(each, np.int64) for each in (a, b)):
        raise NeedsRunTime("NumPy's narrow integers wrap, and a run-time int does not")
    x, y = align(a, b, dtype=dtype)
    if name in ("truediv", "floordiv", "mod"):
        p.require(p.not_equal(y, p.zeros(y.type)), ZeroDivisionError, "division by zero")
    if name in ("lshift", "rshift") and dtype is int64:
        p.require(p.less_equal(p.zeros(y.type), y), ValueError, "negative shift count")
    is_multiplied = name == "pow" and not isinstance(b, Number) and b in range(5)
    result = value_of(function(wrap(x), b if is_multiplied else wrap(y)))
    if name == "pow" and dtype is float64:
        _check_float_power(a, b, x, y, result)
    bits = _result_bits(name, a, b) if dtype is int64 else _INT_BITS
    if bits > _INT_BITS:
        if name == "pow":
            require_within_limits(p.less_equal(p.zeros(y.type), y), ValueError, "this exponent cannot be negative")
        wide_x, wide_y = (p.cast(value, dtype=float64) for value in (x, y))
        if name == "lshift":
            estimate = p.multiply(wide_x, p.power(_float(2), p.minimum(wide_y, _float(_INT_BITS + 1))))
        else:
            estimate = value_of(function(wrap(wide_x), wrap(wide_y)))
        # Wrapping moves a result by a multiple of 2 ** 64, and rounding by far less.
        require_int64(p.less(p.absolute(p.subtract(estimate, p.cast(result, dtype=float64))), _float(2.0**62)))
    return as_number(result, bits=min(bits, _INT_BITS), keeps_gradient=True)


def compare_numbers(function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """Compare an int with a float exactly, as Python does, though float64 may not hold the int."""
    if result_type(a, b).is_complex:
        return as_number(value_of(function(*map(wrap, align(a, b, dtype=complex128)))))
    if _is_int(a) and _is_int(b):
        return as_number(value_of(function(a, b)))
    x, y = align(a, b, dtype=float64)
    result = value_of(function(wrap(x), wrap(y)))
    whole, other, rounded = (a, b, y) if _is_int(a) else (b, a, x)
    is_near_zero = not isinstance(other, Number) and abs(other) < 2**_FLOAT_BITS
    if _is_int(whole) and bits_of(whole) == _INT_BITS and not is_near_zero:
        exact, floor = wrap(operand_value(whole, int64)), wrap(p.cast(rounded, dtype=int64))
        tie = value_of(function(exact, floor) if whole is a else function(floor, exact))
        beyond = value_of(function(0, 1) if whole is a else function(1, 0))
        result = p.select(p.equal(x, y), p.select(p.less(rounded, _float(2.0**63)), tie, beyond), result)
    return as_number(result)


def _conjugate(number: Number) -> Any:
    return as_number(p.conjugate(value_of(number)), keeps_gradient=True)


def complex_attribute(number: Number, name: str) -> Any:
    """Return `real`, `imag` or the method `conjugate` of a complex number."""
    if name == "conjugate":
        return MethodType(_conjugate, number)
    return as_number((p.real_part if name == "real" else p.imaginary_part)(value_of(number)), keeps_gradient=True)


def negatable(number: Number) -> Value:
    """Return its value, checked not to be the one int whose opposite does not fit."""
    value = operand_value(number, number.dtype if number.dtype.is_inexact else int64)
    if value.dtype is int64 and number._bits == _INT_BITS:
        require_int64(p.not_equal(value, p.scalar(-(2**63), int64)))
    return value


def to_int(value: Value, rounding: p.Primitive | None = None) -> Any:
    """Convert a float of rank 0 to a Python int. Without `rounding`, it is truncated."""
    value = p.cast(value, dtype=float64)
    p.require(p.equal(value, value), ValueError, "cannot convert float NaN to integer")
    fits = p.less(p.absolute(value), _float(2.0**63))
    current.trace.limit_checks.add(fits)
    p.require(fits, OverflowError, "cannot convert ", value, " to a 64-bit integer")
    return as_number(p.cast(rounding(value) if rounding else value, dtype=int64))
