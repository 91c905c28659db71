"""Defines the discrete Fourier transforms along one axis. A complex operand or result has a last axis for its parts.

Each is divided by `length ** (scaling / 2)`. Its expansion is a routine, and the table that the routine reads.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from mscc import primitives as p
from mscc.ir import Dim, TensorType, Value
from mscc.ir.dtypes import Array, float32, float64
from mscc.primitives.base import LinearPrimitive
from mscc.primitives.composed import Composed
from mscc.primitives.fourier_routines import FourierRoutine, fourier_table
from mscc.primitives.index_maps import IndexMap

# NumPy's names for each `scaling` of a forward transform. An inverse one reads them backwards.
_NORMS: tuple[Literal["backward", "ortho", "forward"], ...] = ("backward", "ortho", "forward")


def _by_numpy(function: Callable[..., Array], x: Array, length: int, axis: int, norm: str, like: Array) -> Array:
    """Gives the result in the precision of `like`, with the parts of complex numbers on a last axis."""
    result = function(x, length, axis, norm)
    parts = p.as_real.evaluate(result) if result.dtype.kind == "c" else result
    return parts.astype(like.dtype, copy=False)


def _with_twins_scaled(bins: Array, axis: int, length: int, factor: float) -> Array:
    """Scales those bins of a real signal that stand for a conjugate twin too."""
    scaled = bins.copy()
    np.moveaxis(scaled, axis, 0)[1 : (length + 1) // 2] *= factor
    return scaled


class FourierTransform(Composed, LinearPrimitive):
    """Whoever emits one makes sure that the signal has at least one point."""

    takes_complex = gives_complex = True

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.routine = FourierRoutine(f"{name}_by_table", self)

    def length(self, x: TensorType, *, axis: int, **attrs: Any) -> Dim:
        """Returns the number of points of the signal."""
        return x.shape[axis]

    def infer(self, x: TensorType, *, axis: int, size: Dim | None = None, **attrs: Any) -> TensorType:
        shape = x.shape[:-1] if self.takes_complex else x.shape
        has_parts = x.shape[-1:] == (2,) or not self.takes_complex
        if x.dtype not in (float32, float64) or not has_parts or not 0 <= axis < len(shape):
            raise TypeError(f"{self.name} is not defined along axis {axis} of {x}")
        shape = (*shape[:axis], shape[axis] if size is None else size, *shape[axis + 1 :])
        return x.with_shape((*shape, 2) if self.gives_complex else shape)

    def expand(self, x: Value, **attrs: Any) -> Value:
        is_real = not (self.takes_complex and self.gives_complex)
        return self.routine(x, fourier_table.of(self.length(x.type, **attrs), is_real, x.dtype), **attrs)

    def index_map(self, x: TensorType, *, axis: int, **attrs: Any) -> IndexMap:
        own = tuple(range(x.rank - 1 if self.takes_complex else x.rank))
        parts = (*own, len(own))
        return IndexMap(
            (parts if self.takes_complex else own,), parts if self.gives_complex else own, whole=(axis, len(own))
        )

    def batch(self, x: Value, *, axis: int, **attrs: Any) -> Value:
        return self(x, axis=axis + 1, **attrs)


class ComplexFourier(FourierTransform):
    """The exponent's sign is positive if it is `inverse`."""

    def evaluate(self, *arrays: Array, **attrs: Any) -> Array:
        (x,), axis, scaling = arrays, attrs["axis"], attrs["scaling"]
        function, norm = (np.fft.ifft, _NORMS[2 - scaling]) if attrs["inverse"] else (np.fft.fft, _NORMS[scaling])
        return _by_numpy(function, p.as_complex.evaluate(x), x.shape[axis], axis, norm, x)

    def transpose(self, cotangent: Value, x: TensorType, *, inverse: bool, **attrs: Any) -> Value:
        return self(cotangent, inverse=not inverse, **attrs)


class RealToHalf(FourierTransform):
    """Gives the first `size` bins, which must be `length // 2 + 1`, of a real signal's spectrum.

    As the `adjoint` of `half_to_real`, it doubles the bins that have a twin.
    """

    takes_complex = False

    def evaluate(self, *arrays: Array, **attrs: Any) -> Array:
        (x,), axis = arrays, attrs["axis"]
        bins = _by_numpy(np.fft.rfft, x, x.shape[axis], axis, _NORMS[attrs["scaling"]], x)
        return _with_twins_scaled(bins, axis, x.shape[axis], 2) if attrs["adjoint"] else bins

    def transpose(self, cotangent: Value, x: TensorType, *, axis: int, size: Dim, adjoint: bool, scaling: int) -> Value:
        return half_to_real(cotangent, axis=axis, size=x.shape[axis], adjoint=not adjoint, scaling=scaling)


class HalfToReal(FourierTransform):
    """Gives the real signal of `size` points from `size // 2 + 1` bins. It ignores imaginary parts that must be zero.

    As the `adjoint` of `real_to_half`, it halves the bins that have a twin.
    """

    gives_complex = False

    def length(self, x: TensorType, **attrs: Any) -> Dim:
        size: Dim = attrs["size"]
        return size

    def evaluate(self, *arrays: Array, **attrs: Any) -> Array:
        (x,), axis, size = arrays, attrs["axis"], attrs["size"]
        bins = _with_twins_scaled(x, axis, size, 0.5) if attrs["adjoint"] else x
        return _by_numpy(np.fft.irfft, p.as_complex.evaluate(bins), size, axis, _NORMS[2 - attrs["scaling"]], x)

    def transpose(self, cotangent: Value, x: TensorType, *, axis: int, size: Dim, adjoint: bool, scaling: int) -> Value:
        return real_to_half(cotangent, axis=axis, size=x.shape[axis], adjoint=not adjoint, scaling=scaling)


complex_fourier = ComplexFourier("complex_fourier")
real_to_half = RealToHalf("real_to_half")
half_to_real = HalfToReal("half_to_real")
