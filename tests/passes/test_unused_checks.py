"""An index that is out of range raises, whether or not anything reads the element."""

import numpy as np
import pytest
from support.compiler_checks import Lowered, normal, tensor

import mscc as ms
from mscc import ops


def alone(x, i):
    x[i]


def in_a_store(x, i):
    (x + 1)[i] = 0


def for_its_shape(x, i):
    return ops.gather(x, ops.stack([i, i]), 0).shape


def in_an_arm(x, i):
    if x[1] > 0:
        x[i]


def in_a_loop(x, i):
    at = i * 0
    while at <= i:
        x[at]
        at = at + 1


def in_a_recursion(x, i):
    def total(at):
        return x[at] + total(at + 1) if at < i else x[at]

    total(i * 0)


def in_each_example(x, i):
    ms.vmap(lambda at: x[at] if at > 1 else x[0])(ops.stack([i * 0, i]))


def beside_a_gradient(x, i):
    ms.grad(lambda scale: scale * 2 + x[i])(x[0])


def on_a_gradient(x, i):
    return ms.grad(lambda scale: scale * 2 + x[i])(x[0])


USES = [
    alone,
    in_a_store,
    for_its_shape,
    in_an_arm,
    in_a_loop,
    in_a_recursion,
    in_each_example,
    beside_a_gradient,
    on_a_gradient,
]


@pytest.mark.parametrize("use", USES, ids=lambda use: use.__name__)
def test_an_unused_element_is_checked_and_a_failed_call_changes_nothing(use):
    calls = ms.Parameter(np.float32([0, 0]))

    @ms.jit
    def step(x, i):
        ops.assign_add(calls, 1.0)
        use(x, i)

    x = tensor([1, 2, 3])
    step(x, ms.Tensor(2))
    with pytest.raises(IndexError, match="index 3 is out of range"):
        step(x, ms.Tensor(3))
    assert calls.asnumpy().tolist() == [1, 1]


def test_only_the_check_of_an_unused_element_is_left():
    def function(x, i):
        ops.exp(x)[i]
        return x

    assert Lowered(function, tensor([1, 2, 3]), ms.Tensor(0)).operations == ["wrap_index"]


def test_a_print_does_not_overtake_the_check_of_an_index_from_a_tiled_group(capsys):
    def network(x, w, table):
        h = ops.tanh(ops.tanh(x @ w) @ w)
        table[(h.sum() * 0 + 7).astype(ms.int64)]
        print("checked")
        return ops.tanh(h @ w)

    args = tensor(normal(512, 64), np.float32), tensor(normal(64, 64), np.float32), tensor([1, 2])
    with pytest.raises(IndexError):
        ms.jit(network)(*args)
    assert capsys.readouterr().out == ""
