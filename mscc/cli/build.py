"""What `mscc compile` and `mscc inspect` do."""

from __future__ import annotations

import json
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from mscc.cli.entries import find_requests, parse_entries
from mscc.cli.progress import progress
from mscc.cli.targets import TargetChoice
from mscc.cli.units import format_bytes
from mscc.cli.user_module import import_file
from mscc.cli.weights import WeightsFile
from mscc.codegen import ExtraLevel, PackageOptions, PackageTarget, package_files
from mscc.ir import format_function
from mscc.ir.device import staging_for
from mscc.kernels import format_graph, format_plan, plan_memory
from mscc.ops.random import generators
from mscc.passes.iteration_limit import limit_trips
from mscc.staging.export import Exported, Request, export
from mscc.tensors.context import ahead_of_time
from mscc.toolchain import Compiled, CudaPlatform, Platform, lower_entries
from mscc.toolchain.cache import cached_library
from mscc.toolchain.compiler import CODE_FLAGS
from mscc.toolchain.cuda import EMULATION_FLAGS, NVCC_FLAGS
from mscc.toolchain.mpi import linking
from mscc.toolchain.package import package_name, write_package
from mscc.toolchain.portable import EXTRA_LEVELS, PORTABLE
from mscc.toolchain.prebuilt import building_ahead, with_prebuilt_parts

STAGES = ("ir", "optimized", "kernels", "memory", "source")


def stage_file(
    file: Path, entry_texts: Sequence[str], choice: TargetChoice, weights: WeightsFile | None = None
) -> Exported:
    entries = parse_entries(entry_texts)

    def load() -> tuple[ModuleType, list[Request]]:
        with ahead_of_time():
            module = import_file(file)
        return module, find_requests(module, entries)

    def stage(requests: Sequence[Request]) -> Exported:
        with progress(f"staging {', '.join(request.name for request in requests)}"), staging_for(choice.device):
            return export(requests)

    exported = weights.export(load, stage)[1] if weights else stage(load()[1])
    _find_random_counter(exported)
    return exported


def _find_random_counter(exported: Exported) -> None:
    """A seed that the system chose while compiling is not shipped, since each run of the file would have its own."""
    for weight, tensor in exported.tensors.items():
        if tensor is generators.source.counter(None):
            exported.random_counter = weight
            exported.tensors[weight] = generators.source.counter_to_ship()


def _files(
    name: str,
    file: Path,
    exported: Exported,
    compiled: Compiled,
    target: Platform,
    options: PackageOptions | None = None,
) -> dict[str, str]:
    if isinstance(target, CudaPlatform):
        built = PackageTarget(NVCC_FLAGS, cuda_architectures=target.architectures, emulation_flags=EMULATION_FLAGS)
    else:
        levels = EXTRA_LEVELS if target is PORTABLE else ()
        extras = [ExtraLevel(each.name, each.flags, lower_entries(exported.entries, each).module) for each in levels]
        built = PackageTarget(CODE_FLAGS, target.name, cpu_flags=target.flags, extra_levels=extras)
    options = options or PackageOptions()
    values = exported.weights if options.embed_weights else {}
    return package_files(
        name, file.name, compiled.module, exported.signatures, built, options, values, exported.random_counter
    )


def compile_package(
    file: Path,
    folder: Path,
    entry_texts: Sequence[str],
    choice: TargetChoice,
    options: PackageOptions,
    *,
    emit_only: bool,
    weights_path: Path | None = None,
) -> str:
    """Writes the folder, and returns what to tell the user."""
    name = package_name(folder)
    target = choice.resolve_for_package(to_build=not emit_only)  # A missing tool is better found before the wait.
    with building_ahead(None if emit_only else target, options.threads):
        weights = None if weights_path is None else WeightsFile(weights_path)
        exported = stage_file(file, entry_texts, choice, weights)
        if options.max_trips is not None:
            exported.entries = [limit_trips(entry, options.max_trips) for entry in exported.entries]
        target = choice.resolve_for_package(to_build=not emit_only)
        with progress(f"generating {'CUDA' if isinstance(target, CudaPlatform) else 'C++'}"):
            compiled = lower_entries(exported.entries, target)
            files = _files(name, file, exported, compiled, target, options)
        sources = {file: text for file, text in files.items() if file.endswith((".cpp", ".cu", ".h", ".inc"))}
        library = None
        if not emit_only:
            building = with_prebuilt_parts(target, compiled.module, options.threads)
            with progress(f"building lib{name}.so"):
                library = cached_library(sources, linking(building, compiled.module))
    arrays = exported.weights
    values = {weight: arrays[weight] for weight in compiled.module.weights}
    moved = write_package(folder, files, values, library, weights_source=weights_path)
    notes = [weights.report] if weights else []
    notes += [f"Kept the earlier {Path(path).name} as {folder / path}" for path in moved]
    return "\n".join([*notes, _summary(folder, next(iter(sources)), exported, target)])


def _size(path: Path) -> str:
    return format_bytes(path.stat().st_size)


def _summary(folder: Path, source: str, exported: Exported, target: Platform) -> str:
    name = Path(source).stem
    library, shown = folder / f"lib{name}.so", shlex.quote(str(folder))
    built = (
        f"lib{name}.so ({_size(library)}, for {target.name})"
        if library.exists()
        else f"{source} (for {target.name}, not built)"
    )
    first = exported.signatures[0]
    call = f"{name}.{first.name}({', '.join(first.arguments)})"
    lines = [
        f"Wrote {folder}: {built}, and {len(exported.weights)} weights ({_size(folder / 'weights.safetensors')})",
        *(f"  {entry['signature']}" for entry in json.loads((folder / "manifest.json").read_bytes())["entries"]),
    ]
    if not library.exists():
        lines.append(
            f"Build it first:  cmake -S {shown} -B build -DBUILD_SHARED_LIBS=ON && cmake --build build"
            f" && cp build/lib{name}.{'dylib' if sys.platform == 'darwin' else 'so'} {shown}"
        )
    lines += [
        f"From Python, with {folder.parent}/ on sys.path:  import {name}; {call}",
        f"From C, as {name}.h describes:  cc main.c -I{shown} -L{shown} -l{name}",
    ]
    return "\n".join(lines)


def source_of(file: Path, exported: Exported, compiled: Compiled, target: Platform) -> str:
    """As a package that is named after the file would have it."""
    name = re.sub(r"^[^A-Za-z]+|\W", "", file.stem, flags=re.ASCII) or "model"
    return next(iter(_files(name, file, exported, compiled, target).values()))


def inspect_stage(file: Path, entry_texts: Sequence[str], stage: str, choice: TargetChoice) -> str:
    exported = stage_file(file, entry_texts, choice)
    if stage == "ir":
        return "\n\n".join(format_function(entry.function) for entry in exported.entries)
    target = choice.resolve(to_build=False)
    compiled = lower_entries(exported.entries, target)
    if stage == "optimized":
        return "\n\n".join(format_function(entry.function) for entry in compiled.optimized)
    if stage == "source":
        return source_of(file, exported, compiled, target).rstrip()
    show = format_graph if stage == "kernels" else format_plan
    return "\n\n".join(show(graph, plan_memory(graph)) for graph in compiled.graphs)
