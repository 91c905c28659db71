"""Resizes and blurs arrays as OpenCV does, one axis at a time.

Each output is a weighted sum of a few inputs, its taps. For uint8, OpenCV holds the weights in fixed point, and they
are rounded alike here: a pretrained model then sees the very pixels that it was evaluated on.
"""

import functools
import math

import numpy as np

from mscc.dataset.vision.base import like, saturate, with_channels, working_dtype
from mscc.dataset.vision.enums import Inter
from mscc.ir.dtypes import Array

# The positions and the weights, each of [taps, outputs].
Taps = tuple[Array, Array]
_RESIZE_ONE = 2048
_BLUR_ONE = 256


def cubic(distance: Array, slope: float = -0.75) -> Array:
    """Evaluates Keys' cubic kernel. OpenCV's has the slope -0.75 at 1, and Pillow's -0.5."""
    d = np.abs(distance)
    inner, outer = ((slope + 2) * d - (slope + 3)) * d * d + 1, slope * (((d - 5) * d + 8) * d - 4)
    return np.where(d < 1, inner, np.where(d < 2, outer, 0))


@functools.lru_cache(maxsize=256)
def _interpolating_taps(old: int, new: int, interpolation: Inter) -> Taps:
    """Samples at half-pixel centres, without antialiasing. `AREA` blends only the outputs that straddle two inputs."""
    outputs, step = np.arange(new), 1 / (new / old)
    if interpolation == Inter.AREA:
        start = np.floor(outputs * step)
        fraction = np.maximum(outputs + 1 - (start + 1) * (new / old), 0).astype(np.float32) % 1
    else:
        start, fraction = np.divmod(((outputs + 0.5) * step - 0.5).astype(np.float32), 1)
    offsets = np.arange(-1, 3)[:, None] if interpolation == Inter.CUBIC else np.arange(2)[:, None]
    weights = cubic(offsets - fraction) if interpolation == Inter.CUBIC else np.stack([1 - fraction, fraction])
    return np.clip(start.astype(np.intp) + offsets, 0, old - 1), weights


def _averaging_taps(old: int, new: int, interpolation: Inter) -> Taps:
    """Widens the kernel with the step, so that every input counts: a box for `AREA`, or else Pillow's cubic."""
    step = old / new
    centres = (np.arange(new) + 0.5) * step
    reach = step / 2 if interpolation == Inter.AREA else 2 * max(step, 1)
    positions = np.floor(centres - reach).astype(np.intp) + np.arange(math.ceil(2 * reach) + 1)[:, None]
    if interpolation == Inter.AREA:
        weights = np.maximum(np.minimum(positions + 1, centres + reach) - np.maximum(positions, centres - reach), 0)
    else:
        weights = cubic((positions + 0.5 - centres) / max(step, 1), -0.5)
    weights *= (positions >= 0) & (positions < old)
    return np.clip(positions, 0, old - 1), weights / weights.sum(0)


def _filter_across(image: Array, taps: Taps, dtype: np.dtype[np.generic]) -> Array:
    """Filters each row, taken as one flat axis of pixels and channels, which keeps NumPy's inner loops long."""
    *leading, _, channels = image.shape
    rows = image.reshape(*leading, -1)
    total = np.zeros((*leading, taps[0].shape[1] * channels), dtype)
    for positions, weights in zip(*taps, strict=True):
        flat = (positions[:, None] * channels + np.arange(channels)).ravel()
        total += rows.take(flat, axis=-1) * np.repeat(weights.astype(dtype), channels)
    return total.reshape(*leading, -1, channels)


def _filter_down(image: Array, taps: Taps, dtype: np.dtype[np.generic]) -> Array:
    total = np.zeros((*image.shape[:-3], taps[0].shape[1], *image.shape[-2:]), dtype)
    for positions, weights in zip(*taps, strict=True):
        total += image.take(positions, axis=-3) * weights.astype(dtype)[:, None, None]
    return total


def _bilinear_bytes(image: Array, down: Taps, across: Taps) -> Array:
    """Drops the same low bits as OpenCV, after the first pass and from each product of the second."""
    needed, positions = np.unique(down[0].ravel(), return_inverse=True)
    across = across[0], np.rint(across[1] * _RESIZE_ONE)
    rows = _filter_across(image.take(needed, axis=-3), across, np.dtype(np.int32))
    rows >>= 4
    upper, lower = (rows.take(each, axis=-3) for each in positions.reshape(2, -1))
    for part, weights in zip((upper, lower), down[1], strict=True):
        part *= np.rint(weights * _RESIZE_ONE).astype(np.int32)[:, None, None]
        part >>= 16
    upper += lower
    upper += 2
    upper >>= 2
    return upper.astype(np.uint8)


def resize_array(image: Array, size: tuple[int, int], interpolation: Inter) -> Array:
    if interpolation == Inter.ANTIALIAS:
        raise TypeError("Inter.ANTIALIAS is for PIL images, not arrays; put ToPIL() first, or use Inter.PILCUBIC")
    pixels, dtype = with_channels(image), working_dtype(image)
    axes = list(zip(pixels.shape[-3:-1], size, strict=True))
    if all(old == new for old, new in axes):
        return image
    if interpolation == Inter.NEAREST:
        rows, columns = ((np.arange(new) * (1 / (new / old))).astype(np.intp) for old, new in axes)
        return like(pixels.take(rows, axis=-3, mode="clip").take(columns, axis=-2, mode="clip"), image)
    if interpolation == Inter.AREA and all(old == 2 * new for old, new in axes):
        interpolation = Inter.LINEAR  # It has the same weights, and rounds halves up as OpenCV does here.
    shrinks = all(old >= new for old, new in axes)
    averages = interpolation == Inter.PILCUBIC or (interpolation == Inter.AREA and shrinks)
    down, across = ((_averaging_taps if averages else _interpolating_taps)(*axis, interpolation) for axis in axes)
    if interpolation == Inter.PILCUBIC:
        pixels = saturate(_filter_across(pixels, across, dtype), image.dtype)
        return like(saturate(_filter_down(pixels, down, dtype), image.dtype), image)
    if image.dtype == np.uint8 and not averages:
        if interpolation != Inter.CUBIC:
            return like(_bilinear_bytes(pixels, down, across), image)
        down, across = ((at, np.rint(weights * _RESIZE_ONE) / _RESIZE_ONE) for at, weights in (down, across))
    return like(saturate(_filter_across(_filter_down(pixels, down, dtype), across, dtype), image.dtype), image)


def _gaussian_taps(length: int, width: int, sigma: float, is_fixed_point: bool) -> Taps:
    weights = np.exp(-0.5 * ((np.arange(width) - width // 2) / sigma) ** 2)
    weights /= weights.sum()
    if is_fixed_point:
        # Rounding the running sum keeps the total at one.
        weights = np.diff(np.rint(np.cumsum(weights) * _BLUR_ONE), prepend=0) / _BLUR_ONE
    reflected = np.pad(np.arange(length), width // 2, "reflect")
    return np.lib.stride_tricks.sliding_window_view(reflected, length), np.repeat(weights[:, None], length, axis=1)


def gaussian_blur(image: Array, widths: tuple[int, int], sigmas: tuple[float, float]) -> Array:
    """Takes each pair as (x, y)."""
    pixels, dtype, is_bytes = with_channels(image), working_dtype(image), image.dtype == np.uint8
    across, down = (_gaussian_taps(pixels.shape[-2 - axis], widths[axis], sigmas[axis], is_bytes) for axis in (0, 1))
    blurred = _filter_down(_filter_across(pixels, across, dtype), down, dtype)
    return like(saturate(np.floor(blurred + 0.5) if is_bytes else blurred, image.dtype), image)
