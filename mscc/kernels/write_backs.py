"""Keeps views from costing a write a copy of the whole tensor, or of the whole view.

The IR has no mutation, so `cache[layer][:, t] = k` reads a part, changes it, and writes it back:

    row = slice(cache, layer)                 new = copy(cache)         the memory plan removes this copy
    changed = scatter(row, k, t)              new[layer, :, t] = k
    new = write_slice(cache, changed, layer)  `changed` is a view of `new`

Lowered one by one, these would copy the row out and back. And a view that is read after a write to its source, as in
`x[i], x[j] = x[j], x[i]`, would keep all of the old source alive, so a small one is copied when it is taken.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from mscc import primitives as p
from mscc.ir import Block, Device, Op, Value
from mscc.kernels.buffers import Access, Buffer
from mscc.primitives import Strided

WRITES = (p.scatter, p.write_slice)
# These views show every element of their operand once.
_BIJECTIONS = (p.reshape, p.permute)
# A view is worth copying if its source has at least this many times its elements.
_MIN_SOURCE_RATIO = 16


def _before_rearranging(value: Value) -> Value:
    while value.op is not None and value.op.operator in _BIJECTIONS:
        value = value.op.operands[0]
    return value


def _stores_a_window(op: Op) -> bool:
    is_window = op.operator in WRITES and all(index.type.size == 1 for index in op.operands[2:])
    return is_window and not op.attrs["accumulate"]


def _is_view(op: Op) -> bool:
    return isinstance(op.operator, p.View) or (op.operator is p.gather and op.operands[1].rank == 0)


def _overwritten_by(op: Op) -> list[Value]:
    """Return the tensors whose storage the operation would like to write in place."""
    if op.operator in WRITES:
        return [_before_rearranging(op.operands[0])]
    inner = (each for region in op.regions for each in region.walk() if each.operator in WRITES)
    if not (isinstance(op.operator, p.Call) or any(inner)):
        return []
    types = {result.type for result in op.results}
    return [_before_rearranging(value) for value in op.uses() if value.type in types]


def _views_outliving_writes(block: Block) -> Iterator[Value]:
    """Yield the block's small views that are read after a write to their source."""
    sources: dict[Value, Value] = {}
    # This counts only the writes that come after each view is taken.
    unwritten: dict[Value, list[Value]] = defaultdict(list)
    stale: set[Value] = set()
    for op in block.ops:
        if op.operator not in WRITES:  # Whatever a region reads, it may read after its own writes.
            stale.update(view for x in _overwritten_by(op) for view in unwritten.pop(x, ()))
        yield from stale.intersection(op.uses()) if stale else ()
        if op.operator in WRITES:
            stale.update(unwritten.pop(_overwritten_by(op)[0], ()))
        elif _is_view(op):
            source = sources[op.result] = sources.get(op.operands[0], op.operands[0])
            size, whole = op.result.type.size, source.type.size
            if isinstance(size, int) and isinstance(whole, int) and size * _MIN_SOURCE_RATIO <= whole:
                unwritten[source].append(op.result)
    yield from stale.intersection(block.results)


class WriteBacks:
    """Advises the builder of one function, whose table of `accesses` it shares."""

    def __init__(self, body: Block, accesses: dict[Value, Access]) -> None:
        self._accesses = accesses
        # This maps a write's result to that of the write in the same block that stores it in a larger tensor.
        self._outer: dict[Value, Value] = {}
        self._transposed = {_before_rearranging(op.result) for op in body.walk() if op.operator is p.permute}
        # The buffer of each key equals this buffer, apart from the elements that the key shows.
        self._originals: dict[Value, Buffer] = {}
        self.copied_views: set[Value] = set()
        for block in (body, *(region for op in body.walk() for region in op.regions)):
            self.copied_views.update(_views_outliving_writes(block))
            written = {op.result for op in block.ops if op.operator in WRITES}
            for op in filter(_stores_a_window, block.ops):
                if (part := _before_rearranging(op.operands[1])) in written:
                    self._outer[part] = op.result

    def writes_through(self, result: Value, device: Device) -> bool:
        """Decide whether this write goes through its target's strides, into a copy of the target's whole buffer."""
        outermost = result
        while outermost in self._outer:
            outermost = self._outer[outermost]
        assert result.op is not None and outermost.op is not None
        target = self._accesses[result.op.operands[0]]
        buffer, root = target.buffer, self._accesses.get(outermost.op.operands[0])
        if root is None or root.buffer is not buffer or buffer.is_everywhere or buffer.device is not device:
            return False
        is_restored = root.is_whole or (root.type.size == buffer.type.size and outermost in self._transposed)
        if not is_restored or result.type.size == 1 or not self._repeats_nothing(result.op.operands[0]):
            return False
        self._originals[result] = buffer
        return True

    def _repeats_nothing(self, view: Value) -> bool:
        """Tell whether no two elements of the view are one in memory, as they are after a broadcast."""
        while not (self._accesses[view].is_whole or view in self._originals):
            op = view.op
            if op is None or op.operator not in (*_BIJECTIONS, p.strided_slice, p.gather):
                return False
            if any(index.type.size != 1 for index in op.operands[1:]):
                return False
            view = op.operands[0]
        return True

    def is_done(self, result: Value, window: Strided) -> bool:
        """Tell whether this write's update already lies in its `window` of a copy. If so, that copy is the result."""
        assert result.op is not None
        part = _before_rearranging(result.op.operands[1])
        target, update = (self._accesses[x] for x in result.op.operands[:2])
        if self._outer.get(part) is not result or self._originals.get(part) is not target.buffer:
            return False
        is_in_window = (update.layout.offset, update.layout.runs()) == (window.offset, window.runs())
        if not (is_in_window and update.buffer is self._accesses[part].buffer):
            return False
        if not self._repeats_nothing(result.op.operands[0]):
            return False
        self._accesses[result], self._originals[result] = Access(update.buffer, target.layout), target.buffer
        return True
