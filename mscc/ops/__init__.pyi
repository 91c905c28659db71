# `make reference` writes this from the code, for editors and type checkers.

from builtins import object as _object
from collections.abc import Callable
from collections.abc import Sequence
from mscc.functional.grad import GradOperation as _GradOperation
from mscc.ir import DType as _DType
from mscc.ops.composite import Depend as _Depend
from mscc.ops.composite import Partial as _Partial
from mscc.ops.composite import PrimitiveWithCheck as _PrimitiveWithCheck
from mscc.ops.composite import PrimitiveWithInfer as _PrimitiveWithInfer
from mscc.ops.composite import Print as _Print
from mscc.ops.program.control import Assert as _Assert
from mscc.ops.program.control import ForiLoop as _ForiLoop
from mscc.ops.program.control import Scan as _Scan
from mscc.ops.program.control import WhileLoop as _WhileLoop
from mscc.ops.program.transforms import HookBackward as _HookBackward
from mscc.ops.program.transforms import InsertGradientOf as _InsertGradientOf
from mscc.ops.registry import Primitive as _Primitive
from mscc.tensors.hypermap import HyperMap as _HyperMap
from mscc.tensors.hypermap import Map as _Map
from mscc.tensors.hypermap import MultitypeFuncGraph as _MultitypeFuncGraph
from mscc.tensors.tensor import Tensor
from typing import Any

EXPORTS: dict[str, Any]

def _primexpr(fn: Callable[..., Any] | None = None, get_instance: bool = True, name: str | None = None, **options: Any) -> Any:
    """Marks a function of constants. All such code runs at compile time anyway, so it stays as it is."""

class Abs(_Primitive):
    """Returns the absolute value."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def abs(input: Any) -> Tensor:
    """Returns the absolute value."""

def absolute(input: Any) -> Tensor:
    """Returns the absolute value."""

def accumulate_n(tensors: Any) -> Tensor:
    """Returns the sum of tensors of one shape."""

class AccumulateNV2(_Primitive):
    """Returns the sum of tensors of one shape."""
    def __init__(self) -> None: ...
    def __call__(self, tensors: Any) -> Tensor: ...

class ACos(_Primitive):
    """Returns the inverse cosine."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def acos(input: Any) -> Tensor:
    """Returns the inverse cosine."""

class Acosh(_Primitive):
    """Returns the inverse of cosh."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def acosh(input: Any) -> Tensor:
    """Returns the inverse of cosh."""

class Adam(_Primitive):
    """Performs one step of Adam, on a weight and its two moments."""
    def __init__(self, use_locking: bool = False, use_nesterov: bool = False) -> None: ...
    def __call__(self, var: Tensor, m: Tensor, v: Tensor, beta1_power: Any, beta2_power: Any, lr: Any, beta1: Any, beta2: Any, epsilon: Any, gradient: Tensor) -> Any: ...

class AdamWeightDecay(_Primitive):
    """Takes one step of Adam without its correction, and with a decay that does not pass through the moments."""
    def __init__(self, use_locking: bool = False) -> None: ...
    def __call__(self, var: Tensor, m: Tensor, v: Tensor, lr: Any, beta1: Any, beta2: Any, epsilon: Any, decay: Any, gradient: Tensor) -> Any: ...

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

def adaptive_max_pool3d(input: Any, output_size: Any, return_indices: bool = False) -> Any:
    """Returns the largest elements of as many windows as `output_size` says, and on request their positions."""

class AdaptiveAvgPool2D(_Primitive):
    """Returns the means of as many windows as `output_size` says. None keeps a size."""
    def __init__(self, output_size: Any) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class AdaptiveAvgPool3D(_Primitive):
    """Returns the means of as many windows as `output_size` says. None keeps a size."""
    def __init__(self, output_size: Any) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class AdaptiveMaxPool2D(_Primitive):
    """Returns `adaptive_max_pool2d` with the positions."""
    def __init__(self, output_size: Any) -> None: ...
    def __call__(self, input: Any) -> Any: ...

class AdaptiveMaxPool3D(_Primitive):
    """Returns `adaptive_max_pool3d` with the positions, as int32."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, output_size: Any) -> tuple[Tensor, Tensor]: ...

class Add(_Primitive):
    """Returns `input + alpha * other`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any, *, alpha: Any = None) -> Tensor: ...

def add(input: Any, other: Any, *, alpha: Any = None) -> Tensor:
    """Returns `input + alpha * other`."""

def add_flags(fn: Callable[..., Any] | None = None, **flags: Any) -> Any:
    """Decorates a function, and leaves it as it is. Its effects keep their order without a flag."""

def addbmm(input: Any, batch1: Any, batch2: Any, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """Returns `beta * input + alpha * (batch1 @ batch2).sum(0)`."""

class Addcdiv(_Primitive):
    """Returns `input + value * tensor1 / tensor2`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, tensor1: Any, tensor2: Any, value: Any = 1) -> Tensor: ...

def addcdiv(input: Any, tensor1: Any, tensor2: Any, value: Any = 1) -> Tensor:
    """Returns `input + value * tensor1 / tensor2`."""

class Addcmul(_Primitive):
    """Returns `input + value * tensor1 * tensor2`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, tensor1: Any, tensor2: Any, value: Any = 1) -> Tensor: ...

def addcmul(input: Any, tensor1: Any, tensor2: Any, value: Any = 1) -> Tensor:
    """Returns `input + value * tensor1 * tensor2`."""

def addmm(input: Any, mat1: Any, mat2: Any, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """Returns `beta * input + alpha * (mat1 @ mat2)`."""

def addmv(input: Any, mat: Any, vec: Any, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """Returns `beta * input + alpha * (mat @ vec)`."""

class AddN(_Primitive):
    """Returns the sum of tensors of one shape."""
    def __init__(self) -> None: ...
    def __call__(self, tensors: Any) -> Tensor: ...

def addn(tensors: Any) -> Tensor:
    """Returns the sum of tensors of one shape."""

def addr(input: Any, vec1: Any, vec2: Any, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """Returns `beta * input + alpha * outer(vec1, vec2)`."""

def adjoint(input: Any) -> Tensor:
    """Returns the conjugate transposes of the matrices in the last two axes."""

def affine_grid(theta: Any, size: Any, align_corners: bool = False) -> Tensor:
    """Returns the grid with which `grid_sample` applies affine maps, for a result of shape `size`."""

class AffineGrid(_Primitive):
    """Returns the grid with which `grid_sample` applies affine maps, for a result of shape `size`."""
    def __init__(self, align_corners: bool = False) -> None: ...
    def __call__(self, theta: Any, size: Any) -> Tensor: ...

def all(input: Any, axis: Any = None, keep_dims: bool = False, **synonyms: Any) -> Tensor:
    """Returns whether every element is nonzero."""

class AllGather(_Primitive):
    """Joins the ranks' tensors along the first axis, in order of rank, and gives every rank the result."""
    def __init__(self, group: str = "mccl_world_group") -> None: ...
    def __call__(self, input: Tensor) -> Tensor: ...

class AllReduce(_Primitive):
    """Combines the ranks' tensors element by element, and gives every rank the result."""
    def __init__(self, op: str = "sum", group: str = "mccl_world_group") -> None: ...
    def __call__(self, input: Tensor) -> Tensor: ...

def amax(input: Any, axis: Any = None, keep_dims: bool = False, *, initial: Any = None, where: Any = None, **synonyms: Any) -> Tensor:
    """Returns the largest of `initial` and the elements over `axis` that `where` chooses. Ties share the gradient."""

def amin(input: Any, axis: Any = None, keep_dims: bool = False, *, initial: Any = None, where: Any = None, **synonyms: Any) -> Tensor:
    """Returns the smallest of `initial` and the elements over `axis` that `where` chooses. Ties share the gradient."""

def aminmax(input: Any, *, axis: Any = 0, keepdims: bool = False, **synonyms: Any) -> tuple[Tensor, Tensor]:
    """Returns the smallest and the largest elements over `axis`."""

class Angle(_Primitive):
    """Returns the angle to the positive real axis, from -pi to pi. At zero, its gradient is zero."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def angle(input: Any) -> Tensor:
    """Returns the angle to the positive real axis, from -pi to pi. At zero, its gradient is zero."""

def any(input: Any, axis: Any = None, keep_dims: bool = False, **synonyms: Any) -> Tensor:
    """Returns whether some element is nonzero."""

class ApplyAdadelta(_Primitive):
    """Scales the gradient by the ratio of the recent steps to the recent gradients."""
    def __init__(self) -> None: ...
    def __call__(self, var: Tensor, accum: Tensor, accum_update: Tensor, lr: Any, rho: Any, epsilon: Any, grad: Tensor) -> Any: ...

class ApplyAdagrad(_Primitive):
    """Divides the gradient by the root of the sum of its squares so far."""
    def __init__(self, update_slots: bool = True) -> None: ...
    def __call__(self, var: Tensor, accum: Tensor, lr: Any, grad: Tensor) -> Any: ...

class ApplyAdagradV2(_Primitive):
    """Performs `ApplyAdagrad`, with `epsilon` added to the root."""
    def __init__(self, epsilon: float, update_slots: bool = True) -> None: ...
    def __call__(self, var: Tensor, accum: Tensor, lr: Any, grad: Tensor) -> Any: ...

class ApplyAdaMax(_Primitive):
    """Takes one step of Adam with the decaying largest gradient in place of the root mean square."""
    def __init__(self) -> None: ...
    def __call__(self, var: Tensor, m: Tensor, v: Tensor, beta1_power: Any, lr: Any, beta1: Any, beta2: Any, epsilon: Any, grad: Tensor) -> Any: ...

class ApplyAdamWithAmsgrad(_Primitive):
    """Takes one step of Adam that divides by the largest second moment so far."""
    def __init__(self, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-08, use_locking: bool = False) -> None: ...
    def __call__(self, var: Tensor, m: Tensor, v: Tensor, vhat: Tensor, beta1_power: Any, beta2_power: Any, lr: Any, grad: Tensor) -> Any: ...

class ApplyAddSign(_Primitive):
    """Steps further, by a term, where the gradient agrees with its moving average."""
    def __init__(self) -> None: ...
    def __call__(self, var: Tensor, m: Tensor, lr: Any, alpha: Any, sign_decay: Any, beta: Any, grad: Tensor) -> Any: ...

class ApplyCenteredRMSProp(_Primitive):
    """Performs `ApplyRMSProp`, with the gradient's variance in place of its mean square."""
    def __init__(self, use_locking: bool = False) -> None: ...
    def __call__(self, var: Tensor, mean_gradient: Tensor, mean_square: Tensor, moment: Tensor, grad: Tensor, learning_rate: Any, decay: Any, momentum: Any, epsilon: Any) -> Tensor: ...

class ApplyFtrl(_Primitive):
    """Follows the regularized leader (McMahan and others, 2013)."""
    def __init__(self, use_locking: bool = False) -> None: ...
    def __call__(self, var: Tensor, accum: Tensor, linear: Tensor, grad: Tensor, lr: Any = 0.001, l1: Any = 0.0, l2: Any = 0.0, lr_power: Any = -0.5) -> Tensor: ...

class ApplyGradientDescent(_Primitive):
    """Applies the update `var -= alpha * delta`."""
    def __init__(self) -> None: ...
    def __call__(self, var: Tensor, alpha: Any, delta: Any) -> Tensor: ...

class ApplyKerasMomentum(_Primitive):
    """Takes a momentum step that accumulates steps, not gradients."""
    def __init__(self, use_locking: bool = False, use_nesterov: bool = False) -> None: ...
    def __call__(self, var: Tensor, accum: Tensor, lr: Any, grad: Tensor, momentum: Any) -> Any: ...

class ApplyMomentum(_Primitive):
    """Sets `accumulation = momentum * accumulation + gradient`, then steps along that."""
    def __init__(self, use_nesterov: bool = False, use_locking: bool = False, gradient_scale: float = 1.0) -> None: ...
    def __call__(self, variable: Tensor, accumulation: Tensor, learning_rate: Any, gradient: Tensor, momentum: Any) -> Tensor: ...

class ApplyPowerSign(_Primitive):
    """Steps further, by a factor, where the gradient agrees with its moving average."""
    def __init__(self) -> None: ...
    def __call__(self, var: Tensor, m: Tensor, lr: Any, logbase: Any, sign_decay: Any, beta: Any, grad: Tensor) -> Any: ...

class ApplyProximalAdagrad(_Primitive):
    """Performs `ApplyProximalGradientDescent` at Adagrad's rate for each element."""
    def __init__(self, use_locking: bool = False) -> None: ...
    def __call__(self, var: Tensor, accum: Tensor, lr: Any, l1: Any, l2: Any, grad: Tensor) -> Any: ...

class ApplyProximalGradientDescent(_Primitive):
    """Performs a step of descent, then the proximal map of L1 and L2 penalties."""
    def __init__(self) -> None: ...
    def __call__(self, var: Tensor, alpha: Any, l1: Any, l2: Any, delta: Tensor) -> Tensor: ...

class ApplyRMSProp(_Primitive):
    """Divides the gradient by `sqrt(mean_square + epsilon)`."""
    def __init__(self, use_locking: bool = False) -> None: ...
    def __call__(self, var: Tensor, mean_square: Tensor, moment: Tensor, learning_rate: Any, grad: Tensor, decay: Any, momentum: Any, epsilon: Any) -> Tensor: ...

def approximate_equal(input: Any, other: Any, tolerance: float = 1e-05) -> Tensor:
    """Returns whether `|input - other| < tolerance`."""

class ApproximateEqual(_Primitive):
    """Returns whether `|input - other| < tolerance`."""
    def __init__(self, tolerance: float = 1e-05) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

def arange(start: Any = 0, end: Any = None, step: Any = 1, *, dtype: Any = None) -> Tensor:
    """Returns the numbers from `start` up to but without `end`. With one argument, that is the end."""

def arccos(input: Any) -> Tensor:
    """Returns the inverse cosine."""

def arccosh(input: Any) -> Tensor:
    """Returns the inverse of cosh."""

def arcsin(input: Any) -> Tensor:
    """Returns the inverse sine."""

def arcsinh(input: Any) -> Tensor:
    """Returns the inverse of sinh."""

def arctan(input: Any) -> Tensor:
    """Returns the inverse tangent."""

def arctan2(input: Any, other: Any) -> Tensor:
    """Returns the angle of the point whose y is `input` and whose x is `other`."""

def arctanh(input: Any) -> Tensor:
    """Returns the inverse of tanh."""

class Argmax(_Primitive):
    """Returns the position of the first largest element along `axis`."""
    def __init__(self, axis: int = -1, output_type: _DType = ...) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def argmax(input: Any, axis: Any = None, keepdims: bool = False, **synonyms: Any) -> Tensor:
    """Returns the position of the first largest element, along `axis` or in the flattened tensor."""

class ArgMaxWithValue(_Primitive):
    """Returns the positions of the extreme along `axis`, and the extreme."""
    def __init__(self, axis: int = 0, keep_dims: bool = False) -> None: ...
    def __call__(self, input: Any) -> Any: ...

class Argmin(_Primitive):
    """Returns the position of the first smallest element along `axis`."""
    def __init__(self, axis: int = -1, output_type: _DType = ...) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def argmin(input: Any, axis: Any = None, keepdims: bool = False, **synonyms: Any) -> Tensor:
    """Returns the position of the first smallest element, along `axis` or in the flattened tensor, as int32."""

class ArgMinWithValue(_Primitive):
    """Returns the positions of the extreme along `axis`, and the extreme."""
    def __init__(self, axis: int = 0, keep_dims: bool = False) -> None: ...
    def __call__(self, input: Any) -> Any: ...

def argsort(input: Any, axis: int = -1, descending: bool = False, stable: bool = False, **synonyms: Any) -> Tensor:
    """Returns the int32 positions that put the elements in order along `axis`."""

def argwhere(input: Any) -> Tensor:
    """Returns the positions of the nonzero elements, a row for each."""

class Asin(_Primitive):
    """Returns the inverse sine."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def asin(input: Any) -> Tensor:
    """Returns the inverse sine."""

class Asinh(_Primitive):
    """Returns the inverse of sinh."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def asinh(input: Any) -> Tensor:
    """Returns the inverse of sinh."""

Assert = _Assert

class Assign(_Primitive):
    """Gives a Parameter or a tensor new contents, in its own dtype and shape, and returns it."""
    def __init__(self) -> None: ...
    def __call__(self, variable: Tensor, value: Any) -> Tensor: ...

def assign(variable: Tensor, value: Any) -> Tensor:
    """Gives a Parameter or a tensor new contents, in its own dtype and shape, and returns it."""

def assign_add(variable: Tensor, value: Any) -> Tensor:
    """Adds to a Parameter or a tensor in place."""

def assign_sub(variable: Tensor, value: Any) -> Tensor:
    """Subtracts from a Parameter or a tensor in place."""

class AssignAdd(_Primitive):
    """Adds to a Parameter or a tensor in place."""
    def __init__(self) -> None: ...
    def __call__(self, variable: Tensor, value: Any) -> Tensor: ...

class AssignSub(_Primitive):
    """Subtracts from a Parameter or a tensor in place."""
    def __init__(self) -> None: ...
    def __call__(self, variable: Tensor, value: Any) -> Tensor: ...

class Atan(_Primitive):
    """Returns the inverse tangent."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def atan(input: Any) -> Tensor:
    """Returns the inverse tangent."""

class Atan2(_Primitive):
    """Returns the angle of the point whose y is `input` and whose x is `other`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

def atan2(input: Any, other: Any) -> Tensor:
    """Returns the angle of the point whose y is `input` and whose x is `other`."""

class Atanh(_Primitive):
    """Returns the inverse of tanh."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def atanh(input: Any) -> Tensor:
    """Returns the inverse of tanh."""

def atleast_1d(inputs: Any) -> Any:
    """Returns a tensor, or each in a sequence, with at least one axis."""

def atleast_2d(inputs: Any) -> Any:
    """Returns a tensor, or each in a sequence, with at least two axes. A vector becomes a row."""

def atleast_3d(inputs: Any) -> Any:
    """Returns a tensor, or each in a sequence, with at least three axes. A matrix gets a last one."""

def avg_pool1d(input: Any, kernel_size: Any = 1, stride: Any = 1, padding: Any = 0, ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = 0) -> Tensor:
    """Returns the mean of each window, or its sum over `divisor_override`."""

def avg_pool2d(input: Any, kernel_size: Any = 1, stride: Any = 1, padding: Any = 0, ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = 0) -> Tensor:
    """Returns the mean of each window, or its sum over `divisor_override`."""

def avg_pool3d(input: Any, kernel_size: Any = 1, stride: Any = 1, padding: Any = 0, ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = 0) -> Tensor:
    """Returns the mean of each window, or its sum over `divisor_override`."""

class AvgPool(_Primitive):
    """Returns the mean of each window over two axes."""
    def __init__(self, kernel_size: Any = 1, strides: Any = 1, pad_mode: str = "valid", data_format: str = "NCHW") -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class AvgPool3D(_Primitive):
    """Returns the mean of each window over three axes."""
    def __init__(self, kernel_size: Any = 1, strides: Any = 1, pad_mode: str = "valid", pad: Any = 0, ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int = 0, data_format: str = "NCDHW") -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def baddbmm(input: Any, batch1: Any, batch2: Any, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """Returns `beta * input + alpha * (batch1 @ batch2)`, for batches of matrices."""

def bartlett_window(window_length: Any, periodic: bool = True, *, dtype: Any = None) -> Tensor:
    """Returns a triangle that rises from 0 to 1 and falls again."""

class BartlettWindow(_Primitive):
    """Returns a triangle that rises from 0 to 1 and falls again."""
    def __init__(self, periodic: bool = True, dtype: Any = None) -> None: ...
    def __call__(self, window_length: Any) -> Tensor: ...

def batch_dot(x1: Any, x2: Any, axes: Any = None, **synonyms: Any) -> Tensor:
    """Returns `tensor_dot` over one pair of axes, for each example along the first axis."""

def batch_norm(input: Any, running_mean: Any, running_var: Any, weight: Any, bias: Any, training: bool = False, momentum: float = 0.1, eps: float = 1e-05) -> Tensor:
    """Standardizes each channel: by the running statistics, or in training by the batch's, which they then follow."""

def batch_to_space_nd(input: Any, block_shape: Any, crops: Any) -> Tensor:
    """Returns the inverse of `space_to_batch_nd`."""

class BatchMatMul(_Primitive):
    """Multiplies the matrices in the last two axes, either of which may be transposed first."""
    def __init__(self, transpose_a: bool = False, transpose_b: bool = False) -> None: ...
    def __call__(self, a: Any, b: Any) -> Tensor: ...

class BatchNorm(_Primitive):
    """Returns `batch_norm`, followed by the scale, the bias, and the mean and the variance that it used."""
    def __init__(self, is_training: bool = False, epsilon: float = 1e-05, momentum: float = 0.1, data_format: str = "NCHW") -> None: ...
    def __call__(self, input: Any, scale: Any, bias: Any, mean: Any, variance: Any) -> tuple[Tensor, ...]: ...

class BatchToSpace(_Primitive):
    """Returns `batch_to_space_nd` with square blocks."""
    def __init__(self, block_size: int, crops: Any) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class BatchToSpaceND(_Primitive):
    """Returns the inverse of `space_to_batch_nd`."""
    def __init__(self, block_shape: Any, crops: Any) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class BCEWithLogitsLoss(_Primitive):
    """Computes `binary_cross_entropy` of `sigmoid(input)`, without overflow."""
    def __init__(self, reduction: str = "mean") -> None: ...
    def __call__(self, input: Any, target: Any, weight: Any = None, pos_weight: Any = None) -> Tensor: ...

class Bernoulli(_Primitive):
    """Draws ones with probability `p`, and otherwise zeros, in the shape and the dtype of `input`."""
    def __init__(self, seed: int = -1, offset: int = 0) -> None: ...
    def __call__(self, input: Any, p: Any = 0.5) -> Tensor: ...

def bernoulli(input: Any, p: Any = 0.5, seed: Any = None) -> Tensor:
    """Draws ones with probability `p`, and otherwise zeros, like `input`. With a seed, it is the same at every call."""

def bessel_i0(input: Any) -> Tensor:
    """Returns the modified Bessel function of the first kind and order 0."""

def bessel_i0e(input: Any) -> Tensor:
    """Returns `bessel_i0(x) * exp(-abs(x))`, without overflow."""

def bessel_i1(input: Any) -> Tensor:
    """Returns the modified Bessel function of the first kind and order 1."""

def bessel_i1e(input: Any) -> Tensor:
    """Returns `bessel_i1(x) * exp(-abs(x))`, without overflow."""

class BesselI0(_Primitive):
    """Returns the modified Bessel function of the first kind and order 0."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class BesselI0e(_Primitive):
    """Returns `bessel_i0(x) * exp(-abs(x))`, without overflow."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class BesselI1(_Primitive):
    """Returns the modified Bessel function of the first kind and order 1."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class BesselI1e(_Primitive):
    """Returns `bessel_i1(x) * exp(-abs(x))`, without overflow."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def bias_add(input: Any, bias: Any) -> Tensor:
    """Adds a vector along axis 1."""

class BiasAdd(_Primitive):
    """Adds a vector along axis 1, or for "NHWC" along the last axis."""
    def __init__(self, data_format: str = "NCHW") -> None: ...
    def __call__(self, input: Any, bias: Any) -> Tensor: ...

def binary_cross_entropy(logits: Any, labels: Any, weight: Any = None, reduction: str = "mean") -> Tensor:
    """Computes the cross entropy of probabilities against labels between 0 and 1. Its slope is at most 1e12."""

def binary_cross_entropy_with_logits(input: Any, target: Any, weight: Any = None, pos_weight: Any = None, reduction: str = "mean") -> Tensor:
    """Computes `binary_cross_entropy` of `sigmoid(input)`, without overflow."""

class BinaryCrossEntropy(_Primitive):
    """Computes the cross entropy of probabilities against labels between 0 and 1. Its slope is at most 1e12."""
    def __init__(self, reduction: str = "mean") -> None: ...
    def __call__(self, logits: Any, labels: Any, weight: Any = None) -> Tensor: ...

class Bincount(_Primitive):
    """Returns the total weight of each integer below `size`. Empty weights count as ones."""
    def __init__(self) -> None: ...
    def __call__(self, array: Any, size: Any, weights: Any) -> Tensor: ...

def bincount(input: Any, weights: Any = None, minlength: Any = 0) -> Tensor:
    """Returns how often each integer from 0 to the largest occurs, as float32, or the total of its weights."""

def bitwise_and(input: Any, other: Any) -> Tensor:
    """Returns `input & other`."""

def bitwise_left_shift(input: Any, other: Any) -> Tensor:
    """Returns `input << other`."""

def bitwise_not(input: Any) -> Tensor:
    """Flips every bit."""

def bitwise_or(input: Any, other: Any) -> Tensor:
    """Returns `input | other`."""

def bitwise_right_shift(input: Any, other: Any) -> Tensor:
    """Returns `input >> other`."""

def bitwise_xor(input: Any, other: Any) -> Tensor:
    """Returns `input ^ other`."""

class BitwiseAnd(_Primitive):
    """Returns `input & other`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

class BitwiseOr(_Primitive):
    """Returns `input | other`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

class BitwiseXor(_Primitive):
    """Returns `input ^ other`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

def blackman_window(window_length: Any, periodic: bool = True, *, dtype: Any = None) -> Tensor:
    """Returns `0.42 - 0.5 * cos(2 pi n / N) + 0.08 * cos(4 pi n / N)`."""

class BlackmanWindow(_Primitive):
    """Returns `0.42 - 0.5 * cos(2 pi n / N) + 0.08 * cos(4 pi n / N)`."""
    def __init__(self, periodic: bool = True, dtype: Any = None) -> None: ...
    def __call__(self, window_length: Any) -> Tensor: ...

def block_diag(*inputs: Any) -> Tensor:
    """Returns a matrix of zeros with the given matrices along its diagonal. A vector counts as a row."""

def bmm(input: Any, other: Any) -> Tensor:
    """Multiplies as NumPy's `@` does: a vector counts as one row or column, and the leading axes broadcast."""

def bool_not(*args: Any) -> Any:
    """Applies Python's `not_`."""

def bounding_box_decode(anchor_box: Any, deltas: Any, max_shape: Any, means: Sequence[float] = (0.0, 0.0, 0.0, 0.0), stds: Sequence[float] = (1.0, 1.0, 1.0, 1.0), wh_ratio_clip: float = 0.016) -> Tensor:
    """Undoes `bounding_box_encode`, and clamps the corners to `max_shape`, a height and a width, unless that is None.

    A side changes by a factor between `wh_ratio_clip` and its inverse."""

def bounding_box_encode(anchor_box: Any, groundtruth_box: Any, means: Sequence[float] = (0.0, 0.0, 0.0, 0.0), stds: Sequence[float] = (1.0, 1.0, 1.0, 1.0)) -> Tensor:
    """Returns each box's shift from its anchor, in the anchor's sides, and the logarithms of the sides' ratios."""

class BoundingBoxDecode(_Primitive):
    """Undoes `bounding_box_encode`, and clamps the corners to `max_shape`, a height and a width, unless that is None.

    A side changes by a factor between `wh_ratio_clip` and its inverse."""
    def __init__(self, max_shape: Any, means: Sequence[float] = (0.0, 0.0, 0.0, 0.0), stds: Sequence[float] = (1.0, 1.0, 1.0, 1.0), wh_ratio_clip: float = 0.016) -> None: ...
    def __call__(self, anchor_box: Any, deltas: Any) -> Tensor: ...

class BoundingBoxEncode(_Primitive):
    """Returns each box's shift from its anchor, in the anchor's sides, and the logarithms of the sides' ratios."""
    def __init__(self, means: Sequence[float] = (0.0, 0.0, 0.0, 0.0), stds: Sequence[float] = (1.0, 1.0, 1.0, 1.0)) -> None: ...
    def __call__(self, anchor_box: Any, groundtruth_box: Any) -> Tensor: ...

class Broadcast(_Primitive):
    """Gives every rank the tuple of tensors that rank `root_rank` has."""
    def __init__(self, root_rank: int, group: str = "mccl_world_group") -> None: ...
    def __call__(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]: ...

def broadcast_to(input: Any, shape: Any) -> Tensor:
    """Repeats axes of size 1. A size of -1 keeps the input's. If it repeats anything, the result cannot be written."""

class BroadcastTo(_Primitive):
    """Repeats axes of size 1. A size of -1 keeps the input's. If it repeats anything, the result cannot be written."""
    def __init__(self, shape: Any) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class Bucketize(_Primitive):
    """Returns the int32 number of each element's bucket. A boundary belongs to the bucket after it."""
    def __init__(self, boundaries: Any) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def bucketize(input: Any, boundaries: Any, *, right: bool = False) -> Tensor:
    """Returns the int32 number of each element's bucket.

    A boundary belongs to the bucket before it, or to its `right`."""

def cartesian_prod(*inputs: Any) -> Tensor:
    """Returns a row for each way to take one element from each vector."""

class Cast(_Primitive):
    """Converts to `dtype`, rounding a float toward zero for an integer. A tensor that has it is returned itself."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, dtype: Any) -> Tensor: ...

def cast(input: Any, dtype: Any) -> Tensor:
    """Converts to `dtype`, rounding a float toward zero for an integer. A tensor that has it is returned itself."""

def cat(tensors: Any, axis: int = 0, **synonyms: Any) -> Tensor:
    """Joins tensors along an axis that they have."""

class Cdist(_Primitive):
    """Returns the p-norm distance from each row of `x1` to each row of `x2`."""
    def __init__(self, p: float = 2.0) -> None: ...
    def __call__(self, x1: Any, x2: Any) -> Tensor: ...

def cdist(x1: Any, x2: Any, p: float = 2.0) -> Tensor:
    """Returns the p-norm distance from each row of `x1` to each row of `x2`."""

class Ceil(_Primitive):
    """Rounds up."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def ceil(input: Any) -> Tensor:
    """Rounds up."""

class CeLU(_Primitive):
    """Returns `x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""
    def __init__(self, alpha: float = 1.0) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def celu(input: Any, alpha: float = 1.0) -> Tensor:
    """Returns `x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""

def channel_shuffle(input: Any, groups: int) -> Tensor:
    """Interleaves the channels of so many groups."""

class ChannelShuffle(_Primitive):
    """Interleaves the channels of so many groups."""
    def __init__(self, group: int) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def check_valid(bboxes: Any, img_metas: Any) -> Tensor:
    """Returns whether each box lies inside an image, whose height, width and scale begin `img_metas`."""

class CheckValid(_Primitive):
    """Returns whether each box lies inside an image, whose height, width and scale begin `img_metas`."""
    def __init__(self) -> None: ...
    def __call__(self, bboxes: Any, img_metas: Any) -> Tensor: ...

def choice_with_mask(input_x: Any, count: int = 256, seed: Any = None) -> tuple[Tensor, Tensor]:
    """Draws `count` different true elements. Gives their int32 coordinates, and which rows hold one: the first."""

class Cholesky(_Primitive):
    """Returns the lower `l` of `l @ l.mH == input`, from its lower triangle; or `l.mH`, from its upper."""
    def __init__(self, upper: bool = False) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def cholesky(input: Any, upper: bool = False) -> Tensor:
    """Returns the lower `l` of `l @ l.mH == input`, from its lower triangle; or `l.mH`, from its upper."""

def cholesky_inverse(input: Any, upper: bool = False) -> Tensor:
    """Returns the inverse of the matrix whose Cholesky factor this is."""

def cholesky_solve(input: Any, input2: Any, upper: bool = False) -> Tensor:
    """Returns the `x` of `a @ x == input`, where `input2` is the Cholesky factor of `a`."""

class CholeskyInverse(_Primitive):
    """Returns the inverse of the matrix whose Cholesky factor this is."""
    def __init__(self, upper: bool = False) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class CholeskySolve(_Primitive):
    """Returns the `x` of `a @ x == input`, where `input2` is the Cholesky factor of `a`."""
    def __init__(self, upper: bool = False) -> None: ...
    def __call__(self, input: Any, input2: Any) -> Tensor: ...

def chunk(input: Any, chunks: int, axis: int = 0, **synonyms: Any) -> tuple[Tensor, ...]:
    """Cuts an axis into at most `chunks` parts of one size, of which the last may be smaller."""

def clamp(input: Any, min: Any = None, max: Any = None) -> Tensor:
    """Limits each element to [min, max]. An element on a bound keeps its whole gradient."""

def clip(input: Any, min: Any = None, max: Any = None) -> Tensor:
    """Limits each element to [min, max]. An element on a bound keeps its whole gradient."""

def clip_by_global_norm(x: Any, clip_norm: Any = 1.0, use_norm: None = None) -> Any:
    """Scales all the tensors alike, so that their joint Euclidean length is at most `clip_norm`."""

def clip_by_norm(x: Any, max_norm: Any, norm_type: float = 2.0, error_if_nonfinite: bool = False) -> Any:
    """Scales all the tensors alike, so that their joint norm of this order is at most `max_norm`."""

def clip_by_value(input: Any, clip_value_min: Any = None, clip_value_max: Any = None) -> Tensor:
    """Limits a tensor, or each in a sequence, and keeps its dtype. An element on a bound has half its gradient."""

class Coalesce(_Primitive):
    """Sorts entries, each of which is a column of `x_indices`, and sums those at one place. The shape comes third."""
    def __init__(self) -> None: ...
    def __call__(self, x_indices: Any, x_values: Any, x_shape: Any) -> tuple[Tensor, Tensor, Tensor]: ...

def coalesce(x_indices: Any, x_values: Any, x_shape: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Sorts entries, each of which is a column of `x_indices`, and sums those at one place. The shape comes third."""

class Col2Im(_Primitive):
    """Adds patches of shape (batch, channels, taps, stops) into an image of `output_size`."""
    def __init__(self, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> None: ...
    def __call__(self, input: Any, output_size: Any) -> Tensor: ...

def col2im(input: Any, output_size: Any, kernel_size: Any, dilation: Any, padding_value: Any, stride: Any) -> Tensor:
    """Adds patches of shape (batch, channels, taps, stops) into an image of `output_size`."""

def column_stack(tensors: Any) -> Tensor:
    """Joins tensors along their second axis, with vectors as columns."""

def combinations(input: Any, r: int = 2, with_replacement: bool = False) -> Tensor:
    """Returns a row for each way to take `r` elements from a vector, in order."""

class CombinedNonMaxSuppression(_Primitive):
    """Suppresses within each class, and gives each image's best boxes, their scores, their classes and their number.

    It takes boxes as (images, boxes, 1 or classes, 4) and scores as (images, boxes, classes), and pads with zeros."""
    def __init__(self, pad_per_class: bool = False, clip_boxes: bool = True) -> None: ...
    def __call__(self, boxes: Any, scores: Any, max_output_size_per_class: Any, max_total_size: Any, iou_threshold: Any, score_threshold: Any) -> tuple[Tensor, Tensor, Tensor, Tensor]: ...

class Complex(_Primitive):
    """Returns `real + imag * 1j`."""
    def __init__(self) -> None: ...
    def __call__(self, real: Any, imag: Any) -> Tensor: ...

def complex(real: Any, imag: Any) -> Tensor:
    """Returns `real + imag * 1j`."""

class ComplexAbs(_Primitive):
    """Returns the size of each complex number."""
    def __init__(self) -> None: ...
    def __call__(self, x: Any) -> Tensor: ...

class Concat(_Primitive):
    """Joins tensors along an axis that they have."""
    def __init__(self, axis: int = 0) -> None: ...
    def __call__(self, tensors: Any) -> Tensor: ...

def concat(tensors: Any, axis: int = 0, **synonyms: Any) -> Tensor:
    """Joins tensors along an axis that they have."""

def cond(input: Any, p: Any = None) -> Tensor:
    """Returns the condition number of matrices in a norm: by default, the largest singular value over the smallest."""

class Conj(_Primitive):
    """Returns the complex conjugate."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def conj(input: Any) -> Tensor:
    """Returns the complex conjugate."""

class ConjugateTranspose(_Primitive):
    """Returns the conjugate, with its axes in this order."""
    def __init__(self) -> None: ...
    def __call__(self, x: Any, perm: Any) -> Tensor: ...

def constexpr(fn: Callable[..., Any] | None = None, get_instance: bool = True, name: str | None = None, **options: Any) -> Any:
    """Marks a function of constants. All such code runs at compile time anyway, so it stays as it is."""

def conv1d(input: Any, weight: Any, bias: Any = None, stride: Any = 1, pad_mode: str = "valid", padding: Any = 0, dilation: Any = 1, groups: int = 1) -> Tensor:
    """Slides filters of shape (out, in / groups, ...) over an input of shape (batch, in, ...)."""

class Conv2D(_Primitive):
    """A convolution without a bias."""
    def __init__(self, out_channel: int, kernel_size: Any, mode: int = 1, pad_mode: str = "valid", pad: Any = 0, stride: Any = 1, dilation: Any = 1, group: int = 1, data_format: str = "NCHW") -> None: ...
    def __call__(self, input: Any, weight: Any) -> Tensor: ...

def conv2d(input: Any, weight: Any, bias: Any = None, stride: Any = 1, pad_mode: str = "valid", padding: Any = 0, dilation: Any = 1, groups: int = 1) -> Tensor:
    """Slides filters of shape (out, in / groups, ...) over an input of shape (batch, in, ...)."""

class Conv2DBackpropInput(_Primitive):
    """The gradient of `Conv2D` by an input of shape `input_size`. `pad_list` overrides the other padding."""
    def __init__(self, out_channel: int, kernel_size: Any, pad_mode: str = "valid", pad: Any = 0, pad_list: Any = None, mode: int = 1, stride: Any = 1, dilation: Any = 1, group: int = 1, data_format: str = "NCHW") -> None: ...
    def __call__(self, dout: Any, weight: Any, input_size: Any) -> Tensor: ...

class Conv2DTranspose(_Primitive):
    """The gradient of `Conv2D` by an input of shape `input_size`. `pad_list` overrides the other padding."""
    def __init__(self, out_channel: int, kernel_size: Any, pad_mode: str = "valid", pad: Any = 0, pad_list: Any = None, mode: int = 1, stride: Any = 1, dilation: Any = 1, group: int = 1, data_format: str = "NCHW") -> None: ...
    def __call__(self, dout: Any, weight: Any, input_size: Any) -> Tensor: ...

class Conv3D(_Primitive):
    """A convolution without a bias."""
    def __init__(self, out_channel: int, kernel_size: Any, mode: int = 1, pad_mode: str = "valid", pad: Any = 0, stride: Any = 1, dilation: Any = 1, group: int = 1, data_format: str = "NCDHW") -> None: ...
    def __call__(self, input: Any, weight: Any) -> Tensor: ...

def conv3d(input: Any, weight: Any, bias: Any = None, stride: Any = 1, pad_mode: str = "valid", padding: Any = 0, dilation: Any = 1, groups: int = 1) -> Tensor:
    """Slides filters of shape (out, in / groups, ...) over an input of shape (batch, in, ...)."""

def conv3d_transpose(inputs: Any, weight: Any, pad_mode: str = "valid", padding: Any = 0, stride: Any = 1, dilation: Any = 1, group: int = 1, output_padding: Any = 0) -> Tensor:
    """The transpose of `conv3d`, with filters of shape (in, out / group, ...)."""

class Conv3DTranspose(_Primitive):
    """The transpose of `Conv3D`, with filters of shape (in, out / group, ...)."""
    def __init__(self, in_channel: int, out_channel: int, kernel_size: Any, mode: int = 1, pad_mode: str = "valid", pad: Any = 0, stride: Any = 1, dilation: Any = 1, group: int = 1, output_padding: Any = 0, data_format: str = "NCDHW") -> None: ...
    def __call__(self, input: Any, weight: Any) -> Tensor: ...

def conv_transpose1d(input: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, output_padding: Any = 0, groups: int = 1, dilation: Any = 1) -> Tensor:
    """The transpose of a convolution, with filters of shape (in, out / groups, ...)."""

def conv_transpose2d(input: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, output_padding: Any = 0, groups: int = 1, dilation: Any = 1) -> Tensor:
    """The transpose of a convolution, with filters of shape (in, out / groups, ...)."""

def conv_transpose3d(input: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, output_padding: Any = 0, groups: int = 1, dilation: Any = 1) -> Tensor:
    """The transpose of a convolution, with filters of shape (in, out / groups, ...)."""

def coo2csr(row_indices: Any, height: Any) -> Tensor:
    """Returns the `indptr` of entries that lie in these of `height` rows."""

def coo_abs(x: Any) -> Any:
    """Applies `abs` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_acos(x: Any) -> Any:
    """Applies `acos` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_acosh(x: Any) -> Any:
    """Applies `acosh` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_add(x1: Any, x2: Any, thresh: Any) -> Any:
    """Adds two COOTensors. Where both have an entry, a sum whose magnitude is below `thresh` is left out."""

def coo_asin(x: Any) -> Any:
    """Applies `asin` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_asinh(x: Any) -> Any:
    """Applies `asinh` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_atan(x: Any) -> Any:
    """Applies `atan` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_atanh(x: Any) -> Any:
    """Applies `atanh` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_ceil(x: Any) -> Any:
    """Applies `ceil` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_concat(sp_input: Any, concat_dim: int = 0) -> Any:
    """Joins two or more COOTensors along an axis. The result's entries are in row-major order."""

def coo_cos(x: Any) -> Any:
    """Applies `cos` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_cosh(x: Any) -> Any:
    """Applies `cosh` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_exp(x: Any) -> Any:
    """Applies `exp` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_expm1(x: Any) -> Any:
    """Applies `expm1` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_floor(x: Any) -> Any:
    """Applies `floor` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_inv(x: Any) -> Any:
    """Applies `inv` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_isfinite(x: Any) -> Any:
    """Applies `isfinite` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_isinf(x: Any) -> Any:
    """Applies `isinf` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_isnan(x: Any) -> Any:
    """Applies `isnan` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_log(x: Any) -> Any:
    """Applies `log` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_log1p(x: Any) -> Any:
    """Applies `log1p` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_neg(x: Any) -> Any:
    """Applies `neg` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_relu(x: Any) -> Any:
    """Applies `relu` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_relu6(x: Any) -> Any:
    """Applies `relu6` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_round(x: Any) -> Any:
    """Applies `round` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_sigmoid(x: Any) -> Any:
    """Applies `sigmoid` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_sin(x: Any) -> Any:
    """Applies `sin` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_sinh(x: Any) -> Any:
    """Applies `sinh` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_softsign(x: Any) -> Any:
    """Applies `softsign` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_sqrt(x: Any) -> Any:
    """Applies `sqrt` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_square(x: Any) -> Any:
    """Applies `square` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_tan(x: Any) -> Any:
    """Applies `tan` to the values that a COOTensor stores. Its other elements stay zero."""

def coo_tanh(x: Any) -> Any:
    """Applies `tanh` to the values that a COOTensor stores. Its other elements stay zero."""

def copysign(input: Any, other: Any) -> Tensor:
    """Returns the magnitude of `input` with the sign of `other`."""

class Cos(_Primitive):
    """Returns the cosine."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def cos(input: Any) -> Tensor:
    """Returns the cosine."""

class Cosh(_Primitive):
    """Returns the hyperbolic cosine."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def cosh(input: Any) -> Tensor:
    """Returns the hyperbolic cosine."""

def cosine_embedding_loss(input1: Any, input2: Any, target: Any, margin: float = 0.0, reduction: str = "mean") -> Tensor:
    """Computes one minus the cosine between rows whose target is 1, and its excess over `margin` where that is -1."""

def cosine_similarity(x1: Any, x2: Any, dim: int = 1, eps: float = 1e-08, **synonyms: Any) -> Tensor:
    """Returns the cosine between the vectors along `dim`. The product of their lengths counts as at least `eps`."""

def count_nonzero(input: Any, axis: Any = (), keep_dims: bool = False, dtype: Any = ..., **synonyms: Any) -> Tensor:
    """Returns the number of elements that are not zero."""

class CountNonZero(_Primitive):
    """Returns the number of elements that are not zero, as int64."""
    def __init__(self, dims: Any = None) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def cov(input: Any, *, correction: Any = 1, fweights: Any = None, aweights: Any = None) -> Tensor:
    """Returns the covariances of the rows.

    `fweights` repeats the observations in the columns, and `aweights` weighs them."""

def crop_and_resize(image: Any, boxes: Any, box_indices: Any, crop_size: Any, method: str = "bilinear", extrapolation_value: float = 0.0) -> Tensor:
    """Resamples boxes (y0, x0, y1, x1) of channels-last images, whose edges are at 0 and 1, and gives float32.

    "bilinear" and "nearest" give `extrapolation_value` outside the image; "bilinear_v2" repeats the edge."""

class CropAndResize(_Primitive):
    """Resamples boxes (y0, x0, y1, x1) of channels-last images, whose edges are at 0 and 1, and gives float32.

    "bilinear" and "nearest" give `extrapolation_value` outside the image; "bilinear_v2" repeats the edge."""
    def __init__(self, method: str = "bilinear", extrapolation_value: float = 0.0) -> None: ...
    def __call__(self, image: Any, boxes: Any, box_indices: Any, crop_size: Any) -> Tensor: ...

class Cross(_Primitive):
    """Returns the cross products of the vectors along `dim`: by default, the first axis of size 3."""
    def __init__(self, dim: int | None = None) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

def cross(input: Any, other: Any, dim: int | None = None, **synonyms: Any) -> Tensor:
    """Returns the cross products of the vectors along `dim`: by default, the first axis of size 3."""

def cross_entropy(input: Any, target: Any, weight: Any = None, ignore_index: int | None = -100, reduction: str = "mean", label_smoothing: float = 0.0) -> Tensor:
    """Computes the cross entropy of logits against classes, or against probabilities. Classes lie along axis 1."""

def csr2coo(indptr: Any, nnz: Any) -> Tensor:
    """Returns the row of each of the `nnz` entries that `indptr` describes."""

def csr_abs(x: Any) -> Any:
    """Applies `abs` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_acos(x: Any) -> Any:
    """Applies `acos` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_acosh(x: Any) -> Any:
    """Applies `acosh` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_add(a: Any, b: Any, alpha: Any, beta: Any) -> Any:
    """Returns `alpha * a + beta * b` for two CSRTensors, coalesced."""

def csr_asin(x: Any) -> Any:
    """Applies `asin` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_asinh(x: Any) -> Any:
    """Applies `asinh` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_atan(x: Any) -> Any:
    """Applies `atan` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_atanh(x: Any) -> Any:
    """Applies `atanh` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_ceil(x: Any) -> Any:
    """Applies `ceil` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_cos(x: Any) -> Any:
    """Applies `cos` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_cosh(x: Any) -> Any:
    """Applies `cosh` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_div(x: Any, y: Any) -> Any:
    """Divides as `csr_mul` multiplies. For a `y` of one element it returns only the values, as MindSpore's does."""

def csr_exp(x: Any) -> Any:
    """Applies `exp` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_expm1(x: Any) -> Any:
    """Applies `expm1` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_floor(x: Any) -> Any:
    """Applies `floor` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_gather(indptr: Any, indices: Any, dense: Any, dense_shape: Any) -> Tensor:
    """Returns the elements of `dense` at the entries of a CSRTensor that has this structure and shape."""

def csr_inv(x: Any) -> Any:
    """Applies `inv` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_isfinite(x: Any) -> Any:
    """Applies `isfinite` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_isinf(x: Any) -> Any:
    """Applies `isinf` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_isnan(x: Any) -> Any:
    """Applies `isnan` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_log(x: Any) -> Any:
    """Applies `log` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_log1p(x: Any) -> Any:
    """Applies `log1p` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_mm(a: Any, b: Any, trans_a: bool = False, trans_b: bool = False, adjoint_a: bool = False, adjoint_b: bool = False) -> Any:
    """Multiplies a CSRTensor by another, or by a dense matrix. Either may be transposed first."""

def csr_mul(x: Any, y: Any) -> Any:
    """Multiplies each entry of a CSRTensor by a number, or by its element of a dense tensor, which is broadcast."""

def csr_mv(csr_tensor: Any, dense: Any) -> Tensor:
    """Multiplies a CSRTensor by a dense column of shape `[n, 1]`, or by a vector."""

def csr_neg(x: Any) -> Any:
    """Applies `neg` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_reduce_sum(csr_tensor: Any, axis: int) -> Tensor:
    """Returns the dense sum of a CSRTensor along an axis, which stays with size 1."""

def csr_relu(x: Any) -> Any:
    """Applies `relu` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_relu6(x: Any) -> Any:
    """Applies `relu6` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_round(x: Any) -> Any:
    """Applies `round` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_sigmoid(x: Any) -> Any:
    """Applies `sigmoid` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_sin(x: Any) -> Any:
    """Applies `sin` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_sinh(x: Any) -> Any:
    """Applies `sinh` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_softmax(logits: Any, dtype: Any) -> Any:
    """Returns the softmax of the entries in each row of a CSRTensor, in `dtype`. Its other elements take no part."""

def csr_softsign(x: Any) -> Any:
    """Applies `softsign` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_sqrt(x: Any) -> Any:
    """Applies `sqrt` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_square(x: Any) -> Any:
    """Applies `square` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_tan(x: Any) -> Any:
    """Applies `tan` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_tanh(x: Any) -> Any:
    """Applies `tanh` to the values that a CSRTensor stores. Its other elements stay zero."""

def csr_to_coo(tensor: Any) -> Any:
    """Returns a CSRTensor's entries, in the same order, as a COOTensor."""

def csr_to_dense(csr_tensor: Any) -> Tensor:
    """Returns the dense form of a CSRTensor."""

def ctc_greedy_decoder(inputs: Any, sequence_length: Any, merge_repeated: bool = True) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Takes the best class of each step, and drops the blanks, which are the last class.

    Gives the indices, the values and the shape of a sparse (batch, length) tensor, and minus each path's total score."""

def ctc_loss(log_probs: Any, targets: Any, input_lengths: Any, target_lengths: Any, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False) -> tuple[Tensor, Tensor]:
    """Computes minus the log-probability of all alignments of (steps, batch, classes) scores with (batch, length)
    targets, or with all targets in one vector.

    "mean" first divides each loss by its target's length. Also gives the forward variables, `log_alpha`."""

class CTCGreedyDecoder(_Primitive):
    """Takes the best class of each step, and drops the blanks, which are the last class.

    Gives the indices, the values and the shape of a sparse (batch, length) tensor, and minus each path's total score."""
    def __init__(self, merge_repeated: bool = True) -> None: ...
    def __call__(self, inputs: Any, sequence_length: Any) -> tuple[Tensor, Tensor, Tensor, Tensor]: ...

class CTCLoss(_Primitive):
    """Computes the losses of (steps, batch, classes) logits for labels at (example, place), and their gradient.

    The last class is the blank, and may pad an example's labels."""
    def __init__(self, preprocess_collapse_repeated: bool = False, ctc_merge_repeated: bool = True, ignore_longer_outputs_than_inputs: bool = False) -> None: ...
    def __call__(self, x: Any, labels_indices: Any, labels_values: Any, sequence_length: Any) -> tuple[Tensor, Tensor]: ...

class CTCLossV2(_Primitive):
    """Computes `ctc_loss` for each example."""
    def __init__(self, blank: int = 0, reduction: str = "none", zero_infinity: bool = False) -> None: ...
    def __call__(self, log_probs: Any, targets: Any, input_lengths: Any, target_lengths: Any) -> tuple[Tensor, Tensor]: ...

class Cummax(_Primitive):
    """Returns the largest element so far along `axis`, and its position: of equals, the last."""
    def __init__(self, axis: int) -> None: ...
    def __call__(self, input: Any) -> tuple[Tensor, Tensor]: ...

def cummax(input: Any, axis: int) -> tuple[Tensor, Tensor]:
    """Returns the largest element so far along `axis`, and its position: of equals, the last."""

class Cummin(_Primitive):
    """Returns the smallest element so far along `axis`, and its position as int32: of equals, the last."""
    def __init__(self, axis: int) -> None: ...
    def __call__(self, input: Any) -> tuple[Tensor, Tensor]: ...

def cummin(input: Any, axis: int) -> tuple[Tensor, Tensor]:
    """Returns the smallest element so far along `axis`, and its position as int32: of equals, the last."""

class CumProd(_Primitive):
    """Returns running products along `axis`, in the input's own dtype."""
    def __init__(self, exclusive: bool = False, reverse: bool = False) -> None: ...
    def __call__(self, input: Any, axis: Any) -> Tensor: ...

def cumprod(input: Any, axis: Any, dtype: Any = None) -> Tensor:
    """Returns running products along `axis`. Integers and bools give int64."""

class CumSum(_Primitive):
    """Returns running totals along `axis`, or along the flattened tensor. Narrow integers and bools give int32."""
    def __init__(self, exclusive: bool = False, reverse: bool = False) -> None: ...
    def __call__(self, input: Any, axis: Any = None, dtype: Any = None) -> Tensor: ...

def cumsum(input: Any, axis: Any = None, dtype: Any = None, *, exclusive: bool = False, reverse: bool = False, **synonyms: Any) -> Tensor:
    """Returns running totals along `axis`, or along the flattened tensor. Narrow integers and bools give int32."""

class CumulativeLogsumexp(_Primitive):
    """Returns `log(cumsum(exp(x)))` without overflow."""
    def __init__(self, exclusive: bool = False, reverse: bool = False) -> None: ...
    def __call__(self, input: Any, axis: Any) -> Tensor: ...

def custom_vjp(fn: Any) -> Any:
    """A decorator. `f.defbwd(bprop)` then gives the function the gradients `bprop(*args, out, dout)`."""

def deepcopy(input: Any) -> Any:
    """Returns a copy of a tensor, or of each in a structure such as a tuple of gradients. Gradients pass through it."""

def deformable_conv2d(x: Any, weight: Any, offsets: Any, kernel_size: Any, strides: Any, padding: Any, bias: Any = None, dilations: Any = (1, 1, 1, 1), groups: int = 1, deformable_groups: int = 1, modulated: bool = True) -> Tensor:
    """Convolves bilinear samples that `offsets` moves and scales. Outside the image they are zero.

    The channels of `offsets` are (x, y or scale; deformable group; tap). `padding` is (top, bottom, left, right)."""

class DeformableOffsets(_Primitive):
    """Returns the samples of `deformable_conv2d` as an image, with a patch of `ksize` for each place of the filter."""
    def __init__(self, strides: Any, pads: Any, ksize: Any, dilations: Any = (1, 1, 1, 1), data_format: str = "NCHW", deformable_groups: int = 1, modulated: bool = True) -> None: ...
    def __call__(self, x: Any, offsets: Any) -> Tensor: ...

def deg2rad(input: Any) -> Tensor:
    """Converts degrees to radians."""

class Dense(_Primitive):
    """Returns `input @ weight.T + bias`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, weight: Any, bias: Any = None) -> Tensor: ...

def dense(input: Any, weight: Any, bias: Any = None) -> Tensor:
    """Returns `input @ weight.T + bias`."""

def dense_to_sparse_coo(tensor: Any) -> Any:
    """Returns the elements of a matrix that are not zero, in row-major order, as a COOTensor with int32 indices."""

def dense_to_sparse_csr(tensor: Any) -> Any:
    """Returns the elements of a matrix that are not zero as a CSRTensor with int32 indices."""

Depend = _Depend

def depend(value: Any, expr: Any) -> Any:
    """`value`. Writes and effects already keep the program's order, so there is nothing to wait for."""

class DepthToSpace(_Primitive):
    """Cuts the channels into `block_size ** 2` runs, one for each pixel of a square."""
    def __init__(self, block_size: int) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class DepthwiseConv2dNative(_Primitive):
    """Convolves each channel by itself, with filters of shape (multiplier, channels, height, width)."""
    def __init__(self, channel_multiplier: int, kernel_size: Any, mode: int = 3, pad_mode: str = "valid", pad: Any = 0, stride: Any = 1, dilation: Any = 1, group: int = 1) -> None: ...
    def __call__(self, input: Any, weight: Any) -> Tensor: ...

def det(input: Any) -> Tensor:
    """Returns the determinant of each matrix."""

class Diag(_Primitive):
    """Returns a tensor of twice the rank, with `input` on its diagonal."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def diag(input: Any) -> Tensor:
    """Returns a tensor of twice the rank, with `input` on its diagonal."""

def diag_embed(input: Any, offset: int = 0, dim1: int = -2, dim2: int = -1, **synonyms: Any) -> Tensor:
    """Returns square matrices of zeros in the plane of two new axes, with the input's last axis on a diagonal."""

def diagflat(input: Any, offset: int = 0) -> Tensor:
    """Returns a square matrix of zeros, with all the input's elements on a diagonal."""

def diagonal(input: Any, offset: Any = 0, dim1: int = 0, dim2: int = 1, **synonyms: Any) -> Tensor:
    """Returns a view of the diagonal `offset` above the main one, in the plane of two axes, as the last axis."""

def diagonal_scatter(input: Any, src: Any, offset: Any = 0, dim1: int = 0, dim2: int = 1, **synonyms: Any) -> Tensor:
    """Returns a copy whose `diagonal` is `src`."""

class DiagPart(_Primitive):
    """Undoes `Diag`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def diff(input: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None, **synonyms: Any) -> Tensor:
    """Returns differences of neighbours along `axis`, taken `n` times, after joining `prepend` and `append`."""

class Digamma(_Primitive):
    """Returns the derivative of `lgamma`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def digamma(input: Any) -> Tensor:
    """Returns the derivative of `lgamma`."""

def dist(input: Any, other: Any, p: float = 2) -> Tensor:
    """Returns the `p`-norm of the difference, over all its elements."""

class Div(_Primitive):
    """Returns `x / y`."""
    def __init__(self) -> None: ...
    def __call__(self, x: Any, y: Any) -> Tensor: ...

def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    """Returns the quotient: as floats, or rounded by "floor" or "trunc"."""

def div_no_nan(input: Any, other: Any) -> Tensor:
    """Returns the quotient, or 0 where `other` is 0."""

def divide(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    """Returns the quotient: as floats, or rounded by "floor" or "trunc"."""

class DivNoNan(_Primitive):
    """Returns the quotient, or 0 where `other` is 0."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

def dot(input: Any, other: Any) -> Tensor:
    """Sums over the last axis of `input` and the last but one of `other`, as NumPy's `dot` does."""

class Dropout(_Primitive):
    """Returns `dropout` by the rate of keeping, and its mask as ones and zeros."""
    def __init__(self, keep_prob: float = 0.5, Seed0: int = 0, Seed1: int = 0) -> None: ...
    def __call__(self, input: Any) -> tuple[Tensor, Tensor]: ...

def dropout(input: Any, p: float = 0.5, training: bool = True, seed: Any = None) -> Tensor:
    """Zeroes each element with probability `p`, and scales the others to keep the mean."""

def dropout1d(input: Any, p: float = 0.5, training: bool = True) -> Tensor:
    """Zeroes whole channels of one axis each with probability `p`, and scales the others to keep the mean."""

class Dropout2D(_Primitive):
    """Returns `dropout2d` by the rate of keeping, and its mask."""
    def __init__(self, keep_prob: float = 0.5) -> None: ...
    def __call__(self, input: Any) -> tuple[Tensor, Tensor]: ...

def dropout2d(input: Any, p: float = 0.5, training: bool = True) -> Tensor:
    """Zeroes whole channels of two axes each with probability `p`, and scales the others to keep the mean."""

class Dropout3D(_Primitive):
    """Returns `dropout3d` by the rate of keeping, and its mask."""
    def __init__(self, keep_prob: float = 0.5) -> None: ...
    def __call__(self, input: Any) -> tuple[Tensor, Tensor]: ...

def dropout3d(input: Any, p: float = 0.5, training: bool = True) -> Tensor:
    """Zeroes whole channels of three axes each with probability `p`, and scales the others to keep the mean."""

def dsplit(input: Any, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """Applies `tensor_split` along axis 2."""

def dstack(tensors: Any) -> Tensor:
    """Joins tensors along their third axis."""

class DType(_Primitive):
    """Returns the tensor's dtype."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> _DType: ...

def dtype(input: Any) -> _DType:
    """Returns the tensor's dtype."""

def dyn_shape(input: Any) -> Tensor:
    """Returns the tensor's sizes, as an int64 vector."""

class DynamicShape(_Primitive):
    """Returns the tensor's sizes, as an int64 vector."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class EditDistance(_Primitive):
    """Returns the Levenshtein distances along the last axis of two sparse tensors, over the truth's lengths or not."""
    def __init__(self, normalize: bool = True) -> None: ...
    def __call__(self, hypothesis_indices: Any, hypothesis_values: Any, hypothesis_shape: Any, truth_indices: Any, truth_values: Any, truth_shape: Any) -> Tensor: ...

class Einsum(_Primitive):
    """`einsum`, of a tuple of tensors."""
    def __init__(self, equation: str) -> None: ...
    def __call__(self, operands: Any) -> Tensor: ...

def einsum(equation: str, *operands: Any) -> Tensor:
    """Sums products over the letters that the result lacks, as in `einsum("bij,bjk->bik", a, b)`.

    Of more than two operands, the pair with the smallest product goes first."""

class Elu(_Primitive):
    """Returns `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    def __init__(self, alpha: float = 1.0) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def elu(input: Any, alpha: float = 1.0) -> Tensor:
    """Returns `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""

def embedding(input: Any, weight: Tensor, padding_idx: int | None = None, max_norm: float | None = None, norm_type: float = 2.0, scale_grad_by_freq: bool = False) -> Tensor:
    """Returns the row of `weight` for each id. The row at `padding_idx` gets no gradient.

    `max_norm` first shortens, in `weight` itself, the longer of the rows that are used."""

class EmbeddingLookup(_Primitive):
    """Returns the row `indices - offset` of a matrix, or zeros where it has no such row."""
    def __init__(self) -> None: ...
    def __call__(self, params: Tensor, indices: Any, offset: int = 0) -> Tensor: ...

class Eps(_Primitive):
    """Returns the gap between 1 and the next number of the input's float type, in the input's shape."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def eps(input: Any) -> Tensor:
    """Returns the gap between 1 and the next number of the input's float type, in the input's shape."""

def eq(input: Any, other: Any) -> Tensor:
    """Returns `input == other`."""

class Equal(_Primitive):
    """Returns `input == other`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

def equal(input: Any, other: Any) -> Tensor:
    """Returns `input == other`."""

class EqualCount(_Primitive):
    """Returns the number of equal elements, as a vector of one element in their dtype."""
    def __init__(self) -> None: ...
    def __call__(self, x: Any, y: Any) -> Tensor: ...

class Erf(_Primitive):
    """Returns the error function."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def erf(input: Any) -> Tensor:
    """Returns the error function."""

class Erfc(_Primitive):
    """Returns `1 - erf(x)`, accurate for large x."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def erfc(input: Any) -> Tensor:
    """Returns `1 - erf(x)`, accurate for large x."""

class Erfinv(_Primitive):
    """Returns the inverse of the error function."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def erfinv(input: Any) -> Tensor:
    """Returns the inverse of the error function."""

class Exp(_Primitive):
    """Returns e to the power of each element."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def exp(input: Any) -> Tensor:
    """Returns e to the power of each element."""

def exp2(input: Any) -> Tensor:
    """Returns 2 to the power of each element."""

class Expand(_Primitive):
    """Works like `broadcast_to`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, size: Any) -> Tensor: ...

def expand(input: Any, size: Any) -> Tensor:
    """Works like `broadcast_to`."""

def expand_as(input: Tensor, other: Any = None, *, x: Any = None, **synonyms: Any) -> Tensor:
    """Broadcasts to the shape of `other`, which is also called `x`."""

def expand_dims(input: Any, axis: Any) -> Tensor:
    """Adds an axis of size 1."""

class ExpandDims(_Primitive):
    """Adds an axis of size 1."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, axis: Any) -> Tensor: ...

class Expm1(_Primitive):
    """Returns `exp(x) - 1`, accurate near zero."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def expm1(input: Any) -> Tensor:
    """Returns `exp(x) - 1`, accurate near zero."""

class ExtractImagePatches(_Primitive):
    """Returns each patch of an image as one pixel, whose channels run through the input's for one tap after another."""
    def __init__(self, ksizes: Any, strides: Any, rates: Any, padding: str = "VALID") -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class ExtractVolumePatches(_Primitive):
    """Returns `ExtractImagePatches` over three axes."""
    def __init__(self, kernel_size: Any, strides: Any, padding: str) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class Eye(_Primitive):
    """Returns a matrix with ones on its diagonal."""
    def __init__(self) -> None: ...
    def __call__(self, n: Any, m: Any = None, dtype: Any = None) -> Tensor: ...

def eye(n: Any, m: Any = None, dtype: Any = None) -> Tensor:
    """Returns a matrix with ones on its diagonal."""

def fast_gelu(input: Any) -> Tensor:
    """Returns `x * sigmoid(1.702 * x)`, which is near to `gelu`."""

class FastGeLU(_Primitive):
    """Returns `x * sigmoid(1.702 * x)`, which is near to `gelu`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def fft(input: Any, n: Any = None, dim: int = -1, norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the Fourier transform, along one axis."""

def fft2(input: Any, s: Any = None, dim: Any = (-2, -1), norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the Fourier transform, along two axes."""

def fftfreq(n: Any, d: Any = 1.0, dtype: Any = None) -> Tensor:
    """Returns the frequency of each bin of `fft`, for `n` samples that are `d` apart."""

def fftn(input: Any, s: Any = None, dim: Any = None, norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the Fourier transform, along any axes."""

def fftshift(input: Any, dim: Any = None, **synonyms: Any) -> Tensor:
    """Moves the bin of frequency zero to the middle of each of these axes, by default of all."""

class FFTWithSize(_Primitive):
    """Transforms the last `signal_ndim` axes. `signal_sizes` is the shape that a real, one-sided inverse gives them."""
    def __init__(self, signal_ndim: int, inverse: bool, real: bool, norm: str = "backward", onesided: bool = True, signal_sizes: Any = ()) -> None: ...
    def __call__(self, x: Any) -> Tensor: ...

class Fill(_Primitive):
    """Returns a tensor of one value."""
    def __init__(self) -> None: ...
    def __call__(self, type: Any, shape: Any, value: Any) -> Tensor: ...

def fill(type: Any, shape: Any, value: Any) -> Tensor:
    """Returns a tensor of one value."""

class FillDiagonal(_Primitive):
    """Returns a copy that holds one value where all indices are equal.

    With `wrap`, that starts over in a tall matrix."""
    def __init__(self, fill_value: Any, wrap: bool = False) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class Fills(_Primitive):
    """Returns one value, in the shape and the dtype of `input`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, value: Any) -> Tensor: ...

def fills(input: Any, value: Any) -> Tensor:
    """Returns one value, in the shape and the dtype of `input`."""

class FillV2(_Primitive):
    """Returns a tensor of one value, by default in that value's dtype."""
    def __init__(self) -> None: ...
    def __call__(self, shape: Any, fill_value: Any, *, dtype: Any = None) -> Tensor: ...

def fix(input: Any) -> Tensor:
    """Rounds toward zero."""

class Flatten(_Primitive):
    """Keeps the first axis, and joins the others."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def flatten(input: Any, order: str = "C", *, start_dim: int = 1, end_dim: int = -1) -> Tensor:
    """Joins the axes from `start_dim` to `end_dim`. Order "F" reverses the axes first."""

def flip(input: Any, axis: Any) -> Tensor:
    """Reverses the order of elements along the axes."""

def fliplr(input: Any) -> Tensor:
    """Reverses the second axis."""

def flipud(input: Any) -> Tensor:
    """Reverses the first axis."""

def float_power(input: Any, exponent: Any) -> Tensor:
    """Returns `input ** exponent` in float64."""

class FloatStatus(_Primitive):
    """Returns `[1.]` if some element is infinite or NaN, and otherwise `[0.]`."""
    def __init__(self) -> None: ...
    def __call__(self, x: Tensor) -> Tensor: ...

class Floor(_Primitive):
    """Rounds down."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def floor(input: Any) -> Tensor:
    """Rounds down."""

def floor_div(input: Any, other: Any) -> Tensor:
    """Returns `input // other`."""

def floor_divide(input: Any, other: Any) -> Tensor:
    """Returns `input // other`."""

def floor_mod(input: Any, other: Any) -> Tensor:
    """Returns `input % other`, with the divisor's sign."""

class FloorDiv(_Primitive):
    """Returns `input // other`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

def floordiv(input: Any, other: Any) -> Tensor:
    """Returns `input // other`."""

class FloorMod(_Primitive):
    """Returns `input % other`, with the divisor's sign."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

def floormod(input: Any, other: Any) -> Tensor:
    """Returns `input % other`, with the divisor's sign."""

class Fmax(_Primitive):
    """Returns the larger of each pair, ignoring a NaN."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

def fmax(input: Any, other: Any) -> Tensor:
    """Returns the larger of each pair, ignoring a NaN."""

class Fmin(_Primitive):
    """Returns the smaller of each pair, ignoring a NaN."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

def fmin(input: Any, other: Any) -> Tensor:
    """Returns the smaller of each pair, ignoring a NaN."""

def fmod(input: Any, other: Any) -> Tensor:
    """Returns the remainder with the dividend's sign."""

def fold(input: Any, output_size: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> Tensor:
    """Adds the columns into an image of `output_size`, which is the transpose of `unfold`."""

ForiLoop = _ForiLoop

def frac(input: Any) -> Tensor:
    """Returns what `trunc` drops."""

def full(shape: Any, fill_value: Any, *, dtype: Any = None) -> Tensor:
    """Returns a tensor of one value, by default in that value's dtype."""

def full_like(input: Any, fill_value: Any, *, dtype: Any = None) -> Tensor:
    """Returns one value, in the shape and by default the dtype of `input`."""

class FusedSparseAdam(_Primitive):
    """Performs `Adam` for a gradient that is given as the rows at `indices`."""
    def __init__(self, use_locking: bool = False, use_nesterov: bool = False) -> None: ...
    def __call__(self, var: Tensor, m: Tensor, v: Tensor, beta1_power: Any, beta2_power: Any, lr: Any, beta1: Any, beta2: Any, epsilon: Any, gradient: Tensor, indices: Tensor) -> Any: ...

class FusedSparseLazyAdam(_Primitive):
    """Performs `FusedSparseAdam`, but leaves all other rows as they are."""
    def __init__(self, use_locking: bool = False, use_nesterov: bool = False) -> None: ...
    def __call__(self, var: Tensor, m: Tensor, v: Tensor, beta1_power: Any, beta2_power: Any, lr: Any, beta1: Any, beta2: Any, epsilon: Any, gradient: Tensor, indices: Tensor) -> Any: ...

class Gamma(_Primitive):
    """Draws numbers from a gamma distribution of shape `alpha` and scale `beta`."""
    def __init__(self, seed: int = 0, seed2: int = 0) -> None: ...
    def __call__(self, shape: Any, alpha: Any, beta: Any) -> Tensor: ...

def gamma(shape: Any, alpha: Any, beta: Any, seed: Any = None) -> Tensor:
    """Draws numbers from a gamma distribution of shape `alpha` and scale `beta`."""

class Gather(_Primitive):
    """Returns the slices along `axis` at the indices. The first `batch_dims` axes of both tensors go together."""
    def __init__(self, batch_dims: int = 0) -> None: ...
    def __call__(self, input_params: Any, input_indices: Any, axis: Any) -> Tensor: ...

def gather(input_params: Any, input_indices: Any, axis: Any, batch_dims: int = 0) -> Tensor:
    """Returns the slices along `axis` at the indices. The first `batch_dims` axes of both tensors go together."""

def gather_d(input: Any, dim: Any, index: Any) -> Tensor:
    """Gathers along `dim`: for axis 0, `result[i, j] = input[index[i, j], j]`, and likewise for other axes."""

def gather_elements(input: Any, dim: Any, index: Any) -> Tensor:
    """Gathers along `dim`: for axis 0, `result[i, j] = input[index[i, j], j]`, and likewise for other axes."""

def gather_nd(input: Any, indices: Any) -> Tensor:
    """Returns the elements or slices at the tuples that lie along the last axis of `indices`."""

class GatherD(_Primitive):
    """Gathers along `dim`: for axis 0, `result[i, j] = input[index[i, j], j]`, and likewise for other axes."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, dim: Any, index: Any) -> Tensor: ...

class GatherNd(_Primitive):
    """Returns the elements or slices at the tuples that lie along the last axis of `indices`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, indices: Any) -> Tensor: ...

class GatherV2(_Primitive):
    """Returns the slices along `axis` at the indices. The first `batch_dims` axes of both tensors go together."""
    def __init__(self, batch_dims: int = 0) -> None: ...
    def __call__(self, input_params: Any, input_indices: Any, axis: Any) -> Tensor: ...

def gaussian_nll_loss(x: Any, target: Any, var: Any, full: bool = False, eps: float = 1e-06, reduction: str = "mean") -> Tensor:
    """Computes minus the log-density of the target under a normal distribution. `var` may lack the last axis."""

class Gcd(_Primitive):
    """Returns the greatest common divisor."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

def gcd(input: Any, other: Any) -> Tensor:
    """Returns the greatest common divisor."""

def ge(input: Any, other: Any) -> Tensor:
    """Returns `input >= other`."""

class GeLU(_Primitive):
    """Returns `gelu` in its tanh approximation."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def gelu(input: Any, approximate: str = "none") -> Tensor:
    """Returns `x` times the normal distribution function, which "tanh" approximates."""

class Geqrf(_Primitive):
    """Returns R, with the normals of the reflections that make Q below its diagonal, and their scales."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> tuple[Tensor, Tensor]: ...

def geqrf(input: Any) -> tuple[Tensor, Tensor]:
    """Returns R, with the normals of the reflections that make Q below its diagonal, and their scales."""

class Ger(_Primitive):
    """Returns the product of every element of one vector with every element of another."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, vec2: Any) -> Tensor: ...

def ger(input: Any, vec2: Any) -> Tensor:
    """Returns the product of every element of one vector with every element of another."""

def get_grad(gradients: Any, identifier: Any) -> Any:
    """Picks the gradient for a position or a Parameter out of what `return_ids` gave."""

class GLU(_Primitive):
    """Returns the first half along `axis`, times the sigmoid of the second."""
    def __init__(self, axis: int = -1) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def glu(input: Any, axis: int = -1, **synonyms: Any) -> Tensor:
    """Returns the first half along `axis`, times the sigmoid of the second."""

def grad(fn: Any, grad_position: Any = 0, weights: Any = None, has_aux: bool = False, return_ids: bool = False, sens_param: bool = False) -> Any:
    """Like `value_and_grad`, but the function returns only the gradients; with `has_aux`, `(gradients, aux)`."""

GradOperation = _GradOperation

class Greater(_Primitive):
    """Returns `input > other`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

def greater(input: Any, other: Any) -> Tensor:
    """Returns `input > other`."""

def greater_equal(input: Any, other: Any) -> Tensor:
    """Returns `input >= other`."""

class GreaterEqual(_Primitive):
    """Returns `input >= other`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

def grid_sample(input: Any, grid: Any, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None) -> Tensor:
    """Samples an image or a volume at the points of `grid`, which are (x, y[, z]) with the edges at -1 and 1."""

class GridSampler2D(_Primitive):
    """Returns `grid_sample` for one rank."""
    def __init__(self, interpolation_mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool = False) -> None: ...
    def __call__(self, input: Any, grid: Any) -> Tensor: ...

class GridSampler3D(_Primitive):
    """Returns `grid_sample` for one rank."""
    def __init__(self, interpolation_mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool = False) -> None: ...
    def __call__(self, input: Any, grid: Any) -> Tensor: ...

def group_norm(input: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-05) -> Tensor:
    """Standardizes each group of channels within each example, then scales and shifts each channel."""

def gt(input: Any, other: Any) -> Tensor:
    """Returns `input > other`."""

def gumbel_softmax(logits: Any, tau: float = 1.0, hard: bool = False, dim: int = -1, **synonyms: Any) -> Tensor:
    """Draws a draw from the classes along `dim`, softened by `tau`.

    With `hard` it is one-hot, with the soft gradient."""

def hamming_window(window_length: Any, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, *, dtype: Any = None) -> Tensor:
    """Returns `alpha - beta * cos(2 pi n / N)`."""

class HammingWindow(_Primitive):
    """Returns `alpha - beta * cos(2 pi n / N)`."""
    def __init__(self, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, dtype: Any = None) -> None: ...
    def __call__(self, window_length: Any) -> Tensor: ...

def hann_window(window_length: Any, periodic: bool = True, *, dtype: Any = None) -> Tensor:
    """Returns `(1 - cos(2 pi n / N)) / 2`."""

def hardshrink(input: Any, lambd: float = 0.5) -> Tensor:
    """Returns 0 within `lambd` of zero, and `x` elsewhere."""

def hardsigmoid(input: Any) -> Tensor:
    """Returns `relu6(x + 3) / 6`."""

def hardswish(input: Any) -> Tensor:
    """Returns `x * hardsigmoid(x)`."""

def hardtanh(input: Any, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """Returns `x`, kept between two bounds, on which its slope is a half."""

class Heaviside(_Primitive):
    """Returns 0 below zero, 1 above, and `values` at zero."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, values: Any) -> Tensor: ...

def heaviside(input: Any, values: Any) -> Tensor:
    """Returns 0 below zero, 1 above, and `values` at zero."""

def hfft(input: Any, n: Any = None, dim: int = -1, norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the real spectrum of a Hermitian signal that has this first half, along one axis."""

def hfft2(input: Any, s: Any = None, dim: Any = (-2, -1), norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the real spectrum of a Hermitian signal that has this first half, along two axes."""

def hfftn(input: Any, s: Any = None, dim: Any = None, norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the real spectrum of a Hermitian signal that has this first half, along any axes."""

def hinge_embedding_loss(inputs: Any, targets: Any, margin: float = 1.0, reduction: str = "mean") -> Tensor:
    """Computes the input where the target is 1, and how far it falls short of `margin` where that is -1."""

def histc(input: Any, bins: int = 100, min: float = 0.0, max: float = 0.0) -> Tensor:
    """Returns how many elements lie in each of `bins` equal parts of [min, max], or by default of their own range."""

class Histogram(_Primitive):
    """Returns how many elements lie in each of `bins` equal parts of [min, max], or by default of their own range."""
    def __init__(self, bins: int = 100, min: float = 0.0, max: float = 0.0) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class HistogramFixedWidth(_Primitive):
    """Returns how many elements lie in each of `nbins` equal parts of a range. The outer bins take those beyond it."""
    def __init__(self, nbins: int, dtype: Any = ...) -> None: ...
    def __call__(self, input: Any, range: Any) -> Tensor: ...

class HistogramSummary(_Primitive):
    """Hands a tensor to the next `SummaryRecord.record`, which writes its histogram."""
    def __init__(self) -> None: ...
    def __call__(self, name: str, value: Any) -> None: ...

HookBackward = _HookBackward

class HShrink(_Primitive):
    """Returns 0 within `lambd` of zero, and `x` elsewhere."""
    def __init__(self, lambd: float = 0.5) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class HSigmoid(_Primitive):
    """Returns `relu6(x + 3) / 6`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def hsplit(input: Any, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """Applies `tensor_split` along axis 1."""

def hstack(tensors: Any) -> Tensor:
    """Joins vectors end to end, and other tensors along their second axis."""

class HSwish(_Primitive):
    """Returns `x * hardsigmoid(x)`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def huber_loss(input: Any, target: Any, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """Computes half the square of a difference below `delta`, and grows linearly beyond."""

def hyper_map(*args: Any) -> Any:
    """`HyperMap()(f, *structures)` calls `f` on the corresponding leaves of nested tuples, lists and dicts.

    The first structure decides what is a leaf. The function may also be given to the constructor."""

HyperMap = _HyperMap

class Hypot(_Primitive):
    """Returns `sqrt(input ** 2 + other ** 2)` without overflow."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

def hypot(input: Any, other: Any) -> Tensor:
    """Returns `sqrt(input ** 2 + other ** 2)` without overflow."""

def i0(input: Any) -> Tensor:
    """Returns the modified Bessel function of the first kind and order 0."""

class Identity(_Primitive):
    """Returns a copy of a tensor, or of each in a structure such as a tuple of gradients. Gradients pass through it."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Any: ...

def identity(input: Any) -> Any:
    """Returns a copy of a tensor, or of each in a structure such as a tuple of gradients. Gradients pass through it."""

def ifft(input: Any, n: Any = None, dim: int = -1, norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the inverse of `fft`, along one axis."""

def ifft2(input: Any, s: Any = None, dim: Any = (-2, -1), norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the inverse of `fft`, along two axes."""

def ifftn(input: Any, s: Any = None, dim: Any = None, norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the inverse of `fft`, along any axes."""

def ifftshift(input: Any, dim: Any = None, **synonyms: Any) -> Tensor:
    """Undoes `fftshift`."""

def ihfft(input: Any, n: Any = None, dim: int = -1, norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the inverse of `hfft`, along one axis."""

def ihfft2(input: Any, s: Any = None, dim: Any = (-2, -1), norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the inverse of `hfft`, along two axes."""

def ihfftn(input: Any, s: Any = None, dim: Any = None, norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the inverse of `hfft`, along any axes."""

class Im2Col(_Primitive):
    """Returns the patches of an image, in the shape (batch, channels, taps, stops)."""
    def __init__(self, ksizes: Any, strides: Any = 1, dilations: Any = 1, pads: Any = 0) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class Imag(_Primitive):
    """Returns the imaginary part."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def imag(input: Any) -> Tensor:
    """Returns the imaginary part."""

class ImageSummary(_Primitive):
    """Hands a batch of images to the next `SummaryRecord.record`."""
    def __init__(self) -> None: ...
    def __call__(self, name: str, value: Any) -> None: ...

def index_add(x: Any, indices: Any, y: Any, axis: int, use_lock: bool = True, check_index_bound: bool = True) -> Tensor:
    """Adds the slices of `y` along `axis` at the indices, in place."""

def index_fill(input: Any, axis: Any, index: Any, value: Any) -> Tensor:
    """Returns a copy whose slices along `axis` at the indices hold `value`."""

def index_select(input: Any, axis: int, index: Any) -> Tensor:
    """Returns the slices along `axis` at the indices."""

class IndexAdd(_Primitive):
    """Adds the slices of `y` along `axis` at the indices, in place."""
    def __init__(self, axis: int, use_lock: bool = True, check_index_bound: bool = True) -> None: ...
    def __call__(self, x: Any, indices: Any, y: Any) -> Tensor: ...

class IndexFill(_Primitive):
    """Returns a copy whose slices along `axis` at the indices hold `value`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, axis: Any, index: Any, value: Any) -> Tensor: ...

class IndexPut(_Primitive):
    """Returns a copy of `x1` with `x2` stored at, or added to, the places that a sequence of index tensors chooses."""
    def __init__(self, accumulate: int = 0) -> None: ...
    def __call__(self, x1: Any, x2: Any, indices: Any) -> Tensor: ...

def inner(input: Any, other: Any) -> Tensor:
    """Sums products over the last axis of both. A tensor of rank 0 only scales the other."""

def inplace_add(input: Any, v: Any, indices: Any) -> Tensor:
    """Returns a copy, in spite of its name, with the rows of `v` applied at indices into the first axis."""

def inplace_index_add(var: Tensor, indices: Any, updates: Any, axis: int) -> Tensor:
    """Adds the slices of `updates` along `axis` at the indices, in place."""

def inplace_sub(input: Any, v: Any, indices: Any) -> Tensor:
    """Returns a copy, in spite of its name, with the rows of `v` applied at indices into the first axis."""

def inplace_update(input: Any, v: Any, indices: Any) -> Tensor:
    """Returns a copy, in spite of its name, with the rows of `v` applied at indices into the first axis."""

class InplaceAdd(_Primitive):
    """Returns a copy, in spite of its name, with the rows of `v` applied at indices into the first axis."""
    def __init__(self, indices: Any) -> None: ...
    def __call__(self, input: Any, v: Any) -> Tensor: ...

class InplaceIndexAdd(_Primitive):
    """Adds the slices of `updates` along `axis` at the indices, in place."""
    def __init__(self, axis: int) -> None: ...
    def __call__(self, var: Tensor, indices: Any, updates: Any) -> Tensor: ...

class InplaceSub(_Primitive):
    """Returns a copy, in spite of its name, with the rows of `v` applied at indices into the first axis."""
    def __init__(self, indices: Any) -> None: ...
    def __call__(self, input: Any, v: Any) -> Tensor: ...

class InplaceUpdate(_Primitive):
    """Returns a copy, in spite of its name, with the rows of `v` applied at indices into the first axis."""
    def __init__(self, indices: Any) -> None: ...
    def __call__(self, input: Any, v: Any) -> Tensor: ...

class InplaceUpdateV2(_Primitive):
    """Returns a copy with the rows of `v` stored at indices into the first axis."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, indices: Any, v: Any) -> Tensor: ...

InsertGradientOf = _InsertGradientOf

def interpolate(input: Any, size: Any = None, scale_factor: Any = None, mode: str = "nearest", align_corners: bool | None = None, recompute_scale_factor: bool | None = None, **synonyms: Any) -> Tensor:
    """Resizes the axes after (batch, channels) to `size`, or by `scale_factor`."""

class InTopK(_Primitive):
    """Returns, for each row of scores, whether fewer than `k` beat that of its class in `x2`."""
    def __init__(self, k: int) -> None: ...
    def __call__(self, x1: Any, x2: Any) -> Tensor: ...

def intopk(x1: Any, x2: Any, k: int) -> Tensor:
    """Returns, for each row of scores, whether fewer than `k` beat that of its class in `x2`."""

class Inv(_Primitive):
    """Returns `1 / x`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def inv(input: Any) -> Tensor:
    """Returns `1 / x`."""

def inverse(input: Any) -> Tensor:
    """Returns the inverse of each matrix."""

class Invert(_Primitive):
    """Flips every bit."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def invert(input: Any) -> Tensor:
    """Flips every bit."""

class InvertPermutation(_Primitive):
    """Returns the order that undoes a tuple of the integers from 0 to n - 1."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> tuple[int, ...]: ...

class IOU(_Primitive):
    """Returns the overlap of each of `gt_boxes` with each anchor, over their union or, for "iof", over its own area.

    No gradient passes through it."""
    def __init__(self, mode: str = "iou") -> None: ...
    def __call__(self, anchor_boxes: Any, gt_boxes: Any) -> Tensor: ...

def iou(anchor_boxes: Any, gt_boxes: Any, mode: str = "iou") -> Tensor:
    """Returns the overlap of each of `gt_boxes` with each anchor, over their union or, for "iof", over its own area.

    No gradient passes through it."""

def irfft(input: Any, n: Any = None, dim: int = -1, norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the real signal that has this first half of a spectrum, along one axis."""

def irfft2(input: Any, s: Any = None, dim: Any = (-2, -1), norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the real signal that has this first half of a spectrum, along two axes."""

def irfftn(input: Any, s: Any = None, dim: Any = None, norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the real signal that has this first half of a spectrum, along any axes."""

def is_complex(input: Any) -> bool:
    """Returns whether it holds complex numbers."""

def is_dynamic_sequence_element_unknown(input: Any) -> bool:
    """Returns whether a sequence of run-time length has had no item yet, which would give the type of all."""

def is_floating_point(input: Any) -> bool:
    """Returns whether it holds floats."""

def is_nonzero(input: Any) -> Any:
    """Returns whether its one element is not zero, as a bool."""

def is_sequence_shape_unknown(input: Any) -> bool:
    """Returns whether the length of a sequence is known only at run time."""

def is_sequence_value_unknown(input: Any) -> bool:
    """Returns whether some item of a sequence, such as a shape, is known only at run time."""

def is_tensor(obj: Any) -> bool:
    """Returns whether it is a tensor."""

class IsClose(_Primitive):
    """Returns whether `|input - other| <= atol + rtol * |other|`."""
    def __init__(self, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

def isclose(input: Any, other: Any, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False) -> Tensor:
    """Returns whether `|input - other| <= atol + rtol * |other|`."""

def isconstant(input: Any) -> bool:
    """Returns whether all of it is known while the function is being compiled."""

class IsFinite(_Primitive):
    """Returns whether each element is finite."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def isfinite(input: Any) -> Tensor:
    """Returns whether each element is finite."""

class IsInf(_Primitive):
    """Returns whether each element is infinite."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def isinf(input: Any) -> Tensor:
    """Returns whether each element is infinite."""

class IsNan(_Primitive):
    """Returns whether each element is NaN."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def isnan(input: Any) -> Tensor:
    """Returns whether each element is NaN."""

def isneginf(input: Any) -> Tensor:
    """Returns whether each element is `-inf`."""

def isposinf(input: Any) -> Tensor:
    """Returns whether each element is `inf`."""

def isreal(input: Any) -> Tensor:
    """Returns whether the imaginary part is zero."""

def istft(x: Any, n_fft: Any, hop_length: Any = None, win_length: Any = None, window: Any = None, center: bool = True, normalized: bool = False, onesided: bool | None = None, length: Any = None, return_complex: bool = False) -> Tensor:
    """Returns the signal whose `stft` is nearest to these spectra, cut or padded to `length`.

    The spectra are complex, or have their parts on a last axis. The windows must cover every sample of the result."""

def jacfwd(fn: Any, grad_position: Any = 0, has_aux: bool = False) -> Any:
    """Like `jacrev`, but in forward mode, so its cost grows with the inputs."""

def jacrev(fn: Any, grad_position: Any = 0, has_aux: bool = False) -> Any:
    """A function that gives the Jacobian, with the output's axes first. Its cost grows with the outputs."""

def jvp(fn: Any, inputs: Any, v: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`(result, its derivative in the direction v)`, and with `has_aux` then the other outputs.

    `inputs` is one tensor, or a tuple with each argument; `v` is nested likewise."""

def kaiser_window(window_length: Any, periodic: bool = True, beta: Any = 12.0, *, dtype: Any = None) -> Tensor:
    """Returns `i0(beta * sqrt(1 - x ** 2)) / i0(beta)` for `x` from -1 to 1, by default in float64."""

def kl_div(logits: Any, labels: Any, reduction: str = "mean") -> Tensor:
    """Computes the divergence of log-probabilities from probabilities. "batchmean" divides its sum by the number of
    rows."""

class KLDivLoss(_Primitive):
    """Computes the divergence of log-probabilities from probabilities. "batchmean" divides its sum by the number of
    rows."""
    def __init__(self, reduction: str = "mean") -> None: ...
    def __call__(self, logits: Any, labels: Any) -> Tensor: ...

def kron(input: Any, other: Any) -> Tensor:
    """Returns the Kronecker product: a block of `other`, scaled, for each element of `input`."""

def kthvalue(input: Any, k: Any, axis: int = -1, keepdims: bool = False, **synonyms: Any) -> tuple[Tensor, Tensor]:
    """Returns the `k`-th smallest element along `axis`, counted from 1, and its position."""

def l1_loss(input: Any, target: Any, reduction: str = "mean") -> Tensor:
    """Computes the absolute differences."""

class L2Loss(_Primitive):
    """Computes half the sum of the squares."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class L2Normalize(_Primitive):
    """Returns `x / sqrt(max(sum(x * x), epsilon))` along an axis."""
    def __init__(self, axis: Any = 0, epsilon: float = 0.0001) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def laplace(shape: Any, mean: Any, lambda_param: Any, seed: Any = None) -> Tensor:
    """Draws numbers of density `exp(-abs(x - mean) / lambda_param) / (2 * lambda_param)`."""

def layer_norm(input: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-05) -> Tensor:
    """Standardizes the last axes, whose sizes are `normalized_shape`, then scales and shifts."""

class LayerNorm(_Primitive):
    """Standardizes the axes from `begin_norm_axis` on, then scales and shifts. Also gives the mean and variance."""
    def __init__(self, begin_norm_axis: int = 1, begin_params_axis: int = 1, epsilon: float = 1e-07) -> None: ...
    def __call__(self, input: Any, gamma: Any, beta: Any) -> tuple[Tensor, Tensor, Tensor]: ...

class Lcm(_Primitive):
    """Returns the least common multiple."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

def lcm(input: Any, other: Any) -> Tensor:
    """Returns the least common multiple."""

def ldexp(input: Any, other: Any) -> Tensor:
    """Returns `input * 2 ** other`."""

def le(input: Any, other: Any) -> Tensor:
    """Returns `input <= other`."""

def leaky_relu(input: Any, alpha: Any = 0.2) -> Tensor:
    """Returns `x` where it is positive, and `alpha * x` elsewhere. Its slope at 0 is the mean of the two."""

class LeftShift(_Primitive):
    """Returns `input << other`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

class Lerp(_Primitive):
    """Returns `input + weight * (end - input)`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, end: Any, weight: Any) -> Tensor: ...

def lerp(input: Any, end: Any, weight: Any) -> Tensor:
    """Returns `input + weight * (end - input)`."""

class LerpScalar(_Primitive):
    """Returns `input + weight * (end - input)`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, end: Any, weight: Any) -> Tensor: ...

class Less(_Primitive):
    """Returns `input < other`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

def less(input: Any, other: Any) -> Tensor:
    """Returns `input < other`."""

def less_equal(input: Any, other: Any) -> Tensor:
    """Returns `input <= other`."""

class LessEqual(_Primitive):
    """Returns `input <= other`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

class Lgamma(_Primitive):
    """Returns the logarithm of the gamma function's magnitude."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def lgamma(input: Any) -> Tensor:
    """Returns the logarithm of the gamma function's magnitude."""

def linearize(fn: Any, inputs: Any) -> Any:
    """`(result, a function that gives its derivative in a direction)`. `fn` runs once, however often that is called."""

class LinSpace(_Primitive):
    """Returns `steps` evenly spaced numbers from `start` to `end`, both included. Tensors of bounds give a row each."""
    def __init__(self) -> None: ...
    def __call__(self, start: Any, end: Any, steps: Any, *, dtype: Any = None) -> Tensor: ...

def linspace(start: Any, end: Any, steps: Any, *, dtype: Any = None) -> Tensor:
    """Returns `steps` evenly spaced numbers from `start` to `end`, both included. Tensors of bounds give a row each."""

def list_getitem(*args: Any) -> Any:
    """Applies Python's `_item`."""

def list_len(*args: Any) -> Any:
    """Applies Python's `len`."""

class ListDiff(_Primitive):
    """Returns the elements of the vector `x` that are not in `y`, and their positions."""
    def __init__(self, out_idx: Any = ...) -> None: ...
    def __call__(self, x: Any, y: Any) -> tuple[Tensor, Tensor]: ...

class Log(_Primitive):
    """Returns the natural logarithm."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def log(input: Any) -> Tensor:
    """Returns the natural logarithm."""

def log10(input: Any) -> Tensor:
    """Returns the logarithm to base 10."""

class Log1p(_Primitive):
    """Returns `log(1 + x)`, accurate near zero."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def log1p(input: Any) -> Tensor:
    """Returns `log(1 + x)`, accurate near zero."""

def log2(input: Any) -> Tensor:
    """Returns the logarithm to base 2."""

def log_matrix_determinant(input: Any) -> tuple[Tensor, Tensor]:
    """Returns the sign of each determinant, and the logarithm of its size."""

def log_softmax(input: Any, axis: Any = -1, **synonyms: Any) -> Tensor:
    """Returns the logarithm of `softmax`, without underflow."""

def logaddexp(input: Any, other: Any) -> Tensor:
    """Returns `log(exp(input) + exp(other))` without overflow."""

def logaddexp2(input: Any, other: Any) -> Tensor:
    """Returns `log2(2 ** input + 2 ** other)` without overflow."""

def logcumsumexp(input: Any, axis: Any, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
    """Returns `log(cumsum(exp(x)))` without overflow."""

def logdet(input: Any) -> Tensor:
    """Returns the logarithm of each determinant, which is NaN for a negative one."""

def logical_and(input: Any, other: Any) -> Tensor:
    """Returns whether both are nonzero."""

def logical_not(input: Any) -> Tensor:
    """Returns whether each element is zero."""

def logical_or(input: Any, other: Any) -> Tensor:
    """Returns whether either is nonzero."""

def logical_xor(input: Any, other: Any) -> Tensor:
    """Returns whether just one is nonzero."""

class LogicalAnd(_Primitive):
    """Returns whether both are nonzero."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

class LogicalNot(_Primitive):
    """Returns whether each element is zero."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class LogicalOr(_Primitive):
    """Returns whether either is nonzero."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

class LogicalXor(_Primitive):
    """Returns whether just one is nonzero."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

class Logit(_Primitive):
    """Returns the inverse of the sigmoid, after limiting the input to [eps, 1 - eps]."""
    def __init__(self, eps: float | None = None) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def logit(input: Any, eps: float | None = None) -> Tensor:
    """Returns the inverse of the sigmoid, after limiting the input to [eps, 1 - eps]."""

class LogMatrixDeterminant(_Primitive):
    """Returns the sign of each determinant, and the logarithm of its size."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> tuple[Tensor, Tensor]: ...

def logsigmoid(input: Any) -> Tensor:
    """Returns `log(sigmoid(x))` without underflow."""

class LogSoftmax(_Primitive):
    """Returns the logarithm of `softmax`, without underflow."""
    def __init__(self, axis: Any = -1) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class LogSpace(_Primitive):
    """Returns `base` to the power of `linspace(start, end, steps)`."""
    def __init__(self, steps: Any = 10, base: Any = 10, dtype: Any = ...) -> None: ...
    def __call__(self, start: Any, end: Any) -> Tensor: ...

def logspace(start: Any, end: Any, steps: Any = 10, base: Any = 10, *, dtype: Any = ...) -> Tensor:
    """Returns `base` to the power of `linspace(start, end, steps)`."""

def logsumexp(input: Any, axis: Any, keepdims: bool = False, **synonyms: Any) -> Tensor:
    """Returns `log(sum(exp(x)))` without overflow."""

def lp_pool1d(input: Any, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False) -> Tensor:
    """Returns `sum(x ** norm_type) ** (1 / norm_type)` over each window. By default they lie side by side."""

def lp_pool2d(input: Any, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False) -> Tensor:
    """Returns `sum(x ** norm_type) ** (1 / norm_type)` over each window. By default they lie side by side."""

class LpNorm(_Primitive):
    """Returns the p-norm over the axes, or `epsilon` if that is larger."""
    def __init__(self, axis: Any, p: int = 2, keep_dims: bool = False, epsilon: float = 1e-12) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class LRN(_Primitive):
    """Returns `x / (bias + alpha * s) ** beta`, where `s` sums the squares of the channels within `depth_radius`."""
    def __init__(self, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5, norm_region: str = "ACROSS_CHANNELS") -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def lrn(input: Any, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5, norm_region: str = "ACROSS_CHANNELS") -> Tensor:
    """Returns `x / (bias + alpha * s) ** beta`, where `s` sums the squares of the channels within `depth_radius`."""

class Lstsq(_Primitive):
    """Returns the shortest `x` that brings `input @ x` nearest to `A`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, A: Any) -> Tensor: ...

def lstsq(input: Any, A: Any) -> Tensor:
    """Returns the shortest `x` that brings `input @ x` nearest to `A`."""

def lt(input: Any, other: Any) -> Tensor:
    """Returns `input < other`."""

def lu_solve(b: Any, LU_data: Any, LU_pivots: Any) -> Tensor:
    """Returns the `x` of `a @ x == b`, from the factors of `a` and their pivots, which count from 1."""

def lu_unpack(LU_data: Any, LU_pivots: Any, unpack_data: bool = True, unpack_pivots: bool = True) -> tuple[Any, ...]:
    """Returns the P, L and U of `a == P @ L @ U`, from packed factors and pivots that count from 1."""

class LuSolve(_Primitive):
    """Returns the `x` of `a @ x == b`, from the factors of `a` and their pivots, which count from 1."""
    def __init__(self) -> None: ...
    def __call__(self, b: Any, LU_data: Any, LU_pivots: Any) -> Tensor: ...

class LuUnpack(_Primitive):
    """Returns the P, L and U of `a == P @ L @ U`, from packed factors and pivots that count from 1."""
    def __init__(self, unpack_data: bool = True, unpack_pivots: bool = True) -> None: ...
    def __call__(self, LU_data: Any, LU_pivots: Any) -> tuple[Any, ...]: ...

def make_range(*args: Any) -> Any:
    """Applies Python's `range`."""

def make_slice(*args: Any) -> Any:
    """Applies Python's `slice`."""

def make_tuple(*items: Any) -> tuple[Any, ...]:
    """Returns the arguments as a tuple."""

class MakeTuple(_Primitive):
    """Returns the arguments as a tuple."""
    def __init__(self) -> None: ...
    def __call__(self, *items: Any) -> tuple[Any, ...]: ...

Map = _Map

def margin_ranking_loss(input1: Any, input2: Any, target: Any, margin: float = 0.0, reduction: str = "mean") -> Tensor:
    """Computes how far the first input falls short of leading by `margin`, or for a target of -1 the second."""

def masked_fill(input: Any, mask: Any, value: Any) -> Tensor:
    """Returns `value` where the mask holds, and `input` elsewhere."""

def masked_scatter(input: Any, mask: Any, source: Any) -> Tensor:
    """Returns a copy in which the places where the mask holds take the first elements of `source`, in order."""

def masked_select(input: Any, mask: Any) -> Tensor:
    """Returns the elements where the mask holds, as a vector."""

class MaskedFill(_Primitive):
    """Returns `value` where the mask holds, and `input` elsewhere."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, mask: Any, value: Any) -> Tensor: ...

class MaskedScatter(_Primitive):
    """Returns a copy in which the places where the mask holds take the first elements of `source`, in order."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, mask: Any, source: Any) -> Tensor: ...

class MaskedSelect(_Primitive):
    """Returns the elements where the mask holds, as a vector."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, mask: Any) -> Tensor: ...

class MatMul(_Primitive):
    """Multiplies two matrices, either of which may be transposed first."""
    def __init__(self, transpose_a: bool = False, transpose_b: bool = False) -> None: ...
    def __call__(self, a: Any, b: Any) -> Tensor: ...

def matmul(input: Any, other: Any) -> Tensor:
    """Multiplies as NumPy's `@` does: a vector counts as one row or column, and the leading axes broadcast."""

def matrix_band_part(input: Any, lower: Any, upper: Any) -> Tensor:
    """Keeps so many diagonals below and above the main one. A negative number keeps them all."""

def matrix_determinant(input: Any) -> Tensor:
    """Returns the determinant of each matrix."""

def matrix_diag(input: Any, k: Any = 0, num_rows: Any = -1, num_cols: Any = -1, padding_value: Any = 0, align: str = "RIGHT_LEFT") -> Tensor:
    """Returns matrices with the given diagonals `k[0]` to `k[1]`.

    A size of -1 is the least that fits; two make a square."""

def matrix_diag_part(input: Any, k: Any = 0, padding_value: Any = 0, align: str = "RIGHT_LEFT") -> Tensor:
    """Returns the diagonals `k[0]` to `k[1]` of the matrices, the highest first.

    `align` says where shorter ones are padded."""

def matrix_exp(input: Any) -> Tensor:
    """Returns the exponential of each matrix: a series for a small enough fraction of it, squared again and again."""

def matrix_norm(input: Any, ord: Any = "fro", axis: Any = (-2, -1), keepdims: bool = False, *, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns the norm of the matrices in two axes. The orders 2, -2 and "nuc" come from the singular values."""

def matrix_power(input: Any, n: int) -> Tensor:
    """Returns each matrix to a whole power, by squaring. A negative one inverts it first."""

def matrix_set_diag(input: Any, diagonal: Any, k: Any = 0, align: str = "RIGHT_LEFT") -> Tensor:
    """Returns a copy of the matrices with other diagonals `k[0]` to `k[1]`.

    `align` says where the shorter ones are padded."""

def matrix_solve(matrix: Any, rhs: Any, adjoint: bool = False) -> Tensor:
    """Returns the `x` of `matrix @ x == rhs`, by elimination with partial pivoting.

    `adjoint` takes the matrix's conjugate transpose first."""

class MatrixBandPart(_Primitive):
    """Keeps so many diagonals below and above the main one. A negative number keeps them all."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, lower: Any, upper: Any) -> Tensor: ...

class MatrixDeterminant(_Primitive):
    """Returns the determinant of each matrix."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class MatrixDiagPartV3(_Primitive):
    """Returns the diagonals `k[0]` to `k[1]` of the matrices, the highest first.

    `align` says where shorter ones are padded."""
    def __init__(self, align: str = "RIGHT_LEFT") -> None: ...
    def __call__(self, input: Any, k: Any = 0, padding_value: Any = 0) -> Tensor: ...

class MatrixDiagV3(_Primitive):
    """Returns matrices with the given diagonals `k[0]` to `k[1]`.

    A size of -1 is the least that fits; two make a square."""
    def __init__(self, align: str = "RIGHT_LEFT") -> None: ...
    def __call__(self, input: Any, k: Any = 0, num_rows: Any = -1, num_cols: Any = -1, padding_value: Any = 0) -> Tensor: ...

class MatrixExp(_Primitive):
    """Returns the exponential of each matrix: a series for a small enough fraction of it, squared again and again."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class MatrixInverse(_Primitive):
    """Returns the inverse of each matrix, or of its conjugate transpose."""
    def __init__(self, adjoint: bool = False) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class MatrixPower(_Primitive):
    """Returns each matrix to a whole power, by squaring. A negative one inverts it first."""
    def __init__(self, n: int) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class MatrixSetDiagV3(_Primitive):
    """Returns a copy of the matrices with other diagonals `k[0]` to `k[1]`.

    `align` says where the shorter ones are padded."""
    def __init__(self, align: str = "RIGHT_LEFT") -> None: ...
    def __call__(self, input: Any, diagonal: Any, k: Any = 0) -> Tensor: ...

class MatrixSolve(_Primitive):
    """Returns the `x` of `matrix @ x == rhs`, by elimination with partial pivoting.

    `adjoint` takes the matrix's conjugate transpose first."""
    def __init__(self, adjoint: bool = False) -> None: ...
    def __call__(self, matrix: Any, rhs: Any) -> Tensor: ...

class MatrixTriangularSolve(_Primitive):
    """Returns the `x` of `matrix @ x == rhs`. Only one triangle of the matrix is read."""
    def __init__(self, lower: bool = True, adjoint: bool = False) -> None: ...
    def __call__(self, matrix: Any, rhs: Any) -> Tensor: ...

def max(input: Any, axis: Any = None, keepdims: bool = False, *, initial: Any = None, where: Any = None, **synonyms: Any) -> tuple[Tensor, Tensor]:
    """Returns the largest elements along `axis`, and their positions. Without an axis, the position is 0."""

def max_pool1d(input: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1, return_indices: bool = False, ceil_mode: bool = False) -> Any:
    """Returns the largest element of each window, and on request its position. By default they lie side by side."""

def max_pool2d(input: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1, return_indices: bool = False, ceil_mode: bool = False) -> Any:
    """Returns the largest element of each window, and on request its position. By default they lie side by side."""

def max_pool3d(input: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1, ceil_mode: bool = False, return_indices: bool = False) -> Any:
    """Works like `max_pool2d` over three axes, but with its last two arguments the other way round."""

def max_unpool1d(input: Any, indices: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, output_size: Any = None) -> Tensor:
    """Puts what max pooling found back in its place, among zeros."""

def max_unpool2d(input: Any, indices: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, output_size: Any = None) -> Tensor:
    """Puts what max pooling found back in its place, among zeros."""

def max_unpool3d(input: Any, indices: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, output_size: Any = None) -> Tensor:
    """Puts what max pooling found back in its place, among zeros."""

class Maximum(_Primitive):
    """Returns the larger of each pair, or NaN if either is."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

def maximum(input: Any, other: Any) -> Tensor:
    """Returns the larger of each pair, or NaN if either is."""

class MaxPool(_Primitive):
    """Returns the largest element of each window over two axes."""
    def __init__(self, kernel_size: Any = 1, strides: Any = 1, pad_mode: str = "valid", data_format: str = "NCHW") -> None: ...
    def __call__(self, input: Any) -> Any: ...

class MaxPool3D(_Primitive):
    """Returns the largest element of each window over three axes."""
    def __init__(self, kernel_size: Any = 1, strides: Any = 1, pad_mode: str = "valid", pad_list: Any = 0, ceil_mode: bool | None = None, data_format: str = "NCDHW") -> None: ...
    def __call__(self, input: Any) -> Any: ...

class MaxPool3DWithArgmax(_Primitive):
    """Returns the largest element of each window over three axes, and its position."""
    def __init__(self, ksize: Any, strides: Any, pads: Any, dilation: Any = 1, ceil_mode: bool = False, data_format: str = "NCDHW", argmax_type: Any = ...) -> None: ...
    def __call__(self, input: Any) -> tuple[Tensor, Tensor]: ...

class MaxPoolWithArgmax(_Primitive):
    """Returns the largest element of each window over two axes, and its int32 position in its example."""
    def __init__(self, kernel_size: Any = 1, strides: Any = 1, pad_mode: str = "valid", data_format: str = "NCHW") -> None: ...
    def __call__(self, input: Any) -> tuple[Tensor, Tensor]: ...

class MaxPoolWithArgmaxV2(_Primitive):
    """Returns the largest element of each window over two axes, and its position."""
    def __init__(self, kernel_size: Any, strides: Any = None, pads: Any = 0, dilation: Any = 1, ceil_mode: bool = False, argmax_type: Any = ...) -> None: ...
    def __call__(self, input: Any) -> tuple[Tensor, Tensor]: ...

class MaxUnpool2D(_Primitive):
    """Puts what max pooling found back in its place, among zeros."""
    def __init__(self, ksize: Any, strides: Any = 0, pads: Any = 0, output_shape: Any = (), data_format: str = "NCHW") -> None: ...
    def __call__(self, input: Any, argmax: Any) -> Tensor: ...

class MaxUnpool3D(_Primitive):
    """Puts what max pooling found back in its place, among zeros."""
    def __init__(self, ksize: Any, strides: Any = 0, pads: Any = 0, output_shape: Any = (), data_format: str = "NCDHW") -> None: ...
    def __call__(self, input: Any, argmax: Any) -> Tensor: ...

def mean(input: Any, axis: Any = None, keep_dims: bool = False, *, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns the mean over `axis`. That of integers drops its fraction."""

class Median(_Primitive):
    """Returns the middle element along `axis` and its position, or that of all elements and 0."""
    def __init__(self, global_median: bool = False, axis: int = 0, keep_dims: bool = False, ignore_nan: bool = False) -> None: ...
    def __call__(self, input: Any) -> tuple[Tensor, Tensor]: ...

def median(input: Any, axis: Any = -1, keepdims: bool = False, **synonyms: Any) -> tuple[Tensor, Tensor]:
    """Returns the middle element along `axis`, or the lower of two, and its position. Any NaN makes it NaN."""

class Meshgrid(_Primitive):
    """Returns `meshgrid` of a sequence of vectors."""
    def __init__(self, indexing: str = "xy") -> None: ...
    def __call__(self, inputs: Any) -> tuple[Tensor, ...]: ...

def meshgrid(*inputs: Any, indexing: str = "xy") -> tuple[Tensor, ...]:
    """Returns each vector, repeated over a grid with an axis for each. With "xy", the first two axes are swapped."""

def min(input: Any, axis: Any = None, keepdims: bool = False, *, initial: Any = None, where: Any = None, **synonyms: Any) -> tuple[Tensor, Tensor]:
    """Returns the smallest elements along `axis`, and their positions. Without an axis, the position is 0."""

class Minimum(_Primitive):
    """Returns the smaller of each pair, or NaN if either is."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

def minimum(input: Any, other: Any) -> Tensor:
    """Returns the smaller of each pair, or NaN if either is."""

def mirror_pad(input: Any, paddings: Any, mode: str = "REFLECT") -> Tensor:
    """Pads every axis with its mirror image, which includes the edge if the mode is "SYMMETRIC"."""

class MirrorPad(_Primitive):
    """Pads every axis with its mirror image, which includes the edge if the mode is "SYMMETRIC"."""
    def __init__(self, mode: str = "REFLECT") -> None: ...
    def __call__(self, input: Any, paddings: Any) -> Tensor: ...

class Mish(_Primitive):
    """Returns `x * tanh(softplus(x))`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def mish(input: Any) -> Tensor:
    """Returns `x * tanh(softplus(x))`."""

def mixed_precision_cast(dst_dtype: Any, input: Any) -> Any:
    """Returns the same structure, with its tensors of floats converted."""

def mm(input: Any, other: Any) -> Tensor:
    """Multiplies as NumPy's `@` does: a vector counts as one row or column, and the leading axes broadcast."""

class Mod(_Primitive):
    """Returns the remainder with the dividend's sign."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

def moveaxis(input: Any, source: Any, destination: Any) -> Tensor:
    """Moves axes to new places, and keeps the others in order."""

def movedim(input: Any, source: Any, destination: Any) -> Tensor:
    """Moves axes to new places, and keeps the others in order."""

def mse_loss(input: Any, target: Any, reduction: str = "mean") -> Tensor:
    """Computes the squared differences."""

def msort(input: Any) -> Tensor:
    """Returns the elements in order along the first axis."""

class Mul(_Primitive):
    """Returns `input * other`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

def mul(input: Any, other: Any) -> Tensor:
    """Returns `input * other`."""

def mul_no_nan(input: Any, other: Any) -> Tensor:
    """Returns the product, or 0 where `other` is 0."""

class MulNoNan(_Primitive):
    """Returns the product, or 0 where `other` is 0."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

def multi_margin_loss(input: Any, target: Any, p: int = 1, margin: float = 1, weight: Any = None, reduction: str = "mean") -> Tensor:
    """Computes how far each row's class falls short of leading each other class by `margin`, to the power `p`."""

def multilabel_margin_loss(input: Any, target: Any, reduction: str = "mean") -> Tensor:
    """Computes how far each of a row's classes falls short of leading each other class by 1.

    A negative target ends them."""

def multilabel_soft_margin_loss(input: Any, target: Any, weight: Any = None, reduction: str = "mean") -> Tensor:
    """Computes, for each row, the mean over its classes of `binary_cross_entropy_with_logits`."""

class MultiMarginLoss(_Primitive):
    """Returns `multi_margin_loss`."""
    def __init__(self, p: int = 1, margin: float = 1.0, reduction: str = "mean") -> None: ...
    def __call__(self, x: Any, target: Any, weight: Any = None) -> Tensor: ...

class Multinomial(_Primitive):
    """Draws `multinomial`, with replacement."""
    def __init__(self, seed: int = 0, seed2: int = 0, dtype: Any = ...) -> None: ...
    def __call__(self, input: Any, num_samples: Any) -> Tensor: ...

def multinomial(input: Any, num_samples: Any, replacement: bool = True, seed: Any = None) -> Tensor:
    """Draws int32 positions along the last axis, each with a probability in proportion to its weight."""

def multiply(input: Any, other: Any) -> Tensor:
    """Returns `input * other`."""

MultitypeFuncGraph = _MultitypeFuncGraph

def mv(mat: Any, vec: Any) -> Tensor:
    """Multiplies a matrix by a vector."""

class Mvlgamma(_Primitive):
    """Returns the logarithm of the multivariate gamma function of dimension `p`."""
    def __init__(self, p: int) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def mvlgamma(input: Any, p: int) -> Tensor:
    """Returns the logarithm of the multivariate gamma function of dimension `p`."""

def nan_to_num(input: Any, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Tensor:
    """Replaces NaN and the infinities: by default with zero, and the largest numbers of the dtype."""

def nanmean(input: Any, axis: Any = None, keepdims: bool = False, *, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns the mean of the elements that are not NaN."""

def nanmedian(input: Any, axis: Any = -1, keepdims: bool = False, **synonyms: Any) -> tuple[Tensor, Tensor]:
    """Returns `median` of the elements that are not NaN."""

def nanquantile(input: Any, q: Any, axis: Any = None, keepdims: bool = False, **synonyms: Any) -> Tensor:
    """Returns `quantile` of the elements that are not NaN."""

def nansum(input: Any, axis: Any = None, keepdims: bool = False, *, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns the sum, with NaN counted as zero."""

class NanToNum(_Primitive):
    """Replaces NaN and the infinities: by default with zero, and the largest numbers of the dtype."""
    def __init__(self, nan: Any = None, posinf: Any = None, neginf: Any = None) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def narrow(input: Any, axis: int, start: Any, length: Any) -> Tensor:
    """Returns `length` elements along `axis` from `start`, which must all be there."""

def ne(input: Any, other: Any) -> Tensor:
    """Returns `input != other`."""

class Neg(_Primitive):
    """Returns `-x`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def neg(input: Any) -> Tensor:
    """Returns `-x`."""

def negative(input: Any) -> Tensor:
    """Returns `-x`."""

def nll_loss(inputs: Any, target: Any, weight: Any = None, ignore_index: int | None = -100, reduction: str = "mean", label_smoothing: float = 0.0) -> Tensor:
    """Computes minus the log-probability of each row's class. Classes lie along axis 1."""

class NLLLoss(_Primitive):
    """Returns `nll_loss`, and the sum of the weights of the rows that count."""
    def __init__(self, reduction: str = "mean", ignore_index: int = -100) -> None: ...
    def __call__(self, logits: Any, labels: Any, weight: Any) -> tuple[Tensor, Tensor]: ...

class NMSWithMask(_Primitive):
    """Sorts rows of (x0, y0, x1, y1, score), the best first. Gives those, their numbers, and which ones survive."""
    def __init__(self, iou_threshold: float = 0.5) -> None: ...
    def __call__(self, bboxes: Any) -> tuple[Tensor, Tensor, Tensor]: ...

class NonMaxSuppressionV3(_Primitive):
    """Returns the int32 positions of the boxes that survive, the best first. Any two opposite corners give a box."""
    def __init__(self) -> None: ...
    def __call__(self, boxes: Any, scores: Any, max_output_size: Any, iou_threshold: Any, score_threshold: Any) -> Tensor: ...

class NonMaxSuppressionWithOverlaps(_Primitive):
    """Like `NonMaxSuppressionV3`, from a matrix of overlaps. One that equals the threshold suppresses too."""
    def __init__(self) -> None: ...
    def __call__(self, overlaps: Any, scores: Any, max_output_size: Any, overlap_threshold: Any, score_threshold: Any) -> Tensor: ...

class NonZero(_Primitive):
    """Returns the positions of the nonzero elements: a row for each, or with `as_tuple` a vector for each axis."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, *, as_tuple: bool = False) -> Any: ...

def nonzero(input: Any, *, as_tuple: bool = False) -> Any:
    """Returns the positions of the nonzero elements: a row for each, or with `as_tuple` a vector for each axis."""

def norm(input: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, *, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns a vector's norm along one axis, or a matrix's over two; by default the root of the sum of squares."""

def normal(shape: Any, mean: Any, stddev: Any, seed: Any = None) -> Tensor:
    """Draws normal numbers of this mean and standard deviation."""

def not_equal(input: Any, other: Any) -> Tensor:
    """Returns `input != other`."""

class NotEqual(_Primitive):
    """Returns `input != other`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

def numel(input: Any) -> Any:
    """Returns the number of elements."""

def one_hot(indices: Any, depth: Any, on_value: Any = 1, off_value: Any = 0, axis: int = -1, **synonyms: Any) -> Tensor:
    """Returns a new axis of size `depth`, which is on at each index. An index outside it turns nothing on."""

class OneHot(_Primitive):
    """Returns a new axis of size `depth`, which is on at each index. An index outside it turns nothing on."""
    def __init__(self, axis: int = -1) -> None: ...
    def __call__(self, indices: Any, depth: Any, on_value: Any = 1, off_value: Any = 0) -> Tensor: ...

class Ones(_Primitive):
    """Returns a tensor of ones, float32 by default."""
    def __init__(self) -> None: ...
    def __call__(self, shape: Any, dtype: Any = None) -> Tensor: ...

def ones(shape: Any, dtype: Any = None) -> Tensor:
    """Returns a tensor of ones, float32 by default."""

def ones_like(input: Any, *, dtype: Any = None) -> Tensor:
    """Returns ones, in the shape and by default the dtype of `input`."""

class OnesLike(_Primitive):
    """Returns ones, in the shape and by default the dtype of `input`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, *, dtype: Any = None) -> Tensor: ...

class Orgqr(_Primitive):
    """Returns the Q of what `geqrf` gave."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, input2: Any) -> Tensor: ...

def orgqr(input: Any, input2: Any) -> Tensor:
    """Returns the Q of what `geqrf` gave."""

def outer(input: Any, vec2: Any) -> Tensor:
    """Returns the product of every element of one vector with every element of another."""

class Pack(_Primitive):
    """Joins tensors of one shape along a new axis."""
    def __init__(self, axis: int = 0) -> None: ...
    def __call__(self, tensors: Any) -> Tensor: ...

class Pad(_Primitive):
    """Pads with zeros, with widths (before, after) for every axis in order."""
    def __init__(self, paddings: Any) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def pad(input: Any, padding: Any, mode: str = "constant", value: Any = None) -> Tensor:
    """Pads with widths (before, after) for the last axis, then for the one before it, and so on."""

class Padding(_Primitive):
    """Extends a last axis of size 1 to `pad_dim_size` with zeros."""
    def __init__(self, pad_dim_size: int = 8) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def padding(input: Any, pad_dim_size: int = 8) -> Tensor:
    """Extends a last axis of size 1 to `pad_dim_size` with zeros."""

class PadV3(_Primitive):
    """Works like `pad`. Unless the widths are contiguous, all those before come first, and then all those after."""
    def __init__(self, mode: str = "constant", paddings_contiguous: bool = True) -> None: ...
    def __call__(self, input: Any, paddings: Any, constant_value: Any = None) -> Tensor: ...

Partial = _Partial

def partial(func: Callable[..., Any], *args: Any, **kwargs: Any) -> Callable[..., Any]:
    """`func` with its first arguments given."""

class Pdist(_Primitive):
    """Returns the p-norm distance between each two rows, in the order of the upper triangle of `cdist`."""
    def __init__(self, p: float = 2.0) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def pdist(input: Any, p: float = 2.0) -> Tensor:
    """Returns the p-norm distance between each two rows, in the order of the upper triangle of `cdist`."""

def permute(input: Any, axes: Any = None, **synonyms: Any) -> Tensor:
    """Puts the axes in the given order, or in reverse."""

def pinv(input: Any, *, atol: Any = None, rtol: Any = None, hermitian: bool = False) -> Tensor:
    """Returns the pseudo-inverse. Singular values up to `max(atol, rtol * largest)` count as zero."""

def pixel_shuffle(input: Any, upscale_factor: int) -> Tensor:
    """Makes a square of pixels of each run of `upscale_factor ** 2` channels."""

def pixel_unshuffle(input: Any, downscale_factor: int) -> Tensor:
    """Returns the inverse of `pixel_shuffle`."""

class Poisson(_Primitive):
    """Draws Poisson numbers of this mean, as int32."""
    def __init__(self, seed: int = 0, seed2: int = 0) -> None: ...
    def __call__(self, shape: Any, mean: Any) -> Tensor: ...

def poisson(shape: Any, mean: Any, seed: Any = None) -> Tensor:
    """Draws Poisson numbers of this mean, as float32."""

class Polar(_Primitive):
    """Returns the complex numbers with these sizes and angles."""
    def __init__(self) -> None: ...
    def __call__(self, abs: Any, angle: Any) -> Tensor: ...

def polar(abs: Any, angle: Any) -> Tensor:
    """Returns the complex numbers with these sizes and angles."""

class Polygamma(_Primitive):
    """Returns the `n`-th derivative of `digamma`."""
    def __init__(self) -> None: ...
    def __call__(self, n: Any, input: Any) -> Tensor: ...

def polygamma(n: Any, input: Any) -> Tensor:
    """Returns the `n`-th derivative of `digamma`."""

def population_count(input: Any) -> Tensor:
    """Returns the number of set bits in each integer, as uint8."""

class PopulationCount(_Primitive):
    """Returns the number of set bits in each integer, as uint8."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def positive(input: Any) -> Tensor:
    """Returns `+x`."""

class Pow(_Primitive):
    """Returns `input ** exponent`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, exponent: Any) -> Tensor: ...

def pow(input: Any, exponent: Any) -> Tensor:
    """Returns `input ** exponent`."""

class PReLU(_Primitive):
    """Returns `leaky_relu` with a slope for each channel, along axis 1, or one for all."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, weight: Any) -> Tensor: ...

def prelu(input: Any, weight: Any) -> Tensor:
    """Returns `leaky_relu` with a slope for each channel, along axis 1, or one for all."""

def prim_attr_register(init: Callable[..., None]) -> Callable[..., None]:
    """Decorates a Primitive's `__init__`, so that each of its arguments becomes an attribute."""

Primitive = _Primitive

PrimitiveWithCheck = _PrimitiveWithCheck

PrimitiveWithInfer = _PrimitiveWithInfer

Print = _Print

def print_(*inputs: Any) -> None:
    """Prints each input on a line of its own, in program order."""

def prod(input: Any, axis: Any = None, keep_dims: bool = False, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns the product over `axis`. Integers and bools give int64."""

class Qr(_Primitive):
    """Returns `qr`, complete on request."""
    def __init__(self, full_matrices: bool = False) -> None: ...
    def __call__(self, input: Any) -> tuple[Tensor, Tensor]: ...

def qr(input: Any, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    """Returns an orthogonal Q and an upper triangular R with `Q @ R == input`. The mode "complete" makes Q square."""

def quantile(input: Any, q: Any, axis: Any = None, keepdims: bool = False, **synonyms: Any) -> Tensor:
    """Returns the quantiles `q`, interpolated linearly. A vector of them gives a leading axis."""

def rad2deg(input: Any) -> Tensor:
    """Converts radians to degrees."""

def rand(*size: Any, dtype: Any = None, seed: Any = None) -> Tensor:
    """Draws uniform numbers in [0, 1)."""

def rand_like(input: Any, seed: Any = None, *, dtype: Any = None) -> Tensor:
    """Draws uniform numbers in [0, 1), in the shape and by default the dtype of `input`."""

def randint(low: Any, high: Any, size: Any, seed: Any = None, *, dtype: Any = None) -> Tensor:
    """Draws uniform integers in [low, high)."""

def randint_like(input: Any, low: Any, high: Any, seed: Any = None, *, dtype: Any = None) -> Tensor:
    """Draws uniform integers in [low, high), in the shape and by default the dtype of `input`."""

def randn(*size: Any, dtype: Any = None, seed: Any = None) -> Tensor:
    """Draws normal numbers of mean 0 and variance 1."""

def randn_like(input: Any, seed: Any = None, *, dtype: Any = None) -> Tensor:
    """Draws normal numbers, in the shape of `input`."""

def random_categorical(logits: Any, num_sample: Any, seed: int = 0, dtype: Any = ...) -> Tensor:
    """Draws classes for each row of logits, with the probabilities that their softmax gives."""

def random_gamma(shape: Any, alpha: Any, seed: Any = None) -> Tensor:
    """Draws gamma numbers of scale 1: a tensor like `alpha` for each place in `shape`."""

def random_poisson(shape: Any, rate: Any, seed: Any = None, dtype: Any = ...) -> Tensor:
    """Draws Poisson numbers: a tensor like `rate` for each place in `shape`."""

class RandomCategorical(_Primitive):
    """Draws classes for each row of logits, with the probabilities that their softmax gives."""
    def __init__(self, dtype: Any = ...) -> None: ...
    def __call__(self, logits: Any, num_sample: Any, seed: int = 0) -> Tensor: ...

class RandomChoiceWithMask(_Primitive):
    """Draws `choice_with_mask`."""
    def __init__(self, count: int = 256, seed: int = 0, seed2: int = 0) -> None: ...
    def __call__(self, input_x: Any) -> tuple[Tensor, Tensor]: ...

class RandomGamma(_Primitive):
    """Draws gamma numbers of scale 1: a tensor like `alpha` for each place in `shape`."""
    def __init__(self, seed: int = 0, seed2: int = 0) -> None: ...
    def __call__(self, shape: Any, alpha: Any) -> Tensor: ...

class RandomPoisson(_Primitive):
    """Draws Poisson numbers: a tensor like `rate` for each place in `shape`."""
    def __init__(self, seed: int = 0, seed2: int = 0, dtype: Any = ...) -> None: ...
    def __call__(self, shape: Any, rate: Any) -> Tensor: ...

class RandomShuffle(_Primitive):
    """Returns the rows in a random order."""
    def __init__(self, seed: int = 0, seed2: int = 0) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class Randperm(_Primitive):
    """Returns the numbers below `n` in a random order, and then `pad` up to `max_length`."""
    def __init__(self, max_length: int = 1, pad: int = -1, dtype: Any = ...) -> None: ...
    def __call__(self, n: Any) -> Tensor: ...

def randperm(n: Any, seed: Any = 0, offset: int = 0, dtype: Any = ...) -> Tensor:
    """Returns the numbers below `n` in a random order. With a seed other than 0 or -1, it is the same at every call."""

class RandpermV2(_Primitive):
    """Returns the numbers below `n` in a random order. With a seed other than 0 or -1, it is the same at every call."""
    def __init__(self, seed: Any = 0, offset: int = 0, dtype: Any = ...) -> None: ...
    def __call__(self, n: Any) -> Tensor: ...

class Range(_Primitive):
    """Returns `arange`, which may give at most `maxlen` numbers."""
    def __init__(self, maxlen: int = 1000000) -> None: ...
    def __call__(self, start: Any, end: Any, step: Any) -> Tensor: ...

def range(start: Any, end: Any, step: Any, maxlen: int = 1000000) -> Tensor:
    """Returns `arange`, which may give at most `maxlen` numbers."""

class Rank(_Primitive):
    """Returns the number of axes."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> int: ...

def rank(input: Any) -> int:
    """Returns the number of axes."""

def ravel(input: Any) -> Tensor:
    """Returns all the elements along one axis."""

class Real(_Primitive):
    """Returns the real part."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def real(input: Any) -> Tensor:
    """Returns the real part."""

class RealDiv(_Primitive):
    """Returns the quotient in the operands' dtype: that of integers is rounded toward zero."""
    def __init__(self) -> None: ...
    def __call__(self, x: Any, y: Any) -> Tensor: ...

class Reciprocal(_Primitive):
    """Returns `1 / x`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def reciprocal(input: Any) -> Tensor:
    """Returns `1 / x`."""

def reduce_max(input: Any, axis: Any = None, keep_dims: bool = False, *, initial: Any = None, where: Any = None, **synonyms: Any) -> Tensor:
    """Returns the largest of `initial` and the elements over `axis` that `where` chooses. Ties share the gradient."""

def reduce_mean(input: Any, axis: Any = None, keep_dims: bool = False, *, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns the mean over `axis`. That of integers drops its fraction."""

def reduce_min(input: Any, axis: Any = None, keep_dims: bool = False, *, initial: Any = None, where: Any = None, **synonyms: Any) -> Tensor:
    """Returns the smallest of `initial` and the elements over `axis` that `where` chooses. Ties share the gradient."""

def reduce_prod(input: Any, axis: Any = (), keep_dims: bool = False, **synonyms: Any) -> Tensor:
    """Returns the product in the input's own dtype."""

def reduce_sum(input: Any, axis: Any = (), keep_dims: bool = False, skip_mode: bool = False, **synonyms: Any) -> Tensor:
    """Returns the sum in the input's own dtype. With `skip_mode`, an empty tuple of axes reduces none."""

class ReduceAll(_Primitive):
    """Returns whether every element is nonzero."""
    def __init__(self, keep_dims: bool = False) -> None: ...
    def __call__(self, input: Any, axis: Any = None) -> Tensor: ...

class ReduceAny(_Primitive):
    """Returns whether some element is nonzero."""
    def __init__(self, keep_dims: bool = False) -> None: ...
    def __call__(self, input: Any, axis: Any = None) -> Tensor: ...

class ReduceMax(_Primitive):
    """Returns the largest of `initial` and the elements over `axis` that `where` chooses. Ties share the gradient."""
    def __init__(self, keep_dims: bool = False) -> None: ...
    def __call__(self, input: Any, axis: Any = None, *, initial: Any = None, where: Any = None) -> Tensor: ...

class ReduceMean(_Primitive):
    """Returns the mean over `axis`. That of integers drops its fraction."""
    def __init__(self, keep_dims: bool = False) -> None: ...
    def __call__(self, input: Any, axis: Any = None, *, dtype: Any = None) -> Tensor: ...

class ReduceMin(_Primitive):
    """Returns the smallest of `initial` and the elements over `axis` that `where` chooses. Ties share the gradient."""
    def __init__(self, keep_dims: bool = False) -> None: ...
    def __call__(self, input: Any, axis: Any = None, *, initial: Any = None, where: Any = None) -> Tensor: ...

class ReduceOp(_object):
    """Says how `AllReduce` and `ReduceScatter` combine the ranks' tensors."""
    def __init__(self) -> None: ...

class ReduceProd(_Primitive):
    """Returns the product in the input's own dtype."""
    def __init__(self, keep_dims: bool = False) -> None: ...
    def __call__(self, input: Any, axis: Any = ()) -> Tensor: ...

class ReduceScatter(_Primitive):
    """Combines the ranks' tensors, cuts the first axis into equal parts, and gives part `i` to rank `i`."""
    def __init__(self, op: str = "sum", group: str = "mccl_world_group") -> None: ...
    def __call__(self, input: Tensor) -> Tensor: ...

class ReduceStd(_Primitive):
    """Returns the standard deviation and the mean."""
    def __init__(self, axis: Any = (), unbiased: bool = True, keep_dims: bool = False) -> None: ...
    def __call__(self, input: Any) -> tuple[Tensor, Tensor]: ...

class ReduceSum(_Primitive):
    """Returns the sum in the input's own dtype. With `skip_mode`, an empty tuple of axes reduces none."""
    def __init__(self, keep_dims: bool = False, skip_mode: bool = False) -> None: ...
    def __call__(self, input: Any, axis: Any = ()) -> Tensor: ...

class ReLU(_Primitive):
    """Returns `max(x, 0)`, whose slope at 0 is 0."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, inplace: bool = False) -> Tensor: ...

def relu(input: Any, inplace: bool = False) -> Tensor:
    """Returns `max(x, 0)`, whose slope at 0 is 0."""

class ReLU6(_Primitive):
    """Returns `min(max(x, 0), 6)`, whose slope is 0 at 0 and 1 at 6."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def relu6(input: Any) -> Tensor:
    """Returns `min(max(x, 0), 6)`, whose slope is 0 at 0 and 1 at 6."""

def remainder(input: Any, other: Any) -> Tensor:
    """Returns `input % other`, with the divisor's sign."""

class Renorm(_Primitive):
    """Scales down each slice along `dim` whose p-norm is above `maxnorm`."""
    def __init__(self, p: float, dim: int, maxnorm: float) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def renorm(input: Any, p: float, dim: int, maxnorm: float) -> Tensor:
    """Scales down each slice along `dim` whose p-norm is above `maxnorm`."""

def repeat_elements(input: Any, rep: Any, axis: int = 0, **synonyms: Any) -> Tensor:
    """Repeats each slice along `axis`."""

def repeat_interleave(input: Any, repeats: Any, axis: int | None = None, *, output_size: Any = None, **synonyms: Any) -> Tensor:
    """Repeats each slice along `axis`, or each element of the flattened tensor: all alike, or each by its own count."""

class Reshape(_Primitive):
    """Returns the same elements in another shape, of which one size may be -1."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, shape: Any) -> Tensor: ...

def reshape(input: Any, shape: Any) -> Tensor:
    """Returns the same elements in another shape, of which one size may be -1."""

def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    """Returns the same elements in the shape of `other`."""

class ResizeBicubic(_Primitive):
    """Resizes images of shape (batch, channels, height, width) with a cubic kernel."""
    def __init__(self, align_corners: bool = False, half_pixel_centers: bool = False) -> None: ...
    def __call__(self, input: Any, size: Any) -> Tensor: ...

class ResizeBilinearV2(_Primitive):
    """Resizes images of shape (batch, channels, height, width) with a linear kernel."""
    def __init__(self, align_corners: bool = False, half_pixel_centers: bool = False) -> None: ...
    def __call__(self, input: Any, size: Any) -> Tensor: ...

class ResizeLinear1D(_Primitive):
    """Resizes the last of three axes with a linear kernel."""
    def __init__(self, coordinate_transformation_mode: str = "align_corners") -> None: ...
    def __call__(self, input: Any, size: Any) -> Tensor: ...

class ResizeNearestNeighbor(_Primitive):
    """Resizes images of shape (batch, channels, height, width) with a nearest kernel."""
    def __init__(self, size: Any, align_corners: bool = False, half_pixel_centers: bool = False) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class ResizeNearestNeighborV2(_Primitive):
    """Resizes images of shape (batch, channels, height, width) with a nearest kernel."""
    def __init__(self, align_corners: bool = False, half_pixel_centers: bool = False) -> None: ...
    def __call__(self, input: Any, size: Any) -> Tensor: ...

def reverse(input: Any, axis: Any) -> Tensor:
    """Reverses the order of elements along the axes."""

def reverse_sequence(input: Any, seq_lengths: Any, seq_dim: int = 0, batch_dim: int = 0) -> Tensor:
    """For each example along `batch_dim`, reverses as many leading elements along `seq_dim` as its length says."""

class ReverseSequence(_Primitive):
    """For each example along `batch_dim`, reverses as many leading elements along `seq_dim` as its length says."""
    def __init__(self, seq_dim: int = 0, batch_dim: int = 0) -> None: ...
    def __call__(self, input: Any, seq_lengths: Any) -> Tensor: ...

class ReverseV2(_Primitive):
    """Reverses the order of elements along the axes."""
    def __init__(self, axis: Any) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def rfft(input: Any, n: Any = None, dim: int = -1, norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the first half of the spectrum of a real signal, along one axis."""

def rfft2(input: Any, s: Any = None, dim: Any = (-2, -1), norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the first half of the spectrum of a real signal, along two axes."""

def rfftfreq(n: Any, d: Any = 1.0, dtype: Any = None) -> Tensor:
    """Returns the frequency of each bin of `rfft`, for `n` samples that are `d` apart."""

def rfftn(input: Any, s: Any = None, dim: Any = None, norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the first half of the spectrum of a real signal, along any axes."""

class RightShift(_Primitive):
    """Returns `input >> other`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

class Rint(_Primitive):
    """Rounds to the nearest integer, with halves to even."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def rint(input: Any) -> Tensor:
    """Rounds to the nearest integer, with halves to even."""

def rms_norm(x: Any, gamma: Any, epsilon: float = 1e-06) -> tuple[Tensor, Tensor]:
    """Divides by the root mean square of the last axes, those of `gamma`, and scales. Also gives 1 / that root."""

class RmsNorm(_Primitive):
    """Divides by the root mean square of the last axes, those of `gamma`, and scales. Also gives 1 / that root."""
    def __init__(self, epsilon: float = 1e-06) -> None: ...
    def __call__(self, x: Any, gamma: Any) -> tuple[Tensor, Tensor]: ...

class ROIAlign(_Primitive):
    """Averages bilinear samples in each bin of the regions (image, x0, y0, x1, y1), which get no gradient.

    With a `sample_num` of 0, a bin has a sample for each whole pixel. `roi_end_mode` 1 counts the far corner as a
    pixel, and 0 widens a region to at least one."""
    def __init__(self, pooled_height: int, pooled_width: int, spatial_scale: float, sample_num: int = 2, roi_end_mode: int = 1) -> None: ...
    def __call__(self, features: Any, rois: Any) -> Tensor: ...

class Roll(_Primitive):
    """Shifts elements along the axes, or along the flattened tensor; those that fall off come back in front."""
    def __init__(self, shifts: Any, dims: Any = None) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def roll(input: Any, shifts: Any, dims: Any = None, **synonyms: Any) -> Tensor:
    """Shifts elements along the axes, or along the flattened tensor; those that fall off come back in front."""

def rot90(input: Any, k: int = 1, dims: Any = (0, 1), **synonyms: Any) -> Tensor:
    """Turns the plane of two axes by `k` quarter turns, from the first axis toward the second."""

class Round(_Primitive):
    """Rounds to so many decimals, with halves to even."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, decimals: int = 0) -> Tensor: ...

def round(input: Any, decimals: int = 0) -> Tensor:
    """Rounds to so many decimals, with halves to even."""

def row_stack(inputs: Any) -> Tensor:
    """Joins tensors along their first axis, with vectors as rows."""

def rrelu(input: Any, lower: float = 0.125, upper: float = 0.3333333333333333) -> Tensor:
    """Returns `leaky_relu` with a slope that is drawn for each element between `lower` and `upper`."""

class Rsqrt(_Primitive):
    """Returns `1 / sqrt(x)`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def rsqrt(input: Any) -> Tensor:
    """Returns `1 / sqrt(x)`."""

def scalar_add(*args: Any) -> Any:
    """Applies Python's `add`."""

def scalar_cast(input_x: Any, input_y: Any) -> Any:
    """Returns a number, or a tensor's one element, as the Python type that goes with the dtype `input_y`."""

def scalar_div(*args: Any) -> Any:
    """Applies Python's `truediv`."""

def scalar_eq(*args: Any) -> Any:
    """Applies Python's `eq`."""

def scalar_floordiv(*args: Any) -> Any:
    """Applies Python's `floordiv`."""

def scalar_ge(*args: Any) -> Any:
    """Applies Python's `ge`."""

def scalar_gt(*args: Any) -> Any:
    """Applies Python's `gt`."""

def scalar_le(*args: Any) -> Any:
    """Applies Python's `le`."""

def scalar_log(*args: Any) -> Any:
    """Applies Python's `log`."""

def scalar_lt(*args: Any) -> Any:
    """Applies Python's `lt`."""

def scalar_max(*args: Any) -> Any:
    """Applies Python's `max`."""

def scalar_min(*args: Any) -> Any:
    """Applies Python's `min`."""

def scalar_mod(*args: Any) -> Any:
    """Applies Python's `mod`."""

def scalar_mul(*args: Any) -> Any:
    """Applies Python's `mul`."""

def scalar_ne(*args: Any) -> Any:
    """Applies Python's `ne`."""

def scalar_pow(*args: Any) -> Any:
    """Applies Python's `pow`."""

def scalar_sub(*args: Any) -> Any:
    """Applies Python's `sub`."""

def scalar_to_tensor(input: Any, dtype: Any = ...) -> Tensor:
    """Returns a number as a tensor of rank 0."""

def scalar_uadd(*args: Any) -> Any:
    """Applies Python's `pos`."""

def scalar_usub(*args: Any) -> Any:
    """Applies Python's `neg`."""

class ScalarSummary(_Primitive):
    """Hands one number to the next `SummaryRecord.record`."""
    def __init__(self) -> None: ...
    def __call__(self, name: str, value: Any) -> None: ...

class ScalarToTensor(_Primitive):
    """Returns a number as a tensor of rank 0."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, dtype: Any = ...) -> Tensor: ...

Scan = _Scan

def scatter(input: Any, axis: int, index: Any, src: Any = None, *, value: Any = None, reduce: str = "none") -> Tensor:
    """Returns a copy with `src`, or the number `value`, stored at the places that `gather_elements` would read."""

def scatter_add(input: Any, indices: Any, updates: Any, use_locking: bool = False) -> Tensor:
    """Applies updates in place, at indices into the first axis."""

def scatter_div(input: Any, indices: Any, updates: Any, use_locking: bool = False) -> Tensor:
    """Applies updates in place, at indices into the first axis."""

def scatter_max(input: Any, indices: Any, updates: Any, use_locking: bool = False) -> Tensor:
    """Applies updates in place, at indices into the first axis."""

def scatter_min(input: Any, indices: Any, updates: Any, use_locking: bool = False) -> Tensor:
    """Applies updates in place, at indices into the first axis."""

def scatter_mul(input: Any, indices: Any, updates: Any, use_locking: bool = False) -> Tensor:
    """Applies updates in place, at indices into the first axis."""

def scatter_nd(indices: Any, updates: Any, shape: Any) -> Tensor:
    """Returns zeros, with updates added at the tuples that lie along the last axis of `indices`."""

def scatter_nd_add(input: Any, indices: Any, updates: Any, use_locking: bool = False) -> Tensor:
    """Applies updates in place, at the tuples that lie along the last axis of `indices`."""

def scatter_nd_div(input: Any, indices: Any, updates: Any, use_locking: bool = False) -> Tensor:
    """Applies updates in place, at the tuples that lie along the last axis of `indices`."""

def scatter_nd_max(input: Any, indices: Any, updates: Any, use_locking: bool = False) -> Tensor:
    """Applies updates in place, at the tuples that lie along the last axis of `indices`."""

def scatter_nd_min(input: Any, indices: Any, updates: Any, use_locking: bool = False) -> Tensor:
    """Applies updates in place, at the tuples that lie along the last axis of `indices`."""

def scatter_nd_mul(input: Any, indices: Any, updates: Any, use_locking: bool = False) -> Tensor:
    """Applies updates in place, at the tuples that lie along the last axis of `indices`."""

def scatter_nd_sub(input: Any, indices: Any, updates: Any, use_locking: bool = False) -> Tensor:
    """Applies updates in place, at the tuples that lie along the last axis of `indices`."""

def scatter_nd_update(input: Any, indices: Any, updates: Any, use_locking: bool = False) -> Tensor:
    """Applies updates in place, at the tuples that lie along the last axis of `indices`."""

def scatter_sub(input: Any, indices: Any, updates: Any, use_locking: bool = False) -> Tensor:
    """Applies updates in place, at indices into the first axis."""

def scatter_update(input: Any, indices: Any, updates: Any, use_locking: bool = False) -> Tensor:
    """Applies updates in place, at indices into the first axis."""

class ScatterAdd(_Primitive):
    """Applies updates in place, at indices into the first axis."""
    def __init__(self, use_locking: bool = False) -> None: ...
    def __call__(self, input: Any, indices: Any, updates: Any) -> Tensor: ...

class ScatterDiv(_Primitive):
    """Applies updates in place, at indices into the first axis."""
    def __init__(self, use_locking: bool = False) -> None: ...
    def __call__(self, input: Any, indices: Any, updates: Any) -> Tensor: ...

class ScatterMax(_Primitive):
    """Applies updates in place, at indices into the first axis."""
    def __init__(self, use_locking: bool = False) -> None: ...
    def __call__(self, input: Any, indices: Any, updates: Any) -> Tensor: ...

class ScatterMin(_Primitive):
    """Applies updates in place, at indices into the first axis."""
    def __init__(self, use_locking: bool = False) -> None: ...
    def __call__(self, input: Any, indices: Any, updates: Any) -> Tensor: ...

class ScatterMul(_Primitive):
    """Applies updates in place, at indices into the first axis."""
    def __init__(self, use_locking: bool = False) -> None: ...
    def __call__(self, input: Any, indices: Any, updates: Any) -> Tensor: ...

class ScatterNd(_Primitive):
    """Returns zeros, with updates added at the tuples that lie along the last axis of `indices`."""
    def __init__(self) -> None: ...
    def __call__(self, indices: Any, updates: Any, shape: Any) -> Tensor: ...

class ScatterNdAdd(_Primitive):
    """Applies updates in place, at the tuples that lie along the last axis of `indices`."""
    def __init__(self, use_locking: bool = False) -> None: ...
    def __call__(self, input: Any, indices: Any, updates: Any) -> Tensor: ...

class ScatterNdDiv(_Primitive):
    """Applies updates in place, at the tuples that lie along the last axis of `indices`."""
    def __init__(self, use_locking: bool = False) -> None: ...
    def __call__(self, input: Any, indices: Any, updates: Any) -> Tensor: ...

class ScatterNdMax(_Primitive):
    """Applies updates in place, at the tuples that lie along the last axis of `indices`."""
    def __init__(self, use_locking: bool = False) -> None: ...
    def __call__(self, input: Any, indices: Any, updates: Any) -> Tensor: ...

class ScatterNdMin(_Primitive):
    """Applies updates in place, at the tuples that lie along the last axis of `indices`."""
    def __init__(self, use_locking: bool = False) -> None: ...
    def __call__(self, input: Any, indices: Any, updates: Any) -> Tensor: ...

class ScatterNdMul(_Primitive):
    """Applies updates in place, at the tuples that lie along the last axis of `indices`."""
    def __init__(self, use_locking: bool = False) -> None: ...
    def __call__(self, input: Any, indices: Any, updates: Any) -> Tensor: ...

class ScatterNdSub(_Primitive):
    """Applies updates in place, at the tuples that lie along the last axis of `indices`."""
    def __init__(self, use_locking: bool = False) -> None: ...
    def __call__(self, input: Any, indices: Any, updates: Any) -> Tensor: ...

class ScatterNdUpdate(_Primitive):
    """Applies updates in place, at the tuples that lie along the last axis of `indices`."""
    def __init__(self, use_locking: bool = False) -> None: ...
    def __call__(self, input: Any, indices: Any, updates: Any) -> Tensor: ...

class ScatterSub(_Primitive):
    """Applies updates in place, at indices into the first axis."""
    def __init__(self, use_locking: bool = False) -> None: ...
    def __call__(self, input: Any, indices: Any, updates: Any) -> Tensor: ...

class ScatterUpdate(_Primitive):
    """Applies updates in place, at indices into the first axis."""
    def __init__(self, use_locking: bool = False) -> None: ...
    def __call__(self, input: Any, indices: Any, updates: Any) -> Tensor: ...

class SearchSorted(_Primitive):
    """Returns where each value would go in a sorted vector, or in its own row."""
    def __init__(self, dtype: Any = ..., right: bool = False) -> None: ...
    def __call__(self, sorted_sequence: Any, values: Any, sorter: Any = None) -> Tensor: ...

def searchsorted(sorted_sequence: Any, values: Any, *, out_int32: bool = False, right: bool = False, side: str | None = None, sorter: Any = None) -> Tensor:
    """Returns where each value would go in a sorted vector, or in its own row: left of its equals, or `right`."""

class SegmentMax(_Primitive):
    """Reduces the slices in each segment up to the largest id. An empty segment has the extreme 0."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, segment_ids: Any) -> Tensor: ...

class SegmentMean(_Primitive):
    """Returns the mean of the slices in each segment up to the largest id, or 0 for an empty one."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, segment_ids: Any) -> Tensor: ...

class SegmentMin(_Primitive):
    """Reduces the slices in each segment up to the largest id. An empty segment has the extreme 0."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, segment_ids: Any) -> Tensor: ...

class SegmentProd(_Primitive):
    """Reduces the slices in each segment up to the largest id. An empty segment has the extreme 0."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, segment_ids: Any) -> Tensor: ...

class SegmentSum(_Primitive):
    """Reduces the slices in each segment up to the largest id. An empty segment has the extreme 0."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, segment_ids: Any) -> Tensor: ...

class Select(_Primitive):
    """Returns `input` where the condition holds, and `other` elsewhere."""
    def __init__(self) -> None: ...
    def __call__(self, condition: Any, input: Any, other: Any) -> Tensor: ...

def select(condition: Any, input: Any, other: Any) -> Tensor:
    """Returns `input` where the condition holds, and `other` elsewhere."""

def select_scatter(input: Any, src: Any, axis: int, index: Any) -> Tensor:
    """Returns a copy whose slice at `index` along `axis` is `src`."""

class SeLU(_Primitive):
    """Returns `elu` with the constants that keep mean and variance."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def selu(input: Any) -> Tensor:
    """Returns `elu` with the constants that keep mean and variance."""

def sequence_mask(lengths: Any, maxlen: Any = None) -> Tensor:
    """Returns a new last axis of size `maxlen`, or of the largest length, whose first elements are true."""

class SequenceAddN(_Primitive):
    """Returns the sum of tensors of one shape."""
    def __init__(self) -> None: ...
    def __call__(self, tensors: Any) -> Tensor: ...

class SGD(_Primitive):
    """Takes one step of descent with damped momentum. `stat` is positive until an element has taken its first step."""
    def __init__(self, dampening: float = 0.0, weight_decay: float = 0.0, nesterov: bool = False) -> None: ...
    def __call__(self, parameters: Tensor, gradient: Tensor, learning_rate: Any, accum: Tensor, momentum: Any, stat: Tensor) -> Tensor: ...

def sgn(input: Any) -> Tensor:
    """Returns -1, 0 or 1, or the direction of a complex number."""

class Shape(_Primitive):
    """Returns the tensor's sizes."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> tuple[Any, ...]: ...

def shape(input: Any) -> tuple[Any, ...]:
    """Returns the tensor's sizes."""

def shape_mul(*args: Any) -> Any:
    """Applies Python's `prod`."""

def shuffle(input: Any, seed: Any = None) -> Tensor:
    """Returns the rows in a random order."""

class Sigmoid(_Primitive):
    """Returns `1 / (1 + exp(-x))`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def sigmoid(input: Any) -> Tensor:
    """Returns `1 / (1 + exp(-x))`."""

class SigmoidCrossEntropyWithLogits(_Primitive):
    """Returns `binary_cross_entropy_with_logits` for each element."""
    def __init__(self) -> None: ...
    def __call__(self, logits: Any, label: Any) -> Tensor: ...

class Sign(_Primitive):
    """Returns -1, 0 or 1, or the direction of a complex number."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def sign(input: Any) -> Tensor:
    """Returns -1, 0 or 1, or the direction of a complex number."""

def signbit(input: Any) -> Tensor:
    """Returns whether each element is negative, or -0."""

class SiLU(_Primitive):
    """Returns `x * sigmoid(x)`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def silu(input: Any) -> Tensor:
    """Returns `x * sigmoid(x)`."""

class Sin(_Primitive):
    """Returns the sine."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def sin(input: Any) -> Tensor:
    """Returns the sine."""

class Sinc(_Primitive):
    """Returns `sin(pi * x) / (pi * x)`, and 1 at zero."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def sinc(input: Any) -> Tensor:
    """Returns `sin(pi * x) / (pi * x)`, and 1 at zero."""

class Sinh(_Primitive):
    """Returns the hyperbolic sine."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def sinh(input: Any) -> Tensor:
    """Returns the hyperbolic sine."""

class Size(_Primitive):
    """Returns the number of elements."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Any: ...

def size(input: Any) -> Any:
    """Returns the number of elements."""

class Slice(_Primitive):
    """Returns the block of this size that starts at `begin`. A size of -1 reaches the end of its axis."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, begin: Any, size: Any) -> Tensor: ...

def slice(input: Any, begin: Any, size: Any) -> Tensor:
    """Returns the block of this size that starts at `begin`. A size of -1 reaches the end of its axis."""

def slice_scatter(input: Any, src: Any, axis: int = 0, start: Any = None, end: Any = None, step: int = 1, **synonyms: Any) -> Tensor:
    """Returns a copy whose part `start:end:step` along `axis` is `src`."""

def slogdet(input: Any) -> tuple[Tensor, Tensor]:
    """Returns the sign of each determinant, and the logarithm of its size."""

def smooth_l1_loss(input: Any, target: Any, beta: float = 1.0, reduction: str = "none") -> Tensor:
    """Computes a loss that is quadratic for differences below `beta`, and linear beyond."""

class SmoothL1Loss(_Primitive):
    """Computes a loss that is quadratic for differences below `beta`, and linear beyond."""
    def __init__(self, beta: float = 1.0, reduction: str = "none") -> None: ...
    def __call__(self, input: Any, target: Any) -> Tensor: ...

def soft_margin_loss(input: Any, target: Any, reduction: str = "mean") -> Tensor:
    """Computes `log(1 + exp(-target * input))`, for targets of 1 and -1."""

def soft_shrink(input: Any, lambd: float = 0.5) -> Tensor:
    """Returns `x`, moved toward zero by at most `lambd`."""

class SoftMarginLoss(_Primitive):
    """Computes `log(1 + exp(-target * input))`, for targets of 1 and -1."""
    def __init__(self, reduction: str = "mean") -> None: ...
    def __call__(self, input: Any, target: Any) -> Tensor: ...

class Softmax(_Primitive):
    """Returns `exp(x)`, scaled to sum to one along `axis`."""
    def __init__(self, axis: Any = -1) -> None: ...
    def __call__(self, input: Any, *, dtype: Any = None) -> Tensor: ...

def softmax(input: Any, axis: Any = -1, *, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns `exp(x)`, scaled to sum to one along `axis`."""

class SoftmaxCrossEntropyWithLogits(_Primitive):
    """Returns each row's cross entropy against probabilities, and its gradient by the logits."""
    def __init__(self) -> None: ...
    def __call__(self, logits: Any, labels: Any) -> tuple[Tensor, Tensor]: ...

def softmin(input: Any, axis: Any = -1, *, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns `softmax(-x)`."""

class Softplus(_Primitive):
    """Returns `log(1 + exp(beta * x)) / beta`, which is taken as `x` once `beta * x` passes the threshold."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, beta: float = 1, threshold: float = 20) -> Tensor: ...

def softplus(input: Any, beta: float = 1, threshold: float = 20) -> Tensor:
    """Returns `log(1 + exp(beta * x)) / beta`, which is taken as `x` once `beta * x` passes the threshold."""

class SoftShrink(_Primitive):
    """Returns `x`, moved toward zero by at most `lambd`."""
    def __init__(self, lambd: float = 0.5) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def softshrink(input: Any, lambd: float = 0.5) -> Tensor:
    """Returns `x`, moved toward zero by at most `lambd`."""

class Softsign(_Primitive):
    """Returns `x / (1 + |x|)`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def softsign(input: Any) -> Tensor:
    """Returns `x / (1 + |x|)`."""

def solve_triangular(a: Any, b: Any, trans: Any = 0, lower: bool = False, unit_diagonal: bool = False) -> Tensor:
    """Returns the `x` of `a @ x == b`, or of `a.T @ x == b` for `trans` "T". Only one triangle of `a` is read."""

class Sort(_Primitive):
    """Returns the elements in order along `axis`, and the int32 positions that they came from. It is always stable."""
    def __init__(self, axis: int = -1, descending: bool = False) -> None: ...
    def __call__(self, input: Any, stable: bool = False) -> tuple[Tensor, Tensor]: ...

def sort(input: Any, axis: int = -1, descending: bool = False, stable: bool = False, **synonyms: Any) -> tuple[Tensor, Tensor]:
    """Returns the elements in order along `axis`, and the int32 positions that they came from. It is always stable."""

def space_to_batch_nd(input: Any, block_shape: Any, paddings: Any) -> Tensor:
    """Pads the last axes and cuts them into blocks. Each place in a block makes one more batch."""

class SpaceToBatch(_Primitive):
    """Returns `space_to_batch_nd` with square blocks."""
    def __init__(self, block_size: int, paddings: Any) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class SpaceToBatchND(_Primitive):
    """Pads the last axes and cuts them into blocks. Each place in a block makes one more batch."""
    def __init__(self, block_shape: Any, paddings: Any) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class SpaceToDepth(_Primitive):
    """Returns the inverse of `DepthToSpace`."""
    def __init__(self, block_size: int) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class SparseApplyAdagrad(_Primitive):
    """Performs `ApplyAdagrad` for a gradient that is given as the rows at `indices`."""
    def __init__(self, lr: float, update_slots: bool = True, use_locking: bool = False) -> None: ...
    def __call__(self, var: Tensor, accum: Tensor, grad: Tensor, indices: Tensor) -> Any: ...

class SparseApplyAdagradV2(_Primitive):
    """Performs `ApplyAdagradV2` for a gradient that is given as the rows at `indices`."""
    def __init__(self, lr: float, epsilon: float, use_locking: bool = False, update_slots: bool = True) -> None: ...
    def __call__(self, var: Tensor, accum: Tensor, grad: Tensor, indices: Tensor) -> Any: ...

class SparseGatherV2(_Primitive):
    """Returns the slices along `axis` at the indices. The first `batch_dims` axes of both tensors go together."""
    def __init__(self, batch_dims: int = 0) -> None: ...
    def __call__(self, input_params: Any, input_indices: Any, axis: Any) -> Tensor: ...

class SparseSlice(_Primitive):
    """Returns the indices, values and shape of a window of a sparse tensor. The window ends where the tensor does."""
    def __init__(self) -> None: ...
    def __call__(self, indices: Any, values: Any, shape: Any, start: Any, size: Any) -> tuple[Tensor, Tensor, Tensor]: ...

class SparseSoftmaxCrossEntropyWithLogits(_Primitive):
    """Returns the mean cross entropy against classes, or with `is_grad` its gradient by the logits."""
    def __init__(self, is_grad: bool = False) -> None: ...
    def __call__(self, logits: Any, labels: Any) -> Tensor: ...

class SparseTensorDenseAdd(_Primitive):
    """Returns the dense `x2` with the values added at the rows of `x1_indices`."""
    def __init__(self) -> None: ...
    def __call__(self, x1_indices: Any, x1_values: Any, x1_shape: Any, x2: Any) -> Tensor: ...

class SparseTensorDenseMatmul(_Primitive):
    """Multiplies a matrix in coordinate form by a dense one. Either may be replaced by its adjoint first."""
    def __init__(self, adjoint_st: bool = False, adjoint_dt: bool = False) -> None: ...
    def __call__(self, indices: Any, values: Any, sparse_shape: Any, dense: Any) -> Tensor: ...

class SparseToDense(_Primitive):
    """Returns zeros with the values stored at the rows of `indices`. Of two at one place, the last wins."""
    def __init__(self) -> None: ...
    def __call__(self, indices: Any, values: Any, sparse_shape: Any) -> Tensor: ...

class Split(_Primitive):
    """Cuts an axis into `output_num` equal parts."""
    def __init__(self, axis: int = 0, output_num: int = 1) -> None: ...
    def __call__(self, input: Any) -> tuple[Tensor, ...]: ...

def split(tensor: Any, split_size_or_sections: Any, axis: int = 0, **synonyms: Any) -> tuple[Tensor, ...]:
    """Cuts an axis into parts of one size, of which the last may be smaller, or of the listed sizes."""

def split_ext(tensor: Any, split_size_or_sections: Any, axis: int = 0, **synonyms: Any) -> tuple[Tensor, ...]:
    """Cuts an axis into parts of one size, of which the last may be smaller, or of the listed sizes."""

class SplitV(_Primitive):
    """Cuts an axis into parts of the listed sizes, of which one may be -1 for the rest."""
    def __init__(self, size_splits: Any, split_dim: int, num_split: int) -> None: ...
    def __call__(self, input: Any) -> tuple[Tensor, ...]: ...

class Sqrt(_Primitive):
    """Returns the square root."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def sqrt(input: Any) -> Tensor:
    """Returns the square root."""

class Square(_Primitive):
    """Returns `x * x`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def square(input: Any) -> Tensor:
    """Returns `x * x`."""

def squared_difference(input: Any, other: Any) -> Tensor:
    """Returns `(input - other) ** 2`."""

class SquaredDifference(_Primitive):
    """Returns `(input - other) ** 2`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

class SquareSumAll(_Primitive):
    """Returns the sum of squares of each tensor."""
    def __init__(self) -> None: ...
    def __call__(self, x: Any, y: Any) -> tuple[Tensor, Tensor]: ...

class Squeeze(_Primitive):
    """Drops those of the named axes, or of all, that have size 1.

    Compiled code fixes the rank: a size that is known only at run time must be 1 if its axis is named, and else not."""
    def __init__(self, axis: Any = None) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def squeeze(input: Any, axis: Any = None, **synonyms: Any) -> Tensor:
    """Drops those of the named axes, or of all, that have size 1.

    Compiled code fixes the rank: a size that is known only at run time must be 1 if its axis is named, and else not."""

class Stack(_Primitive):
    """Joins tensors of one shape along a new axis."""
    def __init__(self, axis: int = 0) -> None: ...
    def __call__(self, tensors: Any) -> Tensor: ...

def stack(tensors: Any, axis: int = 0, **synonyms: Any) -> Tensor:
    """Joins tensors of one shape along a new axis."""

def standard_laplace(shape: Any, seed: Any = None) -> Tensor:
    """Draws numbers of density `exp(-abs(x)) / 2`."""

def standard_normal(shape: Any, seed: Any = None) -> Tensor:
    """Draws normal numbers of mean 0 and variance 1."""

class StandardLaplace(_Primitive):
    """Draws numbers of density `exp(-abs(x)) / 2`."""
    def __init__(self, seed: int = 0, seed2: int = 0) -> None: ...
    def __call__(self, shape: Any) -> Tensor: ...

class StandardNormal(_Primitive):
    """Draws normal numbers of mean 0 and variance 1."""
    def __init__(self, seed: int = 0, seed2: int = 0) -> None: ...
    def __call__(self, shape: Any) -> Tensor: ...

def std(input: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False, **synonyms: Any) -> Tensor:
    """Returns the square root of `var`."""

def std_mean(input: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False, **synonyms: Any) -> tuple[Tensor, Tensor]:
    """Returns the standard deviation and the mean."""

class STFT(_Primitive):
    """Works like `stft` without `center`."""
    def __init__(self, n_fft: int, hop_length: int, win_length: int, normalized: bool, onesided: bool, return_complex: bool) -> None: ...
    def __call__(self, x: Any, window: Any) -> Tensor: ...

def stft(x: Any, n_fft: Any, hop_length: Any = None, win_length: Any = None, window: Any = None, center: bool = True, pad_mode: str = "REFLECT", normalized: bool = False, onesided: bool | None = None, return_complex: bool | None = None) -> Tensor:
    """Returns the spectra of windowed frames of the last axis, as (..., bins, frames).

    Unless the signal or the window is complex, it gives the first half of the bins, with their parts on a last axis."""

def stop_gradient(value: Any) -> Any:
    """Returns a copy of a tensor, or of a structure of tensors, that is a constant for differentiation."""

class StopGradient(_Primitive):
    """Returns a copy of a tensor, or of a structure of tensors, that is a constant for differentiation."""
    def __init__(self) -> None: ...
    def __call__(self, value: Any) -> Any: ...

def strided_slice(input: Any, begin: Any, end: Any, strides: Any, begin_mask: int = 0, end_mask: int = 0, ellipsis_mask: int = 0, new_axis_mask: int = 0, shrink_axis_mask: int = 0) -> Tensor:
    """Returns `input[begin[0]:end[0]:strides[0], ...]`. Bit `i` of a mask changes item `i` of that index."""

class StridedSlice(_Primitive):
    """Returns `input[begin[0]:end[0]:strides[0], ...]`. Bit `i` of a mask changes item `i` of that index."""
    def __init__(self, begin_mask: int = 0, end_mask: int = 0, ellipsis_mask: int = 0, new_axis_mask: int = 0, shrink_axis_mask: int = 0) -> None: ...
    def __call__(self, input: Any, begin: Any, end: Any, strides: Any) -> Tensor: ...

class Sub(_Primitive):
    """Returns `input - alpha * other`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any, *, alpha: Any = None) -> Tensor: ...

def sub(input: Any, other: Any, *, alpha: Any = None) -> Tensor:
    """Returns `input - alpha * other`."""

def subtract(input: Any, other: Any, *, alpha: Any = None) -> Tensor:
    """Returns `input - alpha * other`."""

def sum(input: Any, axis: Any = None, keepdims: bool = False, *, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns the sum over `axis`, or over everything. Integers and bools give int64."""

class Svd(_Primitive):
    """Returns `svd`, which always gives three results: one zero stands for each factor that is not computed."""
    def __init__(self, full_matrices: bool = False, compute_uv: bool = True) -> None: ...
    def __call__(self, input: Any) -> Any: ...

def svd(input: Any, full_matrices: bool = False, compute_uv: bool = True) -> Any:
    """Returns the `s`, `u` and `v` of `u @ diag(s) @ v.mH == input`, with `s` in descending order; or only `s`."""

def swapaxes(input: Any, axis0: int, axis1: int) -> Tensor:
    """Exchanges two axes."""

def swapdims(input: Any, axis0: int, axis1: int) -> Tensor:
    """Exchanges two axes."""

def swiglu(input: Any, dim: int = -1, **synonyms: Any) -> Tensor:
    """Returns `silu` of the first half along `dim`, times the second."""

def switch(condition: Any, if_true: Any, if_false: Any) -> Any:
    """Returns `if_true if condition else if_false`, for any objects."""

def switch_layer(index: Any, layers: Any) -> Any:
    """Returns `layers[index]`."""

def t(input: Any) -> Tensor:
    """Returns the transpose of a matrix."""

def take(input: Any, indices: Any = None, axis: int | None = None, mode: str = "clip", *, index: Any = None, **synonyms: Any) -> Tensor:
    """Returns the slices along `axis` at the indices, or those elements of the flattened tensor.

    A negative index counts from the end. `mode` says what becomes of one that is out of range."""

class Tan(_Primitive):
    """Returns the tangent."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def tan(input: Any) -> Tensor:
    """Returns the tangent."""

class Tanh(_Primitive):
    """Returns the hyperbolic tangent."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def tanh(input: Any) -> Tensor:
    """Returns the hyperbolic tangent."""

def tanhshrink(input: Any) -> Tensor:
    """Returns `x - tanh(x)`."""

def tensor_dot(x1: Any, x2: Any, axes: Any = 2, **synonyms: Any) -> Tensor:
    """Sums products over pairs of axes: two lists of them, or the last `axes` of one and the first of the other."""

def tensor_scatter_add(input: Any, indices: Any, updates: Any) -> Tensor:
    """Returns a copy with updates applied at the tuples that lie along the last axis of `indices`."""

def tensor_scatter_div(input: Any, indices: Any, updates: Any) -> Tensor:
    """Returns a copy with updates applied at the tuples that lie along the last axis of `indices`."""

def tensor_scatter_elements(input: Any, indices: Any, updates: Any, axis: int = 0, reduction: str = "none", **synonyms: Any) -> Tensor:
    """Returns a copy with updates stored at the places that `gather_elements` would read, or applied by "add" or
    "multiply"."""

def tensor_scatter_max(input: Any, indices: Any, updates: Any) -> Tensor:
    """Returns a copy with updates applied at the tuples that lie along the last axis of `indices`."""

def tensor_scatter_min(input: Any, indices: Any, updates: Any) -> Tensor:
    """Returns a copy with updates applied at the tuples that lie along the last axis of `indices`."""

def tensor_scatter_mul(input: Any, indices: Any, updates: Any) -> Tensor:
    """Returns a copy with updates applied at the tuples that lie along the last axis of `indices`."""

def tensor_scatter_sub(input: Any, indices: Any, updates: Any) -> Tensor:
    """Returns a copy with updates applied at the tuples that lie along the last axis of `indices`."""

def tensor_scatter_update(input: Any, indices: Any, updates: Any) -> Tensor:
    """Returns a copy with updates applied at the tuples that lie along the last axis of `indices`."""

def tensor_slice(input: Any, begin: Any, size: Any) -> Tensor:
    """Returns the block of this size that starts at `begin`. A size of -1 reaches the end of its axis."""

def tensor_split(input: Any, indices_or_sections: Any, axis: int = 0, **synonyms: Any) -> tuple[Tensor, ...]:
    """Cuts an axis at the listed indices, or into so many parts, of which the first may be one larger."""

class TensorAdd(_Primitive):
    """Returns `input + alpha * other`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any, *, alpha: Any = None) -> Tensor: ...

def tensordot(x1: Any, x2: Any, axes: Any = 2, **synonyms: Any) -> Tensor:
    """Sums products over pairs of axes: two lists of them, or the last `axes` of one and the first of the other."""

class TensorScatterAdd(_Primitive):
    """Returns a copy with updates applied at the tuples that lie along the last axis of `indices`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, indices: Any, updates: Any) -> Tensor: ...

class TensorScatterDiv(_Primitive):
    """Returns a copy with updates applied at the tuples that lie along the last axis of `indices`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, indices: Any, updates: Any) -> Tensor: ...

class TensorScatterElements(_Primitive):
    """Returns a copy with updates stored at the places that `gather_elements` would read, or applied by "add" or
    "multiply"."""
    def __init__(self, axis: int = 0, reduction: str = "none") -> None: ...
    def __call__(self, input: Any, indices: Any, updates: Any) -> Tensor: ...

class TensorScatterMax(_Primitive):
    """Returns a copy with updates applied at the tuples that lie along the last axis of `indices`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, indices: Any, updates: Any) -> Tensor: ...

class TensorScatterMin(_Primitive):
    """Returns a copy with updates applied at the tuples that lie along the last axis of `indices`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, indices: Any, updates: Any) -> Tensor: ...

class TensorScatterMul(_Primitive):
    """Returns a copy with updates applied at the tuples that lie along the last axis of `indices`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, indices: Any, updates: Any) -> Tensor: ...

class TensorScatterSub(_Primitive):
    """Returns a copy with updates applied at the tuples that lie along the last axis of `indices`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, indices: Any, updates: Any) -> Tensor: ...

class TensorScatterUpdate(_Primitive):
    """Returns a copy with updates applied at the tuples that lie along the last axis of `indices`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, indices: Any, updates: Any) -> Tensor: ...

class TensorShape(_Primitive):
    """Returns the tensor's sizes, as an int64 vector."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

class TensorSummary(_Primitive):
    """Hands a tensor to the next `SummaryRecord.record`."""
    def __init__(self) -> None: ...
    def __call__(self, name: str, value: Any) -> None: ...

def threshold(input: Any, thr: float, value: float) -> Tensor:
    """Returns `x` where it exceeds `thr`, and `value` elsewhere."""

class Tile(_Primitive):
    """Repeats the whole tensor so many times along each axis."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, dims: Any) -> Tensor: ...

def tile(input: Any, dims: Any) -> Tensor:
    """Repeats the whole tensor so many times along each axis."""

def top_k(input: Any, k: Any, sorted: bool = True) -> tuple[Tensor, Tensor]:
    """Returns the `k` largest elements along the last axis, and their int32 positions."""

class TopK(_Primitive):
    """Returns the `k` largest elements along the last axis, and their int32 positions."""
    def __init__(self, sorted: bool = True) -> None: ...
    def __call__(self, input: Any, k: Any) -> tuple[Tensor, Tensor]: ...

def topk(input: Any, k: Any, dim: int | None = None, largest: bool = True, sorted: bool = True, **synonyms: Any) -> tuple[Tensor, Tensor]:
    """Returns the `k` largest or smallest elements along `dim`, and their int32 positions.

    The most extreme comes first. Without `sorted`, they keep the order that they had."""

class Trace(_Primitive):
    """Returns the sum of a matrix's main diagonal, in its own dtype."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def trace(input: Any) -> Tensor:
    """Returns the sum of a matrix's main diagonal, in its own dtype."""

class Transpose(_Primitive):
    """Puts the axes in the given order, or in reverse."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, axes: Any = None) -> Tensor: ...

def transpose(input: Any, axes: Any = None, **synonyms: Any) -> Tensor:
    """Puts the axes in the given order, or in reverse."""

def trapz(y: Any, x: Any = None, *, dx: Any = 1.0, axis: int = -1, **synonyms: Any) -> Tensor:
    """Returns the integral along `axis` by the trapezoid rule, over the points `x` or at the spacing `dx`."""

class Tril(_Primitive):
    """Zeroes what lies above a diagonal."""
    def __init__(self, diagonal: Any = 0) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def tril(input: Any, diagonal: Any = 0) -> Tensor:
    """Zeroes what lies above a diagonal."""

def tril_indices(row: int, col: int, offset: int = 0, *, dtype: Any = ...) -> Tensor:
    """Returns the rows, and the columns, of the elements that `tril` keeps."""

def triplet_margin_loss(anchor: Any, positive: Any, negative: Any, margin: Any = 1.0, p: float = 2, eps: float = 1e-06, swap: bool = False, reduction: str = "mean") -> Tensor:
    """Computes how far the anchor falls short of being nearer to `positive` than to `negative` by `margin`."""

class TripletMarginLoss(_Primitive):
    """Computes how far the anchor falls short of being nearer to `positive` than to `negative` by `margin`."""
    def __init__(self, p: float = 2, swap: bool = False, eps: float = 1e-06, reduction: str = "mean") -> None: ...
    def __call__(self, anchor: Any, positive: Any, negative: Any, margin: Any = 1.0) -> Tensor: ...

class Triu(_Primitive):
    """Zeroes what lies below a diagonal."""
    def __init__(self, diagonal: Any = 0) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def triu(input: Any, diagonal: Any = 0) -> Tensor:
    """Zeroes what lies below a diagonal."""

def triu_indices(row: int, col: int, offset: int = 0, *, dtype: Any = ...) -> Tensor:
    """Returns the rows, and the columns, of the elements that `triu` keeps."""

def true_divide(input: Any, other: Any) -> Tensor:
    """Returns `input / other`, always as floats."""

class Trunc(_Primitive):
    """Rounds toward zero."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def trunc(input: Any) -> Tensor:
    """Rounds toward zero."""

def truncate_div(input: Any, other: Any) -> Tensor:
    """Returns the quotient, rounded toward zero."""

def truncate_mod(input: Any, other: Any) -> Tensor:
    """Returns the remainder with the dividend's sign."""

class TruncateDiv(_Primitive):
    """Returns the quotient, rounded toward zero."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

class TruncatedNormal(_Primitive):
    """Draws normal numbers of mean 0 and variance 1, but only those within 2 of the mean."""
    def __init__(self, dtype: Any = ..., seed: int = 0, seed2: int = 0) -> None: ...
    def __call__(self, shape: Any) -> Tensor: ...

class TruncateMod(_Primitive):
    """Returns the remainder with the dividend's sign."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

def tuple_getitem(items: Any, position: Any) -> Any:
    """Returns `items[position]`."""

def tuple_len(*args: Any) -> Any:
    """Applies Python's `len`."""

def tuple_to_array(input: Any) -> Tensor:
    """Returns a tuple of numbers as an int32 or a float32 vector."""

class TupleGetItem(_Primitive):
    """Returns `items[position]`."""
    def __init__(self) -> None: ...
    def __call__(self, items: Any, position: Any) -> Any: ...

class TupleToArray(_Primitive):
    """Returns a tuple of numbers as an int32 or a float32 vector."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> Tensor: ...

def type_as(input: Tensor, other: Tensor) -> Tensor:
    """Converts to the dtype of `other`."""

def unbind(input: Any, axis: int = 0, num: int | None = None, **synonyms: Any) -> tuple[Tensor, ...]:
    """Returns the tensor's slices along an axis, without that axis.

    `num` says how many, for a size that is not fixed."""

def unfold(input: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> Tensor:
    """Returns the patches of an image as columns, in the shape (batch, channels * taps, stops)."""

def uniform(shape: Any, minval: Any, maxval: Any, seed: Any = None, dtype: Any = ...) -> Tensor:
    """Draws uniform numbers in [minval, maxval)."""

class UniformInt(_Primitive):
    """Draws uniform integers in [minval, maxval), as int32."""
    def __init__(self, seed: int = 0, seed2: int = 0) -> None: ...
    def __call__(self, shape: Any, minval: Any, maxval: Any) -> Tensor: ...

class UniformReal(_Primitive):
    """Draws uniform numbers in [0, 1)."""
    def __init__(self, seed: int = 0, seed2: int = 0) -> None: ...
    def __call__(self, shape: Any) -> Tensor: ...

class Unique(_Primitive):
    """Returns the distinct elements in order of appearance, and where among them each element is."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any) -> tuple[Tensor, Tensor]: ...

def unique(input: Any) -> tuple[Tensor, Tensor]:
    """Returns the distinct elements in order of appearance, and where among them each element is."""

def unique_consecutive(input: Any, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None, **synonyms: Any) -> Any:
    """Returns one of each run of equal elements, or of slices along `dim`; if asked, each one's run, and the runs'
    lengths."""

def unique_with_pad(input: Any, pad_num: Any) -> tuple[Tensor, Tensor]:
    """Returns `unique` of a vector, with `pad_num` after the distinct elements to keep its length."""

class UniqueConsecutive(_Primitive):
    """Returns `unique_consecutive`, with a zero in place of each result that was not asked for."""
    def __init__(self, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None) -> None: ...
    def __call__(self, input: Any) -> tuple[Tensor, Tensor, Tensor]: ...

class UniqueWithPad(_Primitive):
    """Returns `unique` of a vector, with `pad_num` after the distinct elements to keep its length."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, pad_num: Any) -> tuple[Tensor, Tensor]: ...

class Unpack(_Primitive):
    """Returns the tensor's slices along an axis, without that axis.

    `num` says how many, for a size that is not fixed."""
    def __init__(self, axis: int = 0, num: int | None = None) -> None: ...
    def __call__(self, input: Any) -> tuple[Tensor, ...]: ...

def unsorted_segment_max(input: Any, segment_ids: Any, num_segments: Any) -> Tensor:
    """Reduces the slices in each of `num_segments` segments. A slice with a negative id is left out."""

def unsorted_segment_min(input: Any, segment_ids: Any, num_segments: Any) -> Tensor:
    """Reduces the slices in each of `num_segments` segments. A slice with a negative id is left out."""

def unsorted_segment_prod(input: Any, segment_ids: Any, num_segments: Any) -> Tensor:
    """Reduces the slices in each of `num_segments` segments. A slice with a negative id is left out."""

def unsorted_segment_sum(input: Any, segment_ids: Any, num_segments: Any) -> Tensor:
    """Reduces the slices in each of `num_segments` segments. A slice with a negative id is left out."""

class UnsortedSegmentMax(_Primitive):
    """Reduces the slices in each of `num_segments` segments. A slice with a negative id is left out."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, segment_ids: Any, num_segments: Any) -> Tensor: ...

class UnsortedSegmentMin(_Primitive):
    """Reduces the slices in each of `num_segments` segments. A slice with a negative id is left out."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, segment_ids: Any, num_segments: Any) -> Tensor: ...

class UnsortedSegmentProd(_Primitive):
    """Reduces the slices in each of `num_segments` segments. A slice with a negative id is left out."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, segment_ids: Any, num_segments: Any) -> Tensor: ...

class UnsortedSegmentSum(_Primitive):
    """Reduces the slices in each of `num_segments` segments. A slice with a negative id is left out."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, segment_ids: Any, num_segments: Any) -> Tensor: ...

def unsqueeze(input: Any, axis: Any) -> Tensor:
    """Adds an axis of size 1."""

class Unstack(_Primitive):
    """Returns the tensor's slices along an axis, without that axis.

    `num` says how many, for a size that is not fixed."""
    def __init__(self, axis: int = 0, num: int | None = None) -> None: ...
    def __call__(self, input: Any) -> tuple[Tensor, ...]: ...

def unstack(input: Any, axis: int = 0, num: int | None = None, **synonyms: Any) -> tuple[Tensor, ...]:
    """Returns the tensor's slices along an axis, without that axis.

    `num` says how many, for a size that is not fixed."""

def upsample(input: Any, size: Any = None, scale_factor: Any = None, mode: str = "nearest", align_corners: bool | None = None, recompute_scale_factor: bool | None = None, **synonyms: Any) -> Tensor:
    """Resizes the axes after (batch, channels) to `size`, or by `scale_factor`."""

class UpsampleNearest3D(_Primitive):
    """Resizes a volume to `output_size` or by `scales`, taking the nearest voxel."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, output_size: Any = None, scales: Any = None) -> Tensor: ...

class UpsampleTrilinear3D(_Primitive):
    """Resizes a volume to `output_size` or by `scales`, with a linear kernel."""
    def __init__(self, align_corners: bool = False) -> None: ...
    def __call__(self, input: Any, output_size: Any = None, scales: Any = None) -> Tensor: ...

def value_and_grad(fn: Any, grad_position: Any = 0, weights: Any = None, has_aux: bool = False, return_ids: bool = False, sens_param: bool = False) -> Any:
    """A function that returns `fn`'s result and its gradients, by the arguments at `grad_position` and by `weights`.

    Every output counts with weight one, unless `has_aux`: then only the first does. With `sens_param`, one more
    argument gives the outputs' weights. With `return_ids`, each gradient comes as `(position or name, gradient)`."""

def vander(input: Any, N: Any = None, increasing: bool = False) -> Tensor:
    """Returns a column for each of a vector's first `N` powers, the highest first. Integers give int64."""

def var(input: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False, **synonyms: Any) -> Tensor:
    """Returns the variance, which divides by the number of elements less `ddof`."""

def var_mean(input: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False, **synonyms: Any) -> tuple[Tensor, Tensor]:
    """Returns the variance and the mean."""

def vdot(input: Any, other: Any) -> Tensor:
    """Returns the dot product of two flattened tensors, with `input` conjugated."""

def vecdot(x: Any, y: Any, *, axis: int = -1, **synonyms: Any) -> Tensor:
    """Returns the dot products of the vectors along an axis, with `x` conjugated."""

def vector_norm(input: Any, ord: float = 2, axis: Any = None, keepdims: bool = False, *, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns the `ord`-norm over the axes. At a vector of zeros, its gradient is zero."""

def view_as(input: Tensor, other: Tensor) -> Tensor:
    """Returns the same elements in the shape of `other`."""

def view_as_complex(input: Any) -> Tensor:
    """Undoes `view_as_real`."""

def view_as_real(input: Any) -> Tensor:
    """Returns a real tensor with one more axis, for the two parts. It shares no memory with the input."""

def vjp(fn: Any, *inputs: Any, weights: Any = None, has_aux: bool = False) -> tuple[Any, ...]:
    """`(result, pullback)`, and with `has_aux` then the other outputs.

    `pullback(*cotangents)` gives a tuple with the gradient of each input; with `weights`, that and their gradients."""

def vmap(fn: Any, in_axes: Any = 0, out_axes: Any = 0) -> Any:
    """A function that gives what calling `fn` on each example, and stacking the results, would give.

    `in_axes` says along which axis of each argument the examples lie, or None for an argument that all share;
    `out_axes` says where that axis goes in each result. Both may be nested as the arguments and results are.
    For a CellList, example `i` goes to Cell `i`. Each example may take its own branches and number of iterations."""

def vsplit(input: Any, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """Applies `tensor_split` along axis 0."""

def vstack(inputs: Any) -> Tensor:
    """Joins tensors along their first axis, with vectors as rows."""

def where(condition: Any, input: Any, other: Any) -> Tensor:
    """Returns `input` where the condition holds, and `other` elsewhere."""

WhileLoop = _WhileLoop

class Xdivy(_Primitive):
    """Returns the quotient, or zero where `input` is zero."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

def xdivy(input: Any, other: Any) -> Tensor:
    """Returns the quotient, or zero where `input` is zero."""

class Xlogy(_Primitive):
    """Returns `input * log(other)`, and zero where `input` is zero."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

def xlogy(input: Any, other: Any) -> Tensor:
    """Returns `input * log(other)`, and zero where `input` is zero."""

class Zeros(_Primitive):
    """Returns a tensor of zeros, float32 by default."""
    def __init__(self) -> None: ...
    def __call__(self, shape: Any, dtype: Any = None) -> Tensor: ...

def zeros(shape: Any, dtype: Any = None) -> Tensor:
    """Returns a tensor of zeros, float32 by default."""

def zeros_like(input: Any, *, dtype: Any = None) -> Tensor:
    """Returns zeros, in the shape and by default the dtype of `input`."""

class ZerosLike(_Primitive):
    """Returns zeros, in the shape and by default the dtype of `input`."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, *, dtype: Any = None) -> Tensor: ...

class Zeta(_Primitive):
    """Returns Hurwitz's zeta function: the sum of `(other + k) ** -input` over k from 0 on."""
    def __init__(self) -> None: ...
    def __call__(self, input: Any, other: Any) -> Tensor: ...

def zeta(input: Any, other: Any) -> Tensor:
    """Returns Hurwitz's zeta function: the sum of `(other + k) ** -input` over k from 0 on."""
