"""Training with a scaled loss, in which a step whose gradients overflow is left out."""

from __future__ import annotations

from typing import Any

from mscc import ops
from mscc.functional.finite_checks import as_scaled
from mscc.ir.dtypes import float32, int32
from mscc.ir.tree import leaves
from mscc.nn.cell import Cell
from mscc.nn.optim.optimizer import setting
from mscc.nn.training import TrainOneStepCell
from mscc.ops.math.elementwise import cast, isfinite, maximum, where
from mscc.ops.math.reductions import all_
from mscc.ops.program.collectives import all_reduce
from mscc.staging.objects.source import interpreted
from mscc.tensors.context import settings
from mscc.tensors.hypermap import HyperMap
from mscc.tensors.mutation import assign
from mscc.tensors.parameter import Parameter
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import invoke


def all_finite(inputs: Any) -> Tensor:
    """Returns whether no element of any of the tensors is infinite or NaN."""
    result = Tensor(True)
    for tensor in leaves(inputs):
        result = result & all_(isfinite(tensor))
    return result


def adjust_scale(scale: Tensor, is_finite: Any, is_due: Tensor, factor: float) -> None:
    """Shrinks the scale, though not below one, after an overflow. Otherwise grows it when that is due."""
    grown = scale * factor
    assign(scale, where(is_finite, where(is_due & isfinite(grown), grown, scale), maximum(scale / factor, 1)))


def check_scaling(scale: float, factor: float = 1, window: int = 1) -> None:
    """Raises unless all three are at least one."""
    if min(scale, factor, window) < 1:
        raise ValueError(f"a loss scale, its factor and its window must be at least 1, not {scale}, {factor}, {window}")


@interpreted
def _step_unless(is_skipped: Any, optimizer: Any, gradients: Any) -> None:
    if not is_skipped:
        optimizer(gradients)


class FixedLossScaleUpdateCell(Cell):
    """Leaves the scale as it is."""

    def __init__(self, loss_scale_value: float) -> None:
        super().__init__()
        self.loss_scale_value = loss_scale_value

    def get_loss_scale(self) -> float:
        """Returns the scale to start with."""
        return self.loss_scale_value

    def construct(self, loss_scale: Any, overflow: Any) -> Any:
        return overflow


class DynamicLossScaleUpdateCell(FixedLossScaleUpdateCell):
    """Shrinks the scale by `scale_factor` after an overflow, and grows it after `scale_window` steps without one."""

    def __init__(self, loss_scale_value: float, scale_factor: float, scale_window: int) -> None:
        super().__init__(loss_scale_value)
        check_scaling(loss_scale_value, scale_factor, scale_window)
        self.scale_factor, self.scale_window = scale_factor, scale_window
        self.cur_iter = setting(1, "current_iterator_step", int32)
        self.last_overflow_iter = setting(0, "last_overflow_iterator_step", int32)

    def construct(self, loss_scale: Any, overflow: Any) -> Any:
        is_due = self.cur_iter - self.last_overflow_iter >= self.scale_window
        adjust_scale(loss_scale, ~Tensor(overflow), is_due, self.scale_factor)
        assign(self.last_overflow_iter, where(is_due | overflow, self.cur_iter, self.last_overflow_iter))
        assign(self.cur_iter, self.cur_iter + 1)
        return overflow


class TrainOneStepWithLossScaleCell(TrainOneStepCell):
    """Applies `TrainOneStepCell` on a scaled loss. Gives the loss, whether the gradients overflowed, and the scale.

    `scale_sense` is a tensor, or a Cell such as `DynamicLossScaleUpdateCell` that adjusts the scale.
    """

    # Subclasses that were written for MindSpore use these without making them.
    hyper_map = HyperMap()
    base, base0 = Tensor(1, float32), Tensor(0, int32)
    reduce_sum, reduce_all, logic_not = ops.ReduceSum(), ops.ReduceAll(), ops.LogicalNot()
    less_equal, equal, allreduce = ops.LessEqual(), ops.Equal(), ops.AllReduce()

    def __init__(self, network: Any, optimizer: Any, scale_sense: Any) -> None:
        super().__init__(network, optimizer)
        if not isinstance(scale_sense, Cell | Tensor):
            raise TypeError(f"scale_sense is a Cell or a Tensor, not {type(scale_sense).__name__}")
        if isinstance(scale_sense, Tensor) and scale_sense.shape not in ((), (1,)):
            raise ValueError(f"scale_sense is one number, but has shape {list(scale_sense.shape)}")
        self.gpu_target = settings["device_target"] == "GPU"
        manager: Any = scale_sense if isinstance(scale_sense, Cell) else None
        self.loss_scaling_manager, self.is_distributed = manager, self.reducer_flag
        self.scale_sense: Parameter = setting(
            scale_sense if manager is None else manager.get_loss_scale(), "scale_sense"
        )

    def set_sense_scale(self, sens: Tensor) -> None:
        """Changes the scale."""
        self.scale_sense.set_data(sens)

    def start_overflow_check(self, pre_cond: Any, compute_input: Any) -> tuple[Any, Any]:
        """Returns a status for `get_overflow_status`, which needs none, and `compute_input`."""
        return ops.zeros((8,), int32), as_scaled(compute_input)

    def get_overflow_status(self, status: Any, compute_output: Any) -> Tensor:
        """Returns whether any tensor has an element that is not finite, on any rank of data-parallel training."""
        overflow = ~all_finite(compute_output)
        return all_reduce(cast(overflow, int32)) > 0 if self.is_distributed else overflow

    def process_loss_scale(self, overflow: Any) -> Any:
        """Lets the scale adjust, and gives `overflow`."""
        manager = self.loss_scaling_manager
        return overflow if manager is None else invoke(manager, self.scale_sense, overflow)

    def construct(self, *inputs: Any) -> Any:
        scale = Tensor(self.scale_sense).reshape(())
        loss, scaled = self._loss_and_gradients(inputs, as_scaled(scale * self.sens))
        gradients = tuple(cast(gradient / scale, gradient.dtype) for gradient in scaled)
        overflow = invoke(self.get_overflow_status, None, gradients)
        invoke(_step_unless, invoke(self.process_loss_scale, overflow), self.optimizer, gradients)
        return loss, overflow, Tensor(self.scale_sense)
