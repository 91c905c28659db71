"""`mindspore.device_context.cpu`. The number of threads comes from MSCC_NUM_THREADS."""

from mscc.compat.devices.runtime import without_effect

__all__ = ["device_count", "is_available", "threads_num"]

threads_num = without_effect


def device_count() -> int:
    return 1


def is_available() -> bool:
    return True
