"""`mindspore.hal`, the older spelling of `runtime` and `device_context`."""

from __future__ import annotations

from mscc.compat.devices import ascend, cpu, gpu, runtime
from mscc.compat.devices.runtime import *  # noqa: F403
from mscc.ops.operands import check_choice
from mscc.tensors.context import get_context

_DEVICES = {"CPU": cpu, "GPU": gpu, "Ascend": ascend}


def device_count(device_target: str | None = None) -> int:
    target = device_target or get_context("device_target")
    check_choice("device_target", target, *_DEVICES)
    return int(_DEVICES[target].device_count())


def is_available(device_target: str) -> bool:
    return device_count(device_target) > 0


def is_initialized(device_target: str) -> bool:
    return device_target in ("CPU", get_context("device_target"))


__all__ = [*runtime.__all__, "device_count", "is_available", "is_initialized"]
