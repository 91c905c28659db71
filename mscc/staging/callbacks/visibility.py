"""This module shows a callback the outside objects as they would be at its point of the call, and notices what it
changes.

Compiled code makes its stores only when it returns. So for the time of a callback, those that the callback could see
are made early, and then undone.
"""

from __future__ import annotations

import gc
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from mscc.ir.dtypes import Array
from mscc.staging.objects.purity import is_value
from mscc.staging.objects.slots import CallSlot, Slot, TensorSlot
from mscc.staging.objects.source import codes_in, is_compiled, is_user_function, is_user_module
from mscc.staging.state.guards import CACHE_ATTRIBUTE, Guard
from mscc.staging.state.stage import Stage
from mscc.staging.values.marshalling import keeping_parameters, marshal, unmarshal
from mscc.tensors.parameter import Parameter
from mscc.tensors.tensor import Number, Tensor

# The search is breadth first, so what it leaves out lies deep inside something as large as a data set.
_MAX_REACHED = 200_000


def _referents(thing: Any) -> Iterable[Any]:
    if isinstance(thing, FunctionType):
        if not is_user_function(thing):
            return thing.__closure__ or ()
        named = (thing.__globals__.get(name) for code in codes_in(thing.__code__) for name in code.co_names)
        return (thing.__globals__, *named, thing.__closure__, thing.__defaults__, thing.__kwdefaults__)
    if isinstance(thing, ModuleType):
        is_users = is_user_module(getattr(thing, "__file__", None) or "<frozen", vars(thing))
        return (vars(thing), *vars(thing).values()) if is_users else ()
    if isinstance(thing, type):
        methods = [member for member in vars(thing).values() if isinstance(member, FunctionType)]
        return (*vars(thing).values(), *thing.__bases__) if all(map(is_user_function, methods)) else ()
    if isinstance(thing, dict) and ("__builtins__" in dict.keys(thing) or CACHE_ATTRIBUTE in dict.keys(thing)):
        is_globals = "__builtins__" in dict.keys(thing)
        return () if is_globals else [item for key, item in dict.items(thing) if key != CACHE_ATTRIBUTE]
    if is_compiled(thing):
        return (thing.python_function,)
    return () if isinstance(thing, Tensor | np.ndarray) else gc.get_referents(thing)


def reachable(roots: Iterable[Any]) -> dict[int, Any]:
    """Return the objects that Python code could get at from these, by id."""
    found: dict[int, Any] = {}
    pending = deque(roots)
    while pending and len(found) < _MAX_REACHED:
        thing = pending.popleft()
        if id(thing) not in found and not is_value(thing):
            found[id(thing)] = thing
            pending += _referents(thing)
    return found


def _is_small(thing: Any) -> bool:
    return isinstance(thing, Number) or is_value(thing) or (isinstance(thing, Tensor) and not thing.ndim)


def has_changed(old: Array, new: Array) -> bool:
    return old.shape != new.shape or old.dtype != new.dtype or old.tobytes() != new.tobytes()


class OutsideView:
    """This is what one callback can reach from `roots`. With `draws`, that includes the random state."""

    def __init__(self, stage: Stage, roots: Sequence[Any], *, has_effects: bool, draws: bool) -> None:
        self._stage, self._draws = stage, draws
        reached = reachable(roots)
        self._holders = set(reached)
        self._tensors = {key: thing for key, thing in reached.items() if isinstance(thing, Tensor)}
        stored = dict.fromkeys(slot for region in stage.regions for slot in region.changes)
        outside = [slot for slot in stored if not isinstance(slot, TensorSlot) and not stage.is_local(slot.holder)]
        # A library may reach an object through globals of its own, as `logging` reaches a handler.
        self._slots = [slot for slot in outside if id(slot.holder) in reached or (draws and _is_small(slot.get()))]
        self._pattern, self.operands = marshal(stage, tuple(keeping_parameters(stage, x.get()) for x in self._slots))
        # For each tensor that the call has written by now, its position among the operands.
        self._written: dict[int, int] = {}
        for key, capture in stage.inputs.captures.items():
            if self._sees(key) and stage.read(capture.proxy) is not capture.param:
                stage.guards.pinned.add(key)
                self._written[key] = len(self.operands)
                self.operands.append(stage.read(capture.proxy))
        self._time = stage.guards.tick() if has_effects else None
        self._repeats = stage.repeats

    def _sees(self, key: int) -> bool:
        return key in self._tensors or (self._draws and self._stage.inputs.captures[key].tensor._is_random_state)

    def weights(self) -> list[Parameter]:
        """Return the Parameters that the callback's result may depend on."""
        return [each for each in self._tensors.values() if isinstance(each, Parameter) and each.dtype.is_inexact]

    @contextmanager
    def shown(self, arrays: Sequence[Array], written: dict[Hashable, Array], stored: list[Slot]) -> Iterator[None]:
        """Note in `written` the tensors that change meanwhile, by id, and in `stored` the other places."""
        with ExitStack() as undo:
            for slot, value in zip(self._slots, unmarshal(self._pattern, arrays), strict=True):
                undo.callback(slot.set, slot.get())
                slot.set(value)
            shown = [(slot, slot.get()) for slot in self._slots]
            # Compiled code may be reading the tensor's own memory, so the callback gets other memory.
            swapped = []
            for key in filter(self._sees, self._stage.inputs.captures):
                tensor = self._stage.inputs.captures[key].tensor
                present = arrays[self._written[key]] if key in self._written else tensor._concrete()
                undo.callback(vars(tensor).__setitem__, "_data", tensor._concrete())
                vars(tensor)["_data"] = present.copy()
                tensor._changed()
                undo.callback(tensor._changed)
                swapped.append((key, tensor, present))
            yield
            written.update((key, x._concrete()) for key, x, old in swapped if has_changed(old, x._concrete()))
            stored += (slot for slot, old in shown if not slot.is_unchanged(old, slot.get()))

    def broken_guards(self) -> list[Guard]:
        """Return the guards that no longer hold, though the program relies on them after the callback."""
        guards, time = self._stage.guards, self._time
        return [
            guard
            for guard in (() if time is None else guards.all.values())
            if (self._repeats or guard.last_read >= time)  # type: ignore[operator]
            and (id(guard.slot.holder) in self._holders or _is_setting(guard))
            and not guards.holds(guard)
        ]

    def was_read_before(self, guard: Guard) -> bool:
        return self._repeats or self._time is None or guard.first_read < self._time


def _is_setting(guard: Guard) -> bool:
    """Return whether it guards a setting, which any library could change without being given it."""
    return isinstance(guard.slot, CallSlot) or (
        isinstance(guard.slot.holder, ModuleType) and not callable(guard.expected)
    )
