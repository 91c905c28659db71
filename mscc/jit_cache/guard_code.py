"""Write a variant's guards as straight-line Python, for its fast call.

Each check is the inlined form of a slot's `get` and `is_unchanged`. It may fail where the guard holds, which only sends
the call down the slow path, but it never passes where the guard is broken.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from mscc.staging.objects.slots import AttributeSlot, CellSlot, ContentsSlot, GlobalSlot, viewed_by
from mscc.staging.objects.source import is_python_class
from mscc.staging.objects.stand_ins import UNBOUND
from mscc.staging.state.guards import BOUND_METHODS, Guard, Guards, NamesSlot

if TYPE_CHECKING:
    from mscc.runtime.hosted import Executable

# Up to this many items, one identity test for each is faster than `all(map(is_, ...))`.
_MAX_UNROLLED_ITEMS = 64
# These names are not the user's text, so they may stand in the source, where they are faster than `getattr`.
_OWN_ATTRIBUTES = frozenset(("__class__", "__code__", "__defaults__", "__kwdefaults__", "construct"))


class Constants(dict[str, Any]):
    """This is the namespace of generated code. No text of the user's enters the source: it is passed by name."""

    def __init__(self, **given: Any) -> None:
        super().__init__(given)
        self._names: dict[int, str] = {}

    def name(self, thing: Any) -> str:
        name = self._names.setdefault(id(thing), f"c{len(self._names)}")
        self[name] = thing
        return name


def guard_lines(guards: Guards, constants: Constants, executable: Executable) -> list[str]:
    """Return statements that return MISS or raise unless every guard holds, given that the epoch has not moved."""
    constants["is_"] = operator.is_
    dicts = list(zip(guards.namespaces.values(), guards.namespace_copies, strict=True))
    checks: list[str] = []
    for guard in guards.all.values():
        if guard.is_watched:
            continue
        if isinstance(guard.slot, ContentsSlot) and type(guard.slot.holder) is dict:
            dicts.append((guard.slot.holder, guard.expected))
        else:
            checks += _checks(guard, constants.name)
    if dicts:
        # A network has dozens of attributes, which C compares several times as fast as Python does.
        checks.append(miss_if(f"not {constants.name(executable.dict_guard(dicts))}()"))
    # Classes with common bases have checks in common.
    return [line for check in dict.fromkeys(checks) for line in check.splitlines()]


def miss_if(condition: str) -> str:
    return f"if {condition}: return MISS"


def _checks(guard: Guard, name: Callable[[Any], str]) -> list[str]:
    slot, expected = guard.slot, guard.expected
    holder = name(slot.holder)
    if isinstance(slot, GlobalSlot):
        key = name(slot.key)
        return [miss_if(f"{key} in {holder}" if expected is UNBOUND else f"{holder}[{key}] is not {name(expected)}")]
    if isinstance(slot, CellSlot) and expected is not UNBOUND:
        return [miss_if(f"{holder}.cell_contents is not {name(expected)}")]
    if isinstance(slot, AttributeSlot) and expected is not UNBOUND:
        value = f"{holder}.{slot.key}" if slot.key in _OWN_ATTRIBUTES else f"getattr({holder}, {name(slot.key)})"
        differs = "!=" if isinstance(expected, BOUND_METHODS) else "is not"  # Each lookup binds a method anew.
        return [miss_if(f"{value} {differs} {name(expected)}")]
    if isinstance(slot, AttributeSlot) and type(slot.holder) is type and not hasattr(type, slot.key):
        return _class_lacks(slot.holder, slot.key, name)
    if isinstance(slot, ContentsSlot) and isinstance(expected, tuple):
        return [_same_items(holder, expected, name)]
    is_broken = f"not {name(slot.is_unchanged)}({name(expected)}, {name(slot.get)}())"
    if isinstance(slot, NamesSlot):
        may_differ = f"{holder}.__dict__.keys() != {name(expected)}" if expected else f"{holder}.__dict__"
        return [miss_if(f"{may_differ} and {is_broken}")]
    return [miss_if(is_broken)]


def _class_lacks(kind: type, attribute: str, name: Callable[[Any], str]) -> list[str]:
    """Look in each base's own table, since `hasattr` on a class formats an error message only to drop it."""
    bases = kind.__mro__
    checks = [miss_if(f"{name(kind)}.__mro__ is not {name(bases)}")]
    for base in bases:
        if is_python_class(base) or attribute in vars(base):
            checks.append(miss_if(f"{name(attribute)} in {name(viewed_by(vars(base)))}"))
    return checks


def _same_items(iterable: str, expected: tuple[Any, ...], name: Callable[[Any], str]) -> str:
    if not 0 < len(expected) <= _MAX_UNROLLED_ITEMS:
        return miss_if(f"len({iterable}) != {len(expected)} or not all(map(is_, {iterable}, {name(expected)}))")
    items = [f"v{position}" for position in range(len(expected))]
    differences = (f"{item} is not {name(each)}" for item, each in zip(items, expected, strict=True))
    # Unpacking raises if the length has changed.
    return f"{', '.join(items)}, = {iterable}\n{miss_if(' or '.join(differences))}"
