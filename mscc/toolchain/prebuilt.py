"""Builds a package's library from its program, and from objects that all programs share, which the cache keeps.

Those objects are most of the work for a small program, and they can be under way while it is still being staged.
"""

from __future__ import annotations

import contextlib
import shutil
import subprocess
import threading
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from mscc.data_files import runtime_source
from mscc.ir.dtypes import DType, float32
from mscc.toolchain.cache import cached_library
from mscc.toolchain.compiler import CPU_LEVELS, CpuLevel, Recipe, Splittable, ToolchainError, without_linker_flags
from mscc.toolchain.platforms import Platform

# Only the main thread is interrupted, so this tells the others that the command has failed.
_is_abandoned = threading.Event()
_POLL_SECONDS = 0.1


@contextlib.contextmanager
def _background() -> Iterator[ThreadPoolExecutor]:
    _is_abandoned.clear()
    with ThreadPoolExecutor() as pool:
        try:
            yield pool
        except BaseException:
            _is_abandoned.set()
            raise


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


def _support(level: CpuLevel, threads: int | None) -> _Part:
    """It holds no arithmetic, so it gains little from -O2, which takes twice as long."""
    return _Part(**vars(level), choices=("-O1", f"-DMSCC_THREADS={threads}") if threads else ("-O1",))


@dataclass(frozen=True)
class _LinkingRecipe(Recipe):
    parts: tuple[_Part, ...] = ()

    def build(self, source: Path, include: Path, library: Path, generated: Splittable | None = None) -> None:
        def fetch(number: int) -> str:
            return str(shutil.copyfile(self.parts[number].built(), source.with_name(f"prebuilt-{number}.o")))

        program = source.with_suffix(".o").absolute()
        with _background() as pool:
            objects = pool.map(fetch, range(len(self.parts)))
            _without_linking(self, "-DMSCC_PREBUILT", "-r", "-nostdlib").build(source, include, program, generated)
            inputs = [str(program), *objects]
        self._run_together(source.absolute(), {library: [*self.flags, *inputs, *self.libraries]})


@dataclass(frozen=True)
class _WithParts(CpuLevel):
    parts: tuple[_Part, ...] = ()

    def recipe(self) -> Recipe:
        return _LinkingRecipe(**vars(super().recipe()), parts=self.parts)


def with_package_parts(target: Platform, gemm_dtypes: Collection[DType], threads: int | None) -> Platform:
    """Builds the same library as `target` does. Those for CUDA, and portable ones, have no such parts."""
    if not isinstance(target, CpuLevel) or target.name not in CPU_LEVELS:
        return target
    parts = [_support(target, threads)]
    if float32 in gemm_dtypes:
        parts.append(_Part(**vars(target), choices=("-DMSCC_PART_GEMM",)))
    return _WithParts(**vars(target), parts=tuple(parts))


def with_hosted_parts(target: Platform, gemm_dtypes: Collection[DType]) -> Platform:
    return target


@contextlib.contextmanager
def building_ahead(target: Platform | None, threads: int | None) -> Iterator[None]:
    """Builds the part that every program needs, in the background, while the context lasts.

    If that fails, the build that needs it will say why.
    """
    with _background() as pool:
        if isinstance(target, CpuLevel) and target.name in CPU_LEVELS:
            pool.submit(_support(target, threads).built)
        yield
