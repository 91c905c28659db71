"""What a compiled function stores keeps its identity, so that a later write through one name reaches the others."""

import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from support.jit_checks import floats

import mscc as ms
from mscc import Parameter, Tensor, jit

both_modes = pytest.mark.parametrize("wrap", [jit, lambda function: function], ids=["compiled", "eager"])


@pytest.fixture(autouse=True)
def stores_allowed(clean_context):
    warnings.simplefilter("ignore", ms.CallbackWarning)


@both_modes
def test_a_list_that_grows_keeps_the_items_that_it_had(wrap):
    grow = wrap(lambda items: items.append(items[0] * 2))
    weight = Parameter(floats(3))
    for _ in range(2):
        before = [floats(1, 2), weight, [floats(5)], np.zeros(2)]
        items = list(before)
        grow(items)
        assert list(map(id, items[:4])) == list(map(id, before))
        assert items[4].tolist() == [2, 4]


@both_modes
def test_an_outside_dict_keeps_the_tensors_that_were_not_replaced(wrap):
    kept = floats(1, 2)
    state = {"kept": kept, "latest": floats(0)}

    @wrap
    def note(x):
        state["latest"] = x * 2

    note(floats(1)), note(floats(2))
    kept[0] = 9
    assert (state["kept"].tolist(), state["latest"].tolist()) == ([9, 2], [4])


@both_modes
def test_swapped_buffers_stay_the_callers_own(wrap):
    front, back = floats(0), floats(10)
    buffers = SimpleNamespace(front=front, back=back)

    @wrap
    def draw():
        buffers.back.add_(1)
        buffers.front, buffers.back = buffers.back, buffers.front

    draw(), draw(), draw()
    assert (front.tolist(), back.tolist(), buffers.front is back) == ([1], [12], True)


@both_modes
def test_a_later_call_writes_the_argument_that_an_earlier_one_stored(wrap):
    state = SimpleNamespace(target=floats(0), items=None)

    @wrap
    def chain(x, items):
        state.target[0] = x[0] + 1
        state.target, state.items = x, items

    first, second, items = floats(1), floats(5), []
    chain(first, items), chain(second, items)
    assert (first.tolist(), second.tolist(), state.items is items) == ([6], [5], True)


@both_modes
def test_a_condition_chooses_which_tensor_is_stored(wrap):
    state = SimpleNamespace(best=floats(3))

    @wrap
    def keep_least(x):
        if x[0] < state.best[0]:
            state.best = x

    offers = [floats(2), floats(5), floats(1), floats(4)]
    for offer, winner in zip(offers, (0, 0, 2, 2), strict=True):
        keep_least(offer)
        assert state.best is offers[winner]


@both_modes
def test_a_new_object_that_is_stored_twice_is_one_object(wrap):
    state = SimpleNamespace()

    @wrap
    def share(x, items):
        doubled, log = x * 2, []
        state.pair, state.log = (doubled, log), log
        items.append(doubled)

    items = []
    share(Tensor([1.0]), items)
    assert (items[0] is state.pair[0], state.log is state.pair[1]) == (True, True)


@both_modes
def test_a_stored_view_stays_a_view(wrap):
    state, weight = SimpleNamespace(), Parameter(floats(0, 0, 0))

    @wrap
    def take(grid, at):
        own = grid * 0
        state.corner = own[1][1:]
        state.own, state.row, state.tail = own, grid[at], weight[::-1][:2]

    grid = Tensor(np.zeros((2, 2), np.float32))
    take(grid, Tensor(1))
    state.row[0], state.corner[0] = 5, 6
    wrap(lambda: state.tail.add_(floats(1, 2)))()
    assert (grid.tolist(), state.own.tolist(), weight.tolist()) == ([[0, 0], [5, 0]], [[0, 0], [0, 6]], [0, 2, 1])


@both_modes
def test_a_buffer_is_filled_through_a_stored_view_of_what_is_left(wrap):
    buffer = floats(0, 0, 0, 0)
    state = SimpleNamespace(rest=buffer)

    @wrap
    def push(x):
        state.rest[0] = x
        state.rest = state.rest[1:]

    push(Tensor(1.0)), push(Tensor(2.0)), push(Tensor(3.0))
    assert buffer.tolist() == [1, 2, 3, 0]
