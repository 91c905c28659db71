"""Arithmetic, comparisons and functions of each element."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import DType, Value
from mscc.ir.dtypes import bool_, float32
from mscc.ops.operands import check_choice, floats, inexact, read, read_mask
from mscc.ops.registry import operator, operator_class, tensor_method
from mscc.primitives.term import Term
from mscc.tensors import arithmetic
from mscc.tensors.precision import keeps_weights
from mscc.tensors.promotion import align, float_type, inexact_type, is_number, operand_value, result_type
from mscc.tensors.shapes import broadcast_all
from mscc.tensors.tensor import Tensor, as_dtype, as_tensor, converted, holds_tensors, wrap

Unary = Callable[[Any], Tensor]
Binary = Callable[[Any, Any], Tensor]


def unary(name: str, primitive: str, doc: str, function: Unary, *aliases: str) -> Unary:
    """Offers a function of one tensor as a function, a class and a method."""

    def apply(input: Any) -> Tensor:
        return function(input)

    apply.__name__, apply.__doc__ = name, doc
    return operator(primitive, aliases=aliases, method=True, inplace=True)(apply)


def binary(name: str, primitive: str, doc: str, function: Binary, *aliases: str) -> Binary:
    """Offers a function of two tensors as a function, a class and a method."""

    def apply(input: Any, other: Any) -> Tensor:
        return function(input, other)

    apply.__name__, apply.__doc__ = name, doc
    return operator(primitive, aliases=aliases, method=True, inplace=True)(apply)


def _of_floats(primitive: p.Primitive) -> Unary:
    return lambda x: wrap(primitive(operand_value(x, inexact_type(x))))


def _rounding(primitive: p.Primitive) -> Unary:
    return lambda x: wrap(primitive(value) if (value := read(x)).dtype.is_inexact else value)


def _sign(input: Any) -> Tensor:
    x = read(input)
    if x.dtype.is_complex:
        size = abs(wrap(x))
        return arithmetic.divide(wrap(x), where(size == 0, math.inf, size))
    return wrap(x if x.dtype is bool_ else p.sign(x))


def _of_parts(test: Unary, combine: Binary) -> Unary:
    def apply(input: Any) -> Tensor:
        x = read(input)
        return combine(*(test(wrap(part)) for part in p.parts_of(x))) if x.dtype.is_complex else test(floats(input))

    return apply


def _logical(primitive: p.Primitive) -> Binary:
    return lambda a, b: wrap(primitive(*align(a, b, dtype=bool_)))


sqrt = unary("sqrt", "Sqrt", "Returns the square root.", _of_floats(p.sqrt))
exp = unary("exp", "Exp", "Returns e to the power of each element.", _of_floats(p.exp))
expm1 = unary("expm1", "Expm1", "Returns `exp(x) - 1`, accurate near zero.", _of_floats(p.expm1))
log = unary("log", "Log", "Returns the natural logarithm.", _of_floats(p.log))
log1p = unary("log1p", "Log1p", "Returns `log(1 + x)`, accurate near zero.", _of_floats(p.log1p))
tanh = unary("tanh", "Tanh", "Returns the hyperbolic tangent.", _of_floats(p.tanh))
sigmoid = unary("sigmoid", "Sigmoid", "Returns `1 / (1 + exp(-x))`.", _of_floats(p.sigmoid))
erf = unary("erf", "Erf", "Returns the error function.", _of_floats(p.erf))
erfc = unary("erfc", "Erfc", "Returns `1 - erf(x)`, accurate for large x.", _of_floats(p.erfc))
sin = unary("sin", "Sin", "Returns the sine.", _of_floats(p.sin))
cos = unary("cos", "Cos", "Returns the cosine.", _of_floats(p.cos))
unary("tan", "Tan", "Returns the tangent.", _of_floats(p.tan))
unary("asin", "Asin", "Returns the inverse sine.", _of_floats(p.asin), "arcsin")
unary("acos", "ACos", "Returns the inverse cosine.", _of_floats(p.acos), "arccos")
unary("atan", "Atan", "Returns the inverse tangent.", _of_floats(p.atan), "arctan")
unary("sinh", "Sinh", "Returns the hyperbolic sine.", _of_floats(p.sinh))
unary("cosh", "Cosh", "Returns the hyperbolic cosine.", _of_floats(p.cosh))
unary("asinh", "Asinh", "Returns the inverse of sinh.", _of_floats(p.asinh), "arcsinh")
unary("acosh", "Acosh", "Returns the inverse of cosh.", _of_floats(p.acosh), "arccosh")
unary("atanh", "Atanh", "Returns the inverse of tanh.", _of_floats(p.atanh), "arctanh")
unary("log2", "", "Returns the logarithm to base 2.", _of_floats(p.log2))
unary("log10", "", "Returns the logarithm to base 10.", _of_floats(p.log10))
unary("exp2", "", "Returns 2 to the power of each element.", _of_floats(p.exp2))
erfinv = unary("erfinv", "Erfinv", "Returns the inverse of the error function.", _of_floats(p.erfinv))
lgamma = unary("lgamma", "Lgamma", "Returns the logarithm of the gamma function's magnitude.", _of_floats(p.lgamma))
digamma = unary("digamma", "Digamma", "Returns the derivative of `lgamma`.", _of_floats(p.digamma))
rsqrt = unary("rsqrt", "Rsqrt", "Returns `1 / sqrt(x)`.", lambda x: 1 / sqrt(x))
unary("reciprocal", "Reciprocal Inv", "Returns `1 / x`.", lambda x: arithmetic.divide(1, as_tensor(x)), "inv")
square = unary("square", "Square", "Returns `x * x`.", lambda x: arithmetic.power(x, 2))
unary("neg", "Neg", "Returns `-x`.", lambda x: -as_tensor(x), "negative")
unary("abs", "Abs", "Returns the absolute value.", lambda x: abs(as_tensor(x)), "absolute")
unary("sign", "Sign", "Returns -1, 0 or 1, or the direction of a complex number.", _sign, "sgn")
floor = unary("floor", "Floor", "Rounds down.", _rounding(p.floor))
unary("ceil", "Ceil", "Rounds up.", _rounding(p.ceil))
trunc = unary("trunc", "Trunc", "Rounds toward zero.", _rounding(p.trunc), "fix")
unary("rint", "Rint", "Rounds to the nearest integer, with halves to even.", _rounding(p.round_even))
unary("frac", "", "Returns what `trunc` drops.", lambda x: x - trunc(x))
isnan = unary("isnan", "IsNan", "Returns whether each element is NaN.", lambda x: arithmetic.not_equal(x, x))
isinf = unary(
    "isinf",
    "IsInf",
    "Returns whether each element is infinite.",
    _of_parts(lambda x: abs(x) == math.inf, arithmetic.bitwise_or),
)
isfinite = unary(
    "isfinite",
    "IsFinite",
    "Returns whether each element is finite.",
    _of_parts(lambda x: abs(x) < math.inf, arithmetic.bitwise_and),
)
unary("logical_not", "LogicalNot", "Returns whether each element is zero.", lambda x: ~wrap(operand_value(x, bool_)))
unary("bitwise_not", "Invert", "Flips every bit.", lambda x: arithmetic.flip_bits(as_tensor(x)), "invert")

mul = binary("mul", "Mul", "Returns `input * other`.", arithmetic.multiply, "multiply")
binary("true_divide", "", "Returns `input / other`, always as floats.", arithmetic.divide)
binary("floor_divide", "FloorDiv", "Returns `input // other`.", arithmetic.floor_divide, "floor_div", "floordiv")
binary(
    "remainder",
    "FloorMod",
    "Returns `input % other`, with the divisor's sign.",
    arithmetic.remainder,
    "floor_mod",
    "floormod",
)
binary(
    "fmod",
    "Mod TruncateMod",
    "Returns the remainder with the dividend's sign.",
    lambda a, b: wrap(p.fmod(*align(a, b))),
    "truncate_mod",
)
maximum = binary("maximum", "Maximum", "Returns the larger of each pair, or NaN if either is.", arithmetic.maximum)
minimum = binary("minimum", "Minimum", "Returns the smaller of each pair, or NaN if either is.", arithmetic.minimum)
equal = binary("equal", "Equal", "Returns `input == other`.", arithmetic.equal, "eq")
not_equal = binary("not_equal", "NotEqual", "Returns `input != other`.", arithmetic.not_equal, "ne")
binary("less", "Less", "Returns `input < other`.", arithmetic.less, "lt")
binary("less_equal", "LessEqual", "Returns `input <= other`.", arithmetic.less_equal, "le")
binary("greater", "Greater", "Returns `input > other`.", arithmetic.greater, "gt")
binary("greater_equal", "GreaterEqual", "Returns `input >= other`.", arithmetic.greater_equal, "ge")
binary("logical_and", "LogicalAnd", "Returns whether both are nonzero.", _logical(p.logical_and))
binary("logical_or", "LogicalOr", "Returns whether either is nonzero.", _logical(p.logical_or))
binary("logical_xor", "LogicalXor", "Returns whether just one is nonzero.", _logical(p.logical_xor))
binary("bitwise_and", "BitwiseAnd", "Returns `input & other`.", arithmetic.bitwise_and)
binary("bitwise_or", "BitwiseOr", "Returns `input | other`.", arithmetic.bitwise_or)
binary("bitwise_xor", "BitwiseXor", "Returns `input ^ other`.", arithmetic.bitwise_xor)
binary("bitwise_left_shift", "LeftShift", "Returns `input << other`.", arithmetic.shift_left)
binary("bitwise_right_shift", "RightShift", "Returns `input >> other`.", arithmetic.shift_right)


@operator("Add TensorAdd", method=True, inplace=True)
def add(input: Any, other: Any, *, alpha: Any = None) -> Tensor:
    """Returns `input + alpha * other`."""
    return as_tensor(arithmetic.add(input, other if alpha is None else other * alpha))


@operator("Sub", aliases=["subtract"], method=True, inplace=True)
def sub(input: Any, other: Any, *, alpha: Any = None) -> Tensor:
    """Returns `input - alpha * other`."""
    return as_tensor(arithmetic.subtract(input, other if alpha is None else other * alpha))


@operator(aliases=["divide"], method=True, inplace=True)
def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    """Returns the quotient: as floats, or rounded by "floor" or "trunc"."""
    check_choice("rounding_mode", rounding_mode, None, "floor", "trunc")
    if rounding_mode == "floor":
        return as_tensor(arithmetic.floor_divide(input, other))
    return trunc(real_div(input, other)) if rounding_mode else arithmetic.divide(input, other)


@operator_class("Div")
def _div(x: Any, y: Any) -> Tensor:
    """Returns `x / y`."""
    return arithmetic.divide(x, y)


@operator_class("RealDiv")
def real_div(x: Any, y: Any) -> Tensor:
    """Returns the quotient in the operands' dtype: that of integers is rounded toward zero."""
    return wrap(p.trunc_divide(*align(x, y))) if result_type(x, y).is_integer else arithmetic.divide(x, y)


@operator("Pow", method=True, inplace=True)
def pow_(input: Any, exponent: Any) -> Tensor:
    """Returns `input ** exponent`."""
    return arithmetic.power(input, exponent)


@operator("Atan2", aliases=["arctan2"], method=True)
def atan2(input: Any, other: Any) -> Tensor:
    """Returns the angle of the point whose y is `input` and whose x is `other`."""
    return wrap(p.atan2(*align(input, other, dtype=float_type(input, other))))


@operator("Round", method=True, inplace=True)
def round_(input: Any, decimals: int = 0) -> Tensor:
    """Rounds to so many decimals, with halves to even."""
    return as_tensor(round(as_tensor(input), decimals))


@operator("Select", aliases=["select"])
def where(condition: Any, input: Any, other: Any) -> Tensor:
    """Returns `input` where the condition holds, and `other` elsewhere."""
    mask, dtype = read_mask(condition), result_type(input, other)
    return wrap(p.select(*broadcast_all([mask, operand_value(input, dtype), operand_value(other, dtype)])))


@tensor_method("where")
def _where(input: Tensor, condition: Any, other: Any) -> Tensor:
    """Returns this tensor where the condition holds, and `other` elsewhere."""
    return where(condition, input, other)


@operator("MaskedFill", method=True, inplace=True)
def masked_fill(input: Any, mask: Any, value: Any) -> Tensor:
    """Returns `value` where the mask holds, and `input` elsewhere."""
    return where(mask, wrap(operand_value(value, as_tensor(input).dtype)), input)


@operator(aliases=["clip"], method=True, inplace=True)
def clamp(input: Any, min: Any = None, max: Any = None) -> Tensor:
    """Limits each element to [min, max]. An element on a bound keeps its whole gradient."""
    if min is None and max is None:
        raise ValueError("give min, or max, or both")
    if isinstance(input, list | tuple) and holds_tensors(input):
        return type(input)(clamp(each, min, max) for each in input)  # type: ignore[return-value]
    result = as_tensor(input)
    if min is not None:
        result = where(result < min, min, result)
    return result if max is None else where(result > max, max, result)


@operator()
def clip_by_value(input: Any, clip_value_min: Any = None, clip_value_max: Any = None) -> Tensor:
    """Limits a tensor, or each in a sequence, and keeps its dtype. An element on a bound has half its gradient."""
    if clip_value_min is None and clip_value_max is None:
        raise ValueError("give clip_value_min, or clip_value_max, or both")
    if isinstance(input, list | tuple) and holds_tensors(input):
        clipped = (clip_by_value(each, clip_value_min, clip_value_max) for each in input)
        return type(input)(clipped)  # type: ignore[return-value]
    return cast(between(input, clip_value_min, clip_value_max), as_tensor(input).dtype)


def between(input: Any, low: Any, high: Any) -> Tensor:
    """Returns `minimum(maximum(input, low), high)`. Either bound may be None."""
    result = as_tensor(input if low is None else arithmetic.maximum(input, low))
    return result if high is None else as_tensor(arithmetic.minimum(result, high))


@operator("Lerp LerpScalar", method=True, inplace=True)
def lerp(input: Any, end: Any, weight: Any) -> Tensor:
    """Returns `input + weight * (end - input)`."""
    return add(input, sub(end, input) * weight)


@operator("IsClose", init=["rtol", "atol", "equal_nan"], method=True)
def isclose(input: Any, other: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """Returns whether `|input - other| <= atol + rtol * |other|`."""
    a, b = inexact(input), inexact(other)
    close = equal(a, b) | (isfinite(b) & (abs(a - b) <= atol + rtol * abs(b)))
    return close | (isnan(a) & isnan(b)) if equal_nan else close


def log_of_exp_sum(a: Value, b: Value) -> Value:
    """Returns `log(exp(a) + exp(b))` without overflow."""
    first, second = Term(a), Term(b)
    is_first = first > second
    high, low = is_first.choose(first, second), is_first.choose(second, first)
    # Of two equal infinities, the difference would be NaN.
    is_settled = Term(p.logical_or(low.equals(-math.inf).value, high.equals(math.inf).value))
    gap = is_settled.choose(-math.inf, low - high)
    return (high + Term(p.not_equal(low.value, low.value)).choose(low, gap).apply(p.exp).apply(p.log1p)).value


def finite_range(dtype: DType) -> tuple[Any, Any]:
    """Returns the lowest and the highest finite number of a dtype."""
    if dtype.is_float:
        # NumPy's `finfo` knows only NumPy's own floats.
        bits = np.array(math.inf, dtype.numpy).view(f"u{dtype.itemsize}")
        largest = float(np.array(bits - 1, bits.dtype).view(dtype.numpy))
        return -largest, largest
    return (False, True) if dtype.is_bool else (int(np.iinfo(dtype.numpy).min), int(np.iinfo(dtype.numpy).max))


def cast(input: Any, dtype: Any) -> Tensor:
    """Returns a new tensor of this dtype."""
    return wrap(operand_value(input, as_dtype(dtype)))


@operator("Cast")
@keeps_weights
def cast_(input: Any, dtype: Any) -> Tensor:
    """Converts to `dtype`, rounding a float toward zero for an integer. A tensor that has it is returned itself."""
    is_ready = (
        isinstance(input, Tensor) and not (is_number(input) or input._is_array) and input.dtype is as_dtype(dtype)
    )
    return input if is_ready else _converted(input, dtype)


def _converted(input: Any, dtype: Any) -> Tensor:
    """Casts at the user's request. A real dtype then takes the real part of a complex number."""
    return wrap(converted(read(input), as_dtype(dtype))) if result_type(input).is_complex else cast(input, dtype)


@tensor_method("astype")
@keeps_weights
def _astype(input: Tensor, dtype: Any, copy: bool = True) -> Tensor:
    """Returns a copy in `dtype`. Without `copy`, a tensor that has that dtype is returned itself."""
    return (_converted if copy else cast_)(input, dtype)


@tensor_method("type")
@keeps_weights
def _type(input: Tensor, dtype: Any = None) -> Any:
    """Converts to `dtype`; without one, gives the name of its own."""
    return str(input.dtype) if dtype is None else cast_(input, dtype)


@tensor_method("to")
@keeps_weights
def _to(input: Tensor, dtype: Any = None, non_blocking: bool = False, copy: bool = False) -> Tensor:
    """Converts to a dtype, or to that of another tensor. Without `copy`, a tensor that has it is returned itself."""
    wanted = input.dtype if dtype is None else dtype.dtype if isinstance(dtype, Tensor) else dtype
    return (_converted if copy else cast_)(input, wanted)


@operator(method=True)
@keeps_weights
def type_as(input: Tensor, other: Tensor) -> Tensor:
    """Converts to the dtype of `other`."""
    return cast_(input, as_tensor(other).dtype)


def _conversion(name: str, dtype: str) -> None:
    @keeps_weights
    def convert(input: Any) -> Tensor:
        return cast_(input, dtype)

    convert.__doc__ = f"Converts to {dtype}."
    tensor_method(name)(convert)


for _name, _dtype in {
    "bool": "bool",
    "byte": "uint8",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "half": "float16",
    "bfloat16": "bfloat16",
    "float": "float32",
    "double": "float64",
    "cfloat": "complex64",
    "cdouble": "complex128",
}.items():
    _conversion(_name, _dtype)


def at_least_float32(input: Any) -> Tensor:
    """Returns the operand as floats of at least 32 bits, in which sums of squares do not overflow."""
    x = floats(input)
    return cast(x, float32) if x.itemsize < 4 else x
