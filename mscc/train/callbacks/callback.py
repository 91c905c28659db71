"""The hooks of a callback, and what they are given."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from mscc.ir.tree import leaves
from mscc.ops.operands import check_offers

_EVENTS = ("begin", "epoch_begin", "step_begin", "step_end", "epoch_end", "end")
_HOOKS = (*_EVENTS, *(f"on_{mode}_{event}" for mode in ("train", "eval") for event in _EVENTS))


class Progress(dict[str, Any]):
    """Holds the state of a run, such as `cur_epoch_num`, `cur_step_num` and `net_outputs`, by attribute or by key."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the run has no `{name}` now; it has {', '.join(self)}")
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


def step_in_epoch(progress: Any) -> int:
    """Returns the number of the latest step within its epoch, from 1."""
    return int((progress.cur_step_num - 1) % progress.batch_num + 1)


def mean_loss(progress: Any) -> float:
    """Returns the mean of the latest step's first result."""
    return float(np.mean(np.asarray(next(iter(leaves(progress.net_outputs))))))


class RunContext:
    """Holds what every method of a Callback is given."""

    def __init__(self, original_args: Any) -> None:
        self._original_args, self._stop_requested = original_args, False

    def original_args(self) -> Any:
        """Returns the state of the run."""
        return self._original_args

    def request_stop(self) -> None:
        """Ends the run after this step."""
        self._stop_requested = True

    def get_stop_requested(self) -> bool:
        """Returns whether `request_stop` was called."""
        return self._stop_requested


class Callback:
    """Observes each stage of a run, through `on_train_begin`, `on_train_epoch_begin`, `on_train_step_begin`, their
    `_end` counterparts, and the same for `on_eval_`.

    By default these call `begin`, `epoch_begin` and so on, which serve both.
    """

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *error: Any) -> Any:
        """Runs when the run ends, even by an error."""


class CallbackList(Callback):
    """Passes each hook on to some callbacks, in order."""

    def __init__(self, callbacks: Any) -> None:
        self.callbacks = [] if callbacks is None else [*callbacks] if isinstance(callbacks, Iterable) else [callbacks]
        for callback in self.callbacks:
            if isinstance(callback, type):
                raise TypeError(f"a callback is an instance, so write {callback.__name__}(...)")
            check_offers("each of the callbacks", callback, "a Callback", "on_train_begin")

    def __enter__(self) -> CallbackList:
        with contextlib.ExitStack() as stack:
            entered = [(callback, stack.enter_context(callback)) for callback in self.callbacks]
            self.callbacks = [result if isinstance(result, Callback) else given for given, result in entered]
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> Any:
        return self._stack.__exit__(*error)

    def announce(self, hook: str, run_context: RunContext) -> None:
        for callback in self.callbacks:
            getattr(callback, hook)(run_context)


def _add_hook(hook: str) -> None:
    def ignore(self: Callback, run_context: RunContext) -> None:
        """Runs at this stage of training and of evaluation."""

    def pass_on(self: Callback, run_context: RunContext) -> None:
        """Runs at this stage."""
        getattr(self, hook.split("_", 2)[2])(run_context)

    setattr(Callback, hook, ignore if hook in _EVENTS else pass_on)
    setattr(CallbackList, hook, lambda self, run_context: self.announce(hook, run_context))


for _hook in _HOOKS:
    _add_hook(_hook)

_Hook = Callable[[RunContext], Any] | None


class LambdaCallback(Callback):
    """Calls each of these functions with the `RunContext`, as the hook of its name."""

    def __init__(
        self,
        on_train_epoch_begin: _Hook = None,
        on_train_epoch_end: _Hook = None,
        on_train_step_begin: _Hook = None,
        on_train_step_end: _Hook = None,
        on_train_begin: _Hook = None,
        on_train_end: _Hook = None,
        on_eval_epoch_begin: _Hook = None,
        on_eval_epoch_end: _Hook = None,
        on_eval_step_begin: _Hook = None,
        on_eval_step_end: _Hook = None,
        on_eval_begin: _Hook = None,
        on_eval_end: _Hook = None,
    ) -> None:
        vars(self).update({name: hook for name, hook in locals().items() if name in _HOOKS and hook is not None})
