"""Lets a GPU thread take a pack of neighbouring columns, with one load or store for each tensor that allows it.

    y[col] = x[col] * s        x_pack = load<4>(x + first)
                               for lane in 0..4: y_pack[lane] = x_pack[lane] * s
                               store(y + first, y_pack)

Each tensor must start at a multiple of its `pack_width`, so that a pack is aligned if its index is one too.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from mscc.ir import Dim, DType, substitute, symbols_of
from mscc.ir.dims import exact_quotient
from mscc.loops.ir import (
    Address,
    Apply,
    Assign,
    Do,
    Expr,
    For,
    Index,
    Let,
    Load,
    Reduce,
    Statement,
    Var,
    rewrite,
    variables_in,
)

WIDTH = 4


def pack_width(dtype: DType) -> int:
    """Eight 16-bit numbers make the same 16 bytes as four of float32."""
    return 2 * WIDTH if dtype.itemsize <= 2 else WIDTH


def is_whole_packs(count: Dim, width: int) -> bool:
    return exact_quotient(count, width) is not None


def widen(body: list[Statement], col: Var, first: Dim, width: int, lane: Var | None = None) -> list[Statement]:
    """Rewrites `body` for a pack of columns from `first`, which is a multiple of the width."""
    packs = _Packs(body, col, first, width, lane or Var("lane"))
    each = [packs.statement(statement) for statement in body]
    if col in variables_in(each):
        each.insert(0, Let(col, Index(first + packs.lane.dim)))
    loads = (Let(pack, Apply("load", (place,), pack.dtype, (width,))) for place, pack in packs.loaded.items())
    stores = (Do(Apply("store", (place, pack), pack.dtype)) for place, pack in packs.stored.items())
    empty = (Let(pack, None) for pack in packs.stored.values())
    return [*loads, *empty, For(packs.lane, 0, width, each, unroll=True), *stores]


class _Packs:
    def __init__(self, body: list[Statement], col: Var, first: Dim, width: int, lane: Var) -> None:
        self.lane = lane
        self._width = width
        self.loaded: dict[Address, Var] = {}
        self.stored: dict[Address, Var] = {}
        self._col = col
        self._first = first
        self._own = {statement.var for statement in body if isinstance(statement, Let)}

    def _element(self, load: Load, packs: dict[Address, Var]) -> Load:
        def at(col: Dim) -> Dim:
            index: Dim = substitute(load.index, lambda var: col if var is self._col else var.dim)
            return index

        is_known_ahead = load.source.pointer and self._own.isdisjoint(symbols_of(load.index))
        if not is_known_ahead or at(1) - at(0) != 1 or not is_whole_packs(at(0), self._width):
            return load
        place = Address(load.source, at(self._first))
        if place not in packs:
            name = f"{load.source.name}_pack"
            packs[place] = Var(name, load.source.dtype, lanes=self._width, mutable=packs is self.stored)
        return Load(packs[place], self.lane.dim)

    def _value(self, value: Expr) -> Any:
        return rewrite(value, lambda part: self._element(part, self.loaded) if isinstance(part, Load) else None)

    def statement(self, statement: Statement) -> Statement:
        if isinstance(statement, Assign) and isinstance(statement.target, Load):
            return Assign(self._element(statement.target, self.stored), self._value(statement.value))
        if isinstance(statement, Let | Reduce) and statement.value is not None:
            return replace(statement, value=self._value(statement.value))
        return statement
