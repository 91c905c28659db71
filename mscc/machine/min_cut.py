"""Finds a minimum cut of a directed graph, by Dinic's maximum flow algorithm."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from itertools import pairwise

UNCUTTABLE = 1 << 256


class Network:
    def __init__(self) -> None:
        self._residual: dict[Hashable, dict[Hashable, int]] = defaultdict(dict)

    def connect(self, tail: Hashable, head: Hashable, cost: int) -> None:
        """Add an edge whose `cost` is paid if `tail` ends on the source's side and `head` does not."""
        if tail != head:
            self._residual[tail][head] = self._residual[tail].get(head, 0) + cost
            self._residual[head].setdefault(tail, 0)

    def smallest_source_side(self, source: Hashable, sink: Hashable) -> set[Hashable]:
        while sink in (distances := self._distances(source)):
            self._saturate(source, sink, distances)
        return set(distances)

    def _distances(self, source: Hashable) -> dict[Hashable, int]:
        distances, queue = {source: 0}, [source]
        for tail in queue:
            for head, capacity in self._residual[tail].items():
                if capacity and head not in distances:
                    distances[head] = distances[tail] + 1
                    queue.append(head)
        return distances

    def _saturate(self, source: Hashable, sink: Hashable, distances: dict[Hashable, int]) -> None:
        """Push a blocking flow, which saturates every shortest path."""
        residual = self._residual
        onward = {
            tail: [head for head in residual[tail] if distances.get(head) == distance + 1]
            for tail, distance in distances.items()
        }
        path = [source]
        while path:
            tail = path[-1]
            if tail == sink:
                edges = list(pairwise(path))
                flow = min(residual[a][b] for a, b in edges)
                for a, b in edges:
                    residual[a][b] -= flow
                    residual[b][a] += flow
                del path[1:]
            elif not onward[tail]:
                path.pop()
            elif residual[tail][head := onward[tail][-1]] and (head == sink or onward[head]):
                path.append(head)
            else:
                onward[tail].pop()
