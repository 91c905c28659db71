"""Warps arrays as OpenCV does: each output samples the input at a position that is rounded to 1/32 of a pixel."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mscc.dataset.transform_base import UnfitInput
from mscc.dataset.vision.base import channel_fill, get_image_size, like, saturate, with_channels, working_dtype
from mscc.dataset.vision.enums import Inter
from mscc.dataset.vision.filters import cubic
from mscc.ir.dtypes import Array

_SUBPIXEL_BITS = 5
_SUBPIXELS = 1 << _SUBPIXEL_BITS
_COORDINATE_BITS = 10
_FRACTIONS = np.arange(_SUBPIXELS, dtype=np.float32) / _SUBPIXELS
# The weights, of [taps, subpixels].
_LINEAR = np.stack([1 - _FRACTIONS, _FRACTIONS])
_CUBIC = cubic(np.arange(-1, 3, dtype=np.float32)[:, None] - _FRACTIONS)
# With a margin of fill as wide as the widest kernel, a position outside the image only needs clipping.
_MARGIN = len(_CUBIC)
_FAR = 2.0**40


def _fraction_bits(interpolation: Inter) -> int:
    if interpolation == Inter.ANTIALIAS:
        raise TypeError("Inter.ANTIALIAS only resizes; use NEAREST, BILINEAR or BICUBIC to warp an image")
    return 0 if interpolation == Inter.NEAREST else _SUBPIXEL_BITS


def _to_integers(values: Array) -> Array:
    return np.asarray(np.rint(np.clip(values, -_FAR, _FAR)), np.int64)


def _sample(image: Array, x: Array, y: Array, interpolation: Inter, fill: Any) -> Array:
    """Reads the image at fixed-point positions. It works on planes, so that the weights broadcast over long axes."""
    planes = np.moveaxis(with_channels(image), -1, -3)
    *leading, height, width = planes.shape
    bits, stride = _fraction_bits(interpolation), width + 2 * _MARGIN
    padded = np.empty((*leading, height + 2 * _MARGIN, stride), working_dtype(image) if bits else image.dtype)
    padded[...] = channel_fill(fill, leading[-1])[:, None, None]
    padded[..., _MARGIN:-_MARGIN, _MARGIN:-_MARGIN] = planes
    padded = padded.reshape(*leading, -1)
    table = _CUBIC if interpolation == Inter.CUBIC else _LINEAR
    first = _MARGIN - (interpolation == Inter.CUBIC)
    corner = np.clip((y >> bits) + first, 0, height + _MARGIN) * stride + np.clip(
        (x >> bits) + first, 0, width + _MARGIN
    )
    if not bits:
        return like(np.stack(list(np.moveaxis(padded.take(corner, axis=-1), -3, 0)), axis=-1), image)
    across, down = (table.take(each & (_SUBPIXELS - 1), axis=1) for each in (x, y))
    total = np.zeros((*leading, *corner.shape), padded.dtype)
    for row, row_weights in enumerate(down):
        for column, column_weights in enumerate(across):
            term = padded.take(corner + (row * stride + column), axis=-1)
            term *= row_weights * column_weights
            total += term
    total = saturate(np.floor(total + 0.5) if image.dtype == np.uint8 else total, image.dtype)
    return like(np.stack(list(np.moveaxis(total, -3, 0)), axis=-1), image)


def _warp_affine(image: Array, matrix: Array, size: Sequence[int], interpolation: Inter, fill: Any) -> Array:
    """`matrix`, of [2, 3], takes an input's (x, y, 1) to the output."""
    (a, b), (c, d) = matrix[:, :2].astype(np.float64)
    determinant = a * d - b * c
    inverse = np.array([[d, -b], [-c, a]]) * (1 / determinant if determinant else 0)
    rows, columns = np.arange(size[0])[:, None], np.arange(size[1])
    dropped, one = _COORDINATE_BITS - _fraction_bits(interpolation), 1 << _COORDINATE_BITS
    x, y = (
        (_to_integers((by_row * rows + shift) * one) + (1 << dropped - 1) + _to_integers(by_column * columns * one))
        >> dropped
        for (by_column, by_row), shift in zip(inverse, -inverse @ matrix[:, 2], strict=True)
    )
    return _sample(image, x, y, interpolation, fill)


def _about(linear: Array, center: Any, shift: Any) -> Array:
    return np.column_stack([linear, center - linear @ center + shift])


def _rotation(degrees: float) -> Array:
    """Turns clockwise, since y points down."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


def rotate_array(image: Array, degrees: float, interpolation: Inter, expand: bool, center: Any, fill: Any) -> Array:
    extent, linear = np.array(get_image_size(image)[::-1]), _rotation(-degrees)
    new_extent = np.abs(linear) @ extent if expand else extent
    matrix = _about(linear, (extent - 1) / 2 if center is None else np.array(center), (new_extent - extent) / 2)
    return _warp_affine(image, matrix, [round(each) for each in new_extent[::-1].tolist()], interpolation, fill)


def affine_array(
    image: Array, degrees: float, shift: Any, scale: float, shear: Sequence[float], interpolation: Inter, fill: Any
) -> Array:
    """Shears along x and then y, rotates and scales about the centre, and shifts by (x, y) pixels."""
    size = get_image_size(image)
    slope_x, slope_y = (math.tan(math.radians(angle)) for angle in shear)
    linear = scale * _rotation(degrees) @ np.array([[1, 0], [-slope_y, 1]]) @ np.array([[1, -slope_x], [0, 1]])
    matrix = _about(linear.astype(np.float32), (np.array(size[::-1]) - 1) / 2, shift)
    return _warp_affine(image, matrix.astype(np.float32), size, interpolation, fill)


def homography(sources: Any, targets: Any) -> Array:
    """Returns the matrix of [3, 3] that takes four points (x, y) to four others."""
    equations = np.zeros((4, 2, 8))
    equations[:, 0, :3] = equations[:, 1, 3:6] = np.column_stack([sources, np.ones(4)])
    equations[:, :, 6:] = -np.asarray(targets)[:, :, None] * np.asarray(sources)[:, None, :]
    solution = np.linalg.lstsq(equations.reshape(8, 8), np.ravel(targets), rcond=None)[0]
    return np.append(solution, 1).reshape(3, 3)


def perspective_array(image: Array, start_points: Any, end_points: Any, interpolation: Inter) -> Array:
    height, width = get_image_size(image)
    try:
        inverse = np.linalg.inv(homography(start_points, end_points))
    except np.linalg.LinAlgError:
        raise UnfitInput("three of the points lie on one line") from None
    x, y, depth = (a * np.arange(width) + (b * np.arange(height)[:, None] + c) for a, b, c in inverse)
    scale = np.divide(1 << _fraction_bits(interpolation), depth, out=np.zeros_like(depth), where=depth != 0)
    return _sample(image, _to_integers(x * scale), _to_integers(y * scale), interpolation, 0)
