"""Optimizers that step along the gradient, or along its sign."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mscc.ir.dtypes import float32
from mscc.nn.cell import Cell
from mscc.nn.optim.optimizer import Gradients, Optimizer, check_gradients, check_not_negative, setting
from mscc.ops.math.complex_numbers import as_parameters
from mscc.ops.math.elementwise import cast, clamp, equal, maximum, minimum, where
from mscc.ops.operands import check_offers
from mscc.ops.training import updates
from mscc.ops.training.clipping import length
from mscc.tensors.mutation import assign
from mscc.tensors.parameter import Parameter, ParameterTuple
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import invoke


def check_momentum(momentum: float, dampening: float, nesterov: bool) -> None:
    """Raises unless the settings of SGD fit together."""
    check_not_negative(momentum=momentum, dampening=dampening)
    if nesterov and (momentum == 0 or dampening != 0):
        raise ValueError("nesterov needs a positive momentum and no dampening")


class SGD(Optimizer):
    """Implements gradient descent, perhaps with momentum: `a = momentum * a + (1 - dampening) * g`, which starts as
    `g`.
    """

    def __init__(
        self,
        params: Any,
        learning_rate: Any = 0.1,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: Any = 0.0,
        nesterov: bool = False,
        loss_scale: float = 1.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        check_momentum(momentum, dampening, nesterov)
        self.dampening, self.nesterov, self._has_momentum = dampening, nesterov, momentum > 0
        self.momentum = setting(momentum, "momentum")
        self.accum = self._state("accum")
        self.stat = self._state("stat", "ones")

    def construct(self, gradients: Gradients) -> bool:
        for weight, g, rate, accum, stat in self._begin_step(gradients, self.accum, self.stat):
            if not self._has_momentum:
                updates.descend(weight, rate, g)
            elif self.dampening:
                updates.sgd_step(weight, g, rate, accum, self.momentum, stat, self.dampening)
            else:
                # The first step is like the others, so `stat` need not be read.
                updates.momentum_step(weight, accum, rate, g, self.momentum, self.nesterov)
                assign(stat, 0)
        return True


class Momentum(Optimizer):
    """Applies the update `a = momentum * a + g`, then `w -= learning_rate * a`."""

    def __init__(
        self,
        params: Any,
        learning_rate: Any,
        momentum: float,
        weight_decay: Any = 0.0,
        loss_scale: float = 1.0,
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        check_not_negative(momentum=momentum)
        self.use_nesterov = use_nesterov
        self.momentum = setting(momentum, "momentum")
        self.moments = self._state("moments")

    def construct(self, gradients: Gradients) -> bool:
        for weight, g, rate, moment in self._begin_step(gradients, self.moments):
            updates.momentum_step(weight, moment, rate, g, self.momentum, self.use_nesterov)
        return True


def averaged_step(weight: Tensor, g: Tensor, average: Tensor, eta: Any, mu: Any, lambd: float) -> None:
    """Performs a step of ASGD at the rate `eta`, after which the average moves by the share `mu` toward the weight."""
    assign(weight, weight * (1 - lambd * eta) - eta * g)
    assign(average, where(equal(mu, 1), weight, average + (weight - average) * mu))


class ASGD(Optimizer):
    """Implements averaged SGD, at a falling rate. From step `t0` on, `ax` keeps the average of each weight."""

    def __init__(
        self,
        params: Any,
        learning_rate: Any = 0.1,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay)
        check_not_negative(lambd=lambd, alpha=alpha, t0=t0)
        self.lambd, self.alpha, self.t0 = lambd, alpha, t0
        self.mu = ParameterTuple(setting(1, f"mu_{weight.name}") for weight in self.parameters)
        self.eta = ParameterTuple(setting(0, f"eta_{weight.name}") for weight in self.parameters)
        self.ax = self._state("ax_")

    def construct(self, gradients: Gradients) -> bool:
        rows = self._begin_step(gradients, self.mu, self.eta, self.ax)
        step = cast(self.global_step[0], float32)
        for weight, g, rate, mu, eta, average in rows:
            averaged_step(weight, g, average, where(equal(step, 1), rate, eta), mu, self.lambd)
            assign(eta, rate / (1 + self.lambd * rate * step) ** self.alpha)
            assign(mu, 1 / maximum(step - self.t0, 1))
        return True


def check_resilience(etas: Any, step_sizes: Any) -> None:
    """Raises unless the settings of Rprop are in order."""
    (shrink, grow), (least, greatest) = etas, step_sizes
    if not (0 < shrink < 1 < grow and least <= greatest):
        raise ValueError(f"etas must lie on either side of 1 and step_sizes ascend, but are {etas} and {step_sizes}")


def resilient_step(weight: Tensor, g: Tensor, previous: Tensor, size: Tensor, etas: Any, limits: Any) -> None:
    """Performs a step of Rprop. An element whose gradient has changed its sign waits for one step."""
    agreement = g.sign() * previous.sign()
    assign(size, clamp(size * where(agreement > 0, etas[1], where(agreement < 0, etas[0], 1.0)), *limits))
    assign(previous, where(agreement < 0, 0, g))
    updates.descend(weight, size, previous.sign())


class Rprop(Optimizer):
    """Steps by the gradient's sign alone. Each element's step grows while the sign stays, and shrinks when it turns."""

    def __init__(
        self,
        params: Any,
        learning_rate: Any = 0.1,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50.0),
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay)
        check_resilience(etas, step_sizes)
        self.etas, self.step_sizes = tuple(etas), tuple(step_sizes)
        self.prev = self._state("prev")
        self.step_size = self._state("step_size")

    def construct(self, gradients: Gradients) -> bool:
        for weight, g, rate, previous, size in self._begin_step(gradients, self.prev, self.step_size):
            assign(size, where(equal(self.global_step[0], 1), rate, size))
            resilient_step(weight, g, previous, size, self.etas, self.step_sizes)
        return True


def _is_layer_weight(parameter: Parameter) -> bool:
    return "LayerNorm" not in parameter.name and "bias" not in parameter.name


class LARS(Optimizer):
    """Scales each gradient that `lars_filter` picks to the length of its weight, then calls `optimizer`.

    It takes over that optimizer's weight decay, which then acts on those Parameters only.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        epsilon: float = 1e-5,
        coefficient: float = 0.001,
        use_clip: bool = False,
        lars_filter: Callable[[Parameter], bool] = _is_layer_weight,
    ) -> None:
        Cell.__init__(self, auto_prefix=False)
        check_not_negative(epsilon=epsilon, coefficient=coefficient)
        check_offers("optimizer", optimizer, "one of mindspore.nn's optimizers", "global_step")
        self.global_step, self.parameters, self.opt = optimizer.global_step, optimizer.parameters, optimizer
        self.epsilon, self.coefficient, self.use_clip = epsilon, coefficient, use_clip
        self.lars_flag = tuple(map(lars_filter, self.parameters))
        optimizer.exec_weight_decay = False

    def get_lr(self) -> Any:
        """Returns the learning rate of the wrapped optimizer."""
        return self.opt.get_lr()

    def _adapted(self, weight: Tensor, scaled: Tensor, rate: Tensor, decay: Any) -> Any:
        scale, decay = self.opt.loss_scale, 0 if decay is None else decay
        weight_length, g_length = length(as_parameters(weight)), length(as_parameters(scaled)) / scale
        trust = self.coefficient * weight_length / (g_length + decay / scale * weight_length + self.epsilon)
        trust = where((weight_length > 0) & (g_length > 0), trust, 1)
        return (scaled + weight * decay) * (minimum(trust / rate, 1) if self.use_clip else trust)

    def construct(self, gradients: Gradients) -> Any:
        check_gradients(gradients, self.parameters)
        rows = zip(self.parameters, gradients, self.opt._rates(), self.opt._decays(), strict=True)
        pairs = zip(rows, self.lars_flag, strict=True)
        return invoke(self.opt, tuple(self._adapted(*row) if flag else row[1] for row, flag in pairs))
