"""The functions that are series in the IR keep the bounds in docs/numerics.md, against long sums in a wider type."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mscc as ms
from mscc import Tensor, ops

PAGE = Path(__file__).parents[2] / "docs" / "numerics.md"
COUNT = 300


def bessel(order, x):
    steps = np.arange(1, 600)[:, None]
    return (x / 2) ** order * (1 + np.cumprod(x * x / (4 * steps * (steps + order)), 0).sum(0))


def zeta(s, q):
    last = q + 1000
    rest = last / (s - 1) + 0.5 + s / (12 * last) - s * (s + 1) * (s + 2) / (720 * last**3)
    return ((q + np.arange(1000)[:, None]) ** -s).sum(0) + last**-s * rest


def series(x, s, q, order):
    bessels = ops.bessel_i0(x), ops.bessel_i1(x), ops.bessel_i0e(x), ops.bessel_i1e(x)
    return *bessels, ops.zeta(s, q), ops.polygamma(1, q), ops.polygamma(order, q)


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="needs a type that is wider than float64")
def test_errors_keep_the_stated_bounds():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(-30, 30, COUNT), rng.uniform(-713, 713, COUNT), [712.9, 1e-100]])
    s, q, order = 1 + 10 ** rng.uniform(-3, 1.5, COUNT), 10 ** rng.uniform(-3, 3, COUNT), rng.integers(2, 21, COUNT)
    found = ms.jit(series)(*map(Tensor, (x, s, q, order)))

    x, s, q = (each.astype(np.longdouble) for each in (x, s, q))
    exact = {f"bessel_i{n}{e}": bessel(n, x) * (np.exp(-abs(x)) if e else 1) for e in ("", "e") for n in (0, 1)}
    exact |= {"zeta": zeta(s, q), "polygamma(1, x)": zeta(2, q)}
    exact["polygamma(n, x)"] = zeta(order + 1, q) * [-((-1) ** n) * math.factorial(n) for n in order.tolist()]
    bounds = dict(re.findall(r"^\| `(.+?)` \|.*\| (\de-\d+) \|$", PAGE.read_text(encoding="utf-8"), re.MULTILINE))
    for got, (name, wanted) in zip(found, exact.items(), strict=True):
        assert abs(got.asnumpy() / wanted - 1).max() <= float(bounds[name]), name


def test_zeta_beside_its_poles_and_at_its_limits():
    q = np.array([-1e-10, -1e-20, -3 - 1e-9, -2 + 1e-9, -0.25])
    for order in (1, 2):
        wanted = zeta(order + 1, q.astype(np.longdouble)).astype(float)
        assert_allclose(ops.zeta(order + 1, Tensor(q)).asnumpy(), wanted, rtol=1e-13)
        assert_allclose(ops.polygamma(order, Tensor(q)).asnumpy(), wanted * (1, -2)[order - 1], rtol=1e-13)
    assert ops.zeta(math.inf, Tensor([0.5, 1, 2])).tolist() == [math.inf, 1, 0]
    assert ops.polygamma(1, Tensor([0, -2, -math.inf, math.inf])).tolist() == [math.inf, math.inf, math.inf, 0]
