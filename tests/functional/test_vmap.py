"""vmap gives what a Python loop over the examples gives."""

import numpy as np
import pytest
from support.compiler_checks import Lowered, arrays, assert_close, normal, numeric_gradient, tensor

import mscc as ms
from mscc import nn, ops


def looped(function, *batches):
    results = [arrays(function(*map(ms.Tensor, example))) for example in zip(*batches, strict=True)]
    return tuple(map(np.stack, zip(*results, strict=True))) if isinstance(results[0], tuple) else np.stack(results)


def test_nested_and_negative_axes(run):
    def function(pair, named, scale):
        return pair[0] * scale + pair[1].sum(), {"same": named["w"], "outer": pair[0][:, None] * named["w"]}

    a, b, w = normal(3, 3), normal(3, 3, 3), normal(3)
    mapped = ms.vmap(function, in_axes=((-1, 1), {"w": None}, None), out_axes=(1, {"same": None, "outer": -1}))
    got = run(mapped)((tensor(a), tensor(b)), {"w": tensor(w)}, 2)
    assert_close(got, (a * 2 + b.sum((0, 2)), {"same": w, "outer": np.einsum("ib,j->ijb", a, w)}))


def test_nested_axes_do_not_enter_a_subclass_of_tuple():
    weights = ms.ParameterTuple(ms.Parameter(normal(2, 3), name=name) for name in "ab")
    with pytest.raises(TypeError, match="cannot enter a ParameterTuple"):
        ms.vmap(lambda pair, x: pair[0] + x, in_axes=((0, 0), 0))(weights, tensor(normal(2, 3)))


def test_a_mapped_matrix_vector_product_is_one_gemm():
    w, xs = tensor(normal(8, 5)), tensor(normal(32, 5))
    mapped = ms.vmap(ops.matmul, (None, 0))
    (product,) = [op for op in Lowered(mapped, w, xs).function.body.ops if op.operator.name == "matmul"]
    assert product.result.shape == (32, 8)
    assert_close(ms.jit(mapped)(w, xs), xs.asnumpy() @ w.asnumpy().T)


def halve_until_small(x, rate):
    steps = ops.zeros_like(x)
    while x > 1:
        if x > 50:
            x = ops.sqrt(x - 50) + 1
            continue
        x, steps = x * rate, steps + x
        if steps > 60:
            break
    return x + steps


def spread(count):
    return np.random.default_rng(count).uniform(-3, 90, count), np.random.default_rng(1).uniform(0.3, 0.8, count)


@pytest.mark.parametrize("count", [0, 5, 150])
def test_each_example_takes_its_own_branches_and_iterations(run, count):
    x, rate = spread(count)
    expected = looped(halve_until_small, x, rate) if count else np.zeros(0)
    assert_close(run(ms.vmap(halve_until_small))(tensor(x), tensor(rate)), expected)


def test_one_build_maps_any_number_of_examples():
    any_size = ms.Tensor(shape=[None], dtype=ms.float64)
    mapped = ms.jit(ms.vmap(halve_until_small), input_signature=[any_size, any_size])
    for count in (1, 32, 77):
        assert_close(mapped(*map(tensor, spread(count))), looped(halve_until_small, *spread(count)))
    assert mapped(tensor([]), tensor([])).shape == (0,)
    with pytest.raises(ValueError, match="unequal numbers of examples"):
        mapped(tensor([1, 2]), tensor([1]))


@pytest.mark.parametrize("count", [5, 70])
def test_gradients_and_vmap_commute_through_a_loop_and_leak_no_nan(run, count):
    x, rate = spread(count)
    slopes = ms.grad(halve_until_small, (0, 1))
    expected = looped(slopes, x, rate)

    @run
    def three_ways(x, rate):
        forward = ms.jvp(ms.vmap(halve_until_small), (x, rate), (ops.zeros_like(x), ops.ones_like(x)))[1]
        return ms.vmap(slopes)(x, rate), ms.grad(ms.vmap(halve_until_small), (0, 1))(x, rate), forward

    assert_close(three_ways(tensor(x), tensor(rate)), (expected, expected, expected[1]))


def test_the_gradient_of_a_shared_argument_sums_over_the_examples(run):
    x = spread(70)[0]
    expected = sum(float(ms.grad(halve_until_small, 1)(tensor(each), tensor(0.6))) for each in x)
    assert_close(run(ms.grad(ms.vmap(halve_until_small, (0, None)), 1))(tensor(x), tensor(0.6)), expected)


def test_second_order_inside_and_outside_vmap(run):
    x, rate = spread(6)
    slope = ms.grad(halve_until_small, 1)
    expected = looped(ms.grad(slope, 1), x, rate)
    both = run(lambda x, rate: (ms.vmap(ms.grad(slope, 1))(x, rate), ms.grad(ms.vmap(slope), 1)(x, rate)))
    assert_close(both(tensor(x), tensor(rate)), (expected, expected))


def shrink(v, w):
    while (v * v).sum() > 1:
        v = ops.tanh(w @ v) * 0.8
    return v


def test_a_small_body_runs_on_lanes_and_a_large_one_on_threads():
    def loop_carries(function, *args):
        functions = Lowered(function, *args).function.reachable()
        loops = [op for each in functions for op in each.body.walk() if op.operator.name == "loop"]
        return len(functions), {
            result.shape[0] for op in loops for result in op.results[1 : len(op.operands) - 1] if result.rank
        }

    x, rate = map(tensor, spread(1000))
    assert loop_carries(ms.vmap(halve_until_small), x, rate) == (2, {32})
    assert loop_carries(ms.vmap(ms.grad(halve_until_small)), x, rate) == (2, {32})
    assert loop_carries(ms.vmap(shrink, (0, None)), tensor(normal(1000, 6)), tensor(normal(6, 6))) == (2, {6})


def test_a_large_body_and_its_gradients(run):
    vs, w = normal(9, 6) * 2, normal(6, 6) / 3
    mapped = ms.vmap(shrink, (0, None))
    got = run(lambda vs, w: (mapped(vs, w), ms.grad(mapped, 1)(vs, w), ms.vmap(ms.grad(shrink), (0, None))(vs, w)))

    def each(vs, w):
        return looped(lambda v: shrink(v, tensor(w)), vs)

    expected = each(vs, w), numeric_gradient(lambda at: each(vs, at), w), numeric_gradient(lambda at: each(at, w), vs)
    assert_close(got(tensor(vs), tensor(w)), expected, 1e-6)


def test_nested_vmaps_of_a_loop(run):
    x, rate = spread(4)
    got = run(ms.vmap(ms.vmap(halve_until_small, (None, 0)), (0, None)))(tensor(x), tensor(rate))
    assert_close(got, np.array([looped(halve_until_small, np.full(4, each), rate) for each in x]))


def test_a_loop_in_an_arm_that_no_example_takes_is_not_entered(run):
    def function(x):
        if x > 0:
            while x < 10:
                x = x * 2
        return x

    mapped = run(ms.vmap(function))
    assert_close(mapped(tensor([-1, 3, 0])), np.array([-1, 12, 0]))
    assert_close(mapped(tensor([-1, -3, 0])), np.array([-1, -3, 0]))


def test_recursion_indexing_and_masks_differ_by_example(run):
    def factorial(n):
        return n * 0 + 1 if n <= 1 else n * factorial(n - 1)

    def function(row, n):
        row = row * 1
        row[n % 3] = 0
        return row[row > 0].sum() + row[:n].sum() + factorial(n) + (row[n] if n < 4 else row[0])

    rows, ns = normal(6, 4), np.arange(6)
    assert_close(run(ms.vmap(function))(tensor(rows), ms.Tensor(ns)), looped(function, rows, ns))


def test_a_bad_index_or_a_failed_assert_in_one_example_raises(run):
    def function(row, i):
        assert i != 1, "one is not allowed"
        while row[i] < 5:
            row = row + 1
        return row

    mapped, rows = run(ms.vmap(function)), tensor(np.zeros((3, 6)))
    with pytest.raises(IndexError, match="index 6"):
        mapped(rows, ms.Tensor([0, 6, 2]))
    with pytest.raises(AssertionError, match="one is not allowed"):
        mapped(rows, ms.Tensor([0, 1, 2]))
    assert_close(mapped(rows, ms.Tensor([0, -1, 2])), np.full((3, 6), 5))


def test_sizes_that_differ_among_examples_are_refused(run):
    with pytest.raises(ValueError, match=r"test_vmap.py:\d+ may differ from example to example"):
        run(ms.vmap(lambda row: row[row > 0]))(tensor(normal(3, 4)))


def test_a_mapped_parameter_is_updated_by_each_example(run):
    weights, shared = ms.Parameter(tensor(np.ones((2, 3)))), ms.Parameter(tensor(0))

    def step(weight, x):
        ops.assign_add(weight, x)
        return weight.sum()

    got = run(lambda x: ms.vmap(step, (1, 0))(weights, x))(tensor([1, 2, 3]))
    assert_close((got, weights), (np.array([4, 6, 8]), np.array([[2, 3, 4]] * 2)))
    with pytest.raises(NotImplementedError, match="all of them share"):
        run(ms.vmap(lambda x: step(shared, x)))(tensor([1, 2]))


def test_a_cell_list_is_an_ensemble(run):
    cells = nn.CellList([nn.Dense(3, 2) for _ in range(4)])
    x = ms.Tensor(normal(5, 3), ms.float32)
    weights = cells.trainable_params()

    def one_by_one(x):
        return ops.stack([cell(x) for cell in cells]) ** 2

    got = run(ms.value_and_grad(lambda x: ms.vmap(cells, None)(x) ** 2, None, weights))(x)
    assert_close(got, ms.value_and_grad(one_by_one, None, weights)(x), 1e-5)


def test_each_example_draws_its_own_random_numbers(run):
    draw = run(ms.vmap(lambda x: x + ops.rand((4,))))
    draws = np.concatenate([draw(ops.zeros((5, 4))).asnumpy() for _ in range(3)])
    assert len(np.unique(draws)) == draws.size


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"in_axes": None}, "cannot be a single None"),
        ({"in_axes": (0, 1)}, "should be equal, but got 2 and 3"),
        ({"in_axes": (0, 2)}, "out of bounds"),
        ({"in_axes": (0, 0, 0)}, "number of parameters"),
        ({"out_axes": (0, None)}, "source is not None and dst is None"),
    ],
)
def test_a_mistake_in_the_axes_names_the_users_line(options, message):
    x = tensor(normal(2, 3))

    def call():
        return ms.vmap(lambda a, b: (a, b), **options)(x, x)

    for function in (call, ms.jit(call)):
        with pytest.raises(RuntimeError, match=rf"(?s){message}.*test_vmap.py:\d+, in call"):
            function()
