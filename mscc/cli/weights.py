"""`--weights`: fills the Parameters that the entries use from a checkpoint, and refuses to leave one out."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from mscc.checkpoints import fitted
from mscc.experimental import optim
from mscc.formats import files
from mscc.formats.matching import listing, match_names
from mscc.frontend.export import Exported, Request
from mscc.frontend.parameter import Parameter
from mscc.nn import Cell, Optimizer

_Optimizer = Optimizer | optim.Optimizer


class WeightsFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.values = files.read(str(path))
        self.cells: list[Cell] = []
        # What to tell the user once the entries are filled.
        self.report = ""

    def fill_cells(self, module: ModuleType, requests: Sequence[Request]) -> None:
        """Before staging, fills what fits, since a cached property may compute a constant from a Parameter."""
        things: list[Any] = [*vars(module).values()]
        things += [getattr(request.function, "__self__", request.function) for request in requests]
        self.cells = list({id(thing): thing for thing in things if isinstance(thing, Cell)}.values())
        groups = [list(cell.get_parameters()) for cell in self.cells]
        for parameters in [*groups, [thing for thing in things if isinstance(thing, Parameter)]]:
            # A Cell that no entry uses need not fit. For the others, `fill_entries` raises the error.
            with contextlib.suppress(RuntimeError):
                self._fill({parameter.name: parameter for parameter in parameters})

    def fill_entries(self, exported: Exported) -> None:
        """After staging, when it is known which Parameters the package holds, and under which names."""
        used = {weight.name: tensor for weight, tensor in exported.tensors.items() if isinstance(tensor, Parameter)}
        keys = self._fill(used)
        filled = {id(used[name]) for name in keys}
        # An optimizer starts afresh if the file has nothing of it, but never with a part of its state.
        fresh = {each for state in map(_state_of, self._optimizers()) if not state & filled for each in state}
        unfilled = {name: each for name, each in used.items() if name not in keys and not _is_random_state(each)}
        taken = set(keys.values())
        unused = [key for key in self.values if key not in taken]
        if missing := [name for name, parameter in unfilled.items() if id(parameter) not in fresh]:
            instead = f"; it has {listing(unused)} instead" if unused else ""
            raise ValueError(f"{self.path} has no value for {listing(missing)}{instead}")
        if not keys:
            raise ValueError(f"the entries use none of the values in {self.path}")
        self.report = f"Filled {len(keys)} Parameters from {self.path}"
        self.report += "; the optimizer starts afresh" if unfilled else ""
        self.report += f"; not used: {listing(unused)}" if unused else ""

    def _fill(self, parameters: dict[str, Parameter]) -> dict[str, str]:
        try:
            keys = match_names(list(parameters), self.values)
        except RuntimeError as error:
            raise RuntimeError(f"{self.path}: {error}") from None
        for name, key in keys.items():
            parameters[name].set_data(fitted(parameters[name], name, key, self.values[key], str(self.path)))
        return keys

    def _optimizers(self) -> Iterable[_Optimizer]:
        return (inner for cell in self.cells for _, inner in cell.cells_and_names() if isinstance(inner, _Optimizer))


def _state_of(optimizer: _Optimizer) -> set[int]:
    return set(map(id, optimizer.get_parameters())) - set(map(id, optimizer.parameters))


def _is_random_state(parameter: Parameter) -> bool:
    return "_is_random_state" in vars(parameter)
