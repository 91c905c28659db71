"""What flows through a pipeline. A column is an array or a dict, and each row owns its columns."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from mscc.ir.dtypes import Array
from mscc.tensors.tensor import Tensor


class Row(list[Any]):
    """Holds one value for each column."""

    # The file that it came from, for error messages.
    origin: str | None = None


# Each call starts the next pass over a dataset. An epoch has several passes under `repeat`.
Reader = Callable[[], Iterator[Row]]


def make_row(columns: Any, origin: str | None) -> Row:
    row = Row(columns)
    if origin is not None:
        row.origin = origin
    return row


def detached(value: Any) -> Any:
    """Copies the arrays in what the user's code gave, since that code may write to them again."""
    if isinstance(value, np.ndarray):
        return np.array(value, order="C")
    if isinstance(value, Tensor):
        return value.asnumpy().copy()
    if isinstance(value, dict):
        return {key: detached(each) for key, each in value.items()}
    return type(value)(map(detached, value)) if type(value) in (list, tuple) else value


def as_column(value: Any) -> Any:
    """Returns a dict as it is, and anything else as an array, which may share its memory."""
    if isinstance(value, dict):
        return value
    array = np.asarray(value)
    if array.dtype.kind == "O":
        if not (array.size and all(isinstance(each, str) for each in array.flat)):
            raise TypeError(
                f"a column is a dict or an array of numbers or strings, and this {type(value).__name__} is not"
            )
        return array.astype(str)
    return array


def new_column(value: Any) -> Any:
    return as_column(detached(value))


def is_pil(value: Any) -> bool:
    # Another thread may be halfway through importing the module, but then no PIL image exists yet.
    return isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def as_operand(value: Any) -> Any:
    """Returns what the user's code gave as the library's transforms take it."""
    return value if is_pil(value) else as_column(value)


def writable(value: Any) -> Any:
    """Returns an array as OpenCV and code that works in place need it."""
    is_fit = not isinstance(value, np.ndarray) or (value.flags.c_contiguous and value.flags.writeable)
    return value if is_fit else np.array(value, order="C")


def is_text(array: Array) -> bool:
    return array.dtype.kind in "SU"


def stack(name: str, values: Sequence[Any], origins: Sequence[str | None] = ()) -> Any:
    """Returns a batch of one column's values."""
    first = values[0]
    if isinstance(first, dict):
        if not all(isinstance(each, dict) and each.keys() == first.keys() for each in values):
            raise RuntimeError(f"cannot batch the column {name!r}, whose dicts do not all have the keys {list(first)}")
        return {key: _stack_entries(f"{name}.{key}", [each[key] for each in values]) for key in first}
    shape, dtype = first.shape, first.dtype
    for at, each in enumerate(values):
        if each.shape != shape or (each.dtype != dtype and not (is_text(first) and each.dtype.kind == dtype.kind)):
            where = [f" (from {origins[row]})" if origins and origins[row] else "" for row in (0, at)]
            advice = "cast them to one dtype" if each.shape == shape else "resize them, or use `padded_batch`"
            raise RuntimeError(
                f"cannot batch the column {name!r}: one row has {dtype}{list(shape)}{where[0]} and another "
                f"{each.dtype}{list(each.shape)}{where[1]}; {advice}"
            )
    return np.array(values)


def _stack_entries(name: str, values: list[Any]) -> Any:
    try:
        return stack(name, values) if isinstance(values[0], dict) else as_column(values)
    except (TypeError, ValueError) as error:
        raise RuntimeError(f"cannot batch the entry {name!r}: {error}") from None


def padded(array: Array, shape: Sequence[int], value: Any) -> Array:
    """Returns the array cut or filled at the end of each axis. Without a value, it adds zeros or empty strings."""
    if len(shape) != array.ndim:
        raise RuntimeError(f"cannot pad an array of shape {list(array.shape)} to {list(shape)}, which has another rank")
    filler = np.zeros((), array.dtype) if value is None else np.asarray(value)
    if is_text(filler) != is_text(array):
        raise RuntimeError(f"cannot pad an array of {array.dtype} with {value!r}")
    result = np.full(shape, filler, np.result_type(array, filler) if is_text(array) else array.dtype)
    kept = tuple(slice(min(old, new)) for old, new in zip(array.shape, shape, strict=True))
    result[kept] = array[kept]
    return result
