"""This module gives one type to a value that is a number on some paths, where a C signature or a batch can have only
one.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import DType, TensorType, Value
from mscc.ir.dtypes import bfloat16, bool_, complex128, float64, int64
from mscc.ir.tree import children, rebuild
from mscc.staging.control_flow.branches import split
from mscc.staging.objects.patterns import number_type
from mscc.staging.objects.stand_ins import Choice
from mscc.staging.state.stage import Stage
from mscc.tensors.ndarrays import StagedArray, is_numeric_array
from mscc.tensors.promotion import is_number, operand_value
from mscc.tensors.tensor import Number, Tensor, as_number, wrap

_NUMBER_TYPES = (bool_, int64, float64, complex128)


def coerce_choices(stage: Stage, thing: Any) -> Any:
    """Return `thing`, with each Choice among numbers, or among numbers and one type of tensor, made a single value.

    NumPy's arrays become tensors. No number changes its value: a constant that would leaves the Choice as it is,
    and any other raises.
    """
    if isinstance(thing, StagedArray) or is_numeric_array(thing):
        stage.guards.contents(thing)
        return Tensor(thing)
    if isinstance(thing, Choice) and any(isinstance(x, StagedArray) or is_numeric_array(x) for x in thing.options):
        thing = split(stage, thing, lambda option: coerce_choices(stage, option))
    if isinstance(thing, Choice):
        return _coerce_choice(stage, thing)
    if not (isinstance(thing, tuple) or (type(thing) in (list, dict) and stage.is_local(thing))):
        return thing
    new = [coerce_choices(stage, item) for item in children(thing)]
    if all(a is b for a, b in zip(children(thing), new, strict=True)):
        return thing
    return rebuild(thing, new) if isinstance(thing, tuple) else stage.allocated(rebuild(thing, new))


def _coerce_choice(stage: Stage, choice: Choice) -> Any:
    numbers = [option for option in choice.options if is_number(option)]
    others = [option for option in choice.options if not is_number(option)]
    dtypes = [number.dtype if isinstance(number, Number) else number_type(number) for number in numbers]
    if not numbers or None in dtypes or not all(isinstance(option, Tensor) for option in others):
        return choice
    types = {option._type for option in others} or {TensorType(max(filter(None, dtypes), key=_NUMBER_TYPES.index))}
    type = types.pop()
    constants = [number for number in numbers if not isinstance(number, Number)]
    if any(each is complex128 for each in dtypes) and not type.dtype.is_complex:
        return choice
    if types or not all(_survives(_held(number), type.dtype).data for number in constants):
        return choice

    def convert(option: Any) -> Any:
        if not is_number(option):
            return option
        value = _held(option)
        message = ("the number ", value, f" must become {type.dtype.name} here, which cannot hold it")
        p.require(_survives(value, type.dtype), OverflowError, *message)
        value = p.cast(value, dtype=type.dtype)
        return wrap(p.broadcast_to(value, type.shape)) if others else as_number(value)

    return split(stage, choice, convert)


def _held(number: Any) -> Value:
    dtype = number.dtype if isinstance(number, Number) else number_type(number)
    assert dtype is not None
    return operand_value(number, dtype)


def _survives(value: Value, dtype: DType) -> Value:
    """Return whether a cast keeps an int exactly, and a float to the precision of `dtype`."""
    if value.dtype.is_complex:
        return p.logical_and(*(_survives(part, dtype.real) for part in p.parts_of(value)))
    dtype = dtype.real
    narrow = p.cast(value, dtype=dtype)
    back = p.cast(narrow, dtype=value.dtype)
    is_kept = p.equal(back, value)
    if dtype.is_float and value.dtype.is_float:
        precision = p.scalar(2.0**-7 if dtype is bfloat16 else np.finfo(dtype.numpy).eps, float64)
        is_close = p.less_equal(p.absolute(p.subtract(back, value)), p.multiply(p.absolute(value), precision))
        return p.logical_or(p.logical_or(is_kept, is_close), p.not_equal(value, value))
    if dtype.is_integer and value.dtype is int64 and np.iinfo(dtype.numpy).min == 0:
        return p.logical_and(is_kept, p.less_equal(p.zeros(value.type), value))
    return is_kept
