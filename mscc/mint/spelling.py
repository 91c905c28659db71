"""Offers an operator of `ops` under the keywords that `mint` has for it."""

from __future__ import annotations

import builtins
import functools
import inspect
from collections.abc import Callable
from typing import Any

from mscc import ops

# The keywords of `ops`, and mint's for the same.
_RENAMES = {"axis": "dim", "keepdims": "keepdim", "keep_dims": "keepdim"}


def respelled(name: str, operator: Callable[..., Any], **renames: str) -> Callable[..., Any]:
    """The operator under another name, with some of its keywords renamed besides the usual ones."""
    signature = inspect.signature(operator)
    theirs = {own: (_RENAMES | renames).get(own, own) for own in signature.parameters}
    ours = {new: own for own, new in theirs.items()}

    @functools.wraps(operator)
    def function(*args: Any, **kwargs: Any) -> Any:
        return operator(*args, **{ours.get(keyword, keyword): value for keyword, value in kwargs.items()})

    function.__name__ = function.__qualname__ = name
    parameters = [each.replace(name=theirs[own]) for own, each in signature.parameters.items()]
    vars(function)["__signature__"] = signature.replace(parameters=parameters)
    return function


def same_meaning(table: str) -> dict[str, Callable[..., Any]]:
    """Reads entries such as `linear:dense,alpha=slope`: a name, the operator's if that differs, and any renames."""
    functions = {}
    for entry in table.split():
        names, *renames = entry.split(",")
        name, _, own = names.partition(":")
        functions[name] = respelled(name, getattr(ops, own or name), **dict(each.split("=") for each in renames))
    return functions


def defined_in(namespace: dict[str, Any]) -> dict[str, Any]:
    """The public functions and classes that a module itself defines. `sum_` counts as `sum`."""
    found = {}
    for name, thing in namespace.items():
        if not name.startswith("_") and getattr(thing, "__module__", None) == namespace["__name__"]:
            thing.__name__ = thing.__qualname__ = (
                name[:-1] if hasattr(builtins, name[:-1]) and name[-1] == "_" else name
            )
            found[thing.__name__] = thing
    return found
