"""Stand-ins for the functions that make or consume iterators."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

from mscc import primitives as p
from mscc.ir import Value
from mscc.ir.dtypes import int64
from mscc.staging.callbacks.results import host_number
from mscc.staging.interpreter.builtins.registry import HANDLERS, handles
from mscc.staging.interpreter.native_calls import flag_of, negated, user_method
from mscc.staging.interpreter.operators import Protocols
from mscc.staging.objects.stand_ins import (
    HostValue,
    StandIn,
)
from mscc.staging.state.frames import new_variable
from mscc.staging.values.iterators import (
    Consumer,
    Generated,
    as_indexed,
    counting,
    known_filter,
    reverse,
    run_time_range,
    zipped,
)
from mscc.staging.values.lists import has_rows
from mscc.tensors.tensor import Tensor, wrap


@handles(range)
def _range(self: Protocols, *bounds: Any) -> Any:
    bounds = tuple(
        host_number(self.stage, each, int64, operator.index) if isinstance(each, HostValue) else each for each in bounds
    )
    return (
        run_time_range(*bounds)
        if 1 <= len(bounds) <= 3 and any(isinstance(each, Tensor) for each in bounds)
        else range(*bounds)
    )


def _started(self: Protocols, iterable: Any) -> Any:
    """With the object's own `__iter__` called, since only that tells whether a callback must iterate."""
    if user_method(iterable, "__iter__"):
        iterator = self.iterator_of(iterable)
        iterable = iterator if isinstance(iterator, HostValue) else self.stage.allocated(iterator)
    if isinstance(iterable, HostValue) and self.stage.hints.prefers_unrolling:
        return self.stage.allocated(_lazily(self, iterable))
    return iterable


@handles(zip)
def _zip(self: Protocols, *iterables: Any, strict: bool = False) -> Any:
    iterables = tuple(_started(self, each) for each in iterables)
    if any(isinstance(each, HostValue) for each in iterables):
        return self.at_run_time(zip, iterables, {"strict": strict}, "only Python can iterate over this")
    for iterable in iterables:
        self.guard_contents(iterable)
    parts = [part for iterable in iterables if (part := as_indexed(self.stage, iterable))]
    are_distinct = len({id(part) for part in parts}) == len(iterables) > 0
    if are_distinct and (not strict or len({part.length for part in parts}) == 1):
        return self.stage.allocated(zipped(parts, lambda: zip(*map(self.iterate, iterables), strict=strict)))
    return self.stage.allocated(zip(*map(self.iterate, iterables), strict=strict))


@handles(enumerate)
def _enumerate(self: Protocols, iterable: Any, start: Any = 0) -> Any:
    if isinstance(iterable := _started(self, iterable), HostValue):
        return self.at_run_time(enumerate, (iterable, start), {}, "only Python can iterate over this")
    return _zip(self, self.stage.allocated(counting(start)), iterable)


@handles(itertools.count)
def _count(self: Protocols, start: Any = 0, step: Any = 1) -> Any:
    return (
        self.stage.allocated(counting(start, step))
        if isinstance(start, int) and isinstance(step, int)
        else NotImplemented
    )


@handles(reversed)
def _reversed(self: Protocols, sequence: Any) -> Any:
    if method := user_method(sequence, "__reversed__"):
        return self.call(method, (sequence,))
    self.guard_contents(sequence)
    indexed = as_indexed(self.stage, sequence)
    if indexed is None and not isinstance(sequence, list | tuple):
        return NotImplemented
    return self.stage.allocated(reverse(indexed, sequence) if indexed else reversed(sequence))


@handles(iter)
def _iter(self: Protocols, *args: Any) -> Any:
    if len(args) != 1:
        return NotImplemented
    iterator = self.iterator_of(args[0])
    if isinstance(iterator, HostValue):
        return self.at_run_time(iter, (iterator,), {}, "only Python can iterate over this", is_effect=True)
    return self.stage.allocated(iterator)


@handles(next)
def _next(self: Protocols, iterator: Any, *default: Any) -> Any:
    if not isinstance(iterator := self.iterable_of(iterator), HostValue):
        return next(self.iterate(iterator), *default) if hasattr(iterator, "__next__") else next(iterator)
    return self.at_run_time(
        next, (iterator, *default), {}, "an iterator from outside the compiled function is advanced", is_effect=True
    )


@handles(map)
def _map(self: Protocols, function: Any, *iterables: Any) -> Any:
    if not iterables or any(isinstance(each, HostValue) for each in iterables):
        return NotImplemented
    arguments = _zip(self, *iterables)

    def apply(items: Any) -> Any:
        return self.call(function, tuple(self.iterate(items, takes_all=True)))

    def feed(consume: Consumer) -> None:
        self.feed_each(arguments, lambda items: consume(apply(items)))

    return self.stage.allocated(Generated((apply(items) for items in _lazily(self, arguments)), feed))


def _lazily(self: Protocols, iterable: Any) -> Iterator[Any]:
    yield from self.iterate(iterable)


@handles(filter)
def _filter(self: Protocols, function: Any, iterable: Any) -> Any:
    if isinstance(iterable, HostValue):
        return NotImplemented

    def keeps(item: Any) -> bool | Value:
        return self.truth(item if function is None else self.call(function, (item,)))

    def feed(consume: Consumer) -> None:
        self.feed_each(iterable, lambda item: self.branch(keeps(item), lambda: consume(item), lambda: False))

    def lazily() -> Iterator[Any]:
        yield from (item for item in self.iterate(iterable) if known_filter(keeps(item)))

    return self.stage.allocated(Generated(lazily(), feed))


def _all_items(self: Protocols, iterable: Any) -> list[Any]:
    """A new list of the items, which may hold Rows."""
    items: list[Any] = self.stage.allocated([])

    def append(item: Any) -> bool:
        self.call(items.append, (item,))
        return False

    if isinstance(iterable, Generated):
        self.require_own(iterable)
        if iterable.feed(append):
            return items
    self.guard_contents(iterable)
    is_plain = isinstance(iterable, list | tuple) and not user_method(iterable, "__iter__")
    return list(iterable if is_plain else self.iterate(iterable, takes_all=True))


def _collector(kind: type) -> Callable[..., Any]:
    def handler(self: Protocols, iterable: Any = ()) -> Any:
        return (
            NotImplemented
            if isinstance(iterable, HostValue)
            else self.specialize([_all_items(self, iterable)], lambda items: self.made(kind(items)))
        )

    return handler


HANDLERS[list], HANDLERS[tuple] = _collector(list), _collector(tuple)


@handles(sum)
def _sum(self: Protocols, iterable: Any, start: Any = 0) -> Any:
    if isinstance(iterable, HostValue):
        return NotImplemented
    items = iterable if isinstance(iterable, Tensor) else _all_items(self, iterable)
    if isinstance(items, Tensor) and items.ndim and items.dtype.is_float:
        return start + wrap(p.reduce_sum(self.stage.read(items), axes=(0,)))
    if not any(isinstance(item, Tensor | StandIn) or user_method(item, "__add__") for item in items):
        return self.native(sum, (items, start))
    total = self.stage.allocated([start])
    self.for_each(items, lambda item: self.set_item(total, 0, self.binary("add", total[0], item)))
    return total[0]


def _finds(self: Protocols, iterable: Any, wanted: bool) -> Any:
    """Whether an item has the truth `wanted`. A generator is not run beyond that item."""
    found = new_variable(self.stage, "found", False)

    def look(item: Any) -> Any:
        self.stage.store(found, flag_of(self.truth(item) if wanted else negated(self.truth(item))))
        return found.get()

    if isinstance(iterable, Generated):
        self.require_own(iterable)
        if iterable.feed(look):
            return found.get()
    return self.first_true(self.iterate(iterable), wanted)


@handles(any)
def _any(self: Protocols, iterable: Any) -> Any:
    return NotImplemented if isinstance(iterable, HostValue) else _finds(self, iterable, True)


@handles(all)
def _all(self: Protocols, iterable: Any) -> Any:
    if isinstance(iterable, HostValue):
        return NotImplemented
    return flag_of(negated(self.condition_of(_finds(self, iterable, False))))


def _best_row(self: Protocols, items: Any, comparison: str) -> Any:
    best = new_variable(self.stage, "best", self.item(items, 0))

    def compare(candidate: Any) -> None:
        wins = self.truth(self.binary(comparison, candidate, best.get()))
        self.branch(wins, lambda: self.stage.store(best, candidate), lambda: None)

    self.for_each(items, compare)
    return best.get()


def _extremum(function: Any, comparison: str, reduction: p.Reduction) -> Callable[..., Any]:
    def handler(self: Protocols, *args: Any, key: Any = None, **options: Any) -> Any:
        if not args or any(isinstance(each, HostValue) for each in args):
            return NotImplemented
        if len(args) == 1 and isinstance(args[0], Tensor) and args[0].ndim and args[0]._type.size != 0 and key is None:
            value = self.stage.read(args[0])
            if value.dtype.is_float and value.rank == 1:
                # Python passes over a NaN unless it comes first.
                first = p.broadcast_to(self.stage.read(args[0][0]), value.shape)
                value = p.select(p.equal(value, value), value, first)
            return wrap(reduction(value, axes=tuple(range(value.rank))))
        if len(args) == 1 and key is None and has_rows(args[0]):
            return self.branch(
                self.truth(args[0]),
                lambda: _best_row(self, args[0], comparison),
                lambda: self.native(function, ((),), options),
            )
        items = list(args if len(args) > 1 else self.iterate(args[0], takes_all=True))
        if not items:
            return function(items, **options)
        best = items[0], items[0] if key is None else self.call(key, (items[0],))
        for item in items[1:]:
            candidate = item, item if key is None else self.call(key, (item,))
            wins = self.truth(self.binary(comparison, candidate[1], best[1]))
            best = self.branch(wins, lambda candidate=candidate: candidate, lambda best=best: best)  # type: ignore[misc]
        return best[0]

    return handler


HANDLERS[max], HANDLERS[min] = _extremum(max, "gt", p.reduce_max), _extremum(min, "lt", p.reduce_min)


@handles(functools.reduce)
def _reduce(self: Protocols, function: Any, iterable: Any, *initial: Any) -> Any:
    items = itertools.chain(initial, self.iterate(iterable, takes_all=True))
    return functools.reduce(lambda total, item: self.call(function, (total, item)), items)
