"""`for` and `while` run at compile time while that is possible and short, and otherwise become native loops."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

from mscc import primitives as p
from mscc.ir import Dim, Location, Op, Value
from mscc.ir.dtypes import bool_
from mscc.ir.scopes import Iteration as IterationScope
from mscc.staging.control_flow.loops import stage_loop
from mscc.staging.errors import BeyondLimit, CannotRoll, NeverReturns, Refusal, is_from_program
from mscc.staging.interpreter.generators import Generator
from mscc.staging.interpreter.introspection import user_method
from mscc.staging.interpreter.paths import flag_of
from mscc.staging.objects.slots import CellSlot
from mscc.staging.objects.stand_ins import HostValue
from mscc.staging.state.frames import LoopExits, new_variable
from mscc.staging.state.stage import Stage
from mscc.staging.values.iterators import Consumer, Generated, Indexed, IndexedIterator, as_indexed

if TYPE_CHECKING:
    from mscc.staging.interpreter.assignments import Assignments
    from mscc.staging.interpreter.call_stack import CallStack
    from mscc.staging.interpreter.calls import Calls
    from mscc.staging.interpreter.expressions import Expressions
    from mscc.staging.interpreter.fallback import Fallback
    from mscc.staging.interpreter.heap import Heap
    from mscc.staging.interpreter.iteration import Iteration
    from mscc.staging.interpreter.operators import Operators
    from mscc.staging.interpreter.paths import Paths
    from mscc.staging.interpreter.statements import Statements

# Up to this many iterations, unrolling is cheap, and lets neighbouring iterations fuse.
MAX_UNROLLED = 8
# The same, once rolling has turned out to hide something that later code needs.
MAX_UNROLLED_IF_NEEDED = 2000
# Beyond this many iterations of tensor work, a loop that cannot be rolled would take minutes to compile.
MAX_FORCED_UNROLL = 20_000
_END = object()
# Stages the iteration with this index.
_Body = Callable[[Value], Any]


class LoopStatements:
    stage: Stage
    assignments: Assignments
    calls: Calls
    expressions: Expressions
    fallback: Fallback
    heap: Heap
    iteration: Iteration
    operators: Operators
    paths: Paths
    stack: CallStack
    statements: Statements

    def execute_for(self, node: ast.For) -> None:
        def each(item: Any) -> None:
            self.assignments.assign(node.target, item)
            self.statements.block(node.body)

        self.for_each(self.expressions.evaluate(node.iter), each, node.orelse, is_fresh=isinstance(node.iter, ast.Call))

    def execute_while(self, node: ast.While) -> None:
        with self.loop_exits() as exits:
            self._while(node)
        if isinstance(node.test, ast.Constant) and node.test.value and exits.broke.get() is False:
            self.stage.store(self.stack.frame.returned, True)  # There was no other way out.
        self.paths.unless([self.stack.frame.returned, exits.broke], lambda: self.statements.block(node.orelse))

    def for_each(
        self, iterable: Any, action: Callable[[Any], Any], otherwise: Sequence[ast.stmt] = (), *, is_fresh: bool = True
    ) -> None:
        """Stage `action` on each item, rolled or not. A generator that is not fresh may be resumed after the loop."""
        self.paths.specialize([iterable], lambda items: self._for_each(items, action, otherwise, is_fresh))

    def feed_each(self, iterable: Any, consume: Consumer) -> None:
        def step(item: Any) -> None:
            self.stage.store(self.stack.frame.loops[-1].broke, consume(item))

        self.for_each(iterable, step)

    @contextmanager
    def loop_exits(self) -> Iterator[LoopExits]:
        frame = self.stack.frame
        frame.loops.append(LoopExits(*(new_variable(self.stage, name, False) for name in ("broke", "continued"))))
        try:
            yield frame.loops[-1]
        finally:
            frame.loops.pop()

    @property
    def _most_unrolled(self) -> int:
        return MAX_UNROLLED_IF_NEEDED if self.stage.hints.prefers_unrolling else MAX_UNROLLED

    def _stops(self) -> list[CellSlot]:
        return self.stack.frame.exits()[:2]

    def _iteration(self, body: Callable[[], Any]) -> None:
        body()
        self.stage.store(self.stack.frame.loops[-1].continued, False)

    def _from_iteration(self, number: int) -> AbstractContextManager[None]:
        """Open the scope of one unrolled iteration, or of a rolled loop that starts with it."""
        builder = self.stage.builder
        return builder.within(IterationScope, builder.location or Location.in_library(), number)

    def _roll(
        self,
        trip_count: Dim | None,
        proceed: Value,
        body: _Body,
        test: ast.expr | None = None,
        *,
        exactly: bool = False,
        is_optional: bool = False,
    ) -> Op:
        stage, location = self.stage, self.stage.builder.location

        def iteration(index: Value) -> Value:
            for flag in self._stops():
                stage.store(flag, False)
            self._iteration(lambda: body(index))
            stage.builder.location = location
            again = new_variable(stage, "proceed", False)
            self.paths.unless(
                self._stops(), lambda: stage.store(again, test is None or flag_of(self.expressions.condition(test)))
            )
            holds = self.paths.truth(again.get())
            return holds if isinstance(holds, Value) else p.scalar(holds, bool_)

        return stage_loop(stage, trip_count, proceed, iteration, keeps_numbers=exactly, is_optional=is_optional)

    def _try_rolling(
        self, trip_count: int | None, body: _Body, test: ast.expr | None = None, *, exactly: bool = False
    ) -> bool:
        """Roll a loop that could also be unrolled, unless its iterations differ in more than numbers."""
        stage = self.stage
        was_speculating, stage.rolling.is_speculating, made = (
            stage.rolling.is_speculating,
            True,
            stage.rolling.tensors_made,
        )
        copied, rolled = dict(stage.aliasing.copied), set(stage.rolling.loops)

        def checked(index: Value) -> None:
            body(index)
            if stage.rolling.tensors_made == made:
                raise CannotRoll  # It is plain Python, whose results are best kept as constants.

        try:
            loop = self._roll(trip_count, p.scalar(True, bool_), checked, test, exactly=exactly, is_optional=True)
            stage.rolling.loops.add(loop)
        except BaseException as error:
            if not (is_from_program(error) or isinstance(error, NeverReturns)):
                raise
            stage.aliasing.copied, stage.rolling.loops = copied, rolled
            return False  # If the error is real, unrolling meets it again.
        finally:
            stage.rolling.is_speculating = was_speculating
        return True

    def _check_unroll_limit(self, trip_count: int, made_before: int) -> None:
        if trip_count > MAX_FORCED_UNROLL and self.stage.rolling.tensors_made - made_before > MAX_FORCED_UNROLL:
            raise BeyondLimit(
                f"this loop cannot be rolled, and has run more than {MAX_FORCED_UNROLL} iterations at compile time; "
                "keep shapes the same in every iteration, and index tensors instead of Python objects"
            )

    def _for_each(
        self, iterable: Any, action: Callable[[Any], Any], otherwise: Sequence[ast.stmt], is_fresh: bool
    ) -> None:
        self.heap.guard_contents(iterable)
        with self.loop_exits() as exits:
            self._walk(iterable, action, is_fresh)
        if otherwise:
            self.paths.unless([self.stack.frame.returned, exits.broke], lambda: self.statements.block(otherwise))

    def _walk(self, iterable: Any, action: Callable[[Any], Any], is_fresh: bool) -> None:
        stage, iterable = self.stage, self.iteration.iterable_of(iterable)
        if (method := user_method(iterable, "__iter__")) and not user_method(iterable, "__next__"):
            iterable, is_fresh = self.calls.call(method, (iterable,)), True
        if isinstance(iterable, IndexedIterator | Generated):
            self.heap.require_own(iterable)
        if is_fresh and isinstance(iterable, Generator) and iterable.feed(lambda item: self._fed(action, item)):
            return
        if (
            isinstance(iterable := self.iteration.iterable_of(iterable), HostValue)
            and not stage.hints.prefers_unrolling
        ):
            self._stream(iterable, action)
            return
        indexed = as_indexed(stage, iterable)
        is_rolled = indexed is not None and self._roll_over(indexed, action, 0)
        is_rolled = is_rolled or self._unroll(self._while_needed(self.iteration.iterate(iterable)), indexed, action)
        if is_rolled and isinstance(iterable, IndexedIterator):
            iterable.forget_position()

    def _while_needed(self, items: Iterator[Any]) -> Iterator[Any]:
        """Yield the items, refusing effects: unrolling takes the next one even after a run-time `break`."""
        stage = self.stage
        while True:
            ops, stores = len(stage.region.block.ops), len(stage.stores.outside)
            item = next(items, _END)
            has_effects = len(stage.stores.outside) > stores or any(map(p.calls_back, stage.region.block.ops[ops:]))
            if has_effects and any(flag.get() is not False for flag in self._stops()):
                raise Refusal(
                    "taking an item from this iterator has effects, and a run-time condition may have left the loop "
                    "by then; loop over the generator's call directly, or make it a list first"
                )
            if item is _END:
                return
            yield item

    def _fed(self, action: Callable[[Any], Any], item: Any) -> Any:
        """Stage one iteration at a generator's `yield`, and return whether the loop has been left."""
        for flag in self._stops():
            self.stage.store(flag, False)
        self._iteration(lambda: action(item))
        return self.paths.first_true((flag.get() for flag in self._stops()), True)

    def _stream(self, iterable: HostValue, action: Callable[[Any], Any]) -> None:
        """Stage a run-time loop, in each iteration of which a callback takes one item."""
        stage, broke = self.stage, self.stack.frame.loops[-1].broke
        stage.rolling.has_streamed = True
        iterator = self.fallback.at_run_time(iter, (iterable,), {}, "only Python can iterate over this", iterates=True)
        is_exhausted = new_variable(self.stage, "exhausted", False)

        def finish() -> None:
            stage.store(is_exhausted, True)
            stage.store(broke, True)

        def body(index: Value) -> None:
            item = self.fallback.at_run_time(next, (iterator, _END), {}, iterates=True)
            self.paths.branch(self.paths.truth(self.operators.is_same(item, _END)), finish, lambda: action(item))

        with self._from_iteration(0):
            self._roll(None, p.scalar(True, bool_), body)
        self.paths.branch(self.paths.truth(is_exhausted.get()), lambda: stage.store(broke, False), lambda: None)

    def _unroll(self, items: Iterator[Any], indexed: Indexed | None, action: Callable[[Any], Any]) -> bool:
        """Unroll, or return True if the rest rolled once the first iteration had given each variable its type."""
        made, rolled = self.stage.rolling.tensors_made, list[bool]()
        for trip_count, item in enumerate(items):
            self._check_unroll_limit(trip_count, made)
            with self._from_iteration(trip_count):
                self.paths.unless(self._stops(), lambda: self._iteration(lambda: action(item)))  # noqa: B023
            if trip_count == 0 and indexed is not None:
                self.paths.unless(self._stops(), lambda: rolled.append(self._roll_over(indexed, action, 1)))
            if any(rolled) or any(flag.get() is True for flag in self._stops()):
                break
        return any(rolled)

    def _roll_over(self, sequence: Indexed, action: Callable[[Any], Any], start: int) -> bool:
        def body(index: Value) -> None:
            action(sequence.item(p.as_dim(index) + start))
            if sequence.is_stale():
                raise Refusal("this run-time loop changes the list that it walks; walk a copy, or fill a tensor")

        length = sequence.length
        if sequence.is_stale():
            return False
        with self._from_iteration(start):
            if length is None or isinstance(length, int):
                is_long = length is None or length > self._most_unrolled
                return is_long and self._try_rolling(length and length - start, body, exactly=start == 0)
            self._roll(length, p.scalar(True, bool_), body)
        return True

    def _while(self, node: ast.While) -> None:
        def body(index: Value | None = None) -> None:
            self.statements.block(node.body)

        def roll_rest(holds: bool | Value) -> None:
            if holds is not False:
                with self._from_iteration(trip_count):
                    self._roll(None, p.scalar(True, bool_) if holds is True else holds, body, node.test)

        made, trip_count = self.stage.rolling.tensors_made, 0
        while True:
            self.stack.point_at(node)
            if any(flag.get() is not False for flag in self._stops()):
                self.paths.unless(self._stops(), lambda: roll_rest(self.expressions.condition(node.test)))
                return
            holds = self.expressions.condition(node.test)
            if holds is not True:
                roll_rest(holds)
                return
            with self._from_iteration(trip_count):
                if trip_count == self._most_unrolled and self._try_rolling(None, body, node.test):
                    return
                self._check_unroll_limit(trip_count := trip_count + 1, made)
                self._iteration(body)
