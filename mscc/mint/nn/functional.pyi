# `make reference` writes this from the code, for editors and type checkers.

from mscc.tensors.tensor import Tensor
from typing import Any

EXPORTS: dict[str, Any]

def adaptive_avg_pool1d(input: Any, output_size: Any) -> Tensor:
    """Returns the means of as many windows as `output_size` says. None keeps a size."""

def adaptive_avg_pool2d(input: Any, output_size: Any) -> Tensor:
    """Returns the means of as many windows as `output_size` says. None keeps a size."""

def adaptive_avg_pool3d(input: Any, output_size: Any) -> Tensor:
    """Returns the means of as many windows as `output_size` says. None keeps a size."""

def adaptive_max_pool1d(input: Any, output_size: Any, return_indices: bool = False) -> Any:
    """Returns the largest elements of as many windows as `output_size` says, and on request their positions."""

def adaptive_max_pool2d(input: Any, output_size: Any, return_indices: bool = False) -> Any:
    """Returns the largest elements of as many windows as `output_size` says, and on request their positions."""

def avg_pool1d(input: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None) -> Any:
    """Returns the mean of each window, or its sum over `divisor_override`. By default they lie side by side."""

def avg_pool2d(input: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None) -> Any:
    """Returns the mean of each window, or its sum over `divisor_override`. By default they lie side by side."""

def avg_pool3d(input: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None) -> Any:
    """Returns the mean of each window, or its sum over `divisor_override`. By default they lie side by side."""

def batch_norm(input: Any, running_mean: Any, running_var: Any, weight: Any = None, bias: Any = None, training: bool = False, momentum: Any = 0.1, eps: float = 1e-05) -> Tensor:
    """Standardizes each channel: by the running statistics, or in training by the batch's, which any then follow."""

def binary_cross_entropy(input: Any, target: Any, weight: Any = None, reduction: str = "mean") -> Tensor:
    """Computes the cross entropy of probabilities against labels between 0 and 1. Its slope is at most 1e12."""

def binary_cross_entropy_with_logits(input: Any, target: Any, weight: Any = None, reduction: str = "mean", pos_weight: Any = None) -> Tensor:
    """Returns `binary_cross_entropy` of `sigmoid(input)`, without overflow."""

def conv1d(input: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1) -> Any:
    """Slides filters of shape (out, in / groups, ...). `padding` is widths, "valid" or "same"."""

def conv2d(input: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1) -> Any:
    """Slides filters of shape (out, in / groups, ...). `padding` is widths, "valid" or "same"."""

def conv3d(input: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1) -> Any:
    """Slides filters of shape (out, in / groups, ...). `padding` is widths, "valid" or "same"."""

def conv_transpose1d(input: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, output_padding: Any = 0, groups: int = 1, dilation: Any = 1) -> Tensor:
    """The transpose of a convolution, with filters of shape (in, out / groups, ...)."""

def conv_transpose2d(input: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, output_padding: Any = 0, groups: int = 1, dilation: Any = 1) -> Tensor:
    """The transpose of a convolution, with filters of shape (in, out / groups, ...)."""

def conv_transpose3d(input: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, output_padding: Any = 0, groups: int = 1, dilation: Any = 1) -> Tensor:
    """The transpose of a convolution, with filters of shape (in, out / groups, ...)."""

def cosine_embedding_loss(input1: Any, input2: Any, target: Any, margin: float = 0.0, reduction: str = "mean") -> Tensor:
    """Computes one minus the cosine between rows whose target is 1, and its excess over `margin` where that is -1."""

def cross_entropy(input: Any, target: Any, weight: Any = None, ignore_index: int | None = -100, reduction: str = "mean", label_smoothing: float = 0.0) -> Tensor:
    """Computes the cross entropy of logits against classes, or against probabilities. Classes lie along axis 1."""

def dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    """Zeroes each element with probability `p`, and scales the others to keep the mean."""

def dropout2d(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    """Zeroes whole channels of two axes each with probability `p`, and scales the others to keep the mean."""

def elu(input: Any, alpha: float = 1.0, inplace: bool = False) -> Any:
    """Returns `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""

def elu_(input: Any, alpha: float = 1.0, inplace: bool = False) -> Any:
    """Returns `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""

def embedding(input: Any, weight: Tensor, padding_idx: int | None = None, max_norm: float | None = None, norm_type: float = 2.0, scale_grad_by_freq: bool = False) -> Tensor:
    """Returns the row of `weight` for each id. The row at `padding_idx` gets no gradient.

    `max_norm` first shortens, in `weight` itself, the longer of the rows that are used."""

def flatten(input: Any, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Joins the axes from `start_dim` to `end_dim`."""

def fold(input: Any, output_size: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> Tensor:
    """Adds the columns into an image of `output_size`, which is the transpose of `unfold`."""

def gelu(input: Any, approximate: str = "none") -> Tensor:
    """Returns `x` times the normal distribution function, which "tanh" approximates."""

def glu(input: Any, dim: int = -1, **synonyms: Any) -> Tensor:
    """Returns the first half along `axis`, times the sigmoid of the second."""

def grid_sample(input: Any, grid: Any, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None) -> Tensor:
    """Samples an image or a volume at the points of `grid`, which are (x, y[, z]) with the edges at -1 and 1."""

def group_norm(input: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-05) -> Tensor:
    """Standardizes each group of channels within each example, then scales and shifts each channel."""

def hardshrink(input: Any, lambd: float = 0.5) -> Tensor:
    """Returns 0 within `lambd` of zero, and `x` elsewhere."""

def hardsigmoid(input: Any) -> Tensor:
    """Returns `relu6(x + 3) / 6`."""

def hardswish(input: Any) -> Tensor:
    """Returns `x * hardsigmoid(x)`."""

def hardtanh(input: Any, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Any:
    """Returns `x`, kept between two bounds, on which its slope is 0."""

def hardtanh_(input: Any, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Any:
    """Returns `x`, kept between two bounds, on which its slope is 0."""

def interpolate(input: Any, size: Any = None, scale_factor: Any = None, mode: str = "nearest", align_corners: bool | None = None, recompute_scale_factor: bool | None = None, **synonyms: Any) -> Tensor:
    """Resizes the axes after (batch, channels) to `size`, or by `scale_factor`."""

def kl_div(input: Any, target: Any, reduction: str = "mean", log_target: bool = False) -> Tensor:
    """Computes `target * (log(target) - input)`. "batchmean" divides its sum by the size of the first axis."""

def l1_loss(input: Any, target: Any, reduction: str = "mean") -> Tensor:
    """Computes the absolute differences."""

def layer_norm(input: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-05) -> Tensor:
    """Standardizes the last axes, whose sizes are `normalized_shape`, then scales and shifts."""

def leaky_relu(input: Any, negative_slope: float = 0.01) -> Tensor:
    """Returns `x` where it is positive, and `negative_slope * x` elsewhere."""

def linear(input: Any, weight: Any, bias: Any = None) -> Tensor:
    """Returns `input @ weight.T + bias`."""

def log_softmax(input: Any, dim: int | None = None, *, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns the logarithm of `softmax`."""

def logsigmoid(input: Any) -> Tensor:
    """Returns `log(sigmoid(x))` without underflow."""

def max_pool1d(input: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1, ceil_mode: bool = False, return_indices: bool = False) -> Any:
    """Returns the largest element of each window, and on request its position. By default they lie side by side."""

def max_pool2d(input: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1, ceil_mode: bool = False, return_indices: bool = False) -> Any:
    """Returns the largest element of each window, and on request its position. By default they lie side by side."""

def max_pool3d(input: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1, ceil_mode: bool = False, return_indices: bool = False) -> Any:
    """Returns the largest element of each window, and on request its position. By default they lie side by side."""

def max_unpool2d(input: Any, indices: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, output_size: Any = None) -> Tensor:
    """Puts what max pooling found back in its place, among zeros."""

def mish(input: Any) -> Tensor:
    """Returns `x * tanh(softplus(x))`."""

def mse_loss(input: Any, target: Any, reduction: str = "mean") -> Tensor:
    """Computes the squared differences."""

def nll_loss(input: Any, target: Any, weight: Any = None, ignore_index: int | None = -100, reduction: str = "mean", label_smoothing: float = 0.0) -> Tensor:
    """Computes minus the log-probability of each row's class. Classes lie along axis 1."""

def normalize(input: Any, p: float = 2.0, dim: Any = 1, eps: float = 1e-12, **synonyms: Any) -> Tensor:
    """Divides by the `p`-norm along `dim`, or by `eps` if that is larger."""

def one_hot(tensor: Any, num_classes: Any = -1) -> Tensor:
    """Returns a new last axis that is 1 at each class. By default, it ends at the largest."""

def pad(input: Any, pad: Any, mode: str = "constant", value: Any = None) -> Tensor:
    """Pads with widths (before, after) for the last axis, then for the one before it, and so on."""

def pixel_shuffle(input: Any, upscale_factor: int) -> Tensor:
    """Makes a square of pixels of each run of `upscale_factor ** 2` channels."""

def prelu(input: Any, weight: Any) -> Tensor:
    """Returns `leaky_relu` with a slope for each channel, along axis 1, or one for all."""

def relu(input: Any, inplace: bool = False) -> Any:
    """Returns `max(x, 0)`, whose slope at 0 is 0."""

def relu6(input: Any, inplace: bool = False) -> Any:
    """Returns `min(max(x, 0), 6)`, whose slope is 0 at both bounds."""

def relu_(input: Any, inplace: bool = False) -> Any:
    """Returns `max(x, 0)`, whose slope at 0 is 0."""

def selu(input: Any) -> Tensor:
    """Returns `elu` with the constants that keep mean and variance."""

def sigmoid(input: Any) -> Tensor:
    """Returns `1 / (1 + exp(-x))`."""

def silu(input: Any, inplace: bool = False) -> Any:
    """Returns `x * sigmoid(x)`."""

def smooth_l1_loss(input: Any, target: Any, reduction: str = "mean", beta: float = 1.0) -> Tensor:
    """Computes a loss that is quadratic within `beta` of the target, and linear beyond."""

def soft_margin_loss(input: Any, target: Any, reduction: str = "mean") -> Tensor:
    """Computes `log(1 + exp(-target * input))`, for targets of 1 and -1."""

def softmax(input: Any, dim: int | None = None, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns `exp(x)`, scaled to sum to one along `dim`: by default axis 0 at ranks 1 and 3, and otherwise axis 1."""

def softplus(input: Any, beta: float = 1, threshold: float = 20) -> Tensor:
    """Returns `log(1 + exp(beta * x)) / beta`, which is taken as `x` once `beta * x` passes the threshold."""

def softshrink(input: Any, lambd: float = 0.5) -> Tensor:
    """Returns `x`, moved toward zero by at most `lambd`."""

def tanh(input: Any) -> Tensor:
    """Returns the hyperbolic tangent."""

def threshold(input: Any, threshold: float, value: float, inplace: bool = False) -> Any:
    """Returns `x` where it exceeds `thr`, and `value` elsewhere."""

def threshold_(input: Any, threshold: float, value: float, inplace: bool = False) -> Any:
    """Returns `x` where it exceeds `thr`, and `value` elsewhere."""

def unfold(input: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> Tensor:
    """Returns the patches of an image as columns, in the shape (batch, channels * taps, stops)."""

def upsample(input: Any, size: Any = None, scale_factor: Any = None, mode: str = "nearest", align_corners: bool | None = None, recompute_scale_factor: bool | None = None, **synonyms: Any) -> Tensor:
    """Resizes the axes after (batch, channels) to `size`, or by `scale_factor`."""
