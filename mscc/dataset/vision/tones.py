"""Changes the colors of one image: an array as OpenCV would, and a PIL image through Pillow."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mscc.dataset.rows import is_pil
from mscc.dataset.transform_base import UnfitInput
from mscc.dataset.vision.base import Image, like, saturate, with_channels, working_dtype
from mscc.dataset.vision.pil import pillow
from mscc.ir.dtypes import Array

_LUMA = (0.299, 0.587, 0.114)
_FIXED_POINT_LUMA = (9798, 19235, 3735)  # They add up to 2 ** 15.
_LEVELS = np.arange(256)


def rgb_planes(image: Array) -> list[Array]:
    if image.ndim != 3 or image.shape[2] != 3:
        raise UnfitInput(f"the image must have the shape [height, width, 3], but has {image.shape}")
    return [image[..., channel] for channel in range(3)]


def require_bytes(image: Array) -> None:
    if image.dtype != np.uint8:
        raise UnfitInput(f"the image must hold uint8, but holds {image.dtype}")


def gray(image: Array) -> Array:
    planes = rgb_planes(image)
    if image.dtype.kind != "u":
        return saturate(np.asarray(image @ np.array(_LUMA, working_dtype(image))), image.dtype)
    wide = np.int32 if image.itemsize == 1 else np.int64
    total: Any = sum(plane.astype(wide) * weight for plane, weight in zip(planes, _FIXED_POINT_LUMA, strict=True))
    return np.asarray((total + (1 << 14)) >> 15, image.dtype)


def blend(image: Array, other: Any, weight: float) -> Array:
    """Returns the image for a weight of 1 and the other for 0. A larger weight extrapolates."""
    dtype = working_dtype(image)
    total = np.multiply(image, weight, dtype=dtype)
    total += np.multiply(other, 1 - weight, dtype=dtype)
    return saturate(total, image.dtype)


def _enhance(kind: str, image: Image, factor: float) -> Image:
    return getattr(pillow("ImageEnhance"), kind)(image).enhance(factor)


def adjust_brightness(image: Image, factor: float) -> Image:
    return _enhance("Brightness", image, factor) if is_pil(image) else blend(image, 0, factor)


def adjust_contrast(image: Image, factor: float) -> Image:
    if is_pil(image):
        return _enhance("Contrast", image, factor)
    return blend(image, saturate(np.array(gray(image).mean(dtype=np.float64)), image.dtype), factor)


def adjust_saturation(image: Image, factor: float) -> Image:
    if is_pil(image):
        return _enhance("Color", image, factor)
    return blend(image, np.stack([gray(image)] * 3, axis=-1), factor)


def adjust_sharpness(image: Image, factor: float) -> Image:
    """Blends with a smoothed image, in which a pixel weighs 5 and each neighbour 1, and the border stays."""
    if is_pil(image):
        return _enhance("Sharpness", image, factor)
    pixels = with_channels(image)
    wide, smooth = pixels.astype(working_dtype(image)), pixels.copy()
    rows = wide[..., :-2, :, :] + wide[..., 1:-1, :, :] + wide[..., 2:, :, :]
    total = rows[..., :-2, :] + rows[..., 1:-1, :] + rows[..., 2:, :] + 4 * wide[..., 1:-1, 1:-1, :]
    smooth[..., 1:-1, 1:-1, :] = saturate(total / 13, image.dtype)
    return like(blend(pixels, smooth, factor), image)


def _hue_terms(red: Array, green: Array, blue: Array) -> tuple[Array, Array, Array]:
    """Returns the largest channel, the chroma, and the chroma times the hue in sixths of a turn."""
    value = np.maximum(np.maximum(red, green), blue)
    chroma = value - np.minimum(np.minimum(red, green), blue)
    others = np.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    return value, chroma, np.where(value == red, green - blue, others)


def rgb_to_hsv(red: Array, green: Array, blue: Array) -> list[Array]:
    """Takes floats. The hue is in turns."""
    value, chroma, sixths = _hue_terms(red, green, blue)
    return [sixths / (6 * np.where(chroma, chroma, 1)) % 1, chroma / np.where(value, value, 1), value]


def hsv_to_rgb(hue: Array, saturation: Array, value: Array) -> list[Array]:
    sixths, chroma = 6 * (hue - np.floor(hue)), value * saturation
    red, green, blue = 2 - np.abs(sixths - 3), np.abs(sixths - 2) - 1, np.abs(sixths - 4) - 1
    return [value - chroma * np.clip(lack, 0, 1) for lack in (red, green, blue)]


def _divide(numerator: Array, denominator: Array, scale: float) -> Array:
    """Returns `scale * numerator / denominator`, rounded as OpenCV's table of 12-bit reciprocals makes it."""
    reciprocals = np.rint(scale * 4096 / np.maximum(_LEVELS, 1)).astype(np.int32)
    return np.asarray((numerator * reciprocals.take(denominator) + 2048) >> 12)


def adjust_hue(image: Image, turns: float) -> Image:
    steps = int(turns * 255)
    if is_pil(image):
        if image.mode in ("L", "1", "I", "F"):
            return image
        hue, *others = image.convert("HSV").split()
        return pillow().merge("HSV", (hue.point(((_LEVELS + steps) % 256).tolist()), *others)).convert(image.mode)
    if image.dtype == np.uint8:
        # Hue and saturation pass through bytes. To OpenCV a turn is 256 steps on the way in, and 255 on the way out.
        value, chroma, sixths = _hue_terms(*(plane.astype(np.int16) for plane in rgb_planes(image)))
        hue, saturation = (_divide(sixths, chroma, 256 / 6) + steps) & 255, _divide(chroma, value, 255)
        planes = hsv_to_rgb(hue.astype(np.float32) / 255, saturation.astype(np.float32) / 255, value.astype(np.float32))
    else:
        hue, saturation, value = rgb_to_hsv(*rgb_planes(image.astype(working_dtype(image))))
        planes = hsv_to_rgb(hue + turns, saturation, value)
    return np.stack([saturate(plane, image.dtype) for plane in planes], axis=-1)


def adjust_gamma(image: Image, gamma: float, gain: float) -> Image:
    if not is_pil(image) and image.dtype.kind == "f":
        return np.clip((image * gain) ** gamma, 0, 1)
    table = np.clip((_LEVELS / 255) ** gamma * 255.999 * gain, 0, 255).astype(np.uint8)
    if is_pil(image):
        return image.point(
            [level for band in image.getbands() for level in (_LEVELS if band == "A" else table).tolist()]
        )
    require_bytes(image)
    return table.take(image)


def _by_histogram(image: Array, table_for: Callable[[Array], Array]) -> Array:
    """Maps each channel through a table that depends on its histogram."""
    if image.ndim > 3:
        raise UnfitInput(f"it takes one image, but the shape is {image.shape}")
    require_bytes(image)
    planes = [plane.astype(np.intp) for plane in np.moveaxis(with_channels(image), -1, 0)]
    tables = [table_for(np.bincount(plane.ravel(), minlength=256)) for plane in planes]
    mapped = [np.clip(table, 0, 255).astype(np.uint8).take(plane) for table, plane in zip(tables, planes, strict=True)]
    return like(np.stack(mapped, axis=-1), image)


def auto_contrast(image: Image, cutoff: float = 0, ignore: Sequence[int] = ()) -> Image:
    if is_pil(image):
        return pillow("ImageOps").autocontrast(image, cutoff, ignore)

    def stretch(counts: Array) -> Array:
        counts[list(ignore)] = 0
        cut = int(int(cutoff) / 100 * counts.sum())  # MindSpore drops a fraction of a percent for arrays.
        low, high = int(np.argmax(np.cumsum(counts) > cut)), 255 - int(np.argmax(np.cumsum(counts[::-1]) > cut))
        if high <= low:
            return _LEVELS
        scale = np.float32(255) / np.float32(high - low)
        return _LEVELS.astype(np.float32) * scale - np.float32(low) * scale

    return _by_histogram(image, stretch)


def equalize(image: Image) -> Image:
    if is_pil(image):
        return pillow("ImageOps").equalize(image)

    def flatten(counts: Array) -> Array:
        above_darkest = (np.cumsum(counts) - counts[np.argmax(counts > 0)]).astype(np.float32)
        return np.rint(above_darkest * (np.float32(255) / above_darkest[-1])) if above_darkest[-1] else _LEVELS

    return _by_histogram(image, flatten)


def invert(image: Image) -> Image:
    if is_pil(image):
        return pillow("ImageOps").invert(image)
    return ~image if image.dtype == np.uint8 else saturate(255 - image.astype(working_dtype(image)), image.dtype)


def posterize(image: Array, bits: int) -> Array:
    require_bytes(image)
    return image & np.uint8(256 - (1 << 8 - int(bits)))


def solarize(image: Array, low: float, high: float) -> Array:
    """Inverts the levels from `low` to `high`, or if those are equal, all from `low` up."""
    levels = _LEVELS.astype(np.uint8) if image.dtype == np.uint8 else image
    result = np.where((levels >= low) & ((levels <= high) | (low == high)), invert(levels), levels)
    return result.take(image) if image.dtype == np.uint8 else result
