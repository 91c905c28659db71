"""What all optimizers share: groups of Parameters, learning rates, weight decay and the scale of the loss."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from mscc.ir.dtypes import float32, int32
from mscc.nn.cell import Cell
from mscc.nn.containers import CellList
from mscc.ops.arrays.layout import dims_of, identity
from mscc.ops.math.complex_numbers import as_parameters
from mscc.ops.math.elementwise import minimum, where
from mscc.ops.math.reductions import any_, mean
from mscc.ops.operands import check_choice, check_offers
from mscc.ops.program.state import assign_add
from mscc.staging.objects.source import only_forwards
from mscc.tensors.hypermap import HyperMap, Map
from mscc.tensors.mutation import assign, exclusively
from mscc.tensors.parameter import Parameter, ParameterTuple
from mscc.tensors.shapes import require_equal
from mscc.tensors.tensor import Tensor, as_tensor
from mscc.tensors.trace import invoke

Gradients = Sequence[Tensor]


def check_not_negative(**settings: Any) -> None:
    """Raises unless each setting is a number of at least zero."""
    for name, value in settings.items():
        if not isinstance(value, int | float | np.number):
            raise TypeError(f"{name} is a number, not {type(value).__name__}")
        if value < 0:
            raise ValueError(f"{name} cannot be negative, but is {value}")


def check_gradients(gradients: Gradients, parameters: Sequence[Parameter]) -> None:
    """Raises unless there is a gradient of the right shape for each Parameter."""
    if len(gradients) != len(parameters):
        raise ValueError(f"the optimizer has {len(parameters)} Parameters, but got {len(gradients)} gradients")
    for gradient, weight in zip(gradients, parameters, strict=True):
        own, wanted = dims_of(gradient), dims_of(weight)
        for a, b in zip((len(own), *own), (len(wanted), *wanted), strict=False):
            require_equal(a, b, f"`{weight.name}` has shape ", wanted, ", but its gradient has ", own)


def setting(value: Any, name: str, dtype: Any = float32) -> Parameter:
    """Returns a Parameter that is not trained."""
    return Parameter(Tensor(value, dtype), name=name, requires_grad=False)


def opt_init_args_register(init: Callable[..., None]) -> Callable[..., None]:
    """Decorates an optimizer's `__init__`, so that `init_args` keeps its arguments but for the Parameters."""

    @functools.wraps(init)
    def register(self: Any, *args: Any, **kwargs: Any) -> None:
        given = inspect.signature(init).bind(self, *args, **kwargs)
        given.apply_defaults()
        self.init_args = {name: value for name, value in list(given.arguments.items())[1:] if name != "params"}
        init(self, *args, **kwargs)

    return register


def state_beside(weights: ParameterTuple, prefix: str, init: Any) -> ParameterTuple:
    """Returns new state for each weight. The parts of a complex one are two weights, so both start at `init`."""
    state = weights.clone(prefix, init)
    for each in state:
        if each.dtype.is_complex:
            assign(each, each * (1 + 1j))
    return state


class _RateTable(Cell):
    """Holds one rate, or one for each step. The last stays when they run out."""

    def __init__(self, learning_rate: Parameter) -> None:
        super().__init__(auto_prefix=False)
        self.learning_rate = learning_rate

    def construct(self, global_step: Tensor) -> Tensor:
        rates = self.learning_rate
        return rates[minimum(global_step, rates.shape[0] - 1)] if rates.ndim else rates


def _as_rate(rate: Any, name: str) -> Parameter | Cell:
    if isinstance(rate, Cell):
        return rate
    rates = np.asarray(list(rate) if isinstance(rate, Iterable) and not isinstance(rate, Tensor) else rate)
    if rates.dtype.kind not in "iuf":
        raise TypeError(f"a learning rate is a number, a sequence of numbers or a schedule, not {rate!r}")
    if rates.ndim > 1 or not rates.size or (rates < 0).any():
        raise ValueError("a learning rate is a number, a sequence of numbers or a schedule, and cannot be negative")
    return _RateTable(setting(rates, name)) if rates.ndim else setting(rates, name)


class Stepper(Cell):
    """Takes one step on its `parameters` each time that it is called. The steps of several threads take turns."""

    parameters: ParameterTuple

    @only_forwards
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        check_offers("an optimizer", self, "set up by `super().__init__(...)`", "parameters")
        return exclusively(self.parameters, super().__call__, *args, **kwargs)


class Optimizer(Stepper):
    """Updates Parameters in place when it is called with their gradients. A subclass defines `construct(gradients)`.

    `parameters` holds Parameters, or groups of them: dicts with "params", and perhaps "lr", "weight_decay" and
    "grad_centralization". Without groups, weight decay spares the Parameters that have "beta" or "gamma" in their
    names. A rate is a number, a sequence with one for each step, or a Cell of the step; a decay is a number or a Cell.
    """

    _updates_weights = True

    # Optimizers written for MindSpore ask for these.
    use_parallel = False
    _target = "CPU"
    assignadd = staticmethod(assign_add)
    map_, map_reverse = Map(), Map(reverse=True)
    hyper_map, hyper_map_reverse = HyperMap(), HyperMap(reverse=True)

    def __init__(self, learning_rate: Any, parameters: Any, weight_decay: Any = 0.0, loss_scale: float = 1.0) -> None:
        super().__init__(auto_prefix=False)
        if loss_scale <= 0:
            raise ValueError(f"loss_scale must be positive, but is {loss_scale}")
        given = list(parameters)
        if not given:
            raise ValueError("an optimizer needs at least one Parameter")
        self.loss_scale, self.need_scale = loss_scale, loss_scale != 1
        self.reciprocal_scale = Tensor(1 / loss_scale, float32)
        self.global_step = setting([0], "global_step", int32)
        self.global_step_increase_tensor = Tensor([1], int32)
        self.is_group = isinstance(given[0], dict)
        groups = given if self.is_group else [{"params": given}]
        rows = self._rows_of(groups, _as_rate(learning_rate, "learning_rate"), weight_decay)
        weights, rates, decays, flags, self.grad_centralization_flags = zip(*rows, strict=True)

        self.is_group_lr = any("lr" in group for group in groups)
        self.dynamic_lr = any(isinstance(rate, Cell) for rate in rates)
        self.learning_rate: Any = rates[0]
        if self.is_group_lr:
            del self.learning_rate
            tables = (rate if isinstance(rate, Cell) else _RateTable(rate) for rate in rates)
            self.learning_rate = CellList(tables, auto_prefix=False) if self.dynamic_lr else ParameterTuple(rates)
        self.parameters = self._parameters = ParameterTuple(weights)
        self.param_length, self.optim_filter = len(weights), (True,) * len(weights)

        self.dynamic_weight_decay = any(isinstance(decay, Cell) for decay in decays)
        self.weight_decay: Any = decays if self.is_group else decays[0]
        self.decay_flags = (
            flags if self.is_group else tuple("beta" not in x.name and "gamma" not in x.name for x in weights)
        )
        self.exec_weight_decay = self._has_decay = any(flags)

    @property
    def target(self) -> str:
        """Returns where MindSpore would apply a sparse gradient. It changes nothing here."""
        return self._target

    @target.setter
    def target(self, value: str) -> None:
        self._set_base_target(value)

    def _set_base_target(self, value: str) -> None:
        check_choice("target", value, "CPU", "GPU", "Ascend")
        self._target = value

    def _as_decay(self, decay: Any) -> tuple[Tensor | Cell, bool]:
        if isinstance(decay, Cell):
            return decay, True
        check_not_negative(weight_decay=decay)
        return Tensor(decay * self.loss_scale, float32), bool(decay > 0)

    def _rows_of(self, groups: list[dict[str, Any]], default_rate: Any, default_decay: Any) -> list[tuple[Any, ...]]:
        """Returns, for each Parameter: itself, its rate, its decay, whether that acts, and whether to centre its
        gradient.
        """
        rows: dict[int, tuple[Any, ...]] = {}
        order = None
        for number, group in enumerate(groups):
            if unknown := group.keys() - {"params", "lr", "weight_decay", "order_params", "grad_centralization"}:
                raise KeyError(f"a group of Parameters has no setting {', '.join(sorted(unknown))}")
            if "order_params" in group:
                order = list(group["order_params"])
                continue
            if "params" not in group:
                raise ValueError(f'group {number} has no "params", which lists its Parameters')
            rate = _as_rate(group["lr"], f"learning_rate_group_{number}") if "lr" in group else default_rate
            decay = self._as_decay(group.get("weight_decay", default_decay))
            for parameter in ParameterTuple(group["params"]):
                if id(parameter) in rows:
                    raise RuntimeError(f"`{parameter.name}` is given to the optimizer more than once")
                rows[id(parameter)] = parameter, rate, *decay, group.get("grad_centralization", False)
        if not rows or (order is not None and sorted(map(id, order)) != sorted(rows)):
            raise ValueError("the groups must hold a Parameter, and order_params just the Parameters of the groups")
        return list(rows.values()) if order is None else [rows[id(parameter)] for parameter in order]

    def _now(self, sources: Iterable[Any], factor: float = 1) -> tuple[Any, ...]:
        """Returns each setting as it is, or a schedule's value at this step."""

        @functools.cache
        def value(schedule: Cell) -> Any:
            return as_tensor(invoke(schedule, self.global_step[0])).reshape(()) * factor

        return tuple(value(each) if isinstance(each, Cell) else each for each in sources)

    def get_lr(self) -> Any:
        """Returns the learning rate of the coming step; with rates by group, one for each Parameter."""
        return self._now(self.learning_rate) if self.is_group_lr else self._now([self.learning_rate])[0]

    def get_lr_parameter(self, param: Any) -> Any:
        """Returns what holds the rate of a Parameter, or a list of those for a list: a Parameter, or a schedule."""
        if isinstance(param, list):
            return [self.get_lr_parameter(each) for each in param]
        positions = [at for at, own in enumerate(self.parameters) if own is param]
        if not positions:
            raise ValueError(f"the optimizer does not update {param}")
        return self.learning_rate[positions[0]] if self.is_group_lr else self.learning_rate

    def get_weight_decay(self) -> Any:
        """Returns the weight decay of the coming step, times `loss_scale`; with groups, one for each Parameter."""
        decays = self._now(self.weight_decay if self.is_group else [self.weight_decay], self.loss_scale)
        return decays if self.is_group else decays[0]

    def _is_dynamic_lr_or_weight_decay(self) -> bool:
        return self.dynamic_lr or self.dynamic_weight_decay

    def _rates(self) -> Sequence[Tensor]:
        rates = invoke(self.get_lr)
        return rates if isinstance(rates, tuple | list) else [rates] * self.param_length

    def _decays(self) -> list[Tensor | None]:
        """Returns each Parameter's decay, if it has one."""
        decays = self.get_weight_decay() if self.is_group else [self.get_weight_decay()] * self.param_length
        return [
            decay if flag and self._has_decay else None for decay, flag in zip(decays, self.decay_flags, strict=True)
        ]

    def decay_weight(self, gradients: Gradients) -> tuple[Tensor, ...]:
        """Adds the gradient of the weight decay, at the scale of the loss."""
        if not self.exec_weight_decay:
            return tuple(gradients)
        rows = zip(gradients, self.parameters, self._decays(), strict=True)
        return tuple(g if decay is None else g + weight * decay for g, weight, decay in rows)

    def gradients_centralization(self, gradients: Gradients) -> tuple[Tensor, ...]:
        """In the groups that ask for it, takes from the gradient of each convolution filter its mean."""
        rows = zip(gradients, self.grad_centralization_flags, strict=True)
        return tuple(g - mean(g, tuple(range(1, g.ndim)), True) if flag and g.ndim > 2 else g for g, flag in rows)

    def scale_grad(self, gradients: Gradients) -> tuple[Tensor, ...]:
        """Undoes `loss_scale`."""
        return tuple(g * (1 / self.loss_scale) if self.need_scale else g for g in gradients)

    def flatten_gradients(self, gradients: Gradients) -> Gradients:
        """Returns the gradients as they are: mscc never joins Parameters into blocks, and has no sparse gradients."""
        return gradients

    _grad_sparse_indices_deduplicate = flatten_gradients

    def _state(self, prefix: str, init: Any = "zeros") -> ParameterTuple:
        """Returns a tensor of state beside each Parameter."""
        return state_beside(self.parameters, prefix, init)

    @contextlib.contextmanager
    def _sparing_unused_rows(self, gradients: Gradients, *state: Sequence[Any], is_on: bool = True) -> Iterator[None]:
        """A step in here leaves alone the rows of a sparse table, and of its `state`, that have no gradient."""
        check_gradients(gradients, self.parameters)
        kept = []
        for gradient, weight, *own in zip(gradients, self.parameters, *state, strict=True):
            if is_on and weight._is_sparse:
                is_used = any_(gradient != 0, 1, True)
                kept += [(each, identity(each), is_used) for each in (weight, *own) if each is not None]
        yield
        for each, old, is_used in kept:
            assign(each, where(is_used, each, old))

    def _begin_step(
        self, gradients: Gradients, *state: Sequence[Any], adds_decay: bool = True
    ) -> list[tuple[Any, ...]]:
        """Counts the step. Gives each Parameter with its prepared gradient, its rate, and its part of `state`."""
        check_gradients(gradients, self.parameters)
        prepared = self.scale_grad(
            self.gradients_centralization(self.decay_weight(gradients) if adds_decay else gradients)
        )
        rows = [
            tuple(map(as_parameters, row)) for row in zip(self.parameters, prepared, self._rates(), *state, strict=True)
        ]
        assign(self.global_step, self.global_step + 1)
        return rows
