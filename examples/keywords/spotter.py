"""A keyword spotter. Call `listen` with each 20 ms of sound, and `decide` for the scores of the latest second."""

import mindspore as ms
import numpy as np
from mindspore import nn, ops

LABELS = ("yes", "no", "stop", "go", "other", "silence")
RATE, HOP, FRAME = 16000, 320, 512  # In samples: a second, the step from frame to frame, and a frame.
FRAMES, BANDS, CHANNELS = 49, 20, 32


def mel_matrix(low=60, high=7600):
    """Triangles that are evenly spaced on the mel scale, as a matrix of bands by bins."""
    edges = np.geomspace(700 + low, 700 + high, BANDS + 2) - 700
    hertz = np.fft.rfftfreq(FRAME, 1 / RATE)
    return np.stack([np.interp(hertz, edges[band : band + 3], [0, 1, 0]) for band in range(BANDS)])


taper, mel = ops.hann_window(FRAME) / 32768, ms.Tensor(mel_matrix(), ms.float32)


def log_mel(frames):
    spectrum = ops.rfft(frames.astype(ms.float32) * taper)
    return ops.log((ops.real(spectrum) ** 2 + ops.imag(spectrum) ** 2) @ mel.T + 1e-6)


def convolution(inputs, size, stride=1, padding=0, group=1):
    layer = nn.Conv2d(inputs, CHANNELS, size, stride, pad_mode="pad", padding=padding, group=group)
    return [layer, nn.BatchNorm2d(CHANNELS), nn.ReLU()]


class Network(nn.Cell):
    """A convolution, then three that are depthwise separable."""

    def __init__(self):
        super().__init__()
        layers = convolution(1, (9, 4), stride=2)
        for stride in (2, 1, 1):
            layers += convolution(CHANNELS, 3, stride, padding=1, group=CHANNELS) + convolution(CHANNELS, 1)
        self.body, self.head = nn.SequentialCell(layers), nn.Dense(CHANNELS, len(LABELS))

    def construct(self, windows):
        # A gain adds a constant to every logarithm, so without the mean the loudness hardly matters.
        centred = windows - windows.mean(axis=(1, 2), keep_dims=True)
        return self.head(self.body(centred[:, None]).mean(axis=(2, 3)))


network = Network().set_train(False)
samples = ms.Parameter(ops.zeros(FRAME, ms.int16), name="samples", requires_grad=False)
window = ms.Parameter(ops.zeros((FRAMES, BANDS)), name="window", requires_grad=False)


def listen(hop):
    samples[:] = ops.cat([samples[HOP:], hop])
    window[:] = ops.cat([window[1:], log_mel(samples[None])])


def decide():
    return ops.softmax(network(window[None])[0])
