"""What is fused, what is updated in place, and that the numbers are right when it is."""

import os
import subprocess
import sys

import numpy as np
import pytest
from support.compiler_checks import Lowered, assert_close, normal, tensor

import mscc as ms
from mscc import nn, ops
from mscc.ir import Device
from mscc.kernels.steps import Loop


def single(*shape, seed=0):
    return tensor(normal(*shape, seed=seed), np.float32)


def test_softmax_and_its_gradient_are_one_kernel_with_one_exp():
    def loss(x, weights):
        return (ops.softmax(x, -1) * weights).sum()

    x, weights = single(300, 1001), single(300, 1001, seed=1)
    (kernel,) = Lowered(ms.value_and_grad(loss), x, weights).kernels
    assert kernel.count("exp") == 1
    e, w = np.exp(normal(300, 1001)), weights.asnumpy()
    s = e / e.sum(1, keepdims=True)
    value, gradient = ms.jit(ms.value_and_grad(loss))(x, weights)
    assert_close(value, (s * w).sum(), 1e-4)
    assert_close(gradient, s * (w - (s * w).sum(1, keepdims=True)), 1e-6)


def test_layer_norm_and_all_three_gradients_are_one_kernel():
    norm = nn.LayerNorm((70,), gamma_init=single(70))
    step = ms.grad(lambda x, dy: (norm(x) * dy).sum(), 0, norm.trainable_params())
    x, dy = single(900, 70), single(900, 70, seed=1)
    assert len(Lowered(step, x, dy).kernels) == 1
    assert_close(ms.jit(step)(x, dy), step(x, dy), 1e-4)


def test_bias_and_activation_are_the_epilogue_of_a_matmul_with_a_prepacked_weight():
    net = nn.SequentialCell(nn.Dense(20, 33), nn.Tanh(), nn.Dense(33, 9))
    lowered = Lowered(net, single(4, 7, 20))
    assert lowered.kernels == [["packed_matmul", "add", "tanh"], ["packed_matmul", "add"]]
    assert len(lowered.module.derived) == 2 and not lowered.copies()


def test_a_prepacked_weight_follows_every_kind_of_write():
    layer, x = nn.Dense(20, 33, has_bias=False), single(3, 20)
    predict, double = ms.jit(layer), ms.jit(lambda: ops.assign(layer.weight, layer.weight * 2).shape)

    def check():
        for _ in range(2):
            assert_close(predict(x), x.asnumpy() @ np.array(layer.weight.tolist()).T, 1e-5)

    check()
    for write in (
        double,
        double,
        lambda: layer.weight.set_data(single(33, 20)),
        lambda: layer.weight.asnumpy().fill(3),
    ):
        write()
        check()
    borrowed = layer.weight.asnumpy()
    check()
    borrowed[0] = 5
    check()


def test_an_adam_step_updates_every_parameter_in_place():
    net = nn.SequentialCell(nn.Dense(20, 32), nn.ReLU(), nn.Dense(32, 10))
    optimizer = nn.Adam(net.trainable_params())

    def step(x, labels):
        loss, gradients = ms.value_and_grad(lambda: ops.cross_entropy(net(x), labels), None, optimizer.parameters)()
        optimizer(gradients)
        return loss

    lowered = Lowered(step, single(64, 20), ms.Tensor(np.zeros(64, np.int32)))
    assert not lowered.copies()
    assert sum("matmul" in kernel and "sqrt" in kernel for kernel in lowered.kernels) == 2


def test_an_indexed_write_in_a_loop_copies_nothing():
    def running_total(x, n):
        totals = ops.zeros_like(x)
        for i in range(1, n):
            totals[i] = totals[i - 1] + x[i]
        return totals

    x, n = tensor(normal(50, 3)), ms.Tensor(40)
    lowered = Lowered(running_total, x, n)
    (loop,) = [step for step in lowered.graph.steps() if isinstance(step, Loop)]
    assert not lowered.copies(loop.body)
    assert_close(ms.jit(running_total)(x, n)[1:40], np.cumsum(x.asnumpy()[1:40], 0))


def test_a_chain_of_matmuls_reuses_two_buffers_and_shares_one_kernel(untiled):
    def chain(x, w):
        for _ in range(7):
            x = ops.tanh(x @ w)
        return x

    x, w = single(61, 67), single(67, 67, seed=1)
    assert Lowered(chain, x, w).plan.arena_sizes[Device.CPU].arena_bytes == 2 * 16384
    compiled = ms.jit(chain)
    compiled(x, w)
    assert compiled.variants()[0].program.executable.source.count(" void ") == 1


def test_a_call_that_fails_changes_no_parameter():
    total = ms.Parameter(tensor(np.zeros(40)))

    @ms.jit
    def step(x, i):
        ops.assign_add(total, x)
        return total[i]

    assert_close(step(tensor(np.ones(40)), ms.Tensor(3)), 1)
    with pytest.raises(IndexError):
        step(tensor(np.ones(40)), ms.Tensor(40))
    assert_close(total, np.ones(40))


@pytest.mark.parametrize("shape", [(3_000_000, 2), (2, 3_000_000), (2, 1_000_000, 3)])
def test_long_float32_sums_stay_accurate_along_any_axis(shape):
    axis = int(np.argmax(shape))
    got = ms.jit(lambda x: x.sum(axis))(tensor(np.full(shape, 0.1), np.float32))
    np.testing.assert_allclose(got.asnumpy(), max(shape) * float(np.float32(0.1)), rtol=1e-5)


def test_every_thread_count_gives_the_right_sums_and_the_same_bits_each_time(tmp_path):
    script = tmp_path / "sums.py"
    script.write_text(
        "import numpy as np, mscc as ms\n"
        "x = np.random.default_rng(0).random((1003, 517), np.float32)\n"
        "f = ms.jit(lambda x: (x.sum(), x.sum(0), x.max(0), (x - x.mean(1, True)).max(), (x @ x.T).sum(1)))\n"
        "runs = [[y.asnumpy() for y in f(ms.Tensor(x))] for _ in range(20)]\n"
        "assert len({b''.join(y.tobytes() for y in run) for run in runs}) == 1\n"
        "x = x.astype(float)\n"
        "wanted = x.sum(), x.sum(0), x.max(0), (x - x.mean(1, keepdims=True)).max(), (x @ x.T).sum(1)\n"
        "for got, expected in zip(runs[0], wanted): np.testing.assert_allclose(got, expected, rtol=1e-5)\n"
    )
    for threads in (1, 3, 7):
        subprocess.run([sys.executable, script], check=True, env={**os.environ, "MSCC_NUM_THREADS": str(threads)})


def test_compiler_work_grows_in_step_with_the_program():
    def calls(layers):
        def function(x, w):
            for scale in [np.float32(1 + layer) for layer in range(layers)]:
                x = ops.softmax(x @ w * scale, -1) + x
            return x.sum()

        count = [0]
        sys.setprofile(lambda frame, event, argument: count.__setitem__(0, count[0] + (event == "call")))
        try:
            Lowered(ms.grad(function, 1), single(8, 16), single(16, 16))
        finally:
            sys.setprofile(None)
        return count[0]

    assert calls(50) < 6.5 * calls(10)


def test_a_flag_that_is_the_same_along_a_row_can_be_counted():
    flags = np.array([[True], [False], [True], [True]])

    @ms.jit
    def counts(flags):
        kinds = ((4, ms.int64), (8, ms.int32), (8, ms.int8))
        return [ops.ReduceSum()(flags.broadcast_to((4, width)).astype(dtype), 1) for width, dtype in kinds]

    assert_close(counts(ms.Tensor(flags)), [width * flags[:, 0] for width in (4, 8, 8)])
    assert ms.jit(ops.masked_select)(single(4, 4), ms.Tensor(flags)).shape == (12,)


def test_a_value_whose_only_users_are_empty_makes_no_kernel():
    def program(x, nothing):
        return x + (ops.tanh(x) * nothing).sum(0)

    x = single(5)
    assert_close(ms.jit(program)(x, single(0, 5)), x)
    assert "tanh" not in [name for kernel in Lowered(program, x, single(0, 5)).kernels for name in kernel]
