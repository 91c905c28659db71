"""What builds CUDA source: nvcc, or under emulation the C++ compiler."""

from __future__ import annotations

import functools
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from mscc.toolchain.compiler import CPU_LEVELS, Recipe, ToolchainError, command_words, find_compiler, program_identity
from mscc.toolchain.gpus import EMULATION_HINT, find_driver

# For a machine that has no GPU to ask. Their PTX serves all later ones.
_USUAL_ARCHITECTURES = (80, 90)
_FIRST_WITH_TF32 = 80
# Without contraction, a value rounds as it does on the CPU. The GEMM asks for FMA by name.
NVCC_FLAGS = ("-O2", "--fmad=false", "-Xcompiler=-ffp-contract=off,-fno-math-errno", "--diag-suppress=177,550")
_LIBRARY_FLAGS = ("-std=c++17", "-shared", "--cudart=static", "-Xcompiler=-fPIC,-fvisibility=hidden,-pthread")
# The emulator's stacks are not the ones that these protections know.
EMULATION_FLAGS = ("-DMSCC_CUDA_EMULATE", "-O1", "-fno-strict-aliasing", "-fcf-protection=none")


@dataclass(frozen=True)
class CudaPlatform:
    architectures: tuple[int, ...] = _USUAL_ARCHITECTURES
    # Whether float32 matmuls may round their operands to TF32, and use tensor cores.
    tf32: bool = False
    is_emulated: bool = False

    @property
    def name(self) -> str:
        return "CUDA emulated on the CPU" if self.is_emulated else ", ".join(f"sm_{x}" for x in self.architectures)

    def recipe(self) -> Recipe:
        if self.is_emulated:
            host = find_compiler().recipe(CPU_LEVELS["generic"])
            return Recipe(host.command, host.identity, (*host.flags, *EMULATION_FLAGS, "-x", "c++"))
        nvcc = find_nvcc()
        if unknown := sorted(set(self.architectures) - nvcc.architectures):
            known = ", ".join(map(str, sorted(nvcc.architectures)))
            raise ToolchainError(f"nvcc {nvcc.version_text} cannot build for sm_{unknown[0]}; it knows {known}")
        codes = (f"-gencode=arch=compute_{x},code=[sm_{x},compute_{x}]" for x in self.architectures)
        host_words = command_words(os.environ.get("CXX", ""))
        choices = [f"-ccbin={host_words[0]}"] if len(host_words) == 1 else []
        # Each library has its own copy of CUDA's runtime, which must not take the place of another's.
        if sys.platform == "linux":
            choices.append("-Xlinker=--exclude-libs,ALL,-s")
        identity = f"{nvcc.version_text} {program_identity(nvcc.command[0])} {find_compiler().identity}"
        return Recipe(nvcc.command, identity, (*_LIBRARY_FLAGS, *NVCC_FLAGS, *codes, *choices))


@dataclass(frozen=True)
class Nvcc:
    command: tuple[str, ...]
    version: tuple[int, int]
    architectures: frozenset[int]

    @property
    def version_text(self) -> str:
        return ".".join(map(str, self.version))


def find_nvcc() -> Nvcc:
    """Returns the nvcc in CUDACXX, or else the first on PATH, or else that of CUDA_HOME."""
    return _find_nvcc(os.environ.get("CUDACXX", ""), os.environ.get("PATH"), os.environ.get("CUDA_HOME", ""))


@functools.cache
def _find_nvcc(named: str, path: str | None, home: str) -> Nvcc:
    advice = f"Install the CUDA toolkit, or name its nvcc in CUDACXX. {EMULATION_HINT}"
    usual = [["nvcc"], [os.path.join(home or "/usr/local/cuda", "bin", "nvcc")]]
    for program, *options in [command_words(named)] if named.strip() else usual:
        if found := shutil.which(program, path=path):
            command = (found, *options)
            version = re.search(r"release (\d+)\.(\d+)", _answer(command, "--version"))
            codes = re.findall(r"sm_(\d+)", _answer(command, "--list-gpu-code"))
            if not (version and codes):
                raise ToolchainError(f"`{shlex.join(command)}` is not a working nvcc, 11 or later. {advice}")
            return Nvcc(command, (int(version[1]), int(version[2])), frozenset(map(int, codes)))
    problem = f"CUDACXX names `{named}`, which was not found" if named.strip() else "nvcc was not found"
    raise ToolchainError(f"{problem}. {advice}")


def _answer(command: Sequence[str], flag: str) -> str:
    try:
        return subprocess.run(
            [*command, flag], capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL
        ).stdout
    except OSError:
        return ""


def is_emulated() -> bool:
    setting = os.environ.get("MSCC_CUDA_EMULATE", "")
    if setting not in ("", "0", "1"):
        raise ToolchainError(f"MSCC_CUDA_EMULATE is 1 or 0, not `{setting}`")
    return setting == "1"


def gpu_count() -> int:
    """Returns how many GPUs CUDA sees. Under emulation, this mirrors `device_count` in `emulator/runtime_api.h`."""
    if not is_emulated():
        return len(find_driver().gpus)
    setting = os.environ.get("MSCC_EMULATED_GPUS", "1")
    if setting not in ("1", "2", "3", "4"):
        raise ToolchainError(f"MSCC_EMULATED_GPUS is from 1 to 4, not `{setting}`")
    return int(setting)


def parse_architectures(texts: Sequence[str]) -> tuple[int, ...]:
    """Each text lists some, as in "sm_80,90" or "8.6"."""
    numbers = set()
    for word in (word for text in texts for word in re.split(r"[,;\s]+", text.strip())):
        if not (found := re.fullmatch(r"(?:sm_|compute_)?([1-9]\d?)\.?(\d)", word)):
            raise ToolchainError(f"`{word}` is not a CUDA architecture; write one such as sm_90, 90 or 9.0")
        numbers.add(int(found[1] + found[2]))
    return tuple(sorted(numbers))


def resolve_cuda(architectures: Sequence[int] = (), *, tf32: bool = False) -> CudaPlatform:
    """Returns the platform for these architectures, or else for this machine's GPUs, or else for the usual ones."""
    if not architectures:
        try:
            architectures = sorted({gpu.architecture for gpu in find_driver().gpus})
        except ToolchainError:
            architectures = _USUAL_ARCHITECTURES
    if tf32 and min(architectures) < _FIRST_WITH_TF32:
        raise ToolchainError(f"TF32 needs sm_{_FIRST_WITH_TF32} or later, not sm_{min(architectures)}")
    return CudaPlatform(tuple(architectures), tf32, is_emulated())


def runnable_cuda(*, tf32: bool = False) -> CudaPlatform:
    """Returns the target for code that is to run in this process. Raises if it could not be built, or could not run."""
    if is_emulated():
        return CudaPlatform(tf32=tf32, is_emulated=True)
    driver, nvcc = find_driver(), find_nvcc()
    # Machine code runs on any driver of the same major version.
    if driver.version[0] < nvcc.version[0]:
        raise ToolchainError(
            f"the NVIDIA driver is too old: it supports CUDA {driver.version[0]}.{driver.version[1]}, and nvcc is "
            f"{nvcc.version_text}; update the driver, or name an older nvcc in CUDACXX. {EMULATION_HINT}"
        )
    # For a GPU that is newer than nvcc, the driver translates the PTX of the latest that nvcc knows.
    nearest = (
        max((known for known in nvcc.architectures if known <= gpu.architecture), default=gpu.architecture)
        for gpu in driver.gpus
    )
    return resolve_cuda(sorted(set(nearest)), tf32=tf32)
