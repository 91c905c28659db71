"""This module makes `finally` and `with` run when the program fails.

Compiled code does not unwind. So the cleanups around a place that may fail are staged there, before the failure, as a
landing pad. A call that fails makes none of its stores, and those of a cleanup are therefore made by a callback.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mscc.staging.callbacks.host_calls import call_at_run_time
from mscc.staging.callbacks.messages import raise_at_run_time
from mscc.staging.errors import CannotRoll, NeverReturns, Refusal, is_from_program
from mscc.staging.objects.slots import Slot, TensorSlot
from mscc.staging.objects.stand_ins import HostValue
from mscc.staging.state.effect_log import current_log, leave
from mscc.staging.state.regions import Region, Scope
from mscc.staging.state.stage import Stage
from mscc.staging.values.marshalling import keeping_parameters
from mscc.tensors.tensor import wrap
from mscc.tensors.trace import NeedsRunTime

# On an exception: the outside places that cleanups have stored to on its way.
_STORED = "_mscc_stored"


@contextmanager
def scope(stage: Stage, entered: Scope) -> Iterator[Scope]:
    stage.scopes.append(entered)
    outer = stage.builder.before_failure
    if entered.clean_up is not None:
        stage.builder.before_failure = lambda error: stage_landing_pad(stage, error)
    try:
        yield entered
    finally:
        stage.scopes.pop()
        stage.builder.before_failure = outer


def run_cleanup(stage: Stage, error: BaseException, cleanup: Callable[[BaseException], Any]) -> Any:
    """Stage a cleanup that `error` passes, and note what it stores."""
    start = len(stage.stores.outside)
    swallows = cleanup(error)
    vars(error).setdefault(_STORED, []).extend(stage.stores.outside[start:])
    return swallows


def has_stores(error: BaseException) -> bool:
    return bool(vars(error).get(_STORED))


def stage_landing_pad(stage: Stage, error: BaseException) -> None:
    """Stage the cleanups around this place, for an error that the program is about to raise."""
    if not (has_stores(error) or stage.builder.before_failure):
        return
    scopes, hook, location = stage.scopes, stage.builder.before_failure, stage.builder.location
    region = Region(len(stage.regions))
    region.block = stage.builder.block
    try:
        with stage.inside(region):
            for depth, each in reversed(list(enumerate(scopes))):
                stage.scopes = scopes[:depth]
                stage.builder.before_failure = hook if any(outer.clean_up for outer in stage.scopes) else None
                if each.clean_up is not None and not _passes(stage, error, each.clean_up):
                    break
                stage.builder.location = location
            else:
                _commit_stores(stage, error)
    finally:
        stage.scopes, stage.builder.before_failure = scopes, hook


def _passes(stage: Stage, error: BaseException, cleanup: Callable[[BaseException], Any]) -> bool:
    """Stage one cleanup, and return False if it ends the call itself."""
    location = stage.builder.location
    try:
        swallows = run_cleanup(stage, error, cleanup)
    except NeverReturns:
        return False
    except BaseException as other:
        if other is error:
            return True
        if not is_from_program(other) or isinstance(other, Refusal | CannotRoll | NeedsRunTime):
            raise
        raise_at_run_time(stage, other)
        return False
    if swallows is not False:
        raise Refusal(
            f"a `with`, `except` or `finally` would have to swallow the {type(error).__name__} that {location} may "
            "raise at run time, and compiled code cannot catch; test for the condition with `if` instead"
        )
    return True


def _commit_stores(stage: Stage, error: BaseException) -> None:
    """Make the stores of the cleanups that the error has passed, since the call is about to fail."""
    captures = {id(capture.proxy): capture for capture in stage.inputs.captures.values()}
    slots, values, tensors, contents = list[Slot](), [], [], []
    for slot in dict.fromkeys(vars(error).pop(_STORED, ())):
        original = next((region.changes[slot] for region in stage.regions if slot in region.changes), slot.get())
        if slot.is_unchanged(original, slot.get()):
            continue
        if isinstance(slot, TensorSlot) and id(slot.holder) in captures:
            tensors.append(captures[id(slot.holder)].tensor)
            contents.append(wrap(slot.get()))
        elif not isinstance(slot, TensorSlot):
            slots.append(slot)
            values.append(keeping_parameters(stage, slot.get()))

    def store(values: Sequence[Any], contents: Sequence[Any]) -> None:
        for slot, value in zip(slots, values, strict=True):
            slot.set(value)
        for tensor, new in zip(tensors, contents, strict=True):
            tensor[...] = new

    if slots or tensors:
        reason = "a cleanup changes something outside the compiled function before an error leaves it"
        call_at_run_time(stage, store, (tuple(values), tuple(contents)), {}, reason, sees_outside=False)


def _enter(manager: Any) -> Any:
    if not hasattr(type(manager), "__enter__"):
        raise TypeError(f"'{type(manager).__name__}' object does not support the context manager protocol")
    entered = type(manager).__enter__(manager)
    if (log := current_log()) is not None:
        log.managers.append(manager)
    return entered


def _leave(manager: Any, error: BaseException | None) -> None:
    if (log := current_log()) is not None:
        log.managers.pop()
    leave(manager, error)


def enter_at_run_time(stage: Stage, manager: HostValue) -> HostValue:
    """Enter the manager in a callback. The call's log exits it if the call ends before `leave_at_run_time`."""
    return call_at_run_time(stage, _enter, (manager,), {}, "this context manager must run anew", is_effect=True)


def leave_at_run_time(stage: Stage, manager: HostValue, error: BaseException | None) -> bool:
    call_at_run_time(stage, _leave, (manager, error), {}, "this context manager must run anew", is_effect=True)
    return False
