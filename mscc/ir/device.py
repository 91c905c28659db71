"""The processors that a program can run on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum


class Device(Enum):
    CPU = "CPU"
    GPU = "GPU"


_target = ContextVar("target", default=Device.CPU)


def staging_target() -> Device:
    """What the program that is being staged will be compiled for."""
    return _target.get()


@contextmanager
def staging_for(device: Device) -> Iterator[None]:
    token = _target.set(device)
    try:
        yield
    finally:
        _target.reset(token)
