"""A call bails out when a callback does what staging did not expect, such as returning a result of a new type.

No callback is ever run for the sake of compiling. The call stops where it is, the function is staged again with what
was learned, and the call starts over. It has written nothing by then, and the log replays the effects that it has had.
"""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any, TypeVar

from mscc.ir import Location
from mscc.staging.errors import Refusal, refusal_at
from mscc.staging.objects.slots import Slot
from mscc.staging.objects.stand_ins import HostValue
from mscc.staging.state.hints import RestartHints
from mscc.tensors.trace import EAGER, current

R = TypeVar("R")
# A log beyond this is dropped, and its call can no longer start over. Each entry counts for at least `_ENTRY_BYTES`.
_MAX_LOG_BYTES = 1 << 28
_ENTRY_BYTES = 1 << 10


class Bailout(Refusal):
    """This is the compiled program cannot go on. One that is staged after `update_hints` could."""

    def __init__(
        self,
        location: Location | None,
        message: str,
        update_hints: Callable[[RestartHints], Any],
        waived_guards: Collection[Slot] = (),
    ) -> None:
        super().__init__(*refusal_at(location, message).args)
        self.location, self.update_hints = location, update_hints
        # The guards that it knows to have broken, and which the next staging will not need.
        self.waived_guards = waived_guards


class EffectLog:
    """This is the effects that one call of a compiled function has had so far."""

    def __init__(self) -> None:
        self.is_complete = True
        # The context managers that callbacks have entered and not yet left.
        self.managers: list[Any] = []
        # The caller's tensors, by the input that stands for each.
        self.tensors: Mapping[Any, Any] = {}
        # What loops are carrying, by its handle.
        self.carried: dict[float, Any] = {}
        self.hosts: dict[int, HostValue] = {}
        self._outcomes: defaultdict[Hashable, list[Any]] = defaultdict(list)
        self._reached: Counter[Hashable] = Counter()
        self._bytes = 0
        self._is_in_effect = False

    def __enter__(self) -> EffectLog:
        self._outer, _current.log = _current.log, self
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        _current.log = self._outer
        try:
            self._leave_managers(error)
        finally:
            # Python would have dropped them by now, and so closed their files. A backward pass may still need them.
            for host in self.hosts.values() if current.trace is EAGER else ():
                vars(host.latest).clear()

    def _leave_managers(self, error: BaseException | None) -> None:
        if self.managers:
            try:
                leave(self.managers.pop(), error)
            finally:
                self._leave_managers(error)

    def rewind(self) -> None:
        self._reached.clear()

    def _once(self, key: Hashable, effect: Callable[[], R], size: Callable[[R], int]) -> R:
        position, outcomes = self._reached[key], self._outcomes[key]
        self._reached[key] += 1
        if position < len(outcomes):
            outcome: R = outcomes[position]
            return outcome
        self._is_in_effect = True
        try:
            outcome = effect()
        finally:
            self._is_in_effect = False
        self._bytes += _ENTRY_BYTES + size(outcome)
        if self.is_complete:
            outcomes.append(outcome)
        if self.is_complete and self._bytes > _MAX_LOG_BYTES and self._is_replayed():
            self.is_complete = False
            self._outcomes.clear()
        return outcome

    def _is_replayed(self) -> bool:
        return all(self._reached[key] >= len(outcomes) for key, outcomes in self._outcomes.items())


class _Current(threading.local):
    log: EffectLog | None = None


_current = _Current()


def current_log() -> EffectLog | None:
    return _current.log


def callers_tensor(param: Any, copy: Any) -> Any:
    return copy if _current.log is None else _current.log.tensors.get(param, copy)


def once(key: Hashable, effect: Callable[[], R], size: Callable[[R], int] = lambda _: 0) -> R:
    """Have the effect, unless this call has had it before starting over. `key` is its place in the program."""
    log = _current.log
    return effect() if log is None or log._is_in_effect else log._once(key, effect, size)


def leave(manager: Any, error: BaseException | None) -> None:
    """Exit a context manager that a callback entered."""
    details = (None, None, None) if error is None else (type(error), error, error.__traceback__)
    swallows = type(manager).__exit__(manager, *details)
    if error is not None:
        require_unswallowed(swallows, type(error))


def require_unswallowed(swallows: Any, kind: type) -> None:
    if swallows:
        raise Refusal(
            f"the context manager of a `with` swallows this {kind.__name__}, and compiled code cannot go on after one; "
            "put the `with` around the call of the compiled function"
        )
