"""Decides which kernels become a GEMM's prologue, and compute an operand piece by piece as the GEMM reads it.

So a convolution's windows are gathered, and narrow or quantized weights decoded, with no copy in memory. The GEMM reads
an operand again for each block of its result, so a prologue must be cheap, or run about once, or spare much memory.
"""

from __future__ import annotations

from mscc import primitives as p
from mscc.ir import Device, Dim
from mscc.ir.dims import exact_quotient
from mscc.ir.dtypes import bfloat16, float16, float32, int8, uint8
from mscc.ir.ranges import likely
from mscc.kernels.buffers import Access, Role
from mscc.kernels.steps import Kernel, Kind, Node
from mscc.kernels.work import elements_moved, node_cost
from mscc.machine.cost import FEW_ROWS
from mscc.machine.target import Target
from mscc.primitives.blocks import BLOCK
from mscc.primitives.strides import Runs, split_runs

# A kernel that makes this many times what it reads is better repeated than stored.
_LARGE_INFLATION = 3
# This is `IndexedView::kMaxRank` in the runtime.
_MAX_VIEW_RANK = 8
# A GPU reads this many bytes of its memory at a time.
_SECTOR = 32
_PLAIN_CODES = (bfloat16, float16, int8, uint8)


def line_of(operand: Access) -> tuple[Dim, bool] | None:
    """Finds the length of a row of the dense array that a matrix operand is, and whether it is its transpose.

    The operand may leave out the padding of rows of blocks.
    """
    (*_, rows, cols), (*batch, row_stride, col_stride) = operand.layout.shape, operand.layout.strides
    if operand.layout.offset != 0:
        return None
    for length, width, step, transposed in (
        (cols, row_stride, col_stride, False),
        (rows, col_stride, row_stride, True),
    ):
        is_row = width == length or (isinstance(length, int) and width == length + -length % BLOCK)
        is_whole = operand.type.size * width == operand.buffer.type.size * length
        if step == 1 and is_row and is_whole and all(exact_quotient(stride, width) for stride in batch):
            return width, transposed
    return None


def copied_by(prologue: Kernel) -> Access | None:
    """Returns what the prologue copies, if it does nothing else."""
    node, *others = prologue.nodes
    return node.inputs[0] if node.primitive is p.identity and not others else None


def runs_in_operand(source: Access, operand: Access) -> list[Runs] | None:
    """Returns the runs of a prologue's input that the operand's matrices, rows and columns pass through."""
    line = line_of(operand)
    assert line is not None
    width, is_transposed = line
    inner = split_runs(source.layout.runs(), width)
    outer = inner and split_runs(inner[0], operand.layout.shape[-1 if is_transposed else -2])
    if inner is None or outer is None:
        return None
    return [outer[0], inner[1], outer[1]] if is_transposed else [*outer, inner[1]]


def view_read_in_place(prologue: Kernel, matmul: Node, side: int, target: Target) -> tuple[Runs, Runs] | None:
    """Returns the runs of the rows and of the columns, if the prologue only copies what the GEMM can read itself."""
    node, (rows, cols) = prologue.nodes[0], likely(matmul.output.layout.shape[-2:])
    if not (target.gemm_reads_views and side == 0 and rows > FEW_ROWS and cols > 1 and prologue.cols is not None):
        return None
    source = node.inputs[0]
    if prologue.nodes[1:] or node.primitive is not p.identity or source.buffer.is_scalar:
        return None
    runs = None if source.buffer.role is Role.POSITIONS else split_runs(source.layout.runs(), prologue.cols)
    return runs if runs and all(0 < len(each) <= _MAX_VIEW_RANK for each in runs) else None


def narrow_format(prologue: Kernel, is_along_depth: bool, target: Target) -> str | None:
    """Names the runtime's format, if the prologue only decodes a dense array that the GEMM can read itself."""
    node, size, width = prologue.nodes[0], prologue.size, prologue.cols
    if prologue.nodes[1:] or not target.gemm_reads_views or node.output.buffer.dtype is not float32 or width is None:
        return None
    codes, *others = node.inputs
    if codes.buffer.is_scalar or codes.buffer.role is Role.POSITIONS:
        return None
    if node.primitive is p.cast:
        return "Plain" if codes.buffer.dtype in _PLAIN_CODES and codes.layout.is_contiguous else None
    count, half = exact_quotient(size, BLOCK), BLOCK // 2
    if not (isinstance(node.primitive, p.Decode) and is_along_depth and exact_quotient(width, BLOCK)):
        return None
    runs = [each.layout.runs() for each in node.inputs]
    scale = "float" if others[-1].buffer.dtype is float32 else "bfloat"
    if runs == [[(size, 1)], [(count, 1), (BLOCK, 0)]]:
        return f"Int8Blocks<{scale}>"
    is_pairs = runs == [[(count, half), (2, 0), (half, 1)], [(count, 0), (2, 1), (half, 0)], [(count, 1), (BLOCK, 0)]]
    sides = others[0].buffer.data
    is_in_order = sides is not None and sides.ravel().tolist() == [False, True]
    return f"Int4Blocks<{scale}>" if is_pairs and is_in_order else None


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
    if operand.type.size != operand.buffer.type.size and not isinstance(last.primitive, p.Decode):
        return None
    prologue = Kernel(producer.nodes, producer.size, line[0], [last])
    rows, cols = likely(matmul.output.layout.shape[-2:])
    if target.device is Device.GPU:
        if not _has_matrices_in_order(operand, *line):
            return None
        if (source := copied_by(prologue)) and (runs := runs_in_operand(source, operand)):
            return prologue if _suits_async_copies(source, runs) else None
    elif target.saves_memory:
        return prologue if _spares_ram(producer, target) else None
    elif view_read_in_place(prologue, matmul, side, target):
        return prologue
    # The CPU's GEMM takes its left operand a few rows at a time.
    elif (side == 0 and line[1] and cols != 1) or (side == 1 and (cols == 1 or matmul.primitive is not p.matmul)):
        return None
    if target.gemm_reads_views and any(_is_transposed(x) for node in producer.nodes for x in node.streamed):
        return None  # A kernel of its own transposes whole blocks.
    size = likely(producer.size) * operand.buffer.dtype.itemsize
    read = sum(
        min(likely((count, x.type.size))) * x.dtype.itemsize
        for x, count in elements_moved(Kernel(producer.nodes, producer.size, None, []))
    )
    repeats = -(-cols // target.gemm_block[1]) if side == 0 else -(-rows // target.gemm_block[0])
    is_decoding = narrow_format(prologue, (side == 1) == line[1], target) and (side == 1 or repeats == 1)
    if (is_decoding or size >= _LARGE_INFLATION * read) and size > target.l1_bytes:
        is_better = True
    else:
        is_better = (
            size > target.l2_bytes // 2 and (repeats - 1) * sum(map(node_cost, producer.nodes)) <= target.traffic_cost
        )
    return prologue if is_better else None


def _spares_ram(producer: Kernel, target: Target) -> bool:
    """Tells whether the operand is much larger than what the producer reads from RAM."""
    size = likely(producer.size) * producer.nodes[-1].output.buffer.dtype.itemsize
    sources = {x for x in producer.reads() if x.role not in (Role.CONSTANT, Role.POSITIONS)}
    read = sum(min(likely(x.type.size), likely(producer.size)) * x.dtype.itemsize for x in sources)
    return bool(size > target.l1_bytes and size >= 2 * read)


def _has_matrices_in_order(operand: Access, width: Dim, is_transposed: bool) -> bool:
    shape, strides = operand.layout.shape, operand.layout.strides
    batch = p.Strided(shape[:-2], strides[:-2]).runs()
    return [stride for _, stride in batch] in ([], [width * shape[-1 if is_transposed else -2]])


def _suits_async_copies(source: Access, runs: list[Runs]) -> bool:
    """Tells whether a GPU's GEMM should read a view in place: it has long runs, or is a convolution's windows."""
    innermost = (each[-1] for each in runs[1:] if each)
    is_coalesced = any(step == 1 and likely(size) * source.buffer.dtype.itemsize >= _SECTOR for size, step in innermost)
    return is_coalesced or likely(source.size) > likely(source.buffer.type.size)


def _is_transposed(access: Access) -> bool:
    """Tells whether neighbouring points lie in different cache lines, though no element is read twice."""
    strides = [stride for _, stride in access.layout.runs()]
    is_once = access.type.size == access.buffer.type.size
    return is_once and 1 in strides[:-1] and strides[-1] != 0
