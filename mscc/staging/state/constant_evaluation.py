"""This module computes a staged value at compile time, by interpreting just the operations that it needs."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence

from mscc import primitives as p
from mscc.ir import Builder, Function, Op, Value, building
from mscc.ir.dtypes import Array
from mscc.transforms.dead_code import remove_dead_code
from mscc.transforms.rewriter import Replay


def _needed_ops(values: Sequence[Value], follows: Callable[[Op], bool]) -> list[Op] | None:
    """Return the operations in order, or None as soon as it is plain that they need more than constants."""
    needed: set[Op] = set()
    # What a loop reads may turn out to be dead code.
    pending = [(value, True) for value in values]
    while pending:
        value, is_vital = pending.pop()
        op = value.op
        if value.data is not None or op in needed:
            continue
        if op is not None and follows(op) and not p.needs_job(op):
            needed.add(op)
            pending += ((used, is_vital and not op.regions) for used in op.uses())
        elif is_vital:
            return None
    return sorted(needed, key=lambda op: op.results[0].serial)


def _as_function(ops: Sequence[Op], values: Sequence[Value]) -> Function:
    """Make a function of the operations, whose parameters are the outside values that they still need."""
    function, replay = Function("early"), Replay()
    with building(Builder(function.body)):
        replay.ops(ops)
    function.body.results = replay.read_all(values)
    remove_dead_code(function, is_excerpt=True)
    function.body.params = [value for value in function.body.captures() if value.data is None]
    return function


def evaluate_early(value: Value, rolled_loops: Container[Op]) -> Array | None:
    """Return the contents of `value`, if it depends on constants alone.

    The only loops that it runs are those that Python would have run itself, had they not been rolled.
    """
    if value.data is not None:
        return value.data

    def follows(op: Op) -> bool:
        return isinstance(op.operator, p.Primitive) or (op in rolled_loops and not p.calls_back(op))

    ops = _needed_ops([value], follows)
    function = None if ops is None else _as_function(ops, [value])
    return None if function is None or function.body.params else p.run_function(function, [])[0]
