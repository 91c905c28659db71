"""The base of the audio transforms, which compute in float64."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from mscc.dataset.transform_base import Transform, UnfitInput
from mscc.ir.dtypes import Array

WAVEFORM = ("time",)
SPECTROGRAM = ("freq", "time")
COMPLEX = ("2",)
COMPLEX_SPECTROGRAM = (*SPECTROGRAM, *COMPLEX)


class AudioTransform(Transform):
    """Gives float64 for float64, and otherwise float32. A last axis of 2 holds the parts of complex numbers."""

    # The last axes of the input. If they end with COMPLEX, `_apply` is given complex numbers.
    _axes: ClassVar[tuple[str, ...]] = WAVEFORM
    _keeps_float16: ClassVar[bool] = False

    def _run(self, inputs: Sequence[Any]) -> Any:
        (data,) = inputs
        if not isinstance(data, np.ndarray):
            raise TypeError(f"{type(self).__name__} takes a NumPy array, not a {type(data).__name__}")
        is_complex = self._axes[-1:] == COMPLEX
        is_fit = data.ndim >= len(self._axes) and (not is_complex or data.shape[-1] == 2)
        if data.dtype.kind not in "buif" or not data.size or not is_fit:
            wanted = ", ".join(("...", *self._axes))
            raise UnfitInput(f"it takes real numbers of the shape [{wanted}], not {data.dtype} of {data.shape}")
        is_kept = data.dtype == np.float64 or (self._keeps_float16 and data.dtype == np.float16)
        values = data.astype(np.float64, order="C")
        results = self._apply(values.view(np.complex128)[..., 0] if is_complex else values)
        results = results if isinstance(results, tuple) else (results,)
        return tuple(_stored(np.asarray(each), data.dtype if is_kept else np.dtype(np.float32)) for each in results)


def _stored(result: Array, dtype: np.dtype[Any]) -> Array:
    if result.dtype.kind == "c":
        result = np.stack([result.real, result.imag], axis=-1)
    return result.astype(dtype, order="C", copy=False) if result.dtype.kind == "f" else result


def pad_time(signal: Array, before: int, after: int, mode: Any = "constant") -> Array:
    return np.asarray(np.pad(signal, [*[(0, 0)] * (signal.ndim - 1), (before, after)], mode))


def fit_time(signal: Array, length: int) -> Array:
    """Cuts the last axis to a length, or fills it up with zeros."""
    return pad_time(signal[..., :length], 0, max(0, length - signal.shape[-1]))
