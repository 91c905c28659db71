"""Defines the statements that only a driver has: memory, threads, GPU launches, MPI and calls that can fail."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from mscc.ir import Dim, DType, Location, Shape
from mscc.loops.ir import Address, Expr, Node, Procedure, Statement, Var

# The team of a persistent kernel that has the whole GPU, as `kGrid` in `cuda/team.h`.
GRID = 1 << 17


class TableIndex(int):
    """Numbers a slot, a weight or a site. Code that differs only in these can be outlined."""

    name: str

    def __new__(cls, value: int, name: str) -> TableIndex:
        index = super().__new__(cls, value)
        index.name = name
        return index


@dataclass(eq=False)
class Subroutine:
    """Holds statements that drivers repeat. It works in the frame of the driver that calls it."""

    name: str
    params: list[Var] = field(default_factory=list)
    # It takes these parameters by reference.
    references: set[Var] = field(default_factory=set)
    body: list[Statement] = field(default_factory=list)
    call_count: int = 0


@dataclass
class Call(Statement):
    """Calls a subroutine, and returns its status if it fails."""

    subroutine: Subroutine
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
    # Each block gets this much dynamic shared memory.
    shared_bytes: int = 0


@dataclass
class Reserve(Statement):
    """Points `pointer` at enough memory for `shape`, in a slot of the frame."""

    pointer: Var
    slot: int
    shape: Shape
    keep_contents: bool
    on_gpu: bool = False


@dataclass
class Swap(Statement):
    """Exchanges two pointers."""

    first: Var
    second: Var


@dataclass
class Scratch(Statement):
    """Reserves `size` bytes for the next kernel, and declares pointers at offsets into them."""

    size: Dim
    pointers: list[tuple[Var, Dim]]
    on_gpu: bool = False


@dataclass
class Try(Statement):
    """Calls a runtime routine, or the driver with this number, and returns its status if it fails."""

    function: str | int
    arguments: list[Expr]
    # If it `cites`, the routine takes the text of `location` for its error message.
    cites: bool = False
    location: Location | None = None
    header: str = "core/routines"
    template: DType | None = None
    # The routine takes this much of the model's scratch memory, and this much more for each thread.
    scratch_bytes: Dim = 0
    thread_scratch_bytes: Dim = 0
    # No more threads than this take any.
    scratch_threads: Dim | None = None
    # It takes at most this much of the GPU's scratch, and copies this much between the devices.
    gpu_scratch_bytes: Dim = 0
    staged_bytes: Dim = 0
    # In each pair, the first size never exceeds the second.
    size_bounds: Sequence[tuple[Dim, Dim]] = ()


@dataclass
class Derive(Statement):
    """Computes a derived weight of `size` bytes with the driver numbered `function`, if a source has changed."""

    number: int
    offset: int
    size: int
    function: int
    sources: list[int]
    on_gpu: bool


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
    """Starts to pass `count` elements between each pair of ranks."""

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
    """Is the body of a GPU kernel in which a `team` of threads makes each call."""

    team: int
    # The runtime supplies these, the kernel's first parameters. There are none in a launch that it shares.
    supplied: list[Var]


@dataclass(frozen=True)
class Needs:
    """Says what a function inside a GPU kernel needs of its launch. The host waits only for one that `may_grow`."""

    # Each team takes at least this much of the scratch.
    bytes: int
    may_grow: bool
    may_fail: bool
    may_raise: bool


@dataclass
class LaunchExamples(Statement):
    """Runs a kernel whose body is a `TeamForEachExample`."""

    kernel: Procedure
    arguments: list[Expr]
    count: Dim
    team: int
    needs: Needs


@dataclass
class View(Node):
    data: Address
    shape: Shape
    is_complex: bool = False


@dataclass
class Report(Statement):
    """Runs the effect numbered `site`; without one, hands over the outputs of data-dependent size."""

    site: int | None
    operands: list[View]
    results: list[View] = field(default_factory=list)


@dataclass
class Raise(Statement):
    """In a GPU kernel, records the error numbered `site` with its operands, each a single number, and returns."""

    site: int
    operands: list[View]
