"""Overlapped tiling: a chain of cheap layers or of stencils passes through the cache in strips.

    y = project(depthwise(pad(expand(x))))        y = map_tiles(@strip, x)      @strip makes some rows of y, from the
                                                                                rows of each layer that those need

A strip computes again the halo that it shares with its neighbours, so strips need nothing from each other. The search
starts at the end of a chain, follows one axis of fixed length backwards, and stops where the traffic that is saved
exceeds the repeated work by most.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mscc import primitives as p
from mscc.ir import Block, Entry, Op, Value
from mscc.ir.ranges import likely
from mscc.machine.cost import ACCESS, GEMM_CALL, KERNEL_CALL, arithmetic_cost, is_free, likely_bytes
from mscc.machine.target import Target
from mscc.passes.tiling.footprints import Footprint, Loop, Window, footprints, union
from mscc.passes.tiling.strips import Link, emit_strips

# So many strips, or a multiple of the second number, keep a few cores evenly busy.
_MIN_STRIPS, _EVEN_STRIPS = 8, 4
# Strips so small that this many fit in the cache would only repeat more.
_MAX_STRIPS_IN_CACHE = 16
# A strip across the last axis keeps rows of this many elements.
_MIN_ROW = 256
# Strips must save this share of the chain's time.
_MIN_GAIN = 0.1
# All strips together compute no tensor more often than this.
_MAX_REPEATS = 2
# A chain has no more operations than the first number, and ends after so many in a row without a large tensor.
_MAX_LINKS, _MAX_GAP = 300, 16


@dataclass
class _Choice:
    gain: float
    links: list[Link]
    windows: dict[Value, Window]


def tile_with_halos(unit: Entry, target: Target) -> bool:
    def has_large(block: Block) -> bool:
        return any(_is_large(x, target) for op in block.ops if not is_free(op) for x in op.results)

    blocks = [block for block in unit.function.body.blocks() if has_large(block)]
    return sum(_Search(block, target).run(unit.name) for block in blocks) > 0


def _is_large(x: Value, target: Target) -> bool:
    return likely_bytes(x) > 2 * target.l2_bytes


def _is_plain(op: Op) -> bool:
    return isinstance(op.operator, p.Primitive) and not (op.effectful or op.operator.may_fail) and bool(op.operands)


class _Search:
    def __init__(self, block: Block, target: Target) -> None:
        self._block = block
        self._target = target
        self._positions = {op: position for position, op in enumerate(block.ops)}
        self._readers: dict[Value, set[Op | None]] = {value: {None} for value in block.results}
        for op in block.ops:
            for value in op.uses():
                self._readers.setdefault(value, set()).add(op)

    def run(self, name: str) -> bool:
        taken: set[Op] = set()
        replacements: dict[Op, list[Op]] = {}
        for op in reversed(self._block.ops):
            if op not in taken and _is_plain(op) and not is_free(op) and not self._is_fused(op.result):
                if best := max(self._choices(op), key=lambda each: each.gain, default=None):
                    taken.update(link.op for link in best.links)
                    replacements[op] = emit_strips(name, best.links, best.windows, self._target)
        self._block.ops = [each for op in self._block.ops for each in replacements.get(op, [op])]
        return bool(replacements)

    def _is_fused(self, x: Value, *, with_stores: bool = False) -> bool:
        """Tells whether fusion will keep a value out of memory, as it does where each reader takes it in order."""

        def fuses(op: Op | None) -> bool:
            if op is None or op.operator is p.reshape:
                return op is not None and self._is_fused(op.result, with_stores=with_stores)
            if isinstance(op.operator, p.Reduction):
                return bool(op.attrs["axes"][0] == x.rank - len(op.attrs["axes"]))
            return isinstance(op.operator, p.Elementwise) or (with_stores and op.operator in (p.write_slice, p.concat))

        return all(map(fuses, self._readers.get(x, ())))

    def _chain(self, root: Op, loop: Loop) -> list[Link]:
        """Lists the operations that can join, each before those whose results it reads."""
        wanted: dict[Value, Loop | None] = {root.result: loop}
        pending, links, moved, gap = [-self._positions[root]], list[Link](), set[Op](), 0
        while pending and len(links) < _MAX_LINKS and gap < _MAX_GAP:
            op = self._block.ops[-heapq.heappop(pending)]
            own, is_moved = wanted[op.result], op is root or self._readers[op.result] <= moved
            needs = footprints(op, own) if own and (is_moved or is_free(op)) else None
            if own is None or needs is None or self._shares_too_much(op, needs):
                continue
            links.append(Link(op, own, needs))
            moved.update([op] if is_moved else [])
            gap = gap if is_free(op) else 0 if _is_large(op.result, self._target) else gap + 1
            for x, need in zip(op.operands, needs, strict=True):
                if x not in wanted and x.op in self._positions and _is_plain(x.op):
                    heapq.heappush(pending, -self._positions[x.op])
                asked = need.loop if need else None
                wanted[x] = asked if wanted.get(x, asked) == asked else None
        return links

    def _shares_too_much(self, op: Op, needs: list[Footprint | None]) -> bool:
        shared = (x for x, need in zip(op.operands, needs, strict=True) if need is None)
        return isinstance(op.operator, p.Contraction) and any(
            likely_bytes(x) > self._target.l2_bytes // 2 for x in shared
        )

    def _traffic(self, x: Value) -> int:
        return 2 * self._target.traffic_cost * likely_bytes(x) // 4 if _is_large(x, self._target) else 0

    def _savings(self, links: list[Link]) -> list[int]:
        """Estimates the traffic that each link saves. An operand that it leaves outside must be stored."""
        seen: set[Value] = set()
        root, savings = links[0].op.result, []
        for op, _, _ in links:
            saved = 0 if is_free(op) or op.result is root else self._traffic(op.result)
            for x in op.operands:
                while x.op is not None and isinstance(x.op.operator, p.View):
                    x = x.op.operands[0]
                if x not in seen and x.op in self._positions and self._is_fused(x, with_stores=True):
                    saved -= self._traffic(x)
                elif op.operator is p.write_slice and x is op.operands[0]:
                    # Strips move all of a tensor, of which a write in place touches only a part.
                    saved -= self._traffic(x) - self._traffic(op.operands[1])
                seen.add(x)
            savings.append(saved)
        savings[0] -= self._traffic(root) if self._is_fused(root, with_stores=True) else 0
        return savings

    def _choices(self, root: Op) -> Iterator[_Choice]:
        for axis, length in enumerate(root.result.shape):
            # The parts of complex numbers are no rows of their own.
            least = _MIN_ROW if root.result.shape[axis + 1 :] in ((), (2,)) else 1
            if not isinstance(length, int) or length < _MIN_STRIPS * least:
                continue
            links = self._chain(root, Loop(axis, length))
            if not links or np.cumsum(savings := self._savings(links)).max() <= 0:
                continue
            largest = max(likely_bytes(link.op.result) for link in links if not is_free(link.op))
            most = _MAX_STRIPS_IN_CACHE * largest // self._target.l2_bytes
            counts = (factor << power for power in range(length.bit_length()) for factor in (4, 5, 6, 7))
            for size in dict.fromkeys(-(-length // count) for count in counts if _MIN_STRIPS <= count <= most):
                if size >= least and (choice := self._best_prefix(links, savings, size)):
                    yield choice
                    if choice.links is links:  # Smaller strips would only repeat more.
                        break

    def _best_prefix(self, links: list[Link], savings: list[int], size: int) -> _Choice | None:
        target, (root, (_, length, *_), _) = self._target, links[0]
        count = -(-length // size)
        asked = {root.result: [Window(np.minimum(np.arange(count) * size, length - size), size)]}
        windows: dict[Value, Window] = {}
        # The last strip of an uneven split overlaps the one before, so each copies out only its own part.
        gain = total = -ACCESS * likely(root.result.type.size) if length % size else 0.0
        idle, best, end = -count % _EVEN_STRIPS / count / 2, 0.0, 0
        for number, ((op, loop, needs), saved) in enumerate(zip(links, savings, strict=True), 1):
            window = windows[op.result] = union(asked[op.result], loop.length)
            for x, need in zip(op.operands, needs, strict=True):
                asked.setdefault(x, []).extend([need.of(window)] if need else [])
            if not is_free(op):
                is_cached = likely_bytes(op.result) * window.size <= loop.length * target.l2_bytes // 2
                if not is_cached or count * window.size > _MAX_REPEATS * loop.length:
                    break
                cost, call = arithmetic_cost(op), KERNEL_CALL
                if isinstance(op.operator, p.Matmul):
                    call = GEMM_CALL + ACCESS * likely(op.operands[1].type.size)
                # The rows that a stride skips between strips earn nothing, or the thinnest strips would win.
                gain -= cost * (max(count * window.size / loop.length - 1, 0) + idle) + count * call
                total += cost
            gain += saved
            if gain > max(best, _MIN_GAIN * total):
                best, end = gain, number
        return _Choice(best, links if end == len(links) else links[:end], windows) if end else None
