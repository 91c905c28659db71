"""This module defines Python's operators on tensors, and on numbers that are known only at run time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import DType, Value
from mscc.ir.dtypes import bool_, int8, int64
from mscc.ir.tree import leaves
from mscc.tensors.mutation import assign, updates_first
from mscc.tensors.numbers import compare_numbers, negatable, on_numbers, to_int
from mscc.tensors.parameter import Parameter
from mscc.tensors.precision import as_operator, call_operator, is_plain_call
from mscc.tensors.promotion import align, inexact_type, is_number, operand_value, promote_types, result_type
from mscc.tensors.shapes import broadcast_shapes, broadcast_to, require_equal
from mscc.tensors.tensor import Number, Tensor, add_method, as_number, as_tensor, value_of, wrap

Binary = Callable[[Any, Any], Any]
# Up to here, a power is a few multiplications, and as accurate as `pow`.
_MAX_MULTIPLIED_POWER = 4


def _numeric(primitive: p.Primitive, on_bools: p.Primitive | None = None) -> Binary:
    def apply(a: Any, b: Any) -> Tensor:
        if result_type(a, b) is not bool_:
            return wrap(primitive(*align(a, b)))
        if on_bools is None:
            raise TypeError(f"{primitive.name} is not defined for two bool tensors; cast one with astype")
        return wrap(on_bools(*align(a, b)))

    return apply


add = _numeric(p.add, p.logical_or)
subtract = _numeric(p.subtract)
_multiply = _numeric(p.multiply, p.logical_and)
floor_divide = _numeric(p.floor_divide)
remainder = _numeric(p.remainder)
maximum = _numeric(p.maximum, p.logical_or)
minimum = _numeric(p.minimum, p.logical_and)
bitwise_and = _numeric(p.bitwise_and, p.logical_and)
bitwise_or = _numeric(p.bitwise_or, p.logical_or)
bitwise_xor = _numeric(p.bitwise_xor, p.logical_xor)
shift_left = _numeric(p.shift_left)
shift_right = _numeric(p.shift_right)


def by_parts(bilinear: Binary, a: Any, b: Any) -> Tensor:
    """Apply a product to one real and one complex operand, as two real products. That is half the work."""
    dtype = result_type(a, b)
    is_first = _is_complex(a)
    other = wrap(operand_value(b if is_first else a, dtype.real))
    parts = map(wrap, p.parts_of(operand_value(a if is_first else b, dtype)))
    return wrap(p.make_complex(*(value_of(bilinear(x, other) if is_first else bilinear(other, x)) for x in parts)))


def _is_complex(operand: Any) -> bool:
    return (operand.dtype if isinstance(operand, Tensor) else result_type(operand)).is_complex


def multiply(a: Any, b: Any) -> Any:
    return by_parts(_multiply, a, b) if _is_complex(a) != _is_complex(b) else _multiply(a, b)


def divide(a: Any, b: Any) -> Tensor:
    if _is_complex(a) and not _is_complex(b):
        return by_parts(divide, a, b)
    return wrap(p.divide(*align(a, b, dtype=inexact_type(a, b))))


def _raise(base: Value, exponent: Any) -> Value | None:
    """Return `base ** exponent` without `pow`, for the exponents that allow it."""
    if not is_number(exponent) or isinstance(exponent, Number | complex | np.complexfloating):
        return None
    if base.dtype.is_inexact and exponent in (-0.5, -1, -2):
        positive = _raise(base, -exponent)
        return positive and p.divide(p.full(base.type, 1), positive)
    if base.dtype.is_inexact and exponent == 0.5:
        return p.sqrt(base)
    if exponent not in range(_MAX_MULTIPLIED_POWER + 1):
        return None
    result = p.full(base.type, 1) if exponent == 0 else base
    for _ in range(1, int(exponent)):
        result = p.multiply(result, base)
    return result


def power(a: Any, b: Any) -> Tensor:
    return wrap(_raise(operand_value(a, result_type(a, b)), b) or p.power(*align(a, b)))


def _comparison(primitive: p.Primitive, *, swapped: bool = False) -> Binary:
    def compare(a: Any, b: Any, dtype: DType) -> Value:
        values = align(a, b, dtype=int8 if dtype is bool_ and bool_ not in getattr(primitive, "dtypes", ()) else dtype)
        return primitive(*(values[::-1] if swapped else values))

    def apply(a: Any, b: Any) -> Tensor:
        dtype = result_type(a, b)
        outlier = next((each for each in (a, b) if dtype.is_integer and not _fits(each, dtype)), None)
        if outlier is None:
            return wrap(compare(a, b, dtype))
        # Wrapping the number to the tensor's width would change the answer.
        if isinstance(outlier, Number) and dtype.itemsize < 8:
            return wrap(compare(a, b, int64))
        wrapped = compare(a, b, dtype)
        side = -1 if isinstance(outlier, Number) or outlier < 0 else 1
        outside = p.broadcast_to(compare(*((side, 0) if outlier is a else (0, side)), int64), wrapped.shape)
        if not isinstance(outlier, Number):
            return wrap(outside)
        return wrap(p.select(p.broadcast_to(value_of(outlier < 0), wrapped.shape), outside, wrapped))

    return apply


def _fits(operand: Any, dtype: DType) -> bool:
    if isinstance(operand, Number):
        return dtype is int64 or operand.dtype is bool_
    limits = np.iinfo(dtype.numpy)
    return not is_number(operand) or bool(limits.min <= int(operand) <= limits.max)


equal = _comparison(p.equal)
not_equal = _comparison(p.not_equal)
less = _comparison(p.less)
less_equal = _comparison(p.less_equal)
greater = _comparison(p.less, swapped=True)
greater_equal = _comparison(p.less_equal, swapped=True)


def matmul(first: Any, second: Any) -> Tensor:
    """NumPy's `@`: a vector counts as one row or column, and the leading axes broadcast."""
    first, second = as_tensor(first), as_tensor(second)
    if first.dtype.is_complex != second.dtype.is_complex:
        return by_parts(matmul, first, second)
    dtype = promote_types(first.dtype, second.dtype)
    a, b = operand_value(first, dtype), operand_value(second, dtype)
    message = ("shapes ", a.shape, " and ", b.shape, " cannot be multiplied as matrices")
    require_equal(bool(a.rank and b.rank), True, *message)
    rows, cols, k = a.shape[-2:-1], b.shape[-1:] if b.rank > 1 else (), a.shape[-1]
    require_equal(k, b.shape[-2:][0], *message)
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    m, n = (*rows, 1)[0], (*cols, 1)[0]
    left = broadcast_to(p.reshape(a, shape=(*a.shape[:-2], m, k)), (*batch, m, k))
    right = broadcast_to(p.reshape(b, shape=(*b.shape[:-2], k, n)), (*batch, k, n))
    return wrap(p.reshape(p.matmul(left, right), shape=(*batch, *rows, *cols)))


_OPERATORS: dict[str, Binary] = {
    "add": add,
    "sub": subtract,
    "mul": multiply,
    "truediv": divide,
    "floordiv": floor_divide,
    "mod": remainder,
    "pow": power,
    "matmul": matmul,
    "and": bitwise_and,
    "or": bitwise_or,
    "xor": bitwise_xor,
    "lshift": shift_left,
    "rshift": shift_right,
}
_COMPARISONS = {"eq": equal, "ne": not_equal, "lt": less, "le": less_equal, "gt": greater, "ge": greater_equal}


def _holds_numbers(items: Any) -> bool:
    return all(is_number(leaf) or isinstance(leaf, Tensor | np.ndarray) for leaf in leaves(items))


def _operator(name: str, function: Binary, *, reflected: bool = False) -> Binary:
    def method(self: Tensor, other: Any) -> Any:
        is_sequence = isinstance(other, list | tuple) and not isinstance(self, Number) and _holds_numbers(other)
        if not (is_sequence or is_number(other) or isinstance(other, Tensor | np.ndarray)):
            return NotImplemented
        a, b = (other, self) if reflected else (self, other)
        if not (is_number(a) and is_number(b)):
            return function(a, b) if is_plain_call() else call_operator(function, (a, b), {}, name)
        return compare_numbers(function, a, b) if name in _COMPARISONS else on_numbers(name, function, a, b)

    return method


def _in_place(name: str, function: Binary) -> Binary:
    def method(self: Tensor, other: Any) -> Tensor:
        return assign(self, function(self, other))

    method.__name__ = f"i{name}"
    return updates_first(method)


def _unary(
    function: Callable[[Value], Value], *, negates: bool = False, inverts: bool = False
) -> Callable[[Tensor], Any]:
    def method(self: Tensor) -> Any:
        if isinstance(self, Number):
            value = negatable(self) if negates else operand_value(self, int64 if self.dtype is bool_ else self.dtype)
            return as_number(function(value), bits=min(self._bits + inverts, 63), keeps_gradient=True)
        return wrap(function(value_of(self)))

    return as_operator(method)


def _negate(x: Value) -> Value:
    # As a difference, it stays a polynomial when it is used as a size or an index.
    return p.subtract(p.zeros(x.type), x) if x.type == p.INDEX else p.negative(x)


def _absolute(x: Value) -> Value:
    if x.dtype.is_complex:
        return p.hypot(*p.parts_of(x))
    return x if x.dtype is bool_ else p.absolute(x)


flip_bits = _unary(lambda x: p.logical_not(x) if x.dtype is bool_ else p.bitwise_not(x), inverts=True)
_is_zero = _unary(lambda x: p.logical_not(p.cast(x, dtype=bool_)))


def _invert(self: Tensor) -> Any:
    """As in MindSpore, `~` negates a tensor's truth values. It flips the bits of Python's and NumPy's integers."""
    return flip_bits(self) if isinstance(self, Number) or self._is_array else _is_zero(self)


def _round(self: Tensor, digits: int | None = None) -> Any:
    value = value_of(self)
    if value.dtype.is_complex:
        if isinstance(self, Number):
            raise TypeError("type complex doesn't define __round__ method")
        return wrap(p.make_complex(*(value_of(_round(wrap(part), digits)) for part in p.parts_of(value))))
    if digits and isinstance(self, Number):
        return round(self._only_element(), digits)  # Python rounds the exact decimal expansion.
    if value.dtype.is_float:
        scale = p.full(value.type, 10.0 ** (digits or 0))
        value = p.divide(p.round_even(p.multiply(value, scale)), scale)
    if not isinstance(self, Number):
        return wrap(value)
    if value.dtype.is_float:
        return to_int(value) if digits is None else as_number(value)
    return as_number(p.cast(value, dtype=int64), bits=self._bits)


for _name, _function in _OPERATORS.items():
    add_method(f"__{_name}__", _operator(_name, _function))
    add_method(f"__r{_name}__", _operator(_name, _function, reflected=True))
    # On a plain tensor, `x += y` only rebinds the name, as in MindSpore's eager mode.
    setattr(Parameter, f"__i{_name}__", _in_place(_name, _function))
for _name, _function in _COMPARISONS.items():
    add_method(f"__{_name}__", _operator(_name, _function))
add_method("__neg__", _unary(_negate, negates=True))
add_method("__pos__", _unary(lambda x: x))
add_method("__abs__", _unary(_absolute, negates=True))
add_method("__invert__", _invert)
add_method("__round__", as_operator(_round))
add_method("__divmod__", lambda self, other: (self // other, self % other))
add_method("__rdivmod__", lambda self, other: (other // self, other % self))
