"""Random tensors.

Each element is a hash of its position and of a counter. The counter lives in a Parameter and advances with each
draw, so that compiled code gives new numbers at every call, and the same numbers as eager code after `set_seed`.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.frontend import arithmetic
from mscc.frontend.mutation import assign
from mscc.frontend.parameter import Parameter
from mscc.frontend.shapes import as_shape, as_size, broadcast_shapes
from mscc.frontend.tensor import Tensor, as_tensor, wrap
from mscc.ir import DType, Shape, product
from mscc.ir.dtypes import bfloat16, float32, float64, int64, uint32, uint64
from mscc.ops.creation import dtype_or
from mscc.ops.elementwise import cast, cos, log, sqrt, where
from mscc.ops.layout import dims_of, one_sequence, reshaped
from mscc.ops.operands import floats, read
from mscc.ops.registry import operator, operator_class

# SplitMix64 (Steele, Lea and Flood, 2014): the step between counters, and the rounds of its output function.
_STEP = 0x9E3779B97F4A7C15
_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))


class _Source:
    """The state behind every random number: a counter for operators, and a generator for initializers."""

    def __init__(self) -> None:
        self.seed: int | None = None
        self.generator = np.random.default_rng()
        self.counter = Parameter(self.next_counter(), name="random_counter", requires_grad=False)
        vars(self.counter)["_is_random_state"] = True  # vmap gives each example a counter of its own.

    def next_counter(self) -> Any:
        return np.array(self.generator.integers(2**63), np.int64)


source = _Source()


def set_seed(seed: int) -> None:
    """Makes random operators, initializers and NumPy's global generator repeat from here."""
    if not isinstance(seed, int) or isinstance(seed, bool):
        raise TypeError(f"a seed is an int, not {type(seed).__name__}")
    if seed < 0:
        raise ValueError(f"a seed cannot be negative, but is {seed}")
    source.seed, source.generator = seed, np.random.default_rng(seed)
    assign(source.counter, source.next_counter())
    np.random.seed(seed % 2**32)


def get_seed() -> int | None:
    """What `set_seed` was last given."""
    return source.seed


def _mixed(bits: Tensor) -> Tensor:
    for shift, multiplier in _ROUNDS:
        bits = (bits ^ arithmetic.shift_right(bits, shift)) * multiplier
    return bits ^ as_tensor(arithmetic.shift_right(bits, 31))


def _bits(shape: Shape, seed: int | None, stream: int = 0) -> Tensor:
    """64 random bits for each element. An operator's own seed makes it a pure function."""
    if seed is None:
        counter = cast(source.counter, uint64)
        assign(source.counter, source.counter + 1)
    else:
        counter = cast(2 * seed + stream, uint64)
    places = reshaped(wrap(p.iota(size=product(shape), dtype=uint64)), shape)
    return _mixed(places * _STEP + _mixed(counter * _STEP + _STEP))


def _uniform(shape: Shape, dtype: DType, seed: int | None, stream: int = 0) -> Tensor:
    if not dtype.is_float:
        raise ValueError(f"these random numbers are floats, not {dtype.name}")
    # No more bits than the dtype holds exactly, so that nothing rounds up to 1.
    precision = 8 if dtype is bfloat16 else np.finfo(dtype.numpy).nmant + 1
    top = arithmetic.shift_right(_bits(shape, seed, stream), 64 - precision)
    return cast(top if dtype is float64 else cast(top, uint32), dtype) * 2.0**-precision


def _normal(shape: Shape, dtype: DType, seed: int | None) -> Tensor:
    """The Box-Muller transform."""
    if not dtype.is_float:
        raise ValueError(f"these random numbers are floats, not {dtype.name}")
    radius, angle = (_uniform(shape, dtype if dtype is float64 else float32, seed, stream) for stream in (0, 1))
    return cast(sqrt(-2 * log(1 - radius)) * cos(angle * (2 * math.pi)), dtype)


@operator()
def rand(*size: Any, dtype: Any = None, seed: int | None = None) -> Tensor:
    """Uniform numbers in [0, 1)."""
    return _uniform(as_shape(one_sequence(size)), dtype_or(dtype, float32), seed)


@operator()
def rand_like(input: Any, seed: int | None = None, *, dtype: Any = None) -> Tensor:
    """Uniform numbers in [0, 1), in the shape and by default the dtype of `input`."""
    return _uniform(dims_of(input), dtype_or(dtype, as_tensor(input).dtype), seed)


@operator()
def randn(*size: Any, dtype: Any = None, seed: int | None = None) -> Tensor:
    """Normal numbers of mean 0 and variance 1."""
    return _normal(as_shape(one_sequence(size)), dtype_or(dtype, float32), seed)


@operator()
def randn_like(input: Any, seed: int | None = None, *, dtype: Any = None) -> Tensor:
    """Normal numbers, in the shape of `input`."""
    return _normal(dims_of(input), dtype_or(dtype, float32), seed)


@operator()
def standard_normal(shape: Any, seed: int | None = None) -> Tensor:
    """Normal numbers of mean 0 and variance 1."""
    return randn(shape, seed=seed)


@operator_class("StandardNormal", init=["seed", "seed2"])
def _standard_normal(shape: Any, seed: int = 0, seed2: int = 0) -> Tensor:
    """Normal numbers of mean 0 and variance 1."""
    return randn(shape, seed=(seed << 32) + seed2 or None)


@operator()
def normal(shape: Any, mean: Any, stddev: Any, seed: int | None = None) -> Tensor:
    """Normal numbers of this mean and standard deviation."""
    dims = broadcast_shapes(as_shape(shape), broadcast_shapes(dims_of(mean), dims_of(stddev)))
    return as_tensor(_normal(dims, float32, seed) * stddev + mean)


@operator()
def randint(low: Any, high: Any, size: Any, seed: int | None = None, *, dtype: Any = None) -> Tensor:
    """Uniform integers in [low, high)."""
    first, last = cast(low, int64), cast(high, int64)
    p.require(read(first < last), ValueError, "low must be less than high")
    return cast(cast(_bits(as_shape(size), seed) % cast(last - first, uint64), int64) + first, dtype_or(dtype, int64))


@operator()
def uniform(shape: Any, minval: Any, maxval: Any, seed: int | None = None, dtype: Any = float32) -> Tensor:
    """Uniform numbers in [minval, maxval)."""
    if dtype_or(dtype, float32).is_integer:
        return randint(minval, maxval, shape, seed, dtype=dtype)
    dims = broadcast_shapes(as_shape(shape), broadcast_shapes(dims_of(minval), dims_of(maxval)))
    return cast(_uniform(dims, dtype_or(dtype, float32), seed) * (maxval - minval) + minval, dtype)


@operator()
def randperm(n: Any, seed: int = 0, offset: int = 0, dtype: Any = int64) -> Tensor:
    """The numbers below `n` in a random order."""
    return cast(wrap(p.sort_order(read(_bits((as_size(n),), (seed << 32) + offset if seed > 0 else None)))), dtype)


@operator()
def dropout(input: Any, p: float = 0.5, training: bool = True, seed: int | None = None) -> Tensor:
    """Zeroes each element with probability `p`, and scales the others to keep the mean."""
    if not 0 <= p <= 1:
        raise ValueError(f"a probability lies between 0 and 1, but is {p}")
    if not training or p == 0:
        return as_tensor(input)
    x = floats(input)
    return where(_uniform(dims_of(x), float32, seed) >= p, x * (1 / (1 - p) if p < 1 else 0), 0)
