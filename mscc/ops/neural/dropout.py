"""Dropout of elements and of whole channels, and the activations that draw random numbers."""

from __future__ import annotations

from typing import Any

from mscc import primitives as p
from mscc.ir import TensorType
from mscc.ir.dtypes import float32, int64
from mscc.ops.arrays.layout import dims_of
from mscc.ops.math.elementwise import at_least_float32, cast, equal, log, maximum, where
from mscc.ops.math.reductions import argmax
from mscc.ops.neural.activations import softmax, two_slopes
from mscc.ops.operands import check_choice, floats, read
from mscc.ops.program.state import stop_gradient
from mscc.ops.random.distributions import Seed, rand_like, require_all
from mscc.ops.random.generators import Draw, seed_of_class
from mscc.ops.registry import operator, operator_class
from mscc.tensors.shapes import as_axis, broadcast_to
from mscc.tensors.tensor import Tensor, as_tensor, wrap


def _dropped(input: Any, p: float, seed: Seed) -> tuple[Tensor, Tensor]:
    x = floats(input)
    is_kept = Draw.next(seed).of_own_rank().uniform(dims_of(x), float32) >= p
    return where(is_kept, x * (1 / (1 - p) if p < 1 else 0), 0), is_kept


@operator()
def dropout(input: Any, p: float = 0.5, training: bool = True, seed: Seed = None) -> Tensor:
    """Zeroes each element with probability `p`, and scales the others to keep the mean."""
    require_all(0 <= p <= 1, f"a probability lies between 0 and 1, but is {p}")
    return _dropped(input, p, seed)[0] if training and p else as_tensor(input)


@operator_class("Dropout", init=["keep_prob", "Seed0", "Seed1"])
def _dropout(input: Any, keep_prob: float = 0.5, Seed0: int = 0, Seed1: int = 0) -> tuple[Tensor, Tensor]:
    """Returns `dropout` by the rate of keeping, and its mask as ones and zeros."""
    require_all(0 < keep_prob <= 1, f"keep_prob lies in (0, 1], but is {keep_prob}")
    result, is_kept = _dropped(input, 1 - keep_prob, seed_of_class(Seed0, Seed1))
    return result, cast(is_kept, result.dtype)


def drop_channels(input: Any, axes: int, rate: float, training: bool = True) -> tuple[Tensor, Tensor]:
    """Drops the last `axes` axes together, and also returns whether each element stayed."""
    x = floats(input)
    check_choice("the rank of the input", x.ndim, axes + 1, axes + 2)
    factors = dropout(wrap(p.full(TensorType(x.dtype, (*dims_of(x)[:-axes], *(1,) * axes)), 1)), rate, training)
    is_kept = wrap(broadcast_to(read(factors > 0), dims_of(x)))
    return where(is_kept, x * factors, 0) if training else x, is_kept


@operator()
def dropout1d(input: Any, p: float = 0.5, training: bool = True) -> Tensor:
    """Zeroes whole channels of one axis each with probability `p`, and scales the others to keep the mean."""
    return drop_channels(input, 1, p, training)[0]


@operator()
def dropout2d(input: Any, p: float = 0.5, training: bool = True) -> Tensor:
    """Zeroes whole channels of two axes each with probability `p`, and scales the others to keep the mean."""
    return drop_channels(input, 2, p, training)[0]


@operator()
def dropout3d(input: Any, p: float = 0.5, training: bool = True) -> Tensor:
    """Zeroes whole channels of three axes each with probability `p`, and scales the others to keep the mean."""
    return drop_channels(input, 3, p, training)[0]


@operator_class("Dropout2D", init=["keep_prob"])
def _dropout_planes(input: Any, keep_prob: float = 0.5) -> tuple[Tensor, Tensor]:
    """Returns `dropout2d` by the rate of keeping, and its mask."""
    return drop_channels(input, 2, 1 - keep_prob)


@operator_class("Dropout3D", init=["keep_prob"])
def _dropout_volumes(input: Any, keep_prob: float = 0.5) -> tuple[Tensor, Tensor]:
    """Returns `dropout3d` by the rate of keeping, and its mask."""
    return drop_channels(input, 3, 1 - keep_prob)


@operator()
def rrelu(input: Any, lower: float = 1 / 8, upper: float = 1 / 3) -> Tensor:
    """Returns `leaky_relu` with a slope that is drawn for each element between `lower` and `upper`."""
    if lower > upper:
        raise ValueError(f"lower cannot exceed upper, but they are {lower} and {upper}")
    fractions = Draw.next(None).of_own_rank().uniform(dims_of(input), floats(input).dtype)
    return two_slopes(input, lower + fractions * (upper - lower))


@operator()
def gumbel_softmax(logits: Any, tau: float = 1.0, hard: bool = False, dim: int = -1) -> Tensor:
    """Draws a draw from the classes along `dim`, softened by `tau`.

    With `hard` it is one-hot, with the soft gradient.
    """
    if tau <= 0:
        raise ValueError(f"tau must be positive, but is {tau}")
    x = at_least_float32(logits)
    soft = softmax((x - log(-log(maximum(rand_like(x), 1e-20)))) / tau, dim)
    if hard:
        is_drawn = equal(wrap(p.positions(dims_of(x), as_axis(dim, x.ndim), int64)), argmax(soft, dim, True))
        soft = cast(is_drawn, x.dtype) + (soft - stop_gradient(soft))
    return cast(soft, floats(logits).dtype)
