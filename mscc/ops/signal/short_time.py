"""The short-time Fourier transform, and its inverse."""

from __future__ import annotations

from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, DType, Value
from mscc.ir.dtypes import int64
from mscc.ops.arrays.padding import extended, padded, require_at_most
from mscc.ops.math.complex_numbers import conj, squared_size, view_as_complex
from mscc.ops.operands import check_choice, count, read
from mscc.ops.registry import operator, operator_class
from mscc.ops.signal.fourier import bin_count, checked_length, fft, ifft, irfft, read_signal, resized, rfft
from mscc.tensors.shapes import as_dim, as_size, floor_quotient, require_equal, smaller
from mscc.tensors.tensor import Tensor, wrap

# Windows whose squares add up to less than this have lost the sample.
_LEAST_OVERLAP = 1e-11


def checked_hop(hop_length: Any, size: Dim) -> Dim:
    """Returns the distance between frames, by default a quarter of one."""
    hop = floor_quotient(size, 4) if hop_length is None else as_dim(hop_length)
    require_at_most(1, hop, "frames must be at least one sample apart, but hop_length is ", hop)
    return hop


def _frame_places(size: Dim, frames: Dim, hop: Dim) -> Value:
    """Emits the position of each (sample, frame) in the signal, for a hop that is known only at run time."""
    return read(wrap(p.positions((size, frames), 0)) + wrap(p.positions((size, frames), 1)) * count(hop, int64))


def frames_of(x: Value, size: Dim, hop: Dim) -> Value:
    """Makes two axes of the last: the samples of a frame, and the frames that fit."""
    axis, length = x.rank - 1, x.shape[-1]
    require_at_most(size, length, "a frame of ", size, " samples does not fit a signal of ", length)
    frames = floor_quotient(length - size, hop) + 1
    if isinstance(hop, int):
        return p.slide(x, axis=axis, taps=size, stops=frames, stride=hop, dilation=1)
    return p.gather(x, _frame_places(size, frames, hop), axes=(axis,))


def _overlapped(frames: Value, hop: Dim) -> Value:
    """Adds up frames where `frames_of` would have taken them."""
    (*batch, size, stops), axis = frames.shape, frames.rank - 2
    length = size + (stops - 1) * hop
    if isinstance(hop, int):
        return p.overlap_add(frames, axis=axis, length=length, stride=hop, dilation=1)
    total = p.zeros(frames.type.with_shape((*batch, length)))
    return p.scatter(total, frames, _frame_places(size, stops, hop), axes=(axis,), accumulate=True)


def _column_window(window: Any, win_length: Any, size: Dim, dtype: DType) -> Tensor:
    """Returns the window in the middle of a frame of zeros, as a column. By default it is all ones."""
    length = size if win_length is None else as_dim(win_length)
    require_at_most(1, length, "a window needs at least one sample, but win_length is ", length)
    require_at_most(length, size, "a window of ", length, " samples does not fit a frame of ", size)
    taper = p.broadcast_to(p.scalar(1, dtype.real), (length,)) if window is None else read_signal(window)
    if taper.rank != 1:
        raise ValueError(f"a window has rank 1, not {taper.rank}")
    require_equal(taper.shape[0], length, "win_length asks for a window of shape ", (length,), ", not ", taper.shape)
    before = floor_quotient(size - length, 2)
    return wrap(p.reshape(padded(taper, [(before, size - length - before)]), shape=(size, 1)))


@operator(method=True)
def stft(
    x: Any,
    n_fft: Any,
    hop_length: Any = None,
    win_length: Any = None,
    window: Any = None,
    center: bool = True,
    pad_mode: str = "REFLECT",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
) -> Tensor:
    """Returns the spectra of windowed frames of the last axis, as (..., bins, frames).

    Unless the signal or the window is complex, it gives the first half of the bins, with their parts on a last axis.
    """
    check_choice("pad_mode", pad_mode.upper(), "CONSTANT", "REFLECT", "SYMMETRIC", "REPLICATE", "CIRCULAR")
    signal, size = read_signal(x), checked_length(as_dim(n_fft))
    if not signal.rank:
        raise ValueError("a signal needs at least one axis")
    if center:
        margin = floor_quotient(size, 2)
        signal = extended(signal, [*[(0, 0)] * (signal.rank - 1), (margin, margin)], pad_mode.lower())
    frames = wrap(frames_of(signal, size, checked_hop(hop_length, size)))
    if window is not None or win_length is not None:
        frames = frames * _column_window(window, win_length, size, signal.dtype)
    is_complex = frames.dtype.is_complex
    if onesided and is_complex:
        raise ValueError("the spectrum of a complex signal or window has two sides, so onesided must be False")
    transform = fft if is_complex or onesided is False else rfft
    spectra = transform(frames, None, -2, "ortho" if normalized else None)
    return spectra if (is_complex if return_complex is None else return_complex) else wrap(p.as_real(read(spectra)))


@operator_class("STFT", init=["n_fft", "hop_length", "win_length", "normalized", "onesided", "return_complex"])
def _stft(
    x: Any,
    window: Any,
    n_fft: int,
    hop_length: int,
    win_length: int,
    normalized: bool,
    onesided: bool,
    return_complex: bool,
) -> Tensor:
    """Works like `stft` without `center`."""
    return stft(x, n_fft, hop_length, win_length, window, False, "CONSTANT", normalized, onesided, return_complex)


@operator(method=True)
def istft(
    x: Any,
    n_fft: Any,
    hop_length: Any = None,
    win_length: Any = None,
    window: Any = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: Any = None,
    return_complex: bool = False,
) -> Tensor:
    """Returns the signal whose `stft` is nearest to these spectra, cut or padded to `length`.

    The spectra are complex, or have their parts on a last axis. The windows must cover every sample of the result.
    """
    given, size = wrap(read_signal(x)), checked_length(as_dim(n_fft))
    spectra, hop = given if given.dtype.is_complex else view_as_complex(given), checked_hop(hop_length, size)
    if spectra.ndim < 2:
        raise ValueError("spectra have an axis for the bins, and then one for the frames")
    bins, frame_count = read(spectra).shape[-2:]
    is_half = not return_complex and bins != size if onesided is None else onesided
    if return_complex and is_half:
        raise ValueError("a complex signal needs both sides of its spectrum, so onesided must be False")
    wanted = bin_count(size) if is_half else size
    for low, high in ((bins, wanted), (wanted, bins)):
        require_at_most(low, high, "each spectrum must have ", wanted, " bins, but has ", bins)
    require_at_most(1, frame_count, "there must be at least one frame")
    taper = _column_window(window, win_length, size, spectra.dtype)
    if taper.dtype.is_complex and not return_complex:
        raise ValueError("a complex window gives a complex signal, so return_complex must be True")
    frames = (ifft if return_complex else irfft)(spectra, size, -2, "ortho" if normalized else None)
    total = _overlapped(read(frames * conj(taper)), hop)
    weights = _overlapped(p.broadcast_to(read(squared_size(taper)), (size, frame_count)), hop)

    start = floor_quotient(size, 2) if center else 0
    wanted = weights.shape[0] - 2 * start if length is None else as_size(length)
    kept = smaller(wanted, weights.shape[0] - start)
    total, weights = (p.slice_axis(each, each.rank - 1, start, kept) for each in (total, weights))
    is_lost = p.reduce_any(read(wrap(weights) < _LEAST_OVERLAP), axes=(0,))
    p.require(p.logical_not(is_lost), ValueError, "the windows do not cover every sample; use a shorter hop_length")
    return wrap(resized(read(wrap(total) / wrap(weights)), total.rank - 1, wanted))
