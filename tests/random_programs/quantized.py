"""Forms that read quantized weights. The compiler is given the full weights, and the oracle the decoded ones."""

import math
from typing import NamedTuple

import numpy as np

from random_programs.writer import OPEN, Type

# A smaller weight would stay whole.
_MIN_ELEMENTS = 4096
_DEPTHS = (64, 32, 96, 40, 160, 53)


class Quantized(NamedTuple):
    """Permuted by `axes`, it is a matrix with rows of `length`, which is what its products sum over."""

    bits: int
    shape: tuple
    axes: tuple
    length: int

    def __str__(self):
        return f"int{self.bits}{list(self.shape)} stored as {list(self.axes)}"

    def values(self, random):
        """Returns the full weight, and the nearest one that has codes and scales. The latter is drawn first."""
        block, most, rows = 32, 2 ** (self.bits - 1), math.prod(self.shape) // self.length
        sizes = np.tile(np.minimum(block, self.length - np.arange(0, self.length, block)), rows)
        count = len(sizes)
        codes, noise = random.integers(1 - most, most, (count, block)), random.uniform(-0.1, 0.1, (count, block))
        largest = np.arange(count), random.integers(sizes)
        codes[largest], noise[largest] = -most, 0
        scales = random.choice([1, -1, 0.5, -0.75, 1.25, 0.375, 0], (count, 1)) / most
        permuted = [self.shape[axis] for axis in self.axes]
        return [
            np.ascontiguousarray(matrix.reshape(permuted).transpose(np.argsort(self.axes)), np.float32)
            for matrix in ((x * scales).reshape(rows, -1)[:, : self.length] for x in (codes + noise, codes))
        ]


def _weight(w, shape, axes, length):
    same = [name for name, each in w.quantized.items() if each[1:] == (shape, axes, length)]
    if same and not w.chance(3):
        return w.pick(same)
    w.quantized[name := w.fresh("q")] = Quantized(w.pick((8, 4)), shape, axes, length)
    return name


def _width(t):
    """Returns the length of the last axis, if a weight can have it."""
    return t.shape[-1] if t.dtype == "float32" and t.rank and t.shape[-1] != OPEN else 0


def dense(w, t):
    if not (cols := _width(t)):
        return None
    depth = w.pick((*[cols] * 5 * (cols >= 32), *_DEPTHS))
    source = t.resized(t.rank - 1, depth)
    if not w.fits(source) or w.count((*t.shape, depth)) * w.repeats > 200 * w.largest:
        return None
    x, start = w.value(source) + "[None]" * (t.rank == 1), w.pick((0, 0, 0, 3, 32))
    rows = max(start + cols, -(-_MIN_ELEMENTS // depth))
    part = f"{start}:{start + cols}" if rows > cols else ":"
    match w.pick(("rows", "rows", "columns", "left", "stacked")):
        case "rows":
            product = f"{x} @ {_weight(w, (rows, depth), (0, 1), depth)}[{part}].swapaxes(0, 1)"
        case "columns":
            product = f"{x} @ {_weight(w, (depth, rows), (1, 0), depth)}[:, {part}]"
        case "left":
            product = f"({_weight(w, (rows, depth), (0, 1), depth)}[{part}] @ {x}.swapaxes(-1, -2)).swapaxes(-1, -2)"
        case _:
            product = f"{x} @ {_weight(w, (2, depth, rows), (0, 2, 1), depth)}[{w.pick((1, 0))}, :, {part}]"
    return f"({product}){'[0]' * (t.rank == 1)} * {2.0 ** -(depth.bit_length() // 2)}"


def looked_up(w, t):
    if t.rank >= 2 and (cols := _width(t)) >= 32:
        rows = max(cols, -(-_MIN_ELEMENTS // cols))
        return f"{_weight(w, (rows, cols), (0, 1), cols)}[{w.value(Type('int32', t.shape[:-1]))} * 7 % {rows}]"


def convolved(w, t):
    """Each row of the result is a position of the filter."""
    if t.rank == 2 and t.shape[0] not in (OPEN, 0) and (count := _width(t)) >= 32:
        channels = w.pick((32, 41))
        if w.fits(image := t.shaped(1, channels, t.shape[0] + 1, 2)):
            filters = _weight(w, (count, channels, 2, 2), (0, 2, 3, 1), 4 * channels)
            settings = "stride=(1, 1), pad_mode='pad', padding=(0, 0), dilation=(1, 1), groups=1"
            return f"ops.conv2d({w.value(image)}, {filters}, {settings})[0, :, :, 0].swapaxes(0, 1) * 0.125"
