"""The geometry of the page's two drawings: a KernelGraph, and its memory plan over time."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from mscc.cli.units import format_bytes
from mscc.ir import Device
from mscc.kernels import KernelGraph, MemoryPlan
from mscc.kernels.buffers import Buffer
from mscc.kernels.lifetimes import Liveness
from mscc.kernels.memory import static_bytes
from mscc.kernels.report import BufferNames, is_silent
from mscc.kernels.steps import Branch, Copy, Loop, Step, all_steps

BOX_WIDTH, BOX_HEIGHT = 380, 38
_GAP, _HEADING, _INDENT, _MARGIN = 14, 22, 10, 8
_LANE, _ALL_LANES, _CORNER = 9, 150, 6
PLOT_WIDTH, PLOT_HEIGHT = 500, 360


@dataclass
class Box:
    x: float
    y: float
    width: float
    height: float
    label: str = ""


@dataclass
class Edge:
    source: Step
    target: Step
    path: str
    # It reaches a later iteration of a loop.
    is_carried: bool


def shown_steps(steps: list[Step], plan: MemoryPlan) -> list[Step]:
    """Returns the steps that do something and have no regions.

    A number that only changes its name or its place is left out.
    """

    def moves_a_number(step: Step) -> bool:
        return isinstance(step, Copy) and step.source.type.size == 1 and not step.crosses_devices

    return [step for step in all_steps(steps) if not (step.regions or is_silent(step, plan) or moves_a_number(step))]


class GraphDrawing:
    """The steps stand in execution order, in frames for loops and branches. Edges run in lanes at the left."""

    def __init__(self, graph: KernelGraph, plan: MemoryPlan) -> None:
        self.boxes: dict[Step, Box] = {}
        self.frames: list[Box] = []
        self._shown, self._names = set(shown_steps(graph.execution_order, plan)), BufferNames(graph)
        self.height = self._place(graph.execution_order, 0, _MARGIN)
        self._rows = {step: row for row, step in enumerate(self.boxes)}
        self._readers: dict[Step, dict[Step, None]] = defaultdict(dict)
        self._follow(graph.execution_order, {})
        lanes = self._lanes()
        count = max(lanes.values(), default=-1) + 1
        pitch = min(_LANE, _ALL_LANES / max(count, 1))
        self.left = round(count * pitch + 3 * _MARGIN)
        self.width = self.left + BOX_WIDTH + _MARGIN
        self.edges = [
            self._edge(source, target, -2 * _MARGIN - pitch * lanes.get(source, 0))
            for source, targets in self._readers.items()
            for target in targets
        ]

    def _place(self, steps: list[Step], inset: float, y: float) -> float:
        for step in steps:
            for position, region in enumerate(step.regions):
                if self._shown.isdisjoint(all_steps(region)):
                    continue
                frame = Box(inset, y, BOX_WIDTH - 2 * inset, 0, self._heading(step, position))
                self.frames.append(frame)
                y = self._place(region, min(inset + _INDENT, BOX_WIDTH / 4), y + _HEADING)
                frame.height = y - frame.y - _GAP / 2
                y += _GAP / 2
            if step in self._shown:
                self.boxes[step] = Box(inset, y, BOX_WIDTH - 2 * inset, BOX_HEIGHT)
                y += BOX_HEIGHT + _GAP
        return y

    def _heading(self, step: Step, position: int) -> str:
        if isinstance(step, Branch):
            text = f"if {'not ' * position}{self._names([step.condition])}"
        else:
            assert isinstance(step, Loop)
            limit = step.limit and (self._names([step.limit]) if step.limit.data is None else step.limit.data.item())
            text = f"loop of {limit} iterations" if limit else "loop"
            text += f" while {self._names([step.proceed])}" if step.proceed else ""
        return f"{text} · {step.location}" if step.location else text

    def _follow(self, steps: list[Step], makers: dict[Buffer, set[Step]]) -> dict[Buffer, set[Step]]:
        """Notes who reads whose results. `makers` has the steps that each buffer's contents may come from."""

        def either(*ways: dict[Buffer, set[Step]]) -> dict[Buffer, set[Step]]:
            return {key: set().union(*(way.get(key, ()) for way in ways)) for key in set().union(*ways)}

        for step in steps:
            if isinstance(step, Branch):
                makers = either(*(self._follow(arm, dict(makers)) for arm in step.regions))
            elif isinstance(step, Loop):
                while (later := either(makers, self._follow(step.body, dict(makers)))) != makers:
                    makers = later
            else:
                sources = set().union(*(makers.get(buffer, ()) for buffer in step.reads()))
                if step in self.boxes:
                    for source in sorted(sources, key=self._rows.__getitem__):
                        self._readers[source][step] = None
                    sources = {step}
                makers |= dict.fromkeys(step.defines(), sources)
                makers |= {buffer: makers.get(buffer, set()) | sources for buffer in step.updates()}
        return makers

    def _is_next(self, source: Step, target: Step) -> bool:
        return self.boxes[target].y == self.boxes[source].y + BOX_HEIGHT + _GAP

    def _lanes(self) -> dict[Step, int]:
        """All of a step's edges share one lane. Short ones lie innermost, so that few cross."""
        spans = {
            source: range(min(rows), max(rows) + 1)
            for source, targets in self._readers.items()
            if not all(self._is_next(source, target) for target in targets)
            and (rows := [self._rows[each] for each in (source, *targets)])
        }
        taken: list[set[int]] = [set() for _ in self._rows]
        lanes = {}
        for source in sorted(spans, key=lambda source: len(spans[source])):
            busy = set().union(*(taken[row] for row in spans[source]))
            lanes[source] = next(lane for lane in itertools.count() if lane not in busy)
            for row in spans[source]:
                taken[row].add(lanes[source])
        return lanes

    def _edge(self, source: Step, target: Step, lane: float) -> Edge:
        a, b = self.boxes[source], self.boxes[target]
        if self._is_next(source, target):
            return Edge(source, target, f"M{a.x + 24} {a.y + a.height}V{b.y}", is_carried=False)
        start, end = a.y + 0.75 * a.height, b.y + 0.3 * b.height
        turn, near = _CORNER if end > start else -_CORNER, lane + _CORNER
        path = (
            f"M{a.x} {start}H{near:.1f}q-{_CORNER} 0 -{_CORNER} {turn}V{end - turn:.1f}q0 {turn} {_CORNER} {turn}H{b.x}"
        )
        return Edge(source, target, path, is_carried=end < start)


@dataclass
class Block:
    """Represents a buffer for as long as it owns its storage."""

    box: Box
    description: str
    # The steps that read or write it meanwhile.
    steps: list[Step]
    shade: int


@dataclass
class MemoryChart:
    """Steps run from left to right. Upwards are an arena's bytes, or slots."""

    title: str
    caption: str
    height: float
    ticks: list[tuple[float, str]]
    blocks: list[Block] = field(default_factory=list)


def memory_charts(graph: KernelGraph, plan: MemoryPlan, steps: list[Step]) -> Iterator[MemoryChart]:
    """Draws the memory plan, with a column for each of `steps`."""
    names, liveness = BufferNames(graph), Liveness.of(graph)
    column_at = {liveness.numbers[step]: column for column, step in enumerate(steps)}
    columns = {
        buffer: sorted(column_at[time] for span in lifetime.held for time in range(*span) if time in column_at)
        for buffer, lifetime in sorted(liveness.lifetimes.items(), key=lambda pair: pair[0].serial)
    }
    touched = [{*step.reads(), *step.writes()} for step in steps]

    def add_blocks(chart: MemoryChart, buffer: Buffer, low: float, high: float, place: str) -> None:
        pitch, label = PLOT_WIDTH / len(steps), names([buffer])
        for _, group in itertools.groupby(enumerate(columns[buffer]), lambda pair: pair[1] - pair[0]):
            run = [column for _, column in group]
            box = Box(run[0] * pitch, chart.height * (1 - high), len(run) * pitch, chart.height * (high - low), label)
            users = [steps[column] for column in run if buffer in touched[column]]
            shade = names.numbers.get(plan.storage_of(buffer), 0)
            chart.blocks.append(Block(box, f"{label}: {buffer.type}, {place}", users, shade))

    for device, needed in plan.arena_sizes.items():
        local = [buffer for buffer in columns if buffer.device is device]
        prefix = f"{device.value} " if graph.device is Device.GPU else ""
        if total := needed.arena_bytes:
            fixed = [buffer for buffer in local if plan.storage_of(buffer) in plan.offsets]
            apart = format_bytes(sum(static_bytes(buffer) or 0 for buffer in fixed))
            caption = f"{format_bytes(total)}, for buffers of fixed size that add up to {apart}"
            ticks = [(PLOT_HEIGHT * (1 - part / 4), format_bytes(total * part / 4)) for part in range(5)]
            chart = MemoryChart(f"{prefix}arena", caption, PLOT_HEIGHT, ticks)
            for buffer in fixed:
                offset, size = plan.offsets[plan.storage_of(buffer)], static_bytes(buffer) or 0
                add_blocks(chart, buffer, offset / total, (offset + size) / total, f"{size} bytes at {offset}")
            yield chart
        if count := needed.slot_count:
            height = min(PLOT_HEIGHT, 26 * count)
            ticks = [(height * (1 - (slot + 0.5) / count), f"slot {slot}") for slot in range(0, count, 1 + count // 16)]
            chart = MemoryChart(f"{prefix}slots", "each grows to fit sizes that come at run time", height, ticks)
            for buffer in local:
                if (slot := plan.slots.get(plan.storage_of(buffer))) is not None:
                    add_blocks(chart, buffer, slot / count, (slot + 1) / count, f"in slot {slot}")
            yield chart
