"""Callbacks that change the learning rate, or end training."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mscc import log
from mscc.ir.dtypes import float64
from mscc.ops.operands import check_at_least, check_choice
from mscc.ops.program.collectives import all_reduce
from mscc.tensors.mutation import assign
from mscc.tensors.parameter import Parameter
from mscc.tensors.ranks import is_data_parallel
from mscc.tensors.tensor import Tensor
from mscc.train.callbacks.callback import Callback, RunContext, mean_loss

_SMALLER_IS_BETTER = frozenset(
    "eval_loss hausdorff_distance loss mae mean_surface_distance mse perplexity root_mean_square_distance".split()
)


def optimizer_of(progress: Any) -> Any:
    """Returns the Model's optimizer, or else the first within its training step, or None."""
    inside = (cell for _, cell in progress.train_network.cells_and_names() if cell._updates_weights)
    return next(inside, None) if progress.get("optimizer") is None else progress.optimizer


def _learning_rate(callback: Callback, progress: Any) -> Parameter:
    rate = getattr(optimizer_of(progress), "learning_rate", None)
    if not isinstance(rate, Parameter):
        raise ValueError(f"{type(callback).__name__} needs an optimizer with one learning rate, and no schedule")
    return rate


class LearningRateScheduler(Callback):
    """After each step, sets the learning rate to `learning_rate_function(rate, cur_step_num)`."""

    def __init__(self, learning_rate_function: Callable[[float, int], float]) -> None:
        self.learning_rate_function = learning_rate_function

    def step_end(self, run_context: RunContext) -> None:
        progress = run_context.original_args()
        rate = _learning_rate(self, progress)
        # The function sees 0.1, and not the float32 that is nearest to it.
        assign(rate, self.learning_rate_function(float(str(np.float32(rate.item()))), progress.cur_step_num))


class _Watcher(Callback):
    def __init__(self, monitor: str, min_delta: float, patience: int, verbose: bool, mode: str) -> None:
        check_at_least(0, patience=patience)
        check_choice("mode", mode, "auto", "min", "max")
        self.monitor, self.min_delta, self.patience = monitor, abs(min_delta), patience
        self.verbose, self.mode = verbose, mode
        self._sign = -1 if mode == "min" or (mode == "auto" and monitor in _SMALLER_IS_BETTER) else 1
        self.wait, self.best = 0, -self._sign * math.inf

    def on_train_begin(self, run_context: RunContext) -> None:
        self.wait, self.best = 0, -self._sign * math.inf

    def is_improvement(self, value: float, best: float) -> bool:
        """Returns whether `value` is better than `best` by more than `min_delta`."""
        return bool(self._sign * value > self._sign * best + self.min_delta)

    def _current(self, progress: Any) -> float | None:
        known = {**progress.get("eval_results", {}), "loss": mean_loss(progress)}
        if self.monitor not in known:
            log.warning(f"{type(self).__name__} watches {self.monitor!r}, but this epoch has only {', '.join(known)}")
            return None
        if np.size(value := known[self.monitor]) != 1:
            raise ValueError(f"{type(self).__name__} needs one number, but {self.monitor!r} is {value}")
        number = float(np.asarray(value).item())
        if is_data_parallel():  # All ranks must come to one decision.
            total, ranks = all_reduce(Tensor([number, 1], float64)).tolist()
            return float(total / ranks)
        return number


class EarlyStopping(_Watcher):
    """Ends training when `patience` epochs in a row have not improved on the best `monitor` by more than `min_delta`.

    `monitor` is "loss", "eval_loss" or the name of a metric. An epoch that does not also beat the `baseline` counts
    among those. `restore_best_weights` then puts back the Parameters of the best epoch.
    """

    def __init__(
        self,
        monitor: str = "eval_loss",
        min_delta: float = 0,
        patience: int = 0,
        verbose: bool = False,
        mode: str = "auto",
        baseline: float | None = None,
        restore_best_weights: bool = False,
    ) -> None:
        super().__init__(monitor, min_delta, patience, verbose, mode)
        self.baseline, self.restore_best_weights, self.stopped_epoch = baseline, restore_best_weights, 0
        self.best_weights_param_dict: dict[str, Parameter] | None = None

    def on_train_begin(self, run_context: RunContext) -> None:
        super().on_train_begin(run_context)
        self.stopped_epoch, self.best_weights_param_dict = 0, None

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        progress = run_context.original_args()
        if (current := self._current(progress)) is None:
            return
        is_best, parameters = self.is_improvement(current, self.best), progress.train_network.parameters_dict()
        if self.restore_best_weights and (is_best or self.best_weights_param_dict is None):
            self.best_weights_param_dict = {name: each.clone() for name, each in parameters.items()}
        self.best = current if is_best else self.best
        is_progress = is_best and (self.baseline is None or self.is_improvement(current, self.baseline))
        self.wait = 0 if is_progress else self.wait + 1
        if self.wait < self.patience:
            return
        self.stopped_epoch = progress.cur_epoch_num
        run_context.request_stop()
        for name, best in (self.best_weights_param_dict or {}).items():
            assign(parameters[name], best)
        if self.verbose and self.restore_best_weights:
            print("The weights are those of the best epoch again.")

    def on_train_end(self, run_context: RunContext) -> None:
        if self.verbose and self.stopped_epoch:
            print(f"Epoch {self.stopped_epoch:05d}: early stopping")


class ReduceLROnPlateau(_Watcher):
    """Multiplies the learning rate by `factor`, down to `min_lr`, where `EarlyStopping` would end training.

    After that, `cooldown` epochs pass before it counts again.
    """

    def __init__(
        self,
        monitor: str = "eval_loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: bool = False,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0,
    ) -> None:
        super().__init__(monitor, min_delta, patience, verbose, mode)
        check_at_least(0, cooldown=cooldown)
        if not 0 < factor < 1:
            raise ValueError(f"factor lies between 0 and 1, but is {factor}")
        self.factor, self.cooldown, self.min_lr, self.cooldown_counter = factor, cooldown, min_lr, 0

    def on_train_begin(self, run_context: RunContext) -> None:
        super().on_train_begin(run_context)
        self.cooldown_counter = 0

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        progress = run_context.original_args()
        rate = _learning_rate(self, progress)
        if (current := self._current(progress)) is None:
            return
        self.cooldown_counter = max(self.cooldown_counter - 1, 0)
        if self.is_improvement(current, self.best):
            self.best, self.wait = current, 0
            return
        if self.cooldown_counter:
            return
        self.wait += 1
        if self.wait < self.patience:
            return
        self.cooldown_counter, self.wait = self.cooldown, 0
        if rate > self.min_lr:
            assign(rate, (rate * self.factor).clamp(min=self.min_lr))
            if self.verbose:
                print(f"Epoch {progress.cur_epoch_num:05d}: the learning rate is now {rate.item():g}")
