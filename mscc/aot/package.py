"""Lowers staged entries, generates their sources, builds the library and writes the package folder."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from mscc.aot.program import Progress
from mscc.aot.target_choice import TargetChoice
from mscc.codegen import ExtraLevel, PackageOptions, PackageTarget, package_files
from mscc.passes.iteration_limit import limit_trips
from mscc.staging.export import Exported
from mscc.toolchain import Compiled, CudaPlatform, Platform, lower_entries
from mscc.toolchain.cache import cached_library
from mscc.toolchain.compiler import CODE_FLAGS
from mscc.toolchain.cuda import EMULATION_FLAGS, NVCC_FLAGS
from mscc.toolchain.mpi import linking
from mscc.toolchain.package import package_name, write_package
from mscc.toolchain.portable import EXTRA_LEVELS, PORTABLE
from mscc.toolchain.prebuilt import building_ahead, with_prebuilt_parts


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
    with building_ahead(None if emit_only else platform, options.threads):
        exported = stage()
        if options.max_trips is not None:
            exported.entries = [limit_trips(entry, options.max_trips) for entry in exported.entries]
        platform = choice.resolve_for_package(to_build=not emit_only)  # The program may have called `set_context`.
        with progress(f"generating {'CUDA' if isinstance(platform, CudaPlatform) else 'C++'}"):
            compiled = lower_entries(exported.entries, platform, for_package=True)
            files = _files(name, origin, exported, compiled, platform, options)
        sources = {file: text for file, text in files.items() if file.endswith((".cpp", ".cu", ".h", ".inc"))}
        library = None
        if not emit_only:
            building = with_prebuilt_parts(platform, compiled.module, options.threads)
            with progress(f"building lib{name}.so"):
                library = cached_library(sources, linking(building, compiled.module))
    arrays = exported.weights
    values = {weight: arrays[weight] for weight in compiled.module.weights}
    backups = write_package(folder, files, values, library, weights_source=weights_source)
    return Package(folder, next(iter(sources)), platform, exported, backups)


def source_of(file: Path, exported: Exported, compiled: Compiled, platform: Platform) -> str:
    """Returns the main source of a package that is named after `file`."""
    name = re.sub(r"^[^A-Za-z]+|\W", "", file.stem, flags=re.ASCII) or "model"
    return next(iter(_files(name, file.name, exported, compiled, platform, PackageOptions()).values()))


def _files(
    name: str, origin: str, exported: Exported, compiled: Compiled, platform: Platform, options: PackageOptions
) -> dict[str, str]:
    if isinstance(platform, CudaPlatform):
        built = PackageTarget(NVCC_FLAGS, cuda_architectures=platform.architectures, emulation_flags=EMULATION_FLAGS)
    else:
        levels = EXTRA_LEVELS if platform is PORTABLE else ()
        modules = {each: lower_entries(exported.entries, each, for_package=True).module for each in levels}
        extras = [ExtraLevel(each.name, each.flags, module) for each, module in modules.items()]
        built = PackageTarget(CODE_FLAGS, platform.name, cpu_flags=platform.flags, extra_levels=extras)
    values = exported.weights if options.embed_weights else {}
    return package_files(
        name, origin, compiled.module, exported.signatures, built, options, values, exported.random_counter
    )
