"""Reading and writing the elements that index tensors or masks choose. Every index is checked."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mscc import primitives as p
from mscc.frontend.indexing import checked_index, true_indices
from mscc.frontend.mutation import assign
from mscc.frontend.parameter import Parameter
from mscc.frontend.promotion import is_number, operand_value
from mscc.frontend.shapes import as_axis, as_dim, as_size, as_sizes, broadcast_all, broadcast_to, larger, require_equal
from mscc.frontend.tensor import Tensor, as_tensor, wrap
from mscc.ir import Value
from mscc.ir.dtypes import bool_, int64
from mscc.ops.creation import zeros
from mscc.ops.layout import dims_of, ravel, reshaped
from mscc.ops.operands import check_choice, count, read
from mscc.ops.registry import operator, tensor_method

# How updates meet what is there: (x, updates, indices) -> the new x.
Combine = Callable[[Value, Value, list[Value]], Value]


def _take(x: Value, index: Value, axis: int) -> Value:
    """The index's axes in place of `axis`."""
    rows = p.gather(p.move_axis(x, axis, 0), index)
    before = range(index.rank, index.rank + axis)
    return p.permute(rows, axes=(*before, *range(index.rank), *range(before.stop, rows.rank)))


@operator("Gather", init=["batch_dims"])
def gather(input_params: Any, input_indices: Any, axis: Any, batch_dims: int = 0) -> Tensor:
    """The slices along `axis` at the indices. The first `batch_dims` axes of both tensors go together."""
    x, given = read(input_params), read(input_indices)
    if not x.rank:
        raise ValueError("a tensor of rank 0 has no axis to gather along")
    along, shared = as_axis(axis, x.rank), batch_dims + given.rank * (batch_dims < 0)
    index = checked_index(given, x.shape[along])
    if not shared:
        return wrap(_take(x, index, along))
    if not 0 < shared <= min(along, index.rank):
        raise ValueError(f"batch_dims {batch_dims} is beyond axis {axis}, or beyond the indices' rank")
    for own, wanted in zip(index.shape[:shared], x.shape, strict=False):
        require_equal(own, wanted, "the batch axes of shapes ", x.shape, " and ", index.shape, " differ")
    examples = [p.positions(index.shape, each) for each in range(shared)]
    rows = p.gather(p.move_axis(x, along, shared), *examples, index)
    between = range(index.rank, index.rank + along - shared)
    order = (*range(shared), *between, *range(shared, index.rank), *range(between.stop, rows.rank))
    return wrap(p.permute(rows, axes=order))


@operator(method=True)
def index_select(input: Any, axis: int, index: Any) -> Tensor:
    """The slices along `axis` at the indices."""
    return gather(input, index, axis)


@tensor_method("take")
def _take_method(input: Tensor, indices: Any, axis: int | None = None) -> Tensor:
    """The slices along `axis` at the indices, or those elements of the flattened tensor."""
    return gather(ravel(input), indices, 0) if axis is None else gather(input, indices, axis)


def _coordinates(x: Value, indices: Any) -> list[Value]:
    """An index for each leading axis of `x`, from tuples that lie along the last axis of `indices`."""
    tuples = read(indices)
    depth = tuples.shape[-1] if tuples.rank else 0
    if not isinstance(depth, int) or not 0 < depth <= x.rank:
        raise ValueError(f"the last axis of the indices must have a fixed size from 1 to {x.rank}, not {depth}")
    columns = (p.slice_axis(tuples, tuples.rank - 1, axis, 1) for axis in range(depth))
    pairs = zip(columns, x.shape, strict=False)
    return [checked_index(p.reshape(column, shape=tuples.shape[:-1]), size) for column, size in pairs]


@operator("GatherNd", method=True)
def gather_nd(input: Any, indices: Any) -> Tensor:
    """The elements or slices at the tuples that lie along the last axis of `indices`."""
    x = read(input)
    return wrap(p.gather(x, *_coordinates(x, indices)))


def along_axis(index: Value, axis: int) -> list[Value]:
    """An index for every axis: `index` for this one, and each element's own position for the others."""
    return [index if each == axis else p.positions(index.shape, each) for each in range(index.rank)]


def _element_indices(x: Value, dim: Any, index: Any) -> list[Value]:
    chosen, axis = read(index), as_axis(dim, x.rank)
    message = ("an index of shape ", chosen.shape, " does not fit a tensor of shape ", x.shape)
    require_equal(chosen.rank, x.rank, *message)
    for each, (own, size) in enumerate(zip(chosen.shape, x.shape, strict=True)):
        if each != axis:
            require_equal(larger(own, size), size, *message)
    return along_axis(checked_index(chosen, x.shape[axis]), axis)


@operator("GatherD", aliases=["gather_d"], method=True)
def gather_elements(input: Any, dim: Any, index: Any) -> Tensor:
    """For `dim` 0, `result[i, j] = input[index[i, j], j]`, and likewise for other axes."""
    x = read(input)
    return wrap(p.gather(x, *_element_indices(x, dim, index)))


@tensor_method("gather")
def _gather_method(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """`gather(dim, index)` is `gather_elements`, and `gather(input_indices, axis)` is `ops.gather`."""
    by_element = "index" in kwargs or (len(args) == 2 and isinstance(args[0], int) and not is_number(args[1]))
    return gather_elements(input, *args, **kwargs) if by_element else gather(input, *args, **kwargs)


@operator("NonZero", method=True)
def nonzero(input: Any, *, as_tuple: bool = False) -> Any:
    """The positions of the nonzero elements: a row for each, or with `as_tuple` a vector for each axis."""
    mask = operand_value(input, bool_)
    if not mask.rank:
        raise ValueError("nonzero needs a tensor of rank 1 or more")
    columns = true_indices(mask)
    if as_tuple:
        return tuple(map(wrap, columns))
    return wrap(p.concat(*(p.reshape(column, shape=(*column.shape, 1)) for column in columns), axis=1))


@operator("MaskedSelect", method=True)
def masked_select(input: Any, mask: Any) -> Tensor:
    """The elements where the mask holds, as a vector."""
    x, chosen = (p.reshape(each, shape=(each.type.size,)) for each in broadcast_all([read(input), read(mask)]))
    if chosen.dtype is not bool_:
        raise TypeError(f"a mask holds bools, not {chosen.dtype.name}")
    return wrap(p.gather(x, *true_indices(chosen)))


@operator(method=True)
def repeat_interleave(input: Any, repeats: Any, axis: int | None = None) -> Tensor:
    """Repeats each slice along `axis`, or each element of the flattened tensor: all alike, or each by its own count."""
    x = read(ravel(input) if axis is None else input)
    along = as_axis(axis or 0, x.rank)
    before, size, after = x.shape[:along], x.shape[along], x.shape[along + 1 :]
    if is_number(repeats):
        times = as_size(repeats)
        spread = p.repeat_along(x, (*before, size, times, *after), (along + 1,))
        return wrap(p.reshape(spread, shape=(*before, size * times, *after)))
    counts = broadcast_to(operand_value(repeats, int64), (size,))
    p.require(read((wrap(counts) >= 0).all()), ValueError, "a number of repeats cannot be negative")
    total = as_dim(wrap(p.reduce_sum(counts, axes=(0,))))
    # A place in the result copies the slice whose number is that of the runs that have ended by then.
    ends = _add(p.zeros(counts.type.with_shape((total + 1,))), p.full(counts.type, 1), [p.running_sum(counts)])
    return wrap(_take(x, p.slice_axis(p.running_sum(ends), 0, 0, total), along))


@operator(method=True)
def roll(input: Any, shifts: Any, dims: Any = None) -> Tensor:
    """Shifts elements along the axes, or along the flattened tensor; those that fall off come back in front."""
    if dims is None:
        return reshaped(roll(ravel(input), shifts, 0), dims_of(input))
    x = read(input)
    for shift, axis in zip(as_sizes(shifts), as_sizes(dims), strict=True):
        along = as_axis(axis, x.rank)
        size = x.shape[along]
        x = _take(x, read((wrap(p.iota(size=size, dtype=int64)) - shift) % count(size, int64)), along)
    return wrap(x)


def _store(x: Value, updates: Value, indices: list[Value]) -> Value:
    return p.scatter(x, updates, *indices, accumulate=False)


def _add(x: Value, updates: Value, indices: list[Value]) -> Value:
    if x.dtype is bool_:
        raise TypeError("bools cannot be added by scattering; cast them with astype")
    return p.scatter(x, updates, *indices, accumulate=True)


def _subtract(x: Value, updates: Value, indices: list[Value]) -> Value:
    return _add(x, p.negative(updates), indices)


def _keep(extreme: p.Primitive) -> Combine:
    def combine(x: Value, updates: Value, indices: list[Value]) -> Value:
        """The last store to a place wins, so the updates are stored element by element, the most extreme last."""
        trailing, flat = tuple(range(indices[0].rank, updates.rank)), (updates.type.size,)
        places = [p.repeat_along(index, updates.shape, trailing) for index in indices]
        places += [p.positions(updates.shape, axis) for axis in trailing]
        values = p.reshape(updates, shape=flat)
        order = p.sort_order(values) if extreme is p.maximum else p.flip(p.sort_order(values), 0)
        places = [p.gather(p.reshape(place, shape=flat), order) for place in places]
        return _store(x, extreme(p.gather(x, *places), p.gather(values, order)), places)

    return combine


def _scattered(combine: Combine, x: Value, updates: Any, indices: list[Value]) -> Tensor:
    shape = (*indices[0].shape, *x.shape[len(indices) :])
    return wrap(combine(x, broadcast_to(operand_value(updates, x.dtype), shape), indices))


def _scatter_family(name: str, combine: Combine) -> None:
    def copying(input: Any, indices: Any, updates: Any) -> Tensor:
        """A copy with updates applied at the tuples that lie along the last axis of `indices`."""
        x = read(input)
        return _scattered(combine, x, updates, _coordinates(x, indices))

    def by_tuples(input: Any, indices: Any, updates: Any, use_locking: bool = False) -> Tensor:
        """Applies updates in place, at the tuples that lie along the last axis of `indices`."""
        return assign(input, copying(input, indices, updates))

    def by_rows(input: Any, indices: Any, updates: Any, use_locking: bool = False) -> Tensor:
        """Applies updates in place, at indices into the first axis."""
        return by_tuples(input, as_tensor(indices)[..., None], updates)

    for prefix, function in (("tensor_scatter", copying), ("scatter_nd", by_tuples), ("scatter", by_rows)):
        function.__name__ = f"{prefix}_{name}"
        init = [] if function is copying else ["use_locking"]
        operator(function.__name__.title().replace("_", ""), init=init)(function)


_scatter_family("update", _store)
_scatter_family("add", _add)
_scatter_family("sub", _subtract)
_scatter_family("max", _keep(p.maximum))
_scatter_family("min", _keep(p.minimum))


@operator("ScatterNd")
def scatter_nd(indices: Any, updates: Any, shape: Any) -> Tensor:
    """Zeros, with updates added at the tuples that lie along the last axis of `indices`."""
    x = read(zeros(shape, as_tensor(updates).dtype))
    return _scattered(_add, x, updates, _coordinates(x, indices))


@operator()
def tensor_scatter_elements(input: Any, indices: Any, updates: Any, axis: int = 0, reduction: str = "none") -> Tensor:
    """A copy with updates stored at, or with "add" added to, the places that `gather_elements` would read."""
    check_choice("reduction", reduction, "none", "add")
    x = read(input)
    return _scattered(_add if reduction == "add" else _store, x, updates, _element_indices(x, axis, indices))


@operator(method=True, inplace=True)
def scatter(input: Any, axis: int, index: Any, src: Any) -> Tensor:
    """A copy with `src` stored at the places that `gather_elements` would read."""
    part = src if is_number(src) else as_tensor(src)[tuple(slice(size) for size in as_tensor(index).shape)]
    return tensor_scatter_elements(input, index, part, axis)


@tensor_method("index_add")
def _with_slices_added(input: Any, indices: Any, y: Any, axis: int) -> Tensor:
    """A copy with the slices of `y` along `axis` added at the indices."""
    x = read(input)
    along = as_axis(axis, x.rank)
    updates = wrap(p.move_axis(read(y), along, 0))
    total = _scattered(_add, p.move_axis(x, along, 0), updates, [checked_index(read(indices), x.shape[along])])
    return wrap(p.move_axis(read(total), 0, along))


@operator("IndexAdd", init=["axis", "use_lock", "check_index_bound"])
def index_add(x: Any, indices: Any, y: Any, axis: int, use_lock: bool = True, check_index_bound: bool = True) -> Tensor:
    """Adds the slices of `y` along `axis` at the indices: in place for a Parameter, and otherwise to a copy."""
    total = _with_slices_added(x, indices, y, axis)
    if isinstance(x, Parameter):
        assign(x, total)
    return total


@operator("UnsortedSegmentSum")
def unsorted_segment_sum(input: Any, segment_ids: Any, num_segments: Any) -> Tensor:
    """The sum of the slices in each segment. A slice with a negative id is left out."""
    x, ids, size = read(input), as_tensor(segment_ids), as_size(num_segments)
    is_kept = ids >= 0
    # Those that are left out go to one more segment, which is then dropped.
    chosen = checked_index(read(ids * is_kept), size)
    index = p.select(read(is_kept), chosen, p.broadcast_to(p.dim_value(size), chosen.shape))
    sums = _scattered(_add, p.zeros(x.type.with_shape((size + 1, *x.shape[ids.ndim :]))), input, [index])
    return wrap(p.slice_axis(read(sums), 0, 0, size))
