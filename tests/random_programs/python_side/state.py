"""Flattens all that a script could observe into a table, so that two runs can be compared entry by entry."""

import array
import contextvars
import enum
import functools
import io
import itertools
import logging
import math
import operator
import os
import queue
import random
import sqlite3
import threading
import types
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import mscc as ms

_LOCKS = (type(threading.Lock()), type(threading.RLock()))
_MAX_ITEMS = 100


class Entry(NamedTuple):
    value: Any
    # Only a callback can change it, so a call that fails does not change it back.
    is_effect: bool = False

    def __str__(self):
        value = self.value
        return f"{value.dtype}{value.tolist()}" if isinstance(value, np.ndarray) else repr(value)[:200]


ABSENT = Entry(...)


def _effect_state(thing):
    """How far a stream or a source has come, or None for other objects."""
    if isinstance(thing, io.IOBase):
        return thing.getvalue() if isinstance(thing, io.StringIO) else thing.closed
    if isinstance(thing, queue.Queue):
        return len(thing.queue), list(thing.queue)[-3:]
    if isinstance(thing, sqlite3.Connection):
        return list(thing.iterdump())
    if isinstance(thing, random.Random):
        return hash(thing.getstate()[1])
    if isinstance(thing, np.random.Generator):
        return thing.bit_generator.state
    if isinstance(thing, _LOCKS):
        return "unlocked" in repr(thing)
    if isinstance(thing, types.GeneratorType):
        variables = thing.gi_frame.f_locals.values() if thing.gi_frame else ()
        return [_effect_state(each) if isinstance(each, Iterator) else each for each in variables]
    if isinstance(thing, Iterator):
        return repr(thing) if isinstance(thing, itertools.count) else operator.length_hint(thing)
    return None


def _parts(thing):
    """The objects that this one holds, by the text that reaches each."""
    if isinstance(thing, Mapping):
        return {".keys()": repr(list(thing)), **{f"[{key!r}]": item for key, item in thing.items()}}
    if isinstance(thing, list | tuple | deque | array.array | bytearray):
        items = list(enumerate(thing))
        ends = items if len(items) <= _MAX_ITEMS else items[:3] + items[-3:]
        return {".__len__()": len(thing), **{f"[{at}]": item for at, item in ends}}
    if isinstance(thing, contextvars.ContextVar):
        return {".get()": thing.get()}
    if isinstance(thing, functools.partial):
        return {".keywords": thing.keywords}
    if isinstance(thing, types.FunctionType):
        if thing.__module__ != "script":
            return {}
        cells = {f".__closure__[{at}]": cell.cell_contents for at, cell in enumerate(thing.__closure__ or ())}
        parts = cells | {".__defaults__": thing.__defaults__, ".calls": getattr(thing, "calls", None)}
        return {step: part for step, part in parts.items() if part is not None and part is not thing}
    if isinstance(thing, logging.Logger):
        return {".level": thing.level, ".handlers": len(thing.handlers)}
    if isinstance(thing, ms.nn.Cell):
        names = [name for name in ("gain", "bias", "extra", "weight") if hasattr(thing, name)]
    elif isinstance(thing, types.ModuleType):
        names = {"gain"} & vars(thing).keys() if thing.__name__ == "helpers" else ()
    elif isinstance(thing, type):
        names = [name for name, value in vars(thing).items() if isinstance(value, int | float | ms.Tensor)]
    elif type(thing).__module__ in ("script", "types", "argparse", "collections"):
        names = getattr(type(thing), "__slots__", ()) or vars(thing)
    else:
        names = ()
    return {f".{name}": getattr(thing, name) for name in names if not name.startswith("__")}


def _flatten(path, thing, table):
    if isinstance(thing, ms.Tensor):
        table[path] = Entry(np.array(thing.asnumpy()))
    elif isinstance(thing, np.ndarray) and thing.dtype.kind in "OV":
        _flatten(path, thing.tolist(), table)
    elif isinstance(thing, np.ndarray | np.generic):
        table[path] = Entry(np.array(thing))
    elif thing is None or isinstance(thing, int | float | complex | str | bytes):
        table[path] = Entry(thing)
    elif isinstance(thing, set | enum.Enum):
        table[path] = Entry(repr(sorted(thing) if isinstance(thing, set) else thing))
    elif (state := _effect_state(thing)) is not None:
        table[path] = Entry(state, is_effect=True)
    else:
        for step, part in _parts(thing).items():
            _flatten(path + step, part, table)


def observe(variables, printed):
    """The script's variables, its working folder, and what else of the process it may change."""
    table = {}
    for name, thing in variables.items():
        if not name.startswith("__"):
            _flatten(name, thing, table)
    outside = {f"the file {path}": path.is_dir() or path.read_bytes() for path in Path().iterdir()}
    outside |= {f"${name}": os.environ[name] for name in os.environ if name.startswith("MSCC_TESTER_")}
    outside |= {"what was printed": printed, "the state of random": hash(random.getstate()[1])}
    outside["the seed of mscc"] = ms.get_seed()
    outside["the state of np.random"] = hash((np.random.get_state()[1].tobytes(), np.random.get_state()[2]))
    return table | {name: Entry(value, is_effect=True) for name, value in outside.items()}


def agree(got, wanted):
    """Floats agree to rounding, and all else exactly. A number counts by its value, whatever holds it."""
    if isinstance(got, np.ndarray) and isinstance(wanted, np.ndarray):
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            return False
        if wanted.dtype.kind != "f":
            return np.array_equal(got, wanted)
        rounding = 8 * np.finfo(wanted.dtype).eps
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        return np.allclose(got, wanted, rtol=0, atol=rounding * scale, equal_nan=True)
    got, wanted = (each.tolist() if isinstance(each, np.ndarray) else each for each in (got, wanted))
    if isinstance(got, float) and isinstance(wanted, float):
        return math.isclose(got, wanted, rel_tol=1e-12) or (math.isnan(got) and math.isnan(wanted))
    return got == wanted
