"""The transforms that change the sample rate or the pitch."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from mscc.dataset.audio.base import AudioTransform, fit_time, pad_time
from mscc.dataset.audio.enums import ResampleMethod, WindowType
from mscc.dataset.audio.stft import framing, phase_vocoder
from mscc.dataset.transform_base import Count, Limits, NonNegative, Positive
from mscc.ir.dtypes import Array

_KAISER_BETA = 14.769656459379492


@dataclass(eq=False)
class Resample(AudioTransform):
    """Interpolates with a windowed sinc, which cuts off at `rolloff` of the lower Nyquist frequency."""

    orig_freq: Positive = 16000
    new_freq: Positive = 16000
    resample_method: ResampleMethod = ResampleMethod.SINC_INTERPOLATION
    lowpass_filter_width: Count = 6
    rolloff: Annotated[float, Limits(0, 1, excludes_low=True)] = 0.99
    beta: NonNegative | None = None

    def __post_init__(self) -> None:
        """Makes a polyphase filter: `down` inputs give `up` outputs, each with a few taps of its own."""
        super().__post_init__()
        self._require(min(self.orig_freq, self.new_freq) >= 1, "a sample rate must be at least 1")
        common = math.gcd(int(self.orig_freq), int(self.new_freq))
        self._down, up = int(self.orig_freq) // common, int(self.new_freq) // common
        cutoff, zeros = min(1, up / self._down) * self.rolloff, self.lowpass_filter_width
        self._reach = math.ceil(zeros / cutoff)
        self._starts, remainders = np.divmod(np.arange(up) * self._down, up)
        times = np.clip((np.arange(-self._reach, self._reach + 1)[:, None] - remainders / up) * cutoff, -zeros, zeros)
        if self.resample_method == ResampleMethod.KAISER_WINDOW:
            beta = _KAISER_BETA if self.beta is None else self.beta
            window = np.i0(beta * np.sqrt(1 - (times / zeros) ** 2)) / np.i0(beta)
        else:
            window = np.cos(times * (np.pi / 2 / zeros)) ** 2
        self._weights = np.sinc(times) * window * cutoff

    def _apply(self, signal: Array) -> Array:
        if self._down == len(self._starts):
            return signal
        *leading, length = signal.shape
        padded = pad_time(signal, self._reach, self._reach + self._down)
        positions = np.arange(0, length, self._down)[:, None] + self._starts
        total = np.zeros((*leading, *positions.shape))
        for tap, weights in enumerate(self._weights):
            total += padded[..., tap:].take(positions, axis=-1) * weights
        return total.reshape(*leading, -1)[..., : -(-length * len(self._starts) // self._down)]


@dataclass(eq=False)
class PitchShift(AudioTransform):
    """Raises the pitch by `n_steps` at the same length: it stretches the time, and resamples."""

    sample_rate: Count
    n_steps: float
    bins_per_octave: int = 12
    n_fft: Count = 512
    win_length: Count | None = None
    hop_length: Count | None = None
    window: WindowType = WindowType.HANN

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(self.bins_per_octave != 0, "bins_per_octave must not be 0")
        self._framing = framing(self.n_fft, self.win_length, self.hop_length, self.window, overlap=4)
        self._rate = 2 ** (-self.n_steps / self.bins_per_octave)
        self._resample = Resample(int(self.sample_rate / self._rate), self.sample_rate)

    def _apply(self, signal: Array) -> Array:
        advance = np.linspace(0, np.pi * self._framing.hop, self.n_fft // 2 + 1)
        spectrum = phase_vocoder(self._framing.analyze(signal), self._rate, advance)
        stretched = self._framing.synthesize(spectrum, round(signal.shape[-1] / self._rate))
        return fit_time(self._resample._apply(stretched), signal.shape[-1])
