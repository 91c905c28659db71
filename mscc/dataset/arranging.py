"""The operations that choose, order and join rows and columns, and change no value."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from mscc.dataset import arguments
from mscc.dataset.arguments import Columns
from mscc.dataset.base import Dataset
from mscc.dataset.randomness import or_entropy
from mscc.dataset.rows import Reader, Row, make_row
from mscc.dataset.runs import Run
from mscc.dataset.samplers import DistributedSampler, RandomSampler
from mscc.dataset.sources import MappableDataset
from mscc.dataset.twisters import long_words

# The buffer with which MindSpore shuffles what it cannot index.
SHUFFLE_BUFFER = 10000


def shuffled(rows: Iterator[Row], buffer_size: int, words: Iterator[int]) -> Iterator[Row]:
    buffer = list(itertools.islice(rows, buffer_size))
    while buffer:
        at = next(words) % len(buffer)
        row, buffer[at] = buffer[at], buffer[-1]
        buffer.pop()
        yield row
        buffer.extend(itertools.islice(rows, 1))


def shuffle_words(run: Run) -> Iterator[Iterator[int]]:
    """Returns the random words for each pass of a shuffle. A pass goes on where the last one stopped."""
    return run.orders(lambda seed: itertools.repeat(long_words(or_entropy(seed))))


class ShuffleDataset(Dataset):
    """Is what `shuffle` returns."""

    def __init__(self, input_dataset: Dataset, buffer_size: int) -> None:
        super().__init__(input_dataset)
        self.buffer_size = arguments.integer("buffer_size", buffer_size, 2)

    def _open(self, run: Run) -> Reader:
        reader, words = self.children[0]._open(run), shuffle_words(run)
        return lambda: shuffled(reader(), self.buffer_size, next(words))

    def _must_read_to_skip(self) -> bool:
        return True

    def is_shuffled(self) -> bool:
        return True


class PartDataset(Dataset):
    """Is a part of a split whose rows have no numbers. All parts read all rows in one order, and keep their own."""

    def __init__(self, input_dataset: Dataset, part: range, randomize: bool, seed: Callable[[], int]) -> None:
        super().__init__(input_dataset)
        self._range, self._randomize, self._seed = part, randomize, seed

    def _open(self, run: Run) -> Reader:
        seed, outer, words, numbers = self._seed(), run.fixed_order, shuffle_words(run), itertools.count()
        run.fixed_order = seed
        reader = self.children[0]._open(run)
        run.fixed_order = outer
        reshuffles = self._randomize and self.children[0].is_shuffled()

        def read() -> Iterator[Row]:
            rows = shuffled(reader(), SHUFFLE_BUFFER, long_words(seed)) if self._randomize else reader()
            rows = itertools.islice(rows, self._range.start, self._range.stop)
            is_as_in_mindspore = outer is not None or (next(numbers) == 0 and run.seed is not None)
            return shuffled(rows, SHUFFLE_BUFFER, next(words)) if reshuffles and not is_as_in_mindspore else rows

        return read

    def _knows_size(self) -> bool:
        return True

    def _size(self) -> int:
        return len(self._range)

    def _must_read_to_skip(self) -> bool:
        return self.children[0].is_shuffled()

    def is_shuffled(self) -> bool:
        return self._randomize or super().is_shuffled()


class RepeatDataset(Dataset):
    """Is what `repeat` returns."""

    def __init__(self, input_dataset: Dataset, count: int | None) -> None:
        super().__init__(input_dataset)
        self.count = arguments.count_or_all("count", count)

    def _open(self, run: Run) -> Reader:
        reader = self.children[0]._open(run)

        def read() -> Iterator[Row]:
            for _ in itertools.count() if self.count == -1 else range(self.count):
                row = None
                for row in reader():
                    yield row
                if row is None:
                    return

        return read

    def _knows_size(self) -> bool:
        return self.count != -1 and super()._knows_size()

    def _size(self) -> int:
        """Without an end, it gives the size of one pass, as MindSpore does."""
        return self.children[0]._size() * abs(self.count)

    def _must_read_to_skip(self) -> bool:
        return self.is_shuffled()

    def get_repeat_count(self) -> int:
        return self.count


class SkipDataset(Dataset):
    """Is what `skip` returns."""

    def __init__(self, input_dataset: Dataset, count: int) -> None:
        super().__init__(input_dataset)
        self.count = arguments.integer("count", count, 0)

    def _rows(self, *passes: Iterator[Row]) -> Iterator[Row]:
        return itertools.islice(passes[0], self.count, None)

    def _size(self) -> int:
        return max(self.children[0]._size() - self.count, 0)


class TakeDataset(Dataset):
    """Is what `take` returns."""

    def __init__(self, input_dataset: Dataset, count: int) -> None:
        super().__init__(input_dataset)
        self.count = arguments.count_or_all("count", count)

    def _rows(self, *passes: Iterator[Row]) -> Iterator[Row]:
        return passes[0] if self.count == -1 else itertools.islice(passes[0], self.count)

    def _size(self) -> int:
        if self.count == -1:
            return self.children[0]._size()
        # The child may have no end.
        return min(self.children[0]._size(), self.count) if self._knows_size() else self._count()


class ProjectDataset(Dataset):
    """Is what `project` returns."""

    def __init__(self, input_dataset: Dataset, columns: Columns) -> None:
        super().__init__(input_dataset)
        self.columns = arguments.column_names("columns", columns or [])

    def _places(self) -> list[int]:
        return arguments.positions("project", self.columns, self.children[0].get_col_names())

    def get_col_names(self) -> list[str]:
        self._places()
        return list(self.columns)

    def _rows(self, *passes: Iterator[Row]) -> Iterator[Row]:
        places = self._places()
        return (make_row([row[at] for at in places], row.origin) for row in passes[0])


class RenameDataset(Dataset):
    """Is what `rename` returns."""

    def __init__(self, input_dataset: Dataset, input_columns: Columns, output_columns: Columns) -> None:
        super().__init__(input_dataset)
        self.input_column_names = arguments.column_names("input_columns", input_columns)
        self.output_column_names = arguments.column_names("output_columns", output_columns)
        if len(self.input_column_names) != len(self.output_column_names):
            raise ValueError("`rename` needs one new name for each old one")

    def get_col_names(self) -> list[str]:
        names = self.children[0].get_col_names()
        places = arguments.positions("rename", self.input_column_names, names)
        for at, name in zip(places, self.output_column_names, strict=True):
            names[at] = name
        return arguments.distinct("rename", names)

    def _rows(self, *passes: Iterator[Row]) -> Iterator[Row]:
        return passes[0]


class ZipDataset(Dataset):
    """Is what `zip` returns."""

    def __init__(self, datasets: Sequence[Dataset]) -> None:
        super().__init__(datasets)
        if len(self.children) < 2:
            raise ValueError("`zip` needs at least two datasets")

    def get_col_names(self) -> list[str]:
        return arguments.distinct("zip", [name for child in self.children for name in child.get_col_names()])

    def _rows(self, *passes: Iterator[Row]) -> Iterator[Row]:
        for rows in zip(*passes, strict=False):
            yield make_row(itertools.chain(*rows), " or ".join(row.origin for row in rows if row.origin) or None)

    def _size(self) -> int:
        return min(child._size() for child in self.children) if self._knows_size() else self._count()


def zip_datasets(datasets: Sequence[Dataset]) -> Dataset:
    """Puts the columns of several datasets side by side, for as many rows as the shortest has."""
    return ZipDataset(datasets)


def _parts(datasets: Iterable[Dataset]) -> Iterator[Dataset]:
    """Flattens, so that `+=` in a loop makes no deep tree."""
    for each in datasets:
        yield from each.children if isinstance(each, ConcatDataset) and each._sampler is None else [each]


class ConcatDataset(Dataset):
    """Is what `concat` and `+` return."""

    def __init__(self, datasets: Sequence[Dataset]) -> None:
        super().__init__(list(_parts(datasets)))
        if not self.children:
            raise ValueError("there is no dataset to concatenate")
        self._sampler: DistributedSampler | RandomSampler | None = None

    def use_sampler(self, sampler: DistributedSampler | RandomSampler) -> None:
        """A RandomSampler interleaves the datasets at random. A DistributedSampler keeps a shard, without padding."""
        if not isinstance(sampler, DistributedSampler | RandomSampler):
            raise TypeError(f"this takes a DistributedSampler or a RandomSampler, not a {type(sampler).__name__}")
        if sampler.num_samples or (sampler.replacement if isinstance(sampler, RandomSampler) else sampler.shuffle):
            raise ValueError(
                "a concatenation's sampler takes no `num_samples`, no `replacement`, and shards unshuffled"
            )
        self._sampler = sampler
        self._forget()

    def get_col_names(self) -> list[str]:
        names = self.children[0].get_col_names()
        for other in (child.get_col_names() for child in self.children[1:]):
            if other != names:
                raise RuntimeError(f"cannot concatenate datasets with the columns {names} and {other}")
        return names

    def _shard_reader(self, run: Run, child: Dataset, sampler: DistributedSampler, rows_before: int) -> Reader:
        shards, offset = sampler.num_shards, rows_before % sampler.num_shards
        if isinstance(child, MappableDataset) and child._is_sampled() and child.sampler._keeps_all_rows():
            # As in MindSpore, the source's own shuffle gives way, and only this shard's rows are read.
            own = copy.copy(child)
            own.use_sampler(DistributedSampler(shards, sampler.shard_id, False, None, offset))
            return own._open(run)
        reader = child._open(run)
        return lambda: itertools.islice(reader(), (sampler.shard_id - offset) % shards, None, shards)

    def _open(self, run: Run) -> Reader:
        if self._sampler is None:
            return super()._open(run)
        sizes = [child._size() for child in self.children]
        if isinstance(self._sampler, DistributedSampler):
            pairs = zip(self.children, itertools.accumulate(sizes, initial=0), strict=False)
            outer, run.common_seed = run.common_seed, self._sampler.seed
            shards = [self._shard_reader(run, child, self._sampler, before) for child, before in pairs]
            run.common_seed = outer
            return lambda: self._rows(*(reader() for reader in shards))
        readers = [child._open(run) for child in self.children]
        generators = run.orders(lambda seed: itertools.repeat(np.random.default_rng(seed)))

        def read() -> Iterator[Row]:
            passes = [reader() for reader in readers]
            turns = next(generators).permutation(np.repeat(range(len(sizes)), sizes)).tolist()
            return self._rows(*[(row for at in turns for row in itertools.islice(passes[at], 1)), *passes])

        return read

    def _rows(self, *passes: Iterator[Row]) -> Iterator[Row]:
        return itertools.chain(*passes)

    def _size(self) -> int:
        total, sampler = sum(child._size() for child in self.children), self._sampler
        return (
            len(range(sampler.shard_id, total, sampler.num_shards))
            if isinstance(sampler, DistributedSampler)
            else total
        )

    def is_shuffled(self) -> bool:
        return isinstance(self._sampler, RandomSampler) or super().is_shuffled()

    def is_sharded(self) -> bool:
        return (self._sampler is not None and self._sampler.is_sharded()) or super().is_sharded()
