"""Sums are reordered where that pays, and keep the numbers that NumPy or eager mode gives."""

import numpy as np
import pytest
from support.compiler_checks import Lowered, assert_close, doubles, single, with_open_axes

import mscc as ms
from mscc import ops


@pytest.mark.parametrize("batch", [8, None])
def test_the_weights_of_a_recurrence_get_their_gradient_from_one_matmul_after_it(batch):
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


def test_a_long_loop_over_a_short_table_keeps_nothing_of_each_iteration():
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


@pytest.mark.parametrize("dtype", [ms.float32, ms.float64])
@pytest.mark.parametrize("spelling", ["square", "flat", "norm", "transposed"])
def test_clipped_gradients_of_single_examples_are_never_formed(dtype, spelling):
    def clipped(w, x):
        g = ms.grad(lambda w: ops.tanh(w @ x).sum())(w)
        seen = {"flat": g.reshape(-1), "transposed": g.T}.get(spelling, g)
        return g / ops.maximum(ops.norm(seen) if spelling == "norm" else ops.sqrt((seen * seen).sum()), 9)

    def mean(w, xs):
        return ms.vmap(clipped, (None, 0))(w, xs).mean(0)

    w, xs = single(24, 40, scale=0.2).astype(dtype), single(37, 40).astype(dtype)
    signature = w, with_open_axes(xs, 0)
    body = Lowered(mean, *signature).function.body
    assert all(op.operator.name != "multiply" or op.result.shape[1:] != (24, 40) for op in body.ops if not op.regions)
    slopes = (1 - np.tanh(doubles(xs)[0] @ doubles(w)[0].T) ** 2)[:, :, None] * doubles(xs)[0][:, None]
    expected = (slopes / np.maximum(np.linalg.norm(slopes, axis=(1, 2), keepdims=True), 9)).mean(0)
    assert_close(ms.jit(mean, signature)(w, xs), expected, 1e-5 if dtype == ms.float32 else 1e-12)


@pytest.mark.parametrize("weigh", [lambda c, g: ops.einsum("n,nij->ji", c, g).T, lambda c, g: c @ g.reshape(37, -1)])
def test_a_weighted_sum_of_outer_products_may_be_written_as_a_contraction(weigh):
    def function(a, b, c):
        return weigh(c, a[:, :, None] * b[:, None]).reshape(24, 40)

    args = single(37, 24), single(37, 40), single(37)
    body = Lowered(function, *args).function.body
    assert all(
        op.operator.name != "multiply" or op.result.type.size < 37 * 24 * 40 for op in body.ops if not op.regions
    )
    assert_close(ms.jit(function)(*args), np.einsum("ni,nj,n->ij", *doubles(*args)), 1e-5)


def test_the_filters_of_a_convolutional_recurrence_get_their_gradient_after_it():
    def loss(xs, w, steps):
        h = ops.zeros((2, 16, 9))
        for t in range(steps):
            h = ops.tanh(ops.conv1d(h, w, pad_mode="same") + xs[t])
        return (h * h).sum()

    step, args = ms.grad(loss, 1), (single(30, 2, 16, 9), single(16, 16, 5, scale=0.1))
    (branch,) = (op for op in Lowered(step, *args, ms.Tensor(1)).function.body.ops if op.operator.name == "cond")
    assert [op.result.shape for op in branch.regions[0].ops if op.operator.name == "matmul"] == [(80, 16)]
    assert_close(ms.jit(step)(*args, ms.Tensor(30)), step(*args, 30), 1e-4)
