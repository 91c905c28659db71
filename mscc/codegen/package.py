"""The text files of an output folder: C API, Python package, CMake project and manifest."""

from __future__ import annotations

import hashlib
import json
import keyword
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace as Record
from typing import Any

import numpy as np

from mscc.codegen import spelling
from mscc.codegen.program import describe_program
from mscc.codegen.render import render
from mscc.formats.safetensors import header_pieces
from mscc.ir import TensorType
from mscc.ir.dtypes import HALVES, bfloat16
from mscc.ir.tree import Leaf, leaves
from mscc.loops import Module
from mscc.loops.module import Argument, Driver
from mscc.version import __version__

FORMAT_VERSION = 1
# What the C API and the Python package call their own parts.
_TAKEN_NAMES = {"create", "destroy", "save", "last_error", "model", "python_bridge", "build_id", "Model", "state_dict"}


@dataclass
class PackageEntry:
    """How an entry looks from Python: its arguments by name, and its result, as trees of `Leaf`."""

    name: str
    arguments: dict[str, Any]
    result: Any


@dataclass
class PackageTarget:
    """What a folder is built for, and with which options."""

    flags: Sequence[str]
    cpu: str = "generic"
    cuda_architectures: Sequence[int] = ()
    emulation_flags: Sequence[str] = ()


def package_files(
    name: str, source_name: str, module: Module, entries: Sequence[PackageEntry], target: PackageTarget
) -> dict[str, str]:
    """The source comes first, and then its header."""
    described = [_describe_entry(name, entry, driver) for entry, driver in zip(entries, module.drivers, strict=False)]
    names = {entry.name for entry in entries}
    if module.is_cuda and (taken := sorted(names & {"cuda_bridge", *(f"{each}_device" for each in names)})):
        raise ValueError(f"an entry cannot be called `{taken[0]}` in this CUDA package; give the function another name")
    package = Record(
        name=name,
        macro=name.upper(),
        source_comment=spelling.comment(source_name),
        target=target,
        is_cuda=module.is_cuda,
        entries=described,
        weights=module.weights,
        weights_header=[spelling.string(piece) for piece in header_pieces(module.weights)],
    )
    source = render("package/library.cpp.j2", package=package, program=describe_program(module))
    # Python's files tell the library how large its outputs are, so they must never meet another build's library.
    package.build_id = hashlib.sha256(f"{source}{[entry.manifest for entry in described]!a}".encode()).hexdigest()[:16]
    manifest = {
        "generator": "mscc",
        "generator_version": __version__,
        "format_version": FORMAT_VERSION,
        "build_id": package.build_id,
        "name": name,
        "source": source_name,
        "target": "cuda" if module.is_cuda else "cpu",
        **({"cuda_architectures": target.cuda_architectures} if module.is_cuda else {"cpu": target.cpu}),
        "entries": [entry.manifest for entry in described],
        "weights": [
            _tensor_record(weight.name, weight.type) | ({"device": "GPU"} if weight in module.gpu_weights else {})
            for weight in module.weights
        ],
    }
    return {
        f"{name}.{'cu' if module.is_cuda else 'cpp'}": source,
        f"{name}.h": render("package/library.h.j2", package=package),
        "CMakeLists.txt": render(f"{'cuda' if module.is_cuda else 'package'}/CMakeLists.txt.j2", package=package),
        **{file: render(f"package/{file}.j2", package=package) for file in ("__init__.py", "__init__.pyi")},
        "manifest.json": json.dumps(manifest, indent=2) + "\n",
    }


def _tensor_record(name: str, type: TensorType) -> dict[str, Any]:
    return {
        "name": name,
        "dtype": type.dtype.name,
        "shape": [dim if isinstance(dim, int) else str(dim) for dim in type.shape],
    }


def _type_of(entry: PackageEntry, argument: Argument) -> TensorType:
    if argument.shape is None:
        raise NotImplementedError(
            f"the size of an output of `{entry.name}` depends on data, or is no plain formula in its named sizes, "
            "so a C caller could not make room for it; "
            "return a tensor of fixed size together with a count or a mask"
        )
    return TensorType(argument.var.dtype, argument.shape)


def _describe_entry(package: str, entry: PackageEntry, driver: Driver) -> Record:
    if entry.name in _TAKEN_NAMES or entry.name.startswith("_") or not entry.name.isascii():
        raise ValueError(
            f"an entry cannot be called `{entry.name}` in a generated package; give the function another name"
        )
    inputs, outputs = ([_type_of(entry, argument) for argument in side] for side in (driver.inputs, driver.outputs))
    namer = spelling.Namer([f"{package}_model"])
    dims = [namer.fresh(dim.name) for dim in driver.dims]
    names = [namer.fresh(argument.var.name) for argument in (*driver.inputs, *driver.outputs)]
    tensors = [
        (name, type, position < len(inputs))
        for position, (name, type) in enumerate(zip(names, inputs + outputs, strict=True))
    ]

    def c_type(type: TensorType) -> str:
        return "uint16_t" if type.dtype in HALVES else spelling.scalar_type(type.dtype)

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
            unpacking.append((_spell_tree(tree, lambda leaf: flat[leaf.position]), params[name]))
    shown = ", ".join(
        f"{params[name]}: {_spell_tree(tree, lambda leaf: str(inputs[leaf.position]))}"
        for name, tree in entry.arguments.items()
    )
    signature = f"({shown}) -> {_spell_tree(entry.result, lambda leaf: str(outputs[leaf.position]))}"
    numbers = {leaf.position for leaf in leaves(entry.result) if isinstance(leaf, Leaf) and leaf.is_number}
    return Record(
        name=entry.name,
        c_name=f"{package}_{entry.name}",
        c_params=[
            f"{package}_model* model",
            *(f"int64_t {dim}" for dim in dims),
            *(f"{'const ' * is_input}{c_type(type)}* {name}" for name, type, is_input in tensors),
        ],
        c_dims=dims,
        c_tensors=names,
        c_doc=[spelling.comment(f"{'in ' if is_input else 'out'} {name}: {type}") for name, type, is_input in tensors],
        size_count=1 + sum(output.rank for output in outputs),
        params=list(params.values()),
        method_params=["self", *params.values()],
        typed_params=[
            f"{params[name]}: {_annotation(tree, lambda leaf: 'ArrayLike')}" for name, tree in entry.arguments.items()
        ],
        flat_arguments=flat,
        unpacking=unpacking,
        result=_spell_tree(entry.result, lambda leaf: f"_out[{leaf.position}]{'.item()' * leaf.is_number}"),
        result_type=_annotation(entry.result, lambda leaf: _result_annotation(leaf, outputs[leaf.position])),
        docstring=repr(signature),
        manifest={
            "name": entry.name,
            "signature": entry.name + signature,
            "dims": [dim.name for dim in driver.dims],
            "inputs": [
                _tensor_record(argument.var.name, type) for argument, type in zip(driver.inputs, inputs, strict=True)
            ],
            "outputs": [
                _tensor_record(name, type) | ({"is_number": True} if position in numbers else {})
                for position, (name, type) in enumerate(zip(names[len(inputs) :], outputs, strict=True))
            ],
        },
    )


def _spell_tree(tree: Any, spell_leaf: Callable[[Leaf], str]) -> str:
    """A Python expression for `tree`."""
    if isinstance(tree, Leaf):
        return spell_leaf(tree)
    if isinstance(tree, dict):
        pairs = (f"{_spell_tree(key, spell_leaf)}: {_spell_tree(item, spell_leaf)}" for key, item in tree.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(tree, tuple | list):
        items = ", ".join(_spell_tree(item, spell_leaf) for item in tree)
        return f"[{items}]" if isinstance(tree, list) else f"({items}{',' * (len(tree) == 1)})"
    if isinstance(tree, np.bool_ | np.integer | np.floating):
        return f"_native.np.dtype('{tree.dtype.name}').type({_spell_tree(tree.item(), spell_leaf)})"
    if type(tree) is float and not math.isfinite(tree):
        return f"_native.np.float64('{tree}').item()"
    if tree is None or type(tree) in (bool, int, float, str):
        return repr(tree)
    raise TypeError(
        f"a generated package cannot return a {type(tree).__name__}; return tensors, numbers, strings and None, "
        "in tuples, lists and dicts"
    )


def _result_annotation(leaf: Leaf, type: TensorType) -> str:
    if leaf.is_number:
        return "float" if type.dtype.is_float else "bool" if type.dtype.is_bool else "int"
    return f"NDArray[np.{'float32' if type.dtype is bfloat16 else type.dtype.name}{'_' * type.dtype.is_bool}]"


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
