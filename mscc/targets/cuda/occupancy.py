"""Rewrites the matmuls and reductions that would keep only a few of a GPU's thousands of threads busy."""

from __future__ import annotations

import math
from collections.abc import Sequence

from mscc import primitives as p
from mscc.ir import Device, Dim, Entry, Op, Value
from mscc.ir.ranges import is_multiple, likely
from mscc.machine.target import Target
from mscc.passes.split_reductions import split_reduction
from mscc.transforms.rewriter import Rewriter, rewrite

# A matmul with no more rows, or columns, than this is bound by memory, and would waste most of a tile.
_THIN = 2
# A large GPU runs about this many blocks at once.
_BLOCKS = 256
_TILE = 32 * 32
# A part of a matmul's depth, or of a row, is no shorter than this.
_MIN_DEPTH, _MIN_ROW = 256, 4096


def raise_occupancy(unit: Entry, target: Target) -> bool:
    return rewrite(unit.function, _Splitter())


def _parts(length: Dim, least: int, blocks: int) -> int:
    """Chooses into how many parts to cut `length`, when there is work for `blocks` now. Equal parts are best."""
    most = min(likely(length) // least, _BLOCKS // max(blocks, 1))
    return next((parts for parts in range(most, max(3, most // 4), -1) if is_multiple(length, parts)), most)


class _Splitter(Rewriter):
    def op(self, op: Op) -> Sequence[Value]:
        operator, parts = op.operator, 0
        if op.device is Device.CPU or not isinstance(operator, p.Matmul | p.Reduction):
            return super().op(op)
        operands, outputs = self.read_all(op.operands), math.prod(likely(op.result.shape))
        if isinstance(operator, p.Matmul):
            if any(isinstance(size, int) and size <= _THIN for size in op.result.shape[-2:]):
                return [operator.as_sum(*operands, **op.attrs)]
            parts = _parts(operands[0].shape[-1], _MIN_DEPTH, -(-outputs // _TILE))
        elif op.attrs["axes"] == (operands[0].rank - 1,) and outputs != 1 and not operator.is_ordered(op.result.dtype):
            parts = _parts(operands[0].shape[-1], _MIN_ROW, outputs)  # A row has one block.
        return [split_reduction(operator, operands, op.attrs, parts)] if parts > 3 else super().op(op)
