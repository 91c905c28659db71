"""The checks of `mindspore._checkparam` that libraries call. Each returns the value that it checked."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from mscc.compat.type_objects import TensorType, is_subtype

EQ, NE, LT, LE, GT, GE, INC_NEITHER, INC_LEFT, INC_RIGHT, INC_BOTH, IN, NOT_IN = range(1, 13)
_RELATIONS: dict[int, tuple[str, Callable[[Any, Any], Any]]] = {
    EQ: ("equal to", operator.eq),
    NE: ("other than", operator.ne),
    LT: ("less than", operator.lt),
    LE: ("at most", operator.le),
    GT: ("greater than", operator.gt),
    GE: ("at least", operator.ge),
    IN: ("in", lambda value, choices: value in choices),
    NOT_IN: ("outside", lambda value, choices: value not in choices),
}
# For each kind of interval, how a value relates to its lower and its upper end.
_ENDS = {INC_NEITHER: (GT, LT), INC_LEFT: (GE, LT), INC_RIGHT: (GT, LE), INC_BOTH: (GE, LE)}
Name = str | None


def _require(holds: Any, error: type[Exception], value: Any, wanted: str, name: Name, owner: Name) -> Any:
    if not holds:
        subject = f"`{name}`" if name else "the value"
        raise error(f"{subject}{f' of {owner}' if owner else ''} must be {wanted}, but is {value!r}")
    return value


def _several(kinds: Any) -> tuple[Any, ...]:
    return tuple(kinds) if isinstance(kinds, Iterable) else (kinds,)


def _one_of(kinds: Any) -> str:
    return " or ".join(getattr(kind, "__name__", str(kind)) for kind in _several(kinds))


def check(
    arg_name: Name,
    arg_value: Any,
    value_name: str,
    value: Any,
    rel: int = EQ,
    prim_name: Name = None,
    excp_cls: type[Exception] = ValueError,
) -> Any:
    words, holds = _RELATIONS[rel]
    wanted = f"{words} {value_name} ({value})" if value_name else f"{words} {value}"
    return _require(holds(arg_value, value), excp_cls, arg_value, wanted, arg_name, prim_name)


def check_number(arg_name: Name, arg_value: Any, value: Any, rel: int, prim_name: Name) -> Any:
    return check(arg_name, arg_value, "", value, rel, prim_name)


def check_value_type(arg_name: Name, arg_value: Any, valid_types: Any, prim_name: Name = None) -> Any:
    """A bool does not pass for an int."""
    kinds = _several(valid_types)
    fits = bool in kinds if isinstance(arg_value, bool) else isinstance(arg_value, kinds)
    return _require(fits, TypeError, arg_value, _one_of(kinds), arg_name, prim_name)


def check_isinstance(arg_name: Name, arg_value: Any, classes: Any) -> Any:
    return _require(isinstance(arg_value, classes), ValueError, arg_value, _one_of(classes), arg_name, None)


def check_bool(arg_value: Any, arg_name: Name = None, prim_name: Name = None) -> Any:
    return check_value_type(arg_name, arg_value, bool, prim_name)


def check_string(arg_value: Any, valid_values: Any, arg_name: Name = None, prim_name: Name = None) -> Any:
    fits = isinstance(arg_value, str) and arg_value in valid_values
    return _require(fits, ValueError, arg_value, f"one of {valid_values}", arg_name, prim_name)


def check_is_number(arg_value: Any, arg_type: Any, arg_name: Name = None, prim_name: Name = None) -> Any:
    check_value_type(arg_name, arg_value, arg_type, prim_name)
    return _require(math.isfinite(arg_value), ValueError, arg_value, "finite", arg_name, prim_name)


def check_number_range(
    arg_value: Any,
    lower_limit: Any,
    upper_limit: Any,
    rel: int,
    value_type: Any,
    arg_name: Name = None,
    prim_name: Name = None,
) -> Any:
    if not isinstance(arg_value, np.ndarray | np.generic):
        check_value_type(arg_name, arg_value, value_type, prim_name)
    for limit, relation in zip((lower_limit, upper_limit), _ENDS[rel], strict=True):
        check_number(arg_name, arg_value, limit, relation, prim_name)
    return arg_value


def _checks_for(kind: type) -> dict[str, Callable[..., Any]]:
    """Returns the checks that exist once for ints and once for floats."""

    def is_of_kind(arg_value: Any, arg_name: Name = None, prim_name: Name = None) -> Any:
        return check_is_number(arg_value, kind, arg_name, prim_name)

    def compared(arg_value: Any, value: Any, rel: int, arg_name: Name = None, prim_name: Name = None) -> Any:
        return check_number(arg_name, is_of_kind(arg_value, arg_name, prim_name), value, rel, prim_name)

    def in_range(
        arg_value: Any, lower_limit: Any, upper_limit: Any, rel: int, arg_name: Name = None, prim_name: Name = None
    ) -> Any:
        return check_number_range(arg_value, lower_limit, upper_limit, rel, kind, arg_name, prim_name)

    def signed(rel: int) -> Callable[..., Any]:
        return lambda arg_value, arg_name=None, prim_name=None: compared(arg_value, 0, rel, arg_name, prim_name)

    def all_signed(rel: int) -> Callable[..., Any]:
        def check_each(sequence: Any, arg_name: Name = None, prim_name: Name = None) -> Any:
            for position, item in enumerate(sequence):
                compared(item, 0, rel, f"{arg_name or 'sequence'}[{position}]", prim_name)
            return sequence

        return check_each

    name, signs = kind.__name__, {"positive": GT, "negative": LT, "non_positive": LE, "non_negative": GE}
    return {
        f"check_is_{name}": is_of_kind,
        f"check_{name}": compared,
        f"check_{name}_range": in_range,
        **{f"check_{sign}_{name}": signed(rel) for sign, rel in signs.items()},
        **{f"check_{sign}_{name}_sequence": all_signed(rel) for sign, rel in signs.items()},
    }


globals().update(_checks_for(int) | _checks_for(float))


def check_equal_int(arg_value: Any, value: int, arg_name: Name = None, prim_name: Name = None) -> Any:
    return check_number(arg_name, check_is_number(arg_value, int, arg_name, prim_name), value, EQ, prim_name)


def check_type_name(arg_name: Name, arg_type: Any, valid_types: Any, prim_name: Name) -> Any:
    dtype = arg_type.element_type() if isinstance(arg_type, TensorType) else arg_type
    return _require(dtype in _several(valid_types), TypeError, dtype, _one_of(valid_types), arg_name, prim_name)


def check_subclass(
    arg_name: Name, type_: Any, template_types: Any, prim_name: Name, addition_error_info: Name = None
) -> None:
    kinds = _several(template_types)
    fits = any(is_subtype(type_, kind) for kind in kinds)
    _require(fits, TypeError, type_, f"{_one_of(kinds)} {addition_error_info or ''}".strip(), arg_name, prim_name)


def check_types_same_and_valid(args: Mapping[str, Any], valid_values: Any, prim_name: Name) -> None:
    first = next(iter(args))
    for name, dtype in args.items():
        check_subclass(name, dtype, valid_values, prim_name)
        check(name, dtype, f"the type of `{first}`", args[first], EQ, prim_name, TypeError)


def _repeated(count: int, arg: Any) -> tuple[int, ...]:
    sizes = tuple(arg) if isinstance(arg, tuple | list) else (arg,) * count
    fits = len(sizes) == count and all(type(size) is int for size in sizes)
    _require(fits, TypeError, arg, f"an int or {count} ints", None, None)
    return sizes


def once(arg: Any) -> tuple[int, ...]:
    return _repeated(1, arg)


def twice(arg: Any) -> tuple[int, ...]:
    return _repeated(2, arg)


def triple(arg: Any) -> tuple[int, ...]:
    return _repeated(3, arg)


__all__ = ["once", "triple", "twice", *(name for name in globals() if name.startswith("check"))]
