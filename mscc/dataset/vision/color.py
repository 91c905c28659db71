"""The transforms that change colors, contrast and sharpness."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from mscc.dataset.randomness import generator
from mscc.dataset.rows import is_pil
from mscc.dataset.transform_base import Fraction, Limits, NonNegative
from mscc.dataset.vision import tones
from mscc.dataset.vision.base import (
    ArrayTransform,
    Image,
    ImageTransform,
    PILTransform,
    Size,
    along_rows,
    happens,
    integer,
    pair,
    saturate,
    uniform,
)
from mscc.dataset.vision.filters import gaussian_blur
from mscc.dataset.vision.pil import pillow
from mscc.ir.dtypes import Array

_Factors = Annotated[Sequence[float], Limits(0, lengths=(2,), is_range=True)]
_Turns = Annotated[float, Limits(0, 0.5)] | Annotated[Sequence[float], Limits(-0.5, 0.5, lengths=(2,), is_range=True)]
# The principal components of ImageNet's colors, as columns, times their eigenvalues (Krizhevsky et al., 2012).
_LIGHTING = np.array([[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.814], [-0.5836, -0.6948, 0.4203]])
_LIGHTING *= (55.46, 4.794, 1.148)


@dataclass(eq=False)
class AdjustBrightness(ImageTransform):
    """Multiplies every level by a factor."""

    brightness_factor: NonNegative

    def _apply(self, image: Image) -> Image:
        return tones.adjust_brightness(image, self.brightness_factor)


@dataclass(eq=False)
class AdjustContrast(ImageTransform):
    """Scales the distance from the mean gray."""

    contrast_factor: NonNegative

    def _apply(self, image: Image) -> Image:
        return tones.adjust_contrast(image, self.contrast_factor)


@dataclass(eq=False)
class AdjustSaturation(ImageTransform):
    """Scales each pixel's distance from its own gray."""

    saturation_factor: NonNegative

    def _apply(self, image: Image) -> Image:
        return tones.adjust_saturation(image, self.saturation_factor)


@dataclass(eq=False)
class AdjustHue(ImageTransform):
    """Shifts the hue by a fraction of a turn."""

    hue_factor: Annotated[float, Limits(-0.5, 0.5)]

    def _apply(self, image: Image) -> Image:
        return tones.adjust_hue(image, self.hue_factor)


@dataclass(eq=False)
class AdjustGamma(ImageTransform):
    """Maps a level to `255 * gain * (level / 255) ** gamma`, and a float to `(gain * x) ** gamma` within [0, 1]."""

    gamma: NonNegative
    gain: float = 1

    def _apply(self, image: Image) -> Image:
        return tones.adjust_gamma(image, float(self.gamma), float(self.gain))


@dataclass(eq=False)
class AdjustSharpness(ArrayTransform):
    """Blurs for a factor below 1, and sharpens for one above."""

    sharpness_factor: NonNegative

    def _apply(self, image: Array) -> Image:
        return tones.adjust_sharpness(image, self.sharpness_factor)


@dataclass(eq=False)
class RandomAdjustSharpness(ArrayTransform):
    """Applies `AdjustSharpness` with a probability."""

    degree: NonNegative
    prob: Fraction = 0.5

    def _apply(self, image: Array) -> Image:
        return tones.adjust_sharpness(image, self.degree) if happens(self.prob) else image


@dataclass(eq=False)
class RandomSharpness(ImageTransform):
    """Adjusts the sharpness by a factor from a range."""

    degrees: _Factors = (0.1, 1.9)

    def _apply(self, image: Image) -> Image:
        return tones.adjust_sharpness(image, uniform(self.degrees))


@dataclass(eq=False)
class RandomColor(ImageTransform):
    """Adjusts the saturation by a factor from a range."""

    degrees: _Factors = (0.1, 1.9)

    def _apply(self, image: Image) -> Image:
        return tones.adjust_saturation(image, uniform(self.degrees))


@dataclass(eq=False)
class RandomColorAdjust(ImageTransform):
    """Makes four adjustments in a random order, each by an amount from a range. A number is the largest change."""

    brightness: NonNegative | _Factors = (1, 1)
    contrast: NonNegative | _Factors = (1, 1)
    saturation: NonNegative | _Factors = (1, 1)
    hue: _Turns = (0, 0)

    def _apply(self, image: Image) -> Image:
        steps: list[tuple[Any, Any, int]] = [
            (tones.adjust_brightness, self.brightness, 1),
            (tones.adjust_contrast, self.contrast, 1),
            (tones.adjust_saturation, self.saturation, 1),
            (tones.adjust_hue, self.hue, 0),
        ]
        for index in generator().permutation(len(steps)):
            adjust, bounds, neutral = steps[index]
            if not np.ndim(bounds):
                bounds = (max(0, 1 - bounds), 1 + bounds) if neutral else (-bounds, bounds)
            amount = uniform(bounds)
            # MindSpore takes a PIL image through HSV even for no shift, which changes its levels a little.
            if amount != neutral or (is_pil(image) and not neutral):
                image = adjust(image, amount)
        return image


@dataclass(eq=False)
class RandomLighting(ImageTransform):
    """Adds AlexNet's noise along the principal components of color, with the standard deviation `alpha`."""

    alpha: NonNegative = 0.05

    def _apply(self, image: Image) -> Image:
        shift = _LIGHTING @ generator().normal(0, self.alpha, 3)
        if is_pil(image):
            return image.convert("RGB").point(
                np.clip(np.arange(256) + shift[:, None], 0, 255).astype(int).ravel().tolist()
            )
        tones.rgb_planes(image)
        return saturate(image + along_rows(shift, image), image.dtype)


@dataclass(eq=False)
class AutoContrast(ImageTransform):
    """Stretches each channel to 0..255, without `cutoff` percent of the pixels at each end and the levels `ignore`."""

    cutoff: Annotated[float, Limits(0, 50)] = 0.0
    ignore: Annotated[int | Sequence[int], Limits(0, 255)] | None = None

    def _apply(self, image: Image) -> Image:
        return tones.auto_contrast(image, self.cutoff, [] if self.ignore is None else np.ravel(self.ignore).tolist())


@dataclass(eq=False)
class RandomAutoContrast(ArrayTransform, AutoContrast):
    """Applies `AutoContrast` with a probability."""

    prob: Fraction = 0.5

    def _apply(self, image: Image) -> Image:
        return AutoContrast._apply(self, image) if happens(self.prob) else image


class Equalize(ImageTransform):
    """Flattens the histogram of each channel."""

    def _apply(self, image: Image) -> Image:
        return tones.equalize(image)


@dataclass(eq=False)
class RandomEqualize(ArrayTransform):
    """Applies `Equalize` with a probability."""

    prob: Fraction = 0.5

    def _apply(self, image: Array) -> Image:
        return tones.equalize(image) if happens(self.prob) else image


class Invert(ImageTransform):
    """Subtracts every level from 255."""

    def _apply(self, image: Image) -> Image:
        return tones.invert(image)


@dataclass(eq=False)
class RandomInvert(ArrayTransform):
    """Applies `Invert` with a probability."""

    prob: Fraction = 0.5

    def _apply(self, image: Array) -> Image:
        return tones.invert(image) if happens(self.prob) else image


@dataclass(eq=False)
class Posterize(ArrayTransform):
    """Keeps the upper bits of every level."""

    bits: Annotated[int, Limits(0, 8)]

    def _apply(self, image: Array) -> Array:
        return tones.posterize(image, self.bits)


@dataclass(eq=False)
class RandomPosterize(ArrayTransform):
    """Keeps a number of upper bits from a range, which includes both ends."""

    bits: Annotated[int | Sequence[int], Limits(1, 8, lengths=(2,), is_range=True)] = (8, 8)

    def _apply(self, image: Array) -> Array:
        return tones.posterize(image, integer(*pair(self.bits)))


@dataclass(eq=False)
class Solarize(ArrayTransform):
    """Inverts the levels in a range, or all from one level up."""

    threshold: Annotated[float | Sequence[float], Limits(0, 255, lengths=(2,), is_range=True)]

    def _apply(self, image: Array) -> Array:
        return tones.solarize(image, *pair(self.threshold))


@dataclass(eq=False)
class RandomSolarize(ArrayTransform):
    """Applies `Solarize` between two levels that are drawn from a range."""

    threshold: Annotated[Sequence[int], Limits(0, 255, lengths=(2,), is_range=True)] = (0, 255)

    def _apply(self, image: Array) -> Array:
        return tones.solarize(image, *sorted(integer(*self.threshold) for _ in range(2)))


@dataclass(eq=False)
class GaussianBlur(ArrayTransform):
    """Blurs, with the image reflected at its borders. A pair is (x, y); `sigma` defaults to `0.15 * size + 0.35`."""

    kernel_size: Size
    sigma: Annotated[float | Sequence[float], Limits(0, lengths=(2,))] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(all(each % 2 for each in pair(self.kernel_size)), f"kernel_size {self.kernel_size} must be odd")

    def _apply(self, image: Array) -> Array:
        widths, (across, down) = pair(self.kernel_size), pair(0 if self.sigma is None else self.sigma)
        across = across or 0.15 * widths[0] + 0.35
        down = (down or 0.15 * widths[1] + 0.35) if np.ndim(self.sigma) else across  # type: ignore[arg-type]
        return gaussian_blur(image, widths, (across, down))


@dataclass(eq=False)
class Grayscale(PILTransform):
    """Turns a PIL image gray, in one channel or in three equal ones."""

    num_output_channels: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(self.num_output_channels in (1, 3), "num_output_channels must be 1 or 3")

    def _apply(self, image: Image) -> Image:
        gray = image.convert("L")
        return gray if self.num_output_channels == 1 else pillow().merge("RGB", [gray] * 3)


@dataclass(eq=False)
class RandomGrayscale(PILTransform):
    """With a probability, turns a PIL image gray, in three equal channels unless it has only one."""

    prob: Fraction = 0.1

    def _apply(self, image: Image) -> Image:
        return image.convert("L").convert("RGB") if happens(self.prob) and image.mode != "L" else image
