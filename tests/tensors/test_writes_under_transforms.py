"""A function that `grad` or `vmap` calls changes its arguments as it would if it were called directly."""

import pytest
from support.jit_checks import floats, ramp

import mscc as ms
from mscc import Tensor, jit, nn, ops

both_modes = pytest.mark.parametrize("wrap", [jit, lambda function: function], ids=["compiled", "eager"])


def without_first(x):
    x[0] = 0
    return (x * x).sum()


@both_modes
@pytest.mark.parametrize("function", [without_first, jit(without_first)], ids=["plain", "jit"])
def test_a_write_to_a_differentiated_argument_reaches_the_caller(wrap, function):
    grid = ramp(2, 2)
    row = grid[1]
    grid[1, 1] = 50
    assert wrap(ms.grad(function))(row).tolist() == [0, 6]
    assert (row.tolist(), grid.tolist()) == ([0, 3], [[0, 1], [0, 50]])


@both_modes
def test_a_write_passes_a_backward_hook(wrap):
    class Clearing(nn.Cell):
        def construct(self, x):
            return without_first(x)

    cell, x = Clearing(), floats(1, 2)
    cell.register_backward_hook(lambda cell, inputs, outputs: None)
    assert (wrap(ms.grad(cell))(x).tolist(), x.tolist()) == ([0, 4], [0, 2])


@both_modes
def test_changes_to_a_differentiated_container_reach_the_caller(wrap):
    def loss(inputs):
        x = inputs["items"][0]
        inputs["items"].append(x * 2)
        inputs["total"] = x.sum()
        return (x * x).sum()

    x = floats(1, 2)
    items = [x]
    inputs = {"items": items}
    assert wrap(ms.grad(loss))(inputs)["items"][0].tolist() == [2, 4]
    assert (inputs["items"] is items, items[0] is x) == (True, True)
    assert (items[1].tolist(), inputs["total"].item()) == ([2, 4], 3)


@both_modes
def test_a_written_tensor_that_is_differentiated_twice_is_refused(wrap):
    x = floats(1, 2)
    with pytest.raises(NotImplementedError, match="given twice"):
        wrap(ms.grad(lambda a, b: without_first(a) + b.sum(), (0, 1)))(x, x)


@both_modes
def test_a_tensor_that_is_mapped_twice_is_one_tensor(wrap):
    def f(a, b):
        a[0] = 9
        b[1] = 8
        return b * 1

    x = ramp(2, 3)
    assert wrap(ms.vmap(f))(x, x).tolist() == x.tolist() == [[9, 8, 2], [9, 8, 5]]


@both_modes
def test_only_what_each_example_writes_reaches_the_source_of_a_mapped_view(wrap):
    def mark(column, at):
        if at >= 0:
            column[at] = 0  # What the view holds there already.
        return at

    cube = ops.zeros((2, 2, 3))
    plane = cube[0]
    cube[:] = 5
    wrap(ms.vmap(mark, (1, 0)))(plane, Tensor([1, -1, 0]))
    assert cube[0].tolist() == [[5, 5, 0], [0, 5, 5]]


@pytest.mark.parametrize("in_axes", [(0, 1), (0, None)])
def test_a_written_mapped_argument_with_a_second_role_is_refused(in_axes):
    x = ramp(2, 2)
    with pytest.raises(NotImplementedError, match="whole, or along another axis"):
        ms.vmap(lambda a, b: without_first(a) + b.sum(), in_axes)(x, x)
    assert x.tolist() == [[0, 1], [2, 3]]


def test_a_change_to_a_mapped_list_is_refused():
    with pytest.raises(NotImplementedError, match="changes a list"):
        ms.vmap(lambda items: items.pop())([ramp(2, 2)])
