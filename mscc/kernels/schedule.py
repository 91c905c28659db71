"""Keeps a dependency graph in topological order while edges are added and vertices are merged.

Only the vertices between the two ends of a change are searched and moved (the method of Pearce and Kelly), so
the order stays close to the program's own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

# With more vertices than this on both sides, the two are taken to be joined by a path. A value of the forward pass and
# its use in the backward pass always are, and proving it for each would take quadratic time.
_SEARCH_BUDGET = 128


class Vertex:
    def __init__(self, position: int) -> None:
        # Positions are tuples, so that another always fits between two neighbours.
        self.position: tuple[int, ...] = (position,)
        self.before: set[Vertex] = set()
        self.after: set[Vertex] = set()


_Neighbours = Callable[[Vertex], set[Vertex]]


def link(first: Vertex, second: Vertex) -> None:
    """Add an edge that agrees with the present order."""
    if first is not second:
        first.after.add(second)
        second.before.add(first)


def _search(start: Iterable[Vertex], neighbours: _Neighbours, early: Vertex, late: Vertex) -> set[Vertex] | None:
    """Return what `start` reaches between `early` and `late`, or None if that is beyond the budget."""
    low, high = early.position, late.position
    found = {vertex for vertex in start if low < vertex.position < high}
    pending = list(found)
    while pending and len(found) <= _SEARCH_BUDGET:
        fresh = [v for v in neighbours(pending.pop()) if low < v.position < high and v not in found]
        found.update(fresh)
        pending += fresh
    return found if len(found) <= _SEARCH_BUDGET else None


def _bring_together(early: Vertex, late: Vertex, pair: list[Vertex]) -> bool:
    """Put `pair`, which is the two in some order, after what `late` needs and before what needs `early`.

    Return False if a vertex between them is both.
    """
    needed = _search(late.before, lambda vertex: vertex.before, early, late)
    if needed is not None and not needed.isdisjoint(early.after):
        return False
    needing = _search(early.after, lambda vertex: vertex.after, early, late)
    if needed is None and (needing is None or not needing.isdisjoint(late.before)):
        return False
    order = [*sorted(needed or (), key=_position), *pair, *sorted(needing or (), key=_position)]
    if needed is not None and needing is not None:
        positions = sorted(map(_position, order))
    else:  # The large side stays where it is, and the small one moves to the end next to it.
        anchor = late if needed is None else early
        positions = [(*anchor.position, number) for number in range(len(order))]
    for vertex, position in zip(order, positions, strict=True):
        vertex.position = position
    return True


def _position(vertex: Vertex) -> tuple[int, ...]:
    return vertex.position


def try_order(first: Vertex, second: Vertex) -> None:
    """Make `first` run before `second`, unless it needs `second`."""
    is_in_order = first.position < second.position
    if is_in_order or (first not in second.after and _bring_together(second, first, [first, second])):
        link(first, second)


def try_merge(early: Vertex, late: Vertex) -> bool:
    """Merge `early` into `late`, unless something has to run between them."""
    if not _bring_together(early, late, [early, late]):
        return False
    for vertex in early.before:
        vertex.after.discard(early)
        link(vertex, late)
    for vertex in early.after:
        vertex.before.discard(early)
        link(late, vertex)
    return True
