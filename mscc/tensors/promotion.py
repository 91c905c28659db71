"""MindSpore's rules for the dtype of a result differ from NumPy's: int64 with float16 is float16."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import DType, Value
from mscc.ir.dtypes import (
    bfloat16,
    bool_,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
)
from mscc.tensors.shapes import broadcast_all
from mscc.tensors.tensor import Number, Tensor, as_tensor, kind_order, value_of

_ORDER = (bool_, uint8, int8, int16, int32, int64, float16, bfloat16, float32, float64)
_BEYOND_BOTH = {frozenset((uint8, int8)): int16, frozenset((float16, bfloat16)): float32}
_NUMBERS = (bool, int, float, complex, np.bool_, np.integer, np.inexact, Number)


def is_number(operand: Any) -> bool:
    """Return whether it is a scalar that takes on the dtype of the tensor beside it."""
    return isinstance(operand, _NUMBERS)


def number_dtype(number: Any) -> DType:
    """Return the dtype of a Python number when no tensor decides."""
    if isinstance(number, Number):
        return float32 if number.dtype.is_float else complex64 if number.dtype.is_complex else number.dtype
    if isinstance(number, complex | np.complexfloating):
        return complex64
    return bool_ if isinstance(number, bool | np.bool_) else int64 if isinstance(number, int | np.integer) else float32


def promote_types(first: DType, second: DType) -> DType:
    if first is second or second is bool_:
        return first
    if first is bool_:
        return second
    if first.is_complex or second.is_complex:
        return complex128 if float64 in (first.real, second.real) else complex64
    if first not in _ORDER or second not in _ORDER:
        raise TypeError(f"{first.name} and {second.name} tensors have no common dtype; cast one with astype")
    return _BEYOND_BOTH.get(frozenset((first, second))) or max(first, second, key=_ORDER.index)


def result_type(*operands: Any) -> DType:
    tensors = [as_tensor(operand).dtype for operand in operands if not is_number(operand)]
    numbers = [number_dtype(operand) for operand in operands if is_number(operand)]
    dtypes = [*([reduce(promote_types, tensors)] if tensors else []), *numbers]
    dtype = max(dtypes, key=kind_order)
    return dtypes[0].complex if dtype.is_complex else dtype


def operand_value(operand: Any, dtype: DType) -> Value:
    """Return a tensor, number or array as a value of this dtype."""
    if is_number(operand) and not isinstance(operand, Number):
        number = operand.item() if isinstance(operand, np.generic) else operand
        if dtype.is_complex or isinstance(number, int) or (dtype.is_float and isinstance(number, float)):
            return p.scalar(number, dtype)
    if not isinstance(operand, Tensor):
        # A complex operand keeps its type, so that the cast can refuse it.
        is_complex = isinstance(operand, complex) or getattr(getattr(operand, "dtype", None), "kind", "") == "c"
        operand = Tensor(operand, None if is_complex else dtype)
    value = value_of(operand)
    return value if value.dtype is dtype else p.cast(value, dtype=dtype)


def align(*operands: Any, dtype: DType | None = None) -> list[Value]:
    """Return the operands as values of one dtype and one shape, ready for an elementwise primitive."""
    dtype = dtype or result_type(*operands)
    return broadcast_all([operand_value(operand, dtype) for operand in operands])


def float_type(*operands: Any) -> DType:
    """Return the dtype for a function whose result is a float."""
    dtype = result_type(*operands)
    return dtype if dtype.is_float else float32


def inexact_type(*operands: Any) -> DType:
    """Return the dtype for a function of floats that takes complex numbers too."""
    dtype = result_type(*operands)
    return dtype if dtype.is_inexact else float32
