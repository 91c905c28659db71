"""Describes a contraction with sliding axes as one node, in which each element of the result gathers its terms."""

from __future__ import annotations

from collections.abc import Sequence

from mscc.ir import Shape
from mscc.kernels.buffers import Access
from mscc.kernels.steps import Window
from mscc.primitives import Strided
from mscc.primitives.contractions import Padding, Sliding, Subscripts, loop_sizes


def windowed_loops(
    operands: Sequence[Access], shape: Shape, subscripts: Subscripts, padding: Padding
) -> tuple[list[Access], tuple[Shape, ...], tuple[Window, ...]]:
    """Returns the node's inputs, its loops and its windows."""
    layouts = [access.layout for access in operands]
    sizes = loop_sizes(subscripts, [*(layout.shape for layout in layouts), shape])
    strides = [dict(zip(own, layout.strides, strict=True)) for own, layout in zip(subscripts, layouts, strict=False)]
    taken = [axis if isinstance(axis, int) else axis.stop for axis in subscripts.result]
    loops = [label for label in sizes if label not in taken]
    sliding = [(at, axis) for at, own in enumerate(subscripts) for axis in own if isinstance(axis, Sliding)]
    windows = []
    for (at, axis), (before, _) in zip(sliding, padding, strict=True):
        if at == len(operands):  # A position of the image finds the stop from which each tap reaches it.
            source = 0 if axis.stop in strides[0] else 1
            steps = taken.index(axis.stop), 1, loops.index(axis.tap), -axis.dilation
            stops = sizes[axis.stop], strides[source].pop(axis.stop)
            windows.append(Window(source, *steps, before, *stops, divisor=axis.stride, is_padding=False))
            continue
        makes_taps, tap, stop = axis.tap in taken, (axis.tap, axis.dilation), (axis.stop, axis.stride)
        (kept, kept_step), (summed, summed_step) = (tap, stop) if makes_taps else (stop, tap)
        steps = taken.index(kept), kept_step, loops.index(summed), summed_step
        length = layouts[at].shape[subscripts[at].index(axis)]
        windows.append(Window(at, *steps, -before, length, strides[at][axis], makes_taps=makes_taps))
    inputs = [
        Access(access.buffer, Strided(shape, tuple(own.get(label, 0) for label in taken), access.layout.offset))
        for access, own in zip(operands, strides, strict=True)
    ]
    return inputs, tuple((sizes[label], *(own.get(label, 0) for own in strides)) for label in loops), tuple(windows)
