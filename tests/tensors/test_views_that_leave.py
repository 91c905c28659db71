"""A view stays one when it leaves a run-time branch or loop, or the function. Eager execution is the oracle."""

import queue
import warnings
from types import SimpleNamespace

import pytest
from support.jit_checks import Cases, assert_same, ramp

import mscc as ms
from mscc import Parameter, Tensor, jit, ops
from mscc.functional.subprograms import Interpreted

COUNTS = [Tensor(count) for count in range(4)]
JOBS = queue.SimpleQueue()
written, stored = Cases(), Cases()


def set_last(row):
    row[-1] = -1


@pytest.fixture(autouse=True)
def allows_callbacks():
    warnings.simplefilter("ignore", ms.CallbackWarning)


@written
def views_of_two_tensors(x, n):
    y = x * 2
    if n > 1:
        part = x[0]
    elif n > 0:
        part = y.T[1]
    else:
        part = x[2] + 1
    part[1] = -1
    return y, part


@written
def a_view_that_leaves_with_its_source(x, n):
    if n > 1:
        whole = x * 2
        rows = whole[1:]
        part = rows[0]
    else:
        whole = x.T
        rows = whole[:2]
        part = rows[:, n]
    part[0] = -1
    rows[1, 1] = -2
    return whole, rows, part


@written
def an_update_starts_from_the_source(x, n):
    part = x[0] if n > 1 else x[:, 1]
    x[0, 1] = 50
    part.add_(1)
    x[0, 1] = x[0, 1] * 2
    part[1:].mul_(3)
    x[0, 1] = 7
    ms.vmap(lambda element: element.sub_(1))(part)
    return part


@written
def a_view_of_one_of_two_views(x, n):
    first, second = x[0], x[1]
    chosen = first if n > 1 else second
    x[:, 1] = 50
    chosen[1:].add_(1)
    return first, second


@written
def a_loop_walks_down_what_is_left(x, n):
    rest, before = x.reshape(-1), x[0]
    while n > 0:
        rest[0] = -n
        before, rest = rest, rest[2:]
        n = n - 1
    rest[0] = 99
    return before, rest


@written
def the_best_row_of_a_loop(x, n):
    best = None
    for i in range(n):
        if x[i, 0] < 5:
            best = {"row": x[i], "at": i}
    if best is not None:
        best["row"][::2] = -1


@written
def a_source_that_may_be_missing(x, n):
    whole = part = None
    if n > 1:
        whole = x + 1
        part = whole[n - 1]
    if part is not None:
        part.zero_()
    return whole


@written
def a_view_of_an_empty_tensor(x, n):
    some = x[:n]
    part = some[0] if n > 0 else x[1]
    part[0] = -1
    return some


@written
def a_view_of_a_tensor_that_an_inner_branch_chose(x, n):
    y, row = x[:2] * 2, x[0] * 1
    if n > 0:
        row = (x if n > 1 else y)[1]
    row[2] = -1
    return y, row


@written
def a_broadcast_that_a_loop_has_replaced(x, n):
    state = x[0].broadcast_to((3, 3))
    for _ in range(n + 1):
        state = state + x
    state[0] = -1
    return state


@written
def lists_of_views_and_of_values(x, n):
    rows = [x[i] for i in range(n)] if n > 1 else [x[i] * 2 for i in range(n + 1)]
    return ops.stack(rows)


@written
def a_callback_that_writes_to_an_outdated_view(x, n):
    row = x[0] if n > 1 else x[:, 1]
    x[0, 1] = 50
    JOBS.put(set_last)
    JOBS.get()(row)
    return row


@pytest.mark.parametrize("function", written)
def test_a_write_reaches_the_source(function):
    staged = Interpreted(function)
    for count in COUNTS:
        own, expected = ramp(3, 3), ramp(3, 3)
        assert_same((staged(own, count), own), (function(expected, count), expected))


def test_a_write_through_numpy_stays_in_the_view(run):
    def function(x, given):
        row, constant, repeated = x[0] if x[0, 1] > 0 else given, Tensor([1.0, 2.0]), x[1].broadcast_to((2, 3))
        x[0, 1], tail = 50, constant[1:]
        row.asnumpy()[0] = given.asnumpy()[1] = tail.asnumpy()[0] = repeated.asnumpy()[0] = -1
        return ops.cat([row, tail, constant, repeated[:, 0]])

    x, source = ramp(2, 3), ramp(2, 3)
    given = source[1]
    assert run(function)(x, given).tolist() == [-1, 1, 2, -1, 1, 2, -1, 3]
    assert (x[0].tolist(), given.tolist(), source[1].tolist()) == ([0, 50, 2], [3, -1, 5], [3, 4, 5])


def test_compiled_code_with_open_sizes_links_views():
    def walk(x, n):
        row = x[0]
        for i in range(n):
            row = x[i]
        row[1] = -1

    compiled = jit(walk, input_signature=[Tensor(shape=[None, 3], dtype=ms.float32), Tensor(0)])
    for rows, count in zip((3, 4, 5, 3), COUNTS, strict=True):
        own, expected = ramp(rows, 3), ramp(rows, 3)
        assert_same((compiled(own, count), own), (walk(expected, count), expected))


def test_transforms_follow_a_linked_view():
    def loss(x, n):
        y = x * 1
        part = y[0] if n > 1 else y[:, 2]
        part.mul_(part)
        return y.sum()

    by_row, by_column = [[0, 2, 4], [1, 1, 1], [1, 1, 1]], [[1, 1, 4], [1, 1, 10], [1, 1, 16]]
    gradients = Interpreted(ms.vmap(ms.grad(loss), (None, 0)))(ramp(3, 3), Tensor([2, 0]))
    assert gradients.tolist() == [by_row, by_column]


@stored
def taken_in_a_branch(box, x, n):
    box.view = x[1] if n > 1 else box.weight[:, n]


@stored
def chosen_in_a_branch(box, x, n):
    first, second = x[0], x[1]
    box.view = first if n > 1 else second


@stored
def taken_from_a_chosen_tensor(box, x, n):
    box.view = (x if n > 1 else box.weight if n > 0 else x * 2)[1]


@stored
def taken_in_a_loop_from_a_stored_view(box, x, n):
    box.view = box.source = x.reshape(-1)
    for _ in range(n):
        box.source = box.view
        box.view = box.source[2:]


@pytest.mark.parametrize("function", stored)
def test_a_stored_view_stays_one(function):
    def outcome(run, box, count):
        x = ramp(3, 3)
        box.weight.set_data(x)
        run(box, x, count)
        box.view[0] = -1
        return x.tolist(), box.weight.tolist(), box.source.tolist(), box.view.tolist()

    own, expected = (SimpleNamespace(weight=Parameter(ramp(3, 3)), source=ramp(1), view=None) for _ in range(2))
    staged = Interpreted(function)
    for count in COUNTS:
        assert outcome(staged, own, count) == outcome(function, expected, count)


def in_a_list_of_run_time_length(box, x, n):
    box.rows = [x[i] for i in range(n)]


def appended_to_a_log(box, x, n):
    box.rows.append(x[1] if n > 1 else x[0])


@pytest.mark.parametrize("function", [in_a_list_of_run_time_length, appended_to_a_log])
def test_a_stored_copy_of_a_view_refuses_a_write(function):
    box = SimpleNamespace(rows=[])
    Interpreted(function)(box, ramp(3, 3), Tensor(2))
    assert box.rows[-1].tolist() == [3, 4, 5]
    for write in (Tensor.zero_, lambda row: row[1:].add_(1), Interpreted(lambda row: row.zero_())):
        with pytest.raises(RuntimeError, match="made only a copy"):
            write(box.rows[-1])


def test_a_write_to_a_view_from_a_run_time_recursion_is_refused():
    def tail(x, n):
        return tail(x, n - 1)[::-1] if n > 0 else x[:]

    with pytest.raises(NotImplementedError, match="# Refused"):
        Interpreted(lambda x, n: tail(x, n).zero_())(ramp(3), Tensor(2))  # Refused.
