"""Lowers a graph that runs inside one GPU kernel. Its kernels become loops that its team shares, with barriers between.

Scalars are local variables, of which every member of the team has its own, equal copy.
"""

from __future__ import annotations

from mscc.ir import Device, Shape
from mscc.ir.dtypes import int32, int64
from mscc.kernels import KernelGraph
from mscc.kernels.buffers import Buffer, Role
from mscc.kernels.steps import Allocate, GraphCall, Kernel, Kind, RoutineCall, Step, Structured
from mscc.loops.driver import Lowering, ModuleBuilder
from mscc.loops.host import ForEachExample, Try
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
from mscc.loops.module import Driver, Site, Storage
from mscc.loops.operands import convert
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

# A lone thread keeps its tensors in arrays of its own, which become registers where their indices are known.
_MAX_LOCAL_BYTES = 2048
# This is most of the 48 KB of shared memory that every GPU gives a block.
_MAX_SHARED_BYTES = 40 << 10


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
        places = self._plan.offsets
        fixed = sum(storage.type.size * storage.dtype.itemsize for storage in places)
        is_small = isinstance(fixed, int) and fixed <= _MAX_LOCAL_BYTES
        self._is_local = self._team == 1 and is_small and not self._plan.swaps  # Arrays cannot be swapped.
        arena_bytes = self._plan.arena_sizes[Device.CPU].arena_bytes
        self._shares_arena = self._team > 1 and is_outermost and 0 < arena_bytes <= _MAX_SHARED_BYTES

    def driver(self) -> Driver:
        driver = super().driver()
        driver.team, driver.shares_arena = self._team, self._shares_arena
        if self._thread in variables_in(driver.body):
            driver.body.insert(0, Let(self._thread, Apply("gpu::thread_in_block", (), int64)))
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
            body.append(self._operands.write(buffer, 0, convert(team_total(node, total, self._team), buffer.dtype)))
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
            sites = self._builder.module.sites
            arguments.append(Const(len(sites), int32))
            sites.append(Site(Action(list), 0, step.location))
        call, sizes = Try(step.function, arguments, header=step.routine.header), self._operands.dims(step.sizes)
        call.size_bounds = step.routine.size_bounds(sizes)
        call.scratch_bytes = step.routine.thread_scratch_bytes(sizes) if step.routine.allocates_in_kernels else 0
        return call

    def _call(self, step: GraphCall, addresses: list[Address], shapes: list[Shape]) -> Statement:
        return one_by_one(super()._call(step, addresses, shapes))


def can_fail(graph: KernelGraph, drivers: dict[KernelGraph, Driver]) -> bool:
    """Tells whether the graph checks an index, or needs memory that might run out."""
    driver = drivers[graph]
    if driver.storage.slot_count or (driver.storage.arena_bytes and not driver.shares_arena):
        return True
    return any(
        can_fail(step.callee, drivers)
        if isinstance(step, GraphCall)
        else step.may_fail or step.routine.allocates_in_kernels
        for step in graph.steps()
        if isinstance(step, GraphCall | RoutineCall)
    )
