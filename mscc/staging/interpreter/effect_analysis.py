"""This module vets the Python code that would run at compile time without being interpreted, and guards what it could
read.

That is a function without source, or a special method that a library would call. Its names stand for all that it can
reach: whatever a reachable module, class or object holds under one of those names is reachable too.
"""

from __future__ import annotations

import argparse
import builtins
import dis
import functools
import operator
import sys
from collections.abc import Iterable
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from mscc.staging.objects.nesting import contained
from mscc.staging.objects.purity import (
    VALUES,
    class_member,
    is_effectful,
    is_machinery,
    is_pure,
    is_python_code,
    owner_of,
)
from mscc.staging.objects.slots import CONTAINERS, CellSlot, GlobalSlot, Slot, held_by
from mscc.staging.objects.source import codes_in, is_mscc, is_python_class, is_user_function
from mscc.staging.objects.stand_ins import UNBOUND, Choice, HostValue, Text
from mscc.staging.state.guards import state_of
from mscc.staging.state.stage import Stage
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import Watched

MUTATORS = frozenset(
    """__delitem__ __setitem__ add append appendleft clear discard extend extendleft fill insert move_to_end pop popitem
    popleft put remove reverse rotate setdefault sort update""".split()
)
_STORES = frozenset("DELETE_ATTR DELETE_GLOBAL DELETE_SUBSCR STORE_ATTR STORE_GLOBAL STORE_SLICE STORE_SUBSCR".split())
# Methods of arrays that write files. An array that the code makes itself is never seen here.
_FILE_METHODS = frozenset(("dump", "tofile"))
# No library calls these on an object that it is merely given.
_NOT_IMPLICIT = frozenset(
    """__call__ __class_getitem__ __del__ __delattr__ __enter__ __exit__ __getattr__ __init__ __init_subclass__ __new__
    __post_init__ __set_name__ __setattr__""".split()
)
_WHEN_CALLED = frozenset(("__call__", "__getattr__", "__init__", "__new__", "__setattr__"))
_MAX_FUNCTIONS = 200


class _Impure(Exception):
    pass


def _special_names(kind: type) -> set[str]:
    return {name for base in kind.__mro__ for name in vars(base) if name.startswith("__")} - _NOT_IMPLICIT


def _is_static(thing: Any) -> bool:
    return isinstance(thing, FunctionType) or (callable(thing) and owner_of(thing) is None and is_pure(thing))


class EffectAnalysis:
    """This finds what one uninterpreted call could run. Without `guards`, it only looks."""

    def __init__(self, stage: Stage, *, guards: bool = True, names: Iterable[str] = ()) -> None:
        self._stage, self._guards = stage, stage.guards if guards else None
        self._names = set(names)
        self._seen: dict[int, Any] = {}
        # Modules, classes and objects, each with the names that have been looked up in it.
        self._holders: list[tuple[Any, set[str]]] = []
        self.functions: list[FunctionType] = []
        # The globals and the variables of enclosing functions that they name.
        self.variables: list[Slot] = []
        # Whether some of that code stores into an object, which need not be its own.
        self.may_store = self._stores_variables = False

    def is_safe(self, data: Iterable[Any] = (), callees: Iterable[Any] = (), code: Iterable[CodeType] = ()) -> bool:
        """Return whether nothing but pure code runs if `callees` are called, and `data` is read.

        With `code`, only that much of the one callee runs.
        """
        try:
            for thing in data:
                self._data(thing)
            for callee in callees:
                self._function(callee, list(code)) if code else self._reach(callee)
            while pending := [(holder, done) for holder, done in self._holders if not self._names <= done]:
                for holder, done in pending:
                    names = self._names - done
                    done |= names
                    self._members(holder, names)
        except _Impure:
            return False
        return True

    @property
    def reads_state(self) -> bool:
        """Return whether what it gives could depend on when it runs."""
        values = (*(slot.get() for slot in self.variables), *(x for x, _ in self._holders if not isinstance(x, tuple)))
        return not all(each is UNBOUND or isinstance(each, ModuleType) or _is_static(each) for each in values)

    @property
    def may_store_outside(self) -> bool:
        """Return whether it could store into something that it has not made itself."""
        can_change = (not isinstance(holder, (*VALUES, tuple, type, ModuleType, Tensor)) for holder in self.objects())
        return self._stores_variables or any(can_change)

    @property
    def may_read_stores(self) -> bool:
        """Return whether it could read what staged code has stored, which Python has not stored yet."""
        reached = set(map(id, self._seen.values()))
        return any(
            slot in self.variables or (id(slot.holder) in reached and (not slot.key or slot.key in self._names))
            for region in self._stage.regions
            for slot in region.changes
        )

    def objects(self) -> list[Any]:
        """Return the objects that the code could change."""
        return [holder for holder, _ in self._holders] if self.may_store else []

    def _is_new(self, thing: Any, role: int) -> bool:
        is_new = 2 * id(thing) + role not in self._seen
        self._seen[2 * id(thing) + role] = thing
        return is_new

    def _data(self, thing: Any) -> None:
        """Visit data, whose special methods a library may use, as it may those of all that it contains."""
        if isinstance(thing, (*VALUES, Tensor, Watched, type, ModuleType, FunctionType, MethodType)):
            return
        if not self._is_new(thing, 0):
            return
        if isinstance(thing, HostValue) or id(thing) in self._stage.escapes.hosted or self._stage.is_opaque(thing):
            raise _Impure
        if is_machinery(thing):
            return
        items, kind = list(held_by(thing)), type(thing)
        if isinstance(thing, SimpleNamespace | argparse.Namespace) or hasattr(kind, "__dataclass_fields__"):
            items += (state := state_of(thing)).values()
            if any(isinstance(each, Choice | Text) for each in contained(tuple(state.values()))):
                raise _Impure  # It would take the stand-in for the value.
        for item in items:
            self._data(item)
        if is_python_class(kind):
            names = _special_names(kind)
            names |= {"keys"} if hasattr(kind, "keys") else set()
            if special := [name for name in names if is_python_code(class_member(kind, name))]:
                self._hold(thing)
                self._members(kind, special)

    def _reach(self, thing: Any) -> None:
        """Visit an object that the code names, and so may call."""
        if type(thing) in (int, float, str, bool, type(None)) or thing is UNBOUND or not self._is_new(thing, 1):
            return
        if isinstance(thing, FunctionType) and is_python_code(thing):
            self._function(thing, list(codes_in(thing.__code__)))
        elif isinstance(thing, MethodType | staticmethod | classmethod):
            self._reach(thing.__func__)
            self._reach(owner_of(thing))
        elif isinstance(thing, property):
            self._reach((thing.fget, thing.fset))
        elif isinstance(thing, functools.partial | functools.cached_property):
            self._reach((thing.func, getattr(thing, "args", ()), getattr(thing, "keywords", ())))
        elif is_python_class(thing if isinstance(thing, type) else type(thing)) or isinstance(thing, ModuleType):
            self._reach_object(thing)
        elif isinstance(thing, operator.attrgetter | operator.methodcaller):
            raise _Impure  # Its names are not among those of the code.
        elif hasattr(thing, "cache_info"):
            self._reach(thing.__wrapped__)
        elif callable(thing):
            if not is_pure(thing):
                raise _Impure
            self.may_store |= "__setattr__" in (getattr(each, "__name__", "") for each in (thing, owner_of(thing)))
            self._reach(owner_of(thing))
        else:
            self._reach_object(thing)

    def _reach_object(self, thing: Any) -> None:
        self._data(thing)
        if is_machinery(thing):
            return
        self._hold(thing)
        for item in held_by(thing):
            self._reach(item)
        kind = thing if isinstance(thing, type) else type(thing)
        names = _WHEN_CALLED if kind is thing else _WHEN_CALLED - {"__init__", "__new__"}
        if kind is thing:
            names |= _special_names(kind) | {"__post_init__"}
        if is_python_class(kind):
            self._members(kind, [name for name in names if isinstance(class_member(kind, name), FunctionType)])
        if is_python_class(kind) and is_pure(kind) and not is_mscc(kind) and kind is not thing:
            self._reach(tuple(filter(callable, state_of(thing).values())))  # As `np.vectorize` holds one.

    def _hold(self, thing: Any) -> None:
        if not any(holder is thing for holder, _ in self._holders):
            self._holders.append((thing, set()))
            if self._guards is not None:
                self._guards.everything_in(thing, is_deep=True)

    def _members(self, holder: Any, names: Iterable[str]) -> None:
        kind = holder if isinstance(holder, type) else type(holder)
        state = {} if isinstance(holder, type | ModuleType | Tensor) else state_of(holder)
        offered = set(dir(holder)) if isinstance(holder, ModuleType) else set()
        for name in names:
            if name in offered:
                self._guard(holder, name)
                self._reach(getattr(holder, name, None))
            elif name in state:
                self._reach(state[name])
            elif (member := class_member(kind, name)) is not None and not isinstance(holder, (ModuleType, *CONTAINERS)):
                self._guard(kind, name)
                if not (name == "construct" and issubclass(kind, Watched)):  # That is interpreted when it is called.
                    self._reach(member)

    def _guard(self, holder: Any, name: str) -> None:
        if self._guards is not None:
            self._guards.attribute(holder, name)

    def _function(self, function: FunctionType, codes: list[CodeType]) -> None:
        self.functions.append(function)
        if len(self.functions) > _MAX_FUNCTIONS or (not is_user_function(function) and is_effectful(function)):
            raise _Impure
        names = {name for code in codes for name in code.co_names}
        instructions = [each for code in codes for each in dis.get_instructions(code)]
        self._names |= names | ({"__enter__", "__exit__"} if any("WITH" in x.opname for x in instructions) else set())
        if any(each.opname == "LOAD_BUILD_CLASS" for each in instructions):
            self._names |= {"__init_subclass__", "__set_name__"}
        self.may_store |= bool(names & MUTATORS) or any(each.opname in _STORES for each in instructions)
        if names & _FILE_METHODS:
            raise _Impure
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        assigned = {each.argval for each in instructions if each.opname in ("STORE_DEREF", "STORE_GLOBAL")}
        used = {each.argval for each in instructions if isinstance(each.argval, str)}
        slots: list[Slot] = [CellSlot(cell, name) for name, cell in cells if name in used]
        globals_used = {each.argval for each in instructions if each.opname.endswith(("_GLOBAL", "LOAD_NAME"))}
        slots += (GlobalSlot(function.__globals__, name) for name in sorted(globals_used))
        self.variables += slots
        self._stores_variables |= any(slot.key in assigned for slot in slots)
        for slot in slots:
            if self._guards is not None and not self._stage.is_local(slot.holder):
                self._guards.add(slot, slot.key)
            value = slot.get()
            if value is UNBOUND and isinstance(slot, GlobalSlot):
                value = vars(builtins).get(slot.key)
            self.may_store |= value is setattr or value is delattr
            self._reach(None if value is setattr or value is delattr or value is __build_class__ else value)
        for module in (each.argval for each in instructions if each.opname == "IMPORT_NAME"):
            if module not in sys.modules:
                raise _Impure
            self._reach((sys.modules[module], sys.modules[module.partition(".")[0]]))
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        if self._guards is not None:
            self._guards.track(defaults, f"the defaults of {function.__name__}", pin=True)
        self._reach(defaults)
