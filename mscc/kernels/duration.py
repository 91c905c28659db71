"""Which loops and calls may run for so long that a person would press Ctrl-C. Only those pay for listening."""

from __future__ import annotations

from mscc.ir import Dim
from mscc.kernels.graph import KernelGraph
from mscc.kernels.steps import Branch, GraphCall, Kernel, Kind, Loop, Node, Step

# In elements visited: a few tenths of a second at most.
_LONG = 1 << 27
# The work between two looks for an interrupt: a millisecond or so.
_BURST = 1 << 20
_MULTIPLY_ADDS_PER_ELEMENT = 16


def _known(size: Dim) -> float:
    return size if isinstance(size, int) else _LONG


def _node_work(node: Node) -> float:
    depth = _known(node.inputs[0].type.shape[-1]) / _MULTIPLY_ADDS_PER_ELEMENT if node.kind is Kind.MATMUL else 1
    return _known(node.size) * max(depth, 1)


def _work(step: Step) -> float:
    if isinstance(step, Kernel):
        return sum(map(_node_work, step.nodes))
    if isinstance(step, Loop):
        trips = _LONG if step.limit is None or step.limit.data is None else step.limit.data.item()
        return min(trips * (1 + sum(map(_work, step.body))), _LONG)
    if isinstance(step, Branch):
        return max(sum(map(_work, arm)) for arm in step.regions)
    return _LONG if isinstance(step, GraphCall) else sum(_known(buffer.type.size) for buffer in step.writes())


def is_interruptible(loop: Loop, graph: KernelGraph) -> bool:
    """Whether it looks for an interrupt. Nothing reaches a loop inside a GPU kernel."""
    return graph.team is None and _work(loop) >= _LONG


def trips_between_looks(loop: Loop, graph: KernelGraph) -> int | None:
    """Small trips run in bursts, since even one load in their loop can keep its carries out of registers."""
    return max(1, int(_BURST / (1 + sum(map(_work, loop.body))))) if is_interruptible(loop, graph) else None


def may_run_long(graph: KernelGraph) -> bool:
    """Whether it has such a loop, or calls that may take as long. Every call starts by looking for an interrupt."""
    return any(
        is_interruptible(step, graph)
        if isinstance(step, Loop)
        else isinstance(step, GraphCall)
        and _known(step.examples or 1) * sum(map(_work, step.callee.execution_order)) >= _LONG
        for step in graph.steps()
    )
