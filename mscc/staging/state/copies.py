"""A callback gets copies of the lists, arrays and objects that the compiled function has made.

If the callback changes one or keeps it, and the function goes on to use the original, the copy must take its place.
"""

from __future__ import annotations

import sys
import threading
from typing import Any

from mscc.staging.objects.slots import CONTAINERS, ContentsSlot
from mscc.staging.state.guards import state_of


class Copies:
    def __init__(self) -> None:
        self.originals: list[Any] = []
        self.are_used_later = False
        self._made = threading.local()

    def position_of(self, original: Any) -> int:
        if not any(each is original for each in self.originals):
            self.originals.append(original)
        return next(position for position, each in enumerate(self.originals) if each is original)

    def made(self, position: int, copy: Any) -> Any:
        """Register a copy, so that an object that the callback is given twice is one object."""
        return vars(self._made).setdefault("copies", {}).setdefault(position, copy)

    def take(self) -> dict[int, Any]:
        """Return the copies that have been made since the last time."""
        copies: dict[int, Any] = vars(self._made).pop("copies", {})
        return copies


def _state(copy: Any) -> Any:
    return ContentsSlot(copy if isinstance(copy, CONTAINERS) else state_of(copy)).get()


def contents_of(copies: dict[int, Any]) -> list[Any]:
    """Return what `have_changed` compares with."""
    return [_state(copy) for copy in copies.values()]


def have_changed(copies: dict[int, Any], contents: list[Any]) -> bool:
    return not all(map(ContentsSlot(None).is_unchanged, contents, contents_of(copies)))


def references_to(things: list[Any]) -> int:
    """Count the references to them, which grows if something keeps one."""
    return sum(map(sys.getrefcount, things))
