"""The functions behind mint's layers: a table of those that mean what `ops` does, and then those that do not."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from mscc import ops
from mscc.ir.dtypes import int64
from mscc.ir.tree import map_tree
from mscc.mint.aliases import defined_in, mint_alias, mint_aliases
from mscc.names import explains_missing_names
from mscc.ops.aliases import with_synonyms
from mscc.ops.arrays import creation, layout
from mscc.ops.math.elementwise import cast, maximum
from mscc.ops.math.special import xlogy
from mscc.ops.neural import activations, normalization
from mscc.ops.operands import check_choice, floats
from mscc.ops.spatial import pooling
from mscc.ops.spatial.convolution import convolve
from mscc.ops.training import losses
from mscc.tensors.mutation import assign
from mscc.tensors.precision import as_operator, keeps_weights
from mscc.tensors.tensor import Tensor, as_tensor

_SAME = """
adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool1d adaptive_max_pool2d conv_transpose1d
conv_transpose2d conv_transpose3d cosine_embedding_loss cross_entropy embedding fold gelu glu grid_sample group_norm
hardshrink hardsigmoid hardswish interpolate l1_loss layer_norm logsigmoid max_unpool2d mish mse_loss pixel_shuffle
prelu selu sigmoid soft_margin_loss softplus softshrink tanh unfold upsample
"""
_ALIASES = {
    **mint_aliases(_SAME, linear="dense"),
    "binary_cross_entropy": mint_alias(
        "binary_cross_entropy", ops.binary_cross_entropy, logits="input", labels="target"
    ),
    "nll_loss": mint_alias("nll_loss", ops.nll_loss, inputs="input"),
    "pad": mint_alias("pad", ops.pad, padding="pad"),
}


def _in_place_if_asked(name: str, operator: Callable[..., Any], *kept: str) -> Callable[..., Any]:
    """Wraps an operator so that it takes its input, the parameters in `kept`, and then `inplace`."""
    own = inspect.signature(operator).parameters
    flag = inspect.Parameter("inplace", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=False, annotation="bool")
    signature = inspect.Signature([own["input"], *(own[each] for each in kept), flag])

    def function(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments
        inplace, result = given.pop("inplace", False), operator(**given)
        return assign(given["input"], result) if inplace else result

    function.__name__ = function.__qualname__ = name
    function.__doc__, vars(function)["__signature__"] = operator.__doc__, signature
    return function


def leaky_relu(input: Any, negative_slope: float = 0.01) -> Tensor:
    """Returns `x` where it is positive, and `negative_slope * x` elsewhere."""
    return activations.two_slopes(input, negative_slope)


def _class_axis(input: Any, dim: int | None) -> int:
    return int(layout.rank(input) not in (0, 1, 3)) if dim is None else dim


def softmax(input: Any, dim: int | None = None, dtype: Any = None) -> Tensor:
    """Returns `exp(x)`, scaled to sum to one along `dim`: by default axis 0 at ranks 1 and 3, and otherwise axis 1."""
    return activations.softmax(input, _class_axis(input, dim), dtype=dtype)


def log_softmax(input: Any, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    """Returns the logarithm of `softmax`."""
    return activations.log_softmax(input if dtype is None else cast(input, dtype), _class_axis(input, dim))


def flatten(input: Any, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Joins the axes from `start_dim` to `end_dim`."""
    return layout.flatten(input, start_dim=start_dim, end_dim=end_dim)


def one_hot(tensor: Any, num_classes: Any = -1) -> Tensor:
    """Returns a new last axis that is 1 at each class. By default, it ends at the largest."""
    classes = as_tensor(tensor)
    is_inferred = isinstance(num_classes, int) and num_classes == -1
    return creation.one_hot(classes, cast(classes, int64).amax() + 1 if is_inferred else num_classes)


def normalize(input: Any, p: float = 2.0, dim: Any = 1, eps: float = 1e-12) -> Tensor:
    """Divides by the `p`-norm along `dim`, or by `eps` if that is larger."""
    return floats(input) / maximum(ops.vector_norm(input, p, dim, True), eps)


@keeps_weights
def batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: Any = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardizes each channel: by the running statistics, or in training by the batch's, which any then follow."""
    if training and running_mean is None and running_var is None:
        unit = normalization.standardized(input, (0, *range(2, layout.rank(input))), eps)[0]
        return cast(normalization.scaled_by_channel(unit, weight, bias), floats(input).dtype)
    return normalization.batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)


def _batched(rank: int, input: Any, function: Callable[[Any], Any]) -> Any:
    """One example may come without the axis of the batch."""
    if layout.rank(input) != rank + 1:
        return function(input)
    return map_tree(lambda x: x[0], function(as_tensor(input)[None]))


def _convolution(rank: int) -> Callable[..., Tensor]:
    def function(
        input: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1
    ) -> Any:
        """Slides filters of shape (out, in / groups, ...). `padding` is widths, "valid" or "same"."""
        mode, widths = (padding, 0) if isinstance(padding, str) else ("pad", padding)
        return _batched(rank, input, lambda x: convolve(rank, x, weight, bias, stride, mode, widths, dilation, groups))

    return function


def _average_pool(rank: int) -> Callable[..., Tensor]:
    def function(
        input: Any,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Any:
        """Returns the mean of each window, or its sum over `divisor_override`. By default they lie side by side."""
        settings = (kernel_size, stride or kernel_size, "pad", padding, ceil_mode, count_include_pad, divisor_override)
        return _batched(rank, input, lambda x: pooling.avg_pool(rank, x, *settings))

    return function


def _max_pool(rank: int) -> Callable[..., Any]:
    def function(
        input: Any,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """Returns the largest element of each window, and on request its position. By default they lie side by side."""
        settings = (kernel_size, stride or kernel_size, "pad", padding, dilation, ceil_mode, return_indices)
        return _batched(rank, input, lambda x: pooling.max_pool(rank, x, *settings))

    return function


conv1d, conv2d, conv3d = map(_convolution, (1, 2, 3))
avg_pool1d, avg_pool2d, avg_pool3d = map(_average_pool, (1, 2, 3))
max_pool1d, max_pool2d, max_pool3d = map(_max_pool, (1, 2, 3))


def smooth_l1_loss(input: Any, target: Any, reduction: str = "mean", beta: float = 1.0) -> Tensor:
    """Computes a loss that is quadratic within `beta` of the target, and linear beyond."""
    return losses.smooth_l1_loss(input, target, beta, reduction) if beta else losses.l1_loss(input, target, reduction)


def binary_cross_entropy_with_logits(
    input: Any, target: Any, weight: Any = None, reduction: str = "mean", pos_weight: Any = None
) -> Tensor:
    """Returns `binary_cross_entropy` of `sigmoid(input)`, without overflow."""
    return losses.binary_cross_entropy_with_logits(input, target, weight, pos_weight, reduction)


def kl_div(input: Any, target: Any, reduction: str = "mean", log_target: bool = False) -> Tensor:
    """Computes `target * (log(target) - input)`. "batchmean" divides its sum by the size of the first axis."""
    check_choice("reduction", reduction, "none", "mean", "sum", "batchmean")
    x, y = floats(input), floats(target)
    terms = y.exp() * (y - x) if log_target else xlogy(y, y) - y * x
    if reduction == "batchmean":
        return losses.reduced(terms, "sum") / (x.shape[0] if x.ndim else 1)
    return losses.reduced(terms, reduction)


def _relu6(input: Any) -> Tensor:
    """Returns `min(max(x, 0), 6)`, whose slope is 0 at both bounds."""
    return activations.flat_at_bounds(input, 0, 6)


EXPORTS = _ALIASES | {name: with_synonyms(function) for name, function in defined_in(globals()).items()}
for _name, _operator, *_kept in (
    ("relu", activations.relu),
    ("relu6", _relu6),
    ("silu", activations.silu),
    ("elu", activations.elu, "alpha"),
    ("hardtanh", activations.flat_at_bounds, "min_val", "max_val"),
    ("threshold", mint_alias("threshold", activations.threshold, thr="threshold"), "threshold", "value"),
    ("dropout", ops.dropout, "p", "training"),
    ("dropout2d", ops.dropout2d, "p", "training"),
):
    EXPORTS[_name] = _in_place_if_asked(_name, as_operator(_operator), *_kept)
for _name in ("relu", "elu", "hardtanh", "threshold"):
    EXPORTS[f"{_name}_"] = functools.wraps(EXPORTS[_name])(functools.partial(EXPORTS[_name], inplace=True))
__all__ = sorted(EXPORTS)
__getattr__ = explains_missing_names(globals())

globals().update(EXPORTS)
