"""Unrolls the short loops that index a Jacobian's tangents by their counter, which would hide where its zeros are."""

from __future__ import annotations

from collections.abc import Sequence

from mscc import primitives as p
from mscc.ir import Function, Op, Value, symbols_of
from mscc.ir.dtypes import int64
from mscc.machine.cost import likely_trip_count
from mscc.passes.scalar_replacement.unrolling import is_tiny, values_in_jacobians
from mscc.transforms.dataflow import flows, reach
from mscc.transforms.dead_code import remove_dead_code
from mscc.transforms.rewriter import Rewriter, rewrite

_MAX_TRIP_COUNT = 16
# An unrolled loop has at most so many operations.
_MAX_OPERATIONS = 2048


def unroll_short_loops(function: Function) -> None:
    derivatives = values_in_jacobians(function.body)
    loops = {op for op in function.body.walk() if derivatives and _is_short(op) and _indexes(op, derivatives)}
    if loops:
        rewrite(function, _LoopUnroller(loops))
        remove_dead_code(function)


def _is_short(op: Op) -> bool:
    count = p.loop.trip_count(op) if op.operator is p.loop else None
    if not (isinstance(count, int) and 0 < count <= _MAX_TRIP_COUNT and _operation_count(op) <= _MAX_OPERATIONS):
        return False
    # A window at a run-time place may be out of bounds in an iteration that an earlier check ends.
    inner = [op, *op.regions[0].walk()]
    has_windows = any(symbols_of(tuple(attr for each in inner for attr in each.attrs.values())))
    return not has_windows and all(is_tiny(result) for each in inner for result in each.results)


def _operation_count(op: Op) -> int:
    inner = sum(_operation_count(each) for region in op.regions for each in region.ops)
    return 1 + inner * (likely_trip_count(op) if op.operator is p.loop else 1)


def _indexes(loop: Op, derivatives: set[Value]) -> bool:
    (body,) = loop.regions
    counted = reach(body.params[:1], flows(body.ops))
    accesses = (op for op in body.walk() if op.operator in (p.gather, p.scatter))
    return any(op.result in derivatives and op.operands[-1] in counted for op in accesses)


class _LoopUnroller(Rewriter):
    def __init__(self, loops: set[Op]) -> None:
        super().__init__()
        self._loops = loops

    def loop(self, op: Op) -> Sequence[Value]:
        if op not in self._loops:
            return super().loop(op)
        (body,), carries, history = op.regions, self.read_all(op.operands[2:]), []
        for index in range(likely_trip_count(op)):
            self.bind(body.params, [p.scalar(index, int64), *carries])
            _, *results = self.inline(body)
            carries, rows = results[: len(carries)], results[len(carries) :]
            history.append([p.reshape(row, shape=(1, *row.shape)) for row in rows])
        stacks = (p.concat(*rows, axis=0) for rows in zip(*history, strict=True))
        return [p.scalar(len(history), int64), *carries, *stacks]
