"""An implementation takes NumPy's operands as tensors, and gives its tensors back as arrays, scalars or views."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeVar

import numpy as np

from mscc import ops
from mscc import primitives as p
from mscc.functional.subprograms import current_stage
from mscc.ir import Dim, DType, Value
from mscc.ir.dtypes import from_numpy
from mscc.staging.objects.patterns import Dynamic, Either, Fixed, Nested, Pattern
from mscc.staging.state.arrays import is_differentiating
from mscc.staging.values.lists import RunTimeList, has_rows
from mscc.tensors.mutation import assign
from mscc.tensors.ndarrays import (
    DTYPES,
    FUNCTIONS,
    METHODS,
    StagedArray,
    StagedScalar,
    UnsupportedArguments,
    as_array,
    is_numeric_array,
)
from mscc.tensors.promotion import operand_value
from mscc.tensors.tensor import Number, Tensor, holds_tensors, value_of, wrap
from mscc.tensors.views import Path, Whole, joined_paths, sources_of

F = TypeVar("F", bound=Callable[..., Any])


def unsupported() -> NoReturn:
    raise UnsupportedArguments("mscc cannot compile this call of NumPy")


def require_supported(condition: Any) -> None:
    if not condition:
        unsupported()


def allow_other_choice() -> None:
    """Call this before giving another result than NumPy's where several are right, as an eigenvector's signs are.

    Where NumPy itself can serve, which is outside a package and a gradient, the call is left to it.
    """
    require_supported(is_differentiating() or not current_stage().callbacks.are_allowed)


def to_dtype(dtype: Any) -> DType:
    """Return mscc's dtype for anything that NumPy takes for one."""
    require_supported(not isinstance(dtype, DType) and np.dtype(dtype) in DTYPES)
    return from_numpy(np.dtype(dtype))


def dtype_of(tensor: Tensor) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(tensor.dtype.numpy)
    require_supported(dtype in DTYPES)
    return dtype


def cast(tensor: Tensor, dtype: Any) -> Any:
    wanted = to_dtype(dtype)
    # NumPy warns, or raises, when it drops an imaginary part.
    require_supported(wanted.is_complex or wanted.is_bool or not tensor.dtype.is_complex)
    return wrap(operand_value(tensor, wanted))


def cast_same_kind(tensor: Tensor, dtype: Any) -> Any:
    if not np.can_cast(dtype_of(tensor), dtype, "same_kind"):
        raise TypeError(f"cannot cast {dtype_of(tensor)} to {np.dtype(dtype)} with casting rule 'same_kind'")
    return cast(tensor, dtype)


def operand(thing: Any, dtype: Any = None) -> Any:
    """Return a new tensor with the contents and the dtype of `np.array(thing, dtype)`."""
    if isinstance(thing, Number) and thing.python_type is int and dtype is not None and np.dtype(dtype).kind in "iu":
        _require_in_range(thing, np.dtype(dtype))
    if isinstance(thing, Tensor):
        return cast(thing, dtype_of(thing) if dtype is None else dtype)
    if has_rows(thing):
        rows = RunTimeList(current_stage(), thing).rows()
        return operand(_from_columns(rows.pattern, iter(rows.columns), rows.count), dtype)
    if holds_tensors(thing) or (isinstance(thing, list | tuple) and any(map(has_rows, thing))):
        items = [operand(item, dtype) for item in thing]
        # Unlike `result_type`, this promotes from left to right.
        found = functools.reduce(np.promote_types, map(dtype_of, items))
        return ops.stack([cast(item, found) for item in items])
    require_supported(
        type(thing) in (np.ndarray, bool, int, float, complex, range) or isinstance(thing, np.generic | list | tuple)
    )
    array = np.asarray(thing, dtype)
    require_supported(array.dtype in DTYPES)
    return wrap(current_stage().arrays.constant(array))


def _require_in_range(number: Number, dtype: np.dtype[Any]) -> None:
    """NumPy wraps its own integers around, but not Python's."""
    if dtype.kind == "u" or number._bits >= 8 * dtype.itemsize:
        limits, own = np.iinfo(dtype), wrap(value_of(number))
        fits = (own >= limits.min) & (own <= min(limits.max, np.iinfo(np.int64).max))
        p.require(value_of(fits), OverflowError, "Python integer ", value_of(own), f" out of bounds for {dtype}")


def _from_columns(pattern: Pattern, columns: Iterator[Value], count: Dim) -> Any:
    """Stack the items of a list that a run-time loop has filled."""
    if isinstance(pattern, Dynamic):
        return wrap(next(columns))
    if isinstance(pattern, Fixed):
        return wrap(p.repeat_leading(value_of(operand(pattern.thing)), count))
    if isinstance(pattern, Nested) and issubclass(pattern.kind, list | tuple):
        return ops.stack(promoted(*(_from_columns(item, columns, count) for item in pattern.items)), 1)
    if not isinstance(pattern, Either):
        unsupported()
    tags = wrap(next(columns))
    result, *others = promoted(*(_from_columns(option, columns, count) for option in pattern.options))
    for tag, other in enumerate(others, 1):
        require_supported(other._type == result._type)
        result = ops.where((tags == tag)[(..., *[None] * (result.ndim - 1))], other, result)
    return result


def is_weak(thing: Any) -> bool:
    """Return whether it is one of Python's numbers, which take on the dtype of the array beside them."""
    return isinstance(thing, Number) or type(thing) in (bool, int, float, complex)


def result_type(*things: Any) -> np.dtype[Any]:
    def example(thing: Any) -> Any:
        if is_weak(thing):
            return thing.python_type() if isinstance(thing, Number) else thing
        return dtype_of(thing if isinstance(thing, Tensor) else operand(thing))

    return np.result_type(*map(example, things))


def promoted(*things: Any) -> list[Any]:
    """Return the operands in their common dtype."""
    tensors = [thing if is_weak(thing) else operand(thing) for thing in things]
    dtype = result_type(*tensors)
    return [operand(tensor, dtype) for tensor in tensors]


def common(*things: Any) -> list[Any]:
    """Do what `promoted` does, for a function that first makes an array of each operand."""
    return promoted(*map(operand, things))


def inexact(thing: Any) -> Any:
    tensor = operand(thing)
    return tensor if tensor.dtype.is_inexact else cast(tensor, np.float64)


def to_array(tensor: Tensor) -> StagedArray:
    """Return an array, even at rank 0."""
    return as_array(value_of(tensor))


def to_numpy(result: Any) -> Any:
    """Return tensors as most of NumPy's functions do: as arrays, or at rank 0 as scalars."""
    if isinstance(result, tuple | list):
        items = [to_numpy(item) for item in result]
        return items if isinstance(result, list) else tuple.__new__(type(result), items)
    if not isinstance(result, Tensor) or isinstance(result, Number | StagedArray):
        return result
    return as_array(value_of(result), StagedArray if result.ndim else StagedScalar)


def giving_numpy(function: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(function)(lambda *args, **kwargs: to_numpy(function(*args, **kwargs)))


def compiles(names: str = "", *, methods: str = "", within: Any = np) -> Callable[[F], F]:
    """Register an implementation for these of NumPy's functions, and for these methods of its arrays."""

    def register(function: F) -> F:
        staged = giving_numpy(function)
        FUNCTIONS.update({getattr(within, name): staged for name in names.split() if name in dir(within)})
        METHODS.update(dict.fromkeys(methods.split(), staged))
        return function

    return register


def store(target: Any, result: Tensor) -> Any:
    """Write a result to `out`, and return that."""
    current_stage().arrays.require_writable(target)
    assign(target, cast_same_kind(result, dtype_of(target)))
    return target


def with_out(result: Tensor, out: Any) -> Any:
    return result if out is None else store(out, result)


def as_viewable(thing: Any) -> Tensor:
    """Return the staged array or tensor that has its memory. That of a constant array is a copy."""
    if isinstance(thing, Tensor) and not isinstance(thing, Number | StagedScalar):
        dtype_of(thing)
        return current_stage().own(thing)
    array, arrays = to_array(operand(thing)), current_stage().arrays
    if is_numeric_array(thing):
        arrays.note_copy(thing)
        arrays.detach(array, [thing])
    return array


def view_along(source: Tensor, path: Path, value: Value, *, is_contiguous: bool) -> StagedArray:
    view, base = as_array(value), source
    if isinstance(source, StagedArray) and source._base is not None:
        base, path = source._base, joined_paths(source._path, path)
    view._base, view._path, view._base_value = base, path, value_of(base)
    view._is_contiguous = is_contiguous and getattr(source, "_is_contiguous", True)
    return view


def snapshot_of(source: Tensor, tensor: Tensor) -> StagedArray:
    """Return an array for what is a view of `source` in NumPy, or may be, but cannot pass writes on."""
    base = source._base if isinstance(source, StagedArray) and source._base is not None else source
    return current_stage().arrays.detach(to_array(tensor), [base, *getattr(base, "_sources", ())])


def view(thing: Any, take: Callable[[Any], Any], *, keeps_order: bool = False) -> Any:
    """Return the view, or the list of views, that an operator takes. With `keeps_order`, it stays contiguous."""
    source = as_viewable(thing)
    whole = wrap(value_of(source))

    def linked(part: Tensor) -> StagedArray:
        path = (Whole(),) if part is whole else next((path for each, path in sources_of(part) if each is whole), None)
        if path is None:
            return snapshot_of(source, part)
        return view_along(source, path, value_of(part), is_contiguous=keeps_order)

    parts = take(whole)
    return linked(parts) if isinstance(parts, Tensor) else [linked(part) for part in parts]


def as_axis(axis: Any, rank: int) -> int:
    return int(np.lib.array_utils.normalize_axis_index(axis.__index__(), rank))


def as_axes(axis: Any, rank: int) -> tuple[int, ...]:
    given = range(rank) if axis is None else axis if isinstance(axis, tuple | list) else (axis,)
    return tuple(np.lib.array_utils.normalize_axis_tuple([each.__index__() for each in given], rank))
