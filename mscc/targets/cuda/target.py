"""The description of an NVIDIA GPU."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from mscc.ir import Device
from mscc.kernels import KernelGraph
from mscc.loops import Module
from mscc.machine.target import Target
from mscc.targets.cuda.driver import lower_for_cuda


@dataclass(frozen=True)
class CudaTarget(Target):
    device: ClassVar[Device] = Device.GPU
    # Whether float32 matmuls may round their operands to TF32, and use tensor cores.
    tf32: bool = False

    def lower(self, graphs: Sequence[KernelGraph], entry_count: int) -> Module:
        return lower_for_cuda(graphs, entry_count, tf32=self.tf32)
