"""Sums, products, means and extremes over axes."""

from __future__ import annotations

from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, DType, Value, product
from mscc.ir.dtypes import HALVES, bool_, float32, int8, int32, int64, uint64
from mscc.ops.math.elementwise import cast, exp, isfinite, log, maximum, minimum, real_div, where
from mscc.ops.operands import count, read, read_float
from mscc.ops.registry import operator, operator_class, tensor_method
from mscc.tensors.promotion import operand_value
from mscc.tensors.shapes import as_axes, as_axis, is_nonnegative
from mscc.tensors.tensor import Tensor, as_dtype, as_tensor, wrap


def _restored(result: Value, x: Value, axes: p.Axes, keepdims: bool) -> Tensor:
    kept = tuple(1 if axis in axes else dim for axis, dim in enumerate(x.shape))
    return wrap(p.reshape(result, shape=kept) if keepdims else result)


def _reduce(reduction: p.Reduction, x: Value, axis: Any, keepdims: bool) -> Tensor:
    axes = as_axes(axis, x.rank)
    is_complex_product = reduction is p.reduce_prod and x.dtype.is_complex
    return _restored(_complex_product(x, axes) if is_complex_product else reduction(x, axes=axes), x, axes, keepdims)


def _complex_product(z: Value, axes: p.Axes) -> Value:
    kept = tuple(axis for axis in range(z.rank) if axis not in axes)
    shape, size = tuple(z.shape[axis] for axis in kept), product(z.shape[axis] for axis in axes)
    rows, ones = p.reshape(p.permute(z, axes=(*axes, *kept)), shape=(size, *shape)), p.full(z.type.with_shape(shape), 1)
    return p.repeat(size, [ones], lambda at, totals: [p.multiply(totals[0], p.gather(rows, at))])[0]


def in_accumulator_dtype(input: Any, dtype: Any) -> Value:
    """Totals of integers are taken in 64 bits, unless the caller chooses."""
    x = read(input)
    own = x.dtype if x.dtype.is_inexact or x.dtype is uint64 else int64
    return p.cast(x, dtype=own if dtype is None else as_dtype(dtype))


def reduced_size(x: Value, axis: Any) -> Dim:
    """Returns how many elements go into each result."""
    return product(x.shape[each] for each in as_axes(axis, x.rank))


@operator()
def sum_(input: Any, axis: Any = None, keepdims: bool = False, *, dtype: Any = None) -> Tensor:
    """Returns the sum over `axis`, or over everything. Integers and bools give int64."""
    return _reduce(p.reduce_sum, in_accumulator_dtype(input, dtype), axis, keepdims)


@tensor_method("sum")
def _sum(input: Tensor, axis: Any = None, dtype: Any = None, keepdims: bool = False, initial: Any = None) -> Tensor:
    """Returns the sum over `axis`, in NumPy's order of arguments or as `sum(dim, keepdim)`."""
    if isinstance(dtype, bool):
        dtype, keepdims = None, dtype
    total = sum_(input, axis, keepdims, dtype=dtype)
    return total if initial is None else total + initial


@operator("ReduceSum", init=["keep_dims", "skip_mode"])
def reduce_sum(input: Any, axis: Any = (), keep_dims: bool = False, skip_mode: bool = False) -> Tensor:
    """Returns the sum in the input's own dtype. With `skip_mode`, an empty tuple of axes reduces none."""
    x = read(input)
    if skip_mode and isinstance(axis, tuple | list) and not axis:
        return wrap(x)
    return _reduce(p.reduce_any if x.dtype is bool_ else p.reduce_sum, x, axis, keep_dims)


@operator(method=True)
def prod(input: Any, axis: Any = None, keep_dims: bool = False, dtype: Any = None) -> Tensor:
    """Returns the product over `axis`. Integers and bools give int64."""
    return _reduce(p.reduce_prod, in_accumulator_dtype(input, dtype), axis, keep_dims)


@operator("ReduceProd", init=["keep_dims"])
def reduce_prod(input: Any, axis: Any = (), keep_dims: bool = False) -> Tensor:
    """Returns the product in the input's own dtype."""
    return _reduce(p.reduce_prod, read(input), axis, keep_dims)


@operator("ReduceMean", init=["keep_dims"], aliases=["reduce_mean"], method=True)
def mean(input: Any, axis: Any = None, keep_dims: bool = False, *, dtype: Any = None) -> Tensor:
    """Returns the mean over `axis`. That of integers drops its fraction."""
    x = read(input if dtype is None else cast(input, dtype))
    wide = (
        in_accumulator_dtype(wrap(x), float32)
        if x.dtype in HALVES
        else x
        if x.dtype.is_inexact
        else in_accumulator_dtype(wrap(x), None)
    )
    total = _reduce(p.reduce_sum, wide, axis, keep_dims)
    return cast(real_div(total, count(reduced_size(x, axis), wide.dtype.real)), x.dtype)


@operator("ReduceAll", init=["keep_dims"], method=True)
def all_(input: Any, axis: Any = None, keep_dims: bool = False) -> Tensor:
    """Returns whether every element is nonzero."""
    return _reduce(p.reduce_all, operand_value(input, bool_), axis, keep_dims)


@operator("ReduceAny", init=["keep_dims"], method=True)
def any_(input: Any, axis: Any = None, keep_dims: bool = False) -> Tensor:
    """Returns whether some element is nonzero."""
    return _reduce(p.reduce_any, operand_value(input, bool_), axis, keep_dims)


@operator(method=True)
def count_nonzero(input: Any, axis: Any = (), keep_dims: bool = False, dtype: Any = int32) -> Tensor:
    """Returns the number of elements that are not zero."""
    return sum_(cast(input, bool_), axis, keep_dims, dtype=dtype)


@operator_class("CountNonZero", init=["dims"])
def _count_nonzero(input: Any, dims: Any = None) -> Tensor:
    """Returns the number of elements that are not zero, as int64."""
    return count_nonzero(input, dims, dtype=int64)


def _for_dtype(extreme: p.Reduction, x: Value) -> p.Reduction:
    return extreme if x.dtype is not bool_ else p.reduce_any if extreme is p.reduce_max else p.reduce_all


def _extreme(reduction: p.Reduction, x: Value, axis: Any, keepdims: bool) -> Tensor:
    size = reduced_size(x, axis)
    if not is_nonnegative(size - 1):
        p.require(p.less(p.dim_value(0), p.dim_value(size)), ValueError, "an empty axis has no extreme element")
    return _reduce(_for_dtype(reduction, x), x, axis, keepdims)


def _candidates(input: Any, initial: Any, mask: Any) -> Any:
    """Returns the input, with `initial` in place of the elements that the mask leaves out."""
    if mask is None or mask is True:
        return input
    if initial is None:
        raise ValueError("`where` needs `initial`, which stands for the elements that it leaves out")
    return where(mask, input, cast(initial, as_tensor(input).dtype))


def _bound(reduction: p.Reduction, input: Any, axis: Any, keepdims: bool, initial: Any, mask: Any) -> Tensor:
    x = read(_candidates(input, initial, mask))
    if initial is None:
        return _extreme(reduction, x, axis, keepdims)
    further = maximum if reduction is p.reduce_max else minimum
    return further(_reduce(_for_dtype(reduction, x), x, axis, keepdims), cast(initial, x.dtype))


@operator("ReduceMax", init=["keep_dims"], aliases=["reduce_max"], method=True)
def amax(input: Any, axis: Any = None, keep_dims: bool = False, *, initial: Any = None, where: Any = None) -> Tensor:
    """Returns the largest of `initial` and the elements over `axis` that `where` chooses. Ties share the gradient."""
    return _bound(p.reduce_max, input, axis, keep_dims, initial, where)


@operator("ReduceMin", init=["keep_dims"], aliases=["reduce_min"], method=True)
def amin(input: Any, axis: Any = None, keep_dims: bool = False, *, initial: Any = None, where: Any = None) -> Tensor:
    """Returns the smallest of `initial` and the elements over `axis` that `where` chooses. Ties share the gradient."""
    return _bound(p.reduce_min, input, axis, keep_dims, initial, where)


def _extreme_position(reduction: p.Reduction, input: Any, axis: Any, keepdims: bool) -> Tensor:
    """Returns the least position that holds the extreme. Where a NaN makes the extreme NaN, it is the first NaN's."""
    whole = p.stop_gradient(read(input))
    x = p.reshape(whole, shape=(whole.type.size,)) if axis is None or not whole.rank else whole
    x = p.cast(x, dtype=int8) if x.dtype is bool_ else x
    along = 0 if axis is None else as_axis(axis, whole.rank)
    wins = p.equal(x, p.repeat_along(read(_extreme(reduction, x, along, False)), x.shape, (along,)))
    if x.dtype.is_float:
        wins = p.logical_or(wins, p.not_equal(x, x))
    size = x.shape[along]
    # Narrow positions fill the same vector lanes as float32 data.
    dtype, beyond = (int32, size) if isinstance(size, int) and size < 2**31 else (int64, 2**63 - 1)
    places = p.positions(x.shape, along, dtype)
    first = p.reduce_min(p.select(wins, places, p.full(places.type, beyond)), axes=(along,))
    return _restored(p.cast(first, dtype=int64), whole, as_axes(axis, whole.rank), keepdims)


@operator(method=True)
def argmax(input: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """Returns the position of the first largest element, along `axis` or in the flattened tensor."""
    return _extreme_position(p.reduce_max, input, axis, keepdims)


def smallest_position(input: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """Returns the position of the first smallest element, as int64."""
    return _extreme_position(p.reduce_min, input, axis, keepdims)


@operator(method=True)
def argmin(input: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """Returns the position of the first smallest element, along `axis` or in the flattened tensor, as int32."""
    return cast(smallest_position(input, axis, keepdims), int32)


@operator_class("Argmax", init=["axis", "output_type"])
def _argmax(input: Any, axis: int = -1, output_type: DType = int32) -> Tensor:
    """Returns the position of the first largest element along `axis`."""
    return cast(argmax(input, axis), output_type)


@operator_class("Argmin", init=["axis", "output_type"])
def _argmin(input: Any, axis: int = -1, output_type: DType = int32) -> Tensor:
    """Returns the position of the first smallest element along `axis`."""
    return cast(smallest_position(input, axis), output_type)


def _with_position(
    reduction: p.Reduction, input: Any, axis: Any, keepdims: bool, initial: Any = None, mask: Any = None
) -> tuple[Tensor, Tensor]:
    if initial is not None or not (mask is None or mask is True):
        # Where `initial` wins, the position is 0.
        further = maximum if reduction is p.reduce_max else minimum
        position = _with_position(reduction, further(_candidates(input, initial, mask), initial), axis, keepdims)[1]
        return _bound(reduction, input, axis, keepdims, initial, mask), position
    x = read(input)
    if axis is None or not x.rank:
        return _extreme(reduction, x, axis, keepdims), wrap(p.scalar(0, int64))
    along = as_axis(axis, x.rank)
    position = _extreme_position(reduction, input, along, keepdims)
    # Reading the element back sends the whole gradient to the position that is returned.
    rest = (*x.shape[:along], *x.shape[along + 1 :])
    indices = [p.positions(rest, each) for each in range(len(rest))]
    indices.insert(along, p.reshape(read(position), shape=rest))
    return _restored(p.gather(x, *indices), x, (along,), keepdims), position


@operator()
def max_(
    input: Any, axis: Any = None, keepdims: bool = False, *, initial: Any = None, where: Any = None
) -> tuple[Tensor, Tensor]:
    """Returns the largest elements along `axis`, and their positions. Without an axis, the position is 0."""
    return _with_position(p.reduce_max, input, axis, keepdims, initial, where)


@operator()
def min_(
    input: Any, axis: Any = None, keepdims: bool = False, *, initial: Any = None, where: Any = None
) -> tuple[Tensor, Tensor]:
    """Returns the smallest elements along `axis`, and their positions. Without an axis, the position is 0."""
    return _with_position(p.reduce_min, input, axis, keepdims, initial, where)


def _offer_extreme_variants(name: str, values: Any, pairs: Any) -> None:
    def method(
        input: Tensor,
        axis: Any = None,
        keepdims: bool = False,
        *,
        initial: Any = None,
        where: Any = None,
        return_indices: bool = False,
        dim: Any = None,
        keepdim: bool | None = None,
    ) -> Any:
        """Returns the extreme over `axis`; with `return_indices`, or the keyword `dim` or `keepdim`, also its
        positions.
        """
        if return_indices or dim is not None or keepdim is not None:
            return pairs(input, axis if dim is None else dim, keepdims or bool(keepdim), initial=initial, where=where)
        return values(input, axis, keepdims, initial=initial, where=where)

    def with_value(input: Any, axis: Any = 0, keep_dims: bool = False) -> Any:
        """Returns the extreme along `axis`, and its positions."""
        return pairs(input, axis, keep_dims)

    def position_first(input: Any, axis: int = 0, keep_dims: bool = False) -> Any:
        """Returns the positions of the extreme along `axis`, and the extreme."""
        return pairs(input, axis, keep_dims)[::-1]

    tensor_method(name)(method)
    tensor_method(f"arg{name}_with_value")(with_value)
    operator_class(f"Arg{name.title()}WithValue", init=["axis", "keep_dims"])(position_first)


_offer_extreme_variants("max", amax, max_)
_offer_extreme_variants("min", amin, min_)


def peak(input: Any, axis: Any) -> Tensor:
    """Returns the maximum as a constant, with its axes kept: what is subtracted so that `exp` cannot overflow."""
    return _reduce(p.reduce_max, p.stop_gradient(read_float(input)), axis, True)


@operator(method=True)
def logsumexp(input: Any, axis: Any, keepdims: bool = False) -> Tensor:
    """Returns `log(sum(exp(x)))` without overflow."""
    top = peak(input, axis)
    shift = where(isfinite(top), top, 0)
    total = log(sum_(exp(as_tensor(input) - shift), axis, True)) + shift
    return total if keepdims else sum_(total, axis)
