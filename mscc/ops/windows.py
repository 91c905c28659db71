"""Convolution and pooling over the axes after (batch, channels), composed from slices and matrix products."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import index
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.frontend.promotion import operand_value, result_type
from mscc.frontend.shapes import floor_quotient, is_nonnegative, larger, require_equal
from mscc.frontend.tensor import Tensor, wrap
from mscc.ir import Dim, Shape, Value, product
from mscc.ops.joining import padded
from mscc.ops.layout import dims_of
from mscc.ops.matrices import bias_add, matmul
from mscc.ops.operands import check_choice, read, read_float
from mscc.ops.registry import operator, operator_class

Widths = list[tuple[Dim, Dim]]


def per_axis(name: str, setting: Any, rank: int) -> tuple[int, ...]:
    """A positive int for each of `rank` axes, from one for all, one each, or one each after two ones."""
    sizes = tuple(map(index, setting)) if isinstance(setting, tuple | list) else (index(setting),)
    sizes = sizes * rank if len(sizes) == 1 else sizes[2:] if sizes[:-rank] == (1, 1) else sizes
    if len(sizes) != rank or min(sizes) < 1:
        raise ValueError(f"{name} is a positive int, or {rank} of them, not {setting}")
    return sizes


def _given_widths(padding: Any, rank: int) -> Widths:
    """From one width for all sides, one for each axis, or two for each axis."""
    given = list(padding) if isinstance(padding, tuple | list) else [padding]
    if len(given) not in (1, rank, 2 * rank) or min(given) < 0:
        raise ValueError(f"padding is 1, {rank} or {2 * rank} widths that are not negative, not {padding}")
    sides = [width for width in given for _ in range(2 * rank // len(given))]
    return list(zip(sides[::2], sides[1::2], strict=True))


@dataclass(frozen=True)
class _Window:
    """How a window moves along one axis."""

    size: int
    stride: int
    dilation: int

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def taps(self, x: Value, axis: int) -> list[Value]:
        """For each element of the window, what it meets at every stop."""
        spare = x.shape[axis] - self.span
        if not is_nonnegative(spare):
            message = (f"a window of {self.span} does not fit an axis of ", x.shape[axis])
            p.require(p.less_equal(p.dim_value(0), p.dim_value(spare)), ValueError, *message)
        stops = floor_quotient(spare, self.stride) + 1
        return [p.slice_axis(x, axis, tap * self.dilation, stops, self.stride) for tap in range(self.size)]

    def same_widths(self, size: Dim) -> tuple[Dim, Dim]:
        """The padding that gives ceil(size / stride) stops. An odd element goes after."""
        total = larger(floor_quotient(size - 1, self.stride) * self.stride + self.span - size, 0)
        return floor_quotient(total, 2), total - floor_quotient(total, 2)


def _windows(x: Value, rank: int, size: Any, stride: Any, dilation: Any) -> list[_Window]:
    if x.rank != rank + 2:
        raise ValueError(f"expected a tensor of rank {rank + 2}, with batch and channels first, not of rank {x.rank}")
    settings = (
        per_axis("kernel_size", size, rank),
        per_axis("stride", stride, rank),
        per_axis("dilation", dilation, rank),
    )
    return [_Window(*each) for each in zip(*settings, strict=True)]


def _widths(shape: Shape, windows: list[_Window], pad_mode: str, padding: Any) -> Widths:
    mode, given = pad_mode.lower(), _given_widths(padding, len(windows))
    check_choice("pad_mode", mode, "valid", "same", "pad")
    if mode != "pad" and any(map(any, given)):
        raise ValueError(f"padding must be 0 unless pad_mode is 'pad', but it is {pad_mode!r}")
    if mode == "same":
        given = [window.same_widths(size) for window, size in zip(windows, shape[2:], strict=True)]
    return [(0, 0), (0, 0), *given]


def _correlate(x: Value, weight: Value, windows: list[_Window], groups: int) -> Tensor:
    """Lays each window's elements out as a column, one axis at a time, and multiplies by the filters."""
    (batch, channels), filters, rank = x.shape[:2], weight.shape[0], len(windows)
    message = ("filters of shape ", weight.shape, f" in {groups} groups do not fit an input of shape ", x.shape)
    require_equal(channels, weight.shape[1] * groups, *message)
    require_equal(floor_quotient(filters, groups) * groups, filters, *message)
    for back, window in enumerate(reversed(windows), 1):
        taps = window.taps(x, x.rank - back)
        x = p.concat(*(p.reshape(tap, shape=(batch, channels, 1, *tap.shape[2:])) for tap in taps), axis=2)
    stops, depth = x.shape[-rank:], product(weight.shape[1:])
    columns = p.reshape(x, shape=(batch, groups, depth, product(stops)))
    rows = p.reshape(weight, shape=(groups, floor_quotient(filters, groups), depth))
    return wrap(p.reshape(read(matmul(wrap(rows), wrap(columns))), shape=(batch, filters, *stops)))


def _operands(rank: int, input: Any, weight: Any) -> tuple[Value, Value]:
    if len(dims_of(weight)) != rank + 2:
        raise ValueError(f"the filters must have rank {rank + 2}, not {len(dims_of(weight))}")
    if not all(isinstance(size, int) for size in dims_of(weight)[2:]):
        raise ValueError("the size of a filter must be known when compiling")
    dtype = result_type(input, weight)
    return operand_value(input, dtype), operand_value(weight, dtype)


def _convolution(rank: int) -> Callable[..., Tensor]:
    def convolve(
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
        x, filters = _operands(rank, input, weight)
        windows = _windows(x, rank, filters.shape[2:], stride, dilation)
        result = _correlate(padded(x, _widths(x.shape, windows, pad_mode, padding)), filters, windows, groups)
        return result if bias is None else bias_add(result, bias)

    convolve.__name__ = f"conv{rank}d"
    return operator()(convolve)


conv1d, conv2d, conv3d = map(_convolution, (1, 2, 3))
_CONVOLUTION = ("out_channel", "kernel_size", "mode", "pad_mode", "pad", "stride", "dilation", "group")


@operator_class("Conv2D", init=[*_CONVOLUTION, "data_format"])
def _conv2d(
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
    data_format: str = "NCHW",
) -> Tensor:
    """`conv2d` without a bias."""
    check_choice("data_format", data_format, "NCHW")
    return conv2d(input, weight, None, stride, pad_mode, pad, dilation, group)


@operator_class("Conv3DTranspose", init=["in_channel", *_CONVOLUTION, "output_padding", "data_format"])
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
    """The transpose of `conv3d`, with filters of shape (in, out, ...)."""
    check_choice("data_format", data_format, "NCDHW")
    check_choice("group", group, 1)
    x, filters = _operands(3, input, weight)
    windows = _windows(x, 3, filters.shape[2:], stride, dilation)
    sizes = [size * window.stride for size, window in zip(x.shape[2:], windows, strict=True)]
    rows = zip(
        windows,
        _widths((*x.shape[:2], *sizes), windows, pad_mode, pad)[2:],
        _given_widths(output_padding, 3),
        strict=True,
    )
    widths: Widths = [(w.span - 1 - before, w.span - 1 - after + extra) for w, (before, after), (_, extra) in rows]
    if pad_mode.lower() == "valid":
        widths = [(a, b + max(w.stride - w.span, 0)) for w, (a, b) in zip(windows, widths, strict=True)]
    # It is a plain convolution, by the reversed filters, of the input with gaps between its elements.
    spaced = (*x.shape[:2], *(size - window.stride + 1 for size, window in zip(sizes, windows, strict=True)))
    steps = (1, 1, *(window.stride for window in windows))
    x = p.write_slice(p.zeros(x.type.with_shape(spaced)), x, starts=(0,) * 5, steps=steps, accumulate=False)
    filters = reduce(p.flip, (2, 3, 4), p.move_axis(filters, 0, 1))
    return _correlate(
        padded(x, [(0, 0), (0, 0), *widths]), filters, [_Window(w.size, 1, w.dilation) for w in windows], 1
    )


def _fold(x: Value, windows: list[_Window], combine: Callable[[Value, Value], Value]) -> Value:
    for back, window in enumerate(reversed(windows), 1):
        x = reduce(combine, window.taps(x, x.rank - back))
    return x


def _first_largest(a: Value, b: Value) -> Value:
    """Unlike `maximum`, it gives the whole gradient to the first of equals."""
    return p.select(p.logical_or(p.less(a, b), p.not_equal(b, b)), b, a)


def max_pool(
    rank: int, input: Any, size: Any, stride: Any, pad_mode: str, padding: Any = 0, dilation: Any = 1
) -> Tensor:
    """The largest element of each window."""
    x = read(input)
    windows = _windows(x, rank, size, stride, dilation)
    lowest = -np.inf if x.dtype.is_float else int(np.iinfo(x.dtype.numpy).min)
    return wrap(_fold(padded(x, _widths(x.shape, windows, pad_mode, padding), lowest), windows, _first_largest))


def avg_pool(
    rank: int, input: Any, size: Any, stride: Any, pad_mode: str, padding: Any = 0, count_include_pad: bool = True
) -> Tensor:
    """The mean of each window. The padding that "same" adds is never counted."""
    x = read_float(input)
    windows = _windows(x, rank, size, stride, 1)
    widths = _widths(x.shape, windows, pad_mode, padding)
    sums = wrap(_fold(padded(x, widths), windows, p.add))
    if count_include_pad and pad_mode.lower() != "same":
        return sums * (1 / float(np.prod([window.size for window in windows])))
    present = padded(p.full(x.type.with_shape((1, 1, *x.shape[2:])), 1), widths)
    return sums * (1 / wrap(_fold(present, windows, p.add)))


@operator()
def max_pool2d(input: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1) -> Tensor:
    """The largest element of each window. By default the windows lie side by side."""
    return max_pool(2, input, kernel_size, stride or kernel_size, "pad", padding, dilation)


@operator()
def avg_pool2d(
    input: Any, kernel_size: Any = 1, stride: Any = 1, padding: Any = 0, *, count_include_pad: bool = True
) -> Tensor:
    """The mean of each window."""
    return avg_pool(2, input, kernel_size, stride, "pad", padding, count_include_pad)


@operator_class("MaxPool", init=["kernel_size", "strides", "pad_mode"])
def _max_pool(input: Any, kernel_size: Any = 1, strides: Any = 1, pad_mode: str = "valid") -> Tensor:
    """The largest element of each window over two axes."""
    return max_pool(2, input, kernel_size, strides, pad_mode)


@operator_class("AvgPool", init=["kernel_size", "strides", "pad_mode"])
def _avg_pool(input: Any, kernel_size: Any = 1, strides: Any = 1, pad_mode: str = "valid") -> Tensor:
    """The mean of each window over two axes."""
    return avg_pool(2, input, kernel_size, strides, pad_mode)


@operator("LRN", init=["depth_radius", "bias", "alpha", "beta", "norm_region"])
def lrn(
    input: Any,
    depth_radius: int = 5,
    bias: float = 1.0,
    alpha: float = 1.0,
    beta: float = 0.5,
    norm_region: str = "ACROSS_CHANNELS",
) -> Tensor:
    """`x / (bias + alpha * s) ** beta`, where `s` sums the squares of the channels within `depth_radius`."""
    check_choice("norm_region", norm_region, "ACROSS_CHANNELS")
    x = read_float(input)
    widths: Widths = [(depth_radius, depth_radius) if axis == 1 else (0, 0) for axis in range(x.rank)]
    sums = reduce(p.add, _Window(2 * depth_radius + 1, 1, 1).taps(padded(p.multiply(x, x), widths), 1))
    return wrap(x) * (bias + alpha * wrap(sums)) ** -beta
