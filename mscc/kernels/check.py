"""Refuses a KernelGraph that was edited into something other than what its default order means."""

from __future__ import annotations

from collections.abc import Iterator

from mscc.kernels.buffers import ROW_MAJOR, Buffer, Role
from mscc.kernels.graph import KernelGraph
from mscc.kernels.report import describe_step
from mscc.kernels.steps import Step


class InvalidGraph(ValueError):
    """Says that no code can be generated for this KernelGraph."""


def check_graph(graph: KernelGraph) -> None:
    """Raise InvalidGraph unless code can be generated for the graph, and settle how each buffer is stored."""
    _check_order(graph)
    given = {*graph.inputs, *graph.dims, *graph.weights}
    if len(set(graph.inputs)) < len(graph.inputs) or any(buffer.role is not Role.INPUT for buffer in graph.inputs):
        raise InvalidGraph(f"the inputs of `{graph.name}` must be distinct parameter nodes that are not weights")
    for buffer in dict.fromkeys(b for step in graph.execution_order for b in (*step.reads(), *step.writes())):
        if buffer.role in (Role.INPUT, Role.DIM, Role.WEIGHT) and buffer not in given:
            raise InvalidGraph(f"`{graph.name}` reads {buffer}, which is not among its inputs or weights")
        if buffer.device_dtype not in (None, buffer.dtype) or buffer.format != ROW_MAJOR:
            raise InvalidGraph(
                f"kernels store a tensor as {ROW_MAJOR} and in its inferred type, but {buffer} of `{graph.name}` "
                "asks for something else; convert it with a kernel"
            )
        buffer.device_dtype = buffer.dtype


def _dependencies(steps: list[Step]) -> Iterator[tuple[Step, Step, Buffer | None]]:
    """Yield the pairs of steps that must keep their order, with any buffer that passes between them."""
    writer: dict[Buffer, Step] = {}
    readers: dict[Buffer, list[Step]] = {}
    guard = None
    for step in steps:
        if guard is not None:
            yield guard, step, None
        guard = step if step.may_fail else guard
        for buffer in (*step.reads(), *step.updates()):
            if buffer in writer:
                yield writer[buffer], step, buffer
            readers.setdefault(buffer, []).append(step)
        for buffer in step.writes():
            earlier = [*readers.pop(buffer, ()), *([writer[buffer]] if buffer in writer else ())]
            yield from ((other, step, None) for other in earlier if other is not step)
            writer[buffer] = step


def _check_order(graph: KernelGraph) -> None:
    def refuse(problem: str, *steps: Step) -> InvalidGraph:
        names = (f"`{describe_step(step)}`" for step in steps)
        return InvalidGraph(f"the execution order of `{graph.name}` {problem.format(*names)}")

    if graph.execution_order == graph.default_order:
        return
    positions, own = dict[Step, int](), set(graph.default_order)
    for position, step in enumerate(graph.execution_order):
        if step not in own or positions.setdefault(step, position) != position:
            raise refuse("has {} twice" if step in own else "has {}, which belongs to another graph", step)
    results = {*graph.outputs, *graph.updated}
    for step in graph.default_order:
        if step not in positions and (step.may_fail or not step.writes() or not results.isdisjoint(step.writes())):
            raise refuse("leaves out {}, which gives a result or has an effect", step)
    # A step that is left out changes nothing, so those around it must keep their order directly.
    for steps in (graph.default_order, [step for step in graph.default_order if step in positions]):
        for earlier, later, buffer in _dependencies(steps):
            if later in positions and earlier not in positions and buffer is not None:
                raise refuse("leaves out {}, whose result {} needs", earlier, later)
            if later in positions and positions.get(earlier, -1) > positions[later]:
                raise refuse("runs {} before {}, which must come first", later, earlier)
