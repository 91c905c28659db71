"""This module stages a loop: run the body, widen what it changed into carries, and run it again until nothing new
changes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import Dim, Op, Shape, Value
from mscc.ir.dtypes import bool_
from mscc.staging.callbacks.messages import raise_at_run_time
from mscc.staging.control_flow.loop_sizes import RowShapes, hides_known_sizes
from mscc.staging.control_flow.overflow_analysis import outgrows_limits_in_loop
from mscc.staging.errors import UNLIKE_ITEMS, CannotRoll, NeverReturns, Refusal, is_deliberate
from mscc.staging.objects.nesting import contained
from mscc.staging.objects.patterns import Dynamic, Either, Fixed, Pattern, merge, number_type, unify
from mscc.staging.objects.slots import ContentsSlot, Slot
from mscc.staging.objects.stand_ins import IRRELEVANT, Choice, HostValue, Rows, Unusable
from mscc.staging.state.regions import Region
from mscc.staging.state.stage import Stage
from mscc.staging.values.alias_pairs import AliasPairs, Pair
from mscc.staging.values.describer import Describer
from mscc.staging.values.lists import appended_to, row_pattern, stack_rows
from mscc.staging.values.packing import pack, placeholders, unpack
from mscc.staging.values.view_links import linking_views
from mscc.tensors.indexing import true_indices
from mscc.tensors.trace import NeedsRunTime

# Each round widens a pattern, and patterns can widen only a few times.
_MAX_ROUNDS = 24
# A longer loop is not unrolled for the sizes in its inner loops, since the program would grow quadratically.
_MAX_UNROLLED_AROUND_LOOPS = 32


def stage_loop(
    stage: Stage,
    trip_count: Dim | None,
    proceed: Value,
    body: Callable[[Value], Value],
    *,
    keeps_numbers: bool,
    is_optional: bool,
) -> Op:
    """Stage a loop. `body(index)` stages one iteration, and returns the condition for another.

    With `keeps_numbers`, it gives up on a loop whose first iteration turns a number into something else. A loop
    that `is_optional` could be unrolled instead.
    """
    loop = _Loop(stage, trip_count, proceed, keeps_numbers, is_optional)
    for attempt in range(_MAX_ROUNDS):
        try:
            if loop.try_body(body):
                return loop.emit()
        except (NameError, TypeError, AttributeError) as error:
            if attempt or trip_count is None or isinstance(error, NeedsRunTime):
                raise
            # As in `total = x if i == 0 else total + x`, later iterations may need what only the first one assigns.
            loop.try_body(lambda _: body(p.dim_value(0)))
    raise Refusal(
        "the variables of this loop change their type in every iteration; give each one dtype and one structure"
    )


class _Loop:
    def __init__(
        self, stage: Stage, trip_count: Dim | None, proceed: Value, keeps_numbers: bool, is_optional: bool
    ) -> None:
        self._is_optional = is_optional
        self._row_shapes = RowShapes(stage)
        self._has_run = False
        self._keeps_numbers = keeps_numbers
        self._stage = stage
        self._trip_count = trip_count
        self._proceed = proceed
        self._carried: dict[Slot, Pattern] = {}
        # Lists that the body both grows and reads. They are carried as one Rows, with items of this pattern.
        self._growing: dict[Slot, Pattern] = {}
        # Lists that the body only appends to, with what one iteration appends. They become the loop's stacks.
        self._appended: dict[Slot, Rows] = {}
        self._at_end: dict[Slot, Pattern] = {}
        self._pairs: dict[Pair, None] = {}
        self._region: Region

    def _current(self, slot: Slot) -> Any:
        contents = slot.get()
        if slot not in self._growing or not isinstance(contents, tuple):
            return contents
        pattern = row_pattern(self._stage, [Rows(self._growing[slot], 0, [], 0), *contents])
        if pattern is None:
            return _unlike_items()
        if pattern != self._growing[slot]:
            self._growing[slot] = pattern
            self._carried.pop(slot, None)
        rows = stack_rows(self._stage, contents, pattern)
        rows.most = None
        return (rows,)

    def try_body(self, body: Callable[[Value], Value]) -> bool:
        """Stage the body once, and return False if the carries had to be widened."""
        stage, shapes = self._stage, dict[Slot, Shape]()
        is_first, self._has_run = not self._has_run, True
        if is_first and stage.hints.checks_row_shapes and not self._is_optional:
            with stage.inside() as region:
                self._region, region.repeats = region, True
                if self._run(body):
                    shapes = self._row_shapes.first_shapes(region)
            limit = p.dim_value(p.NO_LIMIT if self._trip_count is None else self._trip_count)
            self._row_shapes.hoist(shapes, region, p.logical_and(self._proceed, p.less(p.dim_value(0), limit)))
        initial = {slot: self._current(slot) for slot in self._growing}
        with stage.inside() as region:
            self._region, region.repeats = region, True
            again = self._run(body)
            if again:
                self._row_shapes.fit(region)
            describe = Describer(stage, region, is_loop=True)
            carried, growing, pairs = dict(self._carried), dict(self._growing), dict(self._pairs)
            changed = [slot for slot, new in region.changed().items() if again and not self._is_appended(slot, new)]
            if self._growing != growing:
                return False
            ends = {slot: self._current(slot) if again else IRRELEVANT for slot in (*self._carried, *changed)}
            if self._growing != growing:
                return False
            describe.with_leaving(ends.values())
            self._at_end = {slot: describe(end) for slot, end in ends.items()}
            self._pairs |= dict.fromkeys(AliasPairs(stage, ends).pairs(describe))
            with stage.inside(changes=region.changes):
                for slot, pattern in self._at_end.items():
                    start = self._carried.get(slot) or describe(initial[slot] if slot in initial else slot.get())
                    self._carried[slot] = _widened(slot, start, pattern)
                    if isinstance(start, Fixed) and number_type(start.thing) is not None:
                        is_converted = isinstance(self._carried[slot], Either) and not isinstance(pattern, Either)
                        is_numpy = isinstance(start.thing, np.generic) and not stage.arrays.are_staged
                        if (is_converted and self._keeps_numbers) or (is_numpy and stage.rolling.is_speculating):
                            raise CannotRoll
            if (self._carried, self._pairs) != (carried, pairs):
                self._appended.clear()
                return False
            rows = [value for rows in self._appended.values() for value in _padded(rows)]
            region.block.results = [again or p.scalar(False, bool_), *self._pack(ends, describe), *rows]
        return True

    def _run(self, body: Callable[[Value], Value]) -> Value | None:
        """Return the condition for another iteration, or None if every iteration raises."""
        stage, block, index = self._stage, self._region.block, Value(p.INDEX, "index")
        stage.ranges[index] = 0, None if self._trip_count is None else self._trip_count - 1
        carries = [value for slot, pattern in self._carried.items() for value in placeholders(pattern, slot.key)]
        block.params = [index, *carries, *(Value(p.FLAG, "same") for _ in self._pairs)]
        with linking_views(stage):
            self._store(iter(block.params[1:]), has_iterated=False)
        try:
            return body(index)
        except NeverReturns:
            if stage.rolling.is_speculating:
                raise
        except BaseException as error:
            if not is_deliberate(error) or stage.rolling.is_speculating:
                raise
            raise_at_run_time(stage, error)
        return None

    def _pack(self, things: dict[Slot, Any], describe: Describer) -> list[Value]:
        carries = [value for slot, pattern in self._carried.items() for value in pack(pattern, things[slot], describe)]
        return [*carries, *AliasPairs(self._stage, things).flags(self._pairs, describe.is_inner)]

    def _store(self, values: Iterator[Value], *, has_iterated: bool) -> None:
        things = {}
        for slot, pattern in self._carried.items():
            if has_iterated and isinstance(pattern, Dynamic) and isinstance(last := self._at_end[slot], Dynamic):
                # It is no longer the view that it began as.
                pattern = replace(pattern, sources=last.sources, traits=last.traits)
            thing = unpack(pattern, values)
            if has_iterated and isinstance(thing, Choice) and isinstance(pattern, Either):
                # The variable has the form that the body gives it, whatever it was before.
                fits = [unify(option, self._at_end[slot], is_loop=True) == option for option in pattern.options]
                thing = thing.options[fits.index(True)] if fits.count(True) == 1 else thing
            if thing is not IRRELEVANT:
                things[slot] = thing
                self._stage.store(slot, thing)
        AliasPairs(self._stage, things).reconnect(self._pairs, [next(values) for _ in self._pairs])

    def _is_appended(self, slot: Slot, new: Any) -> bool:
        stage, region = self._stage, self._region
        old = region.changes[slot]
        if slot in self._growing or not (isinstance(slot, ContentsSlot) and isinstance(slot.holder, list)):
            return False
        if not (isinstance(old, tuple) and isinstance(new, tuple)) or len(old) == len(new):
            return False
        suffix = appended_to(old, new)
        if suffix and id(slot.holder) not in region.read_lists and slot not in self._carried:
            pattern = row_pattern(stage, suffix, region.first_serial)
            if pattern is not None and (rows := stack_rows(stage, suffix, pattern)).most is not None:
                self._appended[slot] = rows
                return True
        if self._is_optional:
            raise CannotRoll
        if any(isinstance(item, HostValue) for item in contained(new)):
            raise Refusal(
                "a list that grows in this run-time loop is given what a Python callback computed; "
                "make that a tensor or a number first, as with `Tensor(item)` or `float(item)`"
            )
        pattern = row_pattern(stage, new, region.first_serial)
        if pattern is not None and new:
            self._growing[slot] = pattern.opened if isinstance(pattern, Fixed) and pattern.opened else pattern
            self._carried.pop(slot, None)
            self._appended.clear()
        return False

    def emit(self) -> Op:
        stage, block = self._stage, self._region.block
        describe = Describer(stage, self._region, is_loop=True)
        initials = self._pack({slot: self._current(slot) for slot in self._carried}, describe)
        limit = p.dim_value(p.NO_LIMIT if self._trip_count is None else self._trip_count)
        if self._is_optional:
            self._require_same_as_unrolled(initials)
            if outgrows_limits_in_loop([limit, self._proceed, *initials], block, stage.limit_checks):
                raise CannotRoll
        op = p.loop(limit, self._proceed, initials, block)
        values = iter(op.results[1:])
        iterates = self._proceed.data is not None and (
            self._trip_count is None or (isinstance(self._trip_count, int) and self._trip_count > 0)
        )
        with linking_views(stage):
            self._store(values, has_iterated=iterates)
        for slot, rows in self._appended.items():
            stacks = [next(values) for _ in rows.columns]
            if not isinstance(rows.count, int):
                stacks.append(next(values))
            stage.store(slot, (*slot.get(), _flattened(rows, stacks, p.loop.trip_count(op))))
        return op

    def _require_same_as_unrolled(self, initials: list[Value]) -> None:
        """Refuse to roll where a size that unrolling would know would be checked at run time."""
        is_short = isinstance(self._trip_count, int) and self._trip_count <= _MAX_UNROLLED_AROUND_LOOPS
        if hides_known_sizes(self._region.block, initials, enters_loops=is_short):
            raise CannotRoll
        if any(
            isinstance(pattern, Fixed) and isinstance(pattern.thing, Unusable) and isinstance(slot, ContentsSlot)
            for slot, pattern in self._carried.items()
        ):
            raise CannotRoll


def _unlike_items() -> Unusable:
    return Unusable(UNLIKE_ITEMS)


def _widened(slot: Slot, start: Pattern, end: Pattern) -> Pattern:
    """Merge what the slot holds before and after an iteration. If that is unusable, the reason names the slot."""
    is_contents = isinstance(slot, ContentsSlot)
    subject = f"this {type(slot.holder).__name__}" if is_contents else f"`{slot.key}`"
    merged = merge(start, end, is_loop=True, subject=subject)
    is_unusable = isinstance(merged, Fixed) and isinstance(merged.thing, Unusable) and merged not in (start, end)
    return Fixed(_unlike_items()) if is_unusable and is_contents and isinstance(slot.holder, list) else merged


def _padded(rows: Rows) -> list[Value]:
    """Return one iteration's rows, in a fixed shape: if their number varies, padded and followed by that number."""
    if isinstance(rows.count, int):
        return rows.columns
    assert rows.most is not None
    columns = []
    for column in rows.columns:
        room = p.zeros(column.type.with_shape((rows.most, *column.shape[1:])))
        columns.append(p.write_slice(room, column, starts=(0,) * room.rank, steps=(1,) * room.rank, accumulate=False))
    return [*columns, p.dim_value(rows.count)]


def _flattened(rows: Rows, stacks: list[Value], trip_count: Dim) -> Rows:
    assert rows.most is not None
    each = rows.count if isinstance(rows.count, int) else rows.most
    columns = [p.reshape(stack, shape=(trip_count * each, *stack.shape[2:])) for stack in stacks[: len(rows.columns)]]
    most = trip_count * each if isinstance(trip_count, int) else None
    if isinstance(rows.count, int):
        return Rows(rows.pattern, trip_count * each, columns, most)
    used = p.less(p.positions((trip_count, each), 1), p.repeat_along(stacks[-1], (trip_count, each), (1,)))
    (kept,) = true_indices(p.reshape(used, shape=(trip_count * each,)))
    return Rows(rows.pattern, kept.shape[0], [p.gather(column, kept) for column in columns], most)
