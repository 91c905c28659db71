"""Layers that are followed by a batch normalization and an activation."""

from __future__ import annotations

from typing import Any

from mscc.nn.activations import LeakyReLU, get_activation
from mscc.nn.cell import Cell
from mscc.nn.convolution import Conv2d
from mscc.nn.layers import Dense
from mscc.nn.normalization import BatchNorm1d, BatchNorm2d
from mscc.tensors.trace import invoke


class _Combined(Cell):
    def _add_followers(self, batchnorm: Cell | None, activation: Any, alpha: float, after_fake: bool) -> None:
        self.has_bn, self.has_act, self.after_fake = batchnorm is not None, activation is not None, after_fake
        self.batchnorm = batchnorm
        if isinstance(activation, str):
            activation = LeakyReLU(alpha) if activation == "leakyrelu" else get_activation(activation)
        self.activation = activation

    def _starting_with(self, first: Cell, x: Any) -> Any:
        for layer in (first, self.batchnorm, self.activation):
            x = x if layer is None else invoke(layer, x)
        return x


class Conv2dBnAct(_Combined):
    """Applies `Conv2d`, then `BatchNorm2d` if `has_bn`, then an activation if one is given."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        pad_mode: str = "same",
        padding: Any = 0,
        dilation: Any = 1,
        group: int = 1,
        has_bias: bool = False,
        weight_init: Any = "normal",
        bias_init: Any = "zeros",
        has_bn: bool = False,
        momentum: float = 0.997,
        eps: float = 1e-5,
        activation: Any = None,
        alpha: float = 0.2,
        after_fake: bool = True,
    ) -> None:
        super().__init__()
        settings = (kernel_size, stride, pad_mode, padding, dilation, group)
        self.conv = Conv2d(in_channels, out_channels, *settings, has_bias, weight_init, bias_init)
        self._add_followers(BatchNorm2d(out_channels, eps, momentum) if has_bn else None, activation, alpha, after_fake)

    def construct(self, x: Any) -> Any:
        return self._starting_with(self.conv, x)


class DenseBnAct(_Combined):
    """Applies `Dense`, then `BatchNorm1d` if `has_bn`, then an activation if one is given."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        weight_init: Any = "normal",
        bias_init: Any = "zeros",
        has_bias: bool = True,
        has_bn: bool = False,
        momentum: float = 0.9,
        eps: float = 1e-5,
        activation: Any = None,
        alpha: float = 0.2,
        after_fake: bool = True,
    ) -> None:
        super().__init__()
        self.dense = Dense(in_channels, out_channels, weight_init, bias_init, has_bias)
        self._add_followers(BatchNorm1d(out_channels, eps, momentum) if has_bn else None, activation, alpha, after_fake)

    def construct(self, x: Any) -> Any:
        return self._starting_with(self.dense, x)
