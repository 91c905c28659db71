"""Where transforms get their random numbers.

In a pipeline, a generator is a function of the seed, the transform, the pass and the row. So it does not matter which
thread or process takes a row, nor when.
"""

from __future__ import annotations

import os
import threading
import zlib
from typing import Any

import numpy as np

from mscc.ops.random.generators import DataSeed, source

# A transform's stream, the number of the pass, and the number of the row.
Key = tuple[int, int, int]


class _State(threading.local):
    # The pipeline sets this before each call of a transform. Most draw nothing, so the generator is made on demand.
    key: Key | None = None
    made_for: Key | None = None
    keyed: np.random.Generator
    # Outside a pipeline, the thread has one sequence, which starts again when a seed is set.
    own: np.random.Generator | None = None
    own_seed: DataSeed | None = None


state = _State()


def generator() -> np.random.Generator:
    """Returns the calling thread's generator. Ask for it at each call of a transform, and do not keep it."""
    if (key := state.key) is not None:
        if state.made_for is not key:
            state.made_for, state.keyed = key, np.random.default_rng(key)
        return state.keyed
    if state.own is None or state.own_seed is not source.data_seed:
        state.own, state.own_seed = np.random.default_rng(current_seed()), source.data_seed
    return state.own


def current_seed() -> int | None:
    return None if source.data_seed is None else source.data_seed.value


def or_entropy(seed: int | None) -> int:
    return int.from_bytes(os.urandom(4), "little") if seed is None else seed


def streams(seed: int | None, functions: list[Any]) -> list[int]:
    """Returns a stream for each function of one operation.

    Under a seed it follows from the function's name, so that an image and its mask get the same crop in two `map`s.
    """
    first, names = or_entropy(seed), [getattr(each, "__qualname__", type(each).__qualname__) for each in functions]
    return [zlib.crc32(f"{name} {names[:at].count(name)}".encode()) << 32 | first for at, name in enumerate(names)]


def _split_in_child() -> None:
    if state.own is not None:
        state.own = np.random.default_rng([source.forks, int(state.own.integers(2**63))])


os.register_at_fork(after_in_child=_split_in_child)
