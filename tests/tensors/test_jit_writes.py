"""Indexing follows NumPy, and a write in place reaches every name for the tensor, in program order."""

import numpy as np
import pytest
from support.jit_checks import VECTORS, Cases, assert_same, check, floats, ramp

import mscc as ms
from mscc import Parameter, Tensor, jit, ops

aliasing, untrackable = Cases(), Cases()
ROWS, MASK = np.array([2, -3]), np.array([True, False, True, True])
INDICES = [
    1,
    (-1, slice(None, None, -2)),
    (None, ..., slice(1, 99, 2)),
    (slice(3, 1), None, 0),
    (ROWS, slice(None), ROWS),
    (slice(None), ROWS, 1),
    (ROWS[:, None], ROWS),
    (slice(1, None), MASK),
    np.arange(60).reshape(3, 4, 5) % 7 == 0,
]


def as_tensors(index):
    if isinstance(index, tuple):
        return tuple(map(as_tensors, index))
    return Tensor(index) if isinstance(index, np.ndarray) else index


@pytest.mark.parametrize("wrap", [jit, lambda function: function], ids=["compiled", "eager"])
@pytest.mark.parametrize("index", INDICES, ids=range(len(INDICES)))
def test_read_and_write_follow_numpy(wrap, index):
    def f(x, index):
        part = x[index] * 2
        x[index] += part + 1
        return part

    x, array = ramp(3, 4, 5), ramp(3, 4, 5).asnumpy()
    assert_same(wrap(f)(x, as_tensors(index)), Tensor(f(array, index)))
    assert_same(x, Tensor(array))


def test_bounds_are_checked_at_run_time():
    @jit
    def f(x, read, write):
        x[write] = x[read]

    x = floats(1, 2, 3)
    for read, write in [(3, 0), (0, -4)]:
        with pytest.raises(IndexError):
            f(x, Tensor(read), Tensor(write))
    f(x, Tensor(-1), Tensor(0))
    assert x.tolist() == [3, 2, 3]


def test_slice_bounds_may_be_tensors():
    calls = [(ramp(6), Tensor(a), Tensor(b)) for a, b in [(1, 4), (-2, 99), (4, 1), (-99, -1)]]
    check(lambda x, a, b: (x[a:b], x[b:a:-2]), calls)


@aliasing
def write_through_a_view(x):
    grid = ops.stack([x, x])
    grid[1][0] = 7
    x.reshape(3, 1)[2] = 8
    return grid


@aliasing
def name_is_one_of_two_tensors(x):
    a, b = x * 2, x * 3
    chosen = a if x[0] > 0 else b
    chosen[0] = 99
    b[1] = 77
    return a, b, chosen, chosen is a


@aliasing
def names_are_one_tensor_on_one_arm(x):
    if x[0] > 0:
        a = b = x * 2
    else:
        a, b = x * 3, x * 4
    a[0] = 99
    return a, b


@aliasing
def tensor_is_also_in_a_list(x):
    if x[0] > 0:
        a = x * 2
        items = [a]
    else:
        a = x * 3
        items = [a]
    a[0] = 99
    return items


@aliasing
def loop_may_make_no_trip(x):
    y = x
    while y[0] < 1:
        y = y + 1
    y[1] = 99
    return x, y


@aliasing
def loop_leaves_two_names_for_one_tensor(x):
    a, b = x * 1, x * 2
    while a[0] < 3:
        a[2] += 5
        a = b = a + b[2] * 0.1 + 1
    a[1] = 99
    return a, b


@aliasing
def buffers_swap(x):
    first, second = x * 1, x * 0
    source, target = first, second
    while source[0] < 4:
        target[:] = source + 1
        source, target = target, source
    return first, second


@aliasing
def name_may_be_an_older_view(x):
    grid = ops.stack([x, x])
    row = grid[0]
    if x[0] > 0:
        row = row * 2
    row[1] = 99
    return grid, row


@aliasing.each
def test_write_reaches_every_name(function):
    check(function)


@untrackable
def item_of_a_growing_list(x):
    items = [x * 1]
    while x[0] < 3:
        x = x + 1
        items.append(x)
    items[-1][0] = 99  # Refused.


@untrackable
def argument_of_a_recursion(x):
    def descend(y):
        y[0] -= 1  # Refused.
        if y[0] > 0:
            descend(y * 1)
        return y

    return descend(x)


@untrackable
def list_may_have_two_names(x):
    a, b = [x], [-x]
    chosen = a if x[0] > 0 else b
    chosen[0] = x * 2
    return a[0]  # Refused.


@untrackable
def dict_with_uncertain_keys_is_spread(x):
    table = {"a": x}
    if x[0] > 0:
        table["b"] = x
    return {**table, "c": x}  # Refused.


@untrackable.each
def test_write_that_cannot_be_followed_is_refused(function):
    with pytest.raises(NotImplementedError, match="# Refused"):
        jit(function)(floats(1, 2, 3))


def test_write_to_a_view_from_outside_reaches_its_source():
    grid = ops.zeros((2, 2))
    captured = grid[0]

    @jit
    def f(given):
        captured[0] = given[1] = 1

    f(grid[1])
    assert grid.tolist() == [[1, 0], [0, 1]]
    with pytest.raises(NotImplementedError, match="take the view inside"):
        jit(lambda: (ops.assign(captured, 5), grid.sum()))()


def test_one_tensor_as_two_arguments():
    def f(a, b):
        a[0] = 5
        return b * 1

    x, y = VECTORS[:2]
    check(f, [(x, y), (x, x), (y, x)], variants=2)


def test_containers_among_the_arguments_are_changed():
    def f(items, table, array):
        items.append(items[0] * 2)
        table["last"] = items[-1]
        array[0] = 1

    check(f, [([x], {}, np.zeros(2)) for x in VECTORS])


def test_one_list_as_two_arguments_is_refused_if_it_is_changed():
    items = [1]
    with pytest.raises(NotImplementedError, match="pass a copy"):
        jit(lambda a, b: (a.append(2), len(b)))(items, items)


def test_parameter_writes_keep_program_order():
    def run(wrap):
        first, second = Parameter(floats(0, 0, 0)), Parameter(floats(1, 1, 1))

        @wrap
        def step(x):
            before = first + 0
            chosen = first if x[0] > 0 else second
            chosen += x
            while second[1] < x[1] + 3:
                second[1] += 1
                ops.assign_add(first, second)
            return before, first * 1, second.astype(ms.float64)

        return [step(x) for x in VECTORS]

    assert_same(run(jit), run(lambda function: function))


def write_through_a_choice_of_sizes(x):
    short, long = x[:2] * 1, x * 1
    chosen = short if x[0] > 0 else long
    chosen[1] = 9
    long[2] = 7
    return short, long, chosen


def write_after_growing(x):
    first = grown = x * 1
    while grown.sum() < 0:
        grown = ops.cat([grown, ops.ones(1)])
    grown[0] = 9
    return first, grown


def write_to_one_of_two_results(x):
    if x[0] > 0:
        a = b = x[:2] * 1
    else:
        a, b = x * 1, x[:3] * 1
    a[0] = 9
    return a, b


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("program", [write_through_a_choice_of_sizes, write_after_growing, write_to_one_of_two_results])
def test_a_write_reaches_an_alias_whose_size_a_condition_decides(program, sign):
    x = Tensor([1.0, 2.0, 0.5, 0.25]) * sign
    for got, expected in zip(ms.jit(program)(x), program(x), strict=True):
        np.testing.assert_array_equal(got.asnumpy(), expected.asnumpy())


def test_an_update_reaches_the_parameter_of_either_size():
    short, long = ms.Parameter(ops.zeros(2)), ms.Parameter(ops.zeros(3))

    @ms.jit
    def count(x):
        chosen = short if x > 0 else long
        chosen += 1

    for x in (1.0, -1.0, -1.0):
        count(Tensor(x))
    assert (short.tolist(), long.tolist()) == ([1, 1], [2, 2, 2])


def test_a_size_in_one_arm_says_nothing_of_its_sign_after_it():
    def tail(x, start):
        n = int(start)
        extra = ops.ones(n).sum() if n >= 0 else x[0]
        return x[n:] + extra

    for start, expected in ((3, [6]), (-3, [1, 2, 3])):
        assert ms.jit(tail)(ops.arange(4.0), Tensor(start)).tolist() == expected
