"""A generator function's body is interpreted as far as its consumer would run it, and no further.

A consumer that takes all the items is staged at each `yield`, which may then lie in a run-time branch or loop. One
that asks for an item at a time suspends the body, which only works between statements that run at compile time.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from mscc.ir import Block, Value
from mscc.staging.errors import Refusal
from mscc.staging.objects.purity import is_pure
from mscc.staging.objects.source import has_yield
from mscc.staging.objects.stand_ins import GeneratorManager
from mscc.staging.state.frames import Frame, new_variable
from mscc.staging.state.stage import Stage
from mscc.staging.values.iterators import Consumer, Generated

if TYPE_CHECKING:
    from mscc.staging.interpreter.assignments import Assignments
    from mscc.staging.interpreter.call_stack import CallStack
    from mscc.staging.interpreter.calls import Calls
    from mscc.staging.interpreter.exceptions import Exceptions
    from mscc.staging.interpreter.expressions import Expressions
    from mscc.staging.interpreter.functions import Functions
    from mscc.staging.interpreter.iteration import Iteration
    from mscc.staging.interpreter.loop_statements import LoopStatements
    from mscc.staging.interpreter.paths import Paths
    from mscc.staging.interpreter.statements import Statements


class Generator(Generated):
    """A call of a generator function gives this. `fall_back` restarts staging without interpreting the function."""

    def __init__(self, parts: Generators, frame: Frame, fall_back: Callable[[], Any]) -> None:
        super().__init__(self._lazily_in_frame(), self._feed_items)
        self._parts, self._frame, self._fall_back = parts, frame, fall_back

    def send(self, *_: Any) -> None:
        self._fall_back()

    throw = close = send

    def run(self, at_yield: Callable[[Any], Any]) -> None:
        """Stage the whole body. It returns where `at_yield`, which runs in the caller's frames, gives True."""
        frame = self._frame
        depth = len(self._parts.stack.frames)

        def on_yield(item: Any) -> None:
            with self._parts.stack.back_in(depth):
                stops = at_yield(item)
            self._parts.stage.store(frame.returned, stops)

        frame.on_yield = on_yield
        self._parts.stack.in_frame(frame, self._parts.functions.run_body)

    def _feed_items(self, consume: Consumer) -> None:
        stage, of_consumer = self._parts.stage, self._frame.of_consumer

        def at_yield(item: Any) -> Any:
            ops = stage.region.block.ops
            start = len(ops)
            try:
                return consume(item)
            except BaseException as error:
                of_consumer.add(error)
                raise
            finally:
                of_consumer.update(Block(ops=ops[start:]).walk())

        self.run(at_yield)

    def _lazily_in_frame(self) -> Iterator[Any]:
        steps, end = self._steps(self._frame.source.body), object()
        while (item := self._parts.stack.in_frame(self._frame, lambda: next(steps, end))) is not end:
            yield item

    def _has_left(self, flags: Sequence[Any]) -> bool:
        if not all(isinstance(flag.get(), bool) for flag in flags):
            self._fall_back()
        return any(flag.get() for flag in flags)

    def _holds(self, test: ast.expr) -> bool:
        condition = self._parts.expressions.condition(test)
        if isinstance(condition, Value):
            self._fall_back()
        return bool(condition)

    def _items(self, node: ast.expr) -> Iterator[Any]:
        items = self._parts.iteration.known_items(self._parts.expressions.evaluate(node))
        return self._fall_back() if items is None else items

    def _steps(self, statements: Sequence[ast.stmt]) -> Iterator[Any]:
        for node in statements:
            if self._has_left(self._frame.exits()):
                return
            self._parts.stack.point_at(node)
            if not has_yield(node):
                self._parts.statements.block([node])
            elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Yield):
                yield node.value.value and self._parts.expressions.evaluate(node.value.value)
            elif isinstance(node, ast.Expr) and isinstance(node.value, ast.YieldFrom):
                yield from self._items(node.value.value)
            elif isinstance(node, ast.If):
                yield from self._steps(node.body if self._holds(node.test) else node.orelse)
            elif isinstance(node, ast.For | ast.While):
                yield from self._loop(node)
            elif isinstance(node, ast.Try) and not node.finalbody and not any(map(has_yield, node.handlers)):
                yield from self._try(node)
            else:
                self._fall_back()

    def _try(self, node: ast.Try) -> Iterator[Any]:
        steps, end = self._steps(node.body), object()
        while True:
            ops = self._parts.stage.region.block.ops
            start = len(ops)
            try:
                item = next(steps, end)
            except Exception as error:
                if not self._parts.exceptions.handles(node, error):
                    raise
                return
            finally:
                if any(op.effectful or op.operator.may_fail for op in Block(ops=ops[start:]).walk()):
                    self._fall_back()
            if item is end:
                break
            yield item
        yield from self._steps(node.orelse)

    def _loop(self, node: ast.For | ast.While) -> Iterator[Any]:
        items = self._items(node.iter) if isinstance(node, ast.For) else iter(lambda: self._holds(node.test), False)
        with self._parts.loops.loop_exits() as exits:
            for item in items:
                if isinstance(node, ast.For):
                    self._parts.assignments.assign(node.target, item)
                yield from self._steps(node.body)
                self._parts.stage.store(exits.continued, False)
                if self._has_left([self._frame.returned, exits.broke]):
                    return
        yield from self._steps(node.orelse)


class Generators:
    stage: Stage
    assignments: Assignments
    calls: Calls
    exceptions: Exceptions
    expressions: Expressions
    functions: Functions
    iteration: Iteration
    loops: LoopStatements
    paths: Paths
    stack: CallStack
    statements: Statements

    def start(self, frame: Frame, fall_back: Callable[[], Any]) -> Generator:
        return Generator(self, frame, fall_back)

    def enter_manager(self, manager: GeneratorManager, body: Callable[[Any], None]) -> None:
        """Stage a `with` statement whose manager is made from a generator: its body runs at the `yield`."""
        stage, generator = self.stage, self.calls.call(manager.function, manager.args, manager.kwargs)
        if not isinstance(generator, Generator):
            raise Refusal("this context manager cannot be compiled; write it as a class, or use it outside")
        has_yielded = new_variable(self.stage, "yielded", False)

        def at_yield(item: Any) -> bool:
            self.paths.branch(self.paths.truth(has_yielded.get()), lambda: _fail("generator didn't stop"), lambda: None)
            stage.store(has_yielded, True)
            body(item)
            return False

        generator.run(at_yield)
        if has_yielded.get() is False:
            _fail("generator didn't yield")


def is_library_manager(manager: Any) -> bool:
    """Return whether `contextmanager` made it of one of mscc's own generators."""
    return isinstance(manager, GeneratorManager.KIND) and is_pure(vars(manager).get("func"))


def _fail(message: str) -> None:
    raise RuntimeError(message)
