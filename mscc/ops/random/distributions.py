"""Random tensors that are a formula in uniform numbers. Wherever they take a `seed`, a Generator will do too."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import DType, Shape
from mscc.ir.dtypes import HALVES, float32, float64, int32, int64, uint64
from mscc.ops.arrays.creation import dtype_or
from mscc.ops.arrays.layout import dims_of, one_sequence
from mscc.ops.arrays.padding import padded, require_at_most
from mscc.ops.math.elementwise import cast, equal, erfinv, exp, log, where
from mscc.ops.operands import read
from mscc.ops.random.generators import PRECISIONS, Draw, Generator, float_only, seed_of_class
from mscc.ops.registry import operator, operator_class, tensor_method
from mscc.tensors.mutation import assign
from mscc.tensors.precision import keeps_weights
from mscc.tensors.shapes import as_shape, as_size, broadcast_shapes, broadcast_to
from mscc.tensors.tensor import Tensor, as_tensor, wrap

Seed = int | Generator | None


def require_all(condition: Any, message: str) -> None:
    """Raises ValueError, now or at run time, unless it holds for every element."""
    if isinstance(condition, bool | np.bool_):
        if not condition:
            raise ValueError(message)
    else:
        holds = read(condition)
        p.require(p.reduce_all(holds, axes=tuple(range(holds.rank))), ValueError, message)


def shape_with(shape: Any, *parameters: Any) -> Shape:
    """Returns what a shape and a distribution's parameters broadcast to."""
    dims = as_shape(shape)
    for parameter in parameters:
        dims = broadcast_shapes(dims, dims_of(parameter))
    return dims


def _wide(dtype: DType) -> DType:
    return float32 if float_only(dtype) in HALVES else dtype


def _by_shape(name: str, draw: Callable[[Any, Seed], Tensor]) -> None:
    def seeded(shape: Any, seed: int = 0, seed2: int = 0) -> Tensor:
        return draw(shape, seed_of_class(seed, seed2))

    seeded.__doc__ = draw.__doc__
    operator_class(name, init=["seed", "seed2"])(seeded)


@operator()
def rand(*size: Any, dtype: Any = None, seed: Seed = None) -> Tensor:
    """Draws uniform numbers in [0, 1)."""
    return Draw.next(seed).uniform(as_shape(one_sequence(size)), dtype_or(dtype, float32))


@operator()
def rand_like(input: Any, seed: Seed = None, *, dtype: Any = None) -> Tensor:
    """Draws uniform numbers in [0, 1), in the shape and by default the dtype of `input`."""
    return Draw.next(seed).uniform(dims_of(input), dtype_or(dtype, as_tensor(input).dtype))


@operator_class("UniformReal", init=["seed", "seed2"])
def _uniform_real(shape: Any, seed: int = 0, seed2: int = 0) -> Tensor:
    """Draws uniform numbers in [0, 1)."""
    return rand(shape, seed=seed_of_class(seed, seed2))


@operator()
def randn(*size: Any, dtype: Any = None, seed: Seed = None) -> Tensor:
    """Draws normal numbers of mean 0 and variance 1."""
    return Draw.next(seed).normal(as_shape(one_sequence(size)), dtype_or(dtype, float32))


@operator()
def randn_like(input: Any, seed: Seed = None, *, dtype: Any = None) -> Tensor:
    """Draws normal numbers, in the shape of `input`."""
    return Draw.next(seed).normal(dims_of(input), dtype_or(dtype, float32))


@operator()
def standard_normal(shape: Any, seed: Seed = None) -> Tensor:
    """Draws normal numbers of mean 0 and variance 1."""
    return randn(shape, seed=seed)


@operator()
def standard_laplace(shape: Any, seed: Seed = None) -> Tensor:
    """Draws numbers of density `exp(-abs(x)) / 2`."""
    return laplace(shape, 0, 1, seed)


_by_shape("StandardNormal", standard_normal)
_by_shape("StandardLaplace", standard_laplace)


@operator()
def normal(shape: Any, mean: Any, stddev: Any, seed: Seed = None) -> Tensor:
    """Draws normal numbers of this mean and standard deviation."""
    return as_tensor(Draw.next(seed).normal(shape_with(shape, mean, stddev), float32) * stddev + mean)


@operator()
def laplace(shape: Any, mean: Any, lambda_param: Any, seed: Seed = None) -> Tensor:
    """Draws numbers of density `exp(-abs(x - mean) / lambda_param) / (2 * lambda_param)`."""
    place = 2 * Draw.next(seed).open_uniform(shape_with(shape, mean, lambda_param))
    return as_tensor(cast(where(place < 1, log(place), -log(2 - place)), float32) * lambda_param + mean)


@operator_class("TruncatedNormal", init=["dtype", "seed", "seed2"])
def _truncated_normal(shape: Any, dtype: Any = float32, seed: int = 0, seed2: int = 0) -> Tensor:
    """Draws normal numbers of mean 0 and variance 1, but only those within 2 of the mean."""
    place = 2 * Draw.next(seed_of_class(seed, seed2)).open_uniform(as_shape(shape)) - 1
    return cast(erfinv(place * math.erf(math.sqrt(2))) * math.sqrt(2), float_only(dtype_or(dtype, float32)))


def _integers(low: Any, high: Any, shape: Shape, seed: Seed, dtype: DType) -> Tensor:
    first, last = cast(low, int64), cast(high, int64)
    require_all(first < last, "low must be less than high")
    if dtype.is_integer and dtype is not uint64:
        limits = np.iinfo(dtype.numpy)
        require_all((first >= int(limits.min)) & (last - 1 <= int(limits.max)), f"the range does not fit {dtype.name}")
    return cast(cast(Draw.next(seed).bits(shape) % cast(last - first, uint64), int64) + first, dtype)


@operator()
def randint(low: Any, high: Any, size: Any, seed: Seed = None, *, dtype: Any = None) -> Tensor:
    """Draws uniform integers in [low, high)."""
    return _integers(low, high, shape_with(size, low, high), seed, dtype_or(dtype, int64))


@operator()
def randint_like(input: Any, low: Any, high: Any, seed: Seed = None, *, dtype: Any = None) -> Tensor:
    """Draws uniform integers in [low, high), in the shape and by default the dtype of `input`."""
    return _integers(low, high, dims_of(input), seed, dtype_or(dtype, as_tensor(input).dtype))


@operator_class("UniformInt", init=["seed", "seed2"])
def _uniform_int(shape: Any, minval: Any, maxval: Any, seed: int = 0, seed2: int = 0) -> Tensor:
    """Draws uniform integers in [minval, maxval), as int32."""
    return randint(minval, maxval, shape, seed_of_class(seed, seed2), dtype=int32)


@operator()
def uniform(shape: Any, minval: Any, maxval: Any, seed: Seed = None, dtype: Any = float32) -> Tensor:
    """Draws uniform numbers in [minval, maxval)."""
    wanted = dtype_or(dtype, float32)
    if wanted.is_integer:
        return randint(minval, maxval, shape, seed, dtype=wanted)
    fractions = Draw.next(seed).uniform(shape_with(shape, minval, maxval), _wide(wanted))
    found = cast(fractions * (maxval - minval) + minval, wanted)
    # What has rounded up to the end of the range goes round to its start.
    return where(equal(found, cast(maxval, wanted)), cast(minval, wanted), found)


def _fixed_or_next(seed: Seed) -> Draw:
    """Starts a draw for the operators whose seed decides the result, and not a sequence of results."""
    return Draw.next(seed) if seed is None or isinstance(seed, Generator) else Draw.fixed(seed_of_class(seed) or 0)


@operator()
def bernoulli(input: Any, p: Any = 0.5, seed: Seed = None) -> Tensor:
    """Draws ones with probability `p`, and otherwise zeros, like `input`. With a seed, it is the same at every call."""
    require_all((p >= 0) & (p <= 1), "a probability lies between 0 and 1")
    chances = wrap(broadcast_to(read(cast(p, float64)), dims_of(input)))
    return cast(_fixed_or_next(seed).uniform(dims_of(input), float64) < chances, as_tensor(input).dtype)


@operator_class("Bernoulli", init=["seed", "offset"])
def _bernoulli(input: Any, p: Any = 0.5, seed: int = -1, offset: int = 0) -> Tensor:
    """Draws ones with probability `p`, and otherwise zeros, in the shape and the dtype of `input`."""
    return bernoulli(input, p, seed_of_class(max(seed, 0), offset))


@tensor_method("bernoulli")
def _bernoulli_method(input: Tensor, *, generator: Seed = None) -> Tensor:
    """Draws ones with these probabilities, and otherwise zeros."""
    return bernoulli(input, input, generator)


def _order(size: Any, draw: Draw) -> Tensor:
    return wrap(p.sort_order(read(draw.bits((as_size(size),)))))


@operator("RandpermV2", init=["seed", "offset", "dtype"])
def randperm(n: Any, seed: Any = 0, offset: int = 0, dtype: Any = int64) -> Tensor:
    """Returns the numbers below `n` in a random order. With a seed other than 0 or -1, it is the same at every call."""
    chosen = seed_of_class(max(seed, 0), offset) if isinstance(seed, int) else seed
    return cast(_order(n, _fixed_or_next(chosen)), dtype)


@operator_class("Randperm", init=["max_length", "pad", "dtype"])
def _padded_randperm(n: Any, max_length: int = 1, pad: int = -1, dtype: Any = int32) -> Tensor:
    """Returns the numbers below `n` in a random order, and then `pad` up to `max_length`."""
    order = read(randperm(n, dtype=dtype))
    require_at_most(order.shape[0], max_length, "n is ", order.shape[0], f", but max_length is {max_length}")
    return wrap(p.reshape(padded(order, [(0, max_length - order.shape[0])], pad), shape=(max_length,)))


@operator()
def shuffle(input: Any, seed: Seed = None) -> Tensor:
    """Returns the rows in a random order."""
    x = as_tensor(input)
    return wrap(p.gather(read(x), read(_order(x.shape[0], Draw.next(seed)))) if x.ndim else read(x))


@operator_class("RandomShuffle", init=["seed", "seed2"])
def _shuffle(input: Any, seed: int = 0, seed2: int = 0) -> Tensor:
    """Returns the rows in a random order."""
    return shuffle(input, seed_of_class(seed, seed2))


@tensor_method("uniform")
def _uniform_like(input: Tensor, from_: Any = 0.0, to: Any = 1.0, generator: Seed = None) -> Tensor:
    """Draws uniform numbers in [from_, to), in this tensor's shape and dtype."""
    return uniform(input.shape, from_, to, generator, input.dtype)


@tensor_method("log_normal")
def _log_normal(input: Tensor, mean: float = 1.0, std: float = 2.0) -> Tensor:
    """Draws numbers whose logarithms are normal, in this tensor's shape and dtype."""
    return cast(exp(randn_like(input, dtype=_wide(input.dtype)) * std + mean), input.dtype)


@tensor_method("cauchy")
def _cauchy(input: Tensor, median: float = 0.0, sigma: float = 1.0) -> Tensor:
    """Draws numbers from a Cauchy distribution, in this tensor's shape and dtype."""
    angle = (Draw.next(None).open_uniform(dims_of(input)) - 0.5) * math.pi
    return cast(wrap(p.tan(read(angle))) * sigma + median, float_only(input.dtype))


def _filling(function: Callable[..., Tensor]) -> None:
    """Offers `Tensor.f_`, which writes what the function draws to the tensor."""

    @functools.wraps(function)
    def fill(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return assign(input, function(input, *args, **kwargs))

    tensor_method(function.__name__.lstrip("_"))(keeps_weights(fill))


@_filling
def _uniform_(input: Tensor, from_: Any = 0, to: Any = 1, *, generator: Seed = None) -> Tensor:
    """Fills it with uniform numbers in [from_, to)."""
    return _uniform_like(input, from_, to, generator)


@_filling
def _normal_(input: Tensor, mean: Any = 0, std: Any = 1, *, generator: Seed = None) -> Tensor:
    """Fills it with normal numbers."""
    return cast(randn_like(input, generator, dtype=_wide(input.dtype)) * std + mean, input.dtype)


@_filling
def _bernoulli_(input: Tensor, p: Any = 0.5, *, generator: Seed = None) -> Tensor:
    """Fills it with ones with probability `p`, and otherwise with zeros."""
    return bernoulli(input, p, generator)


@_filling
def _exponential_(input: Tensor, lambd: Any = 1, *, generator: Seed = None) -> Tensor:
    """Fills it with numbers of density `lambd * exp(-lambd * x)`."""
    require_all(lambd > 0, "lambd must be positive")
    return cast(-log(Draw.next(generator).open_uniform(dims_of(input))) / lambd, float_only(input.dtype))


@_filling
def _random_(input: Tensor, from_: Any = 0, to: Any = None, *, generator: Seed = None) -> Tensor:
    """Fills it with uniform integers in [from_, to): by default, up to the largest of a run that its dtype holds."""
    dtype = input.dtype
    if to is None:
        to = (
            min(int(np.iinfo(dtype.numpy).max) + 1, 2**63 - 1)
            if dtype.is_integer
            else 2 ** PRECISIONS.get(dtype, 0) + 1
        )
    return _integers(from_, to, dims_of(input), generator, dtype)
