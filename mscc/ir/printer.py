"""Prints the IR as text, for people."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from mscc.ir.dims import Polynomial, format_dim
from mscc.ir.nodes import Block, Function, Op, Value


def format_function(function: Function) -> str:
    """Returns the text of the function, followed by that of its callees."""
    return "\n\n".join("\n".join(_Printer().function(each)) for each in function.reachable())


class _Printer:
    def __init__(self) -> None:
        self._names: dict[Value, str] = {}
        self._counts: dict[str, int] = {}

    def function(self, function: Function) -> Iterator[str]:
        yield f"function {function.name}({self._definitions(function.body.params)}) {{"
        yield from self._body(function.body, "  ", "return")
        yield "}"

    def _body(self, block: Block, indent: str, terminator: str) -> Iterator[str]:
        for op in block.ops:
            yield from self._op(op, indent)
        yield f"{indent}{terminator} {', '.join(map(self._name, block.results))}".rstrip()

    def _op(self, op: Op, indent: str) -> Iterator[str]:
        arguments = [*map(self._name, op.operands), *(f"{key}={self._attr(attr)}" for key, attr in op.attrs.items())]
        results = f"{self._definitions(op.results)} = " if op.results else ""
        place = (f"  # {op.location}" if op.location else "") + (f", on the {op.device.value}" if op.device else "")
        yield f"{indent}{results}{op.operator.name}({', '.join(arguments)}){place}"
        for region in op.regions:
            params = f"({self._definitions(region.params)}) " if region.params else ""
            yield f"{indent}{params}{{"
            yield from self._body(region, indent + "  ", "yield")
            yield f"{indent}}}"

    def _name(self, value: Value) -> str:
        if value not in self._names:
            count = self._counts.get(value.name, 0)
            self._counts[value.name] = count + 1
            self._names[value] = f"%{value.name}{f'.{count}' if count else ''}" if value.name else f"%{count}"
        return self._names[value]

    def _definitions(self, values: Iterable[Value]) -> str:
        return ", ".join(f"{self._name(value)}: {value.dtype.short_name}{self._attr(value.shape)}" for value in values)

    def _attr(self, attr: object) -> str:
        if isinstance(attr, Polynomial):
            return format_dim(attr, self._name)
        if type(attr) is tuple:
            return f"[{', '.join(map(self._attr, attr))}]"
        return repr(attr) if isinstance(attr, str) else str(attr)
