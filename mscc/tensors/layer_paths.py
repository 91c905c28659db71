"""Gives each call of a Cell its path, such as `net.backbone.layer1.0`, while scopes are recorded."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any

from mscc.ir import current_builder
from mscc.ir.scopes import Layer, Operation
from mscc.tensors.context import checks_finite
from mscc.tensors.eager_checks import run_checked
from mscc.tensors.trace import current


@dataclass
class LayerCall:
    cell: Any
    path: tuple[str, ...]
    # It shows where the call lies among the user's frames.
    frame: FrameType

    @functools.cached_property
    def names(self) -> dict[int, str]:
        """Return, by id, the path from this Cell to each one below it."""
        return {id(cell): name for name, cell in self.cell.cells_and_names()}


def _path_of(cell: Any) -> tuple[str, ...]:
    for outer in reversed(current.layers):
        if (name := outer.names.get(id(cell))) is not None:
            return (*outer.path, *(f".{part}" for part in name.split(".") if part))
    # No open call holds it as a child, so it goes by how the program reached it.
    first, *rest = current.trace.label(cell).removeprefix("self.").split(".")
    start = (*current.layers[-1].path, f".{first}") if current.layers else (first,)
    return (*start, *(f".{part}" for part in rest))


def call_layer(cell: Any, forward: Callable[[], Any], arguments: Any) -> Any:
    """Run `forward`, which is the call of the Cell, in a scope of its own."""
    builder, name, path = current_builder(), type(cell).__name__, _path_of(cell)
    current.layers.append(LayerCall(cell, path, sys._getframe()))
    try:
        if current.trace.is_staging:
            with builder.within(Layer, path), builder.within(Operation, name):
                return forward()
        weights = [parameter for _, parameter in cell.parameters_and_names(expand=False)]
        return run_checked(name, forward, (arguments, weights)) if checks_finite() else forward()
    finally:
        current.layers.pop()
