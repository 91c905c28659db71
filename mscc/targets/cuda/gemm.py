"""Schedules a matmul, with its prologues and its epilogue, as the pipelined GEMM of `cuda/gemm/gemm.h`."""

from __future__ import annotations

from mscc.ir import Dim, DType, product
from mscc.ir.dtypes import HALVES, float32, int8, int32, int64, uint8
from mscc.ir.ranges import exceeds
from mscc.kernels.buffers import Buffer, Role
from mscc.kernels.steps import Node
from mscc.loops.host import GridLaunch
from mscc.loops.ir import Apply, Assign, Const, For, Index, Let, Load, Statement, Var, variables_in
from mscc.loops.tiled_gemm import TiledGemm, Tiling
from mscc.targets.cuda.gemm_operands import OperandLowering
from mscc.targets.cuda.gemm_tiling import choose_tiling, shared_bytes
from mscc.targets.cuda.grid import GridSchedule
from mscc.targets.cuda.nest import BLOCK
from mscc.targets.cuda.widen import WIDTH, is_whole_packs, pack_width, widen

# Up to this size, positions and offsets fit 32 bits, with room to go past an edge.
_MAX_NARROW_INDEX = 1 << 30


class GemmSchedule(GridSchedule):
    def _launches(self) -> list[Statement]:
        node = self._matmul
        assert node is not None
        (*batch, m, n), dtype = node.output.layout.shape, node.output.buffer.dtype
        sizes = (product(batch), m, n, node.inputs[0].layout.shape[-1])
        narrow = self._tensor_core_types(node)
        elements = narrow or (dtype, dtype)
        tiling = choose_tiling(sizes, elements[0], dtype, on_tensor_cores=bool(narrow))
        a, b = (OperandLowering(node, side, elements[side], self._own, self._alignment).lower() for side in (0, 1))

        sum_, partials = Var("sum", dtype), None
        row, col, per_row, point = self._nest().as_epilogue(sum_)
        joins: list[Statement] = []
        if tiling.parts > 1:
            partials = self._temporary("partials", dtype, tiling.parts * self._driver.dims(node.size))
            joins = [self._join_parts(partials, tiling.parts, row, col, sum_, [*per_row, *point])]
            per_row, point = [], [Assign(Load(partials, row.dim * self._own.dims(n) + col.dim), sum_)]
        width = WIDTH if self._may_widen and is_whole_packs(n, WIDTH) and dtype.itemsize == 4 else 1
        sums, first = Var("sums", dtype, lanes=width), Var("first") if width > 1 else col
        point = [Let(sum_, Load(sums, col.dim - first.dim)), *point]
        body = [*per_row, *(widen(point, col, first.dim, width) if width > 1 else point)]

        extents = (tiling.parts * node.size, *(size for x in node.inputs for size in (x.size, x.buffer.type.size)))
        index = int64 if any(exceeds(size, _MAX_NARROW_INDEX) for size in extents) else int32
        own = self._own.dims(sizes)
        gemm = TiledGemm(dtype, own, a, b, tiling, bool(narrow), index, width, [row, first, sums], body)
        launch = self._launch([gemm], self._blocks(sizes, tiling) * BLOCK, "" if partials is None else "_parts")
        launch.shared_bytes = shared_bytes(tiling, elements[0], dtype)
        return [launch, *joins]

    def _tensor_core_types(self, node: Node) -> tuple[DType, DType] | None:
        """Returns the types in which tensor cores take the operands. Only TF32 changes any value."""
        a, b, total = (access.buffer.dtype for access in (*node.inputs[:2], node.output))
        if (total is float32 and a is b and a in HALVES) or (total is int32 and {a, b} <= {int8, uint8}):
            return a, b
        return (float32, float32) if total is float32 and self._tf32 else None

    def _alignment(self, buffer: Buffer) -> int:
        """Returns the multiple of elements at which a buffer starts. An argument may be one example of a batch."""
        role = self._plan.storage_of(buffer).role
        if role in (Role.INPUT, Role.OUTPUT):
            return pack_width(buffer.dtype) if self._may_widen else 1
        return 16

    def _blocks(self, sizes: tuple[Dim, ...], tiling: Tiling) -> Dim:
        matrices, m, n, _ = self._driver.dims(sizes)
        blocks: Dim = tiling.parts * matrices * self._tile_count(m, tiling.rows) * self._tile_count(n, tiling.cols)
        return blocks

    def _join_parts(
        self, partials: Var, parts: int, row: Var, col: Var, sum_: Var, epilogue: list[Statement]
    ) -> GridLaunch:
        """Launches a second kernel, which adds each element's parts in their order and then runs the epilogue."""
        rows, cols = self._own.dims((self._rows, self._cols))
        point, part, total = Var("point"), Var("part"), Var("total", sum_.dtype, mutable=True)
        term = Load(partials, part.dim * rows * cols + point.dim)
        body: list[Statement] = [
            Let(total, Const(0, total.dtype)),
            For(part, 0, parts, [Assign(total, Apply("add", (total, term), total.dtype))]),
            Let(sum_, total),
            *epilogue,
        ]
        used = set(variables_in(epilogue))
        head = [Let(x, Apply(by, (point, Index(cols)), int64)) for x, by in ((row, "/"), (col, "%")) if x in used]
        loop = For(point, self._thread.dim, rows * cols, [*head, *body], self._count.dim)
        return self._launch([loop], self._driver.dims(self._kernel.size))
