"""On the eager tape, operations run at once, and are also recorded as IR whose values have their data attached.

So eager mode needs no differentiation of its own. The compiler's reverse sweep runs over the tape, and what it
emits is run, and recorded, in turn.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import Block, Builder, Op, TensorType, Value, current_builder
from mscc.ir.dtypes import Array
from mscc.ir.tree import leaves
from mscc.staging.errors import Refusal
from mscc.staging.objects.source import caller
from mscc.tensors.float_callers import IMPLICIT
from mscc.tensors.gpu_storage import differs
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import EAGER, Trace, current, tracing
from mscc.transforms.dataflow import differentiable

# These read only a tensor's shape and dtype, or are constant between steps, so no gradient is lost.
_FLAT = frozenset("zeros_like ones_like empty_like floor ceil rint round around trunc fix sign floor_divide".split())
# A value that NumPy read is marked by a copy, whose name is this and then the function's.
_MARK = "numpy."
# The same inside a function that has a gradient rule of its own, where only forward mode misses anything.
_MARK_UNDER_RULE = "ruled numpy."


class ThroughNumpy(Refusal):
    """A variable went into NumPy, where the tape cannot follow it."""


class Tape(Trace):
    """Its values own their data, since a tensor may be written in place before the backward sweep reads it."""

    is_taping = True

    def __init__(self) -> None:
        super().__init__()
        self.builder = Builder(Block(), evaluates=True)
        self._values: dict[int, tuple[Tensor, Value]] = {}
        # The ids of the tensors that were made here and never lent to NumPy, so that nothing else can write them.
        self._private: set[int] = set()

    def read(self, tensor: Tensor) -> Value:
        if id(tensor) in self._private:
            return self._values[id(tensor)][1]
        data, value = tensor._concrete(), self._values.get(id(tensor), (tensor, None))[1]
        if value is None or (known := np.asarray(value.data)).shape != data.shape or known.dtype != data.dtype:
            value = Value(TensorType.of(data), data=data.copy())
        elif (is_changed := differs(known, data)).any():
            # NumPy, another thread or another library wrote it. What they wrote is a constant.
            new = p.literal(data.copy())
            value = p.overwrite(value, new) if tensor._is_parameter else p.select(p.literal(is_changed), new, value)
        self._values[id(tensor)] = tensor, value
        return value

    def has_read_scaled(self) -> bool:
        return any(tensor._is_scaled for tensor, _ in self._values.values())

    def attach(self, tensor: Tensor, value: Value) -> None:
        tensor._data = np.array(value.data, order="C")
        self._values[id(tensor)] = tensor, value
        if not tensor._is_parameter:
            self._private.add(id(tensor))

    def contents(self, tensor: Tensor) -> Array:
        self._private.discard(id(tensor))
        return tensor._concrete()

    def write(self, tensor: Tensor, value: Value) -> None:
        if tensor._is_parameter:
            value = p.overwrite(self.read(tensor), value)
        super().write(tensor, value)
        self.rename(tensor, value)

    def rename(self, tensor: Tensor, value: Value) -> None:
        self._values[id(tensor)] = tensor, value

    def note_numpy_call(self, function: Any, arguments: Any, result: Any) -> None:
        tensors = [each for each in leaves(arguments) if isinstance(each, Tensor)]
        if isinstance(function, np.ufunc):
            # It has just converted its operands, and only now shows whether it makes floats of them.
            ops, count = self.builder.block.ops, sum(tensor.dtype.is_inexact for tensor in tensors)
            for op in ops[len(ops) - count :]:
                if op.operator is p.identity and op.result.name == f"{_MARK}asarray":
                    op.result.name = ""
        if result is None and isinstance(first := next(leaves(arguments), None), np.ndarray):
            result = first  # As in `np.copyto`.
        has_floats = any(np.asarray(each).dtype.kind in "fc" for each in leaves(result))
        if has_floats and function.__name__ not in _FLAT:
            for tensor in tensors:
                self.note_conversion(function.__name__, tensor)

    def note_conversion(self, cause: str, tensor: Tensor) -> None:
        with self.builder.at(caller()):
            p.identity(self.read(tensor)).name = _MARK + cause


@contextmanager
def under_gradient_rule() -> Iterator[None]:
    """Allow NumPy in here, since reverse mode will not look at these operations."""
    ops = current_builder().block.ops if current.trace.is_taping else []
    start = len(ops)
    yield
    for op in ops[start:]:
        if op.operator is p.identity and op.result.name.startswith(_MARK):
            op.result.name = op.result.name.replace(_MARK, _MARK_UNDER_RULE)


def require_no_numpy(ops: Sequence[Op], variables: Sequence[Value], *, is_forward: bool = False) -> None:
    """Refuse a derivative that would leave out what NumPy computed from the variables."""
    prefixes = (_MARK, _MARK_UNDER_RULE) if is_forward else _MARK
    marks = [op for op in ops if op.operator is p.identity and op.result.name.startswith(prefixes)]
    active = differentiable(ops, variables, [op.result for op in marks]) if marks else ()
    for op in marks:
        if op.result in active:
            name = op.result.name.partition(".")[2]
            what, way_out = f"NumPy's `{name}`", "give it `x.asnumpy()`"
            if name == IMPLICIT:
                what, way_out = "what takes a tensor for a float", "write `float(x)`"
            raise ThroughNumpy(
                f"no gradient passes through {what} here; use `jit`, `ops` or `mindspore.numpy`, or {way_out} if you "
                "want no gradient" + (f"\n{op.location.excerpt()}" if op.location else "")
            )


@contextmanager
def recording() -> Iterator[Block]:
    """Yield the block that operations go to. In plain eager execution, this starts a tape."""
    if current.trace is not EAGER:
        yield current_builder().block
        return
    tape = Tape()
    with tracing(tape, tape.builder):
        yield tape.builder.block
