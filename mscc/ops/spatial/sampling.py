"""Bilinear samples of channels-last images. The channels of a pixel are neighbours, so each tap is a vector's work."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from mscc import primitives as p
from mscc.ir import Dim
from mscc.ir.dtypes import int64
from mscc.ops.arrays.padding import padded
from mscc.ops.math.elementwise import cast, minimum, where
from mscc.ops.operands import count, read
from mscc.tensors.shapes import broadcast_all
from mscc.tensors.tensor import Tensor, wrap

# Positions on an axis, which are in range, and the weights of what lies there.
Tap = tuple[Tensor, Tensor]


def framed(pixels: Tensor) -> Tensor:
    """Copies (images, height, width, channels) into a border of zeros, which a tap reads in place of the outside."""
    return wrap(padded(read(pixels), [(0, 0), (1, 1), (1, 1), (0, 0)]))


def framed_taps(place: Tensor, is_inside: Tensor, length: Dim) -> list[Tap]:
    """Returns the two neighbours of each place in a `framed` axis. One that is inside lies in [-1, length)."""
    place = where(is_inside, place, -1)
    below = wrap(p.floor(read(place)))
    # A float cannot count every pixel of a very long axis.
    first, part = minimum(cast(below, int64) + 1, count(length, int64)), place - below
    return [(first, 1 - part), (where(is_inside, first + 1, 0), part)]


def weighted_pixels(pixels: Tensor, images: Tensor, rows: Sequence[Tap], columns: Sequence[Tap]) -> Iterator[Tensor]:
    """Yields each term of the samples, with the channels last. The images, rows and columns broadcast together."""
    for row, down in rows:
        for column, across in columns:
            found = wrap(p.gather(read(pixels), *broadcast_all([read(images), read(row), read(column)])))
            yield cast(found, down.dtype) * (down * across)[..., None]


def blended(pixels: Tensor, images: Tensor, rows: Sequence[Tap], columns: Sequence[Tap]) -> Tensor:
    """Returns the sum of `weighted_pixels`."""
    terms = weighted_pixels(pixels, images, rows, columns)
    return sum(terms, next(terms))
