"""Sequences of labels that come as the indices and values of a sparse tensor, and the distance between them."""

from __future__ import annotations

from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, Value, product
from mscc.ir.dtypes import bool_, float32, int64
from mscc.ops.arrays.layout import dims_of, reshaped
from mscc.ops.math.elementwise import cast, equal, maximum, minimum, not_equal, where
from mscc.ops.math.reductions import all_
from mscc.ops.operands import count, read
from mscc.ops.program.state import stop_gradient
from mscc.ops.registry import operator_class
from mscc.tensors.shapes import as_dim, as_shape, larger, require_equal, require_shape, smaller
from mscc.tensors.tensor import Tensor, as_tensor, wrap


def longest(lengths: Tensor, bound: Dim) -> Dim:
    """Returns the largest of some lengths, up to `bound`, as a size."""
    return larger(smaller(as_dim(wrap(p.reduce_max(read(lengths), axes=(0,)))), bound), 0)


def in_order(rows: Tensor, places: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the rows and the values of entries, sorted by row and then by place."""
    order = p.sort_order(read(places))
    order = p.gather(order, p.sort_order(p.gather(read(rows), order)))
    return wrap(p.gather(read(rows), order)), wrap(p.gather(read(values), order))


def row_lengths(rows: Tensor, counts: Tensor, size: Dim) -> Tensor:
    """Returns how many entries count in each of `size` rows."""
    return wrap(p.count_bins(read(where(counts, rows, -1)), size=size))


def as_rows(values: Tensor, counts: Tensor, lengths: Tensor, width: Dim) -> Tensor:
    """Deals the values that count, in order, into rows of `lengths`. What follows in a row is arbitrary."""
    (total,), (size,) = dims_of(values), dims_of(lengths)
    ranks = wrap(p.running_sum(p.cast(read(counts), dtype=int64))) - 1
    spare = p.zeros(read(values).type.with_shape((total + 1,)))
    packed = p.scatter(spare, read(values), read(where(counts, ranks, count(total, int64))), accumulate=False)
    places = (wrap(p.running_sum(read(lengths))) - lengths)[:, None] + wrap(p.positions((size, width), 1))
    return wrap(p.gather(packed, read(minimum(places, count(total, int64)))))


def _sequences(name: str, indices: Any, values: Any, shape: tuple[Dim, ...]) -> tuple[Tensor, Tensor]:
    """Returns a row of values for each index into `shape`, and its length."""
    require_shape(f"{name}_values", values, None)
    require_shape(f"{name}_indices", indices, dims_of(values)[0], len(shape) + 1)
    at = cast(indices, int64)
    rows = 0 * at[:, 0]
    for axis, size in enumerate(shape):
        fits = (at[:, axis] >= 0) & (at[:, axis] < count(size, int64))
        p.require(read(all_(fits)), IndexError, f"an index of the {name} lies outside its shape")
        rows = rows * count(size, int64) + at[:, axis]
    rows, items = in_order(rows, at[:, -1], stop_gradient(values))
    lengths = row_lengths(rows, rows >= 0, product(shape))
    return as_rows(items, rows >= 0, lengths, longest(lengths, dims_of(items)[0])), lengths


@operator_class("EditDistance", init=["normalize"])
def _edit_distance(
    hypothesis_indices: Any,
    hypothesis_values: Any,
    hypothesis_shape: Any,
    truth_indices: Any,
    truth_values: Any,
    truth_shape: Any,
    normalize: bool = True,
) -> Tensor:
    """Returns the Levenshtein distances along the last axis of two sparse tensors, over the truth's lengths or not."""
    first, second = (as_shape(as_tensor(each)) for each in (hypothesis_shape, truth_shape))
    require_equal(
        len(first), max(len(second), 2), "shapes ", first, " and ", second, " must share a rank of at least 2"
    )
    shape = tuple(map(larger, first[:-1], second[:-1]))
    guesses, guessed = _sequences("hypothesis", hypothesis_indices, hypothesis_values, shape)
    truths, lengths = _sequences("truth", truth_indices, truth_values, shape)
    size, width = dims_of(truths)
    places = wrap(p.positions((size, width + 1), 1))

    def extend(step: Value, carries: list[Value]) -> list[Value]:
        """Gives the distances from one more item of each hypothesis to every beginning of its truth."""
        old, item = wrap(carries[0]), wrap(p.gather(read(guesses), step, axes=(1,)))
        replaced = wrap(p.slice_axis(carries[0], 1, 0, width)) + cast(not_equal(truths, item[:, None]), int64)
        best = minimum(old + 1, wrap(p.concat(read(old[:, :1] + 1), read(replaced), axis=1)))
        # Any number of insertions may follow, at one each.
        new = wrap(p.running_min(read(best - places))) + places
        return [p.scalar(True, bool_), read(where((guessed > wrap(step))[:, None], new, old))]

    (table,) = p.repeat_while(dims_of(guesses)[1], [read(places)], extend)
    distances = cast(wrap(p.gather(table, p.iota(size=size, dtype=int64), read(lengths))), float32)
    if normalize:
        distances = distances / cast(where(equal(guessed, 0), maximum(lengths, 1), lengths), float32)
    return reshaped(distances, shape)
