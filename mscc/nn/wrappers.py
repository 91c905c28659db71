"""Operators in the form of Cells, as older MindSpore code uses them."""

from __future__ import annotations

from typing import Any

from mscc import ops
from mscc.nn.cell import Cell
from mscc.ops.operands import floats
from mscc.ops.training.clipping import length, shortened
from mscc.tensors.shapes import as_axis
from mscc.tensors.tensor import Tensor, as_tensor
from mscc.tensors.trace import invoke


class Norm(Cell):
    """Computes the Euclidean length along `axis`."""

    def __init__(self, axis: Any = (), keep_dims: bool = False) -> None:
        super().__init__()
        self.axis, self.keep_dims = axis, keep_dims

    def construct(self, x: Any) -> Any:
        return ops.cast(length(x, self.axis, self.keep_dims), floats(x).dtype)


class ReduceLogSumExp(Cell):
    """Applies `ops.logsumexp`."""

    def __init__(self, axis: Any, keep_dims: bool = False) -> None:
        super().__init__()
        self.axis, self.keep_dims = axis, keep_dims

    def construct(self, x: Any) -> Any:
        return ops.logsumexp(x, self.axis, self.keep_dims)


class Roll(Cell):
    """Applies `ops.roll`."""

    def __init__(self, shift: Any, axis: Any) -> None:
        super().__init__()
        self.shift, self.axis = shift, axis

    def construct(self, x: Any) -> Any:
        return ops.roll(x, self.shift, self.axis)


class LRN(Cell):
    """Applies `ops.lrn`."""

    def __init__(
        self,
        depth_radius: int = 5,
        bias: float = 1.0,
        alpha: float = 1.0,
        beta: float = 0.5,
        norm_region: str = "ACROSS_CHANNELS",
    ) -> None:
        super().__init__()
        self.depth_radius, self.bias, self.alpha, self.beta, self.norm_region = (
            depth_radius,
            bias,
            alpha,
            beta,
            norm_region,
        )

    def construct(self, x: Any) -> Any:
        return ops.lrn(x, self.depth_radius, self.bias, self.alpha, self.beta, self.norm_region)


class L1Regularizer(Cell):
    """Computes `scale` times the sum of the absolute values."""

    def __init__(self, scale: float) -> None:
        super().__init__()
        self.scale = scale

    def construct(self, x: Any) -> Any:
        return self.scale * abs(floats(x)).sum()


class Moments(Cell):
    """Computes the mean and the variance along `axis`."""

    def __init__(self, axis: Any = None, keep_dims: bool | None = None) -> None:
        super().__init__()
        self.axis, self.keep_dims = axis, keep_dims

    def construct(self, x: Any) -> Any:
        return ops.mean(x, self.axis, bool(self.keep_dims)), ops.var(x, self.axis, keepdims=bool(self.keep_dims))


class ClipByNorm(Cell):
    """Scales its input down to a Euclidean length of at most `clip_norm`: all of it, or each line along `axis`."""

    def __init__(self, axis: Any = None) -> None:
        super().__init__()
        self.axis = axis

    def construct(self, x: Any, clip_norm: Any) -> Tensor:
        return shortened(x, clip_norm, self.axis)


class Tril(Cell):
    """Zeroes what lies above diagonal `k`."""

    def construct(self, x: Any, k: int = 0) -> Any:
        return ops.tril(x, k)


class Triu(Cell):
    """Zeroes what lies below diagonal `k`."""

    def construct(self, x: Any, k: int = 0) -> Any:
        return ops.triu(x, k)


class Range(Cell):
    """Computes the numbers from `start` up to `limit` in steps of `delta`, as int32 or float32."""

    def __init__(self, start: float, limit: float | None = None, delta: float = 1) -> None:
        super().__init__()
        self.bounds = (0, start, delta) if limit is None else (start, limit, delta)

    def construct(self) -> Any:
        numbers = ops.arange(*self.bounds)
        return numbers if numbers.dtype.is_float else numbers.int()


class TimeDistributed(Cell):
    """Applies `layer` to each slice along `time_axis`, or to all of them joined to the axis `reshape_with_axis`."""

    def __init__(self, layer: Any, time_axis: int, reshape_with_axis: int | None = None) -> None:
        super().__init__()
        self.layer, self.time_axis, self.reshape_with_axis = layer, time_axis, reshape_with_axis

    def construct(self, inputs: Tensor) -> Any:
        inputs = as_tensor(inputs)
        time = as_axis(self.time_axis, inputs.ndim)
        if self.reshape_with_axis is None:
            return ops.stack([invoke(self.layer, part) for part in ops.unstack(inputs, time)], time)
        other = as_axis(self.reshape_with_axis, inputs.ndim)
        at = other - 1 if time < other else other
        paired = ops.moveaxis(inputs, time, at + 1)
        result = invoke(self.layer, ops.flatten(paired, start_dim=at, end_dim=at + 1))
        return ops.moveaxis(
            result.reshape((*result.shape[:at], *paired.shape[at : at + 2], *result.shape[at + 1 :])), at + 1, time
        )
