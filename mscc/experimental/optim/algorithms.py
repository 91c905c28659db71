"""The optimizers of `experimental.optim`. Each gives the step for one Parameter, from its group's settings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from mscc.experimental.optim.optimizer import Optimizer
from mscc.ir.dtypes import float32, float64, int32
from mscc.nn.optim.descent import averaged_step, check_momentum, check_resilience, resilient_step
from mscc.nn.optim.optimizer import Gradients, check_gradients, check_not_negative, setting, state_beside
from mscc.ops.math.complex_numbers import as_parameters
from mscc.ops.math.elementwise import cast, equal, maximum, sqrt, where
from mscc.ops.training import updates
from mscc.tensors.mutation import assign
from mscc.tensors.parameter import ParameterTuple
from mscc.tensors.tensor import Tensor

Group = Mapping[str, Any]
Pair = tuple[float, float]


def _settings(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name not in ("self", "params", "__class__")}


def _narrow(scalar: Tensor) -> Tensor:
    """Factors are computed in float64, and would otherwise widen all that they multiply."""
    return cast(scalar, float32)


class _Algorithm(Optimizer):
    # The tensors beside each Parameter. Each starts at a number, or at the setting of that name.
    _state: ClassVar[Mapping[str, float | str]] = {}
    # The same for scalars.
    _scalars: ClassVar[Mapping[str, float]] = {}
    _counter = "step_t"
    _adds_decay = True

    def __init__(self, params: Any, defaults: Mapping[str, Any]) -> None:
        super().__init__(params, defaults)
        setattr(self, self._counter, setting(0, self._counter, int32))
        for group in self.param_groups:
            self._add_state(group)

    def add_param_group(self, param_group: Group) -> None:
        """Adds a group, with new state. It shares the count of steps."""
        super().add_param_group(param_group)
        self._add_state(self.param_groups[-1])

    def _add_state(self, group: Group) -> None:
        weights = ParameterTuple(group["params"])
        starts = {name: group[at] if isinstance(at, str) else at for name, at in self._state.items()}
        new = {name: state_beside(weights, name, start) for name, start in starts.items()}
        for name, start in self._scalars.items():
            new[name] = ParameterTuple(setting(start, f"{name}.{weight.name}") for weight in weights)
        for name, state in new.items():
            setattr(self, name, ParameterTuple((*getattr(self, name, ()), *state)))

    def _check(self, group: Group) -> None:
        check_not_negative(
            **{name: value for name, value in group.items() if name in self.defaults and type(value) in (int, float)}
        )
        if not all(0 <= beta < 1 for beta in group.get("betas", ())):
            raise ValueError(f"the betas must lie in [0, 1), but are {group['betas']}")

    def _update(self, group: Group, step: Tensor, weight: Tensor, g: Tensor, state: list[Tensor]) -> None:
        raise NotImplementedError

    def construct(self, gradients: Gradients) -> bool:
        check_gradients(gradients, self.parameters)
        counter = getattr(self, self._counter)
        step = cast(assign(counter, counter + 1), float64)
        for group, start in zip(self.param_groups, self.group_start_id, strict=False):
            for at, weight in enumerate(group["params"], start):
                g = -gradients[at] if group.get("maximize") else gradients[at]
                if self._adds_decay and group.get("weight_decay"):
                    g = g + weight * group["weight_decay"]
                state = [getattr(self, name)[at] for name in (*self._state, *self._scalars)]
                self._update(group, step, as_parameters(weight), as_parameters(g), list(map(as_parameters, state)))
        return True


class SGD(_Algorithm):
    """Implements gradient descent, perhaps with momentum."""

    _state: ClassVar = {"accum": 0, "stat": 1}

    def __init__(
        self,
        params: Any,
        lr: Any,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals()))

    def _check(self, group: Group) -> None:
        check_momentum(group["momentum"], group["dampening"], group["nesterov"])

    def _update(self, group: Group, step: Tensor, weight: Tensor, g: Tensor, state: list[Tensor]) -> None:
        accum, stat = state
        updates.sgd_step(
            weight, g, group["lr"], accum, group["momentum"], stat, group["dampening"], 0, group["nesterov"]
        )


class Adam(_Algorithm):
    """Applies the update `w -= lr * m / (sqrt(v) + eps)`, where both moments are corrected for their start at zero."""

    _state: ClassVar = {"exp_avg": 0, "exp_avg_sq": 0, "max_exp_avg_sq": 0}
    _counter = "state_step"

    def __init__(
        self,
        params: Any,
        lr: Any = 1e-3,
        betas: Pair = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals()))

    def _update(self, group: Group, step: Tensor, weight: Tensor, g: Tensor, state: list[Tensor]) -> None:
        (beta1, beta2), (m, v, largest) = group["betas"], state
        eps = _narrow(group["eps"] * sqrt(1 - beta2**step))
        direction = updates.adam_direction(m, v, g, beta1, beta2, eps, vhat=largest if group["amsgrad"] else None)
        updates.descend(weight, group["lr"] * _narrow(updates.adam_correction(beta1**step, beta2**step)), direction)


class AdamW(Adam):
    """Implements Adam whose weight decay does not pass through the moments."""

    _adds_decay = False

    def __init__(
        self,
        params: Any,
        lr: Any = 1e-3,
        betas: Pair = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize)

    def _update(self, group: Group, step: Tensor, weight: Tensor, g: Tensor, state: list[Tensor]) -> None:
        updates.descend(weight, group["lr"] * group["weight_decay"], weight)
        super()._update(group, step, weight, g, state)


class Adamax(_Algorithm):
    """Implements Adam with the decaying largest gradient in place of the root mean square."""

    _state: ClassVar = {"exp_avg": 0, "exp_inf": 0}

    def __init__(
        self,
        params: Any,
        lr: Any = 2e-3,
        betas: Pair = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals()))

    def _update(self, group: Group, step: Tensor, weight: Tensor, g: Tensor, state: list[Tensor]) -> None:
        (beta1, beta2), (m, largest) = group["betas"], state
        assign(largest, maximum(largest * beta2, abs(g) + group["eps"]))
        updates.descend(weight, group["lr"] / _narrow(1 - beta1**step), updates.update_ema(m, g, beta1) / largest)


class NAdam(_Algorithm):
    """Implements Adam with Nesterov's momentum, which warms up at the pace `momentum_decay`."""

    _state: ClassVar = {"exp_avg": 0, "exp_avg_sq": 0}
    _scalars: ClassVar = {"mu_product": 1}

    def __init__(
        self,
        params: Any,
        lr: Any = 2e-3,
        betas: Pair = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum_decay: float = 4e-3,
    ) -> None:
        super().__init__(params, _settings(locals()))

    def _update(self, group: Group, step: Tensor, weight: Tensor, g: Tensor, state: list[Tensor]) -> None:
        (beta1, beta2), (m, v, product) = group["betas"], state
        mu, coming = (_narrow(beta1 * (1 - 0.5 * 0.96 ** (at * group["momentum_decay"]))) for at in (step, step + 1))
        assign(product, product * mu)
        ahead = g * ((1 - mu) / (1 - product)) + updates.update_ema(m, g, beta1) * (coming / (1 - product * coming))
        root = sqrt(updates.update_ema(v, g * g, beta2) / _narrow(1 - beta2**step))
        updates.descend(weight, group["lr"], ahead / (root + group["eps"]))


class RAdam(_Algorithm):
    """Implements rectified Adam, which uses the second moment only as far as its variance allows."""

    _state: ClassVar = {"exp_avg": 0, "exp_avg_sq": 0}

    def __init__(
        self, params: Any, lr: Any = 1e-3, betas: Pair = (0.9, 0.999), eps: float = 1e-8, weight_decay: float = 0.0
    ) -> None:
        super().__init__(params, _settings(locals()))

    def _update(self, group: Group, step: Tensor, weight: Tensor, g: Tensor, state: list[Tensor]) -> None:
        (beta1, beta2), (m, v) = group["betas"], state
        limit, share = 2 / (1 - beta2) - 1, 1 - beta2**step
        samples = limit - 2 * step * (1 - share) / share
        trust = sqrt(share * (samples - 4) * (samples - 2) * limit / ((limit - 4) * (limit - 2) * samples))
        factor = where(samples > 5, _narrow(trust) / (sqrt(updates.update_ema(v, g * g, beta2)) + group["eps"]), 1)
        updates.descend(weight, group["lr"] / _narrow(1 - beta1**step), updates.update_ema(m, g, beta1) * factor)


class Adadelta(_Algorithm):
    """Scales each gradient by the ratio of its recent steps to its recent sizes."""

    _state: ClassVar = {"accum": 0, "accum_update": 0}

    def __init__(
        self,
        params: Any,
        lr: Any = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0.0,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals()))

    def _update(self, group: Group, step: Tensor, weight: Tensor, g: Tensor, state: list[Tensor]) -> None:
        updates.adadelta_step(weight, state[0], state[1], group["lr"], group["rho"], group["eps"], g)


class Adagrad(_Algorithm):
    """Divides each gradient by the root of the sum of its squares."""

    _state: ClassVar = {"accum": "initial_accumulator_value"}

    def __init__(
        self,
        params: Any,
        lr: Any = 1e-2,
        lr_decay: float = 0.0,
        weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals()))

    def _update(self, group: Group, step: Tensor, weight: Tensor, g: Tensor, state: list[Tensor]) -> None:
        rate = group["lr"] / _narrow(1 + (step - 1) * group["lr_decay"])
        updates.descend(weight, rate, g / (sqrt(updates.accumulate(state[0], g * g)) + group["eps"]))


class RMSprop(_Algorithm):
    """Divides each gradient by `sqrt(mean_square) + eps`, where the mean square starts at zero."""

    _state: ClassVar = {"mean_grad": 0, "mean_square": 0, "moment": 0}

    def __init__(
        self,
        params: Any,
        lr: Any = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        centered: bool = False,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals()))

    def _update(self, group: Group, step: Tensor, weight: Tensor, g: Tensor, state: list[Tensor]) -> None:
        centre, mean_square, moment = state
        variance = updates.update_ema(mean_square, g * g, group["alpha"])
        if group["centered"]:
            variance = variance - updates.update_ema(centre, g, group["alpha"]) ** 2
        updates.momentum_step(weight, moment, group["lr"], g / (sqrt(variance) + group["eps"]), group["momentum"])


class ASGD(_Algorithm):
    """Implements averaged SGD, at a falling rate. From step `t0` on, `ax` keeps the average of each weight."""

    _state: ClassVar = {"ax": 0}
    _scalars: ClassVar = {"eta": 0}

    def __init__(
        self,
        params: Any,
        lr: Any = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0.0,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals()))

    def _update(self, group: Group, step: Tensor, weight: Tensor, g: Tensor, state: list[Tensor]) -> None:
        (average, eta), rate, lambd = state, group["lr"], group["lambd"]
        mu = _narrow(1 / maximum(step - 1 - group["t0"], 1))
        averaged_step(weight, g, average, where(equal(step, 1), rate, eta), mu, lambd)
        assign(eta, rate / (1 + lambd * rate * step) ** group["alpha"])


class Rprop(_Algorithm):
    """Steps by the gradient's sign alone. Each element's step grows while the sign stays, and shrinks when it turns."""

    _state: ClassVar = {"prev": 0, "step_size": 0}

    def __init__(
        self,
        params: Any,
        lr: Any = 1e-2,
        etas: Pair = (0.5, 1.2),
        step_sizes: Pair = (1e-6, 50),
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals()))

    def _check(self, group: Group) -> None:
        check_resilience(group["etas"], group["step_sizes"])

    def _update(self, group: Group, step: Tensor, weight: Tensor, g: Tensor, state: list[Tensor]) -> None:
        previous, size = state
        assign(size, where(equal(size, 0), group["lr"], size))
        resilient_step(weight, g, previous, size, group["etas"], group["step_sizes"])
