"""A faster formula gives the plain one's answer, element by element, on infinities and wide ranges too."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.compiler_checks import Lowered, normal, tensor

import mscc as ms
from mscc import ops

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def single(*shape, seed=0):
    """Positive, so that no sum cancels and each element can be held to a relative tolerance."""
    return np.float32(np.abs(normal(*shape, seed=seed)) + 0.1)


def call(function, *arrays):
    return function(*map(ms.Tensor, arrays)).asnumpy()


def test_a_large_convolution_sees_only_what_its_filters_weigh():
    x, w = single(1, 64, 26, 26), single(64, 64, 3, 3)
    w[:, :, 2, :] = 0
    x[0, :, 10, 9], x[0, 3, 5, 5], x[0, 7, 20, 3] = 1e9, np.inf, np.nan
    x[0, 0, 15:17, 15:17], w[:, 0] = -3.4e38, w[:, 0] * 1e-3
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(float), (3, 3), (2, 3))

    assert_allclose(call(ms.jit(ops.conv2d), x, w), np.einsum("nchwij,ocij->nohw", windows, w), rtol=1e-5)


def scaled_outer(a, b, scale):
    return (a[:, :, None] * b[:, None, :] * scale[:, None, None]).sum(0)


def test_a_scaled_sum_of_outer_products_at_every_scale():
    compiled, factors = ms.jit(scaled_outer), (single(64, 32), single(64, 32, seed=1), single(64))
    assert "matmul" in Lowered(scaled_outer, *map(ms.Tensor, factors)).operations

    for exponents in [(0, 0, 0), (80, -80, 60), (-80, 80, -80), (80, 80, -80), (-80, -80, 80), (-140, 20, -12)]:
        for order in (exponents, (exponents[1], exponents[0], exponents[2])):
            given = [np.ldexp(x, exponent) for x, exponent in zip(factors, order, strict=True)]
            assert_allclose(call(compiled, *given), scaled_outer(*given), rtol=1e-5)

    a, b, scale = factors
    a[3, 4], b[3, 5], a[7, 8], b[7, 9], scale[7] = np.inf, 0, 1e30, 1e30, 0
    assert_allclose(call(compiled, a, b, scale), scaled_outer(a, b, scale), rtol=1e-5)


def test_a_loop_adds_its_products_in_the_order_written():
    def run(total, xs, ys, steps):
        for t in range(steps):
            total = total + xs[t].T @ ys[t]
        return total

    xs, ys = np.ones((2, 4, 40), np.float32), np.ones((2, 4, 40), np.float32)
    ys[0] = -(2.0**60)

    assert_array_equal(call(ms.jit(run), np.full((40, 40), 2.0**62, np.float32), xs, ys, np.array(2)), 4)


def test_the_gradient_over_a_loop_does_not_overflow_where_each_iteration_cancels_the_last():
    def loss(w, xs, ys):
        total = ms.Tensor(0.0)
        for t in range(16):
            total = total + (xs[t] @ w * ys[t]).sum() - (ys[t] @ w * xs[t]).sum()
        return total

    slope, w, xs = ms.grad(loss), single(40, 40), np.ones((16, 2, 40), np.float32)
    arguments = (w, xs, xs * np.float32(2.0**125))
    assert "cond" in Lowered(slope, *map(ms.Tensor, arguments)).operations

    assert_array_equal(call(ms.jit(slope), *arguments), 0)


@pytest.mark.parametrize(("dtype", "large"), [(np.float32, 2.0**100), (np.float64, 2.0**1000)])
def test_a_product_of_large_and_small_factors_is_formed_in_order(run, dtype, large):
    x = np.tile([3 * large, 1 / large, large / 3, 1 / large], (40, 10))
    products = run(lambda x, y: (x.prod(), x.prod(1), y.prod(0), y.T.prod()))(tensor(x, dtype), tensor(x.T, dtype))

    for product in products:
        assert_allclose(product.asnumpy(), 1, rtol=1e-4)


def test_the_gradient_of_a_product_that_is_out_of_range_is_the_other_factor(run):
    x = np.float32([[1e30, 3e30], [1e-30, 3e-30]])

    assert_allclose(run(ms.grad(lambda x: x.prod(1).sum()))(tensor(x, np.float32)).asnumpy(), x[:, ::-1], rtol=1e-6)


def gradient_of_products(run, x, axis):
    return run(ms.grad(lambda x: x.prod(axis).sum()))(tensor(x, x.dtype)).asnumpy()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_gradient_of_a_product_with_zeros_infinities_and_nans_is_the_product_of_the_others(run, dtype):
    x = np.array(list(itertools.product([0, -2, 3, np.inf, -np.inf, np.nan], repeat=3)), dtype)
    expected = np.roll(x, 1, 1) * np.roll(x, 2, 1)

    assert_array_equal(gradient_of_products(run, x, 1), expected)
    assert_array_equal(gradient_of_products(run, x.T.copy(), 0), expected.T)


def test_the_gradient_of_a_float64_product_is_right_where_the_whole_is_out_of_range(run):
    x = np.array([[1e300, -1e300, 1e-100], [1e-300, 1e-300, 1e100], [5e-324, 1e-10, 1e300], [1e300, 1e300, 0]])
    with np.errstate(all="ignore"):
        expected = np.roll(x, 1, 1) * np.roll(x, 2, 1)

    assert_allclose(gradient_of_products(run, x, 1), expected, rtol=1e-14, atol=1e-323)


def test_the_gradient_of_a_long_product_does_not_depend_on_its_partial_products(run):
    x = np.stack([np.repeat([3, 1 / 3], 3000), np.tile([3, 1 / 3], 3000)])
    whole = float((3 * Fraction(1 / 3)) ** 3000)

    assert_allclose(gradient_of_products(run, x, 1), whole / x, rtol=1e-11)
