"""The operations that stack rows into batches."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mscc import log
from mscc.dataset import arguments, config, randomness, workers
from mscc.dataset.arguments import Columns
from mscc.dataset.base import Dataset
from mscc.dataset.columns import Replacement
from mscc.dataset.rows import Reader, Row, as_column, detached, padded, stack, writable
from mscc.dataset.runs import Failure, Run, checked, lock_of, name_of

# For each column that is padded, its shape and its filler.
PadInfo = dict[str, tuple[list[int | None] | None, Any] | None]


@dataclass(frozen=True)
class BatchInfo:
    """Tells a function which batch it is called for."""

    _epoch: int
    _batch: int

    def get_epoch_num(self) -> int:
        """Returns the number of the iterator's epoch, from 0."""
        return self._epoch

    def get_batch_num(self) -> int:
        """Returns the number of the batch in its pass, from 0."""
        return self._batch


def stacked(names: list[str], rows: list[Row]) -> Row:
    origins = [row.origin for row in rows]
    return Row(stack(name, values, origins) for name, values in zip(names, zip(*rows, strict=True), strict=True))


def collate(what: str, function: Callable[..., Any], names: list[str], columns: list[Any], *more: Any) -> Any:
    """Has the user's function batch a list of values for each column. It returns the new columns, or a Failure."""
    try:
        with lock_of(function):
            result = detached(function(*([writable(value) for value in column] for column in columns), *more))
        values = result if isinstance(result, tuple) else (result,)
        if len(values) != len(names):
            raise ValueError(f"it returned {len(values)} values for the columns {names}")
        return [_batch_of(name, each) for name, each in zip(names, values, strict=True)]
    except Exception as error:
        return Failure(f"`{name_of(function)}` failed as `{what}`", error)


def _batch_of(name: str, value: Any) -> Any:
    if not (isinstance(value, list | tuple) and value):
        return as_column(value)
    return stack(name, [as_column(each) for each in value])


class _Batches(Dataset):
    def __init__(self, child: Dataset, batch_size: Any, drop_remainder: bool, num_parallel_workers: int | None) -> None:
        super().__init__(child, num_parallel_workers)
        self.batch_size = batch_size if callable(batch_size) else arguments.integer("batch_size", batch_size, 1)
        self.drop_remainder = arguments.flag("drop_remainder", drop_remainder)

    def _size_of(self, info: BatchInfo) -> int:
        try:
            return arguments.integer(
                "batch_size", self.batch_size(info) if callable(self.batch_size) else self.batch_size, 1
            )
        except Exception as error:
            raise Failure(f"`{name_of(self.batch_size)}` failed as `batch_size`", error).error() from error

    def _groups(self, rows: Iterator[Any], epoch: int) -> Iterator[tuple[BatchInfo, list[Any]]]:
        # A function for the size is not asked about a batch that has no rows.
        for number, first in enumerate(rows):
            size = self._size_of(info := BatchInfo(epoch, number))
            group = [first, *itertools.islice(rows, size - 1)]
            if len(group) == size or not self.drop_remainder:
                yield info, group

    def _size(self) -> int:
        rows = self.children[0]._size()
        if callable(self.batch_size):
            return sum(1 for _ in self._groups(iter(range(rows)), 0))
        return int(rows // self.batch_size if self.drop_remainder else -(-rows // self.batch_size))

    def get_batch_size(self) -> int:
        return -1 if callable(self.batch_size) else int(self.batch_size)


class BatchDataset(_Batches):
    """Is what `batch` returns."""

    def __init__(
        self,
        input_dataset: Dataset,
        batch_size: Any,
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        per_batch_map: Any = None,
        input_columns: Columns | None = None,
        output_columns: Columns | None = None,
        python_multiprocessing: bool = False,
        max_rowsize: Any = None,
    ) -> None:
        super().__init__(input_dataset, batch_size, drop_remainder, num_parallel_workers)
        self.per_batch_map: Any = None if per_batch_map is None else arguments.function("per_batch_map", per_batch_map)
        self.input_columns = arguments.column_names("input_columns", input_columns)
        self.output_columns = arguments.column_names("output_columns", output_columns)
        self.python_multiprocessing = arguments.flag("python_multiprocessing", python_multiprocessing)
        if per_batch_map is None and self.input_columns:
            raise ValueError("`input_columns` are for `per_batch_map`, which is not given")
        if per_batch_map is None and self.output_columns:
            log.warning("`output_columns` have no effect on a `batch` without `per_batch_map`")
            self.output_columns = []

    def _replacement(self) -> Replacement:
        names = self.children[0].get_col_names()
        return Replacement("batch", names, self.input_columns or names, self.output_columns)

    def get_col_names(self) -> list[str]:
        return self._replacement().names

    def _open(self, run: Run) -> Reader:
        reader, names, replacement = self.children[0]._open(run), self.children[0].get_col_names(), self._replacement()
        if self.per_batch_map is None:
            return lambda: (stacked(names, rows) for _, rows in self._groups(reader(), run.epoch))
        (stream,), numbers = randomness.streams(run.seed, [self.per_batch_map]), itertools.count()

        def make(item: tuple[int, tuple[BatchInfo, list[Row]]]) -> Row | Failure:
            number, (info, rows) = item
            randomness.state.key = stream, number, info.get_batch_num()
            columns: list[Any] = list(zip(*rows, strict=True))
            inputs = [columns[at] for at in replacement.inputs]
            made = collate("per_batch_map", self.per_batch_map, replacement.outputs, inputs, info)
            if isinstance(made, Failure):
                return made
            try:
                for at in replacement.kept:
                    columns[at] = stack(names[at], columns[at])
            except RuntimeError as error:
                return Failure("`batch` failed", error)
            return Row(replacement.apply(columns, made))

        mapper = workers.serially(make)
        if self.python_multiprocessing and workers.may_fork(run):
            count = self.num_parallel_workers or config.get_num_parallel_workers()
            mapper = workers.on_processes(run, make, count, 1, [self.per_batch_map])
        return lambda: map(checked, mapper(zip(itertools.repeat(next(numbers)), self._groups(reader(), run.epoch))))


def _checked_pad_info(pad_info: Any) -> PadInfo:
    if not isinstance(pad_info, dict):
        raise TypeError(f"`pad_info` must be a dict, not {type(pad_info).__name__}")
    for name, entry in pad_info.items():
        if entry is not None and not (isinstance(entry, tuple | list) and len(entry) == 2):
            raise ValueError(f"`pad_info[{name!r}]` must be a pair of a shape and a value, but is {entry!r}")
        for size in (entry and entry[0]) or ():
            arguments.optional_integer(f"a size in pad_info[{name!r}]", size, 1)
    return pad_info


def _pad(names: list[str], rows: list[Row], pad_info: PadInfo, open_size: int | None = None) -> list[Row]:
    """Pads the columns that are named, or else all. A size of None is `open_size`, or else the largest."""
    for at in arguments.positions("pad_info", list(pad_info) or names, names):
        shape, value = pad_info.get(names[at]) or (None, None)
        ranks = {-1 if isinstance(row[at], dict) else row[at].ndim for row in rows}
        if len(ranks) > 1 or -1 in ranks or (shape and len(shape) not in ranks):
            raise RuntimeError(f"cannot pad the column {names[at]!r}: its rows and its shape must have one rank")
        sizes = np.max([row[at].shape for row in rows], axis=0).tolist()
        if shape:
            sizes = [
                (open_size or largest) if size is None else size for size, largest in zip(shape, sizes, strict=True)
            ]
        for row in rows:
            row[at] = padded(row[at], sizes, value)
    return rows


class PaddedBatchDataset(_Batches):
    """Is what `padded_batch` returns."""

    def __init__(
        self,
        input_dataset: Dataset,
        batch_size: Any,
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        pad_info: PadInfo | None = None,
    ) -> None:
        super().__init__(input_dataset, batch_size, drop_remainder, num_parallel_workers)
        self.pad_info = None if pad_info is None else _checked_pad_info(pad_info)

    def _open(self, run: Run) -> Reader:
        reader, names, pad_info = self.children[0]._open(run), self.get_col_names(), self.pad_info
        return lambda: (
            stacked(names, rows if pad_info is None else _pad(names, rows, pad_info))
            for _, rows in self._groups(reader(), run.epoch)
        )


class BucketBatchByLengthDataset(Dataset):
    """Is what `bucket_batch_by_length` returns."""

    def __init__(
        self,
        input_dataset: Dataset,
        column_names: list[str],
        bucket_boundaries: list[int],
        bucket_batch_sizes: list[int],
        element_length_function: Any,
        pad_info: PadInfo | None,
        pad_to_bucket_boundary: bool,
        drop_remainder: bool,
    ) -> None:
        super().__init__(input_dataset)
        self.column_names = arguments.column_names("column_names", column_names)
        self.bucket_boundaries = [arguments.integer("bucket_boundaries", each, 1) for each in bucket_boundaries]
        self.bucket_batch_sizes = [arguments.integer("bucket_batch_sizes", each, 1) for each in bucket_batch_sizes]
        if not self.bucket_boundaries or self.bucket_boundaries != sorted(set(self.bucket_boundaries)):
            raise ValueError(f"`bucket_boundaries` must increase, but are {bucket_boundaries}")
        if len(self.bucket_batch_sizes) != len(self.bucket_boundaries) + 1:
            raise ValueError("`bucket_batch_sizes` needs one entry more than `bucket_boundaries`")
        if element_length_function is None and len(self.column_names) != 1:
            raise ValueError("without an `element_length_function`, `column_names` must have one name")
        self.element_length_function = arguments.function("element_length_function", element_length_function or len)
        self.pad_info = _checked_pad_info(pad_info or {})
        self.pad_to_bucket_boundary = arguments.flag("pad_to_bucket_boundary", pad_to_bucket_boundary)
        self.drop_remainder = arguments.flag("drop_remainder", drop_remainder)

    def _batch(self, names: list[str], bucket: int, rows: list[Row]) -> Row:
        open_size = None
        if self.pad_to_bucket_boundary and any(None in (each[0] or ()) for each in self.pad_info.values() if each):
            if bucket == len(self.bucket_boundaries):
                raise RuntimeError(f"cannot pad to a boundary: a row's length is {self.bucket_boundaries[-1]} or more")
            open_size = self.bucket_boundaries[bucket] - 1
        return stacked(names, _pad(names, rows, self.pad_info, open_size))

    def _rows(self, *passes: Iterator[Row]) -> Iterator[Row]:
        names, measure = self.get_col_names(), self.element_length_function
        places = arguments.positions("bucket_batch_by_length", self.column_names, names)
        buckets: list[list[Row]] = [[] for _ in self.bucket_batch_sizes]
        for row in passes[0]:
            try:
                length = np.asarray(measure(*(row[at] for at in places))).item()
            except Exception as error:
                raise Failure(f"`{name_of(measure)}` failed as `element_length_function`", error).error() from error
            bucket = bisect.bisect_right(self.bucket_boundaries, length)
            buckets[bucket].append(row)
            if len(buckets[bucket]) == self.bucket_batch_sizes[bucket]:
                yield self._batch(names, bucket, buckets[bucket])
                buckets[bucket] = []
        if not self.drop_remainder:
            yield from (self._batch(names, bucket, rows) for bucket, rows in enumerate(buckets) if rows)

    def _knows_size(self) -> bool:
        return False

    def _size(self) -> int:
        return self._count()
