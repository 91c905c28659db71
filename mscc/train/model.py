"""The loops over a dataset."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mscc.tensors.tensor import Tensor, as_tensor
from mscc.train.callbacks import Progress, RunContext
from mscc.train.metrics import Loss, by_name


def _batches(dataset: Any) -> Iterator[tuple[Tensor, ...]]:
    for batch in dataset:
        yield tuple(map(as_tensor, batch if isinstance(batch, tuple | list) else (batch,)))


def _length(dataset: Any) -> int:
    return int(dataset.get_dataset_size() if hasattr(dataset, "get_dataset_size") else len(dataset))


@contextlib.contextmanager
def _listening(callbacks: Any) -> Iterator[Sequence[Any]]:
    given = [] if callbacks is None else list(callbacks) if isinstance(callbacks, list | tuple) else [callbacks]
    with contextlib.ExitStack() as stack:
        for callback in given:
            stack.enter_context(callback)
        yield given


def _announcer(callbacks: Sequence[Any], context: RunContext) -> Callable[[str], None]:
    def announce(event: str) -> None:
        for callback in callbacks:
            getattr(callback, f"on_{context.original_args().mode}_{event}")(context)

    return announce


def export(net: Any, *inputs: Any, file_name: str = "", file_format: str = "MINDIR", **options: Any) -> None:
    """Raises when it is called, so that a file which only imports it still runs."""
    raise NotImplementedError(
        f"mscc writes no {file_format} file; `mscc compile` makes a library of the network instead"
    )


class Model:
    """Trains and evaluates a network on datasets: anything with a length that yields batches of arrays or tensors.

    With a `loss_fn`, a batch is `(data, label)`; without one, the network takes the batch and returns the loss.
    Each step is compiled in GRAPH_MODE. `dataset_sink_mode` changes no result, and has no effect.
    """

    def __init__(
        self,
        network: Any,
        loss_fn: Any = None,
        optimizer: Any = None,
        metrics: Any = None,
        eval_network: Any = None,
        eval_indexes: Sequence[int] | None = None,
        amp_level: str = "O0",
        boost_level: str = "O0",
        **amp_options: Any,
    ) -> None:
        # Every use of `mscc.Tensor` loads this module, and most need no layers.
        from mscc import amp, nn
        from mscc.ops.operands import check_offers

        check_offers("the network", network, "a Cell", "set_train")
        self.predict_network, self._loss_fn, self._optimizer = network, loss_fn, optimizer
        self._metrics = by_name(metrics or {})
        for name, metric in self._metrics.items():
            check_offers(f"the metric {name!r}", metric, "a Metric", "update")
        if optimizer is not None:
            self.train_network = amp.build_train_network(
                network, optimizer, loss_fn, amp_level, boost_level, **amp_options
            )
        elif amp_options:
            raise ValueError(f"{', '.join(amp_options)} needs an optimizer")
        else:
            network = amp.auto_mixed_precision(network, amp_level)
            self.train_network = network if loss_fn is None else nn.WithLossCell(network, loss_fn)
        if eval_network is None and loss_fn is not None:
            eval_network, eval_indexes = nn.WithEvalCell(network, loss_fn), (0, 1, 2)
        self.eval_network, self._eval_indexes = eval_network, eval_indexes

    def _context(self, mode: str, dataset: Any, **more: Any) -> RunContext:
        state = {"network": self.predict_network, "loss_fn": self._loss_fn, "optimizer": self._optimizer}
        state |= {"train_network": self.train_network, "eval_network": self.eval_network, "dataset_sink_mode": False}
        return RunContext(Progress(mode=mode, batch_num=_length(dataset), **state, **more))

    def train(
        self,
        epoch: int,
        train_dataset: Any,
        callbacks: Any = None,
        dataset_sink_mode: bool = False,
        sink_size: int = -1,
        initial_epoch: int = 0,
    ) -> None:
        """Trains on every batch, for the epochs after `initial_epoch` up to `epoch`."""
        self.fit(epoch, train_dataset, None, 1, callbacks, dataset_sink_mode, False, sink_size, initial_epoch)

    def fit(
        self,
        epoch: int,
        train_dataset: Any,
        valid_dataset: Any = None,
        valid_frequency: int | Sequence[int] = 1,
        callbacks: Any = None,
        dataset_sink_mode: bool = False,
        valid_dataset_sink_mode: bool = False,
        sink_size: int = -1,
        initial_epoch: int = 0,
    ) -> None:
        """Works like `train`, with an evaluation every `valid_frequency` epochs, or after those listed."""
        if dataset_sink_mode and sink_size != -1:
            raise ValueError("an epoch is always the whole dataset, so sink_size must be -1")
        context = self._context("train", train_dataset, train_dataset=train_dataset, epoch_num=epoch)
        progress = context.original_args()
        progress.cur_step_num, progress.cur_epoch_num = initial_epoch * progress.batch_num, initial_epoch
        chosen = range(0, epoch + 1, valid_frequency) if isinstance(valid_frequency, int) else valid_frequency
        with _listening(callbacks) as listeners:
            announce = _announcer(listeners, context)
            announce("begin")
            while progress.cur_epoch_num < epoch and not context.get_stop_requested():
                progress.cur_epoch_num += 1
                announce("epoch_begin")
                self._train_epoch(train_dataset, context, announce)
                is_validated = valid_dataset is not None and progress.cur_epoch_num in chosen
                progress.metrics = progress.eval_results = (
                    self._evaluate(valid_dataset, listeners) if is_validated else None
                )
                announce("epoch_end")
            announce("end")

    def _train_epoch(self, dataset: Any, context: RunContext, announce: Callable[[str], None]) -> None:
        progress = context.original_args()
        for batch in _batches(dataset):
            progress.cur_step_num, progress.train_dataset_element = progress.cur_step_num + 1, batch
            announce("step_begin")
            # A callback may have evaluated the network meanwhile.
            if not (self.train_network.training and self.predict_network.training):
                self.train_network.set_train()
            progress.net_outputs = self.train_network(*batch)
            announce("step_end")
            if context.get_stop_requested():
                return

    def eval(self, valid_dataset: Any, callbacks: Any = None, dataset_sink_mode: bool = False) -> dict[str, Any]:
        """Returns each metric's score over the dataset."""
        with _listening(callbacks) as listeners:
            return self._evaluate(valid_dataset, listeners)

    def _evaluate(self, dataset: Any, callbacks: Sequence[Any]) -> dict[str, Any]:
        if not self._metrics or self.eval_network is None:
            raise ValueError("an evaluation needs metrics, and a loss_fn or an eval_network")
        context = self._context("eval", dataset, valid_dataset=dataset, cur_step_num=0, cur_epoch_num=1)
        progress, announce = context.original_args(), _announcer(callbacks, context)
        self.eval_network.set_train(False)
        for metric in self._metrics.values():
            metric.clear()
        announce("begin")
        announce("epoch_begin")
        for batch in _batches(dataset):
            progress.cur_step_num += 1
            announce("step_begin")
            progress.net_outputs = self.eval_network(*batch)
            self._update_metrics(progress.net_outputs)
            announce("step_end")
        announce("epoch_end")
        progress.metrics = scores = {name: metric.eval() for name, metric in self._metrics.items()}
        announce("end")
        return scores

    def _update_metrics(self, outputs: Any) -> None:
        given = tuple(outputs) if isinstance(outputs, tuple | list) else (outputs,)
        for metric in self._metrics.values():
            if self._eval_indexes is None:
                metric.update(*given)
            else:
                loss, prediction, label = (given[at] for at in self._eval_indexes)
                metric.update(*((loss,) if isinstance(metric, Loss) else (prediction, label)))

    def predict(self, *predict_data: Any) -> Any:
        """Returns the network's result, out of training mode."""
        return self.predict_network.set_train(False)(*predict_data)
