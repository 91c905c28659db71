"""KernelGraphs and memory plans as text, for people."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import astuple

from mscc import primitives as p
from mscc.ir import Device, Location
from mscc.kernels.buffers import Buffer, Role
from mscc.kernels.graph import KernelGraph
from mscc.kernels.memory import MemoryPlan, static_bytes
from mscc.kernels.steps import Allocate, Copy, EffectCall, GraphCall, Kernel, RoutineCall, Start, Step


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
    """Whether it is too little to show: it only makes room, or is a copy that the plan removed."""
    return isinstance(step, Allocate) or (isinstance(step, Copy) and plan.home(step.target) is plan.home(step.source))


def format_graph(graph: KernelGraph, plan: MemoryPlan) -> str:
    """The execution order, without the copies that the plan removed."""
    names = BufferNames(graph)
    spans_devices = graph.device is Device.GPU and graph.team is None

    def lines(steps: list[Step], indent: str) -> Iterator[str]:
        for step in steps:
            if is_silent(step, plan):
                continue
            if not step.regions:
                title = "swap" if step in plan.swaps else title_of(step)
                call = f"{title}({names(step.reads())}){_place(step) * spans_devices}"
                yield f"{indent}{names(step.writes())} <- {call}{_lines_of(step)}"
            for position, region in enumerate(step.regions):
                yield f"{indent}else:" if position else f"{indent}{title_of(step)}:{_lines_of(step)}"
                yield from lines(region, indent + "  ")

    team = {None: "", 1: " in one GPU thread"}.get(graph.team, " in one GPU block")
    head = f"graph {graph.name}({names([*graph.dims, *graph.inputs])}){team}:"
    return "\n".join([head, *lines(graph.execution_order, "  ")])


def _place(step: Step) -> str:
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
    if isinstance(step, Start):
        return f"start[{step.collective.name}]"
    if isinstance(step, GraphCall):
        return step.callee.name
    return step.effect.name if isinstance(step, EffectCall) else type(step).__name__.lower()


def operations_of(step: Step) -> list[str]:
    """The names of what it does, each once."""
    if isinstance(step, Kernel):
        names = (node.primitive.name for node in step.nodes if node.primitive is not p.identity)
        return list(dict.fromkeys(names)) or ["copy"]
    if isinstance(step, Copy) and step.crosses_devices:
        return [f"copy to the {step.target.device.value}"]
    if isinstance(step, EffectCall) and step.action.error is not None:
        return [f"raise {step.action.error.__name__}"]
    return [title_of(step)]


def locations_of(step: Step) -> list[Location]:
    """Each line of the user's that it comes from, once."""
    locations = [node.location for node in step.nodes] if isinstance(step, Kernel) else [step.location]
    return list({(location.file, location.line): location for location in locations if location}.values())


def _lines_of(step: Step) -> str:
    places = dict.fromkeys(map(str, locations_of(step)))
    return f"  # {' '.join(places)}" if places else ""


def format_plan(graph: KernelGraph, plan: MemoryPlan) -> str:
    names = BufferNames(graph)
    buffers = [buffer for buffer in names.numbers if not buffer.is_scalar]
    unshared = sum(static_bytes(buffer) or 0 for buffer in buffers)
    needed, slots = (sum(amounts) for amounts in zip(*map(astuple, plan.rooms.values()), strict=True))
    lines = [f"memory of {graph.name}: {needed} bytes ({unshared} without reuse), and {slots} slots"]
    for buffer in buffers:
        home = plan.home(buffer)
        if home in plan.offsets:
            place = f"arena + {plan.offsets[home]}"
        else:
            place = f"slot {plan.slots[home]}" if home in plan.slots else f"{home.role.name.lower()} {home.name}"
        lines.append(f"  {names([buffer])}: {buffer.type} in {'GPU ' * (home.device is Device.GPU)}{place}")
    return "\n".join(lines)
