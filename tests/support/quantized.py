"""Quantization in plain NumPy."""

import numpy as np


def plainly_rounded(weight, bits, block=32):
    """Each block of the last axis gives its largest element the lowest code."""
    length = weight.shape[-1]
    padded = np.pad(np.float64(weight).reshape(-1, length), ((0, 0), (0, -length % block)))
    blocks, most = padded.reshape(-1, block), 2 ** (bits - 1)
    high, low = blocks.max(1, keepdims=True), blocks.min(1, keepdims=True)
    step = np.where(high > -low, high, low) / -most
    codes = np.minimum(np.round(blocks / np.where(step == 0, 1, step)), most - 1)
    return np.float32(codes * step).reshape(padded.shape)[:, :length].reshape(weight.shape)
