"""Finds which values need a check, and which of their elements."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import TypeAlias

from mscc import primitives as p
from mscc.ir import Block, Op, Value
from mscc.ir.dtypes import float32, float64
from mscc.ir.scopes import Derivative, Examples, LossScale, Scope, scopes_of
from mscc.transforms.dataflow import flows, flows_across, reach

# Each step is a `select`, and the position of its operand. An element counts if every step takes that operand.
Path: TypeAlias = tuple[tuple[Op, int], ...]
# A value with more paths is checked whole, and no path is longer.
_MAX_PATHS = 4
_MOVING: tuple[p.Primitive, ...] = (p.constant, p.iota, p.select, p.gather, p.concat, p.overwrite)
_MOVING += (p.real_part, p.imaginary_part, p.make_complex, p.as_real, p.as_complex)
_BOUNDED = frozenset(
    (
        *(p.maximum, p.minimum, p.reduce_max, p.reduce_min, p.relu, p.absolute, p.negative, p.sign),
        *(p.floor, p.ceil, p.trunc, p.round_even, p.tanh, p.sigmoid, p.erf, p.atan),
    )
)


class Risk(IntEnum):
    """Says what a primitive can do to its operands' elements."""

    # It only moves or chooses them.
    NONE = 0
    # It computes with them, but gives a NaN or an infinity only for one.
    PASSES_ON = 1
    MAKES = 2


def risk_of(op: Op) -> Risk:
    operator = op.operator
    if not isinstance(operator, p.Primitive) or not op.result.dtype.is_inexact:
        return Risk.NONE
    if operator in (p.scatter, p.write_slice):
        return Risk.MAKES if op.attrs["accumulate"] else Risk.NONE
    if operator in _MOVING or isinstance(operator, p.View | p.Identity):
        return Risk.NONE
    if operator is p.cast:
        old, new = op.operands[0].dtype.real, op.result.dtype.real
        return Risk.NONE if old is new or new is float64 or (new is float32 and old is not float64) else Risk.MAKES
    return Risk.PASSES_ON if operator in _BOUNDED else Risk.MAKES


def operation_of(op: Op) -> Scope | None:
    """Returns the scope that the primitives of one operation, and of its derivatives, have in common."""
    scope = op.location.scope if op.location else None
    while isinstance(scope, Derivative | Examples):
        scope = scope.outer
    return scope


def derivatives_of(op: Op) -> list[Derivative]:
    return [scope for scope in scopes_of(op.location) if isinstance(scope, Derivative)]


def leaving_values(block: Block, holder: Op | None) -> dict[Value, list[Path]]:
    """Maps each float that leaves its operation to the paths on which it is used. If all of it counts, to none.

    `holder` is the branch or loop whose region the block is.
    """
    readers: dict[Value, list[Op]] = defaultdict(list)
    for op in block.ops:
        for value in dict.fromkeys(op.uses()):
            readers[value].append(op)
    results, orders = set(block.results), {op: len(derivatives_of(op)) for op in block.ops}
    paths: dict[Value, list[Path] | None] = {}
    leaving = {}
    for op in reversed(block.ops):
        own = operation_of(op)
        for value in (result for result in op.results if result.dtype.is_inexact):
            # A derivative that reads the value has checks of its own.
            users = [reader for reader in readers[value] if orders[reader] <= orders[op]] or readers[value]
            paths[value] = None if value in results else _paths_through(value, users, paths)
            leaves_block = value in results and (holder is None or operation_of(holder) is not own)
            if leaves_block or any(operation_of(reader) is not own for reader in readers[value]):
                leaving[value] = paths[value] or []
    return leaving


def _paths_through(value: Value, readers: Sequence[Op], known: dict[Value, list[Path] | None]) -> list[Path] | None:
    """Returns None if a reader needs all of the value. A comparison, as in `where(isnan(x), 0, x)`, needs none."""
    paths: list[Path] = []
    for reader in readers:
        if not isinstance(reader.operator, p.Elementwise):
            return None
        if reader.operator is p.select:
            taken = [position for position in (1, 2) if reader.operands[position] is value]
            paths += (((reader, at), *rest)[:_MAX_PATHS] for at in taken for rest in known.get(reader.result) or [()])
        elif not reader.result.dtype.is_bool:
            if (onward := known.get(reader.result)) is None:
                return None
            paths += onward
    paths = list(dict.fromkeys(paths))
    return paths if len(paths) <= _MAX_PATHS else None


def scaled_values(body: Block, trainable: Iterable[Value]) -> set[Value]:
    """Returns the floats that depend on a loss scale, short of what is assigned to a trainable weight."""
    ops = list(body.walk())
    scales = [x for op in ops if op.location and isinstance(op.location.scope, LossScale) for x in op.results]
    if not scales:
        return set()
    renamings = [(op.operands[:1], op.results) for op in ops if op.operator in (p.overwrite, p.identity)]
    weights = reach(trainable, [*renamings, *(flow for op in ops if op.regions for flow in flows_across(op))])
    edges = ((old, [x for x in new if x.dtype.is_inexact and x not in weights]) for old, new in flows(body.ops))
    return reach(scales, edges)
