"""Finds a matrix of scores: all that follows elementwise from one matmul, and the reductions in which that ends.

The gradient of attention needs no pattern of its own. It is more elementwise work on the same matrix, and more sinks.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mscc import primitives as p
from mscc.ir import Device, Dim, Op, Shape, Value, current_builder, product
from mscc.primitives.score_reductions import Softmax

# Each reader of a value is an operation, or None where the value leaves its block.
Readers = Mapping[Value, Sequence[Op | None]]
# This bounds the length of a kernel's formula.
_MAX_MEMBERS = 200


@dataclass(frozen=True, eq=False)
class Sink:
    """Describes a sum, a maximum or a matmul that reduces one axis of the matrix."""

    op: Op
    term: Value
    # It gives a result for each column, not for each row.
    is_transposed: bool
    # Its totals have this shape, before any further `axes` of the operation are reduced.
    shape: Shape = ()
    axes: p.Axes = ()
    # If set, it reduces `exp(term - maximum)`, and can run along with the sink that finds this maximum.
    maximum: Sink | None = None
    softmax: Softmax | None = None
    # It then divides by the sum of those.
    is_normalized: bool = False

    @property
    def is_maximum(self) -> bool:
        return self.op.operator is p.reduce_max

    @property
    def is_weighted(self) -> bool:
        return self.op.operator is p.matmul


def is_pointwise(op: Op) -> bool:
    return isinstance(op.operator, p.Elementwise) and not op.operator.may_fail and op.device is not Device.CPU


class ScoreMatrix:
    def __init__(self, seed: Op) -> None:
        self.seed = seed
        self.batch, (self.rows, self.cols) = seed.result.shape[:-2], seed.result.shape[-2:]
        # Each member is transposed or not. One that is not may divide its batch and rows among any axes.
        self.members = {seed.result: False}
        self.sinks: dict[Op, Sink] = {}

    def sides(self, is_transposed: bool) -> tuple[Dim, Dim]:
        return (self.cols, self.rows) if is_transposed else (self.rows, self.cols)

    def grow(self, readers: Readers) -> bool:
        """Tells whether only sinks read the members, so that none need be stored."""
        pending, ends = [self.seed.result], dict[Op, None]()
        while pending:
            x = pending.pop()
            for op in readers.get(x, ()):
                if op is None or op.device is Device.CPU or len(self.members) > _MAX_MEMBERS:
                    return False
                if op.operator in (p.matmul, p.reduce_sum, p.reduce_max):
                    ends[op] = None
                elif (is_transposed := self.orientation(op, x, self.members[x])) is None:
                    return False
                elif op.result not in self.members:
                    self.members[op.result] = is_transposed
                    pending.append(op.result)
                elif self.members[op.result] != is_transposed:
                    return False
        sinks = [self._matmul(op) if op.operator is p.matmul else self._reduction(op) for op in ends]
        self.sinks = {sink.op: sink for sink in sinks if sink}
        return None not in sinks

    def orientation(self, op: Op, known: Value, is_transposed: bool) -> bool | None:
        """From that of an operand or of the result, tells whether the other side of `op` is the transposed matrix."""
        if is_pointwise(op):
            return is_transposed
        if op.operator not in (p.reshape, p.permute):
            return None
        other = op.operands[0] if known is op.result else op.result
        if op.operator is p.permute:
            is_swap = op.attrs["axes"] == (*range(known.rank - 2), known.rank - 1, known.rank - 2)
            return not is_transposed if is_swap and known.shape[-2:] == self.sides(is_transposed) else None
        kept = 1 + is_transposed
        is_same = other.rank > 1 and other.shape[-kept:] == known.shape[-kept:] and other.type.size == known.type.size
        return is_transposed if is_same else None

    def _matmul(self, op: Op) -> Sink | None:
        x, *others = (x for x in op.operands if x in self.members)
        if others or x.shape[-2:] != self.sides(self.members[x]):
            return None
        return Sink(op, x, self.members[x] != (x is op.operands[1]))

    def _reduction(self, op: Op) -> Sink | None:
        (x,), axes = op.operands, op.attrs["axes"]
        if x.rank - 1 in axes:
            return Sink(op, x, self.members[x], x.shape[:-1], axes[:-1])
        for first in range(x.rank - 2, -1, -1):
            if first not in axes:
                break
            if product(x.shape[first:-1]) == self.sides(self.members[x])[0]:
                others = tuple(axis for axis in axes if axis < first)
                return Sink(op, x, not self.members[x], (*x.shape[:first], x.shape[-1]), others)
        return None

    def is_on_right(self, sink: Sink) -> bool:
        return sink.op.operands[-1] in self.members

    def define(self, sink: Sink, totals: Value) -> Value:
        """Defines a sink's result from its totals for each matrix and row, and returns it in their dtype."""
        if sink.is_weighted:
            totals = p.reshape(totals, shape=(*sink.op.result.shape[:-2], *totals.shape[-2:]))
            result = p.swap_last(totals) if self.is_on_right(sink) else totals
        else:
            assert isinstance(sink.op.operator, p.Reduction)
            result = sink.op.operator(p.reshape(totals, shape=sink.shape), axes=sink.axes)
        current_builder().append(p.identity, [p.cast(result, dtype=sink.op.result.dtype)], {}, [sink.op.result])
        return result

    def in_softmax(self, sink: Sink) -> Sink | None:
        """Restates a sum or a matmul of `exp(x - max(x))`, or a matmul of that over its sum, as a sink of `x`."""
        if sink.is_maximum or sink.axes:
            return None
        weights, divisor = (
            self._without_divisor(self._source(sink.term), sink) if sink.is_weighted else (sink.term, None)
        )
        power = self._source(weights).made_by(p.exp)
        difference = power and self._source(power.operands[0]).made_by(p.subtract)
        if difference is None or (shift := self._per_row(difference, 1, sink)) is None:
            return None
        score, unguarded = self._source(difference.operands[0], is_exact=True), _unguarded(shift)
        maximum = self._total_in(unguarded or shift, sink, score)
        if maximum is None or not maximum.is_maximum or self._source(maximum.term, is_exact=True) is not score:
            return None
        if divisor is not None and self._source(divisor.term) is not self._source(weights):
            return None
        if maximum.op.result.dtype is not sink.op.result.dtype:
            return None
        softmax = Softmax.GUARDED if unguarded else Softmax.PLAIN
        return replace(sink, term=maximum.term, maximum=maximum, softmax=softmax, is_normalized=divisor is not None)

    def _source(self, x: Value, *, is_exact: bool = False) -> Value:
        """Looks through views, and through casts of floats: any, or those that lose nothing."""
        while (op := x.op) is not None and op.operands and op.operands[0] in self.members:
            source = op.operands[0]
            is_cast = op.operator is p.cast and source.dtype.is_float and x.dtype.is_float
            if not (isinstance(op.operator, p.View) or (is_cast and (not is_exact or _holds(x, source)))):
                break
            x = source
        return x

    def _without_divisor(self, x: Value, sink: Sink) -> tuple[Value, Sink | None]:
        """Takes `e / sum` or `e * (1 / sum)` apart."""
        op = x.made_by(p.divide) or x.made_by(p.multiply)
        for at in () if op is None else (1,) if op.operator is p.divide else (1, 0):
            assert op is not None
            factor = self._per_row(op, at, sink)
            if factor is not None and op.operator is p.multiply:
                inverse = _before_casts(factor).made_by(p.divide)
                factor = inverse.operands[1] if inverse and p.uniform_value(inverse.operands[0]) == 1 else None
            total = None if factor is None else self._total_in(factor, sink)
            if total is not None and total.op.operator is p.reduce_sum:
                return op.operands[1 - at], total
        return x, None

    def _per_row(self, op: Op, position: int, sink: Sink) -> Value | None:
        """Returns what an operand of a member repeats along the axis that the sink reduces, and along no other."""
        x, repeated = op.result, op.operands[position].made_by(p.broadcast)
        if repeated is None or x not in self.members:
            return None
        axis = x.rank - 1 - (self.members[x] != sink.is_transposed)
        is_whole_axis = x.shape[axis] == self.sides(sink.is_transposed)[1]
        shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        return repeated.operands[0] if is_whole_axis and repeated.operands[0].shape == shape else None

    def _total_in(self, x: Value, like: Sink, exact_for: Value | None = None) -> Sink | None:
        """Finds the reduction, along the same axis as `like`, whose totals `x` holds."""
        op = _before_casts(x, exact_for).op
        sink = None if op is None else self.sinks.get(op)
        return sink if sink and not sink.axes and sink.is_transposed == like.is_transposed else None


def _holds(wide: Value, x: Value) -> bool:
    return wide.dtype is x.dtype or wide.dtype.itemsize > x.dtype.itemsize


def _before_casts(x: Value, exact_for: Value | None = None) -> Value:
    """Looks through reshapes, and through casts of floats that keep all values of the type of `exact_for`."""
    while (op := x.made_by(p.reshape) or x.made_by(p.cast)) and op.operands[0].dtype.is_float:
        if not x.dtype.is_float or (exact_for is not None and not _holds(x, exact_for)):
            break
        x = op.operands[0]
    return x


def _unguarded(shift: Value) -> Value | None:
    """Returns `x`, if `shift` is `x` with a finite constant in the place of infinities."""
    choice = shift.made_by(p.select)
    test = choice and choice.operands[0].made_by(p.less)
    size = test and test.operands[0].made_by(p.absolute)
    if choice is None or test is None or size is None or size.operands[0] is not choice.operands[1]:
        return None
    limit, constant = p.uniform_value(test.operands[1]), p.uniform_value(choice.operands[2])
    return choice.operands[1] if limit == np.inf and constant is not None and np.isfinite(constant) else None
