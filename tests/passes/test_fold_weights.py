"""What depends only on weights is computed once, and again whenever one of them changes."""

import numpy as np
from support.compiler_checks import Lowered, assert_close, doubles, single

import mscc as ms
from mscc import nn, ops
from mscc.staging.export import Request, export
from mscc.toolchain import CPU_LEVELS, lower_entries


class Adapted(nn.Cell):
    """A layer with a low-rank adapter, a folded norm and a table of positions."""

    def __init__(self, seed=0):
        super().__init__()
        self.w, self.up, self.down = (ms.Parameter(single(*x, seed=seed)) for x in ((50, 24), (50, 3), (3, 24)))
        self.variance = ms.Parameter(single(24, seed=seed) ** 2)

    def construct(self, x):
        table = ops.sin(ops.arange(60.0)[:, None] * ops.arange(24.0))
        return x @ (self.w + self.up @ self.down) / ops.sqrt(self.variance + 1) + table[:5]

    def expected(self, x):
        x, w, up, down, variance = doubles(x, self.w, self.up, self.down, self.variance)
        return x @ (w + up @ down) / np.sqrt(variance + 1) + np.sin(np.arange(5)[:, None] * np.arange(24))


X = single(5, 50)


def test_a_call_computes_only_what_depends_on_its_inputs():
    net = Adapted()
    lowered = Lowered(lambda x: net(x), X)
    assert lowered.kernels == [["packed_matmul", "divide", "add"]]
    assert lowered.module.watched_weights == set(lowered.module.weights)


def test_every_way_to_change_a_weight_is_seen():
    net = Adapted()
    forward = ms.jit(lambda x: net(x))

    @ms.jit
    def train():
        net.up -= 0.5

    def through_numpy():
        net.variance.asnumpy()[:] += 1

    changes = [
        train,
        train,
        through_numpy,
        lambda: net.down.set_data(net.down * 2),
        lambda: ops.assign_add(net.w, net.w),
    ]
    for change in [lambda: None, *changes]:
        change()
        assert_close(forward(X), net.expected(X), 1e-4)
    lent = net.w.asnumpy()
    for _ in range(2):
        lent += 1
        assert_close(forward(X), net.expected(X), 1e-4)


def test_a_changed_copy_of_a_weight_is_derived_and_leaves_the_weight_alone():
    start = single(32, 32)
    weight, x = ms.Parameter(start.copy()), ms.Tensor(single(32))

    def without_first_row(x):
        masked = weight.copy()
        masked[0] = 0
        return x * masked

    assert Lowered(without_first_row, x).module.derived
    assert_close(ms.jit(without_first_row)(x), x.asnumpy() * np.vstack([np.zeros(32), start[1:]]), 1e-6)
    np.testing.assert_array_equal(weight.asnumpy(), start)


def test_a_weight_that_the_call_itself_writes_is_read_as_it_is_then():
    net = Adapted()

    @ms.jit
    def step(x):
        before = net(x)
        net.up += 1
        return before, net(x)

    for _ in range(2):
        before, got = net.expected(X), step(X)
        assert_close(got, (before, net.expected(X)), 1e-4)


def test_entries_share_what_they_derive_and_equal_layers_share_the_code():
    first, second = Adapted(1), Adapted(2)
    requests = [Request("one", lambda x: first(x), [X]), Request("both", lambda x: first(x) + second(x), [X])]
    module = lower_entries(export(requests).entries, CPU_LEVELS["avx2"]).module
    assert len(module.derived) == 2 + 2 + 1
    assert len(module.drivers) == 2 + 3
