"""Describes an NVIDIA GPU."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from mscc import primitives as p
from mscc.ir import Device
from mscc.kernels import KernelGraph
from mscc.loops import Module
from mscc.machine.target import Pass, Target
from mscc.passes.contractions import schedule_contractions
from mscc.passes.cpu_routines import expand_cpu_routines
from mscc.passes.factorize import factorize_sums
from mscc.passes.fold_weights import fold_weights
from mscc.passes.licm import hoist_invariants
from mscc.passes.lookups import look_up_first
from mscc.passes.manager import simplify
from mscc.passes.overlap import start_collectives_early
from mscc.passes.predictive_commoning import common_across_iterations
from mscc.passes.rematerialize import rematerialize
from mscc.passes.sink import sink_sums
from mscc.passes.size_checks import hoist_size_checks
from mscc.targets.cuda.attention import fuse_attention
from mscc.targets.cuda.driver import lower_for_cuda
from mscc.targets.cuda.occupancy import raise_occupancy
from mscc.targets.cuda.persistent_kernels import make_persistent
from mscc.targets.cuda.pooling import pool_by_convolution
from mscc.targets.cuda.small_matmuls import expand_small_matmuls


@dataclass(frozen=True, kw_only=True)
class CudaTarget(Target):
    """Describes a GPU. nvcc cannot read the CPU's vector types, so what is placed on the CPU keeps scalar loops."""

    device: ClassVar[Device] = Device.GPU
    unexpanded = (p.overlap_add,)
    # These are a block's shared memory, and its part of the GPU's L2.
    l1_bytes: int = 32 << 10
    l2_bytes: int = 256 << 10
    gemm_block: tuple[int, int] = (128, 128)
    gemm_reads_views: bool = True
    traffic_cost: int = 64
    guards_windows: bool = True
    # If set, float32 matmuls may round their operands to TF32, and use tensor cores.
    tf32: bool = False

    @property
    def passes(self) -> Sequence[Pass]:
        return (
            expand_cpu_routines,
            pool_by_convolution,
            hoist_invariants,
            simplify,
            hoist_size_checks,
            look_up_first,
            sink_sums,
            factorize_sums,
            schedule_contractions,
            fuse_attention,
            common_across_iterations,
            raise_occupancy,
            hoist_invariants,
            fold_weights,
            simplify,
            make_persistent,
            expand_small_matmuls,
            rematerialize,
            start_collectives_early,
        )

    def lower(self, graphs: Sequence[KernelGraph], entry_count: int) -> Module:
        return lower_for_cuda(graphs, entry_count, self, tf32=self.tf32)
