"""The matrices that take a spectrum to bands, and bands to a cepstrum."""

import math

import numpy as np

from mscc.dataset.audio.enums import MelType, NormMode, NormType
from mscc.dataset.transform_base import Count, NonNegative, Offset, Positive, check_arguments
from mscc.ir.dtypes import Array

# Slaney's scale is linear up to 1 kHz, which is 15 mels, and then gains 27 mels for each factor of 6.4.
_KNEE_HERTZ, _KNEE_MELS, _LOG_STEP = 1000, 15, math.log(6.4) / 27


def _to_mels(hertz: float, kind: MelType) -> float:
    if kind == MelType.HTK:
        return 2595 * math.log10(1 + hertz / 700)
    ratio = hertz / _KNEE_HERTZ
    return ratio * _KNEE_MELS if ratio < 1 else _KNEE_MELS + math.log(ratio) / _LOG_STEP


def _to_hertz(mels: Array, kind: MelType) -> Array:
    if kind == MelType.HTK:
        return np.asarray(700 * (10 ** (mels / 2595) - 1))
    return _KNEE_HERTZ * np.where(mels < _KNEE_MELS, mels / _KNEE_MELS, np.exp((mels - _KNEE_MELS) * _LOG_STEP))


def _triangles(frequencies: Array, corners: Array) -> Array:
    """Filter `i` rises from `corners[i]`, is 1 at the next corner, and has fallen to 0 at the one after."""
    if corners[0] >= corners[-1]:
        raise ValueError(f"f_min = {corners[0]:g} must be less than f_max = {corners[-1]:g}")
    beyond, widths = frequencies[:, None] - corners, np.diff(corners)
    return np.asarray(np.maximum(0, np.minimum(beyond[:, :-2] / widths[:-1], -beyond[:, 2:] / widths[1:])))


def melscale_fbanks(
    n_freqs: Offset,
    f_min: NonNegative,
    f_max: Positive,
    n_mels: Count,
    sample_rate: Count,
    norm: NormType = NormType.NONE,
    mel_type: MelType = MelType.HTK,
) -> Array:
    """Returns triangular filters that are evenly spaced in mels, as float32 of [n_freqs, n_mels]."""
    check_arguments(melscale_fbanks, locals())
    corners = _to_hertz(np.linspace(_to_mels(f_min, mel_type), _to_mels(f_max, mel_type), n_mels + 2), mel_type)
    filters = _triangles(np.linspace(0, sample_rate / 2, n_freqs), corners)
    if norm == NormType.SLANEY:
        filters *= 2 / (corners[2:] - corners[:-2])
    return filters.astype(np.float32)


def linear_fbanks(n_freqs: Offset, f_min: NonNegative, f_max: Positive, n_filter: Count, sample_rate: Count) -> Array:
    """Returns triangular filters that are evenly spaced in hertz, as float32 of [n_freqs, n_filter]."""
    check_arguments(linear_fbanks, locals())
    filters = _triangles(np.linspace(0, sample_rate / 2, n_freqs), np.linspace(f_min, f_max, n_filter + 2))
    return filters.astype(np.float32)


def create_dct(n_mfcc: Count, n_mels: Count, norm: NormMode = NormMode.NONE) -> Array:
    """Returns the matrix of the DCT-II, as float32 of [n_mels, n_mfcc]."""
    check_arguments(create_dct, locals())
    orders = np.arange(n_mfcc)
    matrix = np.cos(np.pi / n_mels * (np.arange(n_mels)[:, None] + 0.5) * orders)
    return np.asarray(matrix * (np.sqrt(np.where(orders, 2, 1) / n_mels) if norm == NormMode.ORTHO else 2), np.float32)
