"""Optimizers that give each element a rate of its own, from the squares of its gradients."""

from __future__ import annotations

from typing import Any

import numpy as np

from mscc.ir.dtypes import float16
from mscc.nn.optim.optimizer import Gradients, Optimizer, check_not_negative, setting
from mscc.ops.math.complex_numbers import as_parameters
from mscc.ops.math.elementwise import maximum, minimum, rsqrt, sqrt, square
from mscc.ops.math.reductions import mean
from mscc.ops.training import updates
from mscc.tensors.mutation import assign
from mscc.tensors.parameter import ParameterTuple
from mscc.tensors.tensor import Tensor


class Adagrad(Optimizer):
    """Divides each gradient by the root of the sum of its squares, which starts at `accum`."""

    def __init__(
        self,
        params: Any,
        accum: float = 0.1,
        learning_rate: Any = 0.001,
        update_slots: bool = True,
        loss_scale: float = 1.0,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        check_not_negative(accum=accum)
        self.update_slots = update_slots
        self.accum = self._state("accum", accum)

    def construct(self, gradients: Gradients) -> bool:
        for weight, g, rate, accum in self._begin_step(gradients, self.accum):
            updates.adagrad_step(weight, accum, rate, g, self.update_slots)
        return True


class ProximalAdagrad(Optimizer):
    """Implements Adagrad with L1 and L2 penalties, the first of which can make a weight exactly zero."""

    def __init__(
        self,
        params: Any,
        accum: float = 0.1,
        learning_rate: Any = 0.001,
        l1: float = 0.0,
        l2: float = 0.0,
        use_locking: bool = False,
        loss_scale: float = 1.0,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        check_not_negative(accum=accum, l1=l1, l2=l2)
        self.l1, self.l2 = l1, l2
        self.accum = self._state("accum", accum)

    def construct(self, gradients: Gradients) -> bool:
        with self._sparing_unused_rows(gradients, self.accum):
            for weight, g, rate, accum in self._begin_step(gradients, self.accum):
                updates.proximal_adagrad_step(weight, accum, rate, self.l1, self.l2, g)
        return True


class FTRL(Optimizer):
    """Follows the regularized leader, with L1 and L2 penalties."""

    def __init__(
        self,
        params: Any,
        initial_accum: float = 0.1,
        learning_rate: Any = 0.001,
        lr_power: float = -0.5,
        l1: float = 0.0,
        l2: float = 0.0,
        use_locking: bool = False,
        loss_scale: float = 1.0,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        check_not_negative(initial_accum=initial_accum, l1=l1, l2=l2)
        if lr_power > 0:
            raise ValueError(f"lr_power cannot be positive, but is {lr_power}")
        self.l1, self.l2, self.lr_power = l1, l2, lr_power
        self.moments = self._state("moments", initial_accum)
        self.linear = self._state("linear")

    def construct(self, gradients: Gradients) -> bool:
        with self._sparing_unused_rows(gradients, self.moments, self.linear):
            for weight, g, rate, accum, linear in self._begin_step(gradients, self.moments, self.linear):
                updates.ftrl_step(weight, accum, linear, g, rate, self.l1, self.l2, self.lr_power)
        return True


class Adadelta(Optimizer):
    """Scales each gradient by the ratio of its recent steps to its recent sizes."""

    def __init__(
        self,
        params: Any,
        learning_rate: Any = 1.0,
        rho: float = 0.9,
        epsilon: float = 1e-6,
        loss_scale: float = 1.0,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        if not (0 <= rho <= 1 and epsilon > 0):
            raise ValueError(f"rho must lie in [0, 1] and epsilon must be positive, but are {rho} and {epsilon}")
        self.rho, self.epsilon = rho, epsilon
        self.accum = self._state("accum")
        self.accum_update = self._state("accum_update")

    def construct(self, gradients: Gradients) -> bool:
        for weight, g, rate, *state in self._begin_step(gradients, self.accum, self.accum_update):
            updates.adadelta_step(weight, state[0], state[1], rate, self.rho, self.epsilon, g)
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
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        check_not_negative(decay=decay, momentum=momentum, epsilon=epsilon)
        self.decay, self.momentum, self.epsilon = decay, momentum, epsilon
        self.mg = self._state("mean_grad") if centered else (None,) * self.param_length
        self.ms = self._state("mean_square", "ones")
        self.moment = self._state("moment")

    def construct(self, gradients: Gradients) -> bool:
        settings = self.decay, self.momentum, self.epsilon
        for weight, g, rate, centre, mean_square, moment in self._begin_step(gradients, self.mg, self.ms, self.moment):
            if centre is None:
                updates.rms_prop_step(weight, mean_square, moment, rate, g, *settings)
            else:
                updates.centered_rms_prop_step(weight, centre, mean_square, moment, g, rate, *settings)
        return True


def _root_mean_square(x: Tensor) -> Tensor:
    return sqrt(mean(square(x)))


class AdaFactor(Optimizer):
    """Implements Adam that keeps, for a matrix, only the row and column means of the second moment (Shazeer and Stern,
    2018).

    With `relative_step` it sets its own rate. `compression` keeps the first moment in float16.
    """

    def __init__(
        self,
        params: Any,
        learning_rate: Any = None,
        eps: tuple[float, float] = (1e-30, 1e-3),
        clip_threshold: float = 1.0,
        decay_rate: float = 0.8,
        beta1: float | None = 0.9,
        weight_decay: Any = 0.0,
        scale_parameter: bool = True,
        relative_step: bool = True,
        warmup_init: bool = False,
        compression: bool = False,
        loss_scale: float = 1.0,
    ) -> None:
        if (learning_rate is None) != relative_step or (warmup_init and not relative_step):
            raise ValueError(
                "AdaFactor takes either a learning_rate or relative_step, and warmup_init needs the latter"
            )
        super().__init__(0.0 if learning_rate is None else learning_rate, params, weight_decay, loss_scale)
        check_not_negative(clip_threshold=clip_threshold, decay_rate=decay_rate, beta1=beta1 or 0)
        self.eps, self.clip_threshold, self.decay_rate, self.beta1 = tuple(eps), clip_threshold, decay_rate, beta1
        self.scale_parameter, self.relative_step, self.warmup_init = scale_parameter, relative_step, warmup_init
        self.exp_avg = self._state("exp_avg") if beta1 else (None,) * self.param_length
        for average in self.exp_avg if beta1 and compression else ():
            average.set_dtype(float16)  # type: ignore[union-attr]
        # The state that a Parameter does not use has one element.
        self.exp_avg_sq_row = self._shaped("exp_avg_sq_row", lambda x: x.shape[:-1] if x.ndim > 1 else 1)
        self.exp_avg_sq_col = self._shaped("exp_avg_sq_col", lambda x: x.shape[:-2] + x.shape[-1:] if x.ndim > 1 else 1)
        self.exp_avg_sq = self._shaped("exp_avg_sq", lambda x: 1 if x.ndim > 1 else x.shape)
        self.step = setting([0], "afactor_step")

    def _shaped(self, prefix: str, shape_for: Any) -> ParameterTuple:
        return ParameterTuple(
            setting(np.zeros(shape_for(as_parameters(x))), f"{prefix}_{x.name}") for x in self.parameters
        )

    def construct(self, gradients: Gradients) -> bool:
        state = self.exp_avg, self.exp_avg_sq_row, self.exp_avg_sq_col, self.exp_avg_sq, self._decays()
        parts = self._begin_step(gradients, *state, adds_decay=False)
        step = updates.accumulate(self.step, Tensor(1.0))[0]
        beta2, own_rate = 1 - step**-self.decay_rate, minimum(1e-6 * step if self.warmup_init else 1e-2, rsqrt(step))
        for weight, g, given_rate, average, rows, columns, whole, decay in parts:
            rate = own_rate if self.relative_step else given_rate
            if self.scale_parameter:
                rate = rate * maximum(_root_mean_square(weight), self.eps[1])
            squares = g * g + self.eps[0]
            if weight.ndim > 1:
                by_row = updates.update_ema(rows, mean(squares, -1), beta2)
                by_column = updates.update_ema(columns, mean(squares, -2), beta2)
                direction = g * rsqrt(by_row / mean(by_row, -1, True))[..., None] * rsqrt(by_column)[..., None, :]
            else:
                direction = g * rsqrt(updates.update_ema(whole, squares, beta2))
            direction = rate * direction / maximum(_root_mean_square(direction) / self.clip_threshold, 1)
            if self.beta1:
                direction = updates.update_ema(average, direction, self.beta1)
            assign(
                weight, weight - (direction if decay is None else direction + weight * (rate * decay / self.loss_scale))
            )
        return True
