"""Staged code reads and changes real Python objects. The heap guards each read and journals each change."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from mscc.staging.errors import Refusal, Restart
from mscc.staging.objects.purity import is_machinery, is_value
from mscc.staging.objects.slots import (
    CONTAINERS,
    AttributeSlot,
    ContentsSlot,
    Slot,
    held_by,
    undecided_contents,
    viewed_by,
)
from mscc.staging.objects.source import is_python_class
from mscc.staging.objects.stand_ins import UNBOUND, Choice, StandIn, Unusable, unhosted
from mscc.staging.state.guards import state_of
from mscc.staging.state.stage import Stage
from mscc.staging.values.lists import RunTimeList, has_rows
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import NeedsRunTime, Watched

if TYPE_CHECKING:
    from mscc.staging.interpreter.call_stack import CallStack


class Heap:
    stage: Stage
    stack: CallStack

    def __init__(self) -> None:
        # A callback appends to these outside lists, so their contents here are out of date.
        self.appended_lists: set[int] = set()

    def guard_contents(self, container: Any) -> None:
        """Call this before reading what is directly in a container."""
        if isinstance(container, Choice) or undecided_contents(viewed_by(container)) is not None:
            raise Refusal("what this container holds depends on a run-time condition; use it in each arm instead")
        if isinstance(container := viewed_by(container), CONTAINERS):
            self.stage.shared_arrays.require_current(container)
            if id(container) in self.appended_lists:
                self.stage.hints.reads_appended_lists = True
                raise Restart
            self.stage.guards.contents(container)
            self.stage.region.read_lists.add(id(container))

    def require_own(self, iterator: Any) -> None:
        """Refuse an iterator that another region made, since its position is not journalled."""
        if id(iterator) in self.stage.escapes.drained:
            raise Refusal("a Python callback has been given this iterator; make it a list first")
        allocation_region = self.stage.allocation_region(iterator)
        if allocation_region is not self.stage.region and (
            allocation_region is not None or id(iterator) in self.stage.guards.known
        ):
            raise Refusal(
                "this iterator was made outside the compiled function, or outside the run-time branch or loop that "
                "advances it; turn it into a list first"
            )

    def track_result(self, thing: Any) -> Any:
        """Note the containers in what uninterpreted code gave, unless they are known to be older."""
        stage = self.stage
        if isinstance(thing, tuple) or (
            isinstance(thing, (*CONTAINERS, Iterator))
            and not stage.is_local(thing)
            and id(thing) not in stage.guards.known
        ):
            if not isinstance(thing, tuple):
                stage.allocated(thing)
            if isinstance(thing, tuple | list | dict):
                for item in held_by(thing):
                    self.track_result(item)
        return thing

    def store(self, slot: Slot, value: Any, label: str) -> None:
        stage = self.stage
        if not stage.is_local(slot.holder):
            if slot.get() is unhosted(value) and not (slot.is_inherited() and stage.callbacks.are_allowed):
                stage.guards.add(slot, label, is_watched=isinstance(slot.holder, Watched))
                return
            reason = f"`{label}` lies outside the compiled function and is assigned to"
            if stage.callbacks.are_allowed or (self.stack.frames and self.stack.frame.inlining):
                stage.note_outside_store(reason)
            else:
                stage.stores.to_undo.setdefault(slot, (reason, stage.builder.location))
            if stage.region is not stage.root:
                stage.guards.add(slot, label)  # A path that skips this store keeps the old value.
            stage.note_hiding(slot)
        stage.require_changeable(slot.holder)
        stage.store(slot, value)

    def mutate(self, container: Any, action: Callable[[], Any]) -> Any:
        if not self.stage.is_local(container):
            self.note_outside_change(container)
        return self.journalled([container], action)

    def materialize(self, container: Any) -> None:
        """Give a list its real items, before a change that depends on their positions."""
        self.guard_contents(container)
        if has_rows(container):
            try:
                items = list(RunTimeList(self.stage, container))
            except NeedsRunTime:
                raise Refusal(
                    "the length of this list is known only at run time, so it can only be appended to and read, "
                    "and an item can be replaced only by one of its own shape"
                ) from None
            self.journalled([container], lambda: container.__setitem__(slice(None), items))

    def journalled(self, things: Sequence[Any], action: Callable[[], Any], *, is_library: bool = False) -> Any:
        """Run an action that may change these containers, objects and slots, and journal what it does."""
        stage, watched, objects = self.stage, list[tuple[Slot, Any]](), []
        for thing in (each.base if isinstance(each, np.flatiter) else each for each in things):
            if isinstance(thing, CONTAINERS):
                thing = stage.owner_of_memory(thing)
                slot: Slot = ContentsSlot(thing)
                stage.guards.contents(thing)
                stage.prepare(slot)
                if any(
                    id(thing) in each
                    for each in (
                        stage.aliasing.containers,
                        stage.aliasing.copied,
                        stage.escapes.logged,
                        stage.guards.known,
                    )
                ) or (thing in stage.shared_arrays or stage.arrays.is_watched(thing)):
                    watched.append((slot, slot.get()))
            elif isinstance(thing, Slot):
                stage.reserve(thing.holder, thing.key)
                watched.append((thing, thing.get()))
            elif _has_attributes(thing) and (id(thing) in stage.guards.known or stage.is_local(thing)):
                for name in _attributes(thing):
                    stage.reserve(thing, name)
                objects.append((thing, _attributes(thing)))
        start = len(stage.stores.outside)
        try:
            return action()
        finally:
            changes = [(slot, old) for slot, old in watched if not slot.is_unchanged(old, slot.get())]
            for thing, old in objects:
                new = _attributes(thing)
                names = [name for name in old | new if old.get(name, UNBOUND) is not new.get(name, UNBOUND)]
                changes += ((AttributeSlot(thing, name), old.get(name, UNBOUND)) for name in names)
            for slot, old in changes:
                stage.journal(slot, old)
            interpreted = set(stage.stores.outside[start:])
            for slot, old in changes:
                if is_library and slot not in interpreted and not stage.is_local(slot.holder):
                    self._require_setting(slot, old)
                self._note_change(slot, is_library=is_library)

    def _require_setting(self, slot: Slot, old: Any) -> None:
        """Check a change that one of mscc's methods made to its object. It must be the same in every call."""
        stage = self.stage
        if type(old) in (int, float) and not isinstance(slot.holder, Watched):
            stage.host(slot.holder)
        if stage.region is not stage.root:
            raise Refusal(
                f"this call changes `{stage.guards.label(slot.holder)}` under a condition that is known only at run "
                "time; change it outside the compiled function"
            )

    def _note_change(self, slot: Slot, *, is_library: bool) -> None:
        stage, holder = self.stage, slot.holder
        stage.note_store(slot)
        if isinstance(holder, np.ndarray):
            stage.arrays.note_change(holder)
        stage.require_changeable(holder)
        # mscc's own methods only make settings, which a package has no use for afterwards.
        if not (stage.is_local(holder) or is_library):
            self.note_outside_change(holder)
        if not isinstance(slot, ContentsSlot):
            return
        stage.shared_arrays.note_change(holder)
        reason = "this container may be one that was changed through another name; copy it where the two part"
        for alias in stage.aliasing.containers.get(id(holder), ()):
            if (region := stage.allocation_region(alias)) is None or region.is_open:
                stage.store(ContentsSlot(alias), Unusable(reason))

    def note_outside_change(self, container: Any) -> None:
        label = self.stage.guards.label(container)
        self.stage.note_outside_store(f"`{label}` lies outside the compiled function and is changed")


def _has_attributes(thing: Any) -> bool:
    if isinstance(thing, type | ModuleType):
        return is_python_class(thing) if isinstance(thing, type) else False
    is_object = is_python_class(type(thing)) or isinstance(thing, SimpleNamespace)
    return (
        is_object and not (is_value(thing) or isinstance(thing, Tensor | StandIn | tuple)) and not is_machinery(thing)
    )


def _attributes(thing: Any) -> dict[str, Any]:
    return dict(vars(thing)) if isinstance(thing, type) else state_of(thing)
