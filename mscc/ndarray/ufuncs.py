"""This module compiles ufuncs, Python's operators on arrays, and the other elementwise functions."""

from __future__ import annotations

import builtins
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mscc import numpy as mnp
from mscc import ops
from mscc import primitives as p
from mscc.ir import Value
from mscc.ndarray.operands import (
    cast,
    common,
    compiles,
    dtype_of,
    inexact,
    is_weak,
    operand,
    promoted,
    require_supported,
    result_type,
    store,
    to_array,
    to_numpy,
    with_out,
)
from mscc.tensors import arithmetic
from mscc.tensors.ndarrays import FUNCTIONS, UFUNC_METHODS, StagedArray, StagedScalar
from mscc.tensors.numbers import to_int
from mscc.tensors.tensor import Number, Tensor, as_number, value_of, wrap

_SAME_NAME = """absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_or bitwise_xor
    copysign cos cosh deg2rad degrees divide exp exp2 expm1 fabs float_power floor_divide fmax fmin fmod gcd heaviside
    hypot invert isfinite isinf isnan lcm log log10 log1p log2 logaddexp logaddexp2 maximum minimum multiply negative
    positive rad2deg radians remainder sign signbit sin sinh sqrt square subtract tan tanh cbrt"""
_COMPARISONS = {
    getattr(np, name): getattr(arithmetic, name)
    for name in "equal not_equal less less_equal greater greater_equal".split()
}
_OPERATORS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "matmul": np.matmul,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "neg": np.negative,
    "pos": np.positive,
    "abs": np.absolute,
    "invert": np.invert,
}


def _rounding(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: function(x) if x.dtype.is_float else x


def _logical(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*(cast(each, bool) for each in operands))


def _power(base: Any, exponent: Any) -> Any:
    if not base.dtype.is_inexact:
        is_whole = value_of(ops.all(operand(exponent) >= 0))
        p.require(is_whole, ValueError, "Integers to negative integer powers are not allowed.")
    return base**exponent


def _reciprocal(x: Any) -> Any:
    require_supported(x.dtype.is_inexact)
    return 1 / x


def _matmul(a: Any, b: Any) -> Any:
    return cast(a, np.int64) @ cast(b, np.int64) if a.dtype.is_bool else a @ b


# Each takes tensors that have the dtypes of the ufunc's loop.
KERNELS: dict[Any, Callable[..., Any]] = {
    **{getattr(np, name): getattr(mnp, name) for name in _SAME_NAME.split()},
    **{getattr(np, name): _rounding(getattr(ops, name)) for name in ("ceil", "floor", "rint", "trunc")},
    **{getattr(np, f"logical_{x}"): _logical(getattr(ops, f"logical_{x}")) for x in ("and", "not", "or", "xor")},
    **_COMPARISONS,
    np.conjugate: ops.conj,
    np.divmod: divmod,
    np.left_shift: operator.lshift,
    np.matmul: _matmul,
    np.power: _power,
    np.reciprocal: _reciprocal,
    np.right_shift: operator.rshift,
}


def _loop_type(thing: Any) -> Any:
    if not is_weak(thing):
        return dtype_of(thing)
    kind = thing.python_type if isinstance(thing, Number) else type(thing)
    return np.dtype(bool) if kind is bool else kind


def compute(ufunc: Any, *inputs: Any, dtype: Any = None) -> Any:
    """Return the ufunc's result as tensors. NumPy itself chooses the dtypes."""
    given = [each if is_weak(each) else operand(each) for each in inputs]
    outputs = (None if dtype is None else np.dtype(dtype),) * ufunc.nout
    loop = ufunc.resolve_dtypes(
        (*map(_loop_type, given), *[None] * ufunc.nout), signature=(*[None] * ufunc.nin, *outputs)
    )
    if ufunc in _COMPARISONS and loop[0].kind in "iuO" and any(map(is_weak, given)):
        return KERNELS[ufunc](*given)  # The number need not fit the array's dtype.
    require_supported(ufunc not in _COMPARISONS or loop[0] == loop[1])
    operands = [operand(each, wanted) for each, wanted in zip(given, loop, strict=False)]
    if ufunc is np.power and isinstance(inputs[1], int | float | np.number):
        operands[1] = inputs[1]  # A small power is a few multiplications.
    result = KERNELS[ufunc](*operands)
    return tuple(map(cast, result, loop[ufunc.nin :])) if ufunc.nout > 1 else cast(result, loop[-1])


def _call(ufunc: Any, *inputs: Any, out: Any = None, where: Any = True, dtype: Any = None) -> Any:
    if len(inputs) == ufunc.nin + 1 and out is None:
        inputs, out = inputs[:-1], inputs[-1]
    out = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    require_supported(len(inputs) == ufunc.nin and (ufunc.nout == 1 if out is not None else where is True))
    if where is not True and ufunc.signature is None:
        mask = operand(where, bool)
        # An element that is left out must not put a NaN in the gradient.
        inputs = tuple(x if is_weak(x) else ops.where(mask, *promoted(x, True)) for x in inputs)
        return store(out, ops.where(mask, *common(compute(ufunc, *inputs, dtype=dtype), out)))
    return to_numpy(with_out(compute(ufunc, *inputs, dtype=dtype), out))


def _operator(ufunc: Any, *, in_place: bool = False) -> Callable[..., Any]:
    def apply(*inputs: Any) -> Any:
        has_array = any(type(each) in (StagedArray, np.ndarray) for each in inputs)
        # Beside a scalar, a list is repeated or joined.
        require_supported(has_array or not any(isinstance(each, list | tuple) for each in inputs))
        is_written = in_place and type(inputs[0]) in (StagedArray, np.ndarray)
        return _call(ufunc, *inputs, out=inputs[0] if is_written else None)

    return apply


def _outer(ufunc: Any, a: Any, b: Any) -> Any:
    require_supported(ufunc in KERNELS)
    first, second = operand(a), operand(b)
    return to_numpy(compute(ufunc, first[(..., *[None] * second.ndim)], second))


FUNCTIONS.update({ufunc: functools.partial(_call, ufunc) for ufunc in KERNELS})
FUNCTIONS[divmod] = _operator(np.divmod)
UFUNC_METHODS["outer"] = _outer
for _name, _ufunc in _OPERATORS.items():
    FUNCTIONS[getattr(operator, f"__{_name}__")] = _operator(_ufunc)
    if hasattr(operator, f"__i{_name}__"):
        FUNCTIONS[getattr(operator, f"__i{_name}__")] = _operator(_ufunc, in_place=True)


def _math_function(ufunc: Any, on_infinity: type[Exception]) -> Callable[..., Any]:
    """Return a function of `math` for NumPy's scalars and Python's numbers. It raises where the ufunc would warn."""

    def apply(*numbers: Any) -> Any:
        operands = [operand(each, float) for each in numbers]
        require_supported(len(operands) == ufunc.nin and not any(each.ndim for each in operands))
        result, given = compute(ufunc, *operands), ops.stack(operands)
        p.require(value_of(~ops.isnan(result) | ops.isnan(given).any()), ValueError, "math domain error")
        is_in_range = ~ops.isinf(result) | ops.isinf(given).any()
        p.require(value_of(is_in_range | (operands[0] != 0)), ValueError, "math domain error")
        kind = "range" if on_infinity is OverflowError else "domain"
        p.require(value_of(is_in_range), on_infinity, f"math {kind} error")
        return as_number(value_of(result), keeps_gradient=True)

    return apply


for _name in "acos acosh asin asinh atan atan2 atanh copysign degrees fabs log10 log1p log2 radians".split():
    FUNCTIONS[getattr(math, _name)] = _math_function(getattr(np, _name), ValueError)
for _name in "cosh expm1 hypot pow sinh".split():
    FUNCTIONS[getattr(math, _name)] = _math_function(getattr(np, _name), OverflowError)


@compiles("where")
def _where(condition: Any, x: Any = None, y: Any = None, /) -> Any:
    mask = operand(condition, bool)
    if x is None and y is None:
        return FUNCTIONS[np.nonzero](mask)
    dtype = result_type(x, y)
    # Here NumPy wraps a Python int around, which elsewhere it refuses.
    sides = (
        cast(operand(side), dtype) if is_weak(side) and dtype.kind in "iu" else operand(side, dtype) for side in (x, y)
    )
    return to_array(ops.where(mask, *sides))


@compiles("select")
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    *choices, result = promoted(*choicelist, default)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        require_supported((mask := operand(condition)).dtype.is_bool)
        result = ops.where(mask, choice, result)
    return to_array(result)


@compiles("clip", methods="clip")
def _clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None) -> Any:
    result = operand(a)
    for ufunc, bounds in ((np.maximum, (a_min, min)), (np.minimum, (a_max, max))):
        for bound in bounds:
            if result.dtype.is_integer and is_weak(bound) and _loop_type(bound) is int:
                # A limit beyond the dtype's range limits nothing.
                limits = np.iinfo(dtype_of(result))
                end = limits.min if ufunc is np.maximum else builtins.min(limits.max, np.iinfo(np.int64).max)
                bound = as_number(value_of(compute(ufunc, bound, end)))
            result = result if bound is None else compute(ufunc, result, bound)
    return with_out(result, out)


@compiles("round around", methods="round")
def _round(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    x, digits = operand(a), operator.index(decimals)
    require_supported(x.dtype.is_float or (digits >= 0 and not x.dtype.is_bool))
    if x.dtype.is_float:
        scale = 10.0 ** abs(digits)
        x = ops.rint(x * scale) / scale if digits >= 0 else ops.rint(x / scale) * scale
    return with_out(x, out)


def _builtin_round(number: Any, ndigits: Any = None) -> Any:
    require_supported(isinstance(number, StagedScalar))
    if ndigits is not None:
        return to_numpy(_round(number, ndigits))
    return to_int(value_of(number), p.round_even) if number.dtype.is_float else as_number(value_of(number))


FUNCTIONS[round] = _builtin_round


@compiles("isclose")
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    x, y, _ = promoted(a, b, 1.0)
    limit = compute(np.add, atol, compute(np.multiply, rtol, abs(y)))
    is_close = (compute(np.less_equal, abs(x - y), limit) & ops.isfinite(y)) | (x == y)
    return is_close | (ops.isnan(x) & ops.isnan(y)) if equal_nan else is_close


@compiles("allclose")
def _allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return as_number(value_of(ops.all(_isclose(a, b, rtol, atol, equal_nan))))


@compiles("array_equal")
def _array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    x, y = common(a1, a2)
    return as_number(value_of(mnp.array_equal(x, y, equal_nan=equal_nan)))


compiles("array_equiv")(lambda a1, a2: as_number(value_of(mnp.array_equiv(*common(a1, a2)))))


@compiles("nan_to_num")
def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    values = operand(x)
    if not values.dtype.is_float:
        return values
    limits = np.finfo(dtype_of(values))
    high, low = limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
    for is_replaced, new in ((ops.isnan(values), nan), (values == math.inf, high), (values == -math.inf, low)):
        values = ops.where(is_replaced, operand(new, dtype_of(values)), values)
    return values


@compiles("interp")
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    ends = (None if each is None else operand(each, float) for each in (left, right))
    return mnp.interp(operand(x, float), operand(xp, float), operand(fp, float), *ends)


def _horner(coefficients: Any, points: Any) -> Tensor:
    """Evaluate a polynomial in a loop, for a degree that is known only at run time."""

    def step(index: Value, totals: Sequence[Value]) -> list[Value]:
        return [value_of(wrap(totals[0]) * points + coefficients[wrap(index)])]

    start = ops.zeros_like(points) * ops.zeros(coefficients.shape[1:], points.dtype)
    return wrap(p.repeat(coefficients._type.shape[0], [value_of(start)], step)[0])


@compiles("polyval")
def _polyval(p: Any, x: Any) -> Tensor:
    coefficients, points = common(p, x)
    if coefficients.ndim and not isinstance(coefficients.shape[0], int):
        return _horner(coefficients, points)
    return functools.reduce(lambda total, each: total * points + each, coefficients, ops.zeros_like(points))


compiles("sinc")(lambda x: ops.sinc(inexact(x)))
compiles("fix")(lambda x: compute(np.trunc, x))
compiles("isposinf")(lambda x: inexact(x) == math.inf)
compiles("isneginf")(lambda x: inexact(x) == -math.inf)
compiles("unwrap")(lambda p, *, axis=-1: mnp.unwrap(inexact(p), axis=axis))
