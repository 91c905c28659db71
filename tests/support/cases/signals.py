"""Fourier transforms and windows."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from support.cases.table import CUBE, ROW, Table, X, normal

CASES = Table()
case = CASES.add
SIGNALS, TAPER = normal(2, 14), np.abs(ROW) + 0.5
WAVES = (CUBE + 1j * CUBE[::-1, :, ::-1]).astype(np.complex64)


def single(x):
    return x.astype(np.complex64 if np.iscomplexobj(x) else np.float32)


def short_time(x, window, hop, mode=None):
    """Gives both sides of the spectra, as (..., bins, frames)."""
    size = len(window)
    x = np.pad(x, [*[(0, 0)] * (x.ndim - 1), (size // 2, size // 2)], mode) if mode else x
    return np.fft.fft(sliding_window_view(x, size, -1)[..., ::hop, :] * window).swapaxes(-1, -2)


def parts(z):
    return single(np.stack([z.real, z.imag], -1))


for name, x in {"fft": CUBE, "ifft": WAVES, "rfft": CUBE, "irfft": WAVES, "hfft": WAVES, "ihfft": CUBE}.items():
    case(name, single(getattr(np.fft, name)(x, 5, 1, "ortho")), x, 5, 1, "ortho")
for name, x in {"fft": WAVES, "ifft": CUBE, "rfft": CUBE, "irfft": WAVES}.items():
    case(f"{name}2", single(getattr(np.fft, f"{name}2")(x)), x)
    case(f"{name}n", single(getattr(np.fft, f"{name}n")(x, (3, 5), (2, 0), "forward")), x, (3, 5), (2, 0), "forward")
for suffix, axes in {"2": (1, 2), "n": (0, 1, 2)}.items():
    case(f"hfft{suffix}", single(np.fft.hfft(np.fft.fftn(WAVES, axes=axes[:-1]))), WAVES)
    case(f"ihfft{suffix}", single(np.fft.ifftn(np.fft.ihfft(CUBE), axes=axes[:-1])), CUBE)
sizes = {"signal_ndim": 2, "inverse": True, "real": True, "signal_sizes": (3, 7)}
case("FFTWithSize", single(np.fft.irfft2(WAVES, (3, 7))), WAVES, **sizes)
case("fftshift", np.fft.fftshift(X), X)
case("ifftshift", np.fft.ifftshift(X, 0), X, 0)
case("fftfreq", single(np.fft.fftfreq(6, 0.1)), 6, 0.1)
case("rfftfreq", single(np.fft.rfftfreq(5)), 5)
case("kaiser_window", np.kaiser(6, 3)[:5], 5, True, 3.0)

SPECTRA = short_time(SIGNALS, np.pad(TAPER, (1, 2)), 3, "reflect")
case("stft", parts(SPECTRA[:, :4]), SIGNALS, 7, 3, 4, TAPER)
case("istft", SIGNALS, parts(SPECTRA[:, :4]), 7, 3, 4, TAPER, length=14)
settings = {"n_fft": 4, "hop_length": 3, "win_length": 4, "normalized": True, "onesided": False, "return_complex": True}
case("STFT", single(short_time(SIGNALS, TAPER, 3) / 2), SIGNALS, TAPER, **settings)
