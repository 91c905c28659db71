"""Defines the primitives that read and write chosen elements. A write gives a new tensor, which may reuse storage."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from mscc import primitives as p
from mscc.ir import Attrs, Dim, Op, Shape, TensorType, Value, format_shape
from mscc.ir.dtypes import Array, int64
from mscc.primitives.base import Axes, LinearPrimitive
from mscc.primitives.index_maps import IndexMap
from mscc.primitives.views import check_window, inverse_permutation, window, windowed_axes

T = TypeVar("T")


def gathered_axes(per_axis: Sequence[T], per_index_axis: Sequence[T], axes: Axes) -> tuple[T, ...]:
    """Arranges sizes or strides as a gather's result has them: the indices' axes replace `axes`, at the first."""
    rest = (item for axis, item in enumerate(per_axis) if axis > axes[0] and axis not in axes)
    return (*per_axis[: axes[0]], *per_index_axis, *rest)


def index_axes_first(rank: int, index_rank: int, axes: Axes) -> Axes:
    """Returns the permutation that moves the indices' axes to the front of a gather's result of this rank."""
    start, end = axes[0], axes[0] + index_rank
    return (*range(start, end), *range(start), *range(end, rank))


def along_axis(index: Value, axis: int) -> list[Value]:
    """Returns an index for every axis: `index` for this one, and each element's own position for the others."""
    return [index if each == axis else p.positions(index.shape, each) for each in range(index.rank)]


def _indexed_axes_first(x: Array, axes: Axes) -> Array:
    return x.transpose((*axes, *(axis for axis in range(x.ndim) if axis not in axes)))


def _gathered_type(x: TensorType, indices: Sequence[TensorType], axes: Axes) -> TensorType:
    are_axes = len(axes) == len(indices) > 0 and list(axes) == [axis for axis in range(x.rank) if axis in axes]
    if not are_axes or any(index != TensorType(int64, indices[0].shape) for index in indices):
        raise TypeError(f"axes {axes} of {x} cannot be indexed by {', '.join(map(str, indices))}")
    return x.with_shape(gathered_axes(x.shape, indices[0].shape, axes))


def _shifted(axes: Axes) -> Axes:
    return tuple(axis + 1 for axis in axes)


def _batch_order(rank: int, index_rank: int, axes: Axes) -> Axes:
    """Returns the permutation from a batch of gathers' results to the one gather that also indexes the batch axis."""
    return (0, *_shifted(index_axes_first(rank - 1, index_rank - 1, axes)))


class Gather(LinearPrimitive):
    """Reads `x` at index tensors of one shape, one for each of the ascending `axes`. The default is the leading axes.

    The indices are in range (see `wrap_index`), and their axes stand in the result where the first of `axes` stood.
    Indices of rank 0 compile to a slice. They are operands, and not a slice's starts, so that `vmap` can batch them.
    """

    trusts_indices = True

    def __call__(self, *operands: Value, **attrs: Any) -> Value:
        return super().__call__(*operands, **{"axes": tuple(range(len(operands) - 1)), **attrs})

    def infer(self, x: TensorType, *indices: TensorType, axes: Axes) -> TensorType:
        return _gathered_type(x, indices, axes)

    def evaluate(self, x: Array, *indices: Array, axes: Axes) -> Any:
        rows = _indexed_axes_first(x, axes)[indices]
        return rows.transpose(inverse_permutation(index_axes_first(rows.ndim, indices[0].ndim, axes)))

    def simplify(self, x: Value, *indices: Value, axes: Axes) -> Value | None:
        store = x.made_by(scatter)
        if store and store.attrs == {"axes": axes, "accumulate": False} and store.operands[2:] == indices:
            return store.operands[1] if indices[0].type.size == 1 else None
        return None

    def index_map(self, x: TensorType, *indices: TensorType, axes: Axes) -> IndexMap:
        table, own = tuple(range(x.rank)), tuple(range(x.rank, x.rank + indices[0].rank))
        return IndexMap((table, *(own for _ in indices)), gathered_axes(table, own, axes))

    def differentiable_operands(self, op: Op) -> Sequence[Value]:
        return op.operands[:1]

    def vjp(self, op: Op, cotangent: Value, position: int) -> Value:
        x, *indices = op.operands
        return scatter(p.zeros(x.type), cotangent, *indices, axes=op.attrs["axes"], accumulate=True)

    def batch(self, x: Value, *indices: Value, axes: Axes) -> Value:
        rows = self(x, p.positions(indices[0].shape, 0), *indices, axes=(0, *_shifted(axes)))
        return p.permute(rows, axes=inverse_permutation(_batch_order(rows.rank, indices[0].rank, axes)))

    def batch_some(self, size: Dim, operands: Sequence[Value], mapped: Sequence[bool], attrs: Attrs) -> Value:
        (x, *indices), axes = operands, attrs["axes"]
        if not any(mapped[1:]):
            return self(x, *indices, axes=_shifted(axes))
        if mapped[0]:
            return super().batch_some(size, operands, mapped, attrs)
        pairs = zip(indices, mapped[1:], strict=True)
        rows = self(x, *(index if has_axis else p.repeat_leading(index, size) for index, has_axis in pairs), axes=axes)
        return p.move_axis(rows, axes[0], 0)


class Scatter(LinearPrimitive):
    """Gives `x` with `updates` stored at, or added to, the elements that `gather` would read. The last store wins."""

    updates_in_place = trusts_indices = True

    def __call__(self, *operands: Value, **attrs: Any) -> Value:
        return super().__call__(*operands, **{"axes": tuple(range(len(operands) - 2)), **attrs})

    def infer(
        self, x: TensorType, updates: TensorType, *indices: TensorType, axes: Axes, accumulate: bool
    ) -> TensorType:
        if updates != (expected := _gathered_type(x, indices, axes)):
            raise ValueError(f"the updates should be {expected}, not {updates}")
        return x

    def evaluate(self, x: Array, *operands: Array, **attrs: Any) -> Array:
        return self.update(x.copy(), *operands, **attrs)

    def update(self, result: Array, updates: Array, *indices: Array, axes: Axes, accumulate: bool) -> Array:
        """Evaluates in place."""
        rows = updates.transpose(index_axes_first(updates.ndim, indices[0].ndim, axes))
        if accumulate and not indices[0].ndim:
            _indexed_axes_first(result, axes)[indices] += rows
        elif accumulate:
            np.add.at(_indexed_axes_first(result, axes), indices, rows)
        else:
            _indexed_axes_first(result, axes)[indices] = rows
        return result

    def differentiable_operands(self, op: Op) -> Sequence[Value]:
        return op.operands[:2]

    def vjp(self, op: Op, cotangent: Value, position: int) -> Value:
        (x, updates, *indices), axes = op.operands, op.attrs["axes"]
        if position == 0:
            return cotangent if op.attrs["accumulate"] else self(cotangent, p.zeros(updates.type), *indices, **op.attrs)
        read = gather(cotangent, *indices, axes=axes)
        if op.attrs["accumulate"] or indices[0].type.size == 1:
            return read
        # Of several updates to one element, only the last reaches the result.
        order = p.reshape(p.iota(size=indices[0].type.size, dtype=int64), shape=indices[0].shape)
        table = p.zeros(TensorType(int64, tuple(x.shape[axis] for axis in axes)))
        won = p.equal(gather(self(table, order, *indices, accumulate=False), *indices), order)
        won = p.repeat_along(won, read.shape, index_axes_first(read.rank, won.rank, axes)[won.rank :])
        return p.select(won, read, p.zeros(read.type))

    def batch(self, x: Value, updates: Value, *indices: Value, axes: Axes, accumulate: bool) -> Value:
        rows = p.permute(updates, axes=_batch_order(updates.rank, indices[0].rank, axes))
        examples = p.positions(indices[0].shape, 0)
        return self(x, rows, examples, *indices, axes=(0, *_shifted(axes)), accumulate=accumulate)

    def batch_some(self, size: Dim, operands: Sequence[Value], mapped: Sequence[bool], attrs: Attrs) -> Value:
        if any(mapped[2:]):
            return super().batch_some(size, operands, mapped, attrs)
        x, updates = (
            v if has_axis else p.repeat_leading(v, size) for v, has_axis in zip(operands[:2], mapped, strict=False)
        )
        return self(x, updates, *operands[2:], axes=_shifted(attrs["axes"]), accumulate=attrs["accumulate"])


class WriteSlice(LinearPrimitive):
    """Gives `x` with `update` stored in, or added to, the window that `slice` would read."""

    takes_any_layout = updates_in_place = True

    def infer(self, x: TensorType, update: TensorType, *, starts: Shape, steps: Axes, accumulate: bool) -> TensorType:
        if update.dtype is not x.dtype:
            raise TypeError(f"cannot write {update} into {x}")
        check_window(x.shape, starts, update.shape, steps)
        return x

    def evaluate(self, x: Array, update: Array, **attrs: Any) -> Array:
        return self.update(x.copy(), update, **attrs)

    def update(self, result: Array, update: Array, *, starts: Axes, steps: Axes, accumulate: bool) -> Array:
        """Evaluates in place."""
        where = window(starts, update.shape, steps)
        result[where] = result[where] + update if accumulate else update
        return result

    def simplify(self, x: Value, update: Value, *, starts: Shape, steps: Axes, accumulate: bool) -> Value | None:
        if update.shape == x.shape and all(step == 1 for step in steps):
            return p.add(x, update) if accumulate else update
        return x if update.type.size == 0 else None

    def index_map(self, x: TensorType, update: TensorType, *, starts: Shape, steps: Axes, accumulate: bool) -> IndexMap:
        return IndexMap.aligned(x.rank, 2, windowed_axes(x.shape, starts, update.shape, steps))

    def vjp(self, op: Op, cotangent: Value, position: int) -> Value:
        update = op.operands[1].type
        if position == 1:
            return p.strided_slice(cotangent, starts=op.attrs["starts"], sizes=update.shape, steps=op.attrs["steps"])
        return cotangent if op.attrs["accumulate"] else self(cotangent, p.zeros(update), **op.attrs)

    def batch(self, x: Value, update: Value, *, starts: Shape, steps: Axes, accumulate: bool) -> Value:
        return self(x, update, starts=(0, *starts), steps=(1, *steps), accumulate=accumulate)


class Concat(LinearPrimitive):
    takes_any_layout = is_total = True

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

    def index_map(self, *parts: TensorType, axis: int) -> IndexMap:
        return IndexMap.aligned(parts[0].rank, len(parts), (axis,))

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
    """Returns `total + part`. A part that is zero outside a few elements costs only those elements."""
    if total is None:
        return part
    op = part.made_by(scatter) or part.made_by(write_slice)
    if op is not None and op.attrs["accumulate"] and p.uniform_value(op.operands[0]) == 0:
        write = scatter if op.operator is scatter else write_slice
        return write(total, *op.operands[1:], **op.attrs)
    return p.add(total, part)
