"""Describes how flat lists of tensors nest into the tuples, lists and dicts that users pass and get back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any


class VariableTuple(tuple[Any, ...]):
    """This is a tuple whose length may differ from call to call of one compiled program."""


class VariableList(list[Any]):
    """This is a list whose length may differ from call to call of one compiled program."""


_CONTAINERS = (tuple, list, dict, VariableTuple, VariableList)


@dataclass(frozen=True)
class Leaf:
    """Stands in a nested structure for the tensor at `position`. A number reaches the user as a Python number."""

    position: int
    is_number: bool = False


def is_container(thing: Any) -> bool:
    """Tells whether trees enter it. A user's subclass, unless a named tuple, may hold more than its items."""
    return type(thing) in _CONTAINERS or (isinstance(thing, tuple) and hasattr(thing, "_fields"))


def children(container: Any) -> Iterable[Any]:
    return container.values() if isinstance(container, dict) else container


def rebuild(like: Any, items: Iterable[Any]) -> Any:
    """Returns a container like this one, with other items. A tuple keeps its class, whose constructor does not run."""
    if isinstance(like, tuple):
        return tuple.__new__(type(like), items)
    return dict(zip(like, items, strict=True)) if isinstance(like, dict) else list(items)


def map_tree(function: Callable[[Any], Any], tree: Any) -> Any:
    """Returns `tree` with `function` applied to each leaf."""
    if not is_container(tree):
        return function(tree)
    return rebuild(tree, [map_tree(function, item) for item in children(tree)])


def leaves(tree: Any) -> Iterator[Any]:
    found, pending = list[Any](), [tree]
    while pending:
        if is_container(item := pending.pop()):
            pending += children(item)
        else:
            found.append(item)
    return iter(found[::-1])
