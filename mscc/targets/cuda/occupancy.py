"""Rewrites the matmuls and reductions that would keep only a few of a GPU's thousands of threads busy."""

from __future__ import annotations

import math
from collections.abc import Sequence

from mscc import primitives as p
from mscc.ir import Device, Dim, Entry, Op, Value
from mscc.ir.ranges import exceeds, is_multiple, likely
from mscc.machine.target import Target
from mscc.passes.split_reductions import split_reduction
from mscc.targets.cuda.gemm_tiling import BLOCKS_AT_ONCE
from mscc.transforms.rewriter import Rewriter, rewrite

# A matmul of matrices with no more elements, and no more depth, than this would waste most of a tile.
_TINY = 64
# So would one with no more rows or columns than the first, and no more depth than the second.
_THIN, _SHALLOW = 2, 8
# A part of a row is no shorter than this.
_MIN_ROW = 4096


def raise_occupancy(unit: Entry, target: Target) -> bool:
    return rewrite(unit.function, _Splitter())


def _parts(length: Dim, least: int, blocks: int) -> int:
    """Chooses into how many parts to cut `length`, when there is work for `blocks` now. Equal parts are best."""
    most = min(likely(length) // least, BLOCKS_AT_ONCE // max(blocks, 1))
    return next((parts for parts in range(most, max(3, most // 4), -1) if is_multiple(length, parts)), most)


def _is_better_as_sum(m: Dim, n: Dim, k: Dim) -> bool:
    """A product with a vector is a reduction that reads its matrix once, fused with whatever decodes that."""
    is_thin = any(isinstance(size, int) and size <= _THIN for size in (m, n))
    is_tiny = not exceeds(m * n, _TINY) and not exceeds(k, _TINY)
    return 1 in (m, n) or is_tiny or (is_thin and not exceeds(k, _SHALLOW))


def _is_padded_decoding(x: Value) -> bool:
    """Tells whether `x` is a quantized weight without the padding of its rows, which only a GEMM does not store."""
    source = x
    while source.op is not None and isinstance(source.op.operator, p.View):
        source = source.op.operands[0]
    is_decoded = source.op is not None and isinstance(source.op.operator, p.Decode)
    return is_decoded and likely(x.type.size) < likely(source.type.size)


class _Splitter(Rewriter):
    def op(self, op: Op) -> Sequence[Value]:
        operator, parts = op.operator, 0
        if op.device is Device.CPU or not isinstance(operator, p.Matmul | p.Reduction):
            return super().op(op)
        operands, outputs = self.read_all(op.operands), math.prod(likely(op.result.shape))
        if isinstance(operator, p.Matmul):
            m, n, k = *op.result.shape[-2:], op.operands[0].shape[-1]
            if _is_better_as_sum(m, n, k) and not any(map(_is_padded_decoding, operands)):
                return [operator.as_sum(*operands, **op.attrs)]
        elif op.attrs["axes"] == (operands[0].rank - 1,) and outputs != 1 and not operator.is_ordered(op.result.dtype):
            parts = _parts(operands[0].shape[-1], _MIN_ROW, outputs)  # A row has one block.
        return [split_reduction(operator, operands, op.attrs, parts)] if parts > 3 else super().op(op)
