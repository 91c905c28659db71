"""Elementwise operators and contractions."""

from __future__ import annotations

import math
from functools import reduce

from mscc import ops
from mscc import primitives as p
from mscc.ir import DType
from mscc.ir.dtypes import HALVES, float64, uint32, uint64
from mscc.onnx.table import number, rule
from mscc.ops.arrays.layout import dims_of, reshaped
from mscc.ops.math.elementwise import real_div
from mscc.ops.operands import read
from mscc.ops.registry import EXPORTS
from mscc.tensors.tensor import Tensor, wrap

_SAME_NAME = """Abs Acos Acosh Add Asin Asinh Atan Atanh Ceil Cos Cosh Det Equal Erf Exp Expm1 Floor Greater IsNaN Less
    Log Log1p MatMul Mul Neg Reciprocal Sign Sin Sinh Sqrt Sub Tan Where"""
_OTHER_NAME = {
    "And": "logical_and",
    "BitwiseAnd": "bitwise_and",
    "BitwiseNot": "bitwise_not",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "GreaterOrEqual": "greater_equal",
    "LessOrEqual": "less_equal",
    "Not": "logical_not",
    "Or": "logical_or",
    "Round": "rint",
    "Xor": "logical_xor",
}
for _op_type, _name in ({name: name.lower() for name in _SAME_NAME.split()} | _OTHER_NAME).items():
    rule(_op_type, widens=True)(EXPORTS[_name])

rule("Div", widens=True)(real_div)
rule("Max")(lambda *xs: reduce(ops.maximum, xs))
rule("Min")(lambda *xs: reduce(ops.minimum, xs))
rule("Sum", widens=True)(lambda *xs: reduce(ops.add, xs))
rule("Mean", widens=True)(lambda *xs: reduce(ops.add, xs) / len(xs))
rule("Mod")(lambda a, b, *, fmod: ops.fmod(a, b) if fmod else a % b)
rule("BitShift")(lambda x, y, *, direction: x << y if direction == "LEFT" else x >> y)
rule("Einsum")(lambda *xs, equation: ops.einsum(equation, *xs))


@rule("Cast", since=6, ignores="saturate round_mode")
def _cast(x: Tensor, *, to: DType) -> Tensor:
    return x if x.dtype is to else ops.cast(x, to)


@rule("CastLike", ignores="saturate round_mode")
def _cast_like(x: Tensor, like: Tensor) -> Tensor:
    return _cast(x, to=like.dtype)


@rule("BitCast", since=26)
def _bit_cast(x: Tensor, *, to: DType) -> Tensor:
    if to.itemsize != x.dtype.itemsize:
        raise ValueError(f"BitCast needs types of one width, not {x.dtype.name} and {to.name}")
    if to is x.dtype:
        return x
    if to in HALVES or x.dtype in HALVES:
        raise NotImplementedError("BitCast cannot take or give 16-bit floats, which compiled code computes as float32")
    # A conversion between integers of one width keeps the bits.
    bits = p.to_bits(read(x)) if x.dtype.is_float else read(x)
    if not to.is_float:
        return wrap(p.cast(bits, dtype=to))
    return wrap(p.from_bits(p.cast(bits, dtype=uint64 if to is float64 else uint32)))


@rule("Pow", widens=True)
def _pow(x: Tensor, exponent: Tensor) -> Tensor:
    base = ops.cast(x, float64) if exponent.dtype.is_float and not x.dtype.is_float else x
    if (known := number(exponent)) is None:
        return ops.cast(base ** ops.cast(exponent, base.dtype), x.dtype)
    return reshaped(ops.cast(base**known, x.dtype), (1,) * (exponent.ndim - x.ndim) + dims_of(x))


@rule("Clip", since=6)
def _clip(x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None) -> Tensor:
    return x if min is None and max is None else ops.clamp(x, min, max)


@rule("IsInf")
def _is_inf(x: Tensor, *, detect_negative: int, detect_positive: int) -> Tensor:
    return (ops.equal(x, -math.inf) & bool(detect_negative)) | (ops.equal(x, math.inf) & bool(detect_positive))


@rule("Gemm", since=7, widens=True)
def _gemm(
    a: Tensor, b: Tensor, c: Tensor | None = None, *, alpha: float, beta: float, transA: int, transB: int
) -> Tensor:
    result = (a.mT if transA and a.ndim > 1 else a) @ (b.T if transB else b)
    if alpha != 1:
        result = result * alpha
    if c is not None and beta != 0:
        result = result + (c if beta == 1 else c * beta)
    return ops.cast(result, a.dtype)
