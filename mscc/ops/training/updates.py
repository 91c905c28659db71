"""One step of each optimizer, in place on a weight and its state. Threads take turns, whatever `use_locking` says."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from mscc.ops.arrays.creation import zeros_like
from mscc.ops.math.elementwise import clamp, equal, exp, maximum, rsqrt, sqrt, where
from mscc.ops.registry import operator_class
from mscc.tensors.arithmetic import divide
from mscc.tensors.mutation import assign, updates_first
from mscc.tensors.tensor import Tensor, as_tensor

Tensors = tuple[Tensor, ...]
F = TypeVar("F", bound=Callable[..., Any])


def _step_class(name: str, *, init: Sequence[str] = ()) -> Callable[[F], F]:
    """Works like `operator_class`, for a step on the weight that is its first argument."""

    def register(step: F) -> F:
        operator_class(name, init=init)(updates_first(step))
        return step

    return register


def update_ema(average: Tensor, sample: Tensor, beta: float | Tensor) -> Tensor:
    """Updates an exponential moving average, and returns its new value."""
    new = average * beta + sample * (1 - beta)
    assign(average, new)
    return new


def accumulate(total: Tensor, part: Tensor) -> Tensor:
    """Adds to a running sum, and returns its new value."""
    new = total + part
    assign(total, new)
    return new


@_step_class("ApplyGradientDescent")
def descend(var: Tensor, alpha: Any, delta: Any) -> Tensor:
    """Applies the update `var -= alpha * delta`."""
    return assign(var, var - alpha * delta)


@_step_class("ApplyMomentum", init=["use_nesterov", "use_locking", "gradient_scale"])
def momentum_step(
    variable: Tensor,
    accumulation: Tensor,
    learning_rate: Any,
    gradient: Tensor,
    momentum: Any,
    use_nesterov: bool = False,
    use_locking: bool = False,
    gradient_scale: float = 1.0,
) -> Tensor:
    """Sets `accumulation = momentum * accumulation + gradient`, then steps along that."""
    g = gradient if gradient_scale == 1 else gradient * gradient_scale
    total = accumulation * momentum + g
    assign(accumulation, total)
    return descend(variable, learning_rate, g + total * momentum if use_nesterov else total)


@_step_class("ApplyKerasMomentum", init=["use_locking", "use_nesterov"])
def _keras_momentum(
    var: Tensor,
    accum: Tensor,
    lr: Any,
    grad: Tensor,
    momentum: Any,
    use_locking: bool = False,
    use_nesterov: bool = False,
) -> Tensors:
    """Takes a momentum step that accumulates steps, not gradients."""
    return momentum_step(var, accum, -1, -grad * lr, momentum, use_nesterov), accum


@_step_class("SGD", init=["dampening", "weight_decay", "nesterov"])
def sgd_step(
    parameters: Tensor,
    gradient: Tensor,
    learning_rate: Any,
    accum: Tensor,
    momentum: Any,
    stat: Tensor,
    dampening: float = 0.0,
    weight_decay: float = 0.0,
    nesterov: bool = False,
) -> Tensor:
    """Takes one step of descent with damped momentum. `stat` is positive until an element has taken its first step."""
    g = gradient + parameters * weight_decay if weight_decay else gradient
    total = where(stat > 0, g, accum * momentum + (g * (1 - dampening) if dampening else g))
    has_momentum = momentum > 0
    assign(accum, where(has_momentum, total, accum))
    assign(stat, where(has_momentum, 0, stat))
    return descend(parameters, learning_rate, where(has_momentum, g + total * momentum if nesterov else total, g))


@_step_class("ApplyAdagrad", init=["update_slots"])
def adagrad_step(var: Tensor, accum: Tensor, lr: Any, grad: Tensor, update_slots: bool = True) -> Tensors:
    """Divides the gradient by the root of the sum of its squares so far."""
    return _adagrad(var, accum, lr, grad, 0.0, update_slots)


@_step_class("ApplyAdagradV2", init=["epsilon", "update_slots"])
def _adagrad(var: Tensor, accum: Tensor, lr: Any, grad: Tensor, epsilon: float, update_slots: bool = True) -> Tensors:
    """Performs `ApplyAdagrad`, with `epsilon` added to the root."""
    total = accumulate(accum, grad * grad) if update_slots else accum
    return descend(var, lr, _per_root(grad, total, epsilon)), accum


def _per_root(grad: Tensor, total: Tensor, epsilon: float = 0.0) -> Tensor:
    """An element that has had no gradient yet stays, where 0 / 0 would spoil it."""
    return where(equal(grad, 0), 0, grad / (sqrt(total) + epsilon))


@_step_class("ApplyAdadelta")
def adadelta_step(
    var: Tensor, accum: Tensor, accum_update: Tensor, lr: Any, rho: Any, epsilon: Any, grad: Tensor
) -> Tensors:
    """Scales the gradient by the ratio of the recent steps to the recent gradients."""
    step = sqrt(accum_update + epsilon) * rsqrt(update_ema(accum, grad * grad, rho) + epsilon) * grad
    update_ema(accum_update, step * step, rho)
    return descend(var, lr, step), accum, accum_update


@_step_class("ApplyRMSProp", init=["use_locking"])
def rms_prop_step(
    var: Tensor,
    mean_square: Tensor,
    moment: Tensor,
    learning_rate: Any,
    grad: Tensor,
    decay: Any,
    momentum: Any,
    epsilon: Any,
    use_locking: bool = False,
) -> Tensor:
    """Divides the gradient by `sqrt(mean_square + epsilon)`."""
    second_moment = update_ema(mean_square, grad * grad, decay)
    return momentum_step(var, moment, 1, learning_rate * grad * rsqrt(second_moment + epsilon), momentum)


@_step_class("ApplyCenteredRMSProp", init=["use_locking"])
def centered_rms_prop_step(
    var: Tensor,
    mean_gradient: Tensor,
    mean_square: Tensor,
    moment: Tensor,
    grad: Tensor,
    learning_rate: Any,
    decay: Any,
    momentum: Any,
    epsilon: Any,
    use_locking: bool = False,
) -> Tensor:
    """Performs `ApplyRMSProp`, with the gradient's variance in place of its mean square."""
    offset = epsilon - update_ema(mean_gradient, grad, decay) ** 2
    return rms_prop_step(var, mean_square, moment, learning_rate, grad, decay, momentum, offset)


@_step_class("ApplyAdaMax")
def adamax_step(
    var: Tensor, m: Tensor, v: Tensor, beta1_power: Any, lr: Any, beta1: Any, beta2: Any, epsilon: Any, grad: Tensor
) -> Tensors:
    """Takes one step of Adam with the decaying largest gradient in place of the root mean square."""
    assign(v, maximum(v * beta2, abs(grad)))
    return descend(var, lr / (1 - beta1_power), update_ema(m, grad, beta1) / (v + epsilon)), m, v


def adam_direction(
    m: Tensor, v: Tensor, grad: Tensor, beta1: Any, beta2: Any, epsilon: Any, nesterov: bool = False, vhat: Any = None
) -> Tensor:
    """Updates the moments, and gives `m / (sqrt(v) + epsilon)`. `vhat` keeps the largest `v`, and takes its place."""
    first, second = update_ema(m, grad, beta1), update_ema(v, grad * grad, beta2)
    if vhat is not None:
        second = assign(vhat, maximum(vhat, second))
    return divide(first * beta1 + grad * (1 - beta1) if nesterov else first, sqrt(second) + epsilon)


def adam_correction(beta1_power: Any, beta2_power: Any) -> Tensor:
    """Returns the bias correction for moments that started at zero."""
    return divide(sqrt(1 - beta2_power), 1 - beta1_power)


@_step_class("Adam", init=["use_locking", "use_nesterov"])
def _adam(
    var: Tensor,
    m: Tensor,
    v: Tensor,
    beta1_power: Any,
    beta2_power: Any,
    lr: Any,
    beta1: Any,
    beta2: Any,
    epsilon: Any,
    gradient: Tensor,
    use_locking: bool = False,
    use_nesterov: bool = False,
) -> Tensors:
    """Performs one step of Adam, on a weight and its two moments."""
    direction = adam_direction(m, v, gradient, beta1, beta2, epsilon, use_nesterov)
    return descend(var, adam_correction(beta1_power, beta2_power) * lr, direction), m, v


@_step_class("ApplyAdamWithAmsgrad", init=["beta1", "beta2", "epsilon", "use_locking"])
def _amsgrad(
    var: Tensor,
    m: Tensor,
    v: Tensor,
    vhat: Tensor,
    beta1_power: Any,
    beta2_power: Any,
    lr: Any,
    grad: Tensor,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    use_locking: bool = False,
) -> Tensors:
    """Takes one step of Adam that divides by the largest second moment so far."""
    direction = adam_direction(m, v, grad, beta1, beta2, epsilon, vhat=vhat)
    return descend(var, adam_correction(beta1_power, beta2_power) * lr, direction), m, v, vhat


@_step_class("AdamWeightDecay", init=["use_locking"])
def adam_decay_step(
    var: Tensor,
    m: Tensor,
    v: Tensor,
    lr: Any,
    beta1: Any,
    beta2: Any,
    epsilon: Any,
    decay: Any,
    gradient: Tensor,
    use_locking: bool = False,
) -> Tensors:
    """Takes one step of Adam without its correction, and with a decay that does not pass through the moments."""
    direction = adam_direction(m, v, gradient, beta1, beta2, epsilon)
    return descend(var, lr, direction + var * decay if isinstance(decay, Tensor) or decay else direction), m, v


def _shrunk(x: Tensor, amount: Any) -> Tensor:
    return x - clamp(x, -amount, amount)


@_step_class("ApplyProximalGradientDescent")
def _proximal_descent(var: Tensor, alpha: Any, l1: Any, l2: Any, delta: Tensor) -> Tensor:
    """Performs a step of descent, then the proximal map of L1 and L2 penalties."""
    return assign(var, _shrunk(var - alpha * delta, alpha * l1) / (1 + alpha * l2))


@_step_class("ApplyProximalAdagrad", init=["use_locking"])
def proximal_adagrad_step(
    var: Tensor, accum: Tensor, lr: Any, l1: Any, l2: Any, grad: Tensor, use_locking: bool = False
) -> Tensors:
    """Performs `ApplyProximalGradientDescent` at Adagrad's rate for each element."""
    total = accumulate(accum, grad * grad)
    return _proximal_descent(var, where(total > 0, lr * rsqrt(total), 0), l1, l2, grad), accum


@_step_class("ApplyFtrl", init=["use_locking"])
def ftrl_step(
    var: Tensor,
    accum: Tensor,
    linear: Tensor,
    grad: Tensor,
    lr: Any = 0.001,
    l1: Any = 0.0,
    l2: Any = 0.0,
    lr_power: Any = -0.5,
    use_locking: bool = False,
) -> Tensor:
    """Follows the regularized leader (McMahan and others, 2013)."""
    before = accum**-lr_power
    after = accumulate(accum, grad * grad) ** -lr_power
    total = accumulate(linear, grad - (after - before) / lr * var)
    return assign(var, where(abs(total) <= l1, 0, -_shrunk(total, l1) / (after / lr + 2 * l2)))


def _agreement(m: Tensor, grad: Tensor, beta: Any) -> Tensor:
    """Updates the moving average. Gives 1 where the gradient has its sign, and -1 where it has the other."""
    return as_tensor(as_tensor(grad).sign() * update_ema(m, grad, beta).sign())


@_step_class("ApplyAddSign")
def _add_sign(var: Tensor, m: Tensor, lr: Any, alpha: Any, sign_decay: Any, beta: Any, grad: Tensor) -> Tensors:
    """Steps further, by a term, where the gradient agrees with its moving average."""
    return descend(var, lr, (_agreement(m, grad, beta) * sign_decay + alpha) * grad), m


@_step_class("ApplyPowerSign")
def _power_sign(var: Tensor, m: Tensor, lr: Any, logbase: Any, sign_decay: Any, beta: Any, grad: Tensor) -> Tensors:
    """Steps further, by a factor, where the gradient agrees with its moving average."""
    return descend(var, lr, exp(_agreement(m, grad, beta) * sign_decay * logbase) * grad), m


def _in_rows(var: Tensor, rows: Tensor, indices: Tensor) -> Tensor:
    """Returns the whole gradient of which these are some rows. Those with one index add up."""
    return as_tensor(as_tensor(rows).unsorted_segment_sum(indices, as_tensor(var).shape[0]))


@_step_class("SparseApplyAdagrad", init=["lr", "update_slots", "use_locking"])
def _sparse_adagrad(
    var: Tensor,
    accum: Tensor,
    grad: Tensor,
    indices: Tensor,
    lr: float,
    update_slots: bool = True,
    use_locking: bool = False,
) -> Tensors:
    """Performs `ApplyAdagrad` for a gradient that is given as the rows at `indices`."""
    return adagrad_step(var, accum, lr, _in_rows(var, grad, indices), update_slots)


@_step_class("SparseApplyAdagradV2", init=["lr", "epsilon", "use_locking", "update_slots"])
def _sparse_adagrad_with_epsilon(
    var: Tensor,
    accum: Tensor,
    grad: Tensor,
    indices: Tensor,
    lr: float,
    epsilon: float,
    use_locking: bool = False,
    update_slots: bool = True,
) -> Tensors:
    """Performs `ApplyAdagradV2` for a gradient that is given as the rows at `indices`."""
    return _adagrad(var, accum, lr, _in_rows(var, grad, indices), epsilon, update_slots)


def _sparse_adam_class(name: str, is_lazy: bool, summary: str) -> None:
    def step(
        var: Tensor,
        m: Tensor,
        v: Tensor,
        beta1_power: Any,
        beta2_power: Any,
        lr: Any,
        beta1: Any,
        beta2: Any,
        epsilon: Any,
        gradient: Tensor,
        indices: Tensor,
        use_locking: bool = False,
        use_nesterov: bool = False,
    ) -> Tensors:
        before = [Tensor(each) for each in (var, m, v)]
        settings = beta1_power, beta2_power, lr, beta1, beta2, epsilon
        after = _adam(var, m, v, *settings, _in_rows(var, gradient, indices), use_locking, use_nesterov)
        if is_lazy:
            is_given = _in_rows(var, zeros_like(gradient) + 1, indices) > 0
            for new, old in zip(after, before, strict=True):
                assign(new, where(is_given, new, old))
        return after

    step.__doc__ = summary
    _step_class(name, init=["use_locking", "use_nesterov"])(step)


_sparse_adam_class("FusedSparseAdam", False, "Performs `Adam` for a gradient that is given as the rows at `indices`.")
_sparse_adam_class("FusedSparseLazyAdam", True, "Performs `FusedSparseAdam`, but leaves all other rows as they are.")
