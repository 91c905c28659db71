"""Each optimisation is shown to happen, and to leave the numbers as NumPy or eager mode has them."""

import re

import numpy as np
import pytest
from support.compiler_checks import Lowered, assert_close, normal, tensor

import mscc as ms
from mscc import nn, ops
from mscc.codegen import hosted_source
from mscc.kernels.steps import Copy, Loop


def single(*shape, seed=0, scale=1):
    return tensor(normal(*shape, seed=seed) * scale, np.float32)


def is_pipelined(function, *args):
    return any(graph.name.endswith("_tile") for graph in Lowered(function, *args).graphs)


def source_of(function, *args):
    return hosted_source(Lowered(function, *args).module)


def test_a_network_and_its_gradient_run_tile_by_tile():
    def loss(x, w1, b, w2):
        return (ops.softmax(ops.tanh(x @ w1 + b) @ w2, -1) ** 2).sum()

    args = single(512, 40), single(40, 72, scale=0.2), single(72), single(72, 48, scale=0.2)
    step = ms.value_and_grad(loss, (0, 1, 2, 3))
    assert is_pipelined(step, *args)
    x, w1, b, w2 = (arg.asnumpy().astype(float) for arg in args)
    h = np.tanh(x @ w1 + b)
    s = np.exp(h @ w2) / np.exp(h @ w2).sum(1, keepdims=True)
    dz = s * (2 * s - 2 * (s * s).sum(1, keepdims=True))
    dh = dz @ w2.T * (1 - h * h)
    assert_close(ms.jit(step)(*args), ((s * s).sum(), (dh @ w1.T, x.T @ dh, dh.sum(0), h.T @ dz)), 2e-5)


def test_a_pipeline_stops_where_rows_meet_and_keeps_a_check_in_its_place():
    def network(x, w, limit):
        h = ops.tanh(ops.tanh(x @ w) @ w)
        assert limit > 0
        h = h - h.mean(0)
        return ops.tanh(ops.tanh(h @ w) @ w)

    x, w, compiled = single(512, 64), single(64, 64, scale=0.2), ms.jit(network)
    assert is_pipelined(network, x, w, ms.Tensor(1))
    assert_close(compiled(x, w, ms.Tensor(1)), network(x, w, 1), 1e-5)
    with pytest.raises(AssertionError):
        compiled(x, w, ms.Tensor(0))


def test_each_tile_runs_a_recurrent_loop_and_its_gradient_alone():
    def loss(xs, w):
        h = ops.zeros((64, 48))
        for t in range(xs.shape[0]):
            h = ops.tanh(h @ w + xs[t])
        return (h * h).sum()

    step, args = ms.value_and_grad(loss, (0, 1)), (single(40, 64, 48), single(48, 48, scale=0.1))
    assert is_pipelined(step, *args)
    assert_close(ms.jit(step)(*args), step(*args), 1e-4)


@pytest.mark.parametrize("batch", [8, None])
def test_the_weights_of_a_recurrence_get_their_gradient_from_one_product_after_it(batch):
    def loss(xs, w, u, bias, steps):
        h = ops.zeros((xs.shape[1], 96))
        for t in range(steps):
            h = ops.tanh(h @ w + xs[t] @ u + bias)
        return (h * h).sum()

    step = ms.grad(loss, (1, 2, 3))
    args = single(40, 8, 24), single(96, 96, scale=0.1), single(24, 96, scale=0.1), single(96)
    body = Lowered(step, *args, ms.Tensor(1)).function.body
    after = (op for branch in body.ops if branch.operator.name == "cond" for op in branch.regions[0].ops)
    assert {(96, 96), (24, 96)} <= {op.result.shape for op in after if op.operator.name == "matmul"}
    compiled = ms.jit(
        step, input_signature=(ms.Tensor(shape=[40, batch, 24], dtype=ms.float32), *args[1:], ms.Tensor(1))
    )
    for steps in (0, 40):
        assert_close(compiled(*args, ms.Tensor(steps)), step(*args, steps), 1e-4)


def test_a_long_loop_over_a_short_table_keeps_nothing_of_each_trip():
    def run(w, xs, steps):
        total = ms.Tensor(0.0)
        for t in range(steps):
            total = total + (xs[t % 5] @ w * xs[t % 5]).sum()
        return total

    body = Lowered(ms.grad(run), single(40, 40), single(5, 30, 40), ms.Tensor(1)).function.body
    *_, loop = (op for op in body.ops if op.operator.name == "loop")
    assert [result.shape for result in loop.results] == [(), (40, 40)]


def test_a_sum_that_its_loop_reads_stays_in_the_loop():
    def run(xs, steps):
        total = ops.zeros((40, 40))
        for t in range(steps):
            total = total + xs[t].T @ (xs[t] * ops.cos(total[0]))
        return total

    xs = single(5, 3, 40, scale=0.3)
    assert_close(ms.jit(run)(xs, ms.Tensor(5)), run(xs, 5), 1e-5)


def test_sums_over_an_outer_product_do_not_form_it():
    def sums(a, b, scale):
        outer = a[:, None, :, :, None] * b[:, :, None, None, :]
        return (outer * outer).sum((1, 2, 3, 4)), (outer * scale[:, None, None, None, None]).sum(0), outer.sum(2)

    args = single(7, 5, 9), single(7, 3, 11), single(7)
    args[0][1], args[1][1] = args[0][1] * 1e25, args[1][1] * 1e-25
    assert Lowered(lambda *args: sums(*args)[:2], *args).operations.count("matmul") == 1
    compiled = ms.jit(sums)
    assert_close(compiled(*args)[:2], sums(*(x.asnumpy().astype(float) for x in args))[:2], 1e-5)
    args[0][2:4, 0, 0], args[1][3, 0, 0] = np.inf, 0
    with np.errstate(invalid="ignore"):
        assert_close(compiled(*args), sums(*(x.asnumpy().astype(float) for x in args)), 1e-5)


def test_a_batch_of_outer_products_is_summed_in_any_order_of_axes():
    def total(a, b):
        return (a[None, :, :, :, None] * b[:, None, :, :, None]).sum((2, 4))

    a, b = single(9, 13, 6), single(10, 13, 6)
    assert "matmul" in Lowered(total, a, b).operations
    assert_close(ms.jit(total)(a, b), np.einsum("ikb,jkb->jib", a.asnumpy(), b.asnumpy()), 1e-5)


def convolve(x, w, stride, groups):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    parts = zip(np.split(windows[:, :, ::stride, ::stride], groups, 1), np.split(w, groups), strict=True)
    return np.concatenate([np.einsum("nchwij,ocij->nohw", part, weight) for part, weight in parts], 1)


def test_convolutions_gather_their_windows_and_stay_channels_last():
    settings = [(8, 24, 1, 1), (24, 24, 2, 24), (24, 17, 1, 1)]
    layers = [nn.Conv2d(a, b, 3, stride, "pad", 1, group=groups) for a, b, stride, groups in settings]

    def network(x):
        for layer in layers:
            x = ops.relu(layer(x))
        return x

    x = single(1, 8, 23, 19)
    assert "a_depth" in source_of(network, x)
    expected = x.asnumpy().astype(float)
    for layer, (_, _, stride, groups) in zip(layers, settings, strict=True):
        expected = np.maximum(convolve(expected, layer.weight.asnumpy(), stride, groups), 0)
    assert_close(ms.jit(network)(x), expected, 1e-5)
    slopes = ms.grad(lambda x: (network(x) ** 2).sum(), 0, [layer.weight for layer in layers])
    assert_close(ms.jit(slopes)(x), slopes(x), 1e-4)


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


@pytest.mark.parametrize("trips", [0, 1, 7])
def test_a_leapfrog_step_reuses_the_force_that_the_last_one_ended_with(trips):
    def integrate(x, v, trips, tanh=ops.tanh):
        for _ in range(trips):
            v = v - 0.05 * tanh(x)
            x = x + 0.1 * v
            v = v - 0.05 * tanh(x)
        return x, v

    def staged(x, v, trips):
        return integrate(x, v, trips)

    args = single(37), single(37, seed=1), ms.Tensor(trips)
    (loop,) = (op for op in Lowered(staged, *args).function.body.ops if op.regions)
    assert [op.operator.name for op in loop.regions[0].ops].count("tanh") == 1
    expected = integrate(*(arg.asnumpy().astype(float) for arg in args[:2]), trips, np.tanh)
    assert_close(ms.jit(staged)(*args), expected, 1e-5)


def test_lanes_that_finish_at_different_trips_share_the_sine_and_cosine_of_an_angle():
    def solve(goal, sin=ops.sin, cos=ops.cos):
        x, miss, slope = goal, goal, goal * 0
        while abs(miss) > 1e-3:
            slope = 2 + cos(x)
            x = x - miss / slope
            miss = 2 * x + sin(x) - goal
        return x, slope

    goals = np.linspace(0, 9, 100, dtype=np.float32)
    mapped = ms.vmap(lambda goal: solve(goal))
    assert re.search(r"sine = sin\((\w+)\);\s+const \w+ cosine = cos\(\1\);", source_of(mapped, ms.Tensor(goals)))
    expected = np.array([solve(goal, np.sin, np.cos) for goal in goals.astype(float)])
    assert_close(ms.jit(mapped)(ms.Tensor(goals)), tuple(expected.T), 1e-5)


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
    def shuffle(a, b, trips):
        c, d, e, f, g = a + 1, b + 2, a * 3, b * 5, a - b
        for _ in range(trips):
            a, b, c, d, e, f, g = b, c, a, e, f, a + d, e
        return a, b, c, d, e, f, g

    a, b = (np.arange(size or 5, dtype=np.float32) * scale for scale in (1, -2))
    signature = [ms.Tensor(shape=[size], dtype=ms.float32)] * 2 + [ms.Tensor(0)]
    compiled = ms.jit(shuffle, signature if size is None else None)
    for trips in (0, 1, 2, 7):
        assert_close(compiled(ms.Tensor(a), ms.Tensor(b), ms.Tensor(trips)), shuffle(a, b, trips), 0)
