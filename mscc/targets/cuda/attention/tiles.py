"""Chooses the tiles of a fused kernel, within a block's shared memory and a thread's registers.

The figures are those of the two units in `runtime_cpp/mscc/cuda/attention_units.h`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mscc.primitives.score_reductions import ScoreTiles
from mscc.targets.cuda.nest import MAX_SHARED_BYTES

# A thread's fragments and sums may take this many of its 255 registers. Addresses and the formula need the rest.
_MMA_REGISTERS, _FMA_REGISTERS = 176, 128


class Demand(NamedTuple):
    """Counts what a kernel holds at once."""

    products: int
    streams: int
    weighted: int
    tensors: int
    # This is the longest line, and the size of its elements.
    width: int
    itemsize: int


def choose_tiles(demand: Demand, rows: int, *, on_tensor_cores: bool) -> ScoreTiles | None:
    """Returns the largest tiles that fit, if any do."""
    choices = _for_mma(demand) if on_tensor_cores else _for_fma(demand, rows)
    return next((tiles for tiles in choices if tiles.shared_bytes <= MAX_SHARED_BYTES), None)


def _round_up(size: int, unit: int) -> int:
    return size + -size % unit


def _for_mma(demand: Demand) -> Iterator[ScoreTiles]:
    products, streams, weighted, tensors, width, itemsize = demand
    width, down = _round_up(width, 16), 128
    fixed = products * width * itemsize // 8 + weighted * width // 2
    for across in (64, 32, 16):
        # nvcc loads the formula's elements, and rounds to TF32, far ahead of their use. A narrow tile limits that.
        ahead = 0 if across == 16 else (tensors + 2 * (itemsize == 4)) * across // 4
        if fixed + (products + weighted) * across // 2 + ahead <= _MMA_REGISTERS:
            lines = max(down, 2 * streams * across)
            yield ScoreTiles(True, down, across, width, 2, lines * _round_up(width * itemsize, 128))


def _for_fma(demand: Demand, rows: int) -> Iterator[ScoreTiles]:
    products, streams, weighted, _, width, itemsize = demand
    width, across = _round_up(width, 32), 32
    for down in (128, 64, 32):
        registers = down // 32 * (weighted * width + (products + weighted) * across) // 8
        for stages in (2, 1) if registers <= _FMA_REGISTERS and (down == 32 or down < 2 * rows) else ():
            lines = products * down + stages * streams * across
            yield ScoreTiles(False, down, across, width, stages, lines * width * itemsize)
