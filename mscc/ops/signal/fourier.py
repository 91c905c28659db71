"""The discrete Fourier transforms along one axis or several, and their frequencies."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from mscc import primitives as p
from mscc.ir import Dim, Value
from mscc.ir.dtypes import float32, float64, int64
from mscc.ops.arrays.creation import dtype_or
from mscc.ops.arrays.padding import padded, require_at_most
from mscc.ops.math.elementwise import cast, where
from mscc.ops.operands import check_choice, count, read
from mscc.ops.registry import operator, operator_class
from mscc.tensors.promotion import operand_value
from mscc.tensors.shapes import as_axes, as_axis, as_dim, as_sizes, floor_quotient, larger, require_equal
from mscc.tensors.tensor import Tensor, as_tensor, wrap

# An axis, and the signal's length along it unless that follows from the input.
Extent = tuple[int, Dim | None]


def read_signal(input: Any) -> Value:
    """Reads a tensor in a dtype that the transforms compute in: any narrower one, and integers, become float32."""
    dtype = as_tensor(input).dtype
    return operand_value(input, dtype if dtype.is_complex or dtype is float64 else float32)


def extents_of(rank: int, sizes: Any, axes: Any) -> list[Extent]:
    """Pairs the axes with their lengths. By default they are the last ones that have a length, or all."""
    lengths = None if sizes is None else [None if size is None else as_dim(size) for size in as_sizes(sizes)]
    given = range(-(rank if lengths is None else len(lengths)), 0) if axes is None else as_sizes(axes)
    if not rank or not given:
        raise ValueError("a transform needs at least one axis")
    as_axes(list(given), rank)
    if lengths is not None and len(lengths) != len(given):
        raise ValueError(f"each axis takes one length, but there are {len(given)} axes and {len(lengths)} lengths")
    return [(as_axis(axis, rank), lengths[at] if lengths else None) for at, axis in enumerate(given)]


def checked_length(length: Dim) -> Dim:
    """Raises ValueError, now or at run time, unless a signal of this length has a point."""
    require_at_most(1, length, "a transform needs at least one point, but its length is ", length)
    # A table may be made ahead of that check, so its length is never negative.
    return larger(length, 0)


def resized(x: Value, axis: int, size: Dim) -> Value:
    """Cuts the end off an axis, or pads it with zeros."""
    result = padded(x, [(0, size - own if each == axis else 0) for each, own in enumerate(x.shape)])
    return p.reshape(result, shape=(*x.shape[:axis], size, *x.shape[axis + 1 :]))


def bin_count(length: Dim) -> Dim:
    """Returns how many bins decide the spectrum of a real signal."""
    return floor_quotient(length, 2) + 1


def _as_signal(x: Value, extent: Extent) -> Value:
    axis, length = extent
    return resized(x, axis, checked_length(x.shape[axis] if length is None else length))


def _complex_transform(x: Value, extents: Sequence[Extent], scaling: int, inverse: bool) -> Value:
    for extent in reversed(extents):
        parts = p.as_real(p.cast(_as_signal(x, extent), dtype=x.dtype.complex))
        x = p.as_complex(p.complex_fourier(parts, axis=extent[0], inverse=inverse, scaling=scaling))
    return x


def _from_real(x: Value, extents: Sequence[Extent], scaling: int) -> Value:
    if x.dtype.is_complex:
        raise TypeError(f"this transform takes a real signal, not {x.dtype.name}; use `fft`, or take the real part")
    axis, x = extents[-1][0], _as_signal(x, extents[-1])
    bins = p.real_to_half(x, axis=axis, size=bin_count(x.shape[axis]), adjoint=False, scaling=scaling)
    return _complex_transform(p.as_complex(bins), extents[:-1], scaling, False)


def _to_real(x: Value, extents: Sequence[Extent], scaling: int) -> Value:
    axis, length = extents[-1]
    length = checked_length(2 * (x.shape[axis] - 1) if length is None else length)
    bins = p.cast(resized(x, axis, bin_count(length)), dtype=x.dtype.complex)
    bins = _complex_transform(bins, extents[:-1], scaling, True)
    return p.half_to_real(p.as_real(bins), axis=axis, size=length, adjoint=False, scaling=scaling)


class _Family(NamedTuple):
    """Holds the transforms of one kind along one axis, along two and along any number."""

    one: Callable[..., Tensor]
    two: Callable[..., Tensor]
    many: Callable[..., Tensor]


def _family(name: str, what: str, transform: Callable[[Value, Sequence[Extent], int], Value]) -> _Family:
    """The transforms whose names start with "i" are the inverse ones, which the default `norm` scales."""

    def one(input: Any, n: Any = None, dim: int = -1, norm: str | None = None) -> Tensor:
        return many(input, (n,), (dim,), norm)

    def two(input: Any, s: Any = None, dim: Any = (-2, -1), norm: str | None = None) -> Tensor:
        return many(input, s, dim, norm)

    def many(input: Any, s: Any = None, dim: Any = None, norm: str | None = None) -> Tensor:
        check_choice("norm", norm, None, "backward", "ortho", "forward")
        x, scaling = read_signal(input), ("backward", "ortho", "forward").index(norm or "backward")
        return wrap(transform(x, extents_of(x.rank, s, dim), 2 - scaling if name.startswith("i") else scaling))

    for function, suffix, axes in ((one, "", "one axis"), (two, "2", "two axes"), (many, "n", "any axes")):
        function.__name__ = function.__qualname__ = name + suffix
        function.__doc__ = f"Returns {what}, along {axes}."
        operator(method=True)(function)
    return _Family(one, two, many)


fft, _, fftn = _family("fft", "the Fourier transform", partial(_complex_transform, inverse=False))
ifft, _, ifftn = _family("ifft", "the inverse of `fft`", partial(_complex_transform, inverse=True))
rfft, _, rfftn = _family("rfft", "the first half of the spectrum of a real signal", _from_real)
irfft, _, irfftn = _family("irfft", "the real signal that has this first half of a spectrum", _to_real)
_family(
    "hfft",
    "the real spectrum of a Hermitian signal that has this first half",
    lambda x, extents, scaling: _to_real(p.conjugate(x), extents, scaling),
)
_family("ihfft", "the inverse of `hfft`", lambda *given: p.conjugate(_from_real(*given)))


@operator_class("FFTWithSize", init=["signal_ndim", "inverse", "real", "norm", "onesided", "signal_sizes"])
def _fft_with_size(
    x: Any,
    signal_ndim: int,
    inverse: bool,
    real: bool,
    norm: str = "backward",
    onesided: bool = True,
    signal_sizes: Any = (),
) -> Tensor:
    """Transforms the last `signal_ndim` axes. `signal_sizes` is the shape that a real, one-sided inverse gives them."""
    check_choice("signal_ndim", signal_ndim, 1, 2, 3)
    axes = tuple(range(-signal_ndim, 0))
    if not (real and onesided):
        result = (ifftn if inverse else fftn)(x, None, axes, norm)
        return wrap(p.real_part(read(result))) if real and inverse else result
    if not inverse:
        return rfftn(x, None, axes, norm)
    if sizes := tuple(map(as_dim, signal_sizes)):
        shape, message = read(x).shape[-signal_ndim:], "signal_sizes does not fit a spectrum of shape "
        require_equal(len(sizes), len(shape), message, shape)
        for wanted, own in zip((*sizes[:-1], bin_count(sizes[-1])), shape, strict=True):
            require_equal(wanted, own, message, shape)
    return irfftn(x, sizes or None, axes, norm)


def _rotated(input: Any, dim: Any, cut_of: Callable[[Dim], Dim]) -> Tensor:
    x = read(input)
    for axis in range(x.rank) if dim is None else (as_axis(each, x.rank) for each in as_sizes(dim) if x.rank):
        cut = cut_of(size := x.shape[axis])
        x = p.concat(p.slice_axis(x, axis, cut, size - cut), p.slice_axis(x, axis, 0, cut), axis=axis)
    return wrap(x)


@operator(method=True)
def fftshift(input: Any, dim: Any = None) -> Tensor:
    """Moves the bin of frequency zero to the middle of each of these axes, by default of all."""
    return _rotated(input, dim, lambda size: size - floor_quotient(size, 2))


@operator(method=True)
def ifftshift(input: Any, dim: Any = None) -> Tensor:
    """Undoes `fftshift`."""
    return _rotated(input, dim, lambda size: floor_quotient(size, 2))


def _frequencies(cycles: Tensor, length: Dim, spacing: Any, dtype: Any) -> Tensor:
    duration = count(length, float64) * wrap(operand_value(spacing, float64))
    return cast(cast(cycles, float64) * (1 / duration), dtype_or(dtype, float32))


@operator()
def fftfreq(n: Any, d: Any = 1.0, dtype: Any = None) -> Tensor:
    """Returns the frequency of each bin of `fft`, for `n` samples that are `d` apart."""
    length = checked_length(as_dim(n))
    bins, total = wrap(p.iota(size=length, dtype=int64)), count(length, int64)
    return _frequencies(where(2 * bins < total, bins, bins - total), length, d, dtype)


@operator()
def rfftfreq(n: Any, d: Any = 1.0, dtype: Any = None) -> Tensor:
    """Returns the frequency of each bin of `rfft`, for `n` samples that are `d` apart."""
    length = checked_length(as_dim(n))
    return _frequencies(wrap(p.iota(size=bin_count(length), dtype=int64)), length, d, dtype)
