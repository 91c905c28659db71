"""This module checks and computes sizes. What cannot be proved about symbolic sizes becomes a check at run time."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, Shape, Value, current_builder, format_shape, product, substitute
from mscc.ir.dims import Polynomial, exact_quotient, terms_of
from mscc.ir.dtypes import int64
from mscc.ir.nodes import values_in
from mscc.tensors.tensor import Tensor, as_tensor, only_element, value_of
from mscc.tensors.trace import NeedsRunTime, current


def as_dim(number: Any) -> Dim:
    """Convert an integer to a Dim, whether it is known now or only at run time."""
    if isinstance(number, Polynomial):
        return number
    try:
        return operator.index(number)
    except NeedsRunTime:
        return p.as_dim(p.cast(only_element(value_of(number)), dtype=int64))


def as_size(number: Any) -> Dim:
    """Convert an integer to a Dim, and check that it is not negative."""
    dim = as_dim(number)
    if not is_nonnegative(dim):
        p.require(p.less_equal(p.dim_value(0), p.dim_value(dim)), ValueError, "a size cannot be negative, but is ", dim)
        current.trace.given_sizes.update(values_in(dim))
    return dim


def as_sizes(shape: Any) -> list[Any]:
    """Return the items of what was given as a shape: one integer, a sequence or a tensor."""
    return list(shape) if isinstance(shape, tuple | list) or getattr(shape, "ndim", 0) > 0 else [shape]


def as_shape(shape: Any) -> Shape:
    return tuple(map(as_size, as_sizes(shape)))


def _offset(dim: Dim) -> int:
    return sum(coefficient for monomial, coefficient in terms_of(dim) if not monomial)


def note_sizes(shape: Shape) -> None:
    """Note that a tensor here has this shape, so that none of these sizes can be negative."""
    for size in shape:
        if not is_nonnegative(size):
            current.trace.floors[size - _offset(size)] = -_offset(size), current_builder().block


def known_range(value: Any) -> tuple[Dim, Dim | None] | None:
    """Return the least and the greatest that an int64 scalar can be at this point of the program."""
    trace = current.trace
    if value in trace.range_scopes and trace.range_scopes[value] not in current_builder().blocks:
        del trace.ranges[value], trace.range_scopes[value]
    return trace.ranges.get(value)


def is_nonnegative(dim: Dim) -> bool:
    """Return whether that can be proved from the ranges of sizes and loop indices."""
    if isinstance(dim, int):
        return dim >= 0
    if current.trace.floors and (floor := current.trace.floors.get(dim - _offset(dim))):
        if floor[0] + _offset(dim) >= 0 and floor[1] in current_builder().blocks:
            return True
    ranges = current.trace.ranges
    latest = max(values_in(dim), key=lambda value: value.serial)
    cast = latest.made_by(p.cast)
    narrow = cast.operands[0] if cast and cast.operands[0].dtype.is_integer else latest
    if (op := narrow.made_by(p.remainder)) and (divisor := p.uniform_value(op.operands[1]) or 0) > 0:
        ranges.setdefault(latest, (0, divisor - 1))
    if (own := known_range(latest)) is None:
        return False
    slope = substitute(dim, lambda value: value.dim + 1 if value is latest else value.dim) - dim
    if latest in values_in(slope):
        return all(
            factor > 0 and all((known_range(v) or (None,))[0] == 0 for v in term) for term, factor in terms_of(dim)
        )
    least, greatest = own
    worst = least if is_nonnegative(slope) else greatest if is_nonnegative(-slope) else None
    return worst is not None and is_nonnegative(substitute(dim, lambda value: worst if value is latest else value.dim))


def larger(a: Dim, b: Dim) -> Dim:
    if is_nonnegative(a - b) or is_nonnegative(b - a):
        return a if is_nonnegative(a - b) else b
    value = p.maximum(p.dim_value(a), p.dim_value(b))
    current.trace.ranges.setdefault(value, (b, None))
    return p.as_dim(value)


def smaller(a: Dim, b: Dim) -> Dim:
    if is_nonnegative(a - b) or is_nonnegative(b - a):
        return b if is_nonnegative(a - b) else a
    return p.as_dim(p.minimum(p.dim_value(a), p.dim_value(b)))


def floor_quotient(a: Dim, b: Dim) -> Dim:
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    exact = exact_quotient(a, b)
    return exact if exact is not None else p.as_dim(p.floor_divide(p.dim_value(a), p.dim_value(b)))


def _shape_message(shape: Shape) -> list[str | Dim]:
    return ["[", *[part for dim in shape for part in (", ", dim)][1:], "]"]


def require_equal(a: Dim, b: Dim, *message: str | Shape) -> None:
    """Raise ValueError, now or at run time, unless the sizes are equal. Tuples in `message` are shapes."""
    if a == b:
        return
    if isinstance(a - b, int):
        raise ValueError("".join(part if isinstance(part, str) else format_shape(part) for part in message))
    parts = [piece for part in message for piece in ([part] if isinstance(part, str) else _shape_message(part))]
    p.require(p.equal(p.dim_value(a), p.dim_value(b)), ValueError, *parts)


def require_shape(name: str, tensor: Any, *sizes: Dim | None) -> None:
    """Raise ValueError, now or at run time, unless the tensor has these sizes, of which None stands for any."""
    shape = value_of(as_tensor(tensor)).shape
    require_equal(len(shape), len(sizes), f"{name} must have rank {len(sizes)}, but has shape ", shape)
    wanted = tuple(own if size is None else size for own, size in zip(shape, sizes, strict=True))
    for own, size in zip(shape, wanted, strict=True):
        require_equal(own, size, f"{name} must have shape ", wanted, ", not ", shape)


def broadcast_shapes(first: Shape, second: Shape) -> Shape:
    """Broadcast by NumPy's rule, except that a run-time size never counts as 1."""
    if first == second:
        return first
    rank = max(len(first), len(second))
    shape = []
    for a, b in zip((1,) * (rank - len(first)) + first, (1,) * (rank - len(second)) + second, strict=True):
        if a != 1 and b != 1:
            require_equal(a, b, "shapes ", first, " and ", second, " cannot be broadcast together")
        shape.append(b if a == 1 else a if b == 1 else min(a, b, key=_age))
    return tuple(shape)


def _age(dim: Dim) -> int:
    """Of two sizes that are equal, keeping the one with the older symbols lets later ones compare equal to it."""
    return max((value.serial for value in values_in(dim)), default=-1)


def broadcast_to(value: Value, shape: Shape) -> Value:
    if value.shape == shape:
        return value
    if value.rank > len(shape):
        raise ValueError(f"shape {format_shape(value.shape)} cannot be broadcast to {format_shape(shape)}")
    own = []
    for dim, wanted in zip(value.shape, shape[len(shape) - value.rank :], strict=True):
        if dim != 1:
            require_equal(dim, wanted, "shape ", value.shape, " cannot be broadcast to ", shape)
        own.append(1 if dim == 1 else wanted)
    return p.broadcast_to(p.reshape(value, shape=tuple(own)), shape)


def broadcast_all(values: Sequence[Value]) -> list[Value]:
    shape = values[0].shape
    for value in values[1:]:
        shape = broadcast_shapes(shape, value.shape)
    return [value if value.shape == shape else p.broadcast_to(_with_sizes_of(value, shape), shape) for value in values]


def _with_sizes_of(value: Value, shape: Shape) -> Value:
    own = tuple(
        1 if dim == 1 else wanted for dim, wanted in zip(value.shape, shape[len(shape) - value.rank :], strict=True)
    )
    return value if own == value.shape else p.reshape(value, shape=own)


def reshape(value: Value, sizes: Any) -> Value:
    """Reshape, and check the sizes. One of them may be -1."""
    given = [
        -1 if (dim := as_dim(size)) == -1 else as_size(dim if isinstance(dim, int) else size)
        for size in as_sizes(sizes)
    ]
    message = ("a tensor of shape ", value.shape, " cannot be reshaped to ", tuple(given))
    rest = product(dim for dim in given if dim != -1)
    if given.count(-1) > 1 or (-1 in given and rest == 0):
        require_equal(0, 1, *message)
    shape = tuple(floor_quotient(value.type.size, rest) if dim == -1 else dim for dim in given)
    require_equal(value.type.size, product(shape), *message)
    return p.reshape(value, shape=shape)


def as_axis(axis: Any, rank: int) -> int:
    """Return an axis counted from the front."""
    position = operator.index(axis)
    if not -max(rank, 1) <= position < max(rank, 1):
        raise ValueError(f"axis {position} is out of range for a tensor of rank {rank}")
    return position % max(rank, 1)


def as_axes(axes: Any, rank: int) -> tuple[int, ...]:
    """Return distinct axes in ascending order. None, or none at all, means every axis."""
    given = [] if axes is None else list(axes) if isinstance(axes, Tensor) and axes.ndim else as_sizes(axes)
    chosen = {as_axis(axis, rank) for axis in given}
    if len(chosen) < len(given):
        raise ValueError(f"the axes {axes} repeat")
    return tuple(axis for axis in range(rank) if axis in chosen or not given)


def may_be_equal(first: Shape, second: Shape) -> bool:
    """Return whether no two fixed sizes tell these shapes of one rank apart."""
    return not any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in zip(first, second, strict=True))
