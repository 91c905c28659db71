"""The CPU's routines for factorizations: which are chosen, and that they give what NumPy and eager mode give."""

import re

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from support.compiler_checks import Lowered

import mscc as ms
from mscc import Tensor, ops
from mscc.codegen import hosted_source
from mscc.scipy import linalg

RNG = np.random.default_rng(0)


def routines_of(function, *shapes):
    source = hosted_source(Lowered(function, *(Tensor(np.ones(shape)) for shape in shapes)).module)
    return re.findall(r"(bidiagonal_svd<\d>|blocked_lu)\(", source)


def test_vectors_are_computed_only_if_they_are_read():
    def values(a):
        return ops.svd(a)[0]

    assert routines_of(values, (30, 20)) == ["bidiagonal_svd<0>"]
    assert routines_of(ms.grad(lambda a: values(a)[0]), (30, 20)) == ["bidiagonal_svd<1>"]


def test_a_gradient_solves_with_the_same_factors():
    assert routines_of(ms.grad(lambda a, b: ops.matrix_solve(a, b).sum()), (20, 20), (20, 3)) == ["blocked_lu"]


def test_small_matrices_alone_and_in_lanes():
    def compute(many, one, right):
        slope = ms.grad(lambda a: ops.matrix_solve(a, right[:3]).sum())(many)
        solves = ops.cholesky_solve(right, ops.cholesky(one)), ops.matrix_solve(one, right, adjoint=True)
        return ops.inverse(many), *linalg.lu_factor(many), slope, *solves

    many, one, right = RNG.standard_normal((37, 3, 3)), RNG.random((5, 5)) + 4 * np.eye(5), RNG.standard_normal((5, 3))
    many[0], many[1, 1, 0], many[2] = [[3, 3, 0], [1, 1, 0], [0, 0, 1]], np.nan, [[1, 2, 3], [-1, 0, 1], [1, 1, 0]]
    inputs = Tensor(many), Tensor(one), Tensor(right)

    inverse, factors, pivots, slope, first, second = (x.asnumpy() for x in ms.jit(compute)(*inputs))

    wanted = np.linalg.inv(many[2:])
    assert_allclose(inverse[2:], wanted, rtol=1e-9, atol=1e-12)
    assert not np.isfinite(inverse[:2]).all((1, 2)).any()
    for got, eager in zip((factors, pivots), linalg.lu_factor(inputs[0]), strict=True):
        assert_array_equal(got, eager.asnumpy())
    assert_allclose(slope[2:], -wanted.sum(1)[..., None] * (wanted @ right[:3]).sum(2)[:, None], rtol=1e-9, atol=1e-12)
    assert_allclose(first, np.linalg.solve(np.tril(one) + np.tril(one, -1).T, right))
    assert_allclose(second, np.linalg.solve(one.T, right))


def test_reflections_of_any_shape_are_lapacks():
    def compute(a):
        return *ops.geqrf(a), ops.qr(a)[0]

    compiled = ms.jit(compute, input_signature=Tensor(shape=[None, None], dtype=ms.float64))
    spoiled = np.where(np.arange(5) == 4, np.nan, RNG.standard_normal((5, 5)))
    for a in (*map(RNG.standard_normal, [(0, 2), (2, 0), (1, 3), (9, 4), (17, 17), (40, 90)]), np.eye(3), spoiled):
        packed, scales = np.linalg.qr(a, "raw")
        for function in (compiled, compute):
            for got, wanted in zip(function(Tensor(a)), (packed.T, scales, np.linalg.qr(a)[0]), strict=True):
                assert_allclose(got.asnumpy(), wanted, atol=1e-12)
