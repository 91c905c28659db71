"""Joining tensors, splitting them and padding them."""

from __future__ import annotations

from functools import reduce
from itertools import accumulate
from operator import index
from typing import Any

from mscc import primitives as p
from mscc.frontend import arithmetic
from mscc.frontend.promotion import operand_value
from mscc.frontend.shapes import as_axis, as_dim, as_size, as_sizes, floor_quotient, larger, require_equal, smaller
from mscc.frontend.tensor import Tensor, as_tensor, number_of_dim, wrap
from mscc.ir import Dim, Shape, Value
from mscc.ops.layout import dims_of, flip, narrow
from mscc.ops.operands import check_choice, read, read_all, read_stacked
from mscc.ops.registry import operator, operator_class


def _resized(shape: Shape, axis: int, size: Dim) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _concat(parts: list[Value], axis: int) -> Value:
    first, agreed = parts[0], []
    for part in parts:
        message = ("shapes ", first.shape, " and ", part.shape, f" cannot be joined along axis {axis}")
        require_equal(part.rank, first.rank, *message)
        shape = _resized(first.shape, axis, part.shape[axis])
        for own, wanted in zip(part.shape, shape, strict=True):
            require_equal(own, wanted, *message)
        agreed.append(p.reshape(part, shape=shape))
    return p.concat(*agreed, axis=axis)


@operator("Concat", init=["axis"], aliases=["concat"])
def cat(tensors: Any, axis: int = 0) -> Tensor:
    """Joins tensors along an axis that they have."""
    if (stacked := read_stacked(tensors)) is not None:
        item = stacked.shape[1:]
        along = as_axis(axis, len(item))
        return wrap(
            p.reshape(p.move_axis(stacked, 0, along), shape=_resized(item, along, stacked.shape[0] * item[along]))
        )
    parts = read_all(tensors)
    if not parts[0].rank:
        raise ValueError("tensors of rank 0 have no axis to be joined along; use stack")
    return wrap(_concat(parts, as_axis(axis, parts[0].rank)))


@operator("Stack", init=["axis"])
def stack(tensors: Any, axis: int = 0) -> Tensor:
    """Joins tensors of one shape along a new axis."""
    if (stacked := read_stacked(tensors)) is not None:
        return wrap(p.move_axis(stacked, 0, as_axis(axis, stacked.rank)))
    parts = read_all(tensors)
    along = as_axis(axis, parts[0].rank + 1)
    return wrap(_concat([p.reshape(x, shape=(*x.shape[:along], 1, *x.shape[along:])) for x in parts], along))


@operator("AddN SequenceAddN")
def addn(tensors: Any) -> Tensor:
    """The sum of tensors of one shape."""
    if (stacked := read_stacked(tensors)) is not None:
        return wrap(p.reduce_sum(stacked, axes=(0,)))
    parts = read_all(tensors)
    for part in parts[1:]:
        message = ("addn takes tensors of one shape, not ", parts[0].shape, " and ", part.shape)
        require_equal(part.rank, parts[0].rank, *message)
        for own, wanted in zip(part.shape, parts[0].shape, strict=True):
            require_equal(own, wanted, *message)
    return reduce(arithmetic.add, map(wrap, parts))


def _static_size(x: Tensor, axis: int) -> int:
    """A size that decides how many tensors come back, so that it must be known when compiling."""
    return index(x.shape[as_axis(axis, x.ndim)])


@operator(method=True)
def split(tensor: Any, split_size_or_sections: Any, axis: int = 0) -> tuple[Tensor, ...]:
    """Cuts an axis into parts of one size, of which the last may be smaller, or of the listed sizes."""
    x, sizes = as_tensor(tensor), split_size_or_sections
    if isinstance(sizes, list | tuple):
        whole = dims_of(x)[as_axis(axis, x.ndim)]
        require_equal(sum(map(as_size, sizes)), whole, f"the sizes do not add up to axis {axis} of ", dims_of(x))
    else:
        step, total = index(sizes), _static_size(x, axis)
        if step <= 0:
            raise ValueError(f"the size of a part must be positive, not {step}")
        sizes = [min(step, total - start) for start in range(0, total, step)] or [0]
    starts = accumulate(sizes, initial=0)
    return tuple(narrow(x, axis, start, size) for start, size in zip(starts, sizes, strict=False))


@operator_class("Split", init=["axis", "output_num"])
def split_evenly(input: Any, axis: int = 0, output_num: int = 1) -> tuple[Tensor, ...]:
    """Cuts an axis into `output_num` equal parts."""
    if output_num <= 0:
        raise ValueError(f"output_num must be positive, not {output_num}")
    dims = dims_of(input)
    return split(input, [number_of_dim(floor_quotient(dims[as_axis(axis, len(dims))], output_num))] * output_num, axis)


@operator(method=True)
def chunk(input: Any, chunks: int, axis: int = 0) -> tuple[Tensor, ...]:
    """Cuts an axis into at most `chunks` parts of one size, of which the last may be smaller."""
    if chunks <= 0:
        raise ValueError(f"chunks must be positive, not {chunks}")
    return split(input, max(-(-_static_size(as_tensor(input), axis) // chunks), 1), axis)


@operator("Unstack", init=["axis"], aliases=["unbind"], method=True)
def unstack(input: Any, axis: int = 0) -> tuple[Tensor, ...]:
    """The tensor's slices along an axis, without that axis."""
    x = as_tensor(input)
    before = (slice(None),) * as_axis(axis, x.ndim)
    return tuple(x[(*before, position)] for position in range(_static_size(x, axis)))


def padded(x: Value, widths: list[tuple[Dim, Dim]], fill: Any = 0) -> Value:
    """`x` with so many elements before and after it on each axis. A negative width crops."""
    starts = tuple(-smaller(before, 0) for before, _ in widths)
    sizes = tuple(size + smaller(a, 0) + smaller(b, 0) for size, (a, b) in zip(x.shape, widths, strict=True))
    steps = (1,) * x.rank
    if sizes != x.shape:
        x = p.strided_slice(x, starts=starts, sizes=tuple(as_size(number_of_dim(size)) for size in sizes), steps=steps)
    shape = tuple(size + larger(a, 0) + larger(b, 0) for size, (a, b) in zip(x.shape, widths, strict=True))
    background = p.broadcast_to(p.reshape(operand_value(fill, x.dtype), shape=()), shape)
    return p.write_slice(background, x, starts=tuple(larger(a, 0) for a, _ in widths), steps=steps, accumulate=False)


def _extended(x: Tensor, axis: int, before: int, after: int, mode: str) -> Tensor:
    size = x.shape[axis]
    if mode == "circular":
        ends = narrow(x, axis, size - before, before), narrow(x, axis, 0, after)
    elif mode == "reflect":
        ends = flip(narrow(x, axis, 1, before), axis), flip(narrow(x, axis, size - 1 - after, after), axis)
    else:
        first, last = (read(narrow(x, axis, at, 1)) for at in (0, size - 1))
        ends = (
            wrap(p.broadcast(first, shape=_resized(first.shape, axis, as_size(before)))),
            wrap(p.broadcast(last, shape=_resized(last.shape, axis, as_size(after)))),
        )
    return cat([ends[0], x, ends[1]], axis)


@operator()
def pad(input: Any, padding: Any, mode: str = "constant", value: Any = None) -> Tensor:
    """Pads with widths (before, after) for the last axis, then for the one before it, and so on."""
    check_choice("mode", mode, "constant", "reflect", "replicate", "circular")
    x, given = as_tensor(input), as_sizes(padding)
    if len(given) % 2 or len(given) > 2 * x.ndim:
        raise ValueError(f"padding holds two widths for each of at most {x.ndim} axes, but has {len(given)}")
    pairs = list(zip(given[::2], given[1::2], strict=True))
    if mode == "constant":
        widths = [(as_dim(a), as_dim(b)) for a, b in [(0, 0)] * (x.ndim - len(pairs)) + pairs[::-1]]
        return wrap(padded(read(x), widths, 0 if value is None else value))
    for place, (before, after) in enumerate(pairs):
        x = _extended(x, x.ndim - 1 - place, before, after, mode)
    return x


@operator_class("Pad", init=["paddings"])
def pad_axes(input: Any, paddings: Any) -> Tensor:
    """Pads with zeros, with widths (before, after) for every axis in order."""
    x = read(input)
    if len(paddings) != x.rank:
        raise ValueError(f"a tensor of rank {x.rank} needs that many pairs of widths, not {len(paddings)}")
    return wrap(padded(x, [(as_size(before), as_size(after)) for before, after in paddings]))


@operator("Padding", init=["pad_dim_size"])
def padding(input: Any, pad_dim_size: int = 8) -> Tensor:
    """Extends a last axis of size 1 to `pad_dim_size` with zeros."""
    require_equal(dims_of(input)[-1], 1, "the last axis must have size 1, but the shape is ", dims_of(input))
    return pad(input, (0, as_size(pad_dim_size - 1)))


@operator("MakeTuple")
def make_tuple(*items: Any) -> tuple[Any, ...]:
    """The arguments as a tuple."""
    return items


@operator("TupleGetItem")
def tuple_getitem(items: Any, position: Any) -> Any:
    """`items[position]`."""
    return items[position]
