"""Callbacks that print or keep how a run goes."""

from __future__ import annotations

import math
import time
from typing import Any

from mscc.ops.operands import check_at_least
from mscc.train.callbacks.callback import Callback, RunContext, mean_loss, step_in_epoch


class LossMonitor(Callback):
    """Prints the loss every so many steps, or with 0 never.

    It raises ValueError if the loss is not finite, unless the step returns more than that, as one does that leaves
    out an overflow.
    """

    def __init__(self, per_print_times: int = 1) -> None:
        check_at_least(0, per_print_times=per_print_times)
        self._per_print_times, self._last_print_time = per_print_times, 0

    def step_end(self, run_context: RunContext) -> None:
        progress = run_context.original_args()
        where = f"epoch: {progress.get('cur_epoch_num', 1)} step: {step_in_epoch(progress)}"
        if isinstance(progress.net_outputs, tuple | list):
            loss = progress.net_outputs[0]
        elif not math.isfinite(loss := mean_loss(progress)):
            raise ValueError(f"the loss is {loss} at {where}")
        if not self._per_print_times:
            return
        if progress.cur_step_num <= self._last_print_time:  # Another run has begun.
            self._last_print_time = 0
        if progress.cur_step_num - self._last_print_time >= self._per_print_times:
            self._last_print_time = progress.cur_step_num
            print(f"{where}, loss is {loss!s}", flush=True)

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        progress = run_context.original_args()
        if scores := progress.get("metrics"):
            print(f"Eval result: epoch {progress.cur_epoch_num}, metrics: {scores}", flush=True)


class TimeMonitor(Callback):
    """Prints how long each epoch took, in all and for each step. `data_time` adds how long a step waited for data."""

    def __init__(self, data_size: int | None = None, data_time: bool = False) -> None:
        self.data_size, self.data_time = data_size, data_time
        self.epoch_time = self._idle_since = time.time()
        # By mode, since an evaluation may lie within an epoch of training.
        self._starts: dict[str, float] = {}
        self._waits: dict[str, float] = {}

    def epoch_begin(self, run_context: RunContext) -> None:
        mode = run_context.original_args().get("mode", "")
        self._starts[mode] = self.epoch_time = self._idle_since = time.time()
        self._waits[mode] = 0.0

    def step_begin(self, run_context: RunContext) -> None:
        mode = run_context.original_args().get("mode", "")
        self._waits[mode] = self._waits.get(mode, 0.0) + time.time() - self._idle_since

    def step_end(self, run_context: RunContext) -> None:
        self._idle_since = time.time()

    def epoch_end(self, run_context: RunContext) -> None:
        progress = run_context.original_args()
        mode, steps = progress.get("mode", ""), progress.get("batch_num") or self.data_size or 1
        spent = 1000 * (time.time() - self._starts.get(mode, self.epoch_time))
        waited = f" (data time: {1000 * self._waits.get(mode, 0) / steps:5.3f} ms)" if self.data_time else ""
        print(f"{mode.title()} epoch time: {spent:5.3f} ms, per step time: {spent / steps:5.3f} ms{waited}", flush=True)


class History(Callback):
    """Keeps, in `history`, a list of each epoch's last loss as "net_output", and one for each metric.

    `epoch["epoch"]` lists the epochs.
    """

    def __init__(self) -> None:
        self.history: dict[str, list[Any]] = {}
        self.epoch: dict[str, list[int]] = {"epoch": []}

    def begin(self, run_context: RunContext) -> None:
        self.epoch = {"epoch": []}

    def epoch_end(self, run_context: RunContext) -> None:
        progress = run_context.original_args()
        self.epoch["epoch"].append(progress.get("cur_epoch_num", 1))
        for name, value in {"net_output": mean_loss(progress), **(progress.get("metrics") or {})}.items():
            self.history.setdefault(name, []).append(value)
