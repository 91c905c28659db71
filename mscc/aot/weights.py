"""`--weights`: a program sees a checkpoint's values in its Parameters, from its import on, and none is left out.

Which entry belongs to which Parameter is certain only after staging, as a name changes when its Cell joins another. A
read before that gets the entry with the Parameter's present name. If that proves wrong, the program is imported again.
"""

from __future__ import annotations

import contextlib
import gc
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType

import numpy as np

from mscc.aot.reads import Label, Reads, Watched, checksum
from mscc.aot.user_module import forget_modules
from mscc.checkpoints import fitted, match_tensors, named_tensors
from mscc.experimental import optim
from mscc.formats import files
from mscc.formats.matching import listing, match_names
from mscc.ir.dtypes import Array
from mscc.nn import Cell, Optimizer
from mscc.ops.random.generators import source
from mscc.staging.export import Exported, Request
from mscc.tensors.parameter import Parameter
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import current

Load = Callable[[], tuple[ModuleType, list[Request]]]
Stage = Callable[[Sequence[Request]], Exported]
_Optimizer = Optimizer | optim.Optimizer
_WAY_OUT = "call `load_checkpoint` in the program itself, before it computes anything from its Parameters"


class WeightsFile:
    """Unless `is_strict`, a Parameter that the file lacks or does not fit keeps its own value."""

    def __init__(self, path: Path, *, is_strict: bool = True) -> None:
        self.path, self.is_strict = path, is_strict
        self.values = files.read(str(path))
        # What to tell the user once the entries are filled.
        self.report = ""

    def export(self, load: Load, stage: Stage) -> tuple[list[Request], Exported]:
        """Imports and stages a program with these weights."""
        modules = set(sys.modules)
        attempt = _Attempt(self, None)
        result = attempt.run(load, stage)
        if stale := attempt.stale():
            print(f"Importing again, with {_names(stale)} filled before the import reads it", file=sys.stderr)
            forget_modules(set(sys.modules) - modules)
            source.counters.clear()  # Operators with a seed of their own start again.
            attempt = _Attempt(self, attempt.plan())
            try:
                result = attempt.run(load, stage)
            except ImportError as error:
                raise ImportError(f"{error}\nThat was a second import, for {self.path}; {_WAY_OUT}") from error
            made_again = {each.label for each in attempt.reads.watched.values()}
            if stale := attempt.stale() or [each for each in stale if each.label not in made_again]:
                raise ValueError(
                    f"the import reads {_names(stale)} before {self.path} can fill it, and a second import does not "
                    f"make the same Parameters; {_WAY_OUT}"
                )
        if self.is_strict:
            self.report = attempt.report(result[1])
        return result


class _Attempt:
    """Imports and stages the program once. `plan` gives the keys that an earlier one found."""

    def __init__(self, file: WeightsFile, plan: Mapping[Label, str] | None) -> None:
        self._file, self._plan = file, plan
        self.reads = Reads(self._before_read)
        self._is_imported = False
        self._cells: list[Cell] = []
        # For each Cell, its tensors with their keys.
        self._groups: list[list[tuple[Tensor, str]]] = []
        # By a tensor's id: the key that is likeliest so far, and then the final one.
        self._likely: dict[int, str] = {}
        self._keys: dict[int, str] = {}
        self._supplied: set[int] = set()
        self._transient: set[int] = set()

    def run(self, load: Load, stage: Stage) -> tuple[list[Request], Exported]:
        with self.reads.watching():
            module, requests = load()
            self._match_cells(module)
            self._is_imported = True
            exported = stage(requests)
        self._transient = {id(tensor) for weight, tensor in exported.tensors.items() if weight.fill is not None}
        self._fill_entries(exported)
        self._match_the_rest()
        return requests, exported

    def plan(self) -> dict[Label, str]:
        return {each.label: self._keys[place] for place, each in self.reads.watched.items() if place in self._keys}

    def stale(self) -> list[Watched]:
        """Returns the tensors that were read while they held something else than they should."""

        def is_stale(watched: Watched) -> bool:
            value = self._value_for(watched.tensor, self._keys.get(id(watched.tensor)))
            return id(watched.tensor) in self._supplied if value is None else watched.seen != {checksum(value)}

        return [each for each in self.reads.watched.values() if each.seen and is_stale(each)]

    def report(self, exported: Exported) -> str:
        """Raises unless the file had all that the entries need."""
        path, keys = self._file.path, self._keys
        # An optimizer starts afresh if the file has nothing of it, but never with a part of its state.
        inner = (cell for outer in self._cells for _, cell in outer.cells_and_names())
        states = [_state_of(cell) - self._transient for cell in inner if isinstance(cell, _Optimizer)]
        fresh = {each for state in states if not state & keys.keys() for each in state}
        unfilled = {
            weight.name: tensor
            for weight, tensor in exported.tensors.items()
            if isinstance(tensor, Parameter)
            and id(tensor) not in keys
            and not tensor._is_random_state
            and weight.fill is None
        }
        taken = set(keys.values())
        unused = [key for key in self._file.values if key not in taken]
        if missing := [name for name, parameter in unfilled.items() if id(parameter) not in fresh]:
            instead = f"; it has {listing(unused)} instead" if unused else ""
            raise ValueError(f"{path} has no value for {listing(missing)}{instead}")
        if not keys:
            raise ValueError(f"the entries use none of the values in {path}")
        report = f"Filled {len(taken)} Parameters from {path}"
        report += "; the optimizer starts afresh" if unfilled else ""
        return report + (f"; not used: {listing(unused)}" if unused else "")

    def _before_read(self, watched: Watched) -> bool:
        tensor = watched.tensor
        # An entry takes a Parameter when it runs. A buffer, or a cached property, it may take as a constant.
        is_input = self._is_imported and current.trace.is_staging and isinstance(tensor, Parameter)
        if is_input or tensor._is_random_state or tensor._value is not None:
            return False
        if self._plan is not None:
            key = self._plan.get(watched.label)
        else:
            key = self._likely.get(id(tensor), tensor.name if isinstance(tensor, Parameter) else None)
        if (value := self._value_for(tensor, key)) is not None:
            _store(tensor, value)
            self._supplied.add(id(tensor))
        return True

    def _value_for(self, tensor: Tensor, key: str | None) -> Array | None:
        if key is not None and key in self._file.values and id(tensor) not in self._transient:
            with contextlib.suppress(RuntimeError):
                return fitted(tensor, key, key, self._file.values[key], "")
        return None

    def _match_cells(self, module: ModuleType) -> None:
        """The outermost Cells are looked for everywhere, since one may be held by a closure or any other object."""
        cells = [thing for thing in gc.get_objects() if issubclass(type(thing), Cell)]
        inner = {id(child) for cell in cells for child in cell._cells.values()} - set(map(id, vars(module).values()))
        self._cells = [cell for cell in cells if id(cell) not in inner]
        for cell in self._cells:
            tensors = named_tensors(cell)
            # A Cell that no entry uses need not fit. For the others, `_fill_entries` raises the error.
            with contextlib.suppress(RuntimeError):
                keys = match_tensors(tensors, self._file.values, is_from_package=self._file.values.is_from_package)
                self._groups.append([(tensors[name], key) for name, key in keys.items()])
        self._likely = {id(tensor): key for group in self._groups for tensor, key in group}

    def _fill_entries(self, exported: Exported) -> None:
        """After staging, it is known which tensors the package holds, and under which names."""
        path, values = self._file.path, self._file.values
        parameters = [weight.name for weight, tensor in exported.tensors.items() if isinstance(tensor, Parameter)]
        try:
            keys = match_names(parameters, values)
        except RuntimeError as error:
            raise RuntimeError(f"{path}: {error}") from None
        written = {weight for entry in exported.entries for weight in entry.updated}
        for weight, tensor in exported.tensors.items():
            if weight.fill is not None:
                continue
            key = keys.get(weight.name)
            # Any other tensor is state if it is a buffer or an entry writes it. A constant is the program's own.
            if not isinstance(tensor, Parameter) and (weight in written or id(tensor) in self.reads.watched):
                key = weight.name if weight.name in values else self._likely.get(id(tensor))
            if key is not None and (self._file.is_strict or self._value_for(tensor, key) is not None):
                _store(tensor, fitted(tensor, weight.name, key, values[key], str(path)))
                self._keys[id(tensor)] = key

    def _match_the_rest(self) -> None:
        """Finds the keys of tensors that no entry holds, but from which something was computed."""
        owners = {key: place for place, key in self._keys.items()}
        in_cells = {id(tensor) for cell in self._cells for tensor in named_tensors(cell).values()}
        loose = [each.tensor for place, each in self.reads.watched.items() if place not in in_cells]
        alone: list[list[tuple[Tensor, str]]] = [[(each, each.name)] for each in loose if isinstance(each, Parameter)]
        for group in self._groups + alone:
            # A second network with the same names, such as a teacher, is not the one that the file is for.
            if all(owners.get(key, id(tensor)) == id(tensor) for tensor, key in group):
                for tensor, key in group:
                    watched = self.reads.watched.get(id(tensor))
                    if watched is not None and watched.seen and self._value_for(tensor, key) is not None:
                        self._keys.setdefault(id(tensor), key)


def _store(tensor: Tensor, value: Array) -> None:
    """It is no write of the program's, so no trace may see it."""
    np.copyto(tensor._concrete(), value)
    tensor._changed()


def _names(watched: Sequence[Watched]) -> str:
    return listing([each.tensor.name if isinstance(each.tensor, Parameter) else each.label[0] for each in watched])


def _state_of(optimizer: _Optimizer) -> set[int]:
    return set(map(id, optimizer.get_parameters())) - set(map(id, optimizer.parameters))
