"""One compile serves every size that was declared open, or that depends on data."""

import numpy as np
import pytest
from support.jit_checks import VECTORS, assert_same, check, floats, ramp

import mscc as ms
from mscc import Symbol, Tensor, jit, nn, ops
from mscc.functional.subprograms import Interpreted

BATCHES = [ramp(rows, 3) for rows in (4, 1, 2, 17)]


def placeholder(*shape):
    return Tensor(shape=shape, dtype=ms.float32)


def test_sizes_take_part_in_arithmetic_branches_and_loops():
    def f(x):
        total = x[0] * 0
        for row in x:
            total = total + row
        half = x[: len(x) // 2] if x.shape[0] > 2 else x[:2] * 2
        return total / x.shape[0], half, x.reshape(-1)[::2], ops.ones((x.shape[0] + 1, 2)), x.shape

    check(f, BATCHES, input_signature=placeholder(None, 3))


def test_enable_dynamic_declares_by_name():
    f = ms.enable_dynamic(y=placeholder(None, 3))(lambda x, y: x + y)
    check(f, [(VECTORS[0], batch) for batch in BATCHES])


def test_set_inputs_declares_a_cells_arguments():
    net = nn.Dense(3, 2)
    expected = [net(batch) for batch in BATCHES]
    net.set_inputs(placeholder(None, 3))
    compiled = jit(net)
    assert_same([compiled(batch) for batch in BATCHES], expected)
    assert len(compiled.variants()) == 1
    ms.set_context(mode=ms.GRAPH_MODE)
    assert_same([net(batch) for batch in BATCHES], expected)
    with pytest.raises(ValueError, match="declared as"):
        net(ramp(2, 4))


def test_dynamic_option_opens_the_sizes_that_vary():
    check(lambda x: x.sum(0), [ramp(rows, 3) for rows in (2, 3, 4, 5, 6)], variants=2, dynamic=1)


def test_symbol_limits_are_enforced():
    size = Symbol(max=8, divisor=2, unique=True)
    f = jit(lambda a, b: a + b, input_signature=(placeholder(size), placeholder(size)))
    assert_same(f(ramp(4), ramp(4)), ramp(4) * 2)
    for sizes in [(3, 3), (10, 10), (2, 4)]:
        with pytest.raises(ValueError, match="does not fit"):
            f(*map(ramp, sizes))


def test_sizes_that_do_not_broadcast_raise_at_run_time():
    f = jit(lambda a, b: a + b, input_signature=(placeholder(None), placeholder(None)))
    assert_same(f(ramp(2), ramp(2)), floats(0, 2))
    with pytest.raises(ValueError, match="broadcast"):
        f(ramp(2), ramp(3))


def test_mutable_numbers_compile_once():
    def f(x, options):
        return x * options["rate"] if options["on"] else x, options["count"] + 1

    compiled = jit(f)
    for options in [{"rate": 0.1, "on": True, "count": 1}, {"rate": 2.5, "on": False, "count": -7}]:
        assert_same(compiled(VECTORS[0], ms.mutable(options)), f(VECTORS[0], options))
    assert len(compiled.variants()) == 1


def test_shapes_depend_on_data():
    def f(x):
        positive = x[x > 0]
        return positive * 2, positive.sum(), len(positive), ops.nonzero(x), ops.unique(x)[0], [*x.shape]

    check(f)


def test_a_recursion_that_decides_the_size_of_its_result_is_interpreted_or_refused():
    def repeated(x, depth):
        if depth == 0:
            return x * 1
        return ops.cat((repeated(x, depth - 1) * 2, x))

    def joined_last(x, depth):
        return ops.cat((joined_last(x, depth - 1) * 2 if depth > 0 else x[:0], x))

    for function in (repeated, joined_last):
        assert Interpreted(function)(Tensor([1.0, 3.0]), Tensor(2)).tolist() == [4, 12, 2, 6, 1, 3]
        with pytest.raises(NotImplementedError, match=r"dynamic_sizes.py:\d+: .* its result depends on data"):
            jit(function)(Tensor([1.0, 3.0]), Tensor(2))


def test_a_recursion_reads_an_outer_tensor_whose_size_comes_from_data():
    @ms.jit
    def repeated_sum(x, count, depth):
        head = x[: int(count)] * 2

        def add_up(total, left):
            return total + head.sum() if left == 0 else add_up(total * 2, left - 1)

        return add_up(x[0], depth)

    x = ms.Tensor([1.0, 2.0, 4.0, 8.0])
    assert [repeated_sum(x, ms.Tensor(count), ms.Tensor(3)).item() for count in (0, 2, 3)] == [8, 14, 22]


def test_a_whole_axis_keeps_its_size_so_that_a_loop_over_columns_has_a_gradient():
    def last_column(x, dropped, trips):
        rows = 3 - int(dropped)
        table = x[:rows].reshape((rows, 2))
        column = table.sum(1)
        for trip in range(trips):
            column = table[:, trip % 2] * column.sum()
        return column

    x = ms.Tensor([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
    # One trip gives (1 + 3) * (1 + 2 + 3 + 4).
    assert ms.jit(ms.grad(last_column))(x, ms.Tensor(1), ms.Tensor(1)).tolist() == [[14, 4], [14, 4], [0, 0]]


@pytest.mark.parametrize(("start", "trips"), [(0, 0), (0, 4), (-7, 3)])
def test_a_window_that_a_remainder_keeps_inside_has_a_fixed_size(start, trips):
    def windows(x, start, trips):
        product, at = x[:3], int(start)
        for _ in range(trips):
            product = x[at % 3 : at % 3 + 3] * product.sum()
            at += 1
        return product

    def by_numpy(x):
        return windows(x, start, trips).sum()

    x = np.linspace(0.1, 0.5, 5)
    slopes = [(by_numpy(x + step) - by_numpy(x - step)) / 2e-6 for step in np.eye(5) * 1e-6]
    found = ms.jit(ms.grad(windows))(ms.Tensor(x), ms.Tensor(start), ms.Tensor(trips))
    np.testing.assert_allclose(found.asnumpy(), slopes, atol=1e-7)
