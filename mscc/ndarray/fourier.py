"""This module compiles `np.fft`."""

from __future__ import annotations

from typing import Any

import numpy as np

from mscc import ops
from mscc.ndarray.operands import as_axis, compiles, dtype_of, inexact, operand, require_supported, to_array, with_out
from mscc.tensors.ndarrays import FUNCTIONS, TAKE_COMPLEX


def _signal(a: Any, name: str) -> Any:
    x = inexact(a)
    is_refused = x.dtype.is_complex and name.startswith(("rfft", "ihfft"))
    require_supported(x.ndim and dtype_of(x) != np.float16 and not is_refused)
    return x


def _compile_along_one(name: str) -> None:
    @compiles(name, within=np.fft)
    def transform(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
        x = _signal(a, name)
        return with_out(getattr(ops, name)(x, n, as_axis(axis, x.ndim), norm), out)


def _compile_along_many(name: str, default_axes: Any) -> None:
    @compiles(name, within=np.fft)
    def transform(a: Any, s: Any = None, axes: Any = default_axes, norm: Any = None) -> Any:
        x = _signal(a, name)
        given = range(-(x.ndim if s is None else len(s)), 0) if axes is None else axes
        chosen = [as_axis(axis, x.ndim) for axis in given]
        require_supported(chosen and len(set(chosen)) == len(chosen) and (s is None or len(s) == len(chosen)))
        if s is not None:
            s = [
                x.shape[axis] if type(size) is int and size == -1 else size
                for axis, size in zip(chosen, s, strict=True)
            ]
        return getattr(ops, name)(x, s, chosen, norm)


def _compile_shift(name: str) -> None:
    @compiles(name, within=np.fft)
    def shift(x: Any, axes: Any = None) -> Any:
        array = operand(x)
        given = range(array.ndim) if axes is None else axes if isinstance(axes, tuple | list) else [axes]
        return to_array(getattr(ops, name)(array, [as_axis(axis, array.ndim) for axis in given]))


def _compile_frequencies(name: str) -> None:
    @compiles(name, within=np.fft)
    def frequencies(n: Any, d: Any = 1.0) -> Any:
        spacing = operand(d)
        is_plain = dtype_of(operand(n)).kind == "i" and dtype_of(spacing) in (np.float64, np.int64) and not spacing.ndim
        require_supported(is_plain)
        return getattr(ops, name)(n, spacing, np.float64)


for _name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    _compile_along_one(_name)
for _name in ("fft", "ifft", "rfft", "irfft"):
    _compile_along_many(f"{_name}2", (-2, -1))
    _compile_along_many(f"{_name}n", None)
for _name in ("fftshift", "ifftshift"):
    _compile_shift(_name)
for _name in ("fftfreq", "rfftfreq"):
    _compile_frequencies(_name)
TAKE_COMPLEX.update(FUNCTIONS[function] for name in np.fft.__all__ if (function := getattr(np.fft, name)) in FUNCTIONS)
