"""Finds what memory an entry can need, for `runtime_cpp/mscc/host/reserve.h` and `cuda/reserve.h`.

It follows the driver's integers as intervals, through both arms of each branch and one iteration of each loop:

    s = floor_divide(N, 2)                            const Size size1 = floor_divide(size0, 2);
    if (...) frame.reserve(t, 0, {s, 8})              room.slot(0, size3, "model.py:3");
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from types import SimpleNamespace as Record

from mscc.codegen.needs import Interval, Need, Size, Walk
from mscc.codegen.statements import indented
from mscc.loops import ir
from mscc.loops.folding import Folding


def describe_reserving(folding: Folding) -> Record:
    """Emit, for each entry, the lines that reserve its memory."""
    module, entries = folding.module, []
    for number, driver in enumerate(module.drivers[: module.entry_count]):
        intervals: dict[tuple[str, tuple[Size, ...]], Interval] = {}
        walk = Walk(folding, intervals, [number])
        needs = walk.run({dim: walk.interval("up_to", f"dims[{position}]") for position, dim in enumerate(driver.dims)})
        if module.is_cuda:
            needs = [*walk.crossings(driver), Need("room.call", inner=needs)]
        entries.append(_emit(list(intervals.values()), needs))
    if module.is_cuda:
        return Record(entries=entries, header="cuda/reserve")
    has_gemm = any(isinstance(each, ir.Gemm) for driver in module.drivers for each in ir.all_statements(driver.body))
    return Record(entries=entries, header="cpu/gemm/reserve" if has_gemm else "host/reserve")


def _emit(intervals: list[Interval], needs: list[Need]) -> list[str]:
    """Define the intervals that the needs depend on, and then state the needs."""
    live = set(_sizes_in(needs))
    for interval in reversed(intervals):
        if interval in live:
            live.update(interval.arguments)
    kept = [interval for interval in intervals if interval in live]
    names: dict[Size, str] = {interval: f"size{number}" for number, interval in enumerate(kept)}

    def call(item: Interval | Need) -> str:
        return f"{item.function}({', '.join(names.get(size, str(size)) for size in item.arguments)});"

    def lines(need: Need) -> list[str]:
        if not need.inner:
            return [call(need)]
        inner = (line for each in need.inner for line in lines(each))
        return [f"{need.function}([&](const Room& room) {{", *indented(inner), "});"]

    definitions = (f"const Size {names[interval]} = {call(interval)}" for interval in kept)
    return [*definitions, *(line for need in needs for line in lines(need))]


def _sizes_in(needs: Iterable[Need]) -> Iterator[Size]:
    for need in needs:
        yield from need.arguments
        yield from _sizes_in(need.inner)
