"""Optimizers. Each computes its scalar factors once, and then one elementwise chain for each Parameter."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mscc.frontend.mutation import assign
from mscc.frontend.parameter import Parameter, ParameterTuple
from mscc.frontend.shapes import require_equal
from mscc.frontend.tensor import Tensor
from mscc.frontend.trace import invoke
from mscc.ir.dtypes import float32, int32
from mscc.nn.cell import Cell
from mscc.ops.elementwise import maximum, minimum, rsqrt, sqrt, where
from mscc.ops.layout import dims_of


def _check_not_negative(**settings: Any) -> None:
    for name, value in settings.items():
        if not isinstance(value, int | float | np.number):
            raise TypeError(f"{name} is a number, not {type(value).__name__}")
        if value < 0:
            raise ValueError(f"{name} cannot be negative, but is {value}")


def _check_moments(beta1: float, beta2: float, eps: float) -> None:
    if not (0 < beta1 < 1 and 0 < beta2 < 1 and eps > 0):
        raise ValueError(f"the betas must lie in (0, 1) and eps must be positive, but are {beta1}, {beta2} and {eps}")


def _setting(value: Any, name: str) -> Parameter:
    return Parameter(Tensor(value, float32), name=name, requires_grad=False)


def _as_rate(rate: Any, name: str) -> Parameter | Cell:
    """A Parameter that holds one rate or a rate for each step, or a Cell that computes it from the step."""
    if isinstance(rate, Cell):
        return rate
    rates = np.asarray(list(rate) if isinstance(rate, Iterable) and not isinstance(rate, Tensor) else rate)
    if rates.ndim > 1 or not rates.size or (rates < 0).any():
        raise ValueError("a learning rate is a number, a sequence of numbers or a schedule, and cannot be negative")
    return _setting(rates, name)


class Optimizer(Cell):
    """Updates Parameters in place when it is called with their gradients.

    `parameters` holds Parameters, or groups of them: dicts with "params", and perhaps "lr" and "weight_decay".
    Without groups, weight decay spares the Parameters that have "beta" or "gamma" in their names.
    """

    def __init__(self, learning_rate: Any, parameters: Any, weight_decay: float = 0.0, loss_scale: float = 1.0) -> None:
        super().__init__(auto_prefix=False)
        _check_not_negative(weight_decay=weight_decay)
        if loss_scale <= 0:
            raise ValueError(f"loss_scale must be positive, but is {loss_scale}")
        given = list(parameters)
        if not given:
            raise ValueError("an optimizer needs at least one Parameter")
        self.loss_scale, self.weight_decay = loss_scale, weight_decay
        self.global_step = Parameter(Tensor([0], int32), name="global_step", requires_grad=False)
        self.learning_rate = _as_rate(learning_rate, "learning_rate")
        self.is_group = isinstance(given[0], dict)
        if self.is_group:
            self._take_groups(given)
        else:
            self.parameters = ParameterTuple(given)
            self._rates = (self.learning_rate,) * len(given)
            self._decays = tuple(0.0 if "beta" in x.name or "gamma" in x.name else weight_decay for x in given)
        self.is_group_lr = any(rate is not self.learning_rate for rate in self._rates)

    def _take_groups(self, groups: list[dict[str, Any]]) -> None:
        settings: dict[int, tuple[Parameter, Parameter | Cell, float]] = {}
        order = None
        for number, group in enumerate(groups):
            if unknown := group.keys() - {"params", "lr", "weight_decay", "order_params"}:
                raise KeyError(f"a group of Parameters has no setting {', '.join(sorted(unknown))}")
            order = list(group["order_params"]) if "order_params" in group else order
            rate, decay = self.learning_rate, group.get("weight_decay", self.weight_decay)
            _check_not_negative(weight_decay=decay)
            if "lr" in group:
                rate = _as_rate(group["lr"], f"learning_rate_group_{number}")
                setattr(self, f"learning_rate_group_{number}", rate)
            for parameter in group.get("params", ()):
                if id(parameter) in settings:
                    raise RuntimeError(f"`{parameter.name}` is in more than one group")
                settings[id(parameter)] = parameter, rate, decay
        if order is not None and set(map(id, order)) != settings.keys():
            raise ValueError("order_params must hold just the Parameters of the groups")
        rows = list(settings.values()) if order is None else [settings[id(parameter)] for parameter in order]
        self.parameters = ParameterTuple(row[0] for row in rows)
        self._rates, self._decays = tuple(row[1] for row in rows), tuple(row[2] for row in rows)

    def _state(self, prefix: str, init: str = "zeros") -> ParameterTuple:
        """A tensor of state beside each Parameter."""
        return self.parameters.clone(prefix, init)

    def _rate_now(self, rate: Parameter | Cell) -> Any:
        if isinstance(rate, Cell):
            return invoke(rate, self.global_step[0]).reshape(())
        return rate[minimum(self.global_step[0], rate.shape[0] - 1)] if rate.ndim else rate

    def _rates_now(self) -> list[Tensor]:
        distinct = {id(rate): rate for rate in self._rates}
        now = {key: self._rate_now(rate) for key, rate in distinct.items()}
        return [now[id(rate)] for rate in self._rates]

    def get_lr(self) -> Any:
        """The learning rate of the coming step; with rates by group, one for each Parameter."""
        return tuple(self._rates_now()) if self.is_group_lr else self._rate_now(self.learning_rate)

    def decay_weight(self, gradients: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Adds the gradient of the weight decay, at the scale of the loss."""
        rows = zip(gradients, self.parameters, self._decays, strict=True)
        return tuple(g + weight * (decay * self.loss_scale) if decay else g for g, weight, decay in rows)

    def scale_grad(self, gradients: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Undoes `loss_scale`."""
        return tuple(g if self.loss_scale == 1 else g * (1 / self.loss_scale) for g in gradients)

    def _begin_step(self, gradients: Sequence[Tensor]) -> list[Tensor]:
        """Checks the gradients, counts the step, and returns each Parameter's rate for it."""
        if len(gradients) != len(self.parameters):
            raise ValueError(f"the optimizer has {len(self.parameters)} Parameters, but got {len(gradients)} gradients")
        for gradient, weight in zip(gradients, self.parameters, strict=True):
            own, wanted = dims_of(gradient), dims_of(weight)
            for a, b in zip((len(own), *own), (len(wanted), *wanted), strict=False):
                require_equal(a, b, f"`{weight.name}` has shape ", wanted, ", but its gradient has ", own)
        rates = self._rates_now()
        assign(self.global_step, self.global_step + 1)
        return rates

    def _prepared(self, gradients: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return self.scale_grad(self.decay_weight(gradients))


class SGD(Optimizer):
    """Gradient descent, perhaps with momentum: `a = momentum * a + (1 - dampening) * g`, which starts as `g`."""

    def __init__(
        self,
        params: Any,
        learning_rate: Any = 0.1,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        loss_scale: float = 1.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        _check_not_negative(momentum=momentum, dampening=dampening)
        if nesterov and (momentum == 0 or dampening != 0):
            raise ValueError("nesterov needs a positive momentum and no dampening")
        self.dampening, self.nesterov, self._has_momentum = dampening, nesterov, momentum > 0
        self.momentum = _setting(momentum, "momentum")
        self.accum = self._state("accum")
        # One until an element has taken its first step.
        self.stat = self._state("stat", "ones")

    def construct(self, gradients: Sequence[Tensor]) -> bool:
        rates = self._begin_step(gradients)
        rows = zip(self.parameters, self._prepared(gradients), rates, self.accum, self.stat, strict=True)
        for weight, g, rate, accum, is_first in rows:
            if self._has_momentum:
                total = accum * self.momentum + (
                    where(is_first > 0, g, g * (1 - self.dampening)) if self.dampening else g
                )
                assign(accum, total)
                assign(is_first, 0)
                g = g + total * self.momentum if self.nesterov else total
            assign(weight, weight - rate * g)
        return True


class Momentum(Optimizer):
    """`a = momentum * a + g`, then `w -= learning_rate * a`."""

    def __init__(
        self,
        params: Any,
        learning_rate: Any,
        momentum: float,
        weight_decay: float = 0.0,
        loss_scale: float = 1.0,
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        _check_not_negative(momentum=momentum)
        self.use_nesterov = use_nesterov
        self.momentum = _setting(momentum, "momentum")
        self.moments = self._state("moments")

    def construct(self, gradients: Sequence[Tensor]) -> bool:
        rates = self._begin_step(gradients)
        for weight, g, rate, moment in zip(
            self.parameters, self._prepared(gradients), rates, self.moments, strict=True
        ):
            total = moment * self.momentum + g
            assign(moment, total)
            assign(weight, weight - rate * (g + total * self.momentum if self.use_nesterov else total))
        return True


def _follow(average: Parameter, sample: Tensor, beta: float) -> Tensor:
    """Updates a moving average, and returns its new value."""
    new = average * beta + sample * (1 - beta)
    assign(average, new)
    return new


class Adam(Optimizer):
    """`w -= learning_rate * sqrt(1 - beta2**t) / (1 - beta1**t) * m / (sqrt(v) + eps)`."""

    def __init__(
        self,
        params: Any,
        learning_rate: Any = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        use_locking: bool = False,
        use_nesterov: bool = False,
        weight_decay: float = 0.0,
        loss_scale: float = 1.0,
        use_amsgrad: bool = False,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        _check_moments(beta1, beta2, eps)
        self.beta1, self.beta2, self.eps, self.use_nesterov = beta1, beta2, eps, use_nesterov
        self.beta1_power = _setting(1, "beta1_power")
        self.beta2_power = _setting(1, "beta2_power")
        self.moment1 = self._state("moment1")
        self.moment2 = self._state("moment2")
        self.vhat = self._state("vhat") if use_amsgrad else None

    def construct(self, gradients: Sequence[Tensor]) -> bool:
        rates = self._begin_step(gradients)
        assign(self.beta1_power, self.beta1_power * self.beta1)
        assign(self.beta2_power, self.beta2_power * self.beta2)
        correction = sqrt(1 - self.beta2_power) / (1 - self.beta1_power)
        steps = {key: rate * correction for key, rate in {id(rate): rate for rate in rates}.items()}
        for at, (weight, g) in enumerate(zip(self.parameters, self._prepared(gradients), strict=True)):
            m, v = _follow(self.moment1[at], g, self.beta1), _follow(self.moment2[at], g * g, self.beta2)
            if self.vhat is not None:
                v = assign(self.vhat[at], maximum(self.vhat[at], v))
            if self.use_nesterov:
                m = m * self.beta1 + g * (1 - self.beta1)
            assign(weight, weight - steps[id(rates[at])] * m / (sqrt(v) + self.eps))
        return True


class AdamWeightDecay(Optimizer):
    """`w -= learning_rate * (m / (sqrt(v) + eps) + weight_decay * w)`, with no correction of bias."""

    def __init__(
        self,
        params: Any,
        learning_rate: Any = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-6,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay)
        _check_moments(beta1, beta2, eps)
        self.beta1, self.beta2, self.eps = beta1, beta2, eps
        self.moments1 = self._state("adam_m")
        self.moments2 = self._state("adam_v")

    def construct(self, gradients: Sequence[Tensor]) -> bool:
        rates = self._begin_step(gradients)
        for at, (weight, g, decay) in enumerate(zip(self.parameters, gradients, self._decays, strict=True)):
            m, v = _follow(self.moments1[at], g, self.beta1), _follow(self.moments2[at], g * g, self.beta2)
            step = m / (sqrt(v) + self.eps)
            assign(weight, weight - rates[at] * (step + weight * decay if decay else step))
        return True


class RMSProp(Optimizer):
    """Divides each gradient by `sqrt(mean_square + epsilon)`, where the mean square starts at one."""

    def __init__(
        self,
        params: Any,
        learning_rate: Any = 0.1,
        decay: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        loss_scale: float = 1.0,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        _check_not_negative(decay=decay, momentum=momentum, epsilon=epsilon)
        self.decay, self.momentum, self.epsilon = decay, momentum, epsilon
        self.mg = self._state("mean_grad") if centered else None
        self.ms = self._state("mean_square", "ones")
        self.moment = self._state("moment")

    def construct(self, gradients: Sequence[Tensor]) -> bool:
        rates = self._begin_step(gradients)
        for at, (weight, g) in enumerate(zip(self.parameters, self._prepared(gradients), strict=True)):
            spread = _follow(self.ms[at], g * g, self.decay)
            if self.mg is not None:
                spread = spread - _follow(self.mg[at], g, self.decay) ** 2
            step = self.moment[at] * self.momentum + rates[at] * g * rsqrt(spread + self.epsilon)
            assign(self.moment[at], step)
            assign(weight, weight - step)
        return True
