"""Makes threads take turns, so that none loses another's update.

A turn covers a whole compiled call, from its guards to its last store, or one eager write, or one staging. It says
what it reads and writes, and waits only for the turns of other threads that write what it touches or touch what it
writes. A turn that finds no other in `queue` takes no lock.

A call has written nothing while it is in a callback, and the callback may be waiting for another thread. So other
turns may pass it then, unless both write one thing.
"""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from mscc.tensors.memory import host_array, owner_of
from mscc.tensors.residence import is_shared
from mscc.tensors.tensor import Tensor
from mscc.tensors.views import living_sources

R = TypeVar("R")
# The seconds that a turn waits for something that might be waiting for it, where to go ahead loses no update.
_PATIENCE = 1.0
# The seconds after which a waiting thread looks again unasked. Ctrl-C may have cut short the thread that would tell it.
_POLL = 0.05
# Every staging writes this. It changes outside objects for a while, so only one thread may stage at a time.
_STAGING = "staging"
# Nothing tells which allocation another library's array is part of.
_SHARED_GPU_MEMORY = "shared GPU memory"


@dataclass
class Claim:
    """Keys for what a turn reads and writes."""

    reads: set[Hashable] = field(default_factory=set)
    writes: set[Hashable] = field(default_factory=set)


def keys_of(things: Iterable[Any]) -> Iterator[Hashable]:
    """Tensors and arrays that may share memory have a key in common."""
    for thing in things:
        yield id(thing)
        if host_array(thing) is not None:
            yield id(owner_of(thing))
        if isinstance(thing, Tensor) and is_shared(thing):
            yield _SHARED_GPU_MEMORY


def keys_of_place(holder: Any, name: Hashable) -> Iterable[Hashable]:
    """For an attribute or a variable, or without a name for all that a container holds."""
    return [(id(holder), name)] if name else keys_of([holder])


class Turn:
    """Class-level defaults keep one cheap to make."""

    thread: int
    # What every call of its kind touches, and the tensors and containers that this one touches besides.
    claim = Claim()
    read: Sequence[Any] = ()
    written: Sequence[Any] = ()
    # A turn counts as begun until it has found that it must wait, since one that is alone just begins.
    has_begun = True
    is_waiting = False
    # When its present callback began.
    paused_at: float | None = None
    _own_claim: Claim | None = None

    @property
    def is_staging(self) -> bool:
        return _STAGING in self.claim.writes

    def claims(self) -> tuple[Claim, Claim]:
        """Only under `_changed`. Keys are worked out only when two turns meet."""
        if self._own_claim is None:
            sources = [source for each in self.written if isinstance(each, Tensor) for source in living_sources(each)]
            self._own_claim = Claim(set(keys_of(self.read)), set(keys_of([*self.written, *sources])))
        return self.claim, self._own_claim

    def overwrites(self, other: Turn) -> bool:
        return any(not a.writes.isdisjoint(b.writes) for a in self.claims() for b in other.claims())

    def disturbs(self, other: Turn) -> bool:
        """Whether it writes what the other reads."""
        return any(not a.writes.isdisjoint(b.reads) for a in self.claims() for b in other.claims())

    def conflicts(self, other: Turn) -> bool:
        return other.thread != self.thread and (self.overwrites(other) or self.disturbs(other) or other.disturbs(self))


# The turns that have begun or are waiting, oldest first. Each operation on it is atomic.
queue: dict[Turn, None] = {}
_changed = threading.Condition()


def _after_fork() -> None:
    """The child lacks the other threads."""
    global _changed
    _changed = threading.Condition()
    for turn in list(queue):
        if turn.thread != threading.get_ident():
            del queue[turn]


os.register_at_fork(after_in_child=_after_fork)


def new_turn(claim: Claim = Turn.claim, read: Sequence[Any] = (), written: Sequence[Any] = ()) -> Turn:
    turn = Turn()
    turn.thread, turn.claim, turn.read, turn.written = threading.get_ident(), claim, read, written
    return turn


def take(turn: Turn, function: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
    """Calls `function` in this turn. It is no context manager, because Ctrl-C can skip one's exit."""
    try:
        queue[turn] = None
        if len(queue) > 1:
            wait(turn)
        return function(*args, **kwargs)
    finally:
        del queue[turn]
        if queue:
            wake()


def wake() -> None:
    with _changed:
        _changed.notify_all()


def widen(turn: Turn, read: Sequence[Any], written: Sequence[Any]) -> bool:
    """Gives a turn other tensors and containers. False if it had to wait, and others may have had a turn meanwhile."""
    with _changed:
        turn.read, turn.written, turn._own_claim = read, written, None
    return len(queue) == 1 or not wait(turn)


def staging_turn() -> Turn:
    return new_turn(Claim(writes={_STAGING}))


def reserve(holder: Any, name: Hashable) -> bool:
    """Keeps other threads' calls away from a place that staging is about to change, until it has changed it back.

    False if it had done so already.
    """
    turn = _innermost()
    if turn is None or not turn.is_staging or not (keys := set(keys_of_place(holder, name)) - turn.claim.writes):
        return False
    turn.claim.writes |= keys
    if len(queue) > 1:
        wait(turn, keeps_claim=True)
    return True


def paused(callback: Callable[..., R], /, *args: Any) -> R:
    """Calls a callback of the compiled call whose turn it is."""
    turn = _innermost()
    if turn is None or turn.is_staging or turn.paused_at is not None:
        return callback(*args)
    turn.paused_at = since = time.monotonic()
    try:
        if len(queue) > 1:
            wake()
        return callback(*args)
    finally:
        turn.paused_at = None
        if len(queue) > 1:
            wait(turn, keeps_claim=True, paused_at=since)


def _innermost() -> Turn | None:
    thread = threading.get_ident()
    return next((turn for turn in reversed(list(queue)) if turn.thread == thread), None)


def wait(turn: Turn, *, keeps_claim: bool = False, paused_at: float | None = None) -> bool:
    """Returns when the turn may go on, and says whether it had to wait. Meanwhile it counts as `paused_at`."""
    start, has_waited = time.monotonic(), False
    with _changed:
        outer = [other for other in list(queue) if other.thread == turn.thread and other is not turn]
        _remember(turn, outer)
        is_first = not (outer or keeps_claim)
        try:
            turn.has_begun, turn.is_waiting, turn.paused_at = keeps_claim, True, paused_at
            while _is_blocked(turn) or (is_first and time.monotonic() < start + _PATIENCE and _is_behind(turn)):
                if not is_first and _waits_for_itself(turn):
                    raise NotImplementedError(
                        "two threads are each inside a compiled call, and from there each needs to write what the "
                        "other's call writes; make one of the inner calls outside its compiled function"
                    )
                if not has_waited:
                    _changed.notify_all()  # Others may have taken it for begun.
                has_waited = True
                _changed.wait(_POLL)
        finally:
            turn.has_begun, turn.is_waiting, turn.paused_at = True, False, None
    return has_waited


def _remember(turn: Turn, outer: list[Turn]) -> None:
    """Later calls claim from the start what their callbacks will write, so that two cannot wait for each other."""
    for caller in outer:
        if caller.paused_at is not None and caller.claim is not Turn.claim and not turn.is_staging:
            caller.claim.writes |= turn.claim.writes


def _blocked_until(turn: Turn, other: Turn) -> float:
    """The time until which `other`, as it is now, holds the turn back."""
    paused_at = other.paused_at
    if not (other.has_begun and turn.conflicts(other)):
        return -math.inf
    # Staging undoes what it writes.
    if paused_at is None or (turn.overwrites(other) and not turn.is_staging):
        return math.inf
    return paused_at + _PATIENCE if turn.is_staging or turn.disturbs(other) else -math.inf


def _is_blocked(turn: Turn) -> bool:
    return any(_blocked_until(turn, other) > time.monotonic() for other in list(queue))


def _is_behind(turn: Turn) -> bool:
    """Whether an older turn is waiting, and would wait for this one too. Readers could starve a writer otherwise."""
    turns = list(queue)
    in_callbacks = [other for other in turns if other.paused_at is not None and not other.is_waiting]
    return any(
        older.is_waiting and turn.conflicts(older) and not any(map(older.conflicts, in_callbacks))
        for older in turns[: turns.index(turn)]
    )


def _waits_for_itself(turn: Turn) -> bool:
    turns, pending, threads = list(queue), [turn], set[int]()
    while pending:
        waiting = pending.pop()
        found = {other.thread for other in turns if _blocked_until(waiting, other) == math.inf} - threads
        threads |= found
        pending += [other for other in turns if other.is_waiting and other.thread in found]
    return turn.thread in threads
