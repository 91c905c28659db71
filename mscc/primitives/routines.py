"""Defines the unfused primitives, and those among them that work on indices.

Each is a C++ function that takes row-major operands, then the result, then the primitive's `sizes`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import Block, Dim, Op, Shape, TensorType, Value, current_builder, product
from mscc.ir.dtypes import Array, bool_, int64
from mscc.primitives.base import Primitive
from mscc.primitives.composed import evaluate_expansion


class Routine(Primitive):
    # It takes scratch memory, and so may run out of it.
    allocates = True
    # So does its plain function, which a GPU's thread may run.
    allocates_in_kernels = False
    # This is the time for each element of its first operand, in the units of `machine/cost.py`.
    cost = 1
    # This has the function for any thread, a GPU's too.
    header = "core/routines"
    # This has a version with vectors and threads in the namespace `cpu`, for a CPU program's larger tensors.
    cpu_header: str | None = None
    # This has the version in the namespace `gpu`, which launches kernels.
    gpu_header = "cuda/routines"
    # So many of the first `sizes` are whole numbers that the function takes as template arguments.
    template_size_count = 0

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.function = name

    def differentiable_operands(self, op: Op) -> Sequence[Value]:
        """Returns no operands, since most routines give indices."""
        return ()

    def sizes(self, *types: Any, **attrs: Any) -> Shape:
        """Returns the sizes that the C++ function takes: by default, the number of rows and their length."""
        return product(types[0].shape[:-1]), types[0].shape[-1]

    def scratch_bytes(self, sizes: Shape) -> Dim:
        """Returns how much of the model's scratch memory the C++ function takes."""
        return 0

    def plain_scratch_bytes(self, sizes: Shape, itemsize: int) -> Dim:
        """Returns all the scratch memory that the plain function takes, for a result with elements of this size."""
        return 0

    def scratch_threads(self, sizes: Shape) -> Dim | None:
        """Returns the most threads that take scratch memory, if that can be fewer than the model has."""
        return None

    def thread_scratch_bytes(self, sizes: Shape) -> Dim:
        """Returns how much more it takes for each of the model's threads."""
        return 0

    def gpu_scratch_bytes(self, sizes: Shape) -> Dim:
        """Bounds the GPU's scratch memory that its version there takes. The default has room for a scan's totals."""
        return 32 << 10 if self.allocates else 0

    def size_bounds(self, sizes: Shape) -> Sequence[tuple[Dim, Dim]]:
        """Returns pairs of sizes, of which the first never exceeds the second."""
        return ()


class CpuRoutine(Routine):
    """Has only a CPU program's function. Other targets and the interpreter take its expansion."""

    def expand(self, *operands: Any, **attrs: Any) -> Value:
        """Emits the result, by primitives that every target has."""
        raise NotImplementedError

    def evaluate(self, *arrays: Array, **attrs: Any) -> Array:
        return evaluate_expansion(self.expand, arrays, attrs)


class WrapIndex(Routine):
    """Wraps negative indices into an axis of `size` elements, and raises IndexError for any that is out of range."""

    may_fail = True
    cpu_header = "cpu/indices"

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


class TruePositions(Routine):
    """Gives the flat positions of the first `count` true elements of each row, which has at least that many."""

    cpu_header = "cpu/indices"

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


class CountBins(CpuRoutine):
    """Counts how often each integer from 0 to below `size` occurs in each row. It ignores the others."""

    cpu_header = "cpu/indices"

    def infer(self, bins: TensorType, *, size: Dim) -> TensorType:
        if not bins.dtype.is_integer or not bins.rank:
            raise TypeError(f"bins must be integers along an axis, got {bins}")
        return TensorType(int64, (*bins.shape[:-1], size))

    def expand(self, bins: Value, *, size: Dim) -> Value:
        wide, last = p.cast(bins, dtype=int64), bins.rank - 1
        limit = p.broadcast_to(p.dim_value(size), bins.shape)
        # The others go to one more bin, which is then dropped.
        index = p.select(p.less(wide, p.zeros(wide.type)), limit, p.minimum(wide, limit))
        counts = p.zeros(wide.type.with_shape((*bins.shape[:-1], size + 1)))
        counts = p.scatter(counts, p.full(wide.type, 1), *p.along_axis(index, last), accumulate=True)
        return p.slice_axis(counts, last, 0, size)

    def batch(self, bins: Value, *, size: Dim) -> Value:
        return self(bins, size=size)

    def sizes(self, bins: TensorType, *, size: Dim) -> Shape:
        return (*super().sizes(bins), size)


wrap_index = WrapIndex("wrap_index")
true_positions = TruePositions("true_positions")
count_bins = CountBins("count_bins")
