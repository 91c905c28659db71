"""Reads `--entry 'NAME(TYPE, ...)'`, and finds NAME in the user's module."""

from __future__ import annotations

import difflib
import inspect
import re
import unicodedata
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from mscc.ir import dtypes
from mscc.ir.tree import leaves, map_tree
from mscc.jit_cache.jit import JitFunction
from mscc.names import is_pytorch_module, pytorch_advice
from mscc.nn import Cell
from mscc.staging.arguments import Symbol, signature_of
from mscc.staging.export import Request
from mscc.staging.objects.source import is_mscc, is_user_module
from mscc.tensors.tensor import Tensor

_DTYPES = {name: dtype for dtype in dtypes.ALL for name in (dtype.short_name, dtype.name)}
_TOKENS = re.compile(r"\w+(?:\.\w+)*|<=|\S")
_MAX_NESTING = 16
_EXAMPLE = "predict(f32[B,48], i64[])"


def _close_matches(name: str, known: Sequence[str]) -> str:
    matches = difflib.get_close_matches(name, known)
    return f"; did you mean {' or '.join(f'`{match}`' for match in matches)}?" if matches else ""


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = _TOKENS.findall(unicodedata.normalize("NFC", text))[::-1]
        self._symbols: dict[str, Symbol] = {}

    def _fail(self, problem: str) -> NoReturn:
        raise ValueError(f"cannot read --entry {self._text!r}: {problem}")

    def _next(self) -> str:
        return self._tokens.pop() if self._tokens else ""

    def _accept(self, token: str) -> bool:
        return self._tokens[-1:] == [token] and bool(self._next())

    def _expected(self, wanted: str, found: str) -> NoReturn:
        shown = "the end" if not found else f"`{found}`" if found.isprintable() else ascii(found)
        self._fail(f"expected {wanted}, but found {shown}. An entry looks like '{_EXAMPLE}'")

    def _list(self, close: str, item: Any) -> tuple[Any, ...]:
        items = []
        while not self._accept(close):
            items.append(item())
            if not self._accept(",") and self._tokens[-1:] != [close]:
                self._expected(f"`,` or `{close}`", self._next())
        return tuple(items)

    def entry(self) -> tuple[str, tuple[Any, ...] | None]:
        name = self._next()
        if not all(part.isidentifier() for part in name.split(".")):
            self._expected("a function's name", name)
        types = self._list(")", self._type) if self._accept("(") else None
        if self._tokens:
            self._expected("the end" if types is not None else "`(`", self._next())
        return unicodedata.normalize("NFKC", name), types  # As Python reads a name.

    def _type(self, depth: int = 0) -> Any:
        if depth < _MAX_NESTING and self._accept("("):
            return self._list(")", lambda: self._type(depth + 1))
        name = self._next()
        if not name.isidentifier():
            self._expected("a type", name)
        if name not in _DTYPES:
            self._fail(f"`{name}` is not a dtype; choose from {', '.join(dtype.short_name for dtype in dtypes.ALL)}")
        if not self._accept("["):
            self._expected(f"a shape after `{name}`, such as [3] or []", self._next())
        return Tensor(shape=self._list("]", self._size), dtype=_DTYPES[name])

    def _size(self) -> int | Symbol:
        token = self._next()
        if _is_size(token):
            return int(token)
        if not token.isidentifier():
            self._expected("a size or a name for one", token)
        most = self._bound() if self._accept("<=") else 0
        if token == "None":  # As in a Tensor's shape, each is a size of its own.
            return Symbol(most, min=0)
        symbol = self._symbols.setdefault(token, Symbol(most, min=0, unique=True, name=token))
        if most not in (0, symbol.max):
            self._fail(f"give the bound of `{token}` once, where it first stands")
        return symbol

    def _bound(self) -> int:
        token = self._next()
        if not (_is_size(token) and int(token)):
            self._expected("a positive number after `<=`", token)
        return int(token)


def _is_size(token: str) -> bool:
    return token.isascii() and token.isdigit() and len(token) < 19


def _compilable(module: ModuleType) -> dict[str, Any]:
    return {
        name: thing
        for name, thing in vars(module).items()
        if isinstance(thing, JitFunction | Cell) or (inspect.isfunction(thing) and not name.startswith("_"))
    }


def _refuse_pytorch(name: str, thing: Any) -> None:
    if is_pytorch_module(thing):
        raise TypeError(f"`{name}` is PyTorch code, which mscc does not compile; {pytorch_advice()}")


def _find(module: ModuleType, path: str) -> Any:
    thing: Any = module
    for name in path.split("."):
        if not hasattr(thing, name):
            known = (
                list(_compilable(module))
                if thing is module
                else [each for each in dir(thing) if not each.startswith("_")]
            )
            hint = _close_matches(name, known) or (f"; it has {', '.join(known)}" if known else "")
            raise ValueError(f"{module.__file__} has no `{path}`{hint}")
        thing = getattr(thing, name)
        _refuse_pytorch(path, thing)
    if isinstance(thing, type):
        raise TypeError(f"`{path}` is a class; make an instance of it in the module, and name that")
    if not callable(thing):
        raise TypeError(f"`{path}` is a {type(thing).__name__}, not a function or a Cell")
    return thing


def _declared_signature(function: Any) -> tuple[Any, ...] | None:
    """Returns what the function itself says of its arguments, if that is all of them."""
    signature = function.get_inputs() if isinstance(function, Cell) else getattr(function, "input_signature", None)
    if signature is not None:
        return tuple(signature)
    by_name = function.declared(()) if isinstance(function, JitFunction) else {}
    parameters = signature_of(function).parameters.values()
    needed = [each.name for each in parameters if each.default is each.empty or each.name in by_name]
    return tuple(by_name[name] for name in needed) if by_name.keys() >= set(needed) else None


def _packages_named_by(names: dict[str, Any], seen: set[int]) -> Iterator[str]:
    """Yields the package of each thing that a module names, and likewise for the user's modules among those."""
    seen.add(id(names))
    for name, thing in list(names.items()):
        is_named = inspect.isfunction(thing) or isinstance(thing, type | np.ufunc)
        module = thing if inspect.ismodule(thing) else inspect.getmodule(thing if is_named else type(thing))
        if isinstance(thing, np.ufunc):
            yield "numpy"
        if module is None or name.startswith("__"):
            continue
        yield module.__name__.partition(".")[0]
        file = vars(module).get("__file__")
        if file and id(vars(module)) not in seen and is_user_module(file, vars(module)):
            yield from _packages_named_by(vars(module), seen)


def _takes_arrays(function: Any, placeholders: Any) -> bool:
    """Returns whether the function's module uses NumPy, and nothing of mscc."""
    method = function if inspect.isroutine(function) else type(function).__call__
    packages = set(_packages_named_by(getattr(inspect.unwrap(method), "__globals__", {}), set()))
    has_bfloat16 = any(each.dtype is dtypes.bfloat16 for each in leaves(placeholders))
    return "numpy" in packages and packages.isdisjoint(("mscc", "mindspore")) and not has_bfloat16


def entry_request(name: str, function: Any, types: tuple[Any, ...] | None = None) -> Request:
    """Describes an entry. `types` has a placeholder tensor, or a tuple of them, for each argument.

    Without `types`, the function or Cell must declare its own.
    """
    _refuse_pytorch(name, function)
    types = _declared_signature(function) if types is None else types
    if types is None:
        raise ValueError(f"give the types of the arguments of `{name}`, as in --entry '{name}(f32[B,48])'")
    try:
        signature_of(function).bind(*types)
    except TypeError as error:
        count = f"{len(types)} argument{'' if len(types) == 1 else 's'}"
        raise TypeError(f"`{name}{signature_of(function)}` cannot take {count}: {error}") from None
    # A declared signature may hold real tensors, or one placeholder twice.
    placeholders = map_tree(
        lambda each: Tensor(shape=each._declared[1] if each._declared else each.shape, dtype=each.dtype), types
    )
    return Request(name.replace(".", "_"), function, placeholders, _takes_arrays(function, placeholders))


def parse_entries(texts: Sequence[str]) -> list[tuple[str, tuple[Any, ...] | None]]:
    entries = [_Parser(text).entry() for text in texts]
    names = [name.replace(".", "_") for name, _ in entries]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"`{repeated}` is given as an entry twice; name a size, as in f32[B,48], to let it vary")
    return entries


def find_requests(module: ModuleType, entries: Sequence[tuple[str, tuple[Any, ...] | None]]) -> list[Request]:
    """Returns the requests for `entries`, or else for every `@jit` function that declares its arguments or has none."""
    if entries:
        return [entry_request(name, _find(module, name), types) for name, types in entries]
    candidates = {
        name: thing for name, thing in _compilable(module).items() if not (inspect.isfunction(thing) and is_mscc(thing))
    }
    ready = {
        name: thing
        for name, thing in candidates.items()
        if isinstance(thing, JitFunction) and _declared_signature(thing) is not None
    }
    if not ready:
        for name, thing in () if candidates else vars(module).items():
            _refuse_pytorch(name, thing)
        example = next(
            (name for name, thing in candidates.items() if isinstance(thing, JitFunction)),
            next(iter(candidates), "predict"),
        )
        raise ValueError(
            f"{module.__file__} has no @jit function with an input_signature or without arguments; "
            f"say what to compile, as in --entry '{example}(f32[B,48])'"
        )
    return [entry_request(name, function) for name, function in ready.items()]
