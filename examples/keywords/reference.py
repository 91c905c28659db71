"""The spotter's scores in NumPy and float64. It shares no code with spotter.py, and takes a whole clip at once."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def features(clip):
    frames = np.stack([clip[end - 512 : end] / 32768 for end in range(len(clip) - 48 * 320, len(clip) + 1, 320)])
    power = abs(np.fft.rfft(frames * np.hanning(513)[:-1])) ** 2
    edges = 700 * np.expm1(np.linspace(np.log1p(60 / 700), np.log1p(7600 / 700), 22))
    hertz, low, middle, high = np.arange(257)[:, None] * 16000 / 512, edges[:-2], edges[1:-1], edges[2:]
    triangles = np.minimum((hertz - low) / (middle - low), (high - hertz) / (high - middle)).clip(0)
    return np.log(power @ triangles + 1e-6)


def scores(weights, clip):
    x = features(clip)[None]
    x -= x.mean()
    for layer, stride in enumerate((2, 2, 1, 1, 1, 1, 1)):
        kernel, depthwise = weights[f"body.{3 * layer}.weight"], layer % 2
        padded = np.pad(x, [(0, 0), (1, 1), (1, 1)]) if depthwise else x
        patches = sliding_window_view(padded, kernel.shape[2:], (1, 2))[:, ::stride, ::stride]
        x = np.einsum("chwij,coij->chw" if depthwise else "chwij,fcij->fhw", patches, kernel)
        parts = ("moving_mean", "moving_variance", "gamma", "beta")
        mean, variance, gamma, beta = (weights[f"body.{3 * layer + 1}.{part}"][:, None, None] for part in parts)
        x = np.maximum((x - mean) / np.sqrt(variance + 1e-5) * gamma + beta, 0)
    logits = weights["head.weight"] @ x.mean((1, 2)) + weights["head.bias"]
    return np.exp(logits - np.logaddexp.reduce(logits))
