"""What one iteration has computed, the next does not compute again."""

import re

import numpy as np
import pytest
from support.compiler_checks import Lowered, assert_close, doubles, single

import mscc as ms
from mscc import ops
from mscc.codegen import hosted_source


@pytest.mark.parametrize("iterations", [0, 1, 7])
def test_a_leapfrog_step_reuses_the_force_that_the_last_one_ended_with(iterations):
    def integrate(x, v, iterations, tanh=ops.tanh):
        for _ in range(iterations):
            v = v - 0.05 * tanh(x)
            x = x + 0.1 * v
            v = v - 0.05 * tanh(x)
        return x, v

    def staged(x, v, iterations):
        return integrate(x, v, iterations)

    args = single(37), single(37, seed=1), ms.Tensor(iterations)
    (loop,) = (op for op in Lowered(staged, *args).function.body.ops if op.regions)
    assert [op.operator.name for op in loop.regions[0].ops].count("tanh") == 1
    expected = integrate(*(arg.asnumpy().astype(float) for arg in args[:2]), iterations, np.tanh)
    assert_close(ms.jit(staged)(*args), expected, 1e-5)


def test_lanes_that_finish_at_different_iterations_share_the_sine_and_cosine_of_an_angle():
    def solve(goal, sin=ops.sin, cos=ops.cos):
        x, miss, slope = goal, goal, goal * 0
        while abs(miss) > 1e-3:
            slope = 2 + cos(x)
            x = x - miss / slope
            miss = 2 * x + sin(x) - goal
        return x, slope

    goals = np.linspace(0, 9, 100, dtype=np.float32)
    mapped = ms.vmap(lambda goal: solve(goal))
    assert re.search(
        r"sin_value = sin\((\w+)\);\s+const \w+ cos_value = cos\(\1\);",
        hosted_source(Lowered(mapped, ms.Tensor(goals)).module),
    )
    expected = np.array([solve(goal, np.sin, np.cos) for goal in goals.astype(float)])
    assert_close(ms.jit(mapped)(ms.Tensor(goals)), tuple(expected.T), 1e-5)


FORCES = {
    "sin": lambda x, w, library: library.sin(2 * x),
    "sqrt": lambda x, w, library: x / library.sqrt(x * x + 1),
    "tanh": lambda x, w, library: library.tanh(x @ w) @ w.T - x.mean(0),
}


@pytest.mark.parametrize("costly", FORCES)
def test_any_force_is_computed_once_in_a_leapfrog_step(costly):
    def integrate(x, v, w, count, library=ops):
        for _ in range(count):
            v = v - 0.05 * FORCES[costly](x, w, library)
            x = x + 0.1 * v
            v = v - 0.05 * FORCES[costly](x, w, library)
        return x, v

    args = single(5, 7), single(5, 7, seed=1), single(7, 9, scale=0.3)
    (loop,) = (op for op in Lowered(integrate, *args, ms.Tensor(1)).function.body.ops if op.regions)
    assert [op.operator.name for op in loop.regions[0].ops].count(costly) == 1
    for count in (0, 6):
        assert_close(ms.jit(integrate)(*args, ms.Tensor(count)), integrate(*doubles(*args), count, np), 1e-5)
