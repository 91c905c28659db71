"""Passes what a kernel reads or writes across its rows through tiles in shared memory, so that all is coalesced.

    down the columns:  tile[y][x] = a[col * n + row]
    along the rows:    out[row * m + col] = tile[y][x] + b[row * m + col]

The kernel's rows are cut where the transposed tensor is contiguous, and all outer axes count as more rows.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from mscc.ir import Dim, product
from mscc.ir.dims import exact_quotient
from mscc.ir.dtypes import int64
from mscc.ir.ranges import likely
from mscc.kernels.buffers import Access, Role
from mscc.kernels.steps import Kernel, Kind, Node
from mscc.loops.ir import Apply, Assign, DeclareShared, Do, Expr, For, If, Index, Load, Statement, Var, in_register
from mscc.loops.operands import Operands
from mscc.loops.points import Place
from mscc.loops.windows import all_of, is_below
from mscc.primitives.strides import split_runs
from mscc.targets.cuda.nest import BLOCK, SHARED_BYTES, WARP, ThreadNest, Threads, divided, power_of_two_from

_TILE = 1024
# A smaller tensor stays in the cache, and with shorter rows a warp's own reads fill their sectors.
_MIN_POINTS, _MIN_COLS = 1 << 12, 8


@dataclass(frozen=True)
class Tiling:
    rows: Dim
    cols: Dim
    height: int
    width: int
    # These go through shared memory.
    reads: list[Access]
    writes: list[Access]

    @property
    def pitch(self) -> int:
        """Pads a tile's rows, so that a warp which goes down its columns meets each bank once."""
        return self.width + max(WARP // self.height, 1)


def _crossing(access: Access) -> tuple[Dim, Dim] | None:
    """Returns the length of an outer axis along which an access is contiguous, and the number of points inside it."""
    runs = access.layout.runs()
    if access.buffer.role is Role.POSITIONS or not runs:
        return None
    step = runs[-1][1]
    for at, (size, stride) in enumerate(runs[:-1]):
        if stride in (1, -1) and not (isinstance(step, int) and abs(step) < (size if isinstance(size, int) else 2)):
            return size, product(size for size, _ in runs[at + 1 :])
    return None


def tiling_of(kernel: Kernel) -> Tiling | None:
    """Chooses tiles for a kernel in which rows mean nothing, if it goes across some tensor."""
    if likely(kernel.size) < _MIN_POINTS or any(node.size != kernel.size or node.windows for node in kernel.nodes):
        return None
    made = {node.output.buffer for node in kernel.nodes if not node.partial}
    reads = list(dict.fromkeys(x for node in kernel.nodes for x in node.streamed if x.buffer not in made))
    writes = [node.output for node in kernel.stored if node.kind is not Kind.TOTAL]
    for length, cols in filter(None, map(_crossing, (*reads, *writes))):
        rows = exact_quotient(kernel.size, cols)
        if rows is None or likely(cols) < _MIN_COLS:
            continue
        width = min(_TILE // min(power_of_two_from(likely(length)), WARP), power_of_two_from(likely(cols)))
        tiling = Tiling(rows, cols, _TILE // width, width, [], [])
        room = SHARED_BYTES
        for accesses, staged in ((reads, tiling.reads), (writes, tiling.writes)):
            for access in accesses:
                size = tiling.height * tiling.pitch * in_register(access.buffer.dtype).itemsize
                runs = split_runs(access.layout.runs(), cols) if _crossing(access) else None
                if runs and runs[0] and runs[0][-1][1] in (1, -1) and size <= room:
                    staged.append(access)
                    room -= size
        return tiling
    return None


class TileNest(ThreadNest):
    def __init__(self, kernel: Kernel, operands: Operands, threads: Threads, tiling: Tiling) -> None:
        rows, cols = operands.dims((tiling.rows, tiling.cols))
        super().__init__(kernel, operands, rows, cols, threads)
        self._tiling = tiling
        self._slot: Dim = 0

        def tile(access: Access) -> Var:
            name, length = f"{access.buffer.name}_tile", tiling.height * tiling.pitch
            return Var(name, in_register(access.buffer.dtype), length=length, mutable=True)

        self._read, self._written = ({x: tile(x) for x in accesses} for accesses in (tiling.reads, tiling.writes))

    def _input(self, access: Access, place: Place) -> Expr:
        if access not in self._read:
            return super()._input(access, place)
        if access not in place.values:
            place.values[access] = place.let(f"{access.buffer.name}_value", Load(self._read[access], self._slot))
        return place.values[access]

    def _store(self, node: Node, value: Expr, place: Place) -> Statement:
        if node.output in self._written:
            return Assign(Load(self._written[node.output], self._slot), value)
        return super()._store(node, value, place)

    def _fill(self) -> list[Statement]:
        place = Place()
        for access, tile in self._read.items():
            value = self._operands.read(access.buffer, self._index(access, place))
            place.body.append(Assign(Load(tile, self._slot), value))
        return [*self._per_row.body, *place.body]

    def _drain(self) -> list[Statement]:
        place = Place()
        for access, tile in self._written.items():
            index, value = self._index(access, place), place.let("value", Load(tile, self._slot))
            place.body.append(self._operands.write(access.buffer, index, value))
        return [*self._per_row.body, *place.body]

    def _sweep(
        self, member: Dim, corner: tuple[Dim, Dim], code: Callable[[], list[Statement]], *, is_down: bool
    ) -> list[Statement]:
        """Visits a tile's points, with neighbouring threads along its rows or down its columns."""
        tiling, step, head = self._tiling, Var("step"), list[Statement]()
        side = tiling.height if is_down else tiling.width
        near, far = (divided(head, "i", operator, step.dim * BLOCK + member, side) for operator in "%/")
        y, x = (near, far) if is_down else (far, near)
        row, col = corner[0] + y, corner[1] + x
        self._slot, self._per_row = y * tiling.pitch + x, Place()
        point = self._at(self._row_var, Index(row), self._at(self._col_var, Index(col), code()))
        edges = ((row, self._rows, tiling.height), (col, self._cols, tiling.width))
        if tests := [is_below(at, size) for at, size, side in edges if exact_quotient(size, side) is None]:
            point = [If(all_of(tests), point, [])]
        return [For(step, 0, _TILE // BLOCK, [*head, *point], unroll=True), Do(Apply("__syncthreads", (), int64))]

    def by_tiles(self) -> list[Statement]:
        tiling, top, tile, body = self._tiling, self._top.body, Var("tile"), list[Statement]()
        top += map(DeclareShared, (*self._read.values(), *self._written.values()))
        member, first = (
            divided(top, name, op, self._threads.own, BLOCK) for name, op in (("member", "%"), ("block", "/"))
        )
        down = divided(top, "down", "/", self._rows + tiling.height - 1, tiling.height)
        across = divided(top, "across", "/", self._cols + tiling.width - 1, tiling.width)
        row, col = (divided(body, "i", operator, tile.dim, across) for operator in "/%")
        corner = row * tiling.height, col * tiling.width
        if self._read:
            body += self._sweep(member, corner, self._fill, is_down=True)
        body += self._sweep(member, corner, self._whole_point, is_down=False)
        if self._written:
            body += self._sweep(member, corner, self._drain, is_down=True)
        blocks = divided(top, "blocks", "/", self._threads.count, BLOCK)
        return [*top, For(tile, first, down * across, body, blocks)]
