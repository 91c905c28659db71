"""Lowers staged entries for a processor without an operating system, and writes their folder."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from mscc.aot.program import Progress
from mscc.codegen.freestanding import Footprint, freestanding_files
from mscc.ir.dtypes import float64
from mscc.kernels.steps import Kernel
from mscc.loops import Module
from mscc.passes.iteration_limit import limit_trips
from mscc.staging.export import Exported
from mscc.toolchain.freestanding import FREESTANDING_FLAGS, object_bytes
from mscc.toolchain.package import package_name, write_package
from mscc.toolchain.pipeline import lower_freestanding


@dataclass
class FreestandingLibrary:
    """Holds what `build_freestanding` wrote."""

    folder: Path
    exported: Exported
    footprint: Footprint
    # The code and the constants, as the compiler in CXX builds them, if that was measured.
    flash_bytes: int | None
    # The new paths, within the folder, of the user's files that were renamed so as not to be overwritten.
    backups: Sequence[str]
    # The user's lines that compute in float64.
    float64_lines: Sequence[str]


def build_freestanding(
    folder: Path,
    stage: Callable[[], Exported],
    origin: str,
    *,
    max_trips: int | None = None,
    emit_only: bool = False,
    weights_source: Path | None = None,
    progress: Progress = nullcontext,
) -> FreestandingLibrary:
    """Compiles the entries that `stage` returns into `folder`, as `build_package` does for a hosted library."""
    name, exported = package_name(folder), stage()
    entries = [entry if max_trips is None else limit_trips(entry, max_trips) for entry in exported.entries]
    values = exported.weights
    with progress("generating C++"):
        module = lower_freestanding(entries, values)
        files, footprint = freestanding_files(
            name, origin, module, exported.signatures, FREESTANDING_FLAGS, values, exported.random_counter
        )
    with nullcontext() if emit_only else progress(f"building {name}.cpp"):
        flash_bytes = None if emit_only else object_bytes(files)
    # The widest come first, so that each is aligned in the file.
    stored = sorted((weight for weight in values if weight.fill is None), key=lambda each: -each.type.dtype.itemsize)
    backups = write_package(folder, files, {each: values[each] for each in stored}, None, weights_source=weights_source)
    return FreestandingLibrary(folder, exported, footprint, flash_bytes, backups, _float64_lines(module))


def _float64_lines(module: Module) -> list[str]:
    kernels = (step for section in module.sections for step in section.steps if isinstance(step, Kernel))
    wide = (node for kernel in kernels for node in kernel.all_nodes if node.output.buffer.dtype is float64)
    return list(dict.fromkeys(str(node.location) for node in wide if node.location))
