"""`raise`, `try` and `with` are staged here. An error under a run-time condition is staged by the branch it leaves."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from mscc import primitives as p
from mscc.ir import Block, Op, Value
from mscc.staging.control_flow.cleanup import enter_at_run_time, leave_at_run_time, run_cleanup, scope
from mscc.staging.errors import CannotRoll, NeverReturns, Refusal, is_deliberate, is_from_program, mark_deliberate
from mscc.staging.interpreter.fallback import LOCK_REFUSAL
from mscc.staging.interpreter.generators import is_library_manager
from mscc.staging.objects.purity import is_lock, is_pure
from mscc.staging.objects.stand_ins import GeneratorManager, HostValue, unhosted
from mscc.staging.state.effect_log import require_unswallowed
from mscc.staging.state.regions import Scope, is_from_region
from mscc.staging.state.stage import Stage
from mscc.tensors.trace import NeedsRunTime

if TYPE_CHECKING:
    from mscc.staging.interpreter.assignments import Assignments
    from mscc.staging.interpreter.attributes import Attributes
    from mscc.staging.interpreter.call_stack import CallStack
    from mscc.staging.interpreter.calls import Calls
    from mscc.staging.interpreter.expressions import Expressions
    from mscc.staging.interpreter.fallback import Fallback
    from mscc.staging.interpreter.generators import Generators
    from mscc.staging.interpreter.heap import Heap
    from mscc.staging.interpreter.paths import Paths
    from mscc.staging.interpreter.statements import Statements


class Exceptions:
    stage: Stage
    assignments: Assignments
    attributes: Attributes
    calls: Calls
    expressions: Expressions
    fallback: Fallback
    generators: Generators
    heap: Heap
    paths: Paths
    stack: CallStack
    statements: Statements

    def execute_raise(self, node: ast.Raise) -> None:
        def raise_it(error: Any) -> None:
            error = self.calls.call(error) if isinstance(error, type) else error
            if isinstance(error, HostValue):
                self.fallback.at_run_time(_raise, (error,), {})
                raise NeverReturns
            if not isinstance(error, BaseException):
                raise TypeError("exceptions must derive from BaseException")
            if node.cause is not None:
                error.__cause__ = self.expressions.evaluate(node.cause)
            raise mark_deliberate(error)

        if node.exc is not None:
            self.paths.specialize([self.expressions.evaluate(node.exc)], raise_it)
        raise (
            self.stack.frame.handling[-1]
            if self.stack.frame.handling
            else RuntimeError("No active exception to reraise")
        )

    def execute_try(self, node: ast.Try) -> None:
        def finalize(error: BaseException | None) -> bool | Value:
            saved = [(flag, flag.get()) for flag in self.stack.frame.exits()]
            for flag, _ in saved:
                self.stage.store(flag, False)
            self.statements.block(node.finalbody)
            has_left = self.paths.truth(self.paths.first_true((flag.get() for flag, _ in saved), True))

            def resume() -> None:
                for flag, value in saved:
                    self.stage.store(flag, value)

            self.paths.unless(self.stack.frame.exits(), resume)
            return has_left

        if node.finalbody:
            self._with_cleanup(lambda: self._try_and_handle(node), finalize)
        else:
            self._try_and_handle(node)

    def execute_with(self, node: ast.With, position: int = 0) -> None:
        if position == len(node.items):
            self.statements.block(node.body)
            return
        item = node.items[position]

        def body(entered: Any) -> None:
            if item.optional_vars is not None:
                self.assignments.assign(item.optional_vars, entered)
            self.execute_with(node, position + 1)

        self.paths.specialize([self.expressions.evaluate(item.context_expr)], lambda manager: self._with(manager, body))

    def handles(self, node: ast.Try, error: BaseException) -> bool:
        """Stage the `except` clause for the error, if there is one."""
        is_catchable = self._is_catchable(error) and error not in self.stack.frame.of_consumer
        handler = self._handler(node, type(error)) if is_catchable else None
        if handler is not None:
            self._handle_error(handler, error)
        return handler is not None

    def _is_catchable(self, error: BaseException) -> bool:
        """Return whether `except` may see it.

        An error from a run-time arm may never happen, and a refusal is mscc's.
        """
        is_from_here = is_from_region(error, self.stage.region)
        return is_from_here and is_from_program(error) and not isinstance(error, Refusal | CannotRoll | NeedsRunTime)

    def _with_cleanup(self, action: Callable[[], Any], cleanup: Callable[[BaseException | None], Any]) -> None:
        """Stage `action` and then `cleanup`, which returns True to swallow the error."""
        stage, frame, outer_frames = self.stage, self.stack.frame, list(self.stack.frames)

        def in_pad(error: BaseException) -> Any:
            inner = list(self.stack.frames)
            self.stack.frames[:] = outer_frames
            try:
                return cleanup(error)
            finally:
                self.stack.frames[:] = inner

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

    def _try_and_handle(self, node: ast.Try) -> None:
        ops = self.stage.region.block.ops
        start, entered = len(ops), Scope()
        try:
            with scope(self.stage, entered) if node.handlers else contextlib.nullcontext():
                self.statements.block(node.body)
        except BaseException as error:
            if is_deliberate(error) or isinstance(error, NeverReturns) or self._is_catchable(error):
                self._check_run_time_errors(node, ops[start:], entered)
            if not self.handles(node, error):
                raise
        else:
            self._check_run_time_errors(node, ops[start:], entered)
            self.statements.block(node.orelse)

    def _handler(self, node: ast.Try, kind: type[BaseException]) -> ast.ExceptHandler | None:
        return next(
            (
                each
                for each in node.handlers
                if each.type is None or issubclass(kind, self.expressions.evaluate(each.type))
            ),
            None,
        )

    def _handle_error(self, handler: ast.ExceptHandler, error: BaseException) -> None:
        if handler.name:
            self.assignments.assign_name(handler.name, self.stage.allocated(error))
        self.stack.frame.handling.append(error)
        try:
            self.statements.block(handler.body)
        finally:
            self.stack.frame.handling.pop()

    def _check_run_time_errors(self, node: ast.Try, ops: list[Op], entered: Scope) -> None:
        """Refuse to catch a run-time error. Only a callback's can be caught, by staging again."""
        inside = [op for op in Block(ops=ops).walk() if op not in self.stack.frame.of_consumer] if node.handlers else []
        callees = {each for op in inside if isinstance(op.operator, p.Call) for each in op.attrs["callee"].reachable()}
        for op in (*inside, *(op for callee in callees for op in callee.body.walk())):
            if op.operator is p.callback and not entered.catches:
                entered.catches = tuple(
                    self.expressions.evaluate(x.type) if x.type else BaseException for x in node.handlers
                )
            kind = op.attrs["action"].error if op.operator is p.fail else IndexError if op.operator.may_fail else None
            kind = RuntimeError if isinstance(op.operator, p.Collective | p.JobFact) else kind
            if kind is not None and self._handler(node, kind):
                self.stack.point_at(node)
                raise Refusal(
                    f"this `try` would have to catch the {kind.__name__} that {op.location} may raise at run time, and "
                    "compiled code cannot catch; test for the condition with `if` instead"
                )

    def _with(self, manager: Any, body: Callable[[Any], None]) -> None:
        stage = self.stage
        if is_lock(unhosted(manager)):
            raise Refusal(LOCK_REFUSAL)
        if isinstance(manager, HostValue):
            entered = enter_at_run_time(stage, manager)
            self._with_cleanup(lambda: body(entered), lambda error: leave_at_run_time(stage, manager, error))
        elif isinstance(manager, GeneratorManager):
            self.stack.frame.cleanups += 1
            try:
                self.generators.enter_manager(manager, body)
            finally:
                self.stack.frame.cleanups -= 1
        elif is_pure(leave := self.attributes.get(manager, "__exit__")) or is_library_manager(manager):
            # It changes how the library stages, and nothing in the program.
            with manager as entered:
                body(self.heap.track_result(entered))
        else:
            entered = self.calls.call(self.attributes.get(manager, "__enter__"))

            def cleanup(error: BaseException | None) -> bool | Value:
                swallows = self.calls.call(
                    leave, (None, None, None) if error is None else (type(error), error, error.__traceback__)
                )
                if error is not None and isinstance(swallows, HostValue):
                    self.fallback.at_run_time(require_unswallowed, (swallows, type(error)), {})
                    return False
                return error is not None and self.paths.truth(swallows)

            self._with_cleanup(lambda: body(entered), cleanup)


def _raise(error: BaseException) -> None:
    raise error
