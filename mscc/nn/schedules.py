"""Learning rates that change with the step: as Cells that compute them, and as lists that hold one for each step."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mscc.ir.dtypes import float32, float64
from mscc.nn.cell import Cell
from mscc.nn.layers import check_positive
from mscc.nn.optim.optimizer import check_not_negative
from mscc.ops.math.elementwise import cast, cos, exp, floor, maximum, minimum
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import eagerly


class LearningRateSchedule(Cell):
    """Gives a learning rate as a function of the step. A subclass defines `construct(self, global_step)`."""

    def __init__(self) -> None:
        super().__init__()


class _Formula(LearningRateSchedule):
    def _rate(self, step: Tensor) -> Tensor:
        raise NotImplementedError

    def construct(self, global_step: Any) -> Tensor:
        return cast(self._rate(cast(global_step, float64)), float32)

    def _by_epoch(self, total_step: int, step_per_epoch: int) -> list[float]:
        """Returns the rate for each step, if only a whole epoch counts as one."""
        check_positive(total_step=total_step, step_per_epoch=step_per_epoch)
        with eagerly():
            return list(self._rate(Tensor(np.arange(total_step) // step_per_epoch, float64)).tolist())


class _Decay(_Formula):
    def __init__(self, learning_rate: float, decay_rate: float, decay_steps: int, is_stair: bool = False) -> None:
        super().__init__()
        check_not_negative(learning_rate=learning_rate, decay_rate=decay_rate)
        check_positive(decay_steps=decay_steps)
        self.learning_rate, self.decay_rate = learning_rate, decay_rate
        self.decay_steps, self.is_stair = decay_steps, is_stair

    def _periods(self, step: Tensor) -> Tensor:
        return floor(step / self.decay_steps) if self.is_stair else step / self.decay_steps


class ExponentialDecayLR(_Decay):
    """Computes `learning_rate * decay_rate ** p`, with `p = step / decay_steps`, rounded down if `is_stair`."""

    def _rate(self, step: Tensor) -> Tensor:
        return self.learning_rate * self.decay_rate ** self._periods(step)


class NaturalExpDecayLR(_Decay):
    """Computes `learning_rate * exp(-decay_rate * p)`, with `p = step / decay_steps`, rounded down if `is_stair`."""

    def _rate(self, step: Tensor) -> Tensor:
        return self.learning_rate * exp(-self.decay_rate * self._periods(step))


class InverseDecayLR(_Decay):
    """Computes `learning_rate / (1 + decay_rate * p)`, with `p = step / decay_steps`, rounded down if `is_stair`."""

    def _rate(self, step: Tensor) -> Tensor:
        return self.learning_rate / (1 + self.decay_rate * self._periods(step))


class CosineDecayLR(_Formula):
    """Falls from `max_lr` to `min_lr` along half a cosine of `decay_steps`, and stays there."""

    def __init__(self, min_lr: float, max_lr: float, decay_steps: int) -> None:
        super().__init__()
        check_positive(decay_steps=decay_steps)
        if not 0 <= min_lr < max_lr:
            raise ValueError(f"min_lr must lie in [0, max_lr), but they are {min_lr} and {max_lr}")
        self.min_lr, self.max_lr, self.decay_steps = min_lr, max_lr, decay_steps

    def _rate(self, step: Tensor) -> Tensor:
        angle = math.pi * minimum(step / self.decay_steps, 1)
        return self.min_lr + 0.5 * (self.max_lr - self.min_lr) * (1 + cos(angle))


class PolynomialDecayLR(_Formula):
    """Falls to `end_learning_rate` as `(1 - step / decay_steps) ** power`.

    With `update_decay_steps`, each time that `decay_steps` have passed, as many are added.
    """

    def __init__(
        self,
        learning_rate: float,
        end_learning_rate: float,
        decay_steps: int,
        power: float,
        update_decay_steps: bool = False,
    ) -> None:
        super().__init__()
        check_not_negative(learning_rate=learning_rate, end_learning_rate=end_learning_rate, power=power)
        check_positive(decay_steps=decay_steps)
        self.learning_rate, self.end_learning_rate, self.power = learning_rate, end_learning_rate, power
        self.decay_steps, self.update_decay_steps = decay_steps, update_decay_steps

    def _rate(self, step: Tensor) -> Tensor:
        periods = step / self.decay_steps
        share = periods / maximum(periods.ceil(), 1) if self.update_decay_steps else minimum(periods, 1)
        return (self.learning_rate - self.end_learning_rate) * (1 - share) ** self.power + self.end_learning_rate


class WarmUpLR(_Formula):
    """Rises evenly from zero to `learning_rate` in `warmup_steps`."""

    def __init__(self, learning_rate: float, warmup_steps: int) -> None:
        super().__init__()
        check_not_negative(learning_rate=learning_rate)
        check_positive(warmup_steps=warmup_steps)
        self.learning_rate, self.warmup_steps = learning_rate, warmup_steps

    def _rate(self, step: Tensor) -> Tensor:
        return self.learning_rate * minimum(step / self.warmup_steps, 1)


def piecewise_constant_lr(milestone: Sequence[int], learning_rates: Sequence[float]) -> list[float]:
    """Returns each rate, repeated until the step reaches its milestone."""
    lengths = [end - start for start, end in itertools.pairwise((0, *milestone))]
    if len(milestone) != len(learning_rates) or any(length <= 0 for length in lengths):
        raise ValueError("the milestones must be positive and ascend, and each must have one learning rate")
    return [rate for rate, length in zip(learning_rates, lengths, strict=True) for _ in range(length)]


def exponential_decay_lr(
    learning_rate: float,
    decay_rate: float,
    total_step: int,
    step_per_epoch: int,
    decay_epoch: int,
    is_stair: bool = False,
) -> list[float]:
    """Returns `ExponentialDecayLR` by epochs, as a rate for each step."""
    return ExponentialDecayLR(learning_rate, decay_rate, decay_epoch, is_stair)._by_epoch(total_step, step_per_epoch)


def natural_exp_decay_lr(
    learning_rate: float,
    decay_rate: float,
    total_step: int,
    step_per_epoch: int,
    decay_epoch: int,
    is_stair: bool = False,
) -> list[float]:
    """Returns `learning_rate * exp(-decay_rate * epoch)` for each step.

    With `is_stair` it falls once in `decay_epoch`.
    """
    schedule = NaturalExpDecayLR(learning_rate, decay_rate * decay_epoch, decay_epoch, is_stair)
    return schedule._by_epoch(total_step, step_per_epoch)


def inverse_decay_lr(
    learning_rate: float,
    decay_rate: float,
    total_step: int,
    step_per_epoch: int,
    decay_epoch: int,
    is_stair: bool = False,
) -> list[float]:
    """Returns `InverseDecayLR` by epochs, as a rate for each step."""
    return InverseDecayLR(learning_rate, decay_rate, decay_epoch, is_stair)._by_epoch(total_step, step_per_epoch)


def cosine_decay_lr(
    min_lr: float, max_lr: float, total_step: int, step_per_epoch: int, decay_epoch: int
) -> list[float]:
    """Returns `CosineDecayLR` by epochs, as a rate for each step."""
    return CosineDecayLR(min_lr, max_lr, decay_epoch)._by_epoch(total_step, step_per_epoch)


def polynomial_decay_lr(
    learning_rate: float,
    end_learning_rate: float,
    total_step: int,
    step_per_epoch: int,
    decay_epoch: int,
    power: float,
    update_decay_epoch: bool = False,
) -> list[float]:
    """Returns `PolynomialDecayLR` by epochs, as a rate for each step."""
    schedule = PolynomialDecayLR(learning_rate, end_learning_rate, decay_epoch, power, update_decay_epoch)
    return schedule._by_epoch(total_step, step_per_epoch)


def warmup_lr(learning_rate: float, total_step: int, step_per_epoch: int, warmup_epoch: int) -> list[float]:
    """Returns `WarmUpLR` by epochs, as a rate for each step."""
    return WarmUpLR(learning_rate, warmup_epoch)._by_epoch(total_step, step_per_epoch)
