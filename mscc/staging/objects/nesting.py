"""This module walks the tuples, lists, dicts and slices that an operand is made of."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from mscc.staging.objects.slots import Items

MAX_NESTING = 8
_CONTAINERS = (tuple, list, dict, slice)
_ATOMS = (int, float, str)


def _items_of(thing: Any) -> Sequence[Any]:
    if isinstance(thing, dict):
        return [*dict.values(thing)]
    if isinstance(thing, slice):
        return thing.start, thing.stop, thing.step
    return list.copy(thing) if isinstance(thing, list) else thing if isinstance(thing, tuple) else ()


def contained(thing: Any, depth: int = MAX_NESTING) -> list[Any]:
    """Return `thing`, and what is in it down to `depth` containers."""
    found = [thing]
    if depth and isinstance(thing, _CONTAINERS):
        for item in _items_of(thing):
            if not isinstance(item, _ATOMS):
                found += contained(item, depth - 1)
    return found


def replaced(
    thing: Any, replace: Callable[[Any], Any], depth: int, note: Callable[[Any], Any] = lambda new: new
) -> Any:
    """Return `thing` with `replace` applied throughout. Containers in which nothing changes stay themselves.

    Each new list or dict passes through `note`.
    """
    thing = replace(thing)
    old = _items_of(thing) if depth else ()
    new = [replaced(item, replace, depth - 1, note) for item in old]
    if all(map(operator.is_, old, new)):
        return thing
    if isinstance(thing, dict | slice):
        kind = Items if isinstance(thing, Items) else dict
        return note(kind(zip(dict.keys(thing), new, strict=True))) if isinstance(thing, dict) else slice(*new)
    return note(new) if isinstance(thing, list) else tuple.__new__(type(thing), new)
