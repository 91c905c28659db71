"""The transforms that change the level of each sample."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from mscc.dataset.audio.base import AudioTransform
from mscc.dataset.audio.enums import FadeShape, GainType
from mscc.dataset.audio.recursion import lfilter
from mscc.dataset.transform_base import Limits, Offset, UnfitInput
from mscc.ir.dtypes import Array

_Percent = Annotated[float, Limits(0, 100)]
_FADES: dict[FadeShape, Callable[[Array], Array]] = {
    FadeShape.LINEAR: lambda ramp: ramp,
    FadeShape.EXPONENTIAL: lambda ramp: ramp * 2 ** (ramp - 1),
    FadeShape.LOGARITHMIC: lambda ramp: np.log10(ramp + 0.1) + 1,
    FadeShape.QUARTER_SINE: lambda ramp: np.sin(ramp * np.pi / 2),
    FadeShape.HALF_SINE: lambda ramp: (1 - np.cos(ramp * np.pi)) / 2,
}


@dataclass(eq=False)
class Gain(AudioTransform):
    """Amplifies by decibels."""

    gain_db: float = 1.0

    def _apply(self, signal: Array) -> Array:
        return np.asarray(signal * 10 ** (self.gain_db / 20))


@dataclass(eq=False)
class Vol(AudioTransform):
    """Amplifies, and clamps to [-1, 1]."""

    gain: float
    gain_type: GainType = GainType.AMPLITUDE

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(self.gain >= 0 or self.gain_type == GainType.DB, "only a gain in decibels may be negative")

    def _apply(self, signal: Array) -> Array:
        gain = 10 ** (self.gain / 20) if self.gain_type == GainType.DB else self.gain
        return np.asarray(np.clip(signal * (math.sqrt(gain) if self.gain_type == GainType.POWER else gain), -1, 1))


@dataclass(eq=False)
class Fade(AudioTransform):
    """Fades in over the first samples, and out over the last."""

    fade_in_len: Offset = 0
    fade_out_len: Offset = 0
    fade_shape: FadeShape = FadeShape.LINEAR

    def _apply(self, signal: Array) -> Array:
        length, curve = signal.shape[-1], _FADES[self.fade_shape]
        if max(self.fade_in_len, self.fade_out_len) > length:
            raise UnfitInput(f"a fade is longer than the signal, which has {length} samples")
        signal[..., : self.fade_in_len] *= curve(np.linspace(0, 1, self.fade_in_len))
        signal[..., length - self.fade_out_len :] *= curve(np.linspace(1, 0, self.fade_out_len))
        return signal


@dataclass(eq=False)
class MuLawEncoding(AudioTransform):
    """Compands [-1, 1] to codes of int32 from 0 up to `quantization_channels - 1`."""

    quantization_channels: Annotated[int, Limits(2)] = 256

    def _apply(self, signal: Array) -> Array:
        mu = self.quantization_channels - 1
        companded = np.sign(signal) * np.log1p(mu * np.abs(signal)) / math.log1p(mu)
        return np.asarray((companded + 1) / 2 * mu + 0.5).astype(np.int32)


@dataclass(eq=False)
class MuLawDecoding(AudioTransform):
    """Expands the codes of `MuLawEncoding`."""

    quantization_channels: Annotated[int, Limits(2)] = 256

    def _apply(self, codes: Array) -> Array:
        mu = self.quantization_channels - 1
        companded = codes / mu * 2 - 1
        return np.asarray(np.sign(companded) * np.expm1(np.abs(companded) * math.log1p(mu)) / mu)


@dataclass(eq=False)
class Contrast(AudioTransform):
    """Makes a signal sound louder, as SoX's effect does."""

    enhancement_amount: _Percent = 75.0

    def _apply(self, signal: Array) -> Array:
        return np.asarray(np.sin(signal * (np.pi / 2) + self.enhancement_amount / 750 * np.sin(signal * (2 * np.pi))))


@dataclass(eq=False)
class Overdrive(AudioTransform):
    """Distorts as SoX's effect does: by a cubic soft clip, whose offset a high-pass filter removes."""

    gain: _Percent = 20.0
    color: _Percent = 20.0

    def _apply(self, signal: Array) -> Array:
        driven = np.clip(signal * 10 ** (self.gain / 20) + self.color / 200, -1, 1)
        return np.asarray(np.clip(signal / 2 + 0.75 * lfilter(driven - driven**3 / 3, (1, -0.995), (1, -1)), -1, 1))
