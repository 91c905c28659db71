"""Random choices by weight, and the distributions that take a loop. No gradient passes through their parameters."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from mscc import primitives as p
from mscc.ir import Shape, TensorType, Value
from mscc.ir.dtypes import bool_, float32, float64, int32, int64
from mscc.ops.arrays.layout import dims_of
from mscc.ops.arrays.padding import require_at_most
from mscc.ops.arrays.searching import searchsorted
from mscc.ops.math.elementwise import cast, exp, lgamma, log, sqrt, where
from mscc.ops.math.reductions import amax
from mscc.ops.operands import floats, read
from mscc.ops.random.distributions import Seed, require_all, shape_with
from mscc.ops.random.generators import Draw, seed_of_class
from mscc.ops.registry import operator, operator_class
from mscc.tensors.shapes import as_shape, as_size, broadcast_to
from mscc.tensors.tensor import Tensor, as_tensor, wrap

# Each attempt succeeds at least two times in three, so no run ever reaches this.
_MAX_ATTEMPTS = 1000
# From this mean on, Poisson numbers come by rejection, and below it by adding up probabilities.
_LARGE_RATE = 10


def _parameter(given: Any, shape: Shape | None = None) -> Tensor:
    constant = p.stop_gradient(read(cast(given, float64)))
    return wrap(constant if shape is None else broadcast_to(constant, shape))


def _any(flags: Tensor) -> Value:
    return p.reduce_any(read(flags), axes=tuple(range(flags.ndim)))


def choose(weights: Any, num_samples: Any, replacement: bool, seed: Seed) -> Tensor:
    """Draws int64 positions along the last axis, each with a probability in proportion to its weight."""
    chances, count = _parameter(weights), as_size(num_samples)
    shape = dims_of(chances)
    if len(shape) not in (1, 2):
        raise ValueError(f"the weights have rank 1 or 2, not {len(shape)}")
    require_all((chances >= 0) & (chances < math.inf), "weights must be finite and not negative")
    peak = amax(chances, -1, True)
    require_all(peak > 0, "each row needs a weight that is positive")
    draw, chances = Draw.next(seed), chances / peak
    if replacement:
        totals = wrap(p.running_sum(read(chances)))
        return searchsorted(totals, draw.open_uniform((*shape[:-1], count)) * amax(totals, -1, True))
    require_at_most(count, shape[-1], "without replacement, ", shape[-1], " weights cannot give ", count, " samples")
    # A race of exponential times. What has no weight never arrives, and comes last.
    times = -log(draw.open_uniform(shape)) / abs(chances)
    return wrap(p.top_positions(read(times), count=count, descending=False))


@operator(method=True)
def multinomial(input: Any, num_samples: Any, replacement: bool = True, seed: Seed = None) -> Tensor:
    """Draws int32 positions along the last axis, each with a probability in proportion to its weight."""
    return cast(choose(input, num_samples, replacement, seed), int32)


@operator_class("Multinomial", init=["seed", "seed2", "dtype"])
def _multinomial(input: Any, num_samples: Any, seed: int = 0, seed2: int = 0, dtype: Any = int32) -> Tensor:
    """Draws `multinomial`, with replacement."""
    return cast(choose(input, num_samples, True, seed_of_class(seed, seed2)), dtype)


@operator("RandomCategorical", init=["dtype"], method=True)
def random_categorical(logits: Any, num_sample: Any, seed: int = 0, dtype: Any = int64) -> Tensor:
    """Draws classes for each row of logits, with the probabilities that their softmax gives."""
    wide = _parameter(logits)
    return cast(choose(exp(wide - amax(wide, -1, True)), num_sample, True, seed_of_class(seed)), dtype)


def _first_accepted(draw: Draw, shape: Shape, propose: Callable[[Draw], tuple[Tensor, Tensor]]) -> Tensor:
    """Returns, for each element, the first of its proposals that is accepted."""
    attempt = draw.attempts()

    def step(iteration: Value, carries: list[Value]) -> list[Value]:
        found, is_open = map(wrap, carries)
        proposal, is_accepted = propose(attempt(wrap(iteration)))
        is_left = is_open & ~is_accepted
        return [_any(is_left), read(where(is_open, proposal, found)), read(is_left)]

    starts = [p.zeros(TensorType(float64, shape)), p.full(TensorType(bool_, shape), True)]
    return wrap(p.repeat_while(_MAX_ATTEMPTS, starts, step)[0])


def _gamma(shape: Shape, concentration: Any, seed: Seed) -> Tensor:
    """Uses Marsaglia and Tsang's method (2000), at scale 1."""
    alpha, draw = _parameter(concentration, shape), Draw.next(seed)
    require_all((alpha > 0) & (alpha < math.inf), "alpha must be positive and finite")
    boost = where(alpha < 1, draw.open_uniform(shape) ** (1 / alpha), 1)
    centre = where(alpha < 1, alpha + 1, alpha) - 1 / 3

    def propose(attempt: Draw) -> tuple[Tensor, Tensor]:
        x = attempt.normal(shape, float64)
        root = 1 + x / sqrt(9 * centre)
        cube = root * root * root
        return centre * cube, (root > 0) & (
            log(attempt.open_uniform(shape)) < x * x / 2 + centre * (1 - cube + log(cube))
        )

    return _first_accepted(draw, shape, propose) * boost


@operator()
def gamma(shape: Any, alpha: Any, beta: Any, seed: Seed = None) -> Tensor:
    """Draws numbers from a gamma distribution of shape `alpha` and scale `beta`."""
    require_all(beta > 0, "beta must be positive")
    return cast(_gamma(shape_with(shape, alpha, beta), alpha, seed) * beta, float32)


@operator_class("Gamma", init=["seed", "seed2"])
def _gamma_class(shape: Any, alpha: Any, beta: Any, seed: int = 0, seed2: int = 0) -> Tensor:
    """Draws numbers from a gamma distribution of shape `alpha` and scale `beta`."""
    return gamma(shape, alpha, beta, seed_of_class(seed, seed2))


@operator()
def random_gamma(shape: Any, alpha: Any, seed: Seed = None) -> Tensor:
    """Draws gamma numbers of scale 1: a tensor like `alpha` for each place in `shape`."""
    return cast(_gamma((*as_shape(shape), *dims_of(alpha)), alpha, seed), floats(alpha).dtype)


@operator_class("RandomGamma", init=["seed", "seed2"])
def _random_gamma(shape: Any, alpha: Any, seed: int = 0, seed2: int = 0) -> Tensor:
    """Draws gamma numbers of scale 1: a tensor like `alpha` for each place in `shape`."""
    return random_gamma(shape, alpha, seed_of_class(seed, seed2))


def _small_poisson(rate: Tensor, draw: Draw) -> Tensor:
    def step(iteration: Value, carries: list[Value]) -> list[Value]:
        count, left, chance = map(wrap, carries)
        # Rounding could leave the sum of all chances a hair below 1.
        goes_on = (left > chance) & (chance > 1e-18)
        following = (
            count + cast(goes_on, float64),
            left - chance,
            chance * rate / (cast(wrap(iteration), float64) + 1),
        )
        return [_any(goes_on), *map(read, following)]

    starts = (rate * 0, draw.open_uniform(dims_of(rate)), exp(-rate))
    return wrap(p.repeat_while(_MAX_ATTEMPTS, list(map(read, starts)), step)[0])


def _large_poisson(rate: Tensor, draw: Draw) -> Tensor:
    """Uses Hörmann's transformed rejection (1993)."""
    shape, b = dims_of(rate), 0.931 + 2.53 * sqrt(rate)
    a, scale = -0.059 + 0.02483 * b, 1.1239 + 1.1328 / (b - 3.4)

    def propose(attempt: Draw) -> tuple[Tensor, Tensor]:
        u, v = attempt.open_uniform(shape) - 0.5, attempt.open_uniform(shape)
        edge = 0.5 - abs(u)
        count = wrap(p.floor(read((2 * a / edge + b) * u + rate + 0.43)))
        is_sure = (edge >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
        is_under = log(v * scale / (a / (edge * edge) + b)) <= count * log(rate) - rate - lgamma(count + 1)
        return count, is_sure | ((count >= 0) & ((edge >= 0.013) | (v <= edge)) & is_under)

    return _first_accepted(draw, shape, propose)


def _poisson(shape: Shape, mean: Any, seed: Seed) -> Tensor:
    rate, draw = _parameter(mean, shape), Draw.next(seed)
    require_all((rate >= 0) & (rate < math.inf), "a rate must be finite and not negative")
    is_small = rate < _LARGE_RATE
    small = _small_poisson(where(is_small, rate, 0), draw)
    return where(is_small, small, _large_poisson(where(is_small, _LARGE_RATE, rate), draw))


@operator()
def poisson(shape: Any, mean: Any, seed: Seed = None) -> Tensor:
    """Draws Poisson numbers of this mean, as float32."""
    return cast(_poisson(shape_with(shape, mean), mean, seed), float32)


@operator_class("Poisson", init=["seed", "seed2"])
def _poisson_class(shape: Any, mean: Any, seed: int = 0, seed2: int = 0) -> Tensor:
    """Draws Poisson numbers of this mean, as int32."""
    return cast(_poisson(shape_with(shape, mean), mean, seed_of_class(seed, seed2)), int32)


@operator()
def random_poisson(shape: Any, rate: Any, seed: Seed = None, dtype: Any = float32) -> Tensor:
    """Draws Poisson numbers: a tensor like `rate` for each place in `shape`."""
    return cast(_poisson((*as_shape(shape), *dims_of(rate)), as_tensor(rate), seed), dtype)


@operator_class("RandomPoisson", init=["seed", "seed2", "dtype"])
def _random_poisson(shape: Any, rate: Any, seed: int = 0, seed2: int = 0, dtype: Any = int64) -> Tensor:
    """Draws Poisson numbers: a tensor like `rate` for each place in `shape`."""
    return random_poisson(shape, rate, seed_of_class(seed, seed2), dtype)
