"""`mscc compile`: builds a package from a Python file, and says how to use it."""

from __future__ import annotations

import json
import os
import shlex
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from mscc.aot import Package, TargetChoice, WeightsFile, build_package, stage_file
from mscc.aot.freestanding import FreestandingLibrary, build_freestanding
from mscc.cli.progress import progress
from mscc.cli.transient import transient_notes
from mscc.cli.units import counted, format_bytes
from mscc.codegen import PackageOptions
from mscc.formats.matching import listing
from mscc.formats.quantized import CODES, SCALES
from mscc.ir import Weight
from mscc.ir.ranges import likely
from mscc.staging.export import Exported
from mscc.transforms.quantization import MIN_ELEMENTS


def compile_file(
    file: Path,
    folder: Path,
    entry_texts: Sequence[str],
    choice: TargetChoice,
    options: PackageOptions,
    *,
    emit_only: bool,
    freestanding: bool = False,
    weights_path: Path | None = None,
    transient: Sequence[str] = (),
) -> str:
    """Writes the folder, and returns what to tell the user."""
    notes = []

    def stage() -> Exported:
        weights = None if weights_path is None else WeightsFile(weights_path)
        exported = stage_file(file, entry_texts, choice, weights, progress, transient=transient)
        if weights:
            notes.append(weights.report)
        return exported

    common: dict[str, Any] = {"emit_only": emit_only, "weights_source": weights_path, "progress": progress}
    package: Package | FreestandingLibrary
    if freestanding:
        package = build_freestanding(folder, stage, file.name, max_trips=options.max_trips, **common)
        summary = _freestanding_summary(package)
    else:
        package = build_package(folder, stage, file.name, choice, options, **common)
        summary = _summary(package)
    notes += [f"Kept the earlier {Path(path).name} as {folder / path}" for path in package.backups]
    return "\n".join([*notes, *_quantized(package.exported), summary])


def _quantized(exported: Exported) -> list[str]:
    def bytes_of(weights: Iterable[Weight]) -> int:
        return sum(int(likely(each.type.size)) * each.type.dtype.itemsize for each in weights)

    if not exported.quantized:
        return []
    parts = {weight.name + suffix for weight in exported.quantized for suffix in (CODES, SCALES)}
    whole, narrow = bytes_of(exported.quantized), bytes_of(each for each in exported.tensors if each.name in parts)
    stored = [each for each in exported.tensors if each.fill is None and each.name not in parts]
    widths = Counter(layout.bits for layout in exported.quantized.values())
    counts = " and ".join(f"{counted(count, 'weight')} to int{bits}" for bits, count in widths.most_common())
    large = [x for x in stored if x.type.dtype.is_float and x.type.rank > 1 and likely(x.type.size) >= MIN_ELEMENTS]
    names = listing([each.name for each in sorted(large, key=lambda each: -bytes_of([each]))], 3)
    return [
        f"Quantized {counts}: {format_bytes(whole)} became {format_bytes(narrow)}, "
        f"beside {format_bytes(bytes_of(stored))} that stay as they were{names and f', above all {names}'}"
    ]


def _size(path: Path) -> str:
    return format_bytes(path.stat().st_size)


def _signatures(folder: Path) -> list[str]:
    return [f"  {entry['signature']}" for entry in json.loads((folder / "manifest.json").read_bytes())["entries"]]


def _freestanding_summary(library: FreestandingLibrary) -> str:
    folder, footprint = library.folder, library.footprint
    name, shown = Path(os.path.abspath(folder)).name, shlex.quote(str(folder))
    code = "beside the code, which a cross-compiler in CXX measures if you leave out --emit-only"
    if library.flash_bytes is not None:
        code = f"and {library.flash_bytes:,} with the code, as `{os.environ.get('CXX') or 'c++'}` builds it"
    lines = [
        f"Wrote {folder}: {name}.cpp, for a processor without an operating system",
        *_signatures(folder),
        f"Flash: {footprint.constants:,} bytes of weights and tables, {code}",
        f"RAM:   {footprint.model:,} bytes, of which {footprint.state:,} are state, beside the stack",
    ]
    if wide := library.float64_lines:
        lines.append(f"It uses float64, which most microcontrollers emulate slowly, at {listing(wide, 3)}")
    if library.exported.random_counter is not None:
        lines.append(f"It draws the same random numbers after every start, unless the firmware calls {name}_seed")
    lines.append(f"Build {name}.cpp as C++17 with -I{shown}/include, or add the folder to a CMake project")
    return "\n".join(lines)


def _summary(package: Package) -> str:
    folder, source, exported = package.folder, package.source, package.exported
    name = Path(source).stem
    library, shown = folder / f"lib{name}.so", shlex.quote(str(folder))
    built = (
        f"lib{name}.so ({_size(library)}, for {package.platform.name})"
        if library.exists()
        else f"{source} (for {package.platform.name}, not built)"
    )
    first = exported.signatures[0]
    call = f"{name}.{first.name}({', '.join(first.arguments)})"
    stored = sum(weight.fill is None for weight in exported.tensors)
    lines = [
        f"Wrote {folder}: {built}, and {stored} weights ({_size(folder / 'weights.safetensors')})",
        *_signatures(folder),
        *transient_notes(exported),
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
