"""The pipeline from IR to the loop IR, which `@jit` and `mscc compile` share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mscc.ir import Device, Entry, Weight
from mscc.ir.dtypes import Array
from mscc.ir.limits import deep_recursion
from mscc.kernels import KernelGraph, build_graphs
from mscc.loops import Module
from mscc.loops.rebasing import rebase_pointers
from mscc.machine.target import Target
from mscc.passes.hold_packed import hold_packed
from mscc.passes.manager import optimize
from mscc.targets.cpu.target import CpuTarget
from mscc.targets.cuda.target import CudaTarget
from mscc.targets.freestanding.flash import mark_state
from mscc.targets.freestanding.target import FreestandingTarget
from mscc.toolchain.cuda import CudaPlatform
from mscc.toolchain.platforms import Platform


@dataclass
class Compiled:
    optimized: list[Entry]
    graphs: list[KernelGraph]
    module: Module


def target_of(platform: Platform) -> Target:
    """Whatever a target knows of the host must come through `platform`, which is in the key of a memo."""
    return (
        CudaTarget(tf32=platform.tf32)
        if isinstance(platform, CudaPlatform)
        else CpuTarget(vector_bytes=platform.vector_bytes)
    )


def _refuse_gpu_placement(entries: Sequence[Entry]) -> None:
    for function in (function for entry in entries for function in entry.function.reachable()):
        for op in function.body.walk():
            if op.location is not None and op.device is Device.GPU:
                raise RuntimeError(
                    "an operator is placed on the GPU, but the target is the CPU; "
                    f'use set_context(device_target="GPU"), or --target cuda\n{op.location.excerpt()}'
                )


@deep_recursion()
def build_kernel_graphs(
    entries: Sequence[Entry], target: Target, *, for_package: bool = False
) -> tuple[list[Entry], list[KernelGraph]]:
    """Returns the optimized entries, and the graphs of them and of their callees."""
    if target.device is Device.CPU:
        _refuse_gpu_placement(entries)
    optimized = optimize(entries, target)
    if for_package:  # Elsewhere the weights are Python's.
        hold_packed(optimized)
    return optimized, build_graphs(optimized, target)


@deep_recursion()
def lower_graphs(graphs: Sequence[KernelGraph], entry_count: int, platform: Platform) -> Module:
    module: Module = target_of(platform).lower(graphs, entry_count)
    rebase_pointers(module)
    return module


@deep_recursion()
def lower_entries(entries: Sequence[Entry], platform: Platform, *, for_package: bool = False) -> Compiled:
    optimized, graphs = build_kernel_graphs(entries, target_of(platform), for_package=for_package)
    return Compiled(optimized, graphs, lower_graphs(graphs, len(entries), platform))


@deep_recursion()
def lower_freestanding(entries: Sequence[Entry], values: Mapping[Weight, Array]) -> Module:
    """The weights that no entry writes become constants with these `values`."""
    target = FreestandingTarget(values=values)
    mark_state(entries)
    module = target.lower(build_kernel_graphs(entries, target)[1], len(entries))
    rebase_pointers(module)
    return module
