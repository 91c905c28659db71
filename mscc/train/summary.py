"""Summaries of a run, as JSON Lines with `.npy` files beside them."""

from __future__ import annotations

import itertools
import json
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mscc.ir.dtypes import Array
from mscc.ops.operands import check_choice
from mscc.ops.training.summaries import pending_summaries

_ARRAY_PLUGINS = ("scalar", "histogram", "image", "tensor")
_LINEAGE_PLUGINS = ("train_lineage", "eval_lineage", "custom_lineage_data")
_BINS = 30


def _histogram(values: Array) -> dict[str, Any]:
    finite = values[np.isfinite(values)].astype(np.float64)
    counts, edges = np.histogram(finite, _BINS)
    return {"counts": counts, "edges": edges, "not_finite": values.size - finite.size}


def _new_file(directory: Path, prefix: str, suffix: str) -> Path:
    """Makes a file that no other record has, though every rank of a job may start one in the same second."""
    for number in itertools.count():
        path = directory / f"{prefix}.{int(time.time())}.{number}{suffix}.jsonl"
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            continue
        break
    return path


class SummaryRecord:
    """Writes values, step by step, to a new JSON Lines file in `log_dir`. Images and tensors go into `.npy` files.

    Beyond `max_file_size` bytes it writes nothing more, and warns, or with `raise_exception` raises RuntimeError.
    """

    def __init__(
        self,
        log_dir: Any,
        file_prefix: str = "events",
        file_suffix: str = "_MS",
        num_process: int = 32,
        network: Any = None,
        max_file_size: int | None = None,
        raise_exception: bool = False,
        export_options: dict[str, Any] | None = None,
    ) -> None:
        if "/" in file_prefix + file_suffix:
            raise ValueError("file_prefix and file_suffix cannot hold a slash; give a log_dir")
        for option, format in (export_options or {}).items():
            check_choice("an export option", option, "tensor_format")
            check_choice(option, format, "npy", None)
        directory = Path(log_dir).absolute()
        directory.mkdir(parents=True, exist_ok=True)
        self._path, self._numbers = _new_file(directory, file_prefix, file_suffix), itertools.count()
        self.max_file_size, self.raise_exception = max_file_size, raise_exception
        self._mode, self._size, self._is_closed = "train", 0, False
        self._values: dict[tuple[str, str], Any] = {}
        pending_summaries.clear()

    def __enter__(self) -> SummaryRecord:
        if self._is_closed:
            raise ValueError("this SummaryRecord is closed")
        return self

    def __exit__(self, *error: Any) -> None:
        self.close()

    @property
    def log_dir(self) -> str:
        """Returns the path of its file."""
        return str(self._path)

    def set_mode(self, mode: str) -> None:
        """Chooses "train", or "eval", in which `record` leaves out what the summary operators gave."""
        check_choice("mode", mode, "train", "eval")
        self._mode = mode

    def add_value(self, plugin: str, name: str, value: Any) -> None:
        """Keeps a "scalar", a "histogram", an "image" or a "tensor" for the next `record`."""
        check_choice("plugin", plugin, *_ARRAY_PLUGINS, *_LINEAGE_PLUGINS)
        if not (isinstance(name, str) and name):
            raise ValueError(f"a summary's name is a str that is not empty, but this is {name!r}")
        if plugin in _ARRAY_PLUGINS:
            value = np.array(value)
            if value.dtype.kind in "OSU":
                raise TypeError(f"the {plugin} {name!r} must be a tensor")
            if (plugin == "scalar" and value.size != 1) or (plugin == "image" and value.ndim != 4):
                wanted = "one element" if plugin == "scalar" else "four axes"
                raise ValueError(f"the {plugin} {name!r} must have {wanted}, but has shape {list(value.shape)}")
            # A `.npy` file cannot name bfloat16.
            value = value.astype(np.float32) if value.dtype.kind == "V" else value
        self._values[plugin, name] = value

    def record(self, step: int, train_network: Any = None, plugin_filter: Callable[[str], bool] | None = None) -> bool:
        """Writes the values so far, of the plugins that `plugin_filter` accepts. Returns False if it is closed."""
        if self._is_closed:
            return False
        while self._mode == "train" and pending_summaries:
            key = next(iter(pending_summaries))
            self.add_value(*key, pending_summaries.pop(key))
        values, self._values = self._values, {}
        for (plugin, name), value in values.items():
            if plugin_filter is None or plugin_filter(plugin):
                self._write({"step": int(step), "time": time.time(), "plugin": plugin, "name": name}, value)
        return True

    def _write(self, entry: dict[str, Any], value: Any) -> None:
        plugin = entry["plugin"]
        is_stored_apart = plugin in ("image", "tensor")
        if is_stored_apart:
            entry["file"] = f"{self._path.stem}.{next(self._numbers)}.npy"
        else:
            entry["value"] = (
                value.item() if plugin == "scalar" else _histogram(value) if plugin == "histogram" else value
            )
        line = json.dumps(entry, default=lambda each: each.tolist() if hasattr(each, "tolist") else repr(each)) + "\n"
        self._size += len(line) + (value.nbytes if is_stored_apart else 0)
        if self.max_file_size is not None and 0 <= self.max_file_size < self._size:
            message = f"{self._path} has reached its max_file_size of {self.max_file_size} bytes"
            if self.raise_exception:
                raise RuntimeError(message)
            warnings.warn(message, stacklevel=3)
            return
        if is_stored_apart:
            np.save(self._path.with_name(entry["file"]), value)
        with self._path.open("a", encoding="utf-8") as file:
            file.write(line)

    def flush(self) -> None:
        """Does nothing, since `record` has written its values when it returns."""

    def close(self) -> None:
        """Ends the record."""
        self._is_closed = True
