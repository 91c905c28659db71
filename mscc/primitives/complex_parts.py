"""Defines the primitives that take complex tensors apart, and put them together.

For derivatives, a complex number is its two real parts: the cotangent of `a + bi` is `da + db * i`, as in MindSpore and
PyTorch. So the transpose of multiplying by `w` multiplies by the conjugate of `w`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import Op, TensorType, Value, dtypes
from mscc.ir.dtypes import Array, float32, float64
from mscc.primitives.base import LinearPrimitive


def _require_complex(name: str, z: TensorType) -> None:
    if not z.dtype.is_complex:
        raise TypeError(f"{name} needs a complex tensor, got {z}")


class _OnParts(LinearPrimitive):
    def batch(self, *operands: Value) -> Value:
        return self(*operands)


class Part(_OnParts):
    """Gives the real part, at `position` 0, or the imaginary part."""

    def __init__(self, name: str, position: int) -> None:
        super().__init__(name)
        self.position = position

    def infer(self, z: TensorType) -> TensorType:
        _require_complex(self.name, z)
        return z.with_dtype(z.dtype.real)

    def evaluate(self, z: Array) -> Any:
        return (z.real, z.imag)[self.position]

    def simplify(self, z: Value) -> Value | None:
        made = z.made_by(make_complex)
        return made.operands[self.position] if made else None

    def transpose(self, cotangent: Value, z: TensorType) -> Value:
        zeros = p.zeros(cotangent.type)
        return make_complex(zeros, cotangent) if self.position else make_complex(cotangent, zeros)


class MakeComplex(_OnParts):
    def infer(self, real: TensorType, imaginary: TensorType) -> TensorType:
        if real != imaginary or real.dtype not in (float32, float64):
            raise TypeError(f"the parts must be float32 or float64, and alike, not {real} and {imaginary}")
        return real.with_dtype(real.dtype.complex)

    def evaluate(self, real: Array, imaginary: Array) -> Array:
        result = np.empty(real.shape, dtypes.from_numpy(real.dtype).complex.numpy)
        result.real, result.imag = real, imaginary
        return result

    def vjp(self, op: Op, cotangent: Value, position: int) -> Value:
        return (real_part, imaginary_part)[position](cotangent)


class AsReal(_OnParts):
    """Gives a complex tensor as it lies in memory: with a last axis for the two parts."""

    def infer(self, z: TensorType) -> TensorType:
        _require_complex(self.name, z)
        return interleaved_type(z)

    def evaluate(self, z: Array) -> Array:
        return z[..., None].view(z.real.dtype)

    def simplify(self, z: Value) -> Value | None:
        made = z.made_by(as_complex)
        return made.operands[0] if made else None

    def transpose(self, cotangent: Value, z: TensorType) -> Value:
        return as_complex(cotangent)


class AsComplex(_OnParts):
    """Undoes `as_real`."""

    def infer(self, x: TensorType) -> TensorType:
        if x.dtype not in (float32, float64) or x.shape[-1:] != (2,):
            raise TypeError(f"complex numbers are made of float32 or float64 with a last axis of 2, not of {x}")
        return TensorType(x.dtype.complex, x.shape[:-1])

    def evaluate(self, x: Array) -> Array:
        return np.ascontiguousarray(x).view(dtypes.from_numpy(x.dtype).complex.numpy)[..., 0]

    def simplify(self, x: Value) -> Value | None:
        made = x.made_by(as_real)
        return made.operands[0] if made else None

    def transpose(self, cotangent: Value, x: TensorType) -> Value:
        return as_real(cotangent)


real_part = Part("real_part", 0)
imaginary_part = Part("imaginary_part", 1)
make_complex = MakeComplex("make_complex")
as_real = AsReal("as_real")
as_complex = AsComplex("as_complex")


def interleaved_type(x: TensorType) -> TensorType:
    """Returns the real type with the same memory."""
    return TensorType(x.dtype.real, (*x.shape, 2)) if x.dtype.is_complex else x


def parts_of(z: Value) -> tuple[Value, Value]:
    return real_part(z), imaginary_part(z)


def conjugate(x: Value) -> Value:
    return make_complex(real_part(x), p.negative(imaginary_part(x))) if x.dtype.is_complex else x
