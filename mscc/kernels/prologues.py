"""Decides which kernels become a GEMM's prologue, and compute an operand piece by piece as the GEMM reads it.

So a convolution's windows are gathered, and narrow or quantized weights decoded, with no copy in memory. The GEMM reads
an operand again for each block of its result, so a prologue must be cheap, or run about once, or spare much memory.
"""

from __future__ import annotations

from mscc import primitives as p
from mscc.ir import Dim
from mscc.ir.dims import exact_quotient
from mscc.ir.ranges import likely
from mscc.kernels.buffers import Access
from mscc.kernels.steps import Kernel, Kind, Node
from mscc.kernels.work import elements_moved, node_cost
from mscc.machine.target import Target

# A kernel that makes this many times what it reads is better repeated than stored.
_LARGE_INFLATION = 3


def line_of(operand: Access) -> tuple[Dim, bool] | None:
    """Finds the length of a row of the dense array that a matrix operand is, and whether it is its transpose."""
    (*_, rows, cols), (*batch, row_stride, col_stride) = operand.layout.shape, operand.layout.strides
    if operand.layout.offset != 0 or operand.type.size != operand.buffer.type.size:
        return None
    for width, strides, transposed in ((cols, (cols, 1), False), (rows, (1, rows), True)):
        if (row_stride, col_stride) == strides and all(exact_quotient(stride, width) for stride in batch):
            return width, transposed
    return None


def as_prologue(producer: Kernel, matmul: Node, side: int, target: Target) -> Kernel | None:
    """Returns the producer of an operand in the rows of that operand, if the GEMM should run it."""
    operand, last = matmul.inputs[side], producer.nodes[-1]
    is_pointwise = all(
        x.kind in (Kind.MAP, Kind.GATHER) and not x.partial and x.size == producer.size for x in producer.nodes
    )
    line = line_of(operand)
    if (
        line is None
        or not is_pointwise
        or last.output.buffer is not operand.buffer
        or producer.device is not target.device
    ):
        return None
    rows, cols = likely(matmul.output.layout.shape[-2:])
    # The CPU's GEMM takes its left operand a few rows at a time.
    if (side == 0 and line[1] and cols != 1) or (side == 1 and (cols == 1 or matmul.primitive is not p.matmul)):
        return None
    size = likely(producer.size) * operand.buffer.dtype.itemsize
    read = sum(
        min(likely((count, x.type.size))) * x.dtype.itemsize
        for x, count in elements_moved(Kernel(producer.nodes, producer.size, None, []))
    )
    repeats = -(-cols // target.gemm_block[1]) if side == 0 else -(-rows // target.gemm_block[0])
    if size >= _LARGE_INFLATION * read and size > target.l1_bytes:
        is_better = True
    else:
        is_better = (
            size > target.l2_bytes // 2 and (repeats - 1) * sum(map(node_cost, producer.nodes)) <= target.traffic_cost
        )
    return Kernel(producer.nodes, producer.size, line[0], [last]) if is_better else None
