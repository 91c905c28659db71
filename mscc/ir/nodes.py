"""Defines values, operations, blocks and functions.

A region reads outer values directly. A symbolic dim is a polynomial over int64 scalar values, so sizes obey
the same scoping as everything else; a result's type may name other results of its operation.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, cast

from mscc.ir.device import Device
from mscc.ir.dims import Shape, Symbol, symbols_of
from mscc.ir.dtypes import Array, DType
from mscc.ir.location import Location
from mscc.ir.types import TensorType

Attrs: TypeAlias = dict[str, Any]


class Value(Symbol):
    """Is an SSA tensor. `data` holds its contents where they are known: for constants, and in eager execution."""

    __slots__ = ("data", "op", "type")

    def __init__(self, type: TensorType, name: str = "", data: Array | None = None) -> None:
        super().__init__(name)
        self.type = type
        self.data = data
        self.op: Op | None = None

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def rank(self) -> int:
        return len(self.type.shape)

    def made_by(self, operator: Operator) -> Op | None:
        return self.op if self.op is not None and self.op.operator is operator else None

    def __repr__(self) -> str:
        return f"%{self.name or self.serial}: {self.type}"


# It returns the values that the dims in an item mention.
values_in = cast("Callable[[object], list[Value]]", symbols_of)


class Operator:
    """Says what the IR needs to know about a kind of operation. `mscc.primitives` defines the kinds."""

    # It runs in program order, and is never dropped, merged or repeated.
    effectful = False
    # It can raise an error, so it runs even if unused, and never where the program would not run it.
    may_fail = False

    def __init__(self, name: str) -> None:
        self.name = name

    def check(self, op: Op) -> None:
        """Raises unless the operation's types agree."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.name


@dataclass(eq=False, slots=True, repr=False)
class Op:
    operator: Operator
    operands: tuple[Value, ...]
    attrs: Attrs
    results: list[Value]
    regions: tuple[Block, ...] = ()
    location: Location | None = None

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    @property
    def device(self) -> Device | None:
        """Returns the device on which the user placed the operation, if any."""
        return None if self.location is None else self.location.device

    @property
    def effectful(self) -> bool:
        return self.operator.effectful or any(op.effectful for region in self.regions for op in region.ops)

    def uses(self) -> list[Value]:
        """Returns every outer value that the operation reads: operands, dims, and what its regions capture."""
        used = [*self.operands, *values_in(tuple(self.attrs.values()))] if self.attrs else [*self.operands]
        for result in self.results:
            if sizes := values_in(result.type.shape):
                used += [size for size in sizes if size.op is not self]
        for region in self.regions:
            used += region.captures()
        return used

    def __repr__(self) -> str:
        return f"{self.results} = {self.operator}{self.operands}"


@dataclass(eq=False, slots=True, repr=False)
class Block:
    params: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    # This is the builder's table for CSE.
    expressions: dict[Hashable, Op] = field(default_factory=dict)

    def captures(self) -> list[Value]:
        """Returns the outer values that the block reads, in order of first use."""
        defined = set(self.params)
        read = dict.fromkeys(value for param in self.params for value in values_in(param.shape))
        for op in self.ops:
            read.update(dict.fromkeys(op.uses()))
            defined.update(op.results)
        read.update(dict.fromkeys(self.results))
        return [value for value in read if value not in defined]

    def blocks(self) -> Iterator[Block]:
        """Yields this block, and then those inside it as they are by then."""
        yield self
        for op in self.ops:
            for region in op.regions:
                yield from region.blocks()

    def readers(self) -> Counter[Value]:
        """Counts for each value the operations here that read it, and the results that it is."""
        return Counter(value for op in self.ops for value in set(op.uses())) + Counter(self.results)

    def walk(self) -> Iterator[Op]:
        for op in self.ops:
            yield op
            for region in op.regions:
                yield from region.walk()


@dataclass(eq=False, repr=False)
class Function:
    """Names a block that captures nothing."""

    name: str
    body: Block = field(default_factory=Block)
    # This runs the function, and those derived from it, as compiled code. Without it, the interpreter does.
    runner: Callable[[Function, Sequence[Array]], Sequence[Array]] | None = None
    # This caches the functions that transforms made from this one, so that recursion ends and work is not repeated.
    derived: dict[Hashable, Function] = field(default_factory=dict)
    # If the function runs inside one GPU kernel, this many threads share each call of it.
    team: int | None = None

    def reachable(self) -> list[Function]:
        """Returns this function and every function that it may call."""
        found, seen = [self], {self}
        for function in found:
            for op in function.body.walk():
                if "callee" in op.attrs and (callee := op.attrs["callee"]) not in seen:
                    found.append(callee)
                    seen.add(callee)
        return found

    def __repr__(self) -> str:
        return f"@{self.name}"


@dataclass(eq=False)
class Weight:
    """Describes a tensor that lives between calls. Entries that share a weight share the object."""

    name: str
    type: TensorType
    # Its owner reports writes, so what is derived from it may be kept between calls.
    reports_writes: bool = True
    # If set, the weight is no part of the model's state, but is computed from others whenever they have changed.
    derivation: Derivation | None = None
    # If set, its owner asks that it be quantized to so many bits.
    bits: int | None = None
    # If set, it holds a quantized weight's codes, which this describes for its files.
    layout: dict[str, Any] | None = None
    # If set, the weight is another one, in the packed form in which a package holds that.
    packing: Packing | None = None
    # If set, the weight is transient: a package's files leave it out, and each element starts as these bytes.
    fill: bytes | None = None


@dataclass(frozen=True)
class Packing:
    """Says how `source` makes a GEMM's right operand. `Packing` in the runtime's `core/program.h` has the details."""

    source: Weight
    depth: int
    cols: int
    has_column_lines: bool
    taps: int
    # The source has bytes, and four steps of the depth make a word.
    in_words: bool = False


@dataclass(frozen=True)
class Derivation:
    """Says that a weight is `function(*sources)`. Functions with one `formula` are the same."""

    function: Function = field(compare=False)
    formula: Hashable
    sources: tuple[Weight, ...]


@dataclass(eq=False)
class Entry:
    """Describes a function that the outside world calls.

    Its parameters are run-time dims, then inputs, then weights. Its results are outputs, then the new
    value of each weight in `updated`.
    """

    function: Function
    dim_count: int
    weights: list[Weight]
    updated: list[Weight]
    # If set, it may keep derived weights between calls. A callee, which passes see as an Entry too, may not.
    keeps_derived: bool = True
    # Among its inputs and then its outputs, these are complex outside, and have a last axis for their parts inside.
    interleaved: frozenset[int] = frozenset()

    @property
    def name(self) -> str:
        return self.function.name

    @property
    def dims(self) -> list[Value]:
        return self.function.body.params[: self.dim_count]

    @property
    def inputs(self) -> list[Value]:
        params = self.function.body.params
        return params[self.dim_count : len(params) - len(self.weights)]

    @property
    def weight_params(self) -> list[Value]:
        params = self.function.body.params
        return params[len(params) - len(self.weights) :]

    @property
    def outputs(self) -> list[Value]:
        results = self.function.body.results
        return results[: len(results) - len(self.updated)]

    @property
    def updates(self) -> list[Value]:
        results = self.function.body.results
        return results[len(results) - len(self.updated) :]
