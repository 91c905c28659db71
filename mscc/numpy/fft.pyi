# `make reference` writes this from the code, for editors and type checkers.

from mscc.tensors.tensor import Tensor
from typing import Any

def fft(a: Any, n: Any = None, axis: int = -1, norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the Fourier transform, along one axis."""

def fft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the Fourier transform, along two axes."""

def fftfreq(n: Any, d: Any = 1.0, dtype: Any = None) -> Tensor:
    """Returns the frequency of each bin of `fft`, for `n` samples that are `d` apart."""

def fftn(a: Any, s: Any = None, axes: Any = None, norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the Fourier transform, along any axes."""

def fftshift(x: Any, axes: Any = None, **synonyms: Any) -> Tensor:
    """Moves the bin of frequency zero to the middle of each of these axes, by default of all."""

def hfft(a: Any, n: Any = None, axis: int = -1, norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the real spectrum of a Hermitian signal that has this first half, along one axis."""

def hfft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the real spectrum of a Hermitian signal that has this first half, along two axes."""

def hfftn(a: Any, s: Any = None, axes: Any = None, norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the real spectrum of a Hermitian signal that has this first half, along any axes."""

def ifft(a: Any, n: Any = None, axis: int = -1, norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the inverse of `fft`, along one axis."""

def ifft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the inverse of `fft`, along two axes."""

def ifftn(a: Any, s: Any = None, axes: Any = None, norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the inverse of `fft`, along any axes."""

def ifftshift(x: Any, axes: Any = None, **synonyms: Any) -> Tensor:
    """Undoes `fftshift`."""

def ihfft(a: Any, n: Any = None, axis: int = -1, norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the inverse of `hfft`, along one axis."""

def ihfft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the inverse of `hfft`, along two axes."""

def ihfftn(a: Any, s: Any = None, axes: Any = None, norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the inverse of `hfft`, along any axes."""

def irfft(a: Any, n: Any = None, axis: int = -1, norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the real signal that has this first half of a spectrum, along one axis."""

def irfft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the real signal that has this first half of a spectrum, along two axes."""

def irfftn(a: Any, s: Any = None, axes: Any = None, norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the real signal that has this first half of a spectrum, along any axes."""

def rfft(a: Any, n: Any = None, axis: int = -1, norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the first half of the spectrum of a real signal, along one axis."""

def rfft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the first half of the spectrum of a real signal, along two axes."""

def rfftfreq(n: Any, d: Any = 1.0, dtype: Any = None) -> Tensor:
    """Returns the frequency of each bin of `rfft`, for `n` samples that are `d` apart."""

def rfftn(a: Any, s: Any = None, axes: Any = None, norm: str | None = None, **synonyms: Any) -> Tensor:
    """Returns the first half of the spectrum of a real signal, along any axes."""
