"""Schedulers, whose `step` writes new learning rates into an optimizer's groups.

All their state is in Parameters, so a step can be compiled, and causes no recompilation.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from mscc.experimental.optim.optimizer import Optimizer
from mscc.ir.dtypes import float64, int64
from mscc.names import explains_missing_names
from mscc.nn.layers import check_positive
from mscc.nn.optim.optimizer import check_not_negative, setting
from mscc.ops.arrays.creation import ones_like
from mscc.ops.math.elementwise import cast, cos, equal, floor, log, maximum, minimum, where
from mscc.ops.operands import check_choice
from mscc.tensors.mutation import assign
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import Watched, invoke


class _Scheduler(Watched):
    def __init__(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"a scheduler needs an optimizer of experimental.optim, not {type(optimizer).__name__}")
        self.optimizer, self._last_lr = optimizer, tuple(optimizer.lrs)

    def _by_group(self, name: str, value: Any) -> tuple[Any, ...]:
        values = tuple(value) if isinstance(value, list | tuple) else (value,) * len(self._last_lr)
        if len(values) != len(self._last_lr):
            raise ValueError(f"the optimizer has {len(self._last_lr)} groups, but {name} has {len(values)} items")
        return values

    def _write(self, rates: Sequence[Any]) -> None:
        for parameter, rate in zip(self._last_lr, rates, strict=True):
            assign(parameter, rate)

    def get_last_lr(self) -> list[Tensor]:
        """Returns each group's learning rate."""
        return [Tensor(rate) for rate in self._last_lr]


class LRScheduler(_Scheduler):
    """A subclass defines `get_lr()`, which gives each group's rate at `last_epoch`, perhaps from `base_lrs`."""

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        super().__init__(optimizer)
        for group in optimizer.param_groups:
            if "initial_lr" not in group:
                if last_epoch != -1:
                    raise KeyError("to resume a schedule, each of the optimizer's groups needs its 'initial_lr'")
                group["initial_lr"] = float(group["lr"])
        self.base_lrs = tuple(float(group["initial_lr"]) for group in optimizer.param_groups)
        self.last_epoch = setting(last_epoch, f"last_epoch_{type(self).__name__}", float64)
        self.step()

    def get_lr(self) -> Sequence[Any]:
        """Returns each group's rate at `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr")

    def _from_start(self) -> Sequence[Any]:
        """Returns the rates in closed form, whatever they were before."""
        return list(invoke(self.get_lr))

    def step(self, epoch: Any = None) -> None:
        """Goes on by one epoch, or to `epoch`."""
        assign(self.last_epoch, self.last_epoch + 1 if epoch is None else epoch)
        self._write(invoke(self.get_lr) if epoch is None else self._from_start())


class _ByFactor(LRScheduler):
    """The rate is its base times a factor. A step applies the factor's change, so that schedulers can be chained."""

    # What the rate is where the factor is zero.
    eta_min = 0.0

    def _factor(self, epoch: Tensor) -> Tensor:
        raise NotImplementedError

    def _from_start(self) -> list[Tensor]:
        return [self.eta_min + (base - self.eta_min) * self._factor(self.last_epoch) for base in self.base_lrs]

    def get_lr(self) -> list[Tensor]:
        """Returns each group's rate at `last_epoch`, from the one before."""
        now = self._factor(self.last_epoch)
        before = where(self.last_epoch > 0, self._factor(maximum(self.last_epoch - 1, 0)), 1)
        return [
            where(
                equal(before, 0),
                rate + (base - self.eta_min) * now,
                self.eta_min + (rate - self.eta_min) * now / before,
            )
            for rate, base in zip(self._last_lr, self.base_lrs, strict=True)
        ]


class StepLR(_ByFactor):
    """Multiplies the rate by `gamma` once in `step_size` epochs."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        check_positive(step_size=step_size)
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Tensor) -> Tensor:
        return self.gamma ** (epoch // self.step_size)


class ExponentialLR(StepLR):
    """Multiplies the rate by `gamma` at each epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        super().__init__(optimizer, 1, gamma, last_epoch)


class MultiStepLR(_ByFactor):
    """Multiplies the rate by `gamma` at each of the `milestones`."""

    def __init__(
        self, optimizer: Optimizer, milestones: Sequence[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones, self.gamma = tuple(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Tensor) -> Tensor:
        return self.gamma ** cast((epoch >= Tensor(self.milestones, float64)).sum(), float64)


class ConstantLR(_ByFactor):
    """Multiplies the rate by `factor` for the first `total_iters` epochs."""

    def __init__(self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1) -> None:
        if not 0 <= factor <= 1:
            raise ValueError(f"factor lies between 0 and 1, but is {factor}")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Tensor) -> Tensor:
        return where(epoch < self.total_iters, self.factor, ones_like(epoch))


class LinearLR(_ByFactor):
    """Moves the rate's factor evenly from `start_factor` to `end_factor` in `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        check_positive(total_iters=total_iters)
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1):
            raise ValueError(f"the factors must lie in (0, 1] and [0, 1], but are {start_factor} and {end_factor}")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Tensor) -> Tensor:
        return self.start_factor + (self.end_factor - self.start_factor) * minimum(epoch / self.total_iters, 1)


class PolynomialLR(_ByFactor):
    """Takes the rate to zero as `(1 - epoch / total_iters) ** power`."""

    def __init__(self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1) -> None:
        check_positive(total_iters=total_iters)
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Tensor) -> Tensor:
        return (1 - minimum(epoch / self.total_iters, 1)) ** self.power


def _half_cosine(share: Tensor) -> Tensor:
    return where(equal(share % 2, 1), 0, (1 + cos(math.pi * share)) / 2)


class CosineAnnealingLR(_ByFactor):
    """Takes the rate to `eta_min` along half a cosine of `T_max` epochs, and then back again."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        check_positive(T_max=T_max)
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Tensor) -> Tensor:
        return _half_cosine(epoch / self.T_max)


class CosineAnnealingWarmRestarts(_ByFactor):
    """Follows half cosines down to `eta_min`: the first lasts `T_0` epochs, each next one `T_mult` times as long."""

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0, last_epoch: int = -1
    ) -> None:
        check_positive(T_0=T_0, T_mult=T_mult)
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Tensor) -> Tensor:
        if self.T_mult == 1:
            return _half_cosine(epoch % self.T_0 / self.T_0)
        grown = epoch / self.T_0 * (self.T_mult - 1) + 1
        # The margin keeps a rounded logarithm from missing a restart.
        stretch = self.T_mult ** floor(log(grown) / math.log(self.T_mult) + 1e-12)
        return _half_cosine((grown / stretch - 1) / (self.T_mult - 1))

    def get_lr(self) -> list[Tensor]:
        """Returns each group's rate at `last_epoch`."""
        return self._from_start()


class LambdaLR(LRScheduler):
    """Multiplies the first rate by `lr_lambda(epoch)`. Each group may have a function of its own."""

    def __init__(self, optimizer: Optimizer, lr_lambda: Any, last_epoch: int = -1) -> None:
        _Scheduler.__init__(self, optimizer)
        self.lr_lambdas = self._by_group("lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def _scaled(self, rates: Sequence[Any]) -> list[Any]:
        return [rate * invoke(factor, self.last_epoch + 0) for rate, factor in zip(rates, self.lr_lambdas, strict=True)]

    def get_lr(self) -> list[Any]:
        """Returns each group's rate at `last_epoch`."""
        return self._scaled(self.base_lrs)


class MultiplicativeLR(LambdaLR):
    """Multiplies the rate by `lr_lambda(epoch)` at each epoch. Each group may have a function of its own."""

    def get_lr(self) -> list[Any]:
        """Returns each group's rate at `last_epoch`, from the one before."""
        pairs = zip(self._scaled(self._last_lr), self._last_lr, strict=True)
        return [where(self.last_epoch > 0, new, old) for new, old in pairs]


class CyclicLR(LRScheduler):
    """Moves the rate from `base_lr` up to `max_lr` and down again. `mode`, or else `scale_fn`, scales that swing."""

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: Any,
        max_lr: Any,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[Tensor], Any] | None = None,
        scale_mode: str = "cycle",
        last_epoch: int = -1,
    ) -> None:
        _Scheduler.__init__(self, optimizer)
        self.up, self.down = step_size_up, step_size_up if step_size_down is None else step_size_down
        check_positive(step_size_up=self.up, step_size_down=self.down)
        check_choice("scale_mode", scale_mode, "cycle", "iterations")
        if scale_fn is None:
            check_choice("mode", mode, "triangular", "triangular2", "exp_range")
        self.mode, self.gamma, self.scale_fn, self.scale_mode = mode, gamma, scale_fn, scale_mode
        self.limits = tuple(zip(self._by_group("base_lr", base_lr), self._by_group("max_lr", max_lr), strict=True))
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Tensor]:
        """Returns each group's rate at `last_epoch`."""
        cycle, place = self.last_epoch // (self.up + self.down) + 1, self.last_epoch % (self.up + self.down)
        height = minimum(place / self.up, (self.up + self.down - place) / self.down)
        if self.scale_fn is not None:
            height = height * invoke(self.scale_fn, cycle if self.scale_mode == "cycle" else self.last_epoch + 0)
        elif self.mode != "triangular":
            height = height * (0.5 ** (cycle - 1) if self.mode == "triangular2" else self.gamma**self.last_epoch)
        return [low + (high - low) * height for low, high in self.limits]


class SequentialLR(LRScheduler):
    """Runs one scheduler after another. At each milestone the next begins, from the optimizer's first rates."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int], last_epoch: int = -1
    ) -> None:
        owners = [getattr(each, "optimizer", None) for each in schedulers]
        if len(schedulers) != len(milestones) + 1 or any(owner is not optimizer for owner in owners):
            raise ValueError("the schedulers must belong to this optimizer, and have a milestone between each two")
        self.schedulers, self.starts = tuple(schedulers), (0, *milestones)
        super().__init__(optimizer, last_epoch)

    def _chosen(self, rates_of: Callable[[LRScheduler], Sequence[Any]]) -> list[Tensor]:
        chosen: list[Any] = list(self._last_lr)
        for scheduler, start in zip(self.schedulers, self.starts, strict=True):
            assign(scheduler.last_epoch, maximum(self.last_epoch - start, 0))
            pairs = zip(rates_of(scheduler), chosen, strict=True)
            chosen = [where(self.last_epoch >= start, cast(new, float64), old) for new, old in pairs]
        return chosen

    def _from_start(self) -> list[Tensor]:
        return self._chosen(lambda scheduler: scheduler._from_start())

    def get_lr(self) -> list[Tensor]:
        """Returns each group's rate at `last_epoch`."""
        is_start = equal(self.last_epoch, Tensor(self.starts, float64)).any()
        self._write([where(is_start, base, rate) for base, rate in zip(self.base_lrs, self._last_lr, strict=True)])
        return self._chosen(lambda scheduler: invoke(scheduler.get_lr))


class ReduceLROnPlateau(_Scheduler):
    """Multiplies the rate by `factor` when a metric has not improved for more than `patience` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: Any = 0,
        eps: float = 1e-8,
    ) -> None:
        super().__init__(optimizer)
        check_choice("mode", mode, "min", "max")
        check_choice("threshold_mode", threshold_mode, "rel", "abs")
        check_not_negative(patience=patience, cooldown=cooldown)
        if not 0 <= factor < 1:
            raise ValueError(f"factor must lie in [0, 1), but is {factor}")
        self.factor, self.patience, self.cooldown, self.eps = factor, patience, cooldown, eps
        self.threshold, self.threshold_mode, self.min_lrs = threshold, threshold_mode, self._by_group("min_lr", min_lr)
        self._sign = 1 if mode == "min" else -1
        self.best = setting(self._sign * math.inf, "best", float64)
        self.wait = setting(0, "wait", int64)
        self.cooldown_counter = setting(0, "cooldown_counter", int64)

    def step(self, metrics: Any) -> None:
        """Ends an epoch that gave this metric."""
        metric, margin = Tensor(metrics, float64).reshape(()), self._sign * self.threshold
        goal = self.best * (1 - margin) if self.threshold_mode == "rel" else self.best - margin
        is_better = self._sign * metric < self._sign * goal
        waited = where(is_better | (self.cooldown_counter > 0), 0, self.wait + 1)
        is_due = waited > self.patience
        assign(self.best, where(is_better, metric, self.best))
        assign(self.wait, where(is_due, 0, waited))
        assign(self.cooldown_counter, where(is_due, self.cooldown, maximum(self.cooldown_counter - 1, 0)))
        for rate, least in zip(self._last_lr, self.min_lrs, strict=True):
            lower = maximum(rate * self.factor, least)
            assign(rate, where(is_due & (rate - lower > self.eps), lower, rate))


__getattr__ = explains_missing_names(globals())
