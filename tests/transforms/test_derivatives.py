"""Reverse and forward mode through control flow, to any order."""

import numpy as np
import pytest
from support.compiler_checks import Lowered, assert_close, normal, numeric_gradient, tensor

import mscc as ms
from mscc import nn, ops
from mscc.ir import Device
from mscc.kernels.steps import Kernel, Loop


def decay(level, rate):
    while level > 1:
        level = level * rate
    return level


def test_gradient_follows_the_iterations_that_a_while_loop_takes(run):
    slope = run(ms.grad(decay, 1))
    for start, trips in ((0.75, 0), (1.5, 1), (6.0, 3)):
        assert_close(slope(tensor(start), tensor(0.5)), start * trips * 0.5 ** (trips - 1))


def power_until_large(x):
    y = x
    while y < 100:
        y = y * x
    return y


def forward(function):
    return lambda x: ms.jvp(function, x, ops.ones_like(x))[1]


@pytest.mark.parametrize("modes", ["rr", "rrr", "ff", "fr", "rf", "rfr"])
def test_higher_orders_pass_through_a_loop_in_any_mix_of_modes(run, modes):
    function = power_until_large
    for mode in modes:
        function = ms.grad(function) if mode == "r" else forward(function)
    function = run(function)
    for x, power in ((3.0, 5), (1.5, 12), (200.0, 1)):
        factor = np.prod([power - order for order in range(len(modes))])
        assert_close(function(tensor(x)), factor * x ** (power - len(modes)))


def wander(x):
    """Nested loops with `break`, `continue`, an early return and indexed writes. It runs on NumPy arrays too."""
    state, rounds = x * 1.0, 0
    while state.sum() < 40:
        rounds += 1
        for i in range(3):
            if state[i] > 9:
                continue
            step = state[i] * 0
            while step < 1:
                step = step + 0.3 + 0.1 * state[(i + 1) % 3] ** 2
                if step > 4:
                    break
            state[i] = state[i] * 1.1 + step
        if rounds > 5:
            return state * x
    return state * state


@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_nested_loops_with_every_kind_of_exit(run, mode):
    def by_columns(x):
        return sum(ms.jvp(wander, x, tensor(unit))[1].sum() * tensor(unit) for unit in np.eye(3))

    gradient = run(ms.grad(wander) if mode == "reverse" else by_columns)
    for x in ([0.2, 0.5, -0.3], [7.0, 8.1, 12.0], [20.0, 15.0, 30.0]):
        assert_close(gradient(tensor(x)), numeric_gradient(wander, x), 1e-5)


def test_an_arm_that_is_not_taken_adds_no_nan(run):
    def piecewise(x):
        return ops.sqrt(x) + ops.log(x) if x > 0 else x * 3

    both = run(lambda x: (ms.grad(piecewise)(x), forward(piecewise)(x), ms.grad(ms.grad(piecewise))(x)))
    assert_close(both(tensor(-4)), (3, 3, 0))
    assert_close(both(tensor(4)), (0.5, 0.5, -1 / 32 - 1 / 16))


def test_recursion_as_deep_as_the_data(run):
    def power(x, n):
        if n <= 0:
            return ops.ones_like(x)
        half = power(x, n // 2)
        return half * half * x if n % 2 == 1 else half * half

    slopes = run(lambda x, n: (ms.grad(power)(x, n), ms.grad(ms.grad(power))(x, n), forward(lambda y: power(y, n))(x)))
    for n in (0, 1, 13):
        first = n * 1.1 ** (n - 1)
        assert_close(slopes(tensor(1.1), tensor(n, np.int32)), (first, first * (n - 1) / 1.1, first))


def recurrence(xs, w):
    h = ops.zeros((2, 4), ms.float64)
    for t in range(xs.shape[0]):
        h = ops.tanh(h @ w + xs[t])
    return h


def test_a_rolled_recurrent_network(run):
    xs, w = normal(12, 2, 4), normal(4, 4) / 2
    got = run(ms.grad(recurrence, (0, 1)))(tensor(xs), tensor(w))
    by_inputs = numeric_gradient(lambda at: recurrence(tensor(at), tensor(w)), xs)
    assert_close(got, (by_inputs, numeric_gradient(lambda at: recurrence(tensor(xs), tensor(at)), w)), 1e-6)


def test_the_gradient_of_indexing_in_a_loop_touches_one_row_in_each_iteration():
    lowered = Lowered(ms.grad(recurrence), tensor(normal(500, 2, 4)), tensor(normal(4, 4)))
    inside = [step for loop in lowered.graph.steps() if isinstance(loop, Loop) for step in loop.body]
    assert max(step.size for step in inside if isinstance(step, Kernel)) == 8
    assert not [copy for copy in lowered.copies(inside) if copy.source.type.size > 8]


def test_a_buffer_that_a_loop_writes_into_is_not_taped():
    def fill(x):
        buffer = ops.zeros((300,), ms.float64)
        for i in range(300):
            buffer[i] = ops.sin(x * i)
        return (buffer * buffer).sum()

    assert Lowered(ms.grad(fill), tensor(0.3)).plan.arena_sizes[Device.CPU].arena_bytes < 300 * 8 * 8
    assert_close(ms.jit(ms.grad(fill))(tensor(0.3)), sum(i * np.sin(0.6 * i) for i in range(300)))


def test_a_list_that_a_loop_fills_is_differentiated(run):
    def powers(x):
        found, y = [], x
        while y < 20:
            y = y * x
            found.append(y)
        return found

    assert_close(run(ms.grad(powers))(tensor(3.0)), 2 * 3 + 3 * 9)


def test_a_result_whose_rank_depends_on_a_branch_counts_only_where_it_is_returned(run):
    def either(x):
        doubled, total = x * 2, (x * x).sum()
        return doubled if total > 5 else total

    gradient = run(ms.grad(either))
    assert_close(gradient(tensor([1, 1])), np.array([2, 2]))
    assert_close(gradient(tensor([3, 1])), np.array([2, 2]))
    assert_close(gradient(tensor([0.5, 2])), np.array([1, 4]))


def test_a_carry_that_changes_shape_is_refused_at_its_loop():
    def grow(x):
        while x.sum() < 10:
            x = ops.cat((x, x * 2))
        return x.sum()

    with pytest.raises(NotImplementedError, match=r"test_derivatives.py:\d+ has no gradient.*changes its shape"):
        ms.jit(ms.grad(grow))(tensor([1.0]))


def test_integer_variables_get_integer_gradients(run):
    got = run(ms.grad(lambda a, b: a * a * b - b, (0, 1)))(tensor(3, np.int32), tensor(5, np.int32))
    assert [(int(each), each.dtype) for each in got] == [(30, ms.int32), (8, ms.int32)]


def test_a_training_step_holds_a_gradient_a_while_loop_and_an_update(run):
    class Settle(nn.Cell):
        def __init__(self):
            super().__init__()
            self.rate = ms.Parameter(tensor(0.5))

        def construct(self, level):
            return decay(level, self.rate)

    net, rate = Settle(), 0.5
    optimizer = nn.SGD(net.trainable_params(), learning_rate=2**-7)

    @run
    def step(level):
        value, gradients = ms.value_and_grad(net, None, optimizer.parameters)(level)
        optimizer(gradients)
        return value

    for level in (6.0, 0.5, 20.0):
        trips = next(n for n in range(99) if level * rate**n <= 1)
        assert_close(step(tensor(level)), level * rate**trips)
        rate -= 2**-7 * level * trips * rate ** (trips - 1)
        assert_close(net.rate, rate)
