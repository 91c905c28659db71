"""This module defines stand-ins for the functions that make or consume iterators."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from mscc import primitives as p
from mscc.ir import Value
from mscc.ir.dtypes import int64
from mscc.staging.callbacks.results import host_number
from mscc.staging.interpreter.builtins.registry import HANDLERS, handles
from mscc.staging.interpreter.introspection import user_method
from mscc.staging.interpreter.paths import flag_of, negated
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
from mscc.tensors.ndarrays import StagedArray, StagedScalar, as_array
from mscc.tensors.tensor import Tensor, wrap

if TYPE_CHECKING:
    from mscc.staging.interpreter import Interpreter


@handles(range)
def _range(interp: Interpreter, *bounds: Any) -> Any:
    bounds = tuple(
        host_number(interp.stage, each, int64, operator.index) if isinstance(each, HostValue) else each
        for each in bounds
    )
    return (
        run_time_range(*bounds)
        if 1 <= len(bounds) <= 3 and any(isinstance(each, Tensor) for each in bounds)
        else range(*bounds)
    )


def _started(interp: Interpreter, iterable: Any) -> Any:
    """Call the object's own `__iter__`, since only that tells whether a callback must iterate."""
    if user_method(iterable, "__iter__"):
        iterator = interp.iteration.iterator_of(iterable)
        iterable = iterator if isinstance(iterator, HostValue) else interp.stage.allocated(iterator)
    if isinstance(iterable, HostValue) and interp.stage.hints.prefers_unrolling:
        return interp.stage.allocated(_lazily(interp, iterable))
    return iterable


@handles(zip)
def _zip(interp: Interpreter, *iterables: Any, strict: bool = False) -> Any:
    iterables = tuple(_started(interp, each) for each in iterables)
    if any(isinstance(each, HostValue) for each in iterables):
        return interp.fallback.at_run_time(zip, iterables, {"strict": strict}, "only Python can iterate over this")
    for iterable in iterables:
        interp.heap.guard_contents(iterable)
    parts = [part for iterable in iterables if (part := as_indexed(interp.stage, iterable))]
    are_distinct = len({id(part) for part in parts}) == len(iterables) > 0
    if are_distinct and (not strict or len({part.length for part in parts}) == 1):
        return interp.stage.allocated(
            zipped(parts, lambda: zip(*map(interp.iteration.iterate, iterables), strict=strict))
        )
    return interp.stage.allocated(zip(*map(interp.iteration.iterate, iterables), strict=strict))


@handles(enumerate)
def _enumerate(interp: Interpreter, iterable: Any, start: Any = 0) -> Any:
    if isinstance(iterable := _started(interp, iterable), HostValue):
        return interp.fallback.at_run_time(enumerate, (iterable, start), {}, "only Python can iterate over this")
    return _zip(interp, interp.stage.allocated(counting(start)), iterable)


@handles(itertools.count)
def _count(interp: Interpreter, start: Any = 0, step: Any = 1) -> Any:
    return (
        interp.stage.allocated(counting(start, step))
        if isinstance(start, int) and isinstance(step, int)
        else NotImplemented
    )


@handles(reversed)
def _reversed(interp: Interpreter, sequence: Any) -> Any:
    if method := user_method(sequence, "__reversed__"):
        return interp.calls.call(method, (sequence,))
    interp.heap.guard_contents(sequence)
    indexed = as_indexed(interp.stage, sequence)
    if indexed is None and not isinstance(sequence, list | tuple):
        return NotImplemented
    return interp.stage.allocated(reverse(indexed, sequence) if indexed else reversed(sequence))


@handles(iter)
def _iter(interp: Interpreter, *args: Any) -> Any:
    if len(args) != 1:
        return NotImplemented
    iterator = interp.iteration.iterator_of(args[0])
    if isinstance(iterator, HostValue):
        return interp.fallback.at_run_time(iter, (iterator,), {}, "only Python can iterate over this", is_effect=True)
    return interp.stage.allocated(iterator)


@handles(next)
def _next(interp: Interpreter, iterator: Any, *default: Any) -> Any:
    if not isinstance(iterator := interp.iteration.iterable_of(iterator), HostValue):
        return next(interp.iteration.iterate(iterator), *default) if hasattr(iterator, "__next__") else next(iterator)
    return interp.fallback.at_run_time(
        next, (iterator, *default), {}, "an iterator from outside the compiled function is advanced", is_effect=True
    )


@handles(map)
def _map(interp: Interpreter, function: Any, *iterables: Any) -> Any:
    if not iterables or any(isinstance(each, HostValue) for each in iterables):
        return NotImplemented
    arguments = _zip(interp, *iterables)

    def apply(items: Any) -> Any:
        return interp.calls.call(function, tuple(interp.iteration.iterate(items, takes_all=True)))

    def feed(consume: Consumer) -> None:
        interp.loops.feed_each(arguments, lambda items: consume(apply(items)))

    return interp.stage.allocated(Generated((apply(items) for items in _lazily(interp, arguments)), feed))


def _lazily(interp: Interpreter, iterable: Any) -> Iterator[Any]:
    yield from interp.iteration.iterate(iterable)


@handles(filter)
def _filter(interp: Interpreter, function: Any, iterable: Any) -> Any:
    if isinstance(iterable, HostValue):
        return NotImplemented

    def keeps(item: Any) -> bool | Value:
        return interp.paths.truth(item if function is None else interp.calls.call(function, (item,)))

    def feed(consume: Consumer) -> None:
        interp.loops.feed_each(
            iterable, lambda item: interp.paths.branch(keeps(item), lambda: consume(item), lambda: False)
        )

    def lazily() -> Iterator[Any]:
        yield from (item for item in interp.iteration.iterate(iterable) if known_filter(keeps(item)))

    return interp.stage.allocated(Generated(lazily(), feed))


def _all_items(interp: Interpreter, iterable: Any) -> list[Any]:
    """Return a new list of the items, which may hold Rows."""
    items: list[Any] = interp.stage.allocated([])

    def append(item: Any) -> bool:
        interp.calls.call(items.append, (item,))
        return False

    if isinstance(iterable, Generated):
        interp.heap.require_own(iterable)
        if iterable.feed(append):
            return items
    interp.heap.guard_contents(iterable)
    is_plain = isinstance(iterable, list | tuple) and not user_method(iterable, "__iter__")
    return list(iterable if is_plain else interp.iteration.iterate(iterable, takes_all=True))


def _collector(kind: type) -> Callable[..., Any]:
    def handler(interp: Interpreter, iterable: Any = ()) -> Any:
        return (
            NotImplemented
            if isinstance(iterable, HostValue)
            else interp.paths.specialize(
                [_all_items(interp, iterable)], lambda items: interp.heap.track_result(kind(items))
            )
        )

    return handler


HANDLERS[list], HANDLERS[tuple] = _collector(list), _collector(tuple)


@handles(sum)
def _sum(interp: Interpreter, iterable: Any, start: Any = 0) -> Any:
    if isinstance(iterable, HostValue):
        return NotImplemented
    items = iterable if isinstance(iterable, Tensor) else _all_items(interp, iterable)
    if isinstance(items, Tensor) and items.ndim and items.dtype.is_float:
        if isinstance(items, StagedArray):
            return interp.operators.binary("add", start, interp.calls.call(np.sum, (items, 0)))
        return start + wrap(p.reduce_sum(interp.stage.read(items), axes=(0,)))
    if not isinstance(items, StagedArray) and not any(
        isinstance(item, Tensor | StandIn) or user_method(item, "__add__") for item in items
    ):
        return interp.native.call(sum, (items, start))
    total = interp.stage.allocated([start])
    interp.loops.for_each(
        items, lambda item: interp.subscripts.set(total, 0, interp.operators.binary("add", total[0], item))
    )
    return total[0]


def _finds(interp: Interpreter, iterable: Any, wanted: bool) -> Any:
    """Return whether an item has the truth `wanted`. A generator is not run beyond that item."""
    found = new_variable(interp.stage, "found", False)

    def look(item: Any) -> Any:
        interp.stage.store(found, flag_of(interp.paths.truth(item) if wanted else negated(interp.paths.truth(item))))
        return found.get()

    if isinstance(iterable, Generated):
        interp.heap.require_own(iterable)
        if iterable.feed(look):
            return found.get()
    return interp.paths.first_true(interp.iteration.iterate(iterable), wanted)


@handles(any)
def _any(interp: Interpreter, iterable: Any) -> Any:
    return NotImplemented if isinstance(iterable, HostValue) else _finds(interp, iterable, True)


@handles(all)
def _all(interp: Interpreter, iterable: Any) -> Any:
    if isinstance(iterable, HostValue):
        return NotImplemented
    return flag_of(negated(interp.paths.condition_of(_finds(interp, iterable, False))))


def _best_row(interp: Interpreter, items: Any, comparison: str) -> Any:
    best = new_variable(interp.stage, "best", interp.subscripts.get(items, 0))

    def compare(candidate: Any) -> None:
        wins = interp.paths.truth(interp.operators.binary(comparison, candidate, best.get()))
        interp.paths.branch(wins, lambda: interp.stage.store(best, candidate), lambda: None)

    interp.loops.for_each(items, compare)
    return best.get()


def _extremum(function: Any, comparison: str, reduction: p.Reduction) -> Callable[..., Any]:
    def handler(interp: Interpreter, *args: Any, key: Any = None, **options: Any) -> Any:
        if not args or any(isinstance(each, HostValue) for each in args):
            return NotImplemented
        if len(args) == 1 and isinstance(args[0], Tensor) and args[0].ndim and args[0]._type.size != 0 and key is None:
            value = interp.stage.read(args[0])
            if value.dtype.is_float and value.rank == 1:
                # Python passes over a NaN unless it comes first.
                first = p.broadcast_to(interp.stage.read(args[0][0]), value.shape)
                value = p.select(p.equal(value, value), value, first)
            if not isinstance(args[0], StagedArray):
                return wrap(reduction(value, axes=tuple(range(value.rank))))
            if value.rank == 1:
                return as_array(reduction(value, axes=(0,)), StagedScalar)
        if len(args) == 1 and key is None and has_rows(args[0]):
            return interp.paths.branch(
                interp.paths.truth(args[0]),
                lambda: _best_row(interp, args[0], comparison),
                lambda: interp.native.call(function, ((),), options),
            )
        items = list(args if len(args) > 1 else interp.iteration.iterate(args[0], takes_all=True))
        if not items:
            return function(items, **options)
        best = items[0], items[0] if key is None else interp.calls.call(key, (items[0],))
        for item in items[1:]:
            candidate = item, item if key is None else interp.calls.call(key, (item,))
            wins = interp.paths.truth(interp.operators.binary(comparison, candidate[1], best[1]))
            best = interp.paths.branch(wins, lambda candidate=candidate: candidate, lambda best=best: best)  # type: ignore[misc]
        return best[0]

    return handler


HANDLERS[max], HANDLERS[min] = _extremum(max, "gt", p.reduce_max), _extremum(min, "lt", p.reduce_min)


@handles(functools.reduce)
def _reduce(interp: Interpreter, function: Any, iterable: Any, *initial: Any) -> Any:
    items = itertools.chain(initial, interp.iteration.iterate(iterable, takes_all=True))
    return functools.reduce(lambda total, item: interp.calls.call(function, (total, item)), items)
