"""This module defines stand-ins for the functions on numbers: conversions, `math` and `operator`."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from mscc import primitives as p
from mscc.ir import DType
from mscc.ir.dtypes import complex128, float64, int64
from mscc.staging.callbacks.results import host_number
from mscc.staging.interpreter.builtins.registry import HANDLERS, handles
from mscc.staging.interpreter.introspection import user_method
from mscc.staging.objects.stand_ins import (
    HostValue,
)
from mscc.tensors.ndarrays import is_plain_tensor
from mscc.tensors.numbers import is_finite, to_int
from mscc.tensors.promotion import is_number, operand_value, result_type
from mscc.tensors.tensor import Tensor, as_number, only_element

if TYPE_CHECKING:
    from mscc.staging.interpreter import Interpreter


def _conversion(convert: Any, dtype: DType, rounding: p.Primitive | None = None) -> Callable[..., Any]:
    def handler(interp: Interpreter, *args: Any, **kwargs: Any) -> Any:
        thing = args[0] if len(args) == 1 and not kwargs else None
        if isinstance(thing, HostValue):
            return host_number(interp.stage, thing, dtype, convert)
        if method := user_method(thing, f"__{convert.__name__}__"):
            return interp.calls.call(method, args)
        if not isinstance(thing, Tensor) or (value := only_element(interp.stage.read(thing))).data is not None:
            return NotImplemented
        if dtype is int64 and value.dtype.is_float:
            return to_int(value, rounding)
        if dtype is int64 and not value.dtype.is_bool:
            return as_number(value, bits=getattr(thing, "_bits", 63))
        return as_number(p.cast(value, dtype=dtype), bits=1, keeps_gradient=not is_plain_tensor(thing))

    return handler


HANDLERS[int] = _conversion(int, int64)
HANDLERS[float] = _conversion(float, float64)
HANDLERS[math.floor] = _conversion(math.floor, int64, p.floor)
HANDLERS[math.ceil] = _conversion(math.ceil, int64, p.ceil)
HANDLERS[math.trunc] = _conversion(math.trunc, int64)


@handles(complex)
def _complex(interp: Interpreter, *args: Any, **kwargs: Any) -> Any:
    is_numeric = all(isinstance(each, Tensor) or is_number(each) for each in args)
    if kwargs or len(args) > 2 or not is_numeric or not any(isinstance(each, Tensor) for each in args):
        return NotImplemented
    if len(args) == 1:
        value = only_element(operand_value(args[0], complex128))
    elif result_type(*args).is_complex:
        return NotImplemented
    else:
        value = p.make_complex(*(only_element(operand_value(each, float64)) for each in args))
    return (
        NotImplemented
        if value.data is not None
        else as_number(value, keeps_gradient=not any(map(is_plain_tensor, args)))
    )


def _math_function(primitive: p.Primitive) -> Callable[..., Any]:
    def handler(interp: Interpreter, *args: Any) -> Any:
        if len(args) != 1 or not isinstance(args[0], Tensor):
            return NotImplemented
        x = only_element(operand_value(args[0], float64))
        if x.data is not None:
            return NotImplemented
        if primitive in (p.sqrt, p.log):
            outside = (p.less if primitive is p.sqrt else p.less_equal)(x, p.scalar(0, float64))
            p.require(p.logical_not(outside), ValueError, "math domain error")
        if primitive in (p.sin, p.cos, p.tan):
            p.require(p.not_equal(p.absolute(x), p.scalar(math.inf, float64)), ValueError, "math domain error")
        result = primitive(x)
        if primitive is p.exp:
            p.require(p.logical_or(is_finite(result), p.logical_not(is_finite(x))), OverflowError, "math range error")
        return as_number(result, keeps_gradient=not is_plain_tensor(args[0]))

    return handler


HANDLERS.update(
    {
        getattr(math, each.name): _math_function(each)
        for each in (p.sqrt, p.exp, p.log, p.sin, p.cos, p.tan, p.tanh, p.erf)
    }
)


def _math_test(test: Callable[[Any], Any]) -> Callable[..., Any]:
    def handler(interp: Interpreter, thing: Any) -> Any:
        return test(interp.calls.call(float, (thing,))) if isinstance(thing, Tensor) else NotImplemented

    return handler


HANDLERS[math.isnan] = _math_test(lambda x: x != x)
HANDLERS[math.isinf] = _math_test(lambda x: abs(x) == math.inf)
HANDLERS[math.isfinite] = _math_test(lambda x: abs(x) < math.inf)


@handles(abs)
def _abs(interp: Interpreter, thing: Any) -> Any:
    return interp.operators.unary("abs", thing)


@handles(pow)
def _pow(interp: Interpreter, *args: Any, **kwargs: Any) -> Any:
    return interp.operators.binary("pow", *args) if len(args) == 2 and not kwargs else NotImplemented


def _operator(name: str, *, in_place: bool = False) -> Callable[..., Any]:
    return lambda interp, left, right: interp.operators.binary(name, left, right, in_place=in_place)


for _name in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift eq ne lt le gt ge".split():
    HANDLERS[getattr(operator, f"__{_name}__")] = _operator(_name)
    if hasattr(operator, f"__i{_name}__"):
        HANDLERS[getattr(operator, f"__i{_name}__")] = _operator(_name, in_place=True)
HANDLERS[operator.getitem] = lambda interp, container, index: interp.subscripts.get(container, index)
HANDLERS[operator.setitem] = lambda interp, container, index, value: interp.subscripts.set(container, index, value)
HANDLERS[operator.contains] = lambda interp, container, item: interp.operators.contains(container, item)
if hasattr(operator, "call"):
    HANDLERS[operator.call] = lambda interp, function, /, *args, **kwargs: interp.calls.call(function, args, kwargs)
