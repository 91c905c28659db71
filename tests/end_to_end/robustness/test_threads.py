"""Threads take turns at what one of them writes, and only at that. No way of nesting calls leaves them stuck."""

import queue
import sys
import threading
import time
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

import mscc as ms
from mscc import Parameter, Tensor, jit, ops
from mscc.tensors import transactions

CALLS = 300
# Long enough for a compile on a busy machine. It is reached only if threads wait for each other.
STUCK_AFTER = 60


@pytest.fixture(autouse=True)
def eager_switching(clean_context):
    warnings.simplefilter("ignore", ms.CallbackWarning)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def together(*jobs, times=1):
    errors, start = [], threading.Barrier(len(jobs))

    def run(job):
        start.wait()
        try:
            for _ in range(times):
                job()
        except BaseException as error:
            errors.append(error)

    threads = [threading.Thread(target=run, args=(job,), daemon=True) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(STUCK_AFTER)
        assert not thread.is_alive(), "the threads wait for each other"
    if errors:
        raise errors[0]


def zeros():
    return Parameter(np.zeros(50_000, np.float32))


def values(tensor):
    return np.unique(tensor.asnumpy()).tolist()


class Hook:
    """A file that runs `action` in the middle of each compiled call that prints to it."""

    def __init__(self, action):
        self.write = lambda text: action()


def adding_with_hook(total, action):
    hook = Hook(action)

    @jit
    def add(x):
        new = total + x
        print(x, end="", file=hook)
        ops.assign(total, new)

    return add


def test_variants_functions_and_eager_code_lose_no_update_of_a_parameter():
    total = zeros()
    add_mean = jit(lambda batch: ops.assign_add(total, batch.mean()))
    add_to = jit(lambda tensor: ops.assign_add(tensor, 1))
    shared = Tensor.from_numpy(total.asnumpy())
    jobs = [lambda: add_mean(ops.ones(8)), lambda: add_mean(ops.ones(3)), lambda: add_to(shared)]
    together(*jobs, lambda: add_to(total), lambda: ops.assign_add(total, 1), times=CALLS)
    assert values(total) == [5 * CALLS]


def test_stores_to_python_objects_lose_no_update_even_while_another_thread_compiles():
    stats = SimpleNamespace(requests=0, total=ops.zeros(1000))

    @jit
    def serve(x):
        stats.requests += 1
        stats.total = stats.total + x.mean()

    def serve_new_shapes():
        for size in (2, 3, 4):
            serve(ops.ones(size))
        is_done.set()

    def serve_meanwhile():
        while not is_done.wait(1e-3):
            serve(ops.ones(2))
            served.append(1)

    is_done, served = threading.Event(), []
    together(serve_new_shapes, serve_meanwhile, serve_meanwhile)
    together(lambda: serve(ops.ones(2)), lambda: serve(ops.ones(3)), times=CALLS)
    assert [stats.requests] == values(stats.total) == [3 + len(served) + 2 * CALLS]


def test_a_reader_never_sees_half_of_a_call():
    first, second = zeros(), zeros()
    move = jit(lambda: (ops.assign_add(first, 1), ops.assign_sub(second, 1))[2:])
    balance = jit(lambda: abs(first + second).max())
    seen = set()
    together(move, lambda: seen.add(balance().item()), lambda: seen.add(balance().item()), times=CALLS)
    assert (seen, values(first)) == ({0}, [CALLS])


def test_writes_to_separate_parts_of_a_tensor_all_arrive():
    grid = ops.zeros((3, 20_000))
    bump = jit(lambda row: ops.assign_add(row, 1))

    def set_item():
        grid[2] = grid[2] + 1

    together(lambda: bump(grid[0]), lambda: bump(grid[1]), set_item, times=CALLS)
    assert values(grid) == [CALLS]


def test_calls_that_write_separate_things_and_read_one_overlap():
    weight, meeting = Parameter(np.float32(1)), threading.Barrier(2, timeout=STUCK_AFTER)
    hook, totals = Hook(meeting.wait), [zeros(), zeros()]

    @jit
    def add(total):
        print(weight + 0, end="", file=hook)
        ops.assign_add(total, weight)

    together(lambda: add(totals[0]), lambda: add(totals[1]), times=3)
    assert list(map(values, totals)) == [[3], [3]]


def test_a_callback_may_wait_for_a_thread_that_reads_and_compiles():
    total, asked, answers = zeros(), queue.Queue(), queue.Queue()
    add = adding_with_hook(total, lambda: (asked.put(1), answers.get()))
    largest, seen = jit(lambda: total.max()), []

    def answer():
        while asked.get():
            seen.append(largest().item())
            answers.put(1)

    together(lambda: (add(Tensor(1.0)), add(Tensor(1.0)), asked.put(0)), answer)
    assert (set(seen), values(total)) == ({0, 1}, [2])


def test_callbacks_that_each_write_what_the_other_call_writes():
    first, second = zeros(), zeros()
    bump, one = jit(lambda total: ops.assign_add(total, 1)[:0]), Tensor(1.0)
    bumps = []
    f = adding_with_hook(first, lambda: (bump(second), bumps.append("second")))
    g = adding_with_hook(second, lambda: (bump(first), bumps.append("first")))
    f(one), g(one)
    together(lambda: f(one), lambda: g(one), times=CALLS)
    assert values(first) == [1 + CALLS + bumps.count("first")]
    assert values(second) == [1 + CALLS + bumps.count("second")]


def test_first_calls_that_could_only_wait_for_each_other_end_with_one_refusal():
    first, second, meeting = zeros(), zeros(), threading.Barrier(2, timeout=STUCK_AFTER)
    met = set()

    def bump_after_meeting(total):
        if id(total) not in met:
            met.add(id(total))
            meeting.wait()
            total[:] = 10

    f = adding_with_hook(first, lambda: bump_after_meeting(second))
    g = adding_with_hook(second, lambda: bump_after_meeting(first))
    with pytest.raises(NotImplementedError, match="two threads"):
        together(lambda: f(Tensor(1.0)), lambda: g(Tensor(1.0)))
    assert sorted(values(first) + values(second)) == [1, 10]


def test_eager_updates_lose_nothing():
    total, one = zeros(), ops.ones(50_000)
    optimizer = ms.nn.SGD([total], learning_rate=1.0)

    def add_in_place(parameter=total):
        parameter += 1

    jobs = [
        add_in_place,
        lambda: total.add_(1),
        lambda: ops.assign_add(total, 1),
        lambda: ops.ApplyGradientDescent()(total, 1.0, -one),
        lambda: ops.ScatterAdd()(total, ops.arange(50_000), one),
        lambda: optimizer((-one,)),
        lambda: optimizer((-one,)),
    ]
    together(*jobs, times=40)
    assert (values(total), optimizer.global_step.item()) == ([40 * len(jobs)], 80)


def test_updates_through_views_and_under_eager_gradients_lose_nothing():
    total = zeros()
    gradient = ms.grad(lambda x: (total.sum() * x, ops.assign_add(total, 1))[0])
    bump = jit(lambda view: view.add_(1)[:0])
    together(lambda: total[:].add_(1), lambda: bump(total[::-1]), lambda: gradient(Tensor(1.0)), times=100)
    assert values(total) == [300]


def test_threads_draw_different_random_numbers():
    drawn, compiled = set(), jit(lambda: ops.rand(4))
    jobs = [lambda draw=draw: drawn.add(tuple(draw().tolist())) for draw in (compiled, *[lambda: ops.rand(4)] * 2)]
    together(*jobs, times=CALLS)
    assert len(drawn) == 3 * CALLS


def test_staging_does_not_undo_the_store_of_a_call_that_it_waited_for():
    stats, is_inside = SimpleNamespace(requests=0), threading.Event()

    @jit
    def serve(x):
        stats.requests += 1

    def count_once_staging_waits():
        is_inside.set()
        while not any(
            transaction.is_waiting and transaction.conflicts(call) for transaction in list(transactions.queue)
        ):
            time.sleep(1e-3)
        stats.requests += 1

    def as_a_call():
        call.thread = threading.get_ident()
        transactions.run(call, count_once_staging_waits)

    call = transactions.create(transactions.AccessSet(writes=set(transactions.keys_of_place(stats, "requests"))))
    together(as_a_call, lambda: (is_inside.wait(), serve(ops.ones(2))))
    assert stats.requests == 2
