"""Defines the operations that all ranks do together. Each is a function in `runtime_cpp/mscc/mpi/collectives.h`.

They are linear, and their transposes are each other: so a gradient is that of the sum of all the ranks' results.
Every rank must reach the same ones in the same order, so none is ever dropped, merged or moved past another.
"""

from __future__ import annotations

from typing import Any, ClassVar, Protocol

import numpy as np

from mscc import primitives as p
from mscc.ir import Block, Dim, DType, Op, Shape, TensorType, Value
from mscc.ir.dtypes import Array, float32, int32
from mscc.primitives.base import LinearPrimitive
from mscc.primitives.routines import Routine


class Transport(Protocol):
    def exchange(self, name: str, sent: Array, received: Array, root: int) -> None: ...

    def leave(self) -> None: ...


class Collective(LinearPrimitive):
    """Exchanges data among `ranks` ranks. The program was written for a job of that size, and a run checks it."""

    effectful = may_fail = True
    folds = shareable = False
    # This runs them in eager mode, once the process has joined a job.
    transport: ClassVar[Transport | None] = None
    # If set, MPI can be given the GPU's memory. Otherwise the data goes through the host.
    reads_gpu: ClassVar[bool] = False

    def evaluate(self, x: Array, **attrs: Any) -> Array:
        assert Collective.transport is not None
        if x.dtype.kind == "c":
            return p.as_complex.evaluate(self.evaluate(p.as_real.evaluate(x), **attrs))
        received = np.empty(self.infer(TensorType.of(x), **attrs).shape, x.dtype)  # type: ignore[type-var]
        Collective.transport.exchange(self.name, np.ascontiguousarray(x), received, attrs.get("root", 0))
        return received


def summed_as(dtype: DType) -> DType:
    """Returns the type to sum in. MPI has no half types, and Open MPI's sums of narrow integers saturate."""
    return dtype if dtype.itemsize >= 4 else float32 if dtype.is_float else int32


def _check_summable(x: TensorType) -> None:
    if summed_as(x.dtype) is not x.dtype:
        raise TypeError(f"MPI cannot add up {x.dtype.name}")


class AllReduce(Collective):
    """Gives the sum of the ranks' operands."""

    def infer(self, x: TensorType, *, ranks: Dim) -> TensorType:
        _check_summable(x)
        return x

    def transpose(self, cotangent: Value, x: TensorType, *, ranks: Dim) -> Value:
        return self(cotangent, ranks=ranks)

    def batch(self, x: Value, *, ranks: Dim) -> Value:
        return self(x, ranks=ranks)


class AllGather(Collective):
    """Stacks the ranks' operands along a new first axis."""

    def infer(self, x: TensorType, *, ranks: Dim) -> TensorType:
        return x.with_shape((ranks, *x.shape))

    def transpose(self, cotangent: Value, x: TensorType, *, ranks: Dim) -> Value:
        return sum_over_ranks(reduce_scatter, cotangent, ranks)

    def batch(self, x: Value, *, ranks: Dim) -> Value:
        return p.move_axis(self(x, ranks=ranks), 1, 0)


class ReduceScatter(Collective):
    """Gives rank `i` the sum of element `i` of the ranks' operands."""

    def infer(self, x: TensorType, *, ranks: Dim) -> TensorType:
        _check_summable(x)
        if x.shape[:1] != (ranks,):
            raise ValueError(f"{x} does not have one part for each of {ranks} ranks")
        return x.with_shape(x.shape[1:])

    def transpose(self, cotangent: Value, x: TensorType, *, ranks: Dim) -> Value:
        return all_gather(cotangent, ranks=ranks)

    def batch(self, x: Value, *, ranks: Dim) -> Value:
        return self(p.move_axis(x, 1, 0), ranks=ranks)


class FromRoot(Collective):
    """Broadcasts the operand of rank `root`."""

    def infer(self, x: TensorType, *, ranks: Dim, root: int) -> TensorType:
        return x

    def transpose(self, cotangent: Value, x: TensorType, *, ranks: Dim, root: int) -> Value:
        is_root = p.broadcast_to(p.equal(own_rank(), p.dim_value(root)), x.shape)
        return p.select(is_root, sum_over_ranks(all_reduce, cotangent, ranks), p.zeros(x))

    def batch(self, x: Value, *, ranks: Dim, root: int) -> Value:
        return self(x, ranks=ranks, root=root)


class JobFact(Routine):
    """Gives a number that the launcher decides."""

    folds = False
    may_fail = True
    header = "mpi/collectives"
    # This has their values by name, once the process has joined a job.
    known: ClassVar[dict[str, int]] = {}

    def infer(self) -> TensorType:
        return p.INDEX

    def evaluate(self) -> Any:
        return np.int64(self.known[self.name])

    def sizes(self) -> Shape:
        return ()


def needs_job(op: Op) -> bool:
    """Tells whether the operation, or anything that it runs, involves other ranks, and so cannot be folded."""
    own = list(Block(ops=[op]).walk())
    callees = {function for each in own if "callee" in each.attrs for function in each.attrs["callee"].reachable()}
    inner = (each for function in callees for each in function.body.walk())
    return any(isinstance(each.operator, Collective | JobFact) for each in (*own, *inner))


def sum_over_ranks(collective: Collective, x: Value, ranks: Dim) -> Value:
    return p.cast(collective(p.cast(x, dtype=summed_as(x.dtype)), ranks=ranks), dtype=x.dtype)


all_reduce = AllReduce("all_reduce")
all_gather = AllGather("all_gather")
reduce_scatter = ReduceScatter("reduce_scatter")
from_root = FromRoot("from_root")
own_rank = JobFact("own_rank")
rank_count = JobFact("rank_count")
