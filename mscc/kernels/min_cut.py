"""The cheapest way to part one vertex of a directed graph from another, by Dinic's maximum flow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from itertools import pairwise

UNCUTTABLE = 1 << 256


class Network:
    def __init__(self) -> None:
        self._left: dict[Hashable, dict[Hashable, int]] = defaultdict(dict)

    def connect(self, tail: Hashable, head: Hashable, cost: int) -> None:
        """`cost` is paid if `tail` ends on the source's side and `head` does not."""
        if tail != head:
            self._left[tail][head] = self._left[tail].get(head, 0) + cost
            self._left[head].setdefault(tail, 0)

    def smallest_source_side(self, source: Hashable, sink: Hashable) -> set[Hashable]:
        while sink in (distances := self._distances(source)):
            self._saturate(source, sink, distances)
        return set(distances)

    def _distances(self, source: Hashable) -> dict[Hashable, int]:
        distances, queue = {source: 0}, [source]
        for tail in queue:
            for head, left in self._left[tail].items():
                if left and head not in distances:
                    distances[head] = distances[tail] + 1
                    queue.append(head)
        return distances

    def _saturate(self, source: Hashable, sink: Hashable, distances: dict[Hashable, int]) -> None:
        """Fills every shortest path."""
        left = self._left
        onward = {
            tail: [head for head in left[tail] if distances.get(head) == distance + 1]
            for tail, distance in distances.items()
        }
        path = [source]
        while path:
            tail = path[-1]
            if tail == sink:
                edges = list(pairwise(path))
                flow = min(left[a][b] for a, b in edges)
                for a, b in edges:
                    left[a][b] -= flow
                    left[b][a] += flow
                del path[1:]
            elif not onward[tail]:
                path.pop()
            elif left[tail][head := onward[tail][-1]] and (head == sink or onward[head]):
                path.append(head)
            else:
                onward[tail].pop()
