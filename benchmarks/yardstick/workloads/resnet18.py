"""ResNet-18 inference on one 3 x 224 x 224 image, with random weights and batch-norm statistics."""

import itertools
from typing import NamedTuple

import kit
import numpy as np

CLASS = "dense"
INFERENCE = True
FLOPS = 2 * 1_814_073_344
EPS = 1e-5
_rng = np.random.default_rng(0)


class Unit(NamedTuple):
    """A convolution without bias, padded by half its kernel, and its batch norm."""

    weight: kit.Array
    norm: kit.Arrays
    stride: int


def _unit(c_in: int, c_out: int, kernel: int, stride: int) -> Unit:
    weight, _ = kit.layer(_rng, c_out, c_in, kernel, kernel)
    return Unit(weight, kit.batch_norm(_rng, c_out), stride)


def _block(c_in: int, c_out: int) -> tuple[Unit, Unit, Unit | None]:
    shortcut = _unit(c_in, c_out, 1, 2) if c_in != c_out else None
    return _unit(c_in, c_out, 3, 2 if shortcut else 1), _unit(c_out, c_out, 3, 1), shortcut


STEM = _unit(3, 64, 7, 2)
_WIDTHS = 64, 64, 64, 128, 128, 256, 256, 512, 512
BLOCKS = [_block(c_in, c_out) for c_in, c_out in itertools.pairwise(_WIDTHS)]
HEAD = kit.layer(_rng, 1000, 512)


def inputs(rng: kit.Rng) -> kit.Arrays:
    return (kit.normal(rng, 1, 3, 224, 224) + kit.normal(rng, 1, 3, 1, 1),)


def build_mindspore() -> kit.Step:
    import mindspore as ms
    from mindspore import Tensor, nn, ops

    def conv_bn(unit):
        c_out, c_in, k, _ = unit.weight.shape
        weight, gamma, beta, mean, var = map(Tensor, (unit.weight, *unit.norm))
        conv = nn.Conv2d(c_in, c_out, k, unit.stride, "pad", k // 2, weight_init=weight)
        norm = nn.BatchNorm2d(c_out, EPS, gamma_init=gamma, beta_init=beta, moving_mean_init=mean, moving_var_init=var)
        return nn.SequentialCell([conv, norm])

    class Block(nn.Cell):
        def __init__(self, first, second, shortcut):
            super().__init__()
            self.first, self.second = conv_bn(first), conv_bn(second)
            self.shortcut = conv_bn(shortcut) if shortcut else nn.Identity()

        def construct(self, x):
            return ops.relu(self.second(ops.relu(self.first(x))) + self.shortcut(x))

    class ResNet(nn.Cell):
        def __init__(self):
            super().__init__()
            self.stem = conv_bn(STEM)
            self.pool = nn.MaxPool2d(3, 2, pad_mode="valid")
            self.blocks = nn.SequentialCell([Block(*units) for units in BLOCKS])
            self.head = nn.Dense(512, 1000, *map(Tensor, HEAD))

        @ms.jit
        def construct(self, x):
            x = self.pool(ops.pad(ops.relu(self.stem(x)), (1, 1, 1, 1)))
            return self.head(self.blocks(x).mean((2, 3)))

    net = ResNet()
    net.set_train(False)
    return net


def build_jax() -> kit.Step:
    import jax
    from jax import lax
    from jax.nn import relu

    def conv_bn(unit, x):
        gamma, beta, mean, var = unit.norm
        scale = gamma / np.sqrt(var + EPS)
        w, layout = unit.weight.transpose(2, 3, 1, 0) * scale, ("NHWC", "HWIO", "NHWC")
        strides, padding = (unit.stride,) * 2, [(len(w) // 2,) * 2] * 2
        y = lax.conv_general_dilated(x, w, strides, padding, dimension_numbers=layout)
        return y + (beta - mean * scale)

    @jax.jit
    def resnet(x):
        x = relu(conv_bn(STEM, x.transpose(0, 2, 3, 1)))
        padding = (0, 0), (1, 1), (1, 1), (0, 0)
        x = lax.reduce_window(x, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)
        for first, second, shortcut in BLOCKS:
            skip = conv_bn(shortcut, x) if shortcut else x
            x = relu(conv_bn(second, relu(conv_bn(first, x))) + skip)
        return x.mean((1, 2)) @ HEAD[0].T + HEAD[1]

    return resnet


def build_torch(jit: kit.Jit) -> kit.Step:
    import torch
    from torch import nn

    def conv_bn(unit):
        c_out, c_in, k, _ = unit.weight.shape
        conv = nn.Conv2d(c_in, c_out, k, unit.stride, k // 2, bias=False)
        kit.torch_fill(conv, unit.weight)
        norm = kit.torch_fill(nn.BatchNorm2d(c_out, EPS), *unit.norm)
        return nn.utils.fuse_conv_bn_eval(conv.eval(), norm.eval())

    class Block(nn.Module):
        def __init__(self, first, second, shortcut):
            super().__init__()
            self.first, self.second = conv_bn(first), conv_bn(second)
            self.shortcut = conv_bn(shortcut) if shortcut else nn.Identity()

        def forward(self, x):
            return (self.second(self.first(x).relu_()) + self.shortcut(x)).relu_()

    stem = conv_bn(STEM), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), kit.torch_fill(nn.Linear(512, 1000), *HEAD)
    net = nn.Sequential(*stem, *(Block(*units) for units in BLOCKS), *head)
    return jit(net.eval().to(memory_format=torch.channels_last))


def build_ort() -> kit.Step:
    return kit.ort_from_torch(build_torch(lambda net: net), inputs(np.random.default_rng(0)))
