"""Finds the steps that may run out of memory in the middle of a call.

A call that fails must have changed no weight. Most steps need an amount of memory that the call's dims decide, which
the driver reserves before it writes a weight (`loops/preallocate.py`). For the others, the weights must wait.
"""

from __future__ import annotations

from mscc.ir import Shape
from mscc.kernels.buffers import Role, buffers_in
from mscc.kernels.graph import KernelGraph
from mscc.kernels.steps import Allocate, Copy, Kernel, Kind, RoutineCall, Step

# A kernel of only these takes no scratch memory, on any target, unless it is a filter's gradient.
WITHOUT_SCRATCH = (Kind.MAP, Kind.GATHER, Kind.SERIAL)


def late_allocations(graph: KernelGraph) -> set[Step]:
    """Return the steps whose memory cannot be reserved at the start of a call.

    Data decides their sizes, or whether they run. The sizes of a step that does not run may be huge, or not valid.
    """
    if not graph.updated:
        return set()
    unconditional = set(graph.execution_order)

    def is_late(step: Step) -> bool:
        sizes = buffers_in(_sizes_of_memory(step))
        takes_scratch = isinstance(step, RoutineCall) and step.routine.allocates
        return takes_scratch or any(x.role is not Role.DIM or step not in unconditional for x in sizes)

    return set(filter(is_late, graph.steps()))


def _sizes_of_memory(step: Step) -> Shape:
    if isinstance(step, Allocate):
        return step.shape
    if isinstance(step, Copy):
        return step.source.type.shape if step.target.role is Role.TEMPORARY else ()
    shapes = [buffer.type.shape for buffer in step.defines()]
    if isinstance(step, Kernel) and any(node.kind not in WITHOUT_SCRATCH for node in step.nodes):
        shapes += (access.layout.shape for node in step.nodes for access in (*node.inputs, node.output))
    if isinstance(step, Kernel):  # The parts of a filter's gradient follow from its loops.
        shapes += (loop[:1] for node in step.nodes for loop in node.reduced if any(x.makes_taps for x in node.windows))
    return tuple(size for shape in shapes for size in shape)
