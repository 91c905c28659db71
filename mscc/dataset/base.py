"""`Dataset`: the methods that build a pipeline, ask about it and iterate over it.

A dataset only describes its rows. `_open` starts it for one iterator, and all that changes is in what that returns.
"""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import mscc.dataset as ds  # The operations derive from `Dataset`, so they are looked up when they are used.
from mscc.dataset import arguments, randomness
from mscc.dataset.arguments import Columns
from mscc.dataset.iterators import DictIterator, TupleIterator, inline
from mscc.dataset.rows import Reader, Row
from mscc.dataset.runs import Run
from mscc.names import missing_attribute

# How many rows `output_shapes(estimate=True)` compares.
_ROWS_TO_ESTIMATE = 10


class Dataset:
    """Is a sequence of rows with named columns. Each operation returns a new dataset, and leaves this one as it is."""

    def __init__(
        self, children: Dataset | Sequence[Dataset] = (), num_parallel_workers: int | None = None, cache: None = None
    ) -> None:
        if cache is not None:
            raise NotImplementedError("there is no cache server; leave out `cache`, or keep the rows in arrays")
        self.children = [children] if isinstance(children, Dataset) else list(children)
        for child in self.children:
            if not isinstance(child, Dataset):
                raise TypeError(f"expected a Dataset, but got a {type(child).__name__}")
        self.num_parallel_workers = arguments.optional_integer("num_parallel_workers", num_parallel_workers, 1)
        self._init_step: int | None = None
        self._forget()

    def _forget(self) -> None:
        """Drops the answers that it remembers."""
        self.dataset_size: int | None = None
        self._counted: int | None = None
        self._first_row: list[tuple[list[int], np.dtype[Any]]] | None = None

    def _open(self, run: Run) -> Reader:
        readers = [child._open(run) for child in self.children]
        return lambda: self._rows(*(reader() for reader in readers))

    def _rows(self, *passes: Iterator[Row]) -> Iterator[Row]:
        """Makes a pass from one of each child, for an operation that keeps nothing between passes."""
        raise NotImplementedError(f"{type(self).__name__} has no rows; give your own source to GeneratorDataset")

    def _size(self) -> int:
        return self.children[0]._size()

    def _knows_size(self) -> bool:
        """Tells whether `_size` answers without reading rows."""
        return all(child._knows_size() for child in self.children)

    def _must_read_to_skip(self) -> bool:
        """Tells whether the order of a pass depends on the earlier ones having been read, and not only started."""
        return any(child._must_read_to_skip() for child in self.children)

    def _inline_rows(self) -> Iterator[Row]:
        return inline(self._open(Run())())

    def _count(self) -> int:
        if self._counted is None:
            self._counted = sum(1 for _ in self._inline_rows())
        return self._counted

    def map(
        self,
        operations: Any,
        input_columns: Columns | None = None,
        output_columns: Columns | None = None,
        num_parallel_workers: int | None = None,
        **kwargs: Any,
    ) -> Dataset:
        """Applies a callable, or a list of them in turn, to `input_columns`, which by default are the first column.

        With `python_multiprocessing=True`, your own functions run in worker processes.
        """
        return ds.MapDataset(self, operations, input_columns, output_columns, num_parallel_workers, **kwargs)

    def filter(
        self, predicate: Any, input_columns: Columns | None = None, num_parallel_workers: int | None = None
    ) -> Dataset:
        """Keeps the rows for which the predicate of `input_columns`, which by default are all, is true."""
        return ds.FilterDataset(self, predicate, input_columns, num_parallel_workers)

    def batch(
        self, batch_size: Any, drop_remainder: bool = False, num_parallel_workers: int | None = None, **kwargs: Any
    ) -> Dataset:
        """Stacks each `batch_size` rows. The size may be a function of a `BatchInfo`.

        `per_batch_map` takes a list for each of `input_columns` and a `BatchInfo`, and returns `output_columns`.
        """
        return ds.BatchDataset(self, batch_size, drop_remainder, num_parallel_workers, **kwargs)

    def padded_batch(
        self,
        batch_size: Any,
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        pad_info: dict[str, Any] | None = None,
    ) -> Dataset:
        """Batches, and pads each column in `pad_info` by its `(shape, value)`, or with `{}` all columns.

        A size of None is the largest in the batch.
        """
        return ds.PaddedBatchDataset(self, batch_size, drop_remainder, num_parallel_workers, pad_info)

    def bucket_batch_by_length(
        self,
        column_names: list[str],
        bucket_boundaries: list[int],
        bucket_batch_sizes: list[int],
        element_length_function: Any = None,
        pad_info: dict[str, Any] | None = None,
        pad_to_bucket_boundary: bool = False,
        drop_remainder: bool = False,
    ) -> Dataset:
        """Makes padded batches of the rows whose lengths lie between the same two boundaries."""
        return ds.BucketBatchByLengthDataset(
            self,
            column_names,
            bucket_boundaries,
            bucket_batch_sizes,
            element_length_function,
            pad_info,
            pad_to_bucket_boundary,
            drop_remainder,
        )

    def shuffle(self, buffer_size: int) -> Dataset:
        """Takes each row at random from a buffer of the next `buffer_size`."""
        return ds.ShuffleDataset(self, buffer_size)

    def repeat(self, count: int | None = None) -> Dataset:
        """Makes an epoch of `count` passes, or by default of no end."""
        return ds.RepeatDataset(self, count)

    def skip(self, count: int) -> Dataset:
        """Leaves out the first `count` rows."""
        return ds.SkipDataset(self, count)

    def take(self, count: int = -1) -> Dataset:
        """Keeps the first `count` rows."""
        return ds.TakeDataset(self, count)

    def zip(self, datasets: Dataset | Sequence[Dataset]) -> Dataset:
        """Puts the columns of other datasets beside its own, for as many rows as the shortest has."""
        return ds.ZipDataset([self, *(datasets if isinstance(datasets, list | tuple) else [datasets])])

    def concat(self, datasets: Dataset | Sequence[Dataset]) -> ds.ConcatDataset:
        """Puts the rows of other datasets after its own, as `+` does."""
        return ds.ConcatDataset([self, *(datasets if isinstance(datasets, list | tuple) else [datasets])])

    __add__ = concat

    def project(self, columns: Columns) -> Dataset:
        """Keeps these columns, in this order."""
        return ds.ProjectDataset(self, columns)

    def rename(self, input_columns: Columns, output_columns: Columns) -> Dataset:
        """Gives columns new names."""
        return ds.RenameDataset(self, input_columns, output_columns)

    def flat_map(self, func: Callable[..., Dataset]) -> Dataset:
        """Calls `func` with the columns of each row, at once, and concatenates the datasets that it returns."""
        arguments.function("func", func)
        return ds.ConcatDataset([func(*row) for row in self.create_tuple_iterator(None, 1, output_numpy=True)])

    def apply(self, apply_func: Callable[[Dataset], Dataset]) -> Dataset:
        """Returns `apply_func(self)`."""
        if not isinstance(result := arguments.function("apply_func", apply_func)(self), Dataset):
            raise TypeError(f"`apply_func` must return a Dataset, not {type(result).__name__}")
        return result

    def split(self, sizes: Sequence[float], randomize: bool = True) -> tuple[Dataset, ...]:
        """Divides the rows by counts or by fractions. The parts never overlap, with or without a seed."""
        if self.is_sharded():
            raise RuntimeError("a sharded dataset cannot be split; set a seed, split, and `use_sampler` on each part")
        arguments.flag("randomize", randomize)
        ends = list(itertools.accumulate(_split_sizes(sizes, self.get_dataset_size()), initial=0))
        # It is chosen at the first use of any part, since a program may set its seed after it splits.
        seed = functools.cache(lambda: randomness.or_entropy(randomness.current_seed()))
        return tuple(self._part(range(*pair), randomize, seed) for pair in itertools.pairwise(ends))

    def _part(self, part: range, randomize: bool, seed: Callable[[], int]) -> Dataset:
        return ds.PartDataset(self, part, randomize, seed)

    def create_tuple_iterator(
        self, columns: Columns | None = None, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False
    ) -> TupleIterator:
        """Returns an iterator that gives each row as a list of tensors. Each loop over it is one epoch."""
        return TupleIterator(self, columns, num_epochs, output_numpy, do_copy)

    def create_dict_iterator(
        self, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False
    ) -> DictIterator:
        """Returns an iterator that gives each row as a dict of tensors. Each loop over it is one epoch."""
        return DictIterator(self, num_epochs, output_numpy, do_copy)

    def __iter__(self) -> TupleIterator:
        return self.create_tuple_iterator(num_epochs=1)

    def get_dataset_size(self) -> int:
        """Returns the rows or batches in an epoch, as `len` does. Where nothing else tells, it reads them once."""
        if self.dataset_size is None:
            self.dataset_size = self._size()
        return self.dataset_size

    def __len__(self) -> int:
        return self.get_dataset_size()

    def get_col_names(self) -> list[str]:
        """Returns the names of its columns, in order."""
        return self.children[0].get_col_names()

    def _layouts(self, count: int) -> list[list[tuple[list[int], np.dtype[Any]]]]:
        return [
            [([0], np.dtype(object)) if isinstance(each, dict) else (list(each.shape), each.dtype) for each in row]
            for row in itertools.islice(self._inline_rows(), count)
        ]

    def _first_layout(self) -> list[tuple[list[int], np.dtype[Any]]]:
        if self._first_row is None:
            self._first_row = next(iter(self._layouts(1)), [])
        return self._first_row

    def output_shapes(self, estimate: bool = False) -> list[list[Any]]:
        """Returns the shapes in its first row. With `estimate`, a size that varies among the first rows is None."""
        if not arguments.flag("estimate", estimate):
            return [list(shape) for shape, _ in self._first_layout()]
        columns = ([shape for shape, _ in column] for column in zip(*self._layouts(_ROWS_TO_ESTIMATE), strict=True))
        return [[each[0] if len(set(each)) == 1 else None for each in zip(*shapes, strict=True)] for shapes in columns]

    def output_types(self) -> list[np.dtype[Any]]:
        """Returns NumPy's dtypes for the columns of its first row."""
        return [np.dtype(dtype.kind) if dtype.kind in "SU" else dtype for _, dtype in self._first_layout()]

    def get_batch_size(self) -> int:
        """Returns the size that the last `batch` was given, -1 if that varies, or 1 if there is none."""
        return self.children[0].get_batch_size() if self.children else 1

    def get_repeat_count(self) -> int:
        """Returns the count that the last `repeat` was given, or 1 if there is none."""
        return self.children[0].get_repeat_count() if self.children else 1

    def num_classes(self) -> int | None:
        """Returns how many classes its source has, if that is a folder of images."""
        return max(filter(None, (child.num_classes() for child in self.children)), default=None)

    def get_class_indexing(self) -> dict[str, int]:
        """Returns the label for each class's name, if its source is a folder of images."""
        return self.children[0].get_class_indexing() if self.children else {}

    def is_shuffled(self) -> bool:
        """Tells whether its order is random."""
        return any(child.is_shuffled() for child in self.children)

    def is_sharded(self) -> bool:
        """Tells whether it is one of several shards."""
        return any(child.is_sharded() for child in self.children)

    def set_init_step(self, init_step: int) -> None:
        """Makes new iterators start after so many rows or batches, which may span epochs."""
        self._init_step = arguments.integer("init_step", init_step, 0)

    def get_init_step(self) -> int:
        """Returns what `set_init_step` set."""
        if self._init_step is None and len(self.children) == 1:
            return self.children[0].get_init_step()
        return self._init_step or 0

    def reset(self) -> None:
        """Does nothing, as in MindSpore: each new iterator starts from the beginning."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Dataset:
        """The user's sources and functions, and the data, are shared."""
        other = copy.copy(self)
        other.children = copy.deepcopy(self.children, memo)
        return other

    def __getattr__(self, name: str) -> Any:
        raise missing_attribute(self, name)


def _split_sizes(sizes: Sequence[Any], total: int) -> list[int]:
    if not isinstance(sizes, list | tuple):
        raise TypeError(f"`sizes` must be a list, not {type(sizes).__name__}")
    if sizes and all(isinstance(size, int | np.integer) and size > 0 for size in sizes):
        if sum(sizes) != total:
            raise RuntimeError(f"the sizes of a split add up to {sum(sizes)}, but the dataset has {total} rows")
        return list(sizes)
    if not all(isinstance(size, float) and size > 0 for size in sizes) or abs(sum(sizes) - 1) >= 1e-5:
        raise ValueError(f"`sizes` must be positive ints, or positive floats that add up to 1, but is {sizes}")
    counts = [round(size * total) for size in sizes]
    # The first part that can bear it makes up for the rounding.
    lacking = total - sum(counts)
    at = next((at for at, count in enumerate(counts) if count + lacking > 0), None)
    if at is None or not all(counts):
        raise RuntimeError(f"{total} rows are too few to split by {sizes}")
    counts[at] += lacking
    return counts
