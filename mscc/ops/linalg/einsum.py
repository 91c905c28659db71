"""Einstein summation, as a series of contractions."""

from __future__ import annotations

import math
import re
from itertools import combinations
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, Value
from mscc.ir.ranges import likely
from mscc.ops.operands import read_all
from mscc.ops.registry import operator, operator_class
from mscc.tensors.shapes import require_equal
from mscc.tensors.tensor import Tensor, wrap

# A letter, or the place of an axis under an ellipsis, counted from the end.
Label = str | int
# A value, and a label for each of its axes.
Labelled = tuple[Value, list[Label]]


def _labels(term: str, hidden: int) -> list[Label]:
    before, ellipsis, after = term.partition("...")
    return [*before, *(range(-hidden, 0) if ellipsis else ()), *after]


def _parse(equation: str, values: list[Value]) -> tuple[list[list[Label]], list[Label]]:
    """The labels of each operand, and those of the result."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if not all(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", term) for term in (*terms, right)):
        raise ValueError(f"each term of {equation!r} must be letters, with one `...` at most")
    if len(terms) != len(values):
        raise ValueError(f"{equation!r} has {len(terms)} terms, but there are {len(values)} operands")
    hidden = [value.rank - len(term.replace("...", "")) for term, value in zip(terms, values, strict=True)]
    for term, value, count in zip(terms, values, hidden, strict=True):
        if count < 0 or (count and "..." not in term):
            raise ValueError(f"the term {term!r} does not fit a tensor of rank {value.rank}")
    if not arrow:
        right = "..." + "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
    letters = right.replace("...", "")
    if len(set(letters)) < len(letters) or not set(letters) <= set(left):
        raise ValueError(f"each letter of the result of {equation!r} must come from an operand, and only once")
    return list(map(_labels, terms, hidden)), _labels(right, max(hidden))


def _in_order(operand: Labelled, labels: list[Label]) -> Value:
    return p.permute(operand[0], axes=tuple(map(operand[1].index, labels)))


def _without_repeats(value: Value, labels: list[Label], sizes: dict[Label, Dim]) -> Labelled:
    """Drops the axes that only broadcast, and takes the diagonal of those with one label."""
    labels = [label for label, size in zip(labels, value.shape, strict=True) if size != 1 or sizes[label] == 1]
    value = p.reshape(value, shape=tuple(sizes[label] for label in labels))
    for label in dict.fromkeys(labels):
        same, others = ([at for at, each in enumerate(labels) if (each == label) is wanted] for wanted in (True, False))
        if len(same) > 1:
            value = p.gather(p.permute(value, axes=(*same, *others)), *[p.positions((sizes[label],), 0)] * len(same))
            labels = [label, *(labels[at] for at in others)]
    return value, labels


def _summed(operand: Labelled, needed: set[Label]) -> Labelled:
    value, labels = operand
    axes = tuple(at for at, label in enumerate(labels) if label not in needed)
    return p.reduce_sum(value, axes=axes) if axes else value, [label for label in labels if label in needed]


def _contracted(first: Labelled, second: Labelled, needed: set[Label], sizes: dict[Label, Dim]) -> Labelled:
    first, second = _summed(first, needed | {*second[1]}), _summed(second, needed | {*first[1]})
    loops = list(dict.fromkeys([*first[1], *second[1]]))
    # Shared axes lead, so that the result is computed in its own order.
    labels = sorted((x for x in loops if x in needed), key=lambda x: x not in first[1] or x not in second[1])
    subscripts = p.Subscripts(*(tuple(map(loops.index, own)) for own in (first[1], second[1], labels)))
    shape = tuple(sizes[label] for label in labels)
    return p.contract(first[0], second[0], subscripts=subscripts, padding=(), shape=shape), labels


@operator()
def einsum(equation: str, *operands: Any) -> Tensor:
    """Sums products over the letters that the result lacks, as in `einsum("bij,bjk->bik", a, b)`.

    Of more than two operands, the pair with the smallest product goes first.
    """
    if not isinstance(equation, str):
        raise TypeError(f"the equation is a string, not {type(equation).__name__}")
    values = read_all(operands[0] if len(operands) == 1 and isinstance(operands[0], tuple | list) else operands)
    terms, result = _parse(equation, values)
    sizes: dict[Label, Dim] = {}
    for value, labels in zip(values, terms, strict=True):
        own: dict[Label, Dim] = {}
        for label, size in zip(labels, value.shape, strict=True):
            message = (
                f"in {equation!r}, shape ",
                value.shape,
                f" has another size for `{label if isinstance(label, str) else '...'}`",
            )
            require_equal(own.setdefault(label, size), size, *message)
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size != 1:
                require_equal(sizes[label], size, *message)
    pending = [_without_repeats(value, labels, sizes) for value, labels in zip(values, terms, strict=True)]

    def needed_beyond(pair: tuple[int, int]) -> set[Label]:
        return {*result, *(label for at, (_, labels) in enumerate(pending) if at not in pair for label in labels)}

    def cost(pair: tuple[int, int]) -> int:
        kept = (sizes[label] for label in needed_beyond(pair) & {*pending[pair[0]][1], *pending[pair[1]][1]})
        return math.prod(map(likely, kept))

    while len(pending) > 1:
        first, second = pair = min(combinations(range(len(pending)), 2), key=cost)
        pending[first] = _contracted(pending[first], pending[second], needed_beyond(pair), sizes)
        del pending[second]
    return wrap(_in_order(_summed(pending[0], set(result)), result))


@operator_class("Einsum", init=["equation"])
def _einsum(operands: Any, equation: str) -> Tensor:
    """`einsum`, of a tuple of tensors."""
    return einsum(equation, operands)
