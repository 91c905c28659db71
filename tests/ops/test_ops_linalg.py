"""Products and linear algebra: what defines each factorization, and derivatives of every kind."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.cases.linalg import DEFINITE, FACTOR, RIGHT, SQUARE, TALL, WIDE, turned
from support.cases.table import assert_matches
from support.numerics import normal

import mscc as ms
from mscc import Tensor, ops
from mscc.ir.tree import leaves
from mscc.scipy import linalg

LOW_RANK = (normal(6, 2).astype(float) @ normal(2, 5))[None]
MATRICES = {"tall": TALL, "wide": WIDE, "low rank": LOW_RANK, "zero": np.zeros((2, 2)), "huge": SQUARE * 1e30}
MATRICES |= {"one": normal(1, 1), "empty": normal(2, 0, 3), "large": normal(10, 9)}


def arrays(tensors):
    return [x.asnumpy().astype(float) for x in leaves(tensors)]


def assert_near(got, wanted):
    assert_allclose(got, np.broadcast_to(wanted, got.shape), atol=1e-5 * np.abs(wanted).max(initial=0))


@pytest.mark.parametrize("name", MATRICES)
def test_factors_have_their_form_and_multiply_back(name):
    a = MATRICES[name]
    (height, width), depth = a.shape[-2:], min(a.shape[-2:])

    s, u, v = arrays(ops.svd(Tensor(a), full_matrices=True))
    assert_near(s, np.linalg.svd(a, compute_uv=False))
    assert_near(u[..., :depth] * s[..., None, :] @ turned(v[..., :depth]), a)
    assert_near(u @ turned(u), np.eye(height))
    assert_near(v @ turned(v), np.eye(width))

    q, r = arrays(ops.qr(Tensor(a), "complete"))
    assert_near(q @ np.triu(r), a)
    assert_near(q @ turned(q), np.eye(height))
    packed, scales = ops.geqrf(Tensor(a))
    assert_near(np.triu(packed.asnumpy()), r)
    assert_near(ops.orgqr(packed[..., :depth], scales).asnumpy(), q[..., :depth])

    order, lower, upper = arrays(linalg.lu(Tensor(a)))
    assert_near(order @ np.tril(lower) @ np.triu(upper), a)
    assert (np.abs(lower) <= 1).all()
    assert_near(ops.pinv(Tensor(a)).asnumpy(), np.linalg.pinv(a, 1e-6))


@pytest.mark.parametrize("a", [SQUARE, normal(5, 5), np.float32([[0, 0, 0], [1, 0, 0], [0, 0, 1]])], ids=len)
def test_eigenvalues_of_the_symmetric_matrix_in_one_triangle(a):
    values, vectors = arrays(linalg.eigh(Tensor(a)))

    assert_near(values, np.linalg.eigvalsh(a))
    assert_near(vectors * values[..., None, :] @ turned(vectors), np.tril(a) + turned(np.tril(a, -1)))


def test_least_squares_of_a_tall_matrix_of_any_rank_and_scale():
    a, b = normal(9, 3).astype(float), normal(9, 2).astype(float)

    for columns in (a, a[:, [0, 0, 1, 2]], a * [1, 0, 1], a * 0, a[:, :0]):
        for scale in (1, 1e-300, 1e307):
            assert_near(ops.lstsq(Tensor(columns * scale), Tensor(b * scale)).asnumpy(), np.linalg.pinv(columns) @ b)
    b[0, 1] = np.nan
    assert np.isnan(ops.lstsq(Tensor(a), Tensor(b)).asnumpy()).tolist() == [[False, True]] * 3


def test_a_pseudo_inverse_drops_the_values_up_to_its_tolerance():
    u, v = (np.linalg.qr(normal(*shape).astype(float))[0] for shape in ((5, 3), (3, 3)))
    values = np.array([40, 2, 0.04])

    for limits, kept in ({"atol": 0.01}, 3), ({"atol": 0.039}, 3), ({"atol": 0.041}, 2), ({"rtol": 0.051}, 1):
        assert_near(ops.pinv(Tensor(u * values @ v.T), **limits).asnumpy(), (v / values)[:, :kept] @ u.T[:kept])


def test_cholesky_reads_one_triangle_and_has_a_symmetric_gradient():
    junk = np.triu(np.full((4, 4), np.nan, np.float32), 1)

    assert_matches(ops.cholesky(Tensor(DEFINITE + junk)), FACTOR, "lower")
    assert_matches(ops.Cholesky(upper=True)(Tensor(DEFINITE + junk.T)), turned(FACTOR), "upper")
    gradient = ms.grad(lambda a: 2 * a.cholesky().diagonal(0, -2, -1).log().sum())(Tensor(DEFINITE))
    assert_matches(gradient, np.linalg.inv(DEFINITE), "gradient")


def test_scipys_functions_solve_from_factors():
    a, b = Tensor(DEFINITE[0] + SQUARE[1]), RIGHT[0, :, 0]

    assert_near(linalg.cho_solve(linalg.cho_factor(Tensor(DEFINITE[0])), Tensor(b)).asnumpy() @ DEFINITE[0], b)
    assert_near(a.asnumpy() @ linalg.lu_solve(linalg.lu_factor(a), Tensor(b)).asnumpy(), b)
    assert_near(linalg.lu_solve(linalg.lu_factor(a), Tensor(b), 1).asnumpy() @ a.asnumpy(), b)


def test_a_singular_matrix_has_determinant_zero_and_no_finite_inverse():
    singular = Tensor([[1.0, 2], [2, 4]])

    assert (float(ops.det(singular)), *map(float, ops.slogdet(singular))) == (0, 0, -np.inf)
    assert not np.isfinite(ops.inverse(singular).asnumpy()).any()
    assert np.isnan(float(ops.det(Tensor([[np.nan, 1], [np.nan, 1]]))))


def test_equal_singular_values_still_have_a_gradient():
    rotation = ops.qr(Tensor(SQUARE[0], ms.float64))[0]

    assert_matches(ms.grad(lambda a: ops.norm(a, "nuc"))(rotation), rotation, "nuclear norm", 1e-6)


FUNCTIONS = {
    "solve": (lambda a: ops.matrix_solve(a, a.mT[..., :2]), SQUARE),
    "inverse": (ops.inverse, DEFINITE),
    "det": (ops.det, SQUARE),
    "cholesky": (lambda a: ops.cholesky(a @ a.mT), WIDE),
    "lu of tall": (lambda a: linalg.lu_factor(a)[0], TALL),
    "lu of wide": (lambda a: linalg.lu_factor(a)[0], WIDE),
    "qr": (ops.qr, TALL),
    "svd": (lambda a: [each * each for each in ops.svd(a)], WIDE),
    "eigh": (lambda a: [each * each for each in linalg.eigh(a)], SQUARE[:, :3, :3]),
    "pinv": (ops.pinv, TALL),
    "geqrf": (lambda a: (packed := ops.geqrf(a), ops.orgqr(*packed)), normal(1, 3, 2)),
    "lstsq": (lambda a: ops.lstsq(a[..., :2], a[..., 2:]), normal(1, 4, 3)),
}


def total_of(function):
    def total(a):
        return sum((x.ravel() * ops.cos(ops.arange(x.size, dtype=a.dtype))).sum() for x in leaves(function(a)))

    return total


@pytest.mark.parametrize("name", FUNCTIONS)
def test_derivatives_of_both_modes_and_orders_and_vmap(name):
    function, start = FUNCTIONS[name]
    a, direction, step = Tensor(start, ms.float64), Tensor(normal(*start.shape), ms.float64), 1e-6
    total = total_of(function)

    def slope(f):
        return (f(a + direction * step) - f(a - direction * step)) / (2 * step)

    assert_matches(ms.jvp(total, a, direction)[1], slope(total), "forward", 1e-6)
    assert_matches((ms.grad(total)(a) * direction).sum(), slope(total), "reverse", 1e-6)
    curvature = slope(ms.grad(total))
    assert_matches(ms.jvp(ms.grad(total), a, direction)[1], curvature, "forward over reverse", 1e-5)
    assert_matches(ms.grad(lambda a: (ms.grad(total)(a) * direction).sum())(a), curvature, "reverse twice", 1e-5)
    assert_matches(ms.vmap(function)(a), function(a), "vmap", 1e-9)


def definite(*shape):
    a = normal(*shape).astype(float)
    return a @ turned(a) + np.eye(shape[-1])


def of_any_size(a, square):
    solves = ops.matrix_solve(square, a.mT), ops.cholesky(square), ops.det(square)
    return *solves, *ops.qr(a), *ops.svd(a), linalg.eigh(square, eigvals_only=True)


def test_compiled_at_run_time_sizes():
    compiled = ms.jit(of_any_size, [Tensor(shape=[None, None, None], dtype=ms.float64)] * 2)

    def run(a, square):
        return [x.asnumpy() for x in compiled(Tensor(a), Tensor(square))]

    for batch, rows, cols in [(1, 71, 35), (5, 3, 18), (2, 1, 1), (0, 3, 2), (2, 3, 0), (2, 0, 3)]:
        a, square = normal(batch, rows, cols).astype(float), definite(batch, cols, cols)
        x, factor, det, q, r, s, u, v, values = run(a, square)
        pairs = [
            (x, np.linalg.solve(square, turned(a))),
            (factor, np.linalg.cholesky(square)),
            (det, np.linalg.det(square)),
            *zip((q, r), np.linalg.qr(a), strict=True),
            (s, np.linalg.svd(a, compute_uv=False)),
            (u * s[:, None] @ turned(v), a),
            (values, np.linalg.eigvalsh(square)),
        ]
        for got, wanted in pairs:
            assert_allclose(got, wanted, rtol=1e-10, atol=1e-11)

    # Each matrix of a batch is on its own. The vectors of the first tie in their largest elements.
    given = np.float64([[[2, 1], [1, 2]], [[np.nan, 1], [1, 2]], [[1, 2], [2, np.inf]], [[4, 0], [0, -9]]])
    eager = of_any_size(Tensor(given), Tensor(given))
    for got, wanted in zip(run(given, given), eager, strict=True):
        assert_allclose(got[[0, 1, 3]], wanted.asnumpy()[[0, 1, 3]], atol=1e-14)
    assert np.isnan([run(given, given)[at][1:3] for at in (5, 8)]).all()


def test_right_sides_that_share_a_matrix():
    a, b = definite(3, 4, 4), normal(2, 5, 3, 4, 2).astype(float)

    assert_allclose(ops.matrix_solve(Tensor(a), Tensor(b)).asnumpy(), np.linalg.solve(a, b))
    assert_allclose(ms.vmap(ops.matrix_solve, (None, 0))(Tensor(a), Tensor(b[0])).asnumpy(), np.linalg.solve(a, b[0]))
    assert_allclose(ops.lstsq(Tensor(a[0, :, :2]), Tensor(b)).asnumpy(), np.linalg.pinv(a[0, :, :2]) @ b)


def test_least_squares_with_columns_of_very_different_scales():
    powers, weights = np.vander(np.linspace(0, 100, 12), 5), np.float64([1e-8, 1e-6, 1e-4, 1e-2, 1])

    assert_allclose(ops.lstsq(Tensor(powers), Tensor(powers @ weights)).asnumpy(), weights, rtol=1e-6)


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        (lambda: ops.inverse(Tensor(TALL)), "expected square matrices"),
        (lambda: ops.matrix_solve(Tensor(SQUARE), Tensor(TALL)), "make no system"),
        (lambda: ops.lu_unpack(Tensor(SQUARE), Tensor([0, 1, 2, 3])), "counted from 1"),
        (lambda: ops.einsum("ij,jk", Tensor(WIDE[0]), Tensor(WIDE[0])), "another size for `j`"),
        (lambda: ops.einsum("ij->ik", Tensor(WIDE[0])), "must come from an operand"),
        (lambda: ops.einsum("i", Tensor(WIDE[0])), "does not fit a tensor of rank 2"),
    ],
)
def test_arguments_that_do_not_fit_are_refused(compute, message):
    with pytest.raises(ValueError, match=message):
        compute()
