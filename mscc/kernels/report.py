"""Formats KernelGraphs and memory plans as text, for people."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import astuple

from mscc import primitives as p
from mscc.ir import Device, Location
from mscc.kernels.buffers import Buffer, Role
from mscc.kernels.graph import KernelGraph
from mscc.kernels.memory import MemoryPlan, static_bytes
from mscc.kernels.steps import Allocate, Copy, EffectCall, GraphCall, Kernel, RoutineCall, ScoreReduction, Start, Step


class BufferNames:
    def __init__(self, graph: KernelGraph) -> None:
        self.numbers: dict[Buffer, int] = {}
        for step in graph.steps():
            for buffer in step.writes():
                if buffer.role in (Role.TEMPORARY, Role.GROWING):
                    self.numbers.setdefault(buffer, len(self.numbers))

    def __call__(self, buffers: Iterable[Buffer]) -> str:
        shown = (buffer for buffer in dict.fromkeys(buffers) if buffer.role not in (Role.CONSTANT, Role.POSITIONS))
        return ", ".join(b.name + (f"%{self.numbers[b]}" if b in self.numbers else "") for b in shown)


def is_silent(step: Step, plan: MemoryPlan) -> bool:
    """Tell whether the step is too little to show: it only allocates, or is a copy that the plan removed."""
    return isinstance(step, Allocate) or plan.removes(step)


def format_graph(graph: KernelGraph, plan: MemoryPlan) -> str:
    """Return the execution order as text, without the copies that the plan removed."""
    names = BufferNames(graph)
    spans_devices = graph.device is Device.GPU and graph.team is None

    def lines(steps: list[Step], indent: str) -> Iterator[str]:
        for step in steps:
            if is_silent(step, plan):
                continue
            if not step.regions:
                title = "swap" if step in plan.swaps else title_of(step)
                call = f"{title}({names(step.reads())}){_device_of(step) if spans_devices else ''}"
                yield f"{indent}{names(step.writes())} <- {call}{_lines_of(step)}"
            for position, region in enumerate(step.regions):
                yield f"{indent}else:" if position else f"{indent}{title_of(step)}:{_lines_of(step)}"
                yield from lines(region, indent + "  ")

    team = {None: "", 1: " in one GPU thread", 256: " in one GPU block"}.get(graph.team, " in one GPU grid")
    head = f"graph {graph.name}({names([*graph.dims, *graph.inputs])}){team}:"
    return "\n".join([head, *lines(graph.execution_order, "  ")])


def _device_of(step: Step) -> str:
    if isinstance(step, Copy) and step.crosses_devices:
        return f" from {step.source.device.value} to {step.target.device.value}"
    is_launch = not isinstance(step, GraphCall) or step.callee.team is not None
    return "".join({f" on {buffer.device.value}" for buffer in step.writes()}) if is_launch else ""


def describe_step(step: Step) -> str:
    return title_of(step) + _lines_of(step).replace("  #", " at")


def title_of(step: Step) -> str:
    if isinstance(step, Kernel):
        return f"kernel[{step.name}]"
    if isinstance(step, RoutineCall):
        return step.routine.name
    if isinstance(step, ScoreReduction):
        return f"attention[{step.plan}]"
    if isinstance(step, Start):
        return f"start[{step.collective.name}]"
    if isinstance(step, GraphCall):
        return step.callee.name
    return step.effect.name if isinstance(step, EffectCall) else type(step).__name__.lower()


def operations_of(step: Step) -> list[str]:
    """Return the names of the step's operations, each once."""
    if isinstance(step, Kernel):
        names = (node.primitive.name for node in step.nodes if node.primitive is not p.identity)
        return list(dict.fromkeys(names)) or ["copy"]
    if isinstance(step, Copy) and step.crosses_devices:
        return [f"copy to the {step.target.device.value}"]
    if isinstance(step, EffectCall) and step.action.error is not None:
        return [f"raise {step.action.error.__name__}"]
    return [title_of(step)]


def locations_of(step: Step) -> list[Location]:
    """Return each line of the user's that the step comes from, once."""
    locations = [node.location for node in step.nodes] if isinstance(step, Kernel) else [step.location]
    return list(
        {(location.file, location.line): location for location in locations if location and location.line}.values()
    )


def _lines_of(step: Step) -> str:
    lines = dict.fromkeys(map(str, locations_of(step)))
    return f"  # {' '.join(lines)}" if lines else ""


def format_plan(graph: KernelGraph, plan: MemoryPlan) -> str:
    names = BufferNames(graph)
    buffers = [buffer for buffer in names.numbers if not buffer.is_scalar]
    unshared = sum(static_bytes(buffer) or 0 for buffer in buffers)
    needed, slots = (sum(amounts) for amounts in zip(*map(astuple, plan.arena_sizes.values()), strict=True))
    lines = [f"memory of {graph.name}: {needed} bytes ({unshared} without reuse), and {slots} slots"]
    for buffer in buffers:
        storage = plan.storage_of(buffer)
        if storage in plan.offsets:
            where = f"arena + {plan.offsets[storage]}"
        else:
            where = (
                f"slot {plan.slots[storage]}"
                if storage in plan.slots
                else f"{storage.role.name.lower()} {storage.name}"
            )
        lines.append(f"  {names([buffer])}: {buffer.type} in {'GPU ' if storage.device is Device.GPU else ''}{where}")
    for weight, log in plan.undo.logs.items():
        arena = "GPU arena" if weight.device is Device.GPU else "arena"
        is_apart = log.memory in plan.log_offsets
        where = f"logs + {plan.log_offsets[log.memory]}" if is_apart else f"{arena} + {plan.offsets[log.memory]}"
        lines.append(f"  undo log of {weight.name}: {log.memory.type.size} bytes in {where}")
    return "\n".join(lines)
