"""The loop IR, and the schedules that turn a KernelGraph into it."""

from mscc.loops.cuda.driver import lower_for_cuda
from mscc.loops.driver import lower_for_cpu
from mscc.loops.module import Module

__all__ = ["Module", "lower_for_cpu", "lower_for_cuda"]
