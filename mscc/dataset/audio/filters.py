"""The recursive filters. The biquads follow Bristow-Johnson's Audio EQ Cookbook and SoX, and clamp to [-1, 1]."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from mscc.dataset.audio.base import AudioTransform
from mscc.dataset.audio.recursion import lfilter
from mscc.dataset.transform_base import Count, Limits
from mscc.ir.dtypes import Array

# The denominator and the numerator.
_Coefficients = tuple[Sequence[float], Sequence[float]]
_Quality = Annotated[float, Limits(0, excludes_low=True)]
# By sample rate: the frequency, the slope and the gain of the shelf that undoes a CD's pre-emphasis.
_DEEMPHASIS = {44100: (5283, 0.4845, -9.477), 48000: (5356, 0.479, -9.62)}
# By sample rate: the poles and the zeros of the RIAA playback curve.
_RIAA = {
    44100: ((0.7083149, 0.9924091), (-0.2014898, 0.9233820)),
    48000: ((0.7396325, 0.9931330), (-0.1766069, 0.9321590)),
    88200: ((0.8590646, 0.9964002), (-0.1168735, 0.9648312)),
    96000: ((0.8699137, 0.9966946), (-0.1141486, 0.9676817)),
}


@dataclass(eq=False)
class LFilter(AudioTransform):
    """Filters by a difference equation with the denominator `a_coeffs`. `clamp` keeps the result in [-1, 1]."""

    a_coeffs: Sequence[float]
    b_coeffs: Sequence[float]
    clamp: bool = True
    _keeps_float16 = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(len(self.a_coeffs) > 0 and self.a_coeffs[0] != 0, "a_coeffs must not start with 0")
        self._require(len(self.b_coeffs) > 0, "b_coeffs must not be empty")

    def _apply(self, signal: Array) -> Array:
        result = lfilter(signal, self.a_coeffs, self.b_coeffs)
        return np.clip(result, -1, 1) if self.clamp else result


class Filtfilt(LFilter):
    """Filters forwards and then backwards, which cancels the shift of phase."""

    def _apply(self, signal: Array) -> Array:
        return super()._apply(lfilter(signal, self.a_coeffs, self.b_coeffs)[..., ::-1])[..., ::-1]


class _Biquad(AudioTransform):
    _keeps_float16 = True

    def _coefficients(self) -> _Coefficients:
        raise NotImplementedError

    def _apply(self, signal: Array) -> Array:
        return np.asarray(np.clip(lfilter(signal, *self._coefficients()), -1, 1))


def _resonance(sample_rate: int, frequency: float, quality: float) -> tuple[float, float]:
    """Returns the cookbook's `cos(w0)` and `alpha`."""
    angle = 2 * math.pi * frequency / sample_rate
    return math.cos(angle), math.sin(angle) / (2 * quality)


def _quadratic(cos: float, alpha: float) -> list[float]:
    return [1 + alpha, -2 * cos, 1 - alpha]


def _shelf(sample_rate: int, frequency: float, quality: float, gain: float, *, is_high: bool) -> _Coefficients:
    """A high shelf is a low one with the frequencies mirrored, and each numerator is a denominator mirrored."""
    cos, alpha = _resonance(sample_rate, frequency, quality)
    level, side = 10 ** (gain / 40), -1 if is_high else 1

    def polynomial(sign: int) -> Array:
        even, odd = level + 1 + sign * (level - 1) * cos, 2 * math.sqrt(level) * alpha
        return np.array([even + odd, -2 * (sign * (level - 1) + (level + 1) * cos), even - odd])

    return polynomial(side).tolist(), (level * polynomial(-side)).tolist()


@dataclass(eq=False)
class Biquad(_Biquad):
    """Filters by a second-order section with the numerator `b` and the denominator `a`."""

    b0: float
    b1: float
    b2: float
    a0: float
    a1: float
    a2: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(self.a0 != 0, "a0 must not be 0")

    def _coefficients(self) -> _Coefficients:
        return (self.a0, self.a1, self.a2), (self.b0, self.b1, self.b2)


@dataclass(eq=False)
class _Cutoff(_Biquad):
    sample_rate: Count
    cutoff_freq: float
    Q: _Quality = 0.707


class LowpassBiquad(_Cutoff):
    """Damps the frequencies above the cutoff."""

    def _coefficients(self) -> _Coefficients:
        cos, alpha = _resonance(self.sample_rate, self.cutoff_freq, self.Q)
        return _quadratic(cos, alpha), ((1 - cos) / 2, 1 - cos, (1 - cos) / 2)


class HighpassBiquad(_Cutoff):
    """Damps the frequencies below the cutoff."""

    def _coefficients(self) -> _Coefficients:
        cos, alpha = _resonance(self.sample_rate, self.cutoff_freq, self.Q)
        return _quadratic(cos, alpha), ((1 + cos) / 2, -1 - cos, (1 + cos) / 2)


@dataclass(eq=False)
class _Centered(_Biquad):
    sample_rate: Count
    central_freq: float
    Q: _Quality = 0.707


class AllpassBiquad(_Centered):
    """Shifts the phase around a frequency, and keeps every amplitude."""

    def _coefficients(self) -> _Coefficients:
        cos, alpha = _resonance(self.sample_rate, self.central_freq, self.Q)
        return _quadratic(cos, alpha), _quadratic(cos, -alpha)


class BandrejectBiquad(_Centered):
    """Removes a frequency."""

    def _coefficients(self) -> _Coefficients:
        cos, alpha = _resonance(self.sample_rate, self.central_freq, self.Q)
        return _quadratic(cos, alpha), _quadratic(cos, 0)


@dataclass(eq=False)
class BandpassBiquad(_Centered):
    """Keeps a band, with a peak gain of 1, or of `Q` with `const_skirt_gain`."""

    const_skirt_gain: bool = False

    def _coefficients(self) -> _Coefficients:
        cos, alpha = _resonance(self.sample_rate, self.central_freq, self.Q)
        gain = alpha * self.Q if self.const_skirt_gain else alpha
        return _quadratic(cos, alpha), (gain, 0, -gain)


@dataclass(eq=False)
class BandBiquad(_Centered):
    """Resonates at a frequency. Its gain suits pitched sound, or with `noise` keeps the power of white noise."""

    noise: bool = False

    def _coefficients(self) -> _Coefficients:
        angle = 2 * math.pi * self.central_freq / self.sample_rate
        a2 = math.exp(-angle / self.Q)
        a1 = -4 * a2 / (1 + a2) * math.cos(angle)
        power = ((1 + a2) ** 2 - a1**2) * (1 - a2) / (1 + a2) if self.noise else (1 - a1**2 / (4 * a2)) * (1 - a2) ** 2
        return (1, a1, a2), (math.sqrt(power),)


@dataclass(eq=False)
class EqualizerBiquad(_Biquad):
    """Raises a band by `gain` decibels."""

    sample_rate: Count
    center_freq: float
    gain: float
    Q: _Quality = 0.707

    def _coefficients(self) -> _Coefficients:
        cos, alpha = _resonance(self.sample_rate, self.center_freq, self.Q)
        level = 10 ** (self.gain / 40)
        return _quadratic(cos, alpha / level), _quadratic(cos, alpha * level)


@dataclass(eq=False)
class BassBiquad(_Biquad):
    """Raises the low frequencies by `gain` decibels."""

    sample_rate: Count
    gain: float
    central_freq: float = 100.0
    Q: _Quality = 0.707

    def _coefficients(self) -> _Coefficients:
        return _shelf(self.sample_rate, self.central_freq, self.Q, self.gain, is_high=False)


@dataclass(eq=False)
class TrebleBiquad(_Biquad):
    """Raises the high frequencies by `gain` decibels."""

    sample_rate: Count
    gain: float
    central_freq: float = 3000
    Q: _Quality = 0.707

    def _coefficients(self) -> _Coefficients:
        return _shelf(self.sample_rate, self.central_freq, self.Q, self.gain, is_high=True)


@dataclass(eq=False)
class DeemphBiquad(_Biquad):
    """Undoes the pre-emphasis of a CD (44.1 kHz) or a DAT (48 kHz)."""

    sample_rate: int

    def __post_init__(self) -> None:
        self._require(self.sample_rate in _DEEMPHASIS, f"sample_rate must be one of {list(_DEEMPHASIS)}")

    def _coefficients(self) -> _Coefficients:
        frequency, slope, gain = _DEEMPHASIS[self.sample_rate]
        level = 10 ** (gain / 40)
        quality = 1 / math.sqrt((level + 1 / level) * (1 / slope - 1) + 2)
        return _shelf(self.sample_rate, frequency, quality, gain, is_high=True)


@dataclass(eq=False)
class RiaaBiquad(_Biquad):
    """Equalizes a vinyl record, with a gain of 1 at 1 kHz."""

    sample_rate: int

    def __post_init__(self) -> None:
        self._require(self.sample_rate in _RIAA, f"sample_rate must be one of {list(_RIAA)}")

    def _coefficients(self) -> _Coefficients:
        a, b = (np.poly(roots) for roots in _RIAA[self.sample_rate])
        at_1_khz = np.exp(2j * np.pi * 1000 / self.sample_rate)
        return a.tolist(), (b * abs(np.polyval(a, at_1_khz) / np.polyval(b, at_1_khz))).tolist()
