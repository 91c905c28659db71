"""Activation functions as Cells."""

from __future__ import annotations

from typing import Any

from mscc.ir.dtypes import float32
from mscc.nn.cell import Cell
from mscc.ops.arrays.creation import ones
from mscc.ops.math import elementwise
from mscc.ops.neural import activations
from mscc.ops.neural.dropout import rrelu
from mscc.ops.operands import check_choice, floats
from mscc.tensors.parameter import Parameter
from mscc.tensors.tensor import Tensor, as_tensor


class ReLU(Cell):
    """Applies `ops.relu`."""

    def construct(self, x: Any) -> Tensor:
        return activations.relu(x)


class ReLU6(Cell):
    """Applies `ops.relu6`."""

    def construct(self, x: Any) -> Tensor:
        return activations.relu6(x)


class Tanh(Cell):
    """Applies `ops.tanh`."""

    def construct(self, x: Any) -> Tensor:
        return elementwise.tanh(x)


class Sigmoid(Cell):
    """Applies `ops.sigmoid`."""

    def construct(self, x: Any) -> Tensor:
        return elementwise.sigmoid(x)


class LogSigmoid(Cell):
    """Applies `ops.logsigmoid`."""

    def construct(self, x: Any) -> Tensor:
        return activations.logsigmoid(x)


class SiLU(Cell):
    """Applies `ops.silu`."""

    def construct(self, x: Any) -> Tensor:
        return activations.silu(x)


class SeLU(Cell):
    """Applies `ops.selu`."""

    def construct(self, x: Any) -> Tensor:
        return activations.selu(x)


class Mish(Cell):
    """Applies `ops.mish`."""

    def construct(self, x: Any) -> Tensor:
        return activations.mish(x)


class Softsign(Cell):
    """Applies `ops.softsign`."""

    def construct(self, x: Any) -> Tensor:
        return activations.softsign(x)


class HSigmoid(Cell):
    """Applies `ops.hardsigmoid`."""

    def construct(self, x: Any) -> Tensor:
        return activations.hardsigmoid(x)


class HSwish(Cell):
    """Applies `ops.hardswish`."""

    def construct(self, x: Any) -> Tensor:
        return activations.hardswish(x)


class LeakyReLU(Cell):
    """Applies `ops.leaky_relu`."""

    def __init__(self, alpha: float = 0.2) -> None:
        super().__init__()
        self.alpha = alpha

    def construct(self, x: Any) -> Tensor:
        return activations.leaky_relu(x, self.alpha)


class ELU(Cell):
    """Applies `ops.elu`."""

    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__()
        self.alpha = alpha

    def construct(self, x: Any) -> Tensor:
        return activations.elu(x, self.alpha)


class CELU(Cell):
    """Applies `ops.celu`."""

    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__()
        self.alpha = alpha

    def construct(self, x: Any) -> Tensor:
        return activations.celu(x, self.alpha)


class Softmax(Cell):
    """Applies `ops.softmax`."""

    def __init__(self, axis: int = -1) -> None:
        super().__init__()
        self.axis = axis

    def construct(self, x: Any) -> Tensor:
        return activations.softmax(x, self.axis)


class LogSoftmax(Cell):
    """Applies `ops.log_softmax`."""

    def __init__(self, axis: int = -1) -> None:
        super().__init__()
        self.axis = axis

    def construct(self, x: Any) -> Tensor:
        return activations.log_softmax(x, self.axis)


class FastGelu(Cell):
    """Applies `ops.fast_gelu`."""

    def construct(self, x: Any) -> Tensor:
        return activations.fast_gelu(x)


class Tanhshrink(Cell):
    """Applies `ops.tanhshrink`."""

    def construct(self, x: Any) -> Tensor:
        return activations.tanhshrink(x)


class HShrink(Cell):
    """Applies `ops.hardshrink`."""

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__()
        self.lambd = lambd

    def construct(self, x: Any) -> Tensor:
        return activations.hardshrink(x, self.lambd)


class SoftShrink(Cell):
    """Applies `ops.softshrink`."""

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__()
        self.lambd = lambd

    def construct(self, x: Any) -> Tensor:
        return activations.softshrink(x, self.lambd)


class Hardtanh(Cell):
    """Applies `ops.hardtanh`."""

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0) -> None:
        super().__init__()
        self.min_val, self.max_val = min_val, max_val

    def construct(self, x: Any) -> Tensor:
        return activations.hardtanh(x, self.min_val, self.max_val)


class Threshold(Cell):
    """Applies `ops.threshold`."""

    def __init__(self, threshold: float, value: float) -> None:
        super().__init__()
        self.threshold, self.value = threshold, value

    def construct(self, x: Any) -> Tensor:
        return activations.threshold(x, self.threshold, self.value)


class GLU(Cell):
    """Applies `ops.glu`."""

    def __init__(self, axis: int = -1) -> None:
        super().__init__()
        self.axis = axis

    def construct(self, x: Any) -> Tensor:
        return activations.glu(x, self.axis)


class Softmin(Cell):
    """Applies `ops.softmin`."""

    def __init__(self, axis: int = -1) -> None:
        super().__init__()
        self.axis = axis

    def construct(self, x: Any) -> Tensor:
        return activations.softmin(x, self.axis)


class Softmax2d(Cell):
    """Computes softmax over the channels of an image, or of a batch of images."""

    def construct(self, x: Tensor) -> Tensor:
        check_choice("the rank of Softmax2d's input", as_tensor(x).ndim, 3, 4)
        return activations.softmax(x, -3)


class RReLU(Cell):
    """Computes a leaky ReLU whose slope is drawn for each element between `lower` and `upper`, in training and
    otherwise.
    """

    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3) -> None:
        super().__init__()
        self.lower, self.upper = lower, upper

    def construct(self, x: Any) -> Tensor:
        return rrelu(x, self.lower, self.upper)


class GELU(Cell):
    """Applies `ops.gelu`, by default in its tanh approximation."""

    def __init__(self, approximate: bool = True) -> None:
        super().__init__()
        self.approximate = approximate

    def construct(self, x: Any) -> Tensor:
        return activations.gelu(x, "tanh" if self.approximate else "none")


class PReLU(Cell):
    """Computes a leaky ReLU that learns its slope for each channel."""

    def __init__(self, channel: int = 1, w: Any = 0.25) -> None:
        super().__init__()
        slopes = Tensor(w, float32)
        check_choice("the shape of w", slopes.shape, (), (channel,))
        self.w = Parameter(ones(channel, float32) * slopes, name="a")

    def construct(self, x: Any) -> Tensor:
        return activations.prelu(x, elementwise.cast(self.w, floats(x).dtype))


_KINDS = (
    *(ReLU, ReLU6, LeakyReLU, PReLU, ELU, CELU, SeLU, GELU, SiLU, Mish),
    *(Tanh, Sigmoid, LogSigmoid, Softsign, HSigmoid, HSwish, Softmax, LogSoftmax),
    *(FastGelu, Tanhshrink, HShrink, SoftShrink, Hardtanh, GLU, Softmin, Softmax2d, RReLU),
)
_BY_NAME: dict[str, type[Cell]] = {kind.__name__.lower(): kind for kind in _KINDS} | {"fast_gelu": FastGelu}


def get_activation(name: str | None, prim_name: str | None = None) -> Cell | None:
    """Returns the activation of this name in lower case, with its default settings."""
    check_choice(f"the activation of {prim_name}" if prim_name else "activation", name, None, *_BY_NAME)
    return None if name is None else _BY_NAME[name]()
