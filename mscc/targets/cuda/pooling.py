"""Writes average pooling and its gradient as depthwise convolutions with a filter of ones, for those have kernels.

sum(slide(pad(x)))                       contract(x, ones)
slice(overlap_add(broadcast(dy)))        contract(dy, ones), whose result has the sliding axes
"""

from __future__ import annotations

from collections.abc import Sequence

from mscc import primitives as p
from mscc.ir import Device, Dim, Entry, Op, Shape, TensorType, Value, product
from mscc.ir.ranges import exceeds
from mscc.loops.windows import MAX_UNROLLED_TAPS
from mscc.machine.target import Target
from mscc.primitives.contractions import Indexing, Sliding, Subscripts, loops_of
from mscc.transforms.rewriter import Rewriter, rewrite


def pool_by_convolution(unit: Entry, target: Target) -> bool:
    has_any = any(op.operator in (p.slide, p.overlap_add) for op in unit.function.body.walk())
    return has_any and rewrite(unit.function, _Pools())


def _with_windows(rank: int, windows: Sequence[Op]) -> Indexing:
    """Labels an image's axes by their numbers, and the taps by those that follow."""
    steps = {op.attrs["axis"]: (op.attrs["stride"], op.attrs["dilation"]) for op in windows}
    return tuple(Sliding(rank + axis, axis, *steps[axis]) if axis in steps else axis for axis in range(rank))


def _chain(x: Value, primitive: p.Primitive, direction: int) -> tuple[Value, list[Op]]:
    """Follows a primitive back from `x`, for as long as its axes go in one direction."""
    ops: list[Op] = []
    while (op := x.made_by(primitive)) and (not ops or (op.attrs["axis"] - ops[-1].attrs["axis"]) * direction > 0):
        ops.append(op)
        x = op.operands[0]
    return x, ops


def _margins(image: Indexing, starts: Shape, inner: Shape, outer: Shape) -> list[tuple[Dim, Dim]] | None:
    """Returns what lies before and after a part along the sliding axes, if it is whole along the others."""
    widths = [(start, whole - start - size) for start, size, whole in zip(starts, inner, outer, strict=True)]
    if any(isinstance(axis, int) and own != (0, 0) for axis, own in zip(image, widths, strict=True)):
        return None
    return [own for axis, own in zip(image, widths, strict=True) if isinstance(axis, Sliding)]


class _Pools(Rewriter):
    def op(self, op: Op) -> Sequence[Value]:
        found = None
        if op.operator in (p.reduce_sum, p.overlap_add, p.strided_slice) and op.device is not Device.CPU:
            if op.result.dtype in p.Contraction.NATIVE:
                found = self._sums(op) if op.operator is p.reduce_sum else self._gradient(op)
        return super().op(op) if found is None else [found]

    def _sums(self, op: Op) -> Value | None:
        (patches,) = op.operands
        transpose = patches.made_by(p.permute)
        x, slides = _chain(transpose.operands[0] if transpose else patches, p.slide, 1)
        image = _with_windows(x.rank, slides)
        if not slides or slides[-1].attrs["axis"] >= x.rank:
            return None
        labels = [loops_of(image)[axis] for axis in (transpose.attrs["axes"] if transpose else range(patches.rank))]
        taps = {labels[axis]: patches.shape[axis] for axis in op.attrs["axes"]}
        if set(taps) != {axis.tap for axis in image if isinstance(axis, Sliding)}:
            return None
        padding: list[tuple[Dim, Dim]] = [(0, 0)] * len(slides)
        if (pad := x.made_by(p.write_slice)) and p.uniform_value(pad.operands[0]) == 0:
            margins = _margins(image, pad.attrs["starts"], pad.operands[1].shape, x.shape)
            if margins and set(pad.attrs["steps"]) == {1}:
                x, padding = pad.operands[1], margins
        result = tuple(label for label in labels if label not in taps)
        return self._convolved(op, self.read(x), image, taps, result, padding)

    def _gradient(self, op: Op) -> Value | None:
        whole = op.result if op.operator is p.overlap_add else op.operands[0]
        x, sums = _chain(whole, p.overlap_add, -1)
        if not sums or (repeat := x.made_by(p.broadcast)) is None:
            return None
        image, starts = _with_windows(whole.rank, sums), op.attrs.get("starts", (0,) * whole.rank)
        padding = _margins(image, starts, op.result.shape, whole.shape)
        labels = loops_of(image)
        taps = {label: size for label, size in zip(labels, x.shape, strict=True) if label >= whole.rank}
        is_repeated = all(repeat.operands[0].shape[labels.index(tap)] == 1 for tap in taps)
        if padding is None or not is_repeated or set(op.attrs.get("steps", (1,))) != {1}:
            return None
        shape = self.dims(tuple(1 if label in taps else size for label, size in zip(labels, x.shape, strict=True)))
        stops = tuple(size for label, size in zip(labels, shape, strict=True) if label not in taps)
        source = p.reshape(p.broadcast(self.read(repeat.operands[0]), shape=shape), shape=stops)
        return self._convolved(op, source, tuple(range(whole.rank)), taps, image, padding)

    def _convolved(
        self, op: Op, x: Value, own: Indexing, taps: dict[int, Dim], result: Indexing, padding: list[tuple[Dim, Dim]]
    ) -> Value | None:
        sizes = self.dims(tuple(taps.values()))
        if exceeds(product(sizes), MAX_UNROLLED_TAPS):
            return None
        ones, shape = p.full(TensorType(x.dtype, sizes), 1), self.dims(op.result.shape)
        subscripts = Subscripts(own, tuple(taps), result)
        return p.contract(x, ones, subscripts=subscripts, padding=self.dims(tuple(padding)), shape=shape)
