"""The transforms that pick other transforms at random."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from mscc.dataset.randomness import generator
from mscc.dataset.rows import is_pil
from mscc.dataset.transform_base import Count, Limits, Offset
from mscc.dataset.vision import tones
from mscc.dataset.vision.base import ArrayTransform, Fill, ImageTransform, get_image_size, happens, integer
from mscc.dataset.vision.enums import AutoAugmentPolicy, Inter
from mscc.dataset.vision.warps import affine_array, rotate_array
from mscc.ir.dtypes import Array

# The sub-policies of Cubuk et al. (2019). A step is an operation, its probability, and its magnitude of 0 to 9.
_POLICIES = {
    AutoAugmentPolicy.IMAGENET: """
        Posterize 0.4 8, Rotate 0.6 9; Solarize 0.6 5, AutoContrast 0.6; Equalize 0.8, Equalize 0.6;
        Posterize 0.6 7, Posterize 0.6 6; Equalize 0.4, Solarize 0.2 4; Equalize 0.4, Rotate 0.8 8;
        Solarize 0.6 3, Equalize 0.6; Posterize 0.8 5, Equalize 1.0; Rotate 0.2 3, Solarize 0.6 8;
        Equalize 0.6, Posterize 0.4 6; Rotate 0.8 8, Color 0.4 0; Rotate 0.4 9, Equalize 0.6;
        Equalize 0.0, Equalize 0.8; Invert 0.6, Equalize 1.0; Color 0.6 4, Contrast 1.0 8;
        Rotate 0.8 8, Color 1.0 2; Color 0.8 8, Solarize 0.8 7; Sharpness 0.4 7, Invert 0.6;
        ShearX 0.6 5, Equalize 1.0; Color 0.4 0, Equalize 0.6; Equalize 0.4, Solarize 0.2 4;
        Solarize 0.6 5, AutoContrast 0.6; Invert 0.6, Equalize 1.0; Color 0.6 4, Contrast 1.0 8;
        Equalize 0.8, Equalize 0.6
    """,
    AutoAugmentPolicy.CIFAR10: """
        Invert 0.1, Contrast 0.2 6; Rotate 0.7 2, TranslateX 0.3 9; Sharpness 0.8 1, Sharpness 0.9 3;
        ShearY 0.5 8, TranslateY 0.7 9; AutoContrast 0.5, Equalize 0.9; ShearY 0.2 7, Posterize 0.3 7;
        Color 0.4 3, Brightness 0.6 7; Sharpness 0.3 9, Brightness 0.7 9; Equalize 0.6, Equalize 0.5;
        Contrast 0.6 7, Sharpness 0.6 5; Color 0.7 7, TranslateX 0.5 8; Equalize 0.3, AutoContrast 0.4;
        TranslateY 0.4 3, Sharpness 0.2 6; Brightness 0.9 6, Color 0.2 8; Solarize 0.5 2, Invert 0.0;
        Equalize 0.2, AutoContrast 0.6; Equalize 0.2, Equalize 0.6; Color 0.9 9, Equalize 0.6;
        AutoContrast 0.8, Solarize 0.2 8; Brightness 0.1 3, Color 0.7 0; Solarize 0.4 5, AutoContrast 0.9;
        TranslateY 0.9 9, TranslateY 0.7 9; AutoContrast 0.9, Solarize 0.8 3; Equalize 0.8, Invert 0.1;
        TranslateY 0.7 9, AutoContrast 0.9
    """,
    AutoAugmentPolicy.SVHN: """
        ShearX 0.9 4, Invert 0.2; ShearY 0.9 8, Invert 0.7; Equalize 0.6, Solarize 0.6 6;
        Invert 0.9, Equalize 0.6; Equalize 0.6, Rotate 0.9 3; ShearX 0.9 4, AutoContrast 0.8;
        ShearY 0.9 8, Invert 0.4; ShearY 0.9 5, Solarize 0.2 6; Invert 0.9, AutoContrast 0.8;
        Equalize 0.6, Rotate 0.9 3; ShearX 0.9 4, Solarize 0.3 3; ShearY 0.8 8, Invert 0.7;
        Equalize 0.9, TranslateY 0.6 6; Invert 0.9, Equalize 0.6; Contrast 0.3 3, Rotate 0.8 4;
        Invert 0.8, TranslateY 0.0 2; ShearY 0.7 6, Solarize 0.4 8; Invert 0.6, Rotate 0.8 4;
        ShearY 0.3 7, TranslateX 0.9 3; ShearX 0.1 6, Invert 0.6; Solarize 0.7 2, TranslateY 0.6 7;
        ShearY 0.8 4, Invert 0.8; ShearX 0.7 9, TranslateY 0.8 3; ShearY 0.8 5, AutoContrast 0.7;
        ShearX 0.7 2, Invert 0.1
    """,
}
_ENHANCEMENTS = {
    "Brightness": tones.adjust_brightness,
    "Color": tones.adjust_saturation,
    "Contrast": tones.adjust_contrast,
    "Sharpness": tones.adjust_sharpness,
}
_WITHOUT_MAGNITUDE: dict[str, Callable[[Array], Any]] = {
    "Identity": lambda image: image,
    "AutoContrast": tones.auto_contrast,
    "Equalize": tones.equalize,
    "Invert": tones.invert,
}
_GEOMETRIC = ("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate")
_DRAWN = (*_GEOMETRIC, *_ENHANCEMENTS, "Posterize", "Solarize", "Identity", "AutoContrast", "Equalize")
_Bins = Annotated[int, Limits(2)]


@functools.cache
def _sub_policies(policy: AutoAugmentPolicy) -> list[list[list[str]]]:
    return [[step.split() for step in steps.split(",")] for steps in _POLICIES[policy].split(";")]


class _Augment(ArrayTransform):
    """Has the operations of AutoAugment, and what each does at the largest magnitude."""

    interpolation: Inter
    fill_value: Fill
    _shear_radians = 0.3
    _degrees = 30
    _enhancement = 0.9
    _dropped_bits = 4
    _solarize_from = 255

    def _shift(self, extent: int) -> float:
        return extent * 150 / 331

    def _take(self, image: Any) -> Any:
        image = super()._take(image)
        # Only some operations need bytes of RGB, so a wrong image would otherwise fail at random.
        tones.rgb_planes(image)
        tones.require_bytes(image)
        return image

    def _operate(self, image: Array, name: str, strength: float) -> Any:
        """`strength` lies in [0, 1]. An operation that has two directions takes one at random."""
        if name in _WITHOUT_MAGNITUDE:
            return _WITHOUT_MAGNITUDE[name](image)
        if name == "Posterize":
            return tones.posterize(image, 8 - round(strength * self._dropped_bits))
        if name == "Solarize":
            threshold = self._solarize_from * (1 - strength)
            return tones.solarize(image, threshold, threshold)
        signed = strength if happens(0.5) else -strength
        if name in _ENHANCEMENTS:
            return _ENHANCEMENTS[name](image, 1 + signed * self._enhancement)
        if name == "Rotate":
            return rotate_array(image, signed * self._degrees, self.interpolation, False, None, self.fill_value)
        shift, shear, axis = [0.0, 0.0], [0.0, 0.0], int(name.endswith("Y"))
        if name.startswith("Shear"):
            shear[axis] = np.degrees(signed * self._shear_radians)
        else:
            shift[axis] = signed * self._shift(get_image_size(image)[1 - axis])
        return affine_array(image, 0, shift, 1, shear, self.interpolation, self.fill_value)


@dataclass(eq=False)
class AutoAugment(_Augment):
    """Applies one of the 25 sub-policies that were learnt on a data set."""

    policy: AutoAugmentPolicy = AutoAugmentPolicy.IMAGENET
    interpolation: Inter = Inter.NEAREST
    fill_value: Fill = 0
    _solarize_from = 256

    def _apply(self, image: Array) -> Array:
        choices = _sub_policies(self.policy)
        for name, probability, *magnitude in choices[integer(0, len(choices) - 1)]:
            if happens(float(probability)):
                image = self._operate(image, name, int(magnitude[0]) / 9 if magnitude else 0)
        return image


@dataclass(eq=False)
class RandAugment(_Augment):
    """Applies `num_ops` of 14 operations, drawn with replacement, at one magnitude."""

    num_ops: Offset = 2
    magnitude: Offset = 9
    num_magnitude_bins: _Bins = 31
    interpolation: Inter = Inter.NEAREST
    fill_value: Fill = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(self.magnitude < self.num_magnitude_bins, "magnitude must be less than num_magnitude_bins")

    def _apply(self, image: Array) -> Array:
        for index in generator().integers(len(_DRAWN), size=self.num_ops):
            image = self._operate(image, _DRAWN[index], self.magnitude / (self.num_magnitude_bins - 1))
        return image


@dataclass(eq=False)
class TrivialAugmentWide(_Augment):
    """Applies one of 14 operations, at a random magnitude from a wide range."""

    num_magnitude_bins: _Bins = 31
    interpolation: Inter = Inter.NEAREST
    fill_value: Fill = 0
    _shear_radians = 0.99
    _degrees = 135
    _enhancement = 0.99
    _dropped_bits = 6

    def _shift(self, extent: int) -> float:
        return 32

    def _apply(self, image: Array) -> Any:
        last = self.num_magnitude_bins - 1
        return self._operate(image, _DRAWN[integer(0, len(_DRAWN) - 1)], integer(0, last) / last)


def _apply_some(steps: Sequence[Sequence[Any]], columns: Sequence[Any]) -> tuple[Any, ...]:
    for transform, probability in steps:
        if happens(probability):
            result = transform(*columns)
            columns = result if isinstance(result, tuple) else (result,)
    return tuple(columns)


@dataclass(eq=False)
class UniformAugment(ImageTransform):
    """Picks `num_ops` of the transforms, and applies each with the probability 1/2."""

    transforms: Sequence[Callable[..., Any]]
    num_ops: Count = 2
    _columns = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(self.num_ops <= len(self.transforms), "num_ops exceeds the number of transforms")

    def _run(self, inputs: Sequence[Any]) -> Any:
        picked = generator().choice(len(self.transforms), self.num_ops, replace=False).tolist()
        # MindSpore keeps the order of the list for arrays, and shuffles it for PIL images.
        order = picked if is_pil(inputs[0]) else sorted(picked)
        return _apply_some([(self.transforms[index], 0.5) for index in order], inputs)


@dataclass(eq=False)
class RandomSelectSubpolicy(ImageTransform):
    """Picks one list of (transform, probability), and applies each transform with its probability."""

    policy: Sequence[Sequence[Sequence[Any]]]
    _columns = None

    def __post_init__(self) -> None:
        super().__post_init__()
        steps = [step for each in self.policy for step in each]
        is_valid = all(len(step) == 2 and callable(step[0]) and 0 <= step[1] <= 1 for step in steps)
        self._require(bool(steps) and is_valid, "policy must hold lists of (transform, probability)")

    def _run(self, inputs: Sequence[Any]) -> Any:
        columns = [np.asarray(each) if is_pil(each) else each for each in inputs]
        return _apply_some(self.policy[integer(0, len(self.policy) - 1)], columns)
