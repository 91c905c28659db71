"""Loss scaling, which keeps small float16 gradients from vanishing."""

from __future__ import annotations

from typing import Any

from mscc.frontend.mutation import assign
from mscc.frontend.parameter import Parameter
from mscc.frontend.tensor import Tensor
from mscc.frontend.trace import Watched
from mscc.ir.dtypes import float32, int32
from mscc.ir.tree import leaves, map_tree
from mscc.ops.elementwise import cast, isfinite, maximum, where
from mscc.ops.reductions import all_


def all_finite(inputs: Any) -> Tensor:
    """Whether no element of any of the tensors is infinite or NaN."""
    result = Tensor(True)
    for tensor in leaves(inputs):
        result = result & all_(isfinite(tensor))
    return result


class StaticLossScaler(Watched):
    """Scales by a fixed factor."""

    def __init__(self, scale_value: float) -> None:
        if scale_value < 1:
            raise ValueError(f"scale_value must be at least 1, but is {scale_value}")
        self.scale_value = Parameter(Tensor(scale_value, float32), name="scale_value", requires_grad=False)

    def scale(self, inputs: Any) -> Any:
        """Multiplies each tensor by the scale."""
        return map_tree(lambda x: cast(x * self.scale_value, x.dtype), inputs)

    def unscale(self, inputs: Any) -> Any:
        """Divides each tensor by the scale."""
        inverse = 1 / self.scale_value
        return map_tree(lambda x: cast(x * inverse, x.dtype), inputs)

    def adjust(self, grads_finite: Any) -> bool:
        """Returns whether the scale follows the gradients, which a fixed one does not."""
        return False


class DynamicLossScaler(StaticLossScaler):
    """Shrinks its scale by `scale_factor` after an overflow, and grows it after `scale_window` steps without one."""

    def __init__(self, scale_value: float, scale_factor: int, scale_window: int) -> None:
        super().__init__(scale_value)
        if scale_factor < 1 or scale_window < 1:
            raise ValueError(f"scale_factor and scale_window must be positive, not {scale_factor} and {scale_window}")
        self.scale_factor, self.scale_window = scale_factor, scale_window
        self.counter = Parameter(Tensor(0, int32), name="counter", requires_grad=False)

    def adjust(self, grads_finite: Any) -> bool:
        """Updates the scale after a step."""
        grown, shrunk = self.scale_value * self.scale_factor, maximum(self.scale_value / self.scale_factor, 1)
        is_due = (self.counter >= self.scale_window - 1) & isfinite(grown)
        assign(self.scale_value, where(grads_finite, where(is_due, grown, self.scale_value), shrunk))
        assign(self.counter, where(grads_finite, (self.counter + 1) % self.scale_window, 0))
        return True
