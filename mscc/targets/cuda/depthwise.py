"""Builds the kernels of a depthwise convolution and of its gradients. They store no padding and no window.

Neighbouring threads take neighbours in memory: columns of an NCHW image, or channels of an NHWC one. For the result
and the input's gradient, a thread takes a short strip along another axis, whose windows overlap. For the filter's
gradient it sums some of the points for all taps at once, and a second kernel joins the parts in order.
"""

from __future__ import annotations

import itertools
import math

from mscc.ir import Dim, Shape, product
from mscc.ir.dtypes import int64
from mscc.ir.ranges import likely
from mscc.kernels.steps import Kernel, Node, Window
from mscc.loops.addressing import Coordinates
from mscc.loops.ir import Apply, Assign, Const, Expr, For, If, Index, Let, Load, Statement, Var
from mscc.loops.operands import Operands, convert
from mscc.loops.points import MAX_FLOAT32_TERMS, Place, serial_dtype
from mscc.loops.windows import MAX_UNROLLED_TAPS, Offset, Terms, is_below, moved, unit, window_sums
from mscc.primitives import Strided
from mscc.targets.cuda.nest import WARP, ThreadNest, Threads, divided, only_if_zero, team_total

# A strip has about so many results, and at most that many.
_STRIP, _MAX_STRIP = 4, 8
# The taps along a strip are written out, up to this many.
_MAX_SHARED_TAPS = 32
# A thread of a filter's gradient sums at least so many points, and more once there are that many threads.
_MIN_POINTS, _THREADS_WANTED = 16, 1 << 16


def _offset_of(position: Dim, shape: Shape, body: list[Statement], scales: Shape = ()) -> Offset:
    """Takes a flat position in `shape` apart. `scales` multiply its coordinates."""
    coordinates = Coordinates(body)

    def offset(strides: Shape) -> Dim:
        axes = zip(shape, strides, scales or (1,) * len(shape), strict=True)
        return coordinates.offset(position, [(size, stride * scale) for size, stride, scale in axes if size != 1])

    return offset


def strip_of(node: Node) -> tuple[Window, int] | None:
    """Chooses the window along which a thread takes several results, and their number."""
    shape = node.output.layout.shape
    for window in sorted(node.windows, key=lambda window: -window.axis):
        taps, length = node.reduced[window.loop][0], shape[window.axis]
        is_alone = all(access.layout.strides[window.axis] == 0 for access in node.inputs)
        # With whole periods of a stride, it is known which taps meet each result.
        count = -(-min(_STRIP, likely(length)) // window.divisor) * window.divisor
        fits = isinstance(taps, int) and taps <= _MAX_SHARED_TAPS and 1 < count <= _MAX_STRIP
        if fits and is_alone and product(shape[window.axis + 1 :]) != 1:
            return window, count
    return None


class StripNest(ThreadNest):
    """Gives a thread `count` results along the axis of `window`, and then does the elementwise work on each."""

    def __init__(
        self, kernel: Kernel, operands: Operands, threads: Threads, node: Node, window: Window, count: int
    ) -> None:
        self._shape: Shape = operands.dims(node.output.layout.shape)
        rows, cols = product(self._shape[: window.axis + 1]), product(self._shape[window.axis + 1 :])
        super().__init__(kernel, operands, rows, cols, threads)
        self._windowed, self._window, self._count = node, window, count
        self._sums, self._lane = Var("sums", node.output.buffer.dtype, length=count, mutable=True), Var("lane")

    def _serial_reduction(self, node: Node, place: Place) -> Expr:
        return Load(self._sums, self._lane.dim) if node is self._windowed else super()._serial_reduction(node, place)

    def by_strips(self) -> list[Statement]:
        node, axis, count, shape = self._windowed, self._window.axis, self._count, self._shape
        head, strip, along = list[Statement](), Var("strip"), unit(axis, len(shape))
        strips = (*shape[:axis], divided(head, "strips", "/", shape[axis] + count - 1, count), *shape[axis + 1 :])
        start, sums = list[Statement](), list[Statement]()
        first = _offset_of(strip.dim, strips, start, tuple(count if is_own else 1 for is_own in along))
        results = [moved(first, [lane * step for step in along]) for lane in range(count)]
        totals = window_sums(node, self._operands, serial_dtype(node), results, sums, self._window.loop)
        sums.append(Let(self._sums, None))
        sums += (Assign(Load(self._sums, lane), convert(x, self._sums.dtype)) for lane, x in enumerate(totals))

        outer, inner, point = shape[: axis + 1], shape[axis + 1 :], self._whole_point()
        row = first((*Strided.dense(outer).strides, *(0 for _ in inner))) + self._lane.dim
        point = self._at(self._row_var, Index(row), point)
        point = self._at(self._col_var, Apply("%", (strip, Index(self._cols)), int64), point)
        if strips[axis] * count != shape[axis]:
            point = [If(is_below(first(along) + self._lane.dim, shape[axis]), point, [])]
        body = [*start, *sums, For(self._lane, 0, count, point, unroll=True)]
        return [*self._top.body, *head, For(strip, self._threads.own, product(strips), body, self._threads.count)]


class FilterGradient:
    """Describes the first stage of a filter's gradient. A team sums one part of the points for one channel."""

    def __init__(self, node: Node) -> None:
        self._node = node
        shape = node.output.layout.shape
        # A thread holds the sums of the taps along these axes. Any others count as channels.
        self._held: dict[int, int] = {}
        for window in reversed(node.windows):
            taps = shape[window.axis]
            if isinstance(taps, int) and taps * math.prod(self._held.values()) <= MAX_UNROLLED_TAPS:
                self._held[window.axis] = taps
        self._channels = tuple(1 if axis in self._held else size for axis, size in enumerate(shape))
        self.channels = product(self._channels)
        self.points = product(size for size, *_ in node.reduced)
        image = node.inputs[node.windows[0].input].layout
        is_channels_last = any(stride == 1 != size for size, stride in zip(shape, image.strides, strict=True))
        self.team = 1 if is_channels_last else WARP
        terms = likely(self.points * self.channels) // _THREADS_WANTED
        self.points_in_part = self.team * min(max(terms, _MIN_POINTS), MAX_FLOAT32_TERMS)

    def statements(self, operands: Operands, threads: Threads, parts: Dim, partials: Var) -> list[Statement]:
        """Stores the sums of each part at `partials`, in the order of the result."""
        node, team, owner, point = self._node, self.team, Var("owner"), Var("point")
        shape, channels, points = operands.dims((node.output.layout.shape, self._channels, self.points))
        start, decoding, terms = list[Statement](), list[Statement](), list[Statement]()
        member, number = (divided(start, name, op, owner.dim, team) for name, op in (("member", "%"), ("team", "/")))
        part = divided(start, "part", "/", number, product(channels))
        channel = _offset_of(divided(start, "channel", "%", number, product(channels)), channels, start)
        loops = _offset_of(point.dim, operands.dims(tuple(size for size, *_ in node.reduced)), decoding)
        adder, totals, stores = Terms(node, operands, terms), list[Var](), list[Statement]()
        for taps in itertools.product(*(range(self._held.get(axis, 1)) for axis in range(len(shape)))):
            totals.append(total := Var("total", node.output.buffer.dtype, mutable=True))
            adder.add(total, result := moved(channel, taps), loops)
            place = part * product(shape) + result(Strided.dense(shape).strides)
            stores.append(Assign(Load(partials, place), convert(total, partials.dtype)))
        body = [
            *start,
            *(Let(total, Const(0, total.dtype)) for total in totals),
            For(point, part * team + member, points, [*decoding, *terms], parts * team),
            *(Assign(total, team_total(node, total, team)) for total in totals if team > 1),
            *only_if_zero(member, stores),
        ]
        return [For(owner, threads.own, parts * product(channels) * team, body, threads.count)]
