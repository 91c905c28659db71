"""Finds the conditions of a driver that compare an integer with a constant, which is how `min` and `clamp` cap a size.

The `min` of a tensor and a number is one or the other, so its branches test a tag that says which:

    s = less(100, n);  if (s) tag = 0; else tag = 1;  if (less(tag, 1)) ... else ...  // Here n is at most 100.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mscc.loops import ir

# An interval holds its ends as doubles.
_MAX_LIMIT = 2**53


class Cap(NamedTuple):
    """Where the condition holds, `limit` bounds `var` from above if `is_upper`. Elsewhere, from the other side."""

    var: ir.Var
    limit: int
    is_upper: bool


class Caps:
    def __init__(self) -> None:
        self._conditions: dict[ir.Var, Cap | None] = {}
        # Each tag has the condition that chose it, and its values where that holds and where it does not.
        self._tags: dict[ir.Var, tuple[Cap, int, int]] = {}
        self._readers: dict[ir.Var, list[tuple[ir.Var, ir.Expr]]] = defaultdict(list)

    def of(self, condition: ir.Expr) -> Cap | None:
        match condition:
            case ir.Var():
                return self._conditions.get(condition)
            case ir.Apply("less", (ir.Var() as tag, ir.Const(limit))) if tag in self._tags:
                cap, first, second = self._tags[tag]
                if (first < limit) != (second < limit):
                    return cap._replace(is_upper=cap.is_upper == (first < limit))
            case ir.Apply("less" | "less_equal", (ir.Var() as var, ir.Const(limit))) if _can_cap(var, limit):
                return Cap(var, int(limit), is_upper=True)
            case ir.Apply("less" | "less_equal", (ir.Const(limit), ir.Var() as var)) if _can_cap(var, limit):
                return Cap(var, int(limit), is_upper=False)
        return None

    def computed_from(self, source: ir.Var) -> Iterator[tuple[ir.Var, ir.Expr]]:
        """Yields the integers that depend on it alone, each with its definition, and after what that reads."""
        pending = [source]
        while pending:
            for var, value in self._readers.get(pending.pop(), ()):
                pending.append(var)
                yield var, value

    def note(self, statement: ir.Statement, previous: ir.Statement | None) -> None:
        match statement:
            case ir.Let(var, value) if value is not None and not var.mutable:
                if var.dtype.is_bool:
                    cap = self.of(value)
                    self._conditions[var] = None if cap and cap.var.mutable else cap
                elif var.dtype.is_integer and isinstance(value, ir.Apply | ir.Var):
                    parts = ir.walk(value)
                    sources = {each for each in parts if isinstance(each, ir.Var)}
                    # A `select` would assume a cap of its own, and so compute all of these again.
                    has_select = any(isinstance(each, ir.Apply) and each.function == "select" for each in parts)
                    if len(sources) == 1 and not has_select:
                        self._readers[sources.pop()].append((var, value))
            case ir.If(condition, [ir.Assign(ir.Var() as tag, ir.Const(a))], [ir.Assign(other, ir.Const(b))]):
                if other is tag and previous == ir.Let(tag, None) and (cap := self.of(condition)):
                    self._tags[tag] = cap, a, b
            case ir.Assign(ir.Var() as var):
                self.forget(var)

    def forget(self, tag: ir.Var) -> None:
        self._tags.pop(tag, None)


def fresh_condition(branch: ir.If, earlier: Sequence[ir.Statement]) -> ir.Expr:
    """Returns the comparison itself, if it was just made and no arm writes its operands, which may then be mutable."""
    declarations = itertools.takewhile(lambda each: isinstance(each, ir.Let | ir.Comment), reversed(earlier))
    test = next((x.value for x in declarations if isinstance(x, ir.Let) and x.var is branch.condition), None)
    if not isinstance(test, ir.Apply):
        return branch.condition
    writes = (each for each in ir.walk(branch) if isinstance(each, ir.Assign | ir.Address))
    return branch.condition if any(each.target is x for each in writes for x in test.arguments) else test


def _can_cap(var: ir.Var, limit: int) -> bool:
    return var.dtype.is_integer and abs(limit) < _MAX_LIMIT
