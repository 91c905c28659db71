"""Initializers: rules that fill a new weight."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mscc.ir.dtypes import Array, float32
from mscc.names import explains_missing_names
from mscc.ops.operands import check_choice
from mscc.ops.random.generators import source
from mscc.tensors.parameter import Parameter
from mscc.tensors.tensor import Tensor, as_dtype
from mscc.tensors.trace import NeedsRunTime, current


class Initializer:
    """Fills an array in place when it is called. A subclass defines `_initialize(self, arr)`."""

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def _initialize(self, arr: Array) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _initialize(self, arr)")

    def __call__(self, arr: Array) -> None:
        if current.trace.is_staging and type(self) not in (Constant, Zero, One, Identity, Dirac):
            raise NeedsRunTime("this initializer must draw anew on each call")
        self._initialize(arr)


class Constant(Initializer):
    """Fills a tensor with one value."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def _initialize(self, arr: Array) -> None:
        arr[...] = np.asarray(self.value)


class Zero(Constant):
    """Fills a tensor with zeros."""

    def __init__(self) -> None:
        super().__init__(0)


class One(Constant):
    """Fills a tensor with ones."""

    def __init__(self) -> None:
        super().__init__(1)


class Uniform(Initializer):
    """Draws uniformly between `-scale` and `scale`."""

    def __init__(self, scale: float = 0.07) -> None:
        self.scale = scale

    def _initialize(self, arr: Array) -> None:
        arr[...] = source.generator.uniform(-self.scale, self.scale, arr.shape)


class Normal(Initializer):
    """Draws from a normal distribution with standard deviation `sigma`."""

    def __init__(self, sigma: float = 0.01, mean: float = 0.0) -> None:
        self.sigma, self.mean = sigma, mean

    def _initialize(self, arr: Array) -> None:
        arr[...] = source.generator.normal(self.mean, self.sigma, arr.shape)


class TruncatedNormal(Normal):
    """Draws from a normal distribution, truncated to the absolute bounds `a` and `b`."""

    def __init__(self, sigma: float = 0.01, mean: float = 0.0, a: float = -2.0, b: float = 2.0) -> None:
        super().__init__(sigma, mean)
        if not (sigma >= 0 and a <= b and math.isfinite(mean)):
            raise ValueError(f"no truncated normal has sigma={sigma}, mean={mean}, a={a} and b={b}")
        self.a, self.b = a, b

    def _initialize(self, arr: Array) -> None:
        draws = np.zeros(arr.size)
        if self.sigma and self.a < self.b:
            low, high = ((bound - self.mean) / self.sigma for bound in (self.a, self.b))
            draws = _normal_between(low, high, arr.size) if high > 0 else -_normal_between(-high, -low, arr.size)
        arr[...] = np.clip(self.mean + self.sigma * draws, self.a, self.b).reshape(arr.shape)


def _normal_between(low: float, high: float, count: int) -> Array:
    """Draws standard normal numbers in an interval whose end is positive.

    It rejects from whichever of three proposals fits (Robert, 1995), so that a narrow or far interval is as quick.
    """
    random, nearest = source.generator, max(low, 0.0)
    draws, pending = np.empty(count), np.arange(count)
    while pending.size:
        if (high - low) * (nearest + 1) < 2:
            fresh = random.uniform(low, high, pending.size)
            is_kept = random.exponential(size=pending.size) >= (fresh - nearest) * (fresh + nearest) / 2
        elif low > 0:
            rate = (low + math.hypot(low, 2)) / 2
            fresh = low + random.exponential(1 / rate, pending.size)
            is_kept = (random.exponential(size=pending.size) >= (fresh - rate) ** 2 / 2) & (fresh <= high)
        else:
            fresh = random.standard_normal(pending.size)
            is_kept = (low <= fresh) & (fresh <= high)
        draws[pending] = fresh
        pending = pending[~is_kept]
    return draws


def _assignment(arr: Array, num: Any) -> Array:
    """Fills the array. Initializers that users write import this, and the next functions, by these names."""
    arr[...] = num
    return arr


def _calculate_fan_in_and_fan_out(shape: tuple[int, ...]) -> tuple[int, int]:
    """Returns how many inputs reach an output, and the reverse, for a weight of shape (out, in, ...)."""
    if len(shape) < 2:
        raise ValueError(f"this initializer needs a weight of rank 2 or more, not of shape {list(shape)}")
    return math.prod(shape[1:]), shape[0] * math.prod(shape[2:])


def _calculate_in_and_out(arr: Array) -> tuple[int, int]:
    return _calculate_fan_in_and_fan_out(arr.shape)


def _calculate_correct_fan(shape: tuple[int, ...], mode: str) -> int:
    check_choice("mode", mode.lower(), "fan_in", "fan_out")
    return _calculate_fan_in_and_fan_out(shape)[mode.lower() == "fan_out"]


def _calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """Returns the factor by which weights must grow to keep a signal's variance. `param` is a leaky ReLU's slope."""
    slope = 0.01 if param is None else param
    linear = ("linear", "sigmoid", *(f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)))
    gains = {"leaky_relu": math.sqrt(2 / (1 + slope**2)), "relu": math.sqrt(2), "tanh": 5 / 3}
    check_choice("nonlinearity", nonlinearity, *gains, *linear)
    return gains.get(nonlinearity, 1.0)


def _init_random_uniform(a: float, b: float, shape: Any) -> Array:
    return np.asarray(source.generator.uniform(a, b, shape), np.float32)


def _init_random_normal(mean: float, sigma: float, shape: Any) -> Array:
    return np.asarray(source.generator.normal(mean, sigma, shape), np.float32)


class XavierNormal(Initializer):
    """Draws from a normal distribution with variance `2 * gain**2 / (fan_in + fan_out)`."""

    def __init__(self, gain: float = 1) -> None:
        self.gain = gain

    def _deviation(self, arr: Array) -> float:
        return self.gain * math.sqrt(2 / sum(_calculate_fan_in_and_fan_out(arr.shape)))

    def _initialize(self, arr: Array) -> None:
        Normal(self._deviation(arr))(arr)


class XavierUniform(XavierNormal):
    """Draws uniformly, with variance `2 * gain**2 / (fan_in + fan_out)`."""

    def _initialize(self, arr: Array) -> None:
        Uniform(math.sqrt(3) * self._deviation(arr))(arr)


class HeNormal(Initializer):
    """Draws from a normal distribution with variance `gain**2 / fan`, where the gain suits the nonlinearity."""

    def __init__(self, negative_slope: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu") -> None:
        check_choice("mode", mode, "fan_in", "fan_out")
        self.negative_slope, self.mode, self.nonlinearity = negative_slope, mode, nonlinearity
        self.gain = _calculate_gain(nonlinearity, negative_slope)

    def _deviation(self, arr: Array) -> float:
        return self.gain / math.sqrt(_calculate_correct_fan(arr.shape, self.mode))

    def _initialize(self, arr: Array) -> None:
        Normal(self._deviation(arr))(arr)


class HeUniform(HeNormal):
    """Draws uniformly, with variance `gain**2 / fan`, where the gain suits the nonlinearity."""

    def _initialize(self, arr: Array) -> None:
        Uniform(math.sqrt(3) * self._deviation(arr))(arr)


class Orthogonal(Initializer):
    """Builds a matrix whose rows, or columns if they are fewer, are orthogonal and of length `gain`."""

    def __init__(self, gain: float = 1.0) -> None:
        self.gain = gain

    def _initialize(self, arr: Array) -> None:
        rows, cols = arr.shape[0], _calculate_fan_in_and_fan_out(arr.shape)[0]
        q, r = np.linalg.qr(source.generator.standard_normal((max(rows, cols), min(rows, cols))))
        q = q * np.sign(np.diag(r))
        arr[...] = self.gain * (q.T if rows < cols else q).reshape(arr.shape)


class VarianceScaling(Initializer):
    """Draws with variance `scale / fan`, where `mode` picks "fan_in", "fan_out" or "fan_avg"."""

    # The deviation of a standard normal distribution that is cut at ±2.
    _CUT_DEVIATION = 0.8796256610342398

    def __init__(self, scale: float = 1.0, mode: str = "fan_in", distribution: str = "truncated_normal") -> None:
        check_choice("mode", mode, "fan_in", "fan_out", "fan_avg")
        check_choice("distribution", distribution, "uniform", "truncated_normal", "untruncated_normal")
        if scale <= 0:
            raise ValueError(f"scale must be positive, but is {scale}")
        self.scale, self.mode, self.distribution = scale, mode, distribution

    def _initialize(self, arr: Array) -> None:
        fan_in, fan_out = _calculate_fan_in_and_fan_out(arr.shape)
        fan = {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}[self.mode]
        deviation = math.sqrt(self.scale / max(1, fan))
        wider = deviation / self._CUT_DEVIATION
        rules = {
            "uniform": Uniform(math.sqrt(3) * deviation),
            "truncated_normal": TruncatedNormal(wider, a=-2 * wider, b=2 * wider),
            "untruncated_normal": Normal(deviation),
        }
        rules[self.distribution](arr)


class Identity(Initializer):
    """Builds a matrix with ones on its diagonal."""

    def _initialize(self, arr: Array) -> None:
        check_choice("the rank of a weight that Identity fills", arr.ndim, 2)
        arr[...] = np.eye(arr.shape[0], arr.shape[1])


class Sparse(Initializer):
    """Draws a normal matrix, in which the fraction `sparsity` of each column is zero."""

    def __init__(self, sparsity: float, sigma: float = 0.01) -> None:
        if not 0 <= sparsity <= 1:
            raise ValueError(f"sparsity lies between 0 and 1, but is {sparsity}")
        self.sparsity, self.sigma = sparsity, sigma

    def _initialize(self, arr: Array) -> None:
        check_choice("the rank of a weight that Sparse fills", arr.ndim, 2)
        Normal(self.sigma)(arr)
        for column in arr.T:
            column[source.generator.permutation(len(column))[: math.ceil(self.sparsity * len(column))]] = 0


class Dirac(Initializer):
    """Builds filters with which a convolution in `groups` groups passes its input through."""

    def __init__(self, groups: int = 1) -> None:
        self.groups = groups

    def _initialize(self, arr: Array) -> None:
        check_choice("the rank of a weight that Dirac fills", arr.ndim, 3, 4, 5)
        if len(arr) % self.groups:
            raise ValueError(f"{len(arr)} filters do not form {self.groups} equal groups")
        width = len(arr) // self.groups
        arr[...] = 0
        for group, channel in np.ndindex(self.groups, min(width, arr.shape[1])):
            arr[(group * width + channel, channel, *(size // 2 for size in arr.shape[2:]))] = 1


_KINDS = (
    *(Zero, One, Uniform, Normal, TruncatedNormal, XavierNormal, XavierUniform, HeNormal, HeUniform),
    *(Orthogonal, VarianceScaling, Identity, Dirac),
)
_BY_NAME: dict[str, type] = {"zeros": Zero, "ones": One, **{kind.__name__.lower(): kind for kind in _KINDS}}


def _register(*aliases: str) -> Callable[[type], type]:
    """Returns a decorator that lets `initializer` take a user's Initializer by its name, or by these."""

    def add(kind: type) -> type:
        _BY_NAME.update({name.lower().replace("_", ""): kind for name in (kind.__name__, *aliases)})
        return kind

    return add


def _fill(init: Any, array: Array) -> None:
    if isinstance(init, str):
        name = init.lower().replace("_", "")
        check_choice("an initializer's name", name, *_BY_NAME)
        init = _BY_NAME[name]()
    elif isinstance(init, int | float | complex | np.number | Tensor):
        init = Constant(init)
    elif not isinstance(init, Initializer):
        raise TypeError(f"an initializer is a Tensor, a name, a number or an Initializer, not {type(init).__name__}")
    init(array)


def initializer(init: Any, shape: Any = None, dtype: Any = float32) -> Tensor:
    """Returns a tensor filled by an Initializer, its name or a number. A tensor of this shape is returned as it is."""
    sizes = () if shape is None else tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    if isinstance(init, Tensor):
        if shape is not None and init.shape != sizes:
            raise ValueError(f"the initial tensor has shape {list(init.shape)}, but {list(sizes)} is needed")
        return init
    array = np.zeros(sizes, as_dtype(dtype).numpy)
    _fill(init, array)
    return Tensor.from_numpy(array)


Parameter._initialize = staticmethod(_fill)


__getattr__ = explains_missing_names(globals())
