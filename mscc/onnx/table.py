"""The table from ONNX's operators to mscc's.

A rule takes a node's inputs by position, with None for one that is left out, and its attributes by name, with ONNX's
defaults filled in. So an attribute that a later opset made an input needs nothing more. The keywords `opset` and
`outputs` ask for the operator's version and the number of outputs. Several results come back as a list.

An operator without a rule is computed by the function that ONNX defines it with, if it has one.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from mscc import primitives as p
from mscc.ir import Dim
from mscc.ir.dtypes import Array
from mscc.onnx.graph import Graph
from mscc.ops.operands import read
from mscc.tensors.scalarize import dims_in
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import NeedsRunTime, current

F = TypeVar("F", bound=Callable[..., Any])

# A rule knows nothing of what a later version of its operator may mean.
LATEST_OPSET = 29


@dataclass(frozen=True)
class Rule:
    function: Callable[..., Any]
    since: int
    keywords: frozenset[str]
    ignores: tuple[str, ...]
    constants: tuple[int, ...]
    frozen: tuple[int, ...]
    widens: bool


RULES: dict[str, Rule] = {}


def rule(
    *op_types: str,
    since: int = 1,
    ignores: str = "",
    passes: str = "",
    constants: tuple[int, ...] = (),
    frozen: tuple[int, ...] = (),
    widens: bool = False,
) -> Callable[[F], F]:
    """Enters a function in the table, for the opsets from `since` on.

    It `ignores` attributes that change nothing, and `passes` on those that its `**` parameter takes. A node with any
    other attribute that the function does not name is refused. What the file gives for the inputs at the positions in
    `constants` is no Parameter, and for those in `frozen` none that training changes. A rule that `widens` does
    float16 arithmetic in float32, and the next such rule takes its result unrounded, as ONNX Runtime has it on a CPU.
    """

    def register(function: F) -> F:
        keywords = frozenset([*inspect.signature(function).parameters, *passes.split()])
        entry = Rule(function, since, keywords, tuple(ignores.split()), constants, frozen, widens)
        RULES.update(dict.fromkeys(op_types, entry))
        return function

    return register


class Subgraph(NamedTuple):
    """Stands for a graph attribute. `run` takes the graph's inputs, and sees the values around the node."""

    graph: Graph
    run: Callable[..., list[Any]]


def dims(given: Any) -> list[Dim]:
    """Returns the integers of an input or of an attribute, as symbolic sizes where they are not constants."""
    if isinstance(given, Tensor):
        return dims_in(read(given))
    return [] if given is None else [given] if isinstance(given, int) else list(given)


def ints(given: Any, what: str) -> list[int]:
    """Returns the integers of an input or of an attribute that decides what code is generated."""
    found = dims(given)
    known = [each for each in found if isinstance(each, int)]
    if len(known) < len(found):
        raise _not_constant(what)
    return known


def constant(tensor: Tensor, what: str) -> Array:
    try:
        return current.trace.contents(tensor)
    except NeedsRunTime:
        raise _not_constant(what) from None


def number(tensor: Tensor) -> Any:
    """Returns the one element of a constant as a Python number, or else None."""
    return p.uniform_value(read(tensor)) if read(tensor).type.size == 1 else None


def _not_constant(what: str) -> NotImplementedError:
    return NotImplementedError(
        f"{what} must be known when compiling, but the model computes that from its inputs; "
        "make it a constant, or fix the sizes that it depends on"
    )
