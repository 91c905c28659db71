"""The IR is typed first-order SSA with symbolic dims, source locations and structured regions."""

from mscc.ir.builder import Builder, building, current_builder
from mscc.ir.device import Device
from mscc.ir.dims import Dim, Polynomial, Shape, Symbol, product, substitute, symbols_of
from mscc.ir.dtypes import DType
from mscc.ir.location import Location
from mscc.ir.nodes import Attrs, Block, Entry, Function, Op, Operator, Value, Weight
from mscc.ir.printer import format_function
from mscc.ir.types import TensorType, format_shape
from mscc.ir.verifier import InvalidIR, verify

__all__ = [
    "Attrs",
    "Block",
    "Builder",
    "DType",
    "Device",
    "Dim",
    "Entry",
    "Function",
    "InvalidIR",
    "Location",
    "Op",
    "Operator",
    "Polynomial",
    "Shape",
    "Symbol",
    "TensorType",
    "Value",
    "Weight",
    "building",
    "current_builder",
    "format_function",
    "format_shape",
    "product",
    "substitute",
    "symbols_of",
    "verify",
]
