"""What operators do first: take tensors, arrays and numbers as IR values."""

from __future__ import annotations

import numbers
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, DType, Value
from mscc.staging.values.lists import RunTimeList
from mscc.tensors.promotion import float_type, operand_value, result_type
from mscc.tensors.tensor import Tensor, as_tensor, value_of, wrap


def read(operand: Any) -> Value:
    """Returns a tensor, an array or a number as a value."""
    return value_of(as_tensor(operand))


def read_float(operand: Any) -> Value:
    """Reads an operand as a value, with integers and bools as float32."""
    return operand_value(operand, float_type(operand))


def floats(operand: Any) -> Tensor:
    """Returns the operand as a tensor of floats, copied only if it is not one."""
    tensor = as_tensor(operand)
    return tensor if tensor.dtype.is_float else wrap(read_float(tensor))


def inexact(operand: Any) -> Tensor:
    """Does what `floats` does, for an operator that takes complex numbers too."""
    tensor = as_tensor(operand)
    return tensor if tensor.dtype.is_complex else floats(tensor)


def read_mask(operand: Any) -> Value:
    """Reads an operand as a value, and checks that it holds bools."""
    mask = read(operand)
    if not mask.dtype.is_bool:
        raise TypeError(f"a mask or a condition holds bools, not {mask.dtype.name}")
    return mask


def read_all(operands: Any) -> list[Value]:
    """Returns a sequence that is not empty, as values of one dtype."""
    if not isinstance(operands, list | tuple):
        raise TypeError(f"expected a tuple or a list of tensors, not {type(operands).__name__}")
    if not operands:
        raise ValueError("expected at least one tensor, but the sequence is empty")
    dtype = result_type(*operands)
    return [operand_value(operand, dtype) for operand in operands]


def read_stacked(operands: Any) -> Value | None:
    """Returns the items of a list whose length is known only at run time, along a leading axis."""
    return value_of(operands.stacked) if isinstance(operands, RunTimeList) else None


def count(size: Dim, dtype: DType) -> Tensor:
    """Returns a size as a tensor of rank 0."""
    return wrap(p.cast(p.dim_value(size), dtype=dtype))


def check_choice(name: str, value: Any, *choices: Any) -> None:
    """Raises ValueError unless the setting is one of `choices`."""
    if value not in choices:
        raise ValueError(f"{name} cannot be {value!r}; choose from {', '.join(map(repr, choices))}")


def check_at_least(least: int, **counts: Any) -> None:
    """Raises unless each setting is an int of at least `least`."""
    for name, count in counts.items():
        if isinstance(count, bool) or not isinstance(count, numbers.Integral):
            raise TypeError(f"{name} is an int, not {type(count).__name__}")
        if int(count) < least:
            raise ValueError(f"{name} must be at least {least}, but is {count}")


def check_offers(name: str, value: Any, kind: str, attribute: str) -> None:
    """Raises TypeError unless the argument can serve as `kind`, such as "a Cell": anything with `attribute` can."""
    if not hasattr(value, attribute):
        raise TypeError(f"{name} must be {kind}, but this {type(value).__name__} has no `{attribute}`")
