"""The names of `mindspore.runtime` that make sense where each call has finished by the time that it returns."""

from __future__ import annotations

import time
from typing import Any

from mscc.tensors.context import get_context, is_ahead_of_time, wanted_gpu


def without_effect(*args: Any, **kwargs: Any) -> None:
    """Stands for a function that tunes, or waits for, MindSpore's own engine."""


synchronize = launch_blocking = dispatch_threads_num = set_cpu_affinity = set_kernel_launch_group = without_effect
set_memory = without_effect
reset_max_memory_allocated = reset_max_memory_reserved = reset_peak_memory_stats = without_effect


def empty_cache() -> None:
    """Gives back the GPU's memory that was kept for later results."""
    if get_context("device_target") == "GPU" and not is_ahead_of_time():
        wanted_gpu().release_spare()


def memory_allocated() -> int:
    """Returns the bytes that are in use on an accelerator, of which a CPU has none."""
    if get_context("device_target") != "CPU":
        raise NotImplementedError("mscc does not count the GPU's memory; see `mscc inspect --stage memory`")
    return 0


max_memory_allocated = memory_reserved = max_memory_reserved = memory_allocated


class Event:
    """Notes a moment, so that the time between two can be read."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False) -> None:
        self._seconds: float | None = None

    def record(self, stream: Any = None) -> None:
        self._seconds = time.perf_counter()

    def elapsed_time(self, end_event: Event) -> float:
        """Returns the milliseconds from this event to the other."""
        if self._seconds is None or end_event._seconds is None:
            raise RuntimeError("both events must have been recorded")
        return (end_event._seconds - self._seconds) * 1000

    def query(self) -> bool:
        return True

    synchronize = wait = without_effect


__all__ = [
    *("Event", "dispatch_threads_num", "empty_cache", "launch_blocking", "reset_max_memory_allocated"),
    *("reset_max_memory_reserved", "reset_peak_memory_stats", "set_cpu_affinity", "set_kernel_launch_group"),
    *(
        "max_memory_allocated",
        "max_memory_reserved",
        "memory_allocated",
        "memory_reserved",
        "set_memory",
        "synchronize",
    ),
]
