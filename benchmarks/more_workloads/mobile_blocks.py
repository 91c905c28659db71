"""Three inverted residual blocks (expand, depthwise 3 x 3, project) on two images of 40 x 30 x 30."""

import kit
import numpy as np

CLASS = "dense"
INFERENCE = True
WIDTH, INNER = 40, 160
FLOPS = 2 * 3 * 2 * 30 * 30 * INNER * (2 * WIDTH + 9)
_rng = np.random.default_rng(0)
_SHAPES = [(INNER, WIDTH, 1, 1), (INNER, 1, 3, 3), (WIDTH, INNER, 1, 1)]
BLOCKS = [[kit.layer(_rng, *shape)[0] for shape in _SHAPES] for _ in range(3)]


def inputs(rng: kit.Rng) -> kit.Arrays:
    return (kit.normal(rng, 2, WIDTH, 30, 30),)


def network(convolve, relu, tensor):
    blocks = [list(map(tensor, block)) for block in BLOCKS]

    def run(x):
        for expand, spatial, project in blocks:
            hidden = relu(convolve(relu(convolve(x, expand, 0, 1)), spatial, 1, INNER))
            x = x + convolve(hidden, project, 0, 1)
        return x

    return run


def build_mindspore() -> kit.Step:
    import mindspore as ms

    def convolve(x, w, padding, groups):
        return ms.ops.conv2d(x, w, pad_mode="pad", padding=padding, groups=groups)

    return ms.jit(network(convolve, ms.ops.relu, ms.Parameter))


def build_torch(jit: kit.Jit) -> kit.Step:
    import torch

    def convolve(x, w, padding, groups):
        return torch.nn.functional.conv2d(x, w, padding=padding, groups=groups)

    return jit(network(convolve, torch.relu, kit.torch_tensor))


def build_ort() -> kit.Step:
    import torch

    run = build_torch(lambda function: function)
    module = type("Blocks", (torch.nn.Module,), {"forward": lambda self, x: run(x)})()
    return kit.ort_from_torch(module, inputs(np.random.default_rng(0)))
