"""This module keeps track of the names that may be one object after a branch or a loop has given each a new one.

    if x.sum() > 0: a = b = x * 2
    else:           a, b = x * 3, x * 4
    a[0] = 1        # `b` changes too, if the first arm ran.

Each such pair gets one more result: a flag that says whether it is one tensor. Dead code removal drops the flag unless
a write needs it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from mscc import primitives as p
from mscc.ir import Value
from mscc.ir.dtypes import bool_
from mscc.staging.objects.slots import Items, Slot
from mscc.staging.objects.stand_ins import StandIn
from mscc.staging.state.stage import Stage
from mscc.staging.values.describer import Describer, parts_of
from mscc.tensors.ndarrays import StagedArray
from mscc.tensors.tensor import Number, Tensor

# A slot, then positions within what it holds.
Path = tuple[Any, ...]
Pair = tuple[Path, Path]
_MAX_DEPTH = 6


class AliasPairs:
    """This finds where each changeable object lies, among those that are about to be made anew."""

    def __init__(self, stage: Stage, things: Mapping[Slot, Any]) -> None:
        self._stage = stage
        self._at = {path: each for slot, thing in things.items() for path, each in self._walk((slot,), thing)}

    def _walk(self, path: Path, thing: Any) -> Iterator[tuple[Path, Any]]:
        is_value = isinstance(thing, tuple | Items)
        if isinstance(thing, Number | StandIn) or not (is_value or self._stage.is_local(thing)):
            return
        parts = None if isinstance(thing, Tensor) else parts_of(thing)
        if not is_value and (parts or isinstance(thing, Tensor)):
            yield path, thing
        if parts and len(path) < _MAX_DEPTH:
            for position, part in enumerate(parts[2]):
                yield from self._walk((*path, position), part)

    def pairs(self, describe: Describer) -> list[Pair]:
        """Return the pairs that the region made. A pattern itself knows which older objects it may be."""
        first: dict[int, Path] = {}
        found = []
        for path, thing in self._at.items():
            if describe.is_inner(thing):
                others = (other for other, _ in self._aliases(thing, describe.is_inner))
                found += [(first[id(each)], path) for each in (thing, *others) if id(each) in first]
                first.setdefault(id(thing), path)
        return found

    def flags(self, pairs: Iterable[Pair], passes_through: Callable[[Tensor], bool]) -> list[Value]:
        def flag(first: Any, second: Any) -> Value:
            conditions = (when for other, when in self._aliases(first, passes_through) if other is second)
            return next(conditions, p.scalar(first is second, bool_))

        return [flag(*map(self._at.get, pair)) for pair in pairs]

    def _aliases(self, thing: Any, passes_through: Callable[[Tensor], bool]) -> list[tuple[Tensor, Value]]:
        return self._stage.aliases(thing, passes_through) if isinstance(thing, Tensor) else []

    def reconnect(self, pairs: Iterable[Pair], flags: Sequence[Value]) -> None:
        for paths, flag in zip(pairs, flags, strict=True):
            first, second = map(self._at.get, paths)
            if first is second or type(first) is not type(second):
                continue
            if isinstance(first, Tensor) and isinstance(second, Tensor):
                if first._type == second._type:
                    self._stage.link(first, second, flag)
                elif type(first) is StagedArray and type(second) is StagedArray:
                    first._sources, second._sources = (*first._sources, second), (*second._sources, first)
                elif (first.dtype, first.ndim) == (second.dtype, second.ndim):
                    self._stage.link(first, second, flag)
            elif isinstance(first, list | dict):
                self._stage.aliasing.link_containers(first, second)
            else:
                self._stage.aliasing.copied.update({id(first): first, id(second): second})
