"""An eager gradient keeps nothing of its backward sweep."""

import tracemalloc

import numpy as np

import mscc as ms
from mscc import ops


def test_a_loop_over_rows_needs_memory_for_a_few_copies_of_them():
    def loss(x):
        return sum((x[t] * x[ms.Tensor(t // 2)]).sum() for t in range(60)) + (x * x).sum()

    x = np.random.default_rng(0).normal(size=(60, 2000))
    tracemalloc.start()
    gradient = ms.grad(loss)(ms.Tensor(x))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    expected = 2 * x + x[np.arange(60) // 2]
    expected[:30] += x[::2] + x[1::2]
    np.testing.assert_allclose(gradient, expected, atol=1e-12)
    assert peak < 40 * x.nbytes  # Keeping the sweep takes hundreds.


def test_adding_in_place_changes_no_cotangent_that_is_shared():
    def loss(x, y):
        return x[0] * 3 + ((x + y) * ops.arange(3.0)).sum()

    by_x, by_y = ms.grad(loss, (0, 1))(ops.ones(3), ops.ones(3))
    assert by_x.tolist() == [3, 1, 2] and by_y.tolist() == [0, 1, 2]
