"""Runs a recursive (IIR) filter a block at a time, since a Python loop over samples would be slow."""

import functools
from collections.abc import Sequence

import numpy as np

from mscc.dataset.audio.base import fit_time
from mscc.ir.dtypes import Array

_BLOCK = 128
# A block multiplies the rounding errors of its state by about this much, at most.
_LARGEST_RESPONSE = 1e4


def _by_sample(history: Array, feedback: Sequence[float]) -> Array:
    """Takes rows of the last `len(feedback)` outputs followed by the inputs, and replaces the inputs by outputs."""
    order, weights = len(feedback), np.array(feedback[::-1])
    with np.errstate(over="ignore", invalid="ignore"):
        for time in range(order, history.shape[1]):
            history[:, time] -= history[:, time - order : time] @ weights
    return history[:, order:]


@functools.lru_cache(maxsize=64)
def _block_responses(feedback: tuple[float, ...]) -> Array:
    """Returns a block's outputs for a 1 in each earlier output, and then in each input."""
    return _by_sample(np.eye(len(feedback) + _BLOCK), feedback)


def _all_pole(rows: Array, feedback: tuple[float, ...]) -> Array:
    order, length = len(feedback), rows.shape[1]
    # In a product of matrices, a NaN would also reach the samples before it.
    is_safe = order <= _BLOCK and np.isfinite(rows).all()
    if not (is_safe and np.abs(responses := _block_responses(feedback)).max() <= _LARGEST_RESPONSE):
        return _by_sample(np.pad(rows, ((0, 0), (order, 0))), feedback)
    blocks = fit_time(rows, length + -length % _BLOCK).reshape(len(rows), -1, _BLOCK) @ responses[order:]
    with np.errstate(over="ignore", invalid="ignore"):
        for index in range(1, blocks.shape[1]):
            blocks[:, index] += blocks[:, index - 1, -order:] @ responses[:order]
    return np.asarray(blocks.reshape(len(rows), -1)[:, :length])


def lfilter(signal: Array, a: Sequence[float], b: Sequence[float]) -> Array:
    """Solves `sum(a[k] * y[n - k]) = sum(b[k] * x[n - k])` along the last axis, from a state of rest."""
    rows = np.array([np.convolve(row, np.divide(b, a[0]))[: len(row)] for row in signal.reshape(-1, signal.shape[-1])])
    feedback = tuple(np.trim_zeros(np.divide(a[1:], a[0]), "b").tolist())
    return (_all_pole(rows, feedback) if feedback else rows).reshape(signal.shape)
