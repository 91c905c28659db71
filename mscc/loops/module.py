"""Describes everything that one library holds, in the loop IR."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from mscc.ir import Dim, DType, Location, Shape, Weight
from mscc.ir.dtypes import Array
from mscc.ir.nodes import Derivation, Packing
from mscc.kernels import KernelGraph
from mscc.kernels.steps import Step
from mscc.loops.host import Derive
from mscc.loops.ir import Apply, Gemm, Index, Let, Procedure, Statement, Var, all_statements
from mscc.primitives import Action

WEIGHT_ADDRESS = "model.weight"


class Formula(Var):
    """Names a size that a function of the runtime computes from an entry's dims. The name is that call, as text."""

    __slots__ = ("arguments", "function")

    def __init__(self, function: str, arguments: Shape) -> None:
        super().__init__(f"{function}({', '.join(map(str, arguments))})")
        self.function = function
        self.arguments = arguments


@dataclass
class Argument:
    """Describes a driver's input or output. Without a shape, its size depends on data, and the library holds it."""

    var: Var
    rank: int
    shape: Shape | None
    on_gpu: bool = False
    # The variable then points to the parts.
    is_complex: bool = False

    @property
    def dtype(self) -> DType:
        return self.var.dtype.complex if self.is_complex else self.var.dtype


@dataclass
class Storage:
    """Lists a driver's temporaries on one device: pointers with their offsets in the arena, and those of slots."""

    arena: list[tuple[Var, int]]
    slots: list[Var]
    arena_bytes: int
    slot_count: int
    # The undo logs that lie apart from the arena, with their offsets.
    logs: list[tuple[Var, int]] = field(default_factory=list)
    log_bytes: int = 0


@dataclass
class Driver:
    """Holds the function that runs one KernelGraph."""

    name: str
    dims: list[Var]
    inputs: list[Argument]
    outputs: list[Argument]
    # Each pointer comes with the number of its weight.
    weights: list[tuple[Var, int]]
    storage: Storage
    updated_weights: list[int]
    body: list[Statement]
    # If set, Python lets Ctrl-C end a call of it.
    may_run_long: bool = False
    # If set, it, or a function that it calls, exchanges data with other ranks.
    is_collective: bool = False
    gpu_storage: Storage | None = None
    # One that runs inside a GPU kernel has a team of this size, and may keep its arena in shared memory.
    team: int | None = None
    shares_arena: bool = False
    # It declares these arrays, of these lengths, as local variables.
    arrays: list[tuple[Var, Dim]] = field(default_factory=list)
    # These bring its derived weights up to date, and the pointers to those have their numbers.
    derivations: list[Derive] = field(default_factory=list)
    derived: list[tuple[Var, int]] = field(default_factory=list)

    @property
    def params(self) -> list[Var]:
        tensors = (argument.var for argument in (*self.inputs, *self.outputs) if argument.shape is not None)
        return [*self.dims, *tensors]

    def pointers(self) -> list[Let]:
        """Return the declarations of the pointers to its weights and its temporaries."""

        def located(var: Var, function: str, argument: int) -> Let:
            return Let(var, Apply(function, (Index(argument),), var.dtype, (var.dtype,)))

        declarations = [located(var, WEIGHT_ADDRESS, weight) for var, weight in self.weights]
        declarations += (located(var, "model.derived_weight", number) for var, number in self.derived)
        frames = {"arena" if self.shares_arena else "frame": self.storage, "gpu_frame": self.gpu_storage}
        for frame, storage in frames.items():
            if storage is not None:
                declarations += (located(var, f"{frame}.at", offset) for var, offset in storage.arena)
                declarations += (located(var, f"{frame}.log_at", offset) for var, offset in storage.logs)
                declarations += (Let(var, None) for var in storage.slots)
        return declarations


@dataclass
class Site:
    """Describes a place where the program prints, raises or calls Python."""

    action: Action
    operand_count: int
    location: Location | None


@dataclass
class Section:
    """Records what a step without regions, or a parallel region of several, became. `inspect` and `bench` read it."""

    graph: KernelGraph
    steps: list[Step]
    # These are in the driver.
    statements: list[Statement]
    procedures: list[Procedure]
    # This turns sizes over the graph's buffers into sizes over the driver's variables.
    dims: Callable[[Any], Any]


@dataclass
class Module:
    weights: list[Weight]
    # The first drivers are the entries; the rest are the functions that they call.
    entry_count: int
    index_type: DType
    is_cuda: bool = False
    uses_mpi: bool = False
    # A kernel may fail, so each takes a guard (`cuda/checks.h`).
    has_gpu_checks: bool = False
    drivers: list[Driver] = field(default_factory=list)
    kernels: list[Procedure] = field(default_factory=list)
    constants: dict[Var, Array] = field(default_factory=dict)
    gpu_constants: dict[Var, Array] = field(default_factory=dict)
    gpu_weights: set[Weight] = field(default_factory=set)
    sites: list[Site] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    # Entries that derive the same weight share it. Those on the host lie in one block of so many bytes.
    derived: dict[Derivation, Derive] = field(default_factory=dict)
    derived_bytes: int = 0
    # These weights are held packed.
    packings: dict[Weight, Packing] = field(default_factory=dict)

    @property
    def gemm_dtypes(self) -> frozenset[DType]:
        statements = (statement for driver in self.drivers for statement in all_statements(driver.body))
        return frozenset(statement.dtype for statement in statements if isinstance(statement, Gemm))

    @property
    def watched_weights(self) -> set[Weight]:
        """Return the weights whose owners must report each change."""
        return {source for derivation in self.derived for source in derivation.sources}
