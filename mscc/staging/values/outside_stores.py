"""This module keeps the identity of what a compiled function leaves in outside variables, and in the containers that it
was given.

After `self.last = x`, or `items.append(y)`, a write through one name must still reach the others. So an argument or an
outside tensor is stored as itself, and a new object that is stored twice is made once. A view of any of these
stays one.
"""

from __future__ import annotations

import functools
from collections.abc import Container, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import TensorType, Value
from mscc.ir.dtypes import Array, int64
from mscc.staging.errors import Refusal
from mscc.staging.objects.patterns import Dynamic, Either, Fixed, Nested, Pattern
from mscc.staging.objects.stand_ins import Rows
from mscc.staging.state.records import Capture
from mscc.staging.state.stage import Stage
from mscc.staging.values.describer import Parts
from mscc.staging.values.marshalling import Marshaller, with_traits
from mscc.staging.values.packing import Rebuilt
from mscc.staging.values.view_links import Routes
from mscc.tensors.parameter import Parameter
from mscc.tensors.tensor import Number, Tensor
from mscc.tensors.traits import Traits
from mscc.tensors.views import link_by_positions


@dataclass
class Known:
    """This holds the objects of one call. A tensor's key is the input that stands for it."""

    objects: dict[Hashable, Any]
    # The lists, dicts and arrays among the arguments.
    containers: Sequence[Any]
    # Other libraries' arrays. The caller's containers keep them, while an outside variable gets a tensor.
    lent: dict[Hashable, Any] = field(default_factory=dict)
    # By its id, each stored view, with the key of its nearest source and its positions in that.
    views: dict[int, tuple[Tensor, Hashable, Array]] = field(default_factory=dict)


_known: ContextVar[Known] = ContextVar("known")


@contextmanager
def storing(known: Known) -> Iterator[None]:
    """Open the only context in which the patterns of this module can be unpacked."""
    token = _known.set(known)
    try:
        yield
    finally:
        _known.reset(token)
    while known.views:
        _link(known, next(iter(known.views)))


def _link(known: Known, view_id: int) -> None:
    """Link a stored view, after its source if that is one too."""
    view, key, positions = known.views.pop(view_id)
    if view._view is None and (source := known.objects.get(key)) is not None:
        if id(source) in known.views:
            _link(known, id(source))
        link_by_positions(view, source, positions)


def _container(position: int) -> Any:
    return _known.get().containers[position]


def _same(keys: Sequence[Hashable], is_for_caller: bool, copy: Any, *conditions: Value) -> Any:
    """Return the object that is known under the first key, or under another whose condition holds; or else `copy`."""
    known = _known.get()
    names = [keys[0], *(key for key, condition in zip(keys[1:], conditions, strict=True) if condition.data)]
    if is_for_caller and (lent := [known.lent[name] for name in names if name in known.lent]):
        return lent[0]
    thing = next((known.objects[name] for name in names if name in known.objects), copy)
    known.objects.update(dict.fromkeys(names, thing))
    return thing


def _view(key: Hashable, view: Tensor, holds: Value, positions: Value) -> Tensor:
    if holds.data:
        _known.get().views.setdefault(id(view), (view, key, np.array(positions.data)))
    return view


def _with_traits(pattern: Pattern, traits: Traits) -> Pattern:
    return with_traits(pattern, traits._replace(is_weight=False))  # Only a link makes it a view of a Parameter.


def _row_with_traits(pattern: Pattern) -> Pattern:
    if isinstance(pattern, Nested):
        return replace(pattern, items=tuple(map(_row_with_traits, pattern.items)))
    if isinstance(pattern, Either):
        return Either(tuple(map(_row_with_traits, pattern.options)))
    return _with_traits(pattern, pattern.traits) if isinstance(pattern, Dynamic) else pattern


class ResultMarshaller(Marshaller):
    """This gives back the caller's own lists, dicts and arrays. `containers` has the function's copy of each."""

    def __init__(self, stage: Stage, containers: Sequence[Any]) -> None:
        super().__init__(stage)
        self._containers = {id(container): position for position, container in enumerate(containers)}
        self.has_containers = False

    def __call__(self, thing: Any) -> Pattern:
        if id(thing) not in self._containers:
            return super().__call__(thing)
        self.has_containers = True
        return Nested(Rebuilt, (functools.partial(_container, self._containers[id(thing)]),), ())


class _Stores(ResultMarshaller):
    is_for_caller = False

    def __init__(self, stage: Stage, containers: Sequence[Any], stored_tensors: Container[int]) -> None:
        super().__init__(stage, containers)
        self._stored_tensors = stored_tensors
        # The ids of the tensors that it has described.
        self.described: set[int] = set()
        self._captures = {
            id(each.proxy): each for each in (*stage.inputs.arguments.values(), *stage.inputs.captures.values())
        }
        # Keeps alive what has its id for a key.
        self._met: list[Any] = []

    def parts(self, thing: Any) -> Parts | None:
        return super().parts(
            replace(thing, pattern=_row_with_traits(thing.pattern)) if isinstance(thing, Rows) else thing
        )

    def __call__(self, thing: Any) -> Pattern:
        stage = self.stage
        if id(thing) in self._containers:
            return super().__call__(thing)
        if isinstance(thing, Parameter) and not stage.is_local(thing):
            return Fixed(thing)
        pattern = super().__call__(thing)
        if isinstance(thing, Tensor) and not (isinstance(thing, Number) or thing._declared):
            aliases = stage.aliases(thing)
            if any(stage.is_parameter(other) and self._capture(other) for other, _ in aliases):
                raise Refusal(
                    "an outside variable is left holding a Parameter that a run-time condition chooses; "
                    "store a copy, such as `parameter * 1`, or choose outside the compiled function"
                )
            self.described.add(id(thing))
            keys = [self._key(tensor) for tensor in (thing, *(other for other, _ in aliases))]
            routes = Routes(stage, thing, lambda x: not self._capture(x), lambda x: id(x) in self._stored_tensors)
            pattern = _with_traits(pattern, self._traits(thing, routes))
            pattern = self._as_known(keys, pattern, *(self(condition) for _, condition in aliases))
            return self._as_view(thing, routes, pattern)
        if stage.is_local(thing) and not isinstance(thing, Tensor | tuple):
            self._met.append(thing)
            return self._as_known([id(thing)], pattern)
        return pattern

    def _as_known(self, keys: list[Hashable], *patterns: Pattern) -> Pattern:
        return Nested(Rebuilt, (functools.partial(_same, keys, self.is_for_caller),), patterns)

    def _traits(self, tensor: Tensor, routes: Routes) -> Traits:
        """Return the traits that it has after the call, which forbid a write that could not do what it does eagerly."""
        if is_detached := any(each._traits.is_detached for each in routes.passed):
            self.stage.prefer_linked_views()
        return tensor._traits._replace(repeats=any(x._traits.repeats for x in routes.passed), is_detached=is_detached)

    def _as_view(self, tensor: Tensor, routes: Routes, pattern: Pattern) -> Pattern:
        """Keep a view one, by the positions that it selects."""
        for route in routes.found:
            positions = route.positions(p.zeros(TensorType(int64, tensor._type.shape)))
            link = functools.partial(_view, self._key(route.source))
            pattern = Nested(Rebuilt, (link,), (pattern, self(route.holds()), self(positions)))
        return pattern

    def _capture(self, tensor: Tensor) -> Capture | None:
        return self._captures.get(id(self.stage.own(tensor))) or self.stage.inputs.captures.get(id(tensor))

    def _key(self, tensor: Tensor) -> Hashable:
        if capture := self._capture(tensor):
            return capture.param
        self._met.append(own := self.stage.own(tensor))
        return id(own)


def marshal_stores(
    stage: Stage, stored: tuple[Any, ...], contents: tuple[Any, ...], containers: Sequence[Any]
) -> tuple[tuple[Pattern, Pattern], list[Value]]:
    """Marshal the values of outside variables and the new contents of arguments.

    `containers` has the function's own copy of each list, dict and array among its arguments.
    """
    trial = _Stores(stage, containers, ())
    trial((stored, contents))
    describe = _Stores(stage, containers, trial.described)
    outside = describe(stored)
    describe.is_for_caller = True
    return (outside, describe(contents)), describe.values
