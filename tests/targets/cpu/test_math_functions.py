"""Compiled math functions: what must be exact, and what only a whole program reaches. Accuracy has its own tests."""

import math

import numpy as np
import pytest

import mscc as ms
from mscc import ops

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
EDGES = [0, -0.0, 1, -1, 2, -2, -2.5, 1e-40, 1e-26, 1e26, -1e30, np.inf, -np.inf, np.nan]
EXPONENTS = [-16, -3, -2.5, -1.5, 1.5, 2.5, 3.5, 5, 6]


def assert_agrees(got, exact, ulps):
    got, limits = got.asnumpy(), np.finfo(got.asnumpy().dtype)
    np.testing.assert_allclose(got, exact.astype(got.dtype), ulps * limits.eps, ulps * limits.smallest_subnormal)
    assert (np.signbit(got) == np.signbit(exact))[~np.isnan(exact)].all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_powers_and_logarithms_are_exact_where_the_answer_fits(dtype):
    def compute(base, n, x):
        exact = base**n, 2.0**n, ops.log2(2.0**n), ops.log10(10.0 ** abs(n)), ms.numpy.cbrt(base * base * base)
        return exact, [x**exponent for exponent in EXPONENTS]

    pairs = [(b, n) for b in range(-15, 16) for n in range(11) if abs(b) ** n < 2**24] + [(4, -3), (-0.5, -9)]
    base, n = np.array(pairs, dtype).T
    x = np.array([*EDGES, *np.linspace(0.1, 9, 37)], dtype)
    exact, raised = ms.jit(compute)(ms.Tensor(base), ms.Tensor(n), ms.Tensor(x))

    expected = [b**k for b, k in pairs], [2**k for _, k in pairs], n, abs(n), base
    for got, wanted in zip(exact, expected, strict=True):
        np.testing.assert_array_equal(got.asnumpy(), wanted)
    for got, exponent in zip(raised, EXPONENTS, strict=True):
        assert_agrees(got, x.astype(np.longdouble) ** np.longdouble(exponent), 3)


def test_special_functions_agree_with_the_interpreter_whatever_is_in_the_other_lanes():
    def compute(x):
        return [f(x.astype(dtype)) for f in (ops.lgamma, ops.digamma, ops.erfinv) for dtype in (ms.float32, ms.float64)]

    x = np.array([*EDGES, *np.linspace(-0.99999, 0.99999, 41), *np.linspace(-20.1, 30, 90)])
    order = np.random.default_rng(0).permutation(x.size)
    compiled = ms.jit(compute)
    results = compiled(ms.Tensor(x)), compiled(ms.Tensor(x[order])), compute(ms.Tensor(x))
    for got, shuffled, eager in ([each.asnumpy() for each in group] for group in zip(*results, strict=True)):
        np.testing.assert_array_equal(shuffled, got[order])
        np.testing.assert_allclose(got, eager, rtol=max(np.finfo(got.dtype).eps * 3, 1e-12))


def test_lgamma_has_derivatives_of_any_order():
    slopes = [ops.lgamma]
    for _ in range(3):
        slopes.append(ms.grad(slopes[-1]))
    zeta_of_3 = 1.2020569031595942
    for point, expected in {
        1.0: [math.pi**2 / 6, -2 * zeta_of_3],
        -0.5: [math.pi**2 / 2 + 4, 16 - 14 * zeta_of_3],
    }.items():
        got = [slope(ms.Tensor(point, ms.float64)).item() for slope in slopes[2:]]
        np.testing.assert_allclose(got, expected, rtol=1e-12)
