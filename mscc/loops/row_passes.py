"""Splits a kernel into passes over its row.

What needs a row's reduction cannot run until that reduction has seen every column, so it goes into a later
pass. A value that a later pass needs again is computed again if it is cheap, and otherwise kept in scratch.
"""

from __future__ import annotations

from mscc.kernels.steps import Kernel, Kind, Node
from mscc.kernels.work import node_cost
from mscc.machine.cost import ACCESS

# Keeping a value takes a store and a load.
_MAX_RECOMPUTED = 2 * ACCESS


class Passes:
    def __init__(self, kernel: Kernel, *, may_keep: bool = True) -> None:
        self.kernel = kernel
        self._may_keep = may_keep
        self.producer = {node.output.buffer: node for node in kernel.nodes if not node.partial}
        # Each node can first run in this pass, or just before it.
        self.earliest: dict[Node, int] = {}
        for node in kernel.nodes:
            ready = (self.earliest[source] + (1 if source.kind is Kind.ROW else 0) for source in self.sources(node))
            self.earliest[node] = max(ready, default=0)
        self.count = max(self.earliest.values()) + 1
        self.kept: dict[Node, None] = {}
        self._first_pass: dict[Node, int] = {}
        self.work = [self._plan(number) for number in range(self.count)]
        self.busiest = max(range(self.count), key=lambda number: sum(map(node_cost, self.work[number])))

    def sources(self, node: Node) -> list[Node]:
        return [self.producer[access.buffer] for access in node.streamed if access.buffer in self.producer]

    def per_row(self, node: Node) -> bool:
        return node.size != self.kernel.size

    def before(self, number: int) -> list[Node]:
        """Return the nodes that run once for each row, ahead of a pass."""
        return [node for node in self.kernel.nodes if self.per_row(node) and self.earliest[node] == number]

    def _column_sources(self, node: Node) -> list[Node]:
        return [source for source in self.sources(node) if not self.per_row(source) and source.kind is not Kind.ROW]

    def _plan(self, number: int) -> list[Node]:
        """Return the nodes that a pass computes for each column, in order."""
        pending = [
            node
            for node in self.kernel.nodes
            if self.earliest[node] == number
            and not self.per_row(node)
            and (node.kind is Kind.ROW or node in self.kernel.stored)
        ]
        needed = set(pending)
        while pending:
            for source in self._column_sources(pending.pop()):
                if self._may_keep and source in self._first_pass and self._cost_again(source) > _MAX_RECOMPUTED:
                    self.kept[source] = None
                if source not in needed and source not in self.kept:
                    needed.add(source)
                    pending.append(source)
        for node in needed:
            self._first_pass.setdefault(node, number)
        return [node for node in self.kernel.nodes if node in needed]

    def _cost_again(self, node: Node) -> int:
        seen, pending, total = {node}, [node], 0
        while pending:
            current = pending.pop()
            if current not in self.kept:
                total += node_cost(current) if current.kind is Kind.MAP else _MAX_RECOMPUTED + 1
                fresh = [source for source in self._column_sources(current) if source not in seen]
                seen.update(fresh)
                pending += fresh
        return total
