"""Transforms where a size is known only at run time, and has to cross a call, a branch or a per-example span."""

import numpy as np
import pytest
from support.compiler_checks import assert_close, normal, tensor

import mscc as ms
from mscc import ops

VECTOR = ms.Tensor(shape=[None], dtype=ms.float64)
MATRIX = ms.Tensor(shape=[None, None], dtype=ms.float64)


def one_by_one(function, xs):
    return tuple(ops.stack(column) for column in zip(*(function(x) for x in xs), strict=True))


def resized(x):
    return x[1:] * x[:-1], ops.cat([x, x]) ** 3, x[x > 0] ** 3


def test_eager_derivatives_pass_through_a_compiled_function_whose_results_have_other_sizes():
    compiled = ms.jit(resized, input_signature=VECTOR)
    for size in (6, 1, 0):
        x = tensor(normal(size))
        assert_close(ms.grad(compiled)(x), ms.grad(resized)(x))
        assert_close(ms.jvp(compiled, x, x), ms.jvp(resized, x, x))


def test_a_recomputed_function_may_choose_the_sizes_of_its_results():
    compiled = ms.jit(ms.value_and_grad(lambda x: ms.recompute(resized, x)), input_signature=VECTOR)
    for size in (6, 1, 0):
        x = tensor(normal(size))
        assert_close(compiled(x), ms.value_and_grad(resized)(x))


def test_recursion_on_a_tensor_of_run_time_size():
    def fold(x, depth):
        if depth <= 0:
            return x
        return fold(x * x[::-1], depth - 1) + x

    compiled = ms.jit(ms.value_and_grad(fold), input_signature=(VECTOR, ms.Tensor(shape=[], dtype=ms.int64)))
    for size in (3, 1, 0):
        arguments = tensor(normal(size)), tensor(2, np.int64)
        assert_close(compiled(*arguments), ms.value_and_grad(fold)(*arguments))


def test_a_loop_over_a_ragged_tensor_may_also_compute_what_all_examples_share():
    def doubling(x, step):
        positive, total = x[x > 0], x.sum()
        while step < 5:
            step, total = step * 2, total + positive.sum()
        return total, step

    xs, step = tensor(normal(3, 5)), tensor(1)
    totals, last = ms.vmap(doubling, (0, None), (0, None))(xs, step)
    assert_close((totals, last), (one_by_one(lambda x: doubling(x, step), xs)[0], 8))


def beside_a_ragged_tensor(x):
    positive = x[x > 0]
    rest = x[1:]
    return rest * positive.sum(), rest


def in_both_arms(x):
    return (x[1:] if x.sum() > 0 else x[1:] * 2,)


@pytest.mark.parametrize("function", [beside_a_ragged_tensor, in_both_arms])
def test_vmap_stacks_results_whose_computed_size_all_examples_share(function):
    compiled = ms.jit(ms.vmap(function), input_signature=MATRIX)
    for size in (4, 1):
        xs = tensor(normal(5, size))
        assert_close(compiled(xs), one_by_one(function, xs))


def test_a_function_may_have_the_name_of_a_macro():
    def offsetof(x):
        return x + 1

    assert_close(ms.jit(offsetof)(tensor([1, 2])), tensor([2, 3]))
