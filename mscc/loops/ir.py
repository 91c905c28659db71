"""The loop IR: imperative, typed, and close to the C++ that it becomes. Indices are polynomials over variables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from mscc.ir import Dim, DType, Location, Polynomial, Shape, Symbol, symbols_of
from mscc.ir.dtypes import HALVES, bfloat16, float16, float32, int64


class Var(Symbol):
    """A scalar, a vector of `lanes`, an array of `length` of either, or a pointer."""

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
        # For a pointer, whether what it points to may be written.
        self.mutable = mutable
        # The runtime's struct that it is: "Range" or "Tile"; or "char*", for bytes.
        self.record = record


class Field(Var):
    """A member of a record, named by its path."""

    __slots__ = ("owner",)

    def __init__(self, owner: Var, path: str, dtype: DType = int64, *, pointer: bool = False) -> None:
        super().__init__(path, dtype, pointer=pointer)
        self.owner = owner


# The runtime's name for each storage format, which has the functions `to_<name>` and `round_to_<name>`.
HALF_NAMES = {float16: "half", bfloat16: "bfloat"}


def in_register(dtype: DType) -> DType:
    """A 16-bit float is a storage format: it is computed as float32, and rounded after each operation."""
    return float32 if dtype in HALVES else dtype


@dataclass(frozen=True)
class Const:
    value: Any
    dtype: DType


@dataclass(frozen=True)
class Index:
    value: Dim
    dtype: DType = int64


@dataclass(frozen=True)
class Load:
    """An element of what a pointer points to, or of an array."""

    source: Var
    index: Dim

    @property
    def dtype(self) -> DType:
        return in_register(self.source.dtype)


@dataclass(frozen=True)
class Address:
    """A pointer moved by `offset`, or a pointer to a scalar."""

    target: Var
    offset: Dim = 0

    @property
    def dtype(self) -> DType:
        return self.target.dtype


@dataclass(frozen=True)
class Apply:
    """A call of one of the runtime's overloaded functions."""

    function: str
    arguments: tuple[Expr, ...]
    dtype: DType
    template: tuple[DType | int, ...] = ()


Expr: TypeAlias = Var | Const | Index | Load | Address | Apply


def variables_in(item: Any) -> Iterator[Var]:
    """Every variable that some statements, expressions or dims mention."""
    if isinstance(item, Var):
        yield item.owner if isinstance(item, Field) else item
    elif isinstance(item, Polynomial):
        yield from variables_in(list(symbols_of(item)))
    elif isinstance(item, list | tuple):
        for part in item:
            yield from variables_in(part)
    elif isinstance(item, Statement | Matrix | Index | Load | Address | Apply):
        yield from variables_in(list(vars(item).values()))


class Statement:
    pass


def all_statements(body: Sequence[Statement]) -> Iterator[Statement]:
    """Each statement, and those inside it."""
    for statement in body:
        yield statement
        for region in ("body", "if_true", "if_false"):
            yield from all_statements(getattr(statement, region, ()))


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
    """An array that is written before it is read."""

    var: Var


@dataclass
class Assign(Statement):
    target: Var | Load
    value: Expr


@dataclass
class Reduce(Statement):
    """`total = combine(total, value)`, in an order that the vectorizer may change. `start` changes no total."""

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
    # Its trips are independent, apart from `Reduce`, so they may become vector lanes.
    vector: bool = False
    unroll: bool = False


@dataclass
class While(Statement):
    """Counts trips in `index`, which outlives the loop."""

    index: Var
    limit: Expr | None
    proceed: Expr | None
    body: list[Statement]
    # It looks for an interrupt before each burst of this many trips.
    burst: int | None = None


@dataclass
class If(Statement):
    condition: Expr
    if_true: list[Statement]
    if_false: list[Statement]


@dataclass(eq=False)
class Procedure:
    """A kernel: a function that cannot fail."""

    name: str
    params: list[Var]
    body: list[Statement]
    summary: str
    # Small enough, and called often enough, that the call would cost as much as the work.
    inline: bool = False
    on_gpu: bool = False


@dataclass
class Launch(Statement):
    kernel: Procedure
    arguments: list[Expr]


@dataclass
class Parallel(Statement):
    """Runs `body` on the pool, for each `task` below `tasks`."""

    tasks: Var
    task: Var
    body: list[Statement]


@dataclass
class GridLaunch(Statement):
    """Queues a GPU kernel, with at least `threads` of them if the limit on blocks allows."""

    kernel: Procedure
    arguments: list[Expr]
    threads: Expr


@dataclass
class Matrix:
    data: Address
    row_stride: Dim
    col_stride: Dim
    # For one that is gathered: the sizes and strides of the axes that make its rows, and its columns.
    row_axes: Sequence[tuple[Dim, Dim]] = ()
    col_axes: Sequence[tuple[Dim, Dim]] = ()


@dataclass
class Gemm(Statement):
    """Stores the product at `result`, or hands it tile by tile to `epilogue`, as the last argument."""

    m: Dim
    n: Dim
    k: Dim
    a: Matrix
    b: Matrix
    # (size, stride of a, stride of b)
    batch: list[tuple[Dim, Dim, Dim]]
    # Where a packed copy of `b` is kept: (that copy's number, the weight's number or -1).
    pack: tuple[int, int] | None = None
    result: Address | None = None
    epilogue: Launch | None = None


@dataclass
class TiledProduct(Statement):
    """In a GPU kernel: computes `product` in tiles of `side`, and runs `body` with `sum` for each element."""

    product: Gemm
    side: int
    on_tensor_cores: bool
    row: Var
    col: Var
    sum: Var
    body: list[Statement]


@dataclass
class Reserve(Statement):
    """Points `pointer` at enough memory for `shape`, in a slot of the frame."""

    pointer: Var
    slot: int
    shape: Shape
    keep_contents: bool
    on_gpu: bool = False


@dataclass
class Scratch(Statement):
    """Reserves `size` bytes for the next kernel, and declares pointers at offsets into them."""

    size: Dim
    pointers: list[tuple[Var, Dim]]
    on_gpu: bool = False


@dataclass
class Try(Statement):
    """Calls a runtime routine, or another graph, and returns its status if it fails."""

    function: str | int
    arguments: list[Expr]
    # Whether the routine takes the text of `location`, for its error message.
    cites: bool = False
    location: Location | None = None
    # The runtime's header that has the routine.
    header: str = "core/routines"
    template: DType | None = None


@dataclass
class Attempt(Statement):
    """Runs `body` up to its first failure, and keeps that in `status` instead of returning it."""

    status: Var
    body: list[Statement]


@dataclass
class Check(Statement):
    """Returns the status of an `Attempt`, if it failed."""

    status: Var


@dataclass
class StartCollective(Statement):
    """`count` elements pass between each pair of ranks."""

    name: str
    sent: Address
    received: Address
    count: Dim
    ranks: Dim
    root: int
    on_gpu: bool
    location: Location | None


@dataclass
class ForEachExample(Statement):
    """Makes `call` for each value of `example` below `count`, across threads."""

    example: Var
    count: Dim
    call: Try


@dataclass
class TeamForEachExample(ForEachExample):
    """The body of a GPU kernel in which a `team` of threads makes each call."""

    team: int
    # The kernel's first parameters, which the runtime supplies.
    supplied: list[Var]


@dataclass
class LaunchExamples(Statement):
    """Runs such a kernel. If it `can_fail`, the host waits for it."""

    kernel: Procedure
    arguments: list[Expr]
    count: Dim
    team: int
    can_fail: bool


@dataclass
class View:
    data: Address
    shape: Shape


@dataclass
class Report(Statement):
    """Runs the effect numbered `site`; without one, hands over the outputs of data-dependent size."""

    site: int | None
    operands: list[View]
    results: list[View] = field(default_factory=list)
