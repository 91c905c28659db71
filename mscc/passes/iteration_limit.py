"""Turns a loop that would not end into an error.

    count, x = loop(NO_LIMIT, ...)          count, x = loop(most + 1, ...)
                                            require(count <= most)

It runs after differentiation and batching, so they know nothing of it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from mscc import primitives as p
from mscc.ir import Entry, Function, Op, Value
from mscc.transforms.rewriter import Rewriter, copy_function


class TooManyTrips(RuntimeError):
    """A loop without a limit of its own went past the one that it was compiled with."""


def limit_trips(entry: Entry, most: int) -> Entry:
    """Returns the same entry, which fails when a `while` loop needs more than `most` iterations."""
    return replace(entry, function=_Limiter(most).function(entry.function))


class _Limiter(Rewriter):
    def __init__(self, most: int) -> None:
        super().__init__()
        self._most = most

    def function(self, source: Function) -> Function:
        return copy_function(source, (_Limiter, self._most), self)

    def call(self, op: Op, callee: Function | None = None) -> Sequence[Value]:
        return super().call(op, _Limiter(self._most).function(op.attrs["callee"]))

    def loop(self, op: Op) -> Sequence[Value]:
        limit, proceed, *initials = self.read_all(op.operands)
        if p.uniform_value(limit) != p.NO_LIMIT:
            return super().loop(op)
        results = p.loop(p.dim_value(self._most + 1), proceed, initials, self.region(op.regions[0])).results[:]
        has_ended = p.less_equal(results[0], p.dim_value(self._most))
        p.require(has_ended, TooManyTrips, f"this loop did not end within {self._most} trips")
        return results
