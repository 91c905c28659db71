"""The loops over a dataset."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mscc import amp, nn
from mscc.nn.metrics import Loss, get_metrics
from mscc.ops.operands import check_at_least, check_offers
from mscc.staging.objects.source import is_mscc
from mscc.tensors.context import settings
from mscc.tensors.ranks import get_auto_parallel_context
from mscc.train.callbacks.callback import CallbackList, Progress, RunContext
from mscc.train.callbacks.monitors import TimeMonitor
from mscc.train.feeding import ConnectedNetwork, DatasetHelper, batch_count, check_sink_size
from mscc.train.stepping import Step


def export(net: Any, *inputs: Any, file_name: str = "", file_format: str = "MINDIR", **options: Any) -> None:
    """Raises when it is called, so that a file which only imports it still runs."""
    raise NotImplementedError(
        f"mscc writes no {file_format} file; `mscc compile` makes a library of the network instead"
    )


def _sinks(dataset_sink_mode: bool) -> bool:
    """As in MindSpore, only a GPU has a data sink."""
    if not isinstance(dataset_sink_mode, bool):
        raise TypeError(f"dataset_sink_mode is a bool, not {type(dataset_sink_mode).__name__}")
    return dataset_sink_mode and settings["device_target"] != "CPU"


def _wrapped(cell: Any) -> Iterator[nn.Cell]:
    """Yields a training step, the network with its loss inside that, and so on."""
    while isinstance(cell, nn.Cell):
        yield cell
        cell = cell._cells.get("network", cell._cells.get("_backbone"))


@contextlib.contextmanager
def _feeding(dataset: Any, sinks: bool = False, sink_size: int = -1, epochs: int = 1) -> Iterator[DatasetHelper]:
    """Ends the dataset's workers with the run, though a callback or a traceback may keep the helper."""
    helper = DatasetHelper(dataset, sinks, sink_size, epochs)
    try:
        yield helper
    finally:
        helper.release()


def _finish_epoch(dataset: Any) -> None:
    if hasattr(dataset, "create_tuple_iterator") and hasattr(dataset, "reset"):
        dataset.reset()


class Model:
    """Trains and evaluates a network on datasets: those of `mscc.dataset`, or any sequence of batches.

    With a `loss_fn`, a batch is `(data, label)`; without one, the network takes the batch and returns the loss. Without
    an `optimizer`, the network is the whole step. `eval_indexes` are the positions of the loss, the prediction and the
    label among the results of `eval_network`; without them, each metric gets all. The keywords go to
    `amp.build_train_network`.
    """

    # Counts the times that any Model left training mode. Another Model may hold the same layers.
    _evaluations = 0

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
        **kwargs: Any,
    ) -> None:
        check_offers("the network", network, "a Cell", "set_train")
        self._network, self._loss_fn, self._optimizer = network, loss_fn, optimizer
        self._metric_fns = get_metrics(metrics) or {}
        self._loss_scale_manager: Any = kwargs.get("loss_scale_manager")
        boost_level = kwargs.pop("acc_level", boost_level)
        kwargs.pop("boost_config_dict", None)  # It configures the levels that are refused.
        if unknown := kwargs.keys() - {"loss_scale_manager", "keep_batchnorm_fp32", "cast_model_type"}:
            raise ValueError(f"Model has no argument {', '.join(sorted(unknown))}")
        if optimizer is not None:
            step = amp.build_train_network(network, optimizer, loss_fn, amp_level, boost_level, **kwargs)
        elif self._loss_scale_manager is not None:
            raise ValueError("loss_scale_manager needs an optimizer")
        else:
            amp.auto_mixed_precision(network, amp_level)
            step = network if loss_fn is None else nn.WithLossCell(network, loss_fn)
        self._train_network = self._with_declared_inputs(step)
        if eval_network is None and loss_fn is not None:
            eval_network = nn.WithEvalCell(network, loss_fn, amp_level in ("O2", "O3", "auto"))
            eval_network, eval_indexes = self._with_declared_inputs(eval_network), (0, 1, 2)
        if eval_indexes is not None and len(eval_indexes) != 3:
            raise ValueError(f"eval_indexes has the positions of the loss, prediction and label, not {eval_indexes}")
        self._eval_network, self._eval_indexes = eval_network, eval_indexes
        self._steps: dict[int, Step] = {}

    def _with_declared_inputs(self, wrapper: nn.Cell) -> nn.Cell:
        """Passes on what `set_inputs` declared for the network and for its loss."""
        if declared := self._network.get_inputs():
            of_loss = self._loss_fn.get_inputs() if isinstance(self._loss_fn, nn.Cell) else None
            wrapper.set_inputs(*declared, *(of_loss or ())[1:])
        return wrapper

    def _step_of(self, network: nn.Cell) -> Step:
        return self._steps.setdefault(id(network), Step(network))

    @property
    def train_network(self) -> Any:
        """Returns the Cell that takes one step of training."""
        return self._train_network

    @property
    def eval_network(self) -> Any:
        """Returns the Cell whose results go to the metrics."""
        return self._eval_network

    @property
    def predict_network(self) -> Any:
        """Returns the network."""
        return self._network

    def _progress(self, callbacks: CallbackList) -> Progress:
        return Progress(
            network=self._network,
            train_network=self._train_network,
            eval_network=self._eval_network,
            loss_fn=self._loss_fn,
            optimizer=self._optimizer,
            loss_scale_mananger=self._loss_scale_manager,  # MindSpore spells it so.
            parallel_mode=get_auto_parallel_context("parallel_mode"),
            device_number=get_auto_parallel_context("device_num"),
            list_callback=callbacks.callbacks,
            cur_step_num=0,
        )

    def train(
        self,
        epoch: int,
        train_dataset: Any,
        callbacks: Any = None,
        dataset_sink_mode: bool = False,
        sink_size: int = -1,
        initial_epoch: int = 0,
    ) -> None:
        """Trains on every batch, for the epochs after `initial_epoch` up to `epoch`.

        With `dataset_sink_mode` on a GPU, an epoch is `sink_size` steps, which in GRAPH_MODE are one for the callbacks.
        """
        Model.fit(self, epoch, train_dataset, None, 1, callbacks, dataset_sink_mode, False, sink_size, initial_epoch)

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
        check_at_least(0, initial_epoch=initial_epoch)
        check_at_least(initial_epoch + 1, epoch=epoch)
        check_sink_size(sink_size)
        if not isinstance(valid_frequency, list | tuple | range | set):
            check_at_least(1, valid_frequency=valid_frequency)
        chosen = range(0, epoch + 1, valid_frequency) if isinstance(valid_frequency, int) else valid_frequency
        if valid_dataset is not None:
            self._check_evaluation()
        if not (size := batch_count(train_dataset)):
            raise ValueError("the dataset has no batches; with drop_remainder, it needs at least a batch of examples")
        sinks, batch_num = _sinks(dataset_sink_mode), sink_size if dataset_sink_mode and sink_size > 0 else size
        if batch_num != size and not sinks:
            message = f"as in MindSpore, an epoch on the CPU is all {size} batches, and not sink_size={sink_size}"
            warnings.warn(message, stacklevel=3)

        # The iterator is for all the epochs, since it counts those that `set_init_step` skips.
        with CallbackList(callbacks) as listeners, _feeding(train_dataset, sinks, batch_num, epoch) as helper:
            step = self._step_of(self._train_network)
            step.plan((epoch - initial_epoch) * (batch_num if sinks else size))
            connected = ConnectedNetwork(self._train_network.set_train(), helper, step)
            progress = self._progress(listeners)
            progress.update(mode="train", epoch_num=epoch - initial_epoch, cur_epoch_num=initial_epoch)
            progress.update(train_dataset=train_dataset, train_dataset_element=None, batch_num=batch_num)
            progress.update(dataset_sink_mode=sinks, last_save_ckpt_step=None, latest_ckpt_file=None, initial_step=None)
            if sinks:
                progress.update(sink_size=batch_num, dataset_helper=helper)
            if dataset_sink_mode:  # A program that asks for a sink looks for the step inside one.
                progress.train_network = connected
            context, self._evaluations_seen = RunContext(progress), Model._evaluations
            listeners.announce("on_train_begin", context)
            for number in range(initial_epoch + 1, epoch + 1):
                progress.cur_epoch_num = number
                listeners.announce("on_train_epoch_begin", context)
                self._train_epoch(connected, helper, listeners, context)
                if valid_dataset is not None and number in chosen:
                    self._validate(valid_dataset, listeners, progress, valid_dataset_sink_mode)
                _finish_epoch(train_dataset)
                listeners.announce("on_train_epoch_end", context)
                progress.pop("metrics", None)
                progress.pop("eval_results", None)
                if context.get_stop_requested():
                    break
            listeners.announce("on_train_end", context)

    def _train_epoch(self, step: nn.Cell, helper: DatasetHelper, listeners: CallbackList, context: RunContext) -> None:
        progress, manager = context.original_args(), self._loss_scale_manager
        reports_overflow = manager is not None and isinstance(self._train_network, nn.TrainOneStepWithLossScaleCell)
        wrapped = [*_wrapped(self._train_network), self._network]
        for batch in helper:
            if batch and self._loss_fn is not None and len(batch) != 2:
                raise ValueError(
                    f"with a loss_fn, a batch is the data and the label, but this has {len(batch)} columns; "
                    "for more, give Model a network that returns its loss"
                )
            progress.cur_step_num += helper.steps_per_call
            progress.train_dataset_element = batch
            listeners.announce("on_train_step_begin", context)
            # A callback may have evaluated the network. One that froze only some layers is left its way.
            if self._evaluations_seen != Model._evaluations or not all(cell.training for cell in wrapped):
                self._evaluations_seen = Model._evaluations
                step.set_train()
            try:
                progress.net_outputs = outputs = step(*batch)
            except FloatingPointError as error:
                error.args = (f"{error}\n  in step {progress.cur_step_num}, of epoch {progress.cur_epoch_num}",)
                raise
            if reports_overflow and not progress.dataset_sink_mode:
                manager.update_loss_scale(bool(outputs[1]))
            listeners.announce("on_train_step_end", context)
            if context.get_stop_requested() and not progress.dataset_sink_mode:
                return

    def _validate(self, dataset: Any, listeners: CallbackList, progress: Progress, dataset_sink_mode: bool) -> None:
        """Evaluates within a run of training, in which mscc's own callbacks would mistake its steps for theirs."""
        told = [each for each in listeners.callbacks if isinstance(each, TimeMonitor) or not is_mscc(type(each))]
        kept = {name: progress.get(name) for name in ("mode", "cur_step_num", "batch_num", "net_outputs")}
        kept["dataset_sink_mode"] = progress.dataset_sink_mode
        self._evaluate(dataset, CallbackList(told), progress, dataset_sink_mode)
        progress.update(kept)

    def eval(self, valid_dataset: Any, callbacks: Any = None, dataset_sink_mode: bool = False) -> dict[str, Any]:
        """Returns each metric's score over the dataset."""
        self._check_evaluation()
        with CallbackList(callbacks) as listeners:
            progress = self._progress(listeners)
            progress.cur_epoch_num = 1
            return self._evaluate(valid_dataset, listeners, progress, dataset_sink_mode)
        return {}  # A callback has suppressed an error.

    def _check_evaluation(self) -> None:
        if not self._metric_fns or self._eval_network is None:
            raise ValueError("an evaluation needs metrics, and a loss_fn or an eval_network")

    def _evaluate(self, dataset: Any, listeners: CallbackList, progress: Progress, sink_mode: bool) -> dict[str, Any]:
        progress.update(mode="eval", valid_dataset=dataset, batch_num=batch_count(dataset), cur_step_num=0)
        progress.dataset_sink_mode = _sinks(sink_mode)
        context, step = RunContext(progress), self._step_of(self._eval_network)
        step.plan(progress.batch_num)
        for metric in self._metric_fns.values():
            metric.clear()
        listeners.announce("on_eval_begin", context)
        self._leave_training(self._eval_network)
        listeners.announce("on_eval_epoch_begin", context)
        outputs: tuple[Any, ...] = ()
        with _feeding(dataset) as helper:
            for batch in helper:
                progress.cur_step_num += 1
                progress.eval_dataset_element = batch
                listeners.announce("on_eval_step_begin", context)
                progress.net_outputs = result = step(*batch)
                listeners.announce("on_eval_step_end", context)
                outputs = tuple(result) if isinstance(result, tuple | list) else (result,)
                self._update_metrics(outputs)
                if context.get_stop_requested():
                    break
        listeners.announce("on_eval_epoch_end", context)
        _finish_epoch(dataset)
        progress.metrics = scores = {name: metric.eval() for name, metric in self._metric_fns.items()}
        if "epoch_num" in progress:
            progress.eval_results = dict(scores)
            if outputs and self._eval_indexes is not None:  # As in MindSpore, it is the loss of the last batch.
                progress.eval_results["eval_loss"] = float(np.mean(np.asarray(outputs[self._eval_indexes[0]])))
        listeners.announce("on_eval_end", context)
        return scores

    def _update_metrics(self, outputs: tuple[Any, ...]) -> None:
        indexes = self._eval_indexes
        if indexes is not None and max(indexes) >= len(outputs):
            raise ValueError(f"eval_indexes is {list(indexes)}, but eval_network has {len(outputs)} results")
        for metric in self._metric_fns.values():
            if indexes is None:
                metric.update(*outputs)
            else:
                metric.update(*(outputs[at] for at in (indexes[:1] if isinstance(metric, Loss) else indexes[1:])))

    @staticmethod
    def _leave_training(network: nn.Cell) -> None:
        Model._evaluations += 1
        network.set_train(False)

    def predict(self, *predict_data: Any, backend: str | None = None, config: Any = None) -> Any:
        """Returns the network's result, out of training mode. Every `backend` means mscc's own."""
        if backend not in (None, "lite"):
            raise ValueError(f'backend is None or "lite", not {backend!r}')
        self._leave_training(self._network)
        return self._step_of(self._network)(*predict_data)

    def build(
        self,
        train_dataset: Any = None,
        valid_dataset: Any = None,
        sink_size: int = -1,
        epoch: int = 1,
        sink_mode: bool = True,
    ) -> None:
        """Compiles the steps for batches like the first of each dataset, without running them."""
        check_sink_size(sink_size)
        check_at_least(1, epoch=epoch)
        if train_dataset is None and valid_dataset is None:
            raise ValueError("give a train_dataset, a valid_dataset or both")
        if valid_dataset is not None:
            self._check_evaluation()
            self._leave_training(self._eval_network)
            self._step_of(self._eval_network).compile(*DatasetHelper(valid_dataset, False).next_batch())
        if train_dataset is not None:
            step = self._step_of(self._train_network.set_train())
            step.compile(*DatasetHelper(train_dataset, False).next_batch())
