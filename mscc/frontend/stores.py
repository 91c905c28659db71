"""Keeps the identity of what a compiled function leaves in outside variables, and in the containers that it was given.

After `self.last = x`, or `items.append(y)`, a write through one name must still reach the others. So an argument or an
outside tensor is stored as itself, and a new object that is stored twice is made once.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from mscc.frontend.parameter import Parameter
from mscc.frontend.staging.departure import Departure
from mscc.frontend.staging.objects import Refusal
from mscc.frontend.staging.packing import Rebuilt
from mscc.frontend.staging.patterns import Fixed, Nested, Pattern
from mscc.frontend.staging.stage import Stage
from mscc.frontend.tensor import Number, Tensor
from mscc.ir import Value


@dataclass
class Known:
    """The objects of one call. A tensor's key is the input that stands for it."""

    objects: dict[Hashable, Any]
    # The lists, dicts and arrays among the arguments.
    containers: Sequence[Any]
    # Other libraries' GPU arrays. The caller's containers keep them, while an outside variable gets a tensor.
    lent: dict[Hashable, Any] = field(default_factory=dict)


_known: ContextVar[Known] = ContextVar("known")


@contextmanager
def storing(known: Known) -> Iterator[None]:
    """The patterns of `freeze_stores` can be unpacked only in here."""
    token = _known.set(known)
    try:
        yield
    finally:
        _known.reset(token)


def _container(position: int) -> Any:
    return _known.get().containers[position]


def _same(keys: Sequence[Hashable], is_for_caller: bool, copy: Any, *conditions: Value) -> Any:
    """The object that is known under the first key, or under another whose condition holds; or else `copy`."""
    known = _known.get()
    names = [keys[0], *(key for key, condition in zip(keys[1:], conditions, strict=True) if condition.data)]
    if is_for_caller and (lent := [known.lent[name] for name in names if name in known.lent]):
        return lent[0]
    thing = next((known.objects[name] for name in names if name in known.objects), copy)
    known.objects.update(dict.fromkeys(names, thing))
    return thing


class _Stores(Departure):
    is_for_caller = False

    def __init__(self, stage: Stage, containers: Sequence[Any]) -> None:
        super().__init__(stage)
        self._containers = {id(container): position for position, container in enumerate(containers)}
        self._captures = {id(each.proxy): each for each in (*stage.arguments.values(), *stage.captures.values())}
        # Keeps alive what has its id for a key.
        self._met: list[Any] = []

    def __call__(self, thing: Any) -> Pattern:
        stage = self.stage
        if id(thing) in self._containers:
            return Nested(Rebuilt, (functools.partial(_container, self._containers[id(thing)]),), ())
        if isinstance(thing, Parameter) and not stage.is_local(thing):
            return Fixed(thing)
        pattern = super().__call__(thing)
        if isinstance(thing, Tensor) and not (isinstance(thing, Number) or thing._declared):
            aliases = stage.aliases(thing)
            keys = [self._key(tensor) for tensor in (thing, *(other for other, _ in aliases))]
            return self._as_known(keys, pattern, *(self(condition) for _, condition in aliases))
        if stage.is_local(thing) and not isinstance(thing, Tensor | tuple):
            self._met.append(thing)
            return self._as_known([id(thing)], pattern)
        return pattern

    def _as_known(self, keys: list[Hashable], *patterns: Pattern) -> Pattern:
        return Nested(Rebuilt, (functools.partial(_same, keys, self.is_for_caller),), patterns)

    def _key(self, tensor: Tensor) -> Hashable:
        own = self.stage.own(tensor)
        capture = self._captures.get(id(own)) or self.stage.captures.get(id(tensor))
        if capture is None:
            self._met.append(own)
            return id(own)
        if isinstance(capture.tensor, Parameter):
            raise Refusal(
                "an outside variable is left holding a Parameter that a run-time condition chooses; "
                "store a copy, such as `parameter * 1`, or choose outside the compiled function"
            )
        return capture.param


def freeze_stores(
    stage: Stage, stored: tuple[Any, ...], contents: tuple[Any, ...], containers: Sequence[Any]
) -> tuple[tuple[Pattern, Pattern], list[Value]]:
    """Like `freeze`, for the values of outside variables and the new contents of arguments.

    `containers` has the function's own copy of each list, dict and array among its arguments.
    """
    describe = _Stores(stage, containers)
    outside = describe(stored)
    describe.is_for_caller = True
    return (outside, describe(contents)), describe.values
