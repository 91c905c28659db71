"""The eager tape: operations run at once, and are also recorded as IR whose values have their data attached.

So eager mode needs no differentiation of its own. The compiler's reverse sweep runs over the tape, and what it
emits is run, and recorded, in turn.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from mscc import primitives as p
from mscc.frontend.tensor import Tensor
from mscc.frontend.trace import EAGER, Trace, current, tracing
from mscc.ir import Block, Builder, TensorType, Value, current_builder


class Tape(Trace):
    """Its values own their data, since a tensor may be written in place before the backward sweep reads it."""

    is_taping = True

    def __init__(self) -> None:
        super().__init__()
        self.builder = Builder(Block(), evaluates=True)
        self._values: dict[int, tuple[Tensor, Value]] = {}

    def read(self, tensor: Tensor) -> Value:
        if id(tensor) not in self._values:
            data = tensor._concrete().copy()
            self._values[id(tensor)] = tensor, Value(TensorType.of(data), data=data)
        return self._values[id(tensor)][1]

    def attach(self, tensor: Tensor, value: Value) -> None:
        tensor._data = np.array(value.data, order="C")
        self._values[id(tensor)] = tensor, value

    def write(self, tensor: Tensor, value: Value) -> None:
        if tensor._is_parameter:
            value = p.overwrite(self.read(tensor), value)
        super().write(tensor, value)
        self.rename(tensor, value)

    def rename(self, tensor: Tensor, value: Value) -> None:
        self._values[id(tensor)] = tensor, value


@contextmanager
def recording() -> Iterator[Block]:
    """The block that operations go to. In plain eager execution, this starts a tape."""
    if current.trace is not EAGER:
        yield current_builder().block
        return
    tape = Tape()
    with tracing(tape, tape.builder):
        yield tape.builder.block
