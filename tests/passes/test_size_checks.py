"""Checks on sizes move ahead of the arithmetic, and still raise what eager execution raises."""

import pytest
from support.compiler_checks import Lowered, assert_close, single, with_open_axes

import mscc as ms
from mscc import ops


def test_sizes_that_are_checked_to_be_equal_fuse_as_one():
    def function(a, b):
        return (ops.exp(a) * 2 + ops.tanh(b) * 3).sum(1)

    a, b = single(5, 8), single(5, 8, seed=1)
    signature = with_open_axes(a, 0), with_open_axes(b, 0)
    body, compiled = Lowered(function, *signature).function.body, ms.jit(function, signature)
    assert len({op.result.shape for op in body.ops if op.operator.name in ("exp", "tanh")}) == 1
    assert_close(compiled(a, b), function(a, b), 1e-6)
    with pytest.raises(ValueError, match=r"\[5, 8\] and \[4, 8\]"):
        compiled(a, b[:4])


def test_a_check_does_not_overtake_an_earlier_failure_or_a_print(capfd):
    def function(a, b, index):
        print("first")
        return a[index] * a + b

    a, b = single(5), single(4)
    compiled = ms.jit(function, (with_open_axes(a, 0), with_open_axes(b, 0), ms.Tensor(0)))
    for index, error in ((9, IndexError), (0, ValueError)):
        with pytest.raises(error):
            compiled(a, b, ms.Tensor(index))
        assert capfd.readouterr().out == "first\n"


def test_a_check_that_has_passed_is_not_repeated_unless_it_may_have_been_skipped():
    def function(a, b, flag):
        if flag:
            a = a * b
        return (a + b) * b - b

    a, b, flag = single(5), single(5, seed=1), ms.Tensor(False)
    signature = with_open_axes(a, 0), with_open_axes(b, 0), flag
    assert Lowered(function, *signature).operations.count("fail") == 2
