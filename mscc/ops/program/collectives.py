"""Operators that all the ranks of an MPI job call together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, Value
from mscc.ops.math.reductions import amax, amin, prod
from mscc.ops.registry import EXPORTS, operator_class
from mscc.tensors.ranks import WORLD_GROUP, rank_count
from mscc.tensors.shapes import floor_quotient, require_equal
from mscc.tensors.tensor import Tensor, as_tensor, value_of, wrap


class ReduceOp:
    """Says how `AllReduce` and `ReduceScatter` combine the ranks' tensors."""

    __module__ = "mscc.ops"

    SUM = "sum"
    MAX = "max"
    MIN = "min"
    PROD = "prod"


EXPORTS["ReduceOp"] = ReduceOp
# MPI leaves open what its maximum makes of a NaN, so these gather, and each rank reduces.
_AFTER_GATHERING: dict[str, Callable[..., Tensor]] = {ReduceOp.MAX: amax, ReduceOp.MIN: amin, ReduceOp.PROD: prod}


def _reduce_gathered(x: Value, op: str, ranks: Dim) -> Value:
    if op not in _AFTER_GATHERING:
        raise ValueError(f"op cannot be {op!r}; choose from ReduceOp.SUM, MAX, MIN and PROD")
    return p.cast(value_of(_AFTER_GATHERING[op](wrap(p.all_gather(x, ranks=ranks)), 0)), dtype=x.dtype)


def _with_first_axis(input: Any, name: str) -> Value:
    x = value_of(as_tensor(input))
    if not x.rank:
        raise ValueError(f"{name} works along the first axis, and this tensor has none; reshape it to (1,)")
    return x


@operator_class("AllReduce", init=["op", "group"])
def all_reduce(input: Tensor, op: str = ReduceOp.SUM, group: str = WORLD_GROUP) -> Tensor:
    """Combines the ranks' tensors element by element, and gives every rank the result."""
    x, ranks = value_of(as_tensor(input)), rank_count(group)
    return wrap(p.sum_over_ranks(p.all_reduce, x, ranks) if op == ReduceOp.SUM else _reduce_gathered(x, op, ranks))


@operator_class("AllGather", init=["group"])
def all_gather(input: Tensor, group: str = WORLD_GROUP) -> Tensor:
    """Joins the ranks' tensors along the first axis, in order of rank, and gives every rank the result."""
    x, ranks = _with_first_axis(input, "AllGather"), rank_count(group)
    return wrap(p.reshape(p.all_gather(x, ranks=ranks), shape=(ranks * x.shape[0], *x.shape[1:])))


@operator_class("ReduceScatter", init=["op", "group"])
def reduce_scatter(input: Tensor, op: str = ReduceOp.SUM, group: str = WORLD_GROUP) -> Tensor:
    """Combines the ranks' tensors, cuts the first axis into equal parts, and gives part `i` to rank `i`."""
    x, ranks = _with_first_axis(input, "ReduceScatter"), rank_count(group)
    rows = floor_quotient(x.shape[0], ranks)
    require_equal(ranks * rows, x.shape[0], "shape ", x.shape, " cannot be cut into ", (ranks,), " equal parts")
    parts = p.reshape(x, shape=(ranks, rows, *x.shape[1:]))
    if op == ReduceOp.SUM:
        return wrap(p.sum_over_ranks(p.reduce_scatter, parts, ranks))
    return wrap(p.gather(_reduce_gathered(parts, op, ranks), p.own_rank()))


@operator_class("Broadcast", init=["root_rank", "group"])
def broadcast(inputs: Sequence[Tensor], root_rank: int, group: str = WORLD_GROUP) -> tuple[Tensor, ...]:
    """Gives every rank the tuple of tensors that rank `root_rank` has."""
    ranks = rank_count(group)
    if not isinstance(inputs, tuple | list):
        raise TypeError(f"Broadcast takes a tuple of tensors, not a {type(inputs).__name__}")
    if type(root_rank) is not int or root_rank < 0 or (isinstance(ranks, int) and root_rank >= ranks):
        raise ValueError(f"root_rank must be the number of one of the job's ranks, not {root_rank!r}")
    return tuple(wrap(p.from_root(value_of(as_tensor(x)), ranks=ranks, root=root_rank)) for x in inputs)
