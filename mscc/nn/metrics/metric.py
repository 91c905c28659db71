"""What all metrics share."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from mscc.ir.dtypes import Array


def rearrange_inputs(func: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a metric's `update`, so that it gets the inputs that `set_indexes` chose."""

    @functools.wraps(func)
    def update(self: Metric, *inputs: Any) -> Any:
        return func(self, *([inputs[at] for at in self.indexes] if self.indexes else inputs))

    return update


class Metric:
    """Accumulates a score over batches.

    A subclass defines `clear()`, `update(*outputs)` for each batch, and `eval()`.
    """

    _indexes: list[int] | None = None

    def clear(self) -> None:
        """Forgets the batches so far."""
        raise NotImplementedError(f"{type(self).__name__} must define clear")

    def update(self, *inputs: Any) -> None:
        """Takes in one batch."""
        raise NotImplementedError(f"{type(self).__name__} must define update")

    def eval(self) -> Any:
        """Returns the score of the batches so far."""
        raise NotImplementedError(f"{type(self).__name__} must define eval")

    @property
    def indexes(self) -> list[int] | None:
        """Returns what `set_indexes` was given."""
        return self._indexes

    def set_indexes(self, indexes: list[int]) -> Metric:
        """Chooses which of its inputs `update` uses, and in what order. Returns the metric."""
        if not (isinstance(indexes, list) and all(isinstance(at, int) for at in indexes)):
            raise ValueError(f"indexes is a list of ints, not {indexes!r}")
        self._indexes = indexes
        return self

    def _convert_data(self, data: Any) -> Array:
        array = np.asarray(data)
        if array.dtype.kind in "OSU":
            raise TypeError(f"{type(self).__name__} takes tensors, arrays or lists of numbers, not {data!r}")
        return array

    def __call__(self, *inputs: Any) -> Any:
        self.clear()
        self.update(*inputs)
        return self.eval()


class Collecting(Metric):
    """Keeps a summary of each batch, from which `eval` computes the score."""

    _takes: tuple[str, ...] = ("the prediction", "the label")

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._summaries: list[Any] = []

    def _summary(self, *inputs: Any) -> Any:
        raise NotImplementedError

    def _prepared(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        arrays = map(self._convert_data, inputs)
        # Sums of 16-bit floats would overflow, or lose their terms.
        return tuple(x.astype(np.float32) if x.dtype.itemsize == 2 and x.dtype.kind in "fV" else x for x in arrays)

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        if len(inputs) != len(self._takes):
            takes = " and ".join(self._takes)
            raise ValueError(f"{type(self).__name__} takes {takes}, but got {len(inputs)} inputs")
        self._add(self._summary(*self._prepared(inputs)))

    def _add(self, summary: Any) -> None:
        self._summaries.append(summary)

    def _seen(self) -> list[Any]:
        if not self._summaries:
            raise RuntimeError(f"{type(self).__name__} has seen no examples; call update before eval")
        return self._summaries


class Summing(Collecting):
    """Keeps only the sum of the summaries, which are arrays of one shape."""

    def _add(self, summary: Any) -> None:
        summary = np.asarray(summary, np.float64)
        if self._summaries and self._summaries[0].shape != summary.shape:
            raise ValueError(f"{type(self).__name__} got another number of classes than in its earlier batches")
        self._summaries = [sum(self._summaries, summary)]

    def _totals(self) -> Any:
        return self._seen()[0]


class Ratio(Summing):
    """Divides a total by a count. A batch's summary is its part of the two."""

    def eval(self) -> float:
        total, count = self._totals()
        if not count:
            raise RuntimeError(f"{type(self).__name__} has seen no examples that count")
        return float(total / count)


class Latest(Collecting):
    """Describes one batch, the latest."""

    def _add(self, summary: Any) -> None:
        self._summaries = [summary]


def check_same_shape(prediction: Array, label: Array) -> None:
    """Raises unless the two have one shape."""
    if prediction.shape != label.shape:
        raise ValueError(f"the prediction has shape {list(prediction.shape)}, but the label has {list(label.shape)}")
