"""A function that is written in Python is inlined, or becomes an IR function if it recurses at run time."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from mscc.ir.limits import MAX_CALL_DEPTH
from mscc.ir.scopes import Called
from mscc.staging.control_flow.recursion import Recursion, repeats
from mscc.staging.errors import CannotRoll
from mscc.staging.objects.purity import is_effectful, is_python_code
from mscc.staging.objects.slots import AttributeSlot
from mscc.staging.objects.source import FunctionNode, Source, is_mscc, is_user_function, source_of
from mscc.staging.state.frames import Frame, TentativeInlining
from mscc.staging.state.stage import Stage

if TYPE_CHECKING:
    from mscc.staging.interpreter.call_stack import CallStack
    from mscc.staging.interpreter.expressions import Expressions
    from mscc.staging.interpreter.fallback import Fallback
    from mscc.staging.interpreter.generators import Generators
    from mscc.staging.interpreter.native_calls import NativeCalls
    from mscc.staging.interpreter.paths import Paths
    from mscc.staging.interpreter.statements import Statements

# A function that recurses under a run-time condition, with other Python numbers each time, is inlined this deep in
# case the numbers end it.
_MAX_INLINED_RECURSION = 4


class Functions:
    stage: Stage
    expressions: Expressions
    fallback: Fallback
    generators: Generators
    native: NativeCalls
    paths: Paths
    stack: CallStack
    statements: Statements

    def __init__(self) -> None:
        self._recursions: dict[CodeType, tuple[FunctionType, Recursion]] = {}

    def make(self, node: FunctionNode | ast.ClassDef) -> FunctionType:
        frame = self.stack.frame
        code = frame.source.nested_code(node, [name for name in frame.variables if name not in frame.source.globals])
        closure = tuple(frame.variables[name].holder for name in code.co_freevars)
        function = FunctionType(code, frame.function.__globals__, code.co_name, None, closure)
        if not isinstance(node, ast.ClassDef):
            keywords = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
            function.__defaults__ = tuple(map(self.expressions.evaluate, node.args.defaults))
            function.__kwdefaults__ = {
                arg.arg: self.expressions.evaluate(default) for arg, default in keywords if default
            }
        self.stage.allocated(function)
        return function

    def must_interpret(self, function: FunctionType) -> bool:
        return is_python_code(function) or self.stage.is_local(function) or _wraps_users(function)

    def call(self, function: FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        stage, subject = self.stage, args[0] if args else None
        key: Any = function.__code__ if stage.is_local(function) else function, type(subject)
        is_users = is_user_function(function) or _wraps_users(function)
        source = source_of(function) if is_users or not is_effectful(function) else None
        if source is None or source.is_coroutine or key in stage.hints.opaque:
            return (
                self.native.call_without_source(function, args, kwargs)
                if is_users
                else self.fallback.leave_to_python(function, args, kwargs)
            )
        outer = self.stack.frames[-1].inlining if self.stack.frames else None
        inlining = None if is_users else outer or TentativeInlining(key, subject)
        return self._interpret(function, source, args, kwargs, key, inlining)

    def _interpret(
        self,
        function: FunctionType,
        source: Source,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        key: Hashable,
        inlining: TentativeInlining | None,
    ) -> Any:
        stage = self.stage
        if not stage.is_local(function):
            stage.guards.add(AttributeSlot(function, "__code__"), f"the code of {function.__name__}")
            for name in ("__defaults__", "__kwdefaults__"):
                if getattr(function, name):
                    stage.guards.add(AttributeSlot(function, name), f"the defaults of {function.__name__}")
            stage.guards.contents(function.__kwdefaults__)
        arguments = source.bind(function, args, kwargs)
        if source.node.args.kwarg:
            stage.allocated(arguments[source.node.args.kwarg.arg])
        if source.is_generator:
            return stage.allocated(
                self.generators.start(self._frame(function, source, arguments, inlining), lambda: stage.fall_back(key))
            )
        values = tuple(arguments.values())
        known, recursion = self._recursions.get(function.__code__, (None, None))
        if recursion is not None and known is function and recursion.accepts(values):
            return recursion.call(values)
        if not self._recurses(function, values):
            return self._run(self._frame(function, source, arguments, inlining))
        if stage.rolling.is_speculating:
            raise CannotRoll
        outer = dict(self._recursions)

        def run(values: tuple[Any, ...]) -> Any:
            return self._run(self._frame(function, source, dict(zip(arguments, values, strict=True)), inlining))

        recursion = Recursion(stage, function.__name__, run)
        self._recursions[function.__code__] = function, recursion
        try:
            recursion.build(values)
        finally:
            self._recursions = outer
        return recursion.call(values)

    def _recurses(self, function: FunctionType, arguments: tuple[Any, ...]) -> bool:
        """Return whether inlining this call might never end."""
        earlier = [
            frame for frame in self.stack.frames if frame.function is function and frame.depth < len(self.stage.regions)
        ]
        any_numbers = len({frame.depth for frame in earlier}) >= _MAX_INLINED_RECURSION
        return any(repeats(self.stage, frame.arguments, arguments, any_numbers=any_numbers) for frame in earlier[-2:])

    def _frame(
        self, function: FunctionType, source: Source, arguments: dict[str, Any], inlining: TentativeInlining | None
    ) -> Frame:
        frame = Frame.enter(self.stage, function, source, arguments)
        frame.inlining = inlining
        is_library = is_mscc(function) or not is_user_function(function)
        frame.keeps_location = is_library and self.stage.builder.location is not None
        return frame

    def _run(self, frame: Frame) -> Any:
        if len(self.stack.frames) >= MAX_CALL_DEPTH:
            raise RecursionError(f"calls are nested more than {MAX_CALL_DEPTH} deep")
        builder, source = self.stage.builder, frame.source
        location = site = builder.location
        if not frame.keeps_location:
            location = builder.in_scope(source.location(source.node.lineno))
            if site is not None and site.scope is not None:
                location = replace(location, scope=Called(site.scope, site))
        with builder.at(location):
            return self.stack.in_frame(frame, self.run_body)

    def run_body(self) -> Any:
        frame = self.stack.frame
        self.statements.block(frame.source.body)
        self.paths.unless([frame.returned], lambda: self.statements.return_none())
        return frame.result.get()


def _wraps_users(function: FunctionType) -> bool:
    """Return whether a library's decorator made it of a function of the user's. It then counts as the user's too."""
    if "__wrapped__" not in vars(function) or function.__globals__.get("__name__", "").partition(".")[0] == "mscc":
        return False
    wrapped = inspect.unwrap(function)
    return is_user_function(wrapped) and source_of(wrapped) is not None
