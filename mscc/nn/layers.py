"""The basic layers."""

from __future__ import annotations

import math
from typing import Any

from mscc.common.initializer import Uniform, initializer
from mscc.ir.dtypes import float32
from mscc.nn.activations import get_activation
from mscc.nn.cell import Cell
from mscc.ops.arrays.layout import dims_of, flatten, reshaped, swapaxes
from mscc.ops.linalg.matmul import bias_add, dense, matmul
from mscc.tensors.parameter import Parameter
from mscc.tensors.shapes import as_axis
from mscc.tensors.tensor import Tensor, as_tensor
from mscc.tensors.trace import invoke


def check_positive(**sizes: Any) -> None:
    """Raises unless each of a layer's sizes is a positive int."""
    for name, size in sizes.items():
        if not hasattr(size, "__index__") or isinstance(size, bool):
            raise TypeError(f"{name} is an int, not {type(size).__name__}")
        if size <= 0:
            raise ValueError(f"{name} must be positive, but is {size}")


def new_weight(init: Any, shape: tuple[int, ...], fan_in: int, dtype: Any) -> Parameter:
    """Returns a Parameter that by default starts within ±1/sqrt(fan_in)."""
    return Parameter(initializer(Uniform(1 / math.sqrt(fan_in)) if init is None else init, shape, dtype))


class Dense(Cell):
    """Computes `activation(x @ weight.T + bias)`, with a weight of shape (out_channels, in_channels)."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        weight_init: Any = None,
        bias_init: Any = None,
        has_bias: bool = True,
        activation: Any = None,
        dtype: Any = float32,
    ) -> None:
        super().__init__()
        check_positive(in_channels=in_channels, out_channels=out_channels)
        self.in_channels, self.out_channels, self.has_bias = in_channels, out_channels, has_bias
        self.weight = new_weight(weight_init, (out_channels, in_channels), in_channels, dtype)
        self.bias = new_weight(bias_init, (out_channels,), in_channels, dtype) if has_bias else None
        if not (activation is None or isinstance(activation, str) or callable(activation)):
            raise TypeError(f"an activation is a name, a Cell or an operator, not {type(activation).__name__}")
        self.activation = get_activation(activation) if isinstance(activation, str) else activation
        self.activation_flag = activation is not None

    # Subclasses with a `construct` of their own use these.
    @staticmethod
    def matmul(x: Any, weight: Any) -> Tensor:
        """Returns `x @ weight.T`."""
        return dense(x, weight)

    bias_add = staticmethod(bias_add)

    def construct(self, x: Any) -> Any:
        result = dense(x, self._cast_float(self.weight), self._cast_float(self.bias))
        return result if self.activation is None else invoke(self.activation, result)

    def extend_repr(self) -> str:
        return f"input_channels={self.in_channels}, output_channels={self.out_channels}, has_bias={self.has_bias}"


class Linear(Cell):
    """Computes `x @ weight.T + bias`. It is `Dense` with PyTorch's arguments."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        weight_init: Any = None,
        bias_init: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        check_positive(in_features=in_features, out_features=out_features)
        self.in_features, self.out_features, self.has_bias = in_features, out_features, bias
        self.weight = new_weight(weight_init, (out_features, in_features), in_features, dtype or float32)
        self.bias = new_weight(bias_init, (out_features,), in_features, dtype or float32) if bias else None

    def construct(self, x: Any) -> Tensor:
        return dense(x, self._cast_float(self.weight), self._cast_float(self.bias))

    def extend_repr(self) -> str:
        return f"input_features={self.in_features}, output_features={self.out_features}, has_bias={self.has_bias}"


class BiDense(Cell):
    """Computes `x1 @ weight[k] @ x2 + bias[k]` for each output `k`."""

    def __init__(
        self,
        in1_channels: int,
        in2_channels: int,
        out_channels: int,
        weight_init: Any = None,
        bias_init: Any = None,
        has_bias: bool = True,
        dtype: Any = float32,
    ) -> None:
        super().__init__()
        check_positive(in1_channels=in1_channels, in2_channels=in2_channels, out_channels=out_channels)
        self.in1_channels, self.in2_channels, self.out_channels = in1_channels, in2_channels, out_channels
        self.weight = new_weight(weight_init, (out_channels, in1_channels, in2_channels), in1_channels, dtype)
        self.bias = new_weight(bias_init, (out_channels,), in1_channels, dtype) if has_bias else None

    def construct(self, input1: Tensor, input2: Tensor) -> Tensor:
        rows = dense(input2, self._cast_float(self.weight).reshape(-1, self.in2_channels))
        halfway = reshaped(rows, (*dims_of(input2)[:-1], self.out_channels, self.in1_channels))
        result = matmul(halfway, input1[..., None])[..., 0]
        return result if self.bias is None else result + self._cast_float(self.bias)


class Flatten(Cell):
    """Joins the axes from `start_dim` to `end_dim`."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def construct(self, x: Any) -> Tensor:
        return flatten(x, start_dim=self.start_dim, end_dim=self.end_dim)


class Unflatten(Cell):
    """Splits an axis into several of these sizes."""

    def __init__(self, axis: int, unflattened_size: Any) -> None:
        super().__init__()
        self.axis, self.unflattened_size = axis, tuple(unflattened_size)

    def construct(self, x: Tensor) -> Any:
        x = as_tensor(x)
        axis = as_axis(self.axis, x.ndim)
        return x.reshape((*x.shape[:axis], *self.unflattened_size, *x.shape[axis + 1 :]))


class Identity(Cell):
    """Returns its input. It accepts any settings, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def construct(self, x: Any) -> Any:
        return x


class MatMul(Cell):
    """Computes `x1 @ x2`, either of which may be transposed first."""

    def __init__(self, transpose_x1: bool = False, transpose_x2: bool = False) -> None:
        super().__init__()
        self.transpose_x1, self.transpose_x2 = transpose_x1, transpose_x2

    def construct(self, x1: Tensor, x2: Tensor) -> Tensor:
        left = swapaxes(x1, -1, -2) if self.transpose_x1 and x1.ndim > 1 else x1
        return matmul(left, swapaxes(x2, -1, -2) if self.transpose_x2 and x2.ndim > 1 else x2)
