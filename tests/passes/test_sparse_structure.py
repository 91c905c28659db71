"""A sparse matrix's structure is checked and sorted once, where many products will read it."""

import numpy as np
import pytest
from support.command_line import compile_to, load, write_program
from support.compiler_checks import Lowered, assert_close, normal, with_open_axes

import mscc as ms
from mscc import Tensor
from mscc.kernels.buffers import Role
from mscc.kernels.steps import RoutineCall
from mscc.primitives import loop

DENSE = np.array([[4.0, 0, 1], [0, 3, 0], [2, 0, 5]])
MATRIX = Tensor(DENSE).to_csr()
X = Tensor(normal(3, 40))
ON_STRUCTURE = {"entry_rows", "row_order", "row_starts", "reduce_min", "reduce_max", "reduce_all", "concat"}


def test_a_constant_matrix_is_transposed_once_and_an_argument_never():
    matrix = Tensor(normal(60, 40)).to_csr()

    def gradient(a, x):
        return ms.grad(lambda x: ((a @ x) ** 2).sum())(x)

    constant, argument = Lowered(lambda x: gradient(matrix, x), X.T), Lowered(gradient, matrix, X.T)

    assert ON_STRUCTURE.isdisjoint(constant.operations) and constant.operations.count("csr_product") == 2
    assert ON_STRUCTURE & {*argument.operations} == {"entry_rows"} and "coo_product" in argument.operations


@pytest.mark.parametrize("matrix", [MATRIX, MATRIX.to_coo()], ids=["csr", "coo"])
def test_a_loop_that_makes_the_matrix_neither_checks_nor_sorts_it(matrix):
    def iterate(parts, x):
        while x.sum() < 100:
            a = type(matrix)(*parts, (x.shape[0], x.shape[0]))
            x = a.T @ (a @ x)
        return x

    lowered = Lowered(iterate, [with_open_axes(x, 0) for x in matrix.to_tuple()[:-1]], with_open_axes(X, 0))

    (body,) = next(op for op in lowered.function.body.ops if op.operator is loop).regions
    inside = [op.operator.name for op in body.walk()]
    assert ON_STRUCTURE.isdisjoint(inside) and inside.count("csr_product") == 2


def test_a_product_reads_its_operands_in_place_however_their_sizes_are_written():
    def product(parts, x):
        return ms.CSRTensor(*parts, (x.shape[0], x.shape[0])) @ x

    lowered = Lowered(product, [with_open_axes(x, 0) for x in MATRIX.to_tuple()[:3]], with_open_axes(X, 0))

    (call,) = (step for step in lowered.graph.steps() if isinstance(step, RoutineCall))
    assert {access.buffer.role for access in call.operands} == {Role.INPUT}


PROGRAM = """
stored = ms.Tensor([[0, 2.0], [3, 0]]).to_csr()

def power(indptr, indices, values, x, steps):
    n = x.shape[0]
    for _ in range(steps):
        x = ms.CSRTensor(indptr, indices, values, (n, n)).T @ x
    return x

def transposed(x):
    return stored.T @ x
"""


@pytest.mark.slow
def test_a_package_checks_its_arguments_and_the_structure_in_its_weights(tmp_path):
    entries = "power(i32[M], i32[Z], f64[Z], f64[N], i64[])", "transposed(f32[2])"
    model = load(compile_to(tmp_path / "graph", write_program(tmp_path / "model.py", PROGRAM), *entries)).Model()
    indptr, indices, values = (x.asnumpy() for x in MATRIX.to_tuple()[:3])
    x = normal(3)

    assert_close(model.power(indptr, indices, values, x, 2), DENSE.T @ DENSE.T @ x)
    assert_close(model.power(indptr[::-1], indices - 9, values, x, 0), x)
    with pytest.raises(IndexError, match="index 1000002 is out of range for an axis of size 3"):
        model.power(indptr, indices + 10**6, values, x, 1)
    with pytest.raises(ValueError, match="must rise from 0"):
        model.power(indptr * 1000, indices, values, x, 1)

    assert model.transposed([1, 1]).tolist() == [3, 2]
    model.set_state({"stored.indices": np.int32([1, 1 << 30])})
    with pytest.raises(IndexError, match="out of range"):
        model.transposed([1, 1])
