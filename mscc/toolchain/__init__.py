"""Finds the compilers and the GPUs, builds and caches libraries, and writes output folders."""

from typing import TYPE_CHECKING

from mscc.toolchain.compiler import CPU_LEVELS, Compiler, CpuLevel, ToolchainError, find_compiler, resolve_cpu
from mscc.toolchain.cuda import CudaPlatform
from mscc.toolchain.platforms import Platform

if TYPE_CHECKING:
    from mscc.toolchain.pipeline import Compiled, lower_entries
else:

    def __getattr__(name):
        """The back end is slow to import, and a warm start does without it."""
        if name not in ("Compiled", "lower_entries"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from mscc.toolchain import pipeline

        return getattr(pipeline, name)


__all__ = [
    "CPU_LEVELS",
    "Compiled",
    "Compiler",
    "CpuLevel",
    "CudaPlatform",
    "Platform",
    "ToolchainError",
    "find_compiler",
    "lower_entries",
    "resolve_cpu",
]
