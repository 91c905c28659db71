"""This module keeps a view linked to its source when it leaves a branch, a loop or the function.

    if x.sum() > 0: row = x[0]
    else:           row = y.T[1]
    row[0] = 1      # Changes `x` or `y`.

The steps of a view use values of the region that took it, and cannot leave. So it takes along the number of its source,
and the position of each of its elements there. Afterwards it may be, as an alias, a hidden view of each such source.
Most views are never written, so this is done only once an attempt at staging has shown a need.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from mscc import primitives as p
from mscc.ir import TensorType, Value
from mscc.ir.dtypes import bool_, int64
from mscc.staging.state.stage import Stage
from mscc.tensors.shapes import may_be_equal
from mscc.tensors.tensor import Tensor
from mscc.tensors.views import Path, Positions, Step, read_along, reshaping, sources_of, view_with

Test = Callable[[Tensor], bool]


@dataclass
class Route:
    """A view is the part of `source` at `path`, if all the conditions hold."""

    source: Tensor
    path: Path
    conditions: tuple[Value, ...]

    def holds(self) -> Value:
        return functools.reduce(p.logical_and, self.conditions) if self.conditions else p.scalar(True, bool_)

    def positions(self, otherwise: Value) -> Value:
        """Return where each of the view's elements lies in the source, if the route holds."""
        whole = self.source._type

        def along_path() -> list[Value]:
            return [read_along(self.path, p.reshape(p.iota(size=whole.size, dtype=int64), shape=whole.shape))]

        return p.branch(self.holds(), along_path, lambda: [otherwise])[0]


class Routes:
    """This finds the nearest sources of a view that outlive it. Of those whose routes hold, the first counts."""

    def __init__(self, stage: Stage, view: Tensor, is_inner: Test, is_leaving: Test) -> None:
        self._stage, self._is_inner, self._is_leaving = stage, is_inner, is_leaving
        self.found: list[Route] = []
        # The inner tensors that a write to the view reaches on the way, the view among them.
        self.passed: list[Tensor] = []
        self._follow(Route(stage.own(view), (), ()), frozenset())

    def _outlives(self, tensor: Tensor) -> bool:
        return not self._is_inner(tensor) or self._is_leaving(tensor)

    def _follow(self, route: Route, seen: frozenset[int]) -> None:
        tensor, routes = route.source, [route]
        if route.path and self._outlives(tensor):
            self.found.append(route)
            return
        for other, condition in self._stage.aliases(tensor, self._is_inner):
            if id(other) not in seen and may_be_equal(other._type.shape, tensor._type.shape):
                resize = () if other._type == tensor._type else (reshaping(tensor._type.shape),)
                routes.append(Route(other, (*resize, *route.path), (*route.conditions, condition)))
        ends = self._outlives if route.path else lambda each: not self._is_inner(each)
        self.found += [each for each in routes if route.path and ends(each.source)]
        for each in (each for each in routes if not ends(each.source)):
            self.passed.append(each.source)
            source, path = next(sources_of(each.source), (None, ()))
            if source is not None and id(source) not in seen:
                further = Route(self._stage.own(source), (*path, *each.path), each.conditions)
                self._follow(further, seen | {id(tensor), id(each.source)})


def is_view_of_input(stage: Stage, tensor: Tensor) -> bool:
    """Return whether it may be a view of an argument or of an outside tensor."""
    routes = Routes(stage, tensor, lambda each: not stage.is_input(each), lambda _: False)
    if any(each._traits.is_detached for each in routes.passed):
        stage.prefer_linked_views()
        return True
    return bool(routes.found)


def pack_link(view: Value, routes: list[Route], numbers: Mapping[int, int]) -> list[Value]:
    """Return the number of the view's source, or 0, and its positions there. `numbers` is keyed by id."""
    number, positions = p.scalar(0, int64), p.zeros(TensorType(int64, view.shape))
    for route in reversed(routes):
        number = p.select(route.holds(), p.scalar(numbers[id(route.source)], int64), number)
        positions = route.positions(positions)
    return [number, positions]


@dataclass(frozen=True)
class _PositionsIf(Step):
    """This is the elements at these positions if the condition holds. Otherwise they may lie anywhere."""

    condition: Value
    step: Positions

    def read(self, whole: Value, /) -> Value:
        unused = TensorType(whole.dtype, self.step.positions.shape)
        return p.branch(self.condition, lambda: [self.step.read(whole)], lambda: [p.zeros(unused)])[0]

    def put(self, whole: Value, part: Value, /) -> Value:
        return p.branch(self.condition, lambda: [self.step.put(whole, part)], lambda: [whole])[0]


def link_if(stage: Stage, view: Tensor, source: Tensor, positions: Value, condition: Value) -> None:
    """Make a write to `view` reach the elements of `source` at these positions, where the condition holds."""
    value = stage.read(view)
    if value.dtype is not source.dtype or source._type.size == 0:
        return
    # Under vmap, an example for which the condition fails may still take part in the gather.
    positions = p.reshape(positions, shape=value.shape)
    positions = p.select(p.broadcast_to(condition, value.shape), positions, p.zeros(positions.type))
    stage.link(view, view_with(value, source, _PositionsIf(condition, Positions(positions))), condition)


@contextmanager
def linking_views(stage: Stage) -> Iterator[None]:
    """Link each view that is unpacked in here to the sources that are unpacked with it."""
    views, sources = stage.aliasing.joined_views, stage.aliasing.joined_sources
    try:
        yield
        for view, wanted, positions in views:
            for source, number in sources:
                if source is not view:
                    is_source = p.logical_and(p.equal(wanted, number), p.less(p.scalar(0, int64), number))
                    link_if(stage, view, source, positions, is_source)
    finally:
        views.clear()
        sources.clear()
