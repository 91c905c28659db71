"""Lowers the graphs of a CPU program, and the kernels that another target's program places on the CPU."""

from __future__ import annotations

from collections.abc import Iterable

from mscc.ir import Device
from mscc.kernels.steps import Kernel, Step
from mscc.loops.driver import Lowering
from mscc.loops.ir import Statement
from mscc.targets.cpu.parallel_regions import side_by_side
from mscc.targets.cpu.schedule import KernelSchedule, in_one_region


class CpuLowering(Lowering):
    def _groups(self, steps: list[Step]) -> Iterable[list[Step]]:
        return (
            side_by_side(steps, self._plan, self._builder.target)
            if self._graph.device is Device.CPU
            else super()._groups(steps)
        )

    def _schedule(self, kernel: Kernel) -> KernelSchedule:
        return KernelSchedule(kernel, self._operands, self._plan, self._builder.target, in_loop=self._loop_depth > 0)

    def _kernel(self, kernel: Kernel) -> list[Statement]:
        schedule = self._schedule(kernel)
        statements = schedule.lower()
        self._builder.module.kernels += schedule.procedures
        return statements

    def _together(self, steps: list[Step]) -> list[Statement]:
        """Lowers independent kernels to one parallel region."""
        schedules = [self._schedule(step) for step in steps if isinstance(step, Kernel)]
        statements = in_one_region(schedules)
        self._builder.module.kernels += (procedure for schedule in schedules for procedure in schedule.procedures)
        return statements
