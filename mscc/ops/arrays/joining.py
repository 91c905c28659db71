"""Joining tensors and splitting them."""

from __future__ import annotations

from functools import reduce
from itertools import accumulate
from operator import index
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, Shape, Value
from mscc.ops.arrays.layout import dims_of, narrow
from mscc.ops.operands import read_all, read_stacked
from mscc.ops.registry import operator, operator_class
from mscc.tensors import arithmetic
from mscc.tensors.shapes import as_axis, as_size, floor_quotient, require_equal
from mscc.tensors.tensor import Tensor, as_tensor, number_of_dim, wrap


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


@operator("Stack Pack", init=["axis"])
def stack(tensors: Any, axis: int = 0) -> Tensor:
    """Joins tensors of one shape along a new axis."""
    if (stacked := read_stacked(tensors)) is not None:
        return wrap(p.move_axis(stacked, 0, as_axis(axis, stacked.rank)))
    parts = read_all(tensors)
    along = as_axis(axis, parts[0].rank + 1)
    return wrap(_concat([p.reshape(x, shape=(*x.shape[:along], 1, *x.shape[along:])) for x in parts], along))


@operator("AddN SequenceAddN AccumulateNV2", aliases=["accumulate_n"])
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


@operator("Unstack Unpack", init=["axis", "num"], aliases=["unbind"], method=True)
def unstack(input: Any, axis: int = 0, num: int | None = None) -> tuple[Tensor, ...]:
    """The tensor's slices along an axis, without that axis. `num` says how many, for a size that is not fixed."""
    x = as_tensor(input)
    before = (slice(None),) * as_axis(axis, x.ndim)
    total = _static_size(x, axis) if num is None else num
    require_equal(dims_of(x)[axis], total, f"axis {axis} of shape ", dims_of(x), f" does not have {num} slices")
    return tuple(x[(*before, position)] for position in range(total))


@operator("MakeTuple")
def make_tuple(*items: Any) -> tuple[Any, ...]:
    """The arguments as a tuple."""
    return items


@operator("TupleGetItem")
def tuple_getitem(items: Any, position: Any) -> Any:
    """`items[position]`."""
    return items[position]
