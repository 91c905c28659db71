"""Replaces the routines that only a CPU program has by their expansions.

top_positions(x, count=5)        slice(sort_order(x), 5)
"""

from __future__ import annotations

from collections.abc import Sequence

from mscc import primitives as p
from mscc.ir import Block, Entry, Op, Value, current_builder
from mscc.machine.target import Target
from mscc.transforms.rewriter import Rewriter, rewrite


def expand_cpu_routines(unit: Entry, target: Target) -> bool:
    has_any = any(isinstance(op.operator, p.CpuRoutine) for op in unit.function.body.walk())
    return has_any and rewrite(unit.function, _Expander())


class _Expander(Rewriter):
    def op(self, op: Op) -> Sequence[Value]:
        if isinstance(op.operator, p.CpuRoutine):
            with current_builder().inside(expansion := Block()):
                expansion.results = [op.operator.expand(*self.read_all(op.operands), **self.attrs(op))]
            return self.inline(expansion)  # It may hold such routines itself.
        return super().op(op)
