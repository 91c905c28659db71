"""Pooling over the last one to three axes. The position of a largest element counts within its own plane."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, Shape, Value, product
from mscc.ir.dtypes import int32, int64
from mscc.ops.arrays.layout import dims_of
from mscc.ops.arrays.padding import padded, require_at_most
from mscc.ops.math.elementwise import at_least_float32, cast, equal, where
from mscc.ops.operands import check_choice, count, read, read_float
from mscc.ops.registry import operator, operator_class
from mscc.ops.spatial.windows import (
    CHANNELS_FIRST,
    Window,
    channels_first,
    check_rank,
    in_format,
    per_axis,
    taken_along,
    under_windows,
    windows_over,
    with_padding,
)
from mscc.tensors.shapes import as_shape, as_size, as_sizes, floor_quotient, require_equal
from mscc.tensors.tensor import Tensor, as_dtype, wrap

# Up to so many taps on an axis, a chain of comparisons is one fused kernel, and so is its gradient.
_MAX_UNROLLED_TAPS = 4


def _planes(rank: int, x: Value, data_format: str = "") -> Value:
    check_rank(x, rank, needs_batch=False)
    return channels_first(x, rank, data_format or CHANNELS_FIRST[rank])


def _tap_axes(patches: Value, rank: int) -> p.Axes:
    return tuple(range(patches.rank - 2 * rank, patches.rank - rank))


def _places(lengths: Shape) -> Value:
    return p.reshape(p.iota(size=product(lengths), dtype=int64), shape=lengths)


def _first_largest(patches: Value, places: Value, rank: int) -> tuple[Value, Value]:
    """Returns the largest among the taps, and the least of its `places`. That one alone gets the gradient."""
    axes, places = _tap_axes(patches, rank), p.broadcast_to(places, patches.shape)
    peak = p.repeat_along(p.reduce_max(patches, axes=axes), patches.shape, axes)
    is_peak = p.logical_or(p.equal(patches, peak), p.not_equal(patches, patches))
    first = p.reduce_min(p.select(is_peak, places, p.full(places.type, p.NO_LIMIT)), axes=axes)
    is_first = p.equal(places, p.repeat_along(first, patches.shape, axes))
    chosen = p.select(is_first, patches, p.full(patches.type, p.reduce_max.start(patches.dtype)))
    return p.reduce_max(chosen, axes=axes), first


def _largest_by_chain(x: Value, windows: Sequence[Window]) -> Value:
    def larger_or_first(a: Value, b: Value) -> Value:
        return p.select(p.logical_or(p.less(a, b), p.not_equal(b, b)), b, a)

    counts = list(map(Window.stops, windows, x.shape[-len(windows) :]))
    x = with_padding(x, windows, p.reduce_max.start(x.dtype))
    for axis, w, stops in zip(reversed(range(x.rank)), reversed(windows), reversed(counts), strict=False):
        x = reduce(larger_or_first, [p.slice_axis(x, axis, tap * w.dilation, stops, w.stride) for tap in range(w.size)])
    return x


def max_pool(
    rank: int,
    input: Any,
    size: Any,
    stride: Any,
    pad_mode: str,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    data_format: str = "",
) -> Any:
    """Returns the largest element of each window, and on request its position."""
    data_format = data_format or CHANNELS_FIRST[rank]
    x = _planes(rank, read(input), data_format)
    lengths = x.shape[-rank:]
    windows = windows_over(lengths, size, stride, dilation, pad_mode, padding)
    if ceil_mode:
        windows = list(map(Window.rounded_up, windows, lengths))
    found = tuple(wrap(in_format(each, rank, data_format)) for each in window_maxima(x, windows, return_indices))
    return found if return_indices else found[0]


def window_maxima(x: Value, windows: Sequence[Window], return_indices: bool) -> tuple[Value, ...]:
    """Returns the largest element under each window, and on request its position."""
    if not return_indices and all(window.size <= _MAX_UNROLLED_TAPS for window in windows):
        return (_largest_by_chain(x, windows),)
    patches, rank = under_windows(x, windows, p.reduce_max.start(x.dtype)), len(windows)
    found = _first_largest(patches, under_windows(_places(x.shape[-rank:]), windows, p.NO_LIMIT), rank)
    return found if return_indices else found[:1]


def window_sums(x: Value, windows: Sequence[Window]) -> Value:
    patches = under_windows(x, windows)
    return p.reduce_sum(patches, axes=_tap_axes(patches, len(windows)))


def avg_pool(
    rank: int,
    input: Any,
    size: Any,
    stride: Any,
    pad_mode: str,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    data_format: str = "",
) -> Tensor:
    """Returns the mean of each window.

    What `ceil_mode` adds is never counted, and what "same" adds only over three axes.
    """
    data_format = data_format or CHANNELS_FIRST[rank]
    x = _planes(rank, read_float(input), data_format)
    lengths = x.shape[-rank:]
    given = windows_over(lengths, size, stride, 1, pad_mode, padding)
    windows = list(map(Window.rounded_up, given, lengths)) if ceil_mode else given
    counts_padding = count_include_pad and (rank == 3 or pad_mode.lower() != "same")
    return wrap(
        in_format(window_means(x, windows, given if counts_padding else None, divisor_override), rank, data_format)
    )


def window_means(
    x: Value, windows: Sequence[Window], counted: Sequence[Window] | None, divisor: int | None = None
) -> Value:
    """Returns the mean under each window. Of the padding, only that of the `counted` windows adds to the divisor."""
    lengths, sums = x.shape[-len(windows) :], window_sums(read(at_least_float32(wrap(x))), windows)
    if counted:
        lengths = tuple(w.before + length + w.after for w, length in zip(counted, lengths, strict=True))
        windows = [replace(w, before=0, after=w.after - own.after) for w, own in zip(windows, counted, strict=True)]
    if divisor or all((w.before, w.after) == (0, 0) for w in windows):
        counts = p.full(sums.type, divisor or math.prod(w.size for w in windows))
    else:
        counts = p.broadcast_to(window_sums(p.full(sums.type.with_shape(lengths), 1), windows), sums.shape)
    return p.cast(p.divide(sums, counts), dtype=x.dtype)


def _output_lengths(output_size: Any, lengths: Shape) -> Shape:
    given = as_sizes(output_size)
    given = given * len(lengths) if len(given) == 1 else given
    if len(given) != len(lengths):
        raise ValueError(f"output_size is one size or {len(lengths)} of them, not {output_size}")
    sizes = tuple(length if size is None else as_size(size) for size, length in zip(given, lengths, strict=True))
    for size in (*sizes, *lengths):
        require_at_most(1, size, "adaptive pooling needs sizes that are positive, but one is ", size)
    return sizes


def _adaptive_patches(x: Value, axis: int, stops: Dim) -> tuple[Value, Tensor | None]:
    """Returns `axis` as (taps, stops), where a shorter window repeats its last. Also their numbers, if those vary."""
    length = x.shape[axis]
    taps = floor_quotient(length, stops)
    if taps * stops == length:
        split = p.reshape(x, shape=(*x.shape[:axis], stops, taps, *x.shape[axis + 1 :]))
        return p.move_axis(split, axis, axis + 1), None
    stop, total, parts = wrap(p.iota(size=stops, dtype=int64)), count(length, int64), count(stops, int64)
    first, last = stop * total // parts, ((stop + 1) * total - 1) // parts
    places = first + wrap(p.positions((taps + 2, 1), 0))
    return taken_along(x, axis, read(where(places < last, places, last))), last - first + 1


def adaptive_avg_pool(rank: int, input: Any, output_size: Any) -> Tensor:
    """Returns the means of as many windows as `output_size` says, which overlap where they must. None keeps a size."""
    source = _planes(rank, read_float(input))
    x, lengths = read(at_least_float32(wrap(source))), source.shape[-rank:]
    sizes = _output_lengths(output_size, lengths)
    if all(size == 1 for size in sizes):
        means = wrap(p.reduce_sum(x, axes=tuple(range(x.rank - rank, x.rank)))) / count(product(lengths), x.dtype)
        return cast(wrap(p.reshape(read(means), shape=(*x.shape[:-rank], *sizes))), source.dtype)
    for axis, size in enumerate(sizes, x.rank - rank):
        patches, counts = _adaptive_patches(x, axis, size)
        if counts is None:
            counts = count(patches.shape[axis], int64)
        else:
            counts = wrap(p.reshape(read(counts), shape=(size, *(1,) * (x.rank - axis - 1))))
            patches = read(where(wrap(p.positions(patches.shape, axis)) < counts, wrap(patches), 0))
        x = read(wrap(p.reduce_sum(patches, axes=(axis,))) / counts)
    return cast(wrap(x), source.dtype)


def adaptive_max_pool(rank: int, input: Any, output_size: Any, return_indices: bool = False) -> Any:
    """Returns the largest elements of as many windows as `output_size` says, and on request their positions."""
    x = _planes(rank, read(input))
    sizes = _output_lengths(output_size, x.shape[-rank:])

    def patches(each: Value) -> Value:
        lead = each.rank - rank
        for done, size in enumerate(sizes):
            each = p.move_axis(_adaptive_patches(each, lead + 2 * done, size)[0], lead + 2 * done, lead + done)
        return each

    values, indices = map(wrap, _first_largest(patches(x), patches(_places(x.shape[-rank:])), rank))
    return (values, indices) if return_indices else values


def max_unpool(
    rank: int, input: Any, indices: Any, size: Any, stride: Any, padding: Any, output_size: Any, data_format: str = ""
) -> Tensor:
    """Puts each element at its position in a plane of zeros, which is as large as the one that was pooled."""
    data_format = data_format or CHANNELS_FIRST[rank]
    x, places = (_planes(rank, read(each), data_format) for each in (input, indices))
    for own, wanted in zip((places.rank, *places.shape), (x.rank, *x.shape), strict=True):
        require_equal(own, wanted, "indices of shape ", places.shape, " do not fit an input of shape ", x.shape)
    is_default = stride is None or not any(as_sizes(stride))
    windows = windows_over(x.shape[-rank:], size, size if is_default else stride, 1, "pad", padding)
    lengths = tuple(w.reach(stops) - w.before - w.after for w, stops in zip(windows, x.shape[-rank:], strict=True))
    if given := as_shape(() if output_size is None else output_size):
        if not rank <= len(given) <= rank + 2:
            raise ValueError(f"output_size holds {rank} sizes, or those of the whole result, not {len(given)}")
        usual, lengths = lengths, given[-rank:] if data_format == CHANNELS_FIRST[rank] else given[1:-1]
        for w, near, length in zip(windows, usual, lengths, strict=True):
            message = ("an output size of ", length, " is a stride or more away from ", near)
            require_at_most(near - w.stride + 1, length, *message)
            require_at_most(length, near + w.stride - 1, *message)
    rows = (product(x.shape[:-rank]), product(x.shape[-rank:]))
    columns = p.wrap_index(p.reshape(places, shape=rows), size=product(lengths))
    planes = p.zeros(x.type.with_shape((rows[0], product(lengths))))
    planes = p.scatter(planes, p.reshape(x, shape=rows), p.positions(rows, 0), columns, accumulate=False)
    return wrap(in_format(p.reshape(planes, shape=(*x.shape[:-rank], *lengths)), rank, data_format))


def lp_pool(rank: int, input: Any, norm_type: float, size: Any, stride: Any, ceil_mode: bool) -> Tensor:
    """Returns `sum(x ** norm_type) ** (1 / norm_type)` over each window. A window of zeros has no gradient."""
    if norm_type == 0:
        raise ValueError("norm_type cannot be 0")
    x = read_float(input)
    means = avg_pool(
        rank, at_least_float32(wrap(x)) ** norm_type, size, size if stride is None else stride, "pad", 0, ceil_mode
    )
    is_zero, sums = equal(means, 0), means * math.prod(per_axis("kernel_size", size, rank))
    return cast(where(is_zero, 0 if norm_type > 0 else math.inf, where(is_zero, 1, sums) ** (1 / norm_type)), x.dtype)


def _offer(name: str, *ranks: int) -> Callable[[Callable[[int], Callable[..., Any]]], None]:
    """Offers `make(rank)` for each rank, as in `ops.avg_pool2d`."""

    def register(make: Callable[[int], Callable[..., Any]]) -> None:
        for rank in ranks:
            function = make(rank)
            function.__name__ = f"{name}{rank}d"
            operator()(function)

    return register


@_offer("max_pool", 1, 2)
def _max_pool_function(rank: int) -> Callable[..., Any]:
    def pool(
        input: Any,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> Any:
        """Returns the largest element of each window, and on request its position. By default they lie side by side."""
        stride = kernel_size if stride is None else stride
        return max_pool(rank, input, kernel_size, stride, "pad", padding, dilation, ceil_mode, return_indices)

    return pool


@operator()
def max_pool3d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Works like `max_pool2d` over three axes, but with its last two arguments the other way round."""
    stride = kernel_size if stride is None else stride
    return max_pool(3, input, kernel_size, stride, "pad", padding, dilation, ceil_mode, return_indices)


@_offer("avg_pool", 1, 2, 3)
def _avg_pool_function(rank: int) -> Callable[..., Any]:
    def pool(
        input: Any,
        kernel_size: Any = 1,
        stride: Any = 1,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = 0,
    ) -> Tensor:
        """Returns the mean of each window, or its sum over `divisor_override`."""
        stride = kernel_size if stride is None else stride
        return avg_pool(
            rank, input, kernel_size, stride, "pad", padding, ceil_mode, count_include_pad, divisor_override
        )

    return pool


@_offer("adaptive_avg_pool", 1, 2, 3)
def _adaptive_avg_pool_function(rank: int) -> Callable[..., Any]:
    def pool(input: Any, output_size: Any) -> Tensor:
        """Returns the means of as many windows as `output_size` says. None keeps a size."""
        return adaptive_avg_pool(rank, input, output_size)

    if rank > 1:
        operator_class(f"AdaptiveAvgPool{rank}D", init=["output_size"])(pool)
    return pool


@_offer("adaptive_max_pool", 1, 2, 3)
def _adaptive_max_pool_function(rank: int) -> Callable[..., Any]:
    def pool(input: Any, output_size: Any, return_indices: bool = False) -> Any:
        """Returns the largest elements of as many windows as `output_size` says, and on request their positions."""
        return adaptive_max_pool(rank, input, output_size, return_indices)

    return pool


@_offer("max_unpool", 1, 2, 3)
def _max_unpool_function(rank: int) -> Callable[..., Any]:
    def unpool(
        input: Any, indices: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, output_size: Any = None
    ) -> Tensor:
        """Puts what max pooling found back in its place, among zeros."""
        return max_unpool(rank, input, indices, kernel_size, stride, padding, output_size)

    def configured(
        input: Any,
        argmax: Any,
        ksize: Any,
        strides: Any = 0,
        pads: Any = 0,
        output_shape: Any = (),
        data_format: str = CHANNELS_FIRST[rank],
    ) -> Tensor:
        """Puts what max pooling found back in its place, among zeros."""
        return max_unpool(rank, input, argmax, ksize, strides, pads, output_shape, data_format)

    if rank > 1:
        operator_class(f"MaxUnpool{rank}D", init=["ksize", "strides", "pads", "output_shape", "data_format"])(
            configured
        )
    return unpool


@_offer("lp_pool", 1, 2)
def _lp_pool_function(rank: int) -> Callable[..., Any]:
    def pool(input: Any, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False) -> Tensor:
        """Returns `sum(x ** norm_type) ** (1 / norm_type)` over each window. By default they lie side by side."""
        return lp_pool(rank, input, norm_type, kernel_size, stride, ceil_mode)

    return pool


_SETTINGS = ("kernel_size", "strides", "pad_mode")


@operator_class("MaxPool", init=[*_SETTINGS, "data_format"])
def _max_pool(
    input: Any, kernel_size: Any = 1, strides: Any = 1, pad_mode: str = "valid", data_format: str = "NCHW"
) -> Any:
    """Returns the largest element of each window over two axes."""
    return max_pool(2, input, kernel_size, strides, pad_mode, data_format=data_format)


@operator_class("AvgPool", init=[*_SETTINGS, "data_format"])
def _avg_pool(
    input: Any, kernel_size: Any = 1, strides: Any = 1, pad_mode: str = "valid", data_format: str = "NCHW"
) -> Tensor:
    """Returns the mean of each window over two axes."""
    return avg_pool(2, input, kernel_size, strides, pad_mode, data_format=data_format)


@operator_class("MaxPool3D", init=[*_SETTINGS, "pad_list", "ceil_mode", "data_format"])
def _max_pool3d(
    input: Any,
    kernel_size: Any = 1,
    strides: Any = 1,
    pad_mode: str = "valid",
    pad_list: Any = 0,
    ceil_mode: bool | None = None,
    data_format: str = "NCDHW",
) -> Any:
    """Returns the largest element of each window over three axes."""
    return max_pool(3, input, kernel_size, strides, pad_mode, pad_list, 1, bool(ceil_mode), False, data_format)


@operator_class(
    "AvgPool3D", init=[*_SETTINGS, "pad", "ceil_mode", "count_include_pad", "divisor_override", "data_format"]
)
def _avg_pool3d(
    input: Any,
    kernel_size: Any = 1,
    strides: Any = 1,
    pad_mode: str = "valid",
    pad: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int = 0,
    data_format: str = "NCDHW",
) -> Tensor:
    """Returns the mean of each window over three axes."""
    return avg_pool(
        3, input, kernel_size, strides, pad_mode, pad, ceil_mode, count_include_pad, divisor_override, data_format
    )


def _with_argmax(found: tuple[Tensor, Tensor], dtype: Any) -> tuple[Tensor, Tensor]:
    check_choice("argmax_type", as_dtype(dtype), int32, int64)
    return found[0], cast(found[1], dtype)


@operator_class("MaxPoolWithArgmax", init=[*_SETTINGS, "data_format"])
def _max_pool_with_flat_argmax(
    input: Any, kernel_size: Any = 1, strides: Any = 1, pad_mode: str = "valid", data_format: str = "NCHW"
) -> tuple[Tensor, Tensor]:
    """Returns the largest element of each window over two axes, and its int32 position in its example."""
    check_choice("data_format", data_format, "NCHW")
    largest, places = max_pool(2, input, kernel_size, strides, pad_mode, return_indices=True)
    _, channels, height, width = dims_of(input)
    planes = wrap(p.positions((channels, 1, 1), 0, int64)) * count(height * width, int64)
    return _with_argmax((largest, places + planes), int32)


@operator_class("MaxPoolWithArgmaxV2", init=["kernel_size", "strides", "pads", "dilation", "ceil_mode", "argmax_type"])
def _max_pool_with_argmax(
    input: Any,
    kernel_size: Any,
    strides: Any = None,
    pads: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    argmax_type: Any = int64,
) -> tuple[Tensor, Tensor]:
    """Returns the largest element of each window over two axes, and its position."""
    strides = kernel_size if strides is None else strides
    return _with_argmax(max_pool(2, input, kernel_size, strides, "pad", pads, dilation, ceil_mode, True), argmax_type)


@operator_class(
    "MaxPool3DWithArgmax", init=["ksize", "strides", "pads", "dilation", "ceil_mode", "data_format", "argmax_type"]
)
def _max_pool3d_with_argmax(
    input: Any,
    ksize: Any,
    strides: Any,
    pads: Any,
    dilation: Any = 1,
    ceil_mode: bool = False,
    data_format: str = "NCDHW",
    argmax_type: Any = int64,
) -> tuple[Tensor, Tensor]:
    """Returns the largest element of each window over three axes, and its position."""
    found = max_pool(3, input, ksize, strides, "pad", pads, dilation, ceil_mode, True, data_format)
    return _with_argmax(found, argmax_type)


@operator_class("AdaptiveMaxPool2D", init=["output_size"])
def _adaptive_max_pool2d(input: Any, output_size: Any) -> Any:
    """Returns `adaptive_max_pool2d` with the positions."""
    return adaptive_max_pool(2, input, output_size, True)


@operator_class("AdaptiveMaxPool3D")
def _adaptive_max_pool3d(input: Any, output_size: Any) -> tuple[Tensor, Tensor]:
    """Returns `adaptive_max_pool3d` with the positions, as int32."""
    return _with_argmax(adaptive_max_pool(3, input, output_size, True), int32)


@operator("LRN", init=["depth_radius", "bias", "alpha", "beta", "norm_region"])
def lrn(
    input: Any,
    depth_radius: int = 5,
    bias: float = 1.0,
    alpha: float = 1.0,
    beta: float = 0.5,
    norm_region: str = "ACROSS_CHANNELS",
) -> Tensor:
    """Returns `x / (bias + alpha * s) ** beta`, where `s` sums the squares of the channels within `depth_radius`."""
    check_choice("norm_region", norm_region, "ACROSS_CHANNELS")
    x, radius = read_float(input), per_axis("depth_radius", depth_radius, 1, 0)[0]
    squares = padded(p.multiply(x, x), [(radius, radius) if axis == 1 else (0, 0) for axis in range(x.rank)])
    near = p.slide(squares, axis=1, taps=2 * radius + 1, stops=x.shape[1], stride=1, dilation=1)
    return wrap(x) * (bias + alpha * wrap(p.reduce_sum(near, axes=(1,)))) ** -beta
