"""Lowers a graph for one core, in memory that cannot run out, where nothing interrupts a call."""

from __future__ import annotations

from dataclasses import replace

from mscc.ir import Device
from mscc.kernels.steps import EffectCall, Kernel, Node, Opaque, RoutineCall, Step
from mscc.loops.driver import Lowering
from mscc.loops.host import Report, Try
from mscc.loops.ir import Expr, Index, Launch, Statement, While, all_statements
from mscc.loops.module import Driver, Storage
from mscc.targets.cpu.schedule import KernelSchedule
from mscc.targets.freestanding.narrowing import narrow_indices, narrow_totals, without_prefetches


class FreestandingLowering(Lowering):
    def driver(self) -> Driver:
        driver = super().driver()
        for statement in all_statements(driver.body):
            if isinstance(statement, While):
                statement.poll_interval = None
        return replace(driver, updated_weights=[])

    def _storage(self, device: Device) -> Storage:
        """The undo logs follow the temporaries, since no memory here is free until it is touched."""
        own = super()._storage(device)
        logs = [(var, own.arena_bytes + offset) for var, offset in own.logs]
        return Storage([*own.arena, *logs], own.slots, own.arena_bytes + own.log_bytes, own.slot_count)

    def _may_reserve(self, step: Step) -> bool:
        return False

    def _kernel(self, kernel: Kernel) -> list[Statement]:
        schedule = _Schedule(kernel, self._operands, self._plan, self._builder.target, in_loop=False)
        statements = narrow_totals(kernel, schedule.lower(), schedule.procedures)
        for procedure in schedule.procedures:
            procedure.body = narrow_indices(kernel, procedure.params, without_prefetches(procedure.body))
        self._builder.module.kernels += schedule.procedures
        return statements

    def _routine(self, step: RoutineCall, arguments: list[Expr]) -> Statement:
        routine, sizes = step.routine, self._operands.dims(step.sizes)
        call = Try(step.function, arguments, step.may_fail, step.location, routine.header)
        call.scratch_bytes = routine.plain_scratch_bytes(sizes, step.results[0].dtype.itemsize)
        call.size_bounds = routine.size_bounds(sizes)
        return call

    def _opaque(self, step: Opaque) -> Statement:
        """An error's text is fixed, and shows none of its operands."""
        statement = super()._opaque(step)
        if isinstance(step, EffectCall):
            assert isinstance(statement, Report) and statement.site is not None
            return Try("raise_error", [Index(statement.site)], header="core/model")
        return statement


class _Schedule(KernelSchedule):
    def lower(self) -> list[Statement]:
        return super().lower() if self._matmul is None else self._cited([self._gemm(self._matmul)])

    def _operand(self, matmul: Node, prologue: Kernel) -> Launch:
        return self._for_rectangle(prologue, "Patch", "_operand")

    def _repays_threads(self) -> bool:
        return False
