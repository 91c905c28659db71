"""Reading and writing chosen elements. A write gives a new tensor; the memory plan makes it in place."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import Attrs, Dim, Op, Shape, TensorType, Value, format_shape
from mscc.ir.dtypes import Array, int64
from mscc.primitives.base import Axes, LinearPrimitive
from mscc.primitives.views import check_window, window


def _gathered_type(x: TensorType, indices: Sequence[TensorType]) -> TensorType:
    if not 0 < len(indices) <= x.rank or any(index != TensorType(int64, indices[0].shape) for index in indices):
        raise TypeError(f"{x} cannot be indexed by {', '.join(map(str, indices))}")
    return x.with_shape((*indices[0].shape, *x.shape[len(indices) :]))


def _with_example_index(indices: Sequence[Value]) -> list[Value]:
    return [p.positions(indices[0].shape, 0), *indices]


class Gather(LinearPrimitive):
    """`x[i, j, ...]` for index tensors of one shape, which are in range (see `wrap_index`)."""

    def infer(self, x: TensorType, *indices: TensorType) -> TensorType:
        return _gathered_type(x, indices)

    def evaluate(self, x: Array, *indices: Array) -> Any:
        return x[indices]

    def differentiable_operands(self, op: Op) -> Sequence[Value]:
        return op.operands[:1]

    def vjp(self, op: Op, cotangent: Value, position: int) -> Value:
        x, *indices = op.operands
        return scatter(p.zeros(x.type), cotangent, *indices, accumulate=True)

    def batch(self, x: Value, *indices: Value) -> Value:
        return self(x, *_with_example_index(indices))

    def batch_some(self, size: Dim, operands: Sequence[Value], mapped: Sequence[bool], attrs: Attrs) -> Value:
        x, *indices = operands
        if not any(mapped[1:]):
            return p.move_axis(self(p.move_axis(x, 0, len(indices)), *indices), indices[0].rank, 0)
        if mapped[0]:
            return super().batch_some(size, operands, mapped, attrs)
        pairs = zip(indices, mapped[1:], strict=True)
        return self(x, *(index if has_axis else p.repeat_leading(index, size) for index, has_axis in pairs))


class Scatter(LinearPrimitive):
    """`x` with `updates` stored at, or added to, the places that `gather` would read. The last store wins."""

    def infer(self, x: TensorType, updates: TensorType, *indices: TensorType, accumulate: bool) -> TensorType:
        if updates != _gathered_type(x, indices):
            raise ValueError(f"the updates should be {_gathered_type(x, indices)}, not {updates}")
        return x

    def evaluate(self, x: Array, updates: Array, *indices: Array, accumulate: bool) -> Array:
        result = x.copy()
        if accumulate:
            np.add.at(result, indices, updates)
        else:
            result[indices] = updates
        return result

    def differentiable_operands(self, op: Op) -> Sequence[Value]:
        return op.operands[:2]

    def vjp(self, op: Op, cotangent: Value, position: int) -> Value:
        x, updates, *indices = op.operands
        if op.attrs["accumulate"]:
            return cotangent if position == 0 else gather(cotangent, *indices)
        if position == 0:
            return self(cotangent, p.zeros(updates.type), *indices, accumulate=False)
        read = gather(cotangent, *indices)
        if indices[0].type.size == 1:
            return read
        # Of several updates to one place, only the last reaches the result.
        order = p.reshape(p.iota(size=indices[0].type.size, dtype=int64), shape=indices[0].shape)
        last = self(p.zeros(TensorType(int64, x.shape[: len(indices)])), order, *indices, accumulate=False)
        won = p.equal(gather(last, *indices), order)
        won = p.repeat_along(won, read.shape, tuple(range(won.rank, read.rank)))
        return p.select(won, read, p.zeros(read.type))

    def batch(self, x: Value, updates: Value, *indices: Value, accumulate: bool) -> Value:
        return self(x, updates, *_with_example_index(indices), accumulate=accumulate)

    def batch_some(self, size: Dim, operands: Sequence[Value], mapped: Sequence[bool], attrs: Attrs) -> Value:
        if any(mapped[2:]):
            return super().batch_some(size, operands, mapped, attrs)
        x, updates = (
            v if has_axis else p.repeat_leading(v, size) for v, has_axis in zip(operands[:2], mapped, strict=False)
        )
        indices = operands[2:]
        result = self(p.move_axis(x, 0, len(indices)), p.move_axis(updates, 0, indices[0].rank), *indices, **attrs)
        return p.move_axis(result, len(indices), 0)


class WriteSlice(LinearPrimitive):
    """`x` with `update` stored in, or added to, the window that `slice` would read."""

    def infer(self, x: TensorType, update: TensorType, *, starts: Shape, steps: Axes, accumulate: bool) -> TensorType:
        if update.dtype is not x.dtype:
            raise TypeError(f"cannot write {update} into {x}")
        check_window(x.shape, starts, update.shape, steps)
        return x

    def evaluate(self, x: Array, update: Array, *, starts: Axes, steps: Axes, accumulate: bool) -> Array:
        result, where = x.copy(), window(starts, update.shape, steps)
        result[where] = result[where] + update if accumulate else update
        return result

    def simplify(self, x: Value, update: Value, *, starts: Shape, steps: Axes, accumulate: bool) -> Value | None:
        if update.shape == x.shape and all(step == 1 for step in steps):
            return p.add(x, update) if accumulate else update
        return x if update.type.size == 0 else None

    def vjp(self, op: Op, cotangent: Value, position: int) -> Value:
        update = op.operands[1].type
        if position == 1:
            return p.strided_slice(cotangent, starts=op.attrs["starts"], sizes=update.shape, steps=op.attrs["steps"])
        return cotangent if op.attrs["accumulate"] else self(cotangent, p.zeros(update), **op.attrs)

    def batch(self, x: Value, update: Value, *, starts: Shape, steps: Axes, accumulate: bool) -> Value:
        return self(x, update, starts=(0, *starts), steps=(1, *steps), accumulate=accumulate)


class Concat(LinearPrimitive):
    def infer(self, *parts: TensorType, axis: int) -> TensorType:
        def resized(part: TensorType, size: Dim) -> TensorType:
            return part.with_shape((*part.shape[:axis], size, *part.shape[axis + 1 :]))

        total: Dim = 0
        for part in parts:
            if part.rank <= axis or resized(part, 0) != resized(parts[0], 0):
                shapes = f"{format_shape(parts[0].shape)} and {format_shape(part.shape)}"
                raise ValueError(f"cannot join shapes {shapes} along axis {axis}")
            total = total + part.shape[axis]
        return resized(parts[0], total)

    def evaluate(self, *parts: Array, axis: int) -> Array:
        return np.concatenate(parts, axis)

    def simplify(self, *parts: Value, axis: int) -> Value | None:
        return parts[0] if len(parts) == 1 else None

    def vjp(self, op: Op, cotangent: Value, position: int) -> Value:
        axis = op.attrs["axis"]
        start = sum(part.shape[axis] for part in op.operands[:position])
        return p.slice_axis(cotangent, axis, start, op.operands[position].shape[axis])

    def batch(self, *parts: Value, axis: int) -> Value:
        return self(*parts, axis=axis + 1)


gather = Gather("gather")
scatter = Scatter("scatter")
write_slice = WriteSlice("write_slice")
concat = Concat("concat")


def accumulate(total: Value | None, part: Value) -> Value:
    """`total + part`. A part that is zero outside a few elements costs only those elements."""
    if total is None:
        return part
    op = part.made_by(scatter) or part.made_by(write_slice)
    if op is not None and op.attrs["accumulate"] and p.uniform_value(op.operands[0]) == 0:
        write = scatter if op.operator is scatter else write_slice
        return write(total, *op.operands[1:], **op.attrs)
    return p.add(total, part)
