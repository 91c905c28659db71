"""Mixed precision, and the loss scaling that keeps small float16 gradients from vanishing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from mscc import nn
from mscc.functional.finite_checks import as_scaled
from mscc.ir.dtypes import float16, float32, int32
from mscc.ir.tree import map_tree
from mscc.names import explains_missing_names
from mscc.nn.loss_scale import adjust_scale, all_finite, check_scaling
from mscc.nn.optim.optimizer import setting
from mscc.ops.math.elementwise import cast, where
from mscc.ops.operands import check_choice, check_offers
from mscc.tensors.mutation import assign
from mscc.tensors.tensor import as_dtype
from mscc.tensors.trace import Watched

__all__ = [
    "DynamicLossScaleManager",
    "DynamicLossScaler",
    "FixedLossScaleManager",
    "LossScaleManager",
    "LossScaler",
    "StaticLossScaler",
    "all_finite",
    "auto_mixed_precision",
    "build_train_network",
    "custom_mixed_precision",
    "get_black_list",
    "get_white_list",
]

C = TypeVar("C", bound=nn.Cell)


def _times(inputs: Any, factor: Any) -> Any:
    scale = as_scaled(factor)
    return map_tree(lambda x: as_scaled(cast(x * scale, x.dtype)), inputs)


class LossScaler(Watched):
    """Scales a loss and unscales its gradients. A subclass defines `scale`, `unscale` and `adjust`."""


class StaticLossScaler(LossScaler):
    """Scales by a fixed factor."""

    def __init__(self, scale_value: float) -> None:
        check_scaling(scale_value)
        self.scale_value = setting(scale_value, "scale_value")

    def scale(self, inputs: Any) -> Any:
        """Multiplies each tensor by the scale."""
        return _times(inputs, self.scale_value)

    def unscale(self, inputs: Any) -> Any:
        """Divides each tensor by the scale."""
        return _times(inputs, 1 / self.scale_value)

    def adjust(self, grads_finite: Any) -> bool:
        """Returns whether the scale follows the gradients, which a fixed one does not."""
        return False


class DynamicLossScaler(StaticLossScaler):
    """Shrinks its scale by `scale_factor` after an overflow, and grows it after `scale_window` steps without one."""

    def __init__(self, scale_value: float, scale_factor: int, scale_window: int) -> None:
        super().__init__(scale_value)
        check_scaling(scale_value, scale_factor, scale_window)
        self.scale_factor, self.scale_window = scale_factor, scale_window
        self.counter = setting(0, "counter", int32)

    def adjust(self, grads_finite: Any) -> bool:
        """Updates the scale after a step."""
        adjust_scale(self.scale_value, grads_finite, self.counter >= self.scale_window - 1, self.scale_factor)
        assign(self.counter, where(grads_finite, (self.counter + 1) % self.scale_window, 0))
        return True


class LossScaleManager:
    """Tells `build_train_network` how to scale the loss."""

    loss_scale: float = 1.0

    def get_loss_scale(self) -> float:
        """Returns the scale."""
        return self.loss_scale

    def update_loss_scale(self, overflow: Any) -> None:
        """Adjusts the scale, in Python, after a step."""

    def get_drop_overflow_update(self) -> bool:
        """Returns whether a step whose gradients overflow is left out."""
        return self.get_update_cell() is not None

    def get_update_cell(self) -> nn.Cell | None:
        """Returns the Cell for `TrainOneStepWithLossScaleCell`, or None if no step is left out."""
        return None


class FixedLossScaleManager(LossScaleManager):
    """Keeps the loss scale fixed. Without `drop_overflow_update`, the optimizer must be given the same `loss_scale`."""

    def __init__(self, loss_scale: float = 128.0, drop_overflow_update: bool = True) -> None:
        check_scaling(loss_scale)
        self.loss_scale, self._drops = loss_scale, drop_overflow_update

    def get_update_cell(self) -> nn.Cell | None:
        """Returns the Cell for `TrainOneStepWithLossScaleCell`, or None if no step is left out."""
        return nn.FixedLossScaleUpdateCell(self.loss_scale) if self._drops else None


class DynamicLossScaleManager(LossScaleManager):
    """Adjusts the loss scale by the rule of `DynamicLossScaler`."""

    def __init__(self, init_loss_scale: float = 2**24, scale_factor: int = 2, scale_window: int = 2000) -> None:
        check_scaling(init_loss_scale, scale_factor, scale_window)
        self.loss_scale, self.scale_factor, self.scale_window = init_loss_scale, scale_factor, scale_window
        self.cur_iter, self.last_overflow_iter, self.bad_step, self.bad_step_max = 1, 0, 0, 1000

    def update_loss_scale(self, overflow: Any) -> None:
        """Adjusts the scale, in Python, after a step. It raises after more than `bad_step_max` overflows in a row."""
        self.bad_step = self.bad_step + 1 if overflow else 0
        if self.bad_step > self.bad_step_max:
            raise RuntimeError(f"the gradients have overflowed in {self.bad_step} steps in a row, at any loss scale")
        if self.bad_step:
            self.loss_scale, self.last_overflow_iter = max(self.loss_scale / self.scale_factor, 1), self.cur_iter
        elif (self.cur_iter - self.last_overflow_iter) % self.scale_window == 0:
            self.loss_scale *= self.scale_factor
        self.cur_iter += 1

    def get_update_cell(self) -> nn.Cell:
        """Returns the Cell for `TrainOneStepWithLossScaleCell`."""
        return nn.DynamicLossScaleUpdateCell(self.loss_scale, self.scale_factor, self.scale_window)


def get_white_list() -> list[type]:
    """Returns the Cells that level "O1" runs in low precision."""
    names = [f"Conv{rank}d{suffix}" for suffix in ("", "Transpose") for rank in (1, 2, 3)]
    return [*(getattr(nn, name) for name in names if hasattr(nn, name)), nn.Dense, nn.LSTMCell, nn.RNNCell, nn.GRUCell]


def get_black_list() -> list[type]:
    """Returns the Cells that level "O2" keeps in float32."""
    return [nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.LayerNorm]


def _cast_around(cell: nn.Cell, kinds: Sequence[type], inside: Any, outside: Any) -> None:
    if isinstance(cell, tuple(kinds)):
        cell.to_float(inside).add_flags(_result_dtype=as_dtype(outside))
        return
    for child in cell.cells():
        _cast_around(child, kinds, inside, outside)


def custom_mixed_precision(
    network: C,
    *,
    white_list: Sequence[type] | None = None,
    black_list: Sequence[type] | None = None,
    dtype: Any = float16,
) -> C:
    """Makes the Cells of the kinds in `white_list` compute in `dtype`, or else all but those in `black_list`.

    It changes the network, and returns it. The Parameters keep their dtype, and the results are float32.
    """
    check_offers("the network", network, "a Cell", "to_float")
    if (white_list is None) == (black_list is None):
        raise ValueError("give either a white_list or a black_list")
    if not (as_dtype(dtype).is_float and as_dtype(dtype).itemsize == 2):
        raise ValueError(f"mixed precision takes float16 or bfloat16, not {as_dtype(dtype).name}")
    if not all(isinstance(kind, type) and issubclass(kind, nn.Cell) for kind in white_list or black_list or ()):
        raise TypeError("the list holds classes of Cells; to cast the inputs of an operator, use astype")
    if white_list is not None:
        _cast_around(network, white_list, dtype, float32)
        return network
    _cast_around(network.to_float(dtype), black_list or (), float32, dtype)
    return network.add_flags(_result_dtype=float32)


def auto_mixed_precision(network: C, amp_level: str = "O0", dtype: Any = float16) -> C:
    """Makes nothing ("O0"), the white list ("O1", "auto"), all but the black list ("O2") or all ("O3") use `dtype`."""
    check_choice("amp_level", amp_level, "O0", "O1", "O2", "O3", "auto")
    if amp_level in ("O1", "auto"):
        return custom_mixed_precision(network, white_list=get_white_list(), dtype=dtype)
    kept = get_black_list() if amp_level == "O2" else []
    return network if amp_level == "O0" else custom_mixed_precision(network, black_list=kept, dtype=dtype)


def build_train_network(
    network: nn.Cell,
    optimizer: nn.Optimizer,
    loss_fn: Any = None,
    level: str = "O0",
    boost_level: str = "O0",
    *,
    loss_scale_manager: Any = ...,
    keep_batchnorm_fp32: bool | None = None,
    cast_model_type: Any = None,
) -> nn.Cell:
    """Returns a Cell that takes one step of training in mixed precision.

    Level "O2" scales the loss dynamically, unless `loss_scale_manager` is given, even as None. `cast_model_type` and
    `keep_batchnorm_fp32` overrule what the level says of the network's precision.
    """
    check_choice("boost_level", boost_level, "O0")
    check_choice("level", level, "O0", "O1", "O2", "O3", "auto")
    check_choice("cast_model_type", cast_model_type, None, float16, float32)
    manager = loss_scale_manager
    if manager is ...:
        manager = DynamicLossScaleManager() if level == "O2" else None
    if manager is not None:
        check_offers("loss_scale_manager", manager, "a LossScaleManager", "get_update_cell")
    if cast_model_type is float16 or level in ("O2", "O3"):
        keeps_norms = level == "O2" if keep_batchnorm_fp32 is None else keep_batchnorm_fp32
        level = "O0" if cast_model_type is float32 else "O2" if keeps_norms else "O3"
    network = auto_mixed_precision(network, level)
    network = network if loss_fn is None else nn.WithLossCell(network, loss_fn)
    step: nn.TrainOneStepCell
    if manager is not None and (update := manager.get_update_cell()) is not None:
        step = nn.TrainOneStepWithLossScaleCell(network, optimizer, update)
    else:
        step = nn.TrainOneStepCell(network, optimizer, None if manager is None else manager.get_loss_scale())
    for _, cell in step.cells_and_names():
        if isinstance(cell, nn.GradAccumulationCell):
            step.sens /= cell.micro_size
    return step.set_train()


__getattr__ = explains_missing_names(globals())
