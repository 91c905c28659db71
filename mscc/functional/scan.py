"""The library's loop is Python's when it runs eagerly, and in compiled code native, whatever its length."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from mscc import primitives as p
from mscc.functional.subprograms import stage_block
from mscc.ir import Dim, Value
from mscc.ir.dtypes import bool_
from mscc.tensors.tensor import Tensor, as_number, value_of, wrap
from mscc.tensors.trace import current

Step = Callable[[Any, Sequence[Tensor]], Sequence[Tensor]]


def scan(step: Step, state: Sequence[Tensor], length: Dim) -> tuple[Sequence[Tensor], Tensor]:
    """Repeat `state = step(index, state)`. Gives the last state, and the first tensor of each new one, stacked.

    `step` keeps the types of the state, and writes to nothing.
    """
    if not current.trace.is_staging:
        assert isinstance(length, int)
        first = value_of(state[0])
        rows = [p.zeros(first.type.with_shape((0, *first.shape)))]
        for iteration in range(length):
            state = step(iteration, state)
            rows.append(p.reshape(value_of(state[0]), shape=(1, *first.shape)))
        return state, wrap(p.concat(*rows, axis=0))
    initials = [value_of(tensor) for tensor in state]
    index, carries = Value(p.INDEX, "iteration"), [Value(initial.type, "state") for initial in initials]
    current.trace.ranges[index] = (0, length - 1)

    def body() -> list[Tensor]:
        new = step(as_number(index, bits=31), [wrap(carry) for carry in carries])
        # Equal sizes may have different symbolic forms.
        values = [p.reshape(value_of(tensor), shape=carry.shape) for tensor, carry in zip(new, carries, strict=True)]
        return [wrap(value) for value in (p.scalar(True, bool_), *values, values[0])]

    block = stage_block(body, "a step of a scan").block
    block.params = [index, *carries]
    *finals, stack = p.loop(p.dim_value(length), p.scalar(True, bool_), initials, block).results[1:]
    return [wrap(final) for final in finals], wrap(stack)
