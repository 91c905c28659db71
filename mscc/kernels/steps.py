"""Defines the steps of a KernelGraph, which read and write buffers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING

from mscc import primitives as p
from mscc.ir import Device, Dim, Location, Shape, product
from mscc.kernels.buffers import Access, Buffer, buffers_in
from mscc.primitives.score_reductions import ScorePlan

if TYPE_CHECKING:
    from mscc.kernels.graph import KernelGraph


class Kind(Enum):
    """Says how a node takes part in a kernel, whose iteration space is rows by columns."""

    # It makes an element from the same element of each input.
    MAP = auto()
    # Its first input is a table, moved by the other inputs times `index_strides`.
    GATHER = auto()
    # Its output is a table, moved in the same way; the first input holds the updates.
    SCATTER = auto()
    MATMUL = auto()
    # These reduce over the columns, over the rows, and over everything.
    ROW = auto()
    COLUMN = auto()
    TOTAL = auto()
    # Each element runs its own reduction loops over `reduced`. With two inputs, it sums their products.
    SERIAL = auto()


@dataclass(frozen=True)
class Window:
    """Describes an axis of a SERIAL node's input that an axis of the result and a loop walk together.

    The position is `start` plus their steps. Its quotient by `divisor` is the coordinate, if that is whole and below
    `length`. The input's own strides leave this axis out.
    """

    input: int
    axis: int
    axis_step: int
    loop: int
    loop_step: int
    start: Dim
    length: Dim
    stride: Dim
    divisor: int = 1
    # Other positions hold zeros. Without this, they have no term.
    is_padding: bool = True
    # The result's axis has the taps, as a filter's gradient does.
    makes_taps: bool = False


@dataclass(eq=False)
class Node:
    """Applies one primitive to buffers."""

    kind: Kind
    primitive: p.Primitive
    inputs: list[Access]
    output: Access
    location: Location | None
    # This is the number of columns, where the node dictates it.
    cols: Dim | None = None
    index_strides: Shape = ()
    accumulate: bool = False
    # A SCATTER has this many indices, and this many elements go with each.
    update_count: Dim = 1
    update_size: Dim = 1
    # Each loop of a SERIAL node has its size, and its stride in each input.
    reduced: tuple[Shape, ...] = ()
    windows: tuple[Window, ...] = ()
    # Each operand of a MATMUL may have a kernel that computes it as the GEMM reads it. What those kernels read
    # follows the two operands in `inputs`.
    prologues: list[Kernel | None] = field(default_factory=lambda: [None, None])
    # Its output is part of a buffer that holds other things too.
    partial: bool = False
    # No other node with this mark writes that part.
    is_own: bool = False

    @property
    def size(self) -> Dim:
        """Counts the points that the node visits."""
        visits_input = self.kind in (Kind.ROW, Kind.COLUMN, Kind.TOTAL, Kind.SCATTER)
        return (self.inputs[0] if visits_input else self.output).size

    @property
    def streamed(self) -> list[Access]:
        """Lists the inputs of which each point reads one element, at a position known in advance."""
        if self.kind in (Kind.MATMUL, Kind.SERIAL):
            return []
        return self.inputs[1:] if self.kind is Kind.GATHER else self.inputs

    def sizes(self) -> list[Buffer]:
        sizes: list[Buffer] = []
        for access in (*self.inputs, self.output):
            sizes += access.sizes()
        for kernel in filter(None, self.prologues):
            sizes += (size for node in kernel.nodes for size in node.sizes())
        sizes += buffers_in(tuple((window.start, window.length, window.stride) for window in self.windows))
        return sizes + buffers_in((*self.index_strides, *self.reduced, self.update_count, self.update_size))


class Step:
    """Is one entry of an execution order."""

    location: Location | None = None

    def reads(self) -> Iterable[Buffer]:
        return ()

    def defines(self) -> Iterable[Buffer]:
        """Returns the buffers whose old contents the step discards."""
        return ()

    def updates(self) -> Iterable[Buffer]:
        """Returns the buffers that the step writes in part, or perhaps not at all."""
        return ()

    def writes(self) -> list[Buffer]:
        return [*self.defines(), *self.updates()]

    @property
    def regions(self) -> tuple[list[Step], ...]:
        return ()

    @property
    def may_fail(self) -> bool:
        """Tells whether the step can fail or has a side effect. No later step may run before such a one."""
        return any(step.may_fail for region in self.regions for step in region)


@dataclass(eq=False)
class Kernel(Step):
    """Runs its nodes in one loop nest over `size` points, in rows of `cols`."""

    nodes: list[Node]
    size: Dim
    cols: Dim | None
    # Something outside the kernel reads these results. The others never reach memory.
    stored: list[Node]

    @property
    def name(self) -> str:
        """Lists the names of its primitives."""
        return " ".join(node.primitive.name for node in self.all_nodes)

    @property
    def all_nodes(self) -> list[Node]:
        """Lists the nodes of its prologues, and then its own."""
        return [*(x for node in self.nodes for kernel in node.prologues if kernel for x in kernel.nodes), *self.nodes]

    @property
    def device(self) -> Device:
        return self.nodes[0].output.buffer.device

    @property
    def output(self) -> Buffer:
        """Returns the kernel's last result."""
        return self.stored[-1].output.buffer

    def reads(self) -> list[Buffer]:
        made = {node.output.buffer for node in self.nodes if not node.partial}
        made.update([prologue.output for node in self.nodes for prologue in node.prologues if prologue])
        read: list[Buffer] = []
        for node in self.nodes:
            read += [access.buffer for access in node.inputs if access.buffer not in made]
            read += node.sizes()
        return read

    def defines(self) -> list[Buffer]:
        return [node.output.buffer for node in self.stored if not node.partial]

    def updates(self) -> list[Buffer]:
        return [node.output.buffer for node in self.stored if node.partial]


@dataclass(eq=False)
class Copy(Step):
    """Copies a whole buffer into another. The memory plan removes most copies, by coalescing their two sides."""

    target: Buffer
    source: Buffer
    # The target is about to be written in part, so other readers of the source had better go first.
    for_update: bool = False

    @property
    def crosses_devices(self) -> bool:
        return self.target.device is not self.source.device

    def reads(self) -> list[Buffer]:
        return [self.source, *buffers_in(self.source.type.shape)]

    def defines(self) -> list[Buffer]:
        return [self.target]


@dataclass(eq=False)
class Allocate(Step):
    """Allocates a buffer that later steps fill piece by piece."""

    buffer: Buffer
    shape: Shape
    keep_contents: bool = False

    def reads(self) -> Iterable[Buffer]:
        return buffers_in(self.shape)

    def defines(self) -> list[Buffer]:
        return [] if self.keep_contents else [self.buffer]

    def updates(self) -> list[Buffer]:
        return [self.buffer] if self.keep_contents else []


@dataclass(eq=False)
class Opaque(Step):
    """Takes contiguous operands, and fills whole results."""

    operands: list[Access]
    results: list[Buffer]
    location: Location | None

    def reads(self) -> Iterator[Buffer]:
        for access in self.operands:
            yield access.buffer
            yield from access.sizes()
        yield from buffers_in(tuple(result.type.shape for result in self.results))

    def defines(self) -> list[Buffer]:
        return self.results


@dataclass(eq=False, kw_only=True)
class RoutineCall(Opaque):
    routine: p.Routine
    sizes: Shape

    def reads(self) -> Iterator[Buffer]:
        yield from super().reads()
        yield from buffers_in(self.sizes)

    @property
    def function(self) -> str:
        """Names the C++ function, with its template arguments."""
        fixed = self.sizes[: self.routine.template_size_count]
        return f"{self.routine.function}<{', '.join(map(str, fixed))}>" if fixed else self.routine.function

    @property
    def may_fail(self) -> bool:
        return self.routine.may_fail


@dataclass(eq=False, kw_only=True)
class ScoreReduction(Opaque):
    """Runs a GPU's fused attention kernel. Its operands may have any strides, but each line is contiguous."""

    plan: ScorePlan

    @property
    def matrices(self) -> Dim:
        return product(self.operands[0].layout.shape[:-2])

    @property
    def rows(self) -> Dim:
        return self.operands[0].layout.shape[-2]

    @property
    def cols(self) -> Dim:
        return self.operands[len(self.plan.products)].layout.shape[-2]


@dataclass(eq=False, kw_only=True)
class GraphCall(Opaque):
    callee: KernelGraph
    # If set, it is called for this many examples, which the `mapped` operands and results have as their first axis.
    examples: Dim | None = None
    mapped: tuple[bool, ...] = ()
    may_fail = True

    def reads(self) -> Iterator[Buffer]:
        yield from super().reads()
        yield from buffers_in(self.examples)

    def defines(self) -> list[Buffer]:
        return [result for position, result in enumerate(self.results) if position not in self.callee.aliases]

    def updates(self) -> list[Buffer]:
        return [self.results[position] for position in self.callee.aliases]


@dataclass(eq=False, kw_only=True)
class EffectCall(Opaque):
    effect: p.Effect
    action: p.Action
    may_fail = True


@dataclass(eq=False, kw_only=True)
class Start(Opaque):
    """Begins a collective. Its result is there, and its operand free, only after the next `Wait`."""

    collective: p.Collective
    ranks: Dim
    root: int
    may_fail = True

    def reads(self) -> Iterator[Buffer]:
        yield from super().reads()
        yield from buffers_in(self.ranks)


@dataclass(eq=False)
class Wait(Step):
    """Completes every collective that has been started."""

    started: list[Start]
    location: Location | None
    may_fail = True

    def reads(self) -> Iterator[Buffer]:
        return (buffer for start in self.started for buffer in start.reads())

    def updates(self) -> list[Buffer]:
        return [start.results[0] for start in self.started]


@dataclass(eq=False)
class Publish(Opaque):
    """Hands over the outputs whose sizes the caller could not know. A C caller may have too little room for them."""

    may_fail = True


class Structured(Step):
    """Has regions, and reads and writes what they do."""

    def _all(self) -> Iterator[Step]:
        return (step for region in self.regions for step in region)

    def controls(self) -> list[Buffer]:
        raise NotImplementedError

    def reads(self) -> Iterator[Buffer]:
        yield from self.controls()
        yield from dict.fromkeys(buffer for step in self._all() for buffer in step.reads())

    def updates(self) -> Iterable[Buffer]:
        return dict.fromkeys(buffer for step in self._all() for buffer in step.writes())


@dataclass(eq=False)
class Branch(Structured):
    condition: Buffer
    if_true: list[Step]
    if_false: list[Step]
    location: Location | None

    @property
    def regions(self) -> tuple[list[Step], ...]:
        return self.if_true, self.if_false

    def controls(self) -> list[Buffer]:
        return [self.condition]


@dataclass(eq=False)
class Loop(Structured):
    """Runs `body` while `index < limit` and `proceed`. Afterwards `index` is the trip count."""

    index: Buffer
    limit: Buffer | None
    proceed: Buffer | None
    body: list[Step]
    location: Location | None

    @property
    def regions(self) -> tuple[list[Step], ...]:
        return (self.body,)

    def controls(self) -> list[Buffer]:
        return [buffer for buffer in (self.limit, self.proceed) if buffer is not None]

    def defines(self) -> list[Buffer]:
        return [self.index]


def all_steps(steps: list[Step]) -> Iterator[Step]:
    """Yields each step, and those inside its branches and loops."""
    pending = steps[::-1]
    while pending:
        step = pending.pop()
        yield step
        pending += [inner for region in step.regions for inner in region][::-1]
