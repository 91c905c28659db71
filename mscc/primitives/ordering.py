"""Defines sorting, selection and searching along the last axis. All give positions, and so have no derivatives.

They share one order: ascending, with NaN last, and equal elements as they came.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import Attrs, Dim, Shape, TensorType, Value, product
from mscc.ir.dtypes import HALVES, Array, bool_, float32, int8, int64
from mscc.ir.ranges import upper_bound
from mscc.primitives.index_maps import IndexMap
from mscc.primitives.numerics import computable
from mscc.primitives.routines import CpuRoutine, Routine
from mscc.primitives.term import Term

# These bound what `runtime_cpp/mscc/cpu/order/` takes for one thread: four words for each element of a row, a little
# besides, and more for the short rows that are sorted side by side.
_BYTES_PER_COL, _SPARE_BYTES = 32, 576
_MAX_NETWORK_COLS, _NETWORK_BYTES_PER_COL = 1024, 112


def _comparable(x: Value) -> Value:
    return p.cast(x, dtype=float32 if x.dtype in HALVES else int8 if x.dtype is bool_ else x.dtype)


def _stable_order(x: Array) -> Array:
    return np.argsort(computable(x), -1, kind="stable").astype(np.int64)


def _require_ordered(*types: TensorType) -> None:
    for x in types:
        if x.dtype.is_complex:
            raise TypeError(f"{x.dtype.name} numbers have no order; order them by `abs()`, say")


class RowOrder(Routine):
    """Makes each row of its result from the same row of each operand."""

    def infer(self, x: TensorType, *others: TensorType, **attrs: Any) -> TensorType:
        _require_ordered(x, *others)
        if not x.rank or any(other.rank != x.rank or other.shape[:-1] != x.shape[:-1] for other in others):
            raise TypeError(f"{self.name} needs the same rows in each operand, got {', '.join(map(str, (x, *others)))}")
        return x.with_dtype(int64)

    def simplify(self, *operands: Value, **attrs: Any) -> Value | None:
        if operands[0].dtype not in (*HALVES, bool_):
            return None
        return self(*map(_comparable, operands), **attrs)

    def index_map(self, *types: TensorType, **attrs: Any) -> IndexMap:
        return IndexMap.aligned(types[0].rank, len(types), whole=(types[0].rank - 1,))

    def batch(self, *operands: Value, **attrs: Any) -> Value:
        return self(*operands, **attrs)

    def thread_scratch_bytes(self, sizes: Shape) -> Dim:
        short = min(upper_bound(sizes[1]) or _MAX_NETWORK_COLS, _MAX_NETWORK_COLS)
        return sizes[1] * _BYTES_PER_COL + short * _NETWORK_BYTES_PER_COL + _SPARE_BYTES

    def scratch_threads(self, sizes: Shape) -> Dim:
        return sizes[0]


class SortOrder(RowOrder):
    """Gives the positions that put each row in order."""

    cpu_header = "cpu/order/sort"
    allocates_in_kernels = True
    is_total = is_permutation = True

    def evaluate(self, x: Array) -> Array:
        return _stable_order(x)

    def plain_scratch_bytes(self, sizes: Shape, itemsize: int) -> Dim:
        return sizes[1] * itemsize

    def gpu_scratch_bytes(self, sizes: Shape) -> Dim:
        return sizes[0] * sizes[1] * int64.itemsize


class TopPositions(RowOrder, CpuRoutine):
    """Gives the first `count` positions of the order, which may be `descending`. Equal elements stay as they came."""

    cpu_header = "cpu/order/select"

    def infer(self, x: TensorType, *, count: Dim, descending: bool) -> TensorType:  # type: ignore[override]
        return super().infer(x).with_shape((*x.shape[:-1], count))

    def simplify(self, x: Value, *, count: Dim, descending: bool) -> Value | None:  # type: ignore[override]
        if count == x.shape[-1] and not descending:
            return sort_order(x)
        return super().simplify(x, count=count, descending=descending)

    def expand(self, x: Value, *, count: Dim, descending: bool) -> Value:
        last = x.rank - 1
        if not descending:
            return p.slice_axis(sort_order(x), last, 0, count)
        # Reversing before as well as after keeps equal elements in their order.
        backward = p.slice_axis(p.flip(sort_order(p.flip(x, last)), last), last, 0, count)
        return p.subtract(p.broadcast_to(p.dim_value(x.shape[-1] - 1), backward.shape), backward)

    def sizes(self, x: TensorType, *, count: Dim, descending: bool) -> Shape:
        return *super().sizes(x), count, int(descending)


class RankPositions(RowOrder, CpuRoutine):
    """Gives the position of the element at each of `ranks` in the order of its row. The ranks are in range."""

    cpu_header = "cpu/order/select"

    def infer(self, x: TensorType, ranks: TensorType) -> TensorType:  # type: ignore[override]
        if ranks.dtype is not int64:
            raise TypeError(f"ranks must be int64, not {ranks.dtype.name}")
        return super().infer(ranks, x)

    def expand(self, x: Value, ranks: Value) -> Value:
        return p.gather(sort_order(x), *p.along_axis(ranks, x.rank - 1))

    def sizes(self, x: TensorType, ranks: TensorType) -> Shape:
        return *super().sizes(x), ranks.shape[-1]


class FirstPositions(RowOrder, CpuRoutine):
    """Gives, for each element, the position of the first in its row that equals it. That of a NaN is its own."""

    cpu_header = "cpu/order/distinct"

    def expand(self, x: Value) -> Value:
        last, order = x.rank - 1, sort_order(x)
        places = Term(p.positions(x.shape, last))

        def taken(rows: Value, index: Value) -> Value:
            return p.gather(rows, *p.along_axis(index, last))

        ordered = taken(x, order)
        is_repeat = Term(p.equal(ordered, taken(ordered, (places - 1).apply(p.maximum, 0).value)))
        # The sort is stable, so a run of equal elements starts with the one that appears first.
        firsts = taken(order, p.running_max(is_repeat.choose(0, places).value))
        return p.scatter(p.zeros(order.type), firsts, *p.along_axis(order, last), accumulate=False)


class SegmentWinners(CpuRoutine):
    """Gives, for each of `size` segments and each column, the row that comes last in the order, or -1 if it has none.

    The operands are [..., rows, columns] and each row's segment, which is in range.
    """

    cpu_header = "cpu/indices"
    allocates = False

    def infer(self, x: TensorType, segments: TensorType, *, size: Dim) -> TensorType:
        _require_ordered(x)
        if x.rank < 2 or segments != TensorType(int64, x.shape[:-1]):
            raise TypeError(f"the rows of {x} cannot lie in the segments {segments}")
        return TensorType(int64, (*x.shape[:-2], size, x.shape[-1]))

    def simplify(self, x: Value, segments: Value, *, size: Dim) -> Value | None:
        return self(_comparable(x), segments, size=size) if x.dtype in (*HALVES, bool_) else None

    def expand(self, x: Value, segments: Value, *, size: Dim) -> Value:
        order, last = sort_order(p.swap_last(x)), x.rank - 1
        places = p.along_axis(order, last)
        places[last] = p.gather(segments, *places[: last - 1], order)
        # The last store to a place wins.
        winners = p.full(order.type.with_shape((*order.shape[:-1], size)), -1)
        return p.swap_last(p.scatter(winners, order, *places, accumulate=False))

    def batch(self, x: Value, segments: Value, *, size: Dim) -> Value:
        return self(x, segments, size=size)

    def sizes(self, x: TensorType, segments: TensorType, *, size: Dim) -> Shape:
        return product(x.shape[:-2]), *x.shape[-2:], size


class SearchSorted(RowOrder):
    """Counts, for each wanted element, how many of its `ordered` row come before it, or with `right` not after it."""

    cpu_header = "cpu/order/search"

    def infer(self, wanted: TensorType, ordered: TensorType, *, right: bool) -> TensorType:  # type: ignore[override]
        if wanted.dtype is not ordered.dtype:
            raise TypeError(f"cannot search for {wanted} in {ordered}")
        return super().infer(wanted, ordered)

    def evaluate(self, wanted: Array, ordered: Array, *, right: bool) -> Array:
        """Probes where the native code does, so that both give one answer for a row that is not in order."""

        def precedes(a: Array, b: Array) -> Any:
            return (a < b) | ((a == a) & (b != b))

        wanted, ordered = computable(wanted), computable(ordered)
        low, rest = np.zeros(wanted.shape, np.int64), ordered.shape[-1] + 1
        while half := rest // 2:
            probe = np.take_along_axis(ordered, low + half - 1, -1)
            low += half * (~precedes(wanted, probe) if right else precedes(probe, wanted))
            rest -= half
        return low

    def batch_some(self, size: Dim, operands: Sequence[Value], mapped: Sequence[bool], attrs: Attrs) -> Value:
        wanted, ordered = operands
        if mapped[1]:
            return super().batch_some(size, operands, mapped, attrs)
        # Examples that search the same rows make one longer list for each.
        moved = p.move_axis(wanted, 0, wanted.rank - 2)
        found = self(p.reshape(moved, shape=(*moved.shape[:-2], product(moved.shape[-2:]))), ordered, **attrs)
        return p.move_axis(p.reshape(found, shape=moved.shape), wanted.rank - 2, 0)

    def sizes(self, wanted: TensorType, ordered: TensorType, *, right: bool) -> Shape:
        return *super().sizes(wanted), ordered.shape[-1], int(right)

    def thread_scratch_bytes(self, sizes: Shape) -> Dim:
        return 0


sort_order = SortOrder("sort_order")
top_positions = TopPositions("top_positions")
rank_positions = RankPositions("rank_positions")
first_positions = FirstPositions("first_positions")
segment_winners = SegmentWinners("segment_winners")
search_sorted = SearchSorted("search_sorted")
