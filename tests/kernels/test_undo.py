"""A call that fails has changed no Parameter, and one that writes a window has paid only for that window."""

import threading

import numpy as np
import pytest
from support.compiler_checks import Lowered

import mscc as ms
from mscc import ops
from mscc.codegen import hosted_source
from mscc.ir import Device
from mscc.kernels import plan_memory
from mscc.kernels.steps import Copy

SHAPE = (4, 200, 16)
START = np.arange(np.prod(SHAPE), dtype=np.float32).reshape(SHAPE)
TABLE = np.arange(10, dtype=np.float32)
CONSTANT_IDS = np.array([9, 3, 9])


def one_position(cache, t, ids):
    cache[:, t] = -1


def overlapping(cache, t, ids):
    cache[:, t : t + 3] = -1
    cache[1:3, t + 1] += 5
    cache[:, ids] = 7
    cache[2, ::-50, 3] = 8


def scattered(cache, t, ids):
    cache[ids % 4, ids] = -1
    cache[1][ids, ids % 16] += 0.5
    cache[:, CONSTANT_IDS, 2:5] = 3


def in_a_branch(cache, t, ids):
    if t > 4:
        cache[:, t] = -1
    else:
        cache[0, ids] = -2


def in_a_loop(cache, t, ids):
    for at in range(t):
        cache[:, at] = cache[:, at - 1] - 1


def in_a_callee(cache, t, ids):
    def fill(at):
        if at > 0:
            cache[:, at] = -at
            fill(at - 1)
            cache[0, at - 1] += 1

    fill(t)


def after_a_reset(cache, t, ids):
    cache[:, 1] = 2
    if t > 100:
        cache *= 0
    cache[:, t] = -1


WRITERS = [one_position, overlapping, scattered, in_a_branch, in_a_loop, in_a_callee, after_a_reset]
IDS = np.array([5, 77, 5, -2])


def step_of(writer, cache):
    table = ms.Tensor(TABLE)

    def step(t, ids, lookup, size):
        writer(cache, int(t), ids)
        total = cache[:, :8].sum() + table[lookup]
        assert lookup != 1, "one is refused"
        return total + ops.ones((int(size), 2)).cumsum(0)[-1, 0]

    return step


def given(t=5, lookup=0, size=1):
    return [ms.Tensor(np.array(each)) for each in (t, IDS, lookup, size)]


def whole_copies(lowered):
    plans = ((graph, plan_memory(graph)) for graph in lowered.graphs)
    copies = (step for graph, plan in plans for step in graph.steps() if not plan.removes(step))
    return [step for step in copies if isinstance(step, Copy) and step.source.type.size == START.size]


@pytest.mark.parametrize("writer", WRITERS)
def test_each_kind_of_failure_rolls_the_writes_back(writer):
    cache, expected = ms.Parameter(START.copy()), START.copy()
    step = ms.jit(step_of(writer, cache))
    failures = [(IndexError, {"lookup": 10}), (AssertionError, {"lookup": 1}), (MemoryError, {"size": 1 << 58})]
    # The longest loop overflows its log.
    for t in (5, 2, 150):
        for error, change in failures:
            with pytest.raises(error):
                step(*given(t, **change))
            np.testing.assert_array_equal(cache.asnumpy(), expected)
        total = step(*given(t))
        writer(expected, t, IDS)
        np.testing.assert_array_equal(cache.asnumpy(), expected)
        assert float(total) == pytest.approx(expected[:, :8].sum(dtype=np.float64) + 1, rel=1e-6)


@pytest.mark.parametrize("writer", WRITERS)
def test_a_write_before_a_check_copies_no_whole_cache(writer):
    lowered = Lowered(step_of(writer, ms.Parameter(START.copy())), *given())
    (log,) = lowered.plan.undo.logs.values()

    assert whole_copies(lowered) == []
    is_bounded = writer in (one_position, scattered, in_a_branch)
    assert log.memory.type.size <= START.nbytes * (0.04 if is_bounded else 1.25)


@pytest.mark.parametrize("writer", [in_a_loop, in_a_callee])
def test_a_failure_in_the_midst_of_the_writes_rolls_them_back(writer):
    cache = ms.Parameter(START.copy())

    def step(t, ids):
        cache[:, 0] = 1
        writer(cache, int(t), ids)

    with pytest.raises(IndexError, match="index 200 is out of range"):
        ms.jit(step)(ms.Tensor(201 if writer is in_a_loop else 200), ms.Tensor(IDS))
    np.testing.assert_array_equal(cache.asnumpy(), START)


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.float16, np.float64])
def test_elements_of_any_width_are_rolled_back(dtype):
    start = (START % 3).astype(dtype)
    cache = ms.Parameter(start.copy())

    def step(t):
        cache[1:, t, 1:4] = 1
        ops.scatter_update(cache[0], ms.Tensor([4, 2]), ops.zeros((2, 16), cache.dtype))
        cache[...] = cache.scatter(1, ops.full((1, 1, 3), t, dtype=ms.int64), cache[:1, :1, 5:8])
        cache[:, t + 1] = 0

    with pytest.raises(IndexError):
        ms.jit(step)(ms.Tensor(199))
    np.testing.assert_array_equal(cache.asnumpy(), start)


def test_a_write_that_no_failure_follows_has_no_log():
    cache = ms.Parameter(START.copy())

    def step(t):
        assert t >= 0
        cache[:, t] = 1
        return cache[:, :8].sum()

    lowered = Lowered(step, ms.Tensor(3))
    assert not lowered.plan.undo.logs and whole_copies(lowered) == []


def test_thirty_layers_log_one_position_of_each_cache():
    caches = [ms.Parameter(START.copy(), name=f"cache{number}") for number in range(60)]

    def step(x, t, limit):
        for keys, values in zip(caches[::2], caches[1::2], strict=True):
            keys[:, t], values[:, t] = x, -x
            x = x + (keys[:, t - 1] + values[:, t - 2]) / 16
            assert x[0, 0] < limit
        return x

    x = ms.Tensor(np.zeros((4, 16), np.float32))
    lowered = Lowered(step, x, ms.Tensor(3), ms.Tensor(1.0))
    assert whole_copies(lowered) == [] and len(lowered.plan.undo.logs) == 60
    assert lowered.plan.arena_sizes[Device.CPU].arena_bytes + lowered.plan.log_bytes < START.nbytes

    compiled = ms.jit(step)
    for cache in caches:
        cache[:, 1] = -START[:, 2] + 16
    before = [cache.asnumpy().copy() for cache in caches]
    with pytest.raises(AssertionError):
        compiled(x, ms.Tensor(3), ms.Tensor(20.5))
    np.testing.assert_array_equal([cache.asnumpy() for cache in caches], before)
    np.testing.assert_array_equal(compiled(x, ms.Tensor(3), ms.Tensor(99.0)).asnumpy(), np.full((4, 16), 30))
    np.testing.assert_array_equal([cache.asnumpy()[0, 3, 0] for cache in caches[::2]], np.arange(30))


@pytest.mark.parametrize("is_stacked", [False, True])
def test_layers_that_log_their_writes_still_compile_once(is_stacked):
    count = 12
    whole = ms.Parameter(np.stack([START] * count))
    caches = whole if is_stacked else [ms.Parameter(START.copy(), name=f"cache{number}") for number in range(count)]
    weights = [ms.Parameter(np.eye(16, dtype=np.float32), name=f"weight{number}") for number in range(count)]

    def step(x, t):
        for layer, weight in zip(range(count), weights, strict=True):
            caches[layer][:, t] = x @ weight
            x = ops.tanh(caches[layer][:, :9].sum(1) @ weight)
        assert t != 3 or x[0, 0] > 2
        return x

    arguments = ms.Tensor(np.ones((4, 16), np.float32)), ms.Tensor(3)
    assert 0 < hosted_source(Lowered(step, *arguments).module).count("save_window") <= 3
    with pytest.raises(AssertionError):
        ms.jit(step)(*arguments)
    np.testing.assert_array_equal([cache.asnumpy() for cache in caches], [START] * count)


def test_a_callee_leaves_an_argument_alone_that_its_caller_still_needs():
    def fill(x, at):
        if at == 0:
            return x
        y = x.copy()
        y[:, at] = 0
        return fill(y, at - 1)

    def both(x, t):
        doubled = x * 2
        return fill(doubled, int(t)) - doubled, fill(x, int(t) + 1)

    x, expected = ms.Tensor(START.copy()), [np.zeros_like(START), START.copy()]
    expected[0][:, 1:4], expected[1][:, 1:5] = -2 * START[:, 1:4], 0
    assert any(graph.aliases for graph in Lowered(both, x, ms.Tensor(3)).graphs)
    np.testing.assert_array_equal([each.asnumpy() for each in ms.jit(both)(x, ms.Tensor(3))], expected)
    np.testing.assert_array_equal(x.asnumpy(), START)


def test_a_thread_that_passes_a_print_sees_none_of_the_calls_writes():
    cache, seen = ms.Parameter(START.copy()), []
    read = ms.jit(lambda: cache[0, 3, 0] + 0)

    class Output:
        def write(self, text):
            (thread := threading.Thread(target=lambda: seen.append(float(read())))).start()
            thread.join()

    def step(t):
        cache[:, t] = -1
        print(cache[:, :8].sum())

    read()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.stdout", Output())
        ms.jit(step)(ms.Tensor(3))
    assert set(seen) == {START[0, 3, 0]} and float(read()) == -1
