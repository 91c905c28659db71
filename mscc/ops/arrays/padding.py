"""Padding: a border of a constant, or of the tensor's own elements."""

from __future__ import annotations

from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, Value
from mscc.ops.arrays.layout import dims_of
from mscc.ops.operands import check_choice, read
from mscc.ops.registry import operator, operator_class
from mscc.tensors.promotion import operand_value
from mscc.tensors.shapes import as_dim, as_size, as_sizes, is_nonnegative, larger, require_equal, smaller
from mscc.tensors.tensor import Tensor, number_of_dim, wrap

# For each axis, so many elements before and after.
Widths = list[tuple[Dim, Dim]]


def require_at_most(a: Dim, b: Dim, *message: str | Dim) -> None:
    """Raises ValueError, now or at run time, unless `a <= b`."""
    if not is_nonnegative(b - a):
        p.require(p.less_equal(p.dim_value(a), p.dim_value(b)), ValueError, *message)


def padded(x: Value, widths: Widths, fill: Any = 0) -> Value:
    """Pads each axis of `x` by a pair of widths. A negative width crops."""
    if all(pair == (0, 0) for pair in widths):
        return x
    starts = tuple(-smaller(before, 0) for before, _ in widths)
    sizes = tuple(size + smaller(a, 0) + smaller(b, 0) for size, (a, b) in zip(x.shape, widths, strict=True))
    steps = (1,) * x.rank
    if sizes != x.shape:
        x = p.strided_slice(x, starts=starts, sizes=tuple(as_size(number_of_dim(size)) for size in sizes), steps=steps)
    shape = tuple(size + larger(a, 0) + larger(b, 0) for size, (a, b) in zip(x.shape, widths, strict=True))
    background = p.broadcast_to(p.reshape(operand_value(fill, x.dtype), shape=()), shape)
    return p.write_slice(background, x, starts=tuple(larger(a, 0) for a, _ in widths), steps=steps, accumulate=False)


def _border(x: Value, axis: int, width: Dim, mode: str, *, is_after: bool) -> Value:
    size = x.shape[axis]
    if mode == "replicate":
        require_at_most(1, size, "an empty axis has no edge to repeat")
        edge = p.slice_axis(x, axis, size - 1 if is_after else 0, 1)
        return p.broadcast(edge, shape=(*x.shape[:axis], width, *x.shape[axis + 1 :]))
    skipped = int(mode == "reflect")
    require_at_most(width + skipped, size, f"{mode} padding of ", width, " is too wide for an axis of ", size)
    if mode == "circular":
        return p.slice_axis(x, axis, 0 if is_after else size - width, width)
    return p.slice_axis(x, axis, (size - 1 - skipped) if is_after else (width - 1 + skipped), width, -1)


def extended(x: Value, widths: Widths, mode: str, fill: Any = None) -> Value:
    """Pads in any mode: "constant", "reflect", "symmetric", "replicate" or "circular". A negative width crops."""
    if mode == "constant":
        return padded(x, widths, 0 if fill is None else fill)
    if fill is not None:
        raise ValueError(f"only constant padding takes a value, but the mode is {mode!r}")
    crops = [(smaller(before, 0), smaller(after, 0)) for before, after in widths]
    if mode == "circular":
        x = padded(x, crops)
    sizes, added = x.shape, [(larger(before, 0), larger(after, 0)) for before, after in widths]
    # The borders are written in place, so that the interior is copied once however many axes grow.
    x = padded(x, added)
    for axis, (size, (before, after)) in enumerate(zip(sizes, added, strict=True)):
        for start, width, is_after in ((0, before, False), (before + size, after, True)):
            if width != 0:
                border = _border(p.slice_axis(x, axis, before, size), axis, width, mode, is_after=is_after)
                starts = tuple(start if each == axis else 0 for each in range(x.rank))
                x = p.write_slice(x, border, starts=starts, steps=(1,) * x.rank, accumulate=False)
    return x if mode == "circular" else padded(x, crops)


def _from_last_axis(rank: int, given: list[Any]) -> Widths:
    if len(given) % 2 or len(given) > 2 * rank:
        raise ValueError(f"padding holds two widths for each of at most {rank} axes, but has {len(given)}")
    pairs = [(as_dim(before), as_dim(after)) for before, after in zip(given[::2], given[1::2], strict=True)]
    return [*[(0, 0)] * (rank - len(pairs)), *reversed(pairs)]


def for_every_axis(rank: int, paddings: Any) -> Widths:
    """Reads a pair of widths for each of `rank` axes, none of them negative."""
    if len(paddings) != rank:
        raise ValueError(f"expected {rank} pairs of widths, one for each axis, not {len(paddings)}")
    return [(as_size(before), as_size(after)) for before, after in paddings]


@operator()
def pad(input: Any, padding: Any, mode: str = "constant", value: Any = None) -> Tensor:
    """Pads with widths (before, after) for the last axis, then for the one before it, and so on."""
    check_choice("mode", mode, "constant", "reflect", "symmetric", "replicate", "circular")
    x = read(input)
    return wrap(extended(x, _from_last_axis(x.rank, as_sizes(padding)), mode, value))


@operator_class("PadV3", init=["mode", "paddings_contiguous"])
def _pad_v3(
    input: Any, paddings: Any, constant_value: Any = None, mode: str = "constant", paddings_contiguous: bool = True
) -> Tensor:
    """Works like `pad`. Unless the widths are contiguous, all those before come first, and then all those after."""
    check_choice("mode", mode, "constant", "reflect", "edge", "circular")
    given = as_sizes(paddings)
    if not paddings_contiguous:
        given = [
            width for pair in zip(given[: len(given) // 2], given[len(given) // 2 :], strict=True) for width in pair
        ]
    return pad(input, given, "replicate" if mode == "edge" else mode, constant_value)


@operator_class("Pad", init=["paddings"])
def pad_axes(input: Any, paddings: Any) -> Tensor:
    """Pads with zeros, with widths (before, after) for every axis in order."""
    x = read(input)
    return wrap(padded(x, for_every_axis(x.rank, paddings)))


@operator("MirrorPad", init=["mode"])
def mirror_pad(input: Any, paddings: Any, mode: str = "REFLECT") -> Tensor:
    """Pads every axis with its mirror image, which includes the edge if the mode is "SYMMETRIC"."""
    check_choice("mode", mode, "REFLECT", "SYMMETRIC")
    x = read(input)
    return wrap(extended(x, for_every_axis(x.rank, paddings), mode.lower()))


@operator("Padding", init=["pad_dim_size"])
def padding(input: Any, pad_dim_size: int = 8) -> Tensor:
    """Extends a last axis of size 1 to `pad_dim_size` with zeros."""
    require_equal(dims_of(input)[-1], 1, "the last axis must have size 1, but the shape is ", dims_of(input))
    return pad(input, (0, as_size(pad_dim_size - 1)))
