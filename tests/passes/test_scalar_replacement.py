"""Tiny tensors become scalars, and a Jacobian's structural zeros fold away."""

from dataclasses import replace

import numpy as np
import pytest
from support.compiler_checks import Lowered, assert_close, normal, single, tensor

import mscc as ms
from mscc import ops
from mscc.passes.manager import optimize
from mscc.passes.scalar_replacement import choice
from mscc.primitives import run_function
from mscc.staging.entry import stage_call
from mscc.targets.cpu.target import CpuTarget


@pytest.fixture
def everything_replaced(monkeypatch):
    """Makes vector code so dear that whatever can be replaced is."""
    monkeypatch.setattr(choice._Costs, "as_tensor", lambda self, value: 1 << 20)


def run_optimized(function, *args):
    """Returns what the interpreter makes of the optimized IR, and the names of its operations."""
    entry = stage_call(function, args, {}, {}, allows_callbacks=False).entry
    (optimized,) = optimize([replace(entry, keeps_derived=False)], CpuTarget())
    results = run_function(optimized.function, [arg.asnumpy() for arg in args])
    return results, [op.operator.name for op in optimized.function.body.walk()]


def cart_step(state, xp):
    def rates(s):
        return xp.stack([s[2], s[3], xp.sin(s[1]) * s[3] * s[3], -xp.sin(s[1]) / (2 + xp.cos(s[1]))])

    return state + 0.1 * rates(state + 0.05 * rates(state))


def complex_step_jacobian(function, x):
    return np.stack([function(x + 1e-30j * unit).imag / 1e-30 for unit in np.eye(len(x))], -1)


def test_an_integrator_and_its_jacobians_need_no_loop_over_elements():
    def run(state, steps):
        for _ in range(steps):
            state = cart_step(state, ops)
        return state, *(transform(lambda s: cart_step(s, ops))(state) for transform in (ms.jacfwd, ms.jacrev))

    start = normal(4)
    lowered, compiled = Lowered(run, tensor(start), ms.Tensor(3)), ms.jit(run)
    (loop,) = (op for op in lowered.function.body.ops if op.regions)
    assert all(value.rank == 0 for value in loop.regions[0].params)
    assert not lowered.kernels
    state = start
    for steps in range(3):
        jacobian = complex_step_jacobian(lambda s: cart_step(s, np), state)
        assert_close(compiled(tensor(start), ms.Tensor(steps)), (state, jacobian, jacobian), 1e-12)
        state = cart_step(state, np)


def test_a_diagonal_hessian_takes_work_for_its_diagonal_alone():
    x = normal(12)
    (hessian,), operations = run_optimized(
        ms.jacfwd(ms.jacfwd(lambda x: sum(ops.sin(x[at]) * x[at] for at in range(12)))), tensor(x)
    )
    assert_close(hessian, np.diag(2 * np.cos(x) - x * np.sin(x)))
    assert operations.count("multiply") <= 2 * 12


@pytest.mark.parametrize("transform", [ms.jacfwd, ms.jacrev])
def test_a_short_loop_over_elements_is_unrolled_in_a_jacobian(transform):
    def chain(x, xp):
        y, angle = x * 1, x[0] * 0
        for at in range(5):
            angle = angle + x[at]
            y[4 - at] = xp.sin(angle) * y[at]
        return y

    x = normal(5)
    (jacobian,), operations = run_optimized(transform(lambda x: chain(x, ops)), tensor(x))
    assert_close(jacobian, complex_step_jacobian(lambda x: chain(x, np), x))
    assert operations.count("loop") <= 1  # Reverse mode keeps the loop that fills its tape.


def test_only_the_zeros_inside_a_jacobian_are_folded(everything_replaced):
    def run(x):
        jacobian = ms.jacfwd(ops.sqrt)(x)
        padded = ops.concat([x, ops.zeros(1, x.dtype)])
        return jacobian, jacobian * np.inf, padded * np.inf, 1 / (-padded + 0), 1 / (-padded[::2]).sum()

    results, _ = run_optimized(run, tensor([0, 1]))
    inf, nan = np.inf, np.nan
    expected = [[inf, 0], [0, 0.5]], [[inf, nan], [nan, inf]], [nan, inf, nan], [inf, -1, inf], inf
    assert_close(results, list(map(np.array, expected)))


@pytest.mark.parametrize("transform", [ms.grad, lambda f: lambda x: ms.jvp(f, x, x)[1]], ids=["reverse", "forward"])
def test_what_follows_the_derivative_of_a_jacobian_keeps_its_zeros(everything_replaced, transform):
    def run(x, huge):
        y = transform(lambda x: ms.jacfwd(ops.sin)(x).sum())(x) * huge * ops.zeros(2, x.dtype)
        return y, ms.jacfwd(ops.exp)(y)

    results, _ = run_optimized(run, tensor([1, 2]), tensor(np.inf))
    assert np.isnan(results[0]).all() and np.isnan(results[1].diagonal()).all()


def test_a_formula_that_a_jacobian_has_too_rounds_as_written(everything_replaced):
    def run(x, a, b, c):
        return ms.jacfwd(lambda x: x * a * b + x * c)(x), a * b + c

    _, operations = run_optimized(run, *(tensor(normal(2, seed=seed)) for seed in range(4)))
    assert operations.count("add") == 2


@pytest.mark.parametrize("special", [0.5, -0.0, np.inf, np.nan])
def test_every_kind_of_operation_keeps_its_meaning(everything_replaced, special):
    def run(x, y, count):
        picked = ms.grad(lambda x: (x[ms.Tensor([1, 0, 1])] * y.T[:, :1]).sum() + x[:, ::2].prod())(x)
        rows, total = [], y[0]
        for _ in range(count):
            total = ops.where(total > 0, -total * y[1], total - x[0]) if total[0] > 0 else total[::-1] / -x[1]
            rows.append(total)
        written = x.copy()
        written[1, 1:] = -y[0, :2] + -x[0, 1:]
        extremes = ops.stack([x.amax(0), y.amin(0)])
        products = ops.stack([x, y]) @ ops.stack([y.T, x.T])
        return picked, ops.stack(rows), total, written, extremes, products, (x > y).any(1), x.astype(ms.float16) * -1

    x, y = normal(2, 3), normal(2, 3, seed=1)
    x[0, 1] = special
    args = tensor(x), tensor(y), ms.Tensor(3)
    results, operations = run_optimized(run, *args)
    assert "matmul" not in operations
    assert_close(results, list(run(*args)))


def test_dense_arithmetic_stays_in_vectors():
    lowered = Lowered(lambda x, y: ops.tanh(x * y + x) @ y, single(6, 6), single(6, 6))
    assert lowered.kernels == [["multiply", "add", "tanh"], ["matmul"]]
