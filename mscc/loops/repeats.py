"""Finds the substrings that repeat in a string of tokens, in the order in which outlining them saves the most."""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

# A substring must be this large, and its repeats together that large, to be worth a function and its calls.
_MIN_REPEAT_SIZE, _MIN_SAVING = 3, 6
# This bounds the search.
_MAX_LENGTH = 512


def choose_repeats(
    kinds: Sequence[int], sizes: Sequence[int], variant: Callable[[range], Hashable]
) -> Iterator[list[range]]:
    """Yield lists of equal substrings, no two of which overlap.

    No kind is negative, and the last is unique. Substrings count as equal only if their `variant` is too.
    """
    remaining = list(kinds)
    # Taking some substrings makes others left-maximal.
    while chosen := list(_choose_greedily(remaining, sizes, variant)):
        yield from chosen
        for position in (position for spans in chosen for span in spans for position in span):
            remaining[position] = ~position


def _choose_greedily(
    kinds: Sequence[int], sizes: Sequence[int], variant: Callable[[range], Hashable]
) -> Iterator[list[range]]:
    queue: list[tuple[int, int, int, list[int], int]] = []
    serials, is_taken = itertools.count(), bytearray(len(kinds))

    def offer(starts: list[int], length: int, size: int) -> None:
        if size >= _MIN_REPEAT_SIZE and (saving := (len(starts) - 1) * size) >= _MIN_SAVING:
            heapq.heappush(queue, (-saving, length, next(serials), starts, size))

    for candidate in _left_maximal_repeats(kinds, sizes):
        offer(*candidate)
    while queue:
        _, length, _, starts, size = heapq.heappop(queue)
        free = [start for start in starts if is_taken.find(True, start, start + length) < 0]
        if len(free) < len(starts):
            offer(free, length, size)
            continue
        variants = defaultdict(list)
        for start in starts:
            variants[variant(range(start, start + length))].append(start)
        if len(variants) > 1:
            for group in variants.values():
                offer(group, length, size)
            continue
        for start in starts:
            is_taken[start : start + length] = [True] * length
        yield [range(start, start + length) for start in starts]


def _left_maximal_repeats(kinds: Sequence[int], sizes: Sequence[int]) -> Iterator[tuple[list[int], int, int]]:
    """Walk the suffix trie, and yield the starts, the length and the size of each repeat."""
    pending = [(list(range(len(kinds))), 0, 0)]
    while pending:
        starts, length, size = pending.pop()
        branches: dict[int, list[int]] = defaultdict(list)
        for start in starts:
            branch = branches[kinds[start + length]]
            if not branch or branch[-1] + length < start:
                branch.append(start)
        for branch in branches.values():
            # If the same token precedes them all, the repeat that starts there is at least as good.
            if length < _MAX_LENGTH and len({kinds[start - 1] for start in branch}) > 1:
                last = sizes[branch[0] + length]
                pending.append((branch, length + 1, size + last))
                if last:
                    yield pending[-1]
