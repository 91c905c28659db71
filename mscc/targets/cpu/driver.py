"""Lowers the graphs of a CPU program, and the kernels that another target's program places on the CPU."""

from __future__ import annotations

from collections.abc import Iterable

from mscc.ir import Device
from mscc.ir.dtypes import int64
from mscc.kernels.buffers import Access
from mscc.kernels.steps import Kernel, Step
from mscc.loops.driver import Lowering
from mscc.loops.ir import Apply, Do, Index, Statement
from mscc.targets.cpu.parallel_regions import side_by_side
from mscc.targets.cpu.schedule import KernelSchedule, in_one_region


class CpuLowering(Lowering):
    def _groups(self, steps: list[Step]) -> Iterable[list[Step]]:
        return side_by_side(steps, self._plan) if self._graph.device is Device.CPU else super()._groups(steps)

    def _schedule(self, kernel: Kernel) -> KernelSchedule:
        vector_bytes, in_loop = self._shared.vector_bytes, bool(self._loops)
        return KernelSchedule(kernel, self._operands, self._plan, vector_bytes, in_loop=in_loop)

    def _kernel(self, kernel: Kernel) -> list[Statement]:
        schedule = self._schedule(kernel)
        statements = schedule.lower(self._pack)
        self._shared.module.kernels += schedule.procedures
        return statements

    def _together(self, steps: list[Step]) -> list[Statement]:
        """Independent kernels, in one parallel region."""
        schedules = [self._schedule(step) for step in steps if isinstance(step, Kernel)]
        statements = in_one_region(schedules)
        self._shared.module.kernels += (procedure for schedule in schedules for procedure in schedule.procedures)
        return statements

    def _pack(self, access: Access) -> tuple[int, int] | None:
        """A weight that this graph only reads is packed once, and again only after something writes it.

        Any other matrix that a loop does not change is packed on the loop's first trip.
        """
        weight, buffer = self._graph.weights.get(access.buffer), access.buffer
        if not self._shared.vector_bytes or any(access.sizes()) or buffer.is_scalar:
            return None
        if weight is not None and weight.may_prepack and buffer not in self._graph.updated:
            return self._shared.pack(weight, access.layout)
        for changed, ahead in self._loops:
            if changed is not None and buffer not in changed:
                number = self._shared.pack_for_loop()
                ahead.append(Do(Apply("model.forget_pack", (Index(number),), int64)))
                return number, -1
        return None
