"""Turns each primitive into nodes on buffers. A view makes no node: it only changes how its buffer is seen."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from mscc import primitives as p
from mscc.ir import Block, Device, Dim, DType, Location, Op, Shape, TensorType, Value, product, substitute, symbols_of
from mscc.ir.ranges import exceeds, likely
from mscc.kernels.buffers import Access, Buffer, Role
from mscc.kernels.steps import Allocate, Copy, Kernel, Kind, Node, RoutineCall, ScoreReduction, Step
from mscc.kernels.windows import windowed_loops
from mscc.kernels.write_backs import WriteBacks
from mscc.primitives import Strided
from mscc.primitives.contractions import Padding, loop_sizes

# With no more rows than this, a column's own loop beats partial results for each thread.
_FEW_ROWS = 16
# An operand whose elements are each read this often repays a copy in the order of the vector lanes.
_MIN_REUSE = 2
# A smaller tensor is filled faster than its borders are.
_MIN_PADDED_SIZE = 4096
# Up to this size, one copy of a whole buffer between devices costs less than two of its parts.
_COPIED_WHOLE_BYTES = 1 << 16


@dataclass
class _Region:
    steps: list[Step] = field(default_factory=list)
    is_loop: bool = False
    # These have been copied to the other device by now.
    mirrors: dict[Access, Buffer] = field(default_factory=dict)


class NodeBuilder:
    """Collects steps, each kernel with a single node. `fuse` then joins them.

    A node runs on the device of its output. An input that is on the other device is copied over, once.
    """

    def __init__(self, device_of: Callable[[Value], Device]) -> None:
        self.accesses: dict[Value, Access] = {}
        self.location: Location | None = None
        self._device_of = device_of
        self._regions = [_Region()]
        self.write_backs = WriteBacks(Block(), self.accesses)
        # A GPU needs one row of a scatter for each index. A CPU does better to follow the target's own order.
        self.scatters_by_rows = False
        # This has the depth of the region in which each buffer gets its contents.
        self.depths: dict[Buffer, int] = {}

    @property
    def steps(self) -> list[Step]:
        return self._regions[-1].steps

    @contextmanager
    def region(self, carries: Sequence[Buffer] | None = None) -> Iterator[list[Step]]:
        """Collects the steps of a branch's arm, or with `carries` of a loop's body."""
        self.depths.update(dict.fromkeys(carries or (), len(self._regions)))
        self._regions.append(_Region(is_loop=carries is not None))
        yield self.steps
        self._regions.pop()
        self.depths.update(dict.fromkeys(carries or (), len(self._regions) - 1))

    def _buffer(self, type: TensorType, name: str, device: Device, role: Role = Role.TEMPORARY) -> Buffer:
        buffer = Buffer(type, name, role, device=device)
        self.depths[buffer] = len(self._regions) - 1
        return buffer

    def on(self, device: Device, access: Access) -> Access:
        """Returns an access to the same elements that a node on `device` can read."""
        buffer = access.buffer
        if buffer.device is device or buffer.is_everywhere:
            return access
        size, seen = buffer.type.size, product(size for size, stride in access.layout.runs() if stride != 0)
        is_small = isinstance(size, int) and size * buffer.dtype.itemsize <= _COPIED_WHOLE_BYTES
        if is_small or seen == size or self._mirror_of(buffer.whole) is not None:
            return Access(self._mirror(buffer.whole, device), access.layout)
        return self._mirror(access, device).whole

    def _mirror_of(self, access: Access) -> Buffer | None:
        return next((region.mirrors[access] for region in self._regions if access in region.mirrors), None)

    def _mirror(self, access: Access, device: Device) -> Buffer:
        """Copies `access` to `device`, ahead of every loop in which it is invariant."""
        if (known := self._mirror_of(access)) is not None:
            return known
        everything, is_whole = self._regions, access == access.buffer.whole
        born = self.depths.get(access.buffer, 0) if is_whole or not any(access.sizes()) else len(everything)
        loops = (depth for depth, region in enumerate(everything) if depth > born and region.is_loop)
        self._regions = everything[: next(loops, None)]
        source = access.buffer if is_whole else self._dense_copy(access, access.buffer.device).buffer
        mirror = self._regions[-1].mirrors[access] = self._buffer(source.type, access.buffer.name, device)
        self.steps.append(Copy(mirror, source))
        self._regions = everything
        return mirror

    def dims(self, item: Any) -> Any:
        return substitute(item, self._dim)

    def _dim(self, value: Value) -> Dim:
        buffer = self.accesses[value].buffer
        assert buffer.is_scalar
        return buffer.dim if buffer.data is None else int(buffer.data.item())

    def type(self, value: Value) -> TensorType:
        return value.type.with_shape(self.dims(value.shape))

    def new_buffer(self, value: Value, role: Role = Role.TEMPORARY) -> Buffer:
        buffer = self._buffer(self.type(value), value.name, self._device_of(value), role)
        buffer.range = value.range
        return buffer

    def define(self, value: Value, role: Role = Role.TEMPORARY) -> Buffer:
        buffer = self.new_buffer(value, role)
        self.accesses[value] = buffer.whole
        return buffer

    def define_all(self, values: Sequence[Value]) -> list[Buffer]:
        """Defines the values, scalars first, since the others' sizes may be among them."""
        buffers = {value: self.define(value) for value in sorted(values, key=lambda value: value.rank)}
        return [buffers[value] for value in values]

    def _add(self, kind: Kind, primitive: p.Primitive, inputs: list[Access], output: Access, **details: Any) -> None:
        inputs = [self.on(output.buffer.device, access) for access in inputs]
        node = Node(kind, primitive, inputs, output, self.location, **details)
        if output.type.size != 0 and not (kind is Kind.SCATTER and node.size == 0):
            self.steps.append(Kernel([node], node.size, node.cols, [node]))
        elif not node.partial:
            self.steps.append(Allocate(output.buffer, output.layout.shape))

    def _dense_copy(self, source: Access, device: Device, name: str = "") -> Access:
        copy = self._buffer(source.type, name, device).whole
        self._add(Kind.MAP, p.identity, [source], copy)
        return copy

    def materialize(self, value: Value, device: Device) -> Buffer:
        """Returns a buffer on `device` that holds the elements of `value` in order, and nothing else."""
        access = self.on(device, self.accesses[value])
        is_ready = access.is_whole and access.buffer.device is device
        return (access if is_ready else self._dense_copy(access, device, value.name)).buffer

    def contiguous(self, value: Value, device: Device) -> Access:
        return Access(self.materialize(value, device), Strided.dense(self.accesses[value].layout.shape))

    def _in_order(self, value: Value, device: Device) -> Access:
        """A routine only reads, so it needs no copy of a buffer whose run-time size is written in another form."""
        access = self.on(device, self.accesses[value])
        layout, buffer = access.layout, access.buffer
        is_stored = buffer.device is device and buffer.role is not Role.POSITIONS and not buffer.is_scalar
        if is_stored and layout.offset == 0 and layout.is_contiguous and not isinstance(access.size, int):
            return Access(buffer, Strided.dense(layout.shape))
        return self.contiguous(value, device)

    def _in_memory(self, value: Value, device: Device) -> Access:
        access = self.on(device, self.accesses[value])
        return self._dense_copy(access, device) if access.buffer.role is Role.POSITIONS else access

    def store(self, window: Access, source: Access, *, accumulate: bool = False, is_own: bool = False) -> None:
        if accumulate:
            self._add(Kind.MAP, p.add, [window, source], window, partial=True)
        else:
            self._add(Kind.MAP, p.identity, [source], window, partial=True, is_own=is_own)

    def primitive(self, op: Op) -> None:
        primitive, result = op.operator, op.result
        attrs = {key: self.dims(attr) for key, attr in op.attrs.items()}
        if primitive is p.constant:
            self.accesses[result] = Buffer(result.type, op.attrs["value"].name, Role.CONSTANT, result.data).whole
        elif primitive is p.iota:
            self._see(result, Buffer(self.type(result), role=Role.POSITIONS).whole)
        elif isinstance(primitive, p.View):
            self._view(primitive, op, attrs)
        elif isinstance(primitive, p.Elementwise):
            self._add(Kind.MAP, primitive, [self.accesses[x] for x in op.operands], self.define(result).whole)
        elif isinstance(primitive, p.Reduction):
            source = self.on(self._device_of(result), self.accesses[op.operands[0]])
            self._reduce(primitive, source, attrs["axes"], self.define(result))
        elif isinstance(primitive, p.Routine):
            operands = [self._in_order(x, self._device_of(result)) for x in op.operands]
            sizes = primitive.sizes(*(operand.type for operand in operands), **attrs)
            self.steps.append(RoutineCall(operands, [self.define(result)], op.location, routine=primitive, sizes=sizes))
        elif isinstance(primitive, p.Matmul):
            self._gemm(primitive, result, op.operands)
        else:
            getattr(self, f"_{primitive.name}")(result, *op.operands, **attrs)

    def score_reduction(self, op: Op) -> None:
        plan, gpu = op.attrs["plan"], Device.GPU
        lines = [self._in_memory(x, gpu) for x in op.operands[: plan.line_count]]
        lines = [x if x.layout.strides[-1] == 1 and not x.buffer.is_scalar else self._dense_copy(x, gpu) for x in lines]
        tensors = [self.on(gpu, self.accesses[x]) for x in op.operands[plan.line_count :]]
        self.steps.append(ScoreReduction([*lines, *tensors], self.define_all(op.results), op.location, plan=plan))

    def _see(self, value: Value, access: Access) -> None:
        """Binds `value` to a view. A single element is loaded at once, so that it can be a size or a condition."""
        is_element = access.type.size == 1 and not access.buffer.is_scalar and access.buffer.device is Device.CPU
        if is_element or (value in self.write_backs.copied_views and not access.buffer.is_everywhere):
            access = self._dense_copy(access, access.buffer.device, value.name)
        self.accesses[value] = access

    def _view(self, view: p.View, op: Op, attrs: dict[str, Any]) -> None:
        source = self.accesses[op.operands[0]]
        layout = view.restride(source.layout, **attrs)
        if layout is None:
            device = self._device_of(op.result) if source.buffer.is_everywhere else source.buffer.device
            source = self._dense_copy(source, device)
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
        may_reorder = not reduction.is_ordered(result.dtype)
        if may_reorder and not kept:
            self._add(Kind.TOTAL, reduction, [source], result.whole)
        elif may_reorder and (trailing := [axis for axis in reduced if axis > kept[-1]]):
            others = [axis for axis in reduced if axis < kept[-1]]
            rows = self._buffer(source.type.with_shape(shape[: trailing[0]]), "", result.device) if others else result
            self._add(Kind.ROW, reduction, [source], rows.whole, cols=product(shape[trailing[0] :]))
            if others:
                self._reduce(reduction, rows.whole, others, result)
        else:
            count = product(shape[axis] for axis in reduced)
            has_few_rows = not exceeds(count, _FEW_ROWS)
            if may_reorder and reduced and reduced[-1] < kept[0] and not has_few_rows:
                self._add(Kind.COLUMN, reduction, [source], result.whole, cols=result.type.size)
                return

            def along(chosen: list[int]) -> Strided:
                return Strided(tuple(shape[a] for a in chosen), tuple(strides[a] for a in chosen), source.layout.offset)

            first = Access(source.buffer, along(kept))
            self._add(Kind.SERIAL, reduction, [first], result.whole, reduced=tuple(along(reduced).runs()))

    def _gemm(self, primitive: p.Matmul, result: Value, operands: Sequence[Value]) -> None:
        device = self._device_of(result)
        inputs = [self._in_memory(x, device) for x in operands]
        if device is Device.CPU:  # A GPU's GEMM takes its operands as they are stored.
            inputs = [self._converted(x, result.dtype, device) for x in inputs]
        output = self.define(result).whole
        self._add(Kind.MATMUL, primitive, inputs, output, cols=output.layout.shape[-1])

    def _converted(self, access: Access, dtype: DType, device: Device) -> Access:
        """Converts each distinct element of a matrix once, in the order of its memory. Fusion makes that a prologue."""
        if access.buffer.dtype is dtype:
            return access
        shape, strides = access.layout.shape, access.layout.strides
        *batch, rows, cols = range(len(shape))
        order = (*batch, cols, rows) if strides[rows] == 1 != strides[cols] else (*batch, rows, cols)
        distinct = tuple(1 if stride == 0 else size for size, stride in zip(shape, strides, strict=True))
        source = p.permute.restride(Strided(distinct, strides, access.layout.offset), axes=order)
        copy = self._buffer(TensorType(dtype, source.shape), "", device).whole
        self._add(Kind.MAP, p.cast, [Access(access.buffer, source)], copy)
        return Access(copy.buffer, p.permute.restride(copy.layout, axes=order).broadcast(shape))

    def _contract(self, result: Value, *operands: Value, subscripts: p.Subscripts, **attrs: Any) -> None:
        """Gives each element of the result loops of its own. The windows are views, unless the target guards them."""
        if attrs["padding"]:
            self._contract_windows(result, operands, subscripts, attrs["padding"])
            return
        device, output, inputs, strides = self._device_of(result), self.define(result).whole, [], []
        sizes = loop_sizes(subscripts, [*(self.accesses[x].layout.shape for x in operands), output.layout.shape])
        for x, labels in zip(operands, subscripts, strict=False):
            access = self._in_memory(x, device)
            is_scattered = labels[-1:] == subscripts.result[-1:] and access.layout.strides[-1] not in (0, 1)
            if is_scattered and _MIN_REUSE * likely(access.type.size) <= likely(output.type.size):
                access = self._dense_copy(access, device)
            strides.append(dict(zip(labels, access.layout.strides, strict=True)))
            along = tuple(strides[-1].get(label, 0) for label in subscripts.result)
            inputs.append(Access(access.buffer, Strided(output.layout.shape, along, access.layout.offset)))
        loops = (label for label in sizes if label not in subscripts.result)
        reduced = tuple((sizes[label], *(own[label] for own in strides)) for label in loops)
        self._add(Kind.SERIAL, p.contract, inputs, output, reduced=reduced)

    def _contract_windows(
        self, result: Value, operands: Sequence[Value], subscripts: p.Subscripts, padding: Padding
    ) -> None:
        device, output = self._device_of(result), self.define(result).whole
        inputs = [self._in_memory(x, device) for x in operands]
        for at, (access, own) in enumerate(zip(inputs, subscripts, strict=False)):
            is_scattered = own[-1:] == subscripts.result[-1:] and access.layout.strides[-1] not in (0, 1)
            if is_scattered and _MIN_REUSE * likely(access.type.size) <= likely(output.type.size):
                inputs[at] = self._dense_copy(access, device)
        inputs, reduced, windows = windowed_loops(inputs, output.layout.shape, subscripts, padding)
        self._add(Kind.SERIAL, p.contract, inputs, output, reduced=reduced, windows=windows)

    def _indexed(self, table: Access, indices: Sequence[Value], axes: p.Axes) -> tuple[Access, list[Access], Shape]:
        """Returns the table as each point sees it before indexing, the indices broadcast likewise, and their strides.

        An index that is a scalar only moves the table.
        """
        layout, index_shape = table.layout, self.accesses[indices[0]].layout.shape
        shape = p.gathered_axes(layout.shape, index_shape, axes)
        offset, tensors, strides = layout.offset, [], []
        for index, axis in zip(indices, axes, strict=True):
            access = self.accesses[index]
            if access.buffer.is_scalar:
                offset = offset + self._dim(index) * layout.strides[axis]
            else:
                along = p.gathered_axes((0,) * len(layout.shape), access.layout.strides, axes)
                tensors.append(Access(access.buffer, Strided(shape, along, access.layout.offset)))
                strides.append(layout.strides[axis])
        seen = Strided(shape, p.gathered_axes(layout.strides, (0,) * len(index_shape), axes), offset)
        return Access(table.buffer, seen), tensors, tuple(strides)

    def _gather(self, result: Value, x: Value, *indices: Value, axes: p.Axes) -> None:
        table, tensors, strides = self._indexed(self._in_memory(x, self._device_of(result)), indices, axes)
        if tensors:
            self._add(Kind.GATHER, p.gather, [table, *tensors], self.define(result).whole, index_strides=strides)
        else:
            self._see(result, table)

    def _writable_copy(self, result: Value, x: Value, update: Value) -> tuple[Access, Access]:
        """Returns the access of `result`, filled with `x`, and an `update` that does not alias the buffer of `x`."""
        device, new = self._device_of(result), self.accesses[update]
        if self.write_backs.writes_through(result, device) and not self.accesses[x].is_whole:
            source = self.accesses[x].buffer
            self.accesses[result] = Access(self._buffer(source.type, source.name, device), self.accesses[x].layout)
        else:
            source = self.materialize(x, device)
            self.define(result)
        if (new := self.on(device, new)).buffer is source:
            new = self._dense_copy(new, device)
        self.steps.append(Copy(self.accesses[result].buffer, source, for_update=True))
        return self.accesses[result], new

    def _scatter(
        self, result: Value, x: Value, updates: Value, *indices: Value, axes: p.Axes, accumulate: bool
    ) -> None:
        window, tensors, _ = self._indexed(self.accesses[x], indices, axes)
        is_slice = not tensors and indices[0].type.size == 1
        if is_slice and self.write_backs.is_done(result, window.layout):
            return
        target, new = self._writable_copy(result, x, updates)
        window, tensors, strides = self._indexed(target, indices, axes)
        if is_slice:
            self.store(window, new, accumulate=accumulate)
            return
        for at, index in enumerate(tensors):
            if index.buffer.role is Role.CONSTANT and target.buffer.device is Device.GPU:
                # The host may have to pass it to an undo log, and has no address for a constant on the GPU.
                tensors[at] = Access(self._dense_copy(index.buffer.whole, Device.GPU).buffer, index.layout)
        rank, shape = indices[0].rank, window.layout.shape
        order = p.index_axes_first(len(shape), rank, axes)
        count, size = (product(shape[axis] for axis in part) for part in (order[:rank], order[rank:]))
        if self.scatters_by_rows:
            window, new, *tensors = (
                Access(each.buffer, p.permute.restride(each.layout, axes=order)) for each in (window, new, *tensors)
            )
        details = {"index_strides": strides, "update_count": count, "update_size": size}
        self._add(Kind.SCATTER, p.scatter, [new, *tensors], window, accumulate=accumulate, partial=True, **details)

    def _write_slice(
        self, result: Value, x: Value, update: Value, *, starts: Any, steps: Any, accumulate: bool
    ) -> None:
        is_padding = self.accesses[x].buffer.is_scalar and not accumulate and set(steps) == {1}
        if is_padding and not any(
            symbols_of((starts, tuple(a - b for a, b in zip(x.shape, update.shape, strict=True))))
        ):
            if _MIN_PADDED_SIZE <= likely(x.type.size) <= 2 * likely(update.type.size):
                self._pad(self.define(result).whole, self.accesses[x].buffer, self.accesses[update], starts)
                return
        sizes = self.accesses[update].layout.shape
        if not self.write_backs.is_done(result, self.accesses[x].layout.window(starts, sizes, steps)):
            target, new = self._writable_copy(result, x, update)
            self.store(Access(target.buffer, target.layout.window(starts, sizes, steps)), new, accumulate=accumulate)

    def _pad(self, target: Access, fill: Buffer, inner: Access, starts: Shape) -> None:
        """Fills only the border: for each axis, what lies before and after `inner`, within the earlier axes."""
        self.steps.append(Allocate(target.buffer, target.layout.shape))
        whole, sizes, ones = target.layout.shape, inner.layout.shape, (1,) * len(starts)
        for axis, (start, size) in enumerate(zip(starts, sizes, strict=True)):
            for begin, length in ((0, start), (start + size, whole[axis] - start - size)):
                corner, shape = (
                    (*starts[:axis], begin, *(0 for _ in ones[axis + 1 :])),
                    (*sizes[:axis], length, *whole[axis + 1 :]),
                )
                border = Access(target.buffer, target.layout.window(corner, shape, ones))
                self.store(border, Access(fill, Strided(shape, (0,) * len(shape))), is_own=True)
        self.store(Access(target.buffer, target.layout.window(starts, sizes, ones)), inner, is_own=True)

    def _concat(self, result: Value, *parts: Value, axis: int) -> None:
        target = self.define(result).whole
        self.steps.append(Allocate(target.buffer, target.layout.shape))
        starts: list[Dim] = [0] * result.rank
        for part in map(self.accesses.__getitem__, parts):
            shape = part.layout.shape
            self.store(
                Access(target.buffer, target.layout.window(tuple(starts), shape, (1,) * len(shape))), part, is_own=True
            )
            starts[axis] = starts[axis] + shape[axis]
