"""Executes statements, with a method for each kind of syntax node."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib.util
import sys
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

from mscc import primitives as p
from mscc.ir import Block, Op, Value
from mscc.staging.control_flow.cleanup import (
    enter_at_run_time,
    leave_at_run_time,
    run_cleanup,
    scope,
    stage_landing_pad,
)
from mscc.staging.errors import (
    CannotRoll,
    NeverReturns,
    Refusal,
    is_deliberate,
    is_from_program,
    mark_deliberate,
    places_of,
)
from mscc.staging.interpreter.attributes import set_attribute
from mscc.staging.interpreter.calls import LOCK_REFUSAL
from mscc.staging.interpreter.effect_analysis import EffectAnalysis
from mscc.staging.interpreter.expressions import BINARY_OPERATORS
from mscc.staging.interpreter.generators import Generator, is_library_manager, with_generator
from mscc.staging.interpreter.matching import Matching
from mscc.staging.objects.purity import is_lock, is_pure
from mscc.staging.objects.stand_ins import UNBOUND, GeneratorManager, HostValue, unhosted
from mscc.staging.state.effect_log import require_unswallowed
from mscc.staging.state.frames import Frame
from mscc.staging.state.regions import Scope, is_from_region, note_region
from mscc.staging.state.stage import Stage
from mscc.tensors.trace import NeedsRunTime, eagerly

_RETURN_NONE = ast.Return(None)
# A library that runs more than this in one call is computing, and Python does that faster than staging.
_MAX_FOREIGN_STATEMENTS = 50_000
_HARMLESS_IMPORTS = {*sys.stdlib_module_names, "mindspore", "mscc", "numpy", "scipy"} - {"antigravity", "this"}


class Interpreter(Matching):
    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        stage.interpret = self.call_from_library
        stage.before_raise = functools.partial(stage_landing_pad, stage)

    def generator(self, frame: Frame, fall_back: Callable[[], Any]) -> Generator:
        return Generator(self, frame, fall_back)

    def run_body(self) -> Any:
        frame = self.frame
        self.block(frame.source.body)
        self.unless([frame.returned], lambda: self._Return(_RETURN_NONE))
        return frame.result.get()

    def block(self, statements: Sequence[ast.stmt]) -> None:
        frame, outer = self.frame, self.frame.node
        for position, statement in enumerate(statements):
            if any(flag.get() is True for flag in frame.exits()):
                return
            self.point_at(statement)
            if frame.inlining is not None:
                frame.inlining.statements += 1
                if frame.inlining.statements > _MAX_FOREIGN_STATEMENTS:
                    self.stage.abandon_inlining()
            try:
                if any(flag.get() is not False for flag in frame.exits()):
                    self.unless(frame.exits(), lambda: self.block(statements[position:]))  # noqa: B023
                    return
                self._execute(statement)
            except BaseException as error:
                if not is_from_program(error):
                    raise
                places, here = places_of(error), self.stage.builder.location
                if isinstance(error, Refusal | NeedsRunTime) and not places:
                    self.stage.abandon_inlining()
                note_region(error, self.stage.region)
                if here is not None and vars(error).get("_mscc_frame") != id(frame):
                    vars(error)["_mscc_frame"] = id(frame)
                    places.append(here)
                raise
            finally:
                frame.node = outer

    def _execute(self, node: ast.stmt) -> None:
        method = getattr(self, f"_{type(node).__name__}", None)
        if method is None:
            raise Refusal(f"a `{type(node).__name__}` statement cannot be compiled")
        method(node)

    def _Pass(self, node: ast.stmt) -> None:
        pass

    _Global = _Nonlocal = _Pass

    def _Expr(self, node: ast.Expr) -> None:
        self.evaluate(node.value)

    def _Return(self, node: ast.Return) -> None:
        self.stage.store(self.frame.result, node.value and self.evaluate(node.value))
        self.stage.store(self.frame.returned, True)

    def _Assign(self, node: ast.Assign) -> None:
        value = self.evaluate(node.value)
        for target in node.targets:
            self.assign(target, value)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is not None:
            self.assign(node.target, self.evaluate(node.value))

    def _AugAssign(self, node: ast.AugAssign) -> None:
        def updated(old: Any) -> Any:
            return self.binary(BINARY_OPERATORS[type(node.op)], old, self.evaluate(node.value), in_place=True)

        target = node.target
        if isinstance(target, ast.Name):
            self.assign(target, updated(self.evaluate(target)))
        elif isinstance(target, ast.Attribute):
            holder = self.evaluate(target.value)
            set_attribute(self, holder, target.attr, updated(self.attribute(holder, target.attr)))
        else:
            holder, index = self.evaluate(target.value), self.evaluate(target.slice)
            self.set_item(holder, index, updated(self.item(holder, index)))

    def _Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Name):
                self.evaluate(target)
            self.assign(target, UNBOUND)

    def _If(self, node: ast.If) -> None:
        self.branch(self.condition(node.test), lambda: self.block(node.body), lambda: self.block(node.orelse))

    def _FunctionDef(self, node: ast.FunctionDef) -> None:
        decorators = [self.evaluate(decorator) for decorator in node.decorator_list]
        function: Any = self.make_function(node)
        for decorator in reversed(decorators):
            function = self.call(decorator, (function,))
        self.assign_name(node.name, function)

    def _ClassDef(self, node: ast.ClassDef) -> None:
        maker = self.make_function(node)
        # Only its body runs now, and not its methods.
        body = [maker.__code__, *(each for each in maker.__code__.co_consts if isinstance(each, CodeType))]
        analysis = EffectAnalysis(self.stage)
        if not analysis.is_safe(callees=[maker], code=body):
            raise Refusal("the body of this class is not known to be free of effects; define the class outside")
        self.assign_name(node.name, self.stage.allocated(self.changing(analysis.objects(), maker)))

    def _import(self, name: str, names: Sequence[str] = (), level: int = 0) -> Any:
        """What `__import__` gives. A first import may have any effect, so an arm that is not taken makes none."""
        whole = importlib.util.resolve_name("." * level + name, self.frame.function.__globals__.get("__package__"))
        stage = self.stage
        is_certain = whole in sys.modules or (
            stage.region is stage.root and not any(op.operator is p.fail for op in stage.root.block.walk())
        )
        if not (is_certain or whole.partition(".")[0] in _HARMLESS_IMPORTS):
            reason = f"`{whole}` is first imported under a run-time condition"
            return self.at_run_time(__import__, (whole, None, None, tuple(names)), {}, reason, is_effect=True)
        with eagerly():  # What a module makes at its first import is no part of this function.
            return __import__(whole, None, None, names)

    def _Import(self, node: ast.Import) -> None:
        for alias in node.names:
            top, *rest = alias.name.split(".")
            self.assign_name(
                alias.asname or top, self._import(alias.name, ["__name__"] if alias.asname and rest else ())
            )

    def _ImportFrom(self, node: ast.ImportFrom) -> None:
        module = self._import(node.module or "", [each.name for each in node.names], node.level)
        for alias in node.names:
            self.assign_name(alias.asname or alias.name, self.attribute(module, alias.name))

    # Exceptions. One that is raised under a run-time condition is staged by the branch that it leaves.

    def _Raise(self, node: ast.Raise) -> None:
        def raise_it(error: Any) -> None:
            error = self.call(error) if isinstance(error, type) else error
            if isinstance(error, HostValue):
                self.at_run_time(_raise, (error,), {})
                raise NeverReturns
            if not isinstance(error, BaseException):
                raise TypeError("exceptions must derive from BaseException")
            if node.cause is not None:
                error.__cause__ = self.evaluate(node.cause)
            raise mark_deliberate(error)

        if node.exc is not None:
            self.specialize([self.evaluate(node.exc)], raise_it)
        raise self.frame.handling[-1] if self.frame.handling else RuntimeError("No active exception to reraise")

    def _Assert(self, node: ast.Assert) -> None:
        def fail() -> None:
            raise mark_deliberate(AssertionError(*([self.evaluate(node.msg)] if node.msg else ())))

        if __debug__:
            self.branch(self.condition(node.test), lambda: None, fail)

    def _is_catchable(self, error: BaseException) -> bool:
        """An error from a run-time arm may never happen, and a refusal is none of the program's business."""
        is_from_here = is_from_region(error, self.stage.region)
        return is_from_here and is_from_program(error) and not isinstance(error, Refusal | CannotRoll | NeedsRunTime)

    def _with_cleanup(self, action: Callable[[], Any], cleanup: Callable[[BaseException | None], Any]) -> None:
        """`cleanup` gives True to swallow the error."""
        stage, frame, outer_frames = self.stage, self.frame, list(self.frames)

        def in_pad(error: BaseException) -> Any:
            inner = list(self.frames)
            self.frames[:] = outer_frames
            try:
                return cleanup(error)
            finally:
                self.frames[:] = inner

        frame.cleanups += 1
        try:
            with scope(stage, Scope(in_pad)):
                action()
        except BaseException as error:
            if not self._is_catchable(error):
                raise
            swallows = run_cleanup(stage, error, cleanup)
            if isinstance(swallows, Value):
                raise Refusal("whether this `with` swallows the error must be known at compile time") from None
            if not swallows:
                raise
        else:
            cleanup(None)
        finally:
            frame.cleanups -= 1

    def _Try(self, node: ast.Try) -> None:
        def finalize(error: BaseException | None) -> bool | Value:
            saved = [(flag, flag.get()) for flag in self.frame.exits()]
            for flag, _ in saved:
                self.stage.store(flag, False)
            self.block(node.finalbody)
            has_left = self.truth(self.first_true((flag.get() for flag, _ in saved), True))

            def resume() -> None:
                for flag, value in saved:
                    self.stage.store(flag, value)

            self.unless(self.frame.exits(), resume)
            return has_left

        if node.finalbody:
            self._with_cleanup(lambda: self._try_and_handle(node), finalize)
        else:
            self._try_and_handle(node)

    def _try_and_handle(self, node: ast.Try) -> None:
        ops = self.stage.region.block.ops
        start, entered = len(ops), Scope()
        try:
            with scope(self.stage, entered) if node.handlers else contextlib.nullcontext():
                self.block(node.body)
        except BaseException as error:
            if is_deliberate(error) or isinstance(error, NeverReturns) or self._is_catchable(error):
                self._check_run_time_errors(node, ops[start:], entered)
            if not self.handles(node, error):
                raise
        else:
            self._check_run_time_errors(node, ops[start:], entered)
            self.block(node.orelse)

    def handles(self, node: ast.Try, error: BaseException) -> bool:
        """Stages the `except` clause for the error, if there is one."""
        is_catchable = self._is_catchable(error) and error not in self.frame.of_consumer
        handler = self._handler(node, type(error)) if is_catchable else None
        if handler is not None:
            self._handle_error(handler, error)
        return handler is not None

    def _handler(self, node: ast.Try, kind: type[BaseException]) -> ast.ExceptHandler | None:
        return next(
            (each for each in node.handlers if each.type is None or issubclass(kind, self.evaluate(each.type))), None
        )

    def _handle_error(self, handler: ast.ExceptHandler, error: BaseException) -> None:
        if handler.name:
            self.assign_name(handler.name, self.stage.allocated(error))
        self.frame.handling.append(error)
        try:
            self.block(handler.body)
        finally:
            self.frame.handling.pop()

    def _check_run_time_errors(self, node: ast.Try, ops: list[Op], entered: Scope) -> None:
        """A callback's error can be caught, by staging again. No other can."""
        inside = [op for op in Block(ops=ops).walk() if op not in self.frame.of_consumer] if node.handlers else []
        callees = {each for op in inside if isinstance(op.operator, p.Call) for each in op.attrs["callee"].reachable()}
        for op in (*inside, *(op for callee in callees for op in callee.body.walk())):
            if op.operator is p.callback and not entered.catches:
                entered.catches = tuple(self.evaluate(x.type) if x.type else BaseException for x in node.handlers)
            kind = op.attrs["action"].error if op.operator is p.fail else IndexError if op.operator.may_fail else None
            kind = RuntimeError if isinstance(op.operator, p.Collective | p.JobFact) else kind
            if kind is not None and self._handler(node, kind):
                self.point_at(node)
                raise Refusal(
                    f"this `try` would have to catch the {kind.__name__} that {op.location} may raise at run time, and "
                    "compiled code cannot catch; test for the condition with `if` instead"
                )

    def _With(self, node: ast.With, position: int = 0) -> None:
        if position == len(node.items):
            self.block(node.body)
            return
        item = node.items[position]

        def body(entered: Any) -> None:
            if item.optional_vars is not None:
                self.assign(item.optional_vars, entered)
            self._With(node, position + 1)

        self.specialize([self.evaluate(item.context_expr)], lambda manager: self._with(manager, body))

    def _with(self, manager: Any, body: Callable[[Any], None]) -> None:
        stage = self.stage
        if is_lock(unhosted(manager)):
            raise Refusal(LOCK_REFUSAL)
        if isinstance(manager, HostValue):
            entered = enter_at_run_time(stage, manager)
            self._with_cleanup(lambda: body(entered), lambda error: leave_at_run_time(stage, manager, error))
        elif isinstance(manager, GeneratorManager):
            self.frame.cleanups += 1
            try:
                with_generator(self, manager, body)
            finally:
                self.frame.cleanups -= 1
        elif is_pure(leave := self.attribute(manager, "__exit__")) or is_library_manager(manager):
            # It changes how the library stages, and nothing in the program.
            with manager as entered:
                body(self.made(entered))
        else:
            entered = self.call(self.attribute(manager, "__enter__"))

            def cleanup(error: BaseException | None) -> bool | Value:
                swallows = self.call(
                    leave, (None, None, None) if error is None else (type(error), error, error.__traceback__)
                )
                if error is not None and isinstance(swallows, HostValue):
                    self.at_run_time(require_unswallowed, (swallows, type(error)), {})
                    return False
                return error is not None and self.truth(swallows)

            self._with_cleanup(lambda: body(entered), cleanup)


def _raise(error: BaseException) -> None:
    raise error
