"""An ONNX graph as mscc holds it: checked, with its attributes decoded and its weights as Parameters."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mscc.ir import DType, Location
from mscc.ir.dtypes import Array
from mscc.tensors.parameter import Parameter
from mscc.tensors.tensor import Tensor


@dataclass(frozen=True)
class Declaration:
    """Holds what the file says of a graph's input or output. Whatever it leaves open is None."""

    name: str
    dtype: DType | None = None
    # A size that is given at run time has a name, which may be empty.
    shape: tuple[int | str, ...] | None = None


@dataclass(frozen=True)
class LocalFunction:
    """The definition of a node by a function of the file's own, which is the same for all operands."""

    body: Graph

    def __call__(self, operands: Sequence[Tensor | None]) -> Graph:
        return self.body


@dataclass(frozen=True, eq=False)
class Node:
    op_type: str
    # An optional input or output that is left out has an empty name.
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any]
    location: Location
    # For a node that has no rule, it gives the function that defines the node for these operands.
    definition: Callable[[Sequence[Tensor | None]], Graph] | None = None

    def subgraphs(self) -> Iterator[Graph]:
        return (each for each in self.attributes.values() if isinstance(each, Graph))

    def reads(self) -> set[str]:
        """Returns the names that it uses, with those that its subgraphs take from around them."""
        return {*filter(None, self.inputs), *(name for graph in self.subgraphs() for name in graph.captures)}


@dataclass(frozen=True, eq=False)
class Graph:
    inputs: tuple[Declaration, ...]
    outputs: tuple[Declaration, ...]
    nodes: tuple[Node, ...]
    initializers: Mapping[str, Array | Parameter]
    # The names that it takes from the graphs around it.
    captures: frozenset[str]
