"""Sets the limits on a program's size, which `docs/limits.md` states."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# This holds for each function, branch or loop. Real models stay far below it, but a runaway unrolling soon reaches it.
MAX_OPERATIONS = 100_000
# This bounds the nesting of branches and loops. Clang stops at 256 brackets.
MAX_NESTING_OF_REGIONS = 128
# This bounds the depth of the user's calls during staging.
MAX_CALL_DEPTH = 250
# Every supported NumPy can hold this rank.
MAX_RANK = 32
# Below this, no index and no sum of a program's sizes in bytes overflows 64 bits.
MAX_ELEMENTS = 1 << 43
# Each level of the user's calls and branches takes a few dozen of the compiler's own.
_RECURSION_LIMIT = 8000
# The cycle collector waits for so many new objects. At Python's default, it takes a fifth of a compilation.
# Most of the IR outlives a collection, and each older generation that it reaches costs another visit.
_COLLECTION_THRESHOLD = 500_000

# For each thread that is inside `deep_recursion`, this has the limit and the threshold from before the first came.
_outer_limits: list[tuple[int, int]] = []


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Raises Python's recursion limit and its collector's threshold, until the last thread that needs that has left."""
    limit, threshold = next(iter(_outer_limits[:1]), (sys.getrecursionlimit(), gc.get_threshold()[0]))
    _outer_limits.append((limit, threshold))
    gc.set_threshold(threshold and max(threshold, _COLLECTION_THRESHOLD))
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        yield
    finally:
        _outer_limits.pop()
        if not _outer_limits:
            sys.setrecursionlimit(limit)
            gc.set_threshold(threshold)
