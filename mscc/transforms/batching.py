"""Implements vmap: rewrites a block for one example into code for a batch. The batch axis always leads.

An ordinary operation becomes its batched form. What differs from example to example in its control flow or its
sizes is cut out as a function, which `per_example` runs across vector lanes or across threads.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from mscc import primitives as p
from mscc.ir import Block, Dim, Op, TensorType, Value, current_builder
from mscc.ir.nodes import values_in
from mscc.transforms.dataflow import chosen, controls, flows, reach
from mscc.transforms.outline import computed_ahead, outline, with_sizes
from mscc.transforms.rewriter import Rewriter


def varying_values(block: Block, mapped: Iterable[Value]) -> set[Value]:
    """Returns the values that may differ from example to example."""

    def edges() -> Iterator[tuple[Sequence[Value], Sequence[Value]]]:
        yield from flows(block.ops)
        for op in block.walk():
            carries = op.regions[0].params[1:] if op.operator is p.loop else []
            yield controls(op) if op.regions else list(op.uses()), [*op.results, *carries]
            if op.operator is p.loop:
                yield from (([final], [carry]) for final, carry in zip(op.results[1:], carries, strict=False))

    # A callback may give each example something else, whatever its operands are.
    drawn = [
        result for op in block.walk() if op.results and not op.regions and p.calls_back(op) for result in op.results
    ]
    return reach([*mapped, *drawn], edges())


class Batcher(Rewriter):
    def __init__(self, size: Dim, varying: set[Value], outer: Batcher | None = None) -> None:
        super().__init__(outer)
        self.size = size
        self.varying = varying

    def type(self, value: Value) -> TensorType:
        own = super().type(value)
        return own.with_shape((self.size, *own.shape)) if value in self.varying else own

    def batched(self, value: Value) -> Value:
        return self.read(value) if value in self.varying else p.repeat_leading(self.read(value), self.size)

    def read_like(self, values: Iterable[Value], targets: Iterable[Value]) -> list[Value]:
        """Reads each value, with the batch axis if its target has one."""
        pairs = zip(values, targets, strict=True)
        return [self.batched(value) if target in self.varying else self.read(value) for value, target in pairs]

    def has_varying_size(self, value: Value) -> bool:
        return not self.varying.isdisjoint(values_in(value.shape))

    def inline(self, block: Block) -> list[Value]:
        start = 0
        while start < len(block.ops):
            end = self._end_of_span(block, start)
            if end is None:
                self.ops(block.ops[start : start + 1])
            else:
                with current_builder().at(block.ops[start].location):
                    self._per_example(block, start, end)
            start = start + 1 if end is None else end
        return self.read_all(block.results)

    def _end_of_span(self, block: Block, start: int) -> int | None:
        """Returns the end of the operations that must run example by example, if they begin at `start`."""
        op = block.ops[start]
        is_opaque = isinstance(op.operator, p.Call | p.Effect) and not self.varying.isdisjoint(op.uses())
        has_varying_dims = not self.varying.isdisjoint(values_in(tuple(op.attrs.values())))
        ragged = set(filter(self.has_varying_size, op.results))
        calls_back = op.effectful and p.calls_back(op)
        if not (is_opaque or has_varying_dims or ragged or calls_back or not self.varying.isdisjoint(controls(op))):
            return None
        end = start + 1
        for position in range(end, len(block.ops) if ragged or calls_back else end):
            later = block.ops[position]
            # Callbacks pass objects to each other in Python, so all those of one example run before the next one's.
            if not ragged.isdisjoint(later.uses()) or (later.effectful and p.calls_back(later)):
                ragged.update(
                    v for each in block.ops[end : position + 1] for v in each.results if self.has_varying_size(v)
                )
                end = position + 1
        return end

    def _per_example(self, block: Block, start: int, end: int) -> None:
        from mscc.transforms.per_example import run_per_example  # It builds on this class.

        ops = block.ops[start:end]
        later = {*block.results, *(value for op in block.ops[end:] for value in op.uses())}
        later.update([size for value in later for size in values_in(value.shape)])
        results = [result for op in ops for result in op.results if result in later]
        for result in filter(self.has_varying_size, results):
            place = result.op and result.op.location
            raise ValueError(
                f"the size of the tensor made at {place} may differ from example to example, so vmap cannot stack it; "
                "reduce it, or use a mask and a fixed size"
            )
        own = [result for result in results if result in self.varying]
        example = Block([], ops, own)
        if shared := [result for result in results if result not in self.varying]:
            # What merely lies inside the span is the same for every example, and may be the size of a result.
            ahead = computed_ahead(ops, shared, self.varying)
            self.ops(ahead.ops)
            self.bind(shared, self.read_all(ahead.results))
            example = with_sizes(example, dict(zip(shared, ahead.results, strict=True)))
        name = f"{ops[0].location.function if ops[0].location else 'vmap'}_example"
        function, captures = outline(name, example)
        mapped, operands = tuple(value in self.varying for value in captures), self.read_all(captures)

        def run() -> list[Value]:
            return run_per_example(function, operands, self.size, mapped)

        if (trigger := self._trigger(ops)) is not None:
            p.branch(p.reduce_any(trigger, axes=(0,)), run, list)
        else:
            self.bind(own, run())

    def _trigger(self, ops: list[Op]) -> Value | None:
        """Returns the examples that enter a branch which only reports, such as an `assert`; for other code, None."""
        op = ops[0]
        if len(ops) > 1 or op.operator is not p.cond or op.results or all(arm.ops for arm in op.regions):
            return None
        condition = self.read(op.operands[0])
        return condition if op.regions[0].ops else p.logical_not(condition)

    def op(self, op: Op) -> Sequence[Value]:
        if self.varying.isdisjoint(op.results):
            return super().op(op)
        if isinstance(op.operator, p.Primitive):
            mapped = [operand in self.varying for operand in op.operands]
            return [op.operator.batch_some(self.size, self.read_all(op.operands), mapped, self.attrs(op))]
        return self._custom_gradient(op) if op.operator is p.custom_gradient else super().op(op)

    def cond(self, op: Op) -> Sequence[Value]:
        def arm(block: Block) -> list[Value]:
            self.inline(block)
            return self.read_like(block.results, op.results)

        return p.branch(self.read(op.operands[0]), lambda: arm(op.regions[0]), lambda: arm(op.regions[1]))

    def loop(self, op: Op) -> Sequence[Value]:
        (body,) = op.regions
        end = len(body.params)
        block = Block(self.fresh_params(body.params))
        with current_builder().inside(block):
            self.inline(body)
            block.results = self.read_like(body.results, op.results)
        limit, proceed, *initials = self.read_like(op.operands, [op.results[0], *op.results[:end]])
        results = p.loop(limit, proceed, initials, block).results
        pairs = zip(results[end:], op.results[end:], strict=True)
        return [*results[:end], *(p.move_axis(stack, 1, 0) if old in self.varying else stack for stack, old in pairs)]

    def _custom_gradient(self, op: Op) -> Sequence[Value]:
        inputs, outputs = p.custom_gradient.split(op)
        # Sizes stay as they are; every other input gets the axis, since each example has its own cotangent for it.
        has_axis = [value in self.varying or value.dtype.is_inexact for value in inputs]

        def rule(inputs: Sequence[Value], outputs: Sequence[Value], cotangents: Sequence[Value]) -> list[Value | None]:
            size = outputs[0].shape[0]
            batched = [*chosen(inputs, has_axis), *outputs, *cotangents]
            examples = {value: Value(value.type.with_shape(value.shape[1:])) for value in batched}
            block = Block(list(examples.values()))
            with current_builder().inside(block):
                parts = op.attrs["rule"](
                    *([examples.get(v, v) for v in each] for each in (inputs, outputs, cotangents))
                )
            block.results = [part for part in parts if part is not None]
            found = iter(batch_block(block, size, {example: value for value, example in examples.items()}))
            return [None if part is None else _with_axis(*next(found), size) for part in parts]

        operands = [
            self.batched(value) if axis else self.read(value) for value, axis in zip(inputs, has_axis, strict=True)
        ]
        return p.custom_gradient(operands, [self.batched(value) for value in outputs], rule)


def _with_axis(value: Value, is_mapped: bool, size: Dim) -> Value:
    return value if is_mapped else p.repeat_leading(value, size)


def batch_block(block: Block, size: Dim, batched: Mapping[Value, Value]) -> list[tuple[Value, bool]]:
    """Emits `block` for `size` examples. `batched` has all examples of each value that differs among them.

    Gives each result, and whether it has the batch axis.
    """
    batcher = Batcher(size, varying_values(block, batched))
    batcher.values.update(batched)
    return list(zip(batcher.inline(block), (result in batcher.varying for result in block.results), strict=True))
