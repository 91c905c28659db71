"""Callbacks: the last resort, for what truly needs Python while the compiled function runs."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.frontend.staging.departure import freeze, thaw
from mscc.frontend.staging.evaluation import evaluate_early, evaluate_sample
from mscc.frontend.staging.objects import HostValue, Refusal, same_constant
from mscc.frontend.staging.patterns import number_type
from mscc.frontend.staging.slots import CONTAINERS, ContentsSlot
from mscc.frontend.staging.stage import Stage
from mscc.frontend.tensor import Tensor, as_number, wrap
from mscc.frontend.trace import eagerly
from mscc.ir import DType, TensorType, Value, substitute
from mscc.ir.dtypes import Array
from mscc.ir.tree import leaves

_DATA = (int, float, str, bytes, np.generic, np.ndarray, Tensor)


def call_at_run_time(
    stage: Stage, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], reason: str, *, is_effect: bool = False
) -> HostValue:
    """Leaves the call to Python, at this point of every run. An effect would need that even on constants."""
    request = (function, tuple(args), tuple(kwargs.items()))
    earlier = [leaf for leaf in leaves(request) if isinstance(stage.hosted.get(id(leaf), leaf), HostValue)]
    earlier = [stage.hosted.get(id(leaf), leaf) for leaf in earlier]
    pattern, operands = freeze(stage, request)
    drawn = stage.lessons.drawn if is_effect and not operands and not earlier else []
    unknown = [value for value in operands if value.data is None]
    if unknown and not stage.is_on_trial and not is_effect and not earlier:
        if all(evaluate_early(value, stage.rolled_loops) is not None for value in unknown):
            stage.prefer_unrolling()
    if not earlier or stage.is_on_trial:
        stage.note_callback(reason, is_inevitable=is_effect)

    location = stage.builder.location
    are_copies = [
        isinstance(each, CONTAINERS) and stage.is_local(each) and id(each) not in stage.hosted
        for each in (*args, *kwargs.values())
    ]

    def compute(arrays: Sequence[Array]) -> Any:
        with eagerly():
            function, args, keywords = thaw(pattern, arrays)
            given = zip((*args, *dict(keywords).values()), are_copies, strict=True)
            copies = [(slot := ContentsSlot(each), slot.get()) for each, is_copy in given if is_copy]
            result = function(*args, **dict(keywords))
        if not all(slot.is_unchanged(old, slot.get()) for slot, old in copies):
            raise Refusal(
                "this call changes its argument in place at run time, which compiled code would not see; "
                f"use a function that returns its result\n{location.excerpt() if location else ''}"
            )
        return result

    def position_drawn() -> int | None:
        return next((position for position, (made, _) in enumerate(drawn) if same_constant(made, request)), None)

    @functools.cache
    def sample() -> Any:
        if (position := position_drawn()) is not None:
            return drawn[position][1]
        for value in earlier:
            value.latest.value = value.sample()
        found = compute([np.array(array) for array in evaluate_sample(operands, functools.partial(_sample, stage))])
        if is_effect and all(isinstance(leaf, _DATA) for leaf in leaves(found)):
            with eagerly():
                drawn.append((request, copy.deepcopy(found)))
        return found

    result: HostValue = stage.born(HostValue(sample))

    def run(arrays: Sequence[Array]) -> list[Array]:
        position = position_drawn()
        result.latest.value = compute(arrays) if position is None else drawn.pop(position)[1]
        return []

    p.callback(p.Action(run, (reason,)), operands)
    result.inputs = [*operands, *(value for each in earlier for value in each.inputs)]
    return result


def _sample(stage: Stage, value: Value) -> Array:
    """The first call's own data where there is some, and otherwise harmless numbers."""
    if value in stage.samples:
        return stage.samples[value]
    shape = substitute(value.shape, lambda size: int(_sample(stage, size)))
    return np.full(shape, value.dtype.is_float or bool(shape and value.dtype.is_bool), value.dtype.numpy)


def _receive(stage: Stage, host: HostValue, type: TensorType, convert: Callable[[Any], Any]) -> Value:
    location = stage.builder.location

    def run(arrays: Sequence[Array]) -> list[Array]:
        with eagerly():
            array = np.asarray(convert(host.latest.value))
        if array.shape != type.shape or array.dtype != type.dtype.numpy:
            raise TypeError(
                f"Python computed {TensorType.of(array)} here, but {type} when the function was compiled; "
                f"a callback's result must keep its dtype and shape\n{location.excerpt() if location else ''}"
            )
        return [array]

    # The inputs are operands here too, so that a gradient that would pass through Python is refused, not lost.
    inputs = [value for value in dict.fromkeys(host.inputs) if value.dtype.is_float and stage.is_visible(value)]
    (value,) = p.callback(p.Action(run, ("receive",)), inputs, [type])
    return value


def host_number(stage: Stage, host: HostValue, dtype: DType, convert: Callable[[Any], Any]) -> Any:
    return as_number(_receive(stage, host, TensorType(dtype), lambda thing: dtype.numpy.type(convert(thing))))


def bring_back(stage: Stage, host: HostValue) -> Any:
    """The value as a tensor or a number that compiled code can go on with. A sample run tells its type."""
    sample = host.sample()
    if (dtype := number_type(sample)) is not None and not isinstance(sample, np.generic):
        return host_number(stage, host, dtype, lambda number: number)
    try:
        with eagerly():
            array = Tensor(sample).asnumpy()
    except TypeError:
        raise Refusal(
            f"Python computes a {type(sample).__name__} here at run time, which compiled code cannot use"
        ) from None
    value = _receive(stage, host, TensorType.of(array), lambda thing: Tensor(thing).asnumpy())
    stage.samples[value] = array
    return wrap(value)
