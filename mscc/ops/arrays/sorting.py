"""Sorting, and what is built on it. Equal elements keep their order, and NaN counts as the largest."""

from __future__ import annotations

from typing import Any

from mscc import primitives as p
from mscc.ir import Value
from mscc.ir.dtypes import bool_, int8, int32, int64
from mscc.ops.arrays.creation import full_like
from mscc.ops.arrays.gathering import along_axis, masked_select
from mscc.ops.arrays.layout import ravel
from mscc.ops.math.elementwise import cast
from mscc.ops.operands import read
from mscc.ops.registry import operator
from mscc.tensors.shapes import as_axis, as_size, larger, require_equal
from mscc.tensors.tensor import Tensor, number_of_dim, wrap


def _order(x: Value, axis: int, descending: bool) -> Value:
    if not x.rank:
        raise ValueError("a tensor of rank 0 has no axis to sort")
    last = x.rank - 1
    rows = p.move_axis(p.cast(x, dtype=int8) if x.dtype is bool_ else x, axis, last)
    if not descending:
        return p.move_axis(p.sort_order(rows), last, axis)
    # Reversing before as well as after keeps equal elements in their order.
    backward = wrap(p.flip(p.sort_order(p.flip(rows, last)), last))
    return p.move_axis(read(-backward + number_of_dim(x.shape[axis] - 1)), last, axis)


def _in_order(x: Value, order: Value, axis: int) -> tuple[Tensor, Tensor]:
    return wrap(p.gather(x, *along_axis(order, axis))), wrap(p.cast(order, dtype=int32))


@operator("Sort", init=["axis", "descending"], method=True)
def sort(input: Any, axis: int = -1, descending: bool = False, stable: bool = False) -> tuple[Tensor, Tensor]:
    """Returns the elements in order along `axis`, and the int32 positions that they came from. It is always stable."""
    x = read(input)
    along = as_axis(axis, x.rank)
    return _in_order(x, _order(x, along, descending), along)


@operator(method=True)
def argsort(input: Any, axis: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """Returns the int32 positions that put the elements in order along `axis`."""
    return sort(input, axis, descending)[1]


@operator(method=True)
def msort(input: Any) -> Tensor:
    """Returns the elements in order along the first axis."""
    return sort(input, 0)[0]


@operator(method=True)
def topk(
    input: Any, k: Any, dim: int | None = None, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, Tensor]:
    """Returns the `k` largest or smallest elements along `dim`, and their int32 positions.

    The most extreme comes first. Without `sorted`, they keep the order that they had.
    """
    x, kept = read(input), as_size(k)
    along = as_axis(-1 if dim is None else dim, x.rank)
    order = _order(x, along, largest)
    require_equal(larger(kept, x.shape[along]), x.shape[along], f"k is beyond axis {along} of shape ", x.shape)
    chosen = p.slice_axis(order, along, 0, kept)
    return _in_order(x, chosen if sorted else p.gather(chosen, *along_axis(_order(chosen, along, False), along)), along)


@operator("TopK", init=["sorted"], method=True)
def top_k(input: Any, k: Any, sorted: bool = True) -> tuple[Tensor, Tensor]:
    """Returns the `k` largest elements along the last axis, and their int32 positions."""
    return topk(input, k, sorted=sorted)


def _distinct(x: Value) -> tuple[Value, Value]:
    """Returns whether each element of a vector is the first of its value, and that value's number in order of
    appearance.
    """
    order = _order(x, 0, False)
    ordered, places, zeros = p.gather(x, order), p.positions(x.shape, 0), p.zeros(order.type)
    previous = p.gather(ordered, p.maximum(p.subtract(places, p.full(places.type, 1)), zeros))
    starts_run = p.logical_or(p.not_equal(ordered, previous), p.equal(places, zeros))

    def numbered(flags: Value) -> Value:
        return p.subtract(p.running_sum(p.cast(flags, dtype=int64)), p.full(order.type, 1))

    def unsorted(values: Value) -> Value:
        return p.scatter(p.zeros(values.type), values, order, accumulate=False)

    # The sort is stable, so a run of equal elements starts with the one that appears first.
    run, is_first = numbered(starts_run), unsorted(starts_run)
    first_of_run = p.scatter(zeros, p.select(starts_run, order, zeros), run, accumulate=True)
    return is_first, unsorted(p.gather(numbered(is_first), p.gather(first_of_run, run)))


def _as_positions(numbers: Value, x: Value) -> Tensor:
    return cast(wrap(numbers), int64 if x.dtype is int64 else int32)


@operator("Unique")
def unique(input: Any) -> tuple[Tensor, Tensor]:
    """Returns the distinct elements in order of appearance, and where among them each element is."""
    x = read(ravel(input))
    is_first, numbers = _distinct(x)
    return masked_select(wrap(x), wrap(is_first)), _as_positions(p.reshape(numbers, shape=read(input).shape), x)


@operator("UniqueWithPad", method=True)
def unique_with_pad(input: Any, pad_num: Any) -> tuple[Tensor, Tensor]:
    """Returns `unique` of a vector, with `pad_num` after the distinct elements to keep its length."""
    x = read(ravel(input))
    numbers = _distinct(x)[1]
    return wrap(p.scatter(read(full_like(wrap(x), pad_num)), x, numbers, accumulate=False)), _as_positions(numbers, x)
