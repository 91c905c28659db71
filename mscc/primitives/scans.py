"""Defines the scans, in which each element along an axis combines all that come before it.

Each is a step in `runtime_cpp/mscc/core/scan_steps.h`. Floats accumulate in float64, in order.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import DType, Op, Shape, TensorType, Value, product
from mscc.ir.dtypes import COMPLEX, FLOATS, HALVES, NUMBERS, Array, float32, float64, int64
from mscc.primitives.base import Derivatives
from mscc.primitives.index_maps import IndexMap
from mscc.primitives.numerics import computable, widened
from mscc.primitives.routines import Routine
from mscc.primitives.term import Term


def shifted(x: Value, axis: int, first: float) -> Value:
    """Emits the element before each along `axis`, and `first` where there is none."""
    start = p.full(x.type.with_shape((*x.shape[:axis], 1, *x.shape[axis + 1 :])), first)
    return p.slice_axis(p.concat(start, x, axis=axis), axis, 0, x.shape[axis])


def _following(x: Value, axis: int) -> Value:
    """Emits the element after each along `axis`, and zero where there is none."""
    end = p.zeros(x.type.with_shape((*x.shape[:axis], 1, *x.shape[axis + 1 :])))
    return p.slice_axis(p.concat(x, end, axis=axis), axis, 1, x.shape[axis])


def _backward(terms: Value, factors: Value, axis: int) -> Value:
    """Emits `recurrence` from the end of the axis to its start."""
    return p.flip(recurrence(p.flip(terms, axis), p.flip(factors, axis), axis=axis), axis)


def _accumulated(ufunc: Any, x: Array, axis: int) -> Array:
    items = computable(x)
    totals: Array = ufunc.accumulate(items, axis, widened(items.dtype))
    return totals.astype(x.dtype)


class Scan(Routine):
    """Runs along `axis`, by default the last."""

    cpu_header = "cpu/scan"

    def __init__(self, name: str, step: str, dtypes: Sequence[DType] = NUMBERS) -> None:
        super().__init__(name)
        self.function = f"prefix_scan<steps::{step}>"
        self.dtypes = dtypes

    def __call__(self, *operands: Value, **attrs: Any) -> Value:
        return super().__call__(*operands, **{"axis": operands[0].rank - 1, **attrs})

    def infer(self, x: TensorType, *others: TensorType, axis: int) -> TensorType:
        if x.dtype not in self.dtypes or not 0 <= axis < x.rank or any(other != x for other in others):
            raise TypeError(f"{self.name} is not defined along axis {axis} of {', '.join(map(str, (x, *others)))}")
        return x

    def simplify(self, *operands: Value, axis: int) -> Value | None:
        dtype = operands[0].dtype
        if dtype not in HALVES:
            return None
        return p.cast(self(*(p.cast(x, dtype=float32) for x in operands), axis=axis), dtype=dtype)

    def index_map(self, *types: TensorType, axis: int) -> IndexMap:
        return IndexMap.aligned(types[0].rank, len(types), whole=(axis,))

    def sizes(self, x: TensorType, *others: TensorType, axis: int) -> Shape:
        return product(x.shape[:axis]), x.shape[axis], product(x.shape[axis + 1 :])

    def differentiable_operands(self, op: Op) -> Sequence[Value]:
        return op.operands

    def batch(self, *operands: Value, axis: int) -> Value:
        return self(*operands, axis=axis + 1)


class RunningSum(Scan):
    def evaluate(self, x: Array, *, axis: int) -> Array:
        return _accumulated(np.add, x, axis)

    def vjp(self, op: Op, cotangent: Value, position: int) -> Value:
        axis = op.attrs["axis"]
        return p.flip(self(p.flip(cotangent, axis), axis=axis), axis)

    def jvp(self, op: Op, tangents: Derivatives) -> Value:
        return self(p.or_zeros(tangents[0], op.result.type), **op.attrs)


class Recurrence(Scan):
    """Gives `y[i] = terms[i] + factors[i - 1] * y[i - 1]`. The derivatives of scans are such, and so are its own."""

    def evaluate(self, terms: Array, factors: Array, *, axis: int) -> Array:
        totals, scales = (np.moveaxis(computable(x), axis, 0).astype(np.float64) for x in (terms, factors))
        for at in range(1, len(totals)):
            totals[at] += scales[at - 1] * totals[at - 1]
        return np.moveaxis(totals, 0, axis).astype(terms.dtype)

    def vjp(self, op: Op, cotangent: Value, position: int) -> Value:
        axis = op.attrs["axis"]
        total = _backward(cotangent, shifted(op.operands[1], axis, 0), axis)
        return _following(p.multiply(total, shifted(op.result, axis, 0)), axis) if position else total

    def jvp(self, op: Op, tangents: Derivatives) -> Value:
        terms = p.or_zeros(tangents[0], op.result.type)
        if tangents[1] is not None:
            terms = p.add(terms, shifted(p.multiply(tangents[1], op.result), op.attrs["axis"], 0))
        return self(terms, op.operands[1], **op.attrs)


class SmoothScan(Scan):
    """Folds `ufunc` from `start`. Its `partials` by the total so far and by the new element give both AD modes."""

    def __init__(
        self,
        name: str,
        step: str,
        dtypes: Sequence[DType],
        ufunc: np.ufunc,
        start: float,
        partials: Callable[[Value, Value], tuple[Value, Value]],
    ) -> None:
        super().__init__(name, step, dtypes)
        self.ufunc = ufunc
        self.start = start
        self.partials = partials

    def evaluate(self, x: Array, *, axis: int) -> Array:
        return _accumulated(self.ufunc, x, axis)

    def _partials(self, op: Op) -> tuple[Value, Value]:
        """Scans again in float64, since a total may leave the result's range where a derivative does not."""
        x, axis = p.cast(op.operands[0], dtype=float64), op.attrs["axis"]
        return self.partials(shifted(self(x, axis=axis), axis, self.start), x)

    def vjp(self, op: Op, cotangent: Value, position: int) -> Value:
        by_total, by_element = self._partials(op)
        totals = _backward(p.cast(cotangent, dtype=float64), by_total, op.attrs["axis"])
        return p.cast(p.multiply(totals, by_element), dtype=cotangent.dtype)

    def jvp(self, op: Op, tangents: Derivatives) -> Value:
        (by_total, by_element), axis = self._partials(op), op.attrs["axis"]
        terms = p.multiply(p.cast(p.or_zeros(tangents[0], op.result.type), dtype=float64), by_element)
        return p.cast(recurrence(terms, _following(by_total, axis), axis=axis), dtype=op.result.dtype)


def _shares_of_exp_sum(total: Value, x: Value) -> tuple[Value, Value]:
    """Of two equal infinities, whose difference is NaN, the new element takes the whole derivative."""
    is_tied = Term(p.logical_and(p.equal(total, x), Term(p.absolute(x)).equals(math.inf).value))
    gap = is_tied.choose(-math.inf, Term(total) - Term(x))
    return p.sigmoid(gap.value), p.sigmoid((-gap).value)


class RunningExtreme(Scan):
    """Gives the element that leads so far. Of equals the last leads, and a NaN leads until the next."""

    def __init__(self, name: str, step: str, ufunc: np.ufunc) -> None:
        super().__init__(name, step)
        self.ufunc = ufunc

    def evaluate(self, x: Array, *, axis: int) -> Array:
        items = computable(x)
        leads = (items == self.ufunc.accumulate(items, axis)) | (items != items)
        places = np.arange(x.shape[axis]).reshape(x.shape[axis], *(1 for _ in x.shape[axis + 1 :]))
        # Reading the leaders back gives each zero its own sign.
        return np.take_along_axis(x, np.maximum.accumulate(leads * places, axis), axis)

    def leaders(self, x: Value, axis: int) -> Value:
        """Emits the position along `axis` of each element of the result."""
        x = p.stop_gradient(x)
        leads, places = p.equal(x, self(x, axis=axis)), p.positions(x.shape, axis, int64)
        if x.dtype.is_float:
            leads = p.logical_or(leads, p.not_equal(x, x))
        return running_max(p.select(leads, places, p.zeros(places.type)), axis=axis)

    def _sources(self, op: Op) -> list[Value]:
        return p.along_axis(self.leaders(op.operands[0], op.attrs["axis"]), op.attrs["axis"])

    def vjp(self, op: Op, cotangent: Value, position: int) -> Value:
        return p.scatter(p.zeros(cotangent.type), cotangent, *self._sources(op), accumulate=True)

    def jvp(self, op: Op, tangents: Derivatives) -> Value:
        return p.gather(p.or_zeros(tangents[0], op.result.type), *self._sources(op))


running_sum = RunningSum("running_sum", "Sum", NUMBERS + COMPLEX)
recurrence = Recurrence("recurrence", "Recurrence", FLOATS)
running_product = SmoothScan("running_product", "Product", NUMBERS, np.multiply, 1, lambda total, x: (x, total))
running_logsumexp = SmoothScan("running_logsumexp", "LogSumExp", FLOATS, np.logaddexp, -math.inf, _shares_of_exp_sum)
running_max = RunningExtreme("running_max", "Max", np.maximum)
running_min = RunningExtreme("running_min", "Min", np.minimum)
