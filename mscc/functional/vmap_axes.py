"""This module reads and checks vmap's `in_axes` and `out_axes`.

The error texts are MindSpore's, since programs match on them.
"""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

from mscc.ir.tree import children, is_container, is_sparse, leaves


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
    if is_sparse(tree) and (axes is not None or name == "out_axes"):
        raise TypeError(
            f"vmap cannot stack or split a {type(tree).__name__}; share it with `None` in in_axes, "
            "or map its values and make it inside the function, and return tensors"
        )
    if not is_container(axes):
        if not is_container(tree):
            return [(tree, axes)]
        return [pair for item in children(tree) for pair in paired(item, axes, name, what)]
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
