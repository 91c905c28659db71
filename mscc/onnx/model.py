"""The Cell that an ONNX file becomes."""

from __future__ import annotations

import inspect
import keyword
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from mscc.nn import Cell
from mscc.onnx import operators as operators
from mscc.onnx.evaluation import evaluate
from mscc.onnx.graph import Declaration, Graph
from mscc.onnx.operators.sequences import Stacked
from mscc.ops.arrays.layout import dims_of
from mscc.ops.operands import read
from mscc.staging.arguments import Symbol
from mscc.tensors.parameter import Parameter, ParameterTuple
from mscc.tensors.shapes import require_equal
from mscc.tensors.tensor import Tensor, as_tensor, wrap

# What exporters call a size that they have no name for.
_UNNAMED = ("", "?", "*", "None", "-1")


def load(path: str | os.PathLike[str]) -> Model:
    """Reads an ONNX file, with any external data beside it, as a Cell whose weights are Parameters."""
    try:
        from mscc.onnx.reading import read_graph
    except ModuleNotFoundError as error:
        raise ImportError(f"reading an ONNX file needs `{error.name}`; run: pip install 'mscc[onnx]'") from None
    return Model(*read_graph(Path(path)))


def _identifiers(names: Iterable[str]) -> dict[str, str]:
    """Gives each name one that Python accepts, and that no other has."""
    found: dict[str, str] = {}
    for name in dict.fromkeys(names):
        own = re.sub(r"\W+", "_", str(name), flags=re.ASCII).strip("_")
        own = own if own[:1].isalpha() else f"x{own}"
        while keyword.iskeyword(own) or own == "self" or own in found.values():
            own += "_"
        found[name] = own
    return found


class Model(Cell):
    """An ONNX graph. It takes the graph's inputs in order or by name, and gives its output, or a tuple of several."""

    def __init__(self, graph: Graph, weights: Iterable[Parameter]) -> None:
        super().__init__()
        self._graph = graph
        self.weights = ParameterTuple(weights)
        self._names = _identifiers(self.input_names)
        self.__signature__ = inspect.Signature(
            [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in self._names.values()]
        )

    @property
    def input_names(self) -> list[str]:
        """Returns the names of the graph's inputs, as the file has them."""
        return [each.name for each in self._graph.inputs]

    @property
    def output_names(self) -> list[str]:
        """Returns the names of the graph's outputs, as the file has them."""
        return [each.name for each in self._graph.outputs]

    @property
    def input_types(self) -> tuple[Tensor, ...]:
        """Returns a placeholder for each input, with the file's named sizes open, as `set_inputs` takes them."""
        sizes = (size for each in self._graph.inputs for size in each.shape or ())
        names = _identifiers(size for size in sizes if isinstance(size, str) and size not in _UNNAMED)
        symbols = {size: Symbol(min=0, unique=True, name=name) for size, name in names.items()}

        def placeholder(declared: Declaration) -> Tensor:
            if declared.shape is None:
                return Tensor(shape=None, dtype=declared.dtype)
            shape = [size if isinstance(size, int) else symbols.get(size, Symbol(min=0)) for size in declared.shape]
            return Tensor(shape=shape, dtype=declared.dtype)

        return tuple(map(placeholder, self._graph.inputs))

    def as_function(self) -> Callable[..., Any]:
        """Returns it as a function whose parameters are named after the graph's inputs."""

        def run(*inputs: Any, **named: Any) -> Any:
            return self(*inputs, **named)

        vars(run)["__signature__"] = self.__signature__
        return run

    def construct(self, /, *inputs: Any, **named: Any) -> Any:
        try:
            given = self.__signature__.bind(
                *inputs, **{self._names.get(name, name): x for name, x in named.items()}
            ).args
        except TypeError as error:
            raise TypeError(f"this model takes the inputs {self.input_names}: {error}") from None
        if self._compute_dtype is not None:  # A graph states its own dtypes, so mixed precision stops at its edge.
            pairs = zip(given, self._graph.inputs, strict=True)
            given = tuple(self.cast_inputs(x, own.dtype) if own.dtype and own.dtype.is_float else x for x, own in pairs)
        operands = list(map(_checked, given, self._graph.inputs))
        results = tuple(map(_result, evaluate(self._graph, operands, {})))
        if self._compute_dtype is not None:
            results = self.cast_inputs(results, self._compute_dtype)
        return results[0] if len(results) == 1 else results

    def extend_repr(self) -> str:
        return f"inputs={self.input_names}, outputs={self.output_names}, nodes={len(self._graph.nodes)}"


def _checked(given: Any, declared: Declaration) -> Tensor:
    """An exporter writes the sizes that it saw into the graph, so other ones would give wrong results."""
    x = as_tensor(given)
    if declared.dtype is not None and declared.dtype is not x.dtype:
        raise TypeError(f"the model's input {declared.name!r} is {declared.dtype.name}, but it is given {x.dtype.name}")
    if declared.shape is None:
        return x
    own = dims_of(x)
    message = (f"the model's input {declared.name!r} has shape {list(declared.shape)}, but it is given ", own)
    require_equal(len(own), len(declared.shape), *message)
    shape = tuple(wanted if isinstance(wanted, int) else size for size, wanted in zip(own, declared.shape, strict=True))
    for size, wanted in zip(own, shape, strict=True):
        require_equal(size, wanted, *message)
    return x if shape == own else x.reshape(shape)


def _result(value: Any) -> Any:
    """Each result is a tensor of its own, even where the graph gives back an input or a weight."""
    if isinstance(value, Stacked):
        return list(value.rows)
    return list(map(_result, value)) if isinstance(value, tuple) else None if value is None else wrap(read(value))
