"""Maps buffers to the variables through which a piece of code reaches them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, DType, substitute
from mscc.ir.dtypes import HALVES, bool_, float16, float32, float64, int64
from mscc.kernels.buffers import Access, Buffer, Role
from mscc.loops.ir import HALF_NAMES, Address, Apply, Assign, Const, Expr, Index, Load, Statement, Var, in_register
from mscc.primitives import Strided

# Exponents of so many halves take only multiplications and a square root.
_CHEAP_HALVES = {1, 3, 5, *range(2, 33, 2)}


class Operands:
    def __init__(self, var: Callable[[Buffer], Var]) -> None:
        self.var = var

    def dims(self, item: Any) -> Any:
        return substitute(item, lambda size: self.var(size).dim)

    def layout(self, access: Access) -> Strided:
        layout = access.layout
        return Strided(*self.dims((layout.shape, layout.strides, layout.offset)))

    def address(self, access: Access) -> Address:
        return Address(self.var(access.buffer), self.dims(access.layout.offset))

    def read(self, buffer: Buffer, index: Dim = 0) -> Expr:
        if buffer.role is Role.POSITIONS:
            dtype = buffer.dtype if buffer.dtype.is_integer else int64
            return convert(Const(index, dtype) if isinstance(index, int) else Index(index, dtype), buffer.dtype)
        if not buffer.is_scalar:
            return Load(self.var(buffer), index)
        if buffer.data is not None:
            return Const(buffer.data.item(), in_register(buffer.dtype))
        var = self.var(buffer)
        if var.pointer:
            return Load(var, 0)
        return Apply("to_float", (var,), float32) if buffer.dtype in HALVES else var

    def write(self, buffer: Buffer, index: Dim, value: Expr) -> Statement:
        value = _unrounded(value, self.var(buffer).dtype)
        if self.var(buffer).pointer:
            return Assign(Load(self.var(buffer), index), value)
        if buffer.dtype in HALVES:
            value = Apply(f"to_{HALF_NAMES[buffer.dtype]}", (value,), buffer.dtype)
        return Assign(self.var(buffer), value)


def _unrounded(value: Expr, stored: DType) -> Expr:
    """Drop a last rounding of a float32 to the 16-bit type that it is stored in, since the store rounds too."""
    if stored in HALVES and isinstance(value, Apply) and value.function == f"round_to_{HALF_NAMES[stored]}":
        return value.arguments[0] if value.arguments[0].dtype is float32 else value
    return value


def convert(value: Expr, dtype: DType) -> Expr:
    if dtype in HALVES:
        # An integer that float32 would round is beyond the range of float16, but not of bfloat16.
        is_wide = value.dtype is float64 or (dtype is not float16 and value.dtype.is_integer)
        return Apply(f"round_to_{HALF_NAMES[dtype]}", (convert(value, float64 if is_wide else float32),), float32)
    if value.dtype is dtype:
        return value
    if dtype is bool_:
        return Apply("to_bool", (value,), dtype)
    return Apply("from_bool" if value.dtype is bool_ else "cast", (value,), dtype, (dtype,))


def _float_power(base: Expr, exponent: Expr) -> Apply:
    """Use a cheaper function where a constant operand allows. Its edge cases are the same."""
    if isinstance(exponent, Const) and 2 * abs(exponent.value) in _CHEAP_HALVES:
        return Apply("constant_power", (base,), base.dtype, (int(2 * exponent.value),))
    if isinstance(base, Const) and base.value == 2:
        return Apply("exp2", (exponent,), base.dtype)
    return Apply("power", (base, exponent), base.dtype)


def elementwise(primitive: p.Primitive, arguments: list[Expr], dtype: DType) -> Expr:
    """Apply one primitive to values in registers. `dtype` is that of its result."""
    if primitive is p.identity:
        return arguments[0]
    if primitive is p.cast:
        return convert(arguments[0], dtype)
    if primitive is p.relu:
        return Apply("maximum", (arguments[0], Const(0, arguments[0].dtype)), arguments[0].dtype)
    if primitive is p.power and dtype.is_float:
        value = _float_power(*arguments)
    else:
        value = Apply(primitive.name, tuple(arguments), in_register(dtype))
    return convert(value, dtype) if dtype in HALVES else value
