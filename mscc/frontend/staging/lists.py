"""Lists whose length is decided at run time. Their items are stacked into tensors, so the IR needs no list type."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from mscc import primitives as p
from mscc.frontend.indexing import checked_index, slice_window
from mscc.frontend.shapes import as_dim
from mscc.frontend.staging.objects import Refusal, Rows
from mscc.frontend.staging.packing import expand_rows, note_copied, pack, placeholders, row_at
from mscc.frontend.staging.patterns import (
    Absent,
    Describer,
    Dynamic,
    Either,
    Fixed,
    Kind,
    Nested,
    Pattern,
    merge,
    options_of,
)
from mscc.frontend.staging.stage import Stage
from mscc.frontend.tensor import Tensor, number_of_dim, wrap
from mscc.frontend.trace import NeedsRunTime
from mscc.ir import Dim
from mscc.ir.dtypes import float32
from mscc.ir.nodes import values_in


def has_rows(thing: Any) -> bool:
    return isinstance(thing, list | tuple) and any(isinstance(item, Rows) for item in thing)


def row_pattern(stage: Stage, items: Sequence[Any], first_inner_serial: int | None = None) -> Pattern | None:
    """A pattern of fixed shape that covers all the items, if there is one."""
    describe = Describer(stage, None)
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

    fits_rows = all(_widens_in_place(item.pattern, pattern) for item in items if isinstance(item, Rows))
    return pattern if is_regular(pattern) and fits_rows else None


def _widens_in_place(narrow: Pattern, wide: Pattern) -> bool:
    """Whether columns for `narrow` can be turned into columns for `wide` without looking at each row."""
    return narrow == wide or (isinstance(wide, Dynamic) and not wide.shape and isinstance(narrow, Fixed | Dynamic))


def stack_rows(stage: Stage, items: Sequence[Any], pattern: Pattern) -> Rows:
    describe, types = Describer(stage, None), [value.type for value in placeholders(pattern)]
    if isinstance(pattern, Dynamic) and items and all(isinstance(item, bool | int | float) for item in items):
        return Rows(pattern, len(items), [stage.read(Tensor(list(items), pattern.dtype))], len(items))
    pieces = [[p.zeros(type.with_shape((0, *type.shape)))] * (not items) for type in types]
    count: Dim = 0
    most: int | None = 0
    for item in items:
        if not isinstance(item, Rows):
            note_copied(stage, item)
            item = Rows(pattern, 1, [p.repeat_leading(value, 1) for value in pack(pattern, item, describe)], 1)
        elif isinstance(item.pattern, Fixed) and item.pattern != pattern:
            item = replace(
                item, columns=[p.repeat_leading(v, item.count) for v in pack(pattern, item.pattern.thing, describe)]
            )
        for column, piece, type in zip(item.columns, pieces, types, strict=True):
            piece.append(p.cast(column, dtype=type.dtype))
        count, most = count + item.count, None if most is None or item.most is None else most + item.most
    return Rows(pattern, count, [p.concat(*piece, axis=0) for piece in pieces], most)


def appended_to(old: Any, new: Any) -> tuple[Any, ...] | None:
    """What was appended to the contents `old` to give `new`, if that is all that happened."""
    if not (isinstance(old, tuple) and isinstance(new, tuple)) or len(new) < len(old):
        return None
    return new[len(old) :] if all(a is b for a, b in zip(old, new, strict=False)) else None


class RunTimeList:
    """How the library and the built-ins see a list that holds Rows."""

    def __init__(self, stage: Stage, items: Sequence[Any]) -> None:
        self.kind: type[Any] = type(items)
        self._stage = stage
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
        if not (isinstance(rows.pattern, Dynamic) and rows.pattern.kind is Kind.TENSOR):
            raise TypeError("the items of this list are not tensors")
        return wrap(rows.columns[0])

    def as_tensor(self) -> Tensor:
        """What `Tensor(items)` gives."""
        rows = self.rows()
        if isinstance(rows.pattern, Dynamic) and rows.pattern.kind is Kind.NUMBER:
            return wrap(p.cast(rows.columns[0], dtype=float32 if rows.pattern.dtype.is_float else rows.pattern.dtype))
        return self.stacked if isinstance(rows.pattern, Dynamic) else Tensor(list(self))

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
        return self._stage.born(self.kind([Rows(rows.pattern, count, columns, rows.most)]))
