"""What the table of cases leaves out: options, run-time sizes, refusals, and the transforms outside `ops`."""

import numpy as np
import pytest
from support.cases.signals import SIGNALS, WAVES, short_time
from support.compiler_checks import assert_close, normal, numeric_gradient, with_open_axes

import mscc as ms
import mscc.numpy as mnp
from mscc import Tensor, ops
from mscc.functional.subprograms import Interpreted
from mscc.scipy.fft import dct, dctn, idct, idctn


def cosines(n):
    basis = np.cos(np.pi * np.arange(n)[:, None] * (np.arange(n) + 0.5) / n)
    return basis / np.linalg.norm(basis, axis=1, keepdims=True)


def test_the_cosine_transforms_are_products_with_an_orthonormal_basis():
    def transforms(x):
        return dct(x), idct(x), dctn(x), idctn(x * 1j), dct(x, 2, 4, 0)

    staged = Interpreted(transforms, input_signature=[with_open_axes(Tensor(normal(3, 2)), 1)])
    for length in (1, 2, 5, 8):
        x, down, across = normal(3, length), cosines(3), cosines(length)
        expected = x @ across.T, x @ across, down @ x @ across.T, down.T @ x @ across * 1j, cosines(4)[:, :3] @ x
        assert_close([transforms(Tensor(x)), staged(Tensor(x))], [expected, expected], 1e-12)


def test_numpys_keywords_name_the_same_transforms():
    assert_close(mnp.fft.irfft(a=Tensor(WAVES), axis=1), np.fft.irfft(WAVES, axis=1), 1e-5)
    assert_close(mnp.fft.fftshift(mnp.fft.fftn(Tensor(WAVES), axes=[0]), axes=0), np.fft.fft(WAVES, axis=0)[::-1], 1e-5)


@pytest.mark.parametrize("mode", ["CONSTANT", "SYMMETRIC", "reflect"])
def test_a_complex_signal_comes_back_from_its_short_time_transform(mode):
    z, window = normal(2, 40) + 1j * normal(2, 40, seed=1), np.hamming(20) * np.exp(1j * np.arange(20))
    spectra = ops.stft(Tensor(z), 20, 8, window=Tensor(window), pad_mode=mode)
    assert_close(spectra, short_time(z, window, 8, mode.lower()), 1e-12)
    back = ops.istft(spectra, 20, 8, window=Tensor(window), length=60, return_complex=True)
    assert_close([back[:, :40], back[:, 50:]], [z, np.zeros((2, 10), complex)], 1e-12)


def test_lengths_and_hops_may_be_known_only_at_run_time():
    def round_trip(x, hop):
        spectra = ops.stft(x, 6, hop, return_complex=True)
        return spectra, ops.istft(spectra, 6, hop, length=x.shape[0]), ops.fftshift(ops.fftfreq(x.shape[0]))

    staged = Interpreted(round_trip, input_signature=[with_open_axes(Tensor(normal(2)), 0), Tensor(1)])
    for length, hop in ((9, 1), (14, 3)):
        x = normal(length)
        expected = short_time(x, np.ones(6), hop, "reflect")[:4], x, np.sort(np.fft.fftfreq(length))
        assert_close(staged(Tensor(x), Tensor(hop)), expected, 1e-6)
    with pytest.raises(ValueError, match="hop_length is 0"):
        staged(Tensor(x), Tensor(0))


@pytest.mark.parametrize("length", [5, 6])
def test_second_derivatives_pass_through_the_real_transforms(length):
    def loss(x):
        return (ops.irfft(ops.rfft(x) ** 2, length) ** 2).sum()

    def slope(x):
        return (ms.grad(loss)(x) ** 2).sum()

    x = normal(length)
    assert_close(ms.grad(slope)(Tensor(x)), numeric_gradient(lambda at: slope(Tensor(at)), x), 1e-5)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: ops.fft(x, 0), ValueError, "at least one point"),
        (lambda x: ops.irfft(x[:, :1]), ValueError, "at least one point"),
        (lambda x: ops.fftn(x, dim=(1, -1)), ValueError, "repeat"),
        (lambda x: ops.fftn(x, (2, 2), (0,)), ValueError, "each axis takes one length"),
        (lambda x: ops.fft(x, norm="unit"), ValueError, "norm cannot be"),
        (lambda x: ops.rfft(x * 1j), TypeError, "takes a real signal"),
        (lambda x: dct(x, 3), ValueError, "type cannot be"),
        (lambda x: ops.stft(x, 16, center=False), ValueError, "does not fit a signal"),
        (lambda x: ops.stft(x, 8, window=x[0, :6]), ValueError, "asks for a window of shape"),
        (lambda x: ops.stft(x * 1j, 8, onesided=True), ValueError, "onesided must be False"),
        (lambda x: ops.istft(ops.stft(x, 4, 4), 4, 4, 2), ValueError, "do not cover every sample"),
        (lambda x: ops.istft(ops.stft(x, 4), 8), ValueError, "must have 5 bins"),
    ],
)
def test_bad_arguments_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(Tensor(SIGNALS))
