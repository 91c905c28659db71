"""Gives each element of a tiny matmul a thread of its own, where all the work around it is small too.

A tiled GEMM needs a launch to itself. As direct loops, the matmuls share one block with their neighbours, and the whole
function may be one launch (`launch_plan.py`).
"""

from __future__ import annotations

from collections.abc import Sequence

from mscc import primitives as p
from mscc.ir import Device, Entry, Op, Value
from mscc.ir.ranges import exceeds
from mscc.machine.cost import is_free, points
from mscc.machine.target import Target
from mscc.transforms.rewriter import Rewriter, rewrite

# An operation has at most so many results, and visits at most so many points.
_MAX_RESULTS, _MAX_POINTS = 1 << 11, 1 << 14


def expand_small_matmuls(unit: Entry, target: Target) -> bool:
    ops = [op for op in unit.function.body.walk() if isinstance(op.operator, p.Primitive) and not is_free(op)]
    is_small = not any(exceeds(op.result.type.size, _MAX_RESULTS) or exceeds(points(op), _MAX_POINTS) for op in ops)
    return is_small and any(map(_is_plain_matmul, ops)) and rewrite(unit.function, _Expander())


def _is_plain_matmul(op: Op) -> bool:
    is_wide = op.operator is p.matmul and not op.attrs and op.result.dtype.is_float and op.result.dtype.itemsize >= 4
    return is_wide and op.device is not Device.CPU and points(op) != 0


class _Expander(Rewriter):
    def op(self, op: Op) -> Sequence[Value]:
        if not _is_plain_matmul(op):
            return super().op(op)
        a, b = self.read_all(op.operands)
        return [p.contract(a, b, **p.matmul.general_form(a.type, b.type))]
