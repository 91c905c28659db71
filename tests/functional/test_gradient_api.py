"""The result structures of `grad` and its kin, user-written gradients, hooks, recomputation and the tape."""

import tracemalloc

import numpy as np
import pytest
from support.compiler_checks import Lowered, arrays, assert_close, normal, tensor

import mscc as ms
from mscc import nn, ops
from mscc.ir.tree import map_tree

X, Y = tensor(2.0), tensor(5.0)


def numbers(tree):
    return map_tree(lambda item: float(item) if isinstance(item, ms.Tensor) else item, tree)


class Scale(nn.Cell):
    def __init__(self):
        super().__init__()
        self.w = ms.Parameter(tensor(3.0))

    def construct(self, x, y):
        return self.w * x * y


def test_grad_nests_its_results_as_mindspore_does(run):
    net = Scale()

    def with_aux(x, y):
        return net(x, y), x + y

    @run
    def everything(x, y):
        return {
            "one": ms.grad(net, (0,))(x, y),
            "swapped": ms.grad(net, (1, 0))(x, y),
            "bare weight": ms.grad(net, None, net.w)(x, y),
            "both": ms.grad(net, (0, 1), [net.w])(x, y),
            "summed": ms.grad(with_aux)(x, y),
            "aux": ms.grad(with_aux, has_aux=True)(x, y),
            "value and aux": ms.value_and_grad(with_aux, has_aux=True)(x, y),
            "ids": ms.grad(net, 1, [net.w], return_ids=True)(x, y),
            "picked": ms.get_grad(ms.grad(net, 1, [net.w], return_ids=True)(x, y), net.w),
            "first": ops.GradOperation()(net)(x, y),
            "all": ops.GradOperation(get_all=True, sens_param=True)(net)(x, y, y),
            "by list": ops.GradOperation(get_all=True, get_by_list=True)(net, ms.ParameterTuple([net.w]))(x, y),
        }

    assert numbers(everything(X, Y)) == {
        "one": 15,
        "swapped": (6, 15),
        "bare weight": 10,
        "both": ((15, 6), (10,)),
        "summed": 16,
        "aux": (15, (7,)),
        "value and aux": ((30, 7), 15),
        "ids": ((1, 6), (("w", 10),)),
        "picked": 10,
        "first": 15,
        "all": (75, 30),
        "by list": ((15, 6), (10,)),
    }


def test_a_frozen_weight_gets_a_gradient_of_zero(run):
    net = Scale()
    gradient = run(ms.grad(net, None, net.w))
    for requires_grad, expected in ((True, 10), (False, 0), (True, 10)):
        net.w.requires_grad = requires_grad
        assert numbers(gradient(X, Y)) == expected


def test_removing_a_hook_leaves_its_twin():
    net = Scale()
    first, _ = map(net.register_forward_hook, [lambda cell, inputs, output: output * 2] * 2)
    first.remove()
    assert numbers(net(X, Y)) == 60


def test_vjp_and_jvp(run):
    net = Scale()

    def pair(x, y):
        return net(x, y), x - y

    @run
    def everything(x, y):
        result, pullback = ms.vjp(pair, x, y, weights=[net.w])
        return (
            result,
            pullback(x, y),
            pullback(y, x),
            ms.jvp(pair, (x, y), (y, x)),
            nn.Vjp(net)(x, y, x),
            nn.Jvp(net)(x, y, (x, x)),
        )

    expected = (30, -3), ((35, 7), (20,)), ((77, 28), (50,)), ((30, -3), (87, 3)), (30, (30, 12)), (30, 42)
    assert numbers(everything(X, Y)) == expected


@pytest.mark.parametrize("jacobian", [ms.jacrev, ms.jacfwd])
def test_a_jacobian_has_the_axes_of_the_output_first(run, jacobian):
    def function(w, x):
        while x.sum() < 2:
            x = x * 2
        return w @ x, (x * x).sum()

    w, x = normal(2, 3), np.array([0.1, 0.2, 0.3])
    got = run(jacobian(function, (0, 1)))(tensor(w), tensor(x))
    assert_close(got, ((np.einsum("ij,k->ijk", np.eye(2), 4 * x), 4 * w), (np.zeros((2, 3)), 32 * x)))


def test_a_hessian(run):
    a, x = normal(3, 3), normal(3)
    hessian = run(ms.jacfwd(ms.grad(lambda v: v @ tensor(a) @ v + (v**3).sum())))
    assert_close(hessian(tensor(x)), a + a.T + np.diag(6 * x))


class StraightThrough(nn.Cell):
    def __init__(self):
        super().__init__()
        self.gain = ms.Parameter(tensor(10.0), requires_grad=False)

    def construct(self, x):
        return ops.floor(x)

    def bprop(self, x, out, dout):
        return (dout * self.gain if x > 0 else dout * out,)


def test_a_cells_bprop_replaces_its_gradient_in_a_loop_and_under_vmap(run):
    layer = StraightThrough()

    def twice(x):
        i = ops.zeros_like(x)
        while i < 2:
            x, i = layer(x) + 0.5, i + 1
        return x

    @run
    def slopes(xs):
        return ms.grad(twice)(xs[0]), ms.vmap(ms.grad(layer))(xs), ms.grad(ms.vmap(layer))(xs)

    assert_close(slopes(tensor([1.5, -2.5])), (100, np.array([10, -3]), np.array([10, -3])))


def test_bprop_inside_a_jit_function_serves_an_eager_gradient():
    assert_close(ms.grad(ms.jit(StraightThrough()))(tensor(1.5)), 10)


def test_a_bprop_that_gives_too_few_gradients_is_named(run):
    function = ops.custom_vjp(lambda x, y: x * y)
    function.defbwd(lambda x, y, out, dout: (dout,))
    assert_close(run(function)(X, Y), 10)
    with pytest.raises(ValueError, match="bprop must give 2 gradients"):
        run(ms.grad(function))(X, Y)


def test_hooks_change_the_gradients_that_pass_them(run):
    net = Scale()
    net.w.register_hook(lambda gradient: gradient + 1)
    net.register_forward_pre_hook(lambda cell, inputs: (inputs[0] * 2, inputs[1]))
    net.register_forward_hook(lambda cell, inputs, output: output + inputs[1])
    net.register_backward_pre_hook(lambda cell, gradients: gradients[0] * 10)
    handle = net.register_backward_hook(lambda cell, by_input, by_output: (by_input[0] + by_output[0], by_input[1]))

    def function(x, y):
        y = y * 1
        y.register_hook(lambda gradient: -gradient)
        return net(ops.InsertGradientOf(lambda gradient: gradient / 4)(x), y)

    both = run(ms.value_and_grad(function, (0, 1), [net.w]))
    assert numbers(both(X, Y)) == (65, (((150 + 10) * 2 / 4, -121), (201,)))
    handle.remove()
    assert numbers(both(X, Y)) == (65, ((150 * 2 / 4, -121), (201,)))


def test_a_hook_runs_in_every_backward_pass_and_in_no_forward_one(run, capsys):
    def function(x):
        return ops.InsertGradientOf(lambda gradient: print("gradient", gradient))(x) * x

    run(function)(X)
    gradient = run(ms.grad(function))
    assert numbers((gradient(X), gradient(Y))) == (4, 10)
    assert capsys.readouterr().out == "gradient 2.0\ngradient 5.0\n"


def deep(block, x):
    for _ in range(6):
        x = block(x)
    return x.sum()


def wide_block(x):
    for _ in range(4):
        x = ops.tanh(x @ tensor(np.eye(64)[::-1]))
    return x


def recomputed_block(x):
    return ms.recompute(wide_block, x)


def test_recompute_gives_the_same_gradient_in_less_memory(untiled):
    x = tensor(normal(251, 64))  # Tiles of rows would save the memory in another way.
    plain, thrifty = (ms.grad(lambda x, block=block: deep(block, x)) for block in (wide_block, recomputed_block))
    expected = plain(x)
    assert_close((thrifty(x), ms.jit(thrifty)(x)), (expected, expected))

    def compiled_bytes(function):
        drivers = Lowered(function, x).module.drivers
        return drivers[0].storage.arena_bytes + max((driver.storage.arena_bytes for driver in drivers[1:]), default=0)

    def eager_bytes(function):
        tracemalloc.start()
        function(x)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert compiled_bytes(thrifty) < 0.6 * compiled_bytes(plain)
    assert eager_bytes(thrifty) < 0.6 * eager_bytes(plain)


def test_a_recomputed_cell_draws_one_mask_and_counts_once(run):
    class Noisy(nn.Cell):
        def __init__(self):
            super().__init__()
            self.drop, self.calls = nn.Dropout(p=0.5), ms.Parameter(tensor(0), requires_grad=False)

        def construct(self, x):
            self.calls += 1
            return self.drop(x)

    net = Noisy().set_train().recompute()
    result, gradient = arrays(run(ms.value_and_grad(net))(tensor(np.ones(64))))
    assert set(result) == {0, 2}
    assert_close((gradient, net.calls), (result, 1))


MATRICES = np.array([[1.0, 2], [3, 4]]), np.array([[2.0, 3], [5, 7]])


def test_the_tape_records_each_operation_and_ends_with_a_backward_graph():
    x, y = map(tensor, MATRICES)
    with ms.GradientTape(x, y) as tape:
        product = x * y
    (entry,) = tape.entries
    assert entry.name == "multiply"
    assert_close((entry.inputs, entry.outputs), (MATRICES, MATRICES[0] * MATRICES[1]))

    graph, sens = tape.backward_graph(product), normal(2, 2)
    assert_close(graph(), MATRICES[::-1])
    assert_close(graph.compile()(tensor(sens)), [sens * each for each in MATRICES[::-1]])


def test_the_tape_honours_stop_gradient():
    (a, b), x, y = MATRICES, tensor(MATRICES[0]), ms.Parameter(tensor(MATRICES[1]))
    with ms.GradientTape(x, weights=[y]) as tape:
        product = x * y
        result = product * (ops.stop_gradient(product) * y)
    y.set_data(0)
    graph = tape.backward_graph(result)
    for function in (graph, graph.compile()):
        assert_close(function(), ((a * b**3,), (2 * a**2 * b**2,)))
    assert "multiply" in str(graph) and "stop_gradient" not in str(graph)


def test_the_tape_passes_through_a_jit_function_as_one_native_call():
    @ms.jit
    def settle(level, rate):
        while level > 1:
            level = level * rate
        return level

    rate = tensor(0.5)
    with ms.GradientTape(rate) as tape:
        result = settle(tensor(6.0), rate) * rate
    assert [entry.name for entry in tape.entries] == ["call", "multiply"]
    assert_close(tape.backward_graph(result).compile()(), 24 * 0.5**3)
    assert_close(ms.grad(ms.grad(lambda r: settle(tensor(6.0), r) * r))(rate), 72 * 0.5**2)
    assert_close(ms.jvp(lambda r: settle(tensor(6.0), r), rate, tensor(1))[1], 18 * 0.5**2)
