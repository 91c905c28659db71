"""The extended cases of the operators, staged. All of them run in the IR's interpreter, and those with loops natively.

`MSCC_TEST_ALL_CASES=1` has `test_ops_compiled.py` compile every one.
"""

import numpy as np
import pytest
from support.cases import spatial
from support.cases.catalog import EXTENDED
from support.cases.table import assert_matches

import mscc as ms
from mscc import Tensor, ops
from mscc.functional.subprograms import Interpreted
from mscc.ir.tree import leaves, map_tree

WITH_LOOPS = {"cumprod", "logcumsumexp", "cummin", "gcd", "tensor_scatter_mul", "searchsorted", "Tensor.unique"}
# Some size of their result depends on the contents of an argument.
VARY_IN_SIZE = {"argwhere", "masked_scatter", "sequence_mask", "bincount", "ListDiff", "unique_consecutive"}
VARY_IN_SIZE |= {"UniqueConsecutive", "NonMaxSuppressionV3", "NonMaxSuppressionWithOverlaps", "ctc_greedy_decoder"}
VARY_IN_SIZE |= {"coalesce", "SparseSlice"}
VARY_IN_SIZE |= {"Tensor.unique", "SegmentSum", "SegmentProd", "SegmentMax", "SegmentMin", "SegmentMean"}


def tensors_in(tree):
    return [x for x in leaves(tree) if isinstance(x, Tensor)]


def on_tensors(case):
    """The case as a function from its tensors to those of its result, and the tensors to call that with."""
    args = case.tensors()

    def run(*inputs):
        remaining = iter(inputs)
        return tuple(
            tensors_in(case.run(map_tree(lambda x: next(remaining) * True if isinstance(x, Tensor) else x, args)))
        )

    return run, tensors_in(args)


def each_of(cases):
    with_tensors = (
        case
        for case in cases
        if tensors_in(case.tensors()) and isinstance(next(leaves(case.expected), 0), np.ndarray | np.generic)
    )
    return pytest.mark.parametrize("case", list(with_tensors), ids=lambda case: case.name)


@each_of(case for case in EXTENDED if case.name not in {"combinations", "pdist", *spatial.WITH_FILTERS})
def test_sizes_may_be_known_only_at_run_time(case):
    run, tensors = on_tensors(case)
    open_sizes = [Tensor(shape=[size if size == 1 else None for size in x.shape], dtype=x.dtype) for x in tensors]

    results = Interpreted(run, open_sizes)(*tensors)

    assert_matches(results, list(leaves(case.expected)), case.name)


@each_of(case for case in EXTENDED if case.name not in VARY_IN_SIZE)
def test_vmap_gives_each_example_its_own_result(case):
    run, tensors = on_tensors(case)
    others = [x * 0.5 if x.dtype.is_float else x for x in tensors]

    results = ms.vmap(run)(*map(ops.stack, zip(tensors, others, strict=True)))

    for result, *expected in zip(results, run(*tensors), run(*others), strict=True):
        assert_matches(result, ops.stack(expected), case.name)


def test_operators_with_loops_compile_with_their_gradients():
    cases = [case for case in EXTENDED if case.name in WITH_LOOPS]

    def run_all(arguments):
        return [
            (case.run(args), ms.grad(case.total, case.floats)(*args) if case.is_differentiable else ())
            for case, args in zip(cases, arguments, strict=True)
        ]

    arguments = [case.tensors() for case in cases]
    for case, result, eager in zip(cases, ms.jit(run_all)(arguments), run_all(arguments), strict=True):
        assert_matches(result, (case.expected, eager[1]), case.name)
