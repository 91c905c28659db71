"""The description of a CPU."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from mscc.ir import Device
from mscc.kernels import KernelGraph
from mscc.loops import Module
from mscc.loops.driver import Shared
from mscc.machine.target import Target
from mscc.targets.cpu.driver import CpuLowering


@dataclass(frozen=True)
class CpuTarget(Target):
    device: ClassVar[Device] = Device.CPU
    vector_bytes: int = 32

    def lower(self, graphs: Sequence[KernelGraph], entry_count: int) -> Module:
        shared = Shared(graphs, entry_count, self.vector_bytes)
        shared.module.drivers += (CpuLowering(graph, shared).driver() for graph in graphs)
        return shared.module
