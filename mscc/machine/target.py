"""A target is a value: what a processor is like, the passes that suit it, and how its kernels are scheduled."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

from mscc.ir import Device, DType, Entry
from mscc.ir.dtypes import int64
from mscc.primitives import Composed

# Changes one function in place, and tells whether it did. A callee comes as an Entry with no dims or weights.
Pass: TypeAlias = "Callable[[Entry, Target], bool]"


@dataclass(frozen=True)
class WholeProgram:
    """Marks a pass that takes all the entries at once."""

    run: Callable[[Sequence[Entry], Target], bool]


@dataclass(frozen=True, kw_only=True)
class Target:
    """Each folder of `mscc/targets/` has a subclass. No figure here may change a result beyond its rounding."""

    device: ClassVar[Device]
    # These primitives reach the first of its passes whole, since it has better code for them than their expansion.
    unexpanded: ClassVar[Collection[Composed]] = ()
    # The caches of one core. They are those of a modest processor, and not the host's, so that output is reproducible.
    l1_bytes: int
    l2_bytes: int
    # The width of a vector register; 0 keeps loops scalar.
    vector_bytes: int = 0
    # The type of the counters of a kernel's loops.
    index_type: DType = int64
    # The GEMM computes its result in blocks of about this many rows and columns, each of which reads its own operands.
    gemm_block: tuple[int, int]
    # Its GEMM reads a left operand in place through any axes, such as a convolution's windows.
    gemm_reads_views: bool = False
    # Its depthwise convolutions test each position against the image's bounds, and need no padded copy.
    guards_windows: bool = False
    # Buffers start at multiples of this many bytes.
    alignment: int = 64
    # Its RAM is scarcer than its time, and its constants lie in flash.
    saves_memory: bool = False
    # Storing an element beyond the caches and loading it again takes as long as this many additions.
    traffic_cost: int
    # Handing work to another thread repays from this many additions.
    task_cost: int = 1 << 17

    @property
    def passes(self) -> Sequence[Pass | WholeProgram]:
        """Lists the IR passes, in order."""
        raise NotImplementedError

    def lower(self, graphs: Sequence[Any], entry_count: int) -> Any:
        """Schedules KernelGraphs, of which the first are entries, into a Module of the loop IR."""
        raise NotImplementedError
