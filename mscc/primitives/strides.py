"""Describes where a tensor's elements lie in a flat buffer."""

from __future__ import annotations

from dataclasses import dataclass

from mscc.ir import Dim, Shape
from mscc.ir.dims import exact_quotient

# Each is a size and a stride.
Runs = list[tuple[Dim, Dim]]


@dataclass(frozen=True, slots=True)
class Strided:
    """The element at `index` lies at `offset + sum(index * strides)`."""

    shape: Shape
    strides: Shape
    offset: Dim = 0

    @staticmethod
    def dense(shape: Shape) -> Strided:
        strides: list[Dim] = [1] * len(shape)
        for axis in range(len(shape) - 1, 0, -1):
            strides[axis - 1] = strides[axis] * shape[axis]
        return Strided(shape, tuple(strides))

    def broadcast(self, shape: Shape) -> Strided:
        strides = (0 if dim == 1 else stride for dim, stride in zip(self.shape, self.strides, strict=True))
        return Strided(shape, tuple(strides), self.offset)

    def window(self, starts: Shape, sizes: Shape, steps: tuple[int, ...]) -> Strided:
        offset = self.offset
        for start, stride in zip(starts, self.strides, strict=True):
            offset = offset + start * stride
        return Strided(sizes, tuple(stride * step for stride, step in zip(self.strides, steps, strict=True)), offset)

    def runs(self) -> Runs:
        """Returns the fewest (size, stride) pairs that visit the same elements in the same order."""
        runs: Runs = []
        for size, stride in zip(self.shape, self.strides, strict=True):
            if size == 1:
                continue
            if runs and runs[-1][1] == stride * size:
                size = size * runs.pop()[0]
            runs.append((size, stride))
        return runs

    @property
    def is_contiguous(self) -> bool:
        return [stride for _, stride in self.runs()] in ([], [1])


def reshape_strides(layout: Strided, shape: Shape) -> Shape | None:
    """Returns strides that show the same elements in another shape, if there are any."""
    runs = layout.runs()
    if len(runs) <= 1:
        step = runs[0][1] if runs else 0
        return tuple(step * stride for stride in Strided.dense(shape).strides)
    strides: list[Dim] = []
    for dim in reversed(shape):
        if dim == 1:
            strides.append(0)
            continue
        if not runs:
            return None
        size, stride = runs.pop()
        left = exact_quotient(size, dim)
        if left is None:
            return None
        strides.append(stride)
        if left != 1:
            runs.append((left, stride * dim))
    return None if runs else tuple(reversed(strides))


def split_runs(runs: Runs, cols: Dim) -> tuple[Runs, Runs] | None:
    """Returns the runs that the row picks from and those that the column does, or None if a run straddles both."""
    outer, inner = list(runs), Runs()
    while cols != 1:
        if not outer:
            return None
        size, stride = outer.pop()
        if (rest := exact_quotient(cols, size)) is not None:
            inner.insert(0, (size, stride))
            cols = rest
        elif (rest := exact_quotient(size, cols)) is not None:
            inner.insert(0, (cols, stride))
            outer.append((rest, stride * cols))
            cols = 1
        else:
            return None
    return outer, inner
