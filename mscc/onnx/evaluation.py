"""Runs a graph node by node, on mscc's operators. As with any Cell, the current trace runs, tapes or stages those."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mscc.ir import current_builder
from mscc.ir.dtypes import float16, float32
from mscc.ir.scopes import Layer, Operation
from mscc.onnx.graph import Graph, Node
from mscc.onnx.table import RULES, Subgraph
from mscc.ops.math.elementwise import cast
from mscc.staging.errors import places_of
from mscc.tensors.context import checks_finite
from mscc.tensors.eager_checks import run_checked
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import current


@dataclass(frozen=True)
class _Unrounded:
    """Holds a float16 value in the float32 that it was computed in."""

    wide: Tensor


def evaluate(graph: Graph, inputs: Sequence[Any], outer: Mapping[str, Any], *, cites: bool = True) -> list[Any]:
    """Returns the graph's outputs. Unless it `cites` its own nodes, their work is that of the node that it defines."""
    if len(inputs) > len(graph.inputs):
        raise ValueError(f"a graph with {len(graph.inputs)} inputs is given {len(inputs)}")
    values: dict[str, Any] = {name: outer[name] for name in graph.captures} | dict(graph.initializers)
    values |= {each.name: inputs[at] if at < len(inputs) else None for at, each in enumerate(graph.inputs)}
    last_readers = {name: node for node in graph.nodes for name in node.reads()}
    kept = {each.name for each in graph.outputs}
    for node in graph.nodes:
        try:
            results = _cited_results(node, values) if cites else _results(node, values, cites)
            values.update(zip(node.outputs, results, strict=False))
        except Exception as error:
            if cites:
                _blame(error, node)
            raise
        for name in node.reads():
            if last_readers[name] is node and name not in kept:
                del values[name]
    return [_operand(values[each.name]) for each in graph.outputs]


def _cited_results(node: Node, values: Mapping[str, Any]) -> list[Any]:
    """A node is one operation, and a layer whose path is its name."""
    run, builder = functools.partial(_results, node, values, True), current_builder()
    if not current.trace.is_staging:
        return run_checked(node.op_type, run, [values.get(name) for name in node.inputs]) if checks_finite() else run()
    model = current.layers[-1].path if current.layers else ()
    path = (*model, *(f"/{part}" for part in node.location.node.split("/") if part))
    with (
        builder.at(builder.in_scope(node.location)),
        builder.within(Layer, path),
        builder.within(Operation, node.op_type),
    ):
        return run()


def _operand(value: Any) -> Any:
    if isinstance(value, _Unrounded):
        return cast(value.wide, float16)
    return Tensor(value) if isinstance(value, np.ndarray) else value


def _are_float16(values: Sequence[Any]) -> bool:
    names = {"float16" if isinstance(x, _Unrounded) else x.dtype.name for x in values if x is not None}
    return {name for name in names if "float" in name} == {"float16"}


def _widened(value: Any) -> Any:
    if isinstance(value, _Unrounded):
        return value.wide
    operand = _operand(value)
    return cast(operand, float32) if operand is not None and operand.dtype is float16 else operand


def _results(node: Node, values: Mapping[str, Any], cites: bool) -> list[Any]:
    def bound(graph: Graph) -> Subgraph:
        return Subgraph(graph, lambda *inputs: evaluate(graph, inputs, values, cites=cites))

    inputs = [values[name] if name else None for name in node.inputs]
    if node.definition is not None:
        operands = list(map(_operand, inputs))
        return evaluate(node.definition(operands), operands, {}, cites=False)
    attributes = {name: bound(each) if isinstance(each, Graph) else each for name, each in node.attributes.items()}
    rule = RULES[node.op_type]
    widens = rule.widens and _are_float16(inputs)
    operands = list(map(_widened if widens else _operand, inputs))
    given = rule.function(*operands, **attributes)
    if inputs and isinstance(inputs[0], _Unrounded) and given is operands[0]:
        return inputs[:1]  # A node that changes nothing does not round either.
    results = given if isinstance(given, list) else [given]
    if any(node.outputs[len(results) :]):
        raise NotImplementedError(f"{node.op_type} gives {len(results)} outputs here, and not {len(node.outputs)}")
    return [_Unrounded(each) if widens and each.dtype is float32 else each for each in results]


def _blame(error: Exception, node: Node) -> None:
    if current.trace.is_staging:
        places_of(error).append(node.location)
    elif len(error.args) == 1 and isinstance(error.args[0], str):
        error.args = (f"{error.args[0]}\n{node.location.excerpt()}",)
