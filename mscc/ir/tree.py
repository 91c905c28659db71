"""Describes how flat lists of tensors nest into the tuples, lists and dicts that users pass and get back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeGuard, TypeVar


class VariableTuple(tuple[Any, ...]):
    """This is a tuple whose length may differ from call to call of one compiled program."""


class VariableList(list[Any]):
    """This is a list whose length may differ from call to call of one compiled program."""


_CONTAINERS = (tuple, list, dict, VariableTuple, VariableList)
S = TypeVar("S", bound="Sparse")


@dataclass(frozen=True)
class Leaf:
    """Stands in a nested structure for the tensor at `position`. A number reaches the user as a Python number."""

    position: int
    is_number: bool = False


class Sparse:
    """Is the base of the sparse tensors, which never change. To a tree, each is a container of its values alone.

    So a gradient or a cast applies to the values, and keeps the structure. Staging takes all the parts apart.
    """

    __slots__ = ("__weakref__", "_parts")
    # These name the first parts: the values, and then the indices. The other parts are the sizes.
    _TENSORS: ClassVar[tuple[str, ...]]
    _parts: tuple[Any, ...]

    @classmethod
    def _of(cls: type[S], parts: Sequence[Any]) -> S:
        """Returns one with these parts, and checks nothing."""
        sparse = object.__new__(cls)
        sparse._parts = tuple(parts)
        return sparse

    def __eq__(self, other: object) -> bool:
        """Tells whether the two are made of the very same tensors."""
        if not isinstance(other, Sparse) or type(other) is not type(self) or len(other._parts) != len(self._parts):
            return False
        return all(
            a is b or (type(a) is type(b) is int and a == b) for a, b in zip(self._parts, other._parts, strict=True)
        )

    def __hash__(self) -> int:
        return id(self._parts[1])


def is_sparse_class(kind: type) -> bool:
    """A user's subclass may hold more than its parts, so its instances are ordinary objects."""
    return issubclass(kind, Sparse) and not kind.__dictoffset__


def is_sparse(thing: Any) -> TypeGuard[Sparse]:
    return is_sparse_class(type(thing))


def is_container(thing: Any) -> bool:
    """Tells whether trees enter it. A user's subclass, unless a named tuple, may hold more than its items."""
    return type(thing) in _CONTAINERS or (isinstance(thing, tuple) and hasattr(thing, "_fields")) or is_sparse(thing)


def children(container: Any) -> Iterable[Any]:
    if isinstance(container, Sparse):
        return container._parts[:1]
    return container.values() if isinstance(container, dict) else container


def rebuild(like: Any, items: Iterable[Any]) -> Any:
    """Returns a container like this one, with other items. A tuple keeps its class, whose constructor does not run."""
    if isinstance(like, tuple):
        return tuple.__new__(type(like), items)
    if isinstance(like, Sparse):
        return like._of((*items, *like._parts[1:]))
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
