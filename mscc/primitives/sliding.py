"""Defines a window that slides along an axis, as a view whose elements overlap, and the sum that is its transpose."""

from __future__ import annotations

from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import Dim, Shape, TensorType, Value
from mscc.ir.dtypes import Array
from mscc.primitives.base import LinearPrimitive
from mscc.primitives.composed import Composed
from mscc.primitives.index_maps import IndexMap
from mscc.primitives.strides import Strided
from mscc.primitives.views import View

# A window with more taps than this is added up by a loop.
_MAX_UNROLLED_TAPS = 4
# From this stride on, the taps that do not overlap are added at once, as one contiguous run.
_MIN_RUN = 8


def _replaced(items: tuple[Any, ...], axis: int, count: int, *new: Any) -> tuple[Any, ...]:
    return (*items[:axis], *new, *items[axis + count :])


class Slide(View):
    """Makes two axes of one: element (tap, stop) is the operand's at `tap * dilation + stop * stride`.

    Whoever emits this keeps it in bounds.
    """

    takes_any_layout = True

    def infer(self, x: TensorType, *, axis: int, taps: Dim, stops: Dim, stride: int, dilation: int) -> TensorType:
        last = (taps - 1) * dilation + (stops - 1) * stride
        if isinstance(spare := x.shape[axis] - 1 - last, int) and spare < 0:
            raise ValueError(f"{stops} windows of {taps} elements do not fit axis {axis} of {x}")
        return x.with_shape(_replaced(x.shape, axis, 1, taps, stops))

    def evaluate(self, x: Array, *, axis: int, taps: int, stops: int, stride: int, dilation: int) -> Array:
        return np.take(x, np.add.outer(np.arange(taps) * dilation, np.arange(stops) * stride), axis)

    def index_map(self, x: TensorType, *, axis: int, **window: Any) -> IndexMap:
        own = tuple(range(x.rank))
        return IndexMap((own,), _replaced(own, axis, 1, axis, x.rank), whole=(axis, x.rank))

    def transpose(self, cotangent: Value, x: TensorType, *, axis: int, taps: Dim, stops: Dim, **steps: int) -> Value:
        return overlap_add(cotangent, axis=axis, length=x.shape[axis], **steps)

    def batch(self, x: Value, *, axis: int, **attrs: Any) -> Value:
        return self(x, axis=axis + 1, **attrs)

    def restride(self, x: Strided, *, axis: int, taps: Dim, stops: Dim, stride: int, dilation: int) -> Strided:
        step = x.strides[axis]
        strides = _replaced(x.strides, axis, 1, step * dilation, step * stride)
        return Strided(_replaced(x.shape, axis, 1, taps, stops), strides, x.offset)


class OverlapAdd(Composed, LinearPrimitive):
    """Makes one axis of `length` elements from (taps, stops), adding each where `slide` would have read it."""

    def infer(self, x: TensorType, *, axis: int, length: Dim, stride: int, dilation: int) -> TensorType:
        return x.with_shape(_replaced(x.shape, axis, 2, length))

    def expand(self, x: Value, *, axis: int, length: Dim, stride: int, dilation: int) -> Value:
        taps, stops = x.shape[axis : axis + 2]

        def add(total: Value, part: Value, size: Dim, start: Dim, step: int) -> Value:
            part = p.reshape(part, shape=_replaced(x.shape, axis, 2, size))
            starts: Shape = _replaced((0,) * part.rank, axis, 1, start)
            steps = _replaced((1,) * part.rank, axis, 1, step)
            return p.write_slice(total, part, starts=starts, steps=steps, accumulate=True)

        def add_tap(total: Value, tap: Dim) -> Value:
            return add(total, p.slice_axis(x, axis, tap, 1), stops, tap * dilation, stride)

        total = p.zeros(x.type.with_shape(_replaced(x.shape, axis, 2, length)))
        if stops == 1 or (dilation == 1 and taps == stride):
            return add(total, p.move_axis(x, axis, axis + 1), taps * stops, 0, dilation)
        if isinstance(taps, int) and dilation == 1 and taps > stride >= _MIN_RUN:
            return self._by_runs(x, axis, taps, length, stride)
        if not isinstance(taps, int) or taps > _MAX_UNROLLED_TAPS:
            return p.repeat(taps, [total], lambda tap, totals: [add_tap(totals[0], p.as_dim(tap))])[0]
        for tap in range(taps):
            total = add_tap(total, tap)
        return total

    def _by_runs(self, x: Value, axis: int, taps: int, length: Dim, stride: int) -> Value:
        """Sees the result as rows of `stride` elements, over which a window of a few rows slides one row at a time."""
        (whole, rest), rows, stops = divmod(taps, stride), p.ceil_quotient(length, stride), x.shape[axis + 1]
        runs = p.slice_axis(x, axis, 0, whole * stride)
        runs = p.reshape(runs, shape=_replaced(x.shape, axis, 2, whole, stride, stops))
        total = self(p.move_axis(runs, axis + 1, axis + 2), axis=axis, length=rows, stride=1, dilation=1)
        if rest:
            last = p.move_axis(p.slice_axis(x, axis, whole * stride, rest), axis, axis + 1)
            starts = _replaced((0,) * x.rank, axis, 1, whole)
            total = p.write_slice(total, last, starts=starts, steps=(1,) * x.rank, accumulate=True)
        return p.slice_axis(p.reshape(total, shape=_replaced(x.shape, axis, 2, rows * stride)), axis, 0, length)

    def transpose(self, cotangent: Value, x: TensorType, *, axis: int, length: Dim, **steps: int) -> Value:
        return slide(cotangent, axis=axis, taps=x.shape[axis], stops=x.shape[axis + 1], **steps)

    def batch(self, x: Value, *, axis: int, **attrs: Any) -> Value:
        return self(x, axis=axis + 1, **attrs)


slide = Slide("sliding_view")
overlap_add = OverlapAdd("overlap_add")
