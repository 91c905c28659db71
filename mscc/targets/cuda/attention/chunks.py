"""Computes a group's sinks by ordinary operations, on a chunk of whole rows at a time."""

from __future__ import annotations

import numpy as np

from mscc import primitives as p
from mscc.ir import Dim, TensorType, Value, current_builder, product
from mscc.machine.cost import long_size
from mscc.machine.target import Target
from mscc.passes.tiling.chunks import chunk_size
from mscc.primitives.score_reductions import Softmax
from mscc.primitives.term import Term
from mscc.targets.cuda.attention.groups import Group
from mscc.targets.cuda.attention.scores import Sink

# A chunk takes the share of the L2 cache of this many blocks, so that its kernels fill a large GPU.
_BLOCKS = 256


def chunk_bytes(target: Target) -> int:
    return _BLOCKS * target.l2_bytes


def totals_type(group: Group, sink: Sink) -> TensorType:
    width = group.formula.weighed[sink].shape[-1:] if sink.is_weighted else ()
    return TensorType(sink.op.result.dtype, (*group.matrix.batch, group.matrix.sides(sink.is_transposed)[0], *width))


def in_chunks(group: Group, target: Target, *, is_transposed: bool) -> list[Value]:
    """Emits a loop that gives the totals of each sink. Those across the chunks are added up."""
    axis, least = len(group.matrix.batch), target.gemm_block[1]
    rows, cols = group.matrix.sides(is_transposed)
    least_bytes = least * product(group.matrix.batch) * cols * group.matrix.seed.result.dtype.itemsize
    fitting = p.floor_divide(p.dim_value(chunk_bytes(target)), p.maximum(p.dim_value(least_bytes), p.dim_value(1)))
    # `_reserve` takes the most rows with the longest ones. Without a fixed limit, that would be the whole matrix.
    limit = chunk_bytes(target) // max(long_size(least_bytes), 1)
    most = least * p.as_dim(p.maximum(p.minimum(fitting, p.dim_value(limit)), p.dim_value(1)))

    def step(index: Value, totals: list[Value]) -> list[Value]:
        start = index.dim * most
        parts = of_rows(group, start, chunk_size(rows, most, index.dim), is_transposed=is_transposed)
        return [
            p.write_slice(total, part, starts=_along(axis, start, part.rank), steps=(1,) * part.rank, accumulate=False)
            if sink.is_transposed == is_transposed
            else p.add(total, part)
            for sink, total, part in zip(group.sinks, totals, parts, strict=True)
        ]

    initials = [p.zeros(totals_type(group, sink)) for sink in group.sinks]
    return p.repeat(p.ceil_quotient(rows, most), initials, step)


def _along(axis: int, start: Dim, rank: int) -> tuple[Dim, ...]:
    return tuple(start if at == axis else 0 for at in range(rank))


def of_rows(group: Group, start: Dim, size: Dim, *, is_transposed: bool) -> list[Value]:
    """Emits each sink's totals over `size` rows of the matrix, or of its transpose."""
    matrix, formula = group.matrix, group.formula
    batch, cut = matrix.batch, is_transposed

    def lines(x: Value, *, are_columns: bool) -> Value:
        x = p.slice_axis(x, x.rank - 2, start, size) if are_columns == cut else x
        return p.reshape(x, shape=(*batch, *x.shape[-2:]))

    def elements(x: Value) -> Value:
        x = x if x.shape[-2] == matrix.rows else p.reshape(x, shape=matrix.seed.result.shape)
        return p.reshape(p.slice_axis(x, x.rank - 2 + cut, start, size), shape=shape)

    shape = (*batch, matrix.rows, size) if cut else (*batch, size, matrix.cols)
    values = {param: elements(x) for x, param in formula.tensors.items()}
    for (left, right), param in formula.products.items():
        left, right = lines(left, are_columns=False), p.swap_last(lines(right, are_columns=True))
        values[param] = p.matmul.accumulated(param.dtype, left, right)
    for op in formula.function.body.ops:
        assert isinstance(op.operator, p.Primitive)
        with current_builder().at(op.location or matrix.seed.location):
            result = op.operator(*(values[x] for x in op.operands), **op.attrs)
            values[op.result] = p.broadcast_to(result, shape)

    def total(sink: Sink) -> Value:
        term, axes = values[formula.terms[sink]], (len(shape) - 1 - sink.is_transposed,)
        if sink.softmax:
            term = _weights(term, axes, sink)
        if not sink.is_weighted:
            assert isinstance(sink.op.operator, p.Reduction)
            return sink.op.operator(term, axes=axes)
        term = p.cast(term, dtype=sink.op.operands[matrix.is_on_right(sink)].dtype)
        weighed = lines(formula.weighed[sink], are_columns=not sink.is_transposed)
        return p.matmul.accumulated(sink.op.result.dtype, p.swap_last(term) if sink.is_transposed else term, weighed)

    return [total(sink) for sink in group.sinks]


def _weights(scores: Value, axes: p.Axes, sink: Sink) -> Value:
    shift = Term(p.reduce_max(scores, axes=axes))
    if sink.softmax is Softmax.GUARDED:
        shift = shift.apply(p.absolute).apply(p.less, np.inf).choose(shift, 0)
    powers = p.exp(p.subtract(scores, p.repeat_along(shift.value, scores.shape, axes)))
    if not sink.is_normalized:
        return powers
    return p.divide(powers, p.repeat_along(p.reduce_sum(powers, axes=axes), scores.shape, axes))
