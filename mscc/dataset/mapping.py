"""`map` and `filter`, which call a function on each row."""

from __future__ import annotations

import contextlib
import enum
import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from mscc import log
from mscc.dataset import arguments, config, randomness, workers
from mscc.dataset.arguments import Columns
from mscc.dataset.base import Dataset
from mscc.dataset.columns import Replacement
from mscc.dataset.rows import Reader, Row, as_column, as_operand, detached, make_row, writable
from mscc.dataset.runs import Failure, Run, Stopped, lock_of, name_of
from mscc.dataset.transforms import Compose

# The number of the pass, the number of the row, the row's file, and the values so far or else a Failure.
_Item = tuple[int, int, str | None, Any]


def _is_pure(thing: Any) -> bool:
    """Tells whether it is a transform of the library's, with no state and no user code. Any thread may run it."""
    if isinstance(thing, list | tuple):
        return all(map(_is_pure, thing))
    if not callable(thing) or isinstance(thing, type | enum.Enum):
        return True
    is_own = type(thing).__module__.startswith("mscc.dataset.") and not getattr(thing, "_keeps_state", False)
    return is_own and all(map(_is_pure, getattr(thing, "__dict__", {}).values()))


def _flattened(operations: Iterable[Any]) -> Iterator[Any]:
    for each in operations:
        yield from _flattened(each.transforms) if type(each) is Compose else [each]


def _task(steps: list[tuple[Any, int]], *, shares: bool = False) -> workers.Task:
    """Returns the function that applies these operations, each with its random stream, to an item."""
    state, guard = randomness.state, contextlib.nullcontext if shares else lock_of
    guarded = [(operation, stream, None if _is_pure(operation) else guard(operation)) for operation, stream in steps]

    def apply(item: _Item) -> _Item:
        number, position, origin, values = item
        if type(values) is Failure:
            return item
        try:
            for operation, stream, lock in guarded:
                state.key = stream, number, position
                if lock is None:
                    result = operation(*(values if type(values[0]) is np.ndarray else map(as_operand, values)))
                else:
                    with lock:
                        result = detached(operation(*map(writable, values)))
                values = result if isinstance(result, tuple) else (result,)
        except Exception as error:
            values = Failure(f"`{name_of(operation)}` failed in `map` on {origin or f'row {position}'}", error)
        return number, position, origin, values

    return apply


class MapDataset(Dataset):
    """Is what `map` returns."""

    def __init__(
        self,
        input_dataset: Dataset,
        operations: Any = None,
        input_columns: Columns | None = None,
        output_columns: Columns | None = None,
        num_parallel_workers: int | None = None,
        python_multiprocessing: bool = False,
        cache: None = None,
        callbacks: None = None,
        max_rowsize: Any = None,
        offload: bool | None = None,
    ) -> None:
        super().__init__(input_dataset, num_parallel_workers, cache)
        if callbacks:
            raise NotImplementedError("`map` has no callbacks; change the operations' state from the training loop")
        self.operations = list(operations) if isinstance(operations, list | tuple) else [operations]
        for operation in self.operations:
            if isinstance(operation, type):
                raise ValueError(
                    f"`map` was given the class {operation.__name__}; make one, as in {operation.__name__}()"
                )
            if not callable(operation):
                raise ValueError(f"an operation of `map` must be callable, but is a {type(operation).__name__}")
        self.input_columns = arguments.column_names("input_columns", input_columns)
        self.output_columns = arguments.column_names("output_columns", output_columns)
        self.python_multiprocessing = arguments.flag("python_multiprocessing", python_multiprocessing)

    def _replacement(self) -> Replacement:
        names = self.children[0].get_col_names()
        return Replacement("map", names, self.input_columns or names[:1], self.output_columns)

    def get_col_names(self) -> list[str]:
        return self._replacement().names

    def _mappers(self, run: Run) -> list[workers.Mapper]:
        operations = list(_flattened(self.operations))
        steps = list(zip(operations, randomness.streams(run.seed, operations), strict=True))
        count = self.num_parallel_workers or config.get_num_parallel_workers()
        per_message = workers.ROWS_PER_MESSAGE if self.get_batch_size() == 1 else 1
        user_code = [each for each in operations if not _is_pure(each)]
        if user_code and self.python_multiprocessing and workers.may_fork(run):
            return [workers.on_processes(run, _task(steps), count, per_message, user_code)]
        if user_code and not self.python_multiprocessing and workers.may_share(run, self.num_parallel_workers):
            return [workers.on_threads(run, _task(steps, shares=True), count, per_message)]
        return [
            workers.on_threads_if_large(run, _task(list(group)), count, per_message)
            if is_pure
            else workers.serially(_task(list(group)))
            for is_pure, group in itertools.groupby(steps, lambda step: _is_pure(step[0]))
        ]

    def _open(self, run: Run) -> Reader:
        reader, mappers, numbers = self.children[0]._open(run), self._mappers(run), itertools.count()
        replacement, on_error = self._replacement(), config.get_error_samples_mode()
        places, outputs = replacement.inputs, replacement.outputs

        def items(rows: Iterator[Row], number: int, waiting: deque[Row]) -> Iterator[_Item]:
            for position, row in enumerate(rows):
                if run.is_stopped:
                    raise Stopped
                waiting.append(row)
                yield number, position, row.origin, [row[at] for at in places]

        def results(rows: Iterator[Row], number: int) -> Iterator[Row | Failure]:
            waiting: deque[Row] = deque()
            mapped = items(rows, number, waiting)
            for mapper in mappers:
                mapped = mapper(mapped)
            for _, position, origin, values in mapped:
                row = waiting.popleft()
                if type(values) is Failure:
                    yield values
                elif len(values) != len(outputs):
                    raise RuntimeError(
                        f"the operations of `map` returned {len(values)} values for the columns {outputs}; "
                        "name one for each in `output_columns`"
                    )
                else:
                    try:
                        row = make_row(replacement.apply(row, list(map(as_column, values))), origin)
                    except (TypeError, ValueError) as error:
                        yield Failure(f"`map` cannot keep its result for {origin or f'row {position}'}", error)
                    else:
                        yield row

        return lambda: _without_failures(results(reader(), next(numbers)), on_error)


def _without_failures(results: Iterator[Row | Failure], mode: config.ErrorSamplesMode) -> Iterator[Row]:
    replaces = mode is config.ErrorSamplesMode.REPLACE
    spare: Row | None = None
    owed: list[Failure] = []
    for result in results:
        if isinstance(result, Row):
            if replaces:
                spare = make_row(map(detached, result), result.origin)
            yield result
        elif mode is config.ErrorSamplesMode.RETURN:
            raise result.error()
        else:
            log.warning("%s; the row is %s", result.message, "replaced" if replaces else "skipped")
            if replaces:
                owed.append(result)
        while owed and spare is not None:
            owed.pop()
            yield make_row(map(detached, spare), spare.origin)
    if owed:
        raise owed[0].error()


class FilterDataset(Dataset):
    """Is what `filter` returns."""

    def __init__(
        self,
        input_dataset: Dataset,
        predicate: Any,
        input_columns: Columns | None = None,
        num_parallel_workers: int | None = None,
    ) -> None:
        super().__init__(input_dataset, num_parallel_workers)
        self.predicate = arguments.function("predicate", predicate)
        self.input_columns = arguments.column_names("input_columns", input_columns)

    def _rows(self, *passes: Iterator[Row]) -> Iterator[Row]:
        names, lock = self.get_col_names(), lock_of(self.predicate)
        places = arguments.positions("filter", self.input_columns or names, names)
        for position, row in enumerate(passes[0]):
            try:
                with lock:
                    is_kept = bool(self.predicate(*(writable(row[at]) for at in places)))
            except Exception as error:
                what = f"`{name_of(self.predicate)}` failed in `filter` on {row.origin or f'row {position}'}"
                raise Failure(what, error).error() from error
            if is_kept:
                yield row

    def _knows_size(self) -> bool:
        return False

    def _size(self) -> int:
        return self._count()
