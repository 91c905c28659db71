"""Turns a transposed convolution, such as an input's gradient, into ordinary ones: the polyphase decomposition.

Of an image with stride 2, the even positions get every other tap of the filter, and the odd ones the rest. So each
phase is a convolution with stride 1 and a part of the flipped filter. No window is stored, and no zero is multiplied
but those of the padding.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from mscc import primitives as p
from mscc.ir import Attrs, Dim, TensorType, Value
from mscc.ir.ranges import likely
from mscc.primitives.contractions import Indexing, Sliding, Subscripts
from mscc.primitives.index_maps import Labels
from mscc.primitives.loop_nests import RESULT

# More phases than this would be more code than they repay.
_MAX_PHASES = 8
# Where a filter is about as large as the image, the padding would multiply the work by more than this.
_MAX_GROWTH = 2


class _Phase(NamedTuple):
    """Along one axis, position `first + stride * i` is the sum over `j < taps` of
    `filter[last_tap - tap_step * j] * output[start + i + dilation * j]`, for `i < length`.
    """

    first: int
    length: Dim
    taps: int
    last_tap: int
    tap_step: int
    start: int
    dilation: int


def _phases(axis: Sliding, length: Dim, before: Dim, taps: Dim) -> list[_Phase] | None:
    if not (isinstance(before, int) and isinstance(taps, int)):
        return None
    common, found = math.gcd(axis.stride, axis.dilation), []
    for first in range(axis.stride):
        own = [tap for tap in range(taps) if (first + before - tap * axis.dilation) % axis.stride == 0]
        if axis.stride > 1 and not isinstance(length, int):
            return None
        count = len(range(first, length, axis.stride)) if isinstance(length, int) else length
        if own and count != 0:
            start = (first + before - own[-1] * axis.dilation) // axis.stride
            found.append(_Phase(first, count, len(own), own[-1], axis.stride // common, start, axis.dilation // common))
    return found


def _padding(phases: list[_Phase], stops: Dim) -> tuple[int, int] | None:
    """Returns how many zeros these phases read before the output's stops, and after them."""
    beyond = [each.start + each.length + (each.taps - 1) * each.dilation - stops for each in phases]
    known = [each for each in beyond if isinstance(each, int)]
    return (max(0, *(-each.start for each in phases)), max(0, *known)) if phases and known == beyond else None


def by_phases(
    nest: p.LoopNest,
    operands: Sequence[Value],
    attrs: Attrs,
    order: Labels,
    schedule: Callable[[Sequence[Value], Attrs], Value],
) -> Value | None:
    """Emits a contraction whose result has the sliding axes, if their sizes allow. `order` is the loops' in memory."""
    subscripts, shape = attrs["subscripts"], attrs["shape"]
    assert nest.image == RESULT
    lengths = {axis: size for axis, size in zip(subscripts.result, shape, strict=True) if isinstance(axis, Sliding)}
    phases, padding = dict[int, list[_Phase]](), dict[int, tuple[int, int]]()
    for (axis, length), (before, _) in zip(lengths.items(), attrs["padding"], strict=True):
        own = _phases(axis, length, before, nest.size((axis.tap,)))
        if own is None or (widths := _padding(own, nest.size((axis.stop,)))) is None:
            return None
        phases[axis.stop], padding[axis.stop] = own, widths
    terms = math.prod(sum(likely(each.length) * each.taps for each in own) for own in phases.values())
    needed = likely(nest.size((*phases, *nest.taps)))
    if math.prod(map(len, phases.values())) > _MAX_PHASES or terms > _MAX_GROWTH * needed:
        return None

    labels = tuple(sorted(nest.loops[nest.output], key=order.index))
    output = p.permute(operands[nest.output], axes=tuple(map(nest.loops[nest.output].index, labels)))
    starts = tuple(padding.get(label, (0, 0))[0] for label in labels)
    padded = tuple(size + sum(padding.get(label, ())) for label, size in zip(labels, output.shape, strict=True))
    ones = (1,) * output.rank
    output = p.write_slice(p.zeros(output.type.with_shape(padded)), output, starts=starts, steps=ones, accumulate=False)

    stops = [axis if isinstance(axis, int) else axis.stop for axis in subscripts.result]
    result = tuple(sorted(stops, key=order.index))
    sizes, sliding = dict(zip(stops, shape, strict=True)), {axis.stop: axis for axis in lengths}
    steps = tuple(sliding[label].stride if label in sliding else 1 for label in result)
    total = p.zeros(TensorType(attrs["accumulator"], tuple(sizes[label] for label in result)))
    for chosen in itertools.product(*phases.values()):
        image, filter, of_stop = output, operands[nest.filter], dict(zip(phases, chosen, strict=True))
        windows: list[int | Sliding] = list(labels)
        for stop, phase in of_stop.items():
            at, tap = labels.index(stop), sliding[stop].tap
            image = p.slice_axis(image, at, starts[at] + phase.start, phase.length + (phase.taps - 1) * phase.dilation)
            filter = p.slice_axis(
                filter, nest.loops[nest.filter].index(tap), phase.last_tap, phase.taps, -phase.tap_step
            )
            windows[at] = Sliding(tap, stop, 1, phase.dilation)
        indexing: Indexing = tuple(windows)
        form = {
            "subscripts": Subscripts(indexing, subscripts[nest.filter], result),
            "padding": ((0, 0),) * len(chosen),
            "shape": tuple(of_stop[label].length if label in of_stop else sizes[label] for label in result),
        }
        firsts = tuple(of_stop[label].first if label in of_stop else 0 for label in result)
        part = schedule((image, filter), attrs | form)
        total = p.write_slice(total, part, starts=firsts, steps=steps, accumulate=False)
    return p.permute(total, axes=tuple(map(result.index, stops)))
