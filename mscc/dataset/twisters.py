"""Mersenne Twisters, and the ways in which GCC's C++ library draws from them.

MindSpore shuffles with these, so a seed gives the order, the shards and the splits that it gives there.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from mscc.ir.dtypes import Array

_LARGEST = 2**32 - 1


class Twister:
    """This is `std::mt19937`, which NumPy's legacy generator seeds in the same way."""

    def __init__(self, seed: int) -> None:
        self._words = self._draw(np.random.RandomState(seed % 2**32))

    @staticmethod
    def _draw(generator: np.random.RandomState) -> Iterator[int]:
        while True:
            yield from generator.randint(0, 2**32, 624, np.uint32).tolist()

    def below(self, bound: int) -> int:
        """Draws a uniform integer, by rejection."""
        scale = _LARGEST // bound
        while (drawn := next(self._words) // scale) >= bound:
            pass
        return drawn

    def uniform(self, count: int) -> Array:
        """Draws numbers in [0, 1), each from two words."""
        words = np.fromiter(self._words, np.float64, 2 * count)
        return np.asarray(np.minimum((words[::2] + words[1::2] * 2.0**32) / 2.0**64, np.nextafter(1, 0)))

    def shuffle(self, items: list[Any]) -> None:
        """Shuffles by Fisher and Yates's method, with two swaps for one draw where a word has room for both."""
        count, places = len(items), []
        if count * count > _LARGEST:
            places = [self.below(at + 1) for at in range(1, count)]
        elif count:
            if count % 2 == 0:
                places.append(self.below(2))
            for at in range(len(places) + 1, count, 2):
                places += divmod(self.below((at + 1) * (at + 2)), at + 2)
        for at, place in enumerate(places, 1):
            items[at], items[place] = items[place], items[at]


def long_words(seed: int) -> Iterator[int]:
    """Yields the words of `std::mt19937_64` (Nishimura, 2000)."""
    size, half, low, word = 312, 156, np.uint64(2**31 - 1), np.uint64
    first = [seed]
    for at in range(1, size):
        first.append((6364136223846793005 * (first[-1] ^ first[-1] >> 62) + at) % 2**64)
    state = np.array(first, word)
    while True:
        # No word of a half depends on a new word of the same half.
        for start in (0, half):
            own, following = state[start : start + half], np.roll(state, -start - 1)[:half]
            joined = own & ~low | following & low
            own[:] = (
                state[half - start : size - start] ^ joined >> word(1) ^ (joined & word(1)) * word(0xB5026F5AA96619E9)
            )
        words = state ^ state >> word(29) & word(0x5555555555555555)
        words ^= words << word(17) & word(0x71D67FFFEDA60000)
        words ^= words << word(37) & word(0xFFF7EEE000000000)
        yield from (words ^ words >> word(43)).tolist()
