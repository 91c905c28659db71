"""NumPy's functions of each element. `dtype` converts the result."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from mscc import primitives as p
from mscc.ir import DType
from mscc.ir.dtypes import bool_
from mscc.numpy.arrays import asarray, in_dtype, offer, operands
from mscc.ops.arrays.creation import arange
from mscc.ops.math.elementwise import between, cast, isclose, round_, where
from mscc.ops.operands import floats, read_float
from mscc.ops.registry import operators_named
from mscc.tensors import promotion
from mscc.tensors.promotion import is_number
from mscc.tensors.shapes import larger, smaller
from mscc.tensors.tensor import Tensor, as_dtype, number_of_dim, wrap

_UNARY = """
abs absolute arccos arccosh arcsin arcsinh arctan arctanh bitwise_not invert ceil cos cosh deg2rad rad2deg exp exp2
expm1 fix floor isfinite isinf isnan isneginf isposinf log log10 log1p log2 logical_not negative positive reciprocal
rint sign signbit sin sinc sinh sqrt square tan tanh trunc
"""
_BINARY = """
add subtract multiply divide true_divide floor_divide remainder fmod float_power arctan2 bitwise_and bitwise_or
bitwise_xor copysign equal not_equal greater greater_equal less less_equal gcd lcm heaviside hypot logaddexp logaddexp2
logical_and logical_or logical_xor maximum minimum fmax fmin matmul
"""


def _unary(function: Callable[[Any], Tensor]) -> Callable[..., Tensor]:
    def apply(x: Any, dtype: Any = None) -> Tensor:
        return in_dtype(function(asarray(x)), dtype)

    return apply


def _binary(function: Callable[[Any, Any], Tensor]) -> Callable[..., Tensor]:
    def apply(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
        return in_dtype(function(*operands(x1, x2)), dtype)

    return apply


for _adapt, _operators in (
    (_unary, operators_named(_UNARY, fabs="abs", radians="deg2rad", degrees="rad2deg")),
    (_binary, operators_named(_BINARY, mod="remainder", power="pow")),
):
    for _name, _operator in _operators.items():
        _function = _adapt(_operator)
        _function.__name__, _function.__doc__ = _name, _operator.__doc__
        offer(arrays=0)(_function)


@offer()
def cbrt(x: Any, dtype: Any = None) -> Tensor:
    """Returns the cube root."""
    return in_dtype(wrap(p.cbrt(read_float(x))), dtype)


@offer(arrays=0)
def divmod_(x1: Any, x2: Any, dtype: Any = None) -> tuple[Tensor, Tensor]:
    """Returns `x1 // x2` and `x1 % x2`."""
    a, b = operands(x1, x2)
    return in_dtype(a // b, dtype), in_dtype(a % b, dtype)


@offer()
def clip(x: Any, xmin: Any, xmax: Any, dtype: Any = None) -> Tensor:
    """Limits each element to [xmin, xmax]. Either may be None."""
    if xmin is None and xmax is None:
        raise ValueError("give xmin, or xmax, or both")
    return in_dtype(between(x, xmin, xmax), dtype)


@offer()
def where_(condition: Any, x: Any = None, y: Any = None) -> Any:
    """Returns `x` where the condition is nonzero, and `y` elsewhere; without them, the positions where it is."""
    if x is None and y is None:
        return condition.nonzero(as_tuple=True)
    return where(cast(condition, bool_), *operands(x, y))


@offer(arrays=0)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Tensor:
    """Returns each element from the first of `choicelist` whose condition holds there."""
    result = default
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = where_(condition, choice, result)
    return asarray(result)


@offer(arrays=2)
def isclose_(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """Returns whether `|a - b| <= atol + rtol * |b|`."""
    return isclose(a, b, rtol, atol, equal_nan)


@offer(arrays=2)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    """Returns whether two tensors have one shape and equal elements."""
    if a1.ndim != a2.ndim:
        return Tensor(False)
    fits: Any = True
    for axis, (a, b) in enumerate(zip(a1._type.shape, a2._type.shape, strict=True)):
        if a != b:
            # Sizes that may be equal at run time are cut to the smaller, so that the elements can always be compared.
            fits = fits & (number_of_dim(a) == number_of_dim(b))
            a1, a2 = (x.narrow(axis, 0, number_of_dim(smaller(a, b))) for x in (a1, a2))
    return ((a1 == a2) | (a1.isnan() & a2.isnan() & equal_nan)).all() & fits


@offer(arrays=2)
def array_equiv(a1: Any, a2: Any) -> Any:
    """Returns whether two tensors broadcast together and are then equal."""
    fits: Any = True
    for axis in range(-min(a1.ndim, a2.ndim), 0):
        a, b = a1._type.shape[axis], a2._type.shape[axis]
        if a != b and 1 not in (a, b):
            # A run-time size of 1 does not broadcast by itself, so its one element is gathered again and again.
            first, second = number_of_dim(a), number_of_dim(b)
            fits = fits & ((first == second) | (first == 1) | (second == 1))
            places = arange(number_of_dim(larger(a, b) * smaller(smaller(a, b), 1)))
            rest = [slice(None)] * (-1 - axis)
            a1, a2 = (x[(..., places.minimum(x.shape[axis] - 1), *rest)] for x in (a1, a2))
    return (a1 == a2).all() & fits


@offer()
def unwrap(p: Any, discont: float = math.pi, axis: int = -1) -> Any:
    """Adds multiples of 2 pi along `axis`, so that no step between angles is above `discont`."""
    angles = floats(p).moveaxis(axis, -1)
    steps = angles.diff(prepend=angles[..., :1])
    wrapped = (steps + math.pi) % math.tau - math.pi
    wrapped = where((wrapped == -math.pi) & (steps > 0), math.pi, wrapped)
    return (angles + where(abs(steps) < discont, 0, wrapped - steps).cumsum(-1)).moveaxis(-1, axis)


@offer(arrays=0)
def isscalar(element: Any) -> bool:
    """Returns whether it is a number or a string, and no tensor."""
    return is_number(element) or isinstance(element, str)


@offer(arrays=0)
def promote_types(type1: Any, type2: Any) -> DType:
    """Returns the dtype of a sum of tensors of these two."""
    return promotion.promote_types(as_dtype(type1), as_dtype(type2))


@offer(arrays=0)
def result_type(*arrays_and_dtypes: Any) -> DType:
    """Returns the dtype of a sum of such tensors and numbers."""
    is_data = (is_number(each) or isinstance(each, Tensor | list | tuple) for each in arrays_and_dtypes)
    items = [each if flag else Tensor(0, each) for each, flag in zip(arrays_and_dtypes, is_data, strict=True)]
    return promotion.result_type(*operands(*items))


@offer("round")
def around(a: Any, decimals: int = 0) -> Tensor:
    """Rounds to this many decimals, with halves to even."""
    return round_(a, decimals)
