"""Describes how flat lists of tensors nest into the tuples, lists and dicts that users pass and get back."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Leaf:
    """Stands in a nested structure for the tensor at `position`. A number reaches the user as a Python number."""

    position: int
    is_number: bool = False


def map_tree(function: Callable[[Any], Any], tree: Any) -> Any:
    """Returns `tree` with `function` applied to all that is not a tuple, a list or a dict."""
    if type(tree) in (tuple, list):
        return type(tree)([map_tree(function, item) for item in tree])
    if type(tree) is dict:
        return {key: map_tree(function, item) for key, item in tree.items()}
    if isinstance(tree, tuple) and hasattr(tree, "_fields"):
        return type(tree)(*(map_tree(function, item) for item in tree))
    return function(tree)


def leaves(tree: Any) -> Iterator[Any]:
    found: list[Any] = []
    map_tree(found.append, tree)
    return iter(found)
