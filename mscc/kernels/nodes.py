"""Turns each primitive into nodes on buffers. A view makes no node: it only changes how its buffer is seen."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, Location, Op, TensorType, Value, product, substitute
from mscc.kernels.buffers import Access, Buffer, Role
from mscc.kernels.graph import Allocate, Copy, Kernel, Kind, Node, RoutineCall, Step
from mscc.primitives import Strided

# With no more rows than this, a column's own loop beats partial results for each thread.
_FEW_ROWS = 16


class NodeBuilder:
    """Collects steps, each kernel with a single node. `fuse` then joins them."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.accesses: dict[Value, Access] = {}
        self.location: Location | None = None

    @contextmanager
    def region(self) -> Iterator[list[Step]]:
        outer, self.steps = self.steps, []
        yield self.steps
        self.steps = outer

    def dims(self, item: Any) -> Any:
        return substitute(item, self._dim)

    def _dim(self, value: Value) -> Dim:
        buffer = self.accesses[value].buffer
        assert buffer.is_scalar
        return buffer.dim if buffer.data is None else int(buffer.data.item())

    def type(self, value: Value) -> TensorType:
        return value.type.with_shape(self.dims(value.shape))

    def new_buffer(self, value: Value, role: Role = Role.TEMPORARY) -> Buffer:
        return Buffer(self.type(value), value.name, role)

    def define(self, value: Value, role: Role = Role.TEMPORARY) -> Buffer:
        buffer = self.new_buffer(value, role)
        self.accesses[value] = buffer.whole
        return buffer

    def define_all(self, values: Sequence[Value]) -> list[Buffer]:
        """Scalars first, since the others' sizes may be among them."""
        buffers = {value: self.define(value) for value in sorted(values, key=lambda value: value.rank)}
        return [buffers[value] for value in values]

    def _add(self, kind: Kind, primitive: p.Primitive, inputs: list[Access], output: Access, **details: Any) -> None:
        node = Node(kind, primitive, inputs, output, self.location, **details)
        if output.type.size != 0 and not (kind is Kind.SCATTER and node.size == 0):
            self.steps.append(Kernel([node], node.size, node.cols, [node]))
        elif not node.partial:
            self.steps.append(Allocate(output.buffer, output.layout.shape))

    def _dense_copy(self, source: Access, name: str = "") -> Access:
        copy = Buffer(source.type, name).whole
        self._add(Kind.MAP, p.identity, [source], copy)
        return copy

    def materialize(self, value: Value) -> Buffer:
        """A buffer that holds the elements of `value` in order, and nothing else."""
        access = self.accesses[value]
        return (access if access.is_whole else self._dense_copy(access, value.name)).buffer

    def contiguous(self, value: Value) -> Access:
        return Access(self.materialize(value), Strided.dense(self.accesses[value].layout.shape))

    def _in_memory(self, value: Value) -> Access:
        access = self.accesses[value]
        return self._dense_copy(access) if access.buffer.role is Role.POSITIONS else access

    def store(self, window: Access, source: Access, *, accumulate: bool = False) -> None:
        if accumulate:
            self._add(Kind.MAP, p.add, [window, source], window, partial=True)
        else:
            self._add(Kind.MAP, p.identity, [source], window, partial=True)

    def primitive(self, op: Op) -> None:
        primitive, result = op.operator, op.result
        attrs = {key: self.dims(attr) for key, attr in op.attrs.items()}
        if primitive is p.constant:
            self.accesses[result] = Buffer(result.type, "constant", Role.CONSTANT, result.data).whole
        elif primitive is p.iota:
            self._see(result, Buffer(self.type(result), role=Role.POSITIONS).whole)
        elif isinstance(primitive, p.View):
            self._view(primitive, op, attrs)
        elif isinstance(primitive, p.Elementwise):
            self._add(Kind.MAP, primitive, [self.accesses[x] for x in op.operands], self.define(result).whole)
        elif isinstance(primitive, p.Reduction):
            self._reduce(primitive, self.accesses[op.operands[0]], attrs["axes"], self.define(result))
        elif isinstance(primitive, p.Routine):
            operands = [self.contiguous(x) for x in op.operands]
            sizes = primitive.sizes(*(operand.type for operand in operands), **attrs)
            self.steps.append(RoutineCall(operands, [self.define(result)], op.location, routine=primitive, sizes=sizes))
        else:
            getattr(self, f"_{primitive.name}")(result, *op.operands, **attrs)

    def _see(self, value: Value, access: Access) -> None:
        """One element of a larger buffer is loaded at once, so that it can serve as a size or a condition."""
        is_element = access.type.size == 1 and not access.buffer.is_scalar
        self.accesses[value] = self._dense_copy(access, value.name) if is_element else access

    def _view(self, view: p.View, op: Op, attrs: dict[str, Any]) -> None:
        source = self.accesses[op.operands[0]]
        layout = view.restride(source.layout, **attrs)
        if layout is None:
            source = self._dense_copy(source)
            layout = view.restride(source.layout, **attrs)
            assert layout is not None
        access = Access(source.buffer, layout)
        if access.is_whole and not source.buffer.name:
            source.buffer.name = op.result.name
        self._see(op.result, access)

    def _reduce(self, reduction: p.Reduction, source: Access, axes: Sequence[int], result: Buffer) -> None:
        shape, strides = source.layout.shape, source.layout.strides
        real = [axis for axis in range(len(shape)) if shape[axis] != 1]
        reduced, kept = [axis for axis in real if axis in axes], [axis for axis in real if axis not in axes]
        if not kept:
            self._add(Kind.TOTAL, reduction, [source], result.whole)
        elif trailing := [axis for axis in reduced if axis > kept[-1]]:
            others = [axis for axis in reduced if axis < kept[-1]]
            rows = Buffer(source.type.with_shape(shape[: trailing[0]])) if others else result
            self._add(Kind.ROW, reduction, [source], rows.whole, cols=product(shape[trailing[0] :]))
            if others:
                self._reduce(reduction, rows.whole, others, result)
        else:
            count = product(shape[axis] for axis in reduced)
            if reduced and reduced[-1] < kept[0] and not (isinstance(count, int) and count <= _FEW_ROWS):
                self._add(Kind.COLUMN, reduction, [source], result.whole, cols=result.type.size)
                return

            def along(chosen: list[int]) -> Strided:
                return Strided(tuple(shape[a] for a in chosen), tuple(strides[a] for a in chosen), source.layout.offset)

            first = Access(source.buffer, along(kept))
            self._add(Kind.SERIAL, reduction, [first], result.whole, reduced=tuple(along(reduced).runs()))

    def _matmul(self, result: Value, a: Value, b: Value) -> None:
        inputs = [self._in_memory(a), self._in_memory(b)]
        output = self.define(result).whole
        self._add(Kind.MATMUL, p.matmul, inputs, output, cols=output.layout.shape[-1])

    def _indexed(self, table: Access, indices: Sequence[Value]) -> tuple[Access, list[Access], tuple[Dim, ...]]:
        """The table as seen from each point before indexing, the indices spread likewise, and their strides."""
        count, layout = len(indices), table.layout
        lead, rest = self.accesses[indices[0]].layout.shape, layout.shape[count:]
        offset, spread, strides = layout.offset, [], []
        for index, stride in zip(indices, layout.strides, strict=False):
            access = self.accesses[index]
            if access.buffer.is_scalar:
                offset = offset + self._dim(index) * stride
            else:
                along = Strided((*lead, *rest), (*access.layout.strides, *(0,) * len(rest)), access.layout.offset)
                spread.append(Access(access.buffer, along))
                strides.append(stride)
        seen = Strided((*lead, *rest), (*(0,) * len(lead), *layout.strides[count:]), offset)
        return Access(table.buffer, seen), spread, tuple(strides)

    def _gather(self, result: Value, x: Value, *indices: Value) -> None:
        table, spread, strides = self._indexed(self._in_memory(x), indices)
        if spread:
            self._add(Kind.GATHER, p.gather, [table, *spread], self.define(result).whole, index_strides=strides)
        else:
            self._see(result, table)

    def _writable_copy(self, result: Value, x: Value, update: Value) -> tuple[Access, Access]:
        """The buffer of `result`, filled with `x`, and an `update` that does not look into the buffer of `x`."""
        source, new = self.materialize(x), self.accesses[update]
        if new.buffer is source:
            new = self._dense_copy(new)
        self.steps.append(Copy(self.define(result), source, for_update=True))
        return self.accesses[result], new

    def _scatter(self, result: Value, x: Value, updates: Value, *indices: Value, accumulate: bool) -> None:
        target, new = self._writable_copy(result, x, updates)
        window, spread, strides = self._indexed(target, indices)
        if spread or indices[0].type.size != 1:
            details = {"index_strides": strides, "accumulate": accumulate, "partial": True}
            self._add(Kind.SCATTER, p.scatter, [new, *spread], window, **details)
        else:
            self.store(window, new, accumulate=accumulate)

    def _write_slice(
        self, result: Value, x: Value, update: Value, *, starts: Any, steps: Any, accumulate: bool
    ) -> None:
        target, new = self._writable_copy(result, x, update)
        window = Access(target.buffer, target.layout.window(starts, new.layout.shape, steps))
        self.store(window, new, accumulate=accumulate)

    def _concat(self, result: Value, *parts: Value, axis: int) -> None:
        target = self.define(result).whole
        self.steps.append(Allocate(target.buffer, target.layout.shape))
        starts: list[Dim] = [0] * result.rank
        for part in map(self.accesses.__getitem__, parts):
            shape = part.layout.shape
            self.store(Access(target.buffer, target.layout.window(tuple(starts), shape, (1,) * len(shape))), part)
            starts[axis] = starts[axis] + shape[axis]
