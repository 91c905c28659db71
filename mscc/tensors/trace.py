"""The current trace decides whether a tensor operation runs eagerly, runs on a tape, or is staged for the compiler.

The library is written once, in `value_of`, primitives and `wrap`, and the current trace gives those their meaning.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from mscc.ir import Block, Builder, Dim, DType, TensorType, Value, building
from mscc.ir.dtypes import Array
from mscc.tensors.call_scopes import CallScope

if TYPE_CHECKING:
    from mscc.tensors.eager_checks import OpenOperation
    from mscc.tensors.layer_paths import LayerCall
    from mscc.tensors.tensor import Tensor


class InFormat:
    """This shows a value in a format, and says which, so that a program without Python can do the same."""

    def __init__(self, specification: str) -> None:
        self.specification = specification

    def __call__(self, value: Any) -> str:
        return format(value, self.specification)


class NeedsRunTime(TypeError):
    """Python asked for the contents of a tensor that has none until the compiled program runs."""


class Trace:
    """This trace runs operations eagerly. The tape and the stager override what they do otherwise."""

    is_staging = False
    is_taping = False
    # Whether it stages an entry of a package.
    is_for_package = False

    def __init__(self) -> None:
        # The least and the greatest that an int64 scalar can be, where that is known.
        self.ranges: dict[Value, tuple[Dim, Dim | None]] = {}
        # The block within which such a range holds, if it does not hold everywhere.
        self.range_scopes: dict[Value, Block] = {}
        # For a sum of symbols, the least that it can be within a block, since a tensor there has such a size.
        self.floors: dict[Dim, tuple[int, Block]] = {}
        # The sizes that came from the contents of a tensor.
        self.given_sizes: set[Value] = set()
        # By their ids, the tensors whose own value a gradient must pass through, even if they are views.
        self.variables: dict[int, Tensor] = {}
        # The conditions under which run-time numbers can hold what Python's would.
        self.limit_checks: set[Value] = set()
        # The hooks that were registered, under this trace, on the tensor that has each value.
        self.hooks: dict[Value, tuple[Callable[..., Any], ...]] = {}

    def read(self, tensor: Tensor) -> Value:
        # A view, so that `attach` can tell a fresh result from an operand that was passed through.
        data = tensor._concrete()
        return Value(TensorType.of(data), data=data.view())

    def snapshot(self, tensor: Tensor) -> Value:
        """Read the tensor such that later writes to it leave the value alone."""
        value = self.read(tensor)
        return Value(value.type, data=tensor._concrete().copy()) if self is EAGER else value

    def is_parameter(self, tensor: Tensor) -> bool:
        """Return whether the tensor is a Parameter, or stands for one."""
        return tensor._is_parameter

    def is_visible(self, value: Value) -> bool:
        """Return whether an operation here may use the value."""
        return True

    def attach(self, tensor: Tensor, value: Value) -> None:
        """Make a new tensor stand for `value`."""
        data = value.data
        assert data is not None
        tensor._data = data if data.flags.owndata and data.flags.c_contiguous else np.array(data, order="C")
        value.data = tensor._data.view()

    def adopt(self, tensor: Tensor) -> None:
        """Note a tensor that was just made from data."""

    def write(self, tensor: Tensor, value: Value) -> None:
        """Change a tensor's contents in place; `value` has its type."""
        assert value.data is not None
        for operation in current.operations:
            is_checked = operation is current.operations[-1] and not current.allows_nonfinite
            operation.before_write(tensor, value, is_checked=is_checked)
        if tensor._is_parameter:
            current.scope.before_write(tensor, lambda: self.snapshot(tensor))
        np.copyto(tensor._concrete(), value.data)
        tensor._changed()

    def note_write(self, tensor: Tensor, put: Callable[[Value, Value], Value], new: Value) -> None:
        """Note that the tensor's contents have become `put(contents, new)`."""

    def latest(self, tensor: Tensor) -> Value:
        """Read the tensor. A view whose source this trace cannot reach gets the source's later writes too."""
        return self.read(tensor)

    def note_variable(self, tensor: Tensor) -> None:
        if self is not EAGER:
            self.variables[id(tensor)] = tensor

    def rename(self, tensor: Tensor, value: Value) -> None:
        """Make the tensor stand for another value with the same contents. It is no write."""

    def aliases(self, tensor: Tensor) -> list[tuple[Tensor, Value]]:
        """Return the other tensors that this one may be at run time, each with the condition for that."""
        return []

    def note_contiguous(self, tensor: Tensor, result: Tensor) -> None:
        """Note that the tensor's traits decided whether `result` is that tensor or a copy."""

    def can_reach(self, tensor: Tensor) -> bool:
        """Return whether the tensor can still be read and written here."""
        return tensor._data is not None

    def contents(self, tensor: Tensor) -> Array:
        return tensor._concrete()

    def share_memory(self, tensor: Tensor, array: Array) -> None:
        """Note that the array would share the tensor's memory, if the tensor had any."""

    def show(self, tensor: Tensor, render: Callable[[Any], str]) -> str | None:
        """Return what stands in a string for a tensor whose contents are not known yet."""
        return None

    def note_numpy_call(self, function: Any, arguments: Any, result: Any) -> None:
        """Note that one of NumPy's functions was applied to tensors."""

    def note_conversion(self, cause: str, tensor: Tensor) -> None:
        """Note that the tensor became a float, though the user's code did not ask for one."""

    def before_change(self, holder: Any, name: str) -> None:
        """Note that the library is about to give an attribute another value."""

    def rely_on(self, holder: Any, *names: str) -> None:
        """Note that what the library does next depends on these attributes."""

    def label(self, thing: Any) -> str:
        """Return what the program calls an object."""
        return type(thing).__name__

    def call(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return function(*args, **kwargs)


EAGER = Trace()


class _Current(threading.local):
    trace = EAGER
    # The dtype in which operators compute with Parameters here, if `to_float` has chosen one.
    weight_dtype: DType | None = None
    # Whether `check_finite` is suspended here.
    allows_nonfinite = False

    def __init__(self) -> None:
        self.scope = CallScope(EAGER, None)
        # The open calls of Cells while scopes are recorded, and the eager operations that `check_finite` watches.
        self.layers: list[LayerCall] = []
        self.operations: list[OpenOperation] = []


current = _Current()


@contextmanager
def in_scope(scope: CallScope) -> Iterator[CallScope]:
    outer, current.scope = current.scope, scope
    try:
        yield scope
    finally:
        current.scope = outer
        scope.finished.clear()


@contextmanager
def tracing(trace: Trace, builder: Builder) -> Iterator[None]:
    outer, current.trace = current.trace, trace
    try:
        with building(builder), in_scope(CallScope(trace, current.scope)):
            yield
    finally:
        current.trace = outer


@contextmanager
def casting_weights(dtype: DType | None) -> Iterator[None]:
    outer, current.weight_dtype = current.weight_dtype, dtype
    try:
        yield
    finally:
        current.weight_dtype = outer


@contextmanager
def allowing_nonfinite() -> Iterator[None]:
    outer, current.allows_nonfinite = current.allows_nonfinite, True
    try:
        yield
    finally:
        current.allows_nonfinite = outer


def eagerly() -> Any:
    """Return a context in which operations run at once, whatever trace surrounds it."""
    return tracing(EAGER, Builder(None, evaluates=True))


def invoke(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call what may be the user's code. The library must use this, so that its `if` and `while` can be staged."""
    return current.trace.call(function, args, kwargs)


class _Epoch:
    """This counts changes to watched objects. While it stands still, compiled code need not look at any of them."""

    def __init__(self) -> None:
        self.count = 0
        # Counts writes to Parameters of which compiled code keeps a packed copy.
        self.writes = 0
        # Counts the times that the host has taken back a weight from the GPU, or another library has taken one.
        self.host_syncs = 0
        # Counts the compiled calls that have stored to Python objects.
        self.stores = 0


epoch = _Epoch()


class Watched:
    """This is an object whose attributes compiled code may rely on at no cost for each call."""

    def __setattr__(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)
        epoch.count += 1

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        epoch.count += 1
