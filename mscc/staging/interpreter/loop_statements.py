"""`for` and `while`: run at compile time while that is possible and short, and otherwise become native loops."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, Op, Value
from mscc.ir.dtypes import bool_
from mscc.staging.control_flow.loops import stage_loop
from mscc.staging.errors import BeyondLimit, CannotRoll, NeverReturns, Refusal, is_from_program
from mscc.staging.interpreter.expressions import Expressions
from mscc.staging.interpreter.generators import Generator
from mscc.staging.interpreter.native_calls import flag_of, user_method
from mscc.staging.objects.slots import CellSlot
from mscc.staging.objects.stand_ins import HostValue
from mscc.staging.state.frames import LoopExits, new_variable
from mscc.staging.values.iterators import Consumer, Generated, Indexed, IndexedIterator, as_indexed

# Up to this many trips, unrolling is cheap, and lets neighbouring trips fuse.
MAX_UNROLLED = 8
# The same, once rolling has turned out to hide something that later code needs.
MAX_UNROLLED_IF_NEEDED = 2000
# Beyond this many trips of tensor work, a loop that cannot be rolled would take minutes to compile.
MAX_FORCED_UNROLL = 20_000
_END = object()
# Stages the trip with this index.
_Body = Callable[[Value], Any]


class Looping(Expressions):
    def block(self, statements: Sequence[ast.stmt]) -> None:
        raise NotImplementedError

    def unless(self, exits: Sequence[CellSlot], action: Callable[[], Any]) -> None:
        """Stages `action` for the paths on which none of the flags is set."""
        pending = [flag for flag in exits if flag.get() is not False]
        if not pending:
            action()
        elif not any(flag.get() is True for flag in pending):

            def go_on() -> None:
                self.stage.store(pending[0], False)
                self.unless(pending[1:], action)

            self.branch(self.truth(pending[0].get()), lambda: self.stage.store(pending[0], True), go_on)

    @contextmanager
    def loop_exits(self) -> Iterator[LoopExits]:
        frame = self.frame
        frame.loops.append(LoopExits(*(new_variable(self.stage, name, False) for name in ("broke", "continued"))))
        try:
            yield frame.loops[-1]
        finally:
            frame.loops.pop()

    @property
    def _most_unrolled(self) -> int:
        return MAX_UNROLLED_IF_NEEDED if self.stage.hints.prefers_unrolling else MAX_UNROLLED

    def _stops(self) -> list[CellSlot]:
        return self.frame.exits()[:2]

    def _iteration(self, body: Callable[[], Any]) -> None:
        body()
        self.stage.store(self.frame.loops[-1].continued, False)

    def _roll(
        self,
        trip_count: Dim | None,
        proceed: Value,
        body: _Body,
        test: ast.expr | None = None,
        *,
        exactly: bool = False,
    ) -> Op:
        stage, location = self.stage, self.stage.builder.location

        def iteration(index: Value) -> Value:
            for flag in self._stops():
                stage.store(flag, False)
            self._iteration(lambda: body(index))
            stage.builder.location = location
            again = new_variable(stage, "proceed", False)
            self.unless(self._stops(), lambda: stage.store(again, test is None or flag_of(self.condition(test))))
            holds = self.truth(again.get())
            return holds if isinstance(holds, Value) else p.scalar(holds, bool_)

        return stage_loop(stage, trip_count, proceed, iteration, keeps_numbers=exactly)

    def _try_rolling(
        self, trip_count: int | None, body: _Body, test: ast.expr | None = None, *, exactly: bool = False
    ) -> bool:
        """Rolls a loop that could also be unrolled, unless its trips differ in more than numbers."""
        stage = self.stage
        was_speculating, stage.is_speculating, made = stage.is_speculating, True, stage.tensors_made
        copied, rolled = dict(stage.copied), set(stage.rolled_loops)

        def checked(index: Value) -> None:
            body(index)
            if stage.tensors_made == made:
                raise CannotRoll  # It is plain Python, whose results are best kept as constants.

        try:
            stage.rolled_loops.add(self._roll(trip_count, p.scalar(True, bool_), checked, test, exactly=exactly))
        except BaseException as error:
            if not (is_from_program(error) or isinstance(error, NeverReturns)):
                raise
            stage.copied, stage.rolled_loops = copied, rolled
            return False  # If the error is real, unrolling meets it again.
        finally:
            stage.is_speculating = was_speculating
        return True

    def _check_unroll_limit(self, trip_count: int, made_before: int) -> None:
        if trip_count > MAX_FORCED_UNROLL and self.stage.tensors_made - made_before > MAX_FORCED_UNROLL:
            raise BeyondLimit(
                f"this loop cannot be rolled, and has made more than {MAX_FORCED_UNROLL} trips at compile time; "
                "keep shapes the same from trip to trip, and index tensors instead of Python objects"
            )

    def for_each(
        self, iterable: Any, action: Callable[[Any], Any], otherwise: Sequence[ast.stmt] = (), *, is_fresh: bool = True
    ) -> None:
        """A generator that is not fresh may be resumed after the loop."""
        self.specialize([iterable], lambda items: self._for_each(items, action, otherwise, is_fresh))

    def feed_each(self, iterable: Any, consume: Consumer) -> None:
        def step(item: Any) -> None:
            self.stage.store(self.frame.loops[-1].broke, consume(item))

        self.for_each(iterable, step)

    def _for_each(
        self, iterable: Any, action: Callable[[Any], Any], otherwise: Sequence[ast.stmt], is_fresh: bool
    ) -> None:
        self.guard_contents(iterable)
        with self.loop_exits() as exits:
            self._walk(iterable, action, is_fresh)
        if otherwise:
            self.unless([self.frame.returned, exits.broke], lambda: self.block(otherwise))

    def _walk(self, iterable: Any, action: Callable[[Any], Any], is_fresh: bool) -> None:
        stage, iterable = self.stage, self.iterable_of(iterable)
        if (method := user_method(iterable, "__iter__")) and not user_method(iterable, "__next__"):
            iterable, is_fresh = self.call(method, (iterable,)), True
        if isinstance(iterable, IndexedIterator | Generated):
            self.require_own(iterable)
        if is_fresh and isinstance(iterable, Generator) and iterable.feed(lambda item: self._fed(action, item)):
            return
        if isinstance(iterable := self.iterable_of(iterable), HostValue) and not stage.hints.prefers_unrolling:
            self._stream(iterable, action)
            return
        indexed = as_indexed(stage, iterable)
        is_rolled = indexed is not None and self._roll_over(indexed, action, 0)
        is_rolled = is_rolled or self._unroll(self._while_needed(self.iterate(iterable)), indexed, action)
        if is_rolled and isinstance(iterable, IndexedIterator):
            iterable.forget_position()

    def _while_needed(self, items: Iterator[Any]) -> Iterator[Any]:
        """Unrolling takes the next item even after a `break` that only the running program can tell of."""
        stage = self.stage
        while True:
            ops, stores = len(stage.region.block.ops), len(stage.outside_stores)
            item = next(items, _END)
            has_effects = len(stage.outside_stores) > stores or any(map(p.calls_back, stage.region.block.ops[ops:]))
            if has_effects and any(flag.get() is not False for flag in self._stops()):
                raise Refusal(
                    "taking an item from this iterator has effects, and a run-time condition may have left the loop "
                    "by then; loop over the generator's call directly, or make it a list first"
                )
            if item is _END:
                return
            yield item

    def _fed(self, action: Callable[[Any], Any], item: Any) -> Any:
        """One trip, at a generator's `yield`. It says whether the loop has been left."""
        for flag in self._stops():
            self.stage.store(flag, False)
        self._iteration(lambda: action(item))
        return self.first_true((flag.get() for flag in self._stops()), True)

    def _stream(self, iterable: HostValue, action: Callable[[Any], Any]) -> None:
        """A run-time loop, in each trip of which a callback takes one item."""
        stage, broke = self.stage, self.frame.loops[-1].broke
        stage.has_streamed = True
        iterator = self.at_run_time(iter, (iterable,), {}, "only Python can iterate over this", iterates=True)
        is_exhausted = self.new_flag("exhausted")

        def finish() -> None:
            stage.store(is_exhausted, True)
            stage.store(broke, True)

        def body(index: Value) -> None:
            item = self.at_run_time(next, (iterator, _END), {}, iterates=True)
            self.branch(self.truth(self.is_same(item, _END)), finish, lambda: action(item))

        self._roll(None, p.scalar(True, bool_), body)
        self.branch(self.truth(is_exhausted.get()), lambda: stage.store(broke, False), lambda: None)

    def new_flag(self, name: str) -> CellSlot:
        return new_variable(self.stage, name, False)

    def known_items(self, iterable: Any) -> Iterator[Any] | None:
        """None unless their number is known at compile time."""
        indexed = as_indexed(self.stage, iterable)
        if indexed is not None and not isinstance(indexed.length, int | None):
            return None
        items = self.iterator_of(iterable)
        return None if isinstance(items, HostValue) else items

    def _unroll(self, items: Iterator[Any], indexed: Indexed | None, action: Callable[[Any], Any]) -> bool:
        """True if it rolled after all, as it often can once the first trip has given each variable its type."""
        made, rolled = self.stage.tensors_made, list[bool]()
        for trip_count, item in enumerate(items):
            self._check_unroll_limit(trip_count, made)
            self.unless(self._stops(), lambda: self._iteration(lambda: action(item)))  # noqa: B023
            if trip_count == 0 and indexed is not None:
                self.unless(self._stops(), lambda: rolled.append(self._roll_over(indexed, action, 1)))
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
        if length is None or isinstance(length, int):
            is_long = length is None or length > self._most_unrolled
            return is_long and self._try_rolling(length and length - start, body, exactly=start == 0)
        self._roll(length, p.scalar(True, bool_), body)
        return True

    def _For(self, node: ast.For) -> None:
        def each(item: Any) -> None:
            self.assign(node.target, item)
            self.block(node.body)

        self.for_each(self.evaluate(node.iter), each, node.orelse, is_fresh=isinstance(node.iter, ast.Call))

    def _While(self, node: ast.While) -> None:
        with self.loop_exits() as exits:
            self._while(node)
        if isinstance(node.test, ast.Constant) and node.test.value and exits.broke.get() is False:
            self.stage.store(self.frame.returned, True)  # There was no other way out.
        self.unless([self.frame.returned, exits.broke], lambda: self.block(node.orelse))

    def _while(self, node: ast.While) -> None:
        def body(index: Value | None = None) -> None:
            self.block(node.body)

        def roll_rest(holds: bool | Value) -> None:
            if holds is not False:
                self._roll(None, p.scalar(True, bool_) if holds is True else holds, body, node.test)

        made, trip_count = self.stage.tensors_made, 0
        while True:
            self.point_at(node)
            if any(flag.get() is not False for flag in self._stops()):
                self.unless(self._stops(), lambda: roll_rest(self.condition(node.test)))
                return
            holds = self.condition(node.test)
            if holds is not True:
                roll_rest(holds)
                return
            if trip_count == self._most_unrolled and self._try_rolling(None, body, node.test):
                return
            self._check_unroll_limit(trip_count := trip_count + 1, made)
            self._iteration(body)

    def _Break(self, node: ast.Break) -> None:
        self.stage.store(self.frame.loops[-1].broke, True)

    def _Continue(self, node: ast.Continue) -> None:
        self.stage.store(self.frame.loops[-1].continued, True)
