"""Makes complex tensors, and takes them apart."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mscc import primitives as p
from mscc.ir import Value
from mscc.ops.math.elementwise import atan2, cos, equal, sin, unary, where
from mscc.ops.operands import read
from mscc.ops.registry import operator, operator_class
from mscc.tensors.promotion import align, float_type
from mscc.tensors.shapes import require_equal
from mscc.tensors.tensor import Tensor, as_tensor, wrap
from mscc.tensors.views import view_of


def _part(of_complex: Callable[[Value], Value], of_real: Callable[[Value], Value]) -> Callable[[Any], Tensor]:
    return lambda x: wrap((of_complex if (value := read(x)).dtype.is_complex else of_real)(value))


real = unary("real", "Real", "Returns the real part.", _part(p.real_part, p.identity))
imag = unary("imag", "Imag", "Returns the imaginary part.", _part(p.imaginary_part, lambda x: p.zeros(x.type)))
conj = unary("conj", "Conj", "Returns the complex conjugate.", _part(p.conjugate, p.identity))
unary("isreal", "", "Returns whether the imaginary part is zero.", lambda x: equal(imag(x), 0))


@operator("Angle", method=True)
def angle(input: Any) -> Tensor:
    """Returns the angle to the positive real axis, from -pi to pi. At zero, its gradient is zero."""
    a, b = real(input), imag(input)
    is_zero = equal(input, 0)
    fixed = atan2(*(wrap(p.stop_gradient(read(part))) for part in (b, a)))
    return where(is_zero, fixed, atan2(b, where(is_zero, 1, a)))


@operator("Complex")
def complex_(real: Any, imag: Any) -> Tensor:
    """Returns `real + imag * 1j`."""
    return wrap(p.make_complex(*align(real, imag, dtype=float_type(real, imag).complex.real)))


@operator("Polar")
def polar(abs: Any, angle: Any) -> Tensor:
    """Returns the complex numbers with these sizes and angles."""
    size, turn = map(wrap, align(abs, angle, dtype=float_type(abs, angle).complex.real))
    return complex_(size * cos(turn), size * sin(turn))


@operator_class("ComplexAbs")
def _complex_abs(x: Any) -> Tensor:
    """Returns the size of each complex number."""
    return abs(as_tensor(x))


@operator(method=True)
def view_as_real(input: Any) -> Tensor:
    """Returns a real tensor with one more axis, for the two parts. It shares no memory with the input."""
    return wrap(p.identity(p.as_real(read(input))))


@operator(method=True)
def view_as_complex(input: Any) -> Tensor:
    """Undoes `view_as_real`."""
    x = read(input)
    require_equal(x.shape[-1] if x.rank else 1, 2, "the last axis holds the two parts, but the shape is ", x.shape)
    return wrap(p.identity(p.as_complex(p.reshape(x, shape=(*x.shape[:-1], 2)))))


def squared_size(x: Tensor) -> Tensor:
    """Returns `abs(x) ** 2`, without a root."""
    return real(x) ** 2 + imag(x) ** 2 if x.dtype.is_complex else x**2


def as_parameters(thing: Any) -> Any:
    """Returns a complex tensor as the real numbers that an optimizer updates, and anything else as it is."""
    if not (isinstance(thing, Tensor) and thing.dtype.is_complex):
        return thing
    return view_of(thing, p.as_real, lambda whole, new: p.as_complex(new), reorders=False)
