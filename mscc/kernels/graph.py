"""A KernelGraph holds steps that read and write buffers, in an execution order. Code generation reads it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import Device, Op, Shape, TensorType, Value, Weight
from mscc.ir.dtypes import Array
from mscc.kernels.buffers import Buffer, Role
from mscc.kernels.nodes import NodeBuilder
from mscc.kernels.steps import Copy, GraphCall, Kernel, Step, all_steps


@dataclass(eq=False)
class KernelGraph:
    """Holds one function after fusion and placement. Value and parameter nodes are Buffers, and kernels are Steps."""

    name: str = "graph"
    graph_id: int = 0
    # With the GPU, the host runs the steps, and each works on the device that holds its results.
    device: Device = Device.CPU
    # If the graph runs inside one GPU kernel, this many threads share each call of it.
    team: int | None = None
    dims: list[Buffer] = field(default_factory=list)
    inputs: list[Buffer] = field(default_factory=list)
    weights: dict[Buffer, Weight] = field(default_factory=dict)
    # The graph writes these weights.
    updated: list[Buffer] = field(default_factory=list)
    # This has the graph that computes each derived weight.
    derivations: dict[Weight, KernelGraph] = field(default_factory=dict)
    # Each result has the caller's buffer, or a temporary that `Publish` hands over.
    outputs: list[Buffer] = field(default_factory=list)
    # This is the entry's `interleaved`.
    interleaved: frozenset[int] = frozenset()
    # A callee's caller fills the outputs at these positions with the arguments at those, which `inputs` leaves out.
    aliases: dict[int, int] = field(default_factory=dict)
    # Each size of an output that follows from the dims has a primitive's name, and its operands.
    formulas: dict[Buffer, tuple[str, Shape]] = field(default_factory=dict)
    execution_order: list[Step] = field(default_factory=list)
    # The order in which the steps were added says what the graph means.
    default_order: list[Step] = field(default_factory=list)

    def steps(self) -> Iterator[Step]:
        """Yield every step of the execution order, those inside branches and loops too."""
        return all_steps(self.execution_order)

    def steps_with_callees(self) -> Iterator[Step]:
        """Yield every step of this graph, and of each graph that it calls, however indirectly."""
        seen, pending = {self}, [self]
        while pending:
            for step in pending.pop().steps():
                yield step
                if isinstance(step, GraphCall) and step.callee not in seen:
                    seen.add(step.callee)
                    pending.append(step.callee)

    @property
    def in_place_outputs(self) -> list[Buffer]:
        return [self.outputs[position] for position in self.aliases]

    def add_steps(self, steps: Sequence[Step]) -> None:
        self.default_order += steps
        self.execution_order += steps

    def set_default_order(self) -> None:
        """Make the execution order the default one."""
        self.execution_order = self.default_order[:]

    def new_value(self, value: Buffer | Any) -> Buffer:
        """Return a constant that holds an array, or that is like another constant but without its choice of storage."""
        name, data = (value.name, value.data) if isinstance(value, Buffer) else ("constant", value)
        if data is None:
            raise TypeError(f"{value} holds no data, so it cannot be a value node")
        data = np.array(data, order="C")
        return Buffer(TensorType.of(data), name, Role.CONSTANT, data)

    def new_parameter(self, like: Buffer | TensorType | Array, name: str = "") -> Buffer:
        """Add an input of this type; or, for an array or a weight, a weight that starts with its data."""
        if isinstance(like, Buffer):
            return self.new_parameter(like.type if like.data is None else like.data, name or like.name)
        name = name or f"parameter{len(self.inputs) + len(self.weights)}"
        if isinstance(like, TensorType):
            self.inputs.append(Buffer(like, name, Role.INPUT, device=self.device))
            return self.inputs[-1]
        data = np.array(like, order="C")
        weight = Buffer(TensorType.of(data), name, Role.WEIGHT, data, self.device)
        self.weights[weight] = Weight(name, weight.type)
        return weight

    def new_kernel(self, primitive: str, *operands: Buffer | Kernel, **attrs: Any) -> Kernel:
        """Add a kernel that applies a primitive, such as "add" or "matmul". A kernel stands for its output."""
        operator = p.REGISTRY.get(primitive)
        if not isinstance(operator, p.Elementwise | p.Reduction) and operator is not p.matmul:
            raise ValueError(f"`{primitive}` is not an elementwise primitive, a reduction or matmul")
        buffers = [each.output if isinstance(each, Kernel) else each for each in operands]
        if not buffers or not all(buffer.type.is_static and buffer.type.size for buffer in buffers):
            raise ValueError(f"`{primitive}` needs operands, of fixed sizes that are not zero")
        assert operator is not None
        values = [Value(buffer.type) for buffer in buffers]
        result = Value(operator.infer(*(value.type for value in values), **attrs))
        if operator is p.matmul and result.dtype not in p.matmul.NATIVE:
            raise TypeError(f"there is no matmul kernel for {result.dtype.name}; cast its operands first")
        builder = NodeBuilder(lambda value: self.device)
        builder.accesses.update(zip(values, (buffer.whole for buffer in buffers), strict=True))
        builder.primitive(Op(operator, tuple(values), attrs, [result]))
        self.add_steps(builder.steps)
        kernel = builder.steps[-1]
        assert isinstance(kernel, Kernel)
        return kernel

    def set_outputs(self, results: Sequence[Buffer | Kernel]) -> None:
        """Make these the graph's results. The copies that hand them over cost nothing where they can be coalesced."""
        old = [step for step in self.default_order if isinstance(step, Copy) and step.target in self.outputs]
        for order in (self.default_order, self.execution_order):
            order[:] = [step for step in order if step not in old]
        sources = [each.output if isinstance(each, Kernel) else each for each in results]
        if any(source.role is Role.CONSTANT for source in sources):
            raise ValueError("an output cannot be a value node")
        self.outputs = [
            Buffer(source.type, f"out{position}", Role.OUTPUT, device=source.device)
            for position, source in enumerate(sources)
        ]
        self.add_steps([Copy(output, source) for output, source in zip(self.outputs, sources, strict=True)])

    def producer(self, buffer: Buffer) -> Step | None:
        """Return the step that computes a buffer or an output, seen through copies."""
        step = next((step for step in reversed(self.default_order) if buffer in step.writes()), None)
        return self.producer(step.source) if isinstance(step, Copy) else step
