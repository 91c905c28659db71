"""The table of operators once more, compiled. Many go into one function, since the C++ compiler is slow to start."""

import os

import numpy as np
import pytest
from support.cases import spatial
from support.cases.catalog import CORE, EXTENDED
from support.cases.random import CORE_DRAWS
from support.cases.table import Case, assert_matches

import mscc as ms
from mscc import Tensor, ops
from mscc.ir.tree import leaves, map_tree

CASES = CORE + (EXTENDED if os.environ.get("MSCC_TEST_ALL_CASES") else [])
PER_FUNCTION = 40
# Some size of theirs decides the number of results, or how far they unroll.
NEED_A_FIXED_SIZE = {"split", "chunk", "unstack", "gather_nd", "combinations", "pdist"}
NEED_A_FIXED_SIZE |= {"conv1d", "conv2d", "conv3d", "Conv2D", "Conv3DTranspose", *spatial.WITH_FILTERS}


def in_groups(cases):
    groups = [cases[start : start + PER_FUNCTION] for start in range(0, len(cases), PER_FUNCTION)]
    return pytest.mark.parametrize("cases", groups, ids=lambda group: f"{group[0].name}..{group[-1].name}")


@in_groups(CASES)
def test_compiled_results_are_the_expected_ones(cases):
    def run_all(arguments):
        return [case.run(args) for case, args in zip(cases, arguments, strict=True)]

    results = ms.jit(run_all)([case.tensors() for case in cases])

    for case, result in zip(cases, results, strict=True):
        assert_matches(result, case.expected, case.name)


@in_groups([case for case in CASES if case.name not in NEED_A_FIXED_SIZE])
def test_sizes_may_be_known_only_at_run_time(cases):
    arguments = [case.tensors() for case in cases]
    tensors = [x for x in leaves(arguments) if isinstance(x, Tensor)]
    signature = [Tensor(shape=[size if size == 1 else None for size in x.shape], dtype=x.dtype) for x in tensors]

    def run_all(*inputs):
        remaining = iter(inputs)
        staged = map_tree(lambda x: next(remaining) if isinstance(x, Tensor) else x, arguments)
        return [case.run(args) for case, args in zip(cases, staged, strict=True)]

    for case, result in zip(cases, ms.jit(run_all, signature)(*tensors), strict=True):
        assert_matches(result, case.expected, case.name)


@in_groups([case for case in CASES if case.is_differentiable])
def test_compiled_gradients_are_the_eager_ones(cases):
    def differentiate_all(arguments):
        return [ms.grad(case.total, case.floats)(*args) for case, args in zip(cases, arguments, strict=True)]

    arguments = [case.tensors() for case in cases]
    results = ms.jit(differentiate_all)(arguments)

    for case, result, expected in zip(cases, results, differentiate_all(arguments), strict=True):
        assert_matches(result, expected, case.name, 1e-4)


def test_compiled_draws_advance_as_eager_ones_do():
    draws = [Case(name, None, args) for name, (args, _, _) in CORE_DRAWS.items()]
    arguments = [draw.tensors(np.float32) for draw in draws]

    def draw_all(arguments):
        return [draw.run(args) for draw, args in zip(draws, arguments, strict=True)]

    def twice(function):
        ms.set_seed(5)
        return function(arguments) + function(arguments)

    assert_matches(twice(ms.jit(draw_all)), twice(draw_all), "draws", 1e-4)


def test_a_kernel_with_several_results_reads_its_input_before_reusing_its_place():
    def spread(x):
        totals = ops.cumsum(x * 1.5, 1)
        shifted = totals + 1
        return shifted, shifted * totals, totals - shifted

    assert_matches(ms.jit(spread)(ops.eye(4)), spread(ops.eye(4)), "spread")


def test_a_list_of_run_time_length_is_joined():
    def powers(x, count):
        items = []
        for _ in range(count):
            x = x * 2
            items.append(x)
        return ops.stack(items, 1), ops.cat(items, 1), ops.addn(items)

    assert_matches(ms.jit(powers)(ops.eye(2, 3), ms.mutable(3)), powers(ops.eye(2, 3), 3), "powers")
