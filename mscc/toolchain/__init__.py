"""Finds the compilers and the GPUs, builds and caches libraries, and writes output folders."""

from mscc.toolchain.compiler import CPU_LEVELS, Compiler, CpuLevel, ToolchainError, find_compiler, resolve_cpu
from mscc.toolchain.cuda import CudaPlatform
from mscc.toolchain.pipeline import Compiled, Platform, lower_entries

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
