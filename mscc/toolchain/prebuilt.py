"""Builds a library from its program, and from objects that all programs share, which the cache keeps.

Those objects are most of the work for a small program, and they can be under way while it is still being staged.
"""

from __future__ import annotations

import contextlib
import shutil
import subprocess
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeGuard

from mscc import primitives as p
from mscc.data_files import runtime_source
from mscc.ir import Entry
from mscc.ir.dtypes import DType, float32, float64
from mscc.ir.ranges import exceeds
from mscc.toolchain.cache import cached_library
from mscc.toolchain.compiler import CPU_LEVELS, CpuLevel, Recipe, Splittable, ToolchainError, without_linker_flags
from mscc.toolchain.platforms import Platform

# Only the main thread is interrupted, so this tells the others that the command has failed.
_is_abandoned = threading.Event()
_POLL_SECONDS = 0.1
_GEMM_CHOICES = {float32: ("-DMSCC_PART_GEMM",), float64: ("-DMSCC_PART_DOUBLE_GEMM",)}
# A product with an operand of no more elements often needs no GEMM.
_SMALL_OPERAND = 1024


@contextlib.contextmanager
def _background() -> Iterator[ThreadPoolExecutor]:
    try:
        with ThreadPoolExecutor() as pool:
            try:
                yield pool
            except BaseException:
                _is_abandoned.set()
                raise
    finally:
        _is_abandoned.clear()


class _BackgroundRecipe(Recipe):
    def _complaints(self, process: subprocess.Popen[bytes]) -> bytes:
        while not _is_abandoned.is_set():
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.communicate(timeout=_POLL_SECONDS)[1]
        raise ToolchainError("the build is no longer needed")


def _without_linking(recipe: Recipe, *flags: str) -> Recipe:
    return Recipe(recipe.command, recipe.identity, (*without_linker_flags(recipe.flags), *flags))


@dataclass(frozen=True)
class _Part(CpuLevel):
    """Describes one object made from `prebuilt.cpp`."""

    choices: tuple[str, ...] = ()

    def recipe(self) -> Recipe:
        return _BackgroundRecipe(**vars(_without_linking(super().recipe(), *self.choices, "-c")))

    def built(self) -> Path:
        return cached_library(runtime_source("prebuilt.cpp"), self)

    def copied_beside(self, source: Path) -> str:
        """The cache calls it a library, and may remove it while the build goes on."""
        built = self.built()
        return str(shutil.copyfile(built, source.with_name(f"prebuilt-{built.stem}.o").absolute()))


def _support(level: CpuLevel, threads: int | None) -> _Part:
    """It holds no arithmetic, so it gains little from -O2, which takes twice as long."""
    return _Part(**vars(level), choices=("-O1", f"-DMSCC_THREADS={threads}") if threads else ("-O1",))


@dataclass(frozen=True)
class _LinkingRecipe(Recipe):
    parts: tuple[_Part, ...] = ()

    def build(self, source: Path, include: Path, library: Path, generated: Splittable | None = None) -> None:
        program = source.with_suffix(".o").absolute()
        with _background() as pool:
            objects = pool.map(lambda part: part.copied_beside(source), self.parts)
            _without_linking(self, "-DMSCC_PREBUILT", "-r", "-nostdlib").build(source, include, program, generated)
            inputs = [str(program), *objects]
        self._run_together(source.absolute(), {library: [*self.flags, *inputs, *self.libraries]})


@dataclass(frozen=True)
class _HostedRecipe(Recipe):
    """Uses no thread, since a `@jit` function may be first called where none can start."""

    parts: tuple[_Part, ...] = ()

    def build(self, source: Path, include: Path, library: Path, generated: Splittable | None = None) -> None:
        objects = [part.copied_beside(source) for part in self.parts]
        recipe = Recipe(self.command, self.identity, self.flags, (*objects, *self.libraries))
        recipe.build(source, include, library, generated)


@dataclass(frozen=True)
class _WithParts(CpuLevel):
    parts: tuple[_Part, ...] = ()
    is_hosted: bool = False

    def recipe(self) -> Recipe:
        recipe = super().recipe()
        if any(part.choices == _GEMM_CHOICES[float64] for part in self.parts):
            recipe = replace(recipe, flags=(*recipe.flags, "-DMSCC_PREBUILT_DOUBLE"))
        return (_HostedRecipe if self.is_hosted else _LinkingRecipe)(**vars(recipe), parts=self.parts)


def _has_parts(target: Platform | None) -> TypeGuard[CpuLevel]:
    """Libraries for CUDA, and portable ones, are built whole."""
    return isinstance(target, CpuLevel) and target.name in CPU_LEVELS


def _gemms(level: CpuLevel, dtypes: Collection[DType]) -> list[_Part]:
    return [_Part(**vars(level), choices=choices) for dtype, choices in _GEMM_CHOICES.items() if dtype in dtypes]


def with_package_parts(target: Platform, gemm_dtypes: Collection[DType], threads: int | None) -> Platform:
    """Builds the same library as `target` does."""
    if not _has_parts(target):
        return target
    return _WithParts(**vars(target), parts=(_support(target, threads), *_gemms(target, gemm_dtypes)))


def with_hosted_parts(target: Platform, gemm_dtypes: Collection[DType]) -> Platform:
    """Does likewise for a `@jit` function, which finds the other parts in the shared runtime."""
    if not (_has_parts(target) and float64 in gemm_dtypes):
        return target
    return _WithParts(**vars(target), parts=tuple(_gemms(target, [float64])), is_hosted=True)


@contextlib.contextmanager
def building_ahead(target: Platform | None, threads: int | None) -> Iterator[Callable[[Sequence[Entry]], None]]:
    """Builds the part that every program needs, in the background, while the context lasts.

    It gives a function that adds the GEMMs which staged entries are likely to need. If a part fails, the build that
    needs it will say why.
    """
    started: set[DType] = set()
    with _background() as pool:

        def add_gemms(entries: Sequence[Entry]) -> None:
            if _has_parts(target):
                started.update(dtypes := _large_contractions(entries) - started)
                for part in _gemms(target, dtypes):
                    pool.submit(part.built)

        if _has_parts(target):
            pool.submit(_support(target, threads).built)
        yield add_gemms


def _large_contractions(entries: Sequence[Entry]) -> set[DType]:
    ops = (op for entry in entries for function in entry.function.reachable() for op in function.body.walk())
    contractions = (op for op in ops if isinstance(op.operator, p.Contraction))
    return {op.result.dtype for op in contractions if all(exceeds(x.type.size, _SMALL_OPERAND) for x in op.operands)}
