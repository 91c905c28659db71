"""The bases of the datasets that read rows, where the others transform them."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mscc.dataset.base import Dataset
from mscc.dataset.rows import Reader, Row
from mscc.dataset.runs import Run, Stopped
from mscc.dataset.samplers import BuiltinSampler, PartSampler, Population, SequentialSampler, select_sampler, within

# Reads the rows at these indices, in the pass of this number.
Loader = Callable[[Sequence[int], int], Iterator[Row]]


class SourceDataset(Dataset):
    """Is a dataset without children."""

    column_names: list[str]

    def get_col_names(self) -> list[str]:
        return list(self.column_names)


class MappableDataset(SourceDataset):
    """Is a source whose rows are numbered, so that a sampler can choose them. It is shuffled by default."""

    def __init__(
        self,
        num_parallel_workers: int | None = None,
        sampler: Any = None,
        num_samples: int | None = None,
        shuffle: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: None = None,
    ) -> None:
        super().__init__((), num_parallel_workers, cache)
        self.sampler = select_sampler(sampler, num_samples, shuffle, num_shards, shard_id)
        self.num_samples, self.num_shards, self.shard_id = num_samples or 0, num_shards or 1, shard_id or 0

    def _is_sampled(self) -> bool:
        return True

    def _population(self, seed: int | None = None) -> Population:
        raise NotImplementedError

    def _row(self, index: int) -> Row:
        raise NotImplementedError

    def _loader(self, run: Run) -> Loader:
        def load(indices: Sequence[int], number: int) -> Iterator[Row]:
            for index in within(indices, size):
                if run.is_stopped:
                    raise Stopped
                yield self._row(index)

        size = self._population().size
        return load

    def _open(self, run: Run) -> Reader:
        sampler = self.sampler
        passes = run.orders(lambda seed: sampler._passes(self._population(seed)))
        load, numbers = self._loader(run), itertools.count()
        return lambda: load(next(passes), next(numbers))

    def _size(self) -> int:
        return self.sampler._length(self._population())

    def add_sampler(self, new_sampler: BuiltinSampler) -> None:
        """Makes the new sampler choose among the rows that the present one chooses."""
        self._put_sampler(new_sampler, self.sampler)

    def use_sampler(self, new_sampler: BuiltinSampler) -> None:
        """Replaces its last sampler. A part of a split keeps its rows, so this is how to shard one."""
        self._put_sampler(new_sampler, self.sampler.child_sampler)

    def _put_sampler(self, sampler: BuiltinSampler, child: BuiltinSampler | None) -> None:
        if not isinstance(sampler, BuiltinSampler):
            raise TypeError(f"expected a sampler, but got a {type(sampler).__name__}")
        if child is not None:
            sampler.add_child(child)
        self.sampler = sampler
        self._forget()

    def is_shuffled(self) -> bool:
        return self.sampler.is_shuffled()

    def is_sharded(self) -> bool:
        return self.sampler.is_sharded()

    def _part(self, part: range, randomize: bool, seed: Callable[[], int]) -> Dataset:
        other = copy.copy(self)
        other._put_sampler(SequentialSampler(), PartSampler(self.sampler, part, randomize, seed))
        return other
