"""Takes the batches of a dataset to a step, one by one or as MindSpore's data sinks do."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from mscc.jit_cache.jit import jit
from mscc.nn.cell import Cell
from mscc.ops.operands import check_at_least
from mscc.tensors.context import GRAPH_MODE, settings
from mscc.tensors.tensor import as_tensor

Batch = tuple[Any, ...]


def batch_count(dataset: Any) -> int:
    """Returns how many batches an epoch has."""
    if hasattr(dataset, "get_dataset_size"):
        return int(dataset.get_dataset_size())
    if not hasattr(dataset, "__len__"):
        raise TypeError(f"a dataset has `get_dataset_size` or a length, but this {type(dataset).__name__} has neither")
    return len(dataset)


def check_sink_size(sink_size: int) -> None:
    """Raises unless it is a number of steps, or -1 for a whole epoch."""
    if sink_size != -1:
        check_at_least(1, sink_size=sink_size)


class DatasetHelper:
    """Gives an epoch of batches each time that it is iterated over, for `epoch_num` epochs or with -1 for any number.

    With `dataset_sink_mode` it gives empty tuples instead, and the Cell from `connect_network_with_dataset` takes the
    batches itself. An iteration is then `sink_size` steps, all within one call in GRAPH_MODE.
    """

    def __init__(self, dataset: Any, dataset_sink_mode: bool = True, sink_size: int = -1, epoch_num: int = 1) -> None:
        check_sink_size(sink_size)
        self._dataset, self._sinks = dataset, dataset_sink_mode
        self._sink_size = batch_count(dataset) if sink_size == -1 else sink_size
        self.steps_per_call = self._sink_size if dataset_sink_mode and settings["mode"] == GRAPH_MODE else 1
        self._is_pipeline = hasattr(dataset, "create_tuple_iterator")
        epochs = -1 if dataset_sink_mode else epoch_num
        self._source = dataset.create_tuple_iterator(num_epochs=epochs) if self._is_pipeline else dataset
        self._rest: Iterator[Batch] = iter(())

    def __iter__(self) -> Iterator[Batch]:
        return itertools.repeat((), self._sink_size // self.steps_per_call) if self._sinks else self._epoch()

    def _epoch(self) -> Iterator[Batch]:
        batches = (batch if isinstance(batch, tuple | list) else (batch,) for batch in self._source)
        return map(tuple, batches) if self._is_pipeline else (tuple(map(as_tensor, batch)) for batch in batches)

    def next_batch(self) -> Batch:
        """Returns the next batch, which after an epoch's last is the first of another."""
        if (batch := next(self._rest, None)) is None:
            self._rest = self._epoch()
            if (batch := next(self._rest, None)) is None:
                raise ValueError("the dataset has no batches")
        return batch

    def types_shapes(self) -> tuple[list[Any], list[Any]]:
        """Returns the dtypes and the shapes of a batch."""
        batch = DatasetHelper(self._dataset, False).next_batch()
        return [each.dtype for each in batch], [list(each.shape) for each in batch]

    def sink_size(self) -> int:
        """Returns how many steps an iteration has in sink mode."""
        return self._sink_size

    def stop_send(self) -> None:
        """Does nothing, since batches are taken as they are needed."""

    continue_send = stop_send

    def release(self) -> None:
        """Ends the threads and processes that prepare its batches."""
        if self._is_pipeline and hasattr(self._source, "stop"):
            self._source.stop()


class ConnectedNetwork(Cell):
    """Calls `network` on the next batches of a dataset, or on the inputs that it is given."""

    def __init__(self, network: Cell, helper: DatasetHelper, step: Callable[..., Any] | None = None) -> None:
        super().__init__(auto_prefix=False)
        self.network, self.training = network, network.training
        self._helper, self._step = helper, step

    def __call__(self, *inputs: Any) -> Any:
        step, outputs = self._step or self.network, None
        if inputs:
            return step(*inputs)
        for _ in range(self._helper.steps_per_call):
            outputs = step(*self._helper.next_batch())
        return outputs

    def __getattr__(self, name: str) -> Any:
        """Lets a callback that knows of no sink find the step's `optimizer` and the like."""
        if name.startswith("_") or "network" not in vars(self):
            raise AttributeError(name)
        return getattr(self.network, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_") or name in ("network", "training"):
            super().__setattr__(name, value)
        else:
            setattr(self.network, name, value)


def connect_network_with_dataset(network: Cell, dataset_helper: DatasetHelper) -> Cell:
    """Returns a Cell without arguments, which runs `network` on the next batches of a helper in sink mode."""
    if not dataset_helper._sinks:
        raise RuntimeError("without dataset_sink_mode the helper gives the batches itself; call the network on those")
    return ConnectedNetwork(network.network if isinstance(network, ConnectedNetwork) else network, dataset_helper)


def data_sink(
    fn: Callable[..., Any], dataset: Any, sink_size: int = 1, jit_config: Any = None, input_signature: Any = None
) -> Callable[[], Any]:
    """Returns a function that calls `fn` on the next `sink_size` batches, and returns the last result.

    The dataset starts again when it runs out. With a `jit_config` or an `input_signature`, `fn` is compiled.
    """
    check_at_least(1, sink_size=sink_size)
    step = fn if jit_config is None and input_signature is None else jit(fn, input_signature)
    helper = DatasetHelper(dataset, True, sink_size)

    @functools.wraps(fn, updated=())
    def run() -> Any:
        for _ in range(sink_size - 1):
            step(*helper.next_batch())
        return step(*helper.next_batch())

    return run
