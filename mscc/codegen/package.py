"""Emits the text files of an output folder: C API, Python package, CMake project and manifest."""

from __future__ import annotations

import hashlib
import json
import keyword
import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace as Record
from typing import Any

import numpy as np

from mscc.codegen import syntax
from mscc.codegen.c_api import c_type, check_entry_names, describe_function, gpu_function_names, shape_of, type_text
from mscc.codegen.program import describe_program
from mscc.codegen.render import render
from mscc.codegen.reserve import describe_reserving
from mscc.codegen.source import Source
from mscc.formats.quantized import layout_text, scales_name
from mscc.formats.records import bytes_of
from mscc.formats.safetensors import header_pieces
from mscc.ir import DType, Weight
from mscc.ir.dtypes import Array, bfloat16
from mscc.ir.limits import deep_recursion
from mscc.ir.tree import Leaf, leaves
from mscc.loops import Module
from mscc.loops.module import Argument, Driver
from mscc.version import __version__

FORMAT_VERSION = 1
# The C++ compiler needs about twenty times as much memory.
_MAX_EMBEDDED_BYTES = 1 << 28
_EMBEDDED_PER_LINE = 28


@dataclass
class PackageEntry:
    """Describes how an entry looks from Python: its named arguments and its result are trees of `Leaf`."""

    name: str
    arguments: dict[str, Any]
    result: Any


@dataclass
class ExtraLevel:
    """Holds the same program for an instruction set that only some processors have."""

    name: str
    flags: Sequence[str]
    module: Module


@dataclass
class PackageTarget:
    """Says what a folder is built for, and with which flags. `cpu_flags` are for x86-64 alone."""

    flags: Sequence[str]
    cpu: str = "generic"
    cuda_architectures: Sequence[int] = ()
    emulation_flags: Sequence[str] = ()
    cpu_flags: Sequence[str] = ()
    # The best level comes first.
    extra_levels: Sequence[ExtraLevel] = ()


@dataclass(frozen=True)
class PackageOptions:
    """Holds the choices that fit a library for a real-time loop."""

    threads: int | None = None
    max_trips: int | None = None
    embed_weights: bool = False


@deep_recursion()
def package_files(
    name: str,
    source_name: str,
    module: Module,
    entries: Sequence[PackageEntry],
    target: PackageTarget,
    options: PackageOptions,
    values: Mapping[Weight, Array],
    random_counter: Weight | None,
) -> dict[str, str]:
    """Return the files, the main source first and then its header. `values` are the weights to embed, if any.

    `random_counter` is the default generator's, if the entries draw from that.
    """
    check_entry_names([entry.name for entry in entries], is_cuda=module.is_cuda)
    described = [describe_entry(name, entry, driver) for entry, driver in zip(entries, module.drivers, strict=False)]
    written = {number for driver in module.drivers for number in driver.updated_weights}
    weights = [_describe_weight(weight, number in written) for number, weight in enumerate(module.weights)]
    stored = [weight for weight in module.weights if weight.fill is None]
    package = Record(
        name=name,
        macro=name.upper(),
        namespace=syntax.outer_name(name),
        source_comment=syntax.comment(source_name),
        target=target,
        options=options,
        is_cuda=module.is_cuda,
        gpu_names=gpu_function_names([entry.name for entry in entries]),
        has_complex=any(weight.type.dtype.is_complex for weight in module.weights)
        or any(each.is_complex for driver in module.drivers for each in (*driver.inputs, *driver.outputs)),
        uses_mpi=module.uses_mpi,
        has_collectives=any(driver.is_collective for driver in module.drivers),
        entries=described,
        weights=weights,
        random_counter=next((number for number, each in enumerate(module.weights) if each is random_counter), None),
        weight_types=list({weight.dtype: weight for weight in weights}.values()),
        weights_header=[syntax.string(piece) for piece in header_pieces(stored)],
        transients=[
            f"{{{number}, {int.from_bytes(weight.fill, 'little'):#x}}}"
            for number, weight in enumerate(module.weights)
            if weight.fill is not None
        ],
        quantized=_quantized(module.weights),
        embedded=options.embed_weights and _embedded([values[weight] for weight in stored]),
        extras=[_describe_extra(name, level, module) for level in target.extra_levels],
    )
    main = _describe_variant(module)
    source = Source("package/library.cpp.j2", package=package, **vars(main))
    others = {extra.file: render("package/variant.cpp.j2", package=package, **vars(extra)) for extra in package.extras}
    if package.embedded:
        others[f"{name}_weights.inc"] = render("package/weights.inc.j2", package=package)
    # Python's files tell the library how large its outputs are, so they must never meet another build's library.
    identity = "".join([source, *others.values(), ascii([entry.manifest for entry in described])])
    package.build_id = hashlib.sha256(identity.encode()).hexdigest()[:16]
    files = {
        f"{name}.{'cu' if module.is_cuda else 'cpp'}": source,
        f"{name}.h": render("package/library.h.j2", package=package),
        f"{name}.hpp": render("package/library.hpp.j2", package=package),
        **others,
        "CMakeLists.txt": render(f"{'cuda' if module.is_cuda else 'package'}/CMakeLists.txt.j2", package=package),
        **{file: render(f"package/{file}.j2", package=package) for file in ("__init__.pyi", "pyproject.toml")},
    }
    copied = [*copied_modules(is_cuda=module.is_cuda).values(), "weights.safetensors"]
    manifest = {
        "generator": "mscc",
        "generator_version": __version__,
        "format_version": FORMAT_VERSION,
        "build_id": package.build_id,
        "name": name,
        "source": source_name,
        "target": "cuda" if module.is_cuda else "cpu",
        **({"cuda_architectures": target.cuda_architectures} if module.is_cuda else {"cpu": target.cpu}),
        **vars(options),
        **({"uses_mpi": True} if module.uses_mpi else {}),
        "files": sorted([*files, *copied, "__init__.py", "manifest.json"]),
        "entries": [entry.manifest for entry in described],
        "weights": [
            _tensor_record(weight.name, weight.type.dtype, weight.type.shape)
            | ({"quantized": weight.layout} if weight.layout else {})
            | ({"device": "GPU"} if weight in module.gpu_weights else {})
            | ({} if weight.fill is None else {"transient": True})
            for weight in module.weights
        ],
    }
    # The package's `read_manifest` computes the same digest.
    package.manifest_digest = zlib.crc32(json.dumps(manifest, sort_keys=True).encode())
    files["__init__.py"] = render("package/__init__.py.j2", package=package)
    return files | {"manifest.json": json.dumps(manifest, indent=2) + "\n"}


def copied_modules(*, is_cuda: bool) -> dict[str, str]:
    """Return the modules of `mscc.runtime` that a folder carries, with their file names there."""
    modules = ("native", "dlpack", "wheel", "device") if is_cuda else ("native", "dlpack", "wheel")
    return {module: f"_{module}.py" for module in modules}


def _describe_variant(module: Module) -> Record:
    program = describe_program(module, has_python=False)
    return Record(program=program, reserving=describe_reserving(program.folding))


def _describe_extra(package: str, level: ExtraLevel, main: Module) -> Record:
    assert level.module.weights == main.weights, "every level shares one table of weights"
    return Record(
        **vars(_describe_variant(level.module)),
        level=level.name,
        flags=level.flags,
        file=f"{package}_{level.name}.cpp",
        symbol=f"mscc_{level.name}_of_{package}",
    )


def _describe_weight(weight: Weight, is_written: bool) -> Record:
    return Record(
        dtype=syntax.string(weight.type.dtype.name),
        c_type=c_type(weight.type.dtype),
        is_written="true" if is_written else "false",
        doc=syntax.comment(
            f"{syntax.string(weight.name)}: {weight.type}{'' if weight.fill is None else ', transient'}"
        ),
    )


def _quantized(weights: Sequence[Weight]) -> list[str]:
    numbers = {weight.name: number for number, weight in enumerate(weights)}
    return [
        f"{{{numbers[each.name]}, {numbers[scales_name(each.name)]}, {syntax.string(layout_text(each.layout))}}}"
        for each in weights
        if each.layout
    ]


def _embedded(arrays: Sequence[Array]) -> str:
    """Emit one string literal, which a compiler reads a hundred times faster than a list of numbers."""
    if (size := sum(array.nbytes for array in arrays)) > _MAX_EMBEDDED_BYTES:
        raise ValueError(
            f"the weights take {size >> 20} MiB, and at most {_MAX_EMBEDDED_BYTES >> 20} MiB can be embedded; "
            "leave out --embed-weights, and ship weights.safetensors"
        )
    escapes = np.array([f"\\{byte:03o}" for byte in range(256)], "S4")
    text = escapes[np.frombuffer(b"".join(map(bytes_of, arrays)), np.uint8)].tobytes().decode()
    width = 4 * _EMBEDDED_PER_LINE
    return "\n".join(f'"{text[start : start + width]}"' for start in range(0, len(text) or 1, width))


def _tensor_record(name: str, dtype: DType, shape: Sequence[Any]) -> dict[str, Any]:
    return {"name": name, "dtype": dtype.name, "shape": list(shape)}


def describe_entry(package: str, entry: PackageEntry, driver: Driver) -> Record:
    inputs, outputs = driver.inputs, driver.outputs
    function = describe_function(package, entry.name, driver)

    def record(name: str, argument: Argument) -> dict[str, Any]:
        return _tensor_record(name, argument.dtype, shape_of(argument))

    params = {
        name: f"{name}_" if name == "self" or name.startswith("_") or keyword.iskeyword(name) else name
        for name in entry.arguments
    }
    flat = [f"_in{position}" for position in range(len(inputs))]
    unpacking = []
    for name, tree in entry.arguments.items():
        if isinstance(tree, Leaf):
            flat[tree.position] = params[name]
        else:
            unpacking.append((_emit_tree(tree, lambda leaf: flat[leaf.position]), params[name]))
    shown = ", ".join(
        f"{params[name]}: {_emit_tree(tree, lambda leaf: type_text(inputs[leaf.position]))}"
        for name, tree in entry.arguments.items()
    )
    signature = f"({shown}) -> {_emit_tree(entry.result, lambda leaf: type_text(outputs[leaf.position]))}"
    numbers = {leaf.position for leaf in leaves(entry.result) if isinstance(leaf, Leaf) and leaf.is_number}
    return Record(
        name=entry.name,
        c=function,
        params=list(params.values()),
        method_params=["self", *params.values()],
        typed_params=[
            f"{params[name]}: {_annotation(tree, lambda leaf: 'ArrayLike')}" for name, tree in entry.arguments.items()
        ],
        flat_arguments=flat,
        unpacking=unpacking,
        result=_emit_tree(entry.result, lambda leaf: f"_out[{leaf.position}]{'.item()' if leaf.is_number else ''}"),
        result_type=_annotation(entry.result, lambda leaf: _result_annotation(leaf, outputs[leaf.position].dtype)),
        docstring=repr(signature),
        manifest={
            "name": entry.name,
            "signature": entry.name + signature,
            "dims": [dim.name for dim in driver.dims],
            "inputs": [record(argument.var.name, argument) for argument in inputs],
            "outputs": [
                record(tensor.name, argument) | ({"is_number": True} if position in numbers else {})
                for position, (tensor, argument) in enumerate(
                    zip(function.tensors[len(inputs) :], outputs, strict=True)
                )
            ],
        },
    )


def _emit_tree(tree: Any, emit_leaf: Callable[[Leaf], str]) -> str:
    """Emit a Python expression for `tree`."""
    if isinstance(tree, Leaf):
        return emit_leaf(tree)
    if isinstance(tree, dict):
        pairs = (f"{_emit_tree(key, emit_leaf)}: {_emit_tree(item, emit_leaf)}" for key, item in tree.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(tree, tuple | list):
        items = ", ".join(_emit_tree(item, emit_leaf) for item in tree)
        return f"[{items}]" if isinstance(tree, list) else f"({items}{',' if len(tree) == 1 else ''})"
    if isinstance(tree, np.bool_ | np.number):
        return f"_native.np.dtype('{tree.dtype.name}').type({_emit_tree(tree.item(), emit_leaf)})"
    if type(tree) is complex:
        return f"_native.np.complex128('{tree}').item()"
    if type(tree) is float and not math.isfinite(tree):
        return f"_native.np.float64('{tree}').item()"
    if tree is None or type(tree) in (bool, int, float, str):
        return repr(tree)
    raise TypeError(
        f"a generated package cannot return a {type(tree).__name__}; return tensors, numbers, strings and None, "
        "in tuples, lists and dicts"
    )


def _result_annotation(leaf: Leaf, dtype: DType) -> str:
    if leaf.is_number:
        return type(np.zeros((), dtype.numpy).item()).__name__
    return f"NDArray[np.{'float32' if dtype is bfloat16 else dtype.name}{'_' if dtype.is_bool else ''}]"


def _annotation(tree: Any, annotate_leaf: Callable[[Leaf], str]) -> str:
    if isinstance(tree, Leaf):
        return annotate_leaf(tree)
    if isinstance(tree, tuple):
        return f"tuple[{', '.join(_annotation(item, annotate_leaf) for item in tree) or '()'}]"
    if isinstance(tree, list | dict):
        kinds = {_annotation(leaf, annotate_leaf) for leaf in leaves(tree)}
        is_flat = all(isinstance(item, Leaf) for item in (tree.values() if isinstance(tree, dict) else tree))
        item = kinds.pop() if len(kinds) == 1 and is_flat else "Any"
        return f"list[{item}]" if isinstance(tree, list) else f"dict[Any, {item}]"
    if isinstance(tree, np.generic):
        return "np.generic"
    return "None" if tree is None else type(tree).__name__
