"""What staging read from outside the function. Compiled code is reused only while all of it still holds."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from mscc.frontend.parameter import Parameter
from mscc.frontend.residence import is_away
from mscc.frontend.staging.objects import UNBOUND, StandIn, same_constant
from mscc.frontend.staging.slots import CONTAINERS, AttributeSlot, CellSlot, ContentsSlot, GlobalSlot, Slot
from mscc.frontend.staging.source import is_mscc, is_python_class, is_user_function, is_user_module
from mscc.frontend.tensor import Tensor
from mscc.frontend.trace import Watched


@dataclass
class Guard:
    slot: Slot
    expected: Any
    # How the user would write it.
    label: str
    # It can change only together with the epoch.
    is_watched: bool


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
        self._explored: set[int] = set()
        self._traced: set[FunctionType] = set()

    def label(self, thing: Any) -> str:
        return self.known[id(thing)][1] if id(thing) in self.known else type(thing).__name__

    def meet(self, thing: Any, label: str, *, pin: bool = False) -> None:
        if pin:
            self.pinned.add(id(thing))
        if not self._is_local(thing):
            self.known.setdefault(id(thing), (thing, label))
        if isinstance(thing, tuple):
            for position, item in enumerate(thing):
                self.meet(item, f"{label}[{position}]", pin=pin)

    def add(self, slot: Slot, label: str, *, is_watched: bool = False) -> None:
        if slot in self.all or self._was_stored(slot):
            return
        value = slot.get()
        self.all[slot] = Guard(slot, value, label, is_watched)
        if not isinstance(slot, ContentsSlot):
            self.meet(value, label)
        elif isinstance(value, dict | tuple):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                self.meet(item, f"{label}[{key!r}]")

    def attribute(self, holder: Any, name: str) -> None:
        if self._is_local(holder) or not _has_own_state(holder):
            return
        is_watched = isinstance(holder, Watched)
        if is_watched and name not in vars(holder) and not is_mscc(_defining_class(holder, name)):
            self.attribute(type(holder), name)  # The epoch does not see a change to the user's class.
        is_watched |= isinstance(holder, Parameter) and name in ("name", "requires_grad", "_generation")
        self.add(AttributeSlot(holder, name), f"{self.label(holder)}.{name}", is_watched=is_watched)

    def contents(self, container: Any, *, is_watched: bool = False) -> None:
        if isinstance(container, CONTAINERS) and not self._is_local(container):
            self.add(ContentsSlot(container), self.label(container), is_watched=is_watched)

    def everything_in(self, thing: Any, *, is_watched: bool = False) -> None:
        """For code that runs without being interpreted, and so might read whatever `thing` leads to."""
        pending = [(thing, is_watched)]
        while pending:
            thing, is_watched = pending.pop()
            if isinstance(thing, bool | int | float | str | StandIn | None) or type(thing) is Tensor:
                continue
            if not self._is_local(thing) and not isinstance(thing, tuple | MethodType):
                if id(thing) in self._explored:
                    continue
                self._explored.add(id(thing))
                self.meet(thing, self.label(thing))
            elif not isinstance(thing, tuple | list | dict | MethodType | FunctionType):
                continue
            is_watched |= isinstance(thing, Watched)
            # The library changes what its own objects hold only through their attributes.
            pending += ((inner, is_watched and is_mscc(type(thing))) for inner in self._explore(thing, is_watched))

    def _explore(self, thing: Any, is_watched: bool) -> Iterator[Any]:
        if isinstance(thing, (tuple, *CONTAINERS)):
            self.contents(thing, is_watched=is_watched)
            yield from thing.values() if isinstance(thing, dict) else () if isinstance(thing, np.ndarray) else thing
        elif isinstance(thing, MethodType):
            yield thing.__self__
        elif isinstance(thing, Parameter):
            self.attribute(thing, "requires_grad")
        elif hasattr(thing, "__dict__") and not isinstance(thing, type | ModuleType | FunctionType | Tensor):
            if (
                isinstance(thing, Watched)
                or any(map(is_user_function, vars(type(thing)).values()))
                or _is_record(thing)
            ):
                state = {name: value for name, value in vars(thing).items() if name != CACHE_ATTRIBUTE}
                self.add(
                    NamesSlot(thing), f"the attributes of {self.label(thing)}", is_watched=isinstance(thing, Watched)
                )
                for name in state:
                    self.attribute(thing, name)
                yield from state.values()
            for name, method in vars(type(thing)).items() if not isinstance(thing, Watched) else ():
                if name.startswith("__") and name != "__init__" and is_user_function(method):
                    self.traced_function(method)

    def foreign_callable(self, function: Any) -> None:
        """Guards what a library's function wraps, and the plain data of a library's object, such as a fitted model."""
        wrapped: Any = getattr(function, "__wrapped__", None)
        if is_user_function(wrapped):
            self.traced_function(wrapped)
        owner = getattr(function, "__self__", function)
        if id(owner) in self.known and not isinstance(owner, type | ModuleType | FunctionType):
            for name, value in list(getattr(owner, "__dict__", {}).items()):
                if isinstance(value, int | float | np.ndarray | np.generic):
                    self.attribute(owner, name)
                    self.contents(value)

    def traced_function(self, function: FunctionType) -> None:
        """Guards every name that the function, and the user's functions that it names, could read."""
        if function in self._traced:
            return
        self._traced.add(function)
        self.meet(function, function.__name__)
        self.everything_in((*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()))
        names = list(_names_in(function.__code__))
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        slots: list[tuple[Slot, str]] = [(CellSlot(cell), name) for name, cell in cells]
        slots += [(GlobalSlot(function.__globals__, name), name) for name in names if name in function.__globals__]
        for slot, label in slots:
            if not self._is_local(slot.holder):
                self.add(slot, label)
            self._traced_object(slot.get(), names)

    def _traced_object(self, thing: Any, names: list[str]) -> None:
        self.everything_in(thing)
        thing = getattr(thing, "python_function", thing) if is_mscc(type(thing)) else thing
        if is_user_function(thing):
            self.traced_function(thing)
        elif _has_own_state(thing):
            owner = thing if isinstance(thing, type | ModuleType) else type(thing)
            for name in (*names, "construct", "__call__"):
                member = getattr(owner, name, UNBOUND)
                if is_user_function(member := getattr(member, "fget", member)):
                    self.traced_function(member)
                elif member is not UNBOUND and not callable(member) and not isinstance(member, ModuleType):
                    self.attribute(owner, name)
                    self.everything_in(member)

    def allow_for(self, stored: Iterable[Slot]) -> None:
        """Undoing a store that hid an attribute of the class leaves the object with an equal one of its own."""
        for slot in stored:
            if guard := self.all.get(NamesSlot(slot.holder)):
                guard.expected = guard.slot.get()

    def first_broken(self, moved: dict[int, Tensor], *, watched_too: bool) -> Guard | None:
        """The first guard that fails. If none does, `moved` maps each tensor's id to the one now in its place."""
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
            self.were_refreshed |= not (guard.slot.is_unchanged(guard.expected, now) or hasattr(now, "__self__"))
            guard.expected = now
        return None

    def _matches(self, old: Any, new: Any, moved: dict[int, Tensor], is_contents: bool = False) -> bool:
        if type(old) is not type(new):
            return False
        if type(old) is Tensor:
            is_alike = old is new or (
                id(old) not in self.pinned and (is_away(new) or new._data is not None) and old._type == new._type
            )
            return is_alike and moved.setdefault(id(old), new) is new
        if isinstance(old, dict) and is_contents:
            return self._matches(tuple(old.items()), tuple(new.items()), moved)
        if isinstance(old, tuple):
            return len(old) == len(new) and all(self._matches(a, b, moved) for a, b in zip(old, new, strict=True))
        if isinstance(old, MethodType) or (callable(old) and hasattr(old, "__self__")):
            return bool(old == new)
        # Another array, though equal now, is not the one whose contents are guarded.
        return old is new if isinstance(old, np.ndarray) and not is_contents else same_constant(old, new)


# Where a Cell keeps the compiled forms of its methods.
CACHE_ATTRIBUTE = "_mscc_compiled"


class NamesSlot(Slot):
    def get(self) -> Any:
        return frozenset(vars(self.holder)) - {CACHE_ATTRIBUTE}

    def is_unchanged(self, old: Any, new: Any) -> bool:
        return bool(old == new)


def _defining_class(thing: Any, name: str) -> type | None:
    return next((base for base in type(thing).__mro__ if name in vars(base)), None)


def _is_record(thing: Any) -> bool:
    return (
        type(thing).__name__ in ("SimpleNamespace", "Namespace")
        or hasattr(thing, "__dataclass_fields__")
        or type(thing).__module__ == "__main__"
    )


def _has_own_state(thing: Any) -> bool:
    """Whether the user's program could change what its attributes are."""
    if isinstance(thing, ModuleType):
        return is_user_module(getattr(thing, "__file__", None) or "<frozen", vars(thing))
    if isinstance(thing, type):
        return is_python_class(thing) and not is_mscc(thing)
    return not isinstance(thing, tuple) and (hasattr(thing, "__dict__") or hasattr(thing, "__slots__"))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
