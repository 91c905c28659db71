"""Emits the loop IR's expressions and declarations."""

from __future__ import annotations

from mscc.codegen import syntax
from mscc.ir import Dim, DType
from mscc.ir.dims import format_dim, terms_of
from mscc.ir.dtypes import HALVES, int64
from mscc.loops.ir import Address, Apply, Const, Expr, Field, Index, Load, Var
from mscc.primitives import REGISTRY, Elementwise

_COMPARISON, _SUM, _PRODUCT, _UNARY, _ATOM = range(5)
# Integers go through functions instead, which wrap where C++'s operators would overflow.
_FLOAT_OPERATORS = {"add": ("+", _SUM), "subtract": ("-", _SUM), "multiply": ("*", _PRODUCT), "divide": ("/", _PRODUCT)}
_INDEX_OPERATORS = {"/": ("/", _PRODUCT), "%": ("%", _PRODUCT), "==": ("==", _COMPARISON), "<": ("<", _COMPARISON)}


class Expressions:
    def __init__(self) -> None:
        self.namer = syntax.Namer()
        self.names: dict[Var, str] = {}
        self.vector_types: set[tuple[DType, int]] = set()
        # Something mentions these variables after their declaration.
        self.used: set[Var] = set()
        self.headers: set[str] = set()

    def name(self, var: Var) -> str:
        if isinstance(var, Field):
            return f"{self.name(var.owner)}.{var.name}"
        self.used.add(var)
        return self.names[var]

    def introduce(self, var: Var) -> str:
        self.names[var] = var.name if var.record in ("Tile", "Patch") else self.namer.fresh(var.name)
        return self.names[var]

    def declare(
        self, var: Var, *, is_assignable: bool = False, is_restricted: bool = False, is_reference: bool = False
    ) -> str:
        name, type_name = self.introduce(var), syntax.scalar_type(var.dtype)
        declarator = f"& {name}" if is_reference else f" {name}"
        if var.record:
            return (
                f"{var.record}<{type_name}>{declarator}"
                if var.record in ("Tile", "Patch")
                else f"{var.record}{declarator}"
            )
        if var.lanes > 1:
            self.vector_types.add((var.dtype, var.lanes))
            type_name = syntax.vector_type(var.dtype, var.lanes)
        const = "" if var.mutable or (is_assignable and not var.pointer) else "const "
        if var.pointer:
            type_name += "* __restrict__" if is_restricted else "*"
        return f"{const}{type_name}{declarator}{f'[{var.length}]' if var.length else ''}"

    def dim(self, dim: Dim) -> str:
        return format_dim(dim, self.name)

    def element(self, load: Load) -> str:
        return f"{self.name(load.source)}[{self.dim(load.index)}]"

    def emit(self, value: Expr, context: int = _COMPARISON) -> str:
        text, binding = self._emit(value)
        return text if binding >= context else f"({text})"

    def _emit(self, value: Expr) -> tuple[str, int]:
        if isinstance(value, Var):
            return self.name(value), _ATOM
        if isinstance(value, Const):
            text = syntax.literal(value.value, value.dtype)
            return text, _UNARY if text.startswith("-") else _ATOM
        if isinstance(value, Index):
            text = self.dim(value.value)
            if value.dtype is not int64:
                return f"{syntax.scalar_type(value.dtype)}({text})", _ATOM
            return text, _SUM if len(terms_of(value.value)) > 1 or "-" in text else _PRODUCT if "*" in text else _ATOM
        if isinstance(value, Load):
            return f"to_float({self.element(value)})" if value.source.dtype in HALVES else self.element(value), _ATOM
        if isinstance(value, Address):
            if not (value.target.pointer or value.target.length):
                return f"&{self.name(value.target)}", _UNARY
            if value.offset == 0:
                return self.name(value.target), _ATOM
            # As one sum, the offset never points outside the buffer along the way.
            offset = self.dim(value.offset)
            return f"{self.name(value.target)} + {f'({offset})' if '-' in offset else offset}", _SUM
        return self._apply(value)

    def _apply(self, value: Apply) -> tuple[str, int]:
        function, arguments = value.function, value.arguments
        if function == "negative" and value.dtype.is_float:
            return f"-{self.emit(arguments[0], _ATOM)}", _UNARY
        if function == "?":  # Unlike `select`, it evaluates only one side.
            return "({} ? {} : {})".format(*map(self.emit, arguments)), _ATOM
        if operator := (_FLOAT_OPERATORS if value.dtype.is_float else _INDEX_OPERATORS).get(function):
            (symbol, binding), (left, right) = operator, arguments
            # An operator broadcasts a scalar itself, if its other operand is a vector.
            if _is_splat(right):
                right = _unsplat(right)
            elif value.dtype.is_float:
                left = _unsplat(left)
            return f"{self.emit(left, binding)} {symbol} {self.emit(right, binding + 1)}", binding
        if isinstance(primitive := REGISTRY.get(function), Elementwise) and primitive.header:
            self.headers.add(primitive.header)
        template = ", ".join(
            str(each) if isinstance(each, int) else syntax.scalar_type(each) for each in value.template
        )
        if function == "splat" and isinstance(arguments[0], Index) and isinstance(arguments[0].value, int):
            arguments = (Const(arguments[0].value, value.dtype),)
        return f"{function}{f'<{template}>' if template else ''}({', '.join(map(self.emit, arguments))})", _ATOM


def _is_splat(value: Expr) -> bool:
    return isinstance(value, Apply) and value.function == "splat"


def _unsplat(value: Expr) -> Expr:
    return value.arguments[0] if isinstance(value, Apply) and _is_splat(value) else value
