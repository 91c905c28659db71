"""What the operations of a pipeline share while one iterator or one query runs it."""

from __future__ import annotations

import itertools
import os
import sysconfig
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from mscc.dataset import randomness

T = TypeVar("T")
# The seconds for which threads that were told to stop are waited for. The user's code in them may never return.
_PATIENCE = 2.0
_LIBRARIES = (
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
    "<frozen ",
)


class Stopped(BaseException):
    """Unwinds a pipeline whose iterator has gone."""


@dataclass
class Run:
    """Holds the state of one iterator's pipeline."""

    # Without workers, all work is done in the thread that asks for a row.
    has_workers: bool = False
    seed: int | None = field(default_factory=randomness.current_seed)
    epoch: int = 0
    is_stopped: bool = False
    # While the datasets before a `split` are opened, the seed of the one order that all their passes must have.
    fixed_order: int | None = None
    # While the datasets before a shard are opened, what makes all shards shuffle alike if there is no seed.
    common_seed: int | None = None
    # These end the workers, and may be called from any thread.
    closers: list[Callable[[], None]] = field(default_factory=list)
    _deadline: float | None = None

    def orders(self, shuffler: Callable[[int | None], Iterator[T]]) -> Iterator[T]:
        """Returns what decides the order of each pass, given a function that makes those from a seed."""
        fixed, seed = self.fixed_order, self.common_seed if self.seed is None else self.seed
        return shuffler(seed) if fixed is None else (next(shuffler(fixed)) for _ in itertools.count())

    def stop(self) -> None:
        self.is_stopped, self._deadline = True, time.monotonic() + _PATIENCE
        while self.closers:
            self.closers.pop()()

    def join(self, thread: threading.Thread) -> None:
        # The garbage collector may finalize an iterator in one of its own threads.
        if thread is not threading.current_thread():
            thread.join(None if self._deadline is None else max(self._deadline - time.monotonic(), 0))


def _users_line(error: BaseException) -> str:
    """Names the innermost line outside mscc and the installed libraries, since `mscc run` shows no chained error."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not frame.filename.startswith(_LIBRARIES):
            return f" (at {frame.filename}:{frame.lineno}, in {frame.name})"
    return ""


class Failure:
    """Stands for a row that could not be made. It keeps its place among the others, and can leave a worker process."""

    def __init__(self, what: str, error: BaseException) -> None:
        self.message = f"{what}: {type(error).__name__}: {error}{_users_line(error)}"
        self.cause: BaseException | None = error

    def __getstate__(self) -> dict[str, Any]:
        trace = "".join(traceback.format_exception(self.cause)).rstrip()
        return {"message": f"{self.message}\nIn a worker process:\n{trace}", "cause": None}

    def error(self) -> RuntimeError:
        """Returns a RuntimeError whatever the cause, as MindSpore does."""
        error = RuntimeError(self.message)
        error.__cause__ = self.cause
        return error


def checked(result: T | Failure) -> T:
    if isinstance(result, Failure):
        raise result.error()
    return result


def name_of(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


_locks: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
os.register_at_fork(after_in_child=_locks.clear)


def lock_of(code: Any) -> Any:
    """Returns the lock that keeps two iterators from being in the user's function or object at once."""
    return _locks.setdefault(id(getattr(code, "__self__", code) if callable(code) else code), threading.RLock())


def is_in_user_code() -> bool:
    """Tells whether the calling thread holds one of those locks."""
    return any((lock := reference()) is not None and lock._is_owned() for reference in _locks.valuerefs())
