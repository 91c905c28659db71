"""Finds the loops and calls that may run for so long that a person would press Ctrl-C. Only those poll for it."""

from __future__ import annotations

from mscc.ir import Dim
from mscc.ir.ranges import upper_bound
from mscc.kernels.graph import KernelGraph
from mscc.kernels.steps import Branch, GraphCall, Kernel, Loop, Step
from mscc.kernels.work import kernel_cost

# In the units of the cost model: a few tenths of a second at most, and the millisecond or so between two polls.
_LONG, _BETWEEN_POLLS = 1 << 30, 1 << 23
# A step on single numbers uses one lane of a vector.
_LEAST = 16


def _at_most(size: Dim) -> int:
    most = upper_bound(size)
    return _LONG if most is None else most


def _longest(steps: list[Step]) -> int:
    return _LEAST + sum(map(_longest_of, steps))


def _longest_of(step: Step) -> int:
    if isinstance(step, Kernel):
        return max(_at_most(kernel_cost(step)), _LEAST)
    if isinstance(step, Loop):
        count = _LONG if step.limit is None or step.limit.data is None else int(step.limit.data.item())
        return min(count * _longest(step.body), _LONG)
    if isinstance(step, Branch):
        return max(map(_longest, step.regions))
    return (
        _LONG if isinstance(step, GraphCall) else sum(_at_most(_LEAST * buffer.type.size) for buffer in step.writes())
    )


def is_interruptible(loop: Loop, graph: KernelGraph) -> bool:
    """Tells whether a loop polls for an interrupt. Nothing reaches a loop inside a GPU kernel."""
    return graph.team is None and _longest_of(loop) >= _LONG


def poll_interval(loop: Loop, graph: KernelGraph) -> int | None:
    """Counts the iterations between two polls. Even one load in each can keep a loop's carries out of registers."""
    return max(1, _BETWEEN_POLLS // _longest(loop.body)) if is_interruptible(loop, graph) else None


def may_run_long(graph: KernelGraph) -> bool:
    """Tells whether a graph has such a loop, or calls that may take as long. Every call starts with a poll."""
    return any(
        is_interruptible(step, graph)
        if isinstance(step, Loop)
        else isinstance(step, GraphCall)
        and _at_most(step.examples or 1) * _longest(step.callee.execution_order) >= _LONG
        for step in graph.steps()
    )
