"""The base of the image and audio transforms.

A transform is a dataclass whose fields are its arguments. Their annotations are also their checks:

    prob: Annotated[float, Limits(0, 1)] = 0.5
"""

import math
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from enum import Enum
from types import UnionType
from typing import Annotated, Any, ClassVar, Union, get_args, get_origin

import numpy as np

_ACCEPTED: dict[Any, Any] = {int: numbers.Integral, float: numbers.Real, bool: (bool, np.bool_)}


@dataclass(frozen=True)
class Limits:
    """Bounds a number, or each number of a sequence. With `is_range`, those come in pairs of (min, max)."""

    low: float = -math.inf
    high: float = math.inf
    excludes_low: bool = False
    lengths: tuple[int, ...] = ()
    is_range: bool = False

    def fault(self, value: Any) -> str | None:
        """Returns what the value must do and does not."""
        is_sequence = _is_sequence(value)
        if is_sequence and self.lengths and len(value) not in self.lengths:
            return f"have {' or '.join(map(str, self.lengths))} elements"
        for each in value if is_sequence else [value]:
            if not isinstance(each, numbers.Real):
                continue
            if not self.low <= float(each) <= self.high or (self.excludes_low and each == self.low):
                return f"lie in {'(' if self.excludes_low else '['}{self.low}, {self.high}]"
        if is_sequence and self.is_range and any(low > high for low, high in zip(value[::2], value[1::2], strict=True)):
            return "be in the order (min, max)"
        return None


Count = Annotated[int, Limits(1)]
Offset = Annotated[int, Limits(0)]
Positive = Annotated[float, Limits(0, excludes_low=True)]
NonNegative = Annotated[float, Limits(0)]
Fraction = Annotated[float, Limits(0, 1)]


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _alternatives(annotation: Any, limits: Limits | None = None) -> Iterator[tuple[Any, Limits | None]]:
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from _alternatives(*get_args(annotation))
    elif origin in (Union, UnionType):
        for each in get_args(annotation):
            yield from _alternatives(each, limits)
    else:
        yield annotation, limits


def _is_of(kind: Any, value: Any) -> bool:
    origin = get_origin(kind)
    if origin is Sequence:
        return _is_sequence(value) and all(_is_of(get_args(kind)[0], each) for each in value)
    return kind is Any or isinstance(value, _ACCEPTED.get(kind, origin or kind))


def _describe(kind: Any) -> str:
    if get_origin(kind) is Sequence:
        return f"a sequence of which each is {_describe(get_args(kind)[0])}"
    if isinstance(kind, type) and issubclass(kind, Enum):
        return f"a member of {kind.__name__}"
    words = {int: "an integer", float: "a number", type(None): "None", np.ndarray: "a NumPy array"}
    kind = get_origin(kind) or kind
    return words.get(kind) or f"a {kind.__name__}"


def _check(owner: str, name: str, annotation: Any, value: Any) -> None:
    for kind, limits in _alternatives(annotation):
        if _is_of(kind, value):
            if limits and (fault := limits.fault(value)):
                raise ValueError(f"{owner}: {name} must {fault}, but is {value!r}")
            return
    kinds = " or ".join(_describe(kind) for kind, _ in _alternatives(annotation))
    raise TypeError(f"{owner}: {name} must be {kinds}, but is {value!r}")


def check_arguments(function: Callable[..., Any], arguments: Mapping[str, Any]) -> None:
    """Checks a function's `locals()` against its annotations."""
    for name, value in arguments.items():
        _check(function.__name__, name, function.__annotations__[name], value)


class UnfitInput(Exception):
    """Says why data does not suit a transform. The transform raises it as a RuntimeError under its own name."""


@dataclass(eq=False)
class Transform:
    """Keeps nothing between calls, so threads may share it. A subclass defines `_apply`."""

    _apply: ClassVar[Callable[..., Any]]
    # How many inputs a call takes; None for any number.
    _columns: ClassVar[int | None] = 1

    def __post_init__(self) -> None:
        for field in fields(self):
            _check(type(self).__name__, field.name, field.type, getattr(self, field.name))

    def __call__(self, *inputs: Any) -> Any:
        name = type(self).__name__
        if not inputs or self._columns not in (None, len(inputs)):
            raise RuntimeError(f"{name} takes {self._columns or 'one or more'} column(s), but was given {len(inputs)}")
        try:
            results = self._run(inputs)
        except UnfitInput as error:
            raise RuntimeError(f"{name}: {error}") from error.__cause__
        results = [self._own(each, inputs) for each in (results if isinstance(results, tuple) else (results,))]
        return results[0] if len(results) == 1 else tuple(results)

    def _run(self, inputs: Sequence[Any]) -> Any:
        raise NotImplementedError

    def _own(self, result: Any, inputs: Sequence[Any]) -> Any:
        """Copies a view, since the next step may write to it, or hand it to code that needs dense rows."""
        if not isinstance(result, np.ndarray) or getattr(self, "inplace", False):
            return result
        is_shared = any(isinstance(each, np.ndarray) and np.may_share_memory(each, result) for each in inputs)
        return result.copy() if is_shared or not (result.flags.c_contiguous and result.flags.writeable) else result

    def _require(self, condition: bool, message: str) -> None:
        """Refuses a combination of arguments."""
        if not condition:
            raise ValueError(f"{type(self).__name__}: {message}")
