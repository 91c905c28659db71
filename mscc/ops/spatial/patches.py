"""Moving elements between the spatial axes of an image and its channels or its batch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, Value, product
from mscc.ops.arrays.padding import for_every_axis, padded
from mscc.ops.operands import check_choice, read
from mscc.ops.registry import operator, operator_class
from mscc.ops.spatial.windows import Window, check_rank, overlapped, per_axis, under_windows, windows_over
from mscc.tensors.shapes import as_shape, as_sizes, floor_quotient, require_equal
from mscc.tensors.tensor import Tensor, wrap


def _part(x: Value, axis: int, parts: int) -> Dim:
    """Returns the size of each part, when an axis is cut into equal parts."""
    size = floor_quotient(x.shape[axis], parts)
    require_equal(size * parts, x.shape[axis], f"axis {axis} of shape ", x.shape, f" is not divisible by {parts}")
    return size


def _rearranged(x: Value, lead: int, sizes: Sequence[Dim], groups: Sequence[Sequence[int]]) -> Value:
    """Splits the axes after the first `lead` into `sizes`, and makes one axis of each group of those."""
    split = p.reshape(x, shape=(*x.shape[:lead], *sizes))
    moved = p.permute(split, axes=(*range(lead), *(lead + axis for group in groups for axis in group)))
    return p.reshape(moved, shape=(*x.shape[:lead], *(product(sizes[axis] for axis in group) for group in groups)))


def _image(input: Any) -> Value:
    x = read(input)
    if x.rank < 3:
        raise ValueError(f"expected channels, height and width, but got a tensor of rank {x.rank}")
    return x


@operator_class("Im2Col", init=["ksizes", "strides", "dilations", "pads"])
def _image_to_columns(input: Any, ksizes: Any, strides: Any = 1, dilations: Any = 1, pads: Any = 0) -> Tensor:
    """Returns the patches of an image, in the shape (batch, channels, taps, stops)."""
    x = read(input)
    check_rank(x, 2, needs_batch=False)
    patches = under_windows(x, windows_over(x.shape[-2:], ksizes, strides, dilations, "pad", pads))
    return wrap(_rearranged(patches, x.rank - 2, patches.shape[-4:], [(0, 1), (2, 3)]))


@operator(method=True)
def unfold(input: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> Tensor:
    """Returns the patches of an image as columns, in the shape (batch, channels * taps, stops)."""
    columns = read(_image_to_columns(input, kernel_size, stride, dilation, padding))
    return wrap(_rearranged(columns, columns.rank - 3, columns.shape[-3:], [(0, 1), (2,)]))


@operator_class("Col2Im", init=["kernel_size", "dilation", "padding", "stride"])
def _columns_to_image(
    input: Any, output_size: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Tensor:
    """Adds patches of shape (batch, channels, taps, stops) into an image of `output_size`."""
    x, lengths = _image(input), as_shape(output_size)
    require_equal(len(lengths), 2, "output_size is a height and a width, not ", lengths)
    windows = windows_over(lengths, kernel_size, stride, dilation, "pad", padding)
    taps, stops = tuple(window.size for window in windows), tuple(map(Window.stops, windows, lengths))
    for own, wanted in zip(x.shape[-2:], (taps, stops), strict=True):
        require_equal(own, product(wanted), "shape ", x.shape, " does not hold ", stops, " patches of size ", taps)
    return wrap(overlapped(p.reshape(x, shape=(*x.shape[:-2], *taps, *stops)), windows, lengths))


@operator(method=True)
def col2im(input: Any, output_size: Any, kernel_size: Any, dilation: Any, padding_value: Any, stride: Any) -> Tensor:
    """Adds patches of shape (batch, channels, taps, stops) into an image of `output_size`."""
    return _columns_to_image(input, output_size, kernel_size, dilation, padding_value, stride)


@operator(method=True)
def fold(
    input: Any, output_size: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Tensor:
    """Adds the columns into an image of `output_size`, which is the transpose of `unfold`."""
    x, (height, width) = read(input), per_axis("kernel_size", kernel_size, 2)
    check_rank(x, 1, needs_batch=False)
    shape = (*x.shape[:-2], _part(x, x.rank - 2, height * width), height * width, x.shape[-1])
    sizes = output_size if len(as_sizes(output_size)) > 1 else as_sizes(output_size) * 2
    return _columns_to_image(wrap(p.reshape(x, shape=shape)), sizes, kernel_size, dilation, padding, stride)


def patches_as_channels(rank: int, input: Any, size: Any, stride: Any, dilation: Any, pad_mode: str) -> Tensor:
    """Returns each patch as one pixel, whose channels run through the input's for one tap after another."""
    x = read(input)
    check_rank(x, rank)
    check_choice("padding", pad_mode.lower(), "valid", "same")
    patches = under_windows(x, windows_over(x.shape[2:], size, stride, dilation, pad_mode, 0))
    stops = [(axis,) for axis in range(rank + 1, 2 * rank + 1)]
    return wrap(_rearranged(patches, 1, patches.shape[1:], [(*range(1, rank + 1), 0), *stops]))


@operator_class("ExtractImagePatches", init=["ksizes", "strides", "rates", "padding"])
def _image_patches(input: Any, ksizes: Any, strides: Any, rates: Any, padding: str = "VALID") -> Tensor:
    """Returns each patch of an image as one pixel, whose channels run through the input's for one tap after another."""
    return patches_as_channels(2, input, ksizes, strides, rates, padding)


@operator_class("ExtractVolumePatches", init=["kernel_size", "strides", "padding"])
def _volume_patches(input: Any, kernel_size: Any, strides: Any, padding: str) -> Tensor:
    """Returns `ExtractImagePatches` over three axes."""
    return patches_as_channels(3, input, kernel_size, strides, 1, padding)


def _to_space(input: Any, factor: int, *, channels_vary_fastest: bool) -> Tensor:
    x, (block,) = _image(input), per_axis("the factor", factor, 1)
    channels, lead = _part(x, x.rank - 3, block * block), x.rank - 3
    if channels_vary_fastest:
        return wrap(_rearranged(x, lead, (block, block, channels, *x.shape[-2:]), [(2,), (3, 0), (4, 1)]))
    return wrap(_rearranged(x, lead, (channels, block, block, *x.shape[-2:]), [(0,), (3, 1), (4, 2)]))


def _to_channels(input: Any, factor: int, order: tuple[int, ...]) -> Tensor:
    x, (block,) = _image(input), per_axis("the factor", factor, 1)
    sizes = (x.shape[-3], _part(x, x.rank - 2, block), block, _part(x, x.rank - 1, block), block)
    return wrap(_rearranged(x, x.rank - 3, sizes, [order, (1,), (3,)]))


@operator()
def pixel_shuffle(input: Any, upscale_factor: int) -> Tensor:
    """Makes a square of pixels of each run of `upscale_factor ** 2` channels."""
    return _to_space(input, upscale_factor, channels_vary_fastest=False)


@operator()
def pixel_unshuffle(input: Any, downscale_factor: int) -> Tensor:
    """Returns the inverse of `pixel_shuffle`."""
    return _to_channels(input, downscale_factor, (0, 2, 4))


@operator_class("DepthToSpace", init=["block_size"])
def _depth_to_space(input: Any, block_size: int) -> Tensor:
    """Cuts the channels into `block_size ** 2` runs, one for each pixel of a square."""
    return _to_space(input, block_size, channels_vary_fastest=True)


@operator_class("SpaceToDepth", init=["block_size"])
def _space_to_depth(input: Any, block_size: int) -> Tensor:
    """Returns the inverse of `DepthToSpace`."""
    return _to_channels(input, block_size, (2, 4, 0))


@operator()
def channel_shuffle(input: Any, groups: int) -> Tensor:
    """Interleaves the channels of so many groups."""
    x, (count,) = _image(input), per_axis("groups", groups, 1)
    shuffled = _rearranged(x, 1, (count, _part(x, 1, count), product(x.shape[2:])), [(1, 0), (2,)])
    return wrap(p.reshape(shuffled, shape=x.shape))


@operator_class("ChannelShuffle", init=["group"])
def _channel_shuffle(input: Any, group: int) -> Tensor:
    """Interleaves the channels of so many groups."""
    return channel_shuffle(input, group)


def _blocks(x: Value, block_shape: Any, count: int) -> tuple[tuple[int, ...], int]:
    """Returns a block's size on each of the last `count` axes, and how many axes come before those."""
    if not 0 < count < x.rank:
        raise ValueError(f"a tensor of rank {x.rank} does not have {count} axes after its batch")
    return per_axis("block_shape", block_shape, count), x.rank - count


@operator("SpaceToBatchND", init=["block_shape", "paddings"])
def space_to_batch_nd(input: Any, block_shape: Any, paddings: Any) -> Tensor:
    """Pads the last axes and cuts them into blocks. Each place in a block makes one more batch."""
    x = read(input)
    blocks, lead = _blocks(x, block_shape, len(paddings))
    x = padded(x, [*[(0, 0)] * lead, *for_every_axis(len(blocks), paddings)])
    sizes = [
        *x.shape[:lead],
        *(dim for axis, block in enumerate(blocks, lead) for dim in (_part(x, axis, block), block)),
    ]
    kept = [(axis,) for axis in (*range(1, lead), *range(lead, len(sizes), 2))]
    return wrap(_rearranged(x, 0, sizes, [(*range(lead + 1, len(sizes), 2), 0), *kept]))


@operator_class("SpaceToBatch", init=["block_size", "paddings"])
def _space_to_batch(input: Any, block_size: int, paddings: Any) -> Tensor:
    """Returns `space_to_batch_nd` with square blocks."""
    return space_to_batch_nd(input, block_size, paddings)


@operator("BatchToSpaceND", init=["block_shape", "crops"])
def batch_to_space_nd(input: Any, block_shape: Any, crops: Any) -> Tensor:
    """Returns the inverse of `space_to_batch_nd`."""
    x = read(input)
    blocks, lead = _blocks(x, block_shape, len(crops))
    count = len(blocks)
    sizes = (*blocks, _part(x, 0, math.prod(blocks)), *x.shape[1:])
    groups = [*((count + axis,) for axis in range(lead)), *((count + lead + axis, axis) for axis in range(count))]
    widths = [(-before, -after) for before, after in for_every_axis(count, crops)]
    return wrap(padded(_rearranged(x, 0, sizes, groups), [*[(0, 0)] * lead, *widths]))


@operator_class("BatchToSpace", init=["block_size", "crops"])
def _batch_to_space(input: Any, block_size: int, crops: Any) -> Tensor:
    """Returns `batch_to_space_nd` with square blocks."""
    return batch_to_space_nd(input, block_size, crops)
