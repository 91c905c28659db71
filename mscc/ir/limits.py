"""How large a program may be. `docs/limits.md` states these."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

# In one function, branch or loop. Far above real models, and soon reached by a loop that unrolls by mistake.
MAX_OPERATIONS = 100_000
# Branches and loops within one another. Clang stops at 256 brackets.
MAX_NESTING_OF_REGIONS = 128
# Calls of the user's functions, while they are compiled.
MAX_CALL_DEPTH = 250
# What every supported NumPy can hold.
MAX_RANK = 32
# So that no index, and no sum of a program's sizes in bytes, overflows 64 bits.
MAX_ELEMENTS = 1 << 43
# Each level of the user's calls and branches takes a few dozen of the compiler's own.
_RECURSION_LIMIT = 8000

# For each thread that is inside `deep_recursion`, the limit from before the first came.
_outer_limits: list[int] = []


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Raises Python's recursion limit until the last thread that needs it has left."""
    limit = next(iter(_outer_limits[:1]), sys.getrecursionlimit())
    _outer_limits.append(limit)
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        yield
    finally:
        _outer_limits.pop()
        if not _outer_limits:
            sys.setrecursionlimit(limit)
