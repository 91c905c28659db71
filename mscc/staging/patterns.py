"""The shape of a Python object, as far as it is the same on every path through the program.

One join serves branches, loops and recursion. Equal Python values stay static; numbers and tensors of one type
become IR values; containers join item by item; and what is left becomes a choice between its alternatives.
"""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from types import SimpleNamespace
from typing import Any

import numpy as np

from mscc.ir import Dim, DType, Value
from mscc.ir.dtypes import bool_, float64, int64
from mscc.ir.nodes import values_in
from mscc.staging.guards import state_of
from mscc.staging.handles import HANDLE
from mscc.staging.objects import (
    IRRELEVANT,
    UNBOUND,
    Choice,
    HostValue,
    Rows,
    Shown,
    StandIn,
    Text,
    Unusable,
    same_constant,
)
from mscc.staging.regions import Region
from mscc.staging.slots import Items, undecided_contents
from mscc.staging.source import is_python_class
from mscc.staging.stage import Stage
from mscc.tensors.numbers import COUNTER_BITS, bits_of
from mscc.tensors.tensor import Number, Tensor, number_of_dim
from mscc.tensors.views import sources_of

Parts = tuple[type, tuple[Any, ...], list[Any]]
_MAX_OPTIONS = 32
# NumPy's other scalars round or wrap in ways of their own, so only a loop, which must, makes them Python's.
_LIKE_PYTHON = (np.bool_, np.int64, np.float64)


class Pattern:
    pass


@dataclass(frozen=True)
class Absent(Pattern):
    """No path so far has a value that matters."""


@dataclass(frozen=True, eq=False)
class Fixed(Pattern):
    """This very object. If other paths disagree, it falls back on the pattern `opened`."""

    thing: Any
    opened: Pattern | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and (
            same_constant(self.thing, other.thing)
            or (isinstance(self.thing, Unusable) and isinstance(other.thing, Unusable))
        )


class Kind(Enum):
    TENSOR = auto()
    NUMBER = auto()
    # An IR value that Python never sees.
    RAW = auto()
    # The handle of what a callback computed.
    HOST = auto()


@dataclass(frozen=True)
class Dynamic(Pattern):
    """A size of None differs from path to path. `aliases` are the older tensors that it may be."""

    kind: Kind
    dtype: DType
    shape: tuple[Dim | None, ...] = ()
    aliases: tuple[Fixed, ...] = ()
    # A write to it would have to reach a tensor that it has lost touch with.
    is_copy: bool = False
    # An int that may be so near the ends of int64 that a small step overflows.
    is_wide: bool = False


@dataclass(frozen=True)
class Nested(Pattern):
    """A container or an object of type `kind`. `origins` are the older containers that it may be."""

    kind: type
    keys: tuple[Any, ...]
    items: tuple[Pattern, ...]
    origins: tuple[Fixed, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Either(Pattern):
    options: tuple[Pattern, ...]


class Contents:
    """The kind of a list or dict whose contents are a Choice. Its key is the container's type."""


def number_type(number: Any) -> DType | None:
    if isinstance(number, bool | np.bool_):
        return bool_
    if isinstance(number, int | np.integer):
        return int64 if -(2**63) <= number < 2**63 and not isinstance(number, Enum) else None
    return float64 if isinstance(number, float | np.floating) else None


def parts_of(thing: Any) -> Parts | None:
    """The kind, keys and items of an object that can be taken apart and built again."""
    if (choice := undecided_contents(thing)) is not None:
        return Contents, (type(thing),), [choice]
    if isinstance(thing, tuple) or type(thing) is list:
        return type(thing), (), list(thing)
    if type(thing) in (dict, OrderedDict, Counter, Items):
        return type(thing), tuple(map(Fixed, thing)), list(thing.values())
    if type(thing) is defaultdict:
        return defaultdict, (Fixed(thing.default_factory),), [Items(thing)]
    if type(thing) is deque:
        return deque, (thing.maxlen,), list(thing)
    if isinstance(thing, slice):
        return slice, (), [thing.start, thing.stop, thing.step]
    if isinstance(thing, Rows):
        return Rows, (thing.pattern, thing.most), [number_of_dim(thing.count), *thing.columns]
    if isinstance(thing, Text):
        return Text, (), list(thing.parts)
    if isinstance(thing, Shown):
        return Shown, (thing.render,), [thing.item]
    if isinstance(thing, BaseException):
        state = {name: value for name, value in vars(thing).items() if not name.startswith("_mscc")}
        state |= {} if thing.__cause__ is None else {"__cause__": thing.__cause__}
        return type(thing), tuple(state), [*state.values(), thing.args]
    if is_plain_object(thing) and not isinstance(thing, type | StandIn):
        state = state_of(thing)
        return type(thing), tuple(state), list(state.values())
    return None


def is_plain_object(thing: Any) -> bool:
    """Whether all its state is in its attributes."""
    is_written_in_python = all(map(is_python_class, type(thing).__mro__[:-1])) or type(thing) is SimpleNamespace
    return is_written_in_python and type(thing) is not object


class Describer:
    """Finds the pattern of an object that leaves `region`, or that leaves the function if that is None."""

    def __init__(self, stage: Stage, region: Region | None, *, is_loop: bool = False) -> None:
        self.stage = stage
        self.region = region
        self.is_loop = is_loop
        self._open: set[int] = set()

    def is_inner(self, thing: Any) -> bool:
        birthplace = self.stage.birthplace(thing)
        return birthplace is not None and (self.region is None or birthplace.first_serial >= self.region.first_serial)

    def parts(self, thing: Any) -> Parts | None:
        return parts_of(thing)

    def _shape(self, value: Value) -> tuple[Dim | None, ...]:
        if self.region is None:
            return value.shape
        first = self.region.first_serial
        return tuple(None if any(size.serial >= first for size in values_in(dim)) else dim for dim in value.shape)

    def __call__(self, thing: Any) -> Pattern:
        thing = self.stage.hosted.get(id(thing), thing)
        if thing is IRRELEVANT:
            return Absent()
        if isinstance(thing, Value):
            return Dynamic(Kind.RAW, thing.dtype, self._shape(thing))
        if isinstance(thing, Tensor) and not thing._declared:
            return self._tensor(thing)
        if isinstance(thing, Choice):
            pattern: Pattern = Absent()
            for option in thing.options:
                pattern = merge(pattern, self(option), is_loop=self.is_loop)
            return pattern
        if isinstance(thing, HostValue) and self.is_loop:
            handle = Dynamic(Kind.HOST, HANDLE.dtype)
            return handle if self.is_inner(thing) else Fixed(thing, handle)
        if (dtype := number_type(thing)) is not None:
            if isinstance(thing, np.generic) and not (self.is_loop or isinstance(thing, _LIKE_PYTHON)):
                return Fixed(thing)
            return Fixed(thing, Dynamic(Kind.NUMBER, dtype, is_wide=dtype is int64 and bits_of(thing) > COUNTER_BITS))
        is_value = isinstance(thing, tuple | Items | slice | Rows | Text | Shown)
        if (is_value or self.stage.is_local(thing)) and id(thing) not in self._open and (parts := self.parts(thing)):
            if is_value or self.is_inner(thing):
                return self._nested(thing, parts)
            if isinstance(thing, list | dict):
                return Fixed(thing, replace(self._nested(thing, parts), origins=(Fixed(thing),)))
        if self.is_loop and self.is_inner(thing) and not isinstance(thing, np.ndarray):
            return Fixed(
                Unusable(f"a {type(thing).__name__} that is made inside a run-time loop cannot outlive its trip")
            )
        return Fixed(thing)

    def _nested(self, thing: Any, parts: Parts) -> Nested:
        self._open.add(id(thing))
        pattern = Nested(parts[0], parts[1], tuple(map(self, parts[2])))
        self._open.discard(id(thing))
        return pattern

    def _tensor(self, tensor: Tensor) -> Pattern:
        is_number = isinstance(tensor, Number)
        value = tensor._value if self.stage.is_local(tensor) and tensor._value is not None else Value(tensor._type)
        is_wide = is_number and value.dtype is int64 and bits_of(tensor) > COUNTER_BITS
        pattern = Dynamic(Kind.NUMBER if is_number else Kind.TENSOR, value.dtype, self._shape(value), is_wide=is_wide)
        if self.region is None:
            return pattern
        if not self.is_inner(tensor):
            return Fixed(tensor, pattern if is_number else replace(pattern, aliases=(Fixed(tensor),)))
        older = [other for other, _ in self.stage.aliases(tensor, self.is_inner) if not self.is_inner(other)]
        is_copy = id(tensor) in self.stage.copied or any(sources_of(tensor))
        return replace(pattern, aliases=tuple(map(Fixed, older)), is_copy=is_copy)


def options_of(pattern: Pattern) -> tuple[Pattern, ...]:
    return pattern.options if isinstance(pattern, Either) else () if isinstance(pattern, Absent) else (pattern,)


def merge(first: Pattern, second: Pattern, *, is_loop: bool = False) -> Pattern:
    """The narrowest pattern that covers both."""
    options: list[Pattern] = []
    for option in (*options_of(first), *options_of(second)):
        for position, earlier in enumerate(options):
            if (unified := unify(earlier, option, is_loop=is_loop)) is not None:
                options[position] = unified
                break
        else:
            options.append(option)
    too_many = Fixed(
        Unusable("it takes too many different forms, depending on conditions that are known only at run time")
    )
    if len(options) > (_MAX_OPTIONS // 4 if is_loop else _MAX_OPTIONS):
        return too_many
    if is_loop and too_many in options:
        return options[options.index(too_many)]
    return Either(tuple(options)) if len(options) > 1 else options[0] if options else Absent()


def _union(first: tuple[Fixed, ...], second: tuple[Fixed, ...]) -> tuple[Fixed, ...]:
    return (*first, *(each for each in second if each not in first))


def unify(first: Pattern, second: Pattern, *, is_loop: bool) -> Pattern | None:
    """One pattern without alternatives that covers both, if there is one."""
    if first == second and not isinstance(first, Nested):
        return first
    a, b = (pattern.opened if isinstance(pattern, Fixed) else pattern for pattern in (first, second))
    if isinstance(a, Dynamic) and isinstance(b, Dynamic):
        return _unify_dynamic(a, b, is_loop=is_loop)
    if (
        isinstance(a, Nested)
        and isinstance(b, Nested)
        and (a.kind, a.keys, len(a.items)) == (b.kind, b.keys, len(b.items))
    ):
        items = tuple(merge(x, y, is_loop=is_loop) for x, y in zip(a.items, b.items, strict=True))
        if any(isinstance(item, Either) and any(map(_is_rows, item.options)) for item in items):
            return None  # Rows stand for many items, so they cannot be one option of one item.
        return Nested(a.kind, a.keys, items, _union(a.origins, b.origins))
    return None


def _is_rows(pattern: Pattern) -> bool:
    return isinstance(pattern, Nested) and pattern.kind is Rows


def _unify_dynamic(a: Dynamic, b: Dynamic, *, is_loop: bool) -> Dynamic | None:
    if (a.kind, a.dtype, len(a.shape)) != (b.kind, b.dtype, len(b.shape)):
        return None
    pairs = list(zip(a.shape, b.shape, strict=True))
    if a.kind is Kind.TENSOR and any(x != y and 1 in (x, y) and None not in (x, y) for x, y in pairs) and not is_loop:
        return None  # A run-time size never broadcasts, so a size of 1 has to stay known.
    shape = tuple(x if x == y else None for x, y in pairs)
    aliases = () if None in shape else _union(a.aliases, b.aliases)
    return Dynamic(a.kind, a.dtype, shape, aliases, a.is_copy or b.is_copy, a.is_wide or b.is_wide)


def describe_for_user(pattern: Pattern) -> str:
    if isinstance(pattern, Fixed):
        if isinstance(pattern.thing, Tensor):
            return str(pattern.thing._type)
        return "unbound" if pattern.thing is UNBOUND else repr(pattern.thing)[:40]
    if isinstance(pattern, Dynamic):
        return f"{pattern.dtype.name}[{', '.join('?' if size is None else str(size) for size in pattern.shape)}]"
    if isinstance(pattern, Nested):
        return f"a {pattern.kind.__name__} of {len(pattern.items)}"
    return " or ".join(map(describe_for_user, options_of(pattern)))
