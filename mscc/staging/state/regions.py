"""Run-time branches and loops, and `try` and `with` statements, surround the code that is being staged."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from mscc.ir import Block, Symbol
from mscc.staging.objects.slots import Slot
from mscc.staging.objects.stand_ins import UNBOUND

# Staging puts this attribute on an exception.
_REGION = "_mscc_region"


class Region:
    """This is an arm or a loop body, with the old value of each older slot that it stored to."""

    def __init__(self, depth: int) -> None:
        self.block = Block()
        self.depth = depth
        self.is_open = True
        self.changes: dict[Slot, Any] = {}
        # The attributes among them whose old value was the class's.
        self.inherited: set[Slot] = set()
        # Values made from here on belong to the region.
        self.first_serial = Symbol().serial
        # The lists whose contents it looked at.
        self.read_lists: set[int] = set()
        # Whether one call may run it more than once.
        self.repeats = False
        # How often it has received each callback's result.
        self.received: Counter[Hashable] = Counter()

    def changed(self) -> dict[Slot, Any]:
        """Return the present value of each slot that differs from its old one."""
        pairs = ((slot, old, slot.get()) for slot, old in self.changes.items())
        hidden = {slot for slot in self.inherited if not slot.is_inherited()}
        return {slot: new for slot, old, new in pairs if slot in hidden or not slot.is_unchanged(old, new)}

    def roll_back(self) -> None:
        for slot, old in reversed(self.changes.items()):
            if slot in self.inherited:
                if not slot.is_inherited():
                    slot.set(UNBOUND)
            elif not slot.is_unchanged(old, slot.get()):
                slot.set(old)


@dataclass
class Scope:
    """This is the body of a `try` or a `with`."""

    # Stages what runs when an error leaves it, and says whether that swallows the error.
    clean_up: Callable[[BaseException], Any] | None = None
    # What its `except` clauses name.
    catches: tuple[Any, ...] = ()

    def intercepts(self, kind: type[BaseException]) -> bool:
        return self.clean_up is not None or issubclass(kind, self.catches)


def note_region(error: BaseException, region: Region) -> None:
    vars(error).setdefault(_REGION, region.first_serial)


def is_from_region(error: BaseException, region: Region) -> bool:
    """Return whether it was raised right there, and not in a run-time branch or loop inside it."""
    return bool(vars(error).get(_REGION, region.first_serial) == region.first_serial)
