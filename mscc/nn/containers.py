"""Cells that hold other Cells, in order or by name."""

from __future__ import annotations

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from itertools import count, islice
from operator import index
from typing import Any

from mscc.functional.ensembles import Ensemble
from mscc.nn.cell import Cell
from mscc.tensors.trace import invoke


class _Container(Cell):
    def _prefix(self) -> str:
        """Returns what the Cells around it have put before the names of its Parameters, as MindSpore guesses that.

        The guess is what precedes the first member's key in a name. Where the key occurs more than once, a second
        member decides, or else the last place counts. That may be wrong, but checkpoints hold the names that it gave.
        """
        firsts = ((key, next(cell.parameters_and_names(), None)) for key, cell in self._cells.items())
        samples = list(islice(((key, first[1].name.split(".")) for key, first in firsts if first), 2))
        if not samples:
            return ""
        key, words = samples[0]
        places = [at for at, word in enumerate(words) if word == key]
        confirmed = [at for at in places for other, its_words in samples[1:] if its_words[at : at + 1] == [other]]
        place = confirmed[0] if confirmed else max(places, default=0)
        return "".join(f"{word}." for word in words[:place])

    def _put(self, name: str, cell: Cell, prefix: str | None = None) -> None:
        prefix = self._prefix() if prefix is None else prefix
        self.insert_child_to_cell(name, cell)
        if self._auto_prefix:
            cell.update_parameters_name(f"{prefix}{name}.")


class _CellSequence(_Container):
    """Its children are attributes named by their positions."""

    def _refill(self, members: list[tuple[str, Cell]]) -> None:
        """Takes these members in place of its own. Those whose keys are numbers get their new positions."""
        prefix = self._prefix()
        for name in self._cells:
            delattr(self, name)
        for position, (name, cell) in enumerate(members):
            self._put(str(position) if name.isdigit() else name, cell, prefix)

    def append(self, cell: Cell) -> Any:
        """Adds a Cell at the end."""
        return self.extend([cell])

    def extend(self, cells: Iterable[Cell]) -> Any:
        """Adds Cells at the end."""
        prefix = self._prefix()
        for cell in list(cells):
            self._put(next(name for name in map(str, count(len(self))) if name not in self._cells), cell, prefix)
        return self

    def insert(self, index: int, cell: Cell) -> None:
        """Adds a Cell before the one at `index`."""
        if not isinstance(cell, Cell):
            raise TypeError(f"{self.cls_name} holds Cells, not {type(cell).__name__}")
        members = list(self._cells.items())
        self._refill([*members[:index], ("0", cell), *members[index:]])

    def _name_at(self, position: Any) -> str:
        if not -len(self) <= index(position) < len(self):
            raise IndexError(f"index {position} is out of range for a {self.cls_name} of {len(self)} Cells")
        return list(self._cells)[index(position)]

    def __getitem__(self, position: Any) -> Any:
        if not isinstance(position, slice):
            return self._cells[self._name_at(position)]
        # The Parameters keep the names that they have in the whole.
        if not isinstance(self, SequentialCell):
            return CellList(list(self)[position], auto_prefix=False)
        part = SequentialCell()
        for name, cell in list(self._cells.items())[position]:
            part.insert_child_to_cell(name, cell)
        return part

    def __setitem__(self, position: int, cell: Cell) -> None:
        self._put(self._name_at(position), cell)

    def __delitem__(self, position: int | slice) -> None:
        members = list(self._cells.items())
        del members[position]
        self._refill(members)

    def __len__(self) -> int:
        return len(self._cells)

    def __iter__(self) -> Iterator[Cell]:
        return iter(self._cells.values())


class SequentialCell(_CellSequence):
    """Passes its input through Cells in order. Takes the Cells, a list of them, or a dict that names them."""

    def __init__(self, *args: Any) -> None:
        super().__init__()
        if len(args) == 1 and isinstance(args[0], Mapping):
            for name, cell in args[0].items():
                self._put(name, cell, "")
        else:
            self.extend(args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args)

    @property
    def cell_list(self) -> list[Cell]:
        """Returns the Cells, in order."""
        return list(self)

    @cell_list.setter
    def cell_list(self, cells: Iterable[Cell]) -> None:
        if (cells := list(cells)) == list(self):
            return
        for name in self._cells:
            delattr(self, name)
        for position, cell in enumerate(cells):
            self.insert_child_to_cell(str(position), cell)

    def construct(self, input_data: Any) -> Any:
        for cell in self:
            input_data = invoke(cell, input_data)
        return input_data


class CellList(_CellSequence, Ensemble):
    """Holds a list of Cells, whose Parameters belong to the Cell that holds it."""

    def __init__(self, cells: Iterable[Cell] = (), auto_prefix: bool = True) -> None:
        super().__init__(auto_prefix)
        self.extend(cells)

    def __iadd__(self, cells: Iterable[Cell]) -> Any:
        return self.extend(cells)


class CellDict(_Container):
    """Holds a dict of Cells, whose Parameters belong to the Cell that holds it."""

    def __init__(self, cells: Any = (), auto_prefix: bool = True) -> None:
        super().__init__(auto_prefix)
        self.update(cells)

    def update(self, cells: Any) -> None:
        """Adds or replaces Cells, from a mapping or from pairs."""
        for name, cell in dict(cells).items():
            self[name] = cell

    def keys(self) -> KeysView[str]:
        """Returns the names."""
        return self._cells.keys()

    def values(self) -> ValuesView[Cell]:
        """Returns the Cells."""
        return self._cells.values()

    def items(self) -> ItemsView[str, Cell]:
        """Returns the names, each with its Cell."""
        return self._cells.items()

    def clear(self) -> None:
        """Removes every Cell."""
        for key in self._cells:
            self.pop(key)

    def pop(self, key: str) -> Cell:
        """Removes a Cell and returns it."""
        cell = self[key]
        delattr(self, key)
        return cell

    def __getitem__(self, key: str) -> Cell:
        return self._cells[key]

    def __setitem__(self, key: str, cell: Cell) -> None:
        if not isinstance(key, str):
            raise TypeError(f"a key of a CellDict is a str, not {type(key).__name__}")
        self._put(key, cell)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __contains__(self, key: str) -> bool:
        return key in self._cells

    def __len__(self) -> int:
        return len(self._cells)

    def __iter__(self) -> Iterator[str]:
        return iter(self._cells)
