"""The items of a list whose length is decided at run time are stacked into tensors, so the IR needs no list type."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import Dim, Value
from mscc.ir.dtypes import float32, float64
from mscc.ir.nodes import values_in
from mscc.staging.errors import Refusal
from mscc.staging.objects.patterns import (
    Absent,
    Dynamic,
    Either,
    Fixed,
    Kind,
    Nested,
    Pattern,
    merge,
    options_of,
    unify,
)
from mscc.staging.objects.stand_ins import IRRELEVANT, Rows
from mscc.staging.state.stage import Stage
from mscc.staging.values.describer import Describer
from mscc.staging.values.packing import expand_rows, note_copied, pack, placeholders, row_at
from mscc.tensors.indexing import checked_index, slice_window
from mscc.tensors.precision import cast_weight
from mscc.tensors.shapes import as_dim
from mscc.tensors.tensor import Tensor, kind_order, number_of_dim, wrap
from mscc.tensors.trace import NeedsRunTime, current
from mscc.tensors.traits import Traits
from mscc.tensors.views import living_sources


def has_rows(thing: Any) -> bool:
    return isinstance(thing, list | tuple) and any(isinstance(item, Rows) for item in thing)


class _ItemDescriber(Describer):
    """An item is held as a copy, so it is detached from what it is a view of, and from an input that it is."""

    def __call__(self, thing: Any) -> Pattern:
        pattern = super().__call__(thing)
        if not (isinstance(thing, Tensor) and isinstance(pattern, Dynamic) and pattern.kind is Kind.TENSOR):
            return pattern
        return replace(pattern, traits=thing._traits._replace(is_detached=self._shares_writes(thing)))

    def _shares_writes(self, tensor: Tensor) -> bool:
        """The arm that made the tensor may be closed, so this emits nothing and takes every alias for possible."""
        pending, seen = [tensor], {id(tensor)}
        while pending:
            if (each := pending.pop())._traits.is_detached or living_sources(each) or self.stage.is_input(each):
                return True
            others = {id(other): other for other, _, _ in self.stage.aliasing.tensors.get(id(each), ())}
            pending += (other for key, other in others.items() if key not in seen)
            seen.update(others)
        return False


def row_pattern(stage: Stage, items: Sequence[Any], first_inner_serial: int | None = None) -> Pattern | None:
    """Return a pattern of fixed shape that covers all the items, if there is one."""
    describe = _ItemDescriber(stage, None)
    pattern: Pattern = Absent()
    for item in items:
        pattern = merge(pattern, item.pattern if isinstance(item, Rows) else describe(item))

    def is_regular(pattern: Pattern) -> bool:
        if isinstance(pattern, Dynamic):
            sizes = values_in(pattern.shape)
            return None not in pattern.shape and (
                first_inner_serial is None or all(v.serial < first_inner_serial for v in sizes)
            )
        if isinstance(pattern, Nested | Either):
            return all(map(is_regular, pattern.items if isinstance(pattern, Nested) else options_of(pattern)))
        return not isinstance(pattern, Fixed) or not stage.is_local(pattern.thing)

    return pattern if is_regular(pattern) else None


def _widened(narrow: Pattern, wide: Pattern, columns: Iterator[Value], count: Dim, describe: Describer) -> list[Value]:
    """Return the columns for `wide`, from those for `narrow`, which it covers."""

    def constant(pattern: Pattern, thing: Any) -> list[Value]:
        return [p.repeat_leading(value, count) for value in pack(pattern, thing, describe)]

    if isinstance(narrow, Fixed | Absent):
        return constant(wide, narrow.thing if isinstance(narrow, Fixed) else IRRELEVANT)
    if isinstance(wide, Nested) and isinstance(narrow, Nested):
        pairs = zip(narrow.items, wide.items, strict=True)
        return [column for pair in pairs for column in _widened(*pair, columns, count, describe)]
    if not isinstance(wide, Either):
        return [next(columns) for _ in placeholders(narrow)]
    tags = next(columns) if isinstance(narrow, Either) else p.zeros(p.INDEX.with_shape((count,)))
    groups, places = [constant(option, IRRELEVANT) for option in wide.options], []
    for option in options_of(narrow):
        places.append(next(at for at, each in enumerate(wide.options) if unify(each, option, is_loop=False) == each))
        groups[places[-1]] = _widened(option, wide.options[places[-1]], columns, count, describe)
    return [p.gather(p.literal(np.array(places, np.int64)), tags), *(column for group in groups for column in group)]


def stack_rows(stage: Stage, items: Sequence[Any], pattern: Pattern) -> Rows:
    describe, types = _ItemDescriber(stage, None), [value.type for value in placeholders(pattern)]
    if isinstance(pattern, Dynamic) and items and all(isinstance(item, bool | int | float) for item in items):
        return Rows(pattern, len(items), [stage.read(Tensor(list(items), pattern.dtype))], len(items))
    pieces = [[] if items else [p.zeros(type.with_shape((0, *type.shape)))] for type in types]
    count: Dim = 0
    most: int | None = 0
    for item in items:
        if not isinstance(item, Rows):
            note_copied(stage, item)
            item = Rows(pattern, 1, [p.repeat_leading(value, 1) for value in pack(pattern, item, describe)], 1)
        elif item.pattern != pattern:
            item = replace(item, columns=_widened(item.pattern, pattern, iter(item.columns), item.count, describe))
        for column, piece in zip(item.columns, pieces, strict=True):
            piece.append(column)
        count, most = count + item.count, None if most is None or item.most is None else most + item.most
    return Rows(pattern, count, [p.concat(*piece, axis=0) for piece in pieces], most)


def appended_to(old: Any, new: Any) -> tuple[Any, ...] | None:
    """Return what was appended to the contents `old` to give `new`, if that is all that happened."""
    if not (isinstance(old, tuple) and isinstance(new, tuple)) or len(new) < len(old):
        return None
    return new[len(old) :] if all(a is b for a, b in zip(old, new, strict=False)) else None


class RunTimeList:
    """This is how the library and the built-ins see a list that holds Rows."""

    def __init__(self, stage: Stage, items: Sequence[Any]) -> None:
        self.kind: type[Any] = type(items)
        self._stage, self._weight_dtype = stage, current.weight_dtype
        self._items = list(items)
        self.count: Dim = sum(item.count if isinstance(item, Rows) else 1 for item in items)

    def rows(self) -> Rows:
        pattern = row_pattern(self._stage, self._items)
        if pattern is None:
            raise Refusal(
                "this list is indexed, or grows, at run time, so its items must have one dtype and one shape; "
                "keep unlike items in lists of their own"
            )
        return stack_rows(self._stage, self._items, pattern)

    @property
    def stacked(self) -> Tensor:
        rows = self.rows()
        if isinstance(rows.pattern, Either) and (mixed := self._as_one_column(rows)) is not None:
            return mixed
        if not (isinstance(rows.pattern, Dynamic) and rows.pattern.kind in (Kind.TENSOR, Kind.ARRAY, Kind.SCALAR)):
            raise TypeError("the items of this list are not tensors")
        whole = wrap(rows.columns[0])
        if self._weight_dtype is None or rows.pattern.dtype is self._weight_dtype or not rows.pattern.dtype.is_float:
            return whole
        whole._traits = Traits(is_weight=rows.pattern.traits.is_weight)  # An operator would cast each item.
        cast: Tensor = cast_weight(whole, self._weight_dtype)
        return cast

    def as_tensor(self) -> Tensor:
        """Return what `Tensor(items)` gives."""
        rows = self.rows()
        if isinstance(rows.pattern, Dynamic) and rows.pattern.kind is not Kind.TENSOR:
            return wrap(p.cast(rows.columns[0], dtype=float32 if rows.pattern.dtype is float64 else rows.pattern.dtype))
        if isinstance(rows.pattern, Either) and (mixed := self._as_one_column(rows)) is not None:
            return mixed
        return self.stacked if isinstance(rows.pattern, Dynamic) else Tensor(list(self))

    def _as_one_column(self, rows: Rows) -> Tensor | None:
        """Return scalars of several types, in the dtype that `Tensor` gives a list that has all of them."""
        forms = [each.opened if isinstance(each, Fixed) else each for each in options_of(rows.pattern)]
        scalars = [form for form in forms if isinstance(form, Dynamic) and not form.shape]
        if len(scalars) < len(forms):
            return None
        dtypes = [float32 if each.kind is Kind.NUMBER and each.dtype.is_float else each.dtype for each in scalars]
        dtype = max(dtypes, key=lambda each: (kind_order(each), each.itemsize))
        describe = Describer(self._stage, None)
        tags, *columns = _widened(rows.pattern, Either(tuple(scalars)), iter(rows.columns), rows.count, describe)
        result = p.cast(columns[0], dtype=dtype)
        for tag, column in enumerate(columns[1:], 1):
            result = p.select(p.equal(tags, p.full(tags.type, tag)), p.cast(column, dtype=dtype), result)
        return wrap(result)

    @property
    def is_untyped(self) -> bool:
        """Whether it has had no item yet, on any path."""
        return all(isinstance(item, Rows) and item.pattern == Absent() for item in self._items)

    def with_item(self, index: Any, item: Any) -> Rows | None:
        """Return its rows with one of them replaced, unless the new item is unlike the others."""
        if (pattern := row_pattern(self._stage, [*self._items, item])) is None:
            return None
        rows, new = stack_rows(self._stage, self._items, pattern), stack_rows(self._stage, [item], pattern)
        at = p.reshape(checked_index(p.dim_value(as_dim(index)), rows.count), shape=(1,))
        pairs = zip(rows.columns, new.columns, strict=True)
        # A bound on the count would grow with each iteration of a loop that also appends.
        return Rows(pattern, rows.count, [p.scatter(column, row, at, accumulate=False) for column, row in pairs], None)

    def __len__(self) -> int:
        return int(number_of_dim(self.count))

    def __iter__(self) -> Iterator[Any]:
        if not all(isinstance(item.count, int) for item in self._items if isinstance(item, Rows)):
            raise NeedsRunTime("the length of this list is known only at run time")
        return iter(expand_rows(self._items))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int):
            near = self._items[: index + 1] if index >= 0 else self._items[index:]
            if len(near) == (index + 1 if index >= 0 else -index) and not has_rows(near):
                return self._items[index]
        rows = self.rows()
        if not isinstance(index, slice):
            return row_at(rows, checked_index(p.dim_value(as_dim(index)), rows.count))
        start, count, step = slice_window(index, rows.count)
        columns = [p.slice_axis(column, 0, start, count, step) for column in rows.columns]
        return self._stage.allocated(self.kind([Rows(rows.pattern, count, columns, rows.most)]))
