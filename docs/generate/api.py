"""What mscc offers, found by importing it. Both the reference and the stubs are written from this."""

import ast
import functools
import importlib
import inspect
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import mscc
from mscc.ir import DType
from mscc.names import PUBLIC_MODULES

EMPTY = inspect.Parameter.empty


def public_modules() -> list[ModuleType]:
    return [importlib.import_module(name) for name in PUBLIC_MODULES]


def is_ours(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).partition(".")[0] == "mscc"


def names_of(module: ModuleType) -> dict[str, Any]:
    """Its `__all__`, or else what it does not merely import."""
    names = dir(mscc) if module is mscc else getattr(module, "__all__", None)
    names = names or [name for name in bound_names(module, imports=False) if name[0] != "_"]
    found = {name: getattr(module, name) for name in sorted(names, key=lambda name: (name.lower(), name))}
    return {name: thing for name, thing in found.items() if not isinstance(thing, ModuleType)}


@functools.cache
def bound_names(module: ModuleType, *, imports: bool = True) -> set[str]:
    """The names that a reader of the module's source can see."""
    names = set()
    for statement in ast.parse(inspect.getsource(module)).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            names.add(statement.name)
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            mentions = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
            names |= {node.id for node in mentions if isinstance(node.ctx, ast.Store)}
        elif imports and isinstance(statement, ast.ImportFrom):
            for alias in statement.names:
                is_star = alias.name == "*"
                names |= (
                    bound_names(importlib.import_module(statement.module)) if is_star else {alias.asname or alias.name}
                )
    return names & set(vars(module))


def members_of(kind: type) -> dict[str, Any]:
    """The methods and properties of a class, but for those that it inherits from another public class."""
    members: dict[str, Any] = {}
    for base in kind.__mro__:
        if not is_ours(base) or (base is not kind and not base.__name__.startswith("_")):
            break
        members = {**vars(base), **members}
    return {
        name: member
        for name, member in sorted(members.items())
        if name[0] != "_" and (inspect.isroutine(member) or isinstance(member, property))
    }


def added_tensor_members() -> dict[str, Any]:
    """Those that the operators add to the class."""
    (definition,) = ast.parse(inspect.getsource(mscc.Tensor)).body
    written = {statement.name for statement in definition.body if isinstance(statement, ast.FunctionDef)}
    return {name: member for name, member in members_of(mscc.Tensor).items() if name not in written}


def signature_of(function: Any, *, is_method: bool = False) -> inspect.Signature:
    if isinstance(function, type):
        function, is_method = function.__init__ if is_ours(function.__init__) else function.__new__, True
    if not (is_ours(function) or inspect.isfunction(function)):
        return inspect.Signature()
    signature = inspect.signature(function)
    parameters = list(signature.parameters.values())
    has_self = is_method and parameters and parameters[0].kind is not inspect.Parameter.VAR_POSITIONAL
    return signature.replace(parameters=parameters[1:] if has_self else parameters)


def call_signature(kind: type) -> inspect.Signature | None:
    """What an instance takes: a Cell's `construct`, or those parameters of an operator that its constructor lacks."""
    if hasattr(kind, "construct"):
        return signature_of(kind.construct, is_method=True)
    call = next((vars(base)["__call__"] for base in kind.__mro__ if "__call__" in vars(base)), None)
    if not inspect.isfunction(call):
        return None
    made_from = inspect.getclosurevars(call).nonlocals
    if "init" not in made_from:
        return signature_of(call, is_method=True)
    whole = signature_of(made_from["function"])
    operands = [each for each in whole.parameters.values() if each.name not in made_from["init"]]
    return whole.replace(parameters=operands)


def docstring_of(thing: Any) -> str:
    """Its own, where `inspect.getdoc` would fall back on that of a base class."""
    function = thing.fget if isinstance(thing, property) else getattr(thing, "__func__", thing)
    # What the standard library wrote changes with Python's version.
    return inspect.cleandoc(thing.__doc__ or "") if callable(function) and is_ours(function) else ""


def literal(value: Any) -> str | None:
    """The source of a plain constant."""
    if isinstance(value, tuple | list) and None not in map(literal, value):
        return repr(value).replace("'", '"')
    if isinstance(value, str):
        return f'"{value}"'
    is_plain = value is None or (type(value) in (bool, int, float) and value - value == 0)
    return repr(value) if is_plain else None


def shown_default(value: Any) -> str:
    if isinstance(value, DType):
        return value.name
    return literal(value) or (str(value) if isinstance(value, float) else "...")


def formatted_parameters(signature: inspect.Signature, describe: Any) -> Iterator[str]:
    """The parameters, each as `describe` has it, with the `/` and `*` between them."""
    parameters, kinds = list(signature.parameters.values()), inspect.Parameter
    for before, each in zip([None, *parameters], [*parameters, None], strict=True):
        previous, kind = before and before.kind, each and each.kind
        if previous is kinds.POSITIONAL_ONLY and kind is not previous:
            yield "/"
        if kind is kinds.KEYWORD_ONLY and previous not in (kind, kinds.VAR_POSITIONAL):
            yield "*"
        if each is not None:
            yield {kinds.VAR_POSITIONAL: "*", kinds.VAR_KEYWORD: "**"}.get(kind, "") + describe(each)
