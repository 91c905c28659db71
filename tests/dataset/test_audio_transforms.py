"""Audio transforms, against their definitions written out, and against tones whose answers are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mscc.dataset import audio
from mscc.dataset.audio import BorderType, WindowType

NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, (2, 400))
RATE = 8000


def tone(hertz, rate=RATE, seconds=0.25):
    return np.sin(2 * np.pi * hertz * np.arange(rate * seconds) / rate)


def loudest(signal):
    return np.abs(np.fft.rfft(signal)).argmax() * RATE / len(signal)


@pytest.mark.parametrize("n_fft", [16, 15])
def test_a_spectrogram_is_the_dft_of_windowed_frames(n_fft):
    window = np.zeros(n_fft)
    window[(n_fft - 12) // 2 :][:12] = np.sin(np.pi * np.arange(12) / 12) ** 2
    padded = np.pad(NOISE[0], n_fft // 2, "reflect")
    frames = np.array([padded[start : start + n_fft] * window for start in range(0, len(padded) - n_fft + 1, 6)])
    expected = np.exp(-2j * np.pi * np.outer(range(n_fft), range(n_fft)) / n_fft) @ frames.T
    assert_allclose(audio.Spectrogram(n_fft, 12, power=0, onesided=False)(NOISE)[0] @ [1, 1j], expected, atol=1e-12)
    power = audio.Spectrogram(n_fft, 12, normalized=True)(NOISE[0].astype(np.float32))
    assert power.dtype == np.float32
    assert_allclose(power, abs(expected[: n_fft // 2 + 1]) ** 2 / (window @ window), atol=1e-6)


@pytest.mark.parametrize("window", WindowType)
def test_a_spectrogram_can_be_inverted(window):
    options = {"n_fft": 33, "win_length": 30, "hop_length": 7, "pad": 3, "window": window, "normalized": True}
    spectrum = audio.Spectrogram(power=0, **options)(NOISE)
    assert_allclose(audio.InverseSpectrogram(400, **options)(spectrum), NOISE, atol=1e-12)
    magnitude, phase = audio.Magphase()(spectrum)
    assert_allclose(magnitude * np.exp(1j * phase), spectrum @ [1, 1j], atol=1e-12)
    assert_allclose([audio.ComplexNorm(2)(spectrum), audio.Angle()(spectrum)], [magnitude**2, phase])


def test_griffin_lim_comes_closer_with_more_iterations():
    spectrogram = audio.Spectrogram(32, hop_length=8, power=1)
    target = spectrogram(NOISE)
    one, many = (
        np.linalg.norm(
            spectrogram(audio.GriffinLim(32, count, hop_length=8, power=1, rand_init=False)(target)) - target
        )
        for count in (1, 40)
    )
    assert many < one / 2


def test_time_and_pitch_change_apart_from_each_other():
    spectrum = audio.Spectrogram(200, hop_length=50, power=0)(tone(1000))
    slow = audio.InverseSpectrogram(n_fft=200, hop_length=50)(audio.TimeStretch(50, 101, 0.5)(spectrum))
    assert (len(slow), loudest(slow)) == pytest.approx((4000, 1000), rel=0.02)
    high = audio.PitchShift(RATE, 12, n_fft=200)(tone(1000))
    assert (len(high), loudest(high)) == (2000, 2000)
    assert_allclose(audio.SpectralCentroid(RATE)(tone(1000))[:, 2:-2], 1000, rtol=1e-6)


@pytest.mark.parametrize("method", audio.ResampleMethod)
@pytest.mark.parametrize("rate", [3000, 11000, RATE])
def test_resampling_keeps_a_low_tone_and_removes_one_that_would_alias(rate, method):
    resample = audio.Resample(RATE, rate, method)
    assert_allclose(resample(tone(200))[30:-30], tone(200, rate)[30:-30], atol=2e-3)
    assert (abs(resample(tone(3500))[30:-30]).max() < 0.01) == (rate < 7000)


def test_filter_banks_and_cepstra():
    filters = audio.melscale_fbanks(4001, 0, 4000, 5, RATE)
    assert_allclose(filters.argmax(0), 700 * ((1 + 4000 / 700) ** (np.arange(1, 6) / 6) - 1), atol=1)
    slaney = audio.melscale_fbanks(4001, 0, 4000, 9, RATE, audio.NormType.SLANEY, audio.MelType.SLANEY)
    assert_allclose(slaney.sum(0), 1, rtol=1e-3)
    assert_allclose(audio.linear_fbanks(5, 0, 4000, 3, RATE), np.eye(5)[:, 1:4])
    dct = audio.create_dct(8, 8, audio.NormMode.ORTHO)
    assert_allclose(dct.T @ dct, np.eye(8), atol=1e-6)
    bands = audio.melscale_fbanks(33, 0, 4000, 8, RATE).T @ audio.Spectrogram(64)(NOISE)
    assert_allclose(audio.MelSpectrogram(RATE, 64, n_mels=8)(NOISE), bands)
    cepstra = audio.MFCC(RATE, 5, melkwargs={"n_fft": 64, "n_mels": 8})(NOISE)
    assert_allclose(cepstra, dct.T[:5] @ (10 * np.log10(bands)), atol=1e-9)
    assert audio.LFCC(RATE, 8, 5, speckwargs={"n_fft": 64})(NOISE).shape == cepstra.shape


def test_decibels_have_a_floor_for_each_example():
    powers = np.array([[1e-9, 0.1, 100], [0, 1e-3, 1]]).reshape(2, 1, 1, 3)
    assert_allclose(audio.AmplitudeToDB(top_db=40)(powers).ravel(), [-20, -10, 20, -40, -30, 0])
    decibels = audio.AmplitudeToDB(audio.ScaleType.MAGNITUDE, 10, 0.01, 200)(powers)
    assert_allclose(audio.DBToAmplitude(10, 0.5)(decibels), np.maximum(powers, 0.01))


def test_deltas_are_slopes_and_a_sliding_window_is_standardized():
    line = 3.0 * np.arange(8)[None]
    assert_allclose(audio.ComputeDeltas()(line), [[1.5, 2.4, 3, 3, 3, 3, 2.4, 1.5]])
    assert audio.ComputeDeltas(3, BorderType.REFLECT)(line)[0, 0] == 0
    features = NOISE.T[:12]
    for center, frame, window in [(False, 0, (0, 3)), (False, 8, (3, 9)), (True, 6, (4, 9)), (True, 11, (7, 12))]:
        part = features[slice(*window)]
        result = audio.SlidingWindowCmn(5, 3, center, norm_vars=True)(features)
        assert_allclose(result[frame], (features[frame] - part.mean(0)) / part.std(0))


def test_masks_cover_one_span():
    ones = np.ones((400, 5, 4), np.float32)
    assert audio.FrequencyMasking(False, 2, 1, 7)(ones)[9, :, 3].tolist() == [1, 7, 7, 1, 1]
    assert audio.MaskAlongAxis(3, 1, 0, 2)(ones)[9, 2].tolist() == [1, 1, 1, 0]
    masks = {"".join(f"{each:.0f}" for each in row) for row in audio.TimeMasking(True, 2)(ones)[:, 0]}
    assert masks <= {"1111", "0111", "1011", "1101", "1110", "0011", "1001", "1100"} and len(masks) > 4


# The last has four poles so close together that it runs sample by sample.
@pytest.mark.parametrize("a", [[2.0], [2, -1.5, 0.7], np.poly([0.99] * 4).tolist()])
def test_lfilter_solves_its_difference_equation(a):
    b, signal = [0.5, 0.2, -0.1], NOISE.copy()
    signal[1, 300] = np.nan
    for row in signal:
        expected = []
        for now in range(len(row)):
            forward = sum(weight * row[now - lag] for lag, weight in enumerate(b[: now + 1]))
            expected.append((forward - np.dot(a[1 : now + 1], expected[: -len(a) : -1])) / a[0])
        assert_allclose(audio.LFilter(a, b, clamp=False)(row), expected, rtol=1e-6)
        assert_allclose(audio.LFilter(a, b)(row), np.clip(expected, -1, 1), rtol=1e-6)


@pytest.mark.parametrize(
    ("biquad", "gains"),
    [
        (audio.LowpassBiquad(RATE, 1000, 0.5), {0: 1, 1000: 0.5, 4000: 0}),
        (audio.HighpassBiquad(RATE, 1000, 0.5), {0: 0, 1000: 0.5, 4000: 1}),
        (audio.AllpassBiquad(RATE, 1000), {0: 1, 700: 1, 4000: 1}),
        (audio.BandpassBiquad(RATE, 1000, 0.5, True), {0: 0, 1000: 0.5, 4000: 0}),
        (audio.BandrejectBiquad(RATE, 1000), {0: 1, 1000: 0, 4000: 1}),
        (audio.BandBiquad(RATE, 1000), {1000: 1}),
        (audio.EqualizerBiquad(RATE, 1000, 20), {0: 1, 1000: 10, 4000: 1}),
        (audio.BassBiquad(RATE, 40, 1000), {0: 100, 1000: 10, 4000: 1}),
        (audio.TrebleBiquad(RATE, -40, 1000), {0: 1, 1000: 0.1, 4000: 0.01}),
        (audio.RiaaBiquad(48000), {1000: 1}),
        (audio.DeemphBiquad(48000), {0: 1, 24000: 10 ** (-9.62 / 20)}),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_biquad_has_the_gains_that_it_was_designed_for(biquad, gains):
    impulse = np.eye(1, biquad.sample_rate)[0]
    response = abs(np.fft.rfft(biquad(impulse / 1000) * 1000))
    assert_allclose(response[list(gains)], list(gains.values()), atol=1e-6)


def test_levels():
    assert_allclose(audio.Gain(20)(NOISE), NOISE * 10)
    assert_allclose(audio.Vol(9, audio.GainType.POWER)(NOISE), (NOISE * 3).clip(-1, 1))
    assert audio.Fade(3, 2)(np.ones(6, np.int16)).tolist() == [0, 0.5, 1, 1, 1, 0]
    codes = audio.MuLawEncoding()(np.array([-1, 0, 1 / 17, 1]))
    assert (codes.dtype, codes.tolist()) == (np.int32, [0, 128, 191, 255])
    assert_allclose(audio.MuLawDecoding()(audio.MuLawEncoding()(NOISE)), NOISE, atol=0.012)
    smooth = audio.Filtfilt([1, -0.5], [0.5, 0])(np.eye(101)[50])
    assert_allclose(smooth, 0.5 ** abs(np.arange(101) - 50) / 3, atol=1e-12)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: audio.Spectrogram(16, 32), ValueError, "must not exceed n_fft"),
        (lambda: audio.Spectrogram(window="hann"), TypeError, "a member of WindowType"),
        (lambda: audio.Spectrogram(512, center=False)(NOISE), RuntimeError, "shorter than n_fft"),
        (lambda: audio.MelScale()(NOISE), RuntimeError, "for 201 frequencies, but there are 2"),
        (lambda: audio.MelSpectrogram(f_min=9000), ValueError, "less than f_max"),
        (lambda: audio.MFCC(melkwargs={"n_ftt": 64}), TypeError, "n_ftt"),
        (lambda: audio.Angle()(NOISE), RuntimeError, r"\[\.\.\., 2\]"),
        (lambda: audio.TimeMasking(False, 2, 399)(NOISE), RuntimeError, "exceeds"),
        (lambda: audio.Gain()([1.0]), TypeError, "NumPy array"),
    ],
)
def test_an_error_says_what_is_wrong(call, error, message):
    with pytest.raises(error, match=message):
        call()
