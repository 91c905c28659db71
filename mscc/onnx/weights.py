"""Tells a graph's weights from its constants. ONNX itself makes no difference between them."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence

from mscc.ir import dtypes
from mscc.ir.dtypes import Array
from mscc.onnx.graph import LocalFunction, Node
from mscc.onnx.table import RULES
from mscc.primitives.base import MAX_FOLDED_SIZE
from mscc.tensors.parameter import Parameter


class Weights:
    """Makes the Parameters of one model."""

    def __init__(self) -> None:
        self.parameters: dict[str, Parameter] = {}

    def among(
        self, arrays: Mapping[str, Array], initializers: Collection[str], nodes: Sequence[Node]
    ) -> dict[str, Array | Parameter]:
        """Returns the arrays of a graph, with its weights as Parameters.

        Its float `initializers` can be trained, unless they are scalars or a rule says otherwise. Any other array is a
        weight only if it is large or quantized.
        """
        constants = _sources(nodes, "constants")
        frozen = _sources(nodes, "frozen")
        found: dict[str, Array | Parameter] = dict(arrays)
        for name, array in arrays.items():
            is_float = dtypes.from_numpy(array.dtype).is_float
            is_learned = name in initializers and (is_float or array.dtype.name in ("int8", "uint8"))
            if name not in constants and array.size and (array.size > MAX_FOLDED_SIZE or (is_learned and array.ndim)):
                names = itertools.chain([name], (f"{name}.{number}" for number in itertools.count(1)))
                own = next(each for each in names if each not in self.parameters)
                is_trained = is_learned and is_float and name not in frozen
                found[name] = self.parameters[own] = Parameter(array, own, requires_grad=is_trained)
        return found


def _backward(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in reversed(nodes):
        yield node
        for graph in node.subgraphs():
            yield from _backward(graph.nodes)


def _sources(nodes: Sequence[Node], role: str) -> set[str]:
    """Returns the values that rules take in this role, and what is merely rearranged into those."""
    names: set[str] = set()
    for node in _backward(nodes):
        if node.op_type in RULES:
            names.update(node.inputs[at] for at in getattr(RULES[node.op_type], role) if at < len(node.inputs))
        if isinstance(node.definition, LocalFunction):
            body = node.definition.body
            inner = _sources(body.nodes, role)
            names.update(name for name, own in zip(node.inputs, body.inputs, strict=False) if own.name in inner)
        if node.op_type in ("Cast", "Concat", "Identity", "Reshape", "Unsqueeze") and node.outputs[0] in names:
            names.update(node.inputs)
    return names
