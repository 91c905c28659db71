"""A loop can index these sequences at run time, and so need not unroll."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, Value
from mscc.staging.errors import Refusal
from mscc.staging.objects.slots import ContentsSlot
from mscc.staging.objects.stand_ins import Choice
from mscc.staging.state.stage import Stage
from mscc.staging.values.lists import RunTimeList, has_rows
from mscc.tensors.ndarrays import StagedArray, is_numeric_array
from mscc.tensors.numbers import bits_of
from mscc.tensors.shapes import as_dim, floor_quotient, larger, smaller
from mscc.tensors.tensor import Number, Tensor, as_number, number_of_dim

# Takes an item, and says whether to stop. That may be known only at run time.
Consumer = Callable[[Any], Any]
_Snapshot = tuple[ContentsSlot, Any]
# No loop makes more than 2 ** 46 iterations.
_TRIP_COUNT_BITS = 46


class Indexed:
    """This yields `item(i)` for each `i` below `length`, or without end if that is None."""

    def __init__(self, length: Dim | None, item: Callable[[Dim], Any], sources: Sequence[_Snapshot] = ()) -> None:
        self.length = length
        self.item = item
        # The lists of which `item` reads a snapshot.
        self.sources = sources

    def __iter__(self) -> Iterator[Any]:
        return map(self.item, itertools.count() if self.length is None else range(number_of_dim(self.length)))

    def is_stale(self) -> bool:
        return not all(slot.is_unchanged(contents, slot.get()) for slot, contents in self.sources)


class IndexedIterator(Indexed):
    """This is what `zip`, `enumerate` and `reversed` give. Once it has been advanced, it is an ordinary iterator."""

    _rest: Iterator[Any] | None = None
    # Gives the same items as they are when each is reached.
    live: Callable[[], Iterator[Any]] | None = None

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        self._rest = self._rest or (self.live() if self.live and self.sources else super().__iter__())
        return next(self._rest)

    def forget_position(self) -> None:
        """Note that a native loop has advanced it."""
        self._rest = iter(_refuse_position, 0)


def _refuse_position() -> None:
    raise Refusal("a run-time loop or condition has already advanced this iterator; make a new one")


class Generated:
    """This is a generator, `map` or `filter`. A consumer that takes all of it can have it rolled."""

    def __init__(self, lazily: Iterator[Any], at_once: Callable[[Consumer], None]) -> None:
        self._lazily = lazily
        self._at_once: Callable[[Consumer], None] | None = at_once

    def __iter__(self) -> Generated:
        return self

    def __next__(self) -> Any:
        self._at_once = None
        return next(self._lazily)

    def feed(self, consume: Consumer) -> bool:
        """Give each item to `consume` until that answers True. False if it has been advanced, and so cannot."""
        at_once, self._at_once = self._at_once, None
        if at_once is not None:
            self._lazily = iter(())

            def watched(item: Any) -> Any:
                if (stops := consume(item)) is not False:
                    self._lazily = iter(_refuse_position, 0)
                return stops

            at_once(watched)
        return at_once is not None


def known_filter(condition: bool | Value) -> bool:
    if isinstance(condition, Value):
        raise Refusal("this iterator filters by a run-time condition; pass it to `list` first")
    return condition


def run_time_range(*bounds: Any) -> range | Indexed:
    start, stop, step = ((0, *map(as_dim, bounds), 1) if len(bounds) == 1 else (*map(as_dim, bounds), 1))[:3]
    if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int):
        return range(start, stop, step)
    p.require(p.not_equal(p.dim_value(step), p.dim_value(0)), ValueError, "range() arg 3 must not be zero")
    # The ceiling of (stop - start) / step, for either sign.
    length = (stop - start) * step if step in (1, -1) else -floor_quotient(start - stop, step)
    first, last, stride = ((0, *map(_bits, bounds), 1) if len(bounds) == 1 else (*map(_bits, bounds), 1))[:3]
    bits = min(max(first, last), max(first, _TRIP_COUNT_BITS + stride) + 1)
    return Indexed(larger(length, 0), lambda position: _number(start + position * step, bits))


def may_be_tensor(thing: Any) -> bool:
    return isinstance(thing, Choice) and any(isinstance(option, Tensor) for option in thing.options)


def as_bound(thing: Any) -> Any:
    """Return a tensor as the integer that `range` takes it for."""
    return _number(as_dim(thing), _bits(thing)) if isinstance(thing, Tensor) else thing


def _bits(bound: Any) -> int:
    return min(8 * bound.itemsize, 63) if isinstance(bound, Tensor) and type(bound) is not Number else bits_of(bound)


def _number(dim: Dim, bits: int) -> Any:
    return dim if isinstance(dim, int) else as_number(p.dim_value(dim), bits=bits)


def as_indexed(stage: Stage, thing: Any) -> Indexed | None:
    if isinstance(thing, Indexed):
        return None if getattr(thing, "_rest", None) or thing.is_stale() else thing
    if isinstance(thing, range) and max(abs(thing.start), abs(thing.stop)) < 2**62:
        bits = max(bits_of(thing.start), bits_of(thing.stop))
        return Indexed(len(thing), lambda position: _number(thing.start + position * thing.step, bits))
    if (isinstance(thing, StagedArray) or (stage.arrays.are_staged and is_numeric_array(thing))) and thing.ndim:
        length = thing._type.shape[0] if isinstance(thing, StagedArray) else len(thing)
        return Indexed(length, lambda position: stage.call(operator.getitem, (thing, number_of_dim(position)), {}))
    if isinstance(thing, Tensor) and not isinstance(thing, Number) and thing.ndim:
        return Indexed(thing._type.shape[0], lambda position: thing[number_of_dim(position)])
    if has_rows(thing) or (isinstance(thing, tuple | list) and _are_like_numbers(thing)):
        items, slot = RunTimeList(stage, thing), ContentsSlot(thing)
        sources = [(slot, slot.get())] if isinstance(thing, list) else []
        return Indexed(items.count, lambda position: items[number_of_dim(position)], sources)
    return None


def _are_like_numbers(items: Any) -> bool:
    kinds = set(map(type, items))
    return kinds == {float} or (kinds == {int} and all(bits_of(item) < 64 for item in items))


def zipped(parts: list[Indexed], live: Callable[[], Iterator[Any]]) -> IndexedIterator:
    lengths = [part.length for part in parts if part.length is not None]
    iterator = IndexedIterator(
        reduce(smaller, lengths) if lengths else None,
        lambda at: tuple(part.item(at) for part in parts),
        [source for part in parts for source in part.sources],
    )
    iterator.live = live
    return iterator


def counting(start: Any = 0, step: Any = 1) -> IndexedIterator:
    return IndexedIterator(None, lambda position: start + number_of_dim(position) * step)


def reverse(sequence: Indexed, original: Any) -> IndexedIterator:
    if sequence.length is None:
        raise TypeError("a sequence without end cannot be reversed")
    last = sequence.length - 1
    iterator = IndexedIterator(sequence.length, lambda position: sequence.item(last - position), sequence.sources)
    if isinstance(original, list) and not has_rows(original):
        iterator.live = partial(iter, reversed(original))
    return iterator
