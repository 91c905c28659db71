"""Defines the operation of a fused attention kernel. Only the CUDA target's passes emit it.

It reduces the rows of a batch of matrices that it never stores. Each of their elements is a formula of dot products, a
line of the row with a line of the column, and of elements of other tensors.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from mscc.ir import Function, Op, Operator, TensorType, Value, current_builder, product


class Softmax(Enum):
    """Says what is subtracted from the scores before `exp`."""

    # It is the row's maximum.
    PLAIN = "plain"
    # It is that maximum, or a constant in the place of an infinite one.
    GUARDED = "guarded"


@dataclass(frozen=True)
class ScoreTiles:
    """Says how a block walks its rows."""

    on_tensor_cores: bool
    # A tile has so many rows and columns, and every line is padded to `width`.
    down: int
    across: int
    width: int
    stages: int
    shared_bytes: int


@dataclass(frozen=True, eq=False)
class ScorePlan:
    """Describes the operands and the results of `reduce_scores`.

    The operands are the rows' lines for each product, then the streams, which are the columns' lines, and then the
    formula's tensors. Lines are [batch..., count, width], and the tensors are [rows..., columns], where only the order
    of the leading axes matters. The results are the weighted sums, the plain sums, and with a softmax the maxima.
    """

    # It takes scalars: the products, and then an element of each tensor. It gives a term for each sum, or one score.
    formula: Function
    # These are the streams of the products, and those that the weighted sums add up.
    products: tuple[int, ...]
    weighted: tuple[int, ...]
    # The formula's tensors have the kernel's columns as their rows.
    is_transposed: bool
    softmax: Softmax | None
    # The softmax's weighted sum is divided by its plain sum.
    is_normalized: bool
    tiles: ScoreTiles

    @property
    def line_count(self) -> int:
        return len(self.products) + len({*self.products, *self.weighted})

    def __str__(self) -> str:
        steps = dict.fromkeys(op.operator.name for op in self.formula.body.ops if op.operands)
        steps |= dict.fromkeys(["softmax"] if self.softmax else [])
        return " ".join([*("matmul" for _ in self.products), *steps, *("matmul" for _ in self.weighted)])


class ReduceScores(Operator):
    def __call__(self, operands: Sequence[Value], types: Sequence[TensorType], plan: ScorePlan) -> list[Value]:
        return current_builder().append(self, operands, {"plan": plan}, [Value(type) for type in types]).results

    def check(self, op: Op) -> None:
        plan: ScorePlan = op.attrs["plan"]
        lines, tensors = op.operands[: plan.line_count], op.operands[plan.line_count :]
        if len({(x.dtype, product(x.shape[:-2])) for x in lines}) > 1:
            raise TypeError("the lines must have one type and one batch")
        if [x.dtype for x in tensors] != [x.dtype for x in plan.formula.body.params[len(plan.products) :]]:
            raise TypeError("the tensors do not fit the formula")


reduce_scores = ReduceScores("reduce_scores")
