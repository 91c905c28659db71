"""A GradientTape begins with inputs, records any Python, and ends with a backward graph."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from mscc import primitives as p
from mscc.functional.grad import as_weights
from mscc.functional.recorded import fitted_all, is_tensor
from mscc.functional.subprograms import Interpreted
from mscc.functional.tape import recording, require_no_numpy
from mscc.ir import Op, Value, format_function
from mscc.ir.dtypes import Array
from mscc.ir.tree import leaves
from mscc.jit_cache.jit import JitFunction
from mscc.passes.simplify import simplified_copies
from mscc.staging.entry import stage_call
from mscc.tensors.tensor import Tensor, value_of, wrap
from mscc.tensors.trace import EAGER, current
from mscc.transforms import pull_back
from mscc.transforms.dead_code import remove_dead_code
from mscc.transforms.rewriter import Replay


@dataclass(frozen=True)
class TapeEntry:
    """This is one operation that ran, with the values that it read and gave. A `@jit` function is one "call"."""

    name: str
    inputs: tuple[Array, ...]
    outputs: tuple[Array, ...]


class _SavedValues(Replay):
    """While the backward graph is staged, each value from the tape is a tensor that the graph captures."""

    def __init__(self, saved: dict[Value, Tensor]) -> None:
        super().__init__()
        self._saved = saved

    def read(self, value: Value) -> Value:
        if value.data is None:
            return super().read(value)
        if value.made_by(p.constant):
            return p.literal(value.data)
        if value not in self._saved:
            self._saved[value] = Tensor.__new__(Tensor)
            self._saved[value]._data = value.data.copy()
        return value_of(self._saved[value])


class BackwardGraph:
    """This is the backward pass of what a tape recorded. `str(graph)` shows its IR.

    `graph(sens)` gives `(gradients of the inputs, gradients of the weights)`; without `sens`, each output counts once.
    """

    def __init__(self, ops: Sequence[Op], inputs: list[Value], weights: list[Value], outputs: list[Value]) -> None:
        saved: dict[Value, Tensor] = {}

        def backward(sens: Any = None) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
            seeds = [p.full(y.type, 1) for y in outputs] if sens is None else fitted_all(sens, outputs, "sens")
            gradients = tuple(map(wrap, pull_back(ops, [*inputs, *weights], outputs, seeds, _SavedValues(saved))))
            return gradients[: len(inputs)], gradients[len(inputs) :]

        self._backward = backward
        self._interpreted = Interpreted(backward)

    def __call__(self, sens: Any = None) -> Any:
        return self._interpreted(sens)

    def compile(self) -> JitFunction:
        """Return the same function as native code."""
        return JitFunction(self._backward)

    def __str__(self) -> str:
        staged = stage_call(self._backward, (), {}, {}, allows_callbacks=True)
        return format_function(remove_dead_code(simplified_copies([staged.entry.function])[0]))


class GradientTape:
    """Records the eager operations in a `with` block.

    with GradientTape(x, weights=net.trainable_params()) as tape:
        loss = net(x).sum()
    (dx,), weight_gradients = tape.backward_graph(loss)()
    """

    def __init__(self, *inputs: Tensor, weights: Any = None) -> None:
        self._tensors = [*inputs, *as_weights(weights)]
        if not all(map(is_tensor, self._tensors)):
            raise TypeError("a GradientTape watches tensors")
        self._input_count = len(inputs)
        self._ops: list[Op] | None = None

    def __enter__(self) -> GradientTape:
        if current.trace is not EAGER:
            raise RuntimeError("a GradientTape cannot begin inside `jit`, `grad` or another tape; use `vjp` there")
        self._exit = ExitStack()
        self._ops, self._trace = self._exit.enter_context(recording()).ops, current.trace
        self._variables = [value_of(tensor) for tensor in self._tensors]
        for tensor in self._tensors:
            current.trace.note_variable(tensor)
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    def _recorded(self) -> list[Op]:
        if self._ops is None:
            raise RuntimeError("the tape has not begun; use it in a `with` statement")
        return self._ops

    @property
    def entries(self) -> list[TapeEntry]:
        """What has run so far, in order."""
        return [
            TapeEntry(op.operator.name, tuple(map(p.known_data, op.operands)), tuple(map(p.known_data, op.results)))
            for op in self._recorded()
        ]

    def backward_graph(self, outputs: Any) -> BackwardGraph:
        """The backward pass from `outputs`: a tensor, or tuples, lists and dicts of tensors."""
        ops, count = list(self._recorded()), self._input_count
        require_no_numpy(ops, self._variables)
        values = [self._trace.read(item) for item in leaves(outputs) if is_tensor(item)]
        return BackwardGraph(ops, self._variables[:count], self._variables[count:], values)
