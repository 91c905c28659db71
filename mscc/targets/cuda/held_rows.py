"""Reads a row once, though a kernel passes over it several times, as a softmax or a layer norm does.

Each thread holds its own columns: the first in registers, and those of a long row in shared memory. No thread reads
what another holds, so that takes no barrier. What fits in neither is read again in each pass.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from mscc.ir import Dim
from mscc.kernels.buffers import Access, Role
from mscc.kernels.steps import Kernel, Node
from mscc.loops.ir import Assign, DeclareShared, Expr, For, If, Index, Let, Load, Statement, Var, in_register
from mscc.loops.operands import Operands
from mscc.loops.points import Place
from mscc.loops.row_passes import Passes
from mscc.loops.windows import is_below
from mscc.primitives.strides import split_runs
from mscc.targets.cuda.nest import BLOCK, SHARED_BYTES, ThreadNest, Threads
from mscc.targets.cuda.widen import widen

# A thread holds at most so many columns, in at most that many registers, of at most that many tensors.
_MAX_COLUMNS, _MAX_REGISTERS, _MAX_TENSORS = 32, 64, 6
# The loops over registers are unrolled. This bounds the operations that nvcc then compiles.
_MAX_UNROLLED = 768


def reread_by(kernel: Kernel, cols: Dim) -> list[Access]:
    """Lists the inputs that several passes read, but for those that all rows share, which stay in the cache."""
    passes = Passes(kernel, may_keep=False)
    counts = Counter(x for nodes in passes.work for x in dict.fromkeys(x for node in nodes for x in node.streamed))

    def varies(access: Access) -> bool:
        runs = split_runs(access.layout.runs(), cols)
        return runs is None or all(not part or any(stride != 0 for _, stride in part) for part in runs)

    inputs = (x for x, count in counts.items() if count > 1 and x.buffer not in passes.producer and cols != 1)
    return [x for x in inputs if not x.buffer.is_scalar and x.buffer.role is not Role.POSITIONS and varies(x)][
        :_MAX_TENSORS
    ]


def columns_in_registers(kernel: Kernel, held: list[Access], width: int) -> int:
    """Returns how many columns a thread can hold, in whole packs."""
    words = sum(max(access.buffer.dtype.itemsize // 4, 1) for access in held)
    operations = sum(map(len, Passes(kernel, may_keep=False).work))
    return max(min(_MAX_COLUMNS, _MAX_REGISTERS // words, _MAX_UNROLLED // operations) // width, 1) * width


@dataclass(frozen=True)
class Holding:
    accesses: list[Access]
    team: int
    width: int
    # A thread holds at most so many columns in registers.
    columns: int
    # No row is longer, if that is known.
    longest: int | None


@dataclass(frozen=True)
class _Stretch:
    """Holds `steps` packs for each thread, from column `begin`."""

    begin: int
    steps: int
    arrays: dict[Access, Var]
    is_shared: bool


class HeldRowNest(ThreadNest):
    def __init__(
        self, kernel: Kernel, operands: Operands, rows: Dim, cols: Dim, threads: Threads, holding: Holding
    ) -> None:
        super().__init__(kernel, operands, rows, cols, threads)
        self._holding = holding
        self._stretches: list[_Stretch] = []
        self._end = 0
        self._slots: dict[Access, Load] = {}
        self._add_stretch(holding.columns // holding.width, is_shared=False)
        if holding.team == BLOCK:
            step_bytes = BLOCK * holding.width * sum(access.buffer.dtype.itemsize for access in holding.accesses)
            self._add_stretch(SHARED_BYTES // step_bytes, is_shared=True)
        self._has_rest = holding.longest is None or holding.longest > self._end

    def _add_stretch(self, steps: int, *, is_shared: bool) -> None:
        holding = self._holding
        span = holding.team * holding.width
        if holding.longest is not None:
            steps = min(steps, -(-(holding.longest - self._end) // span))
        if steps <= 0:
            return
        arrays = {}
        for access in holding.accesses:
            dtype = access.buffer.dtype if is_shared else in_register(access.buffer.dtype)
            length = steps * (span if is_shared else holding.width)
            arrays[access] = Var(f"{access.buffer.name}_held", dtype, length=length, mutable=True)
        self._stretches.append(_Stretch(self._end, steps, arrays, is_shared))
        self._end += steps * span

    def _longest_row(self) -> Dim:
        return self._cols if self._holding.longest is None else self._holding.longest

    def _input(self, access: Access, place: Place) -> Expr:
        if access not in self._slots:
            return super()._input(access, place)
        if access not in place.values:
            place.values[access] = place.let(f"{access.buffer.name}_value", self._slots[access])
        return place.values[access]

    def _fill(self) -> list[Statement]:
        place = Place()
        for access, slot in self._slots.items():
            place.body.append(Assign(slot, self._operands.read(access.buffer, self._index(access, place))))
        return place.body

    def _over(self, stretch: _Stretch, member: Dim, code: Callable[[], list[Statement]]) -> For:
        team, width, step, lane = self._holding.team, self._holding.width, Var("step"), Var("lane")
        slot = step.dim * width + lane.dim if width > 1 else step.dim
        slot = slot * team + member if stretch.is_shared else slot
        self._slots = {access: Load(array, slot) for access, array in stretch.arrays.items()}
        point, first = code(), stretch.begin + (step.dim * team + member) * width
        self._slots = {}
        if width > 1:
            point = widen(point, self._col_var, first, width, lane)
        else:
            point = self._at(self._col_var, Index(first), point)
        if not isinstance(self._cols, int) or self._cols < stretch.begin + stretch.steps * team * width:
            point = [If(is_below(first, self._cols), point, [])]
        return For(step, 0, stretch.steps, point, unroll=not stretch.is_shared)

    def _start_row(self, member: Dim) -> None:
        for stretch in self._stretches:
            if stretch.is_shared:
                self._top.body += map(DeclareShared, stretch.arrays.values())
            else:
                self._per_row.body += (Let(array, None) for array in stretch.arrays.values())
            loop = self._over(stretch, member, self._fill)
            loop.unroll = True  # All the loads are then in flight together.
            self._per_row.body.append(loop)

    def _pass(self, number: int, totals: dict[Node, Var], member: Dim, team: int, width: int) -> list[Statement]:
        def point() -> list[Statement]:
            return self._point(number, totals)

        loops = [self._over(stretch, member, point) for stretch in self._stretches]
        rest = self._along_row(point(), member + self._end // width, team, width) if self._has_rest else []
        return [*loops, *rest]
