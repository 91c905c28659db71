"""Follows a call of an entry, and lists the memory that it may need, with each size as an interval over its dims."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias

from mscc.codegen import syntax
from mscc.codegen.caps import Caps, fresh_condition
from mscc.ir import Dim, Location, Symbol, product
from mscc.ir.dims import lone_symbol, positive_first
from mscc.ir.dtypes import int64, uint64
from mscc.loops import host, ir
from mscc.loops.folding import Folding
from mscc.loops.module import Driver, Formula

UNKNOWN = "unknown"
# The runtime also computes these operations on intervals, under the same names.
_ARITHMETIC = {"add", "subtract", "multiply", "negative", "floor_divide", "remainder", "maximum", "minimum", "round_up"}
_SPELLINGS = {"min": "minimum", "max": "maximum", "ceil_div": "ceil_div"}
# A GPU kernel aligns each allocation to this.
_CACHE_LINE = 64


@dataclass(frozen=True, eq=False)
class Interval:
    """Stands for an interval that the runtime computes. Equal ones are one object."""

    function: str
    arguments: tuple[Size, ...]


# A string is an atom of C++.
Size: TypeAlias = Interval | int | str


@dataclass
class Need:
    """Describes a call that reserves memory, or that does so for the `inner` needs one level of calls deeper."""

    function: str
    arguments: tuple[Size, ...] = ()
    inner: Sequence[Need] = ()
    location: Location | None = None
    # The number of the driver that the inner needs are of.
    callee: int | None = None


class Walk:
    """Follows one call of the driver that is last in `calls`."""

    def __init__(
        self, folding: Folding, intervals: dict[tuple[str, tuple[Size, ...]], Interval], calls: list[int]
    ) -> None:
        self._folding = folding
        self._intervals = intervals
        self._calls = calls
        self._driver = folding.module.drivers[calls[-1]]
        self._known: dict[Symbol, Size] = {}
        self._caps = Caps()
        self._needs: dict[tuple[Size, ...], Need] = {}
        self._location: Location | None = None
        routines = (each for each in ir.all_statements(self._driver.body) if isinstance(each, host.Try))
        self._bounds = {lone_symbol(size): bound for each in routines for size, bound in each.size_bounds}

    def run(self, given: dict[ir.Var, Size]) -> list[Need]:
        self._known.update(given.items())
        self._block([*self._driver.derivations, *self._driver.body])
        storage = self._driver.storage
        logs = [Need("room.open_logs", (storage.log_bytes,))] if storage.log_bytes else []
        opens = [Need("room.open", (storage.arena_bytes, storage.slot_count)), *logs]
        if (on_gpu := self._driver.gpu_storage) is not None:
            opens.append(Need("open_on_gpu", ("room", on_gpu.arena_bytes, on_gpu.slot_count)))
        return [*opens, *self._needs.values()]

    def crossings(self, entry: Driver) -> list[Need]:
        """Return what `cuda/boundary.h` needs if it must copy every argument. This follows `run`."""
        arguments = (*entry.inputs, *entry.outputs)
        needs = [Need("room.open", (0, len(arguments))), Need("open_on_gpu", ("room", 0, len(arguments)))]
        needs.append(Need("stage", ("room", 0)))
        if self._folding.module.has_gpu_checks:
            needs.append(Need("checks_on_gpu", ("room",)))
        for slot, argument in enumerate(arguments):
            if argument.shape is not None:
                size = self._bytes(argument.shape, argument.dtype.itemsize)
                on_gpu, on_host = (
                    Need("slot_on_gpu", ("room", slot, size, '""')),
                    Need("room.slot", (slot, size, '""')),
                )
                needs += [on_gpu if argument.on_gpu else on_host, Need("stage", ("room", size))]
        return needs

    def interval(self, function: str, *arguments: Size) -> Size:
        return self._intervals.setdefault((function, arguments), Interval(function, arguments))

    def _need(self, function: str, *arguments: Size) -> None:
        place = syntax.string(f"\n  {self._location}" if self._location else "")
        self._needs.setdefault((function, *arguments), Need(function, (*arguments, place), location=self._location))

    def _var(self, var: Symbol) -> Size:
        if isinstance(var, Formula) and var.function in _ARITHMETIC:
            return self.interval(var.function, *map(self._dim, var.arguments))
        if var in self._bounds:
            return self.interval("up_to", self._dim(self._bounds[var]))
        return self._known.get(var, UNKNOWN)

    def _joined(self, function: str, parts: Iterable[Size]) -> Size:
        return functools.reduce(functools.partial(self.interval, function), parts)

    def _dim(self, dim: Dim) -> Size:
        terms = []
        for monomial, coefficient in positive_first(dim):
            factors = list(map(self._var, monomial))
            terms.append(self._joined("multiply", factors if factors and coefficient == 1 else [*factors, coefficient]))
        return self._joined("add", terms)

    def _expression(self, value: ir.Expr) -> Size:
        match value:
            case _ if not value.dtype.is_integer or value.dtype is uint64:
                return UNKNOWN
            case ir.Var():
                return self._var(value)
            case ir.Load(source, 0) | ir.Address(source, 0):
                return self._var(source)
            case ir.Index(dim) | ir.Const(dim, _):
                return self._dim(dim) if not isinstance(dim, int) or abs(dim) < 2**53 else UNKNOWN
            case ir.Apply("model.tasks"):
                return self.interval("room.tasks")
            case ir.Apply("select", (condition, first, second)):
                arms = []
                for arm, holds in ((first, True), (second, False)):
                    with self._assuming(condition, holds):
                        arms.append(self._expression(arm))
                return self.interval("either", *arms)
            case ir.Apply("cast", (narrow,)) if value.dtype is int64:
                return self._expression(narrow)
            case ir.Apply(function) if value.dtype is not int64 and function not in ("minimum", "maximum"):
                return UNKNOWN  # It may wrap.
            case ir.Apply(function, arguments) if function in _ARITHMETIC or function in _SPELLINGS:
                return self.interval(_SPELLINGS.get(function, function), *map(self._expression, arguments))
        return UNKNOWN

    @contextmanager
    def _assuming(self, condition: ir.Expr, holds: bool) -> Iterator[None]:
        """Narrow the integer that a condition compares with a constant, and those that were computed from it."""
        before: dict[Symbol, Size] = {}
        if cap := self._caps.of(condition):
            before[cap.var] = self._var(cap.var)
            function = "minimum" if cap.is_upper == holds else "maximum"
            self._known[cap.var] = self.interval(function, before[cap.var], cap.limit)
            for var, value in self._caps.computed_from(cap.var):
                before[var], self._known[var] = self._var(var), self._expression(value)
        yield
        self._known.update(before)

    def _block(self, body: Sequence[ir.Statement]) -> None:
        for at, statement in enumerate(body):
            self._statement(statement)
            if isinstance(statement, ir.If):
                condition = fresh_condition(statement, body[:at])
                for block, holds in ((statement.if_true, True), (statement.if_false, False)):
                    with self._assuming(condition, holds):
                        self._block(block)
            else:
                for block in ir.blocks_of(statement).values():
                    self._block(block)
            self._caps.note(statement, body[at - 1] if at else None)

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
                self._needs["stage", self._dim(size)] = Need("stage", ("room", self._dim(size)))
            case host.Derive(number, size=size, function=callee, on_gpu=True):
                self._needs["derived_on_gpu", number] = Need("derived_on_gpu", ("room", int(number), size))
                self._call("room.call", callee, [])
            case host.LaunchExamples(team=host.GRID, needs=needs):
                self._needs["grid_on_gpu", needs.bytes] = Need("grid_on_gpu", ("room", needs.bytes))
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
                self._needs[("room.derived",)] = Need("room.derived", ())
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
        needs = Walk(self._folding, self._intervals, [*self._calls, body.call.function]).run(given)
        self._need("examples_on_gpu", "room", launch.team, self._dim(launch.count), self._stretch(needs))

    def _stretch(self, needs: Sequence[Need]) -> Size:
        def part(need: Need) -> Size:
            match need.function, need.arguments:
                case "room.open" | "room.scratch", (size, _):
                    return size
                case "room.slot", (_, size, _):
                    # A slot at least doubles when it grows, and its old memory is not used again.
                    return self.interval("multiply", 4, self.interval("add", size, _CACHE_LINE))
            return self._stretch(need.inner) if need.inner else UNKNOWN

        return self._joined("add", map(part, needs))

    def _bytes(self, shape: Sequence[Dim], itemsize: int) -> Size:
        """Bound the bytes of a tensor. None of its sizes is negative, whatever their intervals allow."""
        fixed = self._dim(product(size for size in shape if isinstance(size, int)) * itemsize)
        varying = (self.interval("up_to", self._dim(size)) for size in shape if not isinstance(size, int))
        return self._joined("multiply", [fixed, *varying])

    def _enter_loop(self, loop: ir.For | ir.While) -> None:
        for inner in ir.all_statements(loop.body):
            target = inner.total if isinstance(inner, ir.Reduce) else getattr(inner, "target", None)
            if isinstance(target, ir.Var):
                self._known[target] = UNKNOWN
                self._caps.forget(target)
        if isinstance(loop, ir.While):
            limit = UNKNOWN if loop.limit is None else self._expression(loop.limit)
            self._known[loop.index] = self.interval("up_to", limit)

    def _call(self, function: str, callee: int, arguments: list[ir.Expr]) -> None:
        if callee in self._calls:
            self._need("room.unbounded")
            return
        inputs = self._folding.module.drivers[callee].inputs
        given = {each.var: self._expression(value) for each, value in zip(inputs, arguments, strict=False)}
        key = (function, self._folding.representative(callee), *given.values())
        if key not in self._needs:
            inner = type(self)(self._folding, self._intervals, [*self._calls, callee]).run(given)
            self._needs[key] = Need(function, inner=inner, callee=callee)
