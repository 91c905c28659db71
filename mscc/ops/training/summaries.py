"""Operators that hand a tensor to the next `SummaryRecord.record`. In compiled code each is a callback."""

from __future__ import annotations

from typing import Any

import numpy as np

from mscc.ir.dtypes import Array
from mscc.ops.program.state import stop_gradient
from mscc.ops.registry import operator_class
from mscc.tensors.tensor import Tensor, as_tensor
from mscc.tensors.trace import invoke

# The latest value of each plugin and name.
pending_summaries: dict[tuple[str, str], Array] = {}


def keep_summary(plugin: str, name: str, value: Tensor) -> None:
    pending_summaries[plugin, name] = np.array(value.asnumpy())


def _summarize(plugin: str, name: str, value: Any) -> None:
    if not (isinstance(name, str) and name):
        raise ValueError(f"a summary's name is a str that is not empty, but this is {name!r}")
    invoke(keep_summary, plugin, name, stop_gradient(as_tensor(value)))


@operator_class("ScalarSummary")
def _scalar_summary(name: str, value: Any) -> None:
    """Hands one number to the next `SummaryRecord.record`."""
    _summarize("scalar", name, value)


@operator_class("HistogramSummary")
def _histogram_summary(name: str, value: Any) -> None:
    """Hands a tensor to the next `SummaryRecord.record`, which writes its histogram."""
    _summarize("histogram", name, value)


@operator_class("ImageSummary")
def _image_summary(name: str, value: Any) -> None:
    """Hands a batch of images to the next `SummaryRecord.record`."""
    _summarize("image", name, value)


@operator_class("TensorSummary")
def _tensor_summary(name: str, value: Any) -> None:
    """Hands a tensor to the next `SummaryRecord.record`."""
    _summarize("tensor", name, value)
