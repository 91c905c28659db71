"""Reading the elements that index tensors or masks choose. Every index is checked."""

from __future__ import annotations

from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, Value
from mscc.ir.dtypes import bool_, int64
from mscc.ops.arrays.creation import arange
from mscc.ops.arrays.joining import stack
from mscc.ops.arrays.layout import dims_of, moveaxis, ravel, reshaped
from mscc.ops.math.elementwise import cast, clamp, where
from mscc.ops.operands import check_choice, count, read, read_mask
from mscc.ops.registry import operator, tensor_method
from mscc.tensors.indexing import checked_index, true_indices
from mscc.tensors.promotion import align, is_number, operand_value
from mscc.tensors.shapes import as_axis, as_dim, as_size, as_sizes, broadcast_all, broadcast_to, larger, require_equal
from mscc.tensors.tensor import Tensor, as_tensor, wrap


@operator("Gather GatherV2 SparseGatherV2", init=["batch_dims"])
def gather(input_params: Any, input_indices: Any, axis: Any, batch_dims: int = 0) -> Tensor:
    """Returns the slices along `axis` at the indices. The first `batch_dims` axes of both tensors go together."""
    x, given = read(input_params), read(input_indices)
    if not x.rank:
        raise ValueError("a tensor of rank 0 has no axis to gather along")
    along, shared = as_axis(axis, x.rank), batch_dims + given.rank if batch_dims < 0 else batch_dims
    index = checked_index(given, x.shape[along])
    if not shared:
        return wrap(p.gather(x, index, axes=(along,)))
    if not 0 < shared <= min(along, index.rank):
        raise ValueError(f"batch_dims {batch_dims} is beyond axis {axis}, or beyond the indices' rank")
    for own, wanted in zip(index.shape[:shared], x.shape, strict=False):
        require_equal(own, wanted, "the batch axes of shapes ", x.shape, " and ", index.shape, " differ")
    examples = [p.positions(index.shape, each) for each in range(shared)]
    rows = p.gather(x, *examples, index, axes=(*range(shared), along))
    between = range(index.rank, index.rank + along - shared)
    order = (*range(shared), *between, *range(shared, index.rank), *range(between.stop, rows.rank))
    return wrap(p.permute(rows, axes=order))


@operator(method=True)
def index_select(input: Any, axis: int, index: Any) -> Tensor:
    """Returns the slices along `axis` at the indices."""
    return gather(input, index, axis)


def bounded(indices: Any, size: Dim, mode: str | None) -> Tensor:
    """Returns indices into an axis, with those outside it moved to its ends by "clip", or taken around by "wrap"."""
    check_choice("mode", mode, None, "raise", "wrap", "clip")
    given = as_tensor(indices)
    if mode in (None, "raise") or not given.dtype.is_integer:
        return given
    wide, length = cast(given, int64), count(size, int64)
    return wide % length if mode == "wrap" else clamp(wide, 0, length - 1)


@operator(method=True)
def take(input: Any, indices: Any = None, axis: int | None = None, mode: str = "clip", *, index: Any = None) -> Tensor:
    """Returns the slices along `axis` at the indices, or those elements of the flattened tensor.

    A negative index counts from the end. `mode` says what becomes of one that is out of range.
    """
    x, along = (ravel(input), 0) if axis is None else (as_tensor(input), axis)
    size = dims_of(x)[as_axis(along, x.ndim)]
    given = as_tensor(index if indices is None else indices)
    if mode == "clip" and given.dtype.is_integer:
        wide = cast(given, int64)
        given = where(wide < 0, wide + count(size, int64), wide)
    return gather(x, bounded(given, size, mode), along)


@tensor_method("choose")
def choose(input: Any, choices: Any, mode: str = "clip") -> Tensor:
    """Returns each element from the one of `choices` that this tensor's element numbers."""
    if isinstance(choices, list | tuple):
        choices = stack(list(map(wrap, align(*choices))))
    options, numbers = broadcast_all([read(moveaxis(choices, 0, -1)), read(as_tensor(input)[..., None])])
    numbered = bounded(wrap(numbers)[..., :1], options.shape[-1], mode)
    return gather_elements(wrap(options), -1, numbered)[..., 0]


@tensor_method("select")
def _select(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """`select(dim, index)` is the slice at `index` along `dim`, and `select(condition, y)` is `where`."""
    if "dim" in kwargs or (args and type(args[0]) is int):
        return select_slice(input, *args, **kwargs)
    chosen: Tensor = input.where(*args, **kwargs)
    return chosen


def select_slice(input: Any, dim: int, index: Any) -> Tensor:
    """Returns the slice at `index` along `dim`, without that axis."""
    x = as_tensor(input)
    return x[(slice(None),) * as_axis(dim, x.ndim) + (index,)]


def coordinates(x: Value, indices: Any, slice_rank: int = 0) -> list[Value]:
    """Returns an index for each leading axis of `x`, from tuples that lie along the last axis of `indices`.

    Tuples whose length is known only at run time must leave slices of `slice_rank`.
    """
    tuples = read(indices)
    depth = tuples.shape[-1] if tuples.rank else 0
    if not isinstance(depth, int):
        depth = x.rank - slice_rank
        require_equal(
            tuples.shape[-1], depth, f"with its size open, the last axis of the indices must have size {depth}"
        )
    if not 0 < depth <= x.rank:
        raise ValueError(f"the last axis of the indices must have a size from 1 to {x.rank}, not {depth}")
    columns = (p.slice_axis(tuples, tuples.rank - 1, axis, 1) for axis in range(depth))
    pairs = zip(columns, x.shape, strict=False)
    return [checked_index(p.reshape(column, shape=tuples.shape[:-1]), size) for column, size in pairs]


@operator("GatherNd", method=True)
def gather_nd(input: Any, indices: Any) -> Tensor:
    """Returns the elements or slices at the tuples that lie along the last axis of `indices`."""
    x = read(input)
    return wrap(p.gather(x, *coordinates(x, indices)))


def element_indices(x: Value, dim: Any, index: Any) -> list[Value]:
    """Returns `along_axis`, checked to fit `x`."""
    chosen, axis = read(index), as_axis(dim, x.rank)
    message = ("an index of shape ", chosen.shape, " does not fit a tensor of shape ", x.shape)
    require_equal(chosen.rank, x.rank, *message)
    for each, (own, size) in enumerate(zip(chosen.shape, x.shape, strict=True)):
        if each != axis:
            require_equal(larger(own, size), size, *message)
    return p.along_axis(checked_index(chosen, x.shape[axis]), axis)


@operator("GatherD", aliases=["gather_d"], method=True)
def gather_elements(input: Any, dim: Any, index: Any) -> Tensor:
    """Gathers along `dim`: for axis 0, `result[i, j] = input[index[i, j], j]`, and likewise for other axes."""
    x = read(input)
    return wrap(p.gather(x, *element_indices(x, dim, index)))


@tensor_method("gather")
def _gather_method(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """`gather(dim, index)` is `gather_elements`, and `gather(input_indices, axis)` is `ops.gather`."""
    by_element = "index" in kwargs or (len(args) == 2 and isinstance(args[0], int) and not is_number(args[1]))
    return gather_elements(input, *args, **kwargs) if by_element else gather(input, *args, **kwargs)


@operator("NonZero", method=True)
def nonzero(input: Any, *, as_tuple: bool = False) -> Any:
    """Returns the positions of the nonzero elements: a row for each, or with `as_tuple` a vector for each axis."""
    mask = operand_value(input, bool_)
    if not mask.rank:
        raise ValueError("nonzero needs a tensor of rank 1 or more")
    columns = true_indices(mask)
    if as_tuple:
        return tuple(map(wrap, columns))
    return wrap(p.concat(*(p.reshape(column, shape=(*column.shape, 1)) for column in columns), axis=1))


@operator(method=True)
def argwhere(input: Any) -> Tensor:
    """Returns the positions of the nonzero elements, a row for each."""
    return as_tensor(nonzero(input))


@operator("MaskedSelect", method=True)
def masked_select(input: Any, mask: Any) -> Tensor:
    """Returns the elements where the mask holds, as a vector."""
    x, chosen = (p.reshape(each, shape=(each.type.size,)) for each in broadcast_all([read(input), read_mask(mask)]))
    return wrap(p.gather(x, *true_indices(chosen)))


@operator(method=True)
def repeat_interleave(input: Any, repeats: Any, axis: int | None = None, *, output_size: Any = None) -> Tensor:
    """Repeats each slice along `axis`, or each element of the flattened tensor: all alike, or each by its own count."""
    if output_size is not None:
        repeated = repeat_interleave(input, repeats, axis)
        require_equal(dims_of(repeated)[axis or 0], as_size(output_size), "output_size is not the sum of the repeats")
        return repeated
    x = read(ravel(input) if axis is None else input)
    along = as_axis(axis or 0, x.rank)
    before, size, after = x.shape[:along], x.shape[along], x.shape[along + 1 :]
    if is_number(repeats):
        times = as_size(repeats)
        copies = p.repeat_along(x, (*before, size, times, *after), (along + 1,))
        return wrap(p.reshape(copies, shape=(*before, size * times, *after)))
    counts = broadcast_to(operand_value(repeats, int64), (size,))
    p.require(read((wrap(counts) >= 0).all()), ValueError, "a number of repeats cannot be negative")
    total = as_dim(wrap(p.reduce_sum(counts, axes=(0,))))
    # A place in the result copies the slice whose number is that of the runs that have ended by then.
    ends = p.zeros(counts.type.with_shape((total + 1,)))
    ends = p.scatter(ends, p.full(counts.type, 1), p.running_sum(counts), accumulate=True)
    return wrap(p.gather(x, p.slice_axis(p.running_sum(ends), 0, 0, total), axes=(along,)))


@operator()
def repeat_elements(input: Any, rep: Any, axis: int = 0) -> Tensor:
    """Repeats each slice along `axis`."""
    return repeat_interleave(input, rep, axis)


@operator("Roll", init=["shifts", "dims"], method=True)
def roll(input: Any, shifts: Any, dims: Any = None) -> Tensor:
    """Shifts elements along the axes, or along the flattened tensor; those that fall off come back in front."""
    if dims is None:
        return reshaped(roll(ravel(input), shifts, 0), dims_of(input))
    x = read(input)
    for shift, axis in zip(as_sizes(shifts), as_sizes(dims), strict=True):
        along = as_axis(axis, x.rank)
        size = x.shape[along]
        x = p.gather(x, read((wrap(p.iota(size=size, dtype=int64)) - shift) % count(size, int64)), axes=(along,))
    return wrap(x)


@operator("ReverseSequence", init=["seq_dim", "batch_dim"], method=True)
def reverse_sequence(input: Any, seq_lengths: Any, seq_dim: int = 0, batch_dim: int = 0) -> Tensor:
    """For each example along `batch_dim`, reverses as many leading elements along `seq_dim` as its length says."""
    x, lengths = read(input), operand_value(seq_lengths, int64)
    along, across = as_axis(seq_dim, x.rank), as_axis(batch_dim, x.rank)
    if along == across:
        raise ValueError("seq_dim and batch_dim must be different axes")
    p.require(read((wrap(lengths) >= 0).all()), ValueError, "the length of a sequence cannot be negative")
    ends = reshaped(wrap(broadcast_to(lengths, (x.shape[across],))), (x.shape[across], *[1] * (x.rank - across - 1)))
    places = wrap(p.positions(x.shape, along))
    return gather_elements(input, along, where(places < ends, ends - 1 - places, places))


@operator()
def sequence_mask(lengths: Any, maxlen: Any = None) -> Tensor:
    """Returns a new last axis of size `maxlen`, or of the largest length, whose first elements are true."""
    given = as_tensor(lengths)
    return arange(cast(given, int64).amax(initial=0) if maxlen is None else maxlen) < given[..., None]
