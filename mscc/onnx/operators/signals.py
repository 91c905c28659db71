"""Fourier transforms and mel filters. ONNX defines its windows by functions.

A signal has a last axis of 1 if it is real, and of 2 if it is complex.
"""

from __future__ import annotations

from typing import Any

from mscc import ops
from mscc import primitives as p
from mscc.ir import Dim, DType
from mscc.ir.dtypes import float64
from mscc.onnx.table import dims, ints, rule
from mscc.ops.operands import count, read
from mscc.ops.signal.fourier import bin_count, checked_length, read_signal, resized
from mscc.ops.signal.short_time import checked_hop, frames_of
from mscc.tensors.shapes import as_axis, as_size, require_equal
from mscc.tensors.tensor import Tensor, number_of_dim, wrap


def _signal(x: Tensor) -> Tensor:
    parts = read_signal(x)
    if parts.rank < 2 or parts.shape[-1] not in (1, 2):
        raise ValueError("a signal's last axis must have the fixed size 1 if it is real, and 2 if it is complex")
    return wrap(p.as_complex(parts) if parts.shape[-1] == 2 else p.reshape(parts, shape=parts.shape[:-1]))


def _parts(signal: Tensor, dtype: DType) -> Tensor:
    return ops.cast(wrap(p.as_real(read(signal))) if signal.dtype.is_complex else signal[..., None], dtype)


def _optional_size(given: Tensor | None) -> Dim | None:
    return None if given is None else dims(given)[0]


@rule("DFT", since=17, constants=(1, 2))
def _dft(x: Tensor, length: Tensor | None = None, axis: Any = None, *, inverse: int, onesided: int) -> Tensor:
    along = as_axis(-2 if axis is None else ints(axis, "the axis")[0], x.ndim)
    transform = ((ops.fft, ops.ifft), (ops.rfft, ops.irfft))[bool(onesided)][bool(inverse)]
    return _parts(transform(_signal(x), _optional_size(length), along), x.dtype)


@rule("STFT", since=17, constants=(1, 3), frozen=(2,))
def _stft(
    x: Tensor, step: Tensor, window: Tensor | None = None, length: Tensor | None = None, *, onesided: int
) -> Tensor:
    """PyTorch exports a real signal without its last axis."""
    signal, size = read_signal(x if x.ndim == 2 else _signal(x)), _optional_size(length)
    size = checked_length((signal if window is None else read(window)).shape[-1] if size is None else size)
    frames = wrap(p.swap_last(frames_of(signal, size, checked_hop(dims(step)[0], size))))
    if window is not None:
        require_equal(read(window).type.size, size, "the window must have the shape ", (size,), " of a frame")
        frames = frames * wrap(p.reshape(read_signal(window), shape=(size,)))
    spectra = (ops.rfft if onesided and not frames.dtype.is_complex else ops.fft)(frames)
    return _parts(wrap(resized(read(spectra), 2, bin_count(size))) if onesided else spectra, x.dtype)


@rule("MelWeightMatrix", since=17, constants=(0, 1, 2, 3, 4))
def _mel_weights(
    band_count: Tensor, length: Tensor, rate: Tensor, lowest: Tensor, highest: Tensor, *, output_datatype: DType
) -> Tensor:
    """Each band is a triangle whose corners are whole bins. They are evenly spaced in mels, short of the highest."""
    bands, points = as_size(number_of_dim(dims(band_count)[0])), checked_length(dims(length)[0])
    low, high = (ops.log1p(ops.cast(hertz, float64) / 700) for hertz in (lowest, highest))
    mels = low + wrap(p.iota(size=bands + 2, dtype=float64)) * (high - low) / count(bands + 2, float64)
    corners = read(ops.floor(700 * ops.expm1(mels) * count(points + 1, float64) / ops.cast(rate, float64)))
    left, peak, right = (wrap(p.slice_axis(corners, 0, start, bands)) for start in range(3))
    bins = wrap(p.positions((bin_count(points), 1), 0, float64))
    rising, falling = (bins - left) / ops.maximum(peak - left, 1), (right - bins) / ops.maximum(right - peak, 1)
    heights = ops.where(bins == peak, 1, ops.maximum(ops.where(bins < peak, rising, falling), 0))
    return ops.cast(heights, output_datatype)
