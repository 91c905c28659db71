"""Sorting, and what is built on it. Equal elements keep their order, and NaN counts as the largest."""

from __future__ import annotations

from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, Value
from mscc.ir.dtypes import int32, int64
from mscc.ops.arrays.creation import full_like
from mscc.ops.arrays.gathering import masked_select
from mscc.ops.arrays.layout import ravel
from mscc.ops.math.elementwise import cast
from mscc.ops.operands import read
from mscc.ops.registry import operator
from mscc.tensors.promotion import operand_value
from mscc.tensors.shapes import as_axis, as_size, broadcast_to, larger, require_equal
from mscc.tensors.tensor import Tensor, wrap


def _order(x: Value, axis: int, descending: bool, count: Dim | None = None) -> Value:
    """Returns the positions that put the elements in order along `axis`, or the first `count` of them."""
    if not x.rank:
        raise ValueError("a tensor of rank 0 has no axis to sort")
    last = x.rank - 1
    rows, kept = p.move_axis(x, axis, last), x.shape[axis] if count is None else count
    return p.move_axis(p.top_positions(rows, count=kept, descending=bool(descending)), last, axis)


def _in_order(x: Value, order: Value, axis: int) -> tuple[Tensor, Tensor]:
    return wrap(p.gather(x, *p.along_axis(order, axis))), wrap(p.cast(order, dtype=int32))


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
    if x.rank:
        require_equal(larger(kept, x.shape[along]), x.shape[along], f"k is beyond axis {along} of shape ", x.shape)
    chosen = _order(x, along, largest, kept)
    if not sorted:
        chosen = p.gather(chosen, *p.along_axis(_order(chosen, along, False), along))
    return _in_order(x, chosen, along)


@operator("TopK", init=["sorted"], method=True)
def top_k(input: Any, k: Any, sorted: bool = True) -> tuple[Tensor, Tensor]:
    """Returns the `k` largest elements along the last axis, and their int32 positions."""
    return topk(input, k, sorted=sorted)


def at_ranks(rows: Tensor, ranks: Any) -> tuple[Tensor, Tensor]:
    """Returns the elements that a sort of the last axis would put at `ranks`, and their int64 positions.

    The ranks are a vector, or have a row for each. They must be in range.
    """
    x, wanted = read(rows), operand_value(ranks, int64)
    positions = p.rank_positions(x, broadcast_to(wanted, (*x.shape[:-1], wanted.shape[-1])))
    return wrap(p.gather(x, *p.along_axis(positions, x.rank - 1))), wrap(positions)


def between_ranks(rows: Tensor, below: Tensor, above: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the elements at two sets of ranks of one shape. If they are many, one sort serves both."""
    low, high = (operand_value(ranks, int64) for ranks in (below, above))
    last, count = low.rank - 1, low.shape[-1]
    both = read(at_ranks(rows, wrap(p.concat(low, high, axis=last)))[0])
    return wrap(p.slice_axis(both, last, 0, count)), wrap(p.slice_axis(both, last, count, count))


def first_occurrences(x: Value) -> tuple[Value, Value]:
    """Returns whether each element of a vector is the first of its value, and the position of that first."""
    firsts = p.first_positions(x)
    return p.equal(firsts, p.positions(x.shape, 0)), firsts


def _distinct(x: Value) -> tuple[Value, Value]:
    """Returns whether each element of a vector is the first of its value, and that value's number in order of
    appearance.
    """
    is_first, firsts = first_occurrences(x)
    counts = p.gather(p.running_sum(p.cast(is_first, dtype=int64)), firsts)
    return is_first, p.subtract(counts, p.full(counts.type, 1))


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
