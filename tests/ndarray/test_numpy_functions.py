"""Each of NumPy's functions that mscc compiles gives NumPy's own types, dtypes, shapes and values."""

import copy
import inspect
import math
import operator

import numpy as np
import pytest
from support.numpy_checks import check_against_numpy

from mscc.functional.subprograms import Interpreted
from mscc.ndarray.ufuncs import KERNELS

_rng = np.random.default_rng(0)
# A case names the arrays that it takes.
ARRAYS = {
    "v": _rng.normal(size=6),
    "w": _rng.uniform(0.1, 0.9, 6),
    "f": _rng.uniform(0.1, 0.9, 6).astype(np.float32),
    "m": _rng.normal(size=(3, 4)),
    "s": np.array([[4.0, 1, 0.5], [1, 3, -1], [0.5, -1, 5]]),
    "t": _rng.normal(size=(2, 3, 4)),
    "i": np.array([3, 0, 2, 2, 5, 1], np.int32),
    "u": np.array([200, 100, 3, 0, 255, 7], np.uint8),
    "b": np.array([True, False, True, True, False, False]),
    "n": np.array([1.0, np.nan, -np.inf, 2.5, np.inf, -0.0]),
}
TABLE = np.arange(12.0).reshape(6, 2)

CASES = [
    lambda i, u: (i / 2, i // 4, i % 4, i * 0.5, u + u, u + 1, u < 300, i + u, -i, ~u, i**2, 2**i, u >> 1, abs(i)),
    lambda f, v, i: (f * 2.0, f * np.float64(2), f * v[0], f + i, f * i[0], f[0] * 2, f**2, f**0.5, 1 / f, f > 0.5),
    lambda b: (b + b, b * 2, b & ~b, b ^ True, b.sum(), b.mean(), b.any(), b.all(), b.argmax(), b.max(), b * 1.5),
    lambda v: (v - [1, 2, 3, 4, 5, 6], np.arange(6) * v, divmod(v, 0.3), round(v[0]), round(v[0], 2), +v),
    lambda v: (float(v[0]), int(v[1] * 9), v[0].item(), v.item(2), v.tolist(), math.sin(v[0]), bool(v[0] > 0)),
    lambda v, w: (math.atan2(v[0], v[1]), math.hypot(v[0], 2), math.acos(w[0]), math.pow(w[0], 1.5), math.log2(w[1])),
    lambda v, i: (sum(v), max(v), min(i), sum(i), len(v), list(v), any(v > 1), max(v[0], v[1]), 2 in i, copy.copy(v)),
    lambda v: (type(v), type(v[0]), isinstance(v, np.ndarray), isinstance(v[0], float), hasattr(v, "asnumpy")),
    lambda m: (m.dtype, m.dtype == np.float64, m.shape, m.ndim, m.size, m.T, m.mT, m.real, np.shape(m), np.ndim(m)),
    lambda f: (np.result_type(f, 1.0), np.isscalar(f[0]), np.isscalar(f), np.float64(f[0]), np.int32(f * 9)),
    lambda m: (m.max(0), m.min(), m.sum(1, keepdims=True), m.prod(axis=(0, 1)), m.std(), m.var(0, ddof=1), m.mean(-1)),
    lambda m: (m.argmax(1), m.argmin(), m.cumsum(), m.cumprod(1), np.ptp(m, 0), m.sum(where=m > 0), m.max(initial=9)),
    lambda i, u: (i.sum(), u.sum(), i.mean(), i.std(), u.cumsum(), i.prod(), u.max(), i.sum(dtype=np.float32)),
    lambda f: (f.sum(), f.mean(), f.std(), np.median(f), np.percentile(f, 30), np.quantile(f, [0.1, 0.8]), f @ f),
    lambda m: (np.median(m, 1), np.percentile(m, [5, 50], axis=0, keepdims=True), np.count_nonzero(m > 0, axis=0)),
    lambda m, v: (np.average(m, 1, v[:4]), np.average(v), np.cov(m), np.corrcoef(v, v**2), np.cov(v)),
    lambda n: (np.nansum(n[:2]), np.nanmean(n[:2]), np.nanmax(n), np.nanmin(n), np.nanstd(n[:2]), np.nan_to_num(n)),
    lambda n: (np.isnan(n), np.isposinf(n), np.isneginf(n), n.max(), n.argmax(), np.sort(n), np.median(n), np.sign(n)),
    lambda m: (np.add.reduce(m), np.maximum.accumulate(m, 1), np.subtract.outer(m[0], m[1]), np.logaddexp.reduce(m)),
    lambda v, w: (np.diff(v), np.diff(v, 2, prepend=0), np.gradient(v, 0.1), np.gradient(v, w.cumsum())),
    lambda m, v, i: (np.gradient(m), np.trapezoid(v, i), np.trapezoid(m, dx=0.5, axis=0), np.diff(i), np.unwrap(v * 9)),
    lambda i, v: (np.bincount(i), np.bincount(i, v, 8), np.histogram(v, 3), np.histogram(v, [-1, 0, 1], density=True)),
    lambda v, f, i: (np.where(v > 0, f, 0), np.where(i, 1, 2.5), np.where(v > 0), np.select([v > 0, i > 1], [f, i])),
    lambda v, i: (
        np.clip(v, 0, 0.3),
        i.clip(1.5, None),
        v.clip(max=0),
        np.round(v, 1),
        i.round(),
        np.fix(v),
        np.sinc(v),
    ),
    lambda v, w: (np.isclose(v, w), np.allclose(v, v + 1e-9), np.array_equal(v, v), np.polyval([1, 2, 3], v)),
    lambda v, w: (np.interp(v, np.arange(6) / 9, w), np.interp(v[0], [0, 1], w[:2]), np.polyfit(w, v, 2)),
    lambda v, f, i: (
        np.array([[v[0], -1], [0, v[1]]]),
        np.array([f[0], f[1]]),
        np.array([f[0], 1.0]),
        np.array([i, i]),
    ),
    lambda v: (
        np.array(v, np.float32, ndmin=2),
        np.asarray(v[0]),
        v.astype(int),
        v.copy(),
        np.ascontiguousarray(v[::2]),
    ),
    lambda v, i: (
        np.zeros(i[0]),
        np.ones((i[2], 2), int),
        np.full(3, v[0]),
        np.eye(i[0]),
        np.arange(i[4]),
        np.tri(i[2]),
    ),
    lambda v, f, i: (np.zeros_like(f), np.full_like(i, v[0]), np.linspace(v[0], 2, 5), np.linspace(0, 1, i[4], False)),
    lambda v, w, i: (np.arange(0, w[0], 0.1), np.logspace(0, w[0], 3), np.meshgrid(v, i[:2]), np.vander(v, 3)),
    lambda m, i: (m[1], m[1, 2], m[:, None, ::-2], m[i[2]], m[i[5], i[0]], m[[0, 2]], m[m > 0], m[..., 0], m[i[5] :]),
    lambda m, i: (TABLE[i], TABLE[i[0]], TABLE[i[0], 1], m[np.arange(3), i[1:4]], m[[i[1], 1]], m[np.ix_(i[1:3], [0])]),
    lambda m, i: (m.take(i), np.take(m, [0, 1], 1), np.take_along_axis(m, m.argsort(1), 1), np.argwhere(m > 0)),
    lambda m, v: (np.flatnonzero(v > 0), np.unravel_index(m.argmax(), m.shape), np.delete(v, v.argmax())),
    lambda m, v: (np.delete(m, [0, 2], 1), np.insert(v, 0, 1), np.insert(m, 1, 1, axis=1), np.append(v, 1)),
    lambda t: (t.reshape(6, -1), t.ravel(), t.flatten(), t.transpose(1, 0, 2), t.swapaxes(0, 2), np.moveaxis(t, 0, 2)),
    lambda m: (
        m.T.ravel(),
        np.expand_dims(m, 1),
        m[None].squeeze(),
        np.flip(m),
        np.fliplr(m),
        np.rot90(m),
        m.diagonal(),
    ),
    lambda v, m: (np.atleast_2d(v), np.atleast_1d(v[0]), np.broadcast_to(v, (2, 6)), np.diag(v), np.diag(m, 1)),
    lambda v, m: (
        np.split(v, 3),
        np.array_split(v, 4),
        np.hsplit(m, [1]),
        np.lib.stride_tricks.sliding_window_view(v, 3),
    ),
    lambda v, i: (np.stack([v, i], 1), np.concatenate([[0], i]), np.hstack([v, 1]), np.vstack([v, i]), np.r_[0, v, i]),
    lambda v, m, s: (np.column_stack([v, v]), np.c_[v, v], np.block([[s, m], [m.T, np.eye(4)]]), np.concatenate(m)),
    lambda m, v: (np.pad(m, 1), np.pad(v, (2, 1), "reflect"), np.pad(m, 1, "edge"), np.pad(v, 1, constant_values=v[0])),
    lambda m, v, i: (
        np.tile(v, (2, 1)),
        v.repeat(2),
        np.repeat(v, i),
        np.roll(m, 1, 0),
        np.roll(v, i[0]),
        np.triu(m, 1),
    ),
    lambda v, i: (np.sort(v), v.argsort(), np.searchsorted(np.sort(v), 0.1), np.digitize(v, [0, 0.5]), np.isin(i, [2])),
    lambda i: (
        np.mgrid[: int(i[0]), 0:1:3j],
        np.ogrid[1 : int(i[0]), :2],
        np.indices((i[0], 2)),
        np.triu_indices(i[0], 1),
    ),
    lambda i, m: (np.hanning(i[4]), np.hamming(i[5]), np.blackman(i[4]), np.tril_indices_from(m), m.flat[::5]),
    lambda v, i, f: (np.fft.fft(i), np.fft.ifft(v * 1j, 5, norm="ortho"), np.fft.hfft(f), np.fft.ihfft(v, i[4])),
    lambda t, m: (
        np.fft.irfftn(np.fft.rfft2(t), (-1, 5), (0, 2)),
        np.fft.ifft2(m),
        np.fft.irfft(np.fft.rfft(m, axis=0)),
    ),
    lambda m, i: (np.fft.fftshift(m), np.fft.ifftshift(i, 0), np.fft.fftfreq(int(i[4]), 0.1), np.fft.rfftfreq(i[0])),
    lambda t: (np.apply_along_axis(np.cumsum, 1, t), np.apply_along_axis(np.dot, 0, t, t[:, 0, 0])),
    lambda i: np.unique(i, return_inverse=True, return_counts=True),
    lambda m, s, v, i: (s @ m, s.dot(m), np.dot(v, i), np.eye(3).dot(s), np.outer(v, i), np.kron(s, m), np.trace(s)),
    lambda m, t, v: (np.einsum("ij,kij", m, t), np.einsum("ij->j", m), np.tensordot(t, m), np.cross(v[:3], v[3:])),
    lambda v, w: [np.convolve(*pair, x) for x in ("full", "same", "valid") for pair in ((v, w[:4]), (w[:3], v))],
    lambda v, w: [np.correlate(*pair, x) for x in ("full", "same", "valid") for pair in ((v, w[:4]), (w[:4], v))],
    lambda s, m: (np.linalg.solve(s, m), np.linalg.solve(s, m[:, 0]), np.linalg.inv(s), np.linalg.cholesky(s)),
    lambda s, i: (np.linalg.det(s), np.linalg.slogdet(s), np.linalg.matrix_power(s, -2), np.linalg.norm(i)),
    lambda m, v: (np.linalg.norm(m), np.linalg.norm(m, axis=1), np.linalg.norm(v, np.inf), np.linalg.qr(m.T)),
    lambda m, s: (np.linalg.eigvalsh(s), np.linalg.pinv(m), np.linalg.matrix_rank(m), np.linalg.cond(s)),
    lambda m, v: np.linalg.lstsq(m.T, v[:4]),
    lambda v, n, t: (
        np.median(n[[0, 2]]),
        np.median(t, (0, 2), keepdims=True),
        np.median(v[:5]),
        np.quantile(t, 0.3, (1, 2)),
    ),
    lambda v, t, i: (np.histogram(v[v > 9], 3), np.c_[t, t], np.take(v, 2 - i, mode="clip"), np.tensordot(v, v, 1)),
    lambda v, n: (np.convolve(v, n[2:4]), np.correlate(v, n[3:5], "same")),
    lambda u, v, w, i: (
        np.convolve(u, u[:3], "same"),
        np.convolve(v[: i[4]], w[: i[0]]),
        np.convolve(v[:2], w[: i[0]], "valid"),
    ),
    lambda u, i, b: (np.clip(u, -1, 300), u.clip(int(i[0]) - 9, int(i[4])), np.where(b, u, -1), u + int(i[0])),
]

WRITES = [
    lambda v, w: np.add(v, w, out=v) is v,
    lambda v, w: np.divide(v, w, out=np.zeros(6), where=w > 0.5),
    lambda v, w: np.exp(w[:3], v[3:]),
    lambda v, w, i: (np.add.at(v, i, w), np.subtract.at(w, i, 1)),
    lambda v, w, m: (v.sort(), w.fill(2), np.fill_diagonal(m, 0)),
    lambda v, w, m: (np.copyto(v, w, where=v > 0), np.put(m, [0, 5], w[0]), m.T[0].fill(1)),
    lambda v, s: (np.diff(v, 0).fill(1), np.linalg.matrix_power(s, 1).fill(2)),
    lambda v, s: np.fill_diagonal(s, v[:2]),
    lambda m: np.put_along_axis(m, m.argmax(1, keepdims=True), 0, 1),
]


def _name(case):
    return inspect.getsource(case).partition(":")[2].strip()[:40]


@pytest.mark.parametrize("case", CASES + WRITES, ids=_name)
def test_a_function_gives_what_numpy_gives(case):
    check_against_numpy(case, *(ARRAYS[name] for name in inspect.signature(case).parameters))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["v", "f", "i", "b"])
def test_every_ufunc_gives_what_numpy_gives(name):
    def accepts(ufunc):
        try:
            ufunc(*[x] * ufunc.nin)
        except TypeError:
            return False
        return x.dtype.kind == "f" or ufunc is not np.reciprocal

    x = ARRAYS[name]
    ufuncs = list(filter(accepts, KERNELS))

    check_against_numpy(lambda x: [ufunc(*(x, x[::-1])[: ufunc.nin]) for ufunc in ufuncs], x)


@pytest.mark.parametrize(
    ("case", "error"),
    [
        (lambda s: np.linalg.solve(s * 0, s), np.linalg.LinAlgError),
        (lambda s: np.linalg.inv(np.outer([1, 2, 4], s[0])), np.linalg.LinAlgError),
        (lambda s: np.linalg.cholesky(-s), np.linalg.LinAlgError),
        (lambda v: math.asin(v[0] + 9), ValueError),
        (lambda v: math.cosh(v[0] + 999), OverflowError),
        (lambda i: i[i[4] + 1], IndexError),
        (lambda u, i: u + int(i[0]) * 100, OverflowError),
        (lambda u, i: u.fill(-int(i[0])), OverflowError),
        (lambda i, n: operator.setitem(i, 0, n[1]), ValueError),
        (lambda v: np.histogram(v, [1, 0, 2]), ValueError),
        (lambda m: np.average(m, 0, m[:1]), ValueError),
        (lambda v: np.concatenate([v, v], dtype=int), TypeError),
        (lambda i: i ** (i - 1), ValueError),
        (lambda i: np.add(i, 0.5, out=i), TypeError),
        (lambda v, m: v + m, ValueError),
        (lambda v: v[v > 9].max(), ValueError),
        (lambda v: v.sum(1), np.exceptions.AxisError),
    ],
)
def test_an_error_is_numpys(case, error):
    arrays = [ARRAYS[name].copy() for name in inspect.signature(case).parameters]
    for function in (case, Interpreted(case)):
        with pytest.raises(error):
            function(*arrays)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_median_of_nothing_is_nan():
    check_against_numpy(lambda v: np.median(v[v > 9]), ARRAYS["v"])
