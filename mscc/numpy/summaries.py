"""NumPy's reductions, running totals and histograms."""

from __future__ import annotations

import math
from typing import Any

from mscc import ops
from mscc.ir.dtypes import float64, int64
from mscc.numpy.arrays import EXPORTS, asarray, in_dtype, offer
from mscc.numpy.creating import linspace
from mscc.ops.arrays import segments
from mscc.ops.arrays.joining import cat
from mscc.ops.arrays.layout import moveaxis
from mscc.ops.arrays.searching import searchsorted
from mscc.ops.math import reductions, scans, statistics
from mscc.ops.math.elementwise import cast, equal, isnan, maximum, sqrt, square, where
from mscc.ops.operands import floats
from mscc.tensors.tensor import Tensor


@offer()
def sum_(a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False, initial: Any = None) -> Any:
    """Returns the sum over `axis`, and `initial`."""
    return a.sum(axis, dtype, keepdims, initial)


@offer()
def mean(a: Any, axis: Any = None, keepdims: bool = False, dtype: Any = None) -> Tensor:
    """Returns the mean over `axis`. That of integers is float32."""
    return in_dtype(reductions.mean(floats(a), axis, keepdims), dtype)


@offer("max")
def amax(a: Any, axis: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True) -> Tensor:
    """Returns the largest of `initial` and the elements over `axis` that `where` chooses."""
    return reductions.amax(a, axis, keepdims, initial=initial, where=where)


@offer("min")
def amin(a: Any, axis: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True) -> Tensor:
    """Returns the smallest of `initial` and the elements over `axis` that `where` chooses."""
    return reductions.amin(a, axis, keepdims, initial=initial, where=where)


def _reduction(name: str, operator: Any) -> None:
    def apply(a: Any, axis: Any = None, keepdims: bool = False) -> Any:
        return operator(a, axis, keepdims)

    apply.__name__, apply.__doc__ = name, operator.__doc__
    offer()(apply)


for _name in ("argmax", "argmin", "count_nonzero", "all", "any", "prod"):
    _reduction(_name, getattr(ops, _name))
_reduction("sometrue", reductions.any_)
_reduction("ptp", statistics.ptp)


@offer()
def var(x: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    """Returns the variance, which divides by the number of elements less `ddof`."""
    return statistics.var(x, axis, ddof, keepdims)


@offer()
def std(x: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    """Returns the square root of `var`."""
    return statistics.std(x, axis, ddof, keepdims)


@offer()
def average(x: Any, axis: Any = None, weights: Any = None, returned: bool = False) -> Any:
    """Returns the weighted mean; with `returned`, also the sum of the weights.

    A vector of weights lies along `axis`.
    """
    values = floats(x)
    scale = floats(1 if weights is None else asarray(weights))
    if 0 < scale.ndim < values.ndim:
        if scale.ndim > 1 or not isinstance(axis, int):
            raise ValueError("the weights must have the tensor's shape, or be a vector along one axis")
        scale = moveaxis(scale[(None,) * (values.ndim - 1)], -1, axis)
    total = scale.expand_as(values).sum(axis)
    result = (values * scale).sum(axis) / total
    return (result, total) if returned else result


@offer()
def nansum(a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Tensor:
    """Returns the sum, with NaN counted as zero."""
    return statistics.nansum(a, axis, keepdims, dtype=dtype)


@offer()
def nanmean(a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Tensor:
    """Returns the mean of the elements that are not NaN."""
    return in_dtype(statistics.nanmean(a, axis, keepdims), dtype)


@offer()
def nanvar(a: Any, axis: Any = None, dtype: Any = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    """Returns the variance of the elements that are not NaN."""
    squares = square(where(isnan(a), 0, a - nanmean(a, axis, keepdims=True)))
    freedom = sum_(~isnan(a), axis, keepdims=keepdims) - ddof
    return in_dtype(where(freedom > 0, sum_(squares, axis, keepdims=keepdims) / maximum(freedom, 1), math.nan), dtype)


@offer()
def nanstd(a: Any, axis: Any = None, dtype: Any = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    """Returns the square root of `nanvar`."""
    return in_dtype(sqrt(nanvar(a, axis, None, ddof, keepdims)), dtype)


def _nan_extreme(name: str, extreme: Any, neutral: float) -> None:
    def apply(a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Tensor:
        if not a.dtype.is_float:
            return in_dtype(extreme(a, axis, keepdims), dtype)
        found = extreme(where(isnan(a), neutral, a), axis, keepdims)
        return in_dtype(where(reductions.all_(isnan(a), axis, keepdims), math.nan, found), dtype)

    apply.__name__, apply.__doc__ = f"nan{name}", f"Returns `{name}` of the elements that are not NaN, or else NaN."
    offer()(apply)


_nan_extreme("max", amax, -math.inf)
_nan_extreme("min", amin, math.inf)


@offer()
def cumsum(a: Any, axis: Any = None, dtype: Any = None) -> Tensor:
    """Returns running totals along `axis`, or along the flattened tensor."""
    return scans.cumsum(a, axis, dtype)


@offer()
def nancumsum(a: Any, axis: Any = None, dtype: Any = None) -> Tensor:
    """Returns `cumsum`, with NaN counted as zero."""
    return cumsum(where(isnan(a), False, a), axis, dtype)


@offer()
def cumprod(a: Any, axis: Any = None, dtype: Any = None) -> Tensor:
    """Returns running products along `axis`, or along the flattened tensor."""
    return scans.cumprod(a, axis, dtype)


@offer()
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Tensor:
    """Returns differences of neighbours in the flattened tensor, between `to_begin` and `to_end`."""
    parts = (to_begin, scans.diff(ary.ravel()), to_end)
    return cat([asarray(part, ary.dtype).ravel() for part in parts if part is not None])


@offer()
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    """Returns central differences along each axis, and one-sided ones at the ends. `varargs` are even spacings."""
    axes = list(range(f.ndim)) if axis is None else [axis] if isinstance(axis, int) else list(axis)
    if edge_order != 1 or any(asarray(spacing).ndim for spacing in varargs):
        raise NotImplementedError("gradient takes only even spacings, and edge_order=1")
    slopes = []
    for along, spacing in zip(axes, varargs if len(varargs) > 1 else (varargs or (1,)) * len(axes), strict=True):
        x = moveaxis(floats(f), along, 0)
        steps = cat([(x[1] - x[0])[None], (x[2:] - x[:-2]) * 0.5, (x[-1] - x[-2])[None]])
        slopes.append(moveaxis(steps / spacing, 0, along))
    return slopes[0] if len(slopes) == 1 else slopes


@offer()
def trapz(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Tensor:
    """Returns the integral along `axis` by the trapezoid rule."""
    return scans.trapz(y, x, dx=dx, axis=axis)


def _variables(m: Any, y: Any, rowvar: bool) -> Tensor:
    parts = [asarray(each) for each in (m, y) if each is not None]
    return cat([EXPORTS["atleast_2d"](each if rowvar else each.T) for each in parts])


@offer()
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    dtype: Any = None,
) -> Tensor:
    """Returns the covariances of the rows of `m` and `y`, or of their columns."""
    correction = int(not bias) if ddof is None else ddof
    found = statistics.cov(_variables(m, y, rowvar), correction=correction, fweights=fweights, aweights=aweights)
    return in_dtype(found, dtype)


@offer()
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, dtype: Any = None) -> Tensor:
    """Returns Pearson's correlations of the rows of `x` and `y`, or of their columns."""
    covariances = cov(x, y, rowvar)
    if not covariances.ndim:
        return in_dtype(covariances / covariances, dtype)
    deviations = sqrt(covariances.diagonal())
    return in_dtype((covariances / deviations / deviations[:, None]).clamp(-1, 1), dtype)


@offer()
def bincount(x: Any, weights: Any = None, minlength: int = 0, length: int | None = None) -> Tensor:
    """Returns how often each integer from 0 to the largest, or below `length`, occurs, or the total of its weights."""
    counts = segments.bincount(x, weights, minlength if length is None else length)
    return floats(counts[:length])


@offer()
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Tensor:
    """Returns the given edges, or those of `bins` equal bins over `range` or over the data."""
    if not isinstance(bins, int):
        return asarray(bins)
    low, high = (cast(end, float64) for end in ((a.amin(), a.amax()) if range is None else range))
    margin = equal(low, high) * 0.5
    edges: Tensor = linspace(low - margin, high + margin, bins + 1, dtype=floats(a).dtype)
    return edges


@offer(arrays=0)
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, weights: Any = None, density: bool = False
) -> tuple[Tensor, list[Tensor]]:
    """Returns how many points lie in each cell of a grid, and its edges.

    The points are rows, or a sequence of coordinates.
    """
    is_sequence = isinstance(sample, list | tuple)
    columns: Any = [asarray(x) for x in sample] if is_sequence else asarray(sample).reshape(len(sample), -1).T
    choices = [bins] * len(columns) if isinstance(bins, int) else bins
    settings = zip(columns, choices, range or [None] * len(columns), strict=True)
    edges = [histogram_bin_edges(*each) for each in settings]
    cell, is_inside, volume = cast(0, int64), asarray(True), asarray(1.0)
    for x, edge in zip(columns, edges, strict=True):
        # The last bin includes its upper edge.
        cell = cell * (len(edge) - 1) + searchsorted(edge[1:-1], x, right=True)
        is_inside = is_inside & (x >= edge[0]) & (x <= edge[-1])
        volume = volume[..., None] * edge.diff()
    counts = floats(segments.tally(where(is_inside, cell, -1), volume.size, weights)).reshape(volume.shape)
    return counts / counts.sum() / volume if density else counts, edges


@offer()
def histogram(
    a: Any, bins: Any = 10, range: Any = None, weights: Any = None, density: bool = False
) -> tuple[Tensor, Tensor]:
    """Returns how many elements lie in each bin, as floats, and the edges."""
    counts, (edges,) = histogramdd([a.ravel()], [bins], [range], weights, density)
    return counts, edges


@offer(arrays=2)
def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, weights: Any = None, density: bool = False
) -> tuple[Tensor, ...]:
    """Returns how many points lie in each cell of a grid, as floats, and the edges along both axes."""
    counts, edges = histogramdd(
        [x, y], bins if isinstance(bins, int) or len(bins) == 2 else [bins] * 2, range, weights, density
    )
    return counts, *edges
