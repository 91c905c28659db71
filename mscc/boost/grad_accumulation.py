"""Takes one optimizer step for several batches."""

from __future__ import annotations

from typing import Any

from mscc.ir.dtypes import int32
from mscc.names import explains_missing_names
from mscc.nn.cell import Cell
from mscc.nn.optim.optimizer import setting
from mscc.ops.operands import check_at_least, check_offers
from mscc.staging.objects.source import interpreted
from mscc.tensors.hypermap import HyperMap, MultitypeFuncGraph, partial
from mscc.tensors.mutation import assign
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import invoke

__all__ = ["GradientAccumulation", "gradient_accumulation_op", "gradient_clear_op"]

gradient_accumulation_op = MultitypeFuncGraph("gradient_accumulation_op")
gradient_accumulation_op.__doc__ = "Takes `steps`, a total and a gradient, and adds `gradient / steps` to the total."
gradient_clear_op = MultitypeFuncGraph("gradient_clear_op")
gradient_clear_op.__doc__ = "Fills a total with zeros."


@gradient_accumulation_op.register("Number", "Tensor", "Tensor")
def _accumulate(steps: int, total: Tensor, gradient: Tensor) -> Tensor:
    return assign(total, total + gradient / steps)


@gradient_clear_op.register("Tensor")
def _clear(total: Tensor) -> Tensor:
    return assign(total, 0)


@interpreted
def _step_if(is_due: Tensor, optimizer: Any, totals: Any) -> None:
    if is_due:
        optimizer(totals)
        HyperMap()(gradient_clear_op, totals)


class GradientAccumulation(Cell):
    """Calls the optimizer on the mean of every `max_accumulation_step` gradients. Returns the loss that it is given."""

    hyper_map = HyperMap()

    def __init__(self, max_accumulation_step: int, optimizer: Any) -> None:
        super().__init__()
        check_at_least(1, max_accumulation_step=max_accumulation_step)
        check_offers("optimizer", optimizer, "an Optimizer", "parameters")
        self._max_accumulation_step, self.optimizer, self.weights = (
            max_accumulation_step,
            optimizer,
            optimizer.parameters,
        )
        self._grad_accumulation = self.weights.clone("grad_accumulation", "zeros")
        self._accumulation_step = setting(0, "accumulation_step", int32)

    def construct(self, loss: Any, grads: Any) -> Any:
        steps = self._max_accumulation_step
        self.hyper_map(partial(gradient_accumulation_op, steps), self._grad_accumulation, tuple(grads))
        assign(self._accumulation_step, (self._accumulation_step + 1) % steps)
        invoke(_step_if, self._accumulation_step == 0, self.optimizer, self._grad_accumulation)
        return loss


__getattr__ = explains_missing_names(globals())
