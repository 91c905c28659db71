"""Joins nodes into kernels, and puts a block's steps in their execution order.

A kernel visits rows by columns. Two kernels join if every value that passes between them is read either at the
point that made it, or all along the row that made it. So an elementwise chain takes in the reductions of its rows
and what follows them, and a matmul takes in the elementwise work on its result and on its operands. Nothing else is
computed twice: a value that others need too is one more output.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from mscc.ir import Device, Dim
from mscc.ir.dims import terms_of
from mscc.kernels.buffers import Access, Buffer, Role
from mscc.kernels.memory import is_worth_swapping
from mscc.kernels.prologues import as_prologue
from mscc.kernels.schedule import Vertex, link, try_merge, try_order
from mscc.kernels.steps import Copy, Kernel, Kind, Node, Step
from mscc.machine.target import Target

# This bounds register pressure, and the time that the C++ compiler spends on one function.
MAX_NODES = 96
# A matmul with fewer columns would hand its epilogue rows that fill no vector.
_MIN_EPILOGUE_COLS = 4
_REDUCTIONS = {Kind.ROW, Kind.COLUMN, Kind.TOTAL}


def fuse(steps: list[Step], target: Target, *, is_persistent: bool = False) -> list[Step]:
    """Fuses `steps`, which are in program order and have one node a kernel. Persistent kernels run in GPU threads."""
    return _Fusion(steps, target, is_persistent).run()


class _Group(Vertex):
    def __init__(self, position: int, step: Step) -> None:
        super().__init__(position)
        self.step = step
        self.merged_into: _Group | None = None
        self.kinds = {node.kind for node in step.nodes} if isinstance(step, Kernel) else set()
        self.incoming: list[_Edge] = []

    def current(self) -> _Group:
        group = self
        while group.merged_into is not None:
            group = group.merged_into
        return group


@dataclass
class _Edge:
    source: _Group
    target: _Group
    # This many points of the target read each element of the source: 1, or a row. It is None if the two cannot fuse.
    fanout: Dim | None
    # Fusing would keep this many elements out of memory.
    size: Dim
    number: int


def _fanout(producer: Node, consumer: Node, access: Access) -> Dim | None:
    if producer.partial or producer.kind in (Kind.COLUMN, Kind.TOTAL):
        return None
    if not any(access is streamed for streamed in consumer.streamed) or consumer.kind is Kind.SCATTER:
        return None
    if access.is_whole:
        return 1
    runs = access.layout.runs()
    if access.layout.offset == 0 and len(runs) == 2 and runs[0] == (access.buffer.type.size, 1) and runs[1][1] == 0:
        return runs[1][0]
    return None


def _may_rotate(reader: _Group, maker: _Group) -> bool:
    """Tells whether `reader` is like the first copy of `a, b = b, f(a, b)`. Left after `f`, both become swaps."""
    step = reader.step
    return isinstance(step, Copy) and reader.position > maker.position and is_worth_swapping(step)


class _Fusion:
    def __init__(self, steps: list[Step], target: Target, is_persistent: bool) -> None:
        self._target = target
        self._is_persistent = is_persistent
        self._groups = [_Group(position, step) for position, step in enumerate(steps)]
        self._edges: list[_Edge] = []
        self._readers = Counter(buffer for step in steps for buffer in set(step.reads()))
        self._nodes = {step.nodes[0]: position for position, step in enumerate(steps) if isinstance(step, Kernel)}

    def run(self) -> list[Step]:
        self._find_dependencies()
        for edge in sorted(self._edges, key=_priority):
            self._try_fuse(edge.source.current(), edge.target.current())
        self._fuse_prologues()
        self._fuse_lone_reductions()
        groups = sorted((group for group in self._groups if group.merged_into is None), key=lambda g: g.position)
        steps = [group.step for group in groups]
        read = {buffer for step in steps for buffer in step.reads()}
        for step in steps:
            if isinstance(step, Kernel):
                step.nodes.sort(key=self._nodes.__getitem__)
                step.stored = [node for node in step.nodes if node.partial or node.output.buffer in read]
        # Nothing reads a value whose users are all empty, though the IR needed it.
        return [step for step in steps if not isinstance(step, Kernel) or step.stored]

    def _fuse_prologues(self) -> None:
        groups = [(group, group.step) for group in self._groups if group.merged_into is None]
        kernels = [(group, step) for group, step in groups if isinstance(step, Kernel)]
        makers = {node.output.buffer: (group, kernel) for group, kernel in kernels for node in kernel.nodes}
        readers = Counter(buffer for _, step in groups for buffer in set(step.reads()))
        for late, kernel in kernels:
            for matmul in (node for node in kernel.nodes if node.kind is Kind.MATMUL):
                for side, operand in enumerate(matmul.inputs[:2]):
                    early, producer = makers.get(operand.buffer, (late, kernel))
                    uses = sum(access.buffer is operand.buffer for node in kernel.nodes for access in node.inputs)
                    if early is late or uses != 1 or sum(readers[node.output.buffer] for node in producer.nodes) != 1:
                        continue
                    producer.nodes.sort(key=self._nodes.__getitem__)
                    if (prologue := as_prologue(producer, matmul, side, self._target)) and try_merge(early, late):
                        early.merged_into, matmul.prologues[side] = late, prologue
                        late.incoming += early.incoming
                        made = {node.output.buffer for node in prologue.nodes}
                        matmul.inputs += (x for node in prologue.nodes for x in node.inputs if x.buffer not in made)

    def _fuse_lone_reductions(self) -> None:
        """Fuses each reduction that is still alone with a kernel that streams the same input."""
        streams: dict[Buffer, list[_Group]] = {}
        for group in self._groups:
            if group.merged_into is None and isinstance(group.step, Kernel) and group.step.size != 1:
                accesses = (a for node in group.step.nodes if node.size == group.step.size for a in node.streamed)
                for buffer in dict.fromkeys(access.buffer for access in accesses if access.is_whole):
                    streams.setdefault(buffer, []).append(group)
        for groups in streams.values():
            for pair in pairwise(groups):
                early, late = sorted((group.current() for group in pair), key=lambda group: group.position)
                if early.kinds <= _REDUCTIONS or late.kinds <= _REDUCTIONS:
                    self._try_fuse(early, late)

    def _find_dependencies(self) -> None:
        writer: dict[Buffer, _Group] = {}
        readers: dict[Buffer, list[_Group]] = {}
        preferences: list[tuple[list[_Group], _Group]] = []
        guard: _Group | None = None
        for group in self._groups:
            step = group.step
            if guard is not None:
                self._depend(guard, group, None)
            if step.may_fail:
                guard = group
            for buffer in dict.fromkeys(step.reads()):
                if buffer in writer:
                    self._depend_on_data(writer[buffer], group, buffer)
                if buffer.role is not Role.CONSTANT:
                    readers.setdefault(buffer, []).append(group)
            if isinstance(step, Copy) and not step.target.is_scalar:
                # The copy can vanish only if the old contents are dead by the time the new ones are written.
                if step.source in writer:
                    maker, old_readers = writer[step.source], readers.get(step.target, [])
                    preferences.append(([each for each in old_readers if not _may_rotate(each, maker)], maker))
                if step.for_update:
                    preferences.append((readers.get(step.source, []), group))
            for buffer in step.writes():
                for earlier in [*readers.pop(buffer, ()), *([writer[buffer]] if buffer in writer else ())]:
                    self._depend(earlier, group, None)
                writer[buffer] = group
        for earlier_groups, later in preferences:
            for earlier in earlier_groups:
                if earlier is not later:
                    try_order(earlier, later)

    def _depend(self, source: _Group, target: _Group, fanout: Dim | None, size: Dim = 0) -> None:
        if source is not target:
            link(source, target)
            target.incoming.append(edge := _Edge(source, target, fanout, size, len(self._edges)))
            if fanout is not None:
                self._edges.append(edge)

    def _depend_on_data(self, source: _Group, target: _Group, buffer: Buffer) -> None:
        if not (isinstance(source.step, Kernel) and isinstance(target.step, Kernel)):
            self._depend(source, target, None)
            return
        (producer,), (consumer,) = source.step.nodes, target.step.nodes
        if buffer.is_scalar:
            # Scalars are the driver's own statements. One that has no name and one use is written inside its user.
            is_inner = all(node.kind is Kind.MAP and node.size == 1 for node in (producer, consumer))
            is_inner &= (
                not (buffer.name or producer.partial) and self._readers[buffer] == 1 and buffer not in consumer.sizes()
            )
            self._depend(source, target, 1 if is_inner else None, 1)
            return
        for access in consumer.inputs:
            if access.buffer is buffer:
                self._depend(source, target, _fanout(producer, consumer, access), buffer.type.size)

    def _try_fuse(self, early: _Group, late: _Group) -> None:
        if early is late:
            return
        first, second = early.step, late.step
        assert isinstance(first, Kernel) and isinstance(second, Kernel)
        if len(first.nodes) + len(second.nodes) > MAX_NODES or first.device is not second.device:
            return
        fanouts = {edge.fanout for edge in late.incoming if edge.source.current() is early}
        if None in fanouts or Kind.SCATTER in early.kinds | late.kinds:
            return
        widths = {cols for cols in (*(fanouts - {1}), first.cols, second.cols) if cols is not None}
        if len(widths) > 1:
            return
        cols = widths.pop() if widths else None
        size = _common_size(first, second, cols)
        if size is None or not _kinds_agree(early, late, size, cols):
            return
        if (self._is_persistent or first.device is Device.GPU) and not _suits_gpu([*first.nodes, *second.nodes], size):
            return
        if not try_merge(early, late):
            return
        early.merged_into = late
        late.step = Kernel([*first.nodes, *second.nodes], size, cols, [])
        late.kinds |= early.kinds
        late.incoming = [edge for edge in (*early.incoming, *late.incoming) if edge.source.current() is not late]


def _priority(edge: _Edge) -> tuple[bool, int, int]:
    """Orders the edges by size, the largest first. A run-time size counts as larger than any other.

    Among equals the latest goes first, so that an operation joins the kernel that needs it, and is not computed
    early and kept.
    """
    return isinstance(edge.size, int), -terms_of(edge.size)[0][1], -edge.number


def _common_size(first: Kernel, second: Kernel, cols: Dim | None) -> Dim | None:
    """Returns the size of the joint iteration space. The smaller kernel, if there is one, runs once for each row."""
    if first.size == second.size:
        return first.size
    for small, large in ((first, second), (second, first)):
        if cols is not None and small.cols is None and small.size * cols == large.size:
            return large.size
    return None


def _suits_gpu(nodes: list[Node], size: Dim) -> bool:
    """Tells whether the nodes can form a GPU kernel. A thread that sums a column never sees a whole row."""
    if windowed := [node for node in nodes if node.windows]:
        # Its schedule cuts the rows in its own way, and a filter's gradient is complete only after a second kernel.
        are_points = all(node.kind in (Kind.MAP, Kind.GATHER, Kind.SERIAL, Kind.TOTAL) for node in nodes)
        is_plain = len(windowed) == 1 and not windowed[0].windows[0].makes_taps
        return is_plain and are_points and all(node.size == size for node in nodes)
    sums_columns = any(node.kind is Kind.COLUMN for node in nodes)
    return not sums_columns or all(node.kind is not Kind.ROW and node.size == size for node in nodes)


def _kinds_agree(early: _Group, late: _Group, size: Dim, cols: Dim | None) -> bool:
    kinds = early.kinds | late.kinds
    if Kind.MATMUL not in kinds:
        return True
    # An epilogue sees one tile of one matmul, and no whole row.
    if Kind.MATMUL in early.kinds & late.kinds or kinds & _REDUCTIONS:
        return False
    steps = [group.step for group in (early, late) if isinstance(group.step, Kernel)]
    is_thin = isinstance(cols, int) and cols < _MIN_EPILOGUE_COLS
    return not is_thin and all(node.size == size for step in steps for node in step.nodes)
