"""The Fourier transforms under NumPy's keywords, as in `mindspore.numpy.fft`."""

from __future__ import annotations

from mscc import ops
from mscc.names import explains_missing_names
from mscc.ops.aliases import with_keywords

_KINDS = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
_KEYWORDS = {
    **{kind: {"input": "a", "dim": "axis"} for kind in _KINDS},
    **{kind + axes: {"input": "a", "dim": "axes"} for kind in _KINDS for axes in "2n"},
    **{name: {"input": "x", "dim": "axes"} for name in ("fftshift", "ifftshift")},
    **{name: {} for name in ("fftfreq", "rfftfreq")},
}
__all__ = sorted(_KEYWORDS)

globals().update({name: with_keywords(getattr(ops, name), name, renames) for name, renames in _KEYWORDS.items()})
__getattr__ = explains_missing_names(globals())
