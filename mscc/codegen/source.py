"""Lays out a program as one source file, or as parts that compile side by side.

A package keeps its one readable file: the parts exist only while mscc builds it.

    MSCC_KERNEL void f(float* y) {      first part:  extern "C" void mscc_part_f(float* y);
      ...                                            constexpr auto& f = mscc_part_f;
    }                                   another:     extern "C" void mscc_part_f(float* y) { ... }
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from mscc.codegen.functions import Function
from mscc.codegen.program import Program, describe_program
from mscc.codegen.render import render
from mscc.ir.limits import deep_recursion
from mscc.loops import Module

# Each part reads the headers again, which takes as long as about a quarter of this.
_MIN_PART_CHARACTERS = 25_000
# The C++ compiler spends this much more on a character of a driver than on one of a kernel.
_DRIVER_COST = 1.5


class Source(str):
    """Holds the text of a generated file, and the functions that it was rendered from, so that it can be split."""

    _template: str
    _program: Program
    _context: dict[str, Any]

    def __new__(cls, template: str, program: Program, **context: Any) -> Source:
        source = super().__new__(cls, render(template, program=program, **context))
        source._template, source._program, source._context = template, program, context
        return source

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        """The cache keeps only the text."""
        return str, (str(self),)

    def parts(self, limit: int) -> list[str]:
        """Return at most `limit` sources that link into the same library. The first has all but some kernels."""
        program = self._program
        sizes = {function: len(function.text) for function in program.functions if function.is_separable}
        count = min(limit, len(self) // _MIN_PART_CHARACTERS, 1 + sum(sizes.values()) // _MIN_PART_CHARACTERS)
        if count <= 1:
            return [self]
        loads = [(len(self) - sum(sizes.values())) * _DRIVER_COST] + [0.0] * (count - 1)
        groups: list[list[Function]] = [[] for _ in loads]
        for kernel in sorted(sizes, key=lambda kernel: -sizes[kernel]):
            lightest = loads.index(min(loads))
            loads[lightest] += sizes[kernel]
            groups[lightest].append(kernel)

        moved = {
            kernel: replace(kernel, specifiers='extern "C" void', name=f"mscc_part_{kernel.name}")
            for group in groups[1:]
            for kernel in group
        }
        prototypes = [*program.prototypes]
        for kernel, exported in moved.items():
            prototypes += [exported.head, f"constexpr auto& {kernel.name} = {exported.name}"]
        rest = replace(program, prototypes=prototypes, functions=[f for f in program.functions if f not in moved])
        others = (replace(program, functions=[moved[kernel] for kernel in group]) for group in groups[1:] if group)
        first = render(self._template, program=rest, **self._context)
        return [first, *(render("cpp/part.cpp.j2", program=part) for part in others)]


@deep_recursion()
def hosted_source(module: Module) -> Source:
    """Emit the C++, or the CUDA, of a `@jit` function."""
    return Source("cuda/hosted.cu.j2" if module.is_cuda else "cpp/hosted.cpp.j2", describe_program(module))
