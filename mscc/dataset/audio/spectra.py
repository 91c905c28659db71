"""The transforms between waveforms and spectrograms, and those of complex spectrograms."""

from dataclasses import dataclass

import numpy as np

from mscc.dataset.audio.base import COMPLEX, COMPLEX_SPECTROGRAM, SPECTROGRAM, AudioTransform, pad_time
from mscc.dataset.audio.enums import BorderType, WindowType
from mscc.dataset.audio.stft import framing, phase_vocoder
from mscc.dataset.randomness import generator
from mscc.dataset.transform_base import Count, NonNegative, Offset, Positive
from mscc.ir.dtypes import Array


@dataclass(eq=False)
class Spectrogram(AudioTransform):
    """Returns `abs(stft) ** power` as [..., freq, time], or for a power of 0 the complex numbers.

    The window defaults to `n_fft` samples, and the hop to half a window. `normalized` divides by the window's norm.
    """

    n_fft: Count = 400
    win_length: Offset | None = None
    hop_length: Offset | None = None
    pad: Offset = 0
    window: WindowType = WindowType.HANN
    power: NonNegative = 2.0
    normalized: bool = False
    center: bool = True
    pad_mode: BorderType = BorderType.REFLECT
    onesided: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._framing = framing(self.n_fft, self.win_length, self.hop_length, self.window)

    def _apply(self, signal: Array) -> Array:
        spectrum = self._framing.analyze(pad_time(signal, self.pad, self.pad), self.center, self.pad_mode)
        if self.normalized:
            spectrum /= np.linalg.norm(self._framing.window)
        if not self.onesided:
            spectrum = np.concatenate([spectrum, spectrum[..., (self.n_fft - 1) // 2 : 0 : -1, :].conj()], axis=-2)
        return np.asarray((spectrum.real**2 + spectrum.imag**2) ** (self.power / 2)) if self.power else spectrum


@dataclass(eq=False)
class InverseSpectrogram(AudioTransform):
    """Returns the waveform of a complex spectrogram that was made with the same arguments."""

    length: Offset | None = None
    n_fft: Count = 400
    win_length: Count | None = None
    hop_length: Count | None = None
    pad: Offset = 0
    window: WindowType = WindowType.HANN
    normalized: bool = False
    center: bool = True
    pad_mode: BorderType = BorderType.REFLECT
    onesided: bool = True
    _axes = COMPLEX_SPECTROGRAM

    def __post_init__(self) -> None:
        super().__post_init__()
        self._framing = framing(self.n_fft, self.win_length, self.hop_length, self.window)

    def _apply(self, spectrum: Array) -> Array:
        if self.normalized:
            spectrum = spectrum * np.linalg.norm(self._framing.window)
        if not self.onesided:
            spectrum = spectrum[..., : self.n_fft // 2 + 1, :]
        length = self.length + 2 * self.pad if self.length else (spectrum.shape[-1] - 1) * self._framing.hop
        return self._framing.synthesize(spectrum, length, self.center)[..., self.pad : length - self.pad]


@dataclass(eq=False)
class GriffinLim(AudioTransform):
    """Finds a waveform for a spectrogram without phases, by the fast Griffin-Lim algorithm."""

    n_fft: Count = 400
    n_iter: Count = 32
    win_length: Offset | None = None
    hop_length: Offset | None = None
    window_type: WindowType = WindowType.HANN
    power: Positive = 2.0
    momentum: NonNegative = 0.99
    length: Offset | None = None
    rand_init: bool = True
    _axes = SPECTROGRAM

    def __post_init__(self) -> None:
        super().__post_init__()
        self._framing = framing(self.n_fft, self.win_length, self.hop_length, self.window_type)

    def _apply(self, spectrogram: Array) -> Array:
        magnitude = spectrogram ** (1 / self.power)
        phase = np.exp(2j * np.pi * generator().random(magnitude.shape)) if self.rand_init else np.ones(1)
        # Whatever length is asked for, the signal must give as many frames again.
        length = (magnitude.shape[-1] - 1) * self._framing.hop + self.n_fft % 2
        if self.length and 0 < self.length - length < self._framing.hop:
            length = self.length
        previous = np.zeros(1)
        for _ in range(self.n_iter if length else 0):
            rebuilt = self._framing.analyze(self._framing.synthesize(magnitude * phase, length))
            phase = rebuilt - previous * (self.momentum / (1 + self.momentum))
            phase /= np.abs(phase) + 1e-16
            previous = rebuilt
        return self._framing.synthesize(magnitude * phase, self.length)


@dataclass(eq=False)
class SpectralCentroid(AudioTransform):
    """Returns each frame's mean frequency, weighted by magnitude, as [..., 1, time]."""

    sample_rate: Count
    n_fft: Count = 400
    win_length: Offset | None = None
    hop_length: Offset | None = None
    pad: Offset = 0
    window: WindowType = WindowType.HANN

    def __post_init__(self) -> None:
        super().__post_init__()
        self._framing = framing(self.n_fft, self.win_length, self.hop_length, self.window)

    def _apply(self, signal: Array) -> Array:
        magnitude = np.abs(self._framing.analyze(pad_time(signal, self.pad, self.pad)))
        frequencies = np.linspace(0, self.sample_rate // 2, magnitude.shape[-2])[None]
        with np.errstate(invalid="ignore"):
            return np.asarray(frequencies @ magnitude / magnitude.sum(axis=-2, keepdims=True))


@dataclass(eq=False)
class ComplexNorm(AudioTransform):
    """Returns `abs(z) ** power`."""

    power: NonNegative = 1.0
    _axes = COMPLEX

    def _apply(self, spectrum: Array) -> Array:
        return np.asarray(np.abs(spectrum) ** self.power)


class Angle(AudioTransform):
    """Returns the phase of complex numbers."""

    _axes = COMPLEX

    def _apply(self, spectrum: Array) -> Array:
        return np.asarray(np.angle(spectrum))


@dataclass(eq=False)
class Magphase(AudioTransform):
    """Returns two columns: `abs(z) ** power` and the phase."""

    power: NonNegative = 1.0
    _axes = COMPLEX

    def _apply(self, spectrum: Array) -> tuple[Array, Array]:
        return np.abs(spectrum) ** self.power, np.angle(spectrum)


@dataclass(eq=False)
class PhaseVocoder(AudioTransform):
    """Speeds a complex spectrogram up by `rate` at the same pitch, given each frequency's phase advance per hop."""

    rate: Positive
    phase_advance: Array
    _axes = COMPLEX_SPECTROGRAM

    def _apply(self, spectrum: Array) -> Array:
        return phase_vocoder(spectrum, self.rate, self.phase_advance)


@dataclass(eq=False)
class TimeStretch(AudioTransform):
    """Speeds a complex spectrogram up by `fixed_rate` at the same pitch."""

    hop_length: Count | None = None
    n_freq: Count = 201
    fixed_rate: Positive | None = None
    _axes = COMPLEX_SPECTROGRAM

    def _apply(self, spectrum: Array) -> Array:
        # The advance only picks among phases that are whole turns apart, so any number of frequencies will do.
        advance = np.linspace(0, np.pi * (self.hop_length or self.n_freq - 1), spectrum.shape[-2])
        return phase_vocoder(spectrum, self.fixed_rate or 1, advance)
