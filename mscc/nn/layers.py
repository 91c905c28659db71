"""The basic layers."""

from __future__ import annotations

import math
from typing import Any

from mscc.common.initializer import Uniform, initializer
from mscc.frontend.parameter import Parameter
from mscc.frontend.tensor import Tensor
from mscc.frontend.trace import invoke
from mscc.ir.dtypes import float32
from mscc.nn.activations import get_activation
from mscc.nn.cell import Cell
from mscc.ops.layout import flatten, swapaxes
from mscc.ops.matrices import dense, matmul
from mscc.ops.sampling import dropout


def check_positive(**sizes: Any) -> None:
    """Raises unless each of a layer's sizes is a positive int."""
    for name, size in sizes.items():
        if not hasattr(size, "__index__") or isinstance(size, bool):
            raise TypeError(f"{name} is an int, not {type(size).__name__}")
        if size <= 0:
            raise ValueError(f"{name} must be positive, but is {size}")


def new_weight(init: Any, shape: tuple[int, ...], fan_in: int, dtype: Any) -> Parameter:
    """A Parameter that by default starts within ±1/sqrt(fan_in)."""
    return Parameter(initializer(Uniform(1 / math.sqrt(fan_in)) if init is None else init, shape, dtype))


class Dense(Cell):
    """`activation(x @ weight.T + bias)`, with a weight of shape (out_channels, in_channels)."""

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
        self.activation = get_activation(activation) if isinstance(activation, str) else activation

    def construct(self, x: Any) -> Any:
        result = dense(x, self._cast_float(self.weight), self._cast_float(self.bias))
        return result if self.activation is None else invoke(self.activation, result)

    def extend_repr(self) -> str:
        return f"input_channels={self.in_channels}, output_channels={self.out_channels}, has_bias={self.has_bias}"


class Embedding(Cell):
    """Looks up a row of `embedding_table` for each index. The row at `padding_idx` starts as zeros."""

    def __init__(
        self,
        vocab_size: int,
        embedding_size: int,
        use_one_hot: bool = False,
        embedding_table: Any = "normal",
        dtype: Any = float32,
        padding_idx: int | None = None,
    ) -> None:
        super().__init__()
        check_positive(vocab_size=vocab_size, embedding_size=embedding_size)
        self.vocab_size, self.embedding_size, self.padding_idx = vocab_size, embedding_size, padding_idx
        self.embedding_table = Parameter(initializer(embedding_table, (vocab_size, embedding_size), dtype))
        if padding_idx is not None:
            self.embedding_table[padding_idx] = 0

    def construct(self, ids: Tensor) -> Any:
        if not ids.dtype.is_integer:
            raise TypeError(f"ids must be integers, not {ids.dtype.name}")
        return self._cast_float(self.embedding_table[ids])


class Dropout(Cell):
    """While training, zeroes each element with probability `p`, or else `1 - keep_prob`, and scales the others."""

    def __init__(self, keep_prob: float = 0.5, p: float | None = None, dtype: Any = float32) -> None:
        super().__init__()
        self.p = 1 - keep_prob if p is None else p
        if not 0 <= self.p < 1:
            raise ValueError(f"the rate of dropping must lie in [0, 1), but is {self.p}")

    def construct(self, x: Any) -> Tensor:
        return dropout(x, self.p, self.training)


class Flatten(Cell):
    """Joins the axes from `start_dim` to `end_dim`."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def construct(self, x: Any) -> Tensor:
        return flatten(x, start_dim=self.start_dim, end_dim=self.end_dim)


class Identity(Cell):
    """Returns its input."""

    def construct(self, x: Any) -> Any:
        return x


class MatMul(Cell):
    """`x1 @ x2`, either of which may be transposed first."""

    def __init__(self, transpose_x1: bool = False, transpose_x2: bool = False) -> None:
        super().__init__()
        self.transpose_x1, self.transpose_x2 = transpose_x1, transpose_x2

    def construct(self, x1: Tensor, x2: Tensor) -> Tensor:
        left = swapaxes(x1, -1, -2) if self.transpose_x1 and x1.ndim > 1 else x1
        return matmul(left, swapaxes(x2, -1, -2) if self.transpose_x2 and x2.ndim > 1 else x2)
