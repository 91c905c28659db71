"""Linear algebra at singular matrices, at repeated eigenvalues, and near the ends of the range of floats."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mscc as ms
from mscc import Tensor, ops
from mscc.scipy import linalg

both_modes = pytest.mark.parametrize("mode", [lambda function: function, ms.jit], ids=["eager", "compiled"])
RNG = np.random.default_rng(0)
# Whole numbers, one matrix of each rank from 0 to 4, and one whose first column is zero.
RANKS = np.float64([RNG.integers(-3, 4, (4, rank)) @ RNG.integers(-3, 4, (rank, 4)) for rank in (0, 1, 2, 3, 4, 4)])
RANKS[-1, :, 0] = 0
DIRECTION = RNG.integers(-3, 4, RANKS.shape).astype(float)


def cofactors(a):
    result = np.empty_like(a)
    for row, col in itertools.product(range(a.shape[-1]), repeat=2):
        result[..., row, col] = (-1) ** (row + col) * np.linalg.det(np.delete(np.delete(a, row, -2), col, -1))
    return result


@both_modes
def test_a_determinant_has_two_derivatives_at_every_rank(mode):
    gradient = ms.grad(lambda a: ops.det(a).sum())

    def derivatives(a, e):
        twice = ms.grad(lambda a: (gradient(a) * e).sum())(a)
        return gradient(a), ms.jvp(ops.det, a, e)[1], ms.jvp(gradient, a, e)[1], twice

    reverse, forward, *seconds = (x.asnumpy() for x in mode(derivatives)(Tensor(RANKS), Tensor(DIRECTION)))

    assert_allclose(reverse, cofactors(RANKS), atol=1e-9)
    assert_allclose(forward, (cofactors(RANKS) * DIRECTION).sum((1, 2)), atol=1e-9)
    # The cofactors are cubics along a line, for which this difference is exact.
    near, far = (cofactors(RANKS + t * DIRECTION) - cofactors(RANKS - t * DIRECTION) for t in (1, 2))
    for second in seconds:
        assert_allclose(second, (8 * near - far) / 12, atol=1e-9)


def test_the_third_derivative_of_a_determinant():
    a, e = RANKS[4] + 5 * np.eye(4), DIRECTION[4]

    def along(function):
        return lambda a: ms.jvp(function, a, Tensor(e))[1]

    wanted = cofactors(a + e) - 2 * cofactors(a) + cofactors(a - e)
    assert_allclose(along(along(ms.grad(ops.det)))(Tensor(a)).asnumpy(), wanted, atol=1e-9)
    assert_allclose(ms.grad(along(along(ops.det)))(Tensor(a)).asnumpy(), wanted, atol=1e-9)


@both_modes
@pytest.mark.parametrize(("dtype", "large"), [(np.float32, 1e30), (np.float64, 1e300)])
def test_no_partial_product_of_a_determinant_leaves_the_range(mode, dtype, large):
    diagonals = dtype([[large, large, 1 / large, 1 / large], [1 / large, -1 / large, large, large]])
    a = Tensor(diagonals[:, None] * np.eye(4, dtype=dtype))

    value, gradient = mode(ms.value_and_grad(ops.det))(a)

    assert_allclose(value.asnumpy(), [1, -1], rtol=1e-6)
    assert_allclose(gradient.asnumpy(), (np.c_[[1, -1]] / diagonals)[:, None] * np.eye(4), rtol=1e-6)


def test_determinants_that_are_not_finite_or_have_graded_rows():
    diagonals = np.float64([[1e300, 1e300], [1e-300, 1e-300], [np.inf, -2], [5e-324, 2.0**1000], [0, 1e300]])
    graded = Tensor([[1e30, 1e30], [1e-30, 2e-30]], ms.float32)

    assert ops.det(Tensor([np.diag(x) for x in diagonals], ms.float64)).tolist() == [np.inf, 0, -np.inf, 2.0**-74, 0]
    assert_allclose([float(ops.det(graded)), float(ops.logdet(graded))], [1, 0], atol=1e-6)
    assert float(ops.det(ops.zeros((0, 0)))) == 1


@both_modes
def test_factorizations_at_any_scale(mode):
    base = RNG.standard_normal((4, 3))
    definite = base.T @ base

    def factors(a, square):
        tall = *ops.qr(a), ops.geqrf(a)[1], ops.svd(a, compute_uv=False), ops.pinv(a)
        slope = ms.grad(lambda a: ops.qr(a)[1][1, 1])(a)
        return *tall, linalg.eigh(square)[0], ops.cholesky(square), ops.inverse(square), slope

    q, r = np.linalg.qr(base)
    unscaled = q, r, np.linalg.qr(base, "raw")[1], np.linalg.svd(base, compute_uv=False), np.linalg.pinv(base)
    unscaled += np.linalg.eigvalsh(definite), np.linalg.cholesky(definite), np.linalg.inv(definite)
    unscaled += (r[1, 1] * np.outer(q[:, 1], np.linalg.inv(r)[:, 1]),)
    for scale in (1e-305, 1e-170, 1e170, 1e305):
        found = mode(factors)(Tensor(base * scale), Tensor(definite * scale))
        for got, wanted, power in zip(found, unscaled, (0, 1, 0, 1, -1, 1, 0.5, -1, 0), strict=True):
            assert_allclose(got.asnumpy() / scale**power, wanted, atol=1e-10)


def test_columns_of_very_different_scales():
    base, scales = RNG.standard_normal((3, 3)), np.float64([1e200, 1, 1e-200])

    assert_allclose(ops.qr(Tensor(base * scales))[1].asnumpy() / scales, np.linalg.qr(base)[1], atol=1e-12)
    assert_allclose(ops.svd(Tensor(np.diag([1.0, 1e200])), compute_uv=False).asnumpy(), [1e200, 1])


ENERGIES = {
    "eigh": lambda a: (linalg.eigh((a + a.mT) / 2)[0] ** 2).sum(),
    "svd": lambda a: (ops.svd(a, compute_uv=False) ** 2).sum(),
}
SHEAR = np.float32([[0, 1], [1, 0]])
SECOND_DERIVATIVES = {
    "forward over reverse": lambda f, a: ms.jvp(ms.grad(f), a, Tensor(SHEAR))[1],
    "reverse twice": lambda f, a: ms.grad(lambda a: (ms.grad(f)(a) * Tensor(SHEAR)).sum())(a),
    "reverse over forward": lambda f, a: ms.grad(lambda a: ms.jvp(f, a, Tensor(SHEAR))[1])(a),
    "mapped": lambda f, a: ms.vmap(lambda a: ms.jvp(ms.grad(f), a, Tensor(SHEAR))[1])(a[None])[0],
}


@pytest.mark.parametrize(
    ("name", "way", "mode"),
    [*itertools.product(ENERGIES, SECOND_DERIVATIVES, [lambda f: f]), ("eigh", "mapped", ms.jit)],
)
def test_repeated_values_have_a_first_derivative_and_refuse_a_second(name, way, mode):
    """Either energy is the sum of the elements' squares."""
    energy = ENERGIES[name]
    second = mode(lambda a: SECOND_DERIVATIVES[way](energy, a))

    assert_allclose(second(Tensor([[1.0, 0], [0, 3]])).asnumpy(), 2 * SHEAR, atol=1e-5)
    for a in (np.eye(2), [[1, 3e-8], [3e-8, 1]], [[1, 1], [1, 1]] if name == "svd" else np.zeros((2, 2))):
        assert_allclose(ms.grad(energy)(Tensor(a, ms.float32)).asnumpy(), 2 * np.float32(a), atol=1e-6)
        with pytest.raises(NotImplementedError, match="has no second derivative"):
            second(Tensor(a, ms.float32))


def test_a_simple_eigenvalue_has_a_hessian_beside_repeated_ones():
    """Coupled by `t` to a value of 1, the value 3 becomes 2 + sqrt(1 + t * t)."""
    coupling = Tensor([[0.0, 0, 0], [0, 0, 0], [1, 0, 0]])
    gradient = ms.grad(lambda a: linalg.eigh(a)[0][-1])

    curvature = ms.jvp(gradient, ops.diag(Tensor([1.0, 1, 3])), coupling)[1]

    assert_allclose(curvature.asnumpy(), coupling.asnumpy(), atol=1e-6)


@pytest.mark.parametrize("name", ENERGIES)
def test_values_that_draw_together_give_the_right_derivatives_or_refuse_the_second(name):
    turn, refused = np.linalg.qr(np.float64([[1, 2], [3, 4]]))[0], []
    gradient = ms.grad(ENERGIES[name])
    for digits in range(1, 17):
        a = Tensor(turn * [1, 1 + 10.0**-digits] @ turn.T)
        assert_allclose(gradient(a).asnumpy(), 2 * a.asnumpy(), atol=1e-6)
        try:
            assert_allclose(ms.jvp(gradient, a, Tensor(SHEAR, ms.float64))[1].asnumpy(), 2 * SHEAR, atol=1e-3)
        except NotImplementedError:
            refused.append(digits)
    assert refused == list(range(7, 17))
