"""A digest of everything that can be reached from some IR, which is the same in every process.

The walk knows no list of fields: it reads every attribute of every object, so a new field is covered as soon as it
exists. What it leaves out is listed here, and anything that it cannot see through raises `Opaque`. So a mistake costs
a miss of the cache, and never a stale hit.
"""

from __future__ import annotations

import functools
import hashlib
import marshal
from collections.abc import Callable
from enum import Enum
from types import ModuleType
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import Block, DType, Function, Op, Operator, Symbol
from mscc.ir.limits import deep_recursion

# The back end starts from a copy of the IR, for which it reads none of these. It only passes on an action's `run`.
# Of the serials, it reads the order, which the digest has.
_UNREAD: dict[type, tuple[str, ...]] = {
    Block: ("expressions",),
    Function: ("runner", "derived"),
    Symbol: ("serial",),
    p.Action: ("run",),
}
_OPERATORS = {
    thing: f"{module.__name__}.{name}"
    for _, module in sorted(vars(p).items())
    if isinstance(module, ModuleType)
    for name, thing in vars(module).items()
    if isinstance(thing, Operator)
} | {thing: name for name, thing in vars(p).items() if isinstance(thing, Operator)}
_ATOMS = frozenset({type(None), bool, int, float, str, bytes})
# Later versions of the format record which objects are shared, and which strings are interned.
_MARSHAL_VERSION = 2


class Opaque(Exception):
    """An object may hold state that the walk cannot see, as a user's function does."""


def _is_ours(kind: type) -> bool:
    return str(kind.__module__).partition(".")[0] == "mscc"


def _name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


@functools.cache
def _layout(kind: type) -> tuple[str, tuple[str, ...], frozenset[str]]:
    """Returns a class's name, the slots to read, and the attributes to leave out."""
    unread = frozenset(name for base in kind.__mro__ for name in _UNREAD.get(base, ()))
    slots = (name for base in kind.__mro__ for name in vars(base).get("__slots__", ()))
    return _name(kind), tuple(name for name in slots if name not in unread), unread


class Fingerprint:
    """Holds the digest of `root`. Raises `Opaque` if it has none."""

    @deep_recursion()
    def __init__(self, root: object) -> None:
        # The objects that compare by identity, such as values and weights. Equal digests number them alike.
        self.objects: list[Any] = []
        self._encoded: dict[int, Any] = {}
        self._encoders: dict[type, Callable[[Any], Any]] = {}
        try:
            records = [self._encode(root)]
            # The list grows meanwhile, so a long chain of operations needs no deep recursion.
            records += map(self._fields, self.objects)
            symbols = sorted((x.serial, number) for number, x in enumerate(self.objects) if isinstance(x, Symbol))
            encoded = marshal.dumps((records, [number for _, number in symbols]), _MARSHAL_VERSION)
        except (RecursionError, ValueError, AttributeError) as error:  # A cycle of lists, or an empty slot.
            raise Opaque(error) from None
        finally:
            self._encoded.clear()
            self._encoders.clear()
        self.digest = hashlib.sha256(encoded).hexdigest()

    def _encode(self, item: Any) -> Any:
        """Returns an atom as it is, a tuple as a tuple, and anything else as a list that starts with its kind."""
        kind = type(item)
        if kind in _ATOMS:
            return item
        if kind is tuple:
            return tuple(self._encode_all(item))
        if kind is list:
            return ["list", *self._encode_all(item)]
        if kind is dict:
            return ["dict", self._encode_all(item), self._encode_all(item.values())]
        encoded = self._encoded.get(id(item))
        if encoded is None:
            if kind not in self._encoders:
                self._encoders[kind] = self._encoder_of(kind)
            encoded = self._encoded[id(item)] = self._encoders[kind](item)
        return encoded

    def _encode_all(self, items: Any) -> list[Any]:
        known, encode = self._encoded.get, self._encode
        return [item if type(item) in _ATOMS else known(id(item)) or encode(item) for item in items]

    def _encoder_of(self, kind: type) -> Callable[[Any], Any]:
        if issubclass(kind, np.dtype):
            return _dtype
        if kind is np.ndarray or issubclass(kind, np.generic):
            return lambda item: [_name(kind), _dtype(item.dtype), item.shape, hashlib.sha256(item.tobytes()).digest()]
        if issubclass(kind, type):
            return _class
        if kind in (set, frozenset):
            return lambda item: ["set", *sorted(marshal.dumps(x, _MARSHAL_VERSION) for x in self._encode_all(item))]
        if not _is_ours(kind):
            raise Opaque(kind)
        if issubclass(kind, DType | Enum):
            return lambda item: [_name(kind), item.name]
        if issubclass(kind, Operator):
            return _operator
        builtins = [base for base in kind.__mro__ if base is not object and not _is_ours(base)]
        if builtins == [tuple]:
            return lambda item: [*self._fields(item), self._encode_all(item)]
        if builtins == [str]:
            return lambda item: [*self._fields(item), str.__str__(item)]
        if builtins:
            raise Opaque(kind)
        return self._numbered if kind.__eq__ is object.__eq__ else self._fields

    def _numbered(self, item: object) -> list[Any]:
        self.objects.append(item)
        return ["#", len(self.objects)]

    def _fields(self, item: Any) -> list[Any]:
        name, slots, unread = _layout(type(item))  # type: ignore[arg-type]
        if type(item) is Op and item.operator is p.custom_gradient:  # The first pass drops it, with the user's rule.
            slots = tuple(slot for slot in slots if slot != "attrs")
        record = [name, self._encode_all([getattr(item, slot) for slot in slots])]
        if attributes := getattr(item, "__dict__", None):
            record.append(self._encode({key: value for key, value in attributes.items() if key not in unread}))
        return record


def _operator(operator: Operator) -> list[Any]:
    """The cache's key covers mscc's sources, so the name of one of its own operators says all about it."""
    if operator not in _OPERATORS:
        raise Opaque(operator)
    return ["operator", _OPERATORS[operator]]


def _dtype(dtype: np.dtype[Any]) -> list[Any]:
    if dtype.hasobject or dtype.names:
        raise Opaque(dtype)
    return ["dtype", dtype.str, dtype.type.__name__]


def _class(kind: type) -> list[Any]:
    """Generated code names a user's exception class and its bases, and needs no more of it."""
    if not (_is_ours(kind) or kind.__module__ in ("builtins", "numpy") or issubclass(kind, BaseException)):
        raise Opaque(kind)
    return ["class", kind.__name__, *map(_name, kind.__mro__)]
