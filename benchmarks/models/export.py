"""Writes NAME.onnx, and NAME.npz with an input and PyTorch's float64 result: export.py MODELS NAME FOLDER RESULT."""

import json
import runpy
import sys
from pathlib import Path

import numpy as np
import torch
import transformers

sys.path.append(str(Path(__file__).resolve().parents[1]))

from harness.results import Result
from harness.workers import attempt


class FirstResult(torch.nn.Module):
    def __init__(self, net: torch.nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.net(x)[0]


def initialize(net: torch.nn.Module) -> None:
    """With its default weights, a convolutional network lets its signal die out."""
    for module in net.modules():
        if isinstance(module, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(module.weight, nonlinearity="linear")
        if isinstance(module, torch.nn.BatchNorm2d):
            module.weight.data.uniform_(0.8, 1.2)
            module.bias.data.normal_(0, 0.1)
            module.running_var.uniform_(0.8, 1.2)


def export(models: str, name: str, folder: str) -> Result:
    family, head, settings, sizes, exporter = runpy.run_path(models)["MODELS"][name]
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(**settings)
    net = getattr(transformers, family + head)(config)
    initialize(net)
    model = FirstResult(net).eval()

    shape = [size[1] if isinstance(size, tuple) else size for size in sizes]
    open_axes = {axis: size[0] for axis, size in enumerate(sizes) if isinstance(size, tuple)}
    takes_tokens = len(shape) == 2 and "vocab_size" in settings
    x = torch.randint(3, 1000, shape) if takes_tokens else torch.randn(shape)
    if exporter == "dynamo":
        options = {"dynamo": True, "dynamic_shapes": (open_axes or None,)}
    else:
        options = {"dynamo": False, "dynamic_axes": {"x": open_axes}, "opset_version": 17}
    with torch.no_grad():
        torch.onnx.export(model, (x,), f"{folder}/{name}.onnx", input_names=["x"], **options)
        expected = model.double()(x if takes_tokens else x.double())
    np.savez(f"{folder}/{name}.npz", x=x.numpy(), expected=expected.numpy())
    return {}


if __name__ == "__main__":
    *arguments, result = sys.argv[1:]
    Path(result).write_text(json.dumps(attempt(lambda: export(*arguments))))
