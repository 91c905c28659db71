"""Defines the unfused primitives. Each is a function of the same name in `runtime_cpp/mscc/core/routines.h`.

That function takes row-major operands, then the result, then the primitive's `sizes`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import Block, Dim, Op, Shape, TensorType, Value, current_builder, product
from mscc.ir.dtypes import HALVES, NUMBERS, Array, bool_, float32, int64
from mscc.primitives.base import LinearPrimitive, Primitive
from mscc.primitives.index_maps import IndexMap
from mscc.primitives.numerics import computable


class Routine(Primitive):
    # It takes scratch memory, and so may run out of it.
    allocates = True
    header = "core/routines"

    def differentiable_operands(self, op: Op) -> Sequence[Value]:
        """Returns no operands unless the routine is linear, since the others give indices."""
        return op.operands if isinstance(self, LinearPrimitive) else ()

    def sizes(self, *types: Any, **attrs: Any) -> Shape:
        """Returns the sizes that the C++ function takes: by default, the number of rows and their length."""
        return product(types[0].shape[:-1]), types[0].shape[-1]

    def scratch_bytes(self, sizes: Shape) -> Dim:
        """Returns how much of the model's scratch memory the C++ function takes."""
        return 0

    def size_bounds(self, sizes: Shape) -> Sequence[tuple[Dim, Dim]]:
        """Returns pairs of sizes, of which the first never exceeds the second."""
        return ()


class WrapIndex(Routine):
    """Wraps negative indices into an axis of `size` elements, and raises IndexError for any that is out of range."""

    may_fail = True

    def __call__(self, *operands: Value, **attrs: Any) -> Value:
        builder = current_builder()
        if builder.before_failure is not None:
            with builder.inside(Block()) as pad:
                builder.before_failure(IndexError())
            if any(op.effectful for op in pad.ops):
                self._require_in_range(*operands, **attrs)
        return super().__call__(*operands, **attrs)

    def _require_in_range(self, index: Value, *, size: Dim) -> None:
        """Emits an explicit bounds check, since the routine's own would fail without running the cleanups."""
        wide, limit = p.cast(index, dtype=int64), p.broadcast_to(p.dim_value(size), index.shape)
        outside = p.logical_or(p.less_equal(limit, wide), p.less(wide, p.negative(limit)))
        fits = p.logical_not(p.reduce_any(outside, axes=tuple(range(index.rank))))
        shown = ("an index",) if index.rank else ("index ", index)
        p.require(fits, IndexError, *shown, " is out of range for an axis of size ", size)

    def infer(self, index: TensorType, *, size: Dim) -> TensorType:
        if not index.dtype.is_integer:
            raise TypeError(f"indices must be integers, not {index.dtype.name}")
        return index.with_dtype(int64)

    def evaluate(self, index: Array, *, size: int) -> Any:
        outside = (index >= size) | (index < -size)
        if outside.any():
            raise IndexError(f"index {index[outside].flat[0]} is out of range for an axis of size {size}")
        wide = index.astype(np.int64)
        return np.where(wide < 0, wide + size, wide)

    def batch(self, index: Value, *, size: Dim) -> Value:
        return self(index, size=size)

    def sizes(self, index: TensorType, *, size: Dim) -> Shape:
        return index.size, size


class RowRoutine(Routine):
    """Makes each row of its result from the same row of its operand."""

    def index_map(self, x: TensorType) -> IndexMap:
        return IndexMap.aligned(x.rank, 1, whole=(x.rank - 1,))


class RunningSum(RowRoutine, LinearPrimitive):
    """Gives the cumulative sum along the last axis."""

    def infer(self, x: TensorType) -> TensorType:
        if x.dtype not in NUMBERS or not x.rank:
            raise TypeError(f"a running sum needs numbers along an axis, got {x}")
        return x

    def evaluate(self, x: Array) -> Array:
        return np.cumsum(x, -1, np.float64 if TensorType.of(x).dtype.is_float else x.dtype).astype(x.dtype)

    def simplify(self, x: Value) -> Value | None:
        return p.cast(self(p.cast(x, dtype=float32)), dtype=x.dtype) if x.dtype in HALVES else None

    def transpose(self, cotangent: Value, x: TensorType) -> Value:
        return p.flip(self(p.flip(cotangent, x.rank - 1)), x.rank - 1)

    def batch(self, x: Value) -> Value:
        return self(x)


class SortOrder(RowRoutine):
    """Gives the indices that sort the last axis in ascending order. The sort is stable, and NaN goes last."""

    def infer(self, x: TensorType) -> TensorType:
        if not x.rank:
            raise TypeError("sorting needs an axis")
        return x.with_dtype(int64)

    def evaluate(self, x: Array) -> Array:
        return np.argsort(computable(x), -1, kind="stable").astype(np.int64)

    def scratch_bytes(self, sizes: Shape) -> Dim:
        return sizes[-1] * int64.itemsize

    def simplify(self, x: Value) -> Value | None:
        return self(p.cast(x, dtype=float32)) if x.dtype in HALVES else None

    def batch(self, x: Value) -> Value:
        return self(x)


class TruePositions(Routine):
    """Gives the flat positions of the first `count` true elements of each row, which has at least that many."""

    def infer(self, mask: TensorType, *, count: Dim) -> TensorType:
        if mask.dtype is not bool_ or not mask.rank:
            raise TypeError(f"a mask holds bools along an axis, got {mask}")
        return TensorType(int64, (*mask.shape[:-1], count))

    def evaluate(self, mask: Array, *, count: int) -> Array:
        return np.argsort(~mask, -1, kind="stable")[..., :count].astype(np.int64)

    def batch(self, mask: Value, *, count: Dim) -> Value:
        return self(mask, count=count)

    def sizes(self, mask: TensorType, *, count: Dim) -> Shape:
        return (*super().sizes(mask), count)

    def size_bounds(self, sizes: Shape) -> Sequence[tuple[Dim, Dim]]:
        _, cols, count = sizes
        return [(count, cols)]


wrap_index = WrapIndex("wrap_index")
running_sum = RunningSum("running_sum")
sort_order = SortOrder("sort_order")
true_positions = TruePositions("true_positions")
