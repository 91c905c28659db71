"""Rearranging the elements of one tensor. A write to a reshaped or transposed tensor reaches its source."""

from __future__ import annotations

from operator import index
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, DType, Shape, product
from mscc.ir.dtypes import int64
from mscc.ir.tree import Sparse, leaves, map_tree
from mscc.ops.operands import read
from mscc.ops.registry import operator, operator_class, tensor_method
from mscc.tensors import shapes
from mscc.tensors.precision import keeps_weights
from mscc.tensors.shapes import as_axes, as_axis, as_dim, as_shape, as_size, as_sizes, require_equal
from mscc.tensors.tensor import Tensor, add_method, as_tensor, wrap
from mscc.tensors.trace import current
from mscc.tensors.traits import Traits
from mscc.tensors.views import reshaping, take_view, view_of


def _sized(input: Any) -> Any:
    """A sparse tensor has a shape and a dtype too."""
    return input if isinstance(input, Sparse) else as_tensor(input)


def dims_of(input: Any) -> Shape:
    """Returns a tensor's sizes as dims."""
    return as_tensor(input)._type.shape


def reshaped(input: Any, shape: Shape) -> Tensor:
    """Returns a view in another shape, which is known to have as many elements."""
    return take_view(as_tensor(input), reshaping(shape))


def permuted(input: Any, axes: p.Axes) -> Tensor:
    """Returns a view whose axis `i` is the input's axis `axes[i]`."""
    back = p.inverse_permutation(axes)
    return view_of(
        as_tensor(input),
        lambda x: p.permute(x, axes=axes),
        lambda whole, new: p.permute(new, axes=back),
        reorders=tuple(axes) != tuple(range(len(axes))),
    )


def one_sequence(arguments: tuple[Any, ...]) -> Any:
    """Methods take sizes and axes one by one, or as one sequence."""
    return arguments[0] if len(arguments) == 1 else arguments


@operator("Shape")
def shape(input: Any) -> tuple[Any, ...]:
    """Returns the tensor's sizes."""
    return tuple(_sized(input).shape)


@operator("TensorShape DynamicShape")
def dyn_shape(input: Any) -> Tensor:
    """Returns the tensor's sizes, as an int64 vector."""
    return Tensor(shape(input), int64)


@operator("DType")
@keeps_weights
def dtype(input: Any) -> DType:
    """Returns the tensor's dtype."""
    kind: DType = _sized(input).dtype
    return kind


@operator("Rank")
def rank(input: Any) -> int:
    """Returns the number of axes."""
    return as_tensor(input).ndim


@operator("Size", aliases=["numel"])
def size(input: Any) -> Any:
    """Returns the number of elements."""
    return as_tensor(input).size


tensor_method("dim", "ndimension")(rank)
tensor_method("numel", "nelement")(size)


@operator("Reshape")
def reshape(input: Any, shape: Any) -> Tensor:
    """Returns the same elements in another shape, of which one size may be -1."""
    return reshaped(input, shapes.reshape(read(input), shape).shape)


@tensor_method("reshape", "view")
def _reshape(input: Tensor, *sizes: Any, shape: Any = None) -> Tensor:
    """Returns the same elements in another shape, of which one size may be -1."""
    return reshape(input, one_sequence(sizes) if shape is None else shape)


@operator(aliases=["view_as"], method=True)
def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    """Returns the same elements in the shape of `other`."""
    return reshape(input, as_tensor(other).shape)


@operator()
def flatten(input: Any, order: str = "C", *, start_dim: int = 1, end_dim: int = -1) -> Tensor:
    """Joins the axes from `start_dim` to `end_dim`. Order "F" reverses the axes first."""
    if order not in ("C", "F"):
        raise ValueError(f"order is 'C' or 'F', not {order!r}")
    x = transpose(input) if order == "F" else as_tensor(input)
    dims = dims_of(x)
    if len(dims) <= 1:
        return reshaped(x, dims or (1,))
    first, last = as_axis(start_dim, len(dims)), as_axis(end_dim, len(dims))
    if first > last:
        raise ValueError(f"start_dim {start_dim} comes after end_dim {end_dim}")
    return reshaped(x, (*dims[:first], product(dims[first : last + 1]), *dims[last + 1 :]))


@operator_class("Flatten")
def _flatten_to_rows(input: Any) -> Tensor:
    """Keeps the first axis, and joins the others."""
    dims = dims_of(input)
    return reshaped(input, (product(dims[:1]), product(dims[1:])))


@tensor_method("flatten")
def _flatten(input: Tensor, start_dim: Any = 0, end_dim: int = -1, *, order: str = "C") -> Tensor:
    """Joins the axes from `start_dim` to `end_dim`: by default, all of them."""
    if isinstance(start_dim, str):
        start_dim, order = 0, start_dim
    return flatten(input, order, start_dim=start_dim, end_dim=end_dim)


@operator(method=True)
def ravel(input: Any) -> Tensor:
    """Returns all the elements along one axis."""
    return flatten(input, start_dim=0)


@operator("ExpandDims", aliases=["unsqueeze"], method=True)
def expand_dims(input: Any, axis: Any) -> Tensor:
    """Adds an axis of size 1."""
    dims = dims_of(input)
    at = as_axis(axis, len(dims) + 1)
    return reshaped(input, (*dims[:at], 1, *dims[at:]))


@operator("Squeeze", init=["axis"], method=True)
def squeeze(input: Any, axis: Any = None) -> Tensor:
    """Drops those of the named axes, or of all, that have size 1.

    Compiled code fixes the rank: a size that is known only at run time must be 1 if its axis is named, and else not.
    """
    dims = dims_of(input)
    is_named = axis is not None and bool(as_sizes(axis))
    dropped = []
    for each in as_axes(axis, len(dims)):
        size = dims[each]
        if not isinstance(size, int):
            _require_one_rank(each, size, is_named)
        if size == 1 or (is_named and not isinstance(size, int)):
            dropped.append(each)
    return reshaped(input, tuple(dim for each, dim in enumerate(dims) if each not in dropped))


def _require_one_rank(axis: int, size: Dim, is_dropped: bool) -> None:
    choice, advice = ("drop", "leave that axis out") if is_dropped else ("keep", "name the axes to drop")
    p.require(
        (p.equal if is_dropped else p.not_equal)(p.dim_value(size), p.dim_value(1)),
        ValueError,
        f"`squeeze` was compiled to {choice} axis {axis}, whose size is open, but that size is ",
        size,
        f"; {advice}, or fix its size",
    )


@operator("Transpose", aliases=["permute"])
def transpose(input: Any, axes: Any = None) -> Tensor:
    """Puts the axes in the given order, or in reverse."""
    count = rank(input)
    order = tuple(reversed(range(count))) if axes is None else tuple(as_axis(each, count) for each in as_sizes(axes))
    if sorted(order) != list(range(count)):
        raise ValueError(f"{axes} is not an order of the axes of a tensor of rank {count}")
    return permuted(input, order)


@tensor_method("transpose")
def _transpose(input: Tensor, *order: Any, axes: Any = None, dim0: Any = None, dim1: Any = None) -> Tensor:
    """Puts the axes in the given order, or in reverse. Two axes given apart are swapped."""
    order += tuple(axis for axis in (dim0, dim1) if axis is not None)
    if len(order) == 2:
        return swapaxes(input, *order)
    return transpose(input, one_sequence(order) if order else axes)


@tensor_method("permute")
def _permute(input: Tensor, *order: Any, axes: Any = None) -> Tensor:
    """Puts the axes in the given order."""
    return transpose(input, one_sequence(order) if axes is None else axes)


@operator(aliases=["swapdims"], method=True)
def swapaxes(input: Any, axis0: int, axis1: int) -> Tensor:
    """Exchanges two axes."""
    count = rank(input)
    a, b = as_axis(axis0, count), as_axis(axis1, count)
    return permuted(input, tuple(b if each == a else a if each == b else each for each in range(count)))


@operator(aliases=["movedim"], method=True)
def moveaxis(input: Any, source: Any, destination: Any) -> Tensor:
    """Moves axes to new places, and keeps the others in order."""
    count = rank(input)
    moves = {
        as_axis(to, count): as_axis(at, count) for at, to in zip(as_sizes(source), as_sizes(destination), strict=True)
    }
    others = (each for each in range(count) if each not in moves.values())
    return transpose(input, [moves[place] if place in moves else next(others) for place in range(count)])


@operator(method=True)
def t(input: Any) -> Tensor:
    """Returns the transpose of a matrix."""
    if rank(input) > 2:
        raise ValueError(f"t takes a tensor of rank 2 at most, not {rank(input)}")
    return transpose(input)


def _conjugated(x: Tensor) -> Tensor:
    return wrap(p.conjugate(read(x))) if x.dtype.is_complex else x


def _swapped_last(input: Any) -> Tensor:
    """Returns the transposes of the matrices in the last two axes."""
    return swapaxes(input, -1, -2)


def _hermitian(input: Any) -> Tensor:
    """Returns the conjugate transpose of a matrix."""
    return _conjugated(t(input))


@operator(method=True)
def adjoint(input: Any) -> Tensor:
    """Returns the conjugate transposes of the matrices in the last two axes."""
    return _conjugated(_swapped_last(input))


@operator_class("ConjugateTranspose")
def _conjugate_transpose(x: Any, perm: Any) -> Tensor:
    """Returns the conjugate, with its axes in this order."""
    return _conjugated(transpose(x, perm))


for _name, _function in {"T": transpose, "H": _hermitian, "mT": _swapped_last, "mH": adjoint}.items():
    add_method(_name, property(_function))


def _broadcast_view(input: Any, shape: Shape) -> Tensor:
    """Returns a view if no element is repeated. MindSpore refuses to write to one that repeats, and so does mscc."""
    x = as_tensor(input)
    value = shapes.broadcast_to(read(x), shape)
    if value.type.size in (0, x._type.size):
        result = reshaped(x, value.shape) if value.type.size != 0 else wrap(value)
        # Whether `contiguous` copies it must not depend on an open size.
        result._traits = result._traits.of_part(True)
        return result
    result = wrap(value)
    result._traits = Traits(is_strided=True, repeats=True)
    return result


@operator("BroadcastTo", init=["shape"], method=True)
def broadcast_to(input: Any, shape: Any) -> Tensor:
    """Repeats axes of size 1. A size of -1 keeps the input's. If it repeats anything, the result cannot be written."""
    x, sizes = as_tensor(input), as_sizes(shape)
    own = ((None,) * len(sizes) + dims_of(x))[x.ndim :]
    pairs = zip(own, sizes, strict=True)
    return _broadcast_view(x, tuple(a if a is not None and as_dim(b) == -1 else as_size(b) for a, b in pairs))


@operator("Expand")
def expand(input: Any, size: Any) -> Tensor:
    """Works like `broadcast_to`."""
    return broadcast_to(input, size)


@tensor_method("expand")
def _expand(input: Tensor, *sizes: Any, shape: Any = None) -> Tensor:
    """Repeats axes of size 1. A size of -1 keeps this tensor's."""
    return broadcast_to(input, one_sequence(sizes) if shape is None else shape)


@operator(method=True)
def expand_as(input: Tensor, other: Any = None, *, x: Any = None) -> Tensor:
    """Broadcasts to the shape of `other`, which is also called `x`."""
    return _broadcast_view(input, dims_of(x if other is None else other))


@operator("Tile", method=True)
def tile(input: Any, dims: Any) -> Tensor:
    """Repeats the whole tensor so many times along each axis."""
    x, repeats = read(input), as_shape(dims)
    pairs = list(zip((1,) * (x.rank - len(repeats)) + repeats, (1,) * (len(repeats) - x.rank) + x.shape, strict=True))
    spaced = p.reshape(x, shape=tuple(dim for _, size in pairs for dim in (1, size)))
    repeated = p.broadcast(spaced, shape=tuple(dim for pair in pairs for dim in pair))
    return wrap(p.reshape(repeated, shape=tuple(times * size for times, size in pairs)))


@tensor_method("repeat")
def _repeat(input: Tensor, *times: Any, repeats: Any = None) -> Tensor:
    """Repeats the whole tensor so many times along each axis."""
    return tile(input, one_sequence(times) if repeats is None else repeats)


@operator("ReverseV2", init=["axis"], aliases=["reverse"], method=True)
def flip(input: Any, axis: Any) -> Tensor:
    """Reverses the order of elements along the axes."""
    x = read(input)
    for each in as_axes(axis, x.rank) if as_sizes(axis) else ():
        x = p.flip(x, each)
    return wrap(x)


@operator(method=True)
def fliplr(input: Any) -> Tensor:
    """Reverses the second axis."""
    return flip(input, 1)


@operator(method=True)
def flipud(input: Any) -> Tensor:
    """Reverses the first axis."""
    return flip(input, 0)


@operator(method=True)
def rot90(input: Any, k: int = 1, dims: Any = (0, 1)) -> Tensor:
    """Turns the plane of two axes by `k` quarter turns, from the first axis toward the second."""
    if len(dims) != 2 or len(as_axes(dims, rank(input))) != 2:
        raise ValueError(f"a rotation needs two axes, not {dims}")
    flipped = flip(input, ((), dims[1:], dims, dims[:1])[k % 4])
    return swapaxes(flipped, *dims) if k % 2 else flipped


@operator(method=True)
def narrow(input: Any, axis: int, start: Any, length: Any) -> Tensor:
    """Returns `length` elements along `axis` from `start`, which must all be there."""
    x = as_tensor(input)
    along = as_axis(axis, x.ndim)
    first = start + x.shape[along] if isinstance(start, int) and start < 0 else start
    as_size(first)
    part = x[(slice(None),) * along + (slice(first, first + length),)]
    dims, wanted = dims_of(part), as_size(length)
    require_equal(dims[along], wanted, f"the slice does not fit axis {along} of shape ", dims_of(x))
    # Even from a start that is known only at run time, the result has the size that was asked for.
    return part if dims[along] == wanted else reshaped(part, (*dims[:along], wanted, *dims[along + 1 :]))


@operator("Slice", aliases=["tensor_slice"])
def slice_(input: Any, begin: Any, size: Any) -> Tensor:
    """Returns the block of this size that starts at `begin`. A size of -1 reaches the end of its axis."""
    x, starts, sizes = as_tensor(input), as_sizes(begin), as_sizes(size)
    if not len(starts) == len(sizes) == x.ndim:
        raise ValueError(f"a slice of a tensor of rank {x.ndim} needs that many starts and sizes")
    for axis, (start, length) in enumerate(zip(starts, sizes, strict=True)):
        x = narrow(x, axis, start, x.shape[axis] - start if as_dim(length) == -1 else length)
    return x


_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


@operator("StridedSlice", init=_MASKS)
def strided_slice(
    input: Any,
    begin: Any,
    end: Any,
    strides: Any,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Tensor:
    """Returns `input[begin[0]:end[0]:strides[0], ...]`. Bit `i` of a mask changes item `i` of that index."""
    items: list[Any] = []
    for place, (start, stop, step) in enumerate(zip(as_sizes(begin), as_sizes(end), as_sizes(strides), strict=True)):
        bit = 1 << place
        window = slice(None if begin_mask & bit else start, None if end_mask & bit else stop, index(step))
        items.append(
            ... if ellipsis_mask & bit else None if new_axis_mask & bit else start if shrink_axis_mask & bit else window
        )
    return as_tensor(input)[tuple(items)]


def identity(input: Any) -> Tensor:
    """Returns a copy, through which gradients pass."""
    return wrap(read(input))


@operator("Identity", aliases=["deepcopy"])
def identity_(input: Any) -> Any:
    """Returns a copy of a tensor, or of each in a structure such as a tuple of gradients. Gradients pass through it."""
    if not any(isinstance(each, Tensor) for each in leaves(input)):
        return identity(input)
    return map_tree(lambda x: identity(x) if isinstance(x, Tensor) else x, input)


tensor_method("copy", "clone")(identity)


@tensor_method("contiguous")
def _contiguous(input: Tensor) -> Tensor:
    """Returns a copy of a view that skips or reorders its source's elements, and any other tensor itself."""
    result = x = as_tensor(input)
    if x._traits.is_strided is not False:
        result = identity(x)
        if x._traits.is_strided is None:
            result._traits = Traits(is_detached=True)
    current.trace.note_contiguous(x, result)
    return result
