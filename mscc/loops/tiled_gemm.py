"""Defines the GEMM that stands inside a GPU kernel. Its operands' lines are the rows of `a` and the columns of `b`."""

from __future__ import annotations

from dataclasses import dataclass

from mscc.ir import Dim, DType
from mscc.loops.ir import Address, Expr, Node, Statement, Var
from mscc.primitives.strides import Runs


@dataclass
class OperandView(Node):
    """Locates elements by the axes that their matrix, their line and their step along the depth pass through."""

    data: Address
    matrices: Runs
    lines: Runs
    steps: Runs
    # So many elements are loaded at once. With 0, one stands for all of a chunk.
    width: int = 1


@dataclass
class CopiedOperand(Node):
    """Goes to shared memory as it is stored, in chunks of 16 bytes along its depth or along its lines."""

    is_along_depth: bool
    view: OperandView
    # If there are any, a chunk is copied at once where all these are multiples of its length at run time.
    tested: list[Dim]


@dataclass
class ComputedOperand(Node):
    """Has `value` for each element. The parameters are its matrix, line and step, and an element of each view."""

    is_along_depth: bool
    views: list[OperandView]
    params: list[Var]
    body: list[Statement]
    value: Expr


@dataclass(frozen=True)
class Tiling(Node):
    """A block computes `rows` by `cols` sums from a ring of `stages` slices, each of `depth` steps."""

    rows: int
    cols: int
    depth: int
    stages: int
    # So many blocks share the depth of one tile, and each gives a result of its own (split-K).
    parts: int


@dataclass
class TiledGemm(Statement):
    """Runs `body` for the whole product. Its parameters are a row, a column, and a pack of `width` sums from there."""

    dtype: DType
    # These are the number of matrices, m, n and k.
    sizes: tuple[Dim, ...]
    a: CopiedOperand | ComputedOperand
    b: CopiedOperand | ComputedOperand
    tiling: Tiling
    on_tensor_cores: bool
    index_type: DType
    width: int
    params: list[Var]
    body: list[Statement]
