"""Loops and choices as operators, and the questions that staged code can ask."""

import numpy as np
import pytest

import mscc as ms
from mscc import Tensor, ops
from mscc.functional.subprograms import Interpreted


def loops(x, count, rows):
    halved = ops.WhileLoop()(lambda level: level > 1, lambda level: level * 0.5, x)
    summed = ops.ForiLoop()(1, count, lambda index, total: total + index * x, x * 0)
    last, totals = ops.Scan()(lambda total, row: (total + row * x, total), x * 0, rows)
    return halved, summed, last, ops.stack(totals), ops.switch(x > 5, x * x, -x)


@pytest.mark.parametrize("stage", [lambda function: function, ms.jit], ids=["eager", "compiled"])
def test_loop_operators_and_their_gradients_follow_run_time_values(stage):
    def with_slope(x, count, rows):
        return loops(x, count, rows), ms.grad(loops)(x, count, rows)

    run, rows = stage(with_slope), Tensor([1.0, 2.0, 3.0])
    for x, count, halvings, triangle in ((6.0, 4, 3, 6), (0.5, 1, 0, 0)):
        results, slope = run(Tensor(x), Tensor(count), rows)
        chosen, chosen_slope = (x * x, 2 * x) if x > 5 else (-x, -1)
        assert [each.tolist() for each in results] == [x / 2**halvings, triangle * x, 6 * x, [0, x, 3 * x], chosen]
        assert float(slope) == 0.5**halvings + triangle + 6 + 4 + chosen_slope


def test_scan_counts_its_iterations_when_it_has_no_items():
    assert ops.Scan()(lambda total, _: (total * 2, total), 1, None, 3) == (8, [1, 2, 4])
    with pytest.raises(ValueError, match="differs"):
        ops.Scan()(lambda total, item: (total, item), 1, [1, 2], 3)


def test_operators_on_numbers_take_those_known_only_at_run_time():
    def numbers(n, x):
        chosen = ops.switch_layer(n, (ops.neg, ops.abs, ops.square))(x)
        return ops.scalar_div(n, 4), ops.scalar_max(n, 1), ops.scalar_cast(x, ms.int64), ops.tuple_len((n, x)), chosen

    assert Interpreted(numbers)(ms.mutable(2), Tensor(-3.5)) == (0.5, 2, -3, 2, 12.25)


def test_staged_code_can_ask_what_is_known():
    def questions(x, count):
        items = []
        for _ in range(count):
            items.append(x.sum())
        shapes = [ops.is_sequence_value_unknown(each) for each in (x.shape, x.shape[1:], items)]
        return shapes, ops.is_sequence_shape_unknown(items), ops.isconstant(count), ops.isconstant(x.shape[1])

    staged = Interpreted(questions, [Tensor(shape=[None, 2], dtype=ms.float32)])
    assert staged(ops.ones((3, 2)), ms.mutable(2)) == ([True, False, True], True, False, True)


def test_an_assertion_shows_its_data_when_it_fails():
    def checked(x):
        ops.Assert(2)(x.min() > 0, [x])
        return x

    assert Interpreted(checked)(Tensor([1, 2, 3])).tolist() == [1, 2, 3]
    with pytest.raises(RuntimeError, match=r"\[-1  2\]"):
        Interpreted(checked)(Tensor([-1, 2, 3]))


@pytest.mark.parametrize("stage", [lambda function: function, Interpreted], ids=["eager", "staged"])
def test_linearize_gives_the_derivative_in_each_direction(stage):
    def slopes(x, y):
        result, along = ops.linearize(lambda x, y: x * x * y, (x, y))
        return ops.stack([result, along((ops.ones(()), ops.zeros(()))), along((ops.zeros(()), ops.ones(())))])

    np.testing.assert_array_equal(stage(slopes)(Tensor(3.0), Tensor(2.0)), [18, 12, 9])
