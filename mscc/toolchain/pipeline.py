"""The road from IR to the loop IR, which `@jit` and `mscc compile` share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from mscc.ir import Device, Entry
from mscc.ir.limits import deep_recursion
from mscc.kernels import KernelGraph, build_graphs
from mscc.loops import Module, lower_for_cpu, lower_for_cuda
from mscc.passes import optimize
from mscc.toolchain.compiler import CpuLevel
from mscc.toolchain.cuda import CudaTarget

Target = CpuLevel | CudaTarget


@dataclass
class Compiled:
    optimized: list[Entry]
    graphs: list[KernelGraph]
    module: Module


def device_of(target: Target) -> Device:
    return Device.GPU if isinstance(target, CudaTarget) else Device.CPU


@deep_recursion()
def lower_graphs(graphs: Sequence[KernelGraph], entry_count: int, target: Target) -> Module:
    if isinstance(target, CudaTarget):
        return lower_for_cuda(graphs, entry_count, tf32=target.tf32)
    return lower_for_cpu(graphs, entry_count, target.vector_bytes)


@deep_recursion()
def lower_entries(entries: Sequence[Entry], target: Target) -> Compiled:
    optimized = [optimize(entry, device_of(target)) for entry in entries]
    graphs = build_graphs(optimized, device_of(target))
    return Compiled(optimized, graphs, lower_graphs(graphs, len(entries), target))
