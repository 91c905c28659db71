"""Wraps an operator so that it takes other keywords than its own. `ops`, Tensor's methods and `mint` share this."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from mscc.tensors.precision import call_operator, is_plain_call

# MindSpore's functions, methods and releases disagree on these keywords, so each stands for the others.
SYNONYMS = (
    ("input", "x", "input_x"),
    ("other", "y", "x2", "mat2", "tensor2", "divisor"),
    ("axis", "dim", "dims", "axes"),
    ("keepdims", "keep_dims", "keepdim"),
    ("shape", "size"),
    ("axis0", "dim0"),
    ("axis1", "dim1"),
    ("axis2", "dim2"),
    ("dims", "reps"),
    ("split_size_or_sections", "split_size"),
)


def with_synonyms(function: Callable[..., Any], name: str = "") -> Callable[..., Any]:
    """Returns the function, accepting every synonym of its keywords. A trailing underscore leaves its name."""
    return _forwarding(function, name or function.__name__.rstrip("_"), lambda: _synonyms_of(function))


def with_keywords(function: Callable[..., Any], name: str, renames: Mapping[str, str]) -> Callable[..., Any]:
    """Returns the function as `name`, with each keyword in `renames` replaced in its signature."""
    signature = inspect.signature(function)
    own_keywords = {renames.get(own, own): own for own in signature.parameters}
    alias = _forwarding(function, name, lambda: own_keywords)
    parameters = [each.replace(name=renames.get(own, own)) for own, each in signature.parameters.items()]
    vars(alias)["__signature__"] = signature.replace(parameters=parameters)
    return alias


@functools.cache
def _synonyms_of(function: Callable[..., Any]) -> dict[str, str]:
    own = inspect.signature(function).parameters
    return {other: name for group in SYNONYMS for name in group if name in own for other in group if other not in own}


def _forwarding(
    function: Callable[..., Any], name: str, own_keywords: Callable[[], Mapping[str, str]]
) -> Callable[..., Any]:
    """Only a call with a keyword runs `own_keywords`, since reading a thousand signatures would slow the import."""

    @functools.wraps(function)
    def alias(*args: Any, **kwargs: Any) -> Any:
        named = {own_keywords().get(keyword, keyword): value for keyword, value in kwargs.items()}
        return function(*args, **named) if is_plain_call() else call_operator(function, args, named, name)

    alias.__name__ = alias.__qualname__ = name
    return alias
