"""The transforms that make features for speech: mel bands, decibels, cepstra, deltas and their normalization."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from mscc.dataset.audio.base import SPECTROGRAM, AudioTransform, pad_time
from mscc.dataset.audio.enums import BorderType, MelType, NormMode, NormType, ScaleType, WindowType
from mscc.dataset.audio.filterbanks import create_dct, linear_fbanks, melscale_fbanks
from mscc.dataset.audio.spectra import Spectrogram
from mscc.dataset.transform_base import Count, Limits, NonNegative, Offset, Positive, UnfitInput
from mscc.ir.dtypes import Array

_DctType = Annotated[int, Limits(2, 2)]


def _in_bands(filters: Array, spectrogram: Array) -> Array:
    if spectrogram.shape[-2] != len(filters):
        raise UnfitInput(f"the filters are for {len(filters)} frequencies, but there are {spectrogram.shape[-2]}")
    return np.asarray(filters.T @ spectrogram)


@dataclass(eq=False)
class AmplitudeToDB(AudioTransform):
    """Returns decibels above `ref_value`, no more than `top_db` below the peak of each [channel, freq, time]."""

    stype: ScaleType = ScaleType.POWER
    ref_value: Positive = 1.0
    amin: Positive = 1e-10
    top_db: Positive = 80.0
    _axes = SPECTROGRAM

    def _apply(self, spectrogram: Array) -> Array:
        bels = np.log10(np.maximum(spectrogram, self.amin)) - math.log10(max(self.amin, self.ref_value))
        decibels = bels * (10 if self.stype == ScaleType.POWER else 20)
        peak = decibels.max(axis=tuple(range(decibels.ndim))[-3:], keepdims=True)
        return np.asarray(np.maximum(decibels, peak - self.top_db))


@dataclass(eq=False)
class DBToAmplitude(AudioTransform):
    """Returns `ref * 10 ** (power * x / 10)`: a power for `power=1`, and an amplitude for 0.5."""

    ref: float
    power: float

    def _apply(self, decibels: Array) -> Array:
        return np.asarray(self.ref * 10 ** (decibels * (self.power / 10)))


@dataclass(eq=False)
class MelScale(AudioTransform):
    """Sums a spectrogram's `n_stft` frequencies into mel bands."""

    n_mels: Count = 128
    sample_rate: Count = 16000
    f_min: NonNegative = 0.0
    f_max: Positive | None = None
    n_stft: Count = 201
    norm: NormType = NormType.NONE
    mel_type: MelType = MelType.HTK
    _axes = SPECTROGRAM

    def __post_init__(self) -> None:
        super().__post_init__()
        band = self.f_min, self.f_max or self.sample_rate // 2
        self._filters = melscale_fbanks(self.n_stft, *band, self.n_mels, self.sample_rate, self.norm, self.mel_type)

    def _apply(self, spectrogram: Array) -> Array:
        return _in_bands(self._filters, spectrogram)


@dataclass(eq=False)
class MelSpectrogram(AudioTransform):
    """Does what `Spectrogram` and then `MelScale` do. The bands use only the non-negative frequencies."""

    sample_rate: Count = 16000
    n_fft: Count = 400
    win_length: Count | None = None
    hop_length: Count | None = None
    f_min: NonNegative = 0.0
    f_max: Positive | None = None
    pad: Offset = 0
    n_mels: Count = 128
    window: WindowType = WindowType.HANN
    power: Positive = 2.0
    normalized: bool = False
    center: bool = True
    pad_mode: BorderType = BorderType.REFLECT
    onesided: bool = True
    norm: NormType = NormType.NONE
    mel_scale: MelType = MelType.HTK

    def __post_init__(self) -> None:
        super().__post_init__()
        frames = self.n_fft, self.win_length, self.hop_length, self.pad, self.window
        self._spectrogram = Spectrogram(*frames, self.power, self.normalized, self.center, self.pad_mode)
        bands = self.n_mels, self.sample_rate, self.f_min, self.f_max
        self._mel_scale = MelScale(*bands, self.n_fft // 2 + 1, self.norm, self.mel_scale)

    def _apply(self, signal: Array) -> Array:
        return self._mel_scale._apply(self._spectrogram._apply(signal))


def _cepstrum(bands: Array, dct: Array, is_natural_log: bool) -> Array:
    return np.asarray(dct.T @ (np.log(bands + 1e-6) if is_natural_log else AmplitudeToDB()._apply(bands)))


@dataclass(eq=False)
class MFCC(AudioTransform):
    """Returns the DCT of a `MelSpectrogram(**melkwargs)` in decibels, or with `log_mels` of its logarithm."""

    sample_rate: Count = 16000
    n_mfcc: Count = 40
    dct_type: _DctType = 2
    norm: NormMode = NormMode.ORTHO
    log_mels: bool = False
    melkwargs: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._bands = MelSpectrogram(self.sample_rate, **(self.melkwargs or {}))
        self._require(self.n_mfcc <= self._bands.n_mels, f"n_mfcc must not exceed n_mels = {self._bands.n_mels}")
        self._dct = create_dct(self.n_mfcc, self._bands.n_mels, self.norm)

    def _apply(self, signal: Array) -> Array:
        return _cepstrum(self._bands._apply(signal), self._dct, self.log_mels)


@dataclass(eq=False)
class LFCC(AudioTransform):
    """Is like `MFCC`, with evenly spaced bands of a `Spectrogram(**speckwargs)`."""

    sample_rate: Count = 16000
    n_filter: Count = 128
    n_lfcc: Count = 40
    f_min: NonNegative = 0.0
    f_max: Positive | None = None
    dct_type: _DctType = 2
    norm: NormMode = NormMode.ORTHO
    log_lf: bool = False
    speckwargs: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._spectrogram = Spectrogram(**{**(self.speckwargs or {}), "onesided": True})
        self._require(self._spectrogram.power > 0, "the power must be positive")
        band = self.f_min, self.f_max or self.sample_rate // 2
        self._filters = linear_fbanks(self._spectrogram.n_fft // 2 + 1, *band, self.n_filter, self.sample_rate)
        self._dct = create_dct(self.n_lfcc, self.n_filter, self.norm)

    def _apply(self, signal: Array) -> Array:
        return _cepstrum(_in_bands(self._filters, self._spectrogram._apply(signal)), self._dct, self.log_lf)


@dataclass(eq=False)
class ComputeDeltas(AudioTransform):
    """Returns the slope along time of a least-squares line through each window."""

    win_length: Annotated[int, Limits(3)] = 5
    pad_mode: BorderType = BorderType.EDGE
    _axes = SPECTROGRAM

    def _apply(self, features: Array) -> Array:
        reach = (self.win_length - 1) // 2
        offsets, padded = np.arange(-reach, reach + 1), pad_time(features, reach, reach, self.pad_mode.value)
        windows = np.lib.stride_tricks.sliding_window_view(padded, len(offsets), axis=-1)
        return np.asarray(windows @ (offsets / (offsets @ offsets)))


@dataclass(eq=False)
class SlidingWindowCmn(AudioTransform):
    """Subtracts from [..., time, feature] the mean of a window of frames, as Kaldi does.

    Without `center`, the window ends at the frame, but not before `min_cmn_window`. `norm_vars` also divides by the
    standard deviation.
    """

    cmn_window: Offset = 600
    min_cmn_window: Offset = 100
    center: bool = False
    norm_vars: bool = False
    _axes = ("time", "feature")

    def _apply(self, features: Array) -> Array:
        count = features.shape[-2]
        frames = np.arange(count)
        start = np.maximum(frames - (self.cmn_window // 2 if self.center else self.cmn_window), 0)
        stop = start + max(self.cmn_window, 1) if self.center else np.maximum(frames + 1, self.min_cmn_window)
        start, stop = np.maximum(start - np.maximum(stop - count, 0), 0), np.minimum(stop, count)
        lengths = (stop - start)[:, None]

        def mean(values: Array) -> Array:
            sums = np.insert(np.cumsum(values, axis=-2), 0, 0, axis=-2)
            return np.asarray((sums[..., stop, :] - sums[..., start, :]) / lengths)

        # Running sums of centred values lose fewer digits.
        features = features - features.mean(axis=-2, keepdims=True)
        means = mean(features)
        if not self.norm_vars:
            return np.asarray(features - means)
        deviation = np.sqrt(np.maximum(mean(features**2) - means**2, 0))
        has_spread = (lengths > 1) & (deviation != 0)
        return np.asarray(np.divide(features - means, deviation, out=np.zeros_like(means), where=has_spread))
