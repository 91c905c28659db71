"""This module decides which of NumPy's arrays are staged, and keeps their aliasing exact.

An array that the function makes from constants is a real one, so that Python can use its contents. If it is later
written with run-time values or under a run-time condition, staging starts again, and the call that made it gives a
StagedArray. Every alias and view of it then comes from that.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from mscc import primitives as p
from mscc.ir import TensorType, Value
from mscc.ir.dtypes import Array
from mscc.staging.errors import Refusal, Restart
from mscc.staging.state.hints import NumpyMode
from mscc.tensors.mutation import update
from mscc.tensors.ndarrays import StagedArray, as_array, is_numeric_array
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import NeedsRunTime, current
from mscc.tensors.views import put_along, read_along

if TYPE_CHECKING:
    from mscc.staging.state.stage import Stage

# NumPy 1 promotes scalars by their values, which compiled code cannot know.
_HAS_WEAK_SCALARS = int(np.__version__.partition(".")[0]) >= 2
ONLY_A_COPY = (
    "this array may be a view of another, but compiled code holds only a copy of it, and one of the two is written; "
    "take the view where it is used, or take a `.copy()`"
)


def _root(array: Array) -> Array:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def is_differentiating() -> bool:
    return any(scope.differentiated is not None for scope in current.scope.outward())


def type_key(tensor: Tensor) -> Hashable:
    """Name a source that a branch or a loop made. Afterwards it may be any of their results that has this type."""
    return tensor.dtype, tensor.ndim


class Arrays:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self.are_staged = _HAS_WEAK_SCALARS and stage.hints.numpy_mode is not NumpyMode.IN_PYTHON
        # Whether a later mode could stage anything otherwise.
        self.were_used = False
        # The input that stands for each ndarray among the arguments, with its position among those.
        self.arguments: dict[Value, int] = {}
        # By the id of the array that owns the memory: that array, and the call that made it.
        self._sites: dict[int, tuple[Array, Hashable]] = {}
        self._copied: dict[int, Array] = {}
        self._constants: dict[Hashable, Value] = {}
        self._clock = 0
        # By the id or the type key of each tensor, the time of its latest write.
        self._written_at: dict[Hashable, int] = {}
        # By id, the arrays that lack a write which one of their copies got. Nothing may read them any more.
        self._outdated: dict[int, Tensor] = {}

    # Constant arrays.

    def constant(self, array: Array) -> Value:
        """Return its present contents. A large array is stored once, however often it is used."""
        data = np.array(array, order="C")
        key = data.dtype, data.shape, data.tobytes()
        if data.size > 1 and key[2] == key[2][: data.itemsize] * data.size:
            return p.broadcast_to(p.literal(np.array(data.flat[0])), TensorType.of(data).shape)
        if key not in self._constants or not self._stage.is_visible(self._constants[key]):
            self._constants[key] = self._stage.read(Tensor(data))
        return self._constants[key]

    def made(self, array: Array, function: Any) -> Any:
        """Return what staged code holds for an array that a call has just given at compile time."""
        stage, root = self._stage, _root(array)
        owner = stage.owner_of_memory(array)
        if id(root) in self._sites or not stage.is_local(owner):
            return array
        if owner in stage.shared_arrays or owner is not array or not array.flags.writeable:
            return array
        # Unrolled loops may leave it a constant.
        site = stage.hints.prefers_unrolling, stage.site(function)
        if site in stage.hints.staged_arrays:
            self.were_used = True
            return as_array(self.constant(array))
        self._sites[id(root)] = root, site
        return array

    def restage(self, array: Array) -> None:
        """Start again with this array staged, if the function made it."""
        _, site = self._sites.get(id(_root(array)), (None, None))
        if self.are_staged and site is not None and is_numeric_array(_root(array)):
            if site not in self._stage.hints.staged_arrays:
                self._stage.hints.staged_arrays.add(site)
                raise Restart

    def is_watched(self, thing: Any) -> bool:
        """Return whether a write to it at compile time could call for staging it."""
        if not (self.are_staged and isinstance(thing, np.ndarray)):
            return False
        return id(_root(thing)) in self._copied or self._stage.allocation_region(thing) is not self._stage.region

    def note_change(self, array: Array) -> None:
        """Note that a constant array has been written at compile time."""
        if self.is_watched(array):
            self.restage(array)
        if id(_root(array)) in self._copied:
            raise Refusal(ONLY_A_COPY)

    def note_copy(self, array: Array) -> None:
        """Note that a staged array stands where NumPy would share this one's memory."""
        self.were_used = True
        self._copied[id(_root(array))] = _root(array)

    def prefer_constant_arguments(self, values: Iterable[Value]) -> None:
        """Start again with arguments as constants, if Python needs values that depend on nothing else."""
        if not self.arguments or is_differentiating():
            return
        pending, seen, needed = list(values), set[Value](), list[Value]()
        while pending:
            if (value := pending.pop()) in seen or value.data is not None:
                continue
            seen.add(value)
            if value in self.arguments:
                needed.append(value)
            elif value.op is None or p.calls_back(value.op):
                return
            else:
                pending += value.op.uses()
        # Sizes and axes are integers, and making those constant may be enough.
        chosen = [value for value in needed if not value.dtype.is_inexact]
        if not chosen and not (self._stage.hints.keeps_floats_as_inputs and self._stage.callbacks.are_allowed):
            chosen = needed
        if chosen:
            self._stage.hints.constant_arguments.update(self.arguments[value] for value in chosen)
            raise Restart

    # Staged arrays.

    def detach(self, array: StagedArray, sources: Iterable[Any]) -> StagedArray:
        """Mark it as a copy, where NumPy may share memory with the sources."""
        array._sources, array._copied_at = tuple(sources), self._clock
        return array

    def is_stale(self, array: StagedArray) -> bool:
        if isinstance(array._base, StagedArray):
            return self.is_stale(array._base)
        if id(array) in self._outdated:
            return True
        keys = (id(each) if isinstance(each, Tensor | np.ndarray) else each for each in array._sources)
        return any(self._written_at.get(key, 0) > array._copied_at for key in keys)

    def read(self, array: StagedArray) -> Value:
        if self.is_stale(array):
            raise Refusal(ONLY_A_COPY)
        if array._base is not None and (whole := self._stage.read(array._base)) is not array._base_value:
            return read_along(array._path, whole)
        assert array._value is not None
        return array._value

    def write_through(self, view: StagedArray, value: Value) -> None:
        assert view._base is not None
        update(view._base, functools.partial(put_along, view._path, lambda old, new: new), value)

    def note_write(self, tensor: Tensor) -> None:
        """Call this before a tensor is written."""
        self._clock += 1
        self._written_at[id(tensor)] = self._clock
        if not isinstance(tensor, StagedArray):
            return
        if tensor._is_joined:
            self._written_at[type_key(tensor)] = self._clock
        for source in tensor._sources:
            if isinstance(source, np.ndarray):
                self.restage(source)
            if not (tensor._is_joined and self._can_outdate(source)):
                raise Refusal(ONLY_A_COPY)
            self._outdated[id(source)], self._written_at[id(source)] = source, self._clock
        tensor._copied_at = self._clock

    def _can_outdate(self, source: Any) -> bool:
        """Return whether whatever could see its contents from now on would have to read it, at a later line."""
        stage = self._stage
        if not isinstance(source, StagedArray) or source._is_joined or stage.aliases(source):
            return False
        is_argument = any(capture.proxy is source for capture in stage.inputs.arguments.values())
        return not is_argument and stage.allocation_region(source) is stage.region

    def require_writable(self, target: Any) -> None:
        """Call this before a run-time value is written to it."""
        if isinstance(target, np.ndarray):
            self.restage(target)
        if type(target) is not StagedArray:
            raise NeedsRunTime("only an array that the function made or was passed can be given a run-time value")
