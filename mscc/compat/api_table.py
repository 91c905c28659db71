"""Reads `api_table.txt`, which lists MindSpore's modules and names. A module's section is parsed at its first use.

    [.ops.functional]                 a module, without the leading "mindspore"
     *: .ops.function                 has what `import *` takes from these, unless a later line has the name
     from .ops.primitive: a b=c       has `a` and `c` of that module, and calls the second `b`
     primitive: Add -Load +_Send      defines these; `import *` leaves out a name with "-", and takes one with "+"
     instance .ops.x: tensor_add=Add  defines an instance of that module's operator
     module: P=.ops.operations        has another module under this name
     constant: LE=4                   has a number or a string

The other kinds of definition are `cell`, `class`, `error`, `function` and `value`.
"""

from __future__ import annotations

import functools
from pathlib import Path
from typing import NamedTuple


class Definition(NamedTuple):
    """Identifies an object by where MindSpore defines it. All the paths to one object give equal Definitions."""

    kind: str
    module: str
    name: str
    # For an instance, the path of its class. For a module, its full name, and for a constant, its literal.
    detail: str = ""


class _Entry(NamedTuple):
    group: str
    # The module that the group names, or else the one whose section has the entry.
    source: str
    target: str
    is_exported: bool


def _full(module: str) -> str:
    return f"mindspore{module}".rstrip(".")


@functools.cache
def _sections() -> dict[str, str]:
    _, *sections = Path(__file__).with_suffix(".txt").read_text("ascii").split("\n[")
    return {_full(head): body for head, _, body in (section.partition("]") for section in sections)}


@functools.cache
def _entries(module: str) -> dict[str, _Entry]:
    entries: dict[str, _Entry] = {}
    for line in _sections().get(module, "").strip().splitlines():
        head, _, words = line.partition(":")
        group, *source = head.split()
        if group == "*":
            for included in map(_full, words.split()):
                entries |= {name: _Entry("from", included, name, True) for name in exported_names(included)}
            continue
        place = _full(source[0]) if source else module
        for word in words.split():
            name, _, target = word.lstrip("+-").partition("=")
            entries[name] = _Entry(group, place, target or name, word[0] not in "-_")
    return entries


def is_module(path: str) -> bool:
    return path in _sections()


def submodules(package: str) -> list[str]:
    return [name for parent, _, name in (path.rpartition(".") for path in _sections()) if parent == package]


def exported_names(module: str) -> list[str]:
    """Returns the names that `from module import *` takes."""
    return [name for name, entry in _entries(module).items() if entry.is_exported]


def definition_of(module: str, name: str) -> Definition | None:
    """Returns what MindSpore has at this path. A submodule that goes by its own name is not listed."""
    if (entry := _entries(module).get(name)) is None:
        return None
    if entry.group == "from":
        return definition_of(entry.source, entry.target)
    details = {"instance": f"{entry.source}.{entry.target}", "module": _full(entry.target), "constant": entry.target}
    return Definition(entry.group, module, name, details.get(entry.group, ""))


@functools.cache
def names_by_definition(module: str) -> dict[Definition | None, list[str]]:
    names: dict[Definition | None, list[str]] = {}
    for name in _entries(module):
        names.setdefault(definition_of(module, name), []).append(name)
    return names


@functools.cache
def other_names(module: str) -> list[str]:
    """Returns the shorter paths that its packages give a module, as `mindspore.dtype` is for `common.dtype`."""
    return [
        f"{package}.{name}"
        for package in packages_of(module)
        for name, entry in _entries(package).items()
        if entry.group == "module" and _full(entry.target) == module
    ]


@functools.cache
def packages_of(module: str) -> list[str]:
    """Returns the packages that hold it, innermost first."""
    parts = module.split(".")
    return [".".join(parts[:end]) for end in range(len(parts) - 1, 0, -1)]
