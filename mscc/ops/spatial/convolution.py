"""Convolutions of one to three axes, and their transposes. Each is one matrix product, or one fused sum."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from mscc import primitives as p
from mscc.ir import Shape, Value, product
from mscc.ir.dtypes import HALVES, float32
from mscc.ops.arrays.layout import dims_of
from mscc.ops.arrays.padding import padded, require_at_most
from mscc.ops.operands import check_choice, read
from mscc.ops.registry import operator, operator_class
from mscc.ops.spatial.windows import (
    CHANNELS_FIRST,
    Window,
    channels_first,
    check_output_padding,
    check_rank,
    in_format,
    is_channels_last,
    overlapped,
    per_axis,
    under_windows,
    windows_over,
    with_padding,
)
from mscc.tensors.promotion import operand_value, result_type
from mscc.tensors.shapes import as_shape, floor_quotient, require_equal
from mscc.tensors.tensor import Tensor, wrap

# About as many channels as fill a vector.
_VECTOR = 8
# With more, the code of a term for each tap, and of its gradient, takes too long to build.
_MAX_DIRECT_TAPS = 25


def correlate(x: Value, filters: Value, windows: Sequence[Window], groups: int) -> Value:
    """Every forward convolution: (batch, in, ...) by (out, in / groups, ...) gives (batch, out, ...).

    The batch lies among the columns, so that the gradient of the filters is one product too.
    """
    count, depth = filters.shape[:2]
    if groups > 1 and (count, depth) == (groups, 1) and math.prod(w.size for w in windows) <= _MAX_DIRECT_TAPS:
        return _depthwise_sum(x, filters, windows)
    if groups == 1 and isinstance(count, int) and isinstance(depth, int):
        if count >= _VECTOR * (2 if depth >= _VECTOR else 4):
            return _with_channels_last(x, filters, windows, is_deep=depth >= _VECTOR)
    patches = under_windows(x, windows)
    stops = patches.shape[-len(windows) :]
    columns = _in_groups(p.move_axis(patches, 0, len(windows) + 1), groups, len(windows) + 1)
    rows = p.matmul(_in_groups(filters, groups, 1), _as_deep_as(columns, filters))
    return p.move_axis(p.reshape(rows, shape=(filters.shape[0], x.shape[0], *stops)), 1, 0)


def _depthwise_sum(x: Value, filters: Value, windows: Sequence[Window]) -> Value:
    """A term for each tap. They fuse into one kernel, in whichever layout the input has."""
    dtype, wide = x.dtype, float32 if x.dtype in HALVES else x.dtype
    shape = (*x.shape[:2], *map(Window.stops, windows, x.shape[2:]))
    x, filters = with_padding(p.cast(x, dtype=wide), windows), p.cast(filters, dtype=wide)
    one_tap, ones = (shape[1], *(1 for _ in shape[1:])), (1,) * len(shape)

    def term(*tap: int) -> Value:
        starts = (0, 0, *(at * w.dilation for at, w in zip(tap, windows, strict=True)))
        seen = p.strided_slice(x, starts=starts, sizes=shape, steps=(1, 1, *(w.stride for w in windows)))
        weight = p.strided_slice(filters, starts=(0, 0, *tap), sizes=one_tap, steps=ones)
        return p.multiply(seen, p.broadcast(p.move_axis(weight, 0, 1), shape=shape))

    taps = itertools.product(*(range(w.size) for w in windows))
    return p.cast(functools.reduce(p.add, itertools.starmap(term, taps)), dtype=dtype)


def _with_channels_last(x: Value, filters: Value, windows: Sequence[Window], *, is_deep: bool) -> Value:
    """The filters are the columns, so a weight is packed once, and the product gathers its rows from the image.

    A row is gathered in stretches: of whole pixels where the input `is_deep`, and otherwise of one channel's taps.
    """
    rank, count = len(windows), filters.shape[0]
    stops = tuple(map(Window.stops, windows, x.shape[2:]))
    if is_deep:
        filters = p.move_axis(filters, 1, rank + 1)
        patches = padded(p.move_axis(x, 1, rank + 1), [(0, 0), *((w.before, w.after) for w in windows), (0, 0)])
        for axis, w, size in reversed(list(zip(range(1, rank + 1), windows, stops, strict=True))):
            patches = p.slide(patches, axis=axis, taps=w.size, stops=size, stride=w.stride, dilation=w.dilation)
        patches = p.permute(patches, axes=(*range(0, 2 * rank + 1, 2), *range(1, 2 * rank + 2, 2)))
    else:
        patches = p.permute(under_windows(x, windows), axes=(0, *range(rank + 2, 2 * rank + 2), *range(1, rank + 2)))
    depth = product(filters.shape[1:])
    columns = p.reshape(p.move_axis(filters, 0, rank + 1), shape=(depth, count))
    pixels = p.matmul(p.reshape(patches, shape=(x.shape[0] * product(stops), depth)), columns)
    return p.move_axis(p.reshape(pixels, shape=(x.shape[0], *stops, count)), rank + 1, 1)


def _spread(x: Value, filters: Value, windows: Sequence[Window], groups: int, lengths: Shape) -> Value:
    """The transpose of `correlate` in its first operand, whose spatial axes have these lengths."""
    weights, columns = _in_groups(filters, groups, 1), _in_groups(p.move_axis(x, 0, 1), groups, 1)
    columns = p.reshape(columns, shape=(*weights.shape[:2], columns.shape[2]))
    shape = (filters.shape[1] * groups, *filters.shape[2:], x.shape[0], *x.shape[2:])
    patches = p.reshape(p.matmul(p.swap_last(weights), columns), shape=shape)
    return overlapped(p.move_axis(patches, len(windows) + 1, 0), windows, lengths)


def _in_groups(x: Value, groups: int, row_axes: int) -> Value:
    """A matrix for each group of the first axis. The first `row_axes` axes make its rows."""
    rows = floor_quotient(x.shape[0], groups) * product(x.shape[1:row_axes])
    return p.reshape(x, shape=(groups, rows, product(x.shape[row_axes:])))


def _as_deep_as(columns: Value, filters: Value) -> Value:
    """Two sizes that were checked to be equal at run time must also be spelled alike."""
    return p.reshape(columns, shape=(columns.shape[0], product(filters.shape[1:]), columns.shape[2]))


def _operands(rank: int, input: Any, weight: Any, groups: int, data_format: str) -> tuple[Value, Value]:
    dtype = result_type(input, weight)
    x, filters = operand_value(input, dtype), operand_value(weight, dtype)
    check_rank(x, rank)
    if filters.rank != rank + 2:
        raise ValueError(f"the filters must have rank {rank + 2}, not {filters.rank}")
    x, filters = channels_first(x, rank, data_format), channels_first(filters, rank, data_format)
    if not all(isinstance(size, int) for size in filters.shape[2:]):
        raise ValueError("the size of a filter must be known when compiling")
    per_axis("groups", groups, 1)
    whole = floor_quotient(filters.shape[0], groups) * groups
    require_equal(whole, filters.shape[0], "filters of shape ", filters.shape, f" cannot form {groups} groups")
    return x, filters


def _misfit(x: Value, filters: Value, groups: int) -> tuple[str | Shape, ...]:
    return "filters of shape ", filters.shape, f" in {groups} groups do not fit an input of shape ", x.shape


def _finished(result: Value, bias: Any, data_format: str) -> Tensor:
    rank = result.rank - 2
    if bias is not None:
        offsets = read(bias)
        require_equal(offsets.type.size, result.shape[1], "a bias of shape ", offsets.shape, " misfits ", result.shape)
        result = read(wrap(result) + wrap(p.reshape(offsets, shape=(result.shape[1], *(1,) * rank))))
    return wrap(in_format(result, rank, data_format))


def convolve(
    rank: int,
    input: Any,
    weight: Any,
    bias: Any,
    stride: Any,
    pad_mode: str,
    padding: Any,
    dilation: Any,
    groups: int,
    data_format: str = "",
) -> Tensor:
    """A convolution over `rank` axes. With channels last, the filters have theirs last too."""
    data_format = data_format or CHANNELS_FIRST[rank]
    x, filters = _operands(rank, input, weight, groups, data_format)
    require_equal(x.shape[1], filters.shape[1] * groups, *_misfit(x, filters, groups))
    windows = windows_over(x.shape[2:], filters.shape[2:], stride, dilation, pad_mode, padding)
    return _finished(correlate(x, filters, windows, groups), bias, data_format)


def convolve_transposed(
    rank: int,
    input: Any,
    weight: Any,
    bias: Any,
    stride: Any,
    pad_mode: str,
    padding: Any,
    dilation: Any,
    groups: int,
    output_padding: Any = 0,
    data_format: str = "",
    lengths: Shape | None = None,
) -> Tensor:
    """The gradient of `convolve` by its input, whose spatial `lengths` follow from the settings unless given."""
    data_format = data_format or CHANNELS_FIRST[rank]
    x, filters = _operands(rank, input, weight, groups, data_format)
    require_equal(x.shape[1], filters.shape[0], *_misfit(x, filters, groups))
    windows = windows_over(x.shape[2:], filters.shape[2:], stride, dilation, pad_mode, padding)
    mode, extras = pad_mode.lower(), check_output_padding(output_padding, stride, dilation, pad_mode, rank)
    sizes = []
    for axis, (w, stops, extra) in enumerate(zip(windows, x.shape[2:], extras, strict=True)):
        overhang = {"same": 0, "valid": max(w.span - w.stride, 0), "pad": w.span - w.stride - w.before - w.after}[mode]
        sizes.append(stops * w.stride + overhang + extra if lengths is None else lengths[axis])
        require_at_most(1, sizes[-1], "the padding leaves nothing of an axis of ", stops)
        windows[axis] = w = w.keeping_size(sizes[-1]) if mode == "same" else w
        if lengths is not None:
            require_equal(w.stops(sizes[-1]), stops, "no convolution takes sizes ", lengths, " to ", x.shape[2:])
    return _finished(_spread(x, filters, windows, groups, tuple(sizes)), bias, data_format)


def _functions(rank: int) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    def forward(
        input: Any,
        weight: Any,
        bias: Any = None,
        stride: Any = 1,
        pad_mode: str = "valid",
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Tensor:
        """Slides filters of shape (out, in / groups, ...) over an input of shape (batch, in, ...)."""
        return convolve(rank, input, weight, bias, stride, pad_mode, padding, dilation, groups)

    def transposed(
        input: Any,
        weight: Any,
        bias: Any = None,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        dilation: Any = 1,
    ) -> Tensor:
        """The transpose of a convolution, with filters of shape (in, out / groups, ...)."""
        return convolve_transposed(rank, input, weight, bias, stride, "pad", padding, dilation, groups, output_padding)

    forward.__name__, transposed.__name__ = f"conv{rank}d", f"conv_transpose{rank}d"
    return operator()(forward), operator()(transposed)


(conv1d, conv_transpose1d), (conv2d, conv_transpose2d), (conv3d, conv_transpose3d) = map(_functions, (1, 2, 3))


@operator()
def conv3d_transpose(
    inputs: Any,
    weight: Any,
    pad_mode: str = "valid",
    padding: Any = 0,
    stride: Any = 1,
    dilation: Any = 1,
    group: int = 1,
    output_padding: Any = 0,
) -> Tensor:
    """The transpose of `conv3d`, with filters of shape (in, out / group, ...)."""
    return convolve_transposed(3, inputs, weight, None, stride, pad_mode, padding, dilation, group, output_padding)


def _check_declared(rank: int, weight: Any, count: int, kernel_size: Any, mode: int, data_format: str) -> None:
    """An operator's class is told the shape of its filters beforehand."""
    check_choice("mode", mode, 1)
    shape, sizes = dims_of(weight), per_axis("kernel_size", kernel_size, rank)
    message = ("filters of shape ", shape, f" are not {count} filters of size {sizes}")
    require_equal(len(shape), rank + 2, *message)
    own = shape[1:-1] if is_channels_last(data_format, rank) else shape[2:]
    for size, declared in zip((shape[0], *own), (count, *sizes), strict=True):
        require_equal(size, declared, *message)


_SETTINGS = ("pad_mode", "pad", "stride", "dilation", "group")


def _forward_class(rank: int) -> None:
    @operator_class(f"Conv{rank}D", init=["out_channel", "kernel_size", "mode", *_SETTINGS, "data_format"])
    def forward(
        input: Any,
        weight: Any,
        out_channel: int,
        kernel_size: Any,
        mode: int = 1,
        pad_mode: str = "valid",
        pad: Any = 0,
        stride: Any = 1,
        dilation: Any = 1,
        group: int = 1,
        data_format: str = CHANNELS_FIRST[rank],
    ) -> Tensor:
        """A convolution without a bias."""
        _check_declared(rank, weight, out_channel, kernel_size, mode, data_format)
        return convolve(rank, input, weight, None, stride, pad_mode, pad, dilation, group, data_format)


_forward_class(2)
_forward_class(3)


@operator_class("DepthwiseConv2dNative", init=["channel_multiplier", "kernel_size", "mode", *_SETTINGS])
def _depthwise(
    input: Any,
    weight: Any,
    channel_multiplier: int,
    kernel_size: Any,
    mode: int = 3,
    pad_mode: str = "valid",
    pad: Any = 0,
    stride: Any = 1,
    dilation: Any = 1,
    group: int = 1,
) -> Tensor:
    """Convolves each channel by itself, with filters of shape (multiplier, channels, height, width)."""
    check_choice("mode", mode, 3)
    check_choice("group", group, 1)
    _check_declared(2, weight, channel_multiplier, kernel_size, 1, "NCHW")
    _, channels, *size = dims_of(weight)
    if not isinstance(channels, int):
        raise ValueError("the number of channels must be known when compiling")
    filters = p.reshape(p.move_axis(read(weight), 0, 1), shape=(channels * channel_multiplier, 1, *size))
    return conv2d(input, wrap(filters), None, stride, pad_mode, pad, dilation, channels)


def _conv2d_transpose(
    dout: Any,
    weight: Any,
    input_size: Any,
    out_channel: int,
    kernel_size: Any,
    pad_mode: str = "valid",
    pad: Any = 0,
    pad_list: Any = None,
    mode: int = 1,
    stride: Any = 1,
    dilation: Any = 1,
    group: int = 1,
    data_format: str = "NCHW",
) -> Tensor:
    """The gradient of `Conv2D` by an input of shape `input_size`. `pad_list` overrides the other padding."""
    _check_declared(2, weight, out_channel, kernel_size, mode, data_format)
    shape = as_shape(input_size)
    require_equal(len(shape), 4, "input_size holds four sizes, not ", shape)
    if pad_list is not None and any(pad_list):
        pad_mode, pad = "pad", pad_list
    lengths = shape[1:3] if is_channels_last(data_format, 2) else shape[2:]
    result = convolve_transposed(2, dout, weight, None, stride, pad_mode, pad, dilation, group, 0, data_format, lengths)
    for own, wanted in zip(dims_of(result), shape, strict=True):
        require_equal(own, wanted, "the result has shape ", dims_of(result), ", but input_size is ", shape)
    return result


for _name in ("Conv2DTranspose", "Conv2DBackpropInput"):
    _init = ("out_channel", "kernel_size", *_SETTINGS[:2], "pad_list", "mode", *_SETTINGS[2:], "data_format")
    operator_class(_name, init=_init)(_conv2d_transpose)


@operator_class(
    "Conv3DTranspose",
    init=["in_channel", "out_channel", "kernel_size", "mode", *_SETTINGS, "output_padding", "data_format"],
)
def _conv3d_transpose(
    input: Any,
    weight: Any,
    in_channel: int,
    out_channel: int,
    kernel_size: Any,
    mode: int = 1,
    pad_mode: str = "valid",
    pad: Any = 0,
    stride: Any = 1,
    dilation: Any = 1,
    group: int = 1,
    output_padding: Any = 0,
    data_format: str = "NCDHW",
) -> Tensor:
    """The transpose of `Conv3D`, with filters of shape (in, out / group, ...)."""
    _check_declared(3, weight, in_channel, kernel_size, mode, data_format)
    return convolve_transposed(
        3, input, weight, None, stride, pad_mode, pad, dilation, group, output_padding, data_format
    )
