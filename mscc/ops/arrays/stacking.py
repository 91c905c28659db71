"""NumPy's shorthands for joining and splitting, and combinations of elements."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from operator import index
from typing import Any

import numpy as np

from mscc.ir import Shape, product
from mscc.ops.arrays.creation import meshgrid, zeros
from mscc.ops.arrays.gathering import gather
from mscc.ops.arrays.joining import cat, split, stack
from mscc.ops.arrays.layout import dims_of, one_sequence, rank, ravel, reshape, reshaped
from mscc.ops.registry import EXPORTS, operator, operator_class, tensor_method
from mscc.tensors.shapes import as_axis, as_dim, as_shape, as_sizes, larger, smaller
from mscc.tensors.tensor import Tensor, as_tensor, number_of_dim


def _each_reshaped(inputs: Any, new_shape: Callable[[Shape], Shape]) -> Any:
    if isinstance(inputs, list | tuple):
        return tuple(reshaped(each, new_shape(dims_of(each))) for each in inputs)
    return reshaped(inputs, new_shape(dims_of(inputs)))


@operator()
def atleast_1d(inputs: Any) -> Any:
    """A tensor, or each in a sequence, with at least one axis."""
    return _each_reshaped(inputs, lambda dims: dims or (1,))


@operator()
def atleast_2d(inputs: Any) -> Any:
    """A tensor, or each in a sequence, with at least two axes. A vector becomes a row."""
    return _each_reshaped(inputs, lambda dims: (1,) * (2 - len(dims)) + dims)


@operator()
def atleast_3d(inputs: Any) -> Any:
    """A tensor, or each in a sequence, with at least three axes. A matrix gets a last one."""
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

    apply.__name__, apply.__doc__ = name, f"`tensor_split` along axis {axis}."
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
    """A copy in another shape: as many of the elements as fit, and then zeros."""
    shape = as_shape(one_sequence(new_shape))
    missing = larger(product(shape) - input._type.size, 0)
    flat = cat([ravel(input), zeros(number_of_dim(missing), input.dtype)])
    return reshape(flat[: number_of_dim(product(shape))], one_sequence(new_shape))


@operator()
def cartesian_prod(*inputs: Any) -> Tensor:
    """A row for each way to take one element from each vector."""
    return as_tensor(inputs[0]) if len(inputs) == 1 else stack([*map(ravel, meshgrid(*inputs, indexing="ij"))], 1)


@operator()
def combinations(input: Any, r: int = 2, with_replacement: bool = False) -> Tensor:
    """A row for each way to take `r` elements from a vector, in order."""
    if rank(input) != 1:
        raise ValueError(f"combinations takes a vector, not a tensor of rank {rank(input)}")
    choose: Any = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    rows = np.array(list(choose(range(len(input)), r)), np.int64)
    return gather(input, rows.reshape(-1, r) if r else rows.ravel(), 0)
