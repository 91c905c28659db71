"""A classifier of 8x8 handwritten digits, and its training step. `make demo` compiles this file."""

import mindspore as ms
from mindspore import nn, ops

ms.set_seed(0)


class Classifier(nn.Cell):
    def __init__(self, width=128):
        super().__init__()
        self.hidden = nn.Dense(64, width)
        self.norm = nn.LayerNorm((width,))
        self.head = nn.Dense(width, 10)

    def construct(self, pixels):
        return self.head(ops.gelu(self.norm(self.hidden(pixels / 16))))


net = Classifier()
optimizer = nn.Adam(net.trainable_params(), learning_rate=3e-3)


def loss(pixels, labels):
    return ops.cross_entropy(net(pixels), labels)


def train_step(pixels, labels):
    value, gradients = ms.value_and_grad(loss, None, optimizer.parameters)(pixels, labels)
    optimizer(gradients)
    return value


def classify(pixels):
    return net(pixels).argmax(axis=1)
