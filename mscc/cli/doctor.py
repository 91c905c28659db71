"""`mscc doctor`: what this machine can build and run, and how to mend what is missing."""

from __future__ import annotations

import ctypes
import importlib
import os
import shlex
from collections.abc import Callable

from mscc.frontend.context import cuda_target
from mscc.runtime.hosted_cuda import gpu_for
from mscc.toolchain import ToolchainError, find_compiler, resolve_cpu
from mscc.toolchain.cache import cache_directory, cached_library, wanted_cache_directory
from mscc.toolchain.cuda import find_nvcc, is_emulated
from mscc.toolchain.gpus import find_driver


def _compiler() -> str:
    compiler = find_compiler()
    source = 'extern "C" __attribute__((visibility("default"))) int mscc_probe() { return 1; }'
    ctypes.CDLL(str(cached_library({"probe.cpp": f'#include "mscc/model.h"\n{source}'}, resolve_cpu())))
    return f"{shlex.join(compiler.command)} {compiler.version}; a test library builds and loads"


def _cpu() -> str:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.environ.get("MSCC_NUM_THREADS")
    return f"{resolve_cpu().name}, {cores} cores{f'; MSCC_NUM_THREADS is {limit}' if limit else ''}"


def _cache() -> str:
    folder = cache_directory()
    if folder != wanted_cache_directory().absolute():
        raise ToolchainError(
            f"{wanted_cache_directory()} cannot be written, so each run builds afresh; name another in MSCC_CACHE_DIR"
        )
    libraries = [path.stat().st_size for path in folder.glob("*.so")]
    return f"{folder}: {len(libraries)} libraries, {sum(libraries) / 1e6:.1f} MB"


def _nvcc() -> str:
    nvcc = find_nvcc()
    oldest, newest = min(nvcc.architectures), max(nvcc.architectures)
    return f"{shlex.join(nvcc.command)} {nvcc.version_text}, for sm_{oldest} to sm_{newest}"


def _gpus() -> str:
    driver = find_driver()
    lines = [
        f"{number}: {gpu.name}, sm_{gpu.architecture}, {gpu.memory_bytes / 2**30:.0f} GiB"
        for number, gpu in enumerate(driver.gpus)
    ]
    return "\n".join([*lines, f"the driver supports CUDA {driver.version[0]}.{driver.version[1]}"])


def _cuda() -> str:
    try:
        target = cuda_target()
    except ToolchainError as error:
        is_told = not is_emulated() and "too old" not in str(error)
        raise ToolchainError("it needs both nvcc and a GPU") if is_told else error from None
    gpu_for(target).empty([1], "uint8").set(1)
    return f"a test library builds and runs, for {target.name}"


def _pycuda() -> str:
    try:
        version = importlib.import_module("pycuda").VERSION_TEXT
        importlib.import_module("pycuda.gpuarray")
    except Exception as error:  # Without a driver it fails in several ways.
        raise ToolchainError(f"{error}. Only its own GPUArrays need it; it is the `cuda` extra") from None
    return f"{version}; import pycuda.autoprimaryctx, so that it shares mscc's context"


_NEEDED: dict[str, Callable[[], str]] = {"C++ compiler": _compiler, "CPU": _cpu, "cache": _cache}
_OPTIONAL: dict[str, Callable[[], str]] = {"nvcc": _nvcc, "GPU": _gpus, "@jit on GPU": _cuda, "PyCUDA": _pycuda}


def examine(show: Callable[[str], None]) -> bool:
    """Whether everything that the CPU target needs is there."""
    is_well = True
    for name, check in (_NEEDED | _OPTIONAL).items():
        try:
            verdict, text = "ok", check()
        except (RuntimeError, OSError, MemoryError) as error:
            verdict, text = "FAILED" if name in _NEEDED else "absent", str(error)
            is_well &= name not in _NEEDED
        show(f"{name:14}{verdict:8}{text}".replace("\n", "\n" + " " * 22))
    return is_well
