"""Some of NumPy's ways to fill an array call `float` on each value, and no other hook of a tensor.

The tape must tell those from the user's own `float(x)`, which stops a gradient. Only the caller's bytecode can.
"""

from __future__ import annotations

import dis
import functools
import operator
from types import BuiltinFunctionType, CodeType, FrameType
from typing import Any

import numpy as np

_WRITERS: dict[str, Any] = {
    "__setitem__": operator.setitem,
    "setitem": operator.setitem,
    "fill": np.ndarray.fill,
    "fromiter": np.fromiter,
}


def array_writer_at(frame: FrameType) -> Any:
    """Return the function that writes numbers into an array, if the frame is calling one, and otherwise None."""
    if dis.opname[frame.f_code.co_code[frame.f_lasti]] in ("STORE_SUBSCR", "STORE_SLICE"):
        return operator.setitem
    load = _load_of_callee(frame.f_code, frame.f_lasti)
    if load is None:
        return None
    if load.opname in ("LOAD_ATTR", "LOAD_METHOD"):
        return _WRITERS.get(load.argval)
    # Python may fuse this load with that of the first argument, or with an earlier store.
    names = load.argval if isinstance(load.argval, tuple) else (load.argval,)
    name = names[-1] if load.opname.startswith("STORE") else names[0]
    callee = frame.f_locals.get(name, frame.f_globals.get(name))
    return _WRITERS.get(callee.__name__) if isinstance(callee, BuiltinFunctionType) else None


@functools.lru_cache(maxsize=1024)
def _load_of_callee(code: CodeType, offset: int) -> dis.Instruction | None:
    """Return the last load of a name whose source starts where that of the call at `offset` does."""
    *earlier, call = (each for each in dis.get_instructions(code) if each.offset <= offset)
    if "CALL" not in call.opname:
        return None
    loads = [each for each in reversed(earlier) if "LOAD" in each.opname and "CONST" not in each.opname]
    if (start := _start_of(call)) is not None:
        return next((each for each in loads if _start_of(each) == start), None)
    # Python 3.10 records no columns, so any writer that is named on this line counts.
    line_start = max((each.offset for each in earlier if each.starts_line), default=0)
    return next((each for each in loads if each.offset >= line_start and each.argval in _WRITERS), None)


def _start_of(instruction: dis.Instruction) -> tuple[int, int] | None:
    span = getattr(instruction, "positions", None)
    return None if span is None or span.col_offset is None else (span.lineno, span.col_offset)
