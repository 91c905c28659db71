"""The sources whose rows come from the user's own objects."""

from __future__ import annotations

import contextlib
import itertools
import operator
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any

import numpy as np

from mscc import log
from mscc.dataset import arguments, randomness, workers
from mscc.dataset.arguments import Columns
from mscc.dataset.base import Dataset
from mscc.dataset.batching import collate, stacked
from mscc.dataset.rows import Reader, Row, detached, new_column
from mscc.dataset.runs import Failure, Run, Stopped, checked, lock_of, name_of
from mscc.dataset.samplers import BuiltinSampler, IterSampler, PKSampler, Population, as_indices
from mscc.dataset.schemas import Schema, column_dtype, matches
from mscc.dataset.sources import Loader, MappableDataset
from mscc.tensors.tensor import Tensor

# What is one column by itself. Anything else holds a row's columns.
_COLUMN = (np.ndarray, np.generic, Tensor, dict, int, float, complex, str, bytes)


def _columns(item: Any) -> Iterable[Any]:
    return item if not isinstance(item, _COLUMN) and hasattr(item, "__iter__") else (item,)


class _Replay:
    """Keeps what a generator object or a built-in iterator has yielded, so that it can be read more than once."""

    def __init__(self, generator: Iterator[Any]) -> None:
        self._generator, self._lock = generator, threading.Lock()
        self._seen: list[Any] = []
        self._error: Exception | None = None
        self.__name__ = name_of(generator)

    def __iter__(self) -> Iterator[Any]:
        for at in itertools.count():
            with self._lock:
                if at == len(self._seen):
                    # A generator that has failed would seem to have ended.
                    if self._error is not None:
                        raise self._error
                    try:
                        self._seen.append(detached(tuple(_columns(next(self._generator)))))
                    except StopIteration:
                        return
                    except Exception as error:
                        self._error = error
                        raise
            yield self._seen[at]


class _Pass:
    """Identifies one reading of a source."""


# By the id of each iterator that is being read, the pass that started last.
_latest_passes: weakref.WeakValueDictionary[int, _Pass] = weakref.WeakValueDictionary()


def _one_pass(source: Iterable[Any]) -> Iterator[Any]:
    """Warns if another pass takes rows from the same iterator meanwhile. That is harmless only if it has no end."""
    items = iter(source)
    own = _latest_passes[id(items)] = _Pass()
    has_warned = False
    # A `for` would call `__iter__` again.
    while (item := next(items, own)) is not own:
        yield item
        if not has_warned and (has_warned := _latest_passes.get(id(items)) is not own):
            log.warning(
                "`%s` is its own iterator and is read twice at once, as by `len` within a loop, so rows may be lost "
                "or repeated; let its `__iter__` be a generator",
                name_of(source),
            )


class GeneratorDataset(MappableDataset):
    """Reads rows from an object with `__getitem__` and `__len__`, from an iterable, or from a generator function.

    Only the first kind takes a sampler or shards, and is shuffled by default. With several workers, each is a process.
    """

    def __init__(
        self,
        source: Any,
        column_names: Columns | None = None,
        column_types: list[Any] | None = None,
        schema: Schema | str | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        python_multiprocessing: bool = True,
        max_rowsize: int | None = None,
        batch_sampler: Any = None,
        collate_fn: Any = None,
    ) -> None:
        arguments.shard(num_shards, shard_id, ValueError)
        super().__init__(num_parallel_workers, sampler, num_samples, shuffle, num_shards, shard_id)
        self.source: Any = list(source) if isinstance(source, zip) else source
        if isinstance(self.source, Iterator) and type(source).__module__ in ("builtins", "itertools"):
            self.source = _Replay(source)
        if not (self._is_indexed() or callable(source) or isinstance(source, Iterable)):
            raise TypeError(f"`source` must be indexable, iterable or callable, but is a {type(source).__name__}")
        if not self._is_indexed():
            if sampler is not None or batch_sampler is not None or num_shards is not None:
                raise ValueError("only a source with `__getitem__` and `__len__` takes a sampler or shards")
            if shuffle:
                log.warning(
                    "`shuffle=True` has no effect on a source without `__getitem__`; use `shuffle(buffer_size)`"
                )
        if isinstance(sampler, PKSampler):
            raise ValueError("a PKSampler needs a source that knows its labels, such as ImageFolderDataset")
        self.column_names = arguments.column_names("column_names", column_names)
        self.column_types = list(map(column_dtype, column_types or ()))
        if schema is not None:
            columns = (schema if isinstance(schema, Schema) else Schema(schema)).columns
            self.column_names, self.column_types = list(columns), [dtype for dtype, _ in columns.values()]
        if not self.column_names:
            raise ValueError("a GeneratorDataset needs `column_names`")
        if len(self.column_types) not in (0, len(self.column_names)):
            raise ValueError("`column_types` needs one type for each of `column_names`")
        self.python_multiprocessing = arguments.flag("python_multiprocessing", python_multiprocessing)
        self.source_len = len(self.source) if isinstance(self.source, Sized) else -1
        self.collate_fn = None if collate_fn is None else arguments.function("collate_fn", collate_fn)
        self._batch_sampler = None if batch_sampler is None else IterSampler(batch_sampler)
        if batch_sampler is None and collate_fn is not None:
            raise ValueError("`collate_fn` needs a `batch_sampler`; otherwise use `batch` with `per_batch_map`")
        if batch_sampler is not None and any(each is not None for each in (num_samples, shuffle, sampler, num_shards)):
            raise ValueError("with a `batch_sampler`, leave out `num_samples`, `shuffle`, `sampler` and the shards")

    def _is_indexed(self) -> bool:
        return hasattr(self.source, "__getitem__")

    def _is_sampled(self) -> bool:
        return self._is_indexed() and self._batch_sampler is None

    def _population(self, seed: int | None = None) -> Population:
        if self.source_len < 0:
            raise RuntimeError(f"`{name_of(self.source)}` has `__getitem__`, so it needs `__len__` too")
        return Population(self.source_len, seed)

    def _as_row(self, item: Any) -> Row:
        row = Row(map(new_column, _columns(item)))
        if len(row) != len(self.column_names):
            raise ValueError(f"it gave {len(row)} values for the columns {self.column_names}")
        for name, column, dtype in zip(self.column_names, row, self.column_types, strict=False):
            if not isinstance(column, dict) and not matches(column.dtype, dtype):
                raise TypeError(f"it gave {column.dtype} for the column {name!r}, whose declared type is {dtype}")
        return row

    def _loader(self, run: Run) -> Loader:
        source, state, (stream,) = self.source, randomness.state, randomness.streams(run.seed, [self.source])
        count = self.num_parallel_workers or 1
        shares = not self.python_multiprocessing and workers.may_share(run, count)
        lock = contextlib.nullcontext() if shares else lock_of(source)

        def load(item: tuple[int, int, int]) -> Row | Failure:
            if run.is_stopped:
                raise Stopped
            number, position, index = item
            state.key = stream, number, position
            try:
                with lock:
                    return self._as_row(source[index])
            except Exception as error:
                return Failure(f"`{name_of(source)}[{index}]` failed in GeneratorDataset", error)

        if shares:
            mapper = workers.on_threads(run, load, count, workers.ROWS_PER_MESSAGE)
        elif count > 1 and self.python_multiprocessing and workers.may_fork(run):
            mapper = workers.on_processes(run, load, count, workers.ROWS_PER_MESSAGE, [source])
        else:
            mapper = workers.serially(load)
        return lambda indices, number: map(checked, mapper(zip(itertools.repeat(number), itertools.count(), indices)))

    def _streamed(self, run: Run, stream: int, number: int) -> Iterator[Row]:
        position, state = 0, randomness.state
        try:
            state.key = stream, number, position
            items = _one_pass(self.source) if isinstance(self.source, Iterable) else self.source()
            for item in itertools.islice(items, self.num_samples or None):
                yield self._as_row(item)
                if run.is_stopped:
                    raise Stopped
                position += 1
                state.key = stream, number, position
        except Exception as error:
            what = f"`{name_of(self.source)}` failed in GeneratorDataset at row {position}"
            raise Failure(what, error).error() from error
        if not position:
            log.warning("`%s` gave no rows; a source must start again for each pass", name_of(self.source))
        elif self._knows_size() and position != self._size():
            raise RuntimeError(f"`{name_of(self.source)}` gave {position} rows, but its `__len__` is {self.source_len}")

    def _batches(self, load: Loader, batches: list[Any], number: int) -> Iterator[Row]:
        if not all(np.ndim(batch) == 1 and len(batch) for batch in batches):
            raise RuntimeError("a `batch_sampler` must yield lists of indices, none of them empty")
        rows, names = load(as_indices(batches), number), self.column_names
        for group in (list(itertools.islice(rows, len(batch))) for batch in batches):
            if self.collate_fn is None:
                yield stacked(names, group)
            else:
                yield Row(checked(collate("collate_fn", self.collate_fn, names, list(zip(*group, strict=True)))))

    def _open(self, run: Run) -> Reader:
        numbers, sampler = itertools.count(), self._batch_sampler
        if sampler is not None:
            load, passes = self._loader(run), run.orders(lambda seed: sampler._choices(self._population(seed)))
            return lambda: self._batches(load, next(passes), next(numbers))
        if self._is_indexed():
            return super()._open(run)
        (stream,) = randomness.streams(run.seed, [self.source])
        return lambda: self._streamed(run, stream, next(numbers))

    def _knows_size(self) -> bool:
        return self.source_len >= 0

    def _size(self) -> int:
        if self._is_indexed():
            return (self._batch_sampler or self.sampler)._length(self._population())
        return min(self.source_len, self.num_samples or self.source_len) if self._knows_size() else self._count()

    def _put_sampler(self, sampler: BuiltinSampler, child: BuiltinSampler | None) -> None:
        if not self._is_sampled():
            raise ValueError("only a source with `__getitem__` and `__len__`, and no `batch_sampler`, takes a sampler")
        super()._put_sampler(sampler, child)

    def _part(self, part: range, randomize: bool, seed: Callable[[], int]) -> Dataset:
        return (MappableDataset if self._is_sampled() else Dataset)._part(self, part, randomize, seed)

    def is_shuffled(self) -> bool:
        return self._is_sampled() and super().is_shuffled()

    def get_batch_size(self) -> int:
        return 1 if self._batch_sampler is None else -1

    def _forget(self) -> None:
        super()._forget()
        self._order: Sequence[int] | None = None

    def __getitem__(self, index: int) -> Any:
        """Returns the source's own item, at this position of one pass of the sampler."""
        if not self._is_sampled():
            raise RuntimeError("only a dataset whose source has `__getitem__`, and no `batch_sampler`, can be indexed")
        if self._order is None:
            self._order = next(self.sampler._passes(self._population(randomness.current_seed())))
        return self.source[self._order[operator.index(index)]]


class _Slices:
    def __init__(self, columns: Sequence[Any]) -> None:
        self._columns = columns
        if len({len(column) for column in columns}) > 1:
            raise ValueError(f"the columns must have one length, but have {[len(column) for column in columns]} rows")

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return tuple([column[index] for column in self._columns])

    def __len__(self) -> int:
        return len(self._columns[0])


class NumpySlicesDataset(GeneratorDataset):
    """Slices an array or a list along its first axis. A tuple or a dict of them gives a column for each."""

    def __init__(
        self,
        data: Any,
        column_names: Columns | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
    ) -> None:
        if not isinstance(data, list | tuple | dict | np.ndarray):
            raise TypeError(f"`data` must be a list, a tuple, a dict or a NumPy array, not {type(data).__name__}")
        if len(data) == 0:
            raise ValueError("`data` is empty")
        columns = list(data.values()) if isinstance(data, dict) else data if isinstance(data, tuple) else [data]
        # A pandas Series is indexed by its labels.
        columns = [each.to_numpy() if hasattr(each, "to_numpy") else each for each in columns]
        default = list(data) if isinstance(data, dict) else [f"column_{at}" for at in range(len(columns))]
        names = arguments.column_names("column_names", column_names) or default
        if len(names) != len(columns):
            raise ValueError(f"`data` has {len(columns)} columns, but `column_names` is {names}; a tuple gives several")
        # No worker slices faster than it could send the slice.
        arguments.optional_integer("num_parallel_workers", num_parallel_workers, 1)
        super().__init__(_Slices(columns), names, None, None, num_samples, 1, shuffle, sampler, num_shards, shard_id)


class PaddedDataset(GeneratorDataset):
    """Has a row for each dict. Concatenated to another dataset, it makes that one's shards equal."""

    def __init__(self, padded_samples: list[dict[str, Any]]) -> None:
        if not (isinstance(padded_samples, list) and all(isinstance(each, dict) for each in padded_samples)):
            raise TypeError("`padded_samples` must be a list of dicts")
        if not padded_samples:
            raise ValueError("`padded_samples` is empty")
        names = list(padded_samples[0])
        super().__init__([tuple(each[name] for name in names) for each in padded_samples], names, shuffle=False)
