"""Splits a long reduction that has too few results to keep a processor's threads busy.

    sum(x[m, k], axis=1)        sum(sum(x[parts, m, k / parts], axis=2), axis=0) + the rest

The index map says which axes to split, and the batching rule computes all parts at once.
"""

from __future__ import annotations

from mscc import primitives as p
from mscc.ir import Attrs, Dim, Value
from mscc.ir.dims import exact_quotient


def split_reduction(primitive: p.Primitive, operands: list[Value], attrs: Attrs, parts: int) -> Value:
    """Emits an operation with its last reduced loop in so many equal parts, and a shorter one for what is left."""
    mapping = primitive.index_map(*(x.type for x in operands), **attrs)
    assert mapping is not None
    cut = [cut for cut in mapping.cuts() if cut.result is None][-1]
    pairs = [(x, axis) for x, axis in zip(operands, cut.operands, strict=True) if axis is not None]
    length = pairs[0][0].shape[pairs[0][1]]
    size: Dim = exact_quotient(length, parts) or p.as_dim(p.floor_divide(p.dim_value(length), p.dim_value(parts)))

    def in_parts(x: Value, axis: int) -> Value:
        shape = (*x.shape[:axis], parts, size, *x.shape[axis + 1 :])
        return p.move_axis(p.reshape(p.slice_axis(x, axis, 0, parts * size), shape=shape), axis, 0)

    total = primitive.reduction(primitive.batch(*(in_parts(x, axis) for x, axis in pairs), **attrs), axes=(0,))
    if parts * size == length:
        return total
    rest = primitive(*(p.slice_axis(x, axis, parts * size, length - parts * size) for x, axis in pairs), **attrs)
    return primitive.reduction.combine(total, rest)
