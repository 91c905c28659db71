"""No gradient passes through an assignment to a Parameter. The expected values are MindSpore 2.10's."""

import pytest

import mscc as ms
from mscc import Parameter, Tensor, nn, ops
from mscc.functional.subprograms import Interpreted

every_way = pytest.mark.parametrize(
    "differentiate",
    [ms.grad, lambda *args: Interpreted(ms.grad(*args)), lambda f, *args: ms.grad(Interpreted(f), *args)],
    ids=["eager", "staged", "taped call"],
)


def through_a_cell(p, new):
    cell = nn.Cell()
    cell.p = p
    cell.p = new


def in_place(p, new):
    p += new


def one_element(p, new):
    p[0] = new[0]


def through_a_view(p, new):
    p.reshape(1, 2)[0][0] = new[0]


@every_way
@pytest.mark.parametrize(
    ("write", "contents"),
    [
        *((write, [3, 9]) for write in (ops.assign, Parameter.set_data, Tensor.copy_, through_a_cell)),
        *((write, [5, 11]) for write in (ops.assign_add, Tensor.add_, in_place)),
        *((write, [3, 2]) for write in (one_element, through_a_view)),
        (lambda p, new: ops.scatter_add(p, Tensor([0, 1]), new), [5, 11]),
    ],
)
def test_a_later_read_adds_to_the_gradient_of_the_parameter_alone(differentiate, write, contents):
    p = Parameter([2.0, 2.0])

    def f(x):
        write(p, x * 3)
        return (p * x).sum()

    by_x, by_p = differentiate(f, 0, p)(Tensor([1.0, 3.0]))
    assert (by_x.tolist(), by_p.tolist(), p.tolist()) == (contents, [1, 3], contents)


@every_way
def test_each_iteration_of_a_loop_adds_to_it(differentiate):
    p = Parameter([2.0, 2.0])

    def f(x):
        total = x.sum() * 0
        while total < 30:
            ops.assign(p, p * 2 + x)
            total = total + (p * x).sum()
        return total

    by_x, by_p = differentiate(f, 0, p)(Tensor([1.0, 3.0]))
    assert (by_x.tolist(), by_p.tolist()) == ([16, 24], [2, 6])


@every_way
def test_a_parameter_that_a_condition_chose(differentiate):
    first, second = Parameter(2.0), Parameter(5.0)

    def f(x):
        chosen = first if x > 0 else second
        ops.assign(chosen, x * 3)
        return chosen * x + first

    by_x, by_weights = differentiate(f, 0, [first, second])(Tensor(4.0))
    assert [each.item() for each in (by_x, *by_weights)] == [12, 5, 0]


@every_way
def test_the_result_of_assign_add_is_a_sum_like_any_other(differentiate):
    p = Parameter([2.0, 2.0])
    by_x, by_p = differentiate(lambda x: (ops.assign_add(p, x * 3) * x).sum(), 0, p)(Tensor([1.0, 3.0]))
    assert (by_x.tolist(), by_p.tolist()) == ([8, 20], [1, 3])


@every_way
def test_a_parameter_as_the_argument(differentiate):
    def f(p, x):
        ops.assign(p, x * 3)
        return p * x

    p = Parameter(2.0)
    assert [each.item() for each in (*differentiate(f, (0, 1))(p, Tensor(3.0)), p)] == [3, 9, 9]


def test_forward_mode_and_compiled_code_agree():
    p = Parameter(0.0, requires_grad=False)

    def centered(x):
        ops.assign(p, 0.5 * p + 0.5 * x.mean())
        return (x - p).sum()

    x = Tensor([1.0, 3.0])
    assert ms.jvp(centered, x, ops.ones(2))[1].item() == 2
    assert ms.jit(ms.grad(centered))(x).tolist() == [1, 1]
