"""KernelGraphs for people who study or rearrange them: get one from a function or build one, and generate its code."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mscc.codegen import hosted_source
from mscc.ir import Device, TensorType
from mscc.ir.dtypes import Array
from mscc.kernels import InvalidGraph, KernelGraph, check_graph, format_graph, plan_memory
from mscc.kernels.buffers import Buffer, Role
from mscc.kernels.steps import Copy, GraphCall, Kernel, Step
from mscc.loops import Module
from mscc.names import explains_missing_names
from mscc.runtime.hosted import Executable
from mscc.runtime.hosted_cuda import CudaExecutable
from mscc.staging.export import Request, export
from mscc.targets.cpu.target import CpuTarget
from mscc.targets.cuda.target import CudaTarget
from mscc.tensors.context import allows_tf32, cuda_target, wanted_target
from mscc.toolchain import CudaPlatform, Platform, resolve_cpu
from mscc.toolchain.pipeline import build_kernel_graphs, lower_graphs

__all__ = [
    "Buffer",
    "CompiledGraph",
    "Copy",
    "Device",
    "InvalidGraph",
    "Kernel",
    "KernelGraph",
    "Role",
    "Step",
    "TensorType",
    "describe",
    "graph_of",
    "source_of",
]


def graph_of(function: Callable[..., Any], *arguments: Any, device: Device | None = None) -> KernelGraph:
    """Returns the graph that `function` compiles to, for tensors or placeholders.

    The default device is `set_context`'s.
    """
    device = device or wanted_target()[0]
    exported = export([Request(getattr(function, "__name__", "graph").strip("<>"), function, arguments)])
    # A graph that a user may edit and run by itself holds all its work, so nothing is derived ahead of its calls.
    entries = [replace(entry, keeps_derived=False) for entry in exported.entries]
    _, graphs = build_kernel_graphs(entries, CudaTarget() if device is Device.GPU else CpuTarget())
    graph, arrays = graphs[0], exported.weights
    for buffer, weight in graph.weights.items():
        buffer.data = arrays[weight].copy()
    return graph


def describe(graph: KernelGraph) -> str:
    """Returns the graph's execution order as text, as `mscc inspect` prints it."""
    check_graph(graph)
    return format_graph(graph, plan_memory(graph))


def _lowered(graph: KernelGraph, target: Platform) -> Module:
    graphs = [graph]
    for each in graphs:
        callees = dict.fromkeys(step.callee for step in each.steps() if isinstance(step, GraphCall))
        graphs += [callee for callee in callees if callee not in graphs]
    return lower_graphs(graphs, 1, target)


def source_of(graph: KernelGraph) -> str:
    """Returns the C++ or CUDA of the graph as it stands now. Raises InvalidGraph if an edit has broken it."""
    return hosted_source(
        _lowered(graph, CudaPlatform(tf32=allows_tf32()) if graph.device is Device.GPU else resolve_cpu())
    )


class CompiledGraph:
    """Runs a graph as native code, with its own copy of the weights.

    It takes an array for each input, and gives a tuple.
    """

    def __init__(self, graph: KernelGraph) -> None:
        self._inputs = graph.inputs[:]
        target = cuda_target() if graph.device is Device.GPU else resolve_cpu()
        module = _lowered(graph, target)
        built = CudaExecutable(module, target) if isinstance(target, CudaPlatform) else Executable(module, target)
        for buffer, weight in graph.weights.items():
            data = np.array(buffer.data, order="C")
            if isinstance(built, CudaExecutable) and buffer.device is Device.GPU:
                (on_gpu := built.gpu.empty(data.shape, data.dtype)).set(data)
                built.bind_on_gpu(weight, on_gpu)
            else:
                built.bind(weight, data)
        self._executable = built

    def __call__(self, *arrays: Any) -> tuple[Array, ...]:
        given = [np.require(np.asarray(array), requirements=("C", "A")) for array in arrays]
        if (outputs := self._executable.call(*given)) is None:
            got = ", ".join(f"{array.dtype}{list(array.shape)}" for array in given)
            raise TypeError(f"the graph takes ({', '.join(map(repr, self._inputs))}), not ({got})")
        return outputs


__getattr__ = explains_missing_names(globals())
