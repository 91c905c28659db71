"""Within a Cell that has `to_float`, an operator computes with each Parameter in that dtype, as MindSpore's do.

A Parameter keeps its own dtype, and so does a view of one, so that a write to either loses no digits. The cast comes
only where an operator computes with them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

from mscc import primitives as p
from mscc.ir import DType
from mscc.ir.tree import leaves, map_tree
from mscc.tensors.context import settings
from mscc.tensors.eager_checks import run_checked, starts_operation
from mscc.tensors.tensor import Tensor, value_of, wrap
from mscc.tensors.trace import casting_weights, current
from mscc.tensors.views import sources_of, take_view

F = TypeVar("F", bound=Callable[..., Any])
_Call = Callable[[DType, Callable[..., Any], Sequence[Any], Mapping[str, Any]], Any]
# An operator's attribute that says how to call it. `functools.wraps` hands it on.
_RULE = "_weight_rule"


def _needs_cast(thing: Any, dtype: DType) -> bool:
    if not isinstance(thing, Tensor) or thing._traits.is_weight is False:
        return False
    if not thing.dtype.is_float or thing.dtype is dtype:
        return False
    if thing._traits.is_weight is None:
        raise NotImplementedError(
            "`to_float` casts a Parameter here, but a run-time condition decides whether this tensor is one; "
            "give it its dtype with `astype` before the branch or the loop"
        )
    return True


def _cast(tensor: Tensor, dtype: DType) -> Tensor:
    return wrap(p.cast(value_of(tensor), dtype=dtype))


def cast_weight(thing: Any, dtype: DType | None) -> Any:
    """Return a Parameter of floats, or a view of one, in this dtype, and anything else as it is."""
    return _cast(thing, dtype) if dtype is not None and _needs_cast(thing, dtype) else thing


def _cast_operands(dtype: DType, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    weights = {id(each): each for each in leaves((args, kwargs)) if _needs_cast(each, dtype)}
    if not weights:
        return function(*args, **kwargs)
    copies = {key: _cast(weight, dtype) for key, weight in weights.items()}
    originals = {id(copies[key]): weight for key, weight in weights.items()}

    def from_original(result: Any) -> Any:
        """A view of a copy becomes the same view of its Parameter."""
        for source, path in [(result, ()), *sources_of(result)] if isinstance(result, Tensor) else ():
            if id(source) in originals:
                return functools.reduce(take_view, path, originals[id(source)])
        return result

    args, kwargs = map_tree(lambda each: copies.get(id(each), each), (args, kwargs))
    return map_tree(from_original, function(*args, **kwargs))


def _cast_result(dtype: DType, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    result = function(*args, **kwargs)
    is_new = result._traits.is_weight is False
    return _cast(result, dtype) if is_new and any(_needs_cast(x, dtype) for x in leaves((args, kwargs))) else result


def _cast_nothing(dtype: DType, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    return function(*args, **kwargs)


def keeps_weights(function: F) -> F:
    """Decorate an operator that must see a Parameter itself: it writes to it, converts it or tells about it."""
    vars(function)[_RULE] = _cast_nothing
    return function


def selects_weights(function: F) -> F:
    """Decorate an operator whose one result has only some of a Parameter's elements. Casting those is enough."""
    vars(function)[_RULE] = _cast_result
    return function


def is_plain_call() -> bool:
    """Return whether `call_operator` would only call the operator."""
    return current.weight_dtype is None and not settings["check_finite"]


def call_operator(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], name: str = "") -> Any:
    """Call it as the user's code would. The operators that it is made of cast and check nothing more."""
    if settings["check_finite"] and starts_operation():
        run = functools.partial(call_operator, function, args, kwargs)
        return run_checked(name or function.__name__.rstrip("_"), run, (args, kwargs))
    dtype, rule = current.weight_dtype, cast(_Call, getattr(function, _RULE, _cast_operands))
    if dtype is None:
        return function(*args, **kwargs)
    with casting_weights(None):
        return rule(dtype, function, args, kwargs)


def as_operator(function: F) -> F:
    """Return the function as one that `to_float` applies to."""

    @functools.wraps(function)
    def operator(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs) if is_plain_call() else call_operator(function, args, kwargs)

    return cast(F, operator)
