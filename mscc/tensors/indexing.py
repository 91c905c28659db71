"""Implements `x[index]` and `x[index] = value`, with NumPy's meaning and every index checked."""

from __future__ import annotations

import operator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import Dim, Shape, Value, product
from mscc.ir.dtypes import bool_, int64
from mscc.tensors.mutation import put_where, update
from mscc.tensors.precision import as_operator, selects_weights
from mscc.tensors.promotion import operand_value
from mscc.tensors.shapes import (
    as_dim,
    broadcast_all,
    broadcast_to,
    floor_quotient,
    is_nonnegative,
    larger,
    require_equal,
    smaller,
)
from mscc.tensors.tensor import Number, Tensor, add_method, value_of, wrap
from mscc.tensors.views import Step, take_view


def checked_index(index: Value, size: Dim) -> Value:
    """Return `index` as int64 positions within an axis. An index that is provably in range costs nothing."""
    if index.type == p.INDEX and is_nonnegative(at := p.as_dim(index)) and is_nonnegative(size - 1 - at):
        # A view keeps its index, which must not follow later writes to the tensor that gave it.
        return index if index.data is None else p.literal(index.data)
    if index.data is not None and isinstance(size, int) and not index.dtype.is_complex:
        return p.literal(p.wrap_index.run([index.data], {"size": size}))
    return p.wrap_index(index, size=size)


def true_indices(mask: Value) -> list[Value]:
    """Return the positions of the true elements along each axis. Their number is a size that depends on data."""
    flat = p.reshape(mask, shape=(mask.type.size,))
    count = p.as_dim(p.reduce_sum(p.cast(flat, dtype=int64), axes=(0,)))
    positions, indices = p.true_positions(flat, count=count), []
    for size in reversed(mask.shape[1:]):
        divisor = p.broadcast_to(p.dim_value(size), positions.shape)
        indices.append(p.remainder(positions, divisor))
        positions = p.floor_divide(positions, divisor)
    return [positions, *reversed(indices)]


def _from_start(bound: Dim, size: Dim) -> Dim:
    if is_nonnegative(bound) or is_nonnegative(-1 - bound):
        return bound if is_nonnegative(bound) else bound + size
    value = p.dim_value(bound)
    return p.as_dim(p.select(p.less(value, p.dim_value(0)), p.dim_value(bound + size), value))


def slice_window(item: slice, size: Dim) -> tuple[Dim, Dim, int]:
    """Return the start, the number of elements and the step."""
    step = 1 if item.step is None else operator.index(item.step)
    if step == 0:
        raise ValueError("a slice's step cannot be zero")
    if item.start is None and item.stop is None and step == 1:
        return 0, size, 1  # The very same size, even one that cannot be proved not to be negative.
    start, stop = (None if bound is None else _from_start(as_dim(bound), size) for bound in (item.start, item.stop))
    if step > 0:
        start = 0 if start is None else larger(start, 0)
        length = (size if stop is None else smaller(stop, size)) - start
    else:
        start = size - 1 if start is None else smaller(start, size - 1)
        length = start - (-1 if stop is None else larger(stop, -1))
    count = larger(floor_quotient(length + abs(step) - 1, abs(step)), 0)
    return 0 if count == 0 else start, count, step


@dataclass
class _Selection(Step):
    """An index, taken apart into a window, a gather along some of its axes, and the order of the result.

    An integer that is known at compile time belongs to the window, which then loses that axis.
    """

    # The tensor's shape with an axis for each None.
    expanded: Shape
    starts: Shape
    sizes: Shape
    steps: tuple[int, ...]
    # The window's shape without the axes that it loses.
    squeezed: Shape
    # The axes of `squeezed` that are gathered, and an index for each.
    axes: p.Axes
    indices: list[Value]
    # The permutation from the gather's axes to the result's.
    order: p.Axes
    # The first axis of `expanded` that the index slices.
    first_slice: int

    @property
    def shape(self) -> Shape:
        if not self.indices:
            return self.squeezed
        gathered = p.gathered_axes(self.squeezed, self.indices[0].shape, self.axes)
        return tuple(gathered[axis] for axis in self.order)

    def _window(self, x: Value) -> Value:
        window = p.strided_slice(
            p.reshape(x, shape=self.expanded), starts=self.starts, sizes=self.sizes, steps=self.steps
        )
        return p.reshape(window, shape=self.squeezed)

    def read(self, x: Value) -> Value:
        window = self._window(x)
        if not self.indices:
            return window
        return p.permute(p.gather(window, *self.indices, axes=self.axes), axes=self.order)

    def put(self, x: Value, new: Value) -> Value:
        if self.indices:
            updates = p.permute(new, axes=p.inverse_permutation(self.order))
            new = p.scatter(self._window(x), updates, *self.indices, axes=self.axes, accumulate=False)
        target, window = p.reshape(x, shape=self.expanded), p.reshape(new, shape=self.sizes)
        whole = p.write_slice(target, window, starts=self.starts, steps=self.steps, accumulate=False)
        return p.reshape(whole, shape=x.shape)

    def is_strided(self) -> bool | None:
        first = self.first_slice
        if any(step != 1 for step in self.steps):
            return True
        rest = zip(self.expanded[first + 1 :], self.sizes[first + 1 :], strict=True)
        gaps = [gap for gap in (*self.starts, *(whole - size for whole, size in rest)) if gap != 0]
        if any(isinstance(gap, int) for gap in gaps):
            return True
        return None if gaps or self.indices else False

    def then(self, inner: Step) -> Step | None:
        if self.indices or not isinstance(inner, _Selection) or not inner.expanded == self.squeezed == self.sizes:
            return None
        starts = tuple(start + at * step for start, at, step in zip(self.starts, inner.starts, self.steps, strict=True))
        steps = tuple(a * b for a, b in zip(self.steps, inner.steps, strict=True))
        # A step means nothing along an axis of one element, and would otherwise grow without bound.
        steps = tuple(1 if size in (0, 1) else step for size, step in zip(inner.sizes, steps, strict=True))
        return replace(inner, expanded=self.expanded, starts=starts, steps=steps)


def _index_items(index: Any, rank: int) -> list[Any]:
    """Return one item for each axis, or None; a mask stands for as many axes as it has."""
    items: list[Any] = []
    for item in index if isinstance(index, tuple) or _lists_axes(index) else (index,):
        if item is None or item is ... or isinstance(item, slice):
            items.append(item)
        elif isinstance(item, Tensor | int | np.generic | np.ndarray | list | tuple | range):
            is_empty = isinstance(item, list | tuple) and not item
            value = value_of(item if isinstance(item, Tensor) else Tensor(item, int64 if is_empty else None))
            if value.dtype.is_inexact:
                raise IndexError(f"an index holds integers or bools, not {value.dtype.name}")
            items.append(value)
        else:
            raise IndexError(f"a tensor cannot be indexed by a {type(item).__name__}")
    used = sum(item.rank if _is_mask(item) else item is not None and item is not ... for item in items)
    dots = [position for position, item in enumerate(items) if item is ...]
    if used > rank or len(dots) > 1:
        raise IndexError(
            "an index has at most one `...`"
            if used <= rank
            else f"{used} indices are too many for a tensor of rank {rank}"
        )
    at = dots[0] if dots else len(items)
    # The `...` stays, since it separates index tensors even where it stands for no axis.
    return [*items[:at], ..., *[slice(None)] * (rank - used), *items[at + 1 :]]


def _lists_axes(index: Any) -> bool:
    """Tell whether the index is a list that could not be an index tensor. MindSpore takes such a list as a tuple."""
    if not isinstance(index, list):
        return False
    ranks = {item.ndim if isinstance(item, Tensor) else int(isinstance(item, list | tuple)) for item in index}
    has_tensors = any(isinstance(item, Tensor) for item in index)
    return (has_tensors and len(ranks) > 1) or any(
        item is None or item is ... or isinstance(item, slice) for item in index
    )


def _is_mask(item: Any) -> bool:
    return isinstance(item, Value) and item.dtype is bool_


def _select(shape: Shape, index: Any) -> _Selection:
    remaining = list(shape)
    expanded: list[Dim] = []
    windows: list[tuple[Dim, Dim, int]] = []
    squeezed: list[Dim] = []
    gathered: dict[int, Value] = {}
    items, first_slice = _index_items(index, len(shape)), None
    for item in items:
        if item is ...:
            continue
        if first_slice is None and isinstance(item, slice):
            first_slice = len(expanded)
        if _is_mask(item):
            sizes = tuple(remaining.pop(0) for _ in range(item.rank))
            for own, size in zip(item.shape, sizes, strict=True):
                if isinstance(own - size, int) and own != size:
                    raise IndexError(f"a mask of shape {list(item.shape)} does not fit axes of sizes {list(sizes)}")
                require_equal(own, size, "a mask of shape ", item.shape, " does not fit axes of sizes ", sizes)
            gathered.update(enumerate(true_indices(item), len(squeezed)))
        else:
            sizes = (1 if item is None else remaining.pop(0),)
            if isinstance(item, Value):
                position = checked_index(item, sizes[0])
                if position.rank == 0 and position.data is not None:
                    expanded.append(sizes[0])
                    windows.append((int(position.data), 1, 1))
                    continue
                gathered[len(squeezed)] = position
        for size in sizes or (1,):
            expanded.append(size)
            windows.append(slice_window(item, size) if isinstance(item, slice) else (0, size, 1))
            squeezed.append(windows[-1][1])

    axes, indices = tuple(gathered), broadcast_all(list(gathered.values())) if gathered else []
    order: p.Axes = ()
    if indices:
        rank = len(squeezed) - len(axes) + indices[0].rank
        # NumPy puts the indices' axes where the indices stood if they stood together, and otherwise in front.
        places = [place for place, item in enumerate(items) if isinstance(item, Value)]
        are_together = places[-1] - places[0] == len(places) - 1
        order = tuple(range(rank)) if are_together else p.index_axes_first(rank, indices[0].rank, axes)
    starts, counts, steps = zip(*windows, strict=True) if windows else ((), (), ())
    first_slice = len(expanded) if first_slice is None else first_slice
    return _Selection(tuple(expanded), starts, counts, steps, tuple(squeezed), axes, indices, order, first_slice)


def get_item(tensor: Tensor, index: Any) -> Tensor:
    if isinstance(tensor, Number):
        raise TypeError(f"'{tensor.python_type.__name__}' object is not subscriptable")
    selection = _select(tensor._type.shape, index)
    if selection.indices and selection.indices[0].rank:
        return wrap(selection.read(value_of(tensor)))
    return take_view(tensor, selection)


def set_item(tensor: Tensor, index: Any, new: Any) -> None:
    value, shape = operand_value(new, tensor.dtype), tensor._type.shape
    if (
        isinstance(index, Tensor)
        and index.dtype is bool_
        and value.type.size == 1
        and index._type.shape == shape[: index.ndim]
    ):
        # One value under a mask needs no count of the mask.
        mask = p.repeat_along(value_of(index), shape, tuple(range(index.ndim, len(shape))))
        update(tensor, put_where(mask), p.reshape(value, shape=()))
        return
    selection = _select(shape, index)
    extra = value.rank - len(selection.shape)
    if extra > 0 and product(value.shape[:extra]) == 1:
        value = p.reshape(value, shape=value.shape[extra:])
    update(tensor, selection.put, broadcast_to(value, selection.shape))


def _contains(tensor: Tensor, item: Any) -> bool:
    matches = value_of(tensor.__eq__(item))
    return bool(wrap(p.reduce_any(matches, axes=tuple(range(matches.rank)))))


add_method("__getitem__", as_operator(selects_weights(get_item)))
add_method("__setitem__", set_item)
add_method("__contains__", _contains)
