"""The float64 functions that have vector code, against NumPy's in extended precision."""

import numpy as np
import pytest

import mscc as ms
from mscc import ops

EXACT = {"exp": np.exp, "expm1": np.expm1, "tanh": np.tanh, "sigmoid": lambda x: 1 / (1 + np.exp(-x))}
# In units in the last place, as docs/numerics.md states them.
LIMITS = {"exp": 1.5, "expm1": 2.5, "tanh": 3, "sigmoid": 3}


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="long double is no wider than double here")
@pytest.mark.parametrize("name", EXACT)
def test_errors_over_the_whole_range(name):
    rng, count = np.random.default_rng(0), 300_000
    tiny = np.ldexp(rng.uniform(-1, 1, count), rng.integers(-1074, 3, count))
    x = np.concatenate([rng.uniform(-750, 709.78, count), rng.uniform(-25, 25, count), rng.uniform(-1, 1, count), tiny])
    exact = EXACT[name](x.astype(np.longdouble))
    error = np.abs(ms.jit(lambda x: getattr(ops, name)(x))(ms.Tensor(x)).asnumpy() - exact)
    assert (error / np.spacing(np.abs(exact.astype(float)))).max() <= LIMITS[name]


@pytest.mark.parametrize("name", EXACT)
def test_infinities_nan_and_the_sign_of_zero_are_exact(name):
    x = np.array([np.inf, -np.inf, np.nan, 0.0, -0.0, 709.8, 1e300, -1e300, -746])
    with np.errstate(over="ignore"):
        expected = EXACT[name](x)
    got = ms.jit(lambda x: getattr(ops, name)(x))(ms.Tensor(x)).asnumpy()
    np.testing.assert_array_equal(got, expected)
    np.testing.assert_array_equal(np.signbit(got[3:]), np.signbit(expected[3:]))
