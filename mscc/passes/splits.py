"""The ways in which one operation can be done in equal parts, each on a chunk of one axis."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from mscc import primitives as p
from mscc.ir import Attrs, Op, product


@dataclass(frozen=True)
class Split:
    # The axis that is cut in each operand; None where every part needs the whole of it.
    operands: tuple[int | None, ...]
    # That of the result; None if the result is the sum of the parts'.
    result: int | None


def splits_of(op: Op, parts: int) -> list[Split]:
    """For an operation on tensors of fixed sizes."""

    def divides(split: Split) -> bool:
        pairs = zip((*op.operands, op.result), (*split.operands, split.result), strict=True)
        return all(axis is None or x.shape[axis] % parts == 0 for x, axis in pairs)  # type: ignore[operator]

    if not isinstance(op.operator, p.Primitive) or not all(x.type.is_static for x in (*op.operands, op.result)):
        return []
    return list(filter(divides, _splits(op))) if op.result.type.size != 0 else []


def _splits(op: Op) -> Iterator[Split]:
    operator, attrs, shape = op.operator, op.attrs, op.result.shape
    source, count, axes = op.operands[0].shape if op.operands else (), len(op.operands), range(len(shape))
    if isinstance(operator, p.Elementwise):
        yield from (Split((axis,) * count, axis) for axis in axes)
    elif operator is p.broadcast:
        yield from (Split((None if source[axis] == 1 else axis,), axis) for axis in axes)
    elif operator is p.permute:
        yield from (Split((attrs["axes"][axis],), axis) for axis in axes)
    elif operator is p.reshape:
        # Chunks are the same elements where equally many lie outside the two axes.
        outside = {product(source[:axis]): axis for axis in range(len(source))}
        pairs = ((outside.get(product(shape[:axis])), axis) for axis in axes if shape[axis] != 1)
        yield from (Split((own,), axis) for own, axis in pairs if own is not None)
    elif operator in (p.strided_slice, p.write_slice):
        window = op.operands[1].shape if operator is p.write_slice else shape
        is_whole = [
            (a, step, size) == (0, 1, n)
            for a, step, size, n in zip(attrs["starts"], attrs["steps"], window, source, strict=True)
        ]
        yield from (Split((axis,) * count, axis) for axis in axes if is_whole[axis])
    elif operator is p.slide:
        others = (axis for axis in range(len(source)) if axis != attrs["axis"])
        yield from (Split((axis,), axis + (axis > attrs["axis"])) for axis in others)
    elif operator is p.concat:
        yield from (Split((axis,) * count, axis) for axis in axes if axis != attrs["axis"])
    elif isinstance(operator, p.Reduction):
        kept = [axis for axis in range(len(source)) if axis not in attrs["axes"]]
        yield from (Split((own,), axis) for axis, own in enumerate(kept))
        if operator is p.reduce_sum:
            yield from (Split((axis,), None) for axis in attrs["axes"])
    elif operator is p.matmul:
        *batch, rows, cols = axes
        yield from (Split((axis, axis), axis) for axis in batch)
        yield from (Split((rows, None), rows), Split((None, cols), cols), Split((cols, rows), None))
    elif operator is p.gather:
        first, lead, indices = attrs["axes"][0], op.operands[1].rank, count - 1
        yield from (Split((None, *(axis,) * indices), first + axis) for axis in range(lead))
        owns = p.gathered_axes(range(len(source)), (None,) * lead, attrs["axes"])
        yield from (Split((own, *(None,) * indices), axis) for axis, own in enumerate(owns) if own is not None)
    elif operator in (p.running_sum, p.sort_order):
        yield from (Split((axis,), axis) for axis in axes[:-1])


def attrs_for_part(op: Op, attrs: Attrs, axis: int | None, parts: int) -> Attrs:
    """The attributes that name the result's shape shrink with it."""
    return {
        key: (*attr[:axis], attr[axis] // parts, *attr[axis + 1 :])
        if key in ("shape", "sizes") and axis is not None
        else attr
        for key, attr in attrs.items()
    }
