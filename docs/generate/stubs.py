"""`.pyi` files for the names that exist only once the operators have registered themselves."""

import builtins
import inspect
import re
import sys
import textwrap
from collections.abc import Collection, Iterator
from types import ModuleType
from typing import Any

from api import (
    EMPTY,
    added_tensor_members,
    bound_names,
    call_signature,
    docstring_of,
    formatted_parameters,
    literal,
    names_of,
    public_modules,
    signature_of,
)

import mscc
from mscc.ir import DType
from mscc.ops.aliases import SYNONYMS

NOTICE = "# `make reference` writes this from the code, for editors and type checkers."
# An annotation that needs any other name becomes Any.
ORIGINS = {
    "Any": "typing",
    "Callable": "collections.abc",
    "Iterable": "collections.abc",
    "Mapping": "collections.abc",
    "Sequence": "collections.abc",
    "DType": "mscc.ir",
    "Parameter": "mscc.tensors.parameter",
    "Tensor": "mscc.tensors.tensor",
}


class Stub:
    def __init__(self, names: Collection[str]) -> None:
        # Operators such as `float` and `DType` hide the types of those names.
        self.names = names
        self.imports: set[str] = set()

    def annotation(self, text: Any) -> str:
        words = set(re.findall(r"[A-Za-z_]\w*", text)) if isinstance(text, str) else {"unknown"}
        if not all(word in ORIGINS or hasattr(builtins, word) for word in words):
            return self.annotation("Any")
        for word in sorted(words):
            if word in self.names:
                self.imports.add(f"from {ORIGINS.get(word, 'builtins')} import {word} as _{word}")
                text = re.sub(rf"\b{word}\b", f"_{word}", text)
            elif word in ORIGINS:
                self.imports.add(f"from {ORIGINS[word]} import {word}")
        return text

    def parameter(self, parameter: inspect.Parameter) -> str:
        default = "" if parameter.default is EMPTY else f" = {literal(parameter.default) or '...'}"
        return f"{parameter.name}: {self.annotation(parameter.annotation)}{default}"

    def function(self, name: str, signature: inspect.Signature, docstring: str, *, is_method: bool = False) -> str:
        parameters = list(formatted_parameters(signature, self.parameter))
        if is_method:
            parameters.insert(0, "self")
        result = "None" if name == "__init__" else self.annotation(signature.return_annotation)
        return f"def {name}({', '.join(parameters)}) -> {result}:{_body(docstring)}"

    def operator(self, name: str, function: Any, *, is_method: bool = False) -> str:
        """One that takes `dim` for `axis` must not be told that it has no such keyword."""
        signature = signature_of(function, is_method=is_method)
        parameters = list(signature.parameters.values())
        optional = {each.name for each in parameters if each.default is not EMPTY}
        has_synonyms = hasattr(function, "__wrapped__") and any(optional.intersection(group) for group in SYNONYMS)
        if has_synonyms and parameters[-1].kind is not inspect.Parameter.VAR_KEYWORD:
            parameters.append(inspect.Parameter("synonyms", inspect.Parameter.VAR_KEYWORD))
        return self.function(
            name, signature.replace(parameters=parameters), docstring_of(function), is_method=is_method
        )

    def definition(self, name: str, thing: Any) -> str:
        if not callable(thing):
            is_known = literal(thing) or isinstance(thing, DType)
            return f"{name}: {self.annotation(type(thing).__name__ if is_known else 'Any')}"
        if not isinstance(thing, type):
            return self.operator(name, thing)
        if _is_written(thing):
            self.imports.add(f"from {thing.__module__} import {thing.__name__} as _{name}")
            return f"{name} = _{name}"
        base = next(each for each in thing.__mro__ if _is_written(each))
        self.imports.add(f"from {base.__module__} import {base.__name__} as _{base.__name__}")
        methods = [self.function("__init__", signature_of(thing), "", is_method=True)]
        if (called := call_signature(thing)) is not None:
            method = "construct" if hasattr(thing, "construct") else "__call__"
            methods.append(self.function(method, called, "", is_method=True))
        head = f"class {name}(_{base.__name__}):{_body(docstring_of(thing)).removesuffix(' ...')}"
        return "\n".join([head, *(textwrap.indent(each, "    ") for each in methods)])

    def text(self, definitions: list[str]) -> str:
        return "\n\n".join([NOTICE, "\n".join(sorted(self.imports)), *definitions]) + "\n"


def _body(docstring: str) -> str:
    escaped = docstring.replace("\\", "\\\\").replace('"""', r"\"\"\"")
    if escaped.endswith('"'):
        escaped += " "
    return "\n" + textwrap.indent(f'"""{escaped}"""', "    ") if docstring else " ..."


def _is_written(kind: type) -> bool:
    """Whether a `class` statement made it."""
    module = sys.modules[kind.__module__]
    return kind is object or (
        kind.__name__ in bound_names(module, imports=False) and vars(module)[kind.__name__] is kind
    )


def _module_stub(module: ModuleType) -> str:
    things = names_of(module)
    stub = Stub(things)
    for other in public_modules():
        parent, _, name = other.__name__.rpartition(".")
        if parent == module.__name__:
            stub.imports.add(f"from {parent} import {name} as {name}")
    # The module's own code, which a stub hides, may share this table with its neighbours.
    table = ["EXPORTS: " + stub.annotation("dict[str, Any]")] if "EXPORTS" in vars(module) else []
    return stub.text([*table, *(stub.definition(name, thing) for name, thing in things.items())])


def _tensor_members(stub: Stub) -> Iterator[str]:
    for name, member in added_tensor_members().items():
        if isinstance(member, property):
            signature = signature_of(member.fget, is_method=True).replace(parameters=[])
            yield "@property\n" + stub.function(name, signature, docstring_of(member), is_method=True)
        else:
            yield stub.operator(name, member, is_method=True)


def stubs() -> dict[str, str]:
    stub = Stub(added_tensor_members())
    members = "\n".join(textwrap.indent(member, "    ") for member in _tensor_members(stub))
    files = {"mscc/tensors/tensor_methods.pyi": stub.text([f"class TensorMethods:\n{members}"])}
    for module in public_modules():
        if module is not mscc and not names_of(module).keys() <= bound_names(module):
            path = module.__name__.replace(".", "/") + ("/__init__" if hasattr(module, "__path__") else "")
            files[f"{path}.pyi"] = _module_stub(module)
    return files
