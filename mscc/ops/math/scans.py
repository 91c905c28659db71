"""Operators in which each element along an axis depends on those before it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, Value, current_builder
from mscc.ir.dtypes import bool_, int8, int32, int64
from mscc.ops.arrays.joining import cat
from mscc.ops.arrays.layout import moveaxis
from mscc.ops.math.elementwise import cast, not_equal
from mscc.ops.math.reductions import in_accumulator_dtype, sum_
from mscc.ops.operands import floats, read, read_float
from mscc.ops.registry import operator, operator_class, tensor_method
from mscc.tensors.shapes import as_axis
from mscc.tensors.tensor import Tensor, as_tensor, wrap

Step = Callable[[Value, list[Value]], Sequence[Value]]


def counted_loop(trip_count: Dim, initials: Sequence[Value], step: Step) -> list[Value]:
    """Calls `p.repeat`, or loops in Python when running eagerly.

    A step that gives rows needs at least one iteration there.
    """
    if not current_builder().evaluates:
        return p.repeat(trip_count, initials, step)
    assert isinstance(trip_count, int)
    carries, rows = list(initials), []
    for iteration in range(trip_count):
        results = step(p.scalar(iteration, int64), carries)
        carries = list(results[: len(carries)])
        rows.append([p.reshape(row, shape=(1, *row.shape)) for row in results[len(carries) :]])
    return [*carries, *(p.concat(*stack, axis=0) for stack in zip(*rows, strict=True))]


def _along(
    scan: Callable[..., Value], x: Value, axis: Any, start: float = 0, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    """Scans along `axis`, or without one along the flattened tensor. An exclusive scan begins with `start`."""
    flat = p.reshape(x, shape=(x.type.size,)) if axis is None or not x.rank else x
    along = 0 if axis is None else as_axis(axis, x.rank)
    items = p.flip(flat, along) if reverse else flat
    totals = scan(p.shifted(items, along, start) if exclusive else items, axis=along)
    return wrap(p.reshape(p.flip(totals, along) if reverse else totals, shape=flat.shape if axis is None else x.shape))


@operator("CumSum", init=["exclusive", "reverse"])
def cumsum(
    input: Any, axis: Any = None, dtype: Any = None, *, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    """Returns running totals along `axis`, or along the flattened tensor. Narrow integers and bools give int32."""
    x = read(input if dtype is None else cast(input, dtype))
    if dtype is None and not x.dtype.is_float and x.dtype.itemsize < 4:
        x = p.cast(x, dtype=int32)
    return _along(p.running_sum, x, axis, 0, exclusive, reverse)


tensor_method("cumsum")(cumsum)


@operator_class("CumProd", init=["exclusive", "reverse"])
def _running_product(input: Any, axis: Any, exclusive: bool = False, reverse: bool = False) -> Tensor:
    """Returns running products along `axis`, in the input's own dtype."""
    x = read(input)
    return _along(_complex_products if x.dtype.is_complex else p.running_product, x, axis, 1, exclusive, reverse)


def _complex_products(z: Value, *, axis: int) -> Value:
    if z.shape[axis] == 0:
        return z
    rows = p.move_axis(z, axis, 0)
    ones = p.full(z.type.with_shape(rows.shape[1:]), 1)
    _, totals = counted_loop(z.shape[axis], [ones], lambda at, total: [p.multiply(total[0], p.gather(rows, at))] * 2)
    return p.move_axis(totals, 0, axis)


@operator(method=True)
def cumprod(input: Any, axis: Any, dtype: Any = None) -> Tensor:
    """Returns running products along `axis`. Integers and bools give int64."""
    return _running_product(wrap(in_accumulator_dtype(input, dtype)), axis)


@operator("CumulativeLogsumexp", init=["exclusive", "reverse"], method=True)
def logcumsumexp(input: Any, axis: Any, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
    """Returns `log(cumsum(exp(x)))` without overflow."""
    return _along(p.running_logsumexp, read_float(input), axis, -math.inf, exclusive, reverse)


def _running_extreme(input: Any, axis: Any, is_largest: bool) -> tuple[Tensor, Tensor]:
    x, scan = read(input), p.running_max if is_largest else p.running_min
    along = as_axis(axis, x.rank)
    items = p.reshape(p.cast(x, dtype=int8) if x.dtype is bool_ else x, shape=x.shape or (1,))
    extremes, positions = p.cast(scan(items, axis=along), dtype=x.dtype), scan.leaders(items, along)
    return wrap(p.reshape(extremes, shape=x.shape)), wrap(p.reshape(positions, shape=x.shape))


@operator("Cummax", init=["axis"], method=True)
def cummax(input: Any, axis: int) -> tuple[Tensor, Tensor]:
    """Returns the largest element so far along `axis`, and its position: of equals, the last."""
    return _running_extreme(input, axis, True)


@operator("Cummin", init=["axis"], method=True)
def cummin(input: Any, axis: int) -> tuple[Tensor, Tensor]:
    """Returns the smallest element so far along `axis`, and its position as int32: of equals, the last."""
    smallest, positions = _running_extreme(input, axis, False)
    return smallest, wrap(p.cast(read(positions), dtype=int32))


@operator(method=True)
def diff(input: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    """Returns differences of neighbours along `axis`, taken `n` times, after joining `prepend` and `append`."""
    if n < 0:
        raise ValueError(f"the order of a difference cannot be negative, but is {n}")
    x = cat([part for part in (prepend, input, append) if part is not None], axis)
    before = (slice(None),) * as_axis(axis, x.ndim)
    for _ in range(n):
        later, earlier = x[(*before, slice(1, None))], x[(*before, slice(-1))]
        x = not_equal(later, earlier) if x.dtype is bool_ else later - earlier
    return x


@operator()
def trapz(y: Any, x: Any = None, *, dx: Any = 1.0, axis: int = -1) -> Tensor:
    """Returns the integral along `axis` by the trapezoid rule, over the points `x` or at the spacing `dx`."""
    heights = moveaxis(floats(y), axis, -1)
    if x is not None:
        points = as_tensor(x)
        dx = diff(moveaxis(points, as_axis(axis, heights.ndim) - heights.ndim, -1) if points.ndim > 1 else points)
    return sum_((heights[..., 1:] + heights[..., :-1]) * dx, -1) * 0.5
