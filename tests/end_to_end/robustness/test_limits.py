"""What is within `docs/limits.md` compiles, in linear work. What is beyond is refused at the user's line."""

import os
import runpy
from pathlib import Path

import numpy as np
import pytest

import mscc as ms
from mscc import Tensor, ops
from mscc.ir import limits
from mscc.kernels import schedule
from mscc.kernels.spans import Packer, Spans
from mscc.staging.state import limits as checks
from mscc.toolchain import CudaPlatform, resolve_cpu

ROOT = Path(__file__).resolve().parents[3]
scaling = runpy.run_path(str(ROOT / "benchmarks" / "compile_scaling.py"))
from_statements = scaling["from_statements"]


def early_returns(count):
    return from_statements(f"if x == {number}: return x * {number}" for number in range(count))


def nested_calls(x, depth):
    return x if depth == 0 else nested_calls(x + 1, depth - 1)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("x = x.reshape((1,) * 33)", "at most 32 axes"),
        ("x = x + ops.ones((10**10, 10**10)).sum()", r"at most 2 \*\* 43 elements"),
        ("x = ops.ones((0, 2**40, 2**40))", r"at most 2 \*\* 43 elements"),
    ],
)
def test_a_tensor_beyond_the_limits(statement, message):
    with pytest.raises(NotImplementedError, match=rf"(?s){message}.*:3, in function"):
        ms.jit(from_statements(["x = x + 1", statement]))(Tensor(1.0))


def test_too_many_operations_are_refused_as_soon_as_they_are_staged(monkeypatch):
    monkeypatch.setattr(checks, "MAX_OPERATIONS", 50)
    with pytest.raises(NotImplementedError, match=r"(?s)past 50 operations.*:52, in function"):
        ms.jit(from_statements(["x = ops.sin(x)"] * 80))(Tensor(1.0))


def test_branches_nested_too_deep():
    with pytest.raises(NotImplementedError, match=r"(?s)nested more than 128 deep.*if x == 128"):
        ms.jit(early_returns(129))(Tensor(1))


def test_calls_nested_to_the_limit_and_beyond():
    assert ms.jit(nested_calls)(Tensor(1), limits.MAX_CALL_DEPTH - 1).item() == limits.MAX_CALL_DEPTH
    with pytest.raises(RecursionError, match=r"(?s)nested more than 250 deep.*nested_calls\(x \+ 1"):
        ms.jit(nested_calls)(Tensor(1), limits.MAX_CALL_DEPTH)


@pytest.mark.slow
def test_branches_and_axes_up_to_the_limits():
    function = ms.jit(early_returns(limits.MAX_NESTING_OF_REGIONS))
    assert [function(Tensor(x)).item() for x in (3, 127, 128)] == [9, 127 * 127, 128]
    x = np.arange(8).reshape((2, 1, 2, *[1] * 28, 2))
    np.testing.assert_array_equal(ms.jit(lambda x: x.T + 1)(Tensor(x)).asnumpy(), x.T + 1)


@pytest.mark.slow
def test_deep_recursion_of_a_long_function_is_an_error_before_the_stack_ends():
    """Each level keeps 300 numbers across its call, so 4,000 levels would take 9 MB."""
    held = [f"y{n} = ops.sin(x * {n + 1}.0)" for n in range(300)]
    used = [f"x = x * y{n}" for n in range(300)]
    function = from_statements(["if x <= 0: return x", *held, "x = function(x - 1)", *used])
    compiled = ms.jit(function)
    assert compiled(Tensor(100.0, ms.float64)).item() == 0
    with pytest.raises(RecursionError):
        compiled(Tensor(3900.0, ms.float64))


def test_sizes_from_data_whose_product_overflows_are_an_error():
    @ms.jit
    def count_twice(rows, cols):
        table = (ops.ones((rows, 1)) * ops.ones((1, cols))).reshape(-1)
        table[5] = 2
        return table.sum()

    for rows, cols in [(2**32, 2**32), (2**62 + 2, 4), (2**40, 2**3 + 1)]:
        with pytest.raises(MemoryError, match=r"(?s)2 \*\* 43 elements.*table = "):
            count_twice(Tensor(rows), Tensor(cols))
    assert count_twice(Tensor(3), Tensor(4)).item() == 13


@pytest.mark.slow
@pytest.mark.skipif(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 12 << 30, reason="needs 12 GB of memory")
@pytest.mark.parametrize("is_open", [False, True], ids=["fixed", "open"])
def test_a_tensor_past_four_billion_elements(is_open):
    """Past 2 ** 32, an unsigned index fails too. Pages of zeros that are only read take no memory."""
    rows, cols = 2**16 + 3, 2**16 + 1
    marks = {5: 1, 2**31 + 7: 2, 2**32 + 9: 4, rows * cols - 2: 8}
    data = np.zeros((rows, cols), np.int8)
    data.reshape(-1)[list(marks)] = list(marks.values())

    def inspect(x, places):
        flat = x.reshape(-1)
        return x.max(1), flat[places], flat[-4:], x.T[-2, -3:], flat[9 :: 2**32], (x[2**15 - 1 :] + 1)

    placeholders = Tensor(shape=[None, None], dtype=ms.int8), Tensor(shape=[4], dtype=ms.int64)
    function = ms.jit(inspect, input_signature=placeholders if is_open else None)
    *small, large = (each.asnumpy() for each in function(Tensor.from_numpy(data), Tensor(np.array(list(marks)))))
    peaks = np.zeros(rows, np.int8)
    peaks[[place // cols for place in marks]] = list(marks.values())
    np.testing.assert_equal(small, [peaks, [1, 2, 4, 8], [0, 0, 8, 0], [0, 0, 8], [0, 4]])
    assert large.size > 2**31 and large.min() == 1
    assert [large.reshape(-1)[place - (2**15 - 1) * cols] for place in list(marks)[1:]] == [3, 5, 9]


@pytest.mark.parametrize(
    ("name", "size", "target"),
    [
        ("loops", 2, "cpu"),
        *(pytest.param(program.__name__, 4, "cpu", marks=pytest.mark.slow) for program in scaling["PROGRAMS"]),
        pytest.param("branches", 4, "cuda", marks=pytest.mark.slow),
    ],
)
def test_ten_times_the_program_takes_about_ten_times_the_calls(name, size, target, monkeypatch):
    monkeypatch.delenv("MSCC_VERIFY_IR")
    monkeypatch.setattr(schedule, "_SEARCH_BUDGET", 8)  # These programs are too small to reach the real one.
    machine = CudaPlatform() if target == "cuda" else resolve_cpu()
    # The first run imports, and fills caches.
    _, small, large = (scaling["calls_to_compile"](scaling[name], n, machine) for n in (2, size, 10 * size))
    assert large.total() < 12 * small.total()
    # A quadratic part shows in its own function long before it shows in the total.
    excess = {function: count - 20 * small[function] for function, count in large.items()}
    assert {function: count for function, count in excess.items() if count > large.total() / 200} == {}


def test_the_order_stays_topological_when_searches_run_out_of_budget(monkeypatch):
    monkeypatch.setattr(schedule, "_SEARCH_BUDGET", 2)
    random = np.random.default_rng(0)
    vertices = [schedule.Vertex(position) for position in range(150)]
    for first, second in np.sort(random.integers(0, 150, (200, 2))):
        schedule.link(vertices[first], vertices[second])
    for trial in range(200):
        first, second = random.choice(vertices, 2, replace=False)
        if trial % 2:
            schedule.try_order(first, second)
        elif first.position < second.position and schedule.try_merge(first, second):
            vertices.remove(first)
        assert all(vertex.position < later.position for vertex in vertices for later in vertex.after)
        assert len({vertex.position for vertex in vertices}) == len(vertices)
    assert any(len(vertex.position) > 1 for vertex in vertices) and len(vertices) < 140


def test_the_packer_gives_the_lowest_place_that_is_free():
    random = np.random.default_rng(0)
    packer, taken = Packer(40), np.zeros((40, 2000), bool)
    for _ in range(200):
        time, size, moments = Spans(), int(random.integers(1, 9)), set()
        for start in random.integers(0, 36, random.integers(1, 4)).tolist():
            time.add(start, end := start + int(random.integers(1, 5)))
            moments.update(range(start, end))
        assert [moment for moment in range(40) if moment in time] == sorted(moments)
        busy = taken[sorted(moments)].any(0)
        lowest = next(offset for offset in range(2000) if not busy[offset : offset + size].any())
        assert packer.place(time, size) == lowest
        taken[sorted(moments), lowest : lowest + size] = True
