"""The API reference: an index, a page for each public module, and one for Tensor."""

import enum
import inspect
import textwrap
from collections.abc import Iterator
from typing import Any

from api import (
    EMPTY,
    call_signature,
    docstring_of,
    formatted_parameters,
    members_of,
    names_of,
    public_modules,
    shown_default,
    signature_of,
)

import mscc

NOTICE = "<!-- `make reference` writes this from the code. -->"
INDEX = """# API reference

{notice}

These modules are public. Under `mscc run` and `mscc compile` they also answer to MindSpore's paths, such as
`mindspore.nn` and `mindspore.ops.operations`. Every other module, and every name that is not on these pages, is
internal and may change in any release.

| Page | Subject |
|---|---|
{rows}

An entry such as `Concat(axis=0)(tensors)` gives what a class is made with, and then what an instance is called with.

A name that mscc lacks raises an error that suggests the nearest that it has; under MindSpore's paths, it
[raises only when it is used](differences.md#what-mscc-lacks). Each module is loaded at its first use.

Editors and type checkers find signatures and docstrings under `import mscc`, also for the operators and Tensor's
methods, which have generated `.pyi` stubs. They do not know the name `mindspore`, which exists only at run time.
"""


def _call(name: str, signature: inspect.Signature) -> str:
    def describe(parameter: inspect.Parameter) -> str:
        return parameter.name + ("" if parameter.default is EMPTY else f"={shown_default(parameter.default)}")

    return f"{name}({', '.join(formatted_parameters(signature, describe))})"


def _entries(things: dict[str, Any], *, are_members: bool = False) -> Iterator[str]:
    """A list item for each thing, under all its names."""
    groups: dict[Any, list[str]] = {}
    for name, thing in things.items():
        if not name.startswith("_"):
            groups.setdefault(id(thing) if callable(thing) else name, []).append(name)
    for names in groups.values():
        names.sort(key=lambda name: name != getattr(things[name], "__name__", None))
    for first, *others in sorted(groups.values(), key=lambda names: names[0].lower()):
        thing, head = things[first], first
        if isinstance(thing, enum.EnumMeta):
            yield f"- `{first}`: One of {', '.join(f'`{name}`' for name in thing.__members__)}."
            continue
        if isinstance(thing, staticmethod | classmethod):
            head = _call(first, signature_of(thing.__func__, is_method=isinstance(thing, classmethod)))
        elif callable(thing):
            head = _call(first, signature_of(thing, is_method=are_members))
        if isinstance(thing, type) and (called := call_signature(thing)) is not None:
            head = _call(head, called)
        also = "".join(f", `{name}`" for name in others)
        first_line, *rest = [" ".join(part.split()) for part in docstring_of(thing).split("\n\n")]
        yield "\n\n  ".join([f"- `{head}`{also}{first_line and ': '}{first_line}", *rest])
        if isinstance(thing, type) and thing is not mscc.Tensor:
            members = {name: member for name, member in members_of(thing).items() if docstring_of(member)}
            yield from (textwrap.indent(entry, "  ") for entry in _entries(members, are_members=True))


def _page(title: str, summary: str, things: dict[str, Any], *, are_members: bool = False) -> str:
    sections: dict[str, dict[str, Any]] = {"Functions": {}, "Methods": {}, "Classes": {}, "Values": {}}
    for name, thing in things.items():
        kind = "Classes" if isinstance(thing, type) else "Functions" if callable(thing) else "Values"
        sections["Methods" if are_members and kind == "Functions" else kind][name] = thing
    parts = [f"# `{title}`", NOTICE, summary]
    for heading, section in sections.items():
        if section:
            parts += [f"## {heading}", "\n".join(_entries(section, are_members=are_members))]
    return "\n\n".join(parts) + "\n"


def pages() -> dict[str, str]:
    subjects = [(module.__name__, inspect.getdoc(module), names_of(module)) for module in public_modules()]
    subjects.insert(1, ("mscc.Tensor", inspect.getdoc(mscc.Tensor), members_of(mscc.Tensor)))
    files, rows = {}, []
    for title, summary, things in subjects:
        files[f"docs/reference/{title}.md"] = _page(title, summary, things, are_members=title == "mscc.Tensor")
        subject = " ".join(summary.partition("\n\n")[0].split())
        rows.append(f"| [`{title}`](reference/{title}.md) | {subject} |")
    return {"docs/reference.md": INDEX.format(notice=NOTICE, rows="\n".join(rows)), **files}
