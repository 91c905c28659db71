"""This module finds the syntax tree of a function, and checks that it is what the function was compiled from."""

from __future__ import annotations
import __future__

import ast
import copy
import dis
import functools
import inspect
import linecache
import sys
import sysconfig
import weakref
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FunctionType, MethodType
from typing import Any, TypeVar

from mscc.ir import Location

F = TypeVar("F")
FunctionNode = ast.FunctionDef | ast.Lambda
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9
_NOT_PLAIN = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_ONLY_FORWARDS = "_mscc_only_forwards"


class Source:
    """This is one `def` or `lambda`."""

    def __init__(self, node: FunctionNode, file: str, lines: list[str], title: str) -> None:
        self.node, self.file, self.lines, self.title = node, file, lines, title
        self.body: list[ast.stmt] = (
            [ast.copy_location(ast.Return(node.body), node.body)] if isinstance(node, ast.Lambda) else node.body
        )
        inside = list(_in_scope(self.body))
        self.globals = {name for each in inside if isinstance(each, ast.Global) for name in each.names}
        shared = self.globals | {name for each in inside if isinstance(each, ast.Nonlocal) for name in each.names}
        self.parameters = [each.arg for each in ast.walk(_bare(node.args)) if isinstance(each, ast.arg)]
        self.locals = [name for name in dict.fromkeys([*self.parameters, *_bound_names(inside)]) if name not in shared]
        self.is_supported = not any(isinstance(each, ast.AsyncFunctionDef) for each in inside)
        yields = [each for each in inside if isinstance(each, ast.Yield | ast.YieldFrom)]
        statements = {id(each.value) for each in inside if isinstance(each, ast.Expr)}
        self.is_generator = bool(yields)
        # Whether it uses what is sent to it, or what another generator returns.
        self.is_coroutine = any(id(each) not in statements for each in yields)
        self._locations: dict[int, Location] = {}
        self._nested: dict[ast.AST, CodeType] = {}

    def location(self, line: int) -> Location:
        if line not in self._locations:
            self._locations[line] = Location(self.file, line, self.title, "".join(self.lines[line - 1 : line]).strip())
        return self._locations[line]

    @functools.cached_property
    def _binder(self) -> CodeType:
        names = self.parameters
        by_name = ast.Dict([ast.Constant(name) for name in names], [ast.Name(name, ast.Load()) for name in names])
        return _compile(ast.Lambda(self.node.args, by_name), (), self.file)

    def bind(self, function: FunctionType, args: Iterable[Any], kwargs: Any) -> dict[str, Any]:
        """Return the arguments by name. Python itself matches them, so its errors are the usual ones."""
        binder = FunctionType(self._binder, {}, function.__name__, function.__defaults__)
        binder.__kwdefaults__, binder.__qualname__ = function.__kwdefaults__, function.__qualname__
        bound: dict[str, Any] = binder(*args, **kwargs)
        return bound

    def nested_code(self, node: FunctionNode | ast.ClassDef, visible: Iterable[str]) -> CodeType:
        """Return the code of a function that is defined inside this one; for a class, of a function that makes it."""
        if node not in self._nested:
            if isinstance(node, ast.ClassDef):
                maker = ast.parse(f"def make(): return {node.name}").body[0]
                assert isinstance(maker, ast.FunctionDef)
                maker.body.insert(0, node)
                self._nested[node] = _compile(maker, visible, self.file)
            else:
                code = self._nested[node] = _compile(node, visible, self.file)
                _remember(code, Source(node, self.file, self.lines, code.co_name))
        return self._nested[node]


def _bare(arguments: ast.arguments) -> ast.arguments:
    """Return the arguments without defaults and annotations."""

    def plain(arg: ast.arg | None) -> Any:
        return arg and ast.arg(arg.arg)

    positional, ordinary, keywords = (
        [*map(plain, group)] for group in (arguments.posonlyargs, arguments.args, arguments.kwonlyargs)
    )
    return ast.arguments(
        positional, ordinary, plain(arguments.vararg), keywords, [None] * len(keywords), plain(arguments.kwarg), []
    )


def _in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        yield node
        if isinstance(node, ast.comprehension):
            yield from _in_scope([node.iter, *node.ifs])
        elif not isinstance(node, _SCOPES):
            yield from _in_scope(ast.iter_child_nodes(node))


def has_yield(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Yield | ast.YieldFrom) for each in _in_scope([node]))


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """Yield this code object, and those of the functions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def _bound_names(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler) and node.name:
            yield node.name
        elif isinstance(node, ast.MatchAs | ast.MatchStar) and node.name:
            yield node.name
        elif isinstance(node, ast.MatchMapping) and node.rest:
            yield node.rest


def _compile(node: FunctionNode, visible: Iterable[str], file: str, flags: int = 0) -> CodeType:
    """Return the code that `node` has inside a function whose variables are `visible`."""
    module = ast.parse(f"def outer({', '.join(dict.fromkeys(visible))}): pass")
    inner = copy.copy(node)
    inner.args = _bare(node.args)
    if isinstance(inner, ast.FunctionDef):
        inner.decorator_list, inner.returns = [], None
        # Under its own name, it would capture itself where the original reads a global.
        inner.name, name = "inner_", inner.name
        if hasattr(inner, "type_params"):
            inner.type_params = []
    else:
        name = "<lambda>"
    outer = module.body[0]
    assert isinstance(outer, ast.FunctionDef)
    outer.body = [inner if isinstance(inner, ast.stmt) else ast.Expr(inner)]
    code: CodeType = compile(ast.fix_missing_locations(module), file, "exec", flags, dont_inherit=True)
    for _ in range(2):
        code = next(constant for constant in code.co_consts if isinstance(constant, CodeType))
    names: dict[str, Any] = {field: name for field in ("co_name", "co_qualname") if hasattr(code, field)}
    return code.replace(**names)


def _fingerprint(code: CodeType) -> list[Any]:
    """Return what a function does, without the choices that the compiler makes from its surroundings."""
    marks: list[Any] = []
    # A jump goes to a position among the marks, since offsets count what is left out.
    positions: dict[int, int] = {}
    for instruction in dis.get_instructions(code):
        positions[instruction.offset] = len(marks)
        name = instruction.opname.replace("CALL_METHOD", "CALL_FUNCTION").replace("METHOD", "ATTR")
        argument = instruction.argval
        if name.startswith(("PRECALL", "PUSH_NULL", "NOP", "EXTENDED_ARG")) or (
            isinstance(argument, str) and "<locals>" in argument
        ):
            continue
        if instruction.opcode in dis.hasjrel + dis.hasjabs:
            argument = int(argument)
        elif isinstance(argument, CodeType):
            argument = _fingerprint(argument)
        elif not isinstance(argument, frozenset):
            argument = repr(argument)
        marks.append((name, argument))
    return [(name, positions[argument] if isinstance(argument, int) else argument) for name, argument in marks]


class _Mangler(ast.NodeTransformer):
    """This mangles `__private` names as Python does inside a class."""

    def __init__(self) -> None:
        self.owner = ""
        self.functions: dict[tuple[int, str], list[tuple[FunctionNode, str]]] = {}

    def _mangled(self, name: str) -> str:
        is_private = self.owner and name.startswith("__") and not name.endswith("__")
        return f"_{self.owner.lstrip('_')}{name}" if is_private else name

    def visit(self, node: ast.AST) -> ast.AST:
        outer = self.owner
        if isinstance(node, ast.ClassDef):
            self.owner = node.name
        elif isinstance(node, ast.FunctionDef):
            first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            self.functions.setdefault((first, node.name), []).append((node, f"{outer}.{node.name}".lstrip(".")))
        elif isinstance(node, ast.Lambda):
            self.functions.setdefault((node.lineno, "<lambda>"), []).append((node, "<lambda>"))
        elif field := {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg"}.get(type(node)):
            setattr(node, field, self._mangled(getattr(node, field)))
        self.generic_visit(node)
        self.owner = outer
        return node


@functools.lru_cache(maxsize=64)
def _functions_in(text: str) -> dict[tuple[int, str], list[tuple[FunctionNode, str]]]:
    index = _Mangler()
    try:
        index.visit(ast.parse(text))
    except (SyntaxError, ValueError):
        return {}
    return index.functions


# By identity, since equal code objects may come from different files.
_known: dict[int, Source | None] = {}


def _remember(code: CodeType, source: Source | None) -> None:
    is_usable = source is not None and source.is_supported and not code.co_flags & _NOT_PLAIN
    _known[id(code)] = source if is_usable else None
    weakref.finalize(code, _known.pop, id(code), None).atexit = False


def source_of(function: FunctionType) -> Source | None:
    """Return its source, or None if it has none, the file has changed since, or it cannot be interpreted."""
    code = function.__code__
    if id(code) not in _known:
        found = _search(function)
        if found is None:
            linecache.checkcache(code.co_filename)
            found = _search(function)
        _remember(code, found)
    return _known[id(code)]


def _search(function: FunctionType) -> Source | None:
    code = function.__code__
    is_frozen = code.co_filename.startswith("<frozen")
    file = function.__globals__.get("__file__", "") if is_frozen else code.co_filename
    lines = linecache.getlines(file, function.__globals__)
    flags = code.co_flags & __future__.annotations.compiler_flag
    for node, title in _functions_in("".join(lines)).get((code.co_firstlineno, code.co_name), ()):
        # pytest rewrites the code of a function that has an `assert`.
        is_rewritten = any(name.startswith("@py") for name in code.co_names) or (
            code.co_name != "<lambda>"
            and "@pytest_ar" in function.__globals__
            and any(isinstance(each, ast.Assert) for each in ast.walk(node))
        )
        recompiled = _compile(node, code.co_freevars, code.co_filename, flags)
        if is_rewritten or _fingerprint(recompiled) == _fingerprint(code):
            return Source(node, code.co_filename, lines, title)
    return None


def is_mscc(thing: Any) -> bool:
    module = getattr(thing, "__module__", None)
    return isinstance(module, str) and module.partition(".")[0] == "mscc"


def is_python_class(kind: type) -> bool:
    """Return whether a `class` statement made it."""
    return bool(kind.__flags__ & _HEAP_TYPE and not kind.__flags__ & _IMMUTABLE_TYPE)


_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")})
_INTERPRETED: set[Any] = set()
_user_files: dict[str, bool] = {}


def is_user_function(function: Any) -> bool:
    """Return whether it is the user's code.

    An installed package is only if it uses mscc, as a library of models does.
    """
    if not isinstance(function, FunctionType):
        return False
    return function in _INTERPRETED or is_user_module(function.__code__.co_filename, function.__globals__)


def interpreted(function: F) -> F:
    """Have a function of the library staged as the user's are, so that `invoke` makes its `if` and `while` native."""
    _INTERPRETED.add(function)
    return function


def is_user_module(file: str, names: dict[str, Any]) -> bool:
    if str(names.get("__name__")).partition(".")[0] == "mscc" or file.startswith("<frozen"):
        return False
    if file not in _user_files:
        is_installed = file.startswith(_INSTALLED) or "site-packages" in file
        _user_files[file] = not is_installed or any(
            is_mscc(thing) or (inspect.ismodule(thing) and thing.__name__.partition(".")[0] in ("mscc", "mindspore"))
            for thing in list(names.values())
            if inspect.ismodule(thing) or isinstance(thing, type | FunctionType)
        )
    return _user_files[file]


def caller() -> Location | None:
    """Return the innermost place on the stack that is the user's."""
    frame: Any = sys._getframe()
    while frame is not None and not is_user_module(frame.f_code.co_filename, frame.f_globals):
        frame = frame.f_back
    if frame is None:
        return None
    info = inspect.getframeinfo(frame)
    return Location(info.filename, info.lineno, info.function, "".join(info.code_context or ()).strip())


class CompiledFunction:
    """`jit` makes one of these. Staging inlines the function that it wraps."""

    python_function: Callable[..., Any]


def is_compiled(thing: Any) -> bool:
    return issubclass(type(thing), CompiledFunction)  # `isinstance` would run a proxy's `__class__`.


def only_forwards(function: F) -> F:
    """Mark a library function that passes its arguments unread to the user's code, which guards what it uses."""
    vars(function)[_ONLY_FORWARDS] = True
    return function


def is_forwarder(function: Any) -> bool:
    called = function if isinstance(function, FunctionType | MethodType) else type(function).__call__
    return getattr(called, _ONLY_FORWARDS, False)
