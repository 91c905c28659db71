"""Joining tensors and splitting them, with NumPy's shorthands for both."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import reduce
from operator import index
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, Shape, Value, product
from mscc.ops.arrays.creation import zeros
from mscc.ops.arrays.layout import dims_of, narrow, one_sequence, rank, ravel, reshape, reshaped
from mscc.ops.operands import read_all, read_stacked
from mscc.ops.registry import EXPORTS, operator, operator_class, tensor_method
from mscc.tensors import arithmetic
from mscc.tensors.shapes import (
    as_axis,
    as_dim,
    as_shape,
    as_size,
    as_sizes,
    floor_quotient,
    larger,
    require_equal,
    smaller,
)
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
    """Returns the sum of tensors of one shape."""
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
    """Returns a size that decides how many tensors come back, so that it must be known when compiling."""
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
    starts = itertools.accumulate(sizes, initial=0)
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
    """Returns the tensor's slices along an axis, without that axis.

    `num` says how many, for a size that is not fixed.
    """
    x = as_tensor(input)
    before = (slice(None),) * as_axis(axis, x.ndim)
    total = _static_size(x, axis) if num is None else num
    require_equal(dims_of(x)[axis], total, f"axis {axis} of shape ", dims_of(x), f" does not have {num} slices")
    return tuple(x[(*before, position)] for position in range(total))


@operator("MakeTuple")
def make_tuple(*items: Any) -> tuple[Any, ...]:
    """Returns the arguments as a tuple."""
    return items


@operator("TupleGetItem")
def tuple_getitem(items: Any, position: Any) -> Any:
    """Returns `items[position]`."""
    return items[position]


def _each_reshaped(inputs: Any, new_shape: Callable[[Shape], Shape]) -> Any:
    if isinstance(inputs, list | tuple):
        return tuple(reshaped(each, new_shape(dims_of(each))) for each in inputs)
    return reshaped(inputs, new_shape(dims_of(inputs)))


@operator()
def atleast_1d(inputs: Any) -> Any:
    """Returns a tensor, or each in a sequence, with at least one axis."""
    return _each_reshaped(inputs, lambda dims: dims or (1,))


@operator()
def atleast_2d(inputs: Any) -> Any:
    """Returns a tensor, or each in a sequence, with at least two axes. A vector becomes a row."""
    return _each_reshaped(inputs, lambda dims: (1,) * (2 - len(dims)) + dims)


@operator()
def atleast_3d(inputs: Any) -> Any:
    """Returns a tensor, or each in a sequence, with at least three axes. A matrix gets a last one."""
    return _each_reshaped(atleast_2d(inputs), lambda dims: dims + (1,) * (3 - len(dims)))


@operator()
def hstack(tensors: Any) -> Tensor:
    """Joins vectors end to end, and other tensors along their second axis."""
    parts = atleast_1d(tensors)
    return cat(parts, int(len(parts) > 0 and parts[0].ndim > 1))


@operator(aliases=["row_stack"])
def vstack(inputs: Any) -> Tensor:
    """Joins tensors along their first axis, with vectors as rows."""
    return cat(atleast_2d(inputs))


@operator()
def dstack(tensors: Any) -> Tensor:
    """Joins tensors along their third axis."""
    return cat(atleast_3d(tensors), 2)


@operator()
def column_stack(tensors: Any) -> Tensor:
    """Joins tensors along their second axis, with vectors as columns."""
    return cat(_each_reshaped(tensors, lambda dims: dims + (1,) * (2 - len(dims))), 1)


@operator(method=True)
def tensor_split(input: Any, indices_or_sections: Any, axis: int = 0) -> tuple[Tensor, ...]:
    """Cuts an axis at the listed indices, or into so many parts, of which the first may be one larger."""
    x, cuts = as_tensor(input), indices_or_sections
    before = (slice(None),) * as_axis(axis, x.ndim)
    if not (isinstance(cuts, list | tuple) or as_tensor(cuts).ndim):
        parts = index(cuts)
        if parts <= 0:
            raise ValueError(f"the number of parts must be positive, not {parts}")
        size = x.shape[axis]
        cuts = [size // parts * part + number_of_dim(smaller(as_dim(size % parts), part)) for part in range(1, parts)]
    return tuple(x[(*before, slice(*ends))] for ends in itertools.pairwise([None, *as_sizes(cuts), None]))


def _splitter(name: str, axis: int, least_rank: int) -> None:
    def apply(input: Any, indices_or_sections: Any) -> tuple[Tensor, ...]:
        if rank(input) < least_rank:
            raise ValueError(f"{name} needs a tensor of rank {least_rank} or more, not {rank(input)}")
        return tensor_split(input, indices_or_sections, min(axis, rank(input) - 1))

    apply.__name__, apply.__doc__ = name, f"Applies `tensor_split` along axis {axis}."
    operator(method=True)(apply)


_splitter("vsplit", 0, 1)
_splitter("hsplit", 1, 1)
_splitter("dsplit", 2, 3)
EXPORTS["split_ext"] = EXPORTS["split"]


@operator_class("SplitV", init=["size_splits", "split_dim", "num_split"])
def _split_sizes(input: Any, size_splits: Any, split_dim: int, num_split: int) -> tuple[Tensor, ...]:
    """Cuts an axis into parts of the listed sizes, of which one may be -1 for the rest."""
    if len(size_splits) != num_split:
        raise ValueError(f"{num_split} parts need as many sizes, not {len(size_splits)}")
    rest = as_tensor(input).shape[split_dim] - sum(size_splits) - 1
    return split(input, [rest if size == -1 else size for size in size_splits], split_dim)


@tensor_method("resize")
def _resize(input: Tensor, *new_shape: Any) -> Tensor:
    """Returns a copy in another shape: as many of the elements as fit, and then zeros."""
    shape = as_shape(one_sequence(new_shape))
    missing = larger(product(shape) - input._type.size, 0)
    flat = cat([ravel(input), zeros(number_of_dim(missing), input.dtype)])
    return reshape(flat[: number_of_dim(product(shape))], one_sequence(new_shape))
