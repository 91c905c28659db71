"""Each optimisation is shown to happen, and to leave the numbers as NumPy or eager mode has them."""

import numpy as np
import pytest
from support.compiler_checks import Lowered, assert_close, single

import mscc as ms
from mscc import ops
from mscc.codegen import hosted_source
from mscc.kernels.steps import Copy, Loop


def source_of(function, *args):
    return hosted_source(Lowered(function, *args).module)


def test_the_updates_of_many_tensors_share_one_parallel_region():
    def update(tensors):
        return [ops.sqrt(x * x + 1) for x in tensors]

    tensors = [single(20_000 + 1001 * extra) for extra in range(6)]
    assert source_of(update, tensors).count(".parallel(") == 1
    assert_close(ms.jit(update)(tensors), [np.hypot(x.asnumpy(), 1) for x in tensors], 1e-6)


def test_a_stencil_swaps_its_grids_and_fills_only_the_border():
    def diffuse(u, steps):
        for _ in range(steps):
            u = ops.pad((u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4, (1, 1, 1, 1), value=1.0)
        return u

    u, compiled = single(83, 77), ms.jit(diffuse)
    assert "exchange(" in source_of(diffuse, u, ms.Tensor(1))
    expected = u.asnumpy()
    for steps in range(4):
        assert_close(compiled(u, ms.Tensor(steps)), expected, 1e-6)
        sides = expected[:-2, 1:-1] + expected[2:, 1:-1] + expected[1:-1, :-2] + expected[1:-1, 2:]
        expected = np.pad(sides / 4, 1, constant_values=1)


@pytest.mark.parametrize("size", [127, 70_001])
def test_a_long_formula_is_right_at_every_element(size):
    def formula(x, library):
        return library.tanh(library.log(1 + library.exp(x)) * library.sin(x)) / library.sqrt(2 + library.cos(x * x))

    x = single(size)
    assert_close(ms.jit(lambda x: formula(x, ops))(x), formula(x.asnumpy().astype(float), np), 1e-5)


def test_work_that_two_inner_derivatives_share_is_differentiated_once():
    def field(x, w):
        return ops.sin(x @ w)

    def loss(x, w):
        return (ms.grad(field)(x, w) ** 2 + x * ms.grad(field)(x, w)).sum()

    def loss_written_once(x, w):
        slope = ms.grad(field)(x, w)
        return (slope**2 + x * slope).sum()

    args = single(5, 3), single(3, 4, seed=1)
    twice, once = (Lowered(ms.grad(each, 1), *args).operations for each in (loss, loss_written_once))
    assert twice.count("matmul") == once.count("matmul")
    x, w = (arg.asnumpy().astype(float) for arg in args)
    d_slope = 2 * np.cos(x @ w) @ w.T + x
    expected = d_slope.T @ np.cos(x @ w) - x.T @ (d_slope @ w * np.sin(x @ w))
    assert_close(ms.jit(ms.grad(loss, 1))(*args), expected, 1e-5)


def test_equal_work_on_two_variables_that_are_one_tensor_stays_apart():
    def slopes(x):
        return ms.grad(lambda a, b: ops.sin(a) + 2 * ops.sin(b) + 4 * ops.sin(x), (0, 1))(x, x)

    cosine = np.cos(single(5).asnumpy())
    assert_close(ms.jit(slopes)(single(5)), (cosine, 2 * cosine), 1e-6)


@pytest.mark.parametrize(("left", "head"), [(1, 7), (3, 5), (13, 3)])
def test_a_padded_row_starts_with_the_lanes_that_align_its_stores(left, head):
    def padded(u):
        return ops.pad(u[:, 1:] - u[:, :-1], (left, 16 - left, 1, 1))

    u = single(40, 401)
    assert f"for (int64_t col = {head}; " in source_of(padded, u)
    assert_close(ms.jit(padded)(u), np.pad(np.diff(u.asnumpy()), ((1, 1), (left, 16 - left))), 0)


def test_a_recurrence_over_two_steps_rotates_three_places_and_copies_nothing():
    def chebyshev(x, degree):
        now, before = x, ops.ones_like(x)
        for _ in range(degree - 1):
            now, before = 2 * x * now - before, now
        return now

    x, degree = ms.Tensor(np.linspace(-1, 1, 3000, dtype=np.float32)), ms.Tensor(9)
    lowered = Lowered(chebyshev, x, degree)
    (loop,) = (step for step in lowered.graph.steps() if isinstance(step, Loop))
    assert {step for step in loop.body if isinstance(step, Copy) and not step.target.is_scalar} == lowered.plan.swaps
    assert_close(ms.jit(chebyshev)(x, degree), np.cos(9 * np.arccos(x.asnumpy().astype(float))), 1e-4)


@pytest.mark.parametrize("size", [1, 7, 3000, None])
def test_carries_that_take_one_another_s_values_in_chains_and_cycles(size):
    def shuffle(a, b, iterations):
        c, d, e, f, g = a + 1, b + 2, a * 3, b * 5, a - b
        for _ in range(iterations):
            a, b, c, d, e, f, g = b, c, a, e, f, a + d, e
        return a, b, c, d, e, f, g

    a, b = (np.arange(size or 5, dtype=np.float32) * scale for scale in (1, -2))
    signature = [ms.Tensor(shape=[size], dtype=ms.float32)] * 2 + [ms.Tensor(0)]
    compiled = ms.jit(shuffle, signature if size is None else None)
    for iterations in (0, 1, 2, 7):
        assert_close(compiled(ms.Tensor(a), ms.Tensor(b), ms.Tensor(iterations)), shuffle(a, b, iterations), 0)
