"""Estimates how much a step computes and how much memory it touches, in terms of sizes that are known when it runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from mscc import primitives as p
from mscc.ir import Device, Dim, product
from mscc.ir.ranges import likely
from mscc.kernels.buffers import Access, Buffer, Role
from mscc.kernels.steps import Copy, Kernel, Kind, Node, Opaque, ScoreReduction, Step
from mscc.machine.cost import ACCESS, element_cost


def is_scalar_arithmetic(kernel: Kernel) -> bool:
    """Tells whether the kernel is a few instructions of the host, and no loop."""
    loops = any(node.kind is Kind.MATMUL or node.reduced for node in kernel.nodes)
    return kernel.size == 1 and kernel.device is Device.CPU and not loops


def float_operations(step: Step) -> Dim:
    """Counts FLOPs. A multiply-add counts as two, and any other arithmetic on a float as one, even `exp`."""
    if isinstance(step, ScoreReduction):
        streams, plan = step.operands[len(step.plan.products) :], step.plan
        depth = sum(streams[at].layout.shape[-1] for at in (*plan.products, *plan.weighted))
        return 2 * step.matrices * step.rows * step.cols * depth
    return sum(map(_operations, step.all_nodes)) if isinstance(step, Kernel) else 0


def _operations(node: Node) -> Dim:
    moves = node.kind is Kind.GATHER or (node.kind is Kind.SCATTER and not node.accumulate)
    if moves or node.primitive in (p.identity, p.cast, p.select) or not node.output.buffer.dtype.is_float:
        return 0
    return _terms(node) * (2 if isinstance(node.primitive, p.Contraction) else 1)


def _terms(node: Node) -> Dim:
    """Counts the iterations of all its loops."""
    depth = node.inputs[0].layout.shape[-1] if node.kind is Kind.MATMUL else product(size for size, *_ in node.reduced)
    return node.size * depth


def node_cost(node: Node) -> int:
    """Estimates the time for one point, in the units of `machine/cost.py`."""
    return element_cost(node.primitive) * int(likely(product(size for size, *_ in node.reduced)))


def node_work(node: Node) -> Dim:
    """Estimates the time of all its points."""
    return node.size * (node.inputs[0].layout.shape[-1] if node.kind is Kind.MATMUL else node_cost(node))


def kernel_cost(kernel: Kernel) -> Dim:
    """Estimates the time of a kernel, to within a factor of two for a matmul."""
    depth = sum(node.inputs[0].layout.shape[-1] for node in kernel.nodes if node.kind is Kind.MATMUL)
    return kernel.size * (depth + sum(map(node_cost, kernel.nodes)) + ACCESS * len({*kernel.reads(), *kernel.writes()}))


def elements_moved(step: Step) -> list[tuple[Buffer, Dim]]:
    """Counts the elements read from each buffer, and those written. Overlapping windows may add up to too many."""
    if isinstance(step, Copy):
        return [(step.source, step.source.type.size), (step.target, step.source.type.size)]
    if isinstance(step, Kernel):
        outside = set(step.reads())
        read = {
            access: count for node in step.all_nodes for access, count in _read_by(node) if access.buffer in outside
        }
        written = {
            node.output: node.size if node.kind is Kind.SCATTER else _distinct(node.output) for node in step.stored
        }
    elif isinstance(step, Opaque):
        read = {access: _distinct(access) for access in step.operands}
        written = {result.whole: result.type.size for result in step.results}
    else:
        return []
    return [*_by_buffer(read), *_by_buffer(written)]


def _distinct(access: Access) -> Dim:
    layout = access.layout
    return product(size for size, stride in zip(layout.shape, layout.strides, strict=True) if stride != 0)


def _read_by(node: Node) -> Iterator[tuple[Access, Dim]]:
    for position, access in enumerate(node.inputs[:2] if node.kind is Kind.MATMUL else node.inputs):
        if node.kind is Kind.GATHER and position == 0:
            yield access, node.size
        elif isinstance(node.primitive, p.PackedMatmul) and position == 1:
            yield access, access.layout.shape[0] * node.output.layout.shape[1]
        elif node.windows and position == node.windows[0].input:
            loops = (size for size, *strides in node.reduced if strides[position] != 0)
            yield access, _distinct(access) * product((*loops, *(window.length for window in node.windows)))
        else:
            yield access, _distinct(access) * product(size for size, *strides in node.reduced if strides[position] != 0)


def _by_buffer(counts: dict[Access, Dim]) -> list[tuple[Buffer, Dim]]:
    totals: dict[Buffer, Dim] = defaultdict(int)
    for access, count in counts.items():
        totals[access.buffer] += count
    return [
        (buffer, count)
        for buffer, count in totals.items()
        if not buffer.is_scalar and buffer.role is not Role.POSITIONS
    ]
