"""Lowers a graph that runs inside one GPU kernel. Its kernels become loops that its team shares, with barriers between.

Scalars are local variables, of which every member of the team has its own, equal copy.
"""

from __future__ import annotations

from mscc import primitives as p
from mscc.ir import Device, Shape
from mscc.ir.dtypes import int32, int64
from mscc.kernels import KernelGraph
from mscc.kernels.buffers import Buffer, Role
from mscc.kernels.steps import (
    Allocate,
    EffectCall,
    GraphCall,
    Kernel,
    Kind,
    Node,
    Opaque,
    RoutineCall,
    Step,
    Structured,
)
from mscc.loops.driver import Lowering, ModuleBuilder
from mscc.loops.host import GRID, ForEachExample, Needs, Raise, Report, Try
from mscc.loops.ir import (
    Address,
    Apply,
    Assign,
    Const,
    Do,
    Expr,
    For,
    Index,
    Let,
    Load,
    Scope,
    Statement,
    Var,
    variables_in,
)
from mscc.loops.module import Driver, Module, Site, Storage
from mscc.loops.operands import convert
from mscc.loops.points import reduction_of, start_of
from mscc.loops.schedule import space_of
from mscc.primitives import Action
from mscc.targets.cuda.nest import (
    ONE_THREAD,
    WARP,
    ThreadNest,
    Threads,
    needs_rows,
    only_if_zero,
    power_of_two_from,
    team_total,
)

# The members of a team can divide these among them.
TEAM_ROUTINES = (p.wrap_index, p.csr_product)
# A lone thread keeps its tensors in arrays of its own, which become registers where their indices are known.
_MAX_LOCAL_BYTES = 2048
# This is most of the 48 KB of shared memory that every GPU gives a block.
_MAX_SHARED_BYTES = 40 << 10
# Schedules expect at least so many threads in a grid, but are right with any number.
_LEAST_GRID = 1 << 13


def site_of(step: RoutineCall, module: Module) -> Const:
    """Numbers a routine that may fail on the GPU, so that the host can cite its line."""
    module.sites.append(Site(Action(list), 0, step.location))
    return Const(len(module.sites) - 1, int32)


def one_by_one(statement: Statement) -> Statement:
    if not isinstance(statement, ForEachExample):
        return statement
    return For(statement.example, 0, statement.count, [statement.call])


class PersistentLowering(Lowering):
    def __init__(self, graph: KernelGraph, builder: ModuleBuilder, *, is_outermost: bool) -> None:
        super().__init__(graph, builder)
        self._team = graph.team or 1
        self._is_outermost = is_outermost
        self._thread = Var("thread")
        self._threads = Threads(self._thread.dim, self._team, self._team) if self._team > 1 else ONE_THREAD
        self._count = Var("threads")
        if self._team == GRID:
            self._threads = Threads(self._thread.dim, self._count.dim, _LEAST_GRID)
        places = self._plan.offsets
        fixed = sum(storage.type.size * storage.dtype.itemsize for storage in places)
        is_small = isinstance(fixed, int) and fixed <= _MAX_LOCAL_BYTES
        self._is_local = self._team == 1 and is_small and not self._plan.swaps  # Arrays cannot be swapped.
        arena_bytes = self._plan.arena_sizes[Device.CPU].arena_bytes
        self._shares_arena = 1 < self._team < GRID and is_outermost and 0 < arena_bytes <= _MAX_SHARED_BYTES

    def driver(self) -> Driver:
        driver = super().driver()
        driver.team, driver.shares_arena = self._team, self._shares_arena
        used = set(variables_in(driver.body))
        own = "gpu::thread_in_grid" if self._team == GRID else "gpu::thread_in_block"
        places = {self._thread: own, self._count: "gpu::threads_in_grid"}
        driver.body[:0] = (Let(var, Apply(function, (), int64)) for var, function in places.items() if var in used)
        if self._is_local:
            storage = driver.storage
            for buffer, var in self._vars.items():
                if buffer in self._plan.offsets:
                    driver.arrays.append((var, buffer.type.size or 1))
            driver.storage = Storage([], storage.slots, 0, storage.slot_count)
        return driver

    def _var(self, buffer: Buffer) -> Var:
        return self._builder.constant(buffer, on_gpu=True) if buffer.role is Role.CONSTANT else super()._var(buffer)

    def _step(self, step: Step) -> list[Statement]:
        statements = super()._step(step)
        touched = (buffer for buffer in (*step.reads(), *step.writes()) if not buffer.is_everywhere)
        # What the graph only reads needs no order.
        is_shared = any(buffer.role is not Role.INPUT for buffer in touched)
        if self._is_local or isinstance(step, Structured | Allocate) or not (statements and is_shared):
            return statements
        if self._team == GRID and isinstance(step, Kernel) and _ends_in_barrier(step):
            return statements
        return [*statements, Do(Apply("gpu::barrier", (), int64, (self._team,)))]

    def _kernel(self, kernel: Kernel) -> list[Statement]:
        first, threads = kernel.nodes[0], self._threads
        space = (first.update_count, first.update_size) if first.kind is Kind.SCATTER else space_of(kernel)
        rows, cols = self._operands.dims(space)
        nest = ThreadNest(kernel, self._operands, rows, cols, ONE_THREAD if kernel.size == 1 else threads)
        if any(node.kind in (Kind.SCATTER, Kind.COLUMN) for node in kernel.nodes):
            body = nest.by_columns()
        elif kernel.size == 1:
            return self._stored_once(nest.by_rows(1))
        elif self._team == 1:
            body = nest.by_rows(1)
        elif needs_rows(kernel):
            spare = self._team // power_of_two_from(rows) if isinstance(rows, int) else WARP
            team = max(1, min(spare, power_of_two_from(cols) if isinstance(cols, int) else WARP, WARP))
            body = nest.by_rows(team)
        else:
            body = nest.by_points()
        for node, total in nest.totals.items():
            buffer = node.output.buffer
            value = total if self._team == GRID else team_total(node, total, self._team)
            if self._team == GRID:
                body.append(_grid_total(node, total))
            body.append(self._operands.write(buffer, 0, convert(value, buffer.dtype)))
        return [Scope(body)] if any(isinstance(statement, Let) for statement in body) else body

    def _stored_once(self, statements: list[Statement]) -> list[Statement]:
        """Guards the stores: every member computes a single number, but only the first puts it in memory."""

        def once(statement: Statement) -> list[Statement]:
            is_store = isinstance(statement, Assign) and isinstance(statement.target, Load)
            return only_if_zero(self._threads.own, [statement]) if is_store else [statement]

        return [each for statement in statements for each in once(statement)]

    def _copy(self, target: Buffer, source: Buffer) -> list[Statement]:
        statements = super()._copy(target, source)
        # A caller in the same kernel may have passed each member's own scalar for the result.
        return statements if target.role is Role.OUTPUT and not self._is_outermost else self._stored_once(statements)

    def _copy_elements(self, target: Buffer, source: Buffer, size: Index) -> Statement:
        return Do(Apply("gpu::team_copy", (self._var(target), self._var(source), size), int64, (self._team,)))

    def _routine(self, step: RoutineCall, arguments: list[Expr]) -> Statement:
        if step.may_fail:
            arguments.append(site_of(step, self._builder.module))
        call, sizes = Try(step.function, arguments, header=step.routine.header), self._operands.dims(step.sizes)
        # Each member computes a scalar for itself.
        if self._team > 1 and step.routine in TEAM_ROUTINES and not step.results[0].is_scalar:
            call.function, call.header = f"gpu::team_{step.function}<{self._team}>", step.routine.gpu_header
        call.size_bounds = step.routine.size_bounds(sizes)
        call.scratch_bytes = step.routine.thread_scratch_bytes(sizes) if step.routine.allocates_in_kernels else 0
        return call

    def _opaque(self, step: Opaque) -> Statement:
        statement = super()._opaque(step)
        if not isinstance(statement, Report):
            return statement
        assert statement.site is not None
        return Raise(statement.site, statement.operands)

    def _call(self, step: GraphCall, addresses: list[Address], shapes: list[Shape]) -> Statement:
        return one_by_one(super()._call(step, addresses, shapes))


def _grid_total(node: Node, total: Var) -> Statement:
    arguments: list[Expr] = [Address(total), start_of(node, total.dtype)]
    return Try(f"gpu::grid_{reduction_of(node).combine.name}", arguments, header="cuda/cooperative")


def _ends_in_barrier(kernel: Kernel) -> bool:
    """Tells whether the barrier inside a grid's reduction follows every access of the kernel to memory."""
    totals = [node.output.buffer for node in kernel.nodes if node.kind is Kind.TOTAL]
    return kernel.size != 1 and bool(totals) and all(total.is_scalar for total in totals)


def needs_of(graph: KernelGraph, drivers: dict[KernelGraph, Driver]) -> Needs:
    driver, steps = drivers[graph], list(graph.steps())
    inner = [needs_of(step.callee, drivers) for step in steps if isinstance(step, GraphCall)]
    routines = [step.routine for step in steps if isinstance(step, RoutineCall)]
    own_bytes = 0 if driver.shares_arena else driver.storage.arena_bytes
    may_grow = driver.storage.slot_count > 0 or any(routine.allocates_in_kernels for routine in routines)
    may_raise = any(isinstance(step, EffectCall) for step in steps) or any(each.may_raise for each in inner)
    return Needs(
        own_bytes + max((each.bytes for each in inner), default=0),
        may_grow or any(each.may_grow for each in inner),
        may_raise or any(routine.may_fail for routine in routines) or any(each.may_fail for each in inner),
        may_raise,
    )
