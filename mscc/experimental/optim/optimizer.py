"""The optimizer whose groups of Parameters may change their settings between steps."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from mscc.nn.optim.optimizer import Stepper, check_not_negative, setting
from mscc.tensors.mutation import assign
from mscc.tensors.parameter import Parameter, ParameterTuple
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import epoch


class _Group(dict[str, Any]):
    """A new rate is written to its Parameter. Any other change makes compiled code look at the settings again."""

    def __setitem__(self, key: str, value: Any) -> None:
        if key == "lr" and isinstance(self.get(key), Parameter):
            assign(self[key], value)
        else:
            super().__setitem__(key, value)
            epoch.count += 1

    def update(self, *args: Any, **kwargs: Any) -> None:
        for key, value in dict(*args, **kwargs).items():
            self[key] = value


class Optimizer(Stepper):
    """Holds `param_groups`: dicts of "params" and of settings, which start as `defaults`. "lr" is a Parameter.

    A subclass defines `construct(gradients)`, where the gradients are in the order of `parameters`.
    """

    _updates_weights = True

    def __init__(self, params: Any, defaults: Mapping[str, Any]) -> None:
        super().__init__(auto_prefix=False)
        given = list(params)
        if not given:
            raise ValueError("an optimizer needs at least one Parameter")
        self.defaults = dict(defaults)
        self.param_groups: list[dict[str, Any]] = []
        self.parameters, self.lrs, self.group_start_id = ParameterTuple(), ParameterTuple(), [0]
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            Optimizer.add_param_group(self, group)

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Adds a group: a dict with "params" and the settings in which it differs from the defaults."""
        group = {"params": None, **self.defaults, **param_group}
        weights = ParameterTuple([group["params"]] if isinstance(group["params"], Parameter) else group["params"])
        if len({*map(id, weights), *map(id, self.parameters)}) < len(weights) + len(self.parameters):
            raise ValueError("a Parameter is given to the optimizer more than once")
        rate = float(group["lr"]) if isinstance(group["lr"], Tensor) else group["lr"]
        check_not_negative(lr=rate, weight_decay=group.get("weight_decay", 0))
        self._check(group)
        group.update(params=list(weights), lr=setting(rate, f"learning_rate_group_{len(self.param_groups)}"))
        self.param_groups = [*self.param_groups, _Group(group)]
        self.parameters, self.lrs = (
            ParameterTuple((*self.parameters, *weights)),
            ParameterTuple((*self.lrs, group["lr"])),
        )
        self.group_start_id = [*self.group_start_id, len(self.parameters)]

    def _check(self, group: Mapping[str, Any]) -> None:
        """Raises if the group's settings make no sense."""
