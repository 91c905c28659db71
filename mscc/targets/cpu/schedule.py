"""Schedules a kernel for the CPU: how it is split among threads, and what the driver does to run it."""

from __future__ import annotations

from itertools import takewhile

from mscc import primitives as p
from mscc.ir import Dim, product
from mscc.ir.dims import exact_quotient
from mscc.ir.dtypes import int64
from mscc.ir.ranges import exceeds
from mscc.kernels import MemoryPlan
from mscc.kernels.prologues import line_of, narrow_format, view_read_in_place
from mscc.kernels.steps import Kernel, Kind, Node
from mscc.kernels.work import kernel_cost
from mscc.loops.host import Parallel, Scratch
from mscc.loops.ir import (
    Address,
    Apply,
    Assign,
    Expr,
    Field,
    For,
    Index,
    IndexedView,
    Launch,
    Let,
    Load,
    NarrowArray,
    Procedure,
    Scope,
    Statement,
    Var,
)
from mscc.loops.operands import Operands, convert
from mscc.loops.points import Bounds, combined, total_dtype
from mscc.loops.schedule import Schedule, gemm_of, space_of
from mscc.machine.target import Target
from mscc.targets.cpu.nest import Nest, rows_in_band
from mscc.targets.cpu.row_lanes import RowLaneNest, row_lanes_in
from mscc.targets.cpu.short_rows import ShortRowNest, band_of_short_rows
from mscc.targets.cpu.small_gemm import is_small_gemm, small_gemm
from mscc.targets.cpu.transposing import TransposingNest, transposition_in
from mscc.targets.cpu.vectorize import vectorize

# Threads split a row at multiples of this, so that no two of them write to one cache line.
_GRAIN = 16
# This many elements lie between two tasks' scratch. A core prefetches past its own, and would steal the next's lines.
_SCRATCH_GAP = 512
_FEW_KERNELS = 8
_MAX_INLINED_WORK = 4096


def in_one_region(schedules: list[KernelSchedule]) -> list[Statement]:
    """Runs kernels of fixed sizes that need no scratch in one parallel region. Each task takes a part of every one."""
    tasks, task = Var("tasks"), Var("task")
    work = sum(schedule._work for schedule in schedules)
    # More tasks than threads would cut small tensors into stretches too short for the prefetcher.
    function = "model.tasks" if len(schedules) <= _FEW_KERNELS else "model.threads_for"
    count = Let(tasks, Apply(function, (Index(work), Index(schedules[0]._target.task_cost), Index(work)), int64))
    body: list[Statement] = []
    for schedule in schedules:
        schedule._inline = False
        nest = schedule._nest(schedule._share(tasks, task)[0])
        body += schedule._cited([schedule._launch(nest.build()[0])])
    return [Scope([count, Parallel(tasks, task, body)])]


class KernelSchedule(Schedule):
    """Lowers one kernel to procedures, and to the driver's statements that call them."""

    def __init__(self, kernel: Kernel, driver: Operands, plan: MemoryPlan, target: Target, *, in_loop: bool) -> None:
        super().__init__(kernel, driver, plan)
        self._target = target
        self._work = kernel_cost(kernel)
        self._inline = in_loop and not exceeds(self._work, _MAX_INLINED_WORK)
        self._transposition = transposition_in(kernel) if target.vector_bytes else None
        self._short_band = band_of_short_rows(kernel) if target.vector_bytes else None
        self._row_lanes = None if self._short_band else row_lanes_in(kernel, target)

    def _nest(self, bounds: Bounds) -> Nest | TransposingNest | ShortRowNest | RowLaneNest:
        if self._row_lanes:
            return RowLaneNest(self._kernel, self._own, bounds, self._row_lanes)
        if self._transposition:
            return TransposingNest(self._kernel, self._own, bounds, self._transposition)
        if self._short_band:
            return ShortRowNest(self._kernel, self._own, bounds, self._short_band)
        return Nest(self._kernel, self._own, bounds, self._target)

    def _rows_together(self) -> Dim | None:
        """Returns the multiple of rows at which threads may split the kernel, or None if they may not."""
        scatters = [node for node in self._kernel.nodes if node.kind is Kind.SCATTER]
        if scatters:
            # Updates meet only within one slab of the axes that come before the indexed ones.
            slabs = product(size for size, _ in takewhile(lambda run: run[1] != 0, scatters[0].output.layout.runs()))
            return exact_quotient(self._rows, slabs) if slabs != 1 else None
        if self._short_band:
            return _GRAIN if self._short_band == self._rows else self._short_band
        return _GRAIN if self._transposition or self._row_lanes else rows_in_band(self._kernel)

    def _procedure(
        self, params: list[Var], body: list[Statement], suffix: str = "", of: Kernel | None = None
    ) -> Procedure:
        body = vectorize(body, self._target) if self._target.vector_bytes else body
        procedure = self._add_procedure(params, body, suffix, of)
        procedure.inline = self._inline
        return procedure

    def _launch(self, body: list[Statement], suffix: str = "", of: Kernel | None = None) -> Launch:
        params = self._params_of(body)
        return Launch(self._procedure(params, body, suffix, of), [self._arguments[param] for param in params])

    def lower(self) -> list[Statement]:
        if self._matmul is not None and is_small_gemm(self._matmul, self._target):
            return self._cited([self._launch(small_gemm(self._kernel, self._matmul, self._own, self._target))])
        if self._matmul is not None:
            return self._cited([self._gemm(self._matmul)])
        if self._kernel.size == 1:
            return Nest(self._kernel, self._driver, Bounds((0, 1), (0, 1), 1), self._target).build()[0]
        return self._cited(self._loops())

    def _operand(self, matmul: Node, prologue: Kernel) -> Launch | IndexedView | NarrowArray:
        side = matmul.prologues.index(prologue)
        line = line_of(matmul.inputs[side])
        is_along_depth = line is not None and (side == 1) == line[1]
        if format := narrow_format(prologue, is_along_depth, self._target):
            parts = (x for x in prologue.nodes[0].inputs if not x.buffer.dtype.is_bool)
            return NarrowArray(format, is_along_depth, [self._driver.address(x) for x in parts])
        if runs := view_read_in_place(prologue, matmul, side, self._target):
            rows, cols = ([self._driver.dims(run) for run in each] for each in runs)
            return IndexedView(self._driver.address(prologue.nodes[0].inputs[0]), rows, cols)
        return self._for_rectangle(prologue, "Patch", "_operand")

    def _gemm(self, matmul: Node) -> Statement:
        gemm = gemm_of(matmul, self._driver, lambda prologue: self._operand(matmul, prologue))
        (last, *others), nodes = self._kernel.stored, self._kernel.nodes
        is_only_moved = (
            len(nodes) == 2 and last.primitive is p.identity and last.inputs[0].buffer is matmul.output.buffer
        )
        if nodes == [matmul] or (is_only_moved and not others and last.output.layout.is_contiguous):
            gemm.result = self._driver.address(last.output)
        else:
            gemm.epilogue = self._for_rectangle(self._kernel, "Tile")
        return gemm

    def _for_rectangle(self, kernel: Kernel, record: str, suffix: str = "") -> Launch:
        """Makes a prologue, which writes a Patch of an operand, or an epilogue, which reads a Tile of the result."""
        assert self._matmul is not None
        rectangle = Var(record.lower(), self._matmul.output.buffer.dtype, record=record)
        rows, cols = ((Field(rectangle, f"{x}.begin").dim, Field(rectangle, f"{x}.end").dim) for x in ("rows", "cols"))
        nest = Nest(kernel, self._own, Bounds(rows, cols, self._own.dims(space_of(kernel)[1])), self._target, rectangle)
        launch = self._launch(nest.build()[0], suffix, kernel)
        launch.kernel.params.append(rectangle)
        return launch

    def _share(self, tasks: Var, task: Var) -> tuple[Bounds, Dim]:
        """Returns the part of the iteration space that one task visits, and the most parts that it can have."""
        rows, cols = self._own.dims((self._rows, self._cols))
        by_columns = self._rows == 1
        part = Var("cols" if by_columns else "rows", record="Range")
        span = Field(part, "begin").dim, Field(part, "end").dim
        extent, grain = self._driver.dims((self._cols, _GRAIN) if by_columns else (self._rows, self._rows_together()))
        self._arguments[part] = Apply("partition", (Index(extent), task, tasks, _at_least_one(grain)), int64)
        return Bounds((0, rows), span, cols) if by_columns else Bounds(span, (0, cols), cols), extent

    def _repays_threads(self) -> bool:
        return exceeds(self._work, 2 * self._target.task_cost - 1)

    def _loops(self) -> list[Statement]:
        kernel, driver = self._kernel, self._driver
        rows, cols = self._own.dims((self._rows, self._cols))
        scatters = self._rows_together() is None or any(x.output.buffer.is_scalar and x.partial for x in kernel.nodes)
        tasks = Var("tasks") if self._repays_threads() and not scatters else None
        task, setup = Var("task"), list[Statement]()
        bounds = Bounds((0, rows), (0, cols), cols)
        if tasks is not None:
            bounds, extent = self._share(tasks, task)
            demand = (Index(driver.dims(self._work)), Index(self._target.task_cost), Index(extent))
            setup.append(Let(tasks, Apply("model.tasks", demand, int64)))

        nest = self._nest(bounds)
        body, totals = nest.build()
        scratch = _TaskScratch(tasks, task, setup)
        for pointer in nest.scratch_rows:
            self._arguments[pointer] = scratch.add(pointer, driver.dims(self._cols))
        partials: dict[Node, Address] = {}
        for node, pointer in nest.column_totals.items():
            self._arguments[pointer] = partials[node] = scratch.add(pointer, driver.dims(self._cols))
        for node, total in totals.items():
            dtype = node.output.buffer.dtype if tasks is None else total.dtype
            pointer = Var(f"{total.name}_out", dtype, pointer=True, mutable=True)
            body.append(Assign(Load(pointer, 0), convert(total, dtype)))
            if tasks is None:
                self._arguments[pointer] = driver.address(node.output)
            else:
                self._arguments[pointer] = partials[node] = scratch.add(pointer, 1)

        launch = self._launch(body) if tasks is None else Parallel(tasks, task, [self._launch(body)])
        finish = [self._finish(node, partial, scratch) for node, partial in partials.items()]
        statements = [*setup, *scratch.reserve(), launch, *finish]
        return statements if len(statements) == 1 else [Scope(statements)]

    def _finish(self, node: Node, partial: Address, scratch: _TaskScratch) -> Launch:
        """Combines the tasks' results in the tasks' order, so that the bits do not depend on timing."""
        dtype = node.output.buffer.dtype
        tasks, cols, pitch, col, task = map(Var, ("tasks", "cols", "pitch", "col", "task"))
        partials = Var("partials", total_dtype(node), pointer=True)
        result, total = Var("result", dtype, pointer=True, mutable=True), Var("total", total_dtype(node), mutable=True)
        others = For(
            task, 1, tasks.dim, [Assign(total, combined(node, total, Load(partials, task.dim * pitch.dim + col.dim)))]
        )
        body = [Let(total, Load(partials, col.dim)), others, Assign(Load(result, col.dim), convert(total, dtype))]
        loop = For(col, 0, cols.dim, body, vector=node.kind is Kind.COLUMN)
        procedure = self._procedure([tasks, cols, pitch, partials, result], [loop], "_finish")
        procedure.summary = f"joins the {node.primitive.name} of each task"
        sizes = scratch.count, self._driver.dims(node.output.type.size), scratch.pitches[partial.target]
        return Launch(procedure, [*map(Index, sizes), partial.target, self._driver.address(node.output)])


def _at_least_one(size: Dim) -> Expr:
    return Index(size) if isinstance(size, int) and size else Apply("max", (Index(size), Index(1)), int64)


class _TaskScratch:
    """Lays out per-task arrays in the model's scratch memory."""

    def __init__(self, tasks: Var | None, task: Var, setup: list[Statement]) -> None:
        self.count: Dim = 1 if tasks is None else tasks.dim
        self.pitches: dict[Var, Dim] = {}
        self._task: Dim = 0 if tasks is None else task.dim
        self._setup = setup
        self._padded: dict[Dim, Dim] = {}
        self._scratch = Scratch(0, [])

    def add(self, like: Var, length: Dim) -> Address:
        gap = 0 if self.count == 1 or length == 1 else _SCRATCH_GAP
        if isinstance(length, int):
            self._padded[length] = -(-(length + gap) // _GRAIN) * _GRAIN
        elif length not in self._padded:
            pitch = Var("pitch")
            self._setup.append(Let(pitch, Apply("round_up", (Index(length + gap), Index(_GRAIN)), int64)))
            self._padded[length] = pitch.dim
        pointer = Var(f"{like.name}_rows", like.dtype, pointer=True, mutable=True)
        self.pitches[pointer] = self._padded[length]
        self._scratch.pointers.append((pointer, self._scratch.size))
        self._scratch.size = self._scratch.size + self.count * self._padded[length] * like.dtype.itemsize
        return Address(pointer, self._task * self._padded[length])

    def reserve(self) -> list[Statement]:
        return [self._scratch] if self._scratch.pointers else []
