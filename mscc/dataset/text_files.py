"""The sources that stream rows from text files."""

from __future__ import annotations

import csv
import functools
import glob
import itertools
import os
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from mscc import log
from mscc.dataset import arguments, config
from mscc.dataset.arranging import SHUFFLE_BUFFER, shuffle_words, shuffled
from mscc.dataset.randomness import or_entropy
from mscc.dataset.rows import Reader, Row, make_row
from mscc.dataset.runs import Run, Stopped
from mscc.dataset.samplers import Shuffle, shuffles
from mscc.dataset.sources import SourceDataset

Files = str | os.PathLike[str] | list[str]
# The shuffle buffer holds about this many files.
_FILES_IN_BUFFER = 4
# A field may be a whole document, and `csv` allows only 128 KiB at first.
_LONGEST_FIELD = 2**31 - 1


def _lines(path: str) -> Iterator[str]:
    try:
        with open(path, "rb") as file:
            # Carriage returns end lines only in a file without line feeds, since a corpus may have stray ones.
            first = file.readline()
            start = [first] if first.endswith(b"\n") else first.splitlines(keepends=True)
            for number, line in enumerate(itertools.chain(start, file), 1):
                try:
                    yield line.decode("utf-8-sig" if number == 1 else "utf-8")
                except UnicodeDecodeError as error:
                    raise RuntimeError(f"{path}:{number} is not UTF-8 ({error.reason}); convert the file") from None
    except OSError as error:
        raise RuntimeError(f"cannot read {path}: {error.strerror}") from None


def _in_turn(streams: list[Iterator[Row]]) -> Iterator[Row]:
    turns = deque(streams)
    while turns:
        if (row := next(stream := turns.popleft(), None)) is not None:
            yield row
            turns.append(stream)


class _TextFiles(SourceDataset):
    """A shard is a run of rows of all files together, and the last goes on from the start to reach the same length.

    Unshuffled files take turns, as many at once as there are workers, since that is MindSpore's order.
    """

    def __init__(
        self,
        dataset_files: Files,
        num_samples: int | None,
        num_parallel_workers: int | None,
        shuffle: bool | Shuffle,
        num_shards: int | None,
        shard_id: int | None,
        cache: None,
    ) -> None:
        super().__init__((), num_parallel_workers, cache)
        self.dataset_files: list[str] = []
        for given in dataset_files if isinstance(dataset_files, list | tuple) else [dataset_files]:
            pattern = os.fspath(given)
            found = [pattern] if os.path.isfile(pattern) else glob.glob(pattern, recursive=True)
            if not (files := list(filter(os.path.isfile, found))):
                raise ValueError(f"no file matches {pattern}")
            self.dataset_files = sorted(self.dataset_files + files)
        if not self.dataset_files:
            raise ValueError("`dataset_files` is empty")
        if not isinstance(shuffle, Shuffle):
            shuffle = Shuffle.GLOBAL if shuffle is None or arguments.flag("shuffle", shuffle) else Shuffle.FALSE
        if shuffle not in (Shuffle.FALSE, Shuffle.FILES, Shuffle.GLOBAL):
            raise ValueError(f"`shuffle` must be a bool, Shuffle.FILES or Shuffle.GLOBAL, not Shuffle.{shuffle.name}")
        self._shuffle, self.num_samples = shuffle, arguments.optional_integer("num_samples", num_samples, 0) or 0
        self.num_shards, self.shard_id = arguments.shard(num_shards, shard_id)

    def _records(self, path: str) -> Iterator[Any]:
        raise NotImplementedError

    def _row(self, path: str, record: Any) -> Row:
        raise NotImplementedError

    @functools.cached_property
    def _counts(self) -> list[int]:
        counts = [sum(1 for _ in self._records(path)) for path in self.dataset_files]
        if not any(counts):
            raise RuntimeError(f"there are no rows in {', '.join(self.dataset_files)}")
        return counts

    def _shard_size(self) -> int:
        return -(-sum(self._counts) // self.num_shards)

    def _size(self) -> int:
        return min(self._shard_size(), self.num_samples or self._shard_size())

    def _block(self, run: Run, path: str, start: int, stop: int) -> Iterator[Row]:
        for record in itertools.islice(self._records(path), start, stop):
            if run.is_stopped:
                raise Stopped
            yield self._row(path, record)

    def _shard(self, run: Run, order: list[int], at_once: int) -> Iterator[Row]:
        start, stop = self.shard_id * self._shard_size(), (self.shard_id + 1) * self._shard_size()
        blocks = []
        for at in itertools.cycle(order):
            if stop <= 0:
                break
            if start < (count := self._counts[at]):
                blocks.append(self._block(run, self.dataset_files[at], max(start, 0), stop))
            start, stop = start - count, stop - count
        rows = _in_turn([itertools.chain(*blocks[first::at_once]) for first in range(at_once)])
        return itertools.islice(rows, self._size())

    def _file_orders(self, seed: int | None) -> Iterator[list[int]]:
        files = range(len(self.dataset_files))
        if self._shuffle is Shuffle.FALSE:
            return itertools.repeat(list(files))
        # All shards must agree on the order.
        return shuffles(files, itertools.count(1) if self.num_shards > 1 else map(or_entropy, itertools.repeat(seed)))

    def _open(self, run: Run) -> Reader:
        orders, at_once = run.orders(self._file_orders), self.num_parallel_workers or config.get_num_parallel_workers()
        if self._shuffle is not Shuffle.GLOBAL:
            return lambda: self._shard(run, next(orders), at_once)
        words = shuffle_words(run)
        buffer_size = max(_FILES_IN_BUFFER * (self._shard_size() // len(self.dataset_files)), SHUFFLE_BUFFER)
        return lambda: shuffled(self._shard(run, next(orders), at_once), buffer_size, next(words))

    def _must_read_to_skip(self) -> bool:
        return self._shuffle is Shuffle.GLOBAL

    def is_shuffled(self) -> bool:
        return self._shuffle is not Shuffle.FALSE

    def is_sharded(self) -> bool:
        return self.num_shards > 1


class TextFileDataset(_TextFiles):
    """Reads each line that is not empty, of UTF-8 files or glob patterns, as the string "text"."""

    def __init__(
        self,
        dataset_files: Files,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: None = None,
    ) -> None:
        super().__init__(dataset_files, num_samples, num_parallel_workers, shuffle, num_shards, shard_id, cache)
        self.column_names = ["text"]

    def _records(self, path: str) -> Iterator[str]:
        return filter(None, (line.removesuffix("\n").removesuffix("\r") for line in _lines(path)))

    def _row(self, path: str, record: str) -> Row:
        return make_row([np.array(record)], path)


class CSVDataset(_TextFiles):
    """Reads CSV files, whose first line names the columns unless `column_names` does.

    A column is int32, float32 or a string, as its entry of `column_defaults` is. An empty number is that entry.
    """

    def __init__(
        self,
        dataset_files: Files,
        field_delim: str = ",",
        column_defaults: list[Any] | None = None,
        column_names: list[str] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: None = None,
    ) -> None:
        super().__init__(dataset_files, num_samples, num_parallel_workers, shuffle, num_shards, shard_id, cache)
        self.field_delim, self.column_defaults = field_delim or ",", list(column_defaults or ())
        if len(self.field_delim) != 1 or self.field_delim in '"\r\n':
            raise ValueError(f"`field_delim` must be one character, and no quote or line end, but is {field_delim!r}")
        if not all(isinstance(each, int | float | str) for each in self.column_defaults):
            raise TypeError("`column_defaults` must hold ints, floats and strings")
        self.column_names, self._has_header = arguments.column_names("column_names", column_names), not column_names
        self._warned_of: set[str] = set()

    def _fields(self, path: str) -> Iterator[tuple[int, list[str]]]:
        csv.field_size_limit(_LONGEST_FIELD)
        reader = csv.reader(_lines(path), delimiter=self.field_delim, strict=True)
        try:
            yield from ((reader.line_num, fields) for fields in reader if fields)
        except csv.Error as error:
            raise RuntimeError(f"{path}:{reader.line_num} is damaged: {error}") from None

    def get_col_names(self) -> list[str]:
        if not self.column_names:
            first, *others = (next(self._fields(path), (0, []))[1] for path in self.dataset_files)
            for path, header in zip(self.dataset_files[1:], others, strict=True):
                if header != first:
                    raise RuntimeError(f"{path} has the columns {header}, but {self.dataset_files[0]} has {first}")
            if len(set(first)) < len(first):
                raise RuntimeError(
                    f"{self.dataset_files[0]} names a column twice; if it has no header, give `column_names`"
                )
            self.column_names = first
        if len(self.column_defaults) not in (0, len(self.column_names)):
            marks = [mark for mark in ";\t|," if len(self.column_names) == 1 and mark in self.column_names[0]]
            raise RuntimeError(
                f"`column_defaults` has {len(self.column_defaults)} entries, but {self.dataset_files[0]} has the "
                f"columns {self.column_names}" + (f"; give `field_delim={marks[0]!r}`" if marks else "")
            )
        return super().get_col_names()

    def _records(self, path: str) -> Iterator[tuple[int, list[str]]]:
        return itertools.islice(self._fields(path), int(self._has_header), None)

    def _row(self, path: str, record: tuple[int, list[str]]) -> Row:
        (line, fields), names = record, self.column_names or self.get_col_names()
        if len(fields) != len(names):
            raise RuntimeError(f"{path}:{line} has {len(fields)} fields, but the columns are {names}")
        if not any(fields) and len(fields) > 1 and path not in self._warned_of:
            self._warned_of.add(path)
            log.warning("%s:%d has only delimiters; each such line is a row of empty strings and defaults", path, line)
        row = make_row((), f"{path}:{line}")
        for name, field, default in zip(names, fields, self.column_defaults or itertools.repeat(""), strict=False):
            try:
                row.append(_parsed(field, default))
            except (ValueError, OverflowError) as error:
                raise RuntimeError(f"{path}:{line} does not fit `column_defaults` in {name!r}: {error}") from None
        return row


def _parsed(field: str, default: Any) -> Any:
    if isinstance(default, str):
        return np.array(field)
    if isinstance(default, int):
        return np.array(int(field or default), np.int32)
    return np.array(float(field or default), np.float32)
