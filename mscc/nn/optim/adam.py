"""Adam, and the optimizers that share its two moments."""

from __future__ import annotations

from typing import Any

from mscc.ir.dtypes import float32, float64
from mscc.nn.optim.optimizer import Gradients, Optimizer, setting
from mscc.ops.math.elementwise import cast, minimum, sqrt, where
from mscc.ops.training import updates
from mscc.ops.training.clipping import length
from mscc.tensors.mutation import assign

# Lamb trusts a direction at most this far.
_MAX_TRUST = 10


class _TwoMoments(Optimizer):
    def _set_moments(self, beta1: float, beta2: float, eps: float) -> None:
        if not (0 < beta1 < 1 and 0 < beta2 < 1 and eps > 0):
            raise ValueError(f"the betas must lie in (0, 1) and eps must be positive, not {beta1}, {beta2} and {eps}")
        self.beta1, self.beta2, self.eps = beta1, beta2, eps


class Adam(_TwoMoments):
    """Applies the update `w -= learning_rate * sqrt(1 - beta2**t) / (1 - beta1**t) * m / (sqrt(v) + eps)`.

    `use_offload` changes no number, and `use_lazy` spares the unused rows of a sparse `EmbeddingLookup`.
    """

    def __init__(
        self,
        params: Any,
        learning_rate: Any = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        use_locking: bool = False,
        use_nesterov: bool = False,
        weight_decay: Any = 0.0,
        loss_scale: float = 1.0,
        use_amsgrad: bool = False,
        *,
        use_lazy: bool = False,
        use_offload: bool = False,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self._set_moments(beta1, beta2, eps)
        self.use_nesterov, self.use_lazy = use_nesterov, use_lazy
        self.beta1_power = setting(1, "beta1_power")
        self.beta2_power = setting(1, "beta2_power")
        self.moment1 = self._state("moment1")
        self.moment2 = self._state("moment2")
        self.vhat = self._state("vhat") if use_amsgrad else (None,) * self.param_length

    def construct(self, gradients: Gradients) -> bool:
        rows = self._begin_step(gradients, self.moment1, self.moment2, self.vhat)
        assign(self.beta1_power, self.beta1_power * self.beta1)
        assign(self.beta2_power, self.beta2_power * self.beta2)
        correction = updates.adam_correction(self.beta1_power, self.beta2_power)
        with self._sparing_unused_rows(gradients, self.moment1, self.moment2, self.vhat, is_on=self.use_lazy):
            for weight, g, rate, m, v, vhat in rows:
                direction = updates.adam_direction(m, v, g, self.beta1, self.beta2, self.eps, self.use_nesterov, vhat)
                updates.descend(weight, rate * correction, direction)
        return True


class LazyAdam(Adam):
    """Implements `Adam` with `use_lazy`."""

    def __init__(
        self,
        params: Any,
        learning_rate: Any = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        use_locking: bool = False,
        use_nesterov: bool = False,
        weight_decay: Any = 0.0,
        loss_scale: float = 1.0,
    ) -> None:
        settings = (learning_rate, beta1, beta2, eps, use_locking, use_nesterov, weight_decay, loss_scale)
        super().__init__(params, *settings, use_lazy=True)


class AdamWeightDecay(_TwoMoments):
    """Applies the update `w -= learning_rate * (m / (sqrt(v) + eps) + weight_decay * w)`, without bias correction."""

    _prefix = "adam"

    def __init__(
        self,
        params: Any,
        learning_rate: Any = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-6,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay)
        self._set_moments(beta1, beta2, eps)
        self.moments1 = self._state(f"{self._prefix}_m")
        self.moments2 = self._state(f"{self._prefix}_v")

    def _rows(self, gradients: Gradients) -> list[tuple[Any, ...]]:
        decays = [0 if decay is None else decay for decay in self._decays()]
        return self._begin_step(gradients, self.moments1, self.moments2, decays, adds_decay=False)

    def construct(self, gradients: Gradients) -> bool:
        for weight, g, rate, m, v, decay in self._rows(gradients):
            updates.adam_decay_step(weight, m, v, rate, self.beta1, self.beta2, self.eps, decay, g)
        return True


class Lamb(AdamWeightDecay):
    """Implements Adam with a separate weight decay, whose step is scaled to the length of each weight."""

    _prefix = "lamb"

    def construct(self, gradients: Gradients) -> bool:
        rows = self._rows(gradients)
        step = cast(self.global_step[0], float64)
        first_share, second_share = (cast(1 - beta**step, float32) for beta in (self.beta1, self.beta2))
        for weight, g, rate, m, v, decay in rows:
            first, second = updates.update_ema(m, g, self.beta1), updates.update_ema(v, g * g, self.beta2)
            direction = first / first_share / (sqrt(second / second_share) + self.eps) + weight * decay
            own, other = length(weight), length(direction)
            trust = where((own > 0) & (other > 0), minimum(own / other, _MAX_TRUST), 1)
            updates.descend(weight, rate * trust, direction)
        return True


class AdaMax(_TwoMoments):
    """Implements Adam with the decaying largest gradient in place of the root mean square."""

    def __init__(
        self,
        params: Any,
        learning_rate: Any = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        weight_decay: Any = 0.0,
        loss_scale: float = 1.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self._set_moments(beta1, beta2, eps)
        self.beta1_power = setting([1], "beta1_power")
        self.moment1 = self._state("moment1")
        self.moment2 = self._state("moment2")

    def construct(self, gradients: Gradients) -> bool:
        rows = self._begin_step(gradients, self.moment1, self.moment2)
        power = assign(self.beta1_power, self.beta1_power * self.beta1)[0]
        for weight, g, rate, m, v in rows:
            updates.adamax_step(weight, m, v, power, rate, self.beta1, self.beta2, self.eps, g)
        return True
