"""Checks that a function is well formed: each value is defined once and before its uses, and types agree."""

from __future__ import annotations

from collections.abc import Iterable

from mscc.ir.dtypes import int64
from mscc.ir.nodes import Block, Function, Value, values_in
from mscc.ir.types import TensorType


class InvalidIR(Exception):
    """Reports a fault in the compiler, never in the user's program."""


def verify(function: Function) -> None:
    for each in function.reachable():
        _verify_block(each.body, set())


def _verify_block(block: Block, visible: set[Value]) -> None:
    defined = _define(block.params, visible)
    for op in block.ops:
        _require_visible([*op.operands, *values_in(tuple(op.attrs.values()))], visible, op)
        for region in op.regions:
            _verify_block(region, visible)
        if any(result.op is not op for result in op.results):
            raise InvalidIR(f"a result of {op} does not point back to it")
        try:
            op.operator.check(op)
        except (TypeError, ValueError) as error:
            raise InvalidIR(f"{op} at {op.location}: {error}") from error
        defined += _define(op.results, visible)
    _require_visible(block.results, visible, "the end of a block")
    visible.difference_update(defined)


def _define(values: list[Value], visible: set[Value]) -> list[Value]:
    for value in values:
        if value in visible:
            raise InvalidIR(f"{value} is defined twice")
        visible.add(value)
    for value in values:
        sizes = list(values_in(value.shape))
        _require_visible(sizes, visible, f"the type of {value}")
        if any(size.type != TensorType(int64) for size in sizes):
            raise InvalidIR(f"the type of {value} has a size that is not an int64 scalar")
    return list(values)


def _require_visible(values: Iterable[Value], visible: set[Value], user: object) -> None:
    for value in values:
        if value not in visible:
            raise InvalidIR(f"{user} reads {value}, which is not defined there")
