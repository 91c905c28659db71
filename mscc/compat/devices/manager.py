"""The names of `mindspore.device_manager`, beside `set_device`."""

from typing import NamedTuple

from mscc.compat.devices.runtime import without_effect
from mscc.tensors.context import get_context

__all__ = ["DeviceInfo", "get_current_device", "set_deterministic"]

# Every run gives the same bits already.
set_deterministic = without_effect


class DeviceInfo(NamedTuple):
    device_target: str
    device_id: int


def get_current_device() -> DeviceInfo:
    return DeviceInfo(get_context("device_target"), get_context("device_id"))
