"""Defines the primitives that only rearrange elements. In generated code they are index arithmetic, not copies."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import Dim, Op, Shape, TensorType, Value, format_shape, product
from mscc.ir.dtypes import Array
from mscc.primitives.base import Axes, Derivatives, LinearPrimitive
from mscc.primitives.index_maps import IndexMap
from mscc.primitives.strides import Strided, reshape_strides


class View(LinearPrimitive):
    def restride(self, *layout: Any, **attrs: Any) -> Strided | None:
        """Returns the result's layout, given the operand's, or None if strides cannot express it."""
        raise NotImplementedError


class Reshape(View):
    """Changes the shape. Symbolic sizes are taken on trust: whoever emits this has checked that they agree."""

    def infer(self, x: TensorType, *, shape: Shape) -> TensorType:
        before, after = x.size, product(shape)
        if isinstance(before, int) and isinstance(after, int) and before != after:
            raise ValueError(f"cannot reshape {format_shape(x.shape)} to {format_shape(shape)}")
        return x.with_shape(shape)

    def evaluate(self, x: Array, *, shape: tuple[int, ...]) -> Array:
        return x.reshape(shape)

    def simplify(self, x: Value, *, shape: Shape) -> Value | None:
        if x.shape == shape:
            return x
        if inner := x.made_by(self):
            return self(inner.operands[0], shape=shape)
        if inner := x.made_by(broadcast):
            # Keeping the broadcast outermost lets the operations that follow run before it.
            source = inner.operands[0]
            strides = reshape_strides(Strided.dense(source.shape).broadcast(x.shape), shape)
            if strides is not None and product(x.shape) != 0:
                kept = tuple(1 if stride == 0 else dim for dim, stride in zip(shape, strides, strict=True))
                if product(kept) == source.type.size:
                    return broadcast(self(source, shape=kept), shape=shape)
        return None

    def index_map(self, x: TensorType, *, shape: Shape) -> IndexMap:
        """Two axes correspond where equally many elements lie outside them."""
        source = {product(x.shape[:axis]): axis for axis in range(x.rank) if x.shape[axis] != 1}
        fresh = range(x.rank, x.rank + len(shape))
        labels = tuple(
            label if shape[axis] == 1 else source.get(product(shape[:axis]), label) for axis, label in enumerate(fresh)
        )
        return IndexMap((tuple(range(x.rank)),), labels, whole=tuple(fresh))

    def transpose(self, cotangent: Value, x: TensorType, *, shape: Shape) -> Value:
        return self(cotangent, shape=x.shape)

    def batch(self, x: Value, *, shape: Shape) -> Value:
        return self(x, shape=(x.shape[0], *shape))

    def restride(self, x: Strided, *, shape: Shape) -> Strided | None:
        strides = reshape_strides(x, shape)
        return None if strides is None else Strided(shape, strides, x.offset)


class Permute(View):
    """Reorders axes: result axis `i` is operand axis `axes[i]`."""

    def infer(self, x: TensorType, *, axes: Axes) -> TensorType:
        if sorted(axes) != list(range(x.rank)):
            raise ValueError(f"{axes} is not an order of the axes of {x}")
        return x.with_shape(x.shape[axis] for axis in axes)

    def evaluate(self, x: Array, *, axes: Axes) -> Array:
        return x.transpose(axes)

    def simplify(self, x: Value, *, axes: Axes) -> Value | None:
        shape = tuple(x.shape[axis] for axis in axes)
        moved = [axis for axis in axes if x.shape[axis] != 1]
        if moved == sorted(moved):
            return reshape(x, shape=shape)
        if inner := x.made_by(self):
            return self(inner.operands[0], axes=tuple(inner.attrs["axes"][axis] for axis in axes))
        if inner := x.made_by(broadcast):
            return broadcast(self(inner.operands[0], axes=axes), shape=shape)
        return None

    def index_map(self, x: TensorType, *, axes: Axes) -> IndexMap:
        return IndexMap((tuple(range(x.rank)),), axes)

    def transpose(self, cotangent: Value, x: TensorType, *, axes: Axes) -> Value:
        return self(cotangent, axes=inverse_permutation(axes))

    def batch(self, x: Value, *, axes: Axes) -> Value:
        return self(x, axes=(0, *(axis + 1 for axis in axes)))

    def restride(self, x: Strided, *, axes: Axes) -> Strided:
        return Strided(tuple(x.shape[axis] for axis in axes), tuple(x.strides[axis] for axis in axes), x.offset)


class Broadcast(View):
    """Repeats axes of size 1. The rank stays."""

    folds = False

    def infer(self, x: TensorType, *, shape: Shape) -> TensorType:
        if x.rank != len(shape) or any(old not in (1, new) for old, new in zip(x.shape, shape, strict=True)):
            raise ValueError(f"cannot broadcast {format_shape(x.shape)} to {format_shape(shape)}")
        return x.with_shape(shape)

    def evaluate(self, x: Array, *, shape: tuple[int, ...]) -> Array:
        return np.broadcast_to(x, shape)

    def simplify(self, x: Value, *, shape: Shape) -> Value | None:
        if x.shape == shape:
            return x
        inner = x.made_by(self)
        return self(inner.operands[0], shape=shape) if inner else None

    def index_map(self, x: TensorType, *, shape: Shape) -> IndexMap:
        own = tuple(x.rank + axis if size == 1 else axis for axis, size in enumerate(x.shape))
        return IndexMap((own,), tuple(range(x.rank)))

    def transpose(self, cotangent: Value, x: TensorType, *, shape: Shape) -> Value:
        repeated = tuple(axis for axis in range(x.rank) if x.shape[axis] != shape[axis])
        return reshape(p.reduce_sum(cotangent, axes=repeated), shape=x.shape)

    def batch(self, x: Value, *, shape: Shape) -> Value:
        return self(x, shape=(x.shape[0], *shape))

    def restride(self, x: Strided, *, shape: Shape) -> Strided:
        return x.broadcast(shape)


class Slice(View):
    """Takes `sizes` elements from `starts`, `steps` apart, along each axis. Whoever emits this keeps it in bounds."""

    takes_any_layout = True

    def infer(self, x: TensorType, *, starts: Shape, sizes: Shape, steps: Axes) -> TensorType:
        check_window(x.shape, starts, sizes, steps)
        return x.with_shape(sizes)

    def evaluate(self, x: Array, *, starts: Axes, sizes: Axes, steps: Axes) -> Any:
        return x[window(starts, sizes, steps)]

    def simplify(self, x: Value, *, starts: Shape, sizes: Shape, steps: Axes) -> Value | None:
        if sizes == x.shape and all(step == 1 for step in steps):
            return x
        store = x.made_by(p.write_slice)
        if store and store.attrs == {"starts": starts, "steps": steps, "accumulate": False}:
            if store.operands[1].shape == sizes:
                return store.operands[1]
        number = p.uniform_value(x)
        return None if number is None else p.full(x.type.with_shape(sizes), number)

    def index_map(self, x: TensorType, *, starts: Shape, sizes: Shape, steps: Axes) -> IndexMap:
        return IndexMap.aligned(x.rank, 1, windowed_axes(x.shape, starts, sizes, steps))

    def transpose(self, cotangent: Value, x: TensorType, *, starts: Shape, sizes: Shape, steps: Axes) -> Value:
        return p.write_slice(p.zeros(x), cotangent, starts=starts, steps=steps, accumulate=True)

    def batch(self, x: Value, *, starts: Shape, sizes: Shape, steps: Axes) -> Value:
        return self(x, starts=(0, *starts), sizes=(x.shape[0], *sizes), steps=(1, *steps))

    def restride(self, x: Strided, *, starts: Shape, sizes: Shape, steps: Axes) -> Strided:
        return x.window(starts, sizes, steps)


class JacobianMarker(View):
    """Passes a tensor through, at the unit vectors that seed a Jacobian or at the result.

    Between the two, a zero that is known at compile time is an absent term, and scalar replacement may drop it.
    """

    folds = False

    def infer(self, x: TensorType) -> TensorType:
        return x

    def evaluate(self, x: Array) -> Array:
        return x

    def index_map(self, x: TensorType) -> IndexMap:
        return IndexMap.aligned(x.rank, 1)

    def transpose(self, cotangent: Value, x: TensorType) -> Value:
        return cotangent

    def jvp(self, op: Op, tangents: Derivatives) -> Value | None:
        return tangents[0]  # It may be part of an outer Jacobian, which does not end here.

    def batch(self, x: Value) -> Value:
        return self(x)

    def restride(self, x: Strided) -> Strided:
        return x


reshape = Reshape("reshape")
permute = Permute("permute")
broadcast = Broadcast("broadcast")
strided_slice = Slice("slice")
jacobian_seed = JacobianMarker("jacobian_seed")
jacobian_end = JacobianMarker("jacobian_end")


def check_window(shape: Shape, starts: Shape, sizes: Shape, steps: Axes) -> None:
    for dim, start, size, step in zip(shape, starts, sizes, steps, strict=True):
        if isinstance(dim, int) and isinstance(start, int) and isinstance(size, int) and size:
            if size < 0 or not (0 <= start < dim and 0 <= start + (size - 1) * step < dim):
                raise ValueError(f"{size} elements from {start} in steps of {step} do not fit an axis of size {dim}")


def windowed_axes(shape: Shape, starts: Shape, sizes: Shape, steps: Axes) -> Axes:
    """Returns the axes that a window does not take whole and in order."""
    return tuple(at for at, dim in enumerate(shape) if (starts[at], sizes[at], steps[at]) != (0, dim, 1))


def window(starts: Axes, sizes: Axes, steps: Axes) -> tuple[Any, ...]:
    """Returns the NumPy index of a slice."""
    slices = []
    for start, size, step in zip(starts, sizes, steps, strict=True):
        stop = start + size * step
        slices.append(slice(start, stop if stop >= 0 else None, step) if size else slice(0, 0))
    return (*slices, ...)


def inverse_permutation(axes: Sequence[int]) -> Axes:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


def broadcast_to(x: Value, shape: Shape) -> Value:
    """Broadcasts as NumPy does, with new axes in front."""
    if x.rank < len(shape):
        x = reshape(x, shape=(1,) * (len(shape) - x.rank) + x.shape)
    return x if x.shape == shape else broadcast(x, shape=shape)


def repeat_leading(x: Value, size: Dim) -> Value:
    return broadcast_to(x, (size, *x.shape))


def repeat_along(x: Value, shape: Shape, axes: Axes) -> Value:
    """Brings back the `axes` of `shape` that a reduction took from `x`."""
    kept = tuple(1 if axis in axes else dim for axis, dim in enumerate(shape))
    return broadcast(reshape(x, shape=kept), shape=shape)


def move_axis(x: Value, source: int, destination: int) -> Value:
    axes = [axis for axis in range(x.rank) if axis != source]
    axes.insert(destination, source)
    return permute(x, axes=tuple(axes))


def slice_axis(x: Value, axis: int, start: Dim, size: Dim, step: int = 1) -> Value:
    def replaced(others: Sequence[Any], chosen: Any) -> tuple[Any, ...]:
        return (*others[:axis], chosen, *others[axis + 1 :])

    return strided_slice(
        x, starts=replaced((0,) * x.rank, start), sizes=replaced(x.shape, size), steps=replaced((1,) * x.rank, step)
    )


def flip(x: Value, axis: int) -> Value:
    return slice_axis(x, axis, x.shape[axis] - 1, x.shape[axis], -1)
