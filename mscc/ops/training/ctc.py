"""Connectionist temporal classification (Graves and others, 2006)."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from mscc import primitives as p
from mscc.functional.grad import value_and_grad
from mscc.functional.scan import scan
from mscc.ir.dtypes import int64
from mscc.ops.arrays.joining import stack
from mscc.ops.arrays.layout import dims_of, reshaped, swapaxes
from mscc.ops.arrays.padding import padded
from mscc.ops.math.elementwise import at_least_float32, cast, equal, exp, log, maximum, not_equal, where
from mscc.ops.math.reductions import all_, amax, argmax, logsumexp, sum_
from mscc.ops.operands import check_choice, count, floats, read
from mscc.ops.program.state import stop_gradient
from mscc.ops.registry import operator, operator_class
from mscc.ops.training.losses import reduced
from mscc.ops.training.sequences import as_rows, in_order, longest, row_lengths
from mscc.tensors.indexing import true_indices
from mscc.tensors.shapes import require_shape, smaller
from mscc.tensors.tensor import Tensor, as_tensor, wrap

# Stands for the logarithm of zero, whose gradient would be NaN.
_NEVER = -1e30


def _log_of_sum(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    top = stop_gradient(maximum(maximum(a, b), c))
    return as_tensor(top + log(exp(a - top) + exp(b - top) + exp(c - top)))


def _delayed(x: Tensor, axis: int, steps: int, first: Any) -> Tensor:
    """Returns the element that lies `steps` before each along `axis`, and `first` where there is none."""
    widths = [(steps * (each == axis), 0) for each in range(x.ndim)]
    return wrap(p.slice_axis(padded(read(x), list(widths), first), axis, 0, dims_of(x)[axis]))


def _durations(name: str, scores: Any, lengths: Any) -> Tensor:
    """Checks scores of shape (steps, batch, classes), and the number of steps that each example has."""
    require_shape("the scores", scores, None, None, None)
    (steps, batch, _), durations = dims_of(scores), cast(as_tensor(lengths), int64)
    require_shape(name, durations, batch)
    fits = (durations >= 0) & (durations <= count(steps, int64))
    p.require(read(all_(fits)), ValueError, f"{name} must lie between 0 and the number of steps, ", steps)
    return durations


def _alignments(
    x: Tensor,
    labels: Tensor,
    durations: Tensor,
    lengths: Tensor,
    blank: Any,
    *,
    merges: bool = True,
    normalized: Callable[[Tensor], Tensor] = lambda scores: scores,
) -> tuple[Tensor, Tensor]:
    """Returns minus the log-probability of all alignments of each row of labels, and the forward variables.

    Only the scores that an alignment can meet are read, and `normalized` makes log-probabilities of those.
    """
    (steps, batch, classes), width = dims_of(x), dims_of(labels)[1]
    # An alignment passes through the labels with a blank on either side of each.
    places, ends = wrap(p.positions((batch, 2 * width + 1), 1)), 2 * lengths[:, None]
    is_label = equal(places % 2, 1) & (places < ends)
    doubled = p.reshape(p.repeat_along(read(labels), (batch, width, 2), (2,)), shape=(batch, 2 * width))
    symbols = where(is_label, wrap(padded(doubled, [(0, 0), (0, 1)])), blank)
    is_class = (symbols >= 0) & (symbols < count(classes, int64))
    p.require(read(all_(is_class)), IndexError, "a target or the blank is not one of the ", classes, " classes")
    may_skip = is_label & not_equal(symbols, _delayed(symbols, 1, 2, -1)) if merges else is_label
    met = wrap(p.gather(read(x), *p.along_axis(read(symbols), 1), axes=(1, 2)))
    # The padding of an example may hold anything, even NaN.
    is_live = (wrap(p.positions((steps, 1, 1), 0)) < durations[:, None]) & (places <= ends)
    scores = where(is_live, maximum(normalized(met), _NEVER), _NEVER)

    def step(time: Any, state: Sequence[Tensor]) -> list[Tensor]:
        (alpha,) = state
        stays = alpha if merges else where(is_label, _NEVER, alpha)
        arrivals = _delayed(alpha, 1, 1, _NEVER), where(may_skip, _delayed(alpha, 1, 2, _NEVER), _NEVER)
        new = maximum(_log_of_sum(stays, *arrivals) + scores[time], _NEVER)
        return [where((durations > time)[:, None], new, alpha)]

    (last,), alphas = scan(step, [cast(where(equal(places, 0), 0.0, _NEVER), x.dtype)], steps)
    losses = 0 - logsumexp(where(equal(places, ends) | equal(places, ends - 1), last, _NEVER), 1)
    log_alpha = stop_gradient(swapaxes(where(is_live & ~(alphas < _NEVER / 2), alphas, -math.inf), 0, 1))
    return where(losses > -_NEVER / 2, math.inf, losses), log_alpha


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
    targets, or with all targets in one vector.

    "mean" first divides each loss by its target's length. Also gives the forward variables, `log_alpha`.
    """
    durations = _durations("input_lengths", log_probs, input_lengths)
    labels, lengths, (batch,) = cast(targets, int64), cast(as_tensor(target_lengths), int64), dims_of(durations)
    require_shape("target_lengths", lengths, batch)
    if labels.ndim != 1:
        require_shape("targets", labels, batch, None)
    room, needed = dims_of(labels)[-1], sum_(lengths) if labels.ndim == 1 else lengths
    fits = (lengths >= 0) & (lengths <= count(room, int64)) & (needed <= count(room, int64))
    p.require(read(all_(fits)), ValueError, "target_lengths must not be negative, nor exceed the targets")
    if labels.ndim == 1:
        labels = as_rows(labels, equal(labels, labels), lengths, longest(lengths, room))
    losses, log_alpha = _alignments(at_least_float32(log_probs), labels, durations, lengths, blank)
    if zero_infinity:
        losses = where(equal(losses, math.inf), 0, losses)
    return reduced(losses / maximum(lengths, 1) if reduction == "mean" else losses, reduction), log_alpha


@operator_class("CTCLossV2", init=["blank", "reduction", "zero_infinity"])
def _ctc_loss_v2(
    log_probs: Any,
    targets: Any,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: str = "none",
    zero_infinity: bool = False,
) -> tuple[Tensor, Tensor]:
    """Computes `ctc_loss` for each example."""
    check_choice("reduction", reduction.lower(), "none")
    return ctc_loss(log_probs, targets, input_lengths, target_lengths, blank, "none", zero_infinity)


@operator_class(
    "CTCLoss", init=["preprocess_collapse_repeated", "ctc_merge_repeated", "ignore_longer_outputs_than_inputs"]
)
def _sparse_ctc_loss(
    x: Any,
    labels_indices: Any,
    labels_values: Any,
    sequence_length: Any,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
) -> tuple[Tensor, Tensor]:
    """Computes the losses of (steps, batch, classes) logits for labels at (example, place), and their gradient.

    The last class is the blank, and may pad an example's labels.
    """
    durations = _durations("sequence_length", x, sequence_length)
    require_shape("labels_values", labels_values, None)
    require_shape("labels_indices", labels_indices, total := dims_of(labels_values)[0], 2)
    (steps, batch, classes), at = dims_of(x), cast(labels_indices, int64)
    fits = (at[:, 0] >= 0) & (at[:, 0] < count(batch, int64))
    p.require(read(all_(fits)), IndexError, "a label belongs to none of the ", batch, " examples")
    (rows, values), blank = in_order(at[:, 0], at[:, 1], cast(labels_values, int64)), count(classes - 1, int64)
    counts, continues, before = values < blank, equal(rows, _delayed(rows, 0, 1, -1)), _delayed(values, 0, 1, -1)
    p.require(read(all_(~(counts & continues & (before >= blank)))), ValueError, "a label follows the blank padding")
    if preprocess_collapse_repeated:
        counts = counts & ~(continues & equal(values, before))
    lengths = row_lengths(rows, counts, batch)
    is_kept = lengths <= durations
    if not ignore_longer_outputs_than_inputs:
        advice = "an example has more labels than steps; set ignore_longer_outputs_than_inputs to leave it out"
        p.require(read(all_(is_kept)), ValueError, advice)
    labels = as_rows(values, counts, lengths, longest(lengths, smaller(total, steps)))
    settings = labels, where(is_kept, durations, 0), where(is_kept, lengths, 0), blank
    is_live = wrap(p.positions((steps, 1, 1), 0)) < durations[:, None]

    def losses_of(logits: Tensor) -> Tensor:
        totals = logsumexp(where(is_live, logits, 0), 2, True)
        return _alignments(logits, *settings, merges=ctc_merge_repeated, normalized=lambda met: met - totals)[0]

    losses, gradient = value_and_grad(losses_of)(at_least_float32(x))
    return cast(losses, floats(x).dtype), cast(stop_gradient(gradient), floats(x).dtype)


@operator("CTCGreedyDecoder", init=["merge_repeated"])
def ctc_greedy_decoder(
    inputs: Any, sequence_length: Any, merge_repeated: bool = True
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Takes the best class of each step, and drops the blanks, which are the last class.

    Gives the indices, the values and the shape of a sparse (batch, length) tensor, and minus each path's total score.
    """
    durations, x = _durations("sequence_length", inputs, sequence_length), floats(inputs)
    steps, batch, classes = dims_of(x)
    is_live, best = wrap(p.positions((batch, steps), 1)) < durations[:, None], swapaxes(argmax(x, 2), 0, 1)
    is_kept = is_live & not_equal(best, count(classes - 1, int64))
    if merge_repeated:
        is_kept = is_kept & not_equal(best, _delayed(best, 1, 1, -1))
    found, places = true_indices(read(is_kept)), wrap(p.running_sum(p.cast(read(is_kept), dtype=int64))) - 1
    return (
        stack([wrap(found[0]), wrap(p.gather(read(places), *found))], 1),
        wrap(p.gather(read(best), *found)),
        stack([count(batch, int64), count(longest(sum_(is_kept, 1, dtype=int64), steps), int64)]),
        reshaped(-sum_(where(is_live, swapaxes(amax(x, 2), 0, 1), 0), 1), (batch, 1)),
    )
