"""A pattern is the shape of a Python object, as far as it is the same on every path through the program.

One join serves branches, loops and recursion. Equal Python values stay static; numbers and tensors of one type
become IR values; containers join item by item; and what is left becomes a choice between its alternatives.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import numpy as np

from mscc.ir import Dim, DType
from mscc.ir.dtypes import bool_, complex128, float64, int64
from mscc.ir.tree import is_sparse_class
from mscc.staging.objects.stand_ins import (
    UNBOUND,
    Rows,
    Unusable,
    same_constant,
)
from mscc.tensors.tensor import Tensor
from mscc.tensors.traits import PLAIN, Traits

_MAX_OPTIONS = 32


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
    # NumPy's arrays and scalars.
    ARRAY = auto()
    SCALAR = auto()
    # An IR value that Python never sees.
    RAW = auto()
    # The handle of what a callback computed.
    HOST = auto()


@dataclass(frozen=True)
class Dynamic(Pattern):
    """This is an IR value. A size of None differs from path to path. `aliases` are the older tensors that it may be."""

    kind: Kind
    dtype: DType
    shape: tuple[Dim | None, ...] = ()
    aliases: tuple[Fixed, ...] = ()
    # A write to it would have to reach a tensor that it has lost touch with.
    is_copy: bool = False
    # An int that may be so near the ends of int64 that a small step overflows.
    is_wide: bool = False
    # An array is a copy here, where in NumPy it may share memory with these.
    sources: tuple[Fixed, ...] = ()
    traits: Traits = PLAIN
    # The older tensors that it may be a view of, and `LEAVING` if its source may leave the region with it.
    bases: tuple[Fixed, ...] = ()
    # Whether it may be the source of a view that leaves with it.
    is_base: bool = False


LEAVING = Fixed(None)


@dataclass(frozen=True)
class Nested(Pattern):
    """This is a container or an object of type `kind`. `origins` are the older containers that it may be."""

    kind: type
    keys: tuple[Any, ...]
    items: tuple[Pattern, ...]
    origins: tuple[Fixed, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Either(Pattern):
    options: tuple[Pattern, ...]


class Contents:
    """This is the kind of a list or dict whose contents are a Choice. Its key is the container's type."""


def number_type(number: Any) -> DType | None:
    if isinstance(number, bool | np.bool_):
        return bool_
    if isinstance(number, int | np.integer):
        return int64 if -(2**63) <= number < 2**63 and not isinstance(number, Enum) else None
    if isinstance(number, complex | np.complexfloating):
        return complex128
    return float64 if isinstance(number, float | np.floating) else None


def options_of(pattern: Pattern) -> tuple[Pattern, ...]:
    return pattern.options if isinstance(pattern, Either) else () if isinstance(pattern, Absent) else (pattern,)


def merge(
    first: Pattern, second: Pattern, *, is_loop: bool = False, subject: str = "a value that is used here"
) -> Pattern:
    """Return the narrowest pattern that covers both. `subject` names it in an error."""
    options: list[Pattern] = []
    for option in (*options_of(first), *options_of(second)):
        for position, earlier in enumerate(options):
            if (unified := unify(earlier, option, is_loop=is_loop)) is not None:
                options[position] = unified
                break
        else:
            options.append(option)
    if len(options) > (_MAX_OPTIONS // 4 if is_loop else _MAX_OPTIONS):
        examples = ", ".join(map(describe_for_user, options[:3]))
        return Fixed(
            Unusable(
                f"{subject} takes too many different forms ({examples} and more) in a run-time "
                f"{'loop' if is_loop else 'branch'}; give it one type, rank and structure on every path"
            )
        )
    unusable = [each for each in options if isinstance(each, Fixed) and isinstance(each.thing, Unusable)]
    if is_loop and unusable:
        return unusable[0]
    return Either(tuple(options)) if len(options) > 1 else options[0] if options else Absent()


def _union(first: tuple[Fixed, ...], second: tuple[Fixed, ...]) -> tuple[Fixed, ...]:
    return (*first, *(each for each in second if each not in first))


def unify(first: Pattern, second: Pattern, *, is_loop: bool) -> Pattern | None:
    """Return one pattern without alternatives that covers both, if there is one."""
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
        if is_sparse_class(a.kind) and not all(isinstance(item, Fixed | Dynamic) for item in items):
            return None  # The library reads its parts, and could not choose among options.
        return Nested(a.kind, a.keys, items, _union(a.origins, b.origins))
    return None


def _is_rows(pattern: Pattern) -> bool:
    return isinstance(pattern, Nested) and pattern.kind is Rows


def _unify_dynamic(a: Dynamic, b: Dynamic, *, is_loop: bool) -> Dynamic | None:
    if (a.kind, a.dtype, len(a.shape)) != (b.kind, b.dtype, len(b.shape)):
        return None
    pairs = list(zip(a.shape, b.shape, strict=True))
    broadcasts = a.kind in (Kind.TENSOR, Kind.ARRAY) and not is_loop
    if broadcasts and any(x != y and 1 in (x, y) and None not in (x, y) for x, y in pairs):
        return None  # A run-time size never broadcasts, so a size of 1 has to stay known.
    shape = tuple(x if x == y else None for x, y in pairs)
    aliases = () if None in shape and a.kind is not Kind.TENSOR else _union(a.aliases, b.aliases)
    sources = _union(a.sources, b.sources)
    if a.kind is Kind.ARRAY and None in shape:
        # A write cannot be passed between arrays whose sizes may differ.
        sources = _union(sources, _union(a.aliases, b.aliases))
    as_view = a.traits.merged(b.traits), _union(a.bases, b.bases), a.is_base or b.is_base
    return Dynamic(a.kind, a.dtype, shape, aliases, a.is_copy or b.is_copy, a.is_wide or b.is_wide, sources, *as_view)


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
