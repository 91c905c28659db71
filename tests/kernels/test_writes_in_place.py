"""A write to a part of a large tensor gives NumPy's answer, and moves only that part."""

import numpy as np
import pytest
from support.compiler_checks import Lowered

import mscc as ms
from mscc import ops
from mscc.kernels.steps import Kernel

SHAPE = (3, 4, 50, 8)
START = np.arange(np.prod(SHAPE), dtype=np.float32).reshape(SHAPE)
IDS, ROWS = np.array([7, -1, 20, 7]), np.array([0, 3, 1, 2])

# Each runs on NumPy's arrays and on tensors. `t` is a 0-d integer, and `n` a Python int known only at run time.
WRITES = """
c[:, :, 5] = k
c[:, :, -5] = k
c[:, :, t] = k
c[:, :, n] = k
c[..., n - 3] = k[0]
c[..., t, :] += k
c[1, None, :, t, 2:6] *= k[:4]
c[t + 1, ::2, n] = k
c[:, :, ids] = k
c[:, :, ids] += k
c[:, 2:, :, rows[1:3]] = k[:2]
c[:, rows, ids] = k
c[2, :, ids] = k
c[1:, rows, 3:9, rows] = k[:6]
c[t, rows, ids, ::-1] = k
c[:, :, ids.reshape(2, 2), 1:] = k[1:]
c[1][:, t] = k
c[t][2][n] = k
c[t][:, ids] += k
c[1, 1:3][:, n : n + 1] = k
c.reshape(12, 50, 8)[5][t] = k
c.transpose(2, 0, 1, 3)[t] = k
c.transpose(2, 0, 1, 3)[ids, 1] = k
row = c[2]; row[:, t] = k; row[0, ids] = -k; k = row[:, :3].sum((0, 1))
c[:, :, 3] = c[:, :, t] + c[:, :, 3]
a, b = c[:, :, t] * 1, c[:, :, n]; c[:, :, t] = b; c[:, :, n] = a; k = c[1, 1, t] - a[0, 0]
""".strip().splitlines()


def function_of(statement, folder):
    """Staging reads a function's source, so that must be in a file."""
    source = f"def write(c, k, t, ids, rows):\n    n = int(t) + 4\n    {statement}\n    return k + c[0, 0, 0]\n"
    (path := folder / "write.py").write_text(source)
    exec(compile(source, path, "exec"), names := {})
    return names["write"]


def arguments():
    return np.arange(1, 9, dtype=np.float32) / 4, np.int64(-1), IDS, ROWS


def assert_moves_little(lowered):
    sizes = [step.size for step in lowered.graph.steps() if isinstance(step, Kernel)]
    assert max(size for size in sizes if isinstance(size, int)) < START.size // 6
    assert [copy for copy in lowered.copies() if copy.source.type.size >= START.size // 6] == []


@pytest.mark.parametrize("statement", WRITES)
def test_a_write_moves_only_what_it_addresses(statement, tmp_path):
    write, cache = function_of(statement, tmp_path), ms.Parameter(START.copy())
    assert_moves_little(Lowered(lambda *args: write(cache, *args), *map(ms.Tensor, arguments())))


@pytest.mark.parametrize("mode", [ms.jit, lambda function: function], ids=["compiled", "eager"])
def test_writes_give_what_numpy_gives(mode, tmp_path):
    for number in range(len(WRITES)):
        (tmp_path / str(number)).mkdir()
    writes = [function_of(statement, tmp_path / str(number)) for number, statement in enumerate(WRITES)]
    caches = [ms.Parameter(START.copy()) for _ in writes]

    def all_writes(*args):
        return [write(cache, *args) for write, cache in zip(writes, caches, strict=True)]

    results = mode(all_writes)(*map(ms.Tensor, arguments()))

    for statement, write, cache, result in zip(WRITES, writes, caches, results, strict=True):
        expected = START.copy()
        np.testing.assert_array_equal(result.asnumpy(), write(expected, *arguments()), statement)
        np.testing.assert_array_equal(cache.asnumpy(), expected, statement)


def test_operators_on_an_inner_axis_move_only_what_they_address():
    cache, expected = ms.Parameter(START.copy()), START.copy()

    def step(ids):
        rows = ops.index_select(cache, 2, ids)
        ops.index_add(cache, ids, rows, 2)
        cache[1].index_fill_(1, ids[2:3], 5.0)
        cache.index_copy_(2, ids[:1] + 1, rows[:, :, 1:2])
        return ops.gather(cache, ids, 2)

    assert_moves_little(Lowered(step, ms.Tensor(IDS)))
    np.add.at(expected, (slice(None), slice(None), IDS), START[:, :, IDS])
    expected[1, :, 20], expected[:, :, 8] = 5, START[:, :, -1]
    np.testing.assert_array_equal(ms.jit(step)(ms.Tensor(IDS)).asnumpy(), expected[:, :, IDS])
    np.testing.assert_array_equal(cache.asnumpy(), expected)


def test_an_exchange_of_two_slices_copies_only_those():
    cache, expected = ms.Parameter(START.copy()), START.copy()

    def exchange(i, j):
        cache[:, :, i], cache[:, :, j] = cache[:, :, j], cache[:, :, i]

    assert_moves_little(Lowered(exchange, ms.Tensor(3), ms.Tensor(-1)))
    ms.jit(exchange)(ms.Tensor(3), ms.Tensor(-1))
    expected[:, :, [3, -1]] = expected[:, :, [-1, 3]]
    np.testing.assert_array_equal(cache.asnumpy(), expected)


def test_a_loop_writes_its_carry_in_place():
    def fill(k, count):
        cache = ops.zeros(SHAPE)
        for t in range(int(count)):
            cache[1][:, t] = k * t + cache[1, :, t - 1]
        return cache

    given = ms.Tensor(np.ones(8, np.float32)), ms.Tensor(5)
    lowered = Lowered(fill, *given)
    (loop,) = (step for step in lowered.graph.execution_order if step.regions and hasattr(step, "body"))
    assert lowered.copies(loop.body) == []
    assert max(step.size for step in loop.body if isinstance(step, Kernel)) == 32
    expected = np.zeros(SHAPE)
    expected[1, :, :5] = np.cumsum(np.arange(5))[:, None]
    np.testing.assert_array_equal(ms.jit(fill)(*given).asnumpy(), expected)


def test_a_write_to_a_copy_of_a_broadcast_view_reaches_only_its_own_elements():
    def write(x):
        rows = ops.broadcast_to(x[0], (2, 4)).copy()
        rows[1] = -1
        y = x.copy()
        y[:2] = rows
        return y

    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    np.testing.assert_array_equal(ms.jit(write)(ms.Tensor(x)).asnumpy(), [x[0], [-1] * 4, x[2]])


@pytest.mark.parametrize("index", [50, -51])
def test_an_index_out_of_range_is_an_error_and_writes_nothing(index):
    cache = ms.Parameter(START.copy())

    def write(t):
        cache[1][:, t] = 0

    for function, t in ((write, index), (ms.jit(write), index), (ms.jit(write), ms.Tensor(index))):
        with pytest.raises(IndexError, match=f"index {index} is out of range for an axis of size 50"):
            function(t)
    np.testing.assert_array_equal(cache.asnumpy(), START)
