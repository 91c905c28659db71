"""Complex tensors, against NumPy and finite differences."""

import numpy as np
import pytest

import mscc as ms
from mscc import Tensor, nn, ops
from mscc.experimental import optim
from mscc.functional.subprograms import Interpreted
from mscc.scipy import linalg

rng = np.random.default_rng(0)
FUNCTIONS = """sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh
    arctanh reciprocal square conj abs angle""".split()


def draw(*shape, dtype=np.complex128):
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)).astype(dtype)


def assert_alike(got, want, rtol=1e-12):
    assert len(got) == len(want)
    for position, (x, y) in enumerate(zip(got, want, strict=True)):
        assert np.asarray(x).dtype == np.asarray(y).dtype and np.shape(x) == np.shape(y), position
        np.testing.assert_allclose(x, y, rtol=rtol, atol=rtol * 1e-30, err_msg=str(position))


def slope(loss, z, step=1e-6):
    """Gives the derivative by the real part, plus `1j` times that by the imaginary part."""
    units = np.eye(z.size).reshape(z.size, *z.shape)
    parts = [[(loss(z + step * u * way) - loss(z - step * u * way)) / (2 * step) for u in units] for way in (1, 1j)]
    return (np.array(parts[0]) + 1j * np.array(parts[1])).reshape(z.shape)


def functions(z, library):
    return [getattr(library, name)(z) for name in FUNCTIONS]


def hard_points(dtype):
    on_cuts = [complex(x, zero) for x in (-3, -0.5, 0.5, 3) for zero in (0.0, -0.0)]
    others = [1e-9 + 1e-9j, 1 + 1e-4j, 0.6 + 0.8j, 25 - 1j, -25 + 2j]
    return np.concatenate([draw(30), on_cuts, [complex(z.imag, z.real) for z in on_cuts], others]).astype(dtype)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.complex64, 3e-6), (np.complex128, 1e-14)])
def test_functions_agree_with_numpy_on_both_sides_of_each_cut(dtype, rtol):
    z = hard_points(dtype)
    want = functions(z.astype(np.complex128), np)
    small = z[abs(z) < 1e-3].astype(np.complex128)
    want[FUNCTIONS.index("log1p")][abs(z) < 1e-3] = small - small**2 / 2  # NumPy's own cancels here.
    want = [x.astype(dtype if x.dtype.kind == "c" else z.real.dtype) for x in want]
    assert_alike(functions(Tensor(z), ops), want, rtol)
    if dtype is np.complex64:  # The gradient's test compiles the other.
        assert_alike(ms.jit(lambda z: functions(z, ops))(Tensor(z)), want, rtol)


def test_extremes_neither_overflow_nor_vanish():
    z = np.array([3e37 + 4e37j, 3e-37 - 4e-37j], np.complex64)
    x = Tensor(z)
    assert_alike([x / x, abs(x), ops.sqrt(x), ops.log(x)], [np.ones_like(z), abs(z), np.sqrt(z), np.log(z)], 1e-6)
    edges = Tensor(np.array([0, np.inf, -np.inf, np.nan], complex))
    np.testing.assert_equal(ops.exp(edges).asnumpy()[:3], [1, np.inf, 0])
    assert ops.sqrt(edges).tolist()[0] == 0 and ops.log(edges).tolist()[0] == -np.inf
    assert ops.isfinite(edges).tolist() == [True, False, False, False]
    assert (edges[:1] ** Tensor([0j, 2 + 1j])).tolist() == [1, 0]


def structure(z, w, x, rows, m):
    padded = m.concatenate([z, w * 2, z[:1] * 0], 0)
    return [
        z * w / (z + 3) - x**2,
        x * z,
        z / x,
        z**w,
        z**-2,
        2j * x,
        z @ w.T,
        x @ w.T,
        z[0] @ w.T,
        z[:, 0] @ w,
        z.T @ w[:, :2],
        (z * 2) @ (w + 1).T,
        m.einsum("ij,kj->ik", z, w),
        padded[::-2, 1:].T.reshape(-1),
        z[rows],
        (z * w)[rows].sum(0),
        z.mean(),
        z.prod(1),
        m.cumsum(z, 1),
        m.cumprod(w, 0),
        m.where(x > 0, z, 1j),
        z == w,
        z.var(),
        z.astype(np.complex64),
    ]


def test_arithmetic_products_and_views(run):
    arrays = draw(3, 5), draw(3, 5), rng.normal(size=(3, 5)), np.array([2, 0, 2])

    class Library:
        concatenate, einsum, cumsum, cumprod, where = map(
            staticmethod, (ops.cat, ops.einsum, ops.cumsum, ops.cumprod, ops.where)
        )

    assert_alike(run(lambda *given: structure(*given, Library))(*map(Tensor, arrays)), structure(*arrays, np))


def test_numpy_code_compiles_with_them():
    def program(z, w, x, rows):
        spectrum = np.exp(1j * x) * np.conj(z)
        spectrum[0] = 2j
        matrix = z @ w.T + 3 * np.eye(3)
        return [*structure(z, w, x, rows, np), spectrum.real, np.angle(spectrum), np.linalg.solve(matrix, z)]

    arrays = draw(3, 5), draw(3, 5), rng.normal(size=(3, 5)), np.array([2, 0, 2])
    assert_alike(ms.jit(program)(*arrays), program(*arrays))


def test_numpy_functions_that_do_not_take_them_are_left_to_numpy():
    z = draw(6)
    with pytest.warns(ms.CallbackWarning):
        np.testing.assert_array_equal(ms.jit(lambda z: Tensor(np.sort(z.asnumpy() * 2)))(Tensor(z)), np.sort(z * 2))


def test_the_gradient_is_that_by_both_parts(run):
    z, w, x = draw(2, 3) * 0.4, draw(3, 2), rng.normal(size=(2, 3))

    def loss(z, m, w, x):
        total = sum((y * (1 + 2j)).sum() for y in functions(z, m))
        total += ((z @ w) ** 2).sum() + (x * z**z / z[::-1]).prod() + (x * z).sum() + m.einsum("ij,ji->", z, w) * 1j
        return (total + total.conj() * 2).real() if m is ops else (total + total.conj() * 2).real

    by_z, by_x = run(ms.grad(lambda z, x, w: loss(z, ops, w, x), (0, 1)))(Tensor(z), Tensor(x), Tensor(w))
    want = slope(lambda z: loss(z, np, w, x), z), slope(lambda x: loss(z, np, w, x.real), x).real
    assert_alike([by_z, by_x], want, 1e-6)


def test_jvp_vmap_and_control_flow(run):
    def orbit(c):
        z, count = c * 0, Tensor(0)
        while abs(z) < 2 and count < 20:
            z, count = z * z + c, count + 1
        return z

    def by_python(c):
        z, slope = 0, 0
        for _ in range(20):
            if abs(z) < 2:
                z, slope = z * z + c, 2 * z * slope + 1
        return z, slope * 1j

    points = draw(9) * 0.6
    got = run(ms.vmap(lambda c: ms.jvp(orbit, c, c * 0 + 1j)))(Tensor(points))
    assert_alike(got, np.array([by_python(c) for c in points]).T, 1e-9)


def test_python_numbers_that_are_known_only_at_run_time():
    def program(z, count):
        total = 0j
        for k in range(count):
            total = total * 0.5 + 2j * k + z.sum().item() / complex(k, 1)
        return total, total.imag, abs(total.conjugate()), z * total

    z = Tensor(draw(3))
    assert_alike(ms.jit(program)(z, ms.mutable(5)), program(z, 5))


def test_both_modes_give_one_jacobian_with_both_parts():
    def jacobians(x, z):
        cases = (lambda x: x * x * (1 + 2j), x), (lambda z: abs(z) ** 2, z), (lambda z: z * z, z), (ops.conj, z)
        return [mode(function)(at) for mode in (ms.jacrev, ms.jacfwd) for function, at in cases]

    x, z = rng.normal(size=2), draw(2)
    want = [np.diag(each) for each in (x * (2 + 4j), 2 * z, 2 * z, np.ones_like(z))]
    assert_alike(ms.jit(jacobians)(Tensor(x), Tensor(z)), want * 2)


def test_correlation_conjugates_and_losses_are_real():
    z, w = draw(5), draw(3)
    for a, v in ((z, w), (w, z)):
        assert_alike([ms.numpy.correlate(Tensor(a), Tensor(v), "full")], [np.correlate(a, v, "full")])
    assert_alike([ops.l1_loss(Tensor(z[:3]), Tensor(w))], [abs(z[:3] - w).mean()])
    assert ops.tuple_to_array((1j, 2)).tolist() == [1j, 2]


def test_matrices():
    a, b = draw(2, 3, 3), draw(2, 3, 4)
    definite = a @ a.conj().swapaxes(1, 2) + np.eye(3)
    x, y = Tensor(a), Tensor(b)
    got = ops.matrix_solve(x, y), ops.inverse(x), ops.cholesky(Tensor(definite)), x.mH, ops.norm(x), ops.vdot(x, x * 1j)
    want = np.linalg.solve(a, b), np.linalg.inv(a), np.linalg.cholesky(definite), a.conj().swapaxes(1, 2)
    for found, expected in zip(got, (*want, np.linalg.norm(a), np.vdot(a, a * 1j)), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-12)
    np.testing.assert_allclose(ops.matrix_exp(Tensor(np.diag([1j, 2]))), np.diag(np.exp([1j, 2])), atol=1e-12)


@pytest.mark.parametrize(
    "function",
    [
        *(ops.relu, ops.softmax, ops.geqrf, ops.floor, ops.amax, ops.sort),
        lambda z: ops.mse_loss(z.real(), z),
        lambda z: ops.max_pool2d(z[None, None], 2),
        lambda z: ops.unsorted_segment_max(z, Tensor([0, 0]), 1),
    ],
)
def test_only_a_cast_drops_the_imaginary_part(function):
    z = Tensor(draw(2, 2))
    with pytest.raises(TypeError, match="complex128"):
        function(z)
    np.testing.assert_array_equal(z.astype(ms.float64), z.asnumpy().real)


def test_promotion():
    single, double = Tensor([1.0]), Tensor([1.0], ms.float64)
    dtypes = [x.dtype for x in (single * 1j, double * 1j, single * 1j + double, Tensor([1]) + 1j, Tensor(1j))]
    assert dtypes == [ms.complex64, ms.complex128, ms.complex128, ms.complex64, ms.complex128]


OPTIMIZERS = {
    "Adam": lambda weights: nn.Adam(weights, 0.1, weight_decay=0.1),
    "SGD": lambda weights: nn.SGD(weights, 0.1, 0.9, dampening=0.5),
    "RMSProp": nn.RMSProp,
    "AdaFactor": nn.AdaFactor,
    "LARS": lambda weights: nn.LARS(nn.Momentum(weights, 0.1, 0.9), coefficient=1.0),
    "Adagrad": lambda weights: optim.Adagrad(weights, 0.1, initial_accumulator_value=1.0),
}


@pytest.mark.parametrize(("name", "is_compiled"), [*((name, False) for name in OPTIMIZERS), ("Adam", True)])
def test_optimizers_treat_the_parts_as_two_weights(name, is_compiled):
    start = np.complex64([[1 + 2j, -0.5j], [0.5 - 1j, -2 + 1j]])
    goal, wrap = Tensor(start[::-1].copy()), ms.jit if is_compiled else lambda step: step

    def trained(weight, as_complex):
        optimizer = OPTIMIZERS[name]([weight])
        gradients = ms.grad(lambda: (abs(as_complex(weight) - goal) ** 2).sum(), None, [weight])
        step = wrap(lambda: optimizer(gradients()))
        for _ in range(3):
            step()
        return as_complex(weight).asnumpy()

    pairs = ms.Parameter(ops.view_as_real(Tensor(start)), "pairs")
    want = trained(pairs, ops.view_as_complex)
    assert abs(want - start).min() > 0.005
    np.testing.assert_allclose(trained(ms.Parameter(Tensor(start), "z"), lambda z: z), want, rtol=1e-5)


@pytest.mark.parametrize("format", ["ckpt", "safetensors"])
def test_checkpoints_keep_them(format, tmp_path):
    values, path = {"a": draw(2, 3, dtype=np.complex64), "b": draw()}, str(tmp_path / f"z.{format}")
    ms.save_checkpoint([{"name": name, "data": Tensor(z)} for name, z in values.items()], path, format=format)
    loaded = ms.load_checkpoint(path, format=format)
    assert_alike([loaded[name] for name in values], list(values.values()), 0)


@pytest.mark.parametrize("shape", [(2, 4, 4), (5, 3), (2, 4), (1, 1)])
@pytest.mark.parametrize("wrap", [lambda f: f, Interpreted], ids=["eager", "staged"])
def test_factorizations(shape, wrap):
    a = draw(*shape)
    gram = a.conj().swapaxes(-1, -2) @ a - np.eye(shape[-1])
    square = gram + 1j * np.triu(gram)

    def factors(a, gram, square):
        (s, u, v), (w, vectors) = ops.svd(a), linalg.eigh(gram)
        rebuilt = (u * s[..., None, :]) @ v.mH, (vectors * w[..., None, :]) @ vectors.mH
        return s, w, *rebuilt, *ops.qr(a), ops.det(square), *ops.slogdet(square), ops.pinv(a)

    want = np.linalg.svd(a)[1], np.linalg.eigvalsh(gram), a, gram, *np.linalg.qr(a), np.linalg.det(square)
    want += (*np.linalg.slogdet(square), np.linalg.pinv(a))
    for position, (got, expected) in enumerate(zip(wrap(factors)(*map(Tensor, (a, gram, square))), want, strict=True)):
        np.testing.assert_allclose(got, expected, atol=1e-11, err_msg=str(position))


@pytest.mark.parametrize("z", [draw(3, 3), np.diag([1, 2j, -4])], ids=["dense", "diagonal"])
def test_gradients_of_factorizations(z):
    weights = draw(3, 3)

    def loss(z, svd, eigh, det, weights):
        (s, u), (w, vectors) = svd(z), eigh(z + z.conj().T)
        return (s**3).sum() + (w**3).sum() + abs(det(z) + 1) + abs(weights @ u).sum() + abs(weights @ vectors)[0, 1]

    got = ms.grad(lambda z: loss(z, lambda z: ops.svd(z)[:2], linalg.eigh, ops.det, Tensor(weights)))(Tensor(z))
    want = slope(lambda z: loss(z, lambda z: np.linalg.svd(z)[1::-1], np.linalg.eigh, np.linalg.det, weights), z)
    np.testing.assert_allclose(got, want, atol=1e-5)


def test_numpy_signal_code_compiles_with_them():
    def program(z, taps, a):
        windows = np.lib.stride_tricks.sliding_window_view(z, 3)
        filtered = np.convolve(z, taps, "same"), np.correlate(z, taps), np.gradient(z), np.cross(windows, taps)
        return *filtered, *np.linalg.lstsq(windows, z[2:] ** 2)[:2], np.linalg.det(a), np.linalg.eigvalsh(a)

    arrays = draw(9), draw(3), draw(2, 2)
    assert_alike(Interpreted(program)(*arrays), program(*arrays), 1e-9)
