"""One library with code for several instruction sets, of which it picks the best that the processor has."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mscc.toolchain.compiler import CPU_LEVELS, CpuLevel, Recipe, Splittable, find_compiler, without_linker_flags

# Best first. Each has a source file of its own, since the runtime's headers look at the compiler's flags.
EXTRA_LEVELS = (CPU_LEVELS["avx512"], CPU_LEVELS["avx2"])


@dataclass(frozen=True)
class _PortableRecipe(Recipe):
    extras: Sequence[CpuLevel] = ()

    def build(self, source: Path, include: Path, library: Path, generated: Splittable | None = None) -> None:
        source, flags = source.absolute(), (*self.flags, f"-I{include.absolute()}")
        files = {source: (), **{source.with_stem(f"{source.stem}_{level.name}"): level.flags for level in self.extras}}
        common = without_linker_flags(flags)
        jobs = {file.with_suffix(".o"): [*common, *own, "-c", str(file)] for file, own in files.items()}
        self._run_together(source, jobs)
        self._run_together(source, {library: [*flags, *map(str, jobs), *self.libraries]})


class _Portable(CpuLevel):
    def recipe(self) -> Recipe:
        compiler = find_compiler()
        extras = tuple(filter(compiler.can_target, EXTRA_LEVELS))
        # A compiler may assume more than SSE2 unless it is told otherwise.
        base = compiler.recipe(CPU_LEVELS["sse2" if extras else "generic"])
        return _PortableRecipe(**vars(base), extras=extras)


# Its own code is for any processor.
PORTABLE = _Portable("portable", CPU_LEVELS["generic"].vector_bytes, (), ())
