"""The road from IR to the loop IR, which `@jit` and `mscc compile` share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from mscc.ir import Entry
from mscc.kernels import KernelGraph, build_graphs
from mscc.loops import Module, lower_module
from mscc.passes import optimize
from mscc.toolchain.compiler import CpuLevel


@dataclass
class Compiled:
    optimized: list[Entry]
    graphs: list[KernelGraph]
    module: Module


def lower_entries(entries: Sequence[Entry], cpu: CpuLevel) -> Compiled:
    optimized = [optimize(entry) for entry in entries]
    graphs = build_graphs(optimized)
    return Compiled(optimized, graphs, lower_module(graphs, len(entries), cpu.vector_bytes))
