"""Python's iterator protocol runs at compile time, one item after another."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sized
from typing import TYPE_CHECKING, Any

from mscc import primitives as p
from mscc.ir import Block
from mscc.staging.callbacks.results import host_length
from mscc.staging.errors import Refusal, refusal_at
from mscc.staging.interpreter.introspection import user_method
from mscc.staging.objects.stand_ins import HostValue, Rows, Undecided
from mscc.staging.state.stage import Stage
from mscc.staging.values.iterators import as_indexed
from mscc.staging.values.lists import RunTimeList, has_rows
from mscc.tensors.trace import Watched

if TYPE_CHECKING:
    from mscc.staging.interpreter.calls import Calls
    from mscc.staging.interpreter.fallback import Fallback
    from mscc.staging.interpreter.heap import Heap


class Iteration:
    stage: Stage
    calls: Calls
    fallback: Fallback
    heap: Heap

    def iterate(self, iterable: Any, *, takes_all: bool = False) -> Iterator[Any]:
        """Return the items, one by one, at compile time. With `takes_all`, the caller goes on to the end at once."""
        iterator = self.iterator_of(iterable)
        return self._host_items(iterator, takes_all) if isinstance(iterator, HostValue) else iterator

    def iterator_of(self, iterable: Any) -> Iterator[Any] | HostValue:
        """Return an iterator over the items, or else what a callback must iterate over."""
        stage = self.stage
        iterable = self.iterable_of(iterable)
        if method := user_method(iterable, "__iter__"):
            iterable = self.iterable_of(self.calls.call(method, (iterable,)))
        if method := user_method(iterable, "__next__"):
            return self._until(StopIteration, lambda _: self.calls.call(method, (iterable,)))
        if (method := user_method(iterable, "__getitem__")) and not hasattr(type(iterable), "__iter__"):
            return self._until(IndexError, lambda position: self.calls.call(method, (iterable, position)))
        if isinstance(iterable, HostValue):
            return iterable
        if isinstance(iterable, Iterator):
            self.heap.require_own(iterable)
        elif isinstance(iterable, Watched):
            stage.guards.everything_in(iterable)
        self.heap.guard_contents(iterable)
        if has_rows(iterable):
            return iter(RunTimeList(stage, iterable))
        return map(self._item_of_container, iterable)

    def iterable_of(self, thing: Any) -> Any:
        """Return what to iterate over. An iterator from outside is advanced by callbacks, whatever it is written in."""
        thing = self.stage.stand_in(thing)
        if id(thing) in self.stage.guards.known and user_method(thing, "__next__"):
            self.stage.host(thing)
        return thing

    def known_items(self, iterable: Any) -> Iterator[Any] | None:
        """Return the items, or None unless their number is known at compile time."""
        indexed = as_indexed(self.stage, iterable)
        if indexed is not None and not isinstance(indexed.length, int | None):
            return None
        items = self.iterator_of(iterable)
        return None if isinstance(items, HostValue) else items

    def _host_items(self, iterable: HostValue, takes_all: bool) -> Iterator[Any]:
        location = self.stage.builder.location

        def all_items(thing: Any) -> list[Any]:
            if not (takes_all or isinstance(thing, Sized)):
                raise refusal_at(
                    location,
                    "only Python can advance this iterator, and this use of it would have to take all its items at "
                    "once; make it a list, or walk it in a plain `for` whose body keeps only tensors and numbers",
                )
            return list(thing)

        items = self.fallback.at_run_time(
            all_items, (iterable,), {}, "only Python can iterate over this", iterates=True
        )
        return (
            self.fallback.at_run_time(operator.getitem, (items, at), {}) for at in range(host_length(self.stage, items))
        )

    def _item_of_container(self, item: Any) -> Any:
        if isinstance(item, Rows | Undecided):
            raise Refusal("a run-time condition changes the length of the container that this loop walks; walk a copy")
        return self.stage.stand_in(self.heap.track_result(item))

    def _until(self, end: type[Exception], item: Callable[[int], Any]) -> Iterator[Any]:
        position = 0
        while True:
            ops = self.stage.region.block.ops
            start = len(ops)
            try:
                thing = item(position)
            except end:
                return
            if any(op.operator is p.fail and op.attrs["action"].error is end for op in Block(ops=ops[start:]).walk()):
                raise Refusal("a run-time condition ends this iterator; write it as a generator, or as a `while` loop")
            yield thing
            position += 1
