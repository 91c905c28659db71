"""Winograd's F(2x2, 3x3): a convolution by 16 multiplications for each four outputs, where the direct one takes 36.

It applies to a channels-last convolution whose windows nothing else reads, which leaves out those that are trained.
Each output still depends on its own window alone, and its rounding error about doubles.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from mscc import primitives as p
from mscc.ir import Function, Op, Value
from mscc.ir.dtypes import float32
from mscc.transforms.rewriter import Rewriter, copy_function

# Only deep products repay the transforms of the image, and only many pixels those of the filters.
_MIN_CHANNELS, _MIN_PIXELS = 64, 512


def use_winograd(function: Function) -> Function:
    readers = Counter(value for op in function.body.walk() for value in op.operands)
    found = {op: image for op in function.body.walk() if (image := _image_of(op, readers)) is not None}
    return copy_function(function, object(), _Winograd(found)) if found else function


def _image_of(op: Op, readers: Counter[Value]) -> Value | None:
    """The padded (batch, height, width, channels) whose 3x3 windows are the rows of this product."""
    if op.operator is not p.matmul or op.result.dtype is not float32 or op.result.rank != 2:
        return None
    x, made = op.operands[0], []
    for operator in (p.reshape, p.permute, p.slide, p.slide):
        if not (x.type.is_static and readers[x] == 1 and (maker := x.made_by(operator))):
            return None
        x = maker.operands[0]
        made.append(maker.attrs)
    _, order, down, across = made
    if x.rank != 4 or order["axes"] != (0, 2, 4, 1, 3, 5) or (down["axis"], across["axis"]) != (1, 2):
        return None
    for slide in (down, across):
        if (slide["taps"], slide["stride"], slide["dilation"], slide["stops"] % 2) != (3, 1, 1, 0):
            return None
        if slide["stops"] + 2 != x.shape[slide["axis"]]:
            return None
    (pixels, filters), channels = op.result.shape, x.shape[3]
    if not (isinstance(pixels, int) and isinstance(filters, int) and isinstance(channels, int)):
        return None
    is_large = min(channels, filters) >= _MIN_CHANNELS and pixels >= _MIN_PIXELS
    return x if is_large and op.operands[0].shape[1] == 9 * channels else None


def _both_ways(transform: Callable[..., list[Value]], grid: Sequence[Sequence[Value]]) -> list[Value]:
    """Along the rows of a grid, and then along its columns. The result is row by row."""
    columns = [transform(*column) for column in zip(*(transform(*row) for row in grid), strict=True)]
    return [value for row in zip(*columns, strict=True) for value in row]


def _of_image(a: Value, b: Value, c: Value, d: Value) -> list[Value]:
    return [p.subtract(a, c), p.add(b, c), p.subtract(c, b), p.subtract(b, d)]


def _of_filter(a: Value, b: Value, c: Value) -> list[Value]:
    ends, half = p.add(a, c), p.full(a.type, 0.5)
    return [a, p.multiply(p.add(ends, b), half), p.multiply(p.subtract(ends, b), half), c]


def _of_products(a: Value, b: Value, c: Value, d: Value) -> list[Value]:
    return [p.add(p.add(a, b), c), p.subtract(p.subtract(b, c), d)]


class _Winograd(Rewriter):
    def __init__(self, images: dict[Op, Value]) -> None:
        super().__init__()
        self._images = images

    def op(self, op: Op) -> Sequence[Value]:
        if op not in self._images:
            return super().op(op)
        x, count = self.read(self._images[op]), op.result.shape[1]
        batch, height, width, channels = x.shape
        assert isinstance(height, int) and isinstance(width, int)
        down, across = height // 2 - 1, width // 2 - 1
        filters = p.reshape(self.read(op.operands[1]), shape=(9, channels, count))

        def pixel(row: int, col: int) -> Value:
            sizes = (batch, down, across, channels)
            return p.strided_slice(x, starts=(0, row, col, 0), sizes=sizes, steps=(1, 2, 2, 1))

        def grid(stack: Value, side: int) -> list[list[Value]]:
            return [[p.slice_axis(stack, 0, row * side + col, 1) for col in range(side)] for row in range(side)]

        tiles = p.concat(*_both_ways(_of_image, [[pixel(row, col) for col in range(4)] for row in range(4)]), axis=0)
        weights = p.concat(*_both_ways(_of_filter, grid(filters, 3)), axis=0)
        products = p.matmul(p.reshape(tiles, shape=(16, batch * down * across, channels)), weights)
        corners = [
            p.reshape(corner, shape=(batch * down, 1, across, 1, count))
            for corner in _both_ways(_of_products, grid(products, 4))
        ]
        rows = [p.concat(*corners[:2], axis=3), p.concat(*corners[2:], axis=3)]
        return [p.reshape(p.concat(*rows, axis=1), shape=op.result.shape)]
