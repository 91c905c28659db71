"""This module foresees that a rolled loop will outgrow the limits of run-time numbers, which unrolling does not have.

It runs the scalar operations whose operands follow from constants, and takes everything else as unknown.
"""

from __future__ import annotations

from collections.abc import Sequence, Set

import numpy as np

from mscc import primitives as p
from mscc.ir import Block, Op, Value, symbols_of
from mscc.ir.dtypes import Array

# Beyond this many evaluated operations, unrolling would be too slow to be a remedy.
_BUDGET = 100_000


class _CheckFails(Exception):
    pass


class _OutOfBudget(Exception):
    pass


class _Evaluation:
    def __init__(self, checks: Set[Value], needed: Set[Op]) -> None:
        self._checks, self._needed = checks, needed
        self._known: dict[Value, Array | None] = {}
        self._steps = 0

    def _read(self, values: Sequence[Value]) -> list[Array | None]:
        return [self._known.get(value) if value.data is None else value.data for value in values]

    def run(self, block: Block, arguments: Sequence[Array | None] = ()) -> list[Array | None]:
        self._known.update(zip(block.params, arguments, strict=False))
        for op in (op for op in block.ops if op in self._needed):
            self._steps += 1
            if self._steps > _BUDGET:
                raise _OutOfBudget
            results = self._loop(op) if op.operator is p.loop else self._cond(op) if op.regions else self._scalar(op)
            self._known.update(dict.fromkeys(op.results) | dict(zip(op.results, results, strict=False)))
        return self._read(block.results)

    def _scalar(self, op: Op) -> list[Array | None]:
        operands = [array for array in self._read(op.operands) if array is not None]
        if not isinstance(op.operator, p.Primitive) or not op.operator.folds or len(operands) < len(op.operands):
            return []
        if op.result.shape or any(symbols_of(tuple(op.attrs.values()))):
            return []
        try:
            result = op.operator.run(operands, op.attrs)
        except IndexError:
            return []
        if op.result in self._checks and not result:
            raise _CheckFails
        return [result]

    def _cond(self, op: Op) -> list[Array | None]:
        if op.operator is not p.cond:
            return []
        (condition,) = self._read(op.operands)
        if condition is not None:
            return self.run(op.regions[0 if condition else 1])
        pairs = zip(*map(self.run, op.regions), strict=True)
        return [a if a is not None and b is not None and not a.shape and a == b else None for a, b in pairs]

    def _loop(self, op: Op) -> list[Array | None]:
        limit, proceed, *carries = self._read(op.operands)
        if limit is None or proceed is None:
            self.run(op.regions[0], [None] * len(op.regions[0].params))
            return []
        index, is_exact = 0, True
        # A `break` that data decides may never be taken.
        while index < limit and (proceed is None or proceed):
            if proceed is None and limit == p.NO_LIMIT:
                return []
            is_exact &= proceed is not None
            proceed, *rest = self.run(op.regions[0], [np.array(index, np.int64), *carries])
            carries, index = rest[: len(carries)], index + 1
        return [np.array(index, np.int64), *carries] if is_exact else []


def _feeding(block: Block, checks: Set[Value]) -> set[Op]:
    """Return the operations that a check may depend on through scalars, with those that hold them."""
    parents = {inner: op for op in block.walk() for region in op.regions for inner in region.ops}
    pending = [op for op in block.walk() if not checks.isdisjoint(op.results)]
    needed: set[Op] = set()
    while pending:
        if (op := pending.pop()) not in needed:
            needed.add(op)
            used = (*op.operands, *(value for region in op.regions for value in region.results))
            pending += (value.op for value in used if value.op is not None and not value.shape)
            pending += [parents[op]] if op in parents else []
    return needed


def outgrows_limits(block: Block, checks: Set[Value]) -> bool:
    """Return whether constants alone make one of the `checks` false, on a path that may be taken."""
    try:
        if checks:
            _Evaluation(checks, _feeding(block, checks)).run(block)
    except _CheckFails:
        return True
    except _OutOfBudget:
        pass
    return False


def outgrows_limits_in_loop(operands: Sequence[Value], body: Block, checks: Set[Value]) -> bool:
    """Do what `outgrows_limits` does, for a loop that is not yet part of the program."""
    return outgrows_limits(Block(ops=[Op(p.loop, tuple(operands), {}, [], (body,))]), checks)
