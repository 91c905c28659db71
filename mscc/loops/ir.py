"""The loop IR is imperative, typed, and close to the C++ that it becomes. Indices are polynomials over variables.

This file has what a kernel can hold, and the traversals. `host.py` adds the statements that only a driver has.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from mscc.ir import Dim, DType, Location, Polynomial, Symbol, substitute, symbols_of
from mscc.ir.dtypes import HALVES, bfloat16, float16, float32, int64


class Var(Symbol):
    """Names a scalar, a vector of `lanes`, an array of `length` of either, or a pointer."""

    __slots__ = ("dtype", "lanes", "length", "mutable", "pointer", "record")

    def __init__(
        self,
        name: str,
        dtype: DType = int64,
        *,
        lanes: int = 1,
        length: int = 0,
        pointer: bool = False,
        mutable: bool = False,
        record: str = "",
    ) -> None:
        super().__init__(name)
        self.dtype = dtype
        self.lanes = lanes
        self.length = length
        self.pointer = pointer
        # For a pointer, this says whether what it points to may be written.
        self.mutable = mutable
        # This names its type if that is not a dtype: "Range", "Tile", "Patch" or "char*".
        self.record = record


class Field(Var):
    """Names a member of a record by its path."""

    __slots__ = ("owner",)

    def __init__(self, owner: Var, path: str, dtype: DType = int64, *, pointer: bool = False) -> None:
        super().__init__(path, dtype, pointer=pointer)
        self.owner = owner


# For each storage format, the runtime has the functions `to_<name>` and `round_to_<name>`.
HALF_NAMES = {float16: "half", bfloat16: "bfloat"}


def in_register(dtype: DType) -> DType:
    """Return the type in which `dtype` is computed. A 16-bit float is widened, and rounded after each operation."""
    return float32 if dtype in HALVES else dtype


# Most fields hold one of these, which the traversals therefore rule out first.
LEAF_TYPES = frozenset({int, bool, str, type(None), DType, Location})
SEQUENCES = (list, tuple)
_BLOCK_FIELDS = frozenset({"body", "if_true", "if_false"})


class Node:
    """Marks a dataclass whose fields the traversals enter, as every statement and expression is."""


@dataclass(frozen=True)
class Const(Node):
    value: Any
    dtype: DType


@dataclass(frozen=True)
class Index(Node):
    value: Dim
    dtype: DType = int64


@dataclass(frozen=True)
class Load(Node):
    """Reads an element of what a pointer points to, or of an array."""

    source: Var
    index: Dim

    @property
    def dtype(self) -> DType:
        return in_register(self.source.dtype)


@dataclass(frozen=True)
class Address(Node):
    """Moves a pointer by `offset`, or takes the address of a scalar."""

    target: Var
    offset: Dim = 0

    @property
    def dtype(self) -> DType:
        return self.target.dtype


@dataclass(frozen=True)
class Apply(Node):
    """Calls one of the runtime's overloaded functions."""

    function: str
    arguments: tuple[Expr, ...]
    dtype: DType
    template: tuple[DType | int, ...] = ()


Expr: TypeAlias = Var | Const | Index | Load | Address | Apply


class Statement(Node):
    pass


@dataclass
class Comment(Statement):
    location: Location


@dataclass
class Let(Statement):
    """Declares `var`. Every element of an array starts as `value`; without a value it starts as zero."""

    var: Var
    value: Expr | None


@dataclass
class Declare(Statement):
    """Declares an array that is written before it is read."""

    var: Var


@dataclass
class DeclareShared(Statement):
    """Declares an array that the threads of a GPU's block share."""

    var: Var


@dataclass
class Assign(Statement):
    target: Var | Load
    value: Expr


@dataclass
class Reduce(Statement):
    """Sets `total = combine(total, value)`, in an order that the vectorizer may change. `start` is the identity."""

    total: Var
    combine: str
    value: Expr
    start: Const


@dataclass
class Do(Statement):
    call: Apply


@dataclass
class Scope(Statement):
    body: list[Statement]


@dataclass
class For(Statement):
    var: Var
    begin: Dim
    end: Dim
    body: list[Statement]
    step: Dim = 1
    # Its iterations are independent, apart from `Reduce`, so they may become vector lanes.
    vector: bool = False
    unroll: bool = False


@dataclass
class While(Statement):
    """Counts iterations in `index`, which outlives the loop."""

    index: Var
    limit: Expr | None
    proceed: Expr | None
    body: list[Statement]
    # It polls for an interrupt once in this many iterations.
    poll_interval: int | None = None


@dataclass
class If(Statement):
    condition: Expr
    if_true: list[Statement]
    if_false: list[Statement]


@dataclass(eq=False)
class Procedure:
    """Holds a kernel, which is a function that cannot fail."""

    name: str
    params: list[Var]
    body: list[Statement]
    summary: str
    # It is so small, and called so often, that the call would cost as much as the work.
    inline: bool = False
    on_gpu: bool = False
    # It is a function of the GPU, which a launch that several kernels share calls.
    is_part: bool = False
    # Threads of its launch read what others have written, so its pointers promise nothing about aliasing.
    is_ordered: bool = False


@dataclass
class Launch(Statement):
    kernel: Procedure
    arguments: list[Expr]


@dataclass
class IndexedView(Node):
    """Locates an array's elements by the sizes and strides of the axes that its rows and columns pass through."""

    data: Address
    rows: list[tuple[Dim, Dim]]
    cols: list[tuple[Dim, Dim]]


@dataclass
class NarrowArray(Node):
    """Locates the codes of an array of narrow numbers, and then its scales if its `format` has any."""

    format: str
    # The GEMM's depth runs along the array's rows.
    is_along_depth: bool
    parts: list[Address]


@dataclass
class Prologue(Node):
    """Computes a GEMM's operand, which is a row-major array with rows of `width`, or the transpose of one."""

    width: Dim
    transposed: bool
    # A Launch takes a Patch as its last argument.
    code: Launch | IndexedView | NarrowArray


@dataclass
class Matrix(Node):
    data: Address | Prologue
    row_stride: Dim
    col_stride: Dim


@dataclass
class Gemm(Statement):
    """Stores a matmul at `result`, or hands it tile by tile to `epilogue`, as the last argument."""

    dtype: DType
    m: Dim
    n: Dim
    k: Dim
    a: Matrix
    b: Matrix
    # Each item is a size, the stride of `a` and the stride of `b`.
    batch: list[tuple[Dim, Dim, Dim]]
    is_b_packed: bool = False
    # Each element of an operand is a word of four bytes.
    has_bytes: bool = False
    result: Address | None = None
    epilogue: Launch | None = None


def walk(item: Any) -> list[Node | Var]:
    """Return every node and variable in a node, a dim or a sequence of those, each node before its fields."""
    found: list[Any] = []
    _visit((item,), found)
    return found


def _visit(items: Iterable[Any], found: list[Any]) -> None:
    for item in items:
        if type(item) in LEAF_TYPES:
            continue
        if isinstance(item, Var):
            found.append(item)
        elif isinstance(item, Node):
            found.append(item)
            _visit(item.__dict__.values(), found)
        elif isinstance(item, SEQUENCES):
            _visit(item, found)
        elif isinstance(item, Polynomial):
            found += symbols_of(item)


def rewrite(item: Any, rule: Callable[[Any], Any]) -> Any:
    """Copy `item`, with each outermost part for which `rule` gives something other than None replaced by that."""
    if (replacement := rule(item)) is not None:
        return replacement
    if type(item) in LEAF_TYPES:
        return item
    if isinstance(item, Node):
        return type(item)(**{name: rewrite(value, rule) for name, value in item.__dict__.items()})
    if isinstance(item, SEQUENCES):
        return type(item)([rewrite(part, rule) for part in item])
    if isinstance(item, Polynomial):
        return substitute(item, lambda var: rewrite(var, rule).dim)
    return item


def variables_in(item: Any) -> Iterator[Var]:
    """Yield every variable that `item` mentions. A field counts as its record."""
    return (each.owner if isinstance(each, Field) else each for each in walk(item) if isinstance(each, Var))


def blocks_of(statement: Statement) -> dict[str, list[Statement]]:
    """Return the lists of statements directly inside this one, by the names of their fields."""
    fields = statement.__dict__
    return {} if _BLOCK_FIELDS.isdisjoint(fields) else {name: fields[name] for name in fields if name in _BLOCK_FIELDS}


def map_blocks(statement: Any, function: Callable[[list[Statement]], list[Statement]]) -> Any:
    """Return the statement with `function` applied to each block directly inside it."""
    blocks = {name: function(block) for name, block in blocks_of(statement).items()}
    return replace(statement, **blocks) if blocks else statement


def all_statements(body: Sequence[Statement]) -> Iterator[Statement]:
    """Yield each statement and those inside it. This is faster than `walk`, since it enters no expression."""
    for statement in body:
        yield statement
        for block in blocks_of(statement).values():
            yield from all_statements(block)
