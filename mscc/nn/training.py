"""Cells that wrap a network for training."""

from __future__ import annotations

from typing import Any

from mscc.frontend.functional.grad import value_and_grad
from mscc.frontend.trace import invoke
from mscc.nn.cell import Cell
from mscc.nn.optimizers import Optimizer


class WithLossCell(Cell):
    """`loss_fn(backbone(data), label)`."""

    def __init__(self, backbone: Any, loss_fn: Any) -> None:
        super().__init__(auto_prefix=False)
        self._backbone, self._loss_fn = backbone, loss_fn

    def construct(self, data: Any, label: Any) -> Any:
        return invoke(self._loss_fn, invoke(self._backbone, data), label)

    @property
    def backbone_network(self) -> Any:
        """The network without its loss."""
        return self._backbone


class TrainOneStepCell(Cell):
    """Takes one optimizer step on a network that returns its loss, and returns that loss. `sens` scales gradients."""

    def __init__(
        self, network: Any, optimizer: Optimizer, sens: float | None = None, return_grad: bool = False
    ) -> None:
        super().__init__(auto_prefix=False)
        self.network, self.optimizer, self.weights = network, optimizer, optimizer.parameters
        self.sens, self.return_grad = sens, return_grad

    def construct(self, *inputs: Any) -> Any:
        loss, gradients = value_and_grad(self.network, None, self.weights)(*inputs)
        if self.sens is not None:
            gradients = tuple(gradient * self.sens for gradient in gradients)
        invoke(self.optimizer, gradients)
        if self.return_grad:
            return loss, {weight.name: gradient for weight, gradient in zip(self.weights, gradients, strict=True)}
        return loss
