"""Small control flow stays inside one kernel, and large control flow is the host's."""

import numpy as np
import pytest
from support.cuda_checks import assert_close, crossings, integers, normal, open_sizes, tensors

import mscc as ms
from mscc import ops
from mscc.graphs import graph_of
from mscc.kernels.steps import Branch, GraphCall, Loop

pytestmark = pytest.mark.usefixtures("gpu")


def teams_of(function, *arguments):
    """Of each kernel that holds control flow; and None for each loop, branch or call that the host runs."""
    steps = graph_of(function, *arguments).steps()
    chosen = (step for step in steps if isinstance(step, GraphCall | Loop | Branch))
    return [step.callee.team if isinstance(step, GraphCall) else None for step in chosen]


def decay(level, rate):
    while level > 1:
        level = level * rate
    return level


def test_a_loop_and_its_gradient_are_one_kernel_whose_tape_grows():
    slope = ms.grad(decay, 1)
    assert teams_of(slope, *tensors(8.0, 0.5)) == [1]
    compiled = ms.jit(slope)
    for start, rate in [(0.5, 0.5), (6, 0.5), (1e6, 0.999), (6, 0.5)]:
        trips = max(0, np.ceil(-np.log(start) / np.log(rate)))
        assert_close(
            compiled(*tensors(np.float64(start), np.float64(rate))), start * trips * rate ** (trips - 1), tolerance=1e-9
        )


def test_a_kernel_that_starts_again_for_a_longer_tape_makes_each_write_once():
    def counted(level, rate, counts):
        while level > 1:
            level = level * rate
            counts[0] += 1
        return level, counts

    def count(level, rate, counts):
        return ms.grad(counted, 1, has_aux=True)(level, rate, counts * 2)

    arguments = tensors(np.float64(1e6), np.float64(0.99), np.ones(512, np.float32))
    assert teams_of(count, *arguments) == [1]
    _, (counts,) = ms.jit(count)(*arguments)
    assert_close(counts, np.array([2 + np.ceil(-np.log(1e6) / np.log(0.99)), *[2] * 511]))


def test_mapped_loops_take_a_thread_for_each_example():
    mapped = ms.vmap(ms.value_and_grad(decay, 1), (0, None))
    starts, rate = np.geomspace(0.5, 1e9, 150), np.float64(0.9)
    assert teams_of(mapped, *tensors(starts, rate)) == [1]
    compiled = ms.jit(lambda starts, rate: mapped(starts, rate), open_sizes(starts, rate))
    for some in (starts, starts[:0], starts[:3]):
        trips = np.maximum(0, np.ceil(-np.log(some) / np.log(rate)))
        assert_close(
            compiled(*tensors(some, rate)), [some * rate**trips, some * trips * rate ** (trips - 1)], tolerance=1e-9
        )


def recurrence(library, weight, inputs):
    state, peaks = inputs[0], inputs[0, 0] * 0
    for step in range(inputs.shape[0]):
        state = library.tanh(state @ weight + inputs[step])
        state = state - state.mean(axis=0) + state.sum() * 0.01
        if state.max() > 1:
            state = state / library.abs(state).max(axis=1, keepdims=True)
        peaks = library.maximum(peaks, state[step % 20])
    return (state * state).sum() + peaks.sum()


def test_a_block_shares_a_loop_over_small_matrices_and_its_gradient():
    weight, inputs = normal(12, 12, dtype=float) / 3, normal(40, 20, 12, dtype=float)
    both = ms.value_and_grad(lambda weight, inputs: recurrence(ops, weight, inputs))
    assert set(teams_of(both, *tensors(weight, inputs))) == {256}
    value, slope = ms.jit(both)(*tensors(weight, inputs))
    nudge = normal(12, 12, 1, dtype=float)[..., 0]
    above, below = (recurrence(np, weight + step * nudge, inputs) for step in (1e-7, -1e-7))
    assert_close([value, (slope.asnumpy() * nudge).sum()], [recurrence(np, weight, inputs), (above - below) / 2e-7])


def normalized(x):
    while (x * x).sum() > 1:
        x = x * 0.7
    return x


@pytest.mark.parametrize(("size", "teams"), [(6, [1]), (1000, [256]), (140_001, [None])])
def test_the_size_of_an_example_chooses_who_runs_it(size, teams):
    rows = normal(3, size) * np.float32([[0.001], [0.01], [1]])
    mapped = ms.vmap(normalized)
    assert teams_of(mapped, ms.Tensor(rows)) == teams
    assert_close(ms.jit(mapped)(ms.Tensor(rows)), np.stack([normalized(row) for row in rows]))


def test_a_number_from_an_inner_function_reaches_every_thread_of_a_block():
    def shrink(x, steps):
        for _ in range(steps):
            x = x * ms.vmap(decay, (0, None))(x.max()[None] * 3, x.min())
        return x

    expected = x = np.linspace(0.8, 0.9, 300)
    for _ in range(2):
        expected = expected * decay(expected.max() * 3, expected.min())
    assert teams_of(shrink, *tensors(x, 2)) == [256]
    assert_close(ms.jit(shrink)(*tensors(x, 2)), expected)


def test_a_counted_loop_over_large_tensors_never_waits_for_the_gpu():
    def smooth(x, steps):
        for _ in range(steps):
            x = (x + ops.roll(x, 1, 0)) * 0.5 + x.mean()
        return x

    graph = graph_of(smooth, ms.Tensor(normal(200_000)), ms.Tensor(3))
    assert any(isinstance(step, Loop) for step in graph.steps())
    assert crossings(graph.steps()) == []


def test_a_bad_index_in_a_kernels_loop_names_the_first_example_and_its_line():
    def chase(table, at):
        while at > 0:
            at = table[at]
        return at

    table, starts = np.int32([0, 0, 1, 2, 11, 12]), integers(4, 200)
    compiled = ms.jit(ms.vmap(chase, (None, 0)))
    assert_close(compiled(*tensors(table, starts)), np.zeros(200), tolerance=0)
    starts[[70, 150]] = 5, 4
    with pytest.raises(IndexError, match=r"index 12 is out of range for an axis of size 6[\s\S]*at = table\[at\]"):
        compiled(*tensors(table, starts))
