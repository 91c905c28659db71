"""A slot is a place that Python code can store to. The journal and the guards both refer to slots."""

from __future__ import annotations

import array
import functools
import gc
import operator
from collections import OrderedDict, deque
from collections.abc import Iterable
from types import FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

from mscc.ir.tree import is_sparse
from mscc.staging.errors import Refusal
from mscc.staging.objects.purity import class_member, is_python_code
from mscc.staging.objects.stand_ins import UNBOUND, Choice, Undecided, Unusable, same_constant
from mscc.tensors.trace import Watched

CONTAINERS = (list, dict, set, deque, np.ndarray, bytearray, array.array)
# These show the contents of a dict.
_VIEWS: tuple[type, ...] = (MappingProxyType, *(type(getattr({}, name)()) for name in ("keys", "values", "items")))


class Slot:
    """Reading one that is empty gives UNBOUND, and storing UNBOUND empties it."""

    def __init__(self, holder: Any, key: str = "") -> None:
        self.holder = holder
        self.key = key

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.holder is self.holder and other.key == self.key

    def __hash__(self) -> int:
        return hash((id(self.holder), self.key))

    def get(self) -> Any:
        raise NotImplementedError

    def set(self, value: Any) -> None:
        raise NotImplementedError

    def is_unchanged(self, old: Any, new: Any) -> bool:
        return old is new

    def is_inherited(self) -> bool:
        """Return whether what it shows is a class's, which a store would only hide."""
        return False


class CellSlot(Slot):
    """This is a local variable, or one of an enclosing function."""

    def get(self) -> Any:
        try:
            return self.holder.cell_contents
        except ValueError:
            return UNBOUND

    def set(self, value: Any) -> None:
        if value is UNBOUND:
            del self.holder.cell_contents
        else:
            self.holder.cell_contents = value


class GlobalSlot(Slot):
    def get(self) -> Any:
        return self.holder.get(self.key, UNBOUND)

    def set(self, value: Any) -> None:
        if value is UNBOUND:
            self.holder.pop(self.key, None)
        else:
            self.holder[self.key] = value


def own_hook(thing: Any, name: str) -> Any:
    """Return what the object's class has put in place of `__setattr__` or one of its kin, unless that is mscc's own."""
    hook = class_member(type(thing), name)
    if isinstance(hook, FunctionType):
        return hook if is_python_code(hook) else None
    return hook if hook is not None and getattr(hook, "__name__", "") != name else None  # As `dict.__setitem__` is.


def has_own_setattr(thing: Any) -> bool:
    return own_hook(thing, "__setattr__") is not None and not isinstance(thing, Watched | type)


class AttributeSlot(Slot):
    """It runs none of the class's hooks: staging has interpreted those already."""

    def get(self) -> Any:
        holder, key = self.holder, self.key
        if isinstance(holder, ModuleType | type):
            return getattr(holder, key, UNBOUND)
        if isinstance(getattr(type(holder), key, None), functools.cached_property):
            return vars(holder).get(key, UNBOUND)  # Looking must not fill it.
        if not has_own_lookup(type(holder)):
            return getattr(holder, key, UNBOUND)
        try:
            return object.__getattribute__(holder, key)
        except AttributeError:
            return UNBOUND

    def set(self, value: Any) -> None:
        if value is not UNBOUND:
            store = object.__setattr__ if has_own_setattr(self.holder) else setattr
            store(self.holder, self.key, value)
        elif self.get() is not UNBOUND:
            delete = object.__delattr__ if own_hook(self.holder, "__delattr__") else delattr
            delete(self.holder, self.key)

    def is_inherited(self) -> bool:
        holder, kind = self.holder, self.holder if isinstance(self.holder, type) else type(self.holder)
        member = class_member(kind, self.key)
        is_hidable = member is not None and not hasattr(type(member), "__set__") and type(holder).__dictoffset__
        return bool(is_hidable) and self.key not in vars(holder)


def has_own_lookup(kind: type) -> bool:
    return hasattr(kind, "__getattr__") or isinstance(kind.__getattribute__, FunctionType)


class MemberSlot(Slot):
    """This is what a class holds, as it is before any descriptor has run."""

    def get(self) -> Any:
        return class_member(self.holder, self.key)


class CallSlot(Slot):
    """This is what a function that only reads a setting gives."""

    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        super().__init__(function, str([*map(id, args), *kwargs, *map(id, kwargs.values())]))
        self._call = functools.partial(function, *args, **kwargs)

    def get(self) -> Any:
        try:
            return self._call()
        except LookupError:
            return UNBOUND

    def is_unchanged(self, old: Any, new: Any) -> bool:
        return same_constant(old, new)


class TensorSlot(Slot):
    """This is the IR value that a staged tensor stands for."""

    def get(self) -> Any:
        return self.holder._value

    def set(self, value: Any) -> None:
        self.holder._value, self.holder._data = value, None


class Items(dict[Any, Any]):
    """This is a snapshot of a dict. Like a tuple, it is a value, and its identity means nothing."""


class ContentsSlot(Slot):
    """This is all that is in a container: a tuple for a sequence, and a copy for the others."""

    def get(self) -> Any:
        holder = self.holder
        if (choice := undecided_contents(holder)) is not None:
            return choice
        if isinstance(holder, np.ndarray):
            return holder.copy()
        if isinstance(holder, bytearray | array.array):
            return bytes(holder)
        base = _builtin_base(holder)
        if isinstance(holder, dict):
            return Items(base.items(holder))
        return (frozenset if isinstance(holder, set) else tuple)(base.__iter__(holder))

    def set(self, value: Any) -> None:
        holder = self.holder
        if isinstance(value, Choice | Unusable):
            if not isinstance(holder, list | dict):
                raise Refusal(
                    f"a {type(holder).__name__} is changed under a condition that is known only at run time; "
                    "use a tensor, a list or a dict"
                )
            value = {Undecided(value): None}
        if isinstance(holder, np.ndarray):
            holder[...] = value
            return
        if isinstance(holder, bytearray | array.array):
            holder[:] = array.array(holder.typecode, value) if isinstance(holder, array.array) else value
            return
        base = _builtin_base(holder)
        # A loop outside may be walking the dict, which Python allows while its keys stay.
        has_same_keys = isinstance(holder, dict) and len(value) == base.__len__(holder)
        if not (has_same_keys and all(map(operator.is_, value, base.keys(holder)))):
            base.clear(holder)
        if isinstance(holder, dict):
            for key, item in value.items():
                base.__setitem__(holder, key, item)
        else:
            (base.update if isinstance(holder, set) else base.extend)(holder, value)

    def is_unchanged(self, old: Any, new: Any) -> bool:
        if isinstance(old, Items) and isinstance(new, Items):
            old, new = (*old, *old.values()), (*new, *new.values())
        if isinstance(old, tuple) and isinstance(new, tuple):
            return len(old) == len(new) and all(map(operator.is_, old, new))
        return same_constant(old, new)


def _builtin_base(container: Any) -> Any:
    """Return its built-in base class, whose methods run none of a subclass's code."""
    return next(base for base in (list, OrderedDict, dict, set, deque) if isinstance(container, base))


def viewed_by(thing: Any) -> Any:
    """Return the mapping that a view shows, and anything else as it is."""
    while isinstance(thing, _VIEWS):
        thing = gc.get_referents(thing)[0]
    return thing


def held_by(thing: Any) -> Iterable[Any]:
    """Return the objects directly in a container."""
    if isinstance(thing, _VIEWS):
        return (viewed_by(thing),)
    if is_sparse(thing):
        return thing._parts
    if isinstance(thing, dict):
        return (*dict.keys(thing), *dict.values(thing))
    if isinstance(thing, np.ndarray):
        return thing.flat if thing.dtype == object else ()
    if isinstance(thing, list | set | deque):
        return tuple(_builtin_base(thing).__iter__(thing))
    return tuple.__iter__(thing) if isinstance(thing, tuple) else thing if isinstance(thing, frozenset) else ()


def undecided_contents(container: Any) -> Choice | Unusable | None:
    base: Any = list if isinstance(container, list) else dict if isinstance(container, dict) else None
    if base is not None and base.__len__(container) == 1:
        (only,) = base.__iter__(container)
        return only.choice if isinstance(only, Undecided) else None
    return None
