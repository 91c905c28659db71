"""Layers that zero a random part of their input while training."""

from __future__ import annotations

from typing import Any, ClassVar

from mscc.ir.dtypes import float32
from mscc.nn.cell import Cell
from mscc.ops.neural.dropout import drop_channels, dropout
from mscc.tensors.tensor import Tensor


class Dropout(Cell):
    """While training, zeroes each element with probability `p`, or else `1 - keep_prob`, and scales the others."""

    def __init__(self, keep_prob: float = 0.5, p: float | None = None, dtype: Any = float32) -> None:
        super().__init__()
        self.keep_prob, self.p = keep_prob, p
        if not 0 <= self._rate < 1:
            raise ValueError(f"the rate of dropping must lie in [0, 1), but is {self._rate}")

    @property
    def _rate(self) -> float:
        return 1 - self.keep_prob if self.p is None else self.p

    def construct(self, x: Any) -> Tensor:
        return dropout(x, self._rate, self.training)

    def extend_repr(self) -> str:
        return f"p={self._rate}"


class _ChannelDropout(Cell):
    _axes: ClassVar[int]

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        if not 0 <= p <= 1:
            raise ValueError(f"a probability lies between 0 and 1, but is {p}")
        self.p = p

    def construct(self, x: Any) -> Tensor:
        return drop_channels(x, self._axes, self.p, self.training)[0]


class Dropout1d(_ChannelDropout):
    """While training, zeroes whole channels of one axis each with probability `p`, and scales the others."""

    _axes = 1


class Dropout2d(_ChannelDropout):
    """While training, zeroes whole channels of two axes each with probability `p`, and scales the others."""

    _axes = 2


class Dropout3d(_ChannelDropout):
    """While training, zeroes whole channels of three axes each with probability `p`, and scales the others."""

    _axes = 3
