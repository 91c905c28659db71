"""Computes the offset of an element from a kernel's (row, col)."""

from __future__ import annotations

import math
from collections.abc import Iterable

from mscc.ir import Dim
from mscc.ir.dims import exact_quotient
from mscc.ir.dtypes import int64
from mscc.loops.ir import Apply, Index, Let, Statement, Var
from mscc.primitives import Strided
from mscc.primitives.strides import Runs


def widest_rows(size: Dim, layouts: Iterable[Strided]) -> Dim:
    """Return the most columns along which every layout keeps one stride."""
    cols = size
    for layout in layouts:
        runs = layout.runs()
        inner = runs[-1][0] if runs else cols
        if exact_quotient(cols, inner) is not None:
            cols = inner
        elif exact_quotient(inner, cols) is None:
            cols = math.gcd(inner, cols) if isinstance(inner, int) and isinstance(cols, int) else 1
    return cols


class Coordinates:
    """Takes flat positions apart, and declares each quotient and remainder once in `body`."""

    def __init__(self, body: list[Statement]) -> None:
        self._body = body
        self._known: dict[tuple[str, Dim, Dim], Var] = {}

    def _divide(self, function: str, position: Dim, divisor: Dim) -> Dim:
        key = (function, position, divisor)
        if key not in self._known:
            self._known[key] = Var("i")
            self._body.append(Let(self._known[key], Apply(function, (Index(position), Index(divisor)), int64)))
        return self._known[key].dim

    def quotient(self, position: Dim, divisor: Dim) -> Dim:
        exact = exact_quotient(position, divisor)
        return self._divide("/", position, divisor) if exact is None else exact

    def offset(self, position: Dim, runs: Runs) -> Dim:
        total: Dim = 0
        inner: Dim = 1
        for depth, (size, stride) in reversed(list(enumerate(runs))):
            if stride != 0 and position != 0:
                coordinate = position if inner == 1 else self._divide("/", position, inner)
                total = total + stride * (self._divide("%", coordinate, size) if depth else coordinate)
            inner = inner * size
        return total
