"""Layers that normalize their input by its statistics."""

from __future__ import annotations

from typing import Any

from mscc.common.initializer import initializer
from mscc.ir import product
from mscc.ir.dtypes import float32
from mscc.nn.cell import Cell
from mscc.nn.layers import check_positive
from mscc.ops.arrays.layout import dims_of, moveaxis, reshaped
from mscc.ops.math.elementwise import at_least_float32, cast, rsqrt
from mscc.ops.math.reductions import mean
from mscc.ops.neural import normalization
from mscc.ops.operands import check_choice, count, floats
from mscc.ops.program.collectives import all_reduce
from mscc.tensors.parameter import Parameter
from mscc.tensors.ranks import world
from mscc.tensors.tensor import Tensor, as_tensor
from mscc.tensors.trace import invoke


class _Tracking(Cell):
    """Holds a scale and a shift for each channel, and moving averages of the channels' statistics."""

    _ranks: tuple[int, ...]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.9,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        moving_mean_init: Any = "zeros",
        moving_var_init: Any = "ones",
        use_batch_statistics: bool | None = None,
        data_format: str = "NCHW",
        dtype: Any = float32,
    ) -> None:
        super().__init__()
        check_positive(num_features=num_features)
        check_choice("data_format", data_format, "NCHW", "NHWC")
        if not 0 <= momentum <= 1:
            raise ValueError(f"momentum lies between 0 and 1, but is {momentum}")
        self.num_features, self.eps, self.affine, self.format = num_features, eps, affine, data_format
        self.use_batch_statistics = use_batch_statistics
        # As in MindSpore, the attribute is the weight of the new sample, and the argument that of the old average.
        self.momentum = 1 - momentum
        self.moving_mean = Parameter(initializer(moving_mean_init, num_features, dtype), "mean", False)
        self.moving_variance = Parameter(initializer(moving_var_init, num_features, dtype), "variance", False)
        self.gamma = Parameter(initializer(gamma_init, num_features, dtype), "gamma", affine)
        self.beta = Parameter(initializer(beta_init, num_features, dtype), "beta", affine)

    def _check_rank(self, x: Tensor) -> None:
        check_choice(f"the rank of {self.cls_name}'s input", as_tensor(x).ndim, *self._ranks)

    def extend_repr(self) -> str:
        return f"num_features={self.num_features}, eps={self.eps}"


class _BatchNorm(_Tracking):
    def construct(self, x: Tensor) -> Tensor:
        self._check_rank(x)
        training = self.training if self.use_batch_statistics is None else self.use_batch_statistics
        state = self.gamma, self.beta, self.moving_mean, self.moving_variance
        return normalization.normalize_batch(x, *state, training, self.eps, self.momentum, self.format)[0]


class BatchNorm1d(_BatchNorm):
    """Standardizes each channel of an input of rank 2 or 3: in training by the batch, otherwise by moving averages."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Standardizes each channel of an input of rank 4: in training by the batch, and otherwise by moving averages."""

    _ranks = (4,)


class SyncBatchNorm(_BatchNorm):
    """Implements batch normalization at rank 2 to 5.

    In an MPI job, it trains by the statistics of all the ranks' examples.
    """

    _ranks = (2, 3, 4, 5)

    def __init__(self, *args: Any, process_groups: Any = None, **kwargs: Any) -> None:
        check_choice("process_groups", process_groups, None)
        super().__init__(*args, **kwargs)

    def construct(self, x: Tensor) -> Tensor:
        training = self.training if self.use_batch_statistics is None else self.use_batch_statistics
        if not training or world.size is None:
            return super().construct(x)
        self._check_rank(x)
        channels = -1 if self.format == "NHWC" else 1
        wide = moveaxis(at_least_float32(x), channels, -1)
        axes, samples = tuple(range(x.ndim - 1)), all_reduce(count(product(dims_of(wide)[:-1]), wide.dtype))
        centre = all_reduce(wide.sum(axes)) / samples
        variance = all_reduce(((wide - centre) ** 2).sum(axes)) / samples
        normalization.track(self.moving_mean, self.moving_variance, centre, variance, samples, self.momentum)
        result = (wide - centre) * rsqrt(variance + self.eps) * self.gamma + self.beta
        return moveaxis(cast(result, floats(x).dtype), -1, channels)


class BatchNorm3d(Cell):
    """Implements `BatchNorm2d`, with its arguments, for an input of rank 5.

    Its Parameters belong to the child `bn2d`.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        self.bn2d = BatchNorm2d(*args, **kwargs)
        check_choice("data_format", self.bn2d.format, "NCHW")

    def construct(self, x: Tensor) -> Tensor:
        check_choice("the rank of BatchNorm3d's input", as_tensor(x).ndim, 5)
        batch, channels, depth, height, width = dims = dims_of(x)
        return reshaped(invoke(self.bn2d, reshaped(x, (batch, channels, depth * height, width))), dims)


class _InstanceNorm(_Tracking):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        dtype: Any = float32,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, gamma_init, beta_init, dtype=dtype)
        self.momentum = momentum

    def construct(self, x: Tensor) -> Tensor:
        self._check_rank(x)
        axes = tuple(range(2, x.ndim))
        unit, *statistics = normalization.standardized(x, axes, self.eps)
        result = normalization.scaled_by_channel(unit, self.gamma, self.beta)
        if self.training:
            centre, variance = (mean(each, (0, *axes)) for each in statistics)
            samples = product(dims_of(x)[2:])
            normalization.track(self.moving_mean, self.moving_variance, centre, variance, samples, self.momentum)
        return result


class InstanceNorm1d(_InstanceNorm):
    """Standardizes each channel of each example of an input of rank 3, in training and otherwise."""

    _ranks = (3,)


class InstanceNorm2d(_InstanceNorm):
    """Standardizes each channel of each example of an input of rank 4, in training and otherwise."""

    _ranks = (4,)


class InstanceNorm3d(_InstanceNorm):
    """Standardizes each channel of each example of an input of rank 5, in training and otherwise."""

    _ranks = (5,)


class GroupNorm(Cell):
    """Standardizes each group of channels within each example, then scales by `gamma` and adds `beta`."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        dtype: Any = float32,
    ) -> None:
        super().__init__()
        check_positive(num_groups=num_groups, num_channels=num_channels)
        if num_channels % num_groups:
            raise ValueError(f"{num_channels} channels do not form {num_groups} equal groups")
        self.num_groups, self.num_channels, self.eps, self.affine = num_groups, num_channels, eps, affine
        self.gamma = Parameter(initializer(gamma_init, num_channels, dtype), requires_grad=affine)
        self.beta = Parameter(initializer(beta_init, num_channels, dtype), requires_grad=affine)

    def construct(self, x: Any) -> Tensor:
        return normalization.group_norm(x, self.num_groups, self.gamma, self.beta, self.eps)


class LayerNorm(Cell):
    """Standardizes the axes from `begin_norm_axis` on, then scales by `gamma` and adds `beta`."""

    def __init__(
        self,
        normalized_shape: Any,
        begin_norm_axis: int = -1,
        begin_params_axis: int = -1,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        epsilon: float = 1e-7,
        dtype: Any = float32,
    ) -> None:
        super().__init__()
        if not isinstance(normalized_shape, tuple | list):
            raise TypeError(f"normalized_shape is a tuple or a list, not {type(normalized_shape).__name__}")
        self.normalized_shape, self.epsilon = tuple(normalized_shape), epsilon
        self.begin_norm_axis, self.begin_params_axis = begin_norm_axis, begin_params_axis
        self.gamma = Parameter(initializer(gamma_init, normalized_shape, dtype))
        self.beta = Parameter(initializer(beta_init, normalized_shape, dtype))

    def layer_norm(self, x: Any, gamma: Any, beta: Any) -> tuple[Tensor, Tensor, Tensor]:
        """Returns `ops.LayerNorm` with this layer's settings, for a subclass to build on."""
        return normalization.normalize_layer(x, gamma, beta, self.begin_norm_axis, self.begin_params_axis, self.epsilon)

    def construct(self, input_x: Any) -> Tensor:
        return self.layer_norm(input_x, self.gamma, self.beta)[0]


class RMSNorm(Cell):
    """Divides by the root mean square of the last axes, whose sizes are `normalized_shape`, and scales by `gamma`."""

    def __init__(self, normalized_shape: Any, eps: float = 1e-6, dtype: Any = float32) -> None:
        super().__init__()
        self.eps = eps
        self.gamma = Parameter(initializer("ones", normalized_shape, dtype))

    def construct(self, x: Any) -> Tensor:
        return normalization.rms_norm(x, self.gamma, self.eps)[0]
