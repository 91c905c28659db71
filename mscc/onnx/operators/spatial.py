"""Convolution, pooling and sampling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mscc import ops
from mscc import primitives as p
from mscc.ir import Shape, product
from mscc.ir.dtypes import int64
from mscc.onnx.table import dims, ints, rule
from mscc.ops.arrays.layout import dims_of, reshaped
from mscc.ops.arrays.padding import require_at_most
from mscc.ops.arrays.scattering import scattered
from mscc.ops.math.elementwise import at_least_float32
from mscc.ops.operands import check_choice, count, read
from mscc.ops.spatial.convolution import convolve_windows
from mscc.ops.spatial.deformable import Deformation
from mscc.ops.spatial.pooling import window_maxima, window_means, window_sums
from mscc.ops.spatial.windows import Window, check_rank, overlapped, windows_over
from mscc.tensors import shapes
from mscc.tensors.indexing import checked_index
from mscc.tensors.shapes import as_shape, floor_quotient, larger
from mscc.tensors.tensor import Tensor, wrap

Ints = Sequence[int] | None
# What the operators with windows take besides their size: strides, dilations, pads and auto_pad.
WINDOW_ATTRIBUTES = "strides dilations pads auto_pad"


def _windows(
    lengths: Shape,
    sizes: Any,
    *,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    auto_pad: str = "NOTSET",
) -> list[Window]:
    check_choice("auto_pad", auto_pad, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    if auto_pad.startswith("SAME"):
        windows = windows_over(lengths, sizes, strides or 1, dilations or 1, "same", 0)
        return [replace(w, before=w.after, after=w.before) if auto_pad == "SAME_LOWER" else w for w in windows]
    widths = pads if pads and auto_pad == "NOTSET" else [0] * (2 * len(lengths))
    if len(widths) != 2 * len(lengths):
        raise ValueError(f"{len(lengths)} spatial axes need {2 * len(lengths)} pads, not {len(widths)}")
    sides = [width for pair in zip(widths, widths[len(lengths) :], strict=False) for width in pair]
    return windows_over(lengths, sizes, strides or 1, dilations or 1, "pad", sides)


def _taps_of(x: Tensor, filters: Tensor) -> list[int]:
    check_rank(read(x), max(filters.ndim - 2, 1))
    return ints(dims_of(filters)[2:], "the size of a filter")


@rule("Conv", ignores="kernel_shape", passes=WINDOW_ATTRIBUTES)
def conv(x: Tensor, filters: Tensor, bias: Tensor | None = None, *, group: int, **window: Any) -> Tensor:
    return convolve_windows(x, filters, bias, _windows(dims_of(x)[2:], _taps_of(x, filters), **window), group)


@rule("ConvTranspose", ignores="kernel_shape", passes="strides dilations pads")
def _conv_transpose(
    x: Tensor,
    filters: Tensor,
    bias: Tensor | None = None,
    *,
    group: int,
    auto_pad: str,
    output_padding: Ints = None,
    output_shape: Ints = None,
    **window: Any,
) -> Tensor:
    stops = dims_of(x)[2:]
    windows, lengths = _windows(stops, _taps_of(x, filters), **window), []
    for axis, w in enumerate(windows):
        whole = w.reach(stops[axis]) + (output_padding[axis] if output_padding else 0)
        length = whole - w.before - w.after
        if output_shape or auto_pad.startswith("SAME"):
            length = output_shape[axis - len(stops)] if output_shape else stops[axis] * w.stride
            total = larger(whole - length, 0)
            before = floor_quotient(total, 2) if auto_pad == "SAME_UPPER" else total - floor_quotient(total, 2)
            windows[axis] = replace(w, before=before, after=total - before)
        require_at_most(1, length, "the padding leaves nothing of an axis of ", stops[axis])
        lengths.append(length)
    return convolve_windows(x, filters, bias, windows, group, tuple(lengths))


def _pooling(x: Tensor, sizes: Sequence[int], ceil_mode: int, window: Any) -> tuple[list[Window], list[Window]]:
    """Returns the windows as they are given, and with what `ceil_mode` adds to their padding."""
    check_rank(read(x), len(sizes))
    given = _windows(dims_of(x)[2:], sizes, **window)
    return given, list(map(Window.rounded_up, given, dims_of(x)[2:])) if ceil_mode else given


@rule("MaxPool", passes=WINDOW_ATTRIBUTES)
def _max_pool(
    x: Tensor, *, kernel_shape: Sequence[int], outputs: int, ceil_mode: int = 0, storage_order: int = 0, **window: Any
) -> list[Tensor]:
    _, windows = _pooling(x, kernel_shape, ceil_mode, window)
    values, *found = map(wrap, window_maxima(read(x), windows, return_indices=outputs > 1))
    if not found:
        return [values]
    own = dims_of(x)
    places, plane = found[0], product(own[2:])
    if storage_order:
        places = ops.ravel(reshaped(wrap(p.iota(size=plane, dtype=int64)), own[:1:-1]).T)[places]
    planes = reshaped(wrap(p.iota(size=own[0] * own[1], dtype=int64)), (*own[:2], *(1,) * len(windows)))
    return [values, planes * count(plane, int64) + places]


@rule("AveragePool", passes=WINDOW_ATTRIBUTES)
def _average_pool(
    x: Tensor, *, kernel_shape: Sequence[int], ceil_mode: int = 0, count_include_pad: int = 0, **window: Any
) -> Tensor:
    given, windows = _pooling(x, kernel_shape, ceil_mode, window)
    return wrap(window_means(read(x), windows, given if count_include_pad else None))


@rule("LpPool", since=2, passes=WINDOW_ATTRIBUTES)
def _lp_pool(x: Tensor, *, kernel_shape: Sequence[int], p: int, ceil_mode: int = 0, **window: Any) -> Tensor:
    _, windows = _pooling(x, kernel_shape, ceil_mode, window)
    return ops.cast(wrap(window_sums(read(abs(at_least_float32(x)) ** p), windows)) ** (1 / p), x.dtype)


def _plane_axes(x: Tensor) -> tuple[int, ...]:
    check_rank(read(x), max(x.ndim - 2, 1))
    return tuple(range(2, x.ndim))


rule("GlobalAveragePool")(lambda x: ops.mean(x, _plane_axes(x), True))
rule("GlobalMaxPool")(lambda x: ops.amax(x, _plane_axes(x), True))
rule("GlobalLpPool", since=2)(lambda x, *, p: ops.sum(abs(x) ** p, _plane_axes(x), True) ** (1 / p))


@rule("MaxUnpool", passes="strides pads")
def _max_unpool(
    x: Tensor, indices: Tensor, output_shape: Tensor | None = None, *, kernel_shape: Sequence[int], **window: Any
) -> Tensor:
    own = dims_of(x)
    pairs = zip(_windows(own[2:], kernel_shape, **window), own[2:], strict=True)
    shape = as_shape(dims(output_shape) or [*own[:2], *(w.reach(stops) - w.before - w.after for w, stops in pairs)])
    background = p.zeros(read(x).type.with_shape((product(shape),)))
    return reshaped(scattered("update", background, x, [checked_index(read(indices), product(shape))]), shape)


@rule("Col2Im", passes="strides dilations pads")
def _col2im(x: Tensor, image_shape: Tensor, block_shape: Tensor, **window: Any) -> Tensor:
    lengths, taps = as_shape(dims(image_shape)), ints(block_shape, "the size of a block")
    windows = _windows(lengths, taps, **window)
    patches = shapes.reshape(read(x), [dims_of(x)[0], -1, *taps, *map(Window.stops, windows, lengths)])
    return wrap(overlapped(patches, windows, lengths))


@rule("GridSample")
def _grid_sample(x: Tensor, grid: Tensor, *, mode: str, padding_mode: str, align_corners: int) -> Tensor:
    kernel = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    return ops.cast(ops.grid_sample(x, grid, kernel, padding_mode, bool(align_corners)), x.dtype)


@rule("AffineGrid")
def _affine_grid(theta: Tensor, size: Tensor, *, align_corners: int) -> Tensor:
    return ops.affine_grid(theta, dims(size), bool(align_corners))


@rule("DeformConv", since=19, ignores="kernel_shape", passes="strides dilations pads")
def _deform_conv(
    x: Tensor,
    filters: Tensor,
    offset: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    group: int,
    offset_group: int,
    **attributes: Any,
) -> Tensor:
    if x.ndim != 4:
        raise NotImplementedError(f"DeformConv takes images with two spatial axes, not {x.ndim - 2}")
    deformation = Deformation(x, _windows(dims_of(x)[2:], dims_of(filters)[2:], **attributes), offset_group)
    moves = deformation.split("offset", offset, offset_group, deformation.taps, 2)
    down, across = moves[:, :, :, 0], moves[:, :, :, 1]
    scale = ops.ones_like(down) if mask is None else deformation.split("mask", mask, offset_group, deformation.taps)
    return ops.cast(deformation.convolve([down, across, scale], filters, bias, group), x.dtype)
