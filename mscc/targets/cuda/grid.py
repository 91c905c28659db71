"""Schedules a kernel that has a grid to itself: how many threads, and what each takes.

The choices depend on sizes alone, never on the GPU, so a reduction gives the same bits on every one.
"""

from __future__ import annotations

from collections.abc import Callable

from mscc.ir import Dim, DType, product
from mscc.ir.dtypes import int64
from mscc.ir.ranges import exceeds, upper_bound
from mscc.kernels import MemoryPlan
from mscc.kernels.buffers import Access, Buffer, Role
from mscc.kernels.steps import Kernel, Kind, Node, Window
from mscc.kernels.work import elements_moved
from mscc.loops.host import GridLaunch, Scratch, Try
from mscc.loops.ir import (
    Address,
    Apply,
    Assign,
    Expr,
    For,
    If,
    Index,
    Let,
    Load,
    Scope,
    Statement,
    Var,
    variables_in,
)
from mscc.loops.operands import Operands, convert
from mscc.loops.points import combined, start_of, total_dtype
from mscc.loops.schedule import Schedule
from mscc.loops.windows import is_below
from mscc.targets.cuda.depthwise import FilterGradient, StripNest, strip_of
from mscc.targets.cuda.held_rows import HeldRowNest, Holding, columns_in_registers, reread_by
from mscc.targets.cuda.narrow_indices import has_small_indices, narrow_indices
from mscc.targets.cuda.nest import (
    BLOCK,
    WARP,
    ThreadNest,
    Threads,
    needs_rows,
    only_if_zero,
    power_of_two_from,
    team_total,
)
from mscc.targets.cuda.transposing import TileNest, Tiling, tiling_of
from mscc.targets.cuda.widen import WIDTH, is_whole_packs, pack_width

# With fewer points, a GPU has a thread to spare for each.
_MIN_WIDE_POINTS = 1 << 14
# One block sums this many points faster than several blocks and a second kernel.
_ONE_BLOCK_POINTS = 1 << 13
_MAX_TOTAL_BLOCKS = 1024
# In a sum of columns, a thread has at least so many rows, and no more threads than this are needed.
_MIN_ROWS_PER_PART, _COLUMN_THREADS, _MAX_PARTS = 32, 1 << 18, 2048
# A row of a run-time length has two kernels, so each unrolls fewer columns for a thread.
_OPEN_COLUMNS = 16
# So few updates are applied in turn, without sorting them.
_FEW_UPDATES = 64


def _folded(function: str, left: Dim | Expr, right: int) -> Dim | Expr:
    if function == "ceil_div" and right == 1:
        return left
    if isinstance(left, int):
        return {"ceil_div": -(-left // right), "min": min(left, right), "max": max(left, right)}[function]
    return Apply(function, (_as_expr(left), Index(right)), int64)


def _as_expr(value: Dim | Expr) -> Expr:
    return value if isinstance(value, Expr) else Index(value)


class GridSchedule(Schedule):
    def __init__(
        self,
        kernel: Kernel,
        driver: Operands,
        plan: MemoryPlan,
        constant: Callable[[Buffer], Var],
        *,
        tf32: bool,
        may_widen: bool,
    ) -> None:
        super().__init__(kernel, driver, plan)
        self._constant = constant
        self._tf32 = tf32
        self._may_widen = may_widen
        self._scratch = Scratch(0, [], on_gpu=True)
        self._setup: list[Statement] = []
        self._thread, self._count = Var("thread"), Var("threads")

    def _param(self, buffer: Buffer) -> Var:
        return self._constant(buffer) if buffer.role is Role.CONSTANT else super()._param(buffer)

    def lower(self) -> list[Statement]:
        launches = self._launches()
        statements = [*self._setup, *([self._scratch] if self._scratch.pointers else []), *launches]
        return self._cited(statements if len(statements) == 1 else [Scope(statements)])

    def _launches(self) -> list[Statement]:
        first = self._kernel.nodes[0]
        windowed = next((node for node in self._kernel.nodes if node.windows), None)
        if windowed and windowed.windows[0].makes_taps:
            return self._filter_gradient(windowed)
        if windowed and (strip := strip_of(windowed)):
            return self._strips(windowed, *strip)
        if first.kind is Kind.SCATTER:
            return self._scatter(first)
        if any(node.kind is Kind.COLUMN for node in self._kernel.nodes):
            return self._columns()
        if not needs_rows(self._kernel) and (tiling := tiling_of(self._kernel)):
            return self._transposes(tiling)
        return self._rows_or_points()

    def _threads(self, at_least: int = BLOCK) -> Threads:
        return Threads(self._thread.dim, self._count.dim, at_least)

    def _nest(self, at_least: int = BLOCK) -> ThreadNest:
        rows, cols = self._own.dims((self._rows, self._cols))
        return ThreadNest(self._kernel, self._own, rows, cols, self._threads(at_least))

    def _launch(self, body: list[Statement], threads: Dim | Expr, suffix: str = "") -> GridLaunch:
        used = set(variables_in(body))
        places = {self._thread: "gpu::thread_in_grid", self._count: "gpu::threads_in_grid"}
        body = [*(Let(var, Apply(function, (), int64)) for var, function in places.items() if var in used), *body]
        if self._matmul is None and has_small_indices(self._kernel, self._scratch.size):
            body = narrow_indices(body)
        procedure = self._add_procedure(self._params_of(body), body, suffix)
        procedure.on_gpu = True
        return GridLaunch(procedure, [self._arguments[param] for param in procedure.params], _as_expr(threads))

    def _on_host(self, name: str, value: Dim | Expr) -> Dim:
        """Makes the driver compute `value`, and returns it as a dim."""
        if not isinstance(value, Expr):
            return value
        self._setup.append(Let(var := Var(name), value))
        return var.dim

    def _tile_count(self, size: Dim, side: int) -> Dim:
        return self._on_host("tiles", _folded("ceil_div", size, side))

    def _passed(self, name: str, value: Dim) -> Dim:
        """Passes a number of the driver's to the kernel, and returns it as the kernel sees it."""
        if isinstance(value, int):
            return value
        self._arguments[param := Var(name)] = Index(value)
        return param.dim

    def _temporary(self, name: str, dtype: DType, length: Dim) -> Var:
        """Reserves scratch memory, and returns the kernel's pointer to it."""
        outer, param = (Var(name, dtype, pointer=True, mutable=True) for _ in range(2))
        self._scratch.pointers.append((outer, self._scratch.size))
        self._scratch.size = self._scratch.size + length * 8  # This keeps the next one aligned.
        self._arguments[param] = outer
        return param

    def _scatter(self, node: Node) -> list[Statement]:
        self._cols = node.update_size
        self._rows = node.update_count
        rows, cols = self._driver.dims((self._rows, self._cols))
        if not exceeds(rows, _FEW_UPDATES):
            return [self._launch(self._nest().by_columns(), cols)]
        places, order, spare = (self._temporary(name, int64, rows) for name in ("places", "order", "spare"))
        arrays = [self._arguments[each] for each in (places, order, spare)]
        return [
            self._launch(self._nest().places_of_updates(places), rows, "_places"),
            Try("gpu::sort_with", [*arrays, Index(1), Index(rows)], header="cuda/routines"),
            self._launch(self._nest().by_sorted_updates(places, order), rows * cols),
        ]

    def _columns(self) -> list[Statement]:
        rows, cols = self._driver.dims((self._rows, self._cols))
        most = max(1, min(_COLUMN_THREADS // cols, _MAX_PARTS)) if isinstance(cols, int) else WARP
        wanted = _folded("min", _folded("ceil_div", rows, 2 * _MIN_ROWS_PER_PART), most)
        parts = self._on_host("parts", _folded("max", wanted, 1))
        nodes = [node for node in self._kernel.nodes if node.kind is Kind.COLUMN and parts != 1]
        partials = {node: self._temporary("partials", total_dtype(node), parts * cols) for node in nodes}
        nest = self._nest()
        launches = self._with_totals(nest, nest.by_columns(self._passed("parts", parts), partials), parts * cols)
        return [*launches, *(self._join(node, pointer, parts, cols) for node, pointer in partials.items())]

    def _strips(self, node: Node, window: Window, count: int) -> list[Statement]:
        shape = list(self._driver.dims(node.output.layout.shape))
        shape[window.axis] = self._on_host("strips", _folded("ceil_div", shape[window.axis], count))
        nest = StripNest(self._kernel, self._own, self._threads(self._sharers(product(shape))), node, window, count)
        return self._with_totals(nest, nest.by_strips(), product(shape))

    def _filter_gradient(self, node: Node) -> list[Statement]:
        stage = FilterGradient(node)
        points, channels, size = self._driver.dims((stage.points, stage.channels, node.size))
        parts = self._on_host("parts", _folded("max", _folded("ceil_div", points, stage.points_in_part), 1))
        partials = self._temporary("partials", total_dtype(node), parts * size)
        body = stage.statements(self._own, self._threads(), self._passed("parts", parts), partials)
        return [self._launch(body, parts * channels * stage.team), self._join(node, partials, parts, size)]

    def _transposes(self, tiling: Tiling) -> list[Statement]:
        sides = zip(self._driver.dims((tiling.rows, tiling.cols)), (tiling.height, tiling.width), strict=True)
        threads = BLOCK * product(self._tile_count(size, side) for size, side in sides)
        nest = TileNest(self._kernel, self._own, self._threads(self._sharers(threads)), tiling)
        return self._with_totals(nest, nest.by_tiles(), threads)

    @staticmethod
    def _sharers(threads: Dim) -> int:
        """Returns a lower bound on the threads that share a total, where so many have work."""
        return min(threads, _MAX_TOTAL_BLOCKS * BLOCK) if isinstance(threads, int) else BLOCK

    def _width(self, rows: Dim, cols: Dim) -> int:
        """Chooses how many neighbouring columns a thread takes at once."""
        if not (self._may_widen and exceeds(rows * cols, _MIN_WIDE_POINTS - 1) and self._has_wide_access()):
            return 1
        moved = (buffer for buffer, count in elements_moved(self._kernel) if count == self._kernel.size)
        widest = min((pack_width(buffer.dtype) for buffer in moved), default=WIDTH)
        return next((width for width in (widest, WIDTH) if rows == 1 or is_whole_packs(cols, width)), 1)

    def _rows_or_points(self) -> list[Statement]:
        rows, cols = self._driver.dims((self._rows, self._cols))
        size, width = rows * cols, self._width(rows, cols)
        at_least = self._sharers(size // width if isinstance(size, int) else size)
        if not needs_rows(self._kernel):
            nest = self._nest(at_least)
            return self._with_totals(nest, nest.by_points(width), _folded("ceil_div", size, width))
        has_few_rows = not exceeds(rows, 512)
        if isinstance(cols, int) and cols // width < (BLOCK if has_few_rows else 2 * BLOCK):
            team = min(power_of_two_from(cols // width // (1 if has_few_rows else 2)), WARP)
        else:
            team = BLOCK if isinstance(cols, int) or has_few_rows else WARP
        if cols != 0 and (held := reread_by(self._kernel, self._cols)):
            return self._held_rows(held, team, width if is_whole_packs(cols, width) else 1, at_least)
        nest = self._nest(at_least)
        return self._with_totals(nest, nest.by_rows(team, width), rows * team)

    def _held_rows(self, held: list[Access], team: int, width: int, at_least: int) -> list[Statement]:
        rows, cols = self._driver.dims((self._rows, self._cols))
        columns, longest = columns_in_registers(self._kernel, held, width), upper_bound(self._cols)

        def launch(team: int, longest: int | None) -> list[Statement]:
            holding, space = Holding(held, team, width, columns, longest), self._own.dims((self._rows, self._cols))
            nest = HeldRowNest(self._kernel, self._own, space[0], space[1], self._threads(at_least), holding)
            return self._with_totals(nest, nest.by_rows(team, width), rows * team)

        if isinstance(cols, int):
            return launch(team if cols <= team * columns else BLOCK, cols)
        columns = min(columns, _OPEN_COLUMNS)
        if longest is not None and longest <= WARP * columns:
            return launch(WARP, longest)
        return [If(is_below(WARP * columns, cols), launch(BLOCK, longest), launch(WARP, WARP * columns))]

    def _has_wide_access(self) -> bool:
        accesses = (a for node in self._kernel.nodes for a in (*node.streamed, node.output))
        return any(access.layout.runs()[-1:] and access.layout.runs()[-1][1] == 1 for access in accesses)

    def _with_totals(self, nest: ThreadNest, body: list[Statement], threads: Dim | Expr) -> list[Statement]:
        """Launches the body, and then joins each TOTAL node's parts: within a block, and then in the blocks' order."""
        if not nest.totals:
            return [self._launch(body, threads)]
        blocks: Dim = 1
        if exceeds(self._kernel.size, _ONE_BLOCK_POINTS):
            wanted = _folded("min", _folded("ceil_div", threads, BLOCK), _MAX_TOTAL_BLOCKS)
            blocks = self._on_host("blocks", _folded("max", wanted, 1))
        joins, stores, block, member = list[Statement](), list[Statement](), Var("block"), Var("member")
        for node, total in nest.totals.items():
            body.append(Assign(total, team_total(node, total, BLOCK)))
            if blocks == 1:
                stores.append(self._own.write(node.output.buffer, 0, convert(total, node.output.buffer.dtype)))
            else:
                partials = self._temporary("partials", total_dtype(node), blocks)
                stores.append(Assign(Load(partials, block.dim), convert(total, partials.dtype)))
                joins.append(self._join(node, partials, blocks, 1))
        if blocks != 1:
            stores.insert(0, Let(block, Apply("gpu::block_in_grid", (), int64)))
        body += [Let(member, Apply("gpu::thread_in_block", (), int64)), *only_if_zero(member.dim, stores)]
        return [self._launch(body, blocks * BLOCK), *joins]

    def _join(self, node: Node, partials: Var, parts: Dim, cols: Dim) -> GridLaunch:
        """Launches a second kernel, in which a team combines the parts of each column."""
        team = BLOCK if cols == 1 else WARP if exceeds(parts, WARP) else 1
        count, width = self._passed("parts", parts), self._passed("cols", cols)
        result = Var("result", node.output.buffer.dtype, pointer=True, mutable=True)
        self._arguments[result] = Address(self._driver.var(node.output.buffer))
        col, part, total = Var("col"), Var("part"), Var("total", partials.dtype, mutable=True)
        member, first, teams = Var("member"), Var("team"), Var("teams")
        add = Assign(total, combined(node, total, Load(partials, part.dim * width + col.dim)))
        each: list[Statement] = [
            Let(total, start_of(node, total.dtype)),
            For(part, member.dim, count, [add], team),
            *([Assign(total, team_total(node, total, team))] if team > 1 else []),
            *only_if_zero(member.dim, [Assign(Load(result, col.dim), convert(total, result.dtype))]),
        ]
        shares = ((member, "%", self._thread), (first, "/", self._thread), (teams, "/", self._count))
        head = [Let(var, Apply(operator, (whole, Index(team)), int64)) for var, operator, whole in shares]
        launch = self._launch([*head, For(col, first.dim, width, each, teams.dim)], cols * team, "_finish")
        launch.kernel.summary = f"joins the parts of a {node.primitive.name}"
        return launch
