"""Sorts, selections, searches and scans on rows long enough for each of their algorithms, against NumPy.

`tests/runtime_cpp/test_routines.py` has every dtype and vector width.
"""

import numpy as np
import pytest
from support.compiler_checks import arrays, assert_close, normal, numeric_gradient, with_open_axes

import mscc as ms
from mscc import Tensor, mint, ops
from mscc.functional.subprograms import Interpreted

SHAPES = [(0, 4), (1, 3), (19, 9), (5, 300), (2, 2500), (1, 70001)]


def awkward(rows, cols):
    """Has ties, zeros of both signs, infinities, and a NaN in every other row."""
    rng = np.random.default_rng(cols)
    x = rng.standard_normal((rows, cols)).astype(np.float32)
    x = np.where(rng.random(x.shape) < 0.3, rng.choice(np.float32([0, -0.0, 1, np.inf, -np.inf]), x.shape), x)
    x[1::2, cols // 2] = np.nan
    return x


def in_order(x):
    ordered, order = ops.sort(x)
    return (
        order,
        ops.topk(x, 3)[1],
        ops.median(x)[1],
        ops.searchsorted(ordered, x, right=True),
        ops.cummax(x, 1),
        ops.cumsum(x, 0),
        mint.unique(x[:, :2000].nan_to_num(7), return_inverse=True, return_counts=True),
    )


def in_order_by_numpy(x):
    order, cols = x.argsort(-1, kind="stable"), x.shape[1]
    ranks = np.where(np.isnan(x).any(1), cols - 1, (cols - 1) // 2)
    largest = np.maximum.accumulate(x, 1)
    distinct, inverse, counts = np.unique(np.nan_to_num(x[:, :2000], nan=7), return_inverse=True, return_counts=True)
    with np.errstate(invalid="ignore"):
        sums = x.cumsum(0, np.float64).astype(np.float32)
    return (
        order,
        np.lexsort((-x, ~np.isnan(x)))[:, :3],
        order[np.arange(len(x)), ranks],
        np.reshape([np.sort(row).searchsorted(row, "right") for row in x], x.shape),
        (largest, np.maximum.accumulate(((x == largest) | np.isnan(x)) * np.arange(cols), 1)),
        sums,
        (distinct, inverse.reshape(x[:, :2000].shape), counts),
    )


def test_rows_of_any_length_give_numpy_s_answers():
    signature = [with_open_axes(Tensor(awkward(1, 3)), 0, 1)]
    compiled = ms.jit(in_order, input_signature=signature)
    for shape in SHAPES:
        x = awkward(*shape)
        for function in (in_order, compiled):
            assert_close(function(Tensor(x)), in_order_by_numpy(x), 0)


def test_the_first_bad_index_among_many_is_reported():
    take, table = ms.jit(lambda x, index: x[index]), np.arange(10.0)
    index = np.arange(100) % 20 - 10
    assert_close(take(Tensor(table), Tensor(index)), table[index], 0)

    index[[41, 77]] = -11, 10
    with pytest.raises(IndexError, match="index -11 is out of range"):
        take(Tensor(table), Tensor(index))


@pytest.mark.parametrize("scan", [ops.cumprod, ops.logcumsumexp])
def test_second_derivatives_of_scans_hold_at_zeros(scan):
    x, weights = normal(4, 2), Tensor(normal(4, 2, seed=1))
    x[1, 0] = x[0, 1] = x[2, 1] = 0
    slope = ms.grad(lambda x: (scan(x, 0) * weights).sum())

    def steepness(x):
        return (slope(x) ** 2).sum()

    expected = numeric_gradient(lambda x: steepness(Tensor(x)), x)
    assert_close(Interpreted(ms.grad(steepness))(Tensor(x)), expected, 1e-6)


def test_a_product_that_leaves_float32_keeps_the_derivatives_that_do_not():
    x = np.float32([1e30, 1e30, 1e-30, 1e-30])
    slope = ms.grad(lambda x: ops.cumprod(x, 0)[-1])(Tensor(x))
    np.testing.assert_allclose(arrays(slope), 1 / x, rtol=1e-6)


def test_an_element_of_minus_infinity_adds_nothing_to_a_running_logsumexp_s_gradient():
    slope = ms.grad(lambda x: ops.logcumsumexp(x, 0)[-1])(Tensor(np.float32([-np.inf, -np.inf, 0, -np.inf, 0])))
    assert_close(slope, np.float32([0, 0, 0.5, 0, 0.5]))
