"""Describes a CPU."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from mscc.ir import Device, Entry
from mscc.kernels import KernelGraph
from mscc.loops import Module
from mscc.loops.driver import ModuleBuilder
from mscc.machine.target import Pass, Target, WholeProgram
from mscc.passes.components import split_components
from mscc.passes.contractions import schedule_contractions
from mscc.passes.factorize import factorize_sums
from mscc.passes.fold_weights import fold_weights
from mscc.passes.licm import hoist_invariants
from mscc.passes.lookups import look_up_first
from mscc.passes.manager import simplify
from mscc.passes.outline_layers import outline_layers
from mscc.passes.overlap import start_collectives_early
from mscc.passes.predictive_commoning import common_across_iterations
from mscc.passes.rematerialize import rematerialize
from mscc.passes.scalar_replacement import replace_by_scalars
from mscc.passes.sink import sink_sums
from mscc.passes.size_checks import hoist_size_checks
from mscc.passes.tiling import add_running_reductions, tile_and_fuse, tile_with_halos
from mscc.targets.cpu.byte_products import multiply_bytes
from mscc.targets.cpu.driver import CpuLowering
from mscc.targets.cpu.factorizations import FACTORIZATIONS, choose_matrix_routines
from mscc.targets.cpu.prepack import prepack_operands
from mscc.targets.cpu.sparse import sort_sparse_entries
from mscc.transforms.per_example import MapVectorizer, has_maps_for_lanes
from mscc.transforms.rewriter import rewrite


def vectorize_maps(unit: Entry, target: Target) -> bool:
    return has_maps_for_lanes(unit.function) and rewrite(unit.function, MapVectorizer(target.vector_bytes))


@dataclass(frozen=True, kw_only=True)
class CpuTarget(Target):
    device: ClassVar[Device] = Device.CPU
    unexpanded = FACTORIZATIONS
    l1_bytes: int = 32 << 10
    l2_bytes: int = 512 << 10
    vector_bytes: int = 32
    gemm_block: tuple[int, int] = (1024, 128)
    gemm_reads_views: bool = True
    traffic_cost: int = 4

    @property
    def passes(self) -> Sequence[Pass | WholeProgram]:
        return (
            choose_matrix_routines,
            vectorize_maps,
            hoist_invariants,
            simplify,
            hoist_size_checks,
            sort_sparse_entries,
            look_up_first,
            sink_sums,
            factorize_sums,
            schedule_contractions,
            multiply_bytes,
            hoist_invariants,
            replace_by_scalars,
            split_components,
            prepack_operands,
            fold_weights,
            simplify,
            WholeProgram(outline_layers),
            tile_and_fuse,
            add_running_reductions,
            tile_with_halos,
            common_across_iterations,
            hoist_invariants,
            simplify,
            rematerialize,
            start_collectives_early,
        )

    def lower(self, graphs: Sequence[KernelGraph], entry_count: int) -> Module:
        builder = ModuleBuilder(graphs, entry_count, self)
        builder.module.drivers += (CpuLowering(graph, builder).driver() for graph in graphs)
        return builder.module
