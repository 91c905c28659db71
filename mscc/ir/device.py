"""Names the processors that a program can run on."""

from enum import Enum


class Device(Enum):
    CPU = "CPU"
    GPU = "GPU"
