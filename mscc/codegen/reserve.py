"""Finds what memory an entry can need, for `runtime_cpp/mscc/core/reserve.h`.

It follows the driver's integers as intervals, through both arms of each branch and one trip of each loop:

    s = floor_divide(N + 1, 2)                        const Size size1 = floor_divide(add(size0, 1), 2);
    if (...) frame.reserve(t, 0, {s, 8})              room.slot(0, multiply(size1, 32), "model.py:3");
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Mapping
from types import SimpleNamespace as Record

from mscc.codegen import spelling
from mscc.ir import Dim, Location, Polynomial, Symbol, product
from mscc.ir.dims import lone_symbol, positive_first
from mscc.ir.dtypes import int64
from mscc.loops import Module, ir

_UNKNOWN = "unknown"
# What the runtime also computes on intervals, under the same name.
_ARITHMETIC = {"add", "subtract", "multiply", "negative", "floor_divide", "remainder", "maximum", "minimum", "round_up"}


def describe_reserving(module: Module) -> Record:
    """For each entry, the sizes that it computes and the room that it makes."""
    entries = []
    for number, driver in enumerate(module.drivers[: module.entry_count]):
        sizes: dict[str, str] = {}
        dims = {dim: f"up_to(dims[{position}])" for position, dim in enumerate(driver.dims)}
        needs = _Walk(module, sizes, [number], dims).run()
        entries.append(Record(sizes=_only_used(sizes, needs), needs=needs))
    has_products = any(
        isinstance(each, ir.Gemm) for driver in module.drivers for each in ir.all_statements(driver.body)
    )
    return Record(entries=entries, header="cpu/gemm/reserve" if has_products else "core/reserve")


def _only_used(sizes: Mapping[str, str], needs: list[Record]) -> list[Record]:
    def names_in(text: str) -> set[str]:
        return set(re.findall(r"\bsize\d+\b", text.partition('"')[0]))

    def named_by(needs: list[Record]) -> set[str]:
        return {name for need in needs for name in names_in(need.call) | named_by(need.body or [])}

    used, kept = named_by(needs), []
    for value, name in reversed(list(sizes.items())):
        if name in used:
            used |= names_in(value)
            kept.append(Record(name=name, value=value))
    return kept[::-1]


class _Walk:
    """One call of the driver that is last in `calls`. `sizes` gives each interval's expression a name."""

    def __init__(self, module: Module, sizes: dict[str, str], calls: list[int], given: dict[ir.Var, str]) -> None:
        self._module = module
        self._sizes = sizes
        self._calls = calls
        self._driver = module.drivers[calls[-1]]
        self._known: dict[Symbol, str] = {var: self._named(size) for var, size in given.items()}
        self._needs: dict[str, Record] = {}
        self._location: Location | None = None
        # The number of true elements in a mask is at most that of all its elements.
        self._counts = {
            lone_symbol(each.arguments[-1].value): each.arguments[-2]
            for each in ir.all_statements(self._driver.body)
            if isinstance(each, ir.Try)
            and each.function == "true_positions"
            and isinstance(each.arguments[-1], ir.Index)
            and isinstance(each.arguments[-1].value, Polynomial)
        }

    def run(self) -> list[Record]:
        storage = self._driver.storage
        self._need(f"room.open({storage.arena_bytes}, {storage.slot_count}", cites=False)
        self._block(self._driver.body)
        return list(self._needs.values())

    def _need(self, call: str, *, cites: bool = True) -> None:
        place = spelling.string(f"\n  {self._location}" if self._location else "")
        arguments = f"{', ' * (not call.endswith('('))}{place}" * cites
        self._needs.setdefault(call, Record(call=f"{call}{arguments})", body=None))

    def _named(self, size: str) -> str:
        return self._sizes.setdefault(size, f"size{len(self._sizes)}") if "(" in size else size

    def _var(self, var: Symbol) -> str:
        if var in self._counts:
            return self._named(f"up_to({self._expression(self._counts[var])})")
        return self._known.get(var, _UNKNOWN)

    def _dim(self, dim: Dim) -> str:
        def joined(function: str, parts: list[str]) -> str:
            return functools.reduce(lambda a, b: f"{function}({a}, {b})", parts)

        terms = [
            joined("multiply", [*map(self._var, monomial), *[str(factor)] * (factor != 1 or not monomial)])
            for monomial, factor in positive_first(dim)
        ]
        return self._named(joined("add", terms or ["0"]))

    def _expression(self, value: ir.Expr) -> str:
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
                return self._named("room.tasks()")
            case ir.Apply("select", (_, first, second)):
                return self._named(f"either({self._expression(first)}, {self._expression(second)})")
            case ir.Apply(function, arguments) if function in _ARITHMETIC:
                return self._named(f"{function}({', '.join(map(self._expression, arguments))})")
        return _UNKNOWN

    def _block(self, body: list[ir.Statement]) -> None:
        for statement in body:
            self._statement(statement)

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
                known[var] = self._named(f"either({known[var]}, {size})") if var in known else size
            case ir.Scope(body) | ir.Parallel(_, _, body):
                self._block(body)
            case ir.If(_, if_true, if_false):
                self._block([*if_true, *if_false])
            case ir.For() | ir.While():
                self._loop(statement)
            case ir.Reserve(pointer, slot, shape):
                self._need(f"room.slot({slot}, {self._bytes(shape, pointer.dtype.itemsize)}")
            case ir.Scratch(size):
                self._need(f"room.scratch({self._dim(size)}")
            case ir.Gemm(m, n, k, a, _, batch, pack):
                sizes = ", ".join(map(self._dim, (m * product([axis[0] for axis in batch]), n, k)))
                self._need(
                    f"reserve_matmul<{spelling.scalar_type(a.data.dtype)}>(room, {sizes}, {pack[0] if pack else -1}"
                )
            case ir.Try("sort_order", [*_, ir.Index(cols)]):
                self._need(f"room.scratch({self._bytes([cols], int64.itemsize)}")
            case ir.Try(int(callee), arguments):
                self._call("call", callee, arguments)
            case ir.ForEachExample(_, _, ir.Try(int(callee), arguments)):
                self._call("examples", callee, arguments)

    def _bytes(self, shape: Iterable[Dim], itemsize: int) -> str:
        """No size of a tensor is negative, whatever its interval allows."""
        sizes = list(shape)
        size = str(product([each for each in sizes if isinstance(each, int)]) * itemsize)
        for each in sizes:
            size = size if isinstance(each, int) else f"multiply(up_to({self._dim(each)}), {size})"
        return self._named(size)

    def _loop(self, loop: ir.For | ir.While) -> None:
        for inner in ir.all_statements(loop.body):
            target = inner.total if isinstance(inner, ir.Reduce) else getattr(inner, "target", None)
            if isinstance(target, ir.Var):
                self._known[target] = _UNKNOWN
        if isinstance(loop, ir.While):
            limit = _UNKNOWN if loop.limit is None else self._expression(loop.limit)
            self._known[loop.index] = self._named(f"up_to({limit})")
        self._block(loop.body)

    def _call(self, kind: str, callee: int, arguments: list[ir.Expr]) -> None:
        if callee in self._calls:
            self._need("room.unbounded(")
            return
        inputs = self._module.drivers[callee].inputs
        given = {each.var: self._expression(value) for each, value in zip(inputs, arguments, strict=False)}
        key = f"{kind} {callee} {list(given.values())}"
        if key not in self._needs:
            body = _Walk(self._module, self._sizes, [*self._calls, callee], given).run()
            self._needs[key] = Record(call=f"room.{kind}", body=body)
