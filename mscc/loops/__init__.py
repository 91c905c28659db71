"""The loop IR, and the schedules that turn a KernelGraph into it."""

from mscc.loops.driver import lower_module
from mscc.loops.module import Module

__all__ = ["Module", "lower_module"]
