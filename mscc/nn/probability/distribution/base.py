"""What all distributions share: their parameters, and the functions that follow from others."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from mscc import ops
from mscc.ir.dtypes import float32
from mscc.nn.cell import Cell
from mscc.ops.operands import check_choice
from mscc.tensors.parameter import Parameter
from mscc.tensors.tensor import Tensor, as_dtype, as_tensor
from mscc.tensors.trace import current, invoke

_FUNCTIONS = """cdf cross_entropy entropy get_dist_args get_dist_type kl_loss log_cdf log_prob log_survival mean mode
prob sample sd survival_function var""".split()


def _log_complement(x: Any) -> Any:
    return ops.log(-ops.expm1(x))


# For each function, how it follows from another that a subclass has.
_DERIVED = {
    "prob": {"log_prob": ops.exp},
    "log_prob": {"prob": ops.log},
    "sd": {"var": ops.sqrt},
    "var": {"sd": ops.square},
    "cdf": {"log_cdf": ops.exp, "survival_function": lambda x: 1 - x, "log_survival": lambda x: -ops.expm1(x)},
    "log_cdf": {"cdf": ops.log, "survival_function": lambda x: ops.log1p(-x), "log_survival": _log_complement},
    "survival_function": {"log_survival": ops.exp, "cdf": lambda x: 1 - x, "log_cdf": lambda x: -ops.expm1(x)},
    "log_survival": {"survival_function": ops.log, "cdf": lambda x: ops.log1p(-x), "log_cdf": _log_complement},
}


class Distribution(Cell):
    """Is the base of the distributions. Each function takes, last, parameters that replace the distribution's own.

    A subclass defines `_log_prob`, `_sample` and the like; what follows from those, such as `prob`, it may leave out.
    `param["param_dict"]` has its parameters by name. A call `distribution("mean")` is `distribution.mean()`.
    """

    def __init__(self, seed: int | None, dtype: Any, name: str, param: Mapping[str, Any]) -> None:
        super().__init__()
        self.name, self.seed, self.dtype = name, seed or 0, None if dtype is None else as_dtype(dtype)
        self.parameters = {key: value for key, value in param.items() if key != "self" and not key.startswith("_")}
        given = list(param.get("param_dict", {}).values())
        known = [as_tensor(each) for each in given if each is not None]
        first = next((as_tensor(each).dtype for each in given if hasattr(each, "dtype")), self.dtype or float32)
        self.parameter_type = first if first.is_float and (first is self.dtype or first.itemsize < 8) else float32
        self.is_scalar_batch = all(isinstance(each, int | float | None) for each in given)
        is_complete = given and len(known) == len(given)
        self.batch_shape = self.broadcast_shape = functools.reduce(ops.add, known).shape if is_complete else None
        self.parameter_names: tuple[str, ...] = ()
        self._defaults: dict[str, Any] = {}

    def _add_parameter(self, value: Any, name: str) -> Any:
        """Notes the value that a function uses when it is given none. A Parameter stays one, and can be trained."""
        tensor = value if value is None or isinstance(value, Parameter) else Tensor(value, self.parameter_type)
        self.parameter_names, self._defaults = (*self.parameter_names, name), {**self._defaults, name: tensor}
        return tensor

    def _require(self, holds: Any, message: str) -> None:
        """Checks the constructor's arguments, where their values are known."""
        if not current.trace.is_staging and not holds.all():
            raise ValueError(f"for {self.name}, {message}")

    def _get_dist_args(self, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        given = dict(zip(self.parameter_names, args, strict=False)) | kwargs
        return tuple(own if given.get(name) is None else given[name] for name, own in self._defaults.items())

    def _get_dist_type(self) -> str:
        return type(self).__name__

    def _check_param_type(self, *args: Any) -> Any:
        """Returns the parameters for one call, broadcast to one shape; or the one parameter."""
        chosen = Distribution._get_dist_args(self, *args)
        for name, value in zip(self.parameter_names, chosen, strict=True):
            if value is None:
                raise ValueError(f"{self.name} needs `{name}`, either when it is made or in the call")
        tensors = [ops.cast(each, self.parameter_type) for each in chosen]
        if len(tensors) == 1:
            return tensors[0]
        zeros = functools.reduce(ops.add, map(ops.zeros_like, tensors))
        return tuple(ops.broadcast_to(each, zeros.shape) for each in tensors)

    def _check_value(self, value: Any, name: str) -> Tensor:
        return as_tensor(value)

    def _check_other(self, dist: str) -> None:
        check_choice("the other distribution", dist, self._get_dist_type())

    def _evaluate(self, function: str, *args: Any, **kwargs: Any) -> Any:
        for source, convert in {function: lambda x: x, **_DERIVED.get(function, {})}.items():
            if own := getattr(self, f"_{source}", None):
                return convert(invoke(own, *args, **kwargs))
        raise NotImplementedError(f"{self.name} has no `{function}`")

    def construct(self, name: str, *args: Any, **kwargs: Any) -> Any:
        check_choice("the function", name, *_FUNCTIONS)
        return self._evaluate(name, *args, **kwargs)

    def sample(self, *args: Any, **kwargs: Any) -> Any:
        """Draws a tensor whose shape is the first argument, by default `()`, and then the parameters' shape."""
        return self._evaluate("sample", *args, **kwargs)

    def prob(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        """Returns the density or the probability at `value`."""
        return self._evaluate("prob", value, *args, **kwargs)

    def log_prob(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        """Returns the logarithm of `prob`."""
        return self._evaluate("log_prob", value, *args, **kwargs)

    def cdf(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        """Returns the probability of at most `value`."""
        return self._evaluate("cdf", value, *args, **kwargs)

    def log_cdf(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        """Returns the logarithm of `cdf`."""
        return self._evaluate("log_cdf", value, *args, **kwargs)

    def survival_function(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        """Returns the probability of more than `value`."""
        return self._evaluate("survival_function", value, *args, **kwargs)

    def log_survival(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        """Returns the logarithm of `survival_function`."""
        return self._evaluate("log_survival", value, *args, **kwargs)

    def mean(self, *args: Any, **kwargs: Any) -> Any:
        """Returns the expected value."""
        return self._evaluate("mean", *args, **kwargs)

    def mode(self, *args: Any, **kwargs: Any) -> Any:
        """Returns the likeliest value."""
        return self._evaluate("mode", *args, **kwargs)

    def sd(self, *args: Any, **kwargs: Any) -> Any:
        """Returns the standard deviation."""
        return self._evaluate("sd", *args, **kwargs)

    def var(self, *args: Any, **kwargs: Any) -> Any:
        """Returns the variance."""
        return self._evaluate("var", *args, **kwargs)

    def entropy(self, *args: Any, **kwargs: Any) -> Any:
        """Returns the entropy, in nats."""
        return self._evaluate("entropy", *args, **kwargs)

    def kl_loss(self, dist: str, *args: Any, **kwargs: Any) -> Any:
        """Returns KL(self || other). `dist` names the other's class, which is this one's; its parameters come next."""
        return self._evaluate("kl_loss", dist, *args, **kwargs)

    def cross_entropy(self, dist: str, *args: Any, **kwargs: Any) -> Any:
        """Returns `entropy` plus `kl_loss`, and has the arguments of the second."""
        return self._evaluate("cross_entropy", dist, *args, **kwargs)

    def get_dist_args(self, *args: Any, **kwargs: Any) -> Any:
        """Returns the parameters that a call with these would use."""
        return self._evaluate("get_dist_args", *args, **kwargs)

    def get_dist_type(self) -> Any:
        """Returns the name by which `kl_loss` knows its class."""
        return self._evaluate("get_dist_type")
