"""Under `to_float`, operators compute with a Cell's own Parameters in that dtype, and writes to them lose nothing."""

import numpy as np
import pytest
from support.jit_checks import Cases

import mscc as ms
import mscc.numpy as mnp
from mscc import Parameter, Tensor, jit, mint, nn, ops
from mscc.functional.subprograms import Interpreted

both_modes = pytest.mark.parametrize("wrap", [Interpreted, lambda function: function], ids=["staged", "eager"])
# In float16, these are whole numbers.
EXACT = np.float32([[1, 2], [3, 4]]) + np.float32(2**-13)
W, X = EXACT.astype(np.float16), np.float16([[1, 0.5], [2, -1]])


class Own(nn.Cell):
    def __init__(self, body, dtype=ms.float16):
        super().__init__()
        self.body, self.w = body, Parameter(Tensor(EXACT))
        self.others = ms.ParameterTuple([Parameter(Tensor(EXACT * 2), "twice")])
        if dtype:
            self.to_float(dtype)

    def construct(self, x):
        return self.body(self, x)


def rows_of_a_loop(net, x):
    return ops.stack([net.w[i] for i in range(x[1, 0].int())])


def chosen(net, x):
    weight = net.w.T if x[0, 0] > 0 else net.others[0]
    return weight - 1


USES = [
    (lambda net, x: x * (net.w - 1), X * (W - 1)),
    (lambda net, x: -net.w, -W),
    (lambda net, x: x @ net.w.T, X @ W.T),
    (lambda net, x: ops.MatMul(transpose_b=True)(x, net.others[0]), X @ W.T * 2),
    (lambda net, x: ops.Sub()(net.w, x), W - X),
    (lambda net, x: ops.cat([x, net.w.reshape(2, 2)]), np.concatenate([X, W])),
    (lambda net, x: net.w.sum(0), W.sum(0)),
    (lambda net, x: net.w[Tensor([1, 1])], W[[1, 1]]),
    (lambda net, x: net.w[1:], W[1:]),
    (lambda net, x: net.w[0].expand(2, 2), W[[0, 0]]),
    (lambda net, x: ops.embedding(Tensor([1]), net.w), W[1:]),
    (lambda net, x: mint.nn.functional.linear(x, weight=net.w), X @ W.T),
    (lambda net, x: mint.nn.functional.leaky_relu(net.w), W),
    (lambda net, x: mnp.where(x > 0, net.w, x), np.where(X > 0, W, X)),
    (lambda net, x: ms.vmap(ops.sub)(net.w, x), W - X),
    (lambda net, x: ms.vmap(lambda row: row - 1)(net.w), W - 1),
    (rows_of_a_loop, W),
    (chosen, W.T - 1),
    # What is converted by name stays so.
    (lambda net, x: x.float() * net.w.astype(ms.float32), X * EXACT),
    (lambda net, x: Tensor(np.square(net.w)), EXACT**2),
]


@both_modes
def test_operators_take_a_parameter_in_the_dtype_of_its_cell(wrap):
    net = Own(lambda net, x: [use(net, x) for use, _ in USES])
    for actual, (_, expected) in zip(wrap(net)(Tensor(X, ms.float32)), USES, strict=True):
        np.testing.assert_array_equal(actual.asnumpy(), expected, strict=True)


writes = Cases()


@writes
def augmented(net, x):
    net.w += 2**-12


writes += [
    lambda net, x: ops.assign_add(net.w, 2**-12),
    lambda net, x: net.w.view(-1)[1:].add_(2**-12),
    lambda net, x: ops.assign(net.w, net.others[0]),
    lambda net, x: net.w.T[0].copy_(net.others[0][1]),
    lambda net, x: net.w.split(1)[1].zero_(),
    lambda net, x: ops.scatter_add(net.w, Tensor([0]), x[:1].float()),
    lambda net, x: ops.relu(net.w, inplace=True),
    lambda net, x: ops.embedding(Tensor([1]), net.w, max_norm=1.0),
    lambda net, x: ops.ApplyMomentum()(net.others[0], net.w, 0.1, x.float(), 0.9),
    lambda net, x: ops.batch_norm(x.float(), net.w[0], net.w[1], *net.others[0], training=True),
]


@both_modes
def test_a_write_to_a_parameter_keeps_every_digit(wrap):
    for write in writes:
        net, plain = Own(write), Own(write, None)
        wrap(net)(Tensor(X)), plain(Tensor(X))
        assert net.w.tolist() == plain.w.tolist()


@both_modes
@pytest.mark.parametrize("recomputes", [False, True])
def test_the_gradient_has_the_dtype_of_the_parameter(wrap, recomputes):
    net = Own(lambda net, x: (x * net.w * net.w).sum()).recompute(recomputes)
    gradient = wrap(ms.grad(net, None, net.w))(Tensor(X))
    np.testing.assert_array_equal(gradient.asnumpy(), (2 * X * W).astype(np.float32), strict=True)


@both_modes
def test_a_cell_without_to_float_keeps_its_precision_inside_one_that_has_it(wrap):
    outer = Own(lambda net, x: (net.inner(x), net.w * 1))
    outer.inner = Own(lambda net, x: net.w * 1, None)
    assert [each.dtype for each in wrap(outer)(Tensor(X))] == [ms.float32, ms.float16]


def test_a_compiled_function_follows_the_cell_that_calls_it():
    double = jit(lambda w: w * 2)
    net = Own(lambda net, x: (double(net.w[:]), double(x.float())))
    for _ in range(2):
        assert [each.dtype for each in (*net(Tensor(X)), double(net.w[:]))] == [ms.float16, ms.float32, ms.float32]


def test_a_tensor_that_may_be_a_parameter_is_refused():
    net = Own(lambda net, x: (net.w if x[0, 0] > 0 else x.float()) * 2)  # Refused.
    with pytest.raises(NotImplementedError, match="# Refused"):
        Interpreted(net)(Tensor(X))
