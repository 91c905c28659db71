"""The sizes that `mscc verify` gives to what the user has left open."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto

from mscc.cli.samples import Input

_SIZES = (7, 1, 33)
# These are tried where a program needs more, as a spectrogram does. They are round, since some need a multiple too.
_LARGER_SIZES = (16, 64, 256, 640, 2560, 16000, 48000)
_MAX_ELEMENTS = 1 << 22
# A call that gives only NaN has done all its work, which may grow faster than its inputs.
_MAX_SIZE_AFTER_NAN = 640


class Outcome(Enum):
    SHOWS_NUMBERS = auto()
    ONLY_NAN = auto()
    # It raised an error, or its results are empty.
    NOTHING = auto()


def usual_size(call: int, minimums: Mapping[int, int], position: int) -> int:
    """Returns a size for the name at `position`. Most are no multiple of a vector's width, and differ among names."""
    size = _SIZES[call % len(_SIZES)]
    if position in minimums:
        return minimums[position] + (size if size > 1 else 0)
    return size + 2 * position


def find_minimums(
    inputs: Sequence[Input],
    sizes: Mapping[str, int],
    guessed: Sequence[str],
    probe: Callable[[dict[int, int]], Outcome],
) -> dict[int, int]:
    """Returns, by position, larger values for some of the `guessed` sizes with which `probe` shows numbers, if any do.

    Each size is raised alone, the last first; then all but the first, which is usually the batch; then all.
    """
    positions = [position for position, name in enumerate(sizes) if name in guessed]
    groups = [*((position,) for position in reversed(positions)), tuple(positions[1:]), tuple(positions)]
    pending = [group for group in dict.fromkeys(groups) if group]
    for size in _LARGER_SIZES:
        for group in list(pending):
            tried = {name: size if at in group else own for at, (name, own) in enumerate(sizes.items())}
            shapes = ([tried[dim] if isinstance(dim, str) else dim for dim in each.shape] for each in inputs)
            if sum(map(math.prod, shapes)) > _MAX_ELEMENTS:
                continue
            outcome = probe(minimums := dict.fromkeys(group, size))
            if outcome is Outcome.SHOWS_NUMBERS:
                return minimums
            if outcome is Outcome.ONLY_NAN and size >= _MAX_SIZE_AFTER_NAN:
                pending.remove(group)
    return {}
