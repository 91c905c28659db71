"""Offers an operator of `ops` under the keywords that `mint` has for it."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import Any

from mscc.ops.aliases import with_keywords
from mscc.ops.registry import operators_named

# The keywords of `ops`, and mint's for the same.
_RENAMES = {"axis": "dim", "keepdims": "keepdim", "keep_dims": "keepdim"}


def mint_alias(name: str, operator: Callable[..., Any], **renames: str) -> Callable[..., Any]:
    """Returns the operator as `name`, with mint's usual keywords and those in `renames`."""
    return with_keywords(operator, name, _RENAMES | renames)


def mint_aliases(names: str, **aliases: str) -> dict[str, Callable[..., Any]]:
    """Applies `mint_alias` to the operators that `operators_named` finds."""
    return {name: mint_alias(name, operator) for name, operator in operators_named(names, **aliases).items()}


def defined_in(namespace: dict[str, Any]) -> dict[str, Any]:
    """Returns the public functions and classes that a module itself defines. `sum_` counts as `sum`."""
    found = {}
    for name, thing in namespace.items():
        if not name.startswith("_") and getattr(thing, "__module__", None) == namespace["__name__"]:
            thing.__name__ = thing.__qualname__ = (
                name[:-1] if hasattr(builtins, name[:-1]) and name[-1] == "_" else name
            )
            found[thing.__name__] = thing
    return found
