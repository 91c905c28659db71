"""Defines the element types. There is one object for each, so they compare by identity."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class DType:
    """Describes an element type, such as `mscc.float32`."""

    def __init__(self, name: str, short_name: str) -> None:
        self.name = name
        self.short_name = short_name
        self.numpy: np.dtype[Any] = np.dtype(name)
        self.itemsize = self.numpy.itemsize
        self.is_bool = self.numpy.kind == "b"
        self.is_integer = self.numpy.kind in "iu"
        self.is_unsigned = self.numpy.kind == "u"
        self.is_float = self.numpy.kind == "f"
        self.is_complex = self.numpy.kind == "c"
        # Only these types carry derivatives.
        self.is_inexact = self.is_float or self.is_complex

    @property
    def real(self) -> DType:
        """The type of the real part."""
        return {complex64: float32, complex128: float64}.get(self, self)

    @property
    def complex(self) -> DType:
        """The complex type with at least this one's precision."""
        return complex128 if self.real is float64 else complex64

    def __repr__(self) -> str:
        return f"mindspore.{self.name}"

    def __str__(self) -> str:
        return self.name.capitalize().replace("Uint", "UInt")

    def __reduce__(self) -> tuple[Any, ...]:
        return from_numpy, (self.numpy,)


class _BFloat16(DType):
    """NumPy has no such type. The package that adds it is imported when the first such array is made."""

    def __init__(self) -> None:
        self.name, self.short_name, self.itemsize = "bfloat16", "bf16", 2
        self.is_float = self.is_inexact = True
        self.is_bool = self.is_integer = self.is_unsigned = self.is_complex = False

    @cached_property
    def numpy(self) -> np.dtype[Any]:  # type: ignore[override]
        import ml_dtypes

        dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return dtype

    def __str__(self) -> str:
        return "BFloat16"


bool_ = DType("bool", "bool")
int8 = DType("int8", "i8")
int16 = DType("int16", "i16")
int32 = DType("int32", "i32")
int64 = DType("int64", "i64")
uint8 = DType("uint8", "u8")
uint16 = DType("uint16", "u16")
uint32 = DType("uint32", "u32")
uint64 = DType("uint64", "u64")
float16 = DType("float16", "f16")
bfloat16: DType = _BFloat16()
float32 = DType("float32", "f32")
float64 = DType("float64", "f64")
complex64 = DType("complex64", "c64")
complex128 = DType("complex128", "c128")

BOOLS = (bool_,)
INTEGERS = (int8, int16, int32, int64, uint8, uint16, uint32, uint64)
# These are storage formats: they are computed as float32.
HALVES = (float16, bfloat16)
FLOATS = (*HALVES, float32, float64)
NUMBERS = INTEGERS + FLOATS
# No target computes in these: `passes/complex_lowering.py` replaces them.
COMPLEX = (complex64, complex128)
ALL = BOOLS + NUMBERS + COMPLEX

_BY_NUMPY = {dtype.numpy: dtype for dtype in ALL if dtype is not bfloat16}


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    """Tells whether a NumPy dtype is bfloat16, whose kind is not "f"."""
    return dtype.kind == "V" and dtype.type.__name__ == "bfloat16"


def from_numpy(dtype: np.dtype[Any]) -> DType:
    found = _BY_NUMPY.get(dtype) or (bfloat16 if is_bfloat16(dtype) else _BY_NUMPY.get(dtype.newbyteorder("=")))
    if found is None:
        raise TypeError(f"a tensor cannot hold {dtype} values; use one of {', '.join(known.name for known in ALL)}")
    return found
