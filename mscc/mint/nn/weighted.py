"""Layers with Parameters, which have PyTorch's names and shapes."""

from __future__ import annotations

import math
from typing import Any

from mscc.common.initializer import Normal, initializer
from mscc.ir.dtypes import float32, int64
from mscc.mint.aliases import defined_in
from mscc.mint.nn.functional import EXPORTS as FUNCTIONS
from mscc.nn.cell import Cell
from mscc.nn.layers import Dense, check_positive, new_weight
from mscc.ops.arrays.creation import full
from mscc.ops.operands import check_choice
from mscc.ops.spatial.windows import per_axis
from mscc.tensors.mutation import assign
from mscc.tensors.parameter import Parameter
from mscc.tensors.shapes import as_sizes
from mscc.tensors.tensor import Tensor, as_tensor


def _filled(shape: Any, value: float, dtype: Any, requires_grad: bool = True) -> Parameter:
    return Parameter(full(shape, value, dtype=dtype or float32), requires_grad=requires_grad)


class Linear(Dense):
    """Computes `x @ weight.T + bias`, with a weight of shape (out_features, in_features)."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        weight_init: Any = None,
        bias_init: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(in_features, out_features, weight_init, bias_init, bias, dtype=dtype or float32)
        self.in_features, self.out_features = in_features, out_features


class Embedding(Cell):
    """Looks up the row of `weight` for each id. The row at `padding_idx` starts as zeros, and gets no gradient."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Any = None,
        _freeze: bool = False,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        check_positive(num_embeddings=num_embeddings, embedding_dim=embedding_dim)
        check_choice("sparse", sparse, False)
        self.num_embeddings, self.embedding_dim, self.padding_idx = num_embeddings, embedding_dim, padding_idx
        self.max_norm, self.norm_type, self.scale_grad_by_freq = max_norm, norm_type, scale_grad_by_freq
        shape = (num_embeddings, embedding_dim)
        table = initializer(Normal(1.0), shape, dtype or float32) if _weight is None else Tensor(_weight, dtype)
        if table.shape != shape:
            raise ValueError(f"the weight must have shape {list(shape)}, not {list(table.shape)}")
        if _weight is None and padding_idx is not None:
            table[padding_idx] = 0
        self.weight = Parameter(table, requires_grad=not _freeze)

    def construct(self, input: Any) -> Any:
        settings = self.padding_idx, self.max_norm, self.norm_type, self.scale_grad_by_freq
        return self._cast_float(FUNCTIONS["embedding"](input, self.weight, *settings))


class PReLU(Cell):
    """Computes a leaky ReLU that learns its slope: one, or one for each channel."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25, dtype: Any = None) -> None:
        super().__init__()
        self.num_parameters, self.weight = num_parameters, _filled(num_parameters, init, dtype)

    def construct(self, input: Any) -> Any:
        return FUNCTIONS["prelu"](input, self._cast_float(self.weight))


class _Normalizer(Cell):
    def __init__(self, shape: Any, eps: float, has_weight: bool, has_bias: bool, dtype: Any) -> None:
        super().__init__()
        self.eps = eps
        self.weight = _filled(shape, 1, dtype) if has_weight else None
        self.bias = _filled(shape, 0, dtype) if has_weight and has_bias else None

    def _scale_and_shift(self) -> tuple[Any, Any]:
        return self._cast_float(self.weight), self._cast_float(self.bias)


class LayerNorm(_Normalizer):
    """Standardizes the last axes, which have the given shape."""

    def __init__(
        self,
        normalized_shape: Any,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        dtype: Any = None,
    ) -> None:
        super().__init__(normalized_shape, eps, elementwise_affine, bias, dtype)
        self.normalized_shape, self.elementwise_affine = tuple(as_sizes(normalized_shape)), elementwise_affine

    def construct(self, input: Any) -> Any:
        return FUNCTIONS["layer_norm"](input, self.normalized_shape, *self._scale_and_shift(), self.eps)


class GroupNorm(_Normalizer):
    """Standardizes each group of channels of each example."""

    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True, dtype: Any = None
    ) -> None:
        super().__init__(num_channels, eps, affine, True, dtype)
        check_positive(num_groups=num_groups, num_channels=num_channels)
        if num_channels % num_groups:
            raise ValueError(f"{num_channels} channels cannot form {num_groups} groups")
        self.num_groups, self.num_channels, self.affine = num_groups, num_channels, affine

    def construct(self, input: Any) -> Any:
        return FUNCTIONS["group_norm"](input, self.num_groups, *self._scale_and_shift(), self.eps)


class _BatchNorm(_Normalizer):
    _ranks: tuple[int, ...]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        dtype: Any = None,
    ) -> None:
        super().__init__(num_features, eps, affine, True, dtype)
        self.num_features, self.momentum, self.affine = num_features, momentum, affine
        self.track_running_stats = track_running_stats
        self.running_mean = _filled(num_features, 0, dtype, False) if track_running_stats else None
        self.running_var = _filled(num_features, 1, dtype, False) if track_running_stats else None
        self.num_batches_tracked = _filled((), 0, int64, False) if track_running_stats else None

    def construct(self, input: Tensor) -> Any:
        check_choice(f"the rank of {self.cls_name}'s input", as_tensor(input).ndim, *self._ranks)
        momentum: Any = self.momentum
        if self.training and self.num_batches_tracked is not None:
            batches = assign(self.num_batches_tracked, self.num_batches_tracked + 1)
            # Without a momentum, all batches so far weigh the same.
            momentum = 1 / batches if momentum is None else momentum
        state = self.running_mean, self.running_var, *self._scale_and_shift()
        return FUNCTIONS["batch_norm"](input, *state, self.training or not self.track_running_stats, momentum, self.eps)


class BatchNorm1d(_BatchNorm):
    """Standardizes each channel of an input of rank 2 or 3. `momentum` is the weight of the new batch."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Standardizes each channel of an input of rank 4. `momentum` is the weight of the new batch."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Standardizes each channel of an input of rank 5. `momentum` is the weight of the new batch."""

    _ranks = (5,)


class _Filters(Cell):
    _rank: int
    in_channels: int
    out_channels: int

    def _make(self, leading: int, grouped: int, kernel_size: Any, groups: int, bias: bool, dtype: Any) -> None:
        """Makes filters of shape (leading, grouped / groups, ...), and a bias for each output channel."""
        check_positive(in_channels=self.in_channels, out_channels=self.out_channels, groups=groups)
        if leading % groups or grouped % groups:
            raise ValueError(f"{self.in_channels} and {self.out_channels} channels cannot form {groups} groups")
        self.kernel_size, self.groups = tuple(per_axis("kernel_size", kernel_size, self._rank)), groups
        shape = (leading, grouped // groups, *self.kernel_size)
        self.weight = new_weight(None, shape, math.prod(shape[1:]), dtype or float32)
        self.bias = new_weight(None, (self.out_channels,), math.prod(shape[1:]), dtype or float32) if bias else None


class _Conv(_Filters):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        dtype: Any = None,
    ) -> None:
        super().__init__()
        check_choice("padding_mode", padding_mode, "zeros", "reflect", "replicate", "circular")
        self.in_channels, self.out_channels, self.padding_mode = in_channels, out_channels, padding_mode
        self.stride, self.padding, self.dilation = stride, padding, dilation
        self._make(out_channels, in_channels, kernel_size, groups, bias, dtype)

    def _widths(self) -> list[int]:
        """Returns the widths as `pad` takes them."""
        if isinstance(self.padding, str):
            check_choice("padding", self.padding, "same", "valid")
            pairs = zip(self.kernel_size, per_axis("dilation", self.dilation, self._rank), strict=True)
            totals = [(size - 1) * dilation if self.padding == "same" else 0 for size, dilation in pairs]
        else:
            given = as_sizes(self.padding)
            totals = [2 * width for width in given * (self._rank // len(given))]
        return [width for total in reversed(totals) for width in (total // 2, total - total // 2)]

    def construct(self, input: Any) -> Any:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = FUNCTIONS["pad"](input, self._widths(), self.padding_mode), 0
        weights = self._cast_float(self.weight), self._cast_float(self.bias)
        return FUNCTIONS[f"conv{self._rank}d"](input, *weights, self.stride, padding, self.dilation, self.groups)


class Conv1d(_Conv):
    """Computes a convolution over one axis."""

    _rank = 1


class Conv2d(_Conv):
    """Computes a convolution over two axes."""

    _rank = 2


class Conv3d(_Conv):
    """Computes a convolution over three axes."""

    _rank = 3


class ConvTranspose2d(_Filters):
    """Computes the transpose of a convolution over two axes."""

    _rank = 2

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Any = 1,
        padding_mode: str = "zeros",
        dtype: Any = None,
    ) -> None:
        super().__init__()
        check_choice("padding_mode", padding_mode, "zeros")
        self.in_channels, self.out_channels, self.output_padding = in_channels, out_channels, output_padding
        self.stride, self.padding, self.dilation = stride, padding, dilation
        self._make(in_channels, out_channels, kernel_size, groups, bias, dtype)

    def _extra_for(self, input: Tensor, output_size: Any) -> list[int]:
        """Returns the output padding that gives these sizes."""
        strides, dilations = (per_axis(name, getattr(self, name), 2) for name in ("stride", "dilation"))
        paddings = (as_sizes(self.padding) * 2)[:2]
        axes = zip(output_size[-2:], input.shape[-2:], strides, paddings, dilations, self.kernel_size, strict=True)
        return [
            wanted - ((size - 1) * step - 2 * pad + gap * (taps - 1) + 1) for wanted, size, step, pad, gap, taps in axes
        ]

    def construct(self, input: Any, output_size: Any = None) -> Any:
        extra = self.output_padding if output_size is None else self._extra_for(input, output_size)
        weights = self._cast_float(self.weight), self._cast_float(self.bias)
        return FUNCTIONS["conv_transpose2d"](
            input, *weights, self.stride, self.padding, extra, self.groups, self.dilation
        )


EXPORTS = defined_in(globals())
