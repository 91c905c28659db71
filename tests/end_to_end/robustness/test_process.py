"""Ctrl-C, `fork`, threads and failed calls leave the process and its Parameters in a known state, and nothing leaks."""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from processes import lines_of
from support.command_line import compile_to

import mscc as ms
from mscc import Tensor, ops
from mscc.graphs import graph_of, source_of

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's thread clocks and /proc")


@linux_only
def test_ctrl_c_ends_every_kind_of_endless_call_and_changes_no_parameter():
    presses = dict(line.split() for line in lines_of("interrupts.py", MSCC_NUM_THREADS="2"))
    assert presses.pop("own_handler") == "2"
    assert len(presses) == 8 and set(presses.values()) == {"1"}


@linux_only
@pytest.mark.slow
def test_ctrl_c_ends_a_call_of_a_package(tmp_path):
    compile_to(tmp_path / "endless", Path(__file__).with_name("scenarios") / "interrupts.py", "count_down(i64[])")
    assert lines_of("interrupts.py", tmp_path) == ["package 1"]


@pytest.mark.parametrize(("trips", "listens"), [(1000, False), (10**10, True)])
def test_a_short_loop_does_not_look_for_interrupts(trips, listens):
    def settle(x):
        for _ in range(trips):
            x = ops.sin(x)
        return x

    assert ("check_interrupt" in source_of(graph_of(settle, ops.ones(3), device=ms.graphs.Device.CPU))) == listens


def test_a_loop_keeps_its_count_across_the_bursts_between_looks():
    @ms.jit
    def sum_below(count):
        total = count * 0
        for number in range(count):
            total += number
        while count > 0:
            count, total = count - 1, total + 1
        return total

    for count in (0, 1, 3_000_001):
        assert sum_below(Tensor(count)).item() == count * (count + 1) // 2


def test_a_forked_child_can_call_and_compile_whatever_other_threads_were_doing():
    lines = lines_of("forks.py", MSCC_NUM_THREADS="2")
    assert lines == ["after_call 0", "during_call 0", "during_compile 0", "at_exit 0"]


def test_threads_that_share_a_function_lose_no_update_and_get_their_own_results_and_errors():
    count, table = ms.Parameter(np.zeros(1000, np.int64)), Tensor(np.arange(100) * 10)
    start = threading.Barrier(8)

    @ms.jit
    def look_up(index):
        ops.assign_add(count, 1)
        return table[index]

    def work(thread):
        start.wait()
        for _ in range(200):
            assert look_up(Tensor(thread)).item() == 10 * thread
            with pytest.raises(IndexError, match=f"index {100 + thread} "):
                look_up(Tensor(100 + thread))

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(8)))
    assert set(count.asnumpy().tolist()) == {8 * 200}


def test_a_call_that_fails_late_in_a_loop_has_changed_no_parameter():
    weight = ms.Parameter(np.ones(8, np.float32))

    @ms.jit
    def train(rows, steps):
        for step in range(steps):
            assert step < 20, "too many"
            ops.assign_add(weight, rows[step])

    for rows, error in [(10, IndexError), (30, AssertionError)]:
        with pytest.raises(error):
            train(ops.ones((rows, 8)), Tensor(25))
        assert weight.asnumpy().tolist() == [1] * 8
    train(ops.ones((10, 8)), Tensor(10))
    assert weight.asnumpy().tolist() == [11] * 8


def test_a_tensor_that_shares_a_written_parameters_memory_is_refused():
    weight = ms.Parameter(np.arange(4, dtype=np.float32))
    add_reversed = ms.jit(lambda x: ops.assign_add(weight, x[::-1]))
    for _ in range(2):
        add_reversed(Tensor.from_numpy(np.ones(8, np.float32)[4:]))
    with pytest.raises(NotImplementedError, match="shares its memory"):
        add_reversed(Tensor.from_numpy(weight.asnumpy()[:]))
    assert weight.asnumpy().tolist() == [2, 3, 4, 5]


class Abort(BaseException):
    pass


def test_an_exit_under_a_tensor_condition_happens_only_when_that_holds():
    @ms.jit
    def check(x):
        if x == 1:
            raise SystemExit(3)
        if x == 2:
            sys.exit(f"bad value {x}")
        for step in range(100):
            if x * 2 == step + 50:
                raise Abort(7)
        return x + 1

    assert check(Tensor(0)).item() == 1
    for x, status in [(1, 3), (2, "bad value 2")]:
        with pytest.raises(SystemExit) as caught:
            check(Tensor(x))
        assert caught.value.code == status
    with pytest.raises(Abort, match="7"):
        check(Tensor(40))


def test_an_exit_at_compile_time_runs_handlers_and_finally_blocks():
    def leave(x):
        try:
            try:
                sys.exit(2)
            finally:
                x = x * 10
        except SystemExit as error:
            return x + error.code

    assert ms.jit(leave)(Tensor(1)).item() == 12


@linux_only
@pytest.mark.parametrize(
    ("kind", "count"),
    [
        ("compiles", 40),
        pytest.param("calls", 10**6, marks=pytest.mark.slow),
        pytest.param("compiles", 1000, marks=pytest.mark.slow),
    ],
)
def test_nothing_leaks(kind, count):
    growth = json.loads(*lines_of("leaks.py", kind, count, MSCC_VERIFY_IR=""))
    assert (growth["threads"], growth["descriptors"], growth["libraries"]) == (0, 0, 0)
    assert growth["resident_bytes"] < 2 << 20 and growth["python_blocks"] < 1000
