"""The short-time Fourier transform and its inverse."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mscc.dataset.audio.base import fit_time, pad_time
from mscc.dataset.audio.enums import BorderType, WindowType
from mscc.dataset.transform_base import UnfitInput
from mscc.ir.dtypes import Array

_SYMMETRIC_WINDOWS: dict[WindowType, Callable[[int], Array]] = {
    WindowType.BARTLETT: np.bartlett,
    WindowType.BLACKMAN: np.blackman,
    WindowType.HAMMING: np.hamming,
    WindowType.HANN: np.hanning,
    WindowType.KAISER: functools.partial(np.kaiser, beta=12),
}


class Framing(NamedTuple):
    """Says how a signal is cut into frames. The window is as long as a frame."""

    window: Array
    hop: int

    def analyze(self, signal: Array, center: bool = True, border: BorderType = BorderType.REFLECT) -> Array:
        """Returns the non-negative frequencies, as [..., freq, time]."""
        size = len(self.window)
        if center:
            signal = pad_time(signal, size // 2, size // 2, border.value)
        if signal.shape[-1] < size:
            raise UnfitInput(f"a padded signal of {signal.shape[-1]} samples is shorter than n_fft = {size}")
        frames = np.lib.stride_tricks.sliding_window_view(signal, size, axis=-1)[..., :: self.hop, :]
        return np.fft.rfft(frames * self.window).swapaxes(-1, -2)

    def synthesize(self, spectrum: Array, length: int | None, center: bool = True) -> Array:
        """Returns the signal whose transform is nearest in least squares."""
        size = len(self.window)
        if spectrum.shape[-2] != size // 2 + 1:
            raise UnfitInput(f"n_fft = {size} has {size // 2 + 1} frequencies, but there are {spectrum.shape[-2]}")
        frames = np.fft.irfft(spectrum.swapaxes(-1, -2), size) * self.window
        signal = self._overlap_add(frames)
        envelope = self._overlap_add(np.broadcast_to(self.window**2, frames.shape[-2:]))
        # Where no window reaches, there is nothing to divide by but rounding errors.
        signal /= np.where(envelope > 1e-30, envelope, 1)
        start = size // 2 if center else 0
        return fit_time(signal[..., start:], length or signal.shape[-1] - 2 * start)

    def _overlap_add(self, frames: Array) -> Array:
        """Adds the same piece of every frame at once, since those pieces follow each other in the signal."""
        *leading, count, size = frames.shape
        pieces = -(-size // self.hop)
        total = np.zeros((*leading, count + pieces - 1, self.hop))
        for index in range(pieces):
            piece = frames[..., index * self.hop : (index + 1) * self.hop]
            total[..., index : index + count, : piece.shape[-1]] += piece
        return total.reshape(*leading, -1)[..., : size + (count - 1) * self.hop]


def framing(n_fft: int, win_length: int | None, hop_length: int | None, kind: WindowType, overlap: int = 2) -> Framing:
    """By default the window is as long as a frame, and `overlap` windows cover each sample."""
    length = win_length or n_fft
    if length > n_fft:
        raise ValueError(f"win_length = {length} must not exceed n_fft = {n_fft}")
    window = _SYMMETRIC_WINDOWS[kind](length + 1)[:-1] if length > 1 else np.ones(1)
    before = (n_fft - length) // 2
    return Framing(np.pad(window, (before, n_fft - length - before)), hop_length or max(length // overlap, 1))


def phase_vocoder(spectrum: Array, rate: float, advance: Array) -> Array:
    """Plays the frames `rate` times as fast. `advance` is the phase that each frequency gains from one to the next."""
    if advance.size != spectrum.shape[-2]:
        raise UnfitInput(f"it is set up for {advance.size} frequencies, but there are {spectrum.shape[-2]}")
    if rate == 1:
        return spectrum
    # In float32, as in MindSpore, so that a time such as 10 * 1.3 falls on the same frame.
    times = np.arange(spectrum.shape[-1] / rate + 1, dtype=np.float32) * np.float32(rate)
    whole, fraction = np.divmod(times[times < spectrum.shape[-1]], 1)
    padded, frame, advance = pad_time(spectrum, 0, 1), whole.astype(np.intp), advance.reshape(-1, 1)
    magnitude, phase = np.abs(padded), np.angle(padded)
    deviation = phase[..., frame + 1] - phase[..., frame] - advance
    steps = deviation - 2 * np.pi * np.rint(deviation / (2 * np.pi)) + advance
    phase = np.cumsum(np.concatenate([phase[..., :1], steps[..., :-1]], axis=-1), axis=-1)
    magnitude = (1 - fraction) * magnitude[..., frame] + fraction * magnitude[..., frame + 1]
    return np.asarray(magnitude * np.exp(1j * phase))
