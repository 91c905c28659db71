"""Finds the least and the most that a size can be, also where it comes from data or grows in a loop."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from mscc.codegen.needs import UNKNOWN, Interval, Size, Walk
from mscc.ir import Symbol
from mscc.ir.dtypes import bool_, int64
from mscc.loops import host, ir
from mscc.loops.folding import Folding

# A bound of this size is as good as none.
_LARGE = (1 << 31) - 1
# A walk follows the iterations of loops for at most this many statements in all.
_MAX_STATEMENTS = 50_000
# A float factor is rounded up to so many parts of one.
_SCALE = 1024


class _Span(NamedTuple):
    low: float
    high: float


_ANY = _Span(-math.inf, math.inf)


def _either(*spans: _Span) -> _Span:
    return _Span(min(each.low for each in spans), max(each.high for each in spans))


def _multiply(a: _Span, b: _Span) -> _Span:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return _Span(min(corners), max(corners))


def _floor_divide(a: _Span, b: _Span) -> _Span:
    if not 1 <= b.low < math.inf:
        return _either(a, _Span(-a.high, -a.low))
    return _Span(min(a.low, 0) / b.low - (a.low < 0), max(a.high, 0) / b.low)


def _wrapped(a: _Span, least: _Span, most: _Span) -> _Span:
    if least.low <= a.low and a.high <= most.high:
        return a
    return _Span(least.low, most.high) if most.high < _LARGE else _ANY


# `host/reserve.h` has most of these rules too, for the sizes that a caller gives at run time.
_RULES: dict[str, Callable[..., _Span]] = {
    "up_to": lambda a: _Span(0, max(a.high, 0)),
    "either": _either,
    "wrapped": _wrapped,
    "abs": lambda a: _Span(0, max(-a.low, a.high)),
    "bitwise_and": lambda *both: min((_Span(0, each.high) for each in both if each.low >= 0), default=_ANY),
    "minimum": lambda a, b: _Span(min(a.low, b.low), min(a.high, b.high)),
    "maximum": lambda a, b: _Span(max(a.low, b.low), max(a.high, b.high)),
    "negative": lambda a: _Span(-a.high, -a.low),
    "add": lambda a, b: _Span(a.low + b.low, a.high + b.high),
    "subtract": lambda a, b: _Span(a.low - b.high, a.high - b.low),
    "round_up": lambda a, b: _Span(a.low, a.high + max(b.high, 0)),
    "remainder": lambda a, b: _either(b, _Span(0, 0)),
    "multiply": _multiply,
    "floor_divide": _floor_divide,
    "ceil_div": lambda a, b: _Span(_floor_divide(a, b).low, _floor_divide(a, b).high + 1),
}


_spans: WeakKeyDictionary[Interval, _Span] = WeakKeyDictionary()


def span_of(size: Size) -> _Span:
    if not isinstance(size, Interval):
        return _Span(size, size) if isinstance(size, int) else _ANY
    if size not in _spans:
        _spans[size] = _RULES[size.function](*map(span_of, size.arguments))
    return _spans[size]


def _raises(arm: Sequence[ir.Statement]) -> bool:
    return bool(arm) and isinstance(arm[-1], host.Try) and arm[-1].function == "raise_error"


def _cited_early(body: Sequence[ir.Statement]) -> list[ir.Statement]:
    """Moves the line of each kernel ahead of the memory for its results, so that a refusal names it."""
    moved: list[ir.Statement] = []
    for statement in body:
        at = len(moved)
        while isinstance(statement, ir.Comment) and at and isinstance(moved[at - 1], host.Reserve):
            at -= 1
        moved.insert(at, statement)
    return moved


class BoundingWalk(Walk):
    """Knows more than a hosted library needs to, since here a size without a bound is refused."""

    def __init__(
        self, folding: Folding, intervals: dict[tuple[str, tuple[Size, ...]], Interval], calls: list[int]
    ) -> None:
        super().__init__(folding, intervals, calls)
        cited = (each.location for each in ir.all_statements(self._driver.body) if isinstance(each, ir.Comment))
        self._location = next(cited, None)
        self._statements_left = _MAX_STATEMENTS

    def _var(self, var: Symbol) -> Size:
        size, (least, most, *_) = super()._var(var), var.range
        size = self.interval("maximum", size, least) if abs(least) < _LARGE else size
        return self.interval("minimum", size, most) if abs(most) < _LARGE else size

    def _expression(self, value: ir.Expr) -> Size:
        if value.dtype is bool_:
            return self.interval("either", 0, 1)
        if not value.dtype.is_integer:
            return self._scaled(value)
        match value:
            case ir.Apply("cast" | "from_bool", (source,)):
                return self._in_type(self._expression(source), value)
            case ir.Apply("minimum" | "maximum" | "remainder" | "abs" | "bitwise_and" as function, arguments):
                return self.interval(function, *map(self._expression, arguments))
            case _ if value.dtype is int64:
                return super()._expression(value)
            case ir.Apply("select"):
                return super()._expression(value)
            case ir.Const(number, _):
                return int(number)
            case ir.Var() if value in self._known:
                return self._var(value)
            case ir.Apply(function, arguments) if function in _RULES:
                return self._in_type(self.interval(function, *map(self._expression, arguments)), value)
        return self._in_type(UNKNOWN, value)

    def _scaled(self, value: ir.Expr) -> Size:
        """Bounds a float that is an integer times a constant, as in `int(size * 1.5)`."""
        match value:
            case ir.Var():
                return self._var(value)
            case ir.Apply("cast" | "floor" | "ceil", (source,)):
                return self._expression(source)
            case ir.Apply("multiply", (x, ir.Const(factor, _)) | (ir.Const(factor, _), x)) if 0 <= factor < _LARGE:
                above = self.interval("multiply", self._expression(x), math.ceil(factor * _SCALE) + 1)
                return self.interval("ceil_div", above, _SCALE)
        return UNKNOWN

    def _block(self, body: Sequence[ir.Statement]) -> None:
        """What follows an assertion may assume it."""
        with ExitStack() as assumed:
            start = 0
            for end, statement in enumerate(body, 1):
                if isinstance(statement, ir.If) and (_raises(statement.if_true) or _raises(statement.if_false)):
                    super()._block(_cited_early(body[start:end]))
                    assumed.enter_context(self._assuming(statement.condition, _raises(statement.if_false)))
                    start = end
            super()._block(_cited_early(body[start:]))

    def _in_type(self, size: Size, value: ir.Expr) -> Size:
        limits = np.iinfo(value.dtype.numpy)
        return size if value.dtype is int64 else self.interval("wrapped", size, int(limits.min), int(limits.max))

    def _statement(self, statement: ir.Statement) -> None:
        super()._statement(statement)
        self._forget_results(statement)

    def _forget_results(self, statement: ir.Statement) -> None:
        """A scalar that is written through its address can be anything, whatever another arm assigns to it."""
        match statement:
            case ir.Launch(_, results):
                pass
            case host.Try(int(callee), arguments):
                results = arguments[len(self._folding.module.drivers[callee].inputs) :]
            case _:
                return
        self._known.update((x.target, UNKNOWN) for x in results if isinstance(x, ir.Address) and not x.target.pointer)

    def _enter_loop(self, loop: ir.For | ir.While) -> None:
        """Follows all the iterations but the last, if they have a bound, to see how far the carried integers get."""
        inner = list(ir.all_statements(loop.body))
        for statement in inner:
            self._forget_results(statement)
        targets = (each.target for each in inner if isinstance(each, ir.Assign))
        carried = {x for x in targets if isinstance(x, ir.Var) and x.dtype.is_integer and x in self._known}
        before = {x: self._known[x] for x in carried}
        super()._enter_loop(loop)
        if not (isinstance(loop, ir.While) and self._driver.storage.slot_count):
            return
        entered, needs, self._needs = dict(self._known), self._needs, {}
        reached = self._iterated(loop, before, len(inner))
        self._known, self._needs = entered | reached, needs

    def _iterated(self, loop: ir.While, sizes: dict[ir.Var, Size], length: int) -> dict[Symbol, Size]:
        """Returns the carried sizes at the start of any iteration, or none if that takes too long."""
        entered, left = dict(self._known), span_of(self._known[loop.index]).high
        while sizes and left > 1:
            self._statements_left -= length
            if self._statements_left < 0:
                return {}
            self._known = {**entered, **dict(sizes.items())}
            self._block(loop.body)
            later = {x: self._evaluated(self._known.get(x, UNKNOWN)) for x in sizes}
            sizes, left = later, 0 if later == sizes else left - 1
        return dict(sizes.items())

    def _evaluated(self, size: Size) -> Size:
        low, high = span_of(size)
        return self.interval("either", math.floor(low), math.floor(high)) if -_LARGE < low <= high < _LARGE else UNKNOWN
