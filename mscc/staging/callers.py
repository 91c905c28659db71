"""The user's line, for an error that arises while Python itself is running their code."""

from __future__ import annotations

import inspect
import sys
from typing import Any

from mscc.ir import Location
from mscc.staging.source import is_user_module


def caller() -> Location | None:
    """The innermost place on the stack that is the user's."""
    frame: Any = sys._getframe()
    while frame is not None and not is_user_module(frame.f_code.co_filename, frame.f_globals):
        frame = frame.f_back
    if frame is None:
        return None
    info = inspect.getframeinfo(frame)
    return Location(info.filename, info.lineno, info.function, "".join(info.code_context or ()).strip())
