"""Asks the NVIDIA driver which GPUs there are. Nothing need be built or installed for that."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass

from mscc.toolchain.compiler import ToolchainError

EMULATION_HINT = "To run the same CUDA code on the CPU, slowly, set MSCC_CUDA_EMULATE=1."
_STUB_LIBRARY, _NO_DEVICE = 34, 100
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76


@dataclass(frozen=True)
class Gpu:
    name: str
    # As in sm_90.
    architecture: int
    memory_bytes: int


@dataclass(frozen=True)
class Driver:
    # The newest CUDA that it supports, as (major, minor).
    version: tuple[int, int]
    gpus: list[Gpu]


def find_driver() -> Driver:
    """Raises unless there is a driver, and a GPU."""
    missing = ToolchainError(f"there is no NVIDIA driver, so no GPU can be used. {EMULATION_HINT}")
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise missing from None

    def ask(function: str, *arguments: object) -> None:
        status = getattr(library, function)(*arguments)
        if status == _STUB_LIBRARY:
            raise missing
        if status == _NO_DEVICE:
            raise ToolchainError(f"CUDA sees no GPU; check CUDA_VISIBLE_DEVICES. {EMULATION_HINT}")
        if status:
            raise ToolchainError(f"the NVIDIA driver failed with error {status} in {function}. {EMULATION_HINT}")

    def number(function: str, *arguments: int) -> int:
        ask(function, ctypes.byref(answer := ctypes.c_int()), *arguments)
        return answer.value

    def describe(device: int) -> Gpu:
        name, memory = ctypes.create_string_buffer(256), ctypes.c_size_t()
        ask("cuDeviceGetName", name, len(name), device)
        ask("cuDeviceTotalMem_v2", ctypes.byref(memory), device)
        major, minor = (number("cuDeviceGetAttribute", each, device) for each in (_CAPABILITY_MAJOR, _CAPABILITY_MINOR))
        return Gpu(name.value.decode(errors="replace"), 10 * major + minor, memory.value)

    ask("cuInit", 0)
    version = number("cuDriverGetVersion")
    gpus = [describe(number("cuDeviceGet", ordinal)) for ordinal in range(number("cuDeviceGetCount"))]
    if not gpus:
        raise ToolchainError(f"CUDA sees no GPU; check CUDA_VISIBLE_DEVICES. {EMULATION_HINT}")
    return Driver((version // 1000, version % 1000 // 10), gpus)
