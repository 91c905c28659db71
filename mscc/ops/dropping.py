"""Dropout of whole channels."""

from __future__ import annotations

from typing import Any

from mscc import primitives as p
from mscc.frontend.tensor import Tensor, as_tensor, wrap
from mscc.ir import TensorType
from mscc.ops.elementwise import where
from mscc.ops.layout import dims_of
from mscc.ops.operands import check_choice, floats, read
from mscc.ops.registry import operator, operator_class
from mscc.ops.sampling import dropout


def _dropped(input: Any, axes: int, rate: float) -> tuple[Tensor, Tensor]:
    """The result, and whether each channel was kept."""
    x = floats(input)
    factors = dropout(wrap(p.full(TensorType(x.dtype, (*dims_of(x)[:-axes], *(1,) * axes)), 1)), rate)
    return where(factors > 0, x * factors, 0), factors > 0


def drop_channels(input: Any, axes: int, rate: float, training: bool) -> Tensor:
    """Dropout in which the last `axes` axes stay or go together."""
    check_choice("the rank of the input", as_tensor(input).ndim, axes + 1, axes + 2)
    return _dropped(input, axes, rate)[0] if training else as_tensor(input)


def _offer(axes: int) -> None:
    def drop(input: Any, p: float = 0.5, training: bool = True) -> Tensor:
        """Zeroes each whole channel with probability `p`, and scales the others to keep the mean."""
        return drop_channels(input, axes, p, training)

    def drop_with_mask(input: Any, keep_prob: float = 0.5) -> tuple[Tensor, Tensor]:
        """Keeps each whole channel with probability `keep_prob`, and also says of each element whether it did."""
        check_choice("the rank of the input", as_tensor(input).ndim, axes + 2)
        result, is_kept = _dropped(input, axes, 1 - keep_prob)
        return result, wrap(p.broadcast_to(read(is_kept), dims_of(input)))

    drop.__name__ = f"dropout{axes}d"
    operator()(drop)
    if axes > 1:
        operator_class(f"Dropout{axes}D", init=["keep_prob"])(drop_with_mask)


for _axes in (1, 2, 3):
    _offer(_axes)
