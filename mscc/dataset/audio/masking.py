"""The transforms that blank out a band of frequencies or a span of time, as SpecAugment does."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from mscc.dataset.audio.base import SPECTROGRAM, AudioTransform
from mscc.dataset.randomness import generator
from mscc.dataset.transform_base import Limits, Offset, UnfitInput
from mscc.ir.dtypes import Array

_FREQUENCY, _TIME = 1, 2
_Axis = Annotated[int, Limits(_FREQUENCY, _TIME)]


def _mask(spectrogram: Array, axis: int, start: int | None, width: int, value: float) -> Array:
    """Without a start, each leading index draws a width of up to `width`, and a place for it."""
    length = spectrogram.shape[axis - 3]
    if (start or 0) + width > length:
        raise UnfitInput(f"a mask of {width} from {start or 0} exceeds the {length} of {SPECTROGRAM[axis - 1]}")
    widths = generator().integers(width + 1, size=(*spectrogram.shape[:-2], 1, 1)) if start is None else width
    starts = generator().integers(length - widths + 1) if start is None else start
    positions = np.arange(length)[:, None] if axis == _FREQUENCY else np.arange(length)
    return np.where((positions >= starts) & (positions < starts + widths), value, spectrogram)


@dataclass(eq=False)
class MaskAlongAxis(AudioTransform):
    """Fills `mask_width` frequencies (axis 1) or frames (axis 2) from `mask_start`."""

    mask_start: Offset
    mask_width: Offset
    mask_value: float
    axis: _Axis
    _axes = SPECTROGRAM

    def _apply(self, spectrogram: Array) -> Array:
        return _mask(spectrogram, self.axis, self.mask_start, self.mask_width, self.mask_value)


@dataclass(eq=False)
class MaskAlongAxisIID(AudioTransform):
    """Fills up to `mask_param` frequencies (axis 1) or frames (axis 2) at random in each example and channel."""

    mask_param: Offset
    mask_value: float
    axis: _Axis
    _axes = SPECTROGRAM

    def _apply(self, spectrogram: Array) -> Array:
        return _mask(spectrogram, self.axis, None, self.mask_param, self.mask_value)


@dataclass(eq=False)
class FrequencyMasking(AudioTransform):
    """Masks frequencies as `MaskAlongAxis` does, or with `iid_masks` as `MaskAlongAxisIID` does."""

    iid_masks: bool = False
    freq_mask_param: Offset = 0
    mask_start: Offset = 0
    mask_value: float = 0.0
    _axes = SPECTROGRAM

    def _apply(self, spectrogram: Array) -> Array:
        start = None if self.iid_masks else self.mask_start
        return _mask(spectrogram, _FREQUENCY, start, self.freq_mask_param, self.mask_value)


@dataclass(eq=False)
class TimeMasking(AudioTransform):
    """Masks frames as `MaskAlongAxis` does, or with `iid_masks` as `MaskAlongAxisIID` does."""

    iid_masks: bool = False
    time_mask_param: Offset = 0
    mask_start: Offset = 0
    mask_value: float = 0.0
    _axes = SPECTROGRAM

    def _apply(self, spectrogram: Array) -> Array:
        start = None if self.iid_masks else self.mask_start
        return _mask(spectrogram, _TIME, start, self.time_mask_param, self.mask_value)
