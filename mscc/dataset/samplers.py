"""Samplers choose which rows of a source each pass reads, and in what order."""

from __future__ import annotations

import copy
import enum
import itertools
import numbers
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mscc import log
from mscc.dataset import arguments, config
from mscc.dataset.randomness import or_entropy
from mscc.dataset.twisters import Twister


class Shuffle(str, enum.Enum):
    FALSE = "false"
    ADAPTIVE = "adaptive"
    GLOBAL = "global"
    PARTIAL = "partial"
    FILES = "files"
    INFILE = "infile"


def shuffles_rows(shuffle: Any) -> bool:
    """Reads the `shuffle` of a source whose rows are numbered. It is on by default."""
    if not isinstance(shuffle, Shuffle):
        return shuffle is None or arguments.flag("shuffle", shuffle)
    if shuffle not in (Shuffle.FALSE, Shuffle.GLOBAL):
        raise ValueError(f"only Shuffle.GLOBAL and Shuffle.FALSE apply here, not Shuffle.{shuffle.name}")
    return shuffle is Shuffle.GLOBAL


@dataclass(frozen=True)
class Population:
    """Describes the rows that a sampler chooses from."""

    size: int
    seed: int | None = None
    labels: ArrayLike | None = None


class BuiltinSampler:
    """Is the base of all samplers. One with a child chooses among the rows that the child chose."""

    # A user's subclass often does not call `__init__`.
    child_sampler: BuiltinSampler | None = None
    num_samples: int | None = None
    _shuffles = False

    def __init__(self, num_samples: int | None = None) -> None:
        self.num_samples = arguments.optional_integer("num_samples", num_samples, 0)

    def add_child(self, sampler: BuiltinSampler | None) -> None:
        """Makes it choose among the rows that `sampler` chooses."""
        if self.child_sampler is not None:
            raise RuntimeError("this sampler has a child already")
        self.child_sampler = sampler

    def get_child(self) -> BuiltinSampler | None:
        """Returns what `add_child` was given."""
        return self.child_sampler

    def get_num_samples(self) -> int | None:
        """Returns the least `num_samples` of it and its descendants, if any has one."""
        limits = self.num_samples, self.child_sampler and self.child_sampler.get_num_samples()
        return min((limit for limit in limits if isinstance(limit, int)), default=None)

    def is_shuffled(self) -> bool:
        """Tells whether its order is random."""
        return self._shuffles or (self.child_sampler is not None and self.child_sampler.is_shuffled())

    def is_sharded(self) -> bool:
        """Tells whether it chooses one of several shards."""
        return self.child_sampler is not None and self.child_sampler.is_sharded()

    def _keeps_all_rows(self) -> bool:
        """Tells whether a pass has each row that it is offered once."""
        return False

    def _capped(self, count: int) -> int:
        return min(self.num_samples or count, count)

    def _count(self, population: Population) -> int:
        """Returns how many positions a pass has."""
        return self._capped(population.size)

    def _positions(self, population: Population) -> Iterator[Sequence[int]]:
        """Yields the positions that it chooses, for one pass after another."""
        raise NotImplementedError(f"{type(self).__name__} must derive from Sampler, and define `__iter__`")

    def _offered(self, population: Population) -> Population:
        child = self.child_sampler
        return population if child is None else Population(child._length(population), population.seed)

    def _length(self, population: Population) -> int:
        return self._count(self._offered(population))

    def _passes(self, population: Population) -> Iterator[Sequence[int]]:
        """Yields the source's indices, for one pass after another."""
        own = self._positions(self._offered(population))
        if self.child_sampler is None:
            return own
        pairs = zip(self.child_sampler._passes(population), own, strict=False)
        return ([offered[at] for at in positions] for offered, positions in pairs)


def shuffles(items: Iterable[int], seeds: Iterable[int]) -> Iterator[list[int]]:
    """Yields an order for each seed. Each is a shuffle of the one before."""
    order = list(items)
    for seed in seeds:
        Twister(seed).shuffle(order)
        yield order.copy()


def within(indices: Sequence[Any], size: int) -> Sequence[int]:
    for index in indices:
        if not 0 <= index < size:
            raise RuntimeError(f"a sampler chose row {index}, but there are {size} rows")
    return indices


class SequentialSampler(BuiltinSampler):
    """Chooses the rows in order, from `start_index`."""

    def __init__(self, start_index: int | None = None, num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.start_index = arguments.optional_integer("start_index", start_index, 0)

    def _keeps_all_rows(self) -> bool:
        return not (self.start_index or self.num_samples)

    def _count(self, population: Population) -> int:
        return self._capped(max(population.size - (self.start_index or 0), 0))

    def _positions(self, population: Population) -> Iterator[Sequence[int]]:
        if start := self.start_index or 0:
            within([start], population.size)
        return itertools.repeat(range(start, start + self._count(population)))


class RandomSampler(BuiltinSampler):
    """Chooses rows at random, and no more than there are."""

    _shuffles = True

    def __init__(
        self, replacement: bool = False, num_samples: int | None = None, shuffle: Shuffle = Shuffle.GLOBAL
    ) -> None:
        super().__init__(num_samples)
        if not shuffles_rows(shuffle):
            raise TypeError("a RandomSampler always shuffles; use a SequentialSampler")
        self.replacement = arguments.flag("replacement", replacement)

    def _keeps_all_rows(self) -> bool:
        return not (self.replacement or self.num_samples)

    def _positions(self, population: Population) -> Iterator[Sequence[int]]:
        seeds, count = itertools.count(or_entropy(population.seed)), self._count(population)
        if self.replacement:
            return ([twister.below(population.size) for _ in range(count)] for twister in map(Twister, seeds))
        return (order[:count] for order in shuffles(range(population.size), seeds))


class SubsetSampler(BuiltinSampler):
    """Chooses the given rows, in the given order."""

    def __init__(self, indices: Iterable[int], num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.indices = list(itertools.islice([indices] if isinstance(indices, int) else indices, num_samples or None))
        if not all(isinstance(index, int | np.integer) for index in self.indices):
            raise TypeError("`indices` must hold ints")

    def get_num_samples(self) -> int | None:
        return min(len(self.indices), super().get_num_samples() or len(self.indices))

    def _count(self, population: Population) -> int:
        return len(self.indices)

    def _positions(self, population: Population) -> Iterator[Sequence[int]]:
        return itertools.repeat(within(list(map(int, self.indices)), population.size))


class SubsetRandomSampler(SubsetSampler):
    """Chooses the given rows, in a random order."""

    _shuffles = True

    def _positions(self, population: Population) -> Iterator[Sequence[int]]:
        return shuffles(next(super()._positions(population)), map(or_entropy, itertools.repeat(population.seed)))


class WeightedRandomSampler(BuiltinSampler):
    """Chooses row `i` with a probability in proportion to `weights[i]`, and no more rows than there are."""

    _shuffles = True

    def __init__(self, weights: Sequence[float], num_samples: int | None = None, replacement: bool = True) -> None:
        super().__init__(num_samples)
        self.weights, self.replacement = np.ravel(weights).tolist(), arguments.flag("replacement", replacement)
        if not all(isinstance(weight, numbers.Real) for weight in self.weights):
            raise TypeError("`weights` must hold numbers")

    def _positions(self, population: Population) -> Iterator[Sequence[int]]:
        weights, count = np.array(self.weights, np.float64), self._count(population)
        if not (np.all(weights >= 0) and 0 < weights.sum() < np.inf):
            raise RuntimeError("a sampler's weights must be finite, not negative, and not all zero")
        if len(weights) > population.size or (not self.replacement and len(weights) < count):
            raise RuntimeError(f"cannot choose {count} of {population.size} rows by {len(weights)} weights")
        while True:
            twister = Twister(or_entropy(population.seed))
            if self.replacement:
                yield np.searchsorted(np.cumsum(weights / weights.sum())[:-1], twister.uniform(count)).tolist()
                continue
            # Efraimidis and Spirakis: the first to arrive, of exponential variables with these rates.
            with np.errstate(divide="ignore"):
                arrivals = -np.log(1 - twister.uniform(len(weights))) / weights
            yield np.argsort(arrivals, kind="stable")[:count].tolist()


class DistributedSampler(BuiltinSampler):
    """Chooses every `num_shards`-th row, from `shard_id`. The first rows are used again to make the shards equal.

    All shards shuffle alike, also without a seed. With an `offset`, row 0 goes to that shard, and none is used again.
    """

    def __init__(
        self,
        num_shards: int,
        shard_id: int,
        shuffle: bool | Shuffle = True,
        num_samples: int | None = None,
        offset: int = -1,
    ) -> None:
        super().__init__(num_samples)
        self.num_shards, self.shard_id = arguments.shard(arguments.integer("num_shards", num_shards, 1), shard_id)
        self.shuffle = self._shuffles = shuffles_rows(shuffle)
        self.offset, self.seed = arguments.integer("offset", offset, -1, num_shards), config.get_seed()

    def is_sharded(self) -> bool:
        return self.num_shards > 1 or super().is_sharded()

    def _places(self, size: int) -> range:
        if self.offset == -1:
            return range(self.shard_id, size + -size % self.num_shards, self.num_shards)
        return range((self.shard_id - self.offset) % self.num_shards, size, self.num_shards)

    def _count(self, population: Population) -> int:
        return self._capped(len(self._places(population.size)))

    def _positions(self, population: Population) -> Iterator[Sequence[int]]:
        size = population.size
        places = [place % size for place in self._places(size)[: self._count(population)]]
        if not self._shuffles:
            return itertools.repeat(places)
        return ([order[at] for at in places] for order in shuffles(range(size), itertools.count(self.seed + 1)))


class PKSampler(BuiltinSampler):
    """Chooses `num_val` rows of each class, with replacement. `shuffle` applies to the order of the classes."""

    def __init__(
        self,
        num_val: int,
        num_class: int | None = None,
        shuffle: bool = False,
        class_column: str = "label",
        num_samples: int | None = None,
    ) -> None:
        super().__init__(num_samples)
        if num_class is not None:
            raise NotImplementedError("a PKSampler chooses from all classes, so `num_class` must be None")
        self.num_val, self.class_column = arguments.integer("num_val", num_val, 1), class_column
        self.shuffle = self._shuffles = arguments.flag("shuffle", shuffle)

    @staticmethod
    def _classes(population: Population) -> list[list[int]]:
        if population.labels is None:
            raise RuntimeError(
                "a PKSampler needs a source that knows its labels, such as ImageFolderDataset, and no child"
            )
        members: dict[int, list[int]] = {}
        for index, label in enumerate(np.asarray(population.labels).tolist()):
            members.setdefault(label, []).append(index)
        return [members[label] for label in sorted(members)]

    def _count(self, population: Population) -> int:
        return self._capped(self.num_val * len(self._classes(population)))

    def _positions(self, population: Population) -> Iterator[Sequence[int]]:
        classes, count = self._classes(population), self._count(population)
        for number, twister in enumerate(map(Twister, itertools.count(or_entropy(population.seed)))):
            if self._shuffles and number == 0:
                twister.shuffle(classes)
            chosen = (classes[at // self.num_val] for at in range(count))
            yield [members[twister.below(len(members))] for members in chosen]


class Sampler(BuiltinSampler):
    """Is the base of a user's sampler, whose `__iter__` yields indices. It may read `self.dataset_size`.

    Each iterator works on a deep copy of it, and calls `reset` between passes.
    """

    dataset_size = 0

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError(f"{type(self).__name__} must define `__iter__`")

    def reset(self) -> None:
        """Is called after each pass."""

    def _limit(self) -> int | None:
        return self.num_samples or (len(self) if isinstance(self, Sized) else None)

    def _copy(self, population: Population) -> Sampler:
        try:
            own = copy.deepcopy(self)
        except TypeError:  # It holds a file or a lock.
            own = copy.copy(self)
        own.dataset_size = population.size
        return own

    def _count(self, population: Population) -> int:
        own = self._copy(population)
        return own._limit() or sum(1 for _ in own)

    def _choices(self, population: Population) -> Iterator[list[Any]]:
        own = self._copy(population)
        while True:
            yield list(itertools.islice(own, own._limit()))
            own.reset()

    def _positions(self, population: Population) -> Iterator[Sequence[int]]:
        return map(as_indices, self._choices(population))


def as_indices(choices: Iterable[Any]) -> list[int]:
    indices = [index for choice in choices for index in np.ravel(choice).tolist()]
    if not all(isinstance(index, int) for index in indices):
        raise RuntimeError("a sampler must yield ints")
    return indices


class IterSampler(Sampler):
    """Makes a sampler of any iterable of indices."""

    def __init__(self, sampler: Any, num_samples: int | None = None) -> None:
        super().__init__(len(sampler) if num_samples is None and isinstance(sampler, Sized) else num_samples)
        # A generator can be neither copied nor read twice.
        is_generator = isinstance(sampler, Generator)
        self.sampler = list(itertools.islice(sampler, self.num_samples or None)) if is_generator else sampler

    def __iter__(self) -> Iterator[Any]:
        return iter(self.sampler)


class PartSampler(BuiltinSampler):
    """Chooses one part of a split, from its child's first pass under a seed that all the parts share.

    So no row ever moves to another part. If the child shuffles, the part is shuffled within itself instead.
    """

    def __init__(self, child: BuiltinSampler, part: range, randomize: bool, seed: Callable[[], int]) -> None:
        self.child_sampler, self.num_samples, self._part, self._seed = child, len(part), part, seed
        self._whole, self._shuffles = child, randomize

    def _passes(self, population: Population) -> Iterator[Sequence[int]]:
        order = list(next(self._whole._passes(replace(population, seed=self._seed()))))
        if self._shuffles:
            Twister(self._seed()).shuffle(order)
        part = order[self._part.start : self._part.stop]
        if not self._whole.is_shuffled():
            return itertools.repeat(part)
        later = shuffles(part, itertools.count(or_entropy(population.seed) + 1))
        return later if population.seed is None else itertools.chain([part], later)


def select_sampler(sampler: Any, num_samples: Any, shuffle: Any, num_shards: Any, shard_id: Any) -> BuiltinSampler:
    """Returns the sampler that a source's arguments describe."""
    shards = arguments.shard(num_shards, shard_id)
    if sampler is None:
        if num_shards is not None:
            return DistributedSampler(*shards, shuffles_rows(shuffle), num_samples)
        if shuffles_rows(shuffle):
            return RandomSampler(num_samples is not None, num_samples)
        return SequentialSampler(None, num_samples)
    if isinstance(sampler, BuiltinSampler):
        if any(each is not None for each in (num_samples, shuffle, num_shards)):
            raise ValueError("with a `sampler`, leave out `num_samples`, `shuffle`, `num_shards` and `shard_id`")
        return sampler
    if shuffle is True or shards[0] > 1:
        log.warning("`shuffle`, `num_shards` and `shard_id` have no effect on a dataset that has a `sampler`")
    if isinstance(sampler, int | list | tuple | np.ndarray):
        return SubsetSampler(sampler, num_samples)  # type: ignore[arg-type]
    if isinstance(sampler, str) or not (hasattr(sampler, "__iter__") or hasattr(sampler, "__getitem__")):
        raise TypeError(f"a `sampler` must be a Sampler or an iterable of indices, not {type(sampler).__name__}")
    return IterSampler(sampler, num_samples)
