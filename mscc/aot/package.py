"""Lowers staged entries, generates their sources, builds the library and writes the package folder."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from mscc.aot.program import Progress
from mscc.aot.target_choice import TargetChoice
from mscc.codegen import ExtraLevel, PackageEntry, PackageOptions, PackageTarget, package_files
from mscc.ir import Entry, Weight
from mscc.ir.dtypes import Array
from mscc.ir.limits import deep_recursion
from mscc.loops import Module
from mscc.passes.iteration_limit import limit_trips
from mscc.staging.export import Exported, observing_entries
from mscc.toolchain import Compiled, CudaPlatform, Platform, lower_entries
from mscc.toolchain.cache import cached_library, is_cached
from mscc.toolchain.compiler import CODE_FLAGS
from mscc.toolchain.cuda import EMULATION_FLAGS, NVCC_FLAGS
from mscc.toolchain.linking import Dependencies
from mscc.toolchain.memo import memoized
from mscc.toolchain.mpi import WithMpi
from mscc.toolchain.package import package_name, write_package
from mscc.toolchain.portable import EXTRA_LEVELS, PORTABLE
from mscc.toolchain.prebuilt import building_ahead


@dataclass
class Package:
    """Holds what `build_package` wrote."""

    folder: Path
    # The file name of the main C++ or CUDA source.
    source: str
    platform: Platform
    exported: Exported
    # The new paths, within the folder, of the user's files that were renamed so as not to be overwritten.
    backups: Sequence[str]


@dataclass
class _Generated:
    files: dict[str, str]
    weights: list[Weight]
    dependencies: Dependencies

    @property
    def sources(self) -> dict[str, str]:
        return {file: text for file, text in self.files.items() if file.endswith((".cpp", ".cu", ".h", ".inc"))}


@dataclass
class _Job:
    """Holds all that a package's files are generated from."""

    name: str
    origin: str
    entries: list[Entry]
    signatures: list[PackageEntry]
    random_counter: Weight | None
    embedded: dict[Weight, Array]
    platform: Platform
    options: PackageOptions

    @staticmethod
    def of(name: str, origin: str, exported: Exported, platform: Platform, options: PackageOptions) -> _Job:
        embedded = exported.weights if options.embed_weights else {}
        program = exported.entries, exported.signatures, exported.random_counter
        return _Job(name, origin, *program, embedded, platform, options)

    def _lowered(self, platform: Platform) -> Module:
        return lower_entries(self.entries, platform, for_package=True).module

    @deep_recursion()
    def generate(self) -> _Generated:
        module = self._lowered(self.platform)
        return _Generated(self.files(module), module.weights, Dependencies.of(module))

    def files(self, module: Module) -> dict[str, str]:
        platform = self.platform
        if isinstance(platform, CudaPlatform):
            built = PackageTarget(
                NVCC_FLAGS, cuda_architectures=platform.architectures, emulation_flags=EMULATION_FLAGS
            )
        else:
            levels = EXTRA_LEVELS if platform is PORTABLE else ()
            extras = [ExtraLevel(each.name, each.flags, self._lowered(each)) for each in levels]
            built = PackageTarget(CODE_FLAGS, platform.name, cpu_flags=platform.flags, extra_levels=extras)
        return package_files(
            self.name, self.origin, module, self.signatures, built, self.options, self.embedded, self.random_counter
        )


def build_package(
    folder: Path,
    stage: Callable[[], Exported],
    origin: str,
    choice: TargetChoice,
    options: PackageOptions | None = None,
    *,
    emit_only: bool = False,
    weights_source: Path | None = None,
    progress: Progress = nullcontext,
) -> Package:
    """Compiles the entries that `stage` returns into `folder`. Generated files cite `origin` as their source.

    The runtime's prebuilt parts compile in the background while `stage` runs. `weights_source` is the file that the
    weights were read from, if any.
    """
    name, options = package_name(folder), options or PackageOptions()
    platform = choice.resolve_for_package(to_build=not emit_only)  # A missing tool is better found before the wait.
    with building_ahead(None if emit_only else platform, options.threads) as add_gemms:
        with observing_entries(add_gemms):
            exported = stage()
        if options.max_trips is not None:
            exported.entries = [limit_trips(entry, options.max_trips) for entry in exported.entries]
        platform = choice.resolve_for_package(to_build=not emit_only)  # The program may have called `set_context`.
        job = _Job.of(name, origin, exported, platform, options)

        def building(generated: _Generated) -> tuple[dict[str, str], Platform | WithMpi]:
            return generated.sources, generated.dependencies.added_for_package(job.platform, job.options.threads)

        def library() -> Path:
            with progress(f"building lib{name}.so"):
                return cached_library(*building(generated))

        with progress(f"generating {'CUDA' if isinstance(platform, CudaPlatform) else 'C++'}"):
            # Text from a memo cannot be split into parts that build side by side, so a build does not use it.
            generated = memoized(job, job.generate, lambda old: emit_only or is_cached(*building(old)))
        arrays = exported.weights
        values = {weight: arrays[weight] for weight in generated.weights if weight.fill is None}
        built = None if emit_only else library()
        backups = write_package(folder, generated.files, values, built, weights_source=weights_source)
    return Package(folder, next(iter(generated.sources)), platform, exported, backups)


def source_of(file: Path, exported: Exported, compiled: Compiled, platform: Platform) -> str:
    """Returns the main source of a package that is named after `file`."""
    name = re.sub(r"^[^A-Za-z]+|\W", "", file.stem, flags=re.ASCII) or "model"
    job = _Job.of(name, file.name, exported, platform, PackageOptions())
    return next(iter(job.files(compiled.module).values()))
