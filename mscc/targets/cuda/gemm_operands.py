"""Decides how each operand of a GPU's GEMM reaches shared memory: copied as it is stored, or through registers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from mscc.ir import Dim, DType
from mscc.ir.dtypes import HALVES, float32
from mscc.ir.ranges import is_multiple, likely
from mscc.kernels.buffers import Access, Buffer, Role
from mscc.kernels.prologues import copied_by, line_of, runs_in_operand
from mscc.kernels.steps import Kernel, Kind, Node
from mscc.loops.ir import HALF_NAMES, Apply, Assign, Expr, Index, Let, Statement, Var, variables_in
from mscc.loops.operands import Operands, convert
from mscc.loops.points import Place
from mscc.loops.schedule import space_of
from mscc.loops.tiled_gemm import ComputedOperand, CopiedOperand, OperandView
from mscc.primitives import Strided
from mscc.primitives.strides import Runs
from mscc.targets.cuda.nest import ONE_THREAD, ThreadNest

_CHUNK_BYTES, _MIN_COPY_BYTES = 16, 4
# For each chunk, a thread holds at most so many registers of a prologue's inputs. It loads the others late.
_MAX_HELD_WORDS = 8


class OperandLowering:
    """Lowers one side of a matmul to the type `element`. A buffer starts at a multiple of `alignment` elements."""

    def __init__(
        self, matmul: Node, side: int, element: DType, operands: Operands, alignment: Callable[[Buffer], int]
    ) -> None:
        self._operand, self._prologue, self._side = matmul.inputs[side], matmul.prologues[side], side
        self._element = element
        self._operands = operands
        self._alignment = alignment
        self._pack = _CHUNK_BYTES // element.itemsize
        self._position = [Var("matrix"), Var("line"), Var("step")]

    def lower(self) -> CopiedOperand | ComputedOperand:
        source = self._operand if self._prologue is None else copied_by(self._prologue)
        if source is not None and source.buffer.is_scalar:
            return self._computed(True, {}, [], self._operands.read(source.buffer))
        if source is None or (view := self._view(source)) is None:
            return self._from_prologue()
        is_along_depth = self._is_along_depth(source, view)
        if source.buffer.dtype is self._element and (copied := self._copied(source, view, is_along_depth)):
            return copied
        held = Var("x", source.buffer.dtype)
        return self._computed(is_along_depth, {held: self._held(source, view, is_along_depth)}, [], _widened(held))

    def _view(self, access: Access) -> OperandView | None:
        """Describes the operand itself, or an input of its prologue."""
        runs: list[Runs] | None
        if self._prologue is None:
            shape, strides = access.layout.shape, access.layout.strides
            runs = [Strided(shape[axes], strides[axes]).runs() for axes in map(slice, (0, -2, -1), (-2, -1, None))]
        else:
            runs = runs_in_operand(access, self._operand)
        if runs is None or access.buffer.is_scalar or access.buffer.role is Role.POSITIONS:
            return None
        matrices, rows, cols = ([self._operands.dims(run) for run in each] or [(1, 0)] for each in runs)
        return OperandView(self._operands.address(access), matrices, *((cols, rows) if self._side else (rows, cols)))

    def _is_along_depth(self, access: Access, view: OperandView) -> bool:
        """Chooses the direction with the widest loads, and then with the nearest and the most neighbours."""

        def merit(is_along_depth: bool) -> tuple[int, ...]:
            size, stride = (view.steps if is_along_depth else view.lines)[-1]
            distance = abs(likely(stride)) or 1 << 62
            return self._width(access, view, is_along_depth), -distance, likely(size)

        return merit(True) >= merit(False)

    def _width(self, access: Access, view: OperandView, is_along_depth: bool) -> int:
        """Counts the elements of a chunk that are certain to be adjacent and aligned."""
        sizes = _multiples_needed(view, is_along_depth)
        width = 1 if sizes is None else min(self._pack, self._alignment(access.buffer))
        while not all(is_multiple(size, width) for size in (view.data.offset, *(sizes or ()))):
            width //= 2
        return width

    def _copied(self, access: Access, view: OperandView, is_along_depth: bool) -> CopiedOperand | None:
        width, sizes = self._width(access, view, is_along_depth), _multiples_needed(view, is_along_depth)
        tested: list[Dim] = []
        if width < self._pack and sizes is not None:
            doubtful = [size for size in sizes if not is_multiple(size, self._pack)]
            is_off = isinstance(view.data.offset, int) and view.data.offset % self._pack
            if not is_off and not any(isinstance(size, int) for size in doubtful):
                tested = list(dict.fromkeys(doubtful)) or [0]  # The address is tested in any case.
        if width * self._element.itemsize < _MIN_COPY_BYTES and not tested:
            return None
        return CopiedOperand(is_along_depth, replace(view, width=width), tested)

    def _held(self, access: Access, view: OperandView, is_along_depth: bool) -> OperandView:
        """Says how a chunk is loaded into registers. Such a load cannot stop at an edge, as a copy can."""
        runs = view.steps if is_along_depth else view.lines
        (size, stride), is_adjacent = runs[-1], self._width(access, view, is_along_depth) == self._pack
        if stride == 0 and (len(runs) == 1 or is_multiple(size, self._pack)):
            return replace(view, width=0)
        return replace(view, width=self._pack if is_adjacent and is_multiple(size, self._pack) else 1)

    def _from_prologue(self) -> ComputedOperand:
        prologue, line = self._prologue, line_of(self._operand)
        assert prologue is not None and line is not None
        is_transposed, made = line[1], {node.output.buffer for node in prologue.nodes}
        is_along_depth = is_transposed == bool(self._side)
        inputs = dict.fromkeys(x for node in prologue.nodes for x in node.streamed if x.buffer not in made)
        views = {x: view for x in inputs if (view := self._view(x))}
        largest_first = sorted(views, key=lambda x: -likely(x.buffer.type.size))
        if largest_first and all(node.kind is Kind.MAP for node in prologue.nodes):  # A gather reads whole rows.
            is_along_depth = self._is_along_depth(largest_first[0], views[largest_first[0]])
        values, held, words = dict[Access, Expr](), dict[Var, OperandView](), 0
        for access in largest_first:
            view, size = self._held(access, views[access], is_along_depth), access.buffer.dtype.itemsize
            words += (self._pack // view.width if view.width else 1) * -(-max(view.width, 1) * size // 4)
            if words <= _MAX_HELD_WORDS:
                var = Var(access.buffer.name or "x", access.buffer.dtype)
                values[access], held[var] = _widened(var), view

        matrix, major, minor = (var.dim for var in self._position)
        if is_transposed != bool(self._side):
            major, minor = minor, major
        height = self._operands.dims(self._operand.layout.shape[-1 if is_transposed else -2])
        body, value = _PrologueNest(prologue, self._operands, values).element(matrix * height + major, minor)
        return self._computed(is_along_depth, held, body, value)

    def _computed(
        self, is_along_depth: bool, held: dict[Var, OperandView], body: list[Statement], value: Expr
    ) -> ComputedOperand:
        if self._element not in HALVES:
            value = convert(value, self._element)
        elif (same := next((var for var in held if value == _widened(var)), None)) and same.dtype is self._element:
            value = same
        else:
            value = Apply(f"to_{HALF_NAMES[self._element]}", (value,), self._element)
        return ComputedOperand(is_along_depth, list(held.values()), [*self._position, *held], body, value)


def _widened(var: Var) -> Expr:
    return Apply("to_float", (var,), float32) if var.dtype in HALVES else var


def _multiples_needed(view: OperandView, is_along_depth: bool) -> list[Dim] | None:
    """Lists the sizes that a wide load's length must divide, or returns None if no two elements are adjacent."""
    along, across = (view.steps, view.lines) if is_along_depth else (view.lines, view.steps)
    *outer, (size, stride) = along
    strides = [stride for _, stride in (*view.matrices, *across, *outer)]
    return None if stride != 1 else [*strides, size] if outer else strides


class _PrologueNest(ThreadNest):
    """Computes one element of an operand, and stores nothing. Some of its inputs are in registers already."""

    def __init__(self, prologue: Kernel, operands: Operands, held: dict[Access, Expr]) -> None:
        rows, cols = operands.dims(space_of(prologue))
        super().__init__(prologue, operands, rows, cols, ONE_THREAD)
        self._held = held

    def element(self, row: Dim, col: Dim) -> tuple[list[Statement], Expr]:
        *body, store = self._whole_point()
        assert isinstance(store, Assign)
        used = set(variables_in([body, store.value]))
        head = [Let(var, Index(at)) for var, at in ((self._row_var, row), (self._col_var, col)) if var in used]
        return [*head, *body], store.value

    def _input(self, access: Access, place: Place) -> Expr:
        return self._held[access] if access in self._held else super()._input(access, place)

    def _store(self, node: Node, value: Expr, place: Place) -> Statement:
        return Assign(self._col_var, value)
