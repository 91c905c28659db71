"""Dropout of whole channels."""

from __future__ import annotations

from typing import Any

from mscc import primitives as p
from mscc.frontend.tensor import Tensor, as_tensor, wrap
from mscc.ir import TensorType
from mscc.ops.elementwise import where
from mscc.ops.layout import dims_of
from mscc.ops.operands import check_choice, floats
from mscc.ops.sampling import dropout


def drop_channels(input: Any, axes: int, rate: float, training: bool) -> Tensor:
    """Dropout in which the last `axes` axes stay or go together."""
    check_choice("the rank of the input", as_tensor(input).ndim, axes + 1, axes + 2)
    if not training:
        return as_tensor(input)
    x = floats(input)
    factors = dropout(wrap(p.full(TensorType(x.dtype, (*dims_of(x)[:-axes], *(1,) * axes)), 1)), rate)
    return where(factors > 0, x * factors, 0)
