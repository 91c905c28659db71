"""Applies `check_finite` to eager execution: each operation's results are checked as it returns them to the user."""

from __future__ import annotations

import functools
import linecache
import math
import sys
import sysconfig
from collections.abc import Callable, Iterator
from dataclasses import replace
from types import FrameType
from typing import Any, TypeVar

import numpy as np

from mscc.ir import Block, Location, Op, Value, current_builder
from mscc.ir.dtypes import Array
from mscc.ir.scopes import Called, Layer, Operation, Root, Scope
from mscc.ir.tree import leaves
from mscc.primitives.numerics import computable
from mscc.tensors.context import checks_finite
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import Trace, current
from mscc.transforms.finite.analysis import Risk, risk_of
from mscc.transforms.finite.messages import call_stack, culprit

R = TypeVar("R")
# These modules only pass a call on to an operator.
_WRAPPERS = frozenset(
    f"mscc.{name}"
    for name in ("ops.aliases", "ops.registry", "tensors.arithmetic", "tensors.mutation", "tensors.precision")
)


@functools.cache
def _installed() -> tuple[str, ...]:
    return ("<frozen", sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_library(frame: FrameType) -> bool:
    return _module_of(frame).partition(".")[0] == "mscc"


def starts_operation() -> bool:
    """Return whether the operator that is being called is one to check, and not a part of another."""
    if current.trace.is_staging or not checks_finite():
        return False
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and _module_of(frame) in _WRAPPERS:
        frame = frame.f_back
    return frame is None or not _is_library(frame) or frame.f_code is Trace.call.__code__


def _location_of(name: str) -> Location:
    """Return the user's line, with the scopes that Python's stack shows."""
    layers = {call.frame: call.path for call in current.layers}
    # Innermost first: the user's lines, and the paths of the layers between them.
    steps: list[Location | tuple[str, ...]] = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        code, has_line = frame.f_code, any(isinstance(step, Location) for step in steps)
        if frame in layers:
            steps.append(layers[frame])
        elif not _is_library(frame) and _module_of(frame) != "contextlib":  # A gradient's call runs in a context.
            if not (has_line and code.co_filename.startswith(_installed())) or code.co_name == "construct":
                text = linecache.getline(code.co_filename, frame.f_lineno).strip()
                steps.append(Location(code.co_filename, frame.f_lineno, code.co_name, text))
            if code.co_name == "<module>":
                break
        frame = frame.f_back
    scope: Scope = Root(None, checks_finite=True)
    line = None
    for step in reversed(steps):
        if isinstance(step, Location):
            scope, line = scope if line is None else Called(scope, line), step
        else:
            scope = Layer(scope, step)
    return replace(line or Location.in_library(), scope=Operation(scope, name))


def _is_trainable(tensor: Tensor) -> bool:
    return tensor._is_parameter and bool(getattr(tensor, "requires_grad", False))


def _worst(data: Array | None) -> float:
    """Return NaN if the array holds one, or else an infinity that it holds, or else 0."""
    numbers = np.zeros(0) if data is None else computable(data)
    if numbers.dtype.kind not in "fc" or np.isfinite(numbers).all():
        return 0
    numbers = np.stack([numbers.real, numbers.imag])
    return math.nan if np.isnan(numbers).any() else float(numbers[np.isinf(numbers)].max())


class OpenOperation:
    """This is a call of the library that has not returned yet."""

    def __init__(self, name: str, arguments: Any, block: Block) -> None:
        self.location = _location_of(name)
        self.tensors = [each for each in leaves(arguments) if isinstance(each, Tensor)]
        self.is_scaled = any(tensor._is_scaled for tensor in self.tensors)
        # Each Parameter that it has written, with its contents before that.
        self.journal: dict[int, tuple[Tensor, Array]] = {}
        self._block, self._start = block, len(block.ops)

    def _own_ops(self) -> Iterator[Op]:
        return (op for op in self._block.ops[self._start :] if op.location is self.location)

    def before_write(self, tensor: Tensor, value: Value, *, is_checked: bool) -> None:
        if is_checked and (tensor._is_parameter or any(tensor is each for each in self.tensors)):
            self.check(tensor, value.data)
        if tensor._is_parameter and id(tensor) not in self.journal:
            self.journal[id(tensor)] = tensor, tensor._concrete().copy()

    def check(self, tensor: Tensor, data: Array | None) -> None:
        """Raise if the contents that the operation gives to the tensor are a fault."""
        if self.is_scaled and not _is_trainable(tensor):
            tensor._is_scaled = True
        if tensor._is_scaled or not (found := _worst(data)):
            return
        is_nan, risk = math.isnan(found), max(map(risk_of, self._own_ops()), default=Risk.NONE)
        if risk < (Risk.PASSES_ON if is_nan else Risk.MAKES):
            return

        def holds_it(data: Array | None) -> bool:
            return math.isnan(_worst(data)) if is_nan else bool(_worst(data))

        for weight in (each for each in self.tensors if each._is_parameter):
            if _worst(weight._data) if _is_trainable(weight) else is_nan and holds_it(weight._data):
                self._stop(_worst(weight._data), f"the weight `{getattr(weight, 'name', '')}`")
        first = next((op for op in self._own_ops() if any(holds_it(x.data) for x in (*op.operands, *op.results))), None)
        was_given = first is not None and (not risk_of(first) or any(holds_it(x.data) for x in first.operands))
        if is_nan or self.is_scaled or not was_given:
            self._stop(found, "an operand" if was_given else "")

    def _stop(self, found: float, origin: str) -> None:
        stack = "".join(map(str, call_stack(self.location, (), quotes_source=True)))
        raise FloatingPointError(f"{found}{culprit(self.location, '', origin)}{stack}")


def run_checked(name: str, run: Callable[[], R], arguments: Any) -> R:
    """Run one operation, and check its results. If it stops, each Parameter that it wrote gets its contents back."""
    builder = current_builder()
    block = builder.block if current.trace.is_taping else Block()
    operation = OpenOperation(name, arguments, block)
    current.operations.append(operation)
    try:
        with builder.inside(block), builder.at(operation.location):
            result = run()
        for tensor in leaves(result):
            if isinstance(tensor, Tensor) and not any(tensor is each for each in operation.tensors):
                operation.check(tensor, tensor._data)
        return result
    except FloatingPointError:
        for tensor, old in operation.journal.values():
            np.copyto(tensor._concrete(), old)
            tensor._changed()
        raise
    finally:
        current.operations.pop()
