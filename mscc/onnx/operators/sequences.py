"""Sequences of tensors, and optional values. A sequence is a tuple, unless its length is known only at run time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from mscc import ops
from mscc import primitives as p
from mscc.ir.dtypes import int64
from mscc.onnx.operators.layout import pieces
from mscc.onnx.table import Subgraph, dims, ints, rule
from mscc.ops.arrays.layout import dims_of, reshaped
from mscc.ops.operands import count, read
from mscc.tensors.shapes import as_axis
from mscc.tensors.tensor import Tensor, wrap


@dataclass(frozen=True)
class Stacked:
    """Holds a sequence of run-time length, whose tensors all have one shape, along a leading axis."""

    rows: Tensor


Sequence = tuple[Tensor, ...] | Stacked

rule("SequenceEmpty", ignores="dtype")(lambda: ())
rule("SequenceConstruct")(lambda *items: items)
rule("Optional", ignores="type")(lambda x=None: [x])
rule("OptionalHasElement")(lambda x=None: Tensor(x is not None))


@rule("OptionalGetElement")
def _optional_element(x: Any) -> Any:
    if x is None:
        raise ValueError("this optional value is empty")
    return x


def rows_of(sequence: Sequence) -> Tensor:
    return sequence.rows if isinstance(sequence, Stacked) else ops.stack(sequence)


def _as_tuple(sequence: Sequence) -> tuple[Tensor, ...]:
    if isinstance(sequence, Stacked):
        ints(dims_of(sequence.rows)[:1], "the length of this sequence")
        return tuple(sequence.rows)
    return sequence


@rule("SequenceLength")
def _length(sequence: Sequence) -> Tensor:
    return count(dims_of(sequence.rows)[0] if isinstance(sequence, Stacked) else len(sequence), int64)


@rule("SequenceAt")
def _item(sequence: Sequence, position: Tensor) -> Tensor:
    (at,) = dims(position)
    return sequence[at] if isinstance(sequence, tuple) and isinstance(at, int) else rows_of(sequence)[count(at, int64)]


@rule("SequenceInsert")
def _insert(sequence: Sequence, item: Tensor, position: Tensor | None = None) -> Sequence:
    if isinstance(sequence, Stacked) and position is None:
        return Stacked(ops.cat([sequence.rows, item[None]]))
    items = _as_tuple(sequence)
    (at,) = ints(position, "the position") or [len(items)]
    if abs(at) > len(items):
        raise IndexError(f"a sequence of {len(items)} has no position {at}")
    return (*items[:at], item, *items[at:])


@rule("SequenceErase")
def _erase(sequence: Sequence, position: Tensor | None = None) -> Sequence:
    items = list(_as_tuple(sequence))
    items.pop(*ints(position, "the position"))
    return tuple(items)


@rule("SequenceMap")
def _map(first: Sequence, *others: Any, body: Subgraph) -> list[Sequence]:
    items = _as_tuple(first)
    columns = [(each,) * len(items) if isinstance(each, Tensor) else _as_tuple(each) for each in others]
    results = [body.run(*operands) for operands in zip(items, *columns, strict=True)]
    return [tuple(result[at] for result in results) for at in range(len(body.graph.outputs))]


@rule("SplitToSequence")
def _split(x: Tensor, split: Tensor | None = None, *, axis: int, keepdims: int) -> Sequence:
    along = as_axis(axis, x.ndim)
    size = dims_of(x)[along]
    if split is None:
        rows = ops.moveaxis(x, along, 0)
        rows = ops.expand_dims(rows, along + 1) if keepdims else rows
        return tuple(rows) if isinstance(size, int) else Stacked(rows)
    if split.ndim:
        return tuple(pieces(x, along, dims(split)))
    each, whole = ints([*dims(split), size], "the number of pieces")
    return tuple(pieces(x, along, [min(each, whole - start) for start in range(0, whole, each)]))


@rule("ConcatFromSequence")
def _concat(sequence: Sequence, *, axis: int, new_axis: int) -> Tensor:
    if not isinstance(sequence, Stacked):
        return ops.stack(sequence, axis) if new_axis else ops.cat(sequence, axis)
    along = as_axis(axis, sequence.rows.ndim if new_axis else sequence.rows.ndim - 1)
    moved = wrap(p.move_axis(read(sequence.rows), 0, along))
    own = dims_of(moved)
    return moved if new_axis else reshaped(moved, (*own[:along], own[along] * own[along + 1], *own[along + 2 :]))
