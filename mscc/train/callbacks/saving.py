"""Callbacks that write checkpoints."""

from __future__ import annotations

import re
import time
from pathlib import Path
from typing import Any

from mscc.checkpoints import load_checkpoint, save_checkpoint
from mscc.ops.operands import check_at_least, check_choice, check_offers
from mscc.ops.random.generators import Generator
from mscc.train.callbacks.callback import Callback, RunContext, step_in_epoch

_COUNTERS = {"epoch_num": "cur_epoch_num", "step_num": "cur_step_num"}


def _appended(append_info: Any) -> dict[str, Any] | None:
    if not isinstance(append_info, list | tuple | None):
        raise TypeError(f"append_info is a list, not {type(append_info).__name__}")
    counters = [item for item in append_info or () if not isinstance(item, dict)]
    for name in counters:
        check_choice("a name in append_info", name, *_COUNTERS)
    given = (pair for item in append_info or () if isinstance(item, dict) for pair in item.items())
    return (dict.fromkeys(counters, 0) | dict(given)) or None


class CheckpointConfig:
    """Says how often `ModelCheckpoint` saves, in steps or else in seconds, and which files it keeps.

    It keeps the last `keep_checkpoint_max`, or without that one for every `keep_checkpoint_per_n_minutes`, or else all.
    `append_info` lists what a file holds beside the Parameters: "epoch_num", "step_num", and a dict of values, in which
    those two are counted on from. `exception_save` also saves when an error ends training.
    """

    def __init__(
        self,
        save_checkpoint_steps: int | None = 1,
        save_checkpoint_seconds: float | None = 0,
        keep_checkpoint_max: int | None = 5,
        keep_checkpoint_per_n_minutes: float | None = 0,
        integrated_save: bool = True,
        async_save: bool | str = False,
        saved_network: Any = None,
        append_info: list[Any] | None = None,
        enc_key: bytes | None = None,
        enc_mode: str = "AES-GCM",
        exception_save: bool = False,
        crc_check: bool = False,
        remove_redundancy: bool = False,
        format: str = "ckpt",
    ) -> None:
        check_at_least(
            0, save_checkpoint_steps=save_checkpoint_steps or 0, keep_checkpoint_max=keep_checkpoint_max or 0
        )
        seconds, minutes = save_checkpoint_seconds, keep_checkpoint_per_n_minutes
        if min(seconds or 0, minutes or 0) < 0:
            raise ValueError("save_checkpoint_seconds and keep_checkpoint_per_n_minutes cannot be negative")
        if not (save_checkpoint_steps or seconds or keep_checkpoint_max or minutes):
            raise ValueError("give save_checkpoint_steps or save_checkpoint_seconds")
        if enc_key is not None or remove_redundancy:
            raise NotImplementedError("mscc neither encrypts a checkpoint nor splits one among ranks")
        check_choice("format", format, "ckpt", "safetensors")
        if saved_network is not None:
            check_offers("saved_network", saved_network, "a Cell", "get_parameters")
        self.save_checkpoint_steps = save_checkpoint_steps
        self.save_checkpoint_seconds = None if save_checkpoint_steps else seconds
        self.keep_checkpoint_max = keep_checkpoint_max
        self.keep_checkpoint_per_n_minutes = None if keep_checkpoint_max else minutes
        self.saved_network, self.append_dict, self.exception_save = (
            saved_network,
            _appended(append_info),
            exception_save,
        )
        self.crc_check, self.format, self.enc_key, self.enc_mode = crc_check, format, enc_key, enc_mode
        # No Parameter is split among ranks, and a file is complete before an older one is removed.
        self.integrated_save, self.async_save, self.remove_redundancy = integrated_save, async_save, remove_redundancy

    def get_checkpoint_policy(self) -> dict[str, Any]:
        """Returns the settings that say when and what to save, and what to keep."""
        return {name: value for name, value in vars(self).items() if "checkpoint" in name or name == "saved_network"}


def _checked_prefix(prefix: Any) -> str:
    if not isinstance(prefix, str) or "/" in prefix:
        raise ValueError(f"a prefix is a str without a slash, but this is {prefix!r}; give a directory")
    return prefix


def _made(directory: Any) -> Path:
    path = Path(directory).absolute()
    path.mkdir(parents=True, exist_ok=True)
    return path


def _unused_prefix(directory: Path, prefix: str, ending: str) -> str:
    """Returns the prefix, with a number after those of the earlier runs whose files have this ending."""
    pattern = re.compile(rf"{re.escape(prefix)}(?:_(\d+))?-\d+_\d+{ending}\.(?:ckpt|safetensors)")
    runs = [int(found[1] or 0) for path in directory.iterdir() if (found := pattern.fullmatch(path.name))]
    return f"{prefix}_{max(runs) + 1}" if runs else prefix


class ModelCheckpoint(Callback):
    """Saves the network and its optimizer as `PREFIX-EPOCH_STEP.ckpt`, during training and at its end.

    A prefix that an earlier run used gets a number, so that no file of that run is replaced or removed. A second
    `train` is another run, unless its `initial_epoch` goes on from where the first one stopped.

    `prefix` and `directory` may be functions of the run's state. Such a prefix is the whole name, and no file that it
    names is removed.
    """

    def __init__(self, prefix: Any = "CKP", directory: Any = None, config: CheckpointConfig | None = None) -> None:
        self._config = CheckpointConfig() if config is None else config
        check_offers("config", self._config, "a CheckpointConfig", "save_checkpoint_steps")
        self._prefix = prefix if callable(prefix) else _checked_prefix(prefix)
        self._directory = directory if callable(directory) else _made(directory or ".")
        # None until this run has saved, since another may take a prefix meanwhile.
        self._run_prefix: str | None = None
        # The files of this run, oldest first, each with its time.
        self._files: dict[Path, float] = {}
        self._latest_ckpt_file_name, self._last_time = "", time.monotonic()
        self._last_triggered_step = self._last_epoch = 0
        self._progress: Any = None
        self._is_first_step = False

    @property
    def latest_ckpt_file_name(self) -> str:
        """Returns the path of the last file that was saved."""
        return self._latest_ckpt_file_name

    def begin(self, run_context: RunContext) -> None:
        self._progress, self._is_first_step = run_context.original_args(), True

    def step_end(self, run_context: RunContext) -> None:
        progress, config = run_context.original_args(), self._config
        if progress.get("mode") == "eval":
            return
        if self._is_first_step and progress.cur_step_num <= self._last_triggered_step:
            self._last_triggered_step = 0
            if progress.cur_epoch_num <= self._last_epoch:
                self._run_prefix = None
        self._is_first_step = False
        if config.save_checkpoint_steps:
            is_due = progress.cur_step_num - self._last_triggered_step >= config.save_checkpoint_steps
        else:
            is_due = 0 < (config.save_checkpoint_seconds or 0) <= time.monotonic() - self._last_time
        if is_due:
            self._save_ckpt(progress)

    def end(self, run_context: RunContext) -> None:
        progress, config = run_context.original_args(), self._config
        if progress.get("mode") != "eval" and (config.save_checkpoint_steps or config.save_checkpoint_seconds):
            self._save_ckpt(progress)

    def __exit__(self, *error: Any) -> None:
        progress, self._progress = self._progress, None
        if error[0] is not None and self._config.exception_save and progress and progress.get("cur_step_num"):
            self._write(progress, self._path(progress, None, "_breakpoint")[0])

    def _path(self, progress: Any, run_prefix: str | None, ending: str = "") -> tuple[Path, str | None]:
        directory = _made(self._directory(progress) if callable(self._directory) else self._directory)
        if callable(self._prefix):
            return directory / f"{_checked_prefix(self._prefix(progress))}{ending}.{self._config.format}", None
        prefix = _unused_prefix(directory, self._prefix, ending) if run_prefix is None else run_prefix
        name = f"{prefix}-{progress.cur_epoch_num}_{step_in_epoch(progress)}{ending}.{self._config.format}"
        return directory / name, prefix

    def _write(self, progress: Any, path: Path) -> None:
        config, appended = self._config, {}
        for name, value in (config.append_dict or {}).items():
            value = value.get_state() if isinstance(value, Generator) else value
            appended[name] = value + getattr(progress, _COUNTERS[name]) if name in _COUNTERS else value
        network = progress.train_network if config.saved_network is None else config.saved_network
        save_checkpoint(network, path, append_dict=appended, crc_check=config.crc_check, format=config.format)

    def _save_ckpt(self, progress: Any) -> None:
        if progress.cur_step_num == self._last_triggered_step:
            return
        if self._run_prefix is None:
            self._files = {}
        path, self._run_prefix = self._path(progress, self._run_prefix)
        self._write(progress, path)
        self._latest_ckpt_file_name, self._last_time = str(path), time.monotonic()
        self._last_triggered_step, self._last_epoch = progress.cur_step_num, progress.cur_epoch_num
        self._files.pop(path, None)
        for surplus in self._surplus([each for each in self._files if each.parent == path.parent]):
            surplus.unlink(missing_ok=True)
            del self._files[surplus]
        self._files[path] = self._last_time

    def _surplus(self, older: list[Path]) -> list[Path]:
        """Returns which of the older files go, now that there is a new one."""
        if most := self._config.keep_checkpoint_max:
            return older[: max(len(older) + 1 - most, 0)]
        if not (minutes := self._config.keep_checkpoint_per_n_minutes):
            return []
        since = self._last_time - 60 * minutes
        return [path for path in older if self._files[path] > since][1:]


class BackupAndRestore(Callback):
    """Saves the network and its optimizer as `backup.ckpt` every `save_freq` epochs, and starts from that if it exists.

    The file goes when training ends without an error, unless `delete_checkpoint` is False.
    """

    def __init__(self, backup_dir: Any, save_freq: int | str = "epoch", delete_checkpoint: bool = True) -> None:
        self.save_freq: Any = 1 if save_freq == "epoch" else save_freq
        check_at_least(1, save_freq=self.save_freq)
        self.backup_file, self.delete_checkpoint = str(_made(backup_dir) / "backup.ckpt"), delete_checkpoint

    def on_train_begin(self, run_context: RunContext) -> None:
        if Path(self.backup_file).exists():
            load_checkpoint(self.backup_file, run_context.original_args().train_network)

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        progress = run_context.original_args()
        if progress.cur_epoch_num % self.save_freq == 0:
            save_checkpoint(progress.train_network, self.backup_file)

    def on_train_end(self, run_context: RunContext) -> None:
        if self.delete_checkpoint:
            Path(self.backup_file).unlink(missing_ok=True)
