"""Iterators, each of which runs its pipeline on a thread while the caller does something else."""

from __future__ import annotations

import os
import queue
import threading
import weakref
from collections import deque
from collections.abc import Iterator as Rows
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from mscc.dataset import arguments, config, randomness
from mscc.dataset.rows import Row, is_text, writable
from mscc.dataset.runs import Run, is_in_user_code
from mscc.ir.dtypes import Array
from mscc.tensors.tensor import Tensor

if TYPE_CHECKING:
    from mscc.dataset.base import Dataset

Self = TypeVar("Self")
# The seconds after which a waiting consumer looks for a Ctrl-C, which need not interrupt its wait.
_POLL_INTERVAL = 0.1


class TextArray(np.ndarray[Any, Any]):
    """Holds strings or bytes, which no tensor can. It has `asnumpy`, so that a loop may treat all columns alike."""

    def asnumpy(self) -> Array:
        return np.asarray(self)

    numpy = asnumpy

    def __repr__(self) -> str:
        return repr(self.asnumpy())


def _delivered(value: Any, as_numpy: bool) -> Any:
    if isinstance(value, np.ndarray | np.generic | int | float | complex | str | bytes):
        array = writable(np.asarray(value))
        if as_numpy or array.dtype.kind == "O":
            return array
        return array.view(TextArray) if is_text(array) else Tensor.from_numpy(array)
    if isinstance(value, dict):
        return {key: _delivered(each, as_numpy) for key, each in value.items()}
    return type(value)(_delivered(each, as_numpy) for each in value) if type(value) in (list, tuple) else value


def _next_inline(rows: Rows[Row]) -> Row | None:
    """Makes a row in the caller's thread, and leaves that thread's own random sequence as it was."""
    key = randomness.state.key
    try:
        return next(rows, None)
    finally:
        randomness.state.key = key


def inline(rows: Rows[Row]) -> Rows[Row]:
    return iter(lambda: _next_inline(rows), None)


class _Prefetcher:
    """Makes one epoch's rows ahead of time. Its queues are reentrant, since a finalizer may stop it at any moment."""

    def __init__(self, run: Run, rows: Rows[Row], depth: int) -> None:
        self._ready: queue.SimpleQueue[Row | BaseException | None] = queue.SimpleQueue()
        # The thread is woken when half of the room is free, which spares it most switches.
        self._room: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._taken, self._refill = 0, (depth + 1) // 2
        self._thread = threading.Thread(target=self._fill, args=(run, rows, depth), name="mscc-dataset", daemon=True)
        self._thread.start()

    def _fill(self, run: Run, rows: Rows[Row], room: int) -> None:
        try:
            for row in rows:
                self._ready.put(row)
                room = room - 1 or self._room.get()
                if run.is_stopped:
                    break
            self._ready.put(None)
        except BaseException as error:
            self._ready.put(error)

    def take(self) -> Row | None:
        while True:
            try:
                row = self._ready.get(timeout=_POLL_INTERVAL)
                break
            except queue.Empty:
                continue
        self._taken += 1
        if self._taken % self._refill == 0:
            self._room.put(self._refill)
        if isinstance(row, BaseException):
            raise row
        return row

    def join(self, run: Run) -> None:
        self._room.put(1)
        run.join(self._thread)


class _Pipeline:
    """Holds all that an iterator has started. No thread refers to the iterator, so dropping that can stop them."""

    def __init__(self, dataset: Dataset, first_step: int) -> None:
        # Other threads would wait for the user's object, if a call of it has made this iterator.
        self.run = Run(has_workers=not (config.get_debug_mode() or is_in_user_code()))
        self._depth, self._pid = config.get_prefetch_size(), os.getpid()
        self._rows: Rows[Row] | None = None
        self._prefetcher: _Prefetcher | None = None
        try:
            self._reader = dataset._open(self.run)
            epochs, self._skipped = divmod(first_step, dataset.get_dataset_size()) if first_step else (0, 0)
            for self.run.epoch in range(1, epochs + 1):
                rows = self._reader()
                if dataset._must_read_to_skip():  # The limit is for an epoch without an end.
                    deque(islice(inline(rows), dataset.get_dataset_size() + 1), 0)
        except BaseException:
            self.stop()
            raise

    def next_row(self) -> Row | None:
        """Returns None at the end of an epoch. The next does not start until a row of it is asked for."""
        if os.getpid() != self._pid:
            raise RuntimeError("an iterator does not survive a fork; make a new one from the dataset in this process")
        if self._rows is None:
            self._rows, self._skipped = islice(self._reader(), self._skipped, None), 0
            if self.run.has_workers:
                self._prefetcher = _Prefetcher(self.run, self._rows, self._depth)
        row = _next_inline(self._rows) if self._prefetcher is None else self._prefetcher.take()
        if row is None:
            self._end_epoch()
            self.run.epoch += 1
        return row

    def _end_epoch(self) -> None:
        if self._prefetcher is not None:
            self._prefetcher.join(self.run)
        self._rows = self._prefetcher = None

    def stop(self) -> None:
        if os.getpid() == self._pid:
            self.run.stop()
            self._end_epoch()


class Iterator:
    """Gives a dataset's rows. It raises StopIteration at the end of each epoch, and then goes on with the next."""

    def __init__(self, dataset: Dataset, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False):
        self._epochs = arguments.count_or_all("num_epochs", num_epochs)
        self._as_numpy = arguments.flag("output_numpy", output_numpy)
        arguments.flag("do_copy", do_copy)
        self._names = dataset.get_col_names()
        self._pipeline = _Pipeline(dataset, dataset.get_init_step())
        self._stop = weakref.finalize(self, self._pipeline.stop)
        # Threads that share an iterator get each row once.
        self._turn = threading.Lock()

    def _next_columns(self) -> list[Any]:
        run = self._pipeline.run
        with self._turn:
            if 0 < self._epochs <= run.epoch:
                raise RuntimeError(
                    f"this iterator has given all of its num_epochs={self._epochs}; make a new one, or ask for more"
                )
            if run.is_stopped:
                raise RuntimeError("this iterator was stopped, by `stop` or by an error; make a new one")
            try:
                row = self._pipeline.next_row()
            except BaseException:
                self._stop()
                raise
        if row is None:
            if run.epoch == self._epochs:
                self._stop()
            raise StopIteration
        return [_delivered(column, self._as_numpy) for column in row]

    def __iter__(self: Self) -> Self:
        return self

    def __deepcopy__(self: Self, memo: dict[int, Any]) -> Self:
        return self

    def get_col_names(self) -> list[str]:
        """Returns the names of its columns."""
        return list(self._names)

    def stop(self) -> None:
        """Ends its threads and processes, as dropping it does."""
        self._stop()

    release = stop


class TupleIterator(Iterator):
    """Gives each row as a list."""

    def __init__(
        self,
        dataset: Dataset,
        columns: arguments.Columns | None = None,
        num_epochs: int = -1,
        output_numpy: bool = False,
        do_copy: bool = False,
    ) -> None:
        super().__init__(dataset if columns is None else dataset.project(columns), num_epochs, output_numpy, do_copy)

    def __next__(self) -> list[Any]:
        return self._next_columns()


class DictIterator(Iterator):
    """Gives each row as a dict by the columns' names."""

    def __next__(self) -> dict[str, Any]:
        return dict(zip(self._names, self._next_columns(), strict=True))
