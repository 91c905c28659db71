"""Executes statements, with a method for each kind of syntax node."""

from __future__ import annotations

import ast
import importlib
from collections.abc import Callable, Sequence
from typing import Any

from mscc import primitives as p
from mscc.frontend.staging.effects import is_from_program, mark_deliberate, places_of
from mscc.frontend.staging.expressions import BINARY_OPERATORS
from mscc.frontend.staging.matching import Matching
from mscc.frontend.staging.objects import UNBOUND, Refusal
from mscc.frontend.staging.stage import CannotRoll, Stage
from mscc.frontend.trace import NeedsRunTime, eagerly
from mscc.ir import Block, Op, Value

_RETURN_NONE = ast.Return(None)
_REGION = "_mscc_region"


class Interpreter(Matching):
    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        stage.interpret = self.call_from_library

    def run_body(self) -> Any:
        frame = self.frame
        self.block(frame.source.body)
        self.unless([frame.returned], lambda: self._Return(_RETURN_NONE))
        return frame.result.get()

    def block(self, statements: Sequence[ast.stmt]) -> None:
        frame = self.frame
        for position, statement in enumerate(statements):
            if any(flag.get() is not False for flag in frame.exits()):
                self.unless(frame.exits(), lambda: self.block(statements[position:]))  # noqa: B023
                return
            self.point_at(statement)
            try:
                self._execute(statement)
            except BaseException as error:
                if not is_from_program(error):
                    raise
                places, here = places_of(error), self.stage.builder.location
                vars(error).setdefault(_REGION, self.stage.region.first_serial)
                if here is not None and vars(error).get("_mscc_frame") != id(frame):
                    vars(error)["_mscc_frame"] = id(frame)
                    places.append(here)
                raise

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
            self.set_attribute(holder, target.attr, updated(self.attribute(holder, target.attr)))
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
        self.stage.guards.traced_function(maker)
        self.assign_name(node.name, self.stage.born(maker()))

    def _Import(self, node: ast.Import) -> None:
        for alias in node.names:
            with eagerly():  # What a module makes at its first import is no part of this function.
                module, top = importlib.import_module(alias.name), alias.name.partition(".")[0]
            self.assign_name(alias.asname or top, module if alias.asname else importlib.import_module(top))

    def _ImportFrom(self, node: ast.ImportFrom) -> None:
        names = [each.name for each in node.names]
        with eagerly():
            module = __import__(node.module or "", self.frame.function.__globals__, None, names, node.level)
        for alias in node.names:
            self.assign_name(alias.asname or alias.name, self.attribute(module, alias.name))

    # Exceptions. One that is raised under a run-time condition is staged by the branch that it leaves.

    def _Raise(self, node: ast.Raise) -> None:
        def raise_it(error: Any) -> None:
            error = self.call(error) if isinstance(error, type) else error
            if not isinstance(error, BaseException):
                raise TypeError("exceptions must derive from BaseException")
            if node.cause is not None:
                error.__cause__ = self.evaluate(node.cause)
            raise mark_deliberate(error)

        if node.exc is not None:
            self.decide([self.evaluate(node.exc)], raise_it)
        raise self.frame.handling[-1] if self.frame.handling else RuntimeError("No active exception to reraise")

    def _Assert(self, node: ast.Assert) -> None:
        def fail() -> None:
            raise mark_deliberate(AssertionError(*([self.evaluate(node.msg)] if node.msg else ())))

        if __debug__:
            self.branch(self.condition(node.test), lambda: None, fail)

    def _is_catchable(self, error: BaseException) -> bool:
        """An error from a run-time arm may never happen, and a refusal is none of the program's business."""
        is_from_here = vars(error).get(_REGION, self.stage.region.first_serial) == self.stage.region.first_serial
        return is_from_here and is_from_program(error) and not isinstance(error, Refusal | CannotRoll | NeedsRunTime)

    def _with_cleanup(self, action: Callable[[], Any], cleanup: Callable[[BaseException | None], Any]) -> None:
        """`cleanup` gives True to swallow the error."""
        frame = self.frame
        frame.cleanups += 1
        try:
            action()
        except BaseException as error:
            if not self._is_catchable(error) or cleanup(error) is not True:
                raise
        else:
            cleanup(None)
        finally:
            frame.cleanups -= 1

    def _Try(self, node: ast.Try) -> None:
        def finalize(error: BaseException | None) -> bool:
            saved = [(flag, flag.get()) for flag in self.frame.exits()]
            for flag, _ in saved:
                self.stage.store(flag, False)
            self.block(node.finalbody)
            has_left = any(flag.get() is True for flag, _ in saved)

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
        start = len(ops)
        try:
            self.block(node.body)
        except BaseException as error:
            handler = self._handler(node, type(error)) if self._is_catchable(error) else None
            if handler is None:
                raise
            self._refuse_run_time_errors(node, ops[start:])
            self._handle_error(handler, error)
        else:
            self._refuse_run_time_errors(node, ops[start:])
            self.block(node.orelse)

    def _handler(self, node: ast.Try, kind: type[BaseException]) -> ast.ExceptHandler | None:
        return next(
            (each for each in node.handlers if each.type is None or issubclass(kind, self.evaluate(each.type))), None
        )

    def _handle_error(self, handler: ast.ExceptHandler, error: BaseException) -> None:
        if handler.name:
            self.assign_name(handler.name, self.stage.born(error))
        self.frame.handling.append(error)
        try:
            self.block(handler.body)
        finally:
            self.frame.handling.pop()

    def _refuse_run_time_errors(self, node: ast.Try, ops: list[Op]) -> None:
        for op in Block(ops=ops).walk():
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
        manager = self.evaluate(item.context_expr)
        leave, entered = self.attribute(manager, "__exit__"), self.call(self.attribute(manager, "__enter__"))
        if item.optional_vars is not None:
            self.assign(item.optional_vars, entered)

        def cleanup(error: BaseException | None) -> bool | Value:
            swallows = self.call(
                leave, (None, None, None) if error is None else (type(error), error, error.__traceback__)
            )
            return error is not None and self.truth(swallows)

        self._with_cleanup(lambda: self._With(node, position + 1), cleanup)
