"""Emits the text files of a freestanding folder: source, header, CMake project and manifest."""

from __future__ import annotations

import hashlib
import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace as Record

import numpy as np

from mscc.codegen import syntax
from mscc.codegen.c_api import check_entry_names
from mscc.codegen.freestanding.memory import ALIGNMENT, HEADER_BYTES, MAX_BYTES, aligned, place_memory
from mscc.codegen.freestanding.printer import describe_freestanding
from mscc.codegen.package import FORMAT_VERSION, PackageEntry, describe_entry
from mscc.codegen.render import render
from mscc.formats.records import bytes_of
from mscc.ir import Weight, product
from mscc.ir.dims import lone_symbol
from mscc.ir.dtypes import Array
from mscc.ir.limits import deep_recursion
from mscc.loops import Module
from mscc.loops.module import Driver
from mscc.version import __version__

_OWN_NAMES = ("init", "error_text", "read_state", "write_state", "seed")
_BYTES_PER_LINE = 24


@dataclass(frozen=True)
class Footprint:
    """Counts a model's bytes, apart from its code and the processor's stack."""

    constants: int
    state: int
    # All of its RAM, with the state.
    model: int


@deep_recursion()
def freestanding_files(
    name: str,
    source_name: str,
    module: Module,
    entries: Sequence[PackageEntry],
    flags: Sequence[str],
    values: Mapping[Weight, Array],
    random_counter: Weight | None,
) -> tuple[dict[str, str], Footprint]:
    """Returns the files, the source first. `random_counter` is the default generator's, if entries draw from it."""
    check_entry_names([entry.name for entry in entries], is_cuda=False, also_taken=_OWN_NAMES)
    state = [_describe_state(weight, values[weight]) for weight in module.weights]
    *offsets, state_bytes = itertools.accumulate((aligned(each.bytes) for each in state), initial=0)
    # The caller's block may start anywhere.
    model_bytes = ALIGNMENT + HEADER_BYTES + state_bytes + place_memory(module)
    constants = sum(data.nbytes for data in module.constants.values()) + sum(each.pattern_bytes for each in state)
    for kind, size in (("RAM", model_bytes), ("flash", constants)):
        if size > MAX_BYTES:
            raise ValueError(
                f"the model would take {size >> 20} MiB of {kind}, and a freestanding one has at most "
                f"{MAX_BYTES >> 20} MiB; give it smaller sizes and bounds"
            )
    program = describe_freestanding(module)
    described = [describe_entry(name, entry, driver) for entry, driver in zip(entries, module.drivers, strict=False)]
    for entry, driver, call in zip(described, module.drivers, program.entries, strict=False):
        entry.call, entry.counts = call, _counts(driver, call)
    arguments = [each for driver in module.drivers[: len(entries)] for each in (*driver.inputs, *driver.outputs)]
    footprint = Footprint(constants, state_bytes, model_bytes)
    package = Record(
        name=name,
        macro=name.upper(),
        source_comment=syntax.comment(source_name),
        flags=flags,
        entries=described,
        state=state,
        offsets=offsets,
        footprint=footprint,
        has_complex=any(each.is_complex for each in arguments),
        random_counter=next((at for at, each in enumerate(module.weights) if each is random_counter), None),
    )
    source = render("freestanding/library.cpp.j2", package=package, program=program)
    package.build_id = hashlib.sha256(source.encode()).hexdigest()[:16]
    files = {
        f"{name}.cpp": source,
        f"{name}.h": render("freestanding/library.h.j2", package=package),
        "CMakeLists.txt": render("freestanding/CMakeLists.txt.j2", package=package),
    }
    manifest = {
        "generator": "mscc",
        "generator_version": __version__,
        "format_version": FORMAT_VERSION,
        "build_id": package.build_id,
        "name": name,
        "source": source_name,
        "target": "freestanding",
        "model_bytes": model_bytes,
        "constant_bytes": constants,
        "state_bytes": state_bytes,
        "files": sorted([*files, "weights.safetensors", "manifest.json"]),
        "entries": [entry.manifest for entry in described],
        "state": [
            {"name": weight.name, "dtype": weight.type.dtype.name, "shape": weight.type.shape, "offset": offset}
            for weight, offset in zip(module.weights, offsets, strict=True)
        ],
    }
    return files | {"manifest.json": json.dumps(manifest, indent=2) + "\n"}, footprint


def _describe_state(weight: Weight, value: Array) -> Record:
    data, itemsize = bytes(bytes_of(value)), weight.type.dtype.itemsize
    pattern = data[:itemsize] if data == data[:itemsize] * value.size else data
    numbers = list(map(str, np.frombuffer(pattern or b"\0", np.uint8)))
    return Record(
        name=syntax.string(weight.name),
        doc=syntax.comment(f"{syntax.string(weight.name)}: {weight.type}"),
        dtype=syntax.string(weight.type.dtype.name),
        shape=value.shape,
        bytes=len(data),
        pattern_bytes=len(pattern),
        rows=[numbers[start : start + _BYTES_PER_LINE] for start in range(0, len(numbers), _BYTES_PER_LINE)],
    )


def _counts(driver: Driver, call: Record) -> list[str]:
    """Emits the number of elements in each input and output, or 0 if that depends on data."""
    dims = {dim: f"dims[{at}]" for at, dim in enumerate(driver.dims)}
    output_sizes, counts = iter(call.output_sizes), []
    for position, argument in enumerate((*driver.inputs, *driver.outputs)):
        if argument.shape is None:
            counts.append("0")
            continue
        if position < len(driver.inputs):
            sizes = [str(x) if isinstance(x, int) else dims[lone_symbol(x)] for x in argument.shape]  # type: ignore[index]
        else:
            sizes = [next(output_sizes) for _ in argument.shape]
        count, itemsize = product(argument.shape), argument.dtype.itemsize
        # Whether a larger one has an address depends on the processor.
        is_plain = isinstance(count, int) and count * itemsize <= MAX_BYTES
        counts.append(str(count) if is_plain else f"mscc::count_of({itemsize}, {', '.join(sizes)})")
    return counts
