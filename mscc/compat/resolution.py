"""Finds what mscc has for a path of MindSpore's.

MindSpore offers one object under many paths, and mscc under few. Two paths are taken for one only where the table
says that they lead to the same object in MindSpore, so that `ops.Dropout` never stands in for `nn.Dropout`.
"""

from __future__ import annotations

import ast
import functools
import importlib.util
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import mscc
from mscc.compat import api_table
from mscc.compat.api_table import Definition
from mscc.names import PUBLIC_MODULES

MISSING: Any = object()

# Under the alias, these come before mscc's own names.
_OVERRIDES = {
    "mindspore": ("compat.version", "compat.strict"),
    "mindspore.ops": ("compat.strict",),
    "mindspore.version": ("compat.version",),
}
# What only the alias offers, by the module or package in which MindSpore defines it.
_SUPPLEMENTS = {
    "mindspore._c_expression.typing": "type_objects",
    "mindspore._checkparam": "checks",
    "mindspore.common.dtype": "type_objects",
    "mindspore.device_context.ascend": "devices.ascend",
    "mindspore.device_context.cpu": "devices.cpu",
    "mindspore.device_context.gpu": "devices.gpu",
    "mindspore.device_manager": "devices.manager",
    "mindspore.hal": "devices.hal",
    "mindspore.multiprocessing": "processes",
    "mindspore.nn": "layers",
    "mindspore.ops": "operators",
    "mindspore.parallel": "parallel",
    "mindspore.runtime": "devices.runtime",
    "mindspore.train": "training",
    "mindspore.utils.dlpack": "dlpack",
    "mindspore": "internals",
}
_PUBLIC = tuple(f"mindspore{path.removeprefix('mscc')}" for path in PUBLIC_MODULES)


def is_public(module: str) -> bool:
    """Tells whether mscc documents a module at this path. Its names are then found without the table."""
    return module in _PUBLIC


def public_submodules(package: str) -> list[str]:
    return [name for parent, _, name in (path.rpartition(".") for path in _PUBLIC) if parent == package]


@functools.cache
def _counterpart(module: str) -> ModuleType | None:
    """Returns mscc's module at the same path, if there is one."""
    package, _, _ = module.rpartition(".")
    if not package:
        return mscc
    path = module.removeprefix("mindspore.")
    is_there = hasattr(_counterpart(package), "__path__") and importlib.util.find_spec(f"mscc.{path}")
    return mscc._load(path) if is_there else None


@functools.cache
def _sources(module: str) -> list[ModuleType]:
    return [*map(mscc._load, _OVERRIDES.get(module, ())), *filter(None, [_counterpart(module)])]


def _offered_by(source: ModuleType, name: str) -> Any:
    """Leaves out what the module merely imports. A private name counts, since libraries use those of MindSpore."""
    listed = None if source is mscc else getattr(source, "__all__", None)
    is_private = name.startswith("_") and not name.startswith("__")
    if listed is not None and name not in listed and not is_private:
        return MISSING
    thing = getattr(source, name, MISSING)
    is_foreign = listed is None and not getattr(thing, "__module__", "mscc").startswith("mscc")
    return MISSING if is_foreign or isinstance(thing, ModuleType) else thing


def at_same_path(module: str, name: str) -> Any:
    """Returns what mscc has at this very path, or MISSING."""
    for source in _sources(module):
        if (thing := _offered_by(source, name)) is not MISSING:
            return thing
    return MISSING


def public_names(module: str) -> list[str]:
    """Returns the names that mscc's module at this path has for `import *`."""
    names: list[str] = []
    for source in _sources(module):
        listed = getattr(source, "__all__", None)
        names += listed or [name for name in dir(source) if _offered_by(source, name) is not MISSING]
    return [name for name in names if not name.startswith("_")]


@functools.cache
def listed_as(module: str) -> str:
    """Returns the name under which the table lists a module: `mindspore.dtype` is `mindspore.common.dtype`."""
    package, _, name = module.rpartition(".")
    found = None if api_table.is_module(module) else api_table.definition_of(package, name)
    return found.detail if found and found.kind == "module" else module


def paths_to(definition: Definition, asked: str) -> Iterator[tuple[str, str]]:
    """Yields MindSpore's paths to an object where mscc may have it, first those nearest to the module `asked`."""
    home = definition.module
    nearby = [*api_table.packages_of(asked)[:-1], *api_table.other_names(home), *api_table.packages_of(home)[:-1]]
    for module in dict.fromkeys((*nearby, *_PUBLIC, home, asked)):
        for name in api_table.names_by_definition(listed_as(module)).get(definition, ()):
            yield module, name


def _supplement(definition: Definition) -> Any:
    """Also tries the name with an underscore, which is how MindSpore's packages pass on a private class."""
    for module in (definition.module, *api_table.packages_of(definition.module)):
        if module in _SUPPLEMENTS and (source := _counterpart(f"mindspore.compat.{_SUPPLEMENTS[module]}")):
            for name in (definition.name, f"_{definition.name}"):
                if name in vars(source).get("__all__", vars(source)):
                    return getattr(source, name)
    return MISSING


def _in_package(definition: Definition) -> Any:
    """mscc's packages have some names that MindSpore leaves in a submodule."""
    for package in api_table.packages_of(definition.module)[:-1]:
        if is_public(package) and api_table.definition_of(package, definition.name) is None:
            return at_same_path(package, definition.name)
    return MISSING


def _made_from_table(definition: Definition) -> Any:
    if definition.kind == "constant":
        return (
            float(definition.detail) if definition.detail.lstrip("-").isalpha() else ast.literal_eval(definition.detail)
        )
    if definition.kind == "instance":
        module, _, name = definition.detail.rpartition(".")
        kind = api_table.definition_of(module, name)
        if kind and (operator := real_object(kind, module)) is not MISSING:
            return operator()
    return MISSING


@functools.cache
def real_object(definition: Definition, asked: str) -> Any:
    """Returns mscc's object for one of MindSpore's, or MISSING."""
    # Most paths lead into a package that has the name too, which spares a search of the whole table.
    for package in api_table.packages_of(asked)[:-1]:
        if is_public(package) and api_table.definition_of(package, definition.name) == definition:
            if (thing := at_same_path(package, definition.name)) is not MISSING:
                return thing
    for module, name in paths_to(definition, asked):
        if (thing := at_same_path(module, name)) is not MISSING:
            return thing
    for find in (_supplement, _in_package, _made_from_table):
        if (thing := find(definition)) is not MISSING:
            return thing
    return MISSING


@functools.cache
def usual_path(definition: Definition) -> str:
    """Returns the path by which a message names an object: the shortest that shows its subject."""
    paths = paths_to(definition, definition.module)
    return ".".join(min(paths, key=lambda path: (path[1] != definition.name, "." not in path[0], path[0].count("."))))
