"""Finds the kernels in a generated source, and cuts a large one into parts that compile side by side.

A package keeps its one readable file: the parts exist only while mscc builds it.

    MSCC_KERNEL void f(float* y) {      whole:   extern "C" void mscc_part_f(float* y);
      ...                                        constexpr auto& f = mscc_part_f;
    }                                   a part:  extern "C" void mscc_part_f(float* y) { ... }
"""

from __future__ import annotations

import re
from dataclasses import dataclass

# As `program.j2` lays it out: a summary, a head on one line, an indented body, and a brace in the first column.
_KERNEL = re.compile(
    r"^//.*\n(MSCC_KERNEL|MSCC_INLINE|__global__) void (\w+)(\(.*\)) \{\n((?:[^}\n].*\n|\n)*)\}\n", re.M
)
_PREAMBLE = re.compile(r"^namespace mscc \{\nnamespace \{\nnamespace generated \{\n\n(?:using .*\n)*", re.M)
_CLOSING = "}\n}\n}\n"
# Each part reads the headers again, which takes as long as about a quarter of this.
_MIN_PART_CHARACTERS = 25_000
# What the C++ compiler spends on a character of a driver, against one of a kernel.
_DRIVER_COST = 1.5


@dataclass
class KernelText:
    name: str
    params: str
    body: str
    # Whether it stays a function of its own on the CPU.
    is_separate: bool
    # Where it is in the source, with its summary.
    start: int
    end: int


def kernels_in(source: str) -> list[KernelText]:
    return [
        KernelText(found[2], found[3], found[4], found[1] == "MSCC_KERNEL", *found.span())
        for found in _KERNEL.finditer(source)
    ]


def split_source(source: str, most_parts: int) -> list[str]:
    """Sources that link into the same library. The first has all but some of the kernels."""
    count = min(most_parts, len(source) // _MIN_PART_CHARACTERS)
    preambles = list(_PREAMBLE.finditer(source)) if count > 1 else []
    if len(preambles) != 1:
        return [source]
    kernels = [kernel for kernel in kernels_in(source) if kernel.is_separate]
    kernel_size = sum(len(kernel.body) for kernel in kernels)
    count = min(count, 1 + kernel_size // _MIN_PART_CHARACTERS)
    loads = [(len(source) - kernel_size) * _DRIVER_COST] + [0.0] * (count - 1)
    shares: list[list[KernelText]] = [[] for _ in loads]
    for kernel in sorted(kernels, key=lambda kernel: -len(kernel.body)):
        lightest = loads.index(min(loads))
        loads[lightest] += len(kernel.body)
        shares[lightest].append(kernel)

    def head(kernel: KernelText) -> str:
        return f'extern "C" void mscc_part_{kernel.name}{kernel.params}'

    whole, position = [], 0
    for kernel in sorted((kernel for share in shares[1:] for kernel in share), key=lambda kernel: kernel.start):
        whole += [source[position : kernel.start], f"{head(kernel)};\n"]
        whole.append(f"constexpr auto& {kernel.name} = mscc_part_{kernel.name};\n")
        position = kernel.end
    preamble = source[: preambles[0].end()]
    parts = ("".join(f"{head(kernel)} {{\n{kernel.body}}}\n" for kernel in share) for share in shares[1:] if share)
    return ["".join([*whole, source[position:]]), *(preamble + part + _CLOSING for part in parts)]
