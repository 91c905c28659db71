"""The transforms that flip, rotate, shear and tilt an image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np

from mscc.dataset.rows import is_pil
from mscc.dataset.transform_base import Fraction, Limits, NonNegative, Positive
from mscc.dataset.vision.base import (
    ArrayTransform,
    Fill,
    Image,
    ImageTransform,
    PILTransform,
    get_image_size,
    happens,
    integer,
    like,
    uniform,
    with_channels,
)
from mscc.dataset.vision.enums import Inter
from mscc.dataset.vision.pil import pil_color, pil_filter, pillow
from mscc.dataset.vision.warps import affine_array, homography, perspective_array, rotate_array
from mscc.ir.dtypes import Array

_Angles = NonNegative | Annotated[Sequence[float], Limits(lengths=(2,), is_range=True)]
_Point = Annotated[Sequence[float], Limits(lengths=(2,))]
_Corners = Annotated[Sequence[Sequence[float]], Limits(lengths=(4,))]


def flip(image: Image, *, vertically: bool = False) -> Image:
    if is_pil(image):
        return image.transpose(pillow().Transpose["FLIP_TOP_BOTTOM" if vertically else "FLIP_LEFT_RIGHT"])
    pixels, axis = with_channels(image), -3 if vertically else -2
    return like(pixels.take(np.arange(pixels.shape[axis])[::-1], axis=axis), image)


def _bounds(angles: Any) -> Sequence[float]:
    return list(angles) if np.ndim(angles) else [-angles, angles]


def _perspective(image: Image, start_points: Any, end_points: Any, interpolation: Inter) -> Image:
    if not is_pil(image):
        return perspective_array(image, start_points, end_points, interpolation)
    coefficients = homography(end_points, start_points).ravel()[:8].tolist()
    return image.transform(image.size, pillow().Transform.PERSPECTIVE, coefficients, pil_filter(interpolation))


class HorizontalFlip(ArrayTransform):
    """Mirrors left and right."""

    def _apply(self, image: Array) -> Image:
        return flip(image)


class VerticalFlip(ArrayTransform):
    """Mirrors top and bottom."""

    def _apply(self, image: Array) -> Image:
        return flip(image, vertically=True)


@dataclass(eq=False)
class RandomHorizontalFlip(ImageTransform):
    """Mirrors left and right with a probability, in all columns or in none."""

    prob: Fraction = 0.5
    _columns: ClassVar[int | None] = None
    _is_vertical = False

    def _apply(self, *images: Image) -> tuple[Image, ...]:
        return tuple(flip(each, vertically=self._is_vertical) for each in images) if happens(self.prob) else images


class RandomVerticalFlip(RandomHorizontalFlip):
    """Mirrors top and bottom with a probability, in all columns or in none."""

    _is_vertical = True


@dataclass(eq=False)
class Rotate(ArrayTransform):
    """Turns counterclockwise about `center`, which is (x, y). With `expand`, the image grows to hold its corners."""

    degrees: float
    resample: Inter = Inter.NEAREST
    expand: bool = False
    center: _Point | None = None
    fill_value: Fill = 0

    def _apply(self, image: Array) -> Array:
        return rotate_array(image, self.degrees, self.resample, self.expand, self.center, self.fill_value)


@dataclass(eq=False)
class RandomRotation(ImageTransform):
    """Turns as `Rotate` does, by an angle from a range. A number `d` stands for `(-d, d)`."""

    degrees: _Angles
    resample: Inter = Inter.NEAREST
    expand: bool = False
    center: _Point | None = None
    fill_value: Fill = 0

    def _apply(self, image: Image) -> Image:
        low, high = _bounds(self.degrees)
        degrees = uniform((-180, 180) if np.ndim(self.degrees) and high - low >= 360 else (low, high))
        if not is_pil(image):
            return rotate_array(image, degrees, self.resample, self.expand, self.center, self.fill_value)
        fill = pil_color(image, self.fill_value)
        return image.rotate(degrees, pil_filter(self.resample), self.expand, self.center, fillcolor=fill)


@dataclass(eq=False)
class Affine(ArrayTransform):
    """Shears, turns clockwise and scales about the centre, and then shifts by fractions of the width and the height."""

    degrees: Annotated[float, Limits(-180, 180)]
    translate: Annotated[Sequence[float], Limits(-1, 1, lengths=(2,))]
    scale: Positive
    shear: Annotated[float | Sequence[float], Limits(-180, 180, lengths=(2,))]
    resample: Inter = Inter.NEAREST
    fill_value: Fill = 0

    def _apply(self, image: Array) -> Array:
        shift = np.multiply(self.translate, get_image_size(image)[::-1])
        shear = np.append(self.shear, 0)[:2].tolist()
        return affine_array(image, self.degrees, shift, self.scale, shear, self.resample, self.fill_value)


@dataclass(eq=False)
class RandomAffine(ImageTransform):
    """Warps as `Affine` does, by amounts from ranges.

    `translate` and `shear` are (min, max) along x, which (min, max) along y may follow. For a PIL image, a `translate`
    of two numbers is instead the largest shift along x and along y, either way.
    """

    degrees: _Angles
    translate: Annotated[Sequence[float], Limits(-1, 1, lengths=(2, 4))] | None = None
    scale: Annotated[Sequence[float], Limits(0, lengths=(2,), is_range=True)] | None = None
    shear: NonNegative | Annotated[Sequence[float], Limits(lengths=(2, 4), is_range=True)] | None = None
    resample: Inter = Inter.NEAREST
    fill_value: Fill = 0

    def _apply(self, image: Image) -> Image:
        degrees, scale = uniform(_bounds(self.degrees)), 1.0 if self.scale is None else uniform(self.scale)
        shears = [*_bounds(0 if self.shear is None else self.shear), 0, 0]
        shear = uniform(shears[:2]), uniform(shears[2:4])
        shifts = [0.0, 0.0] if self.translate is None else list(self.translate)
        if len(shifts) == 2:
            shifts = [*_bounds(abs(shifts[0])), *_bounds(abs(shifts[1]))] if is_pil(image) else [*shifts, 0, 0]
        self._require(shifts[0] <= shifts[1] and shifts[2] <= shifts[3], "translate must be in the order (min, max)")
        shift = np.multiply((uniform(shifts[:2]), uniform(shifts[2:])), get_image_size(image)[::-1])
        if not is_pil(image):
            return affine_array(image, degrees, shift, scale, shear, self.resample, self.fill_value)
        # For a PIL image, MindSpore tilts each axis by its own angle, about a centre that is half a pixel off.
        first, second = (math.radians(degrees + angle) for angle in shear)
        inverse = np.array([[math.cos(first), math.sin(first)], [-math.sin(second), math.cos(second)]])
        inverse /= scale * math.cos(first - second)
        center = (np.array(image.size) + 1) / 2
        matrix = np.column_stack([inverse, center - inverse @ (center + np.rint(shift))]).ravel().tolist()
        fill = pil_color(image, self.fill_value)
        return image.transform(image.size, pillow().Transform.AFFINE, matrix, pil_filter(self.resample), fillcolor=fill)


@dataclass(eq=False)
class Perspective(ImageTransform):
    """Warps so that four points (x, y) land on four others."""

    start_points: _Corners
    end_points: _Corners
    interpolation: Inter = Inter.BILINEAR

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(all(len(each) == 2 for each in (*self.start_points, *self.end_points)), "a point must be (x, y)")

    def _apply(self, image: Image) -> Image:
        return _perspective(image, self.start_points, self.end_points, self.interpolation)


@dataclass(eq=False)
class RandomPerspective(PILTransform):
    """With a probability, moves each corner of a PIL image inwards by up to `distortion_scale` of half its size."""

    distortion_scale: Fraction = 0.5
    prob: Fraction = 0.5
    interpolation: Inter = Inter.BICUBIC

    def _apply(self, image: Image) -> Image:
        if not happens(self.prob):
            return image
        sides = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
        corners = sides * (np.array(image.size) - 1)
        moves = [[integer(0, int(length / 2 * self.distortion_scale)) for length in image.size] for _ in corners]
        return _perspective(image, corners, corners + (1 - 2 * sides) * moves, self.interpolation)
