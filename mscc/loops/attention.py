"""Defines the statement of a GPU's fused attention kernel."""

from __future__ import annotations

from dataclasses import dataclass

from mscc.ir import Dim
from mscc.loops.ir import Address, Node, Statement, Var
from mscc.primitives.score_reductions import ScoreTiles, Softmax


@dataclass
class Lines(Node):
    """Locates a matrix whose rows are contiguous."""

    data: Address
    stride: Dim
    width: Dim


@dataclass
class TiledScores(Statement):
    """Reduces a block's rows of one matrix of scores, from `top`. `ScorePlan` explains the parts."""

    tiles: ScoreTiles
    softmax: Softmax | None
    is_normalized: bool
    rows: Dim
    cols: Dim
    top: Var
    # The rows' lines for each product, and the result of each weighted sum, come with the number of their stream.
    products: list[tuple[Lines, int]]
    streams: list[Lines]
    weighted: list[tuple[Address, int]]
    # These take the plain sums, and then any maxima.
    totals: list[Address]
    # For each element, `body` gets the row, the column and the products, and fills in the terms.
    params: list[Var]
    body: list[Statement]
