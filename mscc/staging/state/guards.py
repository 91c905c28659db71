"""A guard records what staging read from outside the function. Compiled code is reused only while all still hold."""

from __future__ import annotations

import decimal
import functools
import itertools
import operator
import threading
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from types import (
    BuiltinMethodType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from mscc.ir.dtypes import Array
from mscc.ir.tree import is_sparse
from mscc.staging.objects.purity import is_effectful, is_foreign, is_machinery, is_value
from mscc.staging.objects.slots import CONTAINERS, AttributeSlot, CallSlot, ContentsSlot, Slot, held_by, viewed_by
from mscc.staging.objects.source import is_mscc, is_python_class
from mscc.staging.objects.stand_ins import UNBOUND, StandIn, same_constant
from mscc.tensors.frozen import FrozenTensor
from mscc.tensors.gpu_storage import is_gpu_resident
from mscc.tensors.parameter import Parameter
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import Watched


@dataclass
class Guard:
    slot: Slot
    expected: Any
    # How the user would write it.
    label: str
    # It can change only together with the epoch.
    is_watched: bool
    # How many callbacks with unknown effects had been staged when it was first read, and when it was last read.
    first_read: int = 0
    last_read: int = 0


class Guards:
    def __init__(self, is_local: Callable[[Any], bool], was_stored: Callable[[Slot], bool]) -> None:
        self.all: dict[Slot, Guard] = {}
        # Each outside object that was met, with its label. Holding it keeps its id from being used again.
        self.known: dict[int, tuple[Any, str]] = {}
        # Tensors that were reached in a way that no guard follows, so that no other can take their place.
        self.pinned: set[int] = set()
        # Whether the latest check found an equal object in the place of an expected one.
        self.were_refreshed = False
        self._is_local = is_local
        self._was_stored = was_stored
        self._explored: set[tuple[int, bool]] = set()
        self.clock = 0
        # The outside arrays that are views, by the id of their base, which is the base of their own views too.
        self.views: dict[int, dict[int, Array]] = {}
        # The `__dict__` of each watched object, and a copy of each from the latest check. A store that goes round
        # `__setattr__` shows only here.
        self.namespaces: dict[int, dict[str, Any]] = {}
        self.namespace_copies: list[dict[str, Any]] = []

    def tick(self) -> int:
        """Note a callback, which may change what is read from here on."""
        self._explored.clear()
        self.clock += 1
        return self.clock

    def label(self, thing: Any) -> str:
        return self.known[id(thing)][1] if id(thing) in self.known else type(thing).__name__

    def track(self, thing: Any, label: str, *, pin: bool = False) -> None:
        if pin:
            self.pinned.add(id(thing))
        if not self._is_local(thing):
            self.known.setdefault(id(thing), (thing, label))
        if isinstance(thing, tuple):
            for position, item in enumerate(thing):
                self.track(item, f"{label}[{position}]", pin=pin)
        elif is_sparse(thing):
            for name, tensor in zip(thing._TENSORS, thing._parts, strict=False):
                self.track(tensor, f"{label}.{name}", pin=pin)

    def add(self, slot: Slot, label: str, *, is_watched: bool = False) -> None:
        if slot.is_inherited():
            definer = _defining_class(slot.holder, slot.key)
            if definer is not None and self._was_stored(AttributeSlot(definer, slot.key)):
                slot = InheritsSlot(slot.holder, slot.key, definer)  # The value is the function's own.
        if known := self.all.get(slot):
            known.last_read, known.is_watched = self.clock, known.is_watched and is_watched
        if known or self._was_stored(slot):
            return
        value = slot.get()
        self.all[slot] = Guard(slot, value, label, is_watched, self.clock, self.clock)
        if is_watched and isinstance(slot.holder, Watched):
            self.namespaces[id(slot.holder)] = vars(slot.holder)
        if not isinstance(slot, ContentsSlot):
            self.track(value, label, pin=isinstance(slot, CallSlot))
        elif isinstance(value, dict | tuple):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                self.track(item, f"{label}[{key!r}]")

    def attribute(self, holder: Any, name: str) -> None:
        if self._is_local(holder) or not _has_own_state(holder) or (name == "__dict__" and isinstance(holder, type)):
            return
        is_watched = isinstance(holder, Watched)
        if is_watched and name not in vars(holder):
            # The epoch does not see a change to the class. Nobody replaces the defaults of mscc's own.
            if not is_mscc(_defining_class(holder, name)) or isinstance(getattr(type(holder), name), FunctionType):
                self.attribute(type(holder), name)
        is_watched |= isinstance(holder, Parameter) and name in ("name", "requires_grad", "_generation", "_code_bits")
        self.add(AttributeSlot(holder, name), f"{self.label(holder)}.{name}", is_watched=is_watched)

    def class_of(self, thing: Any) -> None:
        """Guard its class, since an object of the user's can be given another."""
        if id(thing) in self.known and is_python_class(type(thing)) and not is_mscc(type(thing)):
            self.attribute(thing, "__class__")

    def contents(self, container: Any, *, is_watched: bool = False) -> None:
        shown = viewed_by(container)
        if isinstance(shown, CONTAINERS) and not self._is_local(shown):
            self.track(shown, self.label(container))
            if isinstance(shown, np.ndarray) and isinstance(shown.base, np.ndarray):
                self.views.setdefault(id(shown.base), {})[id(shown)] = shown
            self.add(ContentsSlot(shown), self.label(shown), is_watched=is_watched)

    def everything_in(self, thing: Any, *, is_deep: bool = False) -> None:
        """Guard whatever `thing` leads to, for code that runs without being interpreted.

        mscc's own code does not look into other libraries' objects, and for it `is_deep` is false.
        """
        pending, local = [(thing, False)], set[int]()
        while pending:
            thing, is_watched = pending.pop()
            if isinstance(thing, decimal.Decimal):
                self.add(CallSlot(_decimal_context, (), {}), "the decimal context")
            if is_value(thing) or isinstance(thing, StandIn) or type(thing) is Tensor:
                continue
            if self._is_local(thing):
                if id(thing) in local:
                    continue
                local.add(id(thing))
            elif not isinstance(thing, tuple | MethodType):
                if (id(thing), is_deep) in self._explored:
                    continue
                self._explored.add((id(thing), is_deep))
                self.track(thing, self.label(thing))
            pending += self._explore(thing, is_watched, is_deep)

    def _explore(self, thing: Any, is_watched: bool, is_deep: bool) -> Iterator[tuple[Any, bool]]:
        self.contents(thing, is_watched=is_watched)
        yield from ((item, is_watched) for item in held_by(thing))
        if isinstance(thing, MethodType):
            yield thing.__self__, False
        elif isinstance(thing, functools.partial):
            yield (thing.func, thing.args, thing.keywords), False
        elif isinstance(thing, Parameter):
            self.attribute(thing, "requires_grad")
        elif _is_record(thing) and (is_deep or isinstance(thing, Watched) or not is_foreign(type(thing))):
            state = state_of(thing)
            if hasattr(thing, "__dict__") and not self._is_local(thing):
                label = f"the attributes of {self.label(thing)}"
                self.track(vars(thing), label)
                self.add(NamesSlot(thing), label, is_watched=isinstance(thing, Watched))
            for name, value in state.items():
                self.attribute(thing, name)
                # mscc changes its own objects' private tables only by replacing them.
                yield value, isinstance(thing, Watched) and name.startswith("_") and _is_library_table(thing, name)

    def note_names(self) -> None:
        """Call this once the staged stores are undone, since some may have added attributes."""
        for guard in self.all.values():
            if isinstance(guard.slot, NamesSlot):
                guard.expected = guard.slot.get()

    def holds(self, guard: Guard) -> bool:
        moved: dict[int, Tensor] = {}
        is_alike = self._matches(guard.expected, guard.slot.get(), moved, isinstance(guard.slot, ContentsSlot))
        return is_alike and all(id(tensor) == key for key, tensor in moved.items())

    def namespaces_changed(self) -> bool:
        """Return whether one has changed since the latest time that this was asked."""
        old, new = self.namespace_copies, self.namespaces.values()
        if [*map(len, old)] == [*map(len, new)] and all(
            map(operator.is_, _keys_and_values(old), _keys_and_values(new))
        ):
            return False
        self.namespace_copies = [*map(dict.copy, new)]
        return True

    def first_broken(self, moved: dict[int, Tensor], *, watched_too: bool) -> Guard | None:
        """Return the first guard that fails.

        If none does, `moved` maps each tensor's id to the one now in its place.
        """
        fresh = []
        for guard in self.all.values():
            if watched_too or not guard.is_watched:
                now = guard.slot.get()
                if not self._matches(guard.expected, now, moved, isinstance(guard.slot, ContentsSlot)):
                    return guard
                fresh.append((guard, now))
        if not watched_too and any(id(tensor) != key for key, tensor in moved.items()):
            return self.first_broken(moved, watched_too=True)  # A watched attribute may hold the old tensor still.
        if len({id(tensor) for tensor in moved.values()}) < len(moved):
            return next(guard for guard, now in fresh if not guard.slot.is_unchanged(guard.expected, now))
        self.were_refreshed = False
        for guard, now in fresh:
            self.were_refreshed |= not (guard.slot.is_unchanged(guard.expected, now) or isinstance(now, BOUND_METHODS))
            guard.expected = now
        return None

    def _matches(self, old: Any, new: Any, moved: dict[int, Tensor], is_contents: bool = False) -> bool:
        if type(old) is not type(new):
            return False
        if is_sparse(old):
            return self._matches(old._parts, new._parts, moved)
        if type(old) in (Tensor, FrozenTensor):
            is_alike = old is new or (
                id(old) not in self.pinned
                and (is_gpu_resident(new) or new._data is not None)
                and old._type == new._type
            )
            return is_alike and moved.setdefault(id(old), new) is new
        if isinstance(old, dict) and is_contents:
            return self._matches(tuple(old.items()), tuple(new.items()), moved)
        if isinstance(old, tuple) and not isinstance(old, Iterator):
            return len(old) == len(new) and all(self._matches(a, b, moved) for a, b in zip(old, new, strict=True))
        if isinstance(old, BOUND_METHODS):
            return bool(old == new)
        # Another array, though equal now, is not the one whose contents are guarded.
        return old is new if isinstance(old, np.ndarray) and not is_contents else same_constant(old, new)


# Each lookup makes one anew.
BOUND_METHODS = (MethodType, BuiltinMethodType, MethodWrapperType)
# Where a Cell keeps the compiled forms of its methods.
CACHE_ATTRIBUTE = "_mscc_compiled"


class NamesSlot(Slot):
    def get(self) -> Any:
        return frozenset(vars(self.holder)) - {CACHE_ATTRIBUTE}

    def is_unchanged(self, old: Any, new: Any) -> bool:
        return bool(old == new)


class InheritsSlot(Slot):
    """This holds whether an object would get an attribute from this class, if the class had it."""

    def __init__(self, holder: Any, key: str, definer: type) -> None:
        super().__init__(holder, key)
        self._definer = definer

    def get(self) -> Any:
        holder = self.holder
        chain = holder.__mro__ if isinstance(holder, type) else (holder, *type(holder).__mro__)
        return next((each for each in chain if each is self._definer or self.key in vars(each)), None) is self._definer


def _defining_class(thing: Any, name: str) -> type | None:
    kind = thing if isinstance(thing, type) else type(thing)
    return next((base for base in kind.__mro__ if name in vars(base)), None)


def _decimal_context() -> tuple[int, str]:
    context = decimal.getcontext()
    return context.prec, context.rounding


def _is_library_table(thing: Any, name: str) -> bool:
    return is_mscc(type(thing)) or is_mscc(_defining_class(thing, name))


def _is_record(thing: Any) -> bool:
    """Return whether it is an object that keeps state in attributes."""
    if isinstance(thing, type | ModuleType | Tensor) or is_machinery(thing) or is_sparse(thing):
        return False
    return isinstance(thing, SimpleNamespace) or (is_python_class(type(thing)) and not is_effectful(type(thing)))


def state_of(thing: Any) -> dict[str, Any]:
    """Return an object's own attributes, whether in its `__dict__` or in slots."""
    kind = type(thing)
    state = dict(object.__getattribute__(thing, "__dict__")) if kind.__dictoffset__ else {}
    state.pop(CACHE_ATTRIBUTE, None)
    for base in filter(is_python_class, kind.__mro__):
        for name in (name for name, member in vars(base).items() if isinstance(member, MemberDescriptorType)):
            if (value := AttributeSlot(thing, name).get()) is not UNBOUND:
                state[name] = value
    return state


def _has_own_state(thing: Any) -> bool:
    """Return whether a program could change what its attributes are."""
    if isinstance(thing, type):
        return is_python_class(thing)
    return not (is_value(thing) or is_sparse(thing)) and bool(
        type(thing).__dictoffset__ or is_python_class(type(thing)) or isinstance(thing, threading.local)
    )


def _keys_and_values(dicts: Collection[dict[str, Any]]) -> Iterator[Any]:
    return itertools.chain(*dicts, *map(dict.values, dicts))
