"""This module compiles reductions, running totals, differences and statistics."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mscc import numpy as mnp
from mscc import ops
from mscc import primitives as p
from mscc.ndarray.operands import (
    as_axes,
    as_axis,
    cast,
    cast_same_kind,
    common,
    compiles,
    dtype_of,
    giving_numpy,
    inexact,
    is_weak,
    operand,
    require_supported,
    result_type,
    to_array,
    with_out,
)
from mscc.ndarray.ufuncs import compute
from mscc.ops.arrays.sorting import between_ranks
from mscc.ops.math.complex_numbers import squared_size
from mscc.staging.objects.source import interpreted
from mscc.tensors.ndarrays import UFUNC_METHODS
from mscc.tensors.shapes import as_dim, require_equal
from mscc.tensors.tensor import number_of_dim, value_of, wrap
from mscc.tensors.trace import invoke

_REDUCTIONS: dict[Any, Callable[..., Any]] = {
    np.add: ops.sum,
    np.multiply: ops.prod,
    np.maximum: ops.amax,
    np.minimum: ops.amin,
    np.logical_and: ops.all,
    np.logical_or: ops.any,
    np.logaddexp: ops.logsumexp,
}
_SCANS: dict[Any, Callable[..., Any]] = {
    np.add: ops.cumsum,
    np.multiply: ops.cumprod,
    np.maximum: lambda x, axis: ops.cummax(x, axis)[0],
    np.minimum: lambda x, axis: ops.cummin(x, axis)[0],
    np.logaddexp: ops.logcumsumexp,
}


def _accumulator(ufunc: Any, x: Any, dtype: Any) -> Any:
    """Return the dtype in which NumPy reduces."""
    return ufunc.reduce(np.ones(1, dtype_of(x)), dtype=dtype).dtype


def _reduce(
    ufunc: Any,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    require_supported(ufunc in _REDUCTIONS)
    x = operand(array)
    wanted, axes = _accumulator(ufunc, x, dtype), as_axes(axis, x.ndim)
    x = cast(x, wanted)
    if where is not True:
        neutral = initial if ufunc.identity is None else ufunc.identity
        require_supported(neutral is not None)
        x = ops.where(operand(where, bool), x, operand(neutral, wanted))
    if ufunc.identity is None and initial is not None and axes:
        result = _REDUCTIONS[ufunc](x, axes, keepdims, initial=operand(initial, wanted))
    else:
        result = cast(_REDUCTIONS[ufunc](x, axes, keepdims), wanted) if axes else x
        result = result if initial is None else compute(ufunc, result, operand(initial, wanted))
    require_supported(out is None or out.ndim == result.ndim)
    return with_out(result, out)


def _accumulate(ufunc: Any, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    require_supported(ufunc in _SCANS)
    x, along = (operand(array).ravel(), 0) if axis is None else (operand(array), axis)
    wanted = _accumulator(ufunc, x, dtype)
    return with_out(cast(_SCANS[ufunc](cast(x, wanted), as_axis(along, x.ndim)), wanted), out)


@interpreted
def _each_segment(ufunc: Any, rows: Any, starts: Any, ends: Any) -> Any:
    return np.array([ufunc.reduce(rows[starts[at] : ends[at]]) for at in range(len(starts))])


def _reduceat(ufunc: Any, array: Any, indices: Any, axis: int = 0) -> Any:
    rows, starts = ops.moveaxis(operand(array), axis, 0), operand(indices, np.intp)
    require_supported(ufunc in _REDUCTIONS and starts.ndim == 1 and starts._type.shape != (0,))
    p.require(value_of(ops.all((starts >= 0) & (starts < rows.shape[0]))), IndexError, "an index is out of bounds")
    # A segment that would be empty is its first element.
    ends = ops.maximum(ops.cat([starts, operand([rows.shape[0]])])[1:], starts + 1)
    return ops.moveaxis(operand(invoke(_each_segment, ufunc, *map(to_array, (rows, starts, ends)))), 0, axis)


UFUNC_METHODS.update(
    reduceat=giving_numpy(_reduceat), reduce=giving_numpy(_reduce), accumulate=giving_numpy(_accumulate)
)


def _without_nan(a: Any, neutral: float) -> Any:
    x = operand(a)
    return ops.where(ops.isnan(x), neutral, x) if x.dtype.is_float else x


def _register_total(name: str, ufunc: Any) -> None:
    @compiles(name, methods=name)
    def total(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        return _reduce(ufunc, a, axis, dtype, out, keepdims, initial, where)

    @compiles(f"cum{name}", methods=f"cum{name}")
    def running(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        return _accumulate(ufunc, a, axis, dtype, out)

    compiles(f"nan{name}")(
        lambda a, axis=None, dtype=None, *, keepdims=False: total(
            _without_nan(a, ufunc.identity), axis, dtype, None, keepdims
        )
    )
    compiles(f"nancum{name}")(lambda a, axis=None, dtype=None: running(_without_nan(a, ufunc.identity), axis, dtype))


def _register_extreme(name: str, ufunc: Any) -> None:
    @compiles(f"{name} a{name}", methods=name)
    def extreme(
        a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Any:
        return _reduce(ufunc, a, axis, None, out, keepdims, initial, where)

    @compiles(f"arg{name}", methods=f"arg{name}")
    def position(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        return cast(getattr(ops, f"arg{name}")(operand(a), axis, keepdims), np.intp)

    @compiles(f"nanarg{name}")
    def position_without_nan(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        has_numbers = _reduce(np.logical_or, ~ops.isnan(inexact(a)), axis)
        p.require(value_of(ops.all(has_numbers)), ValueError, "All-NaN slice encountered")
        return position(_without_nan(a, -math.inf if ufunc is np.maximum else math.inf), axis, keepdims=keepdims)

    compiles(f"nan{name}")(
        lambda a, axis=None, *, keepdims=False: getattr(mnp, f"nan{name}")(operand(a), axis, None, keepdims)
    )


def _register_test(name: str, ufunc: Any) -> None:
    @compiles(name, methods=name)
    def test(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> Any:
        return _reduce(ufunc, a, axis, None, out, keepdims, None, where)


_register_total("sum", np.add)
_register_total("prod", np.multiply)
_register_extreme("max", np.maximum)
_register_extreme("min", np.minimum)
_register_test("all", np.logical_and)
_register_test("any", np.logical_or)


def _sum(x: Any, axis: Any, keepdims: bool = False) -> Any:
    return _reduce(np.add, x, axis, keepdims=keepdims)


def _count(x: Any, axis: Any, keepdims: bool, where: Any) -> Any:
    if where is True:
        return math.prod(x.shape[at] for at in as_axes(axis, x.ndim))
    return _sum(ops.broadcast_to(operand(where, bool), x.shape), axis, keepdims)


def _floats(a: Any, dtype: Any) -> tuple[Any, Any]:
    """Return the operand of a mean in a dtype that can hold its sum, and the dtype of the result."""
    x = inexact(a) if dtype is None else operand(a, dtype)
    require_supported(x.dtype.is_inexact)
    return cast(x, np.promote_types(dtype_of(x), np.float32)), dtype_of(x)


@compiles("mean", methods="mean")
def _mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    x, wanted = _floats(a, dtype)
    total = _reduce(np.add, x, axis, keepdims=keepdims, where=where)
    return with_out(cast(total / _count(x, axis, keepdims, where), wanted), out)


@compiles("var", methods="var")
def _var(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False, where: Any = True
) -> Any:
    x, wanted = _floats(a, dtype)
    deviations = x - _mean(x, axis, keepdims=True, where=where)
    total = _reduce(np.add, squared_size(deviations), axis, keepdims=keepdims, where=where)
    return cast(
        total / ops.maximum(operand(_count(x, axis, keepdims, where) - ddof, dtype_of(total)), 0),
        wanted.type().real.dtype,
    )


@compiles("std", methods="std")
def _std(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False, where: Any = True
) -> Any:
    return ops.sqrt(_var(a, axis, dtype, ddof=ddof, keepdims=keepdims, where=where))


compiles("nanmean")(lambda a, axis=None, *, keepdims=False: mnp.nanmean(inexact(a), axis, None, keepdims))
compiles("nanvar")(lambda a, axis=None, *, ddof=0, keepdims=False: mnp.nanvar(inexact(a), axis, None, ddof, keepdims))
compiles("nanstd")(lambda a, axis=None, *, ddof=0, keepdims=False: mnp.nanstd(inexact(a), axis, None, ddof, keepdims))
compiles("count_nonzero")(lambda a, axis=None, *, keepdims=False: _sum(operand(a, bool), axis, keepdims))


@compiles("ptp")
def _ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _reduce(np.maximum, a, axis, keepdims=keepdims) - _reduce(np.minimum, a, axis, keepdims=keepdims)


@compiles("average")
def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return _mean(a, axis, keepdims=keepdims)
    x, scale = common(inexact(a), weights)
    if scale.ndim != x.ndim:
        require_supported(scale.ndim == 1 and isinstance(axis, int))
        scale = ops.moveaxis(scale[(None,) * (x.ndim - 1)], -1, axis)
    for along in as_axes(axis, x.ndim):
        require_equal(x._type.shape[along], scale._type.shape[along], "the weights must have the shape of the array")
    total = _sum(scale, axis, keepdims)
    p.require(value_of(ops.all(total != 0)), ZeroDivisionError, "Weights sum to zero, can't be normalized")
    return _sum(x * scale, axis, keepdims) / total


def _rows(x: Any, axis: Any) -> tuple[Any, Any, Any]:
    """Return it with the axes to reduce merged into the last, how many numbers each row has, and its length.

    A row that may be empty gets a NaN, which sorts last and so is found only where there is no number.
    """
    axes = as_axes(axis, x.ndim)
    rest = x.ndim - len(axes)
    moved = ops.moveaxis(x, axes, tuple(range(rest, x.ndim))) if axes else x
    size = math.prod(moved.shape[rest:])
    rows = moved.reshape((*moved.shape[:rest], size))
    if not (isinstance(size, int) and size):
        rows = ops.cat([rows, ops.full((*moved.shape[:rest], 1), math.nan, dtype=x.dtype)], -1)
    return rows, _sum(~ops.isnan(rows), -1, keepdims=True), size


def _kept_shape(x: Any, axis: Any) -> tuple[Any, ...]:
    return tuple(1 if at in as_axes(axis, x.ndim) else size for at, size in enumerate(x.shape))


def _interpolated(a: Any, q: Any, axis: Any, keepdims: bool, skips_nan: bool) -> Any:
    x, levels = inexact(a), operand(q, float)
    # A whole `q` picks elements, which then keep their dtype.
    require_supported(levels.ndim < 2 and (operand(q).dtype.is_float or operand(a).dtype.is_float))
    p.require(value_of(ops.all((levels >= 0) & (levels <= 1))), ValueError, "Quantiles must be in the range [0, 1]")
    rows, count, size = _rows(x, axis)
    if not skips_nan:
        p.require(value_of(operand(size) > 0), IndexError, "an empty axis has no quantiles")
    places = levels.ravel() * cast(ops.maximum(count - 1, 0), float)
    low, high = between_ranks(rows, ops.floor(places), ops.ceil(places))
    result = ops.where(low == high, low, low + (high - low) * (places - ops.floor(places)))
    result = ops.moveaxis(result if skips_nan else ops.where(count < size, math.nan, result), -1, 0)
    shape = _kept_shape(x, axis) if keepdims else rows.shape[:-1]
    return cast(result.reshape((*levels.shape, *shape)), result_type(x, q))


def _middle(a: Any, axis: Any, keepdims: bool, skips_nan: bool) -> Any:
    x, wanted = _floats(a, None)
    rows, count, size = _rows(x, axis)
    low, high = between_ranks(rows, ops.maximum(count - 1, 0) // 2, count // 2)
    middle = ops.where(count % 2 == 1, low, (low + high) / 2)
    result = cast(middle if skips_nan else ops.where(count < size, math.nan, middle), wanted)
    return result.reshape(_kept_shape(x, axis) if keepdims else rows.shape[:-1])


@compiles("quantile")
def _quantile(a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False) -> Any:
    require_supported(method == "linear")
    return _interpolated(a, q, axis, keepdims, False)


@compiles("percentile")
def _percentile(a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False) -> Any:
    return _quantile(a, q / 100 if is_weak(q) else compute(np.divide, q, 100), axis, method=method, keepdims=keepdims)


@compiles("median")
def _median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _middle(a, axis, keepdims, False)


@compiles("nanquantile")
def _nanquantile(a: Any, q: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _interpolated(a, q, axis, keepdims, True)


@compiles("nanpercentile")
def _nanpercentile(a: Any, q: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _nanquantile(a, q / 100 if is_weak(q) else compute(np.divide, q, 100), axis, keepdims=keepdims)


@compiles("nanmedian")
def _nanmedian(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _middle(a, axis, keepdims, True)


@compiles("ediff1d")
def _ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    x = operand(ary).ravel()
    parts = (to_begin, compute(np.subtract, x[1:], x[:-1]), to_end)
    return ops.cat([cast_same_kind(operand(each), dtype_of(x)).ravel() for each in parts if each is not None])


@compiles("diff")
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    require_supported(n >= 0)
    if not n:
        return a
    rest = ops.moveaxis(operand(a), axis, 0).shape[1:]
    parts = common(*(each for each in (prepend, a, append) if each is not None))
    x = ops.cat([ops.moveaxis(y, axis, 0) if y.ndim else ops.broadcast_to(y, (1, *rest)) for y in parts])
    for _ in range(n):
        x = x[1:] != x[:-1] if x.dtype.is_bool else x[1:] - x[:-1]
    return ops.moveaxis(x, 0, axis)


@compiles("gradient")
def _gradient(f: Any, *varargs: Any, axis: Any = None) -> Any:
    x = inexact(f)
    axes = as_axes(axis, x.ndim)
    spacings = [operand(each, dtype_of(x)) for each in varargs or (1,)]
    slopes = []
    for along, spacing in zip(axes, spacings * len(axes) if len(spacings) == 1 else spacings, strict=True):
        y = ops.moveaxis(x, along, 0)
        steps = (spacing[1:] - spacing[:-1])[(..., *[None] * (x.ndim - 1))] if spacing.ndim else spacing
        forward = (y[1:] - y[:-1]) / steps
        if spacing.ndim:
            inner = (forward[1:] * steps[:-1] + forward[:-1] * steps[1:]) / (steps[:-1] + steps[1:])
        else:
            inner = (y[2:] - y[:-2]) / (2 * steps)
        slopes.append(ops.moveaxis(ops.cat([forward[0][None], inner, forward[-1][None]]), 0, along))
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


@compiles("trapezoid trapz")
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    heights = ops.moveaxis(operand(y), axis, -1)
    if x is not None:
        points = operand(x)
        dx = _diff(points if points.ndim == 1 else ops.moveaxis(points, axis, -1))
    return _sum(compute(np.divide, compute(np.multiply, dx, heights[..., 1:] + heights[..., :-1]), 2.0), -1)


def _doubles(*things: Any) -> list[Any]:
    return [None if each is None else operand(each, float) for each in things]


@compiles("cov")
def _cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    first, second = _doubles(m, y)
    return to_array(mnp.cov(first, second, rowvar=rowvar, bias=bias, ddof=ddof))


@compiles("corrcoef")
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    first, second = _doubles(x, y)
    return mnp.corrcoef(first, second, rowvar=rowvar)


@compiles("bincount")
def _bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    counts = ops.bincount(operand(x), _doubles(weights)[0], minlength)
    return cast(counts, np.intp if weights is None else float)


def _extent(x: Any) -> tuple[Any, Any]:
    """Return the least and the greatest element, or 0 and 1 if there is none."""
    low, high = (_reduce(ufunc, x, initial=start) for ufunc, start in ((np.minimum, math.inf), (np.maximum, -math.inf)))
    return ops.where(low > high, 0, low), ops.where(low > high, 1, high)


@compiles("histogram")
def _histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    x = operand(a).ravel()
    require_supported(not isinstance(bins, str))
    if (given := operand(bins)).dtype.is_integer and not given.ndim:
        require_supported(inexact(x).itemsize == 8)
        p.require(value_of(given > 0), ValueError, "`bins` must be positive, when an integer")
        bins = number_of_dim(as_dim(bins))
        low, high = _extent(inexact(x)) if range is None else (operand(end, float) for end in range)
        p.require(
            value_of(ops.isfinite(high - low) & (low <= high)), ValueError, "the range is not finite, or is reversed"
        )
        low, high = ops.where(low == high, low - 0.5, low), ops.where(low == high, high + 0.5, high)
        places = ops.arange(bins + 1)
        edges = ops.where(places == bins, high, cast(places, float) * ((high - low) / bins) + low)
    else:
        edges = operand(bins)
        require_supported(edges.ndim == 1)
        p.require(value_of(~ops.any(edges[:-1] > edges[1:])), ValueError, "`bins` must increase monotonically")
    x, limits = common(x, edges)
    scale = ops.ones_like(cast(x, np.intp)) if weights is None else operand(weights).ravel()
    # The last bin includes its upper edge.
    cells, is_inside = ops.searchsorted(limits[1:-1], x, right=True), (x >= limits[0]) & (x <= limits[-1])
    empty = ops.zeros_like(cast(edges[1:], dtype_of(scale)))
    updates = ops.where(is_inside, scale, 0)
    counts = wrap(p.scatter(value_of(empty), value_of(updates), value_of(cast(cells, np.intp)), accumulate=True))
    return cast(counts, float) / cast(_diff(edges), float) / _sum(counts, None) if density else counts, edges
