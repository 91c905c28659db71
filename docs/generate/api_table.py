"""Writes `mscc/compat/api_table.txt`. Run it with a Python that has MindSpore itself; it does not import mscc."""

import importlib
import inspect
import pkgutil
import re
import sys
import textwrap
from collections import defaultdict
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import mindspore
from mindspore.nn import Cell
from mindspore.ops import Primitive

TABLE = Path(__file__).parents[2] / "mscc" / "compat" / "api_table.txt"
# MindSpore's own machinery, which no library imports.
LEFT_OUT = re.compile(
    r"""mindspore\.(_akg|_c_dataengine|_c_mindrecord|_extends\.\w+|_profiler|_check_jit\w+|config|include|lib|ops_generate
    |.*(validators|_pb2|[a-z]_impl)|dataset\.(engine\.(obs|cache_admin|offload|queue)|dataloader\._\w+)|graph\._\w+|hal\._\w+
    |mindrecord\.(core|tools\.cifar\d+)|ops\.(_vmap|tensor_method|_utils\.arg_\w+|_grad_experimental\.grad_(?!base)\w+)
    |parallel\.cluster|profiler\.(analysis|common|platform|dynamic_profile)|rewrite\.(?!api)\w+|run_check\._\w+
    |common\._(tensor_docs|tensor_overload|jit\w+|pijit\w+)|_c_expression\.(?!typing|amp)\w+)\b""",
    re.VERBOSE,
)
# Libraries take from these also what they only import.
KEPT_WHOLE = "_checkparam common.api common.dtype context ops.primitive train.model train.serialization".split()
# A module is written as `*` if it supplies at least this many names.
LEAST_INCLUDED = 6


class Entry(NamedTuple):
    # What stands before the colon: a kind, or `from MODULE`, or `instance MODULE`.
    group: str
    # What follows the equals sign, if it differs from the name.
    target: str
    is_exported: bool


def is_listed(name: str) -> bool:
    return name.partition(".")[0] == "mindspore" and not LEFT_OUT.match(name)


def is_kept(name: str) -> bool:
    return name in ("__all__", "__path__") or not name.startswith("__")


def short(module: str) -> str:
    return module.removeprefix("mindspore") or "."


def namespaces() -> dict[str, dict[str, Any]]:
    """The contents of each module, in the order in which their imports ended."""
    found: dict[str, dict[str, Any]] = {}

    def note_new_modules() -> None:
        # This cannot wait: importing a submodule replaces the function of the same name in its package.
        for name, module in list(sys.modules.items()):
            if is_listed(name) and name not in found:
                found[name] = {key: each for key, each in vars(module).items() if is_kept(key)}

    def walk(package: ModuleType) -> None:
        for each in pkgutil.iter_modules(getattr(package, "__path__", ()), f"{package.__name__}."):
            if is_listed(each.name):
                module = importlib.import_module(each.name)
                note_new_modules()
                walk(module)

    note_new_modules()
    walk(mindspore)
    return found


def kind_of(thing: Any) -> str:
    if not isinstance(thing, type):
        return "function" if inspect.isroutine(thing) else "value"
    kinds = {Primitive: "primitive", Cell: "cell", BaseException: "error", object: "class"}
    return next(kind for base, kind in kinds.items() if issubclass(thing, base))


def is_part_of_api(name: str, thing: Any) -> bool:
    """Leaves out what comes from other packages, and private data."""
    if name.startswith(("__", "pyboost_")) or name.endswith("Prim_"):
        return False
    if isinstance(thing, dict | list | tuple | set):
        return not name.startswith("_") or name in ("_activation", "_INITIALIZER_ALIAS")
    maker = thing if isinstance(thing, type) or inspect.isroutine(thing) else type(thing)
    return str(getattr(maker, "__module__", "")).startswith("mindspore")


def homes_of(modules: dict[str, dict[str, Any]]) -> dict[int, tuple[str, str]]:
    """For each object, the module and the name under which it was defined."""
    homes: dict[int, tuple[str, str]] = {}
    # The extension module has names of its own for the dtypes.
    for module, names in sorted(modules.items(), key=lambda item: "._c_expression" in item[0]):
        for name, thing in names.items():
            if is_part_of_api(name, thing) or (name in names.get("__all__", ()) and callable(thing)):
                is_definition = (getattr(thing, "__module__", ""), getattr(thing, "__name__", "")) == (module, name)
                if id(thing) not in homes or is_definition:
                    homes[id(thing)] = module, name
    return homes


def has_no_settings(primitive: Primitive) -> bool:
    return not inspect.signature(type(primitive)).parameters


def entries_of(module: str, names: dict[str, Any], homes: dict[int, tuple[str, str]]) -> dict[str, Entry]:
    entries = {}
    for name, thing in names.items():
        if isinstance(thing, ModuleType):
            if not is_listed(thing.__name__) or thing.__name__ == f"{module}.{name}":
                continue
            group, target = "module", short(thing.__name__)
        elif type(thing) in (int, float, str):
            if not (re.fullmatch(r"[A-Z]\w*", name) and re.fullmatch(r"'?[\w.-]+'?", repr(thing))):
                continue
            group, target = "constant", repr(thing)
        elif id(thing) not in homes or not (is_part_of_api(name, thing) or name in names.get("__all__", ())):
            continue
        elif homes[id(thing)] != (module, name):
            group, target = f"from {short(homes[id(thing)][0])}", homes[id(thing)][1]
        elif isinstance(thing, Primitive) and id(type(thing)) in homes and has_no_settings(thing):
            group, target = f"instance {short(homes[id(type(thing))][0])}", homes[id(type(thing))][1]
        else:
            group, target = kind_of(thing), name
        entries[name] = Entry(group, target, name in names["__all__"] if names.get("__all__") else name[0] != "_")
    return entries


def drop_incidental(modules: dict[str, dict[str, Any]], entries: dict[str, dict[str, Entry]]) -> None:
    """Drops what a plain module imports only for its own use, unless that is public elsewhere or an operator."""
    packages = [module for module, names in modules.items() if "__path__" in names]
    public = {
        id(modules[module][name]) for module in packages for name, each in entries[module].items() if each.is_exported
    }
    for module in entries.keys() - {*packages, *(f"mindspore.{each}" for each in KEPT_WHOLE)}:
        for name, entry in list(entries[module].items()):
            thing, is_declared = modules[module][name], name in modules[module].get("__all__", ())
            is_wanted = id(thing) in public or (kind_of(thing) == "primitive" and ".operations" in module)
            if not is_declared and (entry.group == "module" or (entry.group.startswith("from") and not is_wanted)):
                del entries[module][name]


def as_imported(module: str, entries: dict[str, Entry]) -> dict[str, Entry]:
    """What `from module import *` gives another module."""
    kept = ("from", "module", "constant")
    return {
        name: entry if entry.group.startswith(kept) else Entry(f"from {short(module)}", name, True)
        for name, entry in entries.items()
        if entry.is_exported
    }


def section(module: str, entries: dict[str, Entry], stars: dict[str, dict[str, Entry]]) -> str:
    supplied: dict[str, Entry] = {}
    included = []
    for source, given in sorted(stars.items(), key=lambda item: (-len(item[1]), item[0])):
        # A module includes only smaller ones, so there is no cycle. What comes later replaces what came before.
        if (len(given), source) < (len(stars[module]), module) and given.keys() <= entries.keys():
            gain = sum((entries[name] == new) - (entries[name] == supplied.get(name)) for name, new in given.items())
            if gain >= LEAST_INCLUDED:
                included.append(short(source))
                supplied |= given
    groups = defaultdict(list, {"*": included} if included else {})
    for name, entry in sorted(entries.items() - supplied.items()):
        mark = "" if entry.is_exported == (name[0] != "_") else "+" if entry.is_exported else "-"
        groups[entry.group].append(mark + name + ("" if entry.target == name else f"={entry.target}"))
    lines = [
        f" {group}: {line}"
        for group, words in sorted(groups.items())
        for line in textwrap.wrap(" ".join(words), 400, break_long_words=False, break_on_hyphens=False)
    ]
    return "\n".join([f"[{short(module)}]", *lines])


def main() -> None:
    modules = namespaces()
    # Libraries still try the name that this module's checks had as a class.
    modules["mindspore._checkparam"]["Validator"] = sys.modules["mindspore._checkparam"]
    homes = homes_of(modules)
    entries = {module: entries_of(module, names, homes) for module, names in modules.items()}
    drop_incidental(modules, entries)
    stars = {module: as_imported(module, own) for module, own in entries.items()}
    head = f"The names of MindSpore {mindspore.__version__}, from docs/generate/api_table.py; api_table.py reads them."
    TABLE.write_text("\n".join([head, *(section(module, entries[module], stars) for module in sorted(modules)), ""]))


main()
