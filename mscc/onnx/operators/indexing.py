"""Operators that read or write at indices, and those that find indices."""

from __future__ import annotations

from typing import Any

from mscc import ops
from mscc import primitives as p
from mscc.ir import Value
from mscc.ir.dtypes import bool_, int64
from mscc.onnx.table import dims, rule
from mscc.ops.arrays.gathering import coordinates, element_indices
from mscc.ops.arrays.layout import dims_of, reshaped
from mscc.ops.arrays.scattering import scattered
from mscc.ops.arrays.searching import sorted_unique
from mscc.ops.math.elementwise import at_least_float32
from mscc.ops.operands import check_choice, count, read
from mscc.tensors.indexing import checked_index, true_indices
from mscc.tensors.shapes import as_axis, broadcast_to
from mscc.tensors.tensor import Tensor, number_of_dim, wrap

rule("Gather")(lambda x, indices, *, axis: ops.gather(x, indices, axis))
rule("GatherElements")(lambda x, indices, *, axis: ops.gather_elements(x, axis, indices))


@rule("GatherND")
def _gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    examples = [wrap(p.positions((*dims_of(indices)[:-1], 1), axis)) for axis in range(batch_dims)]
    if not examples:
        return ops.gather_nd(x, indices)
    return ops.gather_nd(x, ops.cat([*examples, ops.cast(indices, int64)], -1))


def _scattered(x: Tensor, updates: Tensor, indices: list[Value], reduction: str) -> Tensor:
    check_choice("reduction", reduction, "none", "add", "mul", "max", "min", "mean")
    if reduction != "mean":
        return scattered("update" if reduction == "none" else reduction, read(x), updates, indices)
    wide = at_least_float32(x) if x.dtype.is_float else ops.cast(x, int64)
    totals, counts = (
        scattered("add", read(wide), updates, indices),
        scattered("add", read(ops.ones_like(wide)), 1, indices),
    )
    return ops.cast(totals / counts if x.dtype.is_float else totals // counts, x.dtype)


@rule("ScatterElements", "Scatter")
def _scatter_elements(x: Tensor, indices: Tensor, updates: Tensor, *, axis: int, reduction: str = "none") -> Tensor:
    return _scattered(x, updates, element_indices(read(x), axis, indices), reduction)


@rule("ScatterND")
def _scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    return _scattered(x, updates, coordinates(read(x), indices), reduction)


@rule("TensorScatter")
def _tensor_scatter(cache: Tensor, update: Tensor, starts: Tensor | None = None, *, axis: int, mode: str) -> Tensor:
    along = as_axis(axis, cache.ndim)
    size, shape = dims_of(cache)[along], (dims_of(update)[0], dims_of(update)[along])
    places = wrap(p.positions(shape, 1)) + (0 if starts is None else starts[:, None])
    index = checked_index(read(places % count(size, int64) if mode == "circular" else places), size)
    rows = p.move_axis(read(update), along, 1)
    rows = broadcast_to(rows, (*shape, *p.move_axis(read(cache), along, 1).shape[2:]))
    return wrap(p.scatter(read(cache), rows, p.positions(shape, 0), index, axes=(0, along), accumulate=False))


@rule("Compress")
def _compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    (kept,) = true_indices(read(condition))
    return ops.gather(ops.ravel(x) if axis is None else x, wrap(kept), axis or 0)


@rule("NonZero")
def _nonzero(x: Tensor) -> Tensor:
    mask = ops.cast(x, bool_)
    return ops.stack([wrap(each) for each in true_indices(read(mask if x.ndim else reshaped(mask, (1,))))])


@rule("ReverseSequence")
def _reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int, time_axis: int) -> Tensor:
    return ops.reverse_sequence(x, lengths, time_axis, batch_axis)


@rule("TopK", ignores="sorted")
def _top_k(x: Tensor, k: Any, *, axis: int, largest: int = 1) -> list[Tensor]:
    (wanted,) = dims(k)
    values, indices = ops.topk(x, number_of_dim(wanted), dim=axis, largest=bool(largest))
    return [values, ops.cast(indices, int64)]


@rule("Unique")
def _unique(x: Tensor, *, sorted: int, axis: int | None = None) -> list[Tensor]:
    values, inverse, counts = sorted_unique(ops.ravel(x) if axis is None else x, True, True, True, axis or 0)
    places = wrap(p.iota(size=dims_of(inverse)[0], dtype=int64))
    # The last store to an element wins, so storing backward leaves each value's first place.
    first = scattered("update", read(ops.zeros_like(counts)), places[::-1], [read(inverse[::-1])])
    if sorted:
        return [values, first, inverse, counts]
    order = ops.argsort(first)
    renumbered = ops.cast(ops.argsort(order), int64)
    return [ops.gather(values, order, axis or 0), first[order], renumbered[inverse], counts[order]]
