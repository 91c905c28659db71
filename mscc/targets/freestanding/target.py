"""Describes a microcontroller."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from mscc.ir import Device, Entry, Weight
from mscc.ir.dtypes import Array
from mscc.kernels import KernelGraph
from mscc.loops import Module
from mscc.loops.driver import ModuleBuilder
from mscc.machine.target import Pass, Target, WholeProgram
from mscc.passes.contractions import schedule_contractions
from mscc.passes.cpu_routines import expand_cpu_routines
from mscc.passes.fold_weights import fold_weights
from mscc.passes.licm import hoist_invariants
from mscc.passes.lookups import look_up_first
from mscc.passes.manager import simplify
from mscc.passes.rematerialize import rematerialize
from mscc.passes.sink import drop_unordered
from mscc.passes.size_checks import hoist_size_checks
from mscc.targets.cpu.byte_products import multiply_bytes
from mscc.targets.freestanding.driver import FreestandingLowering
from mscc.targets.freestanding.flash import freeze_weights
from mscc.targets.freestanding.panels import pack_in_panels
from mscc.targets.freestanding.refusals import refuse_hosted_work


@dataclass(frozen=True, kw_only=True)
class FreestandingTarget(Target):
    """It has none of the passes that spend memory or code to save time."""

    device: ClassVar[Device] = Device.CPU
    # It has no caches. With these figures, the passes store no tensor that is cheap to compute again.
    l1_bytes: int = 512
    l2_bytes: int = 512
    gemm_block: tuple[int, int] = (4, 32)
    gemm_reads_views: bool = True
    traffic_cost: int = 4
    alignment: int = 8
    saves_memory: bool = True
    # What each weight holds when the program is compiled.
    values: Mapping[Weight, Array]

    @property
    def passes(self) -> Sequence[Pass | WholeProgram]:
        def freeze(entries: Sequence[Entry], target: Target) -> bool:
            return freeze_weights(entries, self.values)

        return (
            refuse_hosted_work,
            expand_cpu_routines,
            hoist_invariants,
            simplify,
            hoist_size_checks,
            look_up_first,
            drop_unordered,
            schedule_contractions,
            multiply_bytes,
            hoist_invariants,
            WholeProgram(pack_in_panels),
            fold_weights,
            simplify,
            rematerialize,
            WholeProgram(freeze),
        )

    def lower(self, graphs: Sequence[KernelGraph], entry_count: int) -> Module:
        builder = ModuleBuilder(graphs, entry_count, self)
        builder.module.drivers += (FreestandingLowering(graph, builder).driver() for graph in graphs)
        return builder.module
