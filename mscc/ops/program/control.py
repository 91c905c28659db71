"""Loops and choices as operators, and operators on Python's own numbers and sequences.

Each is the Python statement that it stands for, and is staged as that would be in the user's function.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from mscc import primitives as p
from mscc.ir.dtypes import bool_
from mscc.ops.operands import read
from mscc.ops.registry import EXPORTS, Primitive
from mscc.staging.objects.source import interpreted
from mscc.tensors.promotion import operand_value
from mscc.tensors.tensor import as_dtype, only_element, python_type_of
from mscc.tensors.trace import invoke


@interpreted
def _while_loop(cond_func: Any, loop_func: Any, state: Any) -> Any:
    while cond_func(state):
        state = loop_func(state)
    return state


@interpreted
def _fori_loop(lower: Any, upper: Any, loop_func: Any, state: Any) -> Any:
    for index in range(lower, upper):
        state = loop_func(index, state)
    return state


@interpreted
def _scan(loop_func: Any, state: Any, xs: Any, length: Any) -> Any:
    if xs is not None and length is not None and len(xs) != length:
        raise ValueError("Scan's `length` differs from that of `xs`")
    outputs = []
    for item in range(length) if xs is None else xs:
        state, output = loop_func(state, None if xs is None else item)
        outputs.append(output)
    return state, outputs


@interpreted
def _either(condition: Any, if_true: Any, if_false: Any) -> Any:
    return if_true if condition else if_false


class WhileLoop(Primitive):
    """Repeats `value = loop_func(value)` while `cond_func(value)` holds, and gives the last value."""

    def __call__(self, cond_func: Callable[..., Any], loop_func: Callable[..., Any], init_val: Any) -> Any:
        return invoke(_while_loop, cond_func, loop_func, init_val)


class ForiLoop(Primitive):
    """Repeats `value = loop_func(i, value)` for `i` in `range(lower, upper)`. The compiler decides on unrolling."""

    def __call__(
        self, lower: Any, upper: Any, loop_func: Callable[..., Any], init_val: Any, unroll: bool = True
    ) -> Any:
        return invoke(_fori_loop, lower, upper, loop_func, init_val)


class Scan(Primitive):
    """Repeats `carry, y = loop_func(carry, x)` for `x` in `xs`, and gives the last carry and the list of each `y`."""

    def __call__(
        self, loop_func: Callable[..., Any], init: Any, xs: Any, length: Any = None, unroll: bool = True
    ) -> Any:
        if xs is None and length is None:
            raise ValueError("Scan needs `xs`, or else a `length`")
        return invoke(_scan, loop_func, init, xs, length)


class Assert(Primitive):
    """Raises RuntimeError unless the condition holds, showing the first `summarize` elements of each tensor."""

    def __init__(self, summarize: int = 3) -> None:
        super().__init__()
        self.summarize = summarize

    def __call__(self, condition: Any, input_data: Any) -> None:
        shown: list[Any] = []
        for tensor in input_data:
            shown += ["\n", read(tensor.ravel()[: self.summarize])]
        p.require(only_element(operand_value(condition, bool_)), RuntimeError, "an assertion failed", *shown)


def switch(condition: Any, if_true: Any, if_false: Any) -> Any:
    """Returns `if_true if condition else if_false`, for any objects."""
    return invoke(_either, condition, if_true, if_false)


def switch_layer(index: Any, layers: Any) -> Any:
    """Returns `layers[index]`."""
    return invoke(_item, layers, index)


@interpreted
def _item(items: Any, index: Any) -> Any:
    return items[index]


def scalar_cast(input_x: Any, input_y: Any) -> Any:
    """Returns a number, or a tensor's one element, as the Python type that goes with the dtype `input_y`."""
    dtype = as_dtype(input_y)
    return invoke(python_type_of(dtype), input_x)


def _offer(name: str, function: Callable[..., Any]) -> None:
    def apply(*args: Any) -> Any:
        return invoke(function, *args)

    apply.__name__ = apply.__qualname__ = name
    apply.__doc__ = f"Applies Python's `{function.__name__}`."
    EXPORTS[name] = apply


EXPORTS.update({each.__name__: each for each in (WhileLoop, ForiLoop, Scan, Assert, switch, switch_layer, scalar_cast)})
for _name in "add sub mul floordiv mod pow eq ne lt le gt ge".split():
    _offer(f"scalar_{_name}", getattr(operator, _name))
_PYTHON_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "scalar_div": operator.truediv,
    "scalar_uadd": operator.pos,
    "scalar_usub": operator.neg,
    "scalar_max": max,
    "scalar_min": min,
    "scalar_log": math.log,
    "bool_not": operator.not_,
    "tuple_len": len,
    "list_len": len,
    "list_getitem": _item,
    "make_range": range,
    "make_slice": slice,
    "shape_mul": math.prod,
}
for _name, _function in _PYTHON_FUNCTIONS.items():
    _offer(_name, _function)
