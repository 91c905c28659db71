"""The places that Python code can store to. The journal and the guards both speak of these."""

from __future__ import annotations

import functools
import operator
from collections import deque
from typing import Any

import numpy as np

from mscc.frontend.staging.objects import UNBOUND, Choice, Refusal, Undecided, Unusable, same_constant
from mscc.frontend.staging.source import is_user_function
from mscc.frontend.trace import Watched

CONTAINERS = (list, dict, set, deque, np.ndarray)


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


class CellSlot(Slot):
    """A local variable, or one of an enclosing function."""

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


def has_own_setattr(thing: Any) -> bool:
    return is_user_function(type(thing).__setattr__) and not isinstance(thing, Watched | type)


class AttributeSlot(Slot):
    def get(self) -> Any:
        if isinstance(getattr(type(self.holder), self.key, None), functools.cached_property):
            return vars(self.holder).get(self.key, UNBOUND)  # Looking must not fill it.
        return getattr(self.holder, self.key, UNBOUND)

    def set(self, value: Any) -> None:
        if value is not UNBOUND:
            # The user's own `__setattr__` has been staged already, and must not run twice.
            store = object.__setattr__ if has_own_setattr(self.holder) else setattr
            store(self.holder, self.key, value)
        elif hasattr(self.holder, self.key):
            delattr(self.holder, self.key)


class TensorSlot(Slot):
    """The IR value that a staged tensor stands for."""

    def get(self) -> Any:
        return self.holder._value

    def set(self, value: Any) -> None:
        self.holder._value, self.holder._data = value, None


class Items(dict[Any, Any]):
    """A snapshot of a dict. Like a tuple, it is a value, and its identity means nothing."""


class ContentsSlot(Slot):
    """All that is in a container: a tuple for a sequence, and a copy for the others."""

    def get(self) -> Any:
        holder = self.holder
        if (choice := undecided_contents(holder)) is not None:
            return choice
        if isinstance(holder, np.ndarray):
            return holder.copy()
        if isinstance(holder, dict):
            return Items(holder)
        return frozenset(holder) if isinstance(holder, set) else tuple(holder)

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
        holder.clear()
        if isinstance(holder, list | deque):
            holder.extend(value)
        else:
            holder.update(value)

    def is_unchanged(self, old: Any, new: Any) -> bool:
        if isinstance(old, Items) and isinstance(new, Items):
            old, new = (*old, *old.values()), (*new, *new.values())
        if isinstance(old, tuple) and isinstance(new, tuple):
            return len(old) == len(new) and all(map(operator.is_, old, new))
        return same_constant(old, new)


def undecided_contents(container: Any) -> Choice | Unusable | None:
    if isinstance(container, list | dict) and len(container) == 1:
        (only,) = container
        return only.choice if isinstance(only, Undecided) else None
    return None
