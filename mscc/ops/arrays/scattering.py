"""Writing to the elements that index tensors or masks choose. Every index is checked."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mscc import primitives as p
from mscc.ir import Value, product
from mscc.ir.dtypes import bool_, int8
from mscc.ir.ranges import likely
from mscc.ops.arrays.creation import zeros
from mscc.ops.arrays.gathering import coordinates, element_indices
from mscc.ops.arrays.layout import dims_of, identity, rank, ravel, reshaped
from mscc.ops.math.scans import counted_loop
from mscc.ops.operands import check_choice, read, read_mask
from mscc.ops.registry import operator, operator_class, tensor_method
from mscc.primitives.term import Term
from mscc.tensors.indexing import checked_index, true_indices
from mscc.tensors.mutation import assign, updates_first
from mscc.tensors.precision import keeps_weights
from mscc.tensors.promotion import is_number, operand_value
from mscc.tensors.shapes import as_axis, broadcast_all, broadcast_to, is_nonnegative, larger, require_equal
from mscc.tensors.tensor import Tensor, as_tensor, wrap

# A tensor that is more than so many times as large as its updates is not visited whole.
_MAX_SPARSITY = 8

# How updates meet what is there: (x, updates, indices) -> the new x.
Combine = Callable[[Value, Value, list[Value]], Value]


def _store(x: Value, updates: Value, indices: list[Value], **axes: p.Axes) -> Value:
    return p.scatter(x, updates, *indices, accumulate=False, **axes)


def _add(x: Value, updates: Value, indices: list[Value], **axes: p.Axes) -> Value:
    if x.dtype is bool_:
        raise TypeError("bools cannot be added by scattering; cast them with astype")
    return p.scatter(x, updates, *indices, accumulate=True, **axes)


def _keep(extreme: p.Primitive) -> Combine:
    def combine(x: Value, updates: Value, indices: list[Value]) -> Value:
        if x.dtype is bool_:
            return p.cast(combine(p.cast(x, dtype=int8), p.cast(updates, dtype=int8), indices), dtype=bool_)
        # NaN sorts last, and must win either way.
        reverse = p.negative if x.dtype.is_float else p.bitwise_not
        keys = updates if extreme is p.maximum else reverse(updates)
        if likely(x.type.size) <= _MAX_SPARSITY * likely(updates.type.size):
            return by_segments(x, updates, keys, indices)
        return in_order(x, updates, keys, indices)

    def by_segments(x: Value, updates: Value, keys: Value, indices: list[Value]) -> Value:
        """Visits every element of `x`, with the most extreme of its updates."""
        size, rows = product(x.shape[: len(indices)]), (indices[0].type.size, product(x.shape[len(indices) :]))
        segments = Term(indices[0])
        for index, length in zip(indices[1:], x.shape[1:], strict=False):
            segments = segments * Term(p.broadcast_to(p.dim_value(length), index.shape)) + Term(index)
        winners = p.segment_winners(p.reshape(keys, shape=rows), p.reshape(segments.value, shape=rows[:1]), size=size)
        safe = p.maximum(winners, p.zeros(winners.type))
        table = p.reshape(updates, shape=rows)
        if not is_nonnegative(rows[0] - 1):  # A segment without updates reads the first row.
            table = p.concat(table, p.zeros(table.type.with_shape((1, rows[1]))), axis=0)
        best = p.reshape(p.gather(table, *p.along_axis(safe, 0)), shape=x.shape)
        return p.select(p.reshape(p.equal(safe, winners), shape=x.shape), extreme(x, best), x)

    def in_order(x: Value, updates: Value, keys: Value, indices: list[Value]) -> Value:
        """The last store to a place wins, so the updates are stored element by element, the most extreme last."""
        trailing, flat = tuple(range(indices[0].rank, updates.rank)), (updates.type.size,)
        places = [p.repeat_along(index, updates.shape, trailing) for index in indices]
        places += [p.positions(updates.shape, axis) for axis in trailing]
        values, order = p.reshape(updates, shape=flat), p.sort_order(p.reshape(keys, shape=flat))
        places = [p.gather(p.reshape(place, shape=flat), order) for place in places]
        return _store(x, extreme(p.gather(x, *places), p.gather(values, order)), places)

    return combine


def _one_by_one(apply: Callable[[Value, Value], Value]) -> Combine:
    def combine(x: Value, updates: Value, indices: list[Value]) -> Value:
        total = indices[0].type.size
        places = [p.reshape(index, shape=(total,)) for index in indices]
        rows = p.reshape(updates, shape=(total, *x.shape[len(indices) :]))

        def step(iteration: Value, carries: list[Value]) -> list[Value]:
            at = [p.gather(place, iteration) for place in places]
            return [_store(carries[0], apply(p.gather(carries[0], *at), p.gather(rows, iteration)), at)]

        return counted_loop(total, [x], step)[0]

    return combine


COMBINES: dict[str, Combine] = {
    "update": _store,
    "add": _add,
    "sub": lambda x, updates, indices: _add(x, p.negative(updates), indices),
    "mul": _one_by_one(p.multiply),
    "div": _one_by_one(lambda a, b: p.divide(a, b) if a.dtype.is_float else p.trunc_divide(a, b)),
    "max": _keep(p.maximum),
    "min": _keep(p.minimum),
}


def scattered(how: str, x: Value, updates: Any, indices: list[Value]) -> Tensor:
    """Returns `x`, with updates applied at the indices in one of the ways in `COMBINES`."""
    shape = (*indices[0].shape, *x.shape[len(indices) :])
    return wrap(COMBINES[how](x, broadcast_to(operand_value(updates, x.dtype), shape), indices))


def _at_tuples(how: str, input: Any, indices: Any, updates: Any) -> Tensor:
    x = read(input)
    return scattered(how, x, updates, coordinates(x, indices, max(rank(updates) - rank(indices) + 1, 0)))


def _written(target: Any, new: Tensor) -> Tensor:
    """The result is a tensor of its own, which later writes to the target leave alone."""
    assign(target, new)
    return new


def _scatter_family(how: str) -> None:
    def copying(input: Any, indices: Any, updates: Any) -> Tensor:
        """Returns a copy with updates applied at the tuples that lie along the last axis of `indices`."""
        return _at_tuples(how, input, indices, updates)

    @updates_first
    def by_tuples(input: Any, indices: Any, updates: Any, use_locking: bool = False) -> Tensor:
        """Applies updates in place, at the tuples that lie along the last axis of `indices`."""
        return _written(input, copying(input, indices, updates))

    @keeps_weights
    def by_rows(input: Any, indices: Any, updates: Any, use_locking: bool = False) -> Tensor:
        """Applies updates in place, at indices into the first axis."""
        return by_tuples(input, as_tensor(indices)[..., None], updates)

    for prefix, function in (("tensor_scatter", copying), ("scatter_nd", by_tuples), ("scatter", by_rows)):
        function.__name__ = f"{prefix}_{how}"
        init = [] if function is copying else ["use_locking"]
        operator(function.__name__.title().replace("_", ""), init=init)(function)
    if how not in ("update", "add"):
        tensor_method(f"scatter_{how}")(copying)


for _how in COMBINES:
    _scatter_family(_how)


@operator("ScatterNd")
def scatter_nd(indices: Any, updates: Any, shape: Any) -> Tensor:
    """Returns zeros, with updates added at the tuples that lie along the last axis of `indices`."""
    dtype = as_tensor(updates).dtype
    return _at_tuples("max" if dtype is bool_ else "add", zeros(shape, dtype), indices, updates)


_REDUCTIONS = {"none": "update", "add": "add", "multiply": "mul"}


@operator("TensorScatterElements", init=["axis", "reduction"])
def tensor_scatter_elements(input: Any, indices: Any, updates: Any, axis: int = 0, reduction: str = "none") -> Tensor:
    """Returns a copy with updates stored at the places that `gather_elements` would read, or applied by "add" or
    "multiply".
    """
    check_choice("reduction", reduction, *_REDUCTIONS)
    x = read(input)
    return scattered(_REDUCTIONS[reduction], x, updates, element_indices(x, axis, indices))


@operator(method=True, inplace=True)
def scatter(input: Any, axis: int, index: Any, src: Any = None, *, value: Any = None, reduce: str = "none") -> Tensor:
    """Returns a copy with `src`, or the number `value`, stored at the places that `gather_elements` would read."""
    if (src is None) == (value is None):
        raise TypeError("scatter takes either src or value")
    part = value if src is None else src
    if not is_number(part):
        part = as_tensor(part)[tuple(slice(size) for size in as_tensor(index).shape)]
    return tensor_scatter_elements(input, index, part, axis, reduce)


@tensor_method("scatter_add", inplace=True)
def _scatter_add(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """`scatter_add(dim, index, src)` adds as `scatter` stores; `scatter_add(indices, updates)` adds at tuples."""
    if len(args) + len(kwargs) == 2:
        return _at_tuples("add", input, *args, **kwargs)
    axis = (kwargs.pop("dim"),) if "dim" in kwargs else ()
    return scatter(input, *axis, *args, **kwargs, reduce="add")


def _at_slices(how: str, input: Any, axis: Any, index: Any, source: Any) -> Tensor:
    x, given = read(input), read(index)
    along = as_axis(axis, x.rank)
    chosen = checked_index(p.reshape(given, shape=(given.type.size,)), x.shape[along])
    updates = broadcast_to(operand_value(source, x.dtype), p.gathered_axes(x.shape, chosen.shape, (along,)))
    write = _store if how == "update" else _add
    return wrap(write(x, p.negative(updates) if how == "sub" else updates, [chosen], axes=(along,)))


@operator("IndexAdd", init=["axis", "use_lock", "check_index_bound"])
@updates_first
def index_add(x: Any, indices: Any, y: Any, axis: int, use_lock: bool = True, check_index_bound: bool = True) -> Tensor:
    """Adds the slices of `y` along `axis` at the indices, in place."""
    total = _at_slices("add", x, axis, indices, y)
    if isinstance(x, Tensor):
        assign(x, total)
    return total


def add_slices(input: Any, dim: int, index: Any, source: Any, *, alpha: Any = 1) -> Tensor:
    """Returns a copy with the slices of `alpha * source` along `dim` added at the indices."""
    return _at_slices("add", input, dim, index, as_tensor(source) * alpha)


@tensor_method("index_add", inplace=True)
def _index_add(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Returns a copy with slices added: `index_add(dim, index, source, *, alpha)`, or `index_add(indices, y, axis)`."""
    if "dim" in kwargs or (args and isinstance(args[0], int)):
        return add_slices(input, *args, **kwargs)
    return index_add(identity(input), *args, **kwargs)


@operator("InplaceIndexAdd", init=["axis"])
@updates_first
def inplace_index_add(var: Tensor, indices: Any, updates: Any, axis: int) -> Tensor:
    """Adds the slices of `updates` along `axis` at the indices, in place."""
    return _written(var, _at_slices("add", var, axis, indices, updates))


@operator("IndexFill", method=True, inplace=True)
def index_fill(input: Any, axis: Any, index: Any, value: Any) -> Tensor:
    """Returns a copy whose slices along `axis` at the indices hold `value`."""
    return _at_slices("update", input, axis, index, value)


@tensor_method("index_copy", inplace=True)
def _index_copy(input: Tensor, axis: int, index: Any, tensor: Any) -> Tensor:
    """Returns a copy whose slices along `axis` at the indices are those of `tensor`."""
    return _at_slices("update", input, axis, index, tensor)


def _rows_operator(how: str) -> None:
    def apply(input: Any, v: Any, indices: Any) -> Tensor:
        """Returns a copy, in spite of its name, with the rows of `v` applied at indices into the first axis."""
        return _at_slices(how, input, 0, indices, v)

    apply.__name__ = f"inplace_{how}"
    operator(f"Inplace{how.title()}", init=["indices"], method=how == "update")(apply)


for _how in ("update", "add", "sub"):
    _rows_operator(_how)


@operator_class("InplaceUpdateV2")
def _update_rows(input: Any, indices: Any, v: Any) -> Tensor:
    """Returns a copy with the rows of `v` stored at indices into the first axis."""
    return _at_slices("update", input, 0, indices, v)


@tensor_method("index_put", inplace=True)
def _index_put(input: Any, indices: Any, values: Any, accumulate: bool = False) -> Tensor:
    """Returns a copy after `x[indices] = values`; with `accumulate`, every value is added at its place."""
    if not accumulate:
        return _with_part(input, tuple(indices), values)
    x, given = read(input), [read(index) for index in indices]
    columns = [column for index in given for column in (true_indices(index) if index.dtype is bool_ else [index])]
    if len(columns) > x.rank:
        raise IndexError(f"{len(columns)} indices are too many for a tensor of rank {x.rank}")
    return scattered("add", x, values, broadcast_all(list(map(checked_index, columns, x.shape))))


@operator_class("IndexPut", init=["accumulate"])
def _index_put_class(x1: Any, x2: Any, indices: Any, accumulate: int = 0) -> Tensor:
    """Returns a copy of `x1` with `x2` stored at, or added to, the places that a sequence of index tensors chooses."""
    return _index_put(x1, indices, x2, bool(accumulate))


@tensor_method("put", inplace=True)
def _put(input: Tensor, index: Any, source: Any, accumulate: bool = False) -> Tensor:
    """Returns a copy with the elements of `source` stored at, or added to, positions in the flattened tensor."""
    flat = _at_slices("add" if accumulate else "update", ravel(input), 0, index, ravel(source))
    return reshaped(flat, dims_of(input))


@operator("MaskedScatter", method=True, inplace=True)
def masked_scatter(input: Any, mask: Any, source: Any) -> Tensor:
    """Returns a copy in which the places where the mask holds take the first elements of `source`, in order."""
    x, chosen = broadcast_all([read(input), read_mask(mask)])
    (places,), flat = true_indices(p.reshape(chosen, shape=(x.type.size,))), operand_value(ravel(source), x.dtype)
    needed, present = places.shape[0], flat.shape[0]
    require_equal(larger(needed, present), present, "the source has fewer elements than the mask chooses")
    stored = _store(p.reshape(x, shape=(x.type.size,)), p.slice_axis(flat, 0, 0, needed), [places])
    return wrap(p.reshape(stored, shape=x.shape))


def _with_part(input: Any, index: Any, part: Any) -> Tensor:
    result = identity(input)
    result[index] = part
    return result


@operator(method=True)
def select_scatter(input: Any, src: Any, axis: int, index: Any) -> Tensor:
    """Returns a copy whose slice at `index` along `axis` is `src`."""
    return _with_part(input, (slice(None),) * as_axis(axis, as_tensor(input).ndim) + (index,), src)


@operator(method=True)
def slice_scatter(input: Any, src: Any, axis: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Tensor:
    """Returns a copy whose part `start:end:step` along `axis` is `src`."""
    return select_scatter(input, src, axis, slice(start, end, step))


@tensor_method("itemset")
def _itemset(input: Tensor, *args: Any) -> Tensor:
    """Returns a copy with one element set: `itemset(index, value)`, where an int indexes the flattened tensor."""
    *index, value = args
    if not index:
        require_equal(input._type.size, 1, "itemset needs an index for a tensor of shape ", dims_of(input))
    at = (index[0] if len(index) == 1 else tuple(index)) if index else 0
    return reshaped(_with_part(input if isinstance(at, tuple) else ravel(input), at, value), dims_of(input))
