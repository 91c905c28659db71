"""Moments, order statistics, and reductions that leave NaN out."""

from __future__ import annotations

import math
from typing import Any

from mscc import primitives as p
from mscc.ir.dtypes import float32, float64, int64
from mscc.ops.arrays.creation import ones, zeros_like
from mscc.ops.arrays.layout import dims_of, expand_dims, moveaxis, one_sequence, ravel, reshaped, squeeze
from mscc.ops.arrays.sorting import at_ranks, between_ranks
from mscc.ops.linalg.matmul import matmul
from mscc.ops.math.complex_numbers import squared_size
from mscc.ops.math.elementwise import (
    cast,
    equal,
    floor,
    isclose,
    isfinite,
    isnan,
    maximum,
    minimum,
    sqrt,
    square,
    where,
)
from mscc.ops.math.reductions import all_, amax, amin, mean, reduce_sum, reduced_size, sum_
from mscc.ops.operands import count, floats, inexact, read
from mscc.ops.registry import operator, operator_class, tensor_method
from mscc.tensors.indexing import checked_index
from mscc.tensors.shapes import as_axis, as_shape, broadcast_to, larger, require_equal
from mscc.tensors.tensor import Tensor, as_tensor, wrap


@operator()
def var(input: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    """Returns the variance, which divides by the number of elements less `ddof`."""
    x = inexact(input)
    wide = cast(x, float32) if x.itemsize < 4 else x
    squares = sum_(squared_size(wide - mean(wide, axis, True)), axis, keepdims)
    return cast(squares / maximum(count(reduced_size(read(x), axis), squares.dtype) - ddof, 0), x.dtype.real)


@operator()
def std(input: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    """Returns the square root of `var`."""
    return sqrt(var(input, axis, ddof, keepdims))


def _dispersion_method(statistic: Any) -> None:
    def method(
        input: Tensor,
        axis: Any = None,
        ddof: int = 0,
        keepdims: bool = False,
        *,
        correction: int | None = None,
        keepdim: bool | None = None,
    ) -> Any:
        """Divides by the number of elements less `ddof`. With `keepdim`, that is `correction`, or 1."""
        if correction is None:
            correction = ddof if keepdim is None else ddof or 1
        return statistic(input, axis, correction, keepdims or bool(keepdim))

    tensor_method(statistic.__name__)(method)


_dispersion_method(var)
_dispersion_method(std)


@operator()
def var_mean(input: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """Returns the variance and the mean."""
    return var(input, axis, ddof, keepdims), mean(inexact(input), axis, keepdims)


@operator()
def std_mean(input: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """Returns the standard deviation and the mean."""
    return std(input, axis, ddof, keepdims), mean(inexact(input), axis, keepdims)


@operator_class("ReduceStd", init=["axis", "unbiased", "keep_dims"])
def _reduce_std(input: Any, axis: Any = (), unbiased: bool = True, keep_dims: bool = False) -> tuple[Tensor, Tensor]:
    """Returns the standard deviation and the mean."""
    return std_mean(input, axis, unbiased, keep_dims)


@operator(method=True)
def aminmax(input: Any, *, axis: Any = 0, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """Returns the smallest and the largest elements over `axis`."""
    return amin(input, axis, keepdims), amax(input, axis, keepdims)


@tensor_method("ptp")
def ptp(input: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """Returns the largest element less the smallest."""
    return amax(input, axis, keepdims) - amin(input, axis, keepdims)


@operator(method=True)
def nansum(input: Any, axis: Any = None, keepdims: bool = False, *, dtype: Any = None) -> Tensor:
    """Returns the sum, with NaN counted as zero."""
    return sum_(where(isnan(input), False, input), axis, keepdims, dtype=dtype)


@operator(method=True)
def nanmean(input: Any, axis: Any = None, keepdims: bool = False, *, dtype: Any = None) -> Tensor:
    """Returns the mean of the elements that are not NaN."""
    x = floats(input if dtype is None else cast(input, dtype))
    wide = cast(x, float32) if x.itemsize < 4 else x
    return cast(nansum(wide, axis, keepdims) / sum_(~isnan(x), axis, keepdims), x.dtype)


def _rows(input: Any, axis: Any) -> tuple[Tensor, Tensor]:
    """Returns the elements with `axis` last, and how many in each row are not NaN."""
    x = as_tensor(input)
    rows = ravel(x) if axis is None or not x.ndim else moveaxis(x, axis, -1)
    size = dims_of(rows)[-1]
    require_equal(larger(size, 1), size, "an empty axis has no order statistics")
    return rows, sum_(~isnan(rows), -1, True)


def _as_reduced(rows: Tensor, input: Any, axis: Any, keepdims: bool) -> Tensor:
    """Takes a result for each row to the shape of a reduction over `axis`."""
    dims = dims_of(input)
    is_reduced = [axis is None or each == as_axis(axis, len(dims)) for each in range(len(dims))]
    pairs = zip(dims, is_reduced, strict=True)
    return reshaped(rows, tuple(1 if is_gone else dim for dim, is_gone in pairs if keepdims or not is_gone))


def _median(input: Any, axis: Any, keepdims: bool, skips_nan: bool) -> tuple[Tensor, Tensor]:
    rows, present = _rows(input, axis)
    middle = maximum(present - 1, 0) // 2
    # NaN sorts last, so the first one stands right after the numbers.
    place = middle if skips_nan else where(present < rows.shape[-1], present, middle)
    value, position = (_as_reduced(x, input, axis, keepdims) for x in at_ranks(rows, place))
    return value, position


@operator(method=True)
def median(input: Any, axis: Any = -1, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """Returns the middle element along `axis`, or the lower of two, and its position. Any NaN makes it NaN."""
    return _median(input, axis, keepdims, False)


@operator(method=True)
def nanmedian(input: Any, axis: Any = -1, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """Returns `median` of the elements that are not NaN."""
    return _median(input, axis, keepdims, True)


@operator_class("Median", init=["global_median", "axis", "keep_dims", "ignore_nan"])
def _median_class(
    input: Any, global_median: bool = False, axis: int = 0, keep_dims: bool = False, ignore_nan: bool = False
) -> tuple[Tensor, Tensor]:
    """Returns the middle element along `axis` and its position, or that of all elements and 0."""
    value, position = _median(input, None if global_median else axis, keep_dims, ignore_nan)
    return value, zeros_like(position) if global_median else position


@operator(method=True)
def kthvalue(input: Any, k: Any, axis: int = -1, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """Returns the `k`-th smallest element along `axis`, counted from 1, and its position."""
    rows, _ = _rows(input, axis)
    p.require(read(as_tensor(k) >= 1), ValueError, "k counts from 1")
    rank = wrap(checked_index(read(reshaped(as_tensor(k) - 1, (1,))), dims_of(rows)[-1]))
    value, position = (_as_reduced(x, input, axis, keepdims) for x in at_ranks(rows, rank))
    return value, position


def _quantile(input: Any, q: Any, axis: Any, keepdims: bool, skips_nan: bool) -> Tensor:
    values, present = _rows(floats(input), axis)
    share = cast(q, float64)
    p.require(read(all_((share >= 0) & (share <= 1))), ValueError, "a quantile lies between 0 and 1")
    last = maximum(present - 1, 0)
    place = ravel(share) * last
    below = cast(floor(place), int64)
    low, high = between_ranks(values, below, minimum(below + 1, last))
    weight = cast(place - below, values.dtype)
    is_exact = equal(weight, 0) & ~isfinite(high - low)
    rows = where(is_exact, low, low * (1 - weight) + where(is_exact, 0, high) * weight)
    if not skips_nan:
        rows = where(present < values.shape[-1], math.nan, rows)
    shape = dims_of(_as_reduced(present, input, axis, keepdims))
    return reshaped(moveaxis(rows, -1, 0), (*dims_of(share), *shape))


@operator(method=True)
def quantile(input: Any, q: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """Returns the quantiles `q`, interpolated linearly. A vector of them gives a leading axis."""
    return _quantile(input, q, axis, keepdims, False)


@operator(method=True)
def nanquantile(input: Any, q: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """Returns `quantile` of the elements that are not NaN."""
    return _quantile(input, q, axis, keepdims, True)


@operator(method=True)
def cov(input: Any, *, correction: Any = 1, fweights: Any = None, aweights: Any = None) -> Tensor:
    """Returns the covariances of the rows.

    `fweights` repeats the observations in the columns, and `aweights` weighs them.
    """
    x = floats(input)
    if x.ndim > 2:
        raise ValueError(f"cov takes a tensor of rank 2 at most, not {x.ndim}")
    x = reshaped(x, ((1, 1, *dims_of(x)))[-2:])
    importance = ones(x.shape[1], x.dtype) if aweights is None else cast(aweights, x.dtype)
    weights = importance if fweights is None else importance * cast(fweights, x.dtype)
    total = sum_(weights)
    centred = x - sum_(x * weights, 1, True) / total
    freedom = maximum(total - correction * sum_(weights * importance) / total, 0)
    return squeeze(matmul(centred * weights, centred.T) / freedom)


@tensor_method("allclose")
def allclose(input: Any, other: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Any:
    """Returns whether `isclose` holds everywhere, as a bool."""
    return all_(isclose(input, other, rtol, atol, equal_nan)).item()


@operator_class("EqualCount")
def _equal_count(x: Any, y: Any) -> Tensor:
    """Returns the number of equal elements, as a vector of one element in their dtype."""
    return expand_dims(cast(sum_(equal(x, y)), as_tensor(x).dtype), 0)


@operator_class("SquareSumAll")
def _square_sums(x: Any, y: Any) -> tuple[Tensor, Tensor]:
    """Returns the sum of squares of each tensor."""
    return reduce_sum(square(x)), reduce_sum(square(y))


@tensor_method("sum_to_size")
def _sum_to_size(input: Tensor, *sizes: Any) -> Tensor:
    """Undoes a broadcast from that shape, by summing."""
    x, shape = read(input), as_shape(one_sequence(sizes))
    broadcast_to(p.zeros(x.type.with_shape(shape)), x.shape)
    axes = tuple(axis for axis, size in enumerate((1,) * (x.rank - len(shape)) + shape) if size == 1)
    return reshaped(reduce_sum(input, axes, skip_mode=True), shape)
