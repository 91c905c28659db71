"""The runtime's Fourier transforms agree with NumPy's on each of their paths."""

import numpy as np
from support.compiler_checks import Lowered, assert_close, normal, single, with_open_axes

import mscc as ms
from mscc import ops
from mscc import primitives as p

# These are (rows, length): every radix, Bluestein's algorithm, and vector lanes both across rows and along one.
SHAPES = [(19, length) for length in (1, 2, 6, 16, 40, 63, 67, 134, 143)]
SHAPES += [(1, 512), (2, 441), (1, 122), (2, 1009), (1, 6000), (0, 5)]


def test_a_length_that_is_known_only_at_run_time_takes_every_path():
    def transforms(x):
        half = ops.rfft(x, norm="ortho")
        return half, ops.irfft(half * 1j, x.shape[1]), ops.rfft(x.T, dim=0), ops.rfft(x, 67)

    compiled = ms.jit(transforms, input_signature=[with_open_axes(single(2, 2), 0, 1)])
    for shape in SHAPES:
        x = normal(*shape).astype(np.float32).astype(float)
        x[1:2, 0] = np.nan
        half = np.fft.rfft(x, norm="ortho")
        expected = half, np.fft.irfft(half * 1j, shape[1]), np.fft.rfft(x).T, np.fft.rfft(x, 67)
        for at, (got, wanted) in enumerate(zip(compiled(ms.Tensor(x, ms.float32)), expected, strict=True)):
            assert got.shape == wanted.shape
            # The NaN of row 1 reaches no other.
            error, wanted = (np.delete(each, np.s_[1:2], int(at == 2)) for each in (got.asnumpy() - wanted, wanted))
            assert np.linalg.norm(error) <= 6e-7 * np.linalg.norm(wanted), (shape, at)


def test_a_fixed_length_has_its_table_as_data():
    lowered = Lowered(lambda x: (ops.rfft(x, 400), ops.rfft(x, 1009)), single(3, 8))
    assert "fourier_table" not in lowered.operations


def test_the_frames_of_a_spectrogram_and_its_gradient_stay_in_tiles(tiny_caches):
    def loudness(x, window, bands):
        return ops.log(bands @ (ops.stft(x, 64, 24, window=window) ** 2).sum(-1)).sum()

    args = single(8, 4000), single(64), abs(single(5, 33))
    lowered = Lowered(ms.grad(loudness), *args)
    untiled = [op.operator for op in lowered.function.body.walk()]
    assert lowered.is_tiled
    assert not any(isinstance(operator, p.FourierRoutine) for operator in untiled)
    assert_close(p.run_function(lowered.function, [x.asnumpy() for x in args])[0], ms.grad(loudness)(*args), 1e-4)
