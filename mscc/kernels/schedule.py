"""A dependency graph that keeps a topological order while edges are added and vertices are merged.

Only the vertices between the two ends of a change are searched and moved (the method of Pearce and Kelly), so
the order stays close to the program's own.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable

# With more vertices than this on both sides, the two are taken to be joined by a path. A value of the forward pass and
# its use in the backward pass always are, and proving it for each would take quadratic time.
_SEARCH_BUDGET = 128


class Vertex:
    def __init__(self, position: int) -> None:
        self.position = position
        self.before: set[Vertex] = set()
        self.after: set[Vertex] = set()


def link(first: Vertex, second: Vertex) -> None:
    """Adds an edge that agrees with the present order."""
    if first is not second:
        first.after.add(second)
        second.before.add(first)


def _search(
    start: Iterable[Vertex], neighbours: Callable[[Vertex], set[Vertex]], low: int, high: int, budget: float = math.inf
) -> set[Vertex] | None:
    """None if there are more than `budget`."""
    found = {vertex for vertex in start if low <= vertex.position <= high}
    pending = list(found)
    while pending and len(found) <= budget:
        fresh = [v for v in neighbours(pending.pop()) if low <= v.position <= high and v not in found]
        found.update(fresh)
        pending += fresh
    return found if len(found) <= budget else None


def _between(early: Vertex, late: Vertex) -> tuple[list[Vertex], list[Vertex]] | None:
    """Of the vertices between the two: those that `late` needs, and those that need `early`. None if one is both."""
    low, high = early.position + 1, late.position - 1
    backwards = functools.partial(_search, late.before, lambda vertex: vertex.before, low, high)
    forwards = functools.partial(_search, early.after, lambda vertex: vertex.after, low, high)
    needed = backwards(_SEARCH_BUDGET)
    if needed is not None and not needed.isdisjoint(early.after):
        return None
    needing = forwards(math.inf if needed is not None else _SEARCH_BUDGET)
    if needing is None or not needing.isdisjoint(late.before):
        return None
    return sorted(needed if needed is not None else backwards() or (), key=_position), sorted(needing, key=_position)


def _position(vertex: Vertex) -> int:
    return vertex.position


def _arrange(order: list[Vertex]) -> None:
    for vertex, position in zip(order, sorted(map(_position, order)), strict=True):
        vertex.position = position


def try_order(first: Vertex, second: Vertex) -> None:
    """Makes `first` run before `second`, unless it needs `second`."""
    if first.position > second.position:
        between = None if first in second.after else _between(second, first)
        if between is None:
            return
        _arrange([*between[0], first, second, *between[1]])
    link(first, second)


def try_merge(early: Vertex, late: Vertex) -> bool:
    """Lets `late` take the place of both, unless something has to run between them."""
    between = _between(early, late)
    if between is None:
        return False
    _arrange([*between[0], early, late, *between[1]])
    for vertex in early.before:
        vertex.after.discard(early)
        link(vertex, late)
    for vertex in early.after:
        vertex.before.discard(early)
        link(late, vertex)
    return True
