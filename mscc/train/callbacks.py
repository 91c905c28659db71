"""What `Model` calls between its steps."""

from __future__ import annotations

import math
import time
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from mscc.checkpoints import save_checkpoint
from mscc.ir.tree import leaves


class Progress(SimpleNamespace):
    """Holds the state of a run, such as `cur_epoch_num`, `cur_step_num` and `net_outputs`, by attribute or by key."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def get(self, name: str, default: Any = None) -> Any:
        """Returns an item that may not be there."""
        return vars(self).get(name, default)


class RunContext:
    """Holds what every method of a Callback is given."""

    def __init__(self, original_args: Any) -> None:
        self._progress, self._is_stopped = original_args, False

    def original_args(self) -> Any:
        """Returns the state of the run."""
        return self._progress

    def request_stop(self) -> None:
        """Ends training after this step."""
        self._is_stopped = True

    def get_stop_requested(self) -> bool:
        """Returns whether `request_stop` was called."""
        return self._is_stopped


class Callback:
    """Observes each stage of a run, through `on_train_begin`, `on_train_epoch_begin`, `on_train_step_begin`, their
    `_end` counterparts, and the same for `on_eval_`.

    By default these call `begin`, `epoch_begin` and so on, which serve both.
    """

    def __enter__(self) -> Callback:
        return self

    def __exit__(self, *error: Any) -> None:
        """Runs when the run ends, even by an error."""


def _add_event(event: str) -> None:
    def ignore(self: Callback, run_context: RunContext) -> None:
        """Runs at this stage of training and of evaluation."""

    def pass_on(self: Callback, run_context: RunContext) -> None:
        """Runs at this stage."""
        getattr(self, event)(run_context)

    setattr(Callback, event, ignore)
    for mode in ("train", "eval"):
        setattr(Callback, f"on_{mode}_{event}", pass_on)


for _event in ("begin", "epoch_begin", "step_begin", "step_end", "epoch_end", "end"):
    _add_event(_event)


def _step_in_epoch(progress: Any) -> int:
    return int((progress.cur_step_num - 1) % progress.batch_num + 1)


class LossMonitor(Callback):
    """Prints the loss every so many steps, and raises ValueError if it is not finite."""

    def __init__(self, per_print_times: int = 1) -> None:
        self._interval = per_print_times

    def on_train_step_end(self, run_context: RunContext) -> None:
        progress = run_context.original_args()
        loss = float(np.mean(np.asarray(next(iter(leaves(progress.net_outputs))))))
        where = f"epoch: {progress.cur_epoch_num} step: {_step_in_epoch(progress)}"
        if not math.isfinite(loss):
            raise ValueError(f"the loss is {loss} at {where}")
        if self._interval and progress.cur_step_num % self._interval == 0:
            print(f"{where}, loss is {loss}", flush=True)

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        progress = run_context.original_args()
        if scores := progress.get("metrics"):
            print(f"Eval result: epoch {progress.cur_epoch_num}, metrics: {scores}", flush=True)


class TimeMonitor(Callback):
    """Prints how long each epoch of training took, in all and for each step."""

    def __init__(self, data_size: int | None = None) -> None:
        self.data_size = data_size

    def on_train_epoch_begin(self, run_context: RunContext) -> None:
        self._start = time.perf_counter()

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        spent, steps = (
            1000 * (time.perf_counter() - self._start),
            self.data_size or run_context.original_args().batch_num,
        )
        print(f"Train epoch time: {spent:5.3f} ms, per step time: {spent / steps:5.3f} ms", flush=True)


class CheckpointConfig:
    """Says how often `ModelCheckpoint` saves, in steps or else in seconds, and how many files it keeps."""

    def __init__(
        self,
        save_checkpoint_steps: int | None = 1,
        save_checkpoint_seconds: float | None = 0,
        keep_checkpoint_max: int | None = 5,
        *,
        saved_network: Any = None,
        integrated_save: bool = True,
        async_save: bool = False,
        crc_check: bool = False,
    ) -> None:
        if not (save_checkpoint_steps or save_checkpoint_seconds):
            raise ValueError("give save_checkpoint_steps or save_checkpoint_seconds")
        self.save_checkpoint_steps, self.save_checkpoint_seconds = save_checkpoint_steps, save_checkpoint_seconds
        self.keep_checkpoint_max, self.saved_network = keep_checkpoint_max, saved_network
        # No Parameter is split among ranks, and a file is complete before an older one is removed.
        self.integrated_save, self.async_save, self.crc_check = integrated_save, async_save, crc_check


class ModelCheckpoint(Callback):
    """Saves the network and its optimizer as `PREFIX-EPOCH_STEP.ckpt`, during training and at its end.

    A prefix that an earlier run used gets a number, so that no file of that run is replaced or removed. A second
    `train` is another run, unless its `initial_epoch` goes on from where the first one stopped.
    """

    def __init__(self, prefix: str = "CKP", directory: Any = None, config: CheckpointConfig | None = None) -> None:
        if "/" in prefix:
            raise ValueError(f"a prefix cannot hold a slash, but is {prefix!r}; give a directory")
        self._directory, self._config = Path(directory or "."), config or CheckpointConfig()
        self._prefix = prefix
        # None until this run has saved, since another may take a prefix meanwhile.
        self._run_prefix: str | None = None
        self._files: list[Path] = []
        self._last_epoch = 0

    @property
    def latest_ckpt_file_name(self) -> str:
        """Returns the path of the last file that was saved."""
        return str(self._files[-1]) if self._files else ""

    def on_train_begin(self, run_context: RunContext) -> None:
        progress = run_context.original_args()
        if progress.cur_epoch_num < self._last_epoch:
            self._run_prefix = None
        self._last_step, self._last_time = progress.cur_step_num, time.monotonic()

    def on_train_step_end(self, run_context: RunContext) -> None:
        steps, seconds = self._config.save_checkpoint_steps, self._config.save_checkpoint_seconds or 0
        passed = run_context.original_args().cur_step_num - self._last_step
        if passed >= steps if steps else time.monotonic() - self._last_time >= seconds:
            self._save(run_context)

    def on_train_end(self, run_context: RunContext) -> None:
        if run_context.original_args().cur_step_num != self._last_step:
            self._save(run_context)

    def _unused_prefix(self) -> str:
        used = {path.name.rpartition("-")[0] for path in self._directory.glob("*.ckpt")}
        return next(name for run in count() if (name := f"{self._prefix}_{run}" if run else self._prefix) not in used)

    def _save(self, run_context: RunContext) -> None:
        progress, config = run_context.original_args(), self._config
        if self._run_prefix is None:
            self._run_prefix, self._files = self._unused_prefix(), []
        path = self._directory / f"{self._run_prefix}-{progress.cur_epoch_num}_{_step_in_epoch(progress)}.ckpt"
        self._directory.mkdir(parents=True, exist_ok=True)
        network = progress.train_network if config.saved_network is None else config.saved_network
        save_checkpoint(network, path, crc_check=config.crc_check)
        self._files = [*(each for each in self._files if each != path), path]
        while config.keep_checkpoint_max and len(self._files) > config.keep_checkpoint_max:
            self._files.pop(0).unlink(missing_ok=True)
        self._last_epoch = progress.cur_epoch_num
        self._last_step, self._last_time = progress.cur_step_num, time.monotonic()
