"""Puts timers around a module's kernels, for `mscc bench`. No other build has them.

    kernel(x, y);          timing::start(model);
                           kernel(x, y);
                           timing::stop(model, number, operations, bytes...);

The readings go to a weight of their own, whose layout `timing.h` describes.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from mscc.ir import Device, TensorType, Weight
from mscc.ir.dtypes import float64, int64
from mscc.kernels.buffers import Role, buffers_in
from mscc.kernels.steps import Allocate, Copy, GraphCall, Kernel, Publish, Step
from mscc.kernels.work import elements_moved, float_operations, is_scalar_arithmetic
from mscc.loops.host import Swap, TableIndex, Try
from mscc.loops.ir import Apply, Comment, Expr, Index, Statement, map_blocks
from mscc.loops.module import Module, Section

_MAX_THREADS = 256
# A timer reads runs, nanoseconds, operations and bytes.
_READINGS = 4


@dataclass
class Timers:
    # Each timer covers one of these.
    sections: list[Section]
    readings: Weight


def add_timers(module: Module) -> Timers:
    """Change `module` so that it times its kernels.

    What runs inside one GPU kernel is timed as a whole, and arithmetic on scalars not at all.
    """
    timed: list[Section] = []
    before: dict[int, list[Statement]] = defaultdict(list)
    after: dict[int, list[Statement]] = defaultdict(list)
    # What derives a weight runs once, before the timers have been opened.
    derivations = {graph for section in module.sections for graph in section.graph.derivations.values()}
    once = {step for graph in derivations for step in graph.steps_with_callees()}
    for section in module.sections:
        step, statements = section.steps[0], [each for each in section.statements if not isinstance(each, Comment)]
        if section.graph.team is not None or not statements or step in once:
            continue
        ahead, behind = before[id(statements[0])], after[id(statements[-1])]
        if isinstance(step, GraphCall) and step.callee.team is None:
            if step.examples is not None and not module.is_cuda:
                ahead.append(_call("fork", Index(section.dims(step.examples))))
                behind.append(_call("join", Index(section.dims(step.examples))))
        elif _takes_time(step, statements):
            if any(buffer.device is Device.GPU for buffer in (*step.reads(), *step.writes())):
                behind.append(Try("gpu::finish_work", [], header="cuda/device"))
            operations = section.dims(sum(map(float_operations, section.steps)))
            ahead.append(_call("start"))
            behind.append(
                _call("stop", Index(TableIndex(len(timed), "timer")), Index(operations), *_bytes_moved(section))
            )
            timed.append(section)

    def with_timers(body: list[Statement]) -> list[Statement]:
        return [each for x in body for each in (*before[id(x)], map_blocks(x, with_timers), *after[id(x)])]

    for driver in module.drivers:
        driver.body = with_timers(driver.body)
    count = max(len(timed), 1)
    opening = _call("open", Index(len(module.weights)), Index(count))
    for driver in module.drivers[: module.entry_count]:
        driver.body = [opening, *driver.body]
    module.weights.append(Weight("timers", TensorType(float64, (1 + _MAX_THREADS, count, _READINGS))))
    return Timers(timed, module.weights[-1])


def _call(function: str, *arguments: Expr) -> Try:
    return Try(f"timing::{function}", list(arguments), header="host/timing")


def _takes_time(step: Step, statements: list[Statement]) -> bool:
    if isinstance(step, Kernel):
        return not is_scalar_arithmetic(step)
    if isinstance(step, Copy):
        is_swap = isinstance(statements[-1], Swap)
        return step.crosses_devices or not (is_swap or step.source.type.size == 1)
    return not isinstance(step, Allocate | Publish)


def _bytes_moved(section: Section) -> list[Expr]:
    """Return the terms of a sum. No buffer counts for more than it holds, where that is known by now."""
    fixed, terms = 0, list[Expr]()
    for step in section.steps:
        known = set(step.reads())
        for buffer, count in elements_moved(step):
            moved, held = count * buffer.dtype.itemsize, buffer.type.size * buffer.dtype.itemsize
            is_unknown = buffer.role is Role.GROWING or not all(
                size in known or size.role is Role.DIM for size in buffers_in(held)
            )
            both = section.dims((moved, moved if is_unknown else held))
            if all(isinstance(each, int) for each in both):
                fixed += min(both)
            else:
                terms.append(Index(both[0]) if both[0] == both[1] else Apply("min", tuple(map(Index, both)), int64))
    return [Index(fixed), *terms]
