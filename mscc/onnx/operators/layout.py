"""Operators on shapes, and those that make, join, cut and rearrange tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from mscc import ops
from mscc import primitives as p
from mscc.ir import Dim, DType, product
from mscc.ir.dtypes import Array, float32, int64
from mscc.onnx.table import constant, dims, ints, rule
from mscc.ops.arrays.layout import dims_of, reshaped
from mscc.ops.arrays.padding import extended, padded, require_at_most
from mscc.ops.math.elementwise import at_least_float32
from mscc.ops.operands import check_choice, count, read
from mscc.ops.spatial.windows import taken_along
from mscc.tensors import shapes
from mscc.tensors.indexing import slice_window
from mscc.tensors.shapes import as_axis, as_shape, floor_quotient, is_nonnegative, larger, require_equal, smaller
from mscc.tensors.tensor import Tensor, wrap

# Exporters write "to the end" as a huge bound. No axis is this long.
_ENDLESS = 2**62
# A longer step takes the same one element, and would overflow in the count of elements.
_MAX_STEP = 2**40

rule("Identity")(lambda x: x)
rule("Concat", since=4)(lambda *xs, axis: ops.cat(xs, axis))
rule("Transpose")(lambda x, perm=None: x.T if perm is None else ops.transpose(x, perm))
rule("Size")(lambda x: count(product(dims_of(x)), int64))
rule("Trilu")(lambda x, k=None, *, upper: (ops.triu if upper else ops.tril)(x, 0 if k is None else k.reshape(())))


def axes_of(given: Any, rank: int) -> list[int]:
    """Returns the axes that an input or an attribute names, in its order and counted from the front."""
    axes = [as_axis(axis, rank) for axis in ints(given, "the axes")]
    if len(set(axes)) < len(axes):
        raise ValueError(f"the axes {axes} repeat")
    return axes


@rule("Shape")
def _shape(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    sizes = dims_of(x)[start:end]
    if all(isinstance(size, int) for size in sizes):
        return Tensor(np.array(sizes, np.int64))
    shapes.note_sizes(sizes)
    return wrap(p.concat(*(p.reshape(p.dim_value(size), shape=(1,)) for size in sizes), axis=0))


@rule("Reshape", since=5)
def _reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    own, sizes = dims_of(x), dims(shape)
    for axis, size in enumerate(sizes[: 0 if allowzero else len(own)]):
        if size == 0 or not (isinstance(size, int) or is_nonnegative(size)):
            sizes[axis] = _if_equal(size, 0, own[axis])
    # One that comes from data may turn out to be -1.
    undecided = [axis for axis, size in enumerate(sizes) if not (isinstance(size, int) or is_nonnegative(size))]
    if undecided and -1 not in sizes:
        rest = floor_quotient(product(own), larger(-product(sizes), 1))
        sizes = [_if_equal(size, -1, rest) if axis in undecided else size for axis, size in enumerate(sizes)]
    return wrap(shapes.reshape(read(x), sizes))


def _if_equal(size: Dim, marker: int, replacement: Dim) -> Dim:
    value = p.dim_value(size)
    return p.as_dim(p.select(p.equal(value, p.dim_value(marker)), p.dim_value(replacement), value))


@rule("Flatten")
def _flatten(x: Tensor, *, axis: int) -> Tensor:
    return reshaped(x, (product(dims_of(x)[:axis]), product(dims_of(x)[axis:])))


@rule("Squeeze")
def _squeeze(x: Tensor, axes: Any = None) -> Tensor:
    own = dims_of(x)
    chosen = axes_of(axes, x.ndim) or [axis for axis, size in enumerate(own) if size == 1]
    for axis, size in enumerate(own):
        if axis in chosen:
            require_equal(size, 1, f"axis {axis} of shape ", own, " cannot be squeezed")
        elif not (dims(axes) or isinstance(size, int)):
            message = "without axes, Squeeze would drop an axis whose size was left open, so that size cannot be 1"
            p.require(p.not_equal(p.dim_value(size), p.dim_value(1)), ValueError, message)
    return reshaped(x, tuple(size for axis, size in enumerate(own) if axis not in chosen))


@rule("Unsqueeze")
def _unsqueeze(x: Tensor, axes: Any) -> Tensor:
    sizes = list(dims_of(x))
    for axis in sorted(axes_of(axes, x.ndim + len(dims(axes)))):
        sizes.insert(axis, 1)
    return reshaped(x, tuple(sizes))


@rule("Expand")
def _expand(x: Tensor, shape: Tensor) -> Tensor:
    return wrap(shapes.broadcast_to(read(x), shapes.broadcast_shapes(dims_of(x), as_shape(dims(shape)))))


@rule("Tile", since=6)
def _tile(x: Tensor, repeats: Tensor) -> Tensor:
    return ops.tile(x, tuple(dims(repeats)))


@rule("ConstantOfShape")
def _constant_of_shape(shape: Tensor, *, value: Array | None = None) -> Tensor:
    fill = Tensor(0, float32) if value is None else Tensor(value.reshape(()))
    return wrap(p.broadcast_to(read(fill), as_shape(dims(shape))))


@rule("EyeLike")
def _eye_like(x: Tensor, *, k: int, dtype: DType | None = None) -> Tensor:
    rows, columns = (wrap(p.positions(dims_of(x), axis)) for axis in (0, 1))
    return ops.cast(ops.equal(rows + k, columns), dtype or x.dtype)


@rule("Range", ignores="stash_type")
def _range(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    if start.dtype.is_float:
        first, step = at_least_float32(start).reshape(()), at_least_float32(delta).reshape(())
        (length,) = dims(ops.cast(ops.ceil((at_least_float32(limit) - first) / step), int64))
        return ops.cast(wrap(p.iota(size=larger(length, 0), dtype=first.dtype)) * step + first, start.dtype)
    bounds = [each if isinstance(each, int) else count(each, int64) for x in (start, limit, delta) for each in dims(x)]
    return ops.arange(*bounds, dtype=start.dtype)


@rule("Slice")
def _slice(x: Tensor, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Tensor:
    value, firsts = read(x), dims(starts)
    chosen = range(len(firsts)) if axes is None else axes_of(axes, x.ndim)
    strides = ints(steps, "a slice's steps") or [1] * len(firsts)
    for axis, first, end, step in zip(chosen, firsts, dims(ends), strides, strict=True):
        forward = 1 if step > 0 else -1
        is_endless = isinstance(end, int) and end * forward >= _ENDLESS
        start, size = _clamped(first), value.shape[axis]
        if step < 0 and start != -1:  # Unlike Python, ONNX moves a start that lies before the axis onto it.
            start = larger(start, -size)
        stride = max(-_MAX_STEP, min(step, _MAX_STEP))
        item = slice(None if start == 0 and step > 0 else start, None if is_endless else _clamped(end), stride)
        value = p.slice_axis(value, axis, *slice_window(item, size))
    return wrap(value)


def _clamped(bound: Dim) -> Dim:
    """Keeps arithmetic on a huge bound from overflowing."""
    return max(-_ENDLESS // 2, min(bound, _ENDLESS // 2)) if isinstance(bound, int) else bound


def pieces(x: Tensor, axis: int, lengths: list[Dim]) -> list[Tensor]:
    """Cuts an axis into consecutive pieces of these lengths."""
    sizes = as_shape(lengths)
    require_equal(sum(sizes), dims_of(x)[axis], "pieces of ", sizes, f" do not make up axis {axis} of ", dims_of(x))
    return [wrap(p.slice_axis(read(x), axis, sum(sizes[:at]), size)) for at, size in enumerate(sizes)]


@rule("Split", since=2, ignores="num_outputs")
def _split(x: Tensor, split: Any = None, *, axis: int, outputs: int) -> list[Tensor]:
    along = as_axis(axis, x.ndim)
    size = dims_of(x)[along]
    whole = floor_quotient(size, outputs)
    each = whole if whole * outputs == size else floor_quotient(size + outputs - 1, outputs)
    return pieces(x, along, dims(split) or [*[each] * (outputs - 1), size - each * (outputs - 1)])


@rule("Pad", since=2)
def _pad(x: Tensor, pads: Any, value: Any = None, axes: Any = None, *, mode: str) -> Tensor:
    check_choice("mode", mode, "constant", "edge", "reflect", "wrap")
    given, chosen = dims(pads), range(x.ndim) if axes is None else axes_of(axes, x.ndim)
    if len(given) != 2 * len(chosen):
        raise ValueError(f"{len(chosen)} axes need {2 * len(chosen)} widths, not {len(given)}")
    by_axis = dict(zip(chosen, zip(given, given[len(chosen) :], strict=False), strict=True))
    pairs = [by_axis.get(axis, (0, 0)) for axis in range(x.ndim)]
    widths, crops = ([(part(before, 0), part(after, 0)) for before, after in pairs] for part in (larger, smaller))
    if mode == "constant":
        fill = 0 if value is None or getattr(value, "shape", ()) == (0,) else value
        return wrap(padded(padded(read(x), widths, fill), crops))  # A crop may reach into the other side's padding.
    result = padded(read(x), crops)
    fits = all(
        is_nonnegative(size - 1 - w) or w == 0 for size, pair in zip(result.shape, widths, strict=True) for w in pair
    )
    if mode == "edge" or fits:
        return wrap(extended(result, widths, {"edge": "replicate", "wrap": "circular"}.get(mode, mode)))
    for axis, (size, (before, after)) in enumerate(zip(result.shape, widths, strict=True)):
        if (before, after) != (0, 0):  # The border may be wider than the axis, and then repeats it.
            require_at_most(1, size, "an empty axis cannot be padded with its own elements")
            places = wrap(p.iota(size=before + size + after, dtype=int64)) - count(before, int64)
            period = count(size if mode == "wrap" else larger(2 * size - 2, 1), int64)
            places = places % period
            places = places if mode == "wrap" else ops.minimum(places, period - places)
            result = taken_along(result, axis, read(places))
    return wrap(result)


@rule("DepthToSpace")
def _depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    return ops.pixel_shuffle(x if mode == "CRD" else _regrouped(x, [blocksize**2, -1]), blocksize)


@rule("SpaceToDepth")
def _space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    stacked = ops.pixel_unshuffle(x, blocksize)
    return stacked if mode == "CRD" else _regrouped(stacked, [-1, blocksize**2])


def _regrouped(x: Tensor, channels: list[int]) -> Tensor:
    """Transposes the channels, taken as a matrix of this shape."""
    own = dims_of(x)
    return reshaped(wrap(shapes.reshape(read(x), [own[0], *channels, *own[2:]])).swapaxes(1, 2), own)


@rule("OneHot", constants=(1,))
def _one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int) -> Tensor:
    (size,) = [int(constant(depth, "the depth").item())] if depth.dtype.is_float else dims(depth)
    given = ops.cast(indices, int64)
    places = ops.where(given < 0, given + count(size, int64), given)
    is_on = ops.equal(places[..., None], wrap(p.iota(size=as_shape(size)[0], dtype=int64)))
    return ops.moveaxis(ops.where(is_on, values[1], values[0]), -1, axis)
