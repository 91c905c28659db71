"""These classes stand for NumPy's arrays and scalars in a compiled function, where they are known only at run time.

To mscc's own library they are tensors, as an ndarray would become. Their NumPy meaning is in the tables below, which
`mscc.ndarray` fills and the interpreter consults.
"""

from __future__ import annotations

import functools
import importlib
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mscc.ir import Value
from mscc.ir.dtypes import ALL, Array, bfloat16
from mscc.tensors.tensor import Number, Tensor, as_number, value_of, wrap
from mscc.tensors.trace import NeedsRunTime, current, eagerly
from mscc.tensors.views import Path

# Each implementation takes the arguments of its function, and raises NeedsRunTime for those that it cannot compile.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}
# These are keyed by name, and take the array or the ufunc first.
METHODS: dict[str, Callable[..., Any]] = {}
PROPERTIES: dict[str, Callable[[Any], Any]] = {}
UFUNC_METHODS: dict[str, Callable[..., Any]] = {}
# Only these implementations are given complex numbers, or asked for them.
TAKE_COMPLEX: set[Callable[..., Any]] = set()

DTYPES = frozenset(np.dtype(each.numpy) for each in ALL if each is not bfloat16)


class UnsupportedArguments(NeedsRunTime):
    """The function compiles, but not with these arguments, even if all their sizes were fixed."""


@functools.cache
def load_tables() -> None:
    with eagerly():
        importlib.import_module("mscc.ndarray")


class StagedArray(Tensor):
    """This is an ndarray. A view of one has no contents of its own: it reads and writes its base, as in NumPy."""

    _is_array = True
    _base: Tensor | None = None
    _path: Path = ()
    # What the base held when the view was taken.
    _base_value: Value | None = None
    _is_contiguous = True
    # Whether it stands for `array.flat`, whose items are copies.
    _is_flat = False
    # In NumPy it may share memory with these, but here it is a copy. So after a write to either side, the other
    # must not be read.
    _sources: tuple[Any, ...] = ()
    # How many writes had been staged when it became that copy.
    _copied_at = 0
    # Whether a run-time branch or loop gave it.
    _is_joined = False

    def __iter__(self) -> Iterator[Any]:
        load_tables()
        return (FUNCTIONS[operator.getitem](self, position) for position in range(len(self)))

    def __copy__(self) -> StagedArray:
        return as_array(value_of(self), type(self))


class StagedScalar(StagedArray):
    """This is one of NumPy's scalars, such as `np.float64`."""

    def __hash__(self) -> int:
        raise NeedsRunTime("Python needs this scalar as a key, but only the compiled program will compute it")


def as_array(value: Value, kind: type[StagedArray] = StagedArray) -> StagedArray:
    array = kind.__new__(kind)
    current.trace.attach(array, value)
    return array


def is_numeric_array(thing: Any) -> bool:
    """Return whether it is a real ndarray that a StagedArray could stand for."""
    return type(thing) is np.ndarray and thing.dtype in DTYPES


def is_numeric_scalar(thing: Any) -> bool:
    return isinstance(thing, np.generic) and thing.dtype in DTYPES


def is_plain_tensor(thing: Any) -> bool:
    """Return whether Python would hold a Tensor here too."""
    return isinstance(thing, Tensor) and not isinstance(thing, Number | StagedArray)


def beside_tensor(thing: Any) -> Any:
    """Return what a tensor's operator makes of an operand. One of NumPy's scalars takes on the tensor's dtype."""
    if isinstance(thing, StagedScalar):
        return as_number(value_of(thing), keeps_gradient=True)
    return wrap(value_of(thing)) if isinstance(thing, StagedArray) else thing


def tensor_over(array: Array) -> Tensor:
    """Return a tensor for one call's use, in the array's own memory, whatever its strides."""
    tensor = Tensor.__new__(Tensor)
    tensor._data = array
    return tensor


def call_method(array: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Call a method by name. A staged array's bound methods are made of this, so that a callback can take them."""
    return getattr(array, name)(*args, **kwargs)
