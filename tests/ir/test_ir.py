"""Dims, the builder, the printer, the verifier and the passes."""

import itertools

import numpy as np
import pytest
from support.compiler_checks import Lowered, assert_close, normal, tensor

import mscc as ms
from mscc import ops
from mscc import primitives as p
from mscc.ir import (
    Block,
    Builder,
    Function,
    InvalidIR,
    Symbol,
    TensorType,
    Value,
    building,
    current_builder,
    format_function,
    substitute,
    verify,
)
from mscc.ir.dims import exact_quotient
from mscc.ir.dtypes import float32, int32
from mscc.passes.simplify import Simplifier
from mscc.primitives.strides import Strided, reshape_strides
from mscc.transforms.rewriter import copy_function


def test_dims_are_equal_when_their_polynomials_are():
    a, b = Symbol("a").dim, Symbol("b").dim
    assert (a + b) * (a - b) == a * a - b * b
    assert (a + 3) - a == 3 and isinstance((a + 3) - a, int)
    assert str(4 - a * b * 2 + b) == "b + 4 - a * b * 2"
    assert exact_quotient(a * a * 6 - b * b * 6, a * 2 + b * 2) == (a - b) * 3
    assert exact_quotient(a * 6 + 1, 2) is None and exact_quotient(a, b) is None
    assert substitute(((a * b + a,), "text"), lambda symbol: {"a": 3, "b": 5}[symbol.name]) == ((18,), "text")


def test_a_reshape_is_given_strides_exactly_when_numpy_needs_no_copy():
    base = np.arange(48).reshape(2, 4, 6)
    views = [base, base.transpose(1, 0, 2), base[:, ::2], base[:, :, :3].transpose(2, 0, 1), base[::-1, :, ::-1]]
    for view, first in itertools.product(views, (1, 2, 3, 4, 6, 8)):
        if view.size % first == 0:
            reshaped = view.reshape(first, -1)
            strides = reshape_strides(Strided(view.shape, tuple(s // 8 for s in view.strides)), reshaped.shape)
            assert (strides is not None) == np.shares_memory(reshaped, base)
            if strides is not None:
                seen = np.lib.stride_tricks.as_strided(view, reshaped.shape, [stride * 8 for stride in strides])
                np.testing.assert_array_equal(seen, reshaped)


@pytest.fixture
def doubling():
    """Sums `x` over its rows, and doubles that `n` times."""
    n = Value(p.INDEX, "n")
    x = Value(TensorType(float32, (n.dim, 3)), "x")
    function = Function("doubling", Block([n, x]))
    with building(Builder(function.body)):
        total = p.reduce_sum(x, axes=(0,))
        function.body.results = p.repeat(n.dim, [total], lambda index, carries: [p.add(*carries, *carries)])
    return function


def test_a_function_is_printed_verified_and_interpreted(doubling):
    verify(doubling)
    assert format_function(doubling).splitlines() == [
        "function doubling(%n: i64[], %x: f32[%n, 3]) {",
        "  %0: f32[3] = reduce_sum(%x, axes=[0])",
        "  %1: bool[] = constant(value=True)",
        "  %trip_count: i64[], %2: f32[3] = loop(%n, %1, %0)",
        "  (%iteration: i64[], %3: f32[3]) {",
        "    %4: bool[] = constant(value=True)",
        "    %5: f32[3] = add(%3, %3)",
        "    yield %4, %5",
        "  }",
        "  return %2",
        "}",
    ]
    assert_close(p.run_function(doubling, [np.array(4), np.ones((4, 3), np.float32)]), np.full(3, 64))


def swap_operations(body):
    body.ops.reverse()


def leak_from_the_loop(body):
    body.results = body.ops[-1].regions[0].results[1:]


def lose_a_size(body):
    del body.params[0]


def mistype(body):
    body.ops[0].result.type = TensorType(int32, (3,))


@pytest.mark.parametrize("damage", [swap_operations, leak_from_the_loop, lose_a_size, mistype])
def test_the_verifier_finds_damage(doubling, damage):
    damage(doubling.body)
    with pytest.raises(InvalidIR):
        verify(doubling)


def test_passes_fold_constants_and_do_cse_licm_and_dce():
    def function(x, n):
        unused = ops.cos(x)
        total = x * (ms.Tensor(2.0) + 3)
        while n > 0:
            total, unused, n = total + ops.exp(x) * ops.exp(x), ops.sin(unused), n - 1
        return total

    x, n = ms.Tensor(normal(400), ms.float32), ms.Tensor(3)
    lowered = Lowered(function, x, n)
    (loop,) = [op for op in lowered.function.body.ops if op.regions]
    assert lowered.operations.count("exp") == 1 and not {"sin", "cos"} & set(lowered.operations)
    assert [op.operator.name for op in loop.regions[0].ops] == ["add", "subtract", "less"]
    assert_close(ms.jit(function)(x, n), 5 * x.asnumpy() + 3 * np.exp(2 * x.asnumpy()), 1e-5)


def test_a_carry_that_is_a_size_and_never_changes():
    start = ms.Tensor(np.ones(2, np.float32))
    size, carry_size = Value(p.INDEX), Value(p.INDEX)
    with building(Builder(body := Block([size]))):
        carry = Value(TensorType(ms.float32, (carry_size.dim,)))
        with current_builder().inside(step := Block([Value(p.INDEX), carry_size, carry])):
            step.results = [p.scalar(True, ms.bool_), carry_size, p.add(carry, p.full(carry.type, 3))]
        initials = [p.scalar(2, ms.int64), p.literal(start.asnumpy())]
        body.results = p.loop(size, p.scalar(True, ms.bool_), initials, step).results[2:]
    simplified = copy_function(Function("grow", body), "simplified", Simplifier())
    assert p.run_function(simplified, [np.array(4)])[0].tolist() == [13, 13]


def test_a_read_that_may_fail_stays_inside_a_loop_that_makes_no_iteration():
    @ms.jit
    def function(table, i, n):
        total = table.sum()
        while n > 0:
            total, n = total + table[i], n - 1
        return total

    assert_close(function(tensor([1, 2]), ms.Tensor(10**9), ms.Tensor(0)), 3)
    with pytest.raises(IndexError, match=r"test_ir\.py"):
        function(tensor([1, 2]), ms.Tensor(10**9), ms.Tensor(1))
