"""Transactions order the threads that touch the same state, so that none loses another's update.

A transaction covers a whole compiled call, from its guards to its last store, or one eager write, or one staging. It
declares what it reads and writes, and waits only for other threads' transactions that write what it touches or touch
what it writes. One that finds no other in `queue` takes no lock.

A call has written nothing while it is in a callback, and the callback may be waiting for another thread. So other
transactions may pass it then, unless both write one thing.
"""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from mscc.tensors.gpu_storage import is_shared
from mscc.tensors.memory import host_array, owner_of
from mscc.tensors.tensor import Tensor
from mscc.tensors.views import living_sources

R = TypeVar("R")
# The seconds that a transaction waits for something that might be waiting for it, where to go ahead loses no update.
_TIMEOUT = 1.0
# The seconds after which a waiting thread looks again unasked. Ctrl-C may have cut short the thread that would tell it.
_POLL_INTERVAL = 0.05
# Every staging writes this. It changes outside objects for a while, so only one thread may stage at a time.
_STAGING = "staging"
# Nothing tells which allocation another library's array is part of.
_SHARED_GPU_MEMORY = "shared GPU memory"


@dataclass
class AccessSet:
    """This holds the keys for what a transaction reads and writes."""

    reads: set[Hashable] = field(default_factory=set)
    writes: set[Hashable] = field(default_factory=set)


def keys_of(things: Iterable[Any]) -> Iterator[Hashable]:
    """Yield their keys. Tensors and arrays that may share memory have a key in common."""
    for thing in things:
        yield id(thing)
        if host_array(thing) is not None:
            yield id(owner_of(thing))
        if isinstance(thing, Tensor) and is_shared(thing):
            yield _SHARED_GPU_MEMORY


def keys_of_place(holder: Any, name: Hashable) -> Iterable[Hashable]:
    """Return the keys for an attribute or a variable, or without a name for all that a container holds."""
    return [(id(holder), name)] if name else keys_of([holder])


class Transaction:
    """This is one compiled call, eager write or staging. Class-level defaults keep one cheap to make."""

    thread: int
    # What every call of its kind touches, and the tensors and containers that this one touches besides.
    accesses = AccessSet()
    read: Sequence[Any] = ()
    written: Sequence[Any] = ()
    # A transaction counts as begun until it has found that it must wait, since one that is alone just begins.
    has_begun = True
    is_waiting = False
    # When its present callback began.
    paused_at: float | None = None
    _own_accesses: AccessSet | None = None

    @property
    def is_staging(self) -> bool:
        return _STAGING in self.accesses.writes

    def access_sets(self) -> tuple[AccessSet, AccessSet]:
        """Return what it touches. Hold `_changed`. Keys are worked out only when two transactions meet."""
        if self._own_accesses is None:
            sources = [source for each in self.written if isinstance(each, Tensor) for source in living_sources(each)]
            self._own_accesses = AccessSet(set(keys_of(self.read)), set(keys_of([*self.written, *sources])))
        return self.accesses, self._own_accesses

    def overwrites(self, other: Transaction) -> bool:
        return any(not a.writes.isdisjoint(b.writes) for a in self.access_sets() for b in other.access_sets())

    def disturbs(self, other: Transaction) -> bool:
        """Return whether it writes what the other reads."""
        return any(not a.writes.isdisjoint(b.reads) for a in self.access_sets() for b in other.access_sets())

    def conflicts(self, other: Transaction) -> bool:
        return other.thread != self.thread and (self.overwrites(other) or self.disturbs(other) or other.disturbs(self))


# The transactions that have begun or are waiting, oldest first. Each operation on it is atomic.
queue: dict[Transaction, None] = {}
_changed = threading.Condition()


def _after_fork() -> None:
    """Drop the transactions of the other threads, which the child lacks."""
    global _changed
    _changed = threading.Condition()
    for transaction in list(queue):
        if transaction.thread != threading.get_ident():
            del queue[transaction]


os.register_at_fork(after_in_child=_after_fork)


def create(
    accesses: AccessSet = Transaction.accesses, read: Sequence[Any] = (), written: Sequence[Any] = ()
) -> Transaction:
    transaction = Transaction()
    transaction.thread, transaction.accesses, transaction.read, transaction.written = (
        threading.get_ident(),
        accesses,
        read,
        written,
    )
    return transaction


def run(transaction: Transaction, function: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
    """Call `function` in this transaction. It is no context manager, because Ctrl-C can skip one's exit."""
    try:
        queue[transaction] = None
        if len(queue) > 1:
            wait(transaction)
        return function(*args, **kwargs)
    finally:
        del queue[transaction]
        if queue:
            wake()


def wake() -> None:
    with _changed:
        _changed.notify_all()


def widen(transaction: Transaction, read: Sequence[Any], written: Sequence[Any]) -> bool:
    """Give a transaction other tensors and containers. Return False if it had to wait, so that others ran."""
    with _changed:
        transaction.read, transaction.written, transaction._own_accesses = read, written, None
    return len(queue) == 1 or not wait(transaction)


def for_staging() -> Transaction:
    return create(AccessSet(writes={_STAGING}))


def reserve(holder: Any, name: Hashable) -> bool:
    """Keep other threads' calls away from a place that staging is about to change, until it has changed it back.

    False if it had done so already.
    """
    transaction = _innermost()
    if (
        transaction is None
        or not transaction.is_staging
        or not (keys := set(keys_of_place(holder, name)) - transaction.accesses.writes)
    ):
        return False
    transaction.accesses.writes |= keys
    if len(queue) > 1:
        wait(transaction, keeps_access=True)
    return True


def paused(callback: Callable[..., R], /, *args: Any) -> R:
    """Call a callback of the compiled call whose transaction it is."""
    transaction = _innermost()
    if transaction is None or transaction.is_staging or transaction.paused_at is not None:
        return callback(*args)
    transaction.paused_at = since = time.monotonic()
    try:
        if len(queue) > 1:
            wake()
        return callback(*args)
    finally:
        transaction.paused_at = None
        if len(queue) > 1:
            wait(transaction, keeps_access=True, paused_at=since)


def _innermost() -> Transaction | None:
    thread = threading.get_ident()
    return next((transaction for transaction in reversed(list(queue)) if transaction.thread == thread), None)


def wait(transaction: Transaction, *, keeps_access: bool = False, paused_at: float | None = None) -> bool:
    """Block until the transaction may go on, and return whether it had to wait. Meanwhile it counts as `paused_at`."""
    start, has_waited = time.monotonic(), False
    with _changed:
        outer = [other for other in list(queue) if other.thread == transaction.thread and other is not transaction]
        _remember(transaction, outer)
        is_first = not (outer or keeps_access)
        try:
            transaction.has_begun, transaction.is_waiting, transaction.paused_at = keeps_access, True, paused_at
            while _is_blocked(transaction) or (
                is_first and time.monotonic() < start + _TIMEOUT and _is_behind(transaction)
            ):
                if not is_first and _waits_for_itself(transaction):
                    raise NotImplementedError(
                        "two threads are each inside a compiled call, and from there each needs to write what the "
                        "other's call writes; make one of the inner calls outside its compiled function"
                    )
                if not has_waited:
                    _changed.notify_all()  # Others may have taken it for begun.
                has_waited = True
                _changed.wait(_POLL_INTERVAL)
        finally:
            transaction.has_begun, transaction.is_waiting, transaction.paused_at = True, False, None
    return has_waited


def _remember(transaction: Transaction, outer: list[Transaction]) -> None:
    """Have later calls declare what their callbacks will write, so that two cannot deadlock."""
    for caller in outer:
        if caller.paused_at is not None and caller.accesses is not Transaction.accesses and not transaction.is_staging:
            caller.accesses.writes |= transaction.accesses.writes


def _blocked_until(transaction: Transaction, other: Transaction) -> float:
    """Return the time until which `other`, as it is now, holds the transaction back."""
    paused_at = other.paused_at
    if not (other.has_begun and transaction.conflicts(other)):
        return -math.inf
    # Staging undoes what it writes.
    if paused_at is None or (transaction.overwrites(other) and not transaction.is_staging):
        return math.inf
    return paused_at + _TIMEOUT if transaction.is_staging or transaction.disturbs(other) else -math.inf


def _is_blocked(transaction: Transaction) -> bool:
    return any(_blocked_until(transaction, other) > time.monotonic() for other in list(queue))


def _is_behind(transaction: Transaction) -> bool:
    """Return whether an older transaction is waiting, and would wait for this one too.

    Readers could starve a writer otherwise.
    """
    transactions = list(queue)
    in_callbacks = [other for other in transactions if other.paused_at is not None and not other.is_waiting]
    return any(
        older.is_waiting and transaction.conflicts(older) and not any(map(older.conflicts, in_callbacks))
        for older in transactions[: transactions.index(transaction)]
    )


def _waits_for_itself(transaction: Transaction) -> bool:
    transactions, pending, threads = list(queue), [transaction], set[int]()
    while pending:
        waiting = pending.pop()
        found = {other.thread for other in transactions if _blocked_until(waiting, other) == math.inf} - threads
        threads |= found
        pending += [other for other in transactions if other.is_waiting and other.thread in found]
    return transaction.thread in threads
