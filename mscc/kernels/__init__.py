"""Builds the KernelGraph: buffers, fused kernels, their devices, their execution order and the memory plan."""

from mscc.kernels.build import build_graphs
from mscc.kernels.check import InvalidGraph, check_graph
from mscc.kernels.graph import KernelGraph
from mscc.kernels.memory import MemoryPlan, plan_memory
from mscc.kernels.report import format_graph, format_plan

__all__ = [
    "InvalidGraph",
    "KernelGraph",
    "MemoryPlan",
    "build_graphs",
    "check_graph",
    "format_graph",
    "format_plan",
    "plan_memory",
]
