"""The orthonormal discrete cosine transform of type 2, as in `mindspore.scipy.fft`.

It is Makhoul's algorithm: the real Fourier transform of the even samples followed by the odd ones in reverse, with each
bin turned by a quarter of a sample.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from mscc import ops
from mscc import primitives as p
from mscc.ir import Dim, Value
from mscc.ir.dtypes import float64, int64
from mscc.names import explains_missing_names
from mscc.ops.operands import check_choice, count, read
from mscc.ops.signal.fourier import bin_count, checked_length, extents_of, read_signal, resized
from mscc.tensors.tensor import Tensor, wrap

__all__ = ["dct", "dctn", "idct", "idctn"]


def _turns(x: Value, axis: int, gain: float) -> Tensor:
    """Returns the factor of each bin, with `gain` in all but the first, in a shape that broadcasts along the axis."""
    length = x.shape[axis]
    bins = wrap(p.positions((bin_count(length), *[1] * (x.rank - axis - 1)), 0, float64))
    turns = ops.polar(
        ops.where(bins == 0, 1, ops.full_like(bins, gain)), bins * (-math.pi / 2) / count(length, float64)
    )
    return ops.cast(turns, x.dtype.complex)


def _places(length: Dim) -> tuple[Tensor, Tensor]:
    return wrap(p.iota(size=length, dtype=int64)), count(length, int64)


def _forward(x: Value, axis: int) -> Value:
    length = x.shape[axis]
    places, end = _places(length)
    reordered = p.gather(x, read(ops.where(2 * places < end, 2 * places, 2 * (end - places) - 1)), axes=(axis,))
    low, high = p.parts_of(read(ops.rfft(wrap(reordered), None, axis, "ortho") * _turns(x, axis, math.sqrt(2))))
    high = p.flip(p.slice_axis(high, axis, 1, length - bin_count(length)), axis)
    return p.concat(low, p.negative(high), axis=axis)


def _inverse(x: Value, axis: int) -> Value:
    length, bins = x.shape[axis], bin_count(x.shape[axis])
    high = p.slice_axis(p.flip(resized(x, axis, length + 1), axis), axis, 0, bins)
    spectrum = ops.conj(wrap(p.make_complex(p.slice_axis(x, axis, 0, bins), high)) * _turns(x, axis, math.sqrt(0.5)))
    reordered = read(ops.irfft(spectrum, length, axis, "ortho"))
    places, end = _places(length)
    return p.gather(reordered, read(ops.where(places % 2 == 0, places // 2, end - 1 - places // 2)), axes=(axis,))


def _along(transform: Callable[[Value, int], Value], x: Any, type: int, s: Any, axes: Any, norm: str | None) -> Tensor:
    check_choice("type", type, 2)
    check_choice("norm", norm, None, "ortho")
    signal = read_signal(x)
    parts = p.as_real(signal) if signal.dtype.is_complex else signal
    for axis, length in extents_of(signal.rank, s, axes):
        parts = transform(resized(parts, axis, checked_length(parts.shape[axis] if length is None else length)), axis)
    return wrap(p.as_complex(parts) if signal.dtype.is_complex else parts)


def dct(x: Any, type: int = 2, n: Any = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """Returns the cosine transform along one axis. Unlike in SciPy, the default `norm` is "ortho"."""
    return _along(_forward, x, type, (n,), (axis,), norm)


def idct(x: Any, type: int = 2, n: Any = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """Undoes `dct`."""
    return _along(_inverse, x, type, (n,), (axis,), norm)


def dctn(x: Any, type: int = 2, s: Any = None, axes: Any = None, norm: str | None = None) -> Tensor:
    """Returns `dct` along any axes, by default all."""
    return _along(_forward, x, type, s, axes, norm)


def idctn(x: Any, type: int = 2, s: Any = None, axes: Any = None, norm: str | None = None) -> Tensor:
    """Undoes `dctn`."""
    return _along(_inverse, x, type, s, axes, norm)


__getattr__ = explains_missing_names(globals())
