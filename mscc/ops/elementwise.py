"""Arithmetic, comparisons and functions of each element."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from mscc import primitives as p
from mscc.frontend import arithmetic
from mscc.frontend.promotion import align, float_type, operand_value, result_type
from mscc.frontend.shapes import broadcast_all
from mscc.frontend.tensor import Tensor, as_dtype, as_tensor, wrap
from mscc.ir.dtypes import bool_, float64, uint8, uint64
from mscc.ops.operands import check_choice, floats, read, read_float
from mscc.ops.registry import operator, operator_class, tensor_method

Unary = Callable[[Any], Tensor]
Binary = Callable[[Any, Any], Tensor]


def _unary(name: str, primitive: str, doc: str, function: Unary, *aliases: str) -> Unary:
    def apply(input: Any) -> Tensor:
        return function(input)

    apply.__name__, apply.__doc__ = name, doc
    return operator(primitive, aliases=aliases, method=True, inplace=True)(apply)


def _binary(name: str, primitive: str, doc: str, function: Binary, *aliases: str) -> Binary:
    def apply(input: Any, other: Any) -> Tensor:
        return function(input, other)

    apply.__name__, apply.__doc__ = name, doc
    return operator(primitive, aliases=aliases, method=True, inplace=True)(apply)


def _of_floats(primitive: p.Primitive) -> Unary:
    return lambda x: wrap(primitive(read_float(x)))


def _rounding(primitive: p.Primitive) -> Unary:
    return lambda x: wrap(primitive(value) if (value := read(x)).dtype.is_float else value)


def _logical(primitive: p.Primitive) -> Binary:
    return lambda a, b: wrap(primitive(*align(a, b, dtype=bool_)))


sqrt = _unary("sqrt", "Sqrt", "The square root.", _of_floats(p.sqrt))
exp = _unary("exp", "Exp", "e to the power of each element.", _of_floats(p.exp))
expm1 = _unary("expm1", "Expm1", "`exp(x) - 1`, accurate near zero.", _of_floats(p.expm1))
log = _unary("log", "Log", "The natural logarithm.", _of_floats(p.log))
log1p = _unary("log1p", "Log1p", "`log(1 + x)`, accurate near zero.", _of_floats(p.log1p))
tanh = _unary("tanh", "Tanh", "The hyperbolic tangent.", _of_floats(p.tanh))
sigmoid = _unary("sigmoid", "Sigmoid", "`1 / (1 + exp(-x))`.", _of_floats(p.sigmoid))
erf = _unary("erf", "Erf", "The error function.", _of_floats(p.erf))
erfc = _unary("erfc", "Erfc", "`1 - erf(x)`, accurate for large x.", _of_floats(p.erfc))
_unary("sin", "Sin", "The sine.", _of_floats(p.sin))
cos = _unary("cos", "Cos", "The cosine.", _of_floats(p.cos))
_unary("tan", "Tan", "The tangent.", _of_floats(p.tan))
_unary("asin", "Asin", "The inverse sine.", _of_floats(p.asin), "arcsin")
_unary("acos", "ACos", "The inverse cosine.", _of_floats(p.acos), "arccos")
_unary("atan", "Atan", "The inverse tangent.", _of_floats(p.atan), "arctan")
_unary("sinh", "Sinh", "The hyperbolic sine.", _of_floats(p.sinh))
_unary("cosh", "Cosh", "The hyperbolic cosine.", _of_floats(p.cosh))
_unary("atanh", "Atanh", "The inverse of tanh.", lambda x: (log1p(x) - log1p(-floats(x))) * 0.5, "arctanh")
_unary("log2", "", "The logarithm to base 2.", lambda x: log(x) / math.log(2))
_unary("log10", "", "The logarithm to base 10.", lambda x: log(x) / math.log(10))
_unary("exp2", "", "2 to the power of each element.", lambda x: 2.0 ** floats(x))
rsqrt = _unary("rsqrt", "Rsqrt", "`1 / sqrt(x)`.", lambda x: 1 / sqrt(x))
_unary("reciprocal", "Reciprocal Inv", "`1 / x`.", lambda x: 1 / floats(x), "inv")
square = _unary("square", "Square", "`x * x`.", lambda x: arithmetic.power(x, 2))
_unary("neg", "Neg", "`-x`.", lambda x: -as_tensor(x), "negative")
_unary("abs", "Abs", "The absolute value.", lambda x: abs(as_tensor(x)), "absolute")
_unary("sign", "Sign", "-1, 0 or 1.", lambda x: wrap(p.sign(read(x))))
floor = _unary("floor", "Floor", "Rounds down.", _rounding(p.floor))
_unary("ceil", "Ceil", "Rounds up.", _rounding(p.ceil))
trunc = _unary("trunc", "Trunc", "Rounds toward zero.", _rounding(p.trunc))
_unary("frac", "", "What `trunc` drops.", lambda x: x - trunc(x))
isnan = _unary("isnan", "IsNan", "Whether each element is NaN.", lambda x: arithmetic.not_equal(x, x))
isinf = _unary(
    "isinf", "IsInf", "Whether each element is infinite.", lambda x: arithmetic.equal(abs(floats(x)), math.inf)
)
isfinite = _unary("isfinite", "IsFinite", "Neither infinite nor NaN.", lambda x: abs(floats(x)) < math.inf)
_unary("logical_not", "LogicalNot", "Whether each element is zero.", lambda x: ~wrap(operand_value(x, bool_)))
_unary("bitwise_not", "Invert", "Flips every bit.", lambda x: ~as_tensor(x), "invert")

_binary("mul", "Mul", "`input * other`.", arithmetic.multiply, "multiply")
_binary("true_divide", "", "`input / other`, always as floats.", arithmetic.divide)
_binary("floor_divide", "FloorDiv", "`input // other`.", arithmetic.floor_divide, "floor_div")
_binary("remainder", "FloorMod", "`input % other`, with the divisor's sign.", arithmetic.remainder, "floor_mod")
_binary("fmod", "Mod", "The remainder with the dividend's sign.", lambda a, b: wrap(p.fmod(*align(a, b))))
maximum = _binary("maximum", "Maximum", "The larger of each pair, or NaN if either is.", arithmetic.maximum)
minimum = _binary("minimum", "Minimum", "The smaller of each pair, or NaN if either is.", arithmetic.minimum)
equal = _binary("equal", "Equal", "`input == other`.", arithmetic.equal, "eq")
not_equal = _binary("not_equal", "NotEqual", "`input != other`.", arithmetic.not_equal, "ne")
_binary("less", "Less", "`input < other`.", arithmetic.less, "lt")
_binary("less_equal", "LessEqual", "`input <= other`.", arithmetic.less_equal, "le")
_binary("greater", "Greater", "`input > other`.", arithmetic.greater, "gt")
_binary("greater_equal", "GreaterEqual", "`input >= other`.", arithmetic.greater_equal, "ge")
_binary("logical_and", "LogicalAnd", "Whether both are nonzero.", _logical(p.logical_and))
_binary("logical_or", "LogicalOr", "Whether either is nonzero.", _logical(p.logical_or))
_binary("logical_xor", "LogicalXor", "Whether just one is nonzero.", _logical(p.logical_xor))
_binary("bitwise_and", "BitwiseAnd", "`input & other`.", arithmetic.bitwise_and)
_binary("bitwise_or", "BitwiseOr", "`input | other`.", arithmetic.bitwise_or)
_binary("bitwise_xor", "BitwiseXor", "`input ^ other`.", arithmetic.bitwise_xor)
_binary("bitwise_left_shift", "", "`input << other`.", arithmetic.shift_left)
_binary("bitwise_right_shift", "", "`input >> other`.", arithmetic.shift_right)


@operator("Add TensorAdd", method=True, inplace=True)
def add(input: Any, other: Any, *, alpha: Any = None) -> Tensor:
    """`input + alpha * other`."""
    return as_tensor(arithmetic.add(input, other if alpha is None else alpha * other))


@operator("Sub", aliases=["subtract"], method=True, inplace=True)
def sub(input: Any, other: Any, *, alpha: Any = None) -> Tensor:
    """`input - alpha * other`."""
    return as_tensor(arithmetic.subtract(input, other if alpha is None else alpha * other))


@operator(aliases=["divide"], method=True, inplace=True)
def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    """The quotient: as floats, or rounded by "floor" or "trunc"."""
    check_choice("rounding_mode", rounding_mode, None, "floor", "trunc")
    if rounding_mode == "floor":
        return as_tensor(arithmetic.floor_divide(input, other))
    return trunc(real_div(input, other)) if rounding_mode else arithmetic.divide(input, other)


@operator_class("Div")
def _div(x: Any, y: Any) -> Tensor:
    """`x / y`."""
    return arithmetic.divide(x, y)


@operator_class("RealDiv")
def real_div(x: Any, y: Any) -> Tensor:
    """The quotient in the operands' dtype: that of integers is rounded toward zero."""
    return wrap(p.trunc_divide(*align(x, y))) if result_type(x, y).is_integer else arithmetic.divide(x, y)


@operator("Pow", method=True, inplace=True)
def pow_(input: Any, exponent: Any) -> Tensor:
    """`input ** exponent`."""
    return arithmetic.power(input, exponent)


@operator("Atan2", aliases=["arctan2"], method=True)
def atan2(input: Any, other: Any) -> Tensor:
    """The angle of the point whose y is `input` and whose x is `other`."""
    return wrap(p.atan2(*align(input, other, dtype=float_type(input, other))))


@operator("Round", method=True, inplace=True)
def round_(input: Any, decimals: int = 0) -> Tensor:
    """Rounds to so many decimals, with halves to even."""
    return as_tensor(round(as_tensor(input), decimals))


@operator("Select", aliases=["select"])
def where(condition: Any, input: Any, other: Any) -> Tensor:
    """`input` where the condition holds, and `other` elsewhere."""
    mask, dtype = read(condition), result_type(input, other)
    if mask.dtype is not bool_:
        raise TypeError(f"a condition holds bools, not {mask.dtype.name}")
    return wrap(p.select(*broadcast_all([mask, operand_value(input, dtype), operand_value(other, dtype)])))


@tensor_method("where")
def _where(input: Tensor, condition: Any, other: Any) -> Tensor:
    """This tensor where the condition holds, and `other` elsewhere."""
    return where(condition, input, other)


@operator("MaskedFill", method=True, inplace=True)
def masked_fill(input: Any, mask: Any, value: Any) -> Tensor:
    """`value` where the mask holds, and `input` elsewhere."""
    return where(mask, wrap(operand_value(value, as_tensor(input).dtype)), input)


@operator(aliases=["clip", "clip_by_value"], method=True, inplace=True)
def clamp(input: Any, min: Any = None, max: Any = None) -> Tensor:
    """Limits each element to [min, max]. An element on a bound keeps its whole gradient."""
    if min is None and max is None:
        raise ValueError("give min, or max, or both")
    result = as_tensor(input)
    if min is not None:
        result = where(result < min, min, result)
    return result if max is None else where(result > max, max, result)


@operator("Lerp", method=True)
def lerp(input: Any, end: Any, weight: Any) -> Tensor:
    """`input + weight * (end - input)`."""
    return add(input, sub(end, input) * weight)


@operator(method=True)
def isclose(input: Any, other: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """Whether `|input - other| <= atol + rtol * |other|`."""
    a, b = floats(input), floats(other)
    close = equal(a, b) | (isfinite(b) & (abs(a - b) <= atol + rtol * abs(b)))
    return close | (isnan(a) & isnan(b)) if equal_nan else close


@operator("BesselI0", aliases=["i0"], method=True)
def bessel_i0(input: Any) -> Tensor:
    """The modified Bessel function of the first kind and order 0."""
    x = abs(cast(input, float64))
    is_small = x < 20
    # Each series sees only arguments that suit it, or the other's overflow would reach the gradient.
    quarter_square, large = square(where(is_small, x, 0)) * 0.25, where(is_small, 20, x)
    series = asymptotic = cast(1, float64)
    for k in range(36, 0, -1):
        series = 1 + series * quarter_square * (1 / k**2)
    for k in range(20, 0, -1):
        asymptotic = 1 + asymptotic * (1 / large) * ((2 * k - 1) ** 2 / (8 * k))
    tail = where(isinf(large), math.inf, asymptotic * exp(large) * rsqrt(2 * math.pi * large))
    return cast(where(is_small, series, tail), float_type(input))


@operator("PopulationCount")
def population_count(input: Any) -> Tensor:
    """The number of set bits in each integer, as uint8."""
    x = as_tensor(input)
    if not x.dtype.is_integer:
        raise TypeError(f"only integers have their bits counted, not {x.dtype.name}")
    bits = cast(x, uint64) & (2 ** (8 * x.itemsize) - 1)
    # Adds neighbouring fields of 1, 2, 4, ... bits.
    for width in (1, 2, 4, 8, 16, 32):
        mask = (2**64 - 1) // (2**width + 1)
        bits = (bits & mask) + (arithmetic.shift_right(bits, width) & mask)
    return cast(bits, uint8)


@operator("Cast")
def cast(input: Any, dtype: Any) -> Tensor:
    """Converts to `dtype`. A float becomes an integer by rounding toward zero."""
    return wrap(operand_value(input, as_dtype(dtype)))


@tensor_method("astype", "to")
def _astype(input: Tensor, dtype: Any, copy: bool = True) -> Tensor:
    """Converts to `dtype`."""
    return input if not copy and input.dtype is as_dtype(dtype) else cast(input, dtype)


@tensor_method("type_as")
def _type_as(input: Tensor, other: Tensor) -> Tensor:
    """Converts to the dtype of `other`."""
    return cast(input, other.dtype)


def _conversion(name: str, dtype: str) -> None:
    tensor_method(name)(lambda input: cast(input, dtype))


for _name, _dtype in {
    "bool": "bool",
    "int": "int32",
    "long": "int64",
    "half": "float16",
    "float": "float32",
    "double": "float64",
}.items():
    _conversion(_name, _dtype)
