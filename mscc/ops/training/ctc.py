"""Connectionist temporal classification (Graves and others, 2006)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from mscc import primitives as p
from mscc.functional.scan import scan
from mscc.ir.dtypes import int64
from mscc.ops.arrays.layout import dims_of, swapaxes
from mscc.ops.math.elementwise import at_least_float32, cast, equal, exp, log, maximum, not_equal, where
from mscc.ops.math.reductions import all_, logsumexp
from mscc.ops.operands import check_choice, count, read
from mscc.ops.program.state import stop_gradient
from mscc.ops.registry import operator
from mscc.ops.training.losses import reduced
from mscc.tensors.shapes import require_equal
from mscc.tensors.tensor import Tensor, as_tensor, wrap

# Stands for the logarithm of zero, whose gradient would be NaN.
_NEVER = -1e30


def _log_of_sum(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    top = stop_gradient(maximum(maximum(a, b), c))
    return as_tensor(top + log(exp(a - top) + exp(b - top) + exp(c - top)))


@operator()
def ctc_loss(
    log_probs: Any,
    targets: Any,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> tuple[Tensor, Tensor]:
    """Computes minus the log-probability of all alignments of (steps, batch, classes) scores with (batch, length)
    targets.

    "mean" first divides each loss by its target's length. Also gives the forward variables, `log_alpha`.
    """
    x, labels = at_least_float32(log_probs), cast(targets, int64)
    check_choice("the ranks of log_probs and targets", (x.ndim, labels.ndim), (3, 2))
    durations, lengths = cast(as_tensor(input_lengths), int64), cast(as_tensor(target_lengths), int64)
    (steps, batch, classes), width = dims_of(x), dims_of(labels)[1]
    for own in (dims_of(labels)[0], *dims_of(durations), *dims_of(lengths)):
        require_equal(own, batch, "targets and their lengths must have one item for each example of ", dims_of(x))
    fits = (durations >= 0) & (durations <= count(steps, int64)) & (lengths >= 0) & (lengths <= count(width, int64))
    p.require(read(all_(fits)), ValueError, "a length is negative, or exceeds that of log_probs or targets")

    # An alignment passes through the labels with a blank on either side of each.
    places = wrap(p.positions((1, 2 * width + 1), 1, int64))
    examples, ends = wrap(p.positions((batch, 1), 0, int64)), 2 * lengths[:, None]
    is_label = equal(places % 2, 1) & (places < ends)
    symbols = where(is_label, labels[examples, where(is_label, places // 2, 0)], blank)
    is_class = (symbols >= 0) & (symbols < count(classes, int64))
    p.require(read(all_(is_class)), IndexError, "a target or the blank is not one of the ", classes, " classes")
    before, two_before = maximum(places[0] - 1, 0), maximum(places[0] - 2, 0)
    may_skip = is_label & (places > 2) & not_equal(symbols, symbols[:, two_before])
    scores = maximum(x[:, examples, symbols], _NEVER)

    def step(time: Any, state: Sequence[Tensor]) -> list[Tensor]:
        (alpha,) = state
        arrivals = where(places > 0, alpha[:, before], _NEVER), where(may_skip, alpha[:, two_before], _NEVER)
        new = maximum(_log_of_sum(alpha, *arrivals) + scores[time], _NEVER)
        return [where((durations > time)[:, None], new, alpha)]

    start = cast(where(equal(places + 0 * examples, 0), 0.0, _NEVER), x.dtype)
    (last,), alphas = scan(step, [start], steps)
    losses = -logsumexp(where(equal(places, ends) | equal(places, ends - 1), last, _NEVER), 1)
    losses = where(losses > -_NEVER / 2, 0 if zero_infinity else math.inf, losses)
    log_alpha = stop_gradient(swapaxes(where(alphas < _NEVER / 2, -math.inf, alphas), 0, 1))
    return reduced(losses / maximum(lengths, 1) if reduction == "mean" else losses, reduction), log_alpha
