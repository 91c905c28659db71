"""This module reads and checks vmap's `in_axes` and `out_axes`.

The error texts are MindSpore's, since programs match on them.
"""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

from mscc.ir.tree import children, is_container, leaves


def check_axes(axes: Any, name: str) -> None:
    for axis in leaves(axes):
        if axis is not None and (not isinstance(axis, int) or isinstance(axis, bool)):
            raise RuntimeError(
                f"The axis in vmap's '{name}' should be a None or a scalar of type Int64Imm, but got a {axis}."
            )
    if axes is None:
        raise RuntimeError(f"The '{name}' of 'vmap' cannot be a single None.")
    if all(axis is None for axis in leaves(axes)):
        raise RuntimeError(f"The '{name}' of 'vmap' cannot be all None, but got {axes}.")


def checked_axis(axis: int, rank: int, name: str) -> int:
    if not -rank <= axis < rank:
        raise RuntimeError(f"The axis: {axis} in '{name}' is out of bounds for array of dimension [{-rank},{rank}).")
    return axis % rank


def paired(tree: Any, axes: Any, name: str, what: str) -> list[tuple[Any, int | None]]:
    """Return each leaf of `tree` with its axis. One axis may stand for a whole branch."""
    if not is_container(axes):
        return [(leaf, axes) for leaf in leaves(tree)]
    if isinstance(tree, tuple | list | dict) and not is_container(tree):
        raise TypeError(f"vmap's '{name}' cannot enter a {type(tree).__name__}; use a plain tuple, list or dict")
    items = list(children(tree)) if is_container(tree) else [tree]
    if len(items) != len(axes):
        raise RuntimeError(
            f"The size of vmap's '{name}' should be equal to the number of {what} of 'fn': {len(items)}, "
            f"but got size: {len(axes)}."
        )
    if isinstance(axes, dict) and not (isinstance(tree, dict) and tree.keys() == axes.keys()):
        raise ValueError(f"vmap's '{name}' has the keys {list(axes)}, so it needs a dict with those keys there")
    inner = [axes[key] for key in tree] if isinstance(axes, dict) else axes
    return [pair for item, axis in zip(items, inner, strict=True) for pair in paired(item, axis, name, what)]


def check_arity(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    try:
        signature = inspect.signature(getattr(function, "construct", function))
    except ValueError:
        return
    try:
        signature.bind(*args, **kwargs)
    except TypeError:
        raise TypeError(
            f"The parameters number of the function is {len(signature.parameters)}, "
            f"but the number of provided arguments is {len(args) + len(kwargs)}."
        ) from None
