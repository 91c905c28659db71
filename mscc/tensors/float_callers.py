"""Some of NumPy's ways to fill an array call `float` on each value, and no other hook of a tensor.

The tape must tell those from the user's own `float(x)` or `math.sin(x)`, which stop a gradient. Only the caller's
bytecode can. NumPy may be reached in any number of ways, so a conversion stops a gradient only if it is known to be
meant.
"""

from __future__ import annotations

import array
import dis
import functools
import inspect
from dataclasses import dataclass
from types import BuiltinFunctionType, CodeType, FrameType, MemberDescriptorType, MethodDescriptorType
from typing import Any

import numpy as np

# What an error calls a conversion whose cause is not known.
IMPLICIT = "float"
_ARRAY_WRITERS = ("__setitem__", "setitem", "fill", "fromiter")
# The built-in functions of these modules and types take Python's floats.
_TAKE_FLOATS = ("math", "cmath", "time", "_struct", "_statistics", "array")
_APPLY_A_FUNCTION = (map, filter, sorted, min, max)
_NAME_LOADS = ("LOAD_FAST", "LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_CLASSDEREF", "STORE_FAST_LOAD_FAST")

# A variable, and then the attributes that are read from it in turn.
Dotted = tuple[str, ...]


@dataclass(frozen=True)
class _Site:
    """This is what the source of one instruction says."""

    opname: str
    is_remainder: bool
    # The names that it starts with, if it is a call. Python 3.10 records no columns, so there any on its line count.
    callees: tuple[Dotted, ...]
    # The names in it that start no call.
    operands: tuple[Dotted, ...]
    names: tuple[Dotted, ...]


def implicit_conversion_at(frame: FrameType) -> str | None:
    """Return the name of what is taking a tensor for a float in this frame, or None if the user asked for that."""
    site = _site(frame.f_code, frame.f_lasti)
    if site.opname in ("STORE_SUBSCR", "STORE_SLICE"):
        return "setitem"
    if site.is_remainder:
        return None  # It formats a string.
    callees = [_resolved(frame, each) for each in site.callees]
    if len(callees) == 1 and _takes_floats(callees[0]):
        return None
    named = [_resolved(frame, each) for each in site.names]
    spellings = [*(getattr(each, "__name__", "") for each in named if _is_built_in(each)), *(x[-1] for x in site.names)]
    if writer := next((each for each in spellings if each in _ARRAY_WRITERS), None):
        return writer.strip("_")
    if any(each is function for each in named for function in _APPLY_A_FUNCTION):
        callees += [_resolved(frame, each) for each in site.operands]  # As in `map(float, losses)`.
    callees += [each.__reduce__()[1][0] for each in named if type(each) is map]
    return None if any(map(_takes_floats, callees)) else IMPLICIT


def _is_built_in(thing: Any) -> bool:
    return isinstance(thing, BuiltinFunctionType | MethodDescriptorType)


def _takes_floats(function: Any) -> bool:
    if isinstance(function, type):
        return issubclass(function, float | complex | array.array) and not issubclass(function, np.generic)
    owner = getattr(function, "__objclass__", function) if _is_built_in(function) else None
    return getattr(owner, "__module__", None) in _TAKE_FLOATS


def _resolved(frame: FrameType, dotted: Dotted) -> Any:
    """Return what the name stands for, as far as that can be found without running any code."""
    scopes = frame.f_locals, frame.f_globals, frame.f_builtins
    thing = next((scope[dotted[0]] for scope in scopes if dotted[0] in scope), None)
    for name in dotted[1:]:
        holder, thing = thing, inspect.getattr_static(thing, name, None)
        if isinstance(thing, MemberDescriptorType):
            thing = getattr(holder, name, None)
    while isinstance(thing, functools.partial | staticmethod):
        thing = thing.func if isinstance(thing, functools.partial) else thing.__func__
    return thing


@functools.lru_cache(maxsize=1024)
def _site(code: CodeType, offset: int) -> _Site:
    *earlier, own = (each for each in dis.get_instructions(code) if each.offset <= offset)
    is_remainder = own.opname == "BINARY_MODULO" or (own.opname == "BINARY_OP" and own.argrepr in ("%", "%="))
    if (span := _span(own)) is None:
        line_start = max((each.offset for each in earlier if each.starts_line), default=0)
        names = tuple(dotted for _, dotted in _names([each for each in earlier if each.offset >= line_start]))
        return _Site(own.opname, is_remainder, names, names, names)
    # What is unpacked or iterated over may stand anywhere on the line.
    first, last = span if "CALL" in own.opname else ((span[0][0], 0), (span[1][0] + 1, 0))
    within = [each for each in earlier if (start := _start(each)) and first <= start < last]
    call_starts = {_start(each) for each in (*within, own) if "CALL" in each.opname}
    found = _names(within)
    callees = tuple(dotted for start, dotted in found if start == span[0] and "CALL" in own.opname)
    operands = tuple(dotted for start, dotted in found if start not in call_starts)
    return _Site(own.opname, is_remainder, callees, operands, tuple(dotted for _, dotted in found))


def _names(instructions: list[dis.Instruction]) -> list[tuple[Any, Dotted]]:
    """Return each name that these load, with where its source starts. One that has no variable starts with ""."""
    found: list[tuple[Any, Dotted]] = []
    continues = False
    for each in instructions:
        if each.opname.startswith(_NAME_LOADS):
            # Python may fuse a load with the next one, or with an earlier store.
            first, *rest = each.argval if isinstance(each.argval, tuple) else (each.argval,)
            names = rest if each.opname.startswith("STORE") else [first, *rest]
            found += [(None if at else _start(each), (name,)) for at, name in enumerate(names)]
            continues = True
        elif each.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            start, dotted = found.pop() if continues else (None, ("",))
            found.append((start, (*dotted, each.argval)))
            continues = True
        elif each.opname != "EXTENDED_ARG":
            continues = False
    return found


def _span(instruction: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]] | None:
    at = getattr(instruction, "positions", None)
    if at is None or at.col_offset is None:
        return None
    return (at.lineno, at.col_offset), (at.end_lineno, at.end_col_offset)


def _start(instruction: dis.Instruction) -> tuple[int, int] | None:
    return span[0] if (span := _span(instruction)) else None
