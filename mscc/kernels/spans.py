"""Holds sets of ranges, of time or of addresses, and packs things that occupy both."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator


class Spans:
    """Holds a set of integers as the fewest half-open ranges."""

    __slots__ = ("_bounds",)

    def __init__(self) -> None:
        self._bounds: list[int] = []

    def add(self, start: int, end: int) -> None:
        if start < end:
            low, high = bisect_left(self._bounds, start), bisect_right(self._bounds, end)
            # An odd position lies inside a range, whose own bound then stays.
            self._bounds[low:high] = [bound for bound, at in ((start, low), (end, high)) if at % 2 == 0]

    def update(self, other: Spans) -> None:
        for start, end in other:
            self.add(start, end)

    def __contains__(self, point: int) -> bool:
        return bisect_right(self._bounds, point) % 2 == 1

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return zip(self._bounds[::2], self._bounds[1::2], strict=True)

    def __len__(self) -> int:
        return len(self._bounds) // 2


class Packer:
    """Gives each thing the lowest addresses that are free for all of its time.

    Time is a segment tree, so that finding what is taken looks at a few merged ranges, and not at every neighbour.
    """

    def __init__(self, duration: int) -> None:
        self.size = 0
        self._first_leaf = 1 << duration.bit_length()
        # Each node has the addresses that are taken for all of its time, and those that are taken for any of it.
        self._throughout: dict[int, Spans] = defaultdict(Spans)
        self._ever: dict[int, Spans] = defaultdict(Spans)

    def _nodes(self, time: Spans) -> tuple[list[int], set[int]]:
        """Return the fewest nodes that make up `time`, and their ancestors."""
        nodes, ancestors = [], set[int]()
        for start, end in time:
            low, high = start + self._first_leaf, end + self._first_leaf
            while low < high:
                if low % 2:
                    nodes.append(low)
                if high % 2:
                    nodes.append(high - 1)
                low, high = (low + 1) // 2, high // 2
        for node in nodes:
            while (node := node // 2) and node not in ancestors:
                ancestors.add(node)
        return nodes, ancestors

    def place(self, time: Spans, size: int) -> int:
        nodes, ancestors = self._nodes(time)
        taken = [span for node in nodes for span in self._ever.get(node, ())]
        taken += [span for node in ancestors for span in self._throughout.get(node, ())]
        offset = 0
        for start, end in sorted(taken):
            if start >= offset + size:
                break
            offset = max(offset, end)
        for node in nodes:
            self._throughout[node].add(offset, offset + size)
        for node in (*nodes, *ancestors):
            self._ever[node].add(offset, offset + size)
        self.size = max(self.size, offset + size)
        return offset
