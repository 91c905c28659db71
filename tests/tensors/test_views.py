"""A write through a view reaches every tensor that the view was taken from, and changes nothing else there."""

import ctypes
import gc
import tracemalloc

import numpy as np
import pytest
from support.jit_checks import check, floats, ramp

import mscc as ms
from mscc import Parameter, Tensor, jit, ops

both_modes = pytest.mark.parametrize("wrap", [jit, lambda function: function], ids=["compiled", "eager"])


@both_modes
def test_a_loop_fills_a_tensor_through_what_is_left_of_it(wrap):
    def fill(x):
        rest = x.reshape(-1)
        while len(rest) > 0:
            rest[:1] = len(rest)
            rest = rest[2:][::-1]

    x, expected = ramp(6, 10), ramp(6, 10).asnumpy()
    wrap(fill)(x), fill(expected)
    assert x.tolist() == expected.tolist()


@both_modes
def test_a_write_reaches_the_tensor_through_any_number_of_views(wrap):
    def shuffled(view):
        for turn in range(45):
            view = view.T.reshape(6, 10) if turn % 2 else view[::-1]
        return view[1, 2:5]

    x, expected = ramp(6, 10), np.arange(60)
    wrap(lambda x: shuffled(x).fill_(-1))(x)
    # NumPy copies where it reshapes a transpose, so it only tells the positions.
    expected[shuffled(expected.reshape(6, 10))] = -1
    assert x.ravel().tolist() == expected.tolist()


@both_modes
def test_a_write_reaches_the_views_in_between(wrap):
    def f(flat):
        grid = flat.reshape(2, 3)
        row = grid[1]
        row[1:][0] = -1
        grid[0][2] = -2
        return flat, grid, row

    assert [each.tolist() for each in wrap(f)(ramp(6))] == [[0, 1, -2, 3, -1, 5], [[0, 1, -2], [3, -1, 5]], [3, -1, 5]]


def test_views_of_views_without_end_hold_bounded_memory():
    def memory_after(turns):
        nonlocal view
        for _ in range(turns):
            view = view.T
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    view = x = ramp(2, 3)
    tracemalloc.start()
    try:
        before, after = memory_after(200), memory_after(2000)
    finally:
        tracemalloc.stop()
    assert after - before < 50_000
    view[1, 2] = -1
    assert x.tolist() == [[0, 1, 2], [3, 4, -1]]


def test_a_view_stays_where_it_was_taken_when_its_index_is_written():
    grid, index = ops.zeros((2, 2)), Tensor(0)
    row = grid[index]
    index.add_(1)
    row[0] = 5
    assert grid.tolist() == [[5, 0], [0, 0]]


def test_a_view_may_be_given_the_contents_of_its_source():
    flat = ramp(4)
    middle = flat[:]
    middle[::-1].copy_(middle)
    assert flat.tolist() == middle.tolist() == [3, 2, 1, 0]


def test_a_name_that_is_a_tensor_or_a_view_of_it():
    def f(x):
        backwards = x[::-1]
        chosen = x if x[0] > 0 else backwards
        chosen[0] = 99
        return x, backwards, chosen

    check(f)


@both_modes
@pytest.mark.parametrize("kind", [Tensor, Parameter])
def test_only_what_is_written_to_a_view_from_outside_reaches_its_source(wrap, kind):
    grid = kind(ramp(3, 3))
    captured, given = grid[0], grid[1]

    @wrap
    def mark(row, at):
        row[1:][0] = 4  # What the view holds there already.
        while at < 2:
            captured[at] = -1
            at = at + 2

    mark(floats(0, 0, 0), Tensor(2))
    grid[:] = 50
    mark(given, Tensor(0))
    assert grid.tolist() == [[-1, 50, 50], [50, 4, 50], [50, 50, 50]]
    assert (captured.tolist(), given.tolist()) == ([-1, 1, 2], [3, 4, 5])


def test_overlapping_views_are_written_in_program_order():
    @jit(input_signature=[Tensor(shape=[None], dtype=ms.float32)] * 2)
    def f(left, right):
        left[:2] = 1
        right[:2] = 2
        if left[0] > 0:
            left[2] = 3

    x = ops.zeros(5)
    f(x[:3], x[1:])
    assert x.tolist() == [1, 2, 3, 0, 0]


def test_a_gradient_passes_through_a_compiled_write_to_a_view():
    square_first = jit(lambda row: ops.assign(row[:1], row[:1] ** 2))

    def loss(x):
        grid = x * 1
        square_first(grid[1])
        return grid.sum()

    assert ms.grad(loss)(ramp(2, 2)).tolist() == [[1, 1], [4, 1]]


def test_a_written_view_and_a_view_that_it_was_taken_from_are_refused():
    flat = ramp(4)
    grid = flat.reshape(2, 2)
    with pytest.raises(NotImplementedError, match="take the view inside"):
        jit(lambda row, whole: (ops.assign(row, 5), whole.sum()))(grid[0], grid)


@pytest.mark.parametrize(
    "arguments",
    [
        lambda a: (Tensor.from_numpy(a[:3]), Tensor.from_numpy(a[1:])),
        lambda a: (Tensor.from_numpy(a[:3]), Tensor.from_numpy(np.frombuffer(memoryview(a), a.dtype)[1:])),
        lambda a: (Tensor.from_numpy(a[:3]), a[1:]),
        lambda a: (a[:3], Tensor.from_numpy(a[1:])),
        lambda a: (a[:3], a[1:]),
    ],
    ids=["tensors", "through a buffer", "tensor and array", "array and tensor", "arrays"],
)
def test_a_written_argument_that_overlaps_another_is_refused(arguments):
    @jit
    def f(written, read):
        written[1] = 7
        return read[0] * 1

    array = np.zeros(4, np.float32)
    with pytest.raises(NotImplementedError, match="shares its memory"):
        f(*arguments(array))
    assert not array.any()


def test_arguments_may_be_separate_parts_of_one_array():
    array = np.arange(6, dtype=np.float32)
    jit(lambda a, b: ops.assign_add(a, b))(Tensor.from_numpy(array[:3]), Tensor.from_numpy(array[3:]))
    assert array.tolist() == [3, 5, 7, 3, 4, 5]


def test_an_array_whose_dtype_spells_out_the_byte_order_is_an_argument_like_any_other():
    double, swapped = jit(lambda x: x * 2), np.arange(3, dtype=np.dtype(np.float32).newbyteorder())
    arrays = [
        swapped,
        swapped.byteswap().view(swapped.dtype.newbyteorder()),
        np.ctypeslib.as_array((ctypes.c_float * 3)(0, 1, 2)),
    ]
    for array in arrays:
        assert double(Tensor(array)).tolist() == double(Tensor.from_numpy(array)).tolist() == [0, 2, 4]


@both_modes
def test_a_write_passes_through_contiguous(wrap):
    x = ramp(2, 2)
    wrap(lambda x: x.contiguous().view(-1)[1:3].fill_(-1))(x)
    assert x.tolist() == [[0, -1], [-1, 3]]


@pytest.mark.skipif(np.__version__ < "2", reason="NumPy 1 cannot forbid a copy")
def test_numpy_is_not_given_a_copy_where_it_forbids_one():
    with pytest.raises(ValueError, match="copy"):
        ramp(2).__array__(np.float64, copy=False)


UPDATES = {
    "add_": lambda view: view.add_(1),
    "part": lambda view: view[1:].mul_(2),
    "masked_fill_": lambda view: view.masked_fill_(Tensor([True, False, False]), -1),
    "scatter": lambda view: ops.ScatterAdd()(view, Tensor([2]), floats(4)),
    "relu": lambda view: ops.relu(view, inplace=True),
    "vmap": ms.vmap(lambda element: element.sub_(1)),
    "grad": ms.grad(lambda view: view.mul_(2).sum()),
}


@both_modes
@pytest.mark.parametrize("update", UPDATES.values(), ids=UPDATES.keys())
def test_an_update_of_a_view_keeps_a_later_write_to_its_source(wrap, update):
    def all_inside(grid):
        row = grid[1]
        grid[1, 1] = 50
        update(row)

    expected = floats(3, 50, 5)
    update(expected)
    inside, outside = ramp(2, 3), ramp(2, 3)
    row, outside[1, 1] = outside[1], 50
    wrap(all_inside)(inside), wrap(update)(row)
    assert inside.tolist() == outside.tolist() == [[0, 1, 2], expected.tolist()]


@both_modes
def test_a_view_from_outside_is_read_as_taken_and_updated_from_its_source(wrap):
    def f(row, times):
        before = row * 1
        row[0] = 7
        while times > 0:
            row.add_(1)
            times = times - 1
        return before

    grid = ramp(2, 2)
    row, grid[0] = grid[0], 50
    assert (wrap(f)(row, Tensor(3)).tolist(), grid[0].tolist()) == ([0, 1], [10, 53])


def test_updates_of_overlapping_views_add_up_or_are_refused():
    def bump(left, right):
        left.add_(1), right.add_(1)

    x = ops.zeros(4)
    bump(x[:3], x[1:])
    jit(lambda x: bump(x[:3], x[1:]))(x)
    jit(bump)(x[:2], x[2:])
    with pytest.raises(NotImplementedError, match="overlaps it"):
        jit(bump)(x[:3], x[1:])
    assert x.tolist() == [3, 5, 5, 3]


@both_modes
def test_gradients_through_an_update_of_a_view(wrap):
    def through_source(y):
        grid = ops.zeros((2, 2))
        row = grid[0]
        grid[0, 1] = y
        row.mul_(3)
        return grid.sum()

    assert wrap(ms.grad(through_source))(Tensor(0.0)).item() == 3
    assert wrap(ms.grad(lambda row: row.mul_(3).sum()))(ramp(2, 2)[1]).tolist() == [3, 3]
    assert ms.grad(wrap(lambda row: row.mul_(3).sum()))(ramp(2, 2)[1]).tolist() == [3, 3]


def test_a_write_through_numpy_is_seen_under_an_eager_gradient():
    count = Parameter(floats(0, 0))

    def loss(x):
        y = x * count.sum() + x
        y.asnumpy()[0] = count.asnumpy()[0] = 5
        ops.assign_add(count, 1)
        return (y * y).sum()

    value, gradient = ms.value_and_grad(loss)(floats(1, 2))
    assert (value.item(), gradient.tolist(), count.tolist()) == (29, [0, 4], [6, 1])
