"""A transform sees all that a function does, or refuses it."""

import math

import numpy as np
import pytest

import mscc as ms
from mscc import Parameter, Tensor, nn, ops
from mscc.compat import strict
from mscc.functional.subprograms import Interpreted

eagerly_and_staged = pytest.mark.parametrize("run", [lambda f: f, Interpreted], ids=["eager", "staged"])


def pair():
    return Tensor([1.0, 2.0])


@pytest.mark.parametrize(
    ("name", "apply"),
    [
        ("sin", lambda x: np.sin(x)),
        ("maximum", lambda x: np.maximum(np.zeros(2, "f"), x * 2)),
        ("sum", lambda x: np.sum(x)),
        ("stack", lambda x: np.stack([x[1], x[0]])),
        ("asarray", lambda x: np.sin(np.array(x))),
        ("asarray", lambda x: np.add.reduce(x)),
        ("asarray", lambda x: np.asarray(x) * np.isfinite(x)),
        ("asarray", lambda x: np.mean([x[0], x[1]])),
        ("norm", lambda x: np.linalg.norm(x=x)),
    ],
)
def test_grad_follows_numpy_and_the_tape_refuses_it_at_the_line(name, apply):
    def function(x):
        return (x * apply(x)).sum()

    x = np.array([1.0, 2.0])
    slopes = [(function(x + step) - function(x - step)) / 2e-6 for step in np.eye(2) * 1e-6]

    np.testing.assert_allclose(ms.grad(function)(Tensor(x)).asnumpy(), slopes, rtol=1e-7)
    with pytest.raises(NotImplementedError, match=rf"(?s)NumPy's `{name}`.*asnumpy.*lambda x: np\."):
        ms.jvp(function, pair(), pair())


def test_a_waiting_call_through_numpy_has_a_gradient_and_a_tape_refuses_it():
    class Net(nn.Cell):
        def construct(self, x):
            return x * np.exp2(x)

    net, x = Net().set_grad(), pair()
    assert net(x).tolist() == [2, 8]
    np.testing.assert_allclose(ms.grad(net)(x).asnumpy(), [2 + 2 * math.log(2), 4 + 8 * math.log(2)], rtol=1e-6)
    with ms.GradientTape(x) as tape:
        y = Net()(x)
    with pytest.raises(NotImplementedError, match="exp2"):
        tape.backward_graph(y)


@pytest.mark.parametrize(
    ("factor", "expected"),
    [
        (lambda x, data: np.exp2(data), [2, 4]),
        (lambda x, data: np.exp2(x.asnumpy()), [2, 4]),
        (lambda x, data: np.exp2(ops.stop_gradient(x)), [2, 4]),
        (lambda x, data: np.ones_like(x) * np.argmax(x) * np.isfinite(x) * np.floor(x), [1, 2]),
    ],
)
def test_numpy_may_compute_what_has_no_gradient(factor, expected):
    assert ms.grad(lambda x, data: x * factor(x, data))(pair(), pair()).tolist() == expected


def test_numpy_may_compute_what_has_a_rule_of_its_own():
    @ms.ops.custom_vjp
    def square(x):
        return Tensor(np.square(x))

    square.defbwd(lambda x, out, dout: (2 * x * dout,))
    assert ms.grad(square)(pair()).tolist() == [2, 4]
    with pytest.raises(NotImplementedError, match="square"):
        ms.jvp(square, pair(), pair())


def test_a_ufunc_gives_what_it_gives_for_an_array():
    assert type(np.sin(pair())) is np.ndarray
    assert type(np.sin(Tensor(1.0))) is np.float32


@eagerly_and_staged
@pytest.mark.parametrize("number", [float, lambda total: total.item(), lambda total: math.sqrt(total * total)])
def test_a_python_number_has_no_gradient(run, number):
    assert run(ms.grad(lambda x: x * number(x.sum())))(pair()).tolist() == [3, 3]


class Scale(nn.Cell):
    def __init__(self, factor, weight=1.0):
        super().__init__()
        self.factor, self.w, self.add = factor, Parameter([weight]), ops.Add()

    def construct(self, x):
        return self.add(x * self.w * self.factor, 0)


class Shift(Scale):
    def construct(self, x):
        return x + self.factor


def hooked(cell):
    cell.register_forward_hook(lambda cell, inputs, output: -output)
    return cell


ENSEMBLES = {
    "number": lambda: [Scale(1), Scale(10)],
    "tensor": lambda: [Scale(Tensor(1.0)), Scale(Tensor(10.0))],
    "array": lambda: [Scale(np.float32([1])), Scale(np.float32([10]))],
    "class": lambda: [Scale(3), Shift(3)],
    "hook": lambda: [Scale(3), hooked(Scale(3))],
    "inner": lambda: [nn.SequentialCell(Scale(2), nn.LeakyReLU(slope)) for slope in (0.5, 0.25)],
    "inner class": lambda: [nn.SequentialCell(Scale(2), last) for last in (nn.Tanh(), nn.ReLU())],
    "weights alone": lambda: [Scale(3, 2.0), Scale(3, 5.0)],
}


@pytest.mark.parametrize("difference", ENSEMBLES)
def test_mapped_cells_keep_their_own_settings(difference):
    cells, x = nn.CellList(ENSEMBLES[difference]()), Tensor([[-1.0, -2.0], [3.0, 4.0]])
    weights = cells.trainable_params()

    def by_hand(x):
        return ops.stack([cell(x[:, at]) for at, cell in enumerate(cells)], 1)

    found, expected = (ms.value_and_grad(f, 0, weights)(x) for f in (ms.vmap(cells, 1, 1), by_hand))
    for own, wanted in zip(*((y, dx, *dw) for y, (dx, dw) in (found, expected)), strict=True):
        np.testing.assert_allclose(own, wanted, rtol=1e-6)


def test_a_setting_that_changes_later_is_seen():
    cells = nn.CellList([Scale(2), Scale(2)])
    mapped, x = ms.vmap(cells), ops.ones((2, 1))
    assert mapped(x).tolist() == [[2], [2]]
    cells[1].factor = 7
    assert mapped(x).tolist() == [[2], [7]]


def test_cells_that_are_alike_are_staged_once():
    def matmuls(count):
        cells = nn.CellList([nn.SequentialCell(nn.Dense(2, 2), nn.ReLU(), Scale(2)) for _ in range(count)])
        staged = Interpreted(ms.vmap(cells))
        staged(ops.ones((count, 3, 2)))
        return sum("matmul" in op.operator.name for op in staged.variants()[0].staged.entry.function.body.ops)

    assert matmuls(5) == 1


def test_unlike_cells_write_to_their_own_examples():
    class Writer(Scale):
        def construct(self, x):
            x[0] = self.factor
            return x.sum()

    x = ops.ones((2, 2))
    assert ms.vmap(nn.CellList([Writer(3), Writer(4)]))(x).tolist() == [4, 5]
    assert x.tolist() == [[3, 1], [4, 1]]


def squares(x):
    return (x * x).sum()


def test_a_compiled_gradient_heeds_the_hooks_of_each_argument():
    slope, plain, x = ms.jit(ms.grad(squares)), pair(), pair()
    handle = x.register_hook(lambda gradient: gradient * 10)
    for _ in range(3):
        assert [slope(each).tolist() for each in (plain, plain, x, x)] == [[2, 4], [2, 4], [20, 40], [20, 40]]
    handle.remove()
    assert slope(x).tolist() == [2, 4]


@eagerly_and_staged
def test_hooks_on_the_items_of_an_argument(run):
    x, y = pair(), pair()
    y.register_hook(lambda gradient: -gradient)
    slopes = run(ms.grad(lambda items: squares(items[0]) + squares(items[1])))((x, y))
    assert [each.tolist() for each in slopes] == [[2, 4], [-2, -4]]


@eagerly_and_staged
def test_a_hook_that_is_registered_just_before_the_gradient(run):
    def slope(x):
        y = x * 1
        y.register_hook(lambda gradient: gradient + 1)
        y.register_hook(lambda gradient: gradient * 10)
        return ms.grad(squares)(y)

    assert run(slope)(pair()).tolist() == [30, 50]


def test_the_vmap_of_the_alias_is_compiled_in():
    slopes = Interpreted(ms.grad(lambda rows: strict.vmap(squares)(rows)))(Tensor([[1.0, 2.0], [3.0, 4.0]]))
    assert slopes.tolist() == [[2, 4], [6, 8]]
