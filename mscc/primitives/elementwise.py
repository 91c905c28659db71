"""Defines the elementwise operations. Operands have one shape: broadcasts and casts are explicit."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import DType, Op, TensorType, Value
from mscc.ir.dims import ANY_INTEGER, Range
from mscc.ir.dtypes import (
    ALL,
    BOOLS,
    COMPLEX,
    FLOATS,
    INTEGERS,
    NUMBERS,
    Array,
    bool_,
    float32,
    float64,
    is_bfloat16,
    uint32,
    uint64,
)
from mscc.primitives import complex_formulas, numerics
from mscc.primitives.base import Derivatives, Primitive
from mscc.primitives.composed import evaluate_expansion
from mscc.primitives.index_maps import IndexMap
from mscc.primitives.sizes import range_after
from mscc.primitives.term import Term

# A rule scales a derivative `g` by one partial derivative: (g, *operands, out) -> Term. The Jacobian is diagonal,
# so the same rule serves forward and reverse mode.
Partial = Callable[..., Term]
# These are the costs of one element, in additions.
ARITHMETIC, DIVISION, FUNCTION = 1, 5, 10


class Elementwise(Primitive):
    """Maps each element. In generated code, the overloaded function `mscc::<name>` serves scalars and vectors."""

    takes_any_layout = True

    def __init__(
        self,
        name: str,
        dtypes: Sequence[DType],
        numpy: Callable[..., Any],
        *partials: Partial | None,
        result: DType | None = None,
        neutral: int | None = None,
        cost: int = ARITHMETIC,
        family: str = "",
        header: str = "",
    ) -> None:
        super().__init__(name)
        self.dtypes = (*dtypes, *COMPLEX) if name in complex_formulas.FORMULAS else dtypes
        self.numpy = numpy
        self.partials = partials
        self.result = result
        # As the second operand, it changes no value: NaN, infinities and -0 included.
        self.neutral = neutral
        self.cost = cost
        # The functions of one family do most of their work once for an argument, if they are computed together.
        self.family = family or name
        # Generated code includes this, where the function is not in `math/elementwise.h`.
        self.header = header

    def infer(self, *types: TensorType, **attrs: Any) -> TensorType:
        first = types[0]
        if any(other != first for other in types):
            raise TypeError(f"{self.name} needs operands of one type, got {', '.join(map(str, types))}")
        if first.dtype not in self.dtypes:
            raise TypeError(f"{self.name} is not defined for {first.dtype.name} tensors")
        return first.with_dtype(self.result) if self.result else first

    def evaluate(self, *arrays: Array, **attrs: Any) -> Any:
        if arrays[-1].dtype.kind == "c" and self.name in complex_formulas.FUNCTIONS:
            return evaluate_expansion(partial(complex_formulas.expand, self.name), arrays, attrs)
        if not is_bfloat16(arrays[-1].dtype):
            return self.numpy(*arrays)
        result = self.numpy(*map(numerics.computable, arrays))
        return result if self.result else result.astype(arrays[-1].dtype)

    def simplify(self, *operands: Value, **attrs: Any) -> Value | None:
        if self.neutral is not None and _is_exactly(operands[1], self.neutral):
            return operands[0]
        if self is multiply and _is_exactly(operands[0], 1):
            return operands[1]
        return self._before_broadcast(operands, attrs)

    def index_map(self, *types: TensorType, **attrs: Any) -> IndexMap:
        return IndexMap.aligned(types[0].rank, len(types))

    def bound(self, *operands: Value) -> Range:
        return range_after(self, *operands) if len(operands) == 2 else ANY_INTEGER

    def _before_broadcast(self, operands: Sequence[Value], attrs: dict[str, Any]) -> Value | None:
        """Rewrites f(broadcast(a), broadcast(b)) as broadcast(f(a, b)), which computes each distinct element once."""
        sources = [op.operands[0] for x in operands if (op := x.made_by(p.broadcast))]
        if len(sources) < len(operands):
            return None
        shape = operands[0].shape
        needed = tuple(dim if any(x.shape[axis] != 1 for x in sources) else 1 for axis, dim in enumerate(shape))
        if needed == shape:
            return None
        return p.broadcast(self(*(p.broadcast(x, shape=needed) for x in sources), **attrs), shape=shape)

    def _scaled(self, op: Op, derivative: Value, position: int) -> Value | None:
        rule = self.partials[position] if self.partials else None
        return rule and rule(Term(derivative), *map(Term, op.operands), Term(op.result)).value

    def vjp(self, op: Op, cotangent: Value, position: int) -> Value | None:
        """The rules of complex functions are holomorphic, so their transposes scale by the conjugate."""
        if not cotangent.dtype.is_complex or self in (add, subtract, negative, select):
            return self._scaled(op, cotangent, position)
        scaled = self._scaled(op, p.conjugate(cotangent), position)
        return scaled and p.conjugate(scaled)

    def jvp(self, op: Op, tangents: Derivatives) -> Value | None:
        parts = [self._scaled(op, tangent, at) for at, tangent in enumerate(tangents) if tangent is not None]
        present = [part for part in parts if part is not None]
        return reduce(add, present) if present else None

    def batch(self, *operands: Value, **attrs: Any) -> Value:
        return self(*operands, **attrs)


def _is_exactly(value: Value, number: int) -> bool:
    known = p.uniform_value(value)
    return isinstance(known, int | float) and known == number and math.copysign(1, known) == 1


class Select(Elementwise):
    def infer(self, *types: TensorType, **attrs: Any) -> TensorType:
        condition, *choices = types
        if condition != choices[0].with_dtype(bool_):
            raise TypeError(f"select needs a bool condition shaped like {choices[0]}, got {condition}")
        return super().infer(*choices)

    def simplify(self, *operands: Value, **attrs: Any) -> Value | None:
        condition, if_true, if_false = operands
        if (known := p.uniform_value(condition)) is not None:
            return if_true if known else if_false
        return if_true if if_true is if_false else super().simplify(*operands)


class Cast(Elementwise):
    def infer(self, *types: TensorType, **attrs: Any) -> TensorType:
        x, dtype = types[0], attrs["dtype"]
        if x.dtype.is_complex and not (dtype.is_complex or dtype.is_bool):
            raise TypeError(f"mscc lacks this operator for {x.dtype.name}; docs/complex.md lists those it has")
        return x.with_dtype(dtype)

    def evaluate(self, *arrays: Array, **attrs: Any) -> Any:
        return numerics.convert(arrays[0], attrs["dtype"].numpy)

    def simplify(self, *operands: Value, **attrs: Any) -> Value | None:
        return operands[0] if operands[0].dtype is attrs["dtype"] else super().simplify(*operands, **attrs)

    def vjp(self, op: Op, cotangent: Value, position: int) -> Value | None:
        dtype = op.operands[0].dtype
        is_promoted = cotangent.dtype.is_complex and not dtype.is_complex
        return self(p.real_part(cotangent) if is_promoted else cotangent, dtype=dtype)

    def jvp(self, op: Op, tangents: Derivatives) -> Value | None:
        return None if tangents[0] is None else self(tangents[0], dtype=op.result.dtype)


class Reinterpret(Elementwise):
    """Reads each element's bits as the dtype that `results` has for its own."""

    def __init__(self, name: str, results: dict[DType, DType]) -> None:
        super().__init__(name, tuple(results), np.asarray, header="math/float_bits")
        self.results = results

    def infer(self, *types: TensorType, **attrs: Any) -> TensorType:
        return super().infer(*types).with_dtype(self.results[types[0].dtype])

    def evaluate(self, *arrays: Array, **attrs: Any) -> Any:
        return np.array(arrays[0]).view(self.results[TensorType.of(arrays[0]).dtype].numpy)


def _same(g: Term, *_: Term) -> Term:
    return g


def _share_of_extremum(g: Term, x: Term, other: Term, out: Term) -> Term:
    """Returns the derivative of a maximum or a minimum by `x`. A tie splits it equally."""
    return x.equals(out).choose(other.equals(out).choose(g * 0.5, g), 0)


def _power_by_base(g: Term, x: Term, y: Term, out: Term) -> Term:
    # x ** 0 is constant even at x = 0, where x ** -1 is infinite.
    return g * y * x.apply(power, y.equals(0).choose(1, y - 1))


def _power_by_exponent(g: Term, x: Term, y: Term, out: Term) -> Term:
    return g * out * x.equals(0).choose(1, x).apply(log) if x.value.dtype.is_inexact else g * 0


def _gaussian(g: Term, x: Term) -> Term:
    return g * (2 / math.sqrt(math.pi)) * (-(x * x)).apply(exp)


def _share_of_length(g: Term, x: Term, other: Term, out: Term) -> Term:
    """Returns the derivative of `hypot` by `x`, which is taken as 0 at the origin."""
    return g * (x / out.equals(0).choose(1, out))


def _asinh_slope(g: Term, x: Term, out: Term) -> Term:
    return g / (out.apply(cosh) if x.value.dtype.is_complex else x.apply(hypot, 1))


def _math(name: str, numpy: Callable[..., Any], *partials: Partial, family: str = "") -> Elementwise:
    return Elementwise(name, FLOATS, numpy, *partials, cost=FUNCTION, family=family)


add = Elementwise("add", NUMBERS, np.add, _same, _same)
subtract = Elementwise("subtract", NUMBERS, np.subtract, _same, lambda g, x, y, out: -g, neutral=0)
multiply = Elementwise(
    "multiply", NUMBERS, np.multiply, lambda g, x, y, out: g * y, lambda g, x, y, out: g * x, neutral=1
)
divide = Elementwise(
    "divide",
    FLOATS,
    np.divide,
    lambda g, x, y, out: g / y,
    lambda g, x, y, out: -(g / y) * out,
    neutral=1,
    cost=DIVISION,
)
negative = Elementwise("negative", NUMBERS, np.negative, lambda g, x, out: -g)
floor_divide = Elementwise("floor_divide", NUMBERS, np.floor_divide, cost=FUNCTION)
trunc_divide = Elementwise("trunc_divide", INTEGERS, numerics.trunc_divide, cost=FUNCTION)
remainder = Elementwise(
    "remainder", NUMBERS, np.remainder, _same, lambda g, x, y, out: -g * x.apply(floor_divide, y), cost=FUNCTION
)
fmod = Elementwise("fmod", NUMBERS, np.fmod, _same, lambda g, x, y, out: -g * ((x - out) / y), cost=FUNCTION)
power = Elementwise("power", NUMBERS, numerics.power, _power_by_base, _power_by_exponent, cost=FUNCTION)
maximum = Elementwise(
    "maximum", NUMBERS, np.maximum, _share_of_extremum, lambda g, x, y, out: _share_of_extremum(g, y, x, out)
)
minimum = Elementwise("minimum", NUMBERS, np.minimum, *maximum.partials)
relu = Elementwise("relu", NUMBERS, lambda x: np.maximum(x, 0), lambda g, x, out: (out > 0).choose(g, 0))
absolute = Elementwise("abs", NUMBERS, np.abs, lambda g, x, out: g * x.apply(sign))
sign: Elementwise = Elementwise("sign", NUMBERS, np.sign)
floor = Elementwise("floor", FLOATS, np.floor)
ceil = Elementwise("ceil", FLOATS, np.ceil)
trunc = Elementwise("trunc", FLOATS, np.trunc)
round_even = Elementwise("round", FLOATS, np.rint)

sqrt = Elementwise("sqrt", FLOATS, np.sqrt, lambda g, x, out: g * 0.5 / out, cost=DIVISION)
cbrt = _math("cbrt", np.cbrt, lambda g, x, out: g / (3 * out * out))
hypot = _math("hypot", np.hypot, _share_of_length, lambda g, x, y, out: _share_of_length(g, y, x, out))
exp = _math("exp", np.exp, lambda g, x, out: g * out)
exp2 = _math("exp2", np.exp2, lambda g, x, out: g * out * math.log(2))
expm1 = _math("expm1", np.expm1, lambda g, x, out: g * x.apply(exp))
log = _math("log", np.log, lambda g, x, out: g / x)
log2 = _math("log2", np.log2, lambda g, x, out: g * math.log2(math.e) / x)
log10 = _math("log10", np.log10, lambda g, x, out: g * math.log10(math.e) / x)
log1p = _math("log1p", np.log1p, lambda g, x, out: g / (1 + x))
tanh = _math("tanh", np.tanh, lambda g, x, out: g * (1 - out * out))
sigmoid = _math("sigmoid", numerics.sigmoid, lambda g, x, out: g * (out * (1 - out)))
erf = _math("erf", numerics.by_element(math.erf), lambda g, x, out: _gaussian(g, x))
erfc = _math("erfc", numerics.by_element(math.erfc), lambda g, x, out: -_gaussian(g, x))
sin = _math("sin", np.sin, lambda g, x, out: g * x.apply(cos), family="sincos")
cos: Elementwise = _math("cos", np.cos, lambda g, x, out: -g * x.apply(sin), family="sincos")
tan = _math("tan", np.tan, lambda g, x, out: g * (1 + out * out))
asin = _math("asin", np.arcsin, lambda g, x, out: g / (1 - x * x).apply(sqrt))
acos = _math("acos", np.arccos, lambda g, x, out: -g / (1 - x * x).apply(sqrt))
atan = _math("atan", np.arctan, lambda g, x, out: g / (1 + x * x))
atan2 = _math(
    "atan2", np.arctan2, lambda g, y, x, out: g * x / (x * x + y * y), lambda g, y, x, out: -g * y / (x * x + y * y)
)
sinh = _math("sinh", np.sinh, lambda g, x, out: g * x.apply(cosh))
cosh: Elementwise = _math("cosh", np.cosh, lambda g, x, out: g * x.apply(sinh))
asinh = _math("asinh", np.arcsinh, _asinh_slope)
acosh = _math("acosh", np.arccosh, lambda g, x, out: g / ((x - 1).apply(sqrt) * (x + 1).apply(sqrt)))
atanh = _math("atanh", np.arctanh, lambda g, x, out: g / ((1 - x) * (1 + x)))

equal = Elementwise("equal", ALL, np.equal, result=bool_)
not_equal = Elementwise("not_equal", ALL, np.not_equal, result=bool_)
less = Elementwise("less", NUMBERS, np.less, result=bool_)
less_equal = Elementwise("less_equal", NUMBERS, np.less_equal, result=bool_)

logical_and = Elementwise("logical_and", BOOLS, np.logical_and, neutral=1)
logical_or = Elementwise("logical_or", BOOLS, np.logical_or, neutral=0)
logical_xor = Elementwise("logical_xor", BOOLS, np.logical_xor, neutral=0)
logical_not = Elementwise("logical_not", BOOLS, np.logical_not)
bitwise_and = Elementwise("bitwise_and", INTEGERS, np.bitwise_and)
bitwise_or = Elementwise("bitwise_or", INTEGERS, np.bitwise_or)
bitwise_xor = Elementwise("bitwise_xor", INTEGERS, np.bitwise_xor)
bitwise_not = Elementwise("bitwise_not", INTEGERS, np.invert)
shift_left = Elementwise("shift_left", INTEGERS, np.left_shift)
shift_right = Elementwise("shift_right", INTEGERS, np.right_shift)

select = Select("select", ALL, np.where, None, lambda g, c, *_: c.choose(g, 0), lambda g, c, *_: c.choose(0, g))
cast = Cast("cast", ALL, np.asarray)
to_bits = Reinterpret("to_bits", {float32: uint32, float64: uint64})
from_bits = Reinterpret("from_bits", {uint32: float32, uint64: float64})
