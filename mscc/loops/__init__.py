"""Defines the loop IR, and the parts of lowering a KernelGraph to it that all targets share."""

from mscc.loops.module import Module

__all__ = ["Module"]
