"""`mscc doctor`: what this machine can build and run, and how to mend what is missing."""

from __future__ import annotations

import ctypes
import importlib
import os
import shlex
import shutil
from collections.abc import Callable

from mscc.cli.cache import describe_folder
from mscc.runtime.hosted_cuda import gpu_for
from mscc.tensors.context import cuda_target
from mscc.toolchain import ToolchainError, find_compiler, resolve_cpu
from mscc.toolchain.cache import cached_library
from mscc.toolchain.cache_folder import writable_folder
from mscc.toolchain.cpu_count import usable_cpus
from mscc.toolchain.cuda import find_nvcc, is_emulated
from mscc.toolchain.gpus import find_driver
from mscc.toolchain.mpi import find_mpi


class _Doubt(Exception):
    """Reports that something works, but not as well as it could."""


def _compiler() -> str:
    compiler = find_compiler()
    source = 'extern "C" __attribute__((visibility("default"))) int mscc_probe() { return 1; }'
    advice = "It must build C++17 for this machine, as GCC 11+ and Clang 14+ do; name another in CXX."
    try:
        ctypes.CDLL(str(cached_library({"probe.cpp": f'#include "mscc/core/model.h"\n{source}'}, resolve_cpu())))
    except (ToolchainError, OSError) as error:
        is_the_caches_fault = "MSCC_CACHE_" in str(error)
        raise ToolchainError(f"{error}" if is_the_caches_fault else f"{error}\n{advice}") from None
    return f"{shlex.join(compiler.command)} {compiler.version}; a test library builds and loads"


def _cpu() -> str:
    try:
        level = resolve_cpu().name
    except ToolchainError:
        raise _Doubt("the C++ compiler is what identifies it; mend that first") from None
    cores, limit = usable_cpus(), os.environ.get("MSCC_NUM_THREADS", "")
    text = f"{level}, {cores} cores"
    if limit and not (limit.isascii() and limit.isdigit() and 0 < int(limit[:9]) <= cores):
        raise _Doubt(f"{text}, but MSCC_NUM_THREADS is `{limit}`; unset it, or set it to between 1 and {cores}")
    return f"{text}; MSCC_NUM_THREADS is {limit}" if limit else text


def _cache() -> str:
    folder, problems = writable_folder()
    advice = "\n".join([*problems, "Make room, or name a folder of your own in MSCC_CACHE_DIR."])
    if folder is None:
        raise ToolchainError(f"nothing can be built:\n{advice}")
    if problems:
        raise _Doubt(f"{describe_folder(folder)}\nThe system may empty that folder. It stands in because:\n{advice}")
    return describe_folder(folder)


def _cmake() -> str:
    if found := shutil.which("cmake"):
        return found
    raise ToolchainError("only building a package without mscc needs it: `pip install cmake`, or `apt install cmake`")


def _mpi() -> str:
    return f"{shlex.join(find_mpi().command)}, for data-parallel training"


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
        raise ToolchainError("it needs both nvcc and a GPU, as above") if is_told else error from None
    gpu_for(target).empty([1], "uint8").set(1)
    return f"a test library builds and runs, for {target.name}"


def _pycuda() -> str:
    try:
        version = importlib.import_module("pycuda").VERSION_TEXT
        importlib.import_module("pycuda.gpuarray")
    except Exception as error:  # Without a driver it fails in several ways.
        raise ToolchainError(f"{error}. Only its own GPUArrays need it; `pip install pycuda` adds it") from None
    return f"{version}; import pycuda.autoprimaryctx, so that it shares mscc's context"


_NEEDED: dict[str, Callable[[], str]] = {"C++ compiler": _compiler, "CPU": _cpu, "cache": _cache}
_OPTIONAL: dict[str, Callable[[], str]] = {
    "CMake": _cmake,
    "MPI": _mpi,
    "nvcc": _nvcc,
    "GPU": _gpus,
    "@jit on GPU": _cuda,
    "PyCUDA": _pycuda,
}


def examine(show: Callable[[str], None]) -> bool:
    """Returns whether everything that the CPU target needs is there."""
    is_well = True
    for name, check in (_NEEDED | _OPTIONAL).items():
        try:
            verdict, text = "ok", check()
        except _Doubt as doubt:
            verdict, text = "warning", str(doubt)
        except (RuntimeError, OSError, MemoryError) as error:
            verdict, text = "FAILED" if name in _NEEDED else "absent", str(error)
            is_well &= name not in _NEEDED
        show(f"{name:14}{verdict:8}{text}".replace("\n", "\n" + " " * 22))
    return is_well
