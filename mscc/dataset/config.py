"""Settings of all datasets. An iterator reads them when it is made."""

from __future__ import annotations

import enum
import inspect
import os
from typing import Any

from mscc.dataset import arguments
from mscc.names import explains_missing_names
from mscc.ops.random.generators import seed_data, source

# What MindSpore reports while no seed is set.
_NO_SEED = 5489


class ErrorSamplesMode(enum.IntEnum):
    RETURN = 0
    REPLACE = 1
    SKIP = 2


_settings: dict[str, Any] = {
    "prefetch_size": 16,
    "num_parallel_workers": min(8, os.cpu_count() or 1),
    "debug_mode": False,
    "error_samples_mode": ErrorSamplesMode.RETURN,
    "iterator_mode": {"do_copy": False, "parallel_convert": False},
    "multiprocessing_start_method": "fork",
    "enable_autotune": False,
}


def set_seed(seed: int) -> None:
    """Makes shuffles, random transforms, and the global generators of `random` and NumPy repeat from here."""
    seed_data(arguments.integer("seed", seed, 0, 2**32 - 1))


def get_seed() -> int:
    """Returns the seed that `set_seed` or `mscc.set_seed` was last given, or else 5489."""
    return _NO_SEED if source.data_seed is None else source.data_seed.value


def set_prefetch_size(size: int) -> None:
    """Sets how many rows or batches an iterator prepares ahead. It is 16 at first."""
    _settings["prefetch_size"] = arguments.integer("size", size, 1)


def get_prefetch_size() -> int:
    """Returns what `set_prefetch_size` set."""
    return int(_settings["prefetch_size"])


def set_num_parallel_workers(num: int) -> None:
    """Sets the workers of an operation that names no number. It is the number of CPUs at first, up to 8."""
    _settings["num_parallel_workers"] = arguments.integer("num", num, 1)


def get_num_parallel_workers() -> int:
    """Returns what `set_num_parallel_workers` set."""
    return int(_settings["num_parallel_workers"])


def set_debug_mode(debug_mode_flag: bool, debug_hook_list: list[Any] | None = None) -> None:
    """Makes iterators do all their work in the caller's thread, a row at a time, where a debugger can follow."""
    if debug_hook_list:
        raise NotImplementedError("there are no debug hooks; put a function that prints among the operations of `map`")
    _settings["debug_mode"] = arguments.flag("debug_mode_flag", debug_mode_flag)


def get_debug_mode() -> bool:
    """Returns what `set_debug_mode` set."""
    return bool(_settings["debug_mode"])


def set_error_samples_mode(error_samples_mode: ErrorSamplesMode) -> None:
    """Sets whether a row on which `map` fails is an error, is replaced by a good row, or is skipped."""
    if not isinstance(error_samples_mode, ErrorSamplesMode):
        raise TypeError(f"`error_samples_mode` must be an ErrorSamplesMode, not {type(error_samples_mode).__name__}")
    _settings["error_samples_mode"] = error_samples_mode


def get_error_samples_mode() -> ErrorSamplesMode:
    """Returns what `set_error_samples_mode` set."""
    return ErrorSamplesMode(_settings["error_samples_mode"])


def set_multiprocessing_start_method(start_method: str = "fork") -> None:
    """With "spawn", which says that the program must not fork, no worker gets a process."""
    if start_method not in ("fork", "spawn"):
        raise ValueError(f'`start_method` must be "fork" or "spawn", but is {start_method!r}')
    _settings["multiprocessing_start_method"] = start_method


def get_multiprocessing_start_method() -> str:
    """Returns what `set_multiprocessing_start_method` set."""
    return str(_settings["multiprocessing_start_method"])


def set_iterator_mode(do_copy: bool = False, parallel_convert: bool = False) -> None:
    """Has no effect: what an iterator gives is always the caller's own."""
    _settings["iterator_mode"] = {"do_copy": do_copy, "parallel_convert": parallel_convert}


def get_iterator_mode() -> dict[str, bool]:
    """Returns what `set_iterator_mode` set."""
    return dict(_settings["iterator_mode"])


def set_enable_autotune(enable: bool, filepath_prefix: str | None = None) -> None:
    """Has no effect, and writes no file."""
    _settings["enable_autotune"] = arguments.flag("enable", enable)


def get_enable_autotune() -> bool:
    """Returns what `set_enable_autotune` set."""
    return bool(_settings["enable_autotune"])


def _inert(name: str, parameter: str, default: bool | int) -> tuple[Any, Any]:
    """Returns the setter and the getter of a setting that only tunes MindSpore's own engine."""
    _settings[name] = default

    def setter(*args: Any, **kwargs: Any) -> None:
        """Has no effect."""
        value = signature.bind(*args, **kwargs).arguments[parameter]
        is_flag = isinstance(default, bool)
        _settings[name] = arguments.flag(parameter, value) if is_flag else arguments.integer(parameter, value, 0)

    def getter() -> Any:
        """Returns what was set."""
        return _settings[name]

    signature = inspect.Signature([inspect.Parameter(parameter, inspect.Parameter.POSITIONAL_OR_KEYWORD)])
    vars(setter)["__signature__"] = signature
    setter.__name__, getter.__name__ = f"set_{name}", f"get_{name}"
    return setter, getter


set_auto_num_workers, get_auto_num_workers = _inert("auto_num_workers", "enable", False)
set_auto_offload, get_auto_offload = _inert("auto_offload", "offload", False)
set_autotune_interval, get_autotune_interval = _inert("autotune_interval", "interval", 0)
set_callback_timeout, get_callback_timeout = _inert("callback_timeout", "timeout", 60)
set_enable_shared_mem, get_enable_shared_mem = _inert("enable_shared_mem", "enable", True)
set_enable_watchdog, get_enable_watchdog = _inert("enable_watchdog", "enable", True)
set_fast_recovery, get_fast_recovery = _inert("fast_recovery", "fast_recovery", True)
set_monitor_sampling_interval, get_monitor_sampling_interval = _inert("monitor_sampling_interval", "interval", 1000)
set_multiprocessing_timeout_interval, get_multiprocessing_timeout_interval = _inert(
    "multiprocessing_timeout_interval", "interval", 300
)
set_numa_enable, get_numa_enable = _inert("numa_enable", "numa_enable", False)

__all__ = ["ErrorSamplesMode"]
__all__ += [name for name in dir() if name.startswith(("set_", "get_"))]

__getattr__ = explains_missing_names(globals())
