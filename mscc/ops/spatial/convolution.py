"""Convolutions of one to three axes, and their transposes. Each is one contraction."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from mscc import primitives as p
from mscc.ir import Shape, Value
from mscc.ops.arrays.layout import dims_of
from mscc.ops.arrays.padding import require_at_most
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
    per_axis,
    windows_over,
)
from mscc.tensors.promotion import operand_value, result_type
from mscc.tensors.shapes import as_shape, floor_quotient, require_equal
from mscc.tensors.tensor import Tensor, wrap


def _contracted(
    x: Value, filters: Value, windows: Sequence[Window], groups: int, lengths: Shape | None = None
) -> Value:
    """Convolves (batch, in, ...) by (out, in / groups, ...). With `lengths`, it gives the transpose of that in `x`."""
    rank, count, depth = len(windows), floor_quotient(filters.shape[0], groups), filters.shape[1]
    batch, group, feature, channel = range(4)
    taps, stops = range(4, 4 + rank), range(4 + rank, 4 + 2 * rank)
    sizes = {batch: x.shape[0], group: groups, feature: count, channel: depth}

    def loops(*labels: int) -> tuple[int, ...]:
        return tuple(label for label in labels if sizes[label] != 1)

    def shape(labels: tuple[int, ...], rest: Shape) -> Shape:
        return (*(sizes[label] for label in labels), *rest)

    image, output = (batch, *loops(group, channel)), (batch, *loops(group, feature))
    own = loops(group, feature, channel)
    sliding = (p.Sliding(tap, stop, w.stride, w.dilation) for tap, stop, w in zip(taps, stops, windows, strict=True))
    subscripts = p.Subscripts((*image, *sliding), (*own, *taps), (*output, *stops))
    given, made, channels = image, output, filters.shape[0]
    if lengths is None:
        lengths = tuple(map(Window.stops, windows, x.shape[2:]))
    else:
        subscripts, given, made, channels = p.Subscripts(*subscripts[::-1]), output, image, depth * groups
    operands = p.reshape(x, shape=shape(given, x.shape[2:])), p.reshape(filters, shape=shape(own, filters.shape[2:]))
    padding = tuple((w.before, w.after) for w in windows)
    result = p.contract(*operands, subscripts=subscripts, padding=padding, shape=shape(made, lengths))
    return p.reshape(result, shape=(x.shape[0], channels, *lengths))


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


def convolve_windows(
    input: Any, weight: Any, bias: Any, windows: Sequence[Window], groups: int, lengths: Shape | None = None
) -> Tensor:
    """A convolution with channels first, or with the `lengths` of its result the transpose of one."""
    data_format = CHANNELS_FIRST[len(windows)]
    x, filters = _operands(len(windows), input, weight, groups, data_format)
    channels = filters.shape[1] * groups if lengths is None else filters.shape[0]
    require_equal(x.shape[1], channels, *_misfit(x, filters, groups))
    return _finished(_contracted(x, filters, windows, groups, lengths), bias, data_format)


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
    return _finished(_contracted(x, filters, windows, groups), bias, data_format)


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
    return _finished(_contracted(x, filters, windows, groups, tuple(sizes)), bias, data_format)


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
