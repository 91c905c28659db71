"""Liveness analysis finds when each buffer is written, and when its contents are still needed.

Steps are numbered from the last to the first, one arm of a branch after the other. A lifetime is a few ranges of those
numbers, so the cost follows the size of the program, and not the number of pairs of buffers that are live together.

A call that fails must have changed no weight. So a step that may fail or run out of memory, or a loop that may be
interrupted, counts as reading every weight that has no undo log (`undo.py`). A step that prints or calls back reads
the others too, since Python may look at them before anything is rolled back.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache

from mscc import primitives as p
from mscc.kernels.allocation import late_allocations
from mscc.kernels.buffers import Buffer, Role
from mscc.kernels.duration import is_interruptible
from mscc.kernels.graph import KernelGraph
from mscc.kernels.spans import Spans
from mscc.kernels.steps import Branch, Copy, EffectCall, GraphCall, Kernel, Kind, Loop, Start, Step
from mscc.kernels.undo import loggable_weights

TEMPORARY = (Role.TEMPORARY, Role.GROWING)


class Lifetime:
    """Records the uses of one buffer, or of all the buffers that were coalesced into one storage."""

    def __init__(self) -> None:
        # It is live after the steps in `live`. `held` adds the steps that touch it.
        self.live, self.held = Spans(), Spans()
        self.writes: list[int] = []
        # One kernel touches these buffers along with it, so they cannot share its storage.
        self.interferences: set[Buffer] = set()

    @property
    def complexity(self) -> int:
        return len(self.live) + len(self.writes) + len(self.interferences)

    def absorb(self, other: Lifetime) -> None:
        self.live.update(other.live)
        self.held.update(other.held)
        self.interferences |= other.interferences
        for time in other.writes:
            insort(self.writes, time)

    def writes_during(self, spans: Spans) -> Iterable[int]:
        """Yield the writes that fall in `spans`, in time that follows the shorter of the two lists."""
        writes = self.writes
        if len(writes) <= len(spans):
            return (time for time in writes if time in spans)
        return (
            writes[at] for start, end in spans for at in range(bisect_left(writes, start), bisect_left(writes, end))
        )


class Liveness:
    def __init__(self, graph: KernelGraph, outer: Liveness | None = None) -> None:
        self.lifetimes: dict[Buffer, Lifetime] = defaultdict(Lifetime)
        # These pairs would gain from coalescing: (minus the loop depth for a copy, or else 1; target; source).
        self.affinities: list[tuple[int, Buffer, Buffer]] = []
        # The copies are listed by their numbers, each with its loop depth.
        self.copies: dict[int, tuple[Copy, int]] = {}
        self.numbers: dict[Step, int] = {}
        self.now = 0
        self._graph = graph
        self._updated = set(graph.updated)
        self._loggable: set[Buffer] = outer._loggable if outer else loggable_weights(graph)
        self._dead_weights, self._dead_loggable = self._updated - self._loggable, set(self._loggable)
        self._runs_python: Callable[[KernelGraph], bool] = outer._runs_python if outer else cache(_runs_python)
        self._read_first: dict[Loop, list[Buffer]] = outer._read_first if outer else {}
        self._late_allocations: set[Step] = outer._late_allocations if outer else late_allocations(graph)
        self._live_since: dict[Buffer, int] = {}
        # For each region being walked, this says whether each buffer that it has changed was live at its end.
        self._changes: list[dict[Buffer, bool]] = [{}]
        self._depth = 0

    @staticmethod
    def of(graph: KernelGraph) -> Liveness:
        liveness = Liveness(graph)
        liveness._set(liveness._planned([*graph.updated, *graph.outputs]), True)
        liveness._walk(graph.execution_order)
        liveness.now += 1  # What is live before the first step is live at one time.
        liveness._set(list(liveness._live_since), False)
        return liveness

    def _planned(self, buffers: Iterable[Buffer]) -> list[Buffer]:
        roles = (*TEMPORARY, Role.OUTPUT)
        return [x for x in dict.fromkeys(buffers) if not x.is_scalar and (x.role in roles or x in self._updated)]

    def _set(self, buffers: Iterable[Buffer], is_live: bool) -> None:
        for buffer in buffers:
            if (buffer in self._live_since) == is_live:
                continue
            self._changes[-1].setdefault(buffer, not is_live)
            if is_live:
                self._live_since[buffer] = self.now
                self._dead_weights.discard(buffer)
                self._dead_loggable.discard(buffer)
                continue
            since, lifetime = self._live_since.pop(buffer), self.lifetimes[buffer]
            lifetime.live.add(since, self.now)
            lifetime.held.add(since, self.now)
            if buffer in self._updated:
                (self._dead_loggable if buffer in self._loggable else self._dead_weights).add(buffer)

    def _region(self, steps: list[Step]) -> dict[Buffer, bool]:
        """Walk a region, go back to what is live at its end, and return what differs at its start."""
        self._changes.append({})
        self._walk(steps)
        changes = self._changes[-1]
        differences = {x: not was_live for x, was_live in changes.items() if (x in self._live_since) != was_live}
        for buffer, is_live in differences.items():
            self._set([buffer], not is_live)
        self._changes.pop()
        return differences

    def _walk(self, steps: list[Step]) -> None:
        for step in reversed(steps):
            if isinstance(step, Branch):
                first, second = map(self._region, step.regions)
                self._set([x for arm in (first, second) for x, is_live in arm.items() if is_live], True)
                self._set([x for x, is_live in first.items() if not is_live and x in second], False)
            elif isinstance(step, Loop):
                if step not in self._read_first:
                    iteration = Liveness(self._graph, self)._region(step.body)
                    self._read_first[step] = list(iteration)
                self._set(self._read_first[step], True)
                self._set(list(self._dead_weights) if is_interruptible(step, self._graph) else (), True)
                self._depth += 1
                self._region(step.body)
                self._depth -= 1
            else:
                self._step(step)

    def _step(self, step: Step) -> None:
        self.numbers[step] = self.now
        reads, written = self._planned(step.reads()), self._planned(step.writes())
        if step.may_fail or step in self._late_allocations:
            reads += self._dead_weights
        if self._dead_loggable and (
            self._runs_python(step.callee) if isinstance(step, GraphCall) else _returns_from_python(step)
        ):
            reads += self._dead_loggable
        if isinstance(step, Start):  # A collective may still be writing its result while a log is rolled back.
            for result in written:
                self._interfere(result, [*self._loggable, *self._graph.in_place_outputs])
        for buffer in (*reads, *written):
            self.lifetimes[buffer].held.add(self.now, self.now + 1)
        for target in written:
            self.lifetimes[target].writes.append(self.now)
        if isinstance(step, Kernel):
            self._kernel(step, reads, written)
        elif isinstance(step, Copy) and written and step.source in reads:
            self.affinities.append((-self._depth, step.target, step.source))
            self.copies[self.now] = step, self._depth
        else:
            for buffer in (*reads, *written):
                self.lifetimes[buffer].live.add(self.now, self.now + 1)
        self.now += 1
        self._set(step.defines(), False)
        self._set([*reads, *self._planned(step.updates())], True)

    def _kernel(self, kernel: Kernel, reads: list[Buffer], written: list[Buffer]) -> None:
        in_step, defined = _read_in_step(kernel), set(kernel.defines())
        dying = sorted((x for x in reads if x in in_step and x not in self._live_since), key=lambda x: x.serial)
        for target in written:
            reusable = dying if target in defined and target.type.size == kernel.size else []
            self.affinities += ((1, target, source) for source in reusable)
            self._interfere(target, {*reads, *written}.difference([target, *reusable]))

    def _interfere(self, buffer: Buffer, others: Iterable[Buffer]) -> None:
        for other in others:
            self.lifetimes[buffer].interferences.add(other)
            self.lifetimes[other].interferences.add(buffer)


def _returns_from_python(step: Step) -> bool:
    return isinstance(step, EffectCall) and step.effect is not p.fail


def _runs_python(graph: KernelGraph) -> bool:
    return any(map(_returns_from_python, graph.steps_with_callees()))


def _read_in_step(kernel: Kernel) -> set[Buffer]:
    """Return the inputs whose every element is read only at the point that writes the same element of the outputs."""
    if any(node.kind is Kind.ROW for node in kernel.nodes):
        return set()  # A row is visited more than once.
    in_step: set[Buffer] = set()
    otherwise: set[Buffer] = set()
    for node in kernel.nodes:
        for access in node.inputs:
            is_streamed = any(access is streamed for streamed in node.streamed)
            (in_step if is_streamed and access.is_whole and node.size == kernel.size else otherwise).add(access.buffer)
    return in_step - otherwise
