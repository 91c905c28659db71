"""The callback that fills a summary."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from mscc.ops.operands import check_at_least, check_choice
from mscc.tensors.parameter import Parameter
from mscc.tensors.tensor import Tensor
from mscc.train.callbacks.callback import Callback, RunContext, mean_loss
from mscc.train.callbacks.steering import optimizer_of
from mscc.train.summary import SummaryRecord

_DEFAULTS = {
    "collect_metric": True,
    "collect_input_data": True,
    "collect_train_lineage": True,
    "collect_eval_lineage": True,
    "histogram_regular": None,
}
# MindInsight draws these from MindSpore's own graphs.
_NOT_COLLECTED = ("collect_graph", "collect_dataset_graph", "collect_landscape")
_DEFAULT_HISTOGRAMS = 5
_DEFAULT_TENSOR_RECORDS = 20


class SummaryCollector(Callback):
    """Fills a `SummaryRecord` at the first step and then every `collect_freq` steps.

    It records the loss, a batch of images, histograms of the first five weights or of those that match
    "histogram_regular", and what the summary operators gave. At the end it adds the settings of the training, or the
    metrics of the evaluation. `collect_specified_data` turns these off or on.
    """

    def __init__(
        self,
        summary_dir: Any,
        collect_freq: int = 10,
        num_process: int = 32,
        collect_specified_data: dict[str, Any] | None = None,
        keep_default_action: bool = True,
        custom_lineage_data: dict[str, Any] | None = None,
        collect_tensor_freq: int | None = None,
        max_file_size: int | None = None,
        export_options: dict[str, Any] | None = None,
    ) -> None:
        check_at_least(1, collect_freq=collect_freq)
        if collect_tensor_freq is not None:
            check_at_least(1, collect_tensor_freq=collect_tensor_freq)
        for name in collect_specified_data or ():
            check_choice("a key of collect_specified_data", name, *_DEFAULTS, *_NOT_COLLECTED)
        self._wanted: dict[str, Any] = (_DEFAULTS if keep_default_action else {}) | (collect_specified_data or {})
        self._summary_dir, self._custom_data = summary_dir, custom_lineage_data
        self._collect_freq, self._collect_tensor_freq = collect_freq, collect_tensor_freq
        self._options: dict[str, Any] = {"max_file_size": max_file_size, "export_options": export_options}

    def __enter__(self) -> SummaryCollector:
        self._record, self._last_step = SummaryRecord(self._summary_dir, **self._options), 0
        return self

    def __exit__(self, *error: Any) -> None:
        self._record.close()

    def step_end(self, run_context: RunContext) -> None:
        progress = run_context.original_args()
        if progress.mode != "train":
            return
        step, last, self._last_step = progress.cur_step_num, self._last_step, progress.cur_step_num
        spread = progress.epoch_num * progress.batch_num // (_DEFAULT_TENSOR_RECORDS - 1)
        periods = self._collect_freq, self._collect_tensor_freq or max(self._collect_freq, spread)
        is_due, are_tensors_due = (not last or step // period > last // period for period in periods)
        if is_due:
            self._add_values(progress)
        if is_due or are_tensors_due:
            self._record.record(step, plugin_filter=lambda plugin: are_tensors_due if plugin == "tensor" else is_due)

    def _add_values(self, progress: Any) -> None:
        if self._wanted.get("collect_metric"):
            self._record.add_value("scalar", "loss/auto", Tensor(mean_loss(progress)))
        for data in (progress.train_dataset_element or ())[:1] if self._wanted.get("collect_input_data") else ():
            if isinstance(data, Tensor) and data.ndim == 4:
                self._record.add_value("image", "input_data/auto", data[:1])
        if "histogram_regular" in self._wanted:
            weights, pattern = getattr(optimizer_of(progress), "parameters", ()), self._wanted["histogram_regular"]
            chosen = (
                weights[:_DEFAULT_HISTOGRAMS] if pattern is None else (w for w in weights if re.match(pattern, w.name))
            )
            for weight in chosen:
                self._record.add_value("histogram", f"{weight.name}/auto", weight)

    def end(self, run_context: RunContext) -> None:
        progress = run_context.original_args()
        if self._custom_data:
            self._record.add_value("custom_lineage_data", "custom_lineage_data", self._custom_data)
        if self._wanted.get(f"collect_{progress.mode}_lineage"):
            facts = _training_facts(progress) if progress.mode == "train" else progress.metrics
            self._record.add_value(f"{progress.mode}_lineage", f"{progress.mode}_lineage", facts)
        self._record.set_mode("eval")
        self._record.record(progress.cur_step_num)


def _training_facts(progress: Any) -> dict[str, Any]:
    parts = {"network": progress.network, "loss_function": progress.loss_fn, "optimizer": optimizer_of(progress)}
    rate = getattr(parts["optimizer"], "learning_rate", None)
    return {name: None if part is None else type(part).__name__ for name, part in parts.items()} | {
        "learning_rate": np.asarray(rate).tolist() if isinstance(rate, Parameter) else None,
        "loss": mean_loss(progress),
        "epoch": progress.epoch_num,
        "step_num": progress.cur_step_num,
        "device_num": progress.device_number,
    }
