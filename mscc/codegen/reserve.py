"""Finds what memory an entry can need, for `runtime_cpp/mscc/core/reserve.h` and `cuda/reserve.h`.

It follows the driver's integers as intervals, through both arms of each branch and one iteration of each loop:

    s = floor_divide(N, 2)                            const Size size1 = floor_divide(size0, 2);
    if (...) frame.reserve(t, 0, {s, 8})              room.slot(0, size3, "model.py:3");
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import SimpleNamespace as Record
from typing import TypeAlias

from mscc.codegen import syntax
from mscc.codegen.statements import indented
from mscc.ir import Dim, Location, Symbol, product
from mscc.ir.dims import lone_symbol, positive_first
from mscc.ir.dtypes import int64
from mscc.loops import host, ir
from mscc.loops.folding import Folding
from mscc.loops.module import Driver, Formula

_UNKNOWN = "unknown"
# The runtime also computes these operations on intervals, under the same names.
_ARITHMETIC = {"add", "subtract", "multiply", "negative", "floor_divide", "remainder", "maximum", "minimum", "round_up"}
_SPELLINGS = {"min": "minimum", "max": "maximum", "ceil_div": "ceil_div"}
# A GPU kernel aligns each allocation to this.
_CACHE_LINE = 64


@dataclass(frozen=True, eq=False)
class _Interval:
    """Stands for an interval that the runtime computes. Equal ones are one object."""

    function: str
    arguments: tuple[_Size, ...]


# A string is an atom of C++.
_Size: TypeAlias = _Interval | int | str


@dataclass
class _Need:
    """Describes a call that reserves memory, or that does so for the `inner` needs one level of calls deeper."""

    function: str
    arguments: tuple[_Size, ...] = ()
    inner: Sequence[_Need] = ()


def describe_reserving(folding: Folding) -> Record:
    """Emit, for each entry, the lines that reserve its memory."""
    module, entries = folding.module, []
    for number, driver in enumerate(module.drivers[: module.entry_count]):
        intervals: dict[tuple[str, tuple[_Size, ...]], _Interval] = {}
        walk = _Walk(folding, intervals, [number])
        needs = walk.run({dim: walk.interval("up_to", f"dims[{position}]") for position, dim in enumerate(driver.dims)})
        if module.is_cuda:
            needs = [*walk.crossings(driver), _Need("room.call", inner=needs)]
        entries.append(_emit(list(intervals.values()), needs))
    if module.is_cuda:
        return Record(entries=entries, header="cuda/reserve")
    has_gemm = any(isinstance(each, ir.Gemm) for driver in module.drivers for each in ir.all_statements(driver.body))
    return Record(entries=entries, header="cpu/gemm/reserve" if has_gemm else "core/reserve")


def _emit(intervals: list[_Interval], needs: list[_Need]) -> list[str]:
    """Define the intervals that the needs depend on, and then state the needs."""
    live = set(_sizes_in(needs))
    for interval in reversed(intervals):
        if interval in live:
            live.update(interval.arguments)
    kept = [interval for interval in intervals if interval in live]
    names: dict[_Size, str] = {interval: f"size{number}" for number, interval in enumerate(kept)}

    def call(item: _Interval | _Need) -> str:
        return f"{item.function}({', '.join(names.get(size, str(size)) for size in item.arguments)});"

    def lines(need: _Need) -> list[str]:
        if not need.inner:
            return [call(need)]
        inner = (line for each in need.inner for line in lines(each))
        return [f"{need.function}([&](const Room& room) {{", *indented(inner), "});"]

    definitions = (f"const Size {names[interval]} = {call(interval)}" for interval in kept)
    return [*definitions, *(line for need in needs for line in lines(need))]


def _sizes_in(needs: Iterable[_Need]) -> Iterator[_Size]:
    for need in needs:
        yield from need.arguments
        yield from _sizes_in(need.inner)


class _Walk:
    """Follows one call of the driver that is last in `calls`."""

    def __init__(
        self, folding: Folding, intervals: dict[tuple[str, tuple[_Size, ...]], _Interval], calls: list[int]
    ) -> None:
        self._folding = folding
        self._intervals = intervals
        self._calls = calls
        self._driver = folding.module.drivers[calls[-1]]
        self._known: dict[Symbol, _Size] = {}
        self._needs: dict[tuple[_Size, ...], _Need] = {}
        self._location: Location | None = None
        routines = (each for each in ir.all_statements(self._driver.body) if isinstance(each, host.Try))
        self._bounds = {lone_symbol(size): bound for each in routines for size, bound in each.size_bounds}

    def run(self, given: dict[ir.Var, _Size]) -> list[_Need]:
        self._known.update(given.items())
        self._block([*self._driver.derivations, *self._driver.body])
        storage = self._driver.storage
        logs = [_Need("room.open_logs", (storage.log_bytes,))] if storage.log_bytes else []
        opens = [_Need("room.open", (storage.arena_bytes, storage.slot_count)), *logs]
        if (on_gpu := self._driver.gpu_storage) is not None:
            opens.append(_Need("open_on_gpu", ("room", on_gpu.arena_bytes, on_gpu.slot_count)))
        return [*opens, *self._needs.values()]

    def crossings(self, entry: Driver) -> list[_Need]:
        """Return what `cuda/boundary.h` needs if it must copy every argument. This follows `run`."""
        arguments = (*entry.inputs, *entry.outputs)
        needs = [_Need("room.open", (0, len(arguments))), _Need("open_on_gpu", ("room", 0, len(arguments)))]
        needs.append(_Need("stage", ("room", 0)))
        if self._folding.module.has_gpu_checks:
            needs.append(_Need("checks_on_gpu", ("room",)))
        for slot, argument in enumerate(arguments):
            if argument.shape is not None:
                size = self._bytes(argument.shape, argument.dtype.itemsize)
                on_gpu, on_host = (
                    _Need("slot_on_gpu", ("room", slot, size, '""')),
                    _Need("room.slot", (slot, size, '""')),
                )
                needs += [on_gpu if argument.on_gpu else on_host, _Need("stage", ("room", size))]
        return needs

    def interval(self, function: str, *arguments: _Size) -> _Size:
        return self._intervals.setdefault((function, arguments), _Interval(function, arguments))

    def _need(self, function: str, *arguments: _Size) -> None:
        place = syntax.string(f"\n  {self._location}" if self._location else "")
        self._needs.setdefault((function, *arguments), _Need(function, (*arguments, place)))

    def _var(self, var: Symbol) -> _Size:
        if isinstance(var, Formula) and var.function in _ARITHMETIC:
            return self.interval(var.function, *map(self._dim, var.arguments))
        if var in self._bounds:
            return self.interval("up_to", self._dim(self._bounds[var]))
        return self._known.get(var, _UNKNOWN)

    def _joined(self, function: str, parts: Iterable[_Size]) -> _Size:
        return functools.reduce(functools.partial(self.interval, function), parts)

    def _dim(self, dim: Dim) -> _Size:
        terms = []
        for monomial, coefficient in positive_first(dim):
            factors = list(map(self._var, monomial))
            terms.append(self._joined("multiply", factors if factors and coefficient == 1 else [*factors, coefficient]))
        return self._joined("add", terms)

    def _expression(self, value: ir.Expr) -> _Size:
        match value:
            case _ if value.dtype is not int64:
                return _UNKNOWN
            case ir.Var():
                return self._var(value)
            case ir.Load(source, 0) | ir.Address(source, 0):
                return self._var(source)
            case ir.Index(dim) | ir.Const(dim, _):
                return self._dim(dim) if not isinstance(dim, int) or abs(dim) < 2**53 else _UNKNOWN
            case ir.Apply("model.tasks"):
                return self.interval("room.tasks")
            case ir.Apply("select", (_, first, second)):
                return self.interval("either", self._expression(first), self._expression(second))
            case ir.Apply(function, arguments) if function in _ARITHMETIC or function in _SPELLINGS:
                return self.interval(_SPELLINGS.get(function, function), *map(self._expression, arguments))
        return _UNKNOWN

    def _block(self, body: Sequence[ir.Statement]) -> None:
        for statement in body:
            self._statement(statement)
            for block in ir.blocks_of(statement).values():
                self._block(block)

    def _statement(self, statement: ir.Statement) -> None:
        known = self._known
        match statement:
            case ir.Comment(location):
                self._location = location
            case ir.Let(var, None):
                known.pop(var, None)
            case ir.Let(var, value) if value is not None and not var.length:
                known[var] = self._expression(value)
            case ir.Assign(ir.Var() as var, value):
                size = self._expression(value)
                known[var] = self.interval("either", known[var], size) if var in known else size
            case ir.For() | ir.While():
                self._enter_loop(statement)
            case host.Reserve(pointer, slot, shape, on_gpu=True):
                self._need("slot_on_gpu", "room", slot, self._bytes(shape, pointer.dtype.itemsize))
            case host.Scratch(size, on_gpu=True):
                self._need("scratch_on_gpu", "room", self._dim(size))
            case host.Try(gpu_scratch_bytes=size) if size != 0:
                self._need("scratch_on_gpu", "room", self._dim(size))
            case host.Try(staged_bytes=size) if size != 0:
                self._needs["stage", self._dim(size)] = _Need("stage", ("room", self._dim(size)))
            case host.Derive(number, size=size, function=callee, on_gpu=True):
                self._needs["derived_on_gpu", number] = _Need("derived_on_gpu", ("room", int(number), size))
                self._call("room.call", callee, [])
            case host.LaunchExamples(team=host.GRID, needs=needs):
                self._needs["grid_on_gpu", needs.bytes] = _Need("grid_on_gpu", ("room", needs.bytes))
            case host.LaunchExamples(count=count, team=team, needs=needs) if not needs.may_grow:
                if needs.bytes or needs.may_fail:
                    self._need("examples_on_gpu", "room", team, self._dim(count), needs.bytes)
            case host.LaunchExamples():
                self._launch_examples(statement)
            case host.Reserve(pointer, slot, shape):
                self._need("room.slot", slot, self._bytes(shape, pointer.dtype.itemsize))
            case host.Scratch(size):
                self._need("room.scratch", self._dim(size))
            case ir.Gemm(dtype, m, n, k, _, _, batch) if not self._folding.module.is_cuda:
                sizes = map(self._dim, (m * product([axis[0] for axis in batch]), n, k))
                function = f"reserve_matmul<{syntax.scalar_type(dtype)}>"
                self._need(function, "room", *sizes)
            case host.Derive(function=callee):
                self._needs[("room.derived",)] = _Need("room.derived", ())
                self._call("room.call", callee, [])
            case host.Try(int(callee), arguments):
                self._call("room.call", callee, arguments)
            case host.Try(scratch_bytes=size, thread_scratch_bytes=each, scratch_threads=most) if each != 0:
                threads = self.interval("room.threads")
                threads = threads if most is None else self.interval("minimum", self._dim(most), threads)
                of_threads = self.interval("multiply", threads, self._dim(each))
                self._need("room.scratch", self.interval("add", self._dim(size), of_threads))
            case host.Try(scratch_bytes=size) if size != 0:
                self._need("room.scratch", self._dim(size))
            case host.ForEachExample(_, _, host.Try(int(callee), arguments)):
                self._call("room.examples", callee, arguments)

    def _launch_examples(self, launch: host.LaunchExamples) -> None:
        """Bound the stretch of scratch from which a team takes all of an example's memory."""
        (body,) = launch.kernel.body
        assert isinstance(body, host.TeamForEachExample) and isinstance(body.call.function, int)
        params = launch.kernel.params[len(body.supplied) :]
        self._known.update(zip(params, map(self._expression, launch.arguments), strict=True))
        callee = self._folding.module.drivers[body.call.function]
        given = {each.var: self._expression(x) for each, x in zip(callee.inputs, body.call.arguments, strict=False)}
        needs = _Walk(self._folding, self._intervals, [*self._calls, body.call.function]).run(given)
        self._need("examples_on_gpu", "room", launch.team, self._dim(launch.count), self._stretch(needs))

    def _stretch(self, needs: Sequence[_Need]) -> _Size:
        def part(need: _Need) -> _Size:
            match need.function, need.arguments:
                case "room.open" | "room.scratch", (size, _):
                    return size
                case "room.slot", (_, size, _):
                    # A slot at least doubles when it grows, and its old memory is not used again.
                    return self.interval("multiply", 4, self.interval("add", size, _CACHE_LINE))
            return self._stretch(need.inner) if need.inner else _UNKNOWN

        return self._joined("add", map(part, needs))

    def _bytes(self, shape: Sequence[Dim], itemsize: int) -> _Size:
        """Bound the bytes of a tensor. None of its sizes is negative, whatever their intervals allow."""
        fixed = self._dim(product(size for size in shape if isinstance(size, int)) * itemsize)
        varying = (self.interval("up_to", self._dim(size)) for size in shape if not isinstance(size, int))
        return self._joined("multiply", [fixed, *varying])

    def _enter_loop(self, loop: ir.For | ir.While) -> None:
        for inner in ir.all_statements(loop.body):
            target = inner.total if isinstance(inner, ir.Reduce) else getattr(inner, "target", None)
            if isinstance(target, ir.Var):
                self._known[target] = _UNKNOWN
        if isinstance(loop, ir.While):
            limit = _UNKNOWN if loop.limit is None else self._expression(loop.limit)
            self._known[loop.index] = self.interval("up_to", limit)

    def _call(self, function: str, callee: int, arguments: list[ir.Expr]) -> None:
        if callee in self._calls:
            self._need("room.unbounded")
            return
        inputs = self._folding.module.drivers[callee].inputs
        given = {each.var: self._expression(value) for each, value in zip(inputs, arguments, strict=False)}
        key = (function, self._folding.representative(callee), *given.values())
        if key not in self._needs:
            inner = _Walk(self._folding, self._intervals, [*self._calls, callee]).run(given)
            self._needs[key] = _Need(function, inner=inner)
