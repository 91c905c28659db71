"""Classifies images with ResNet-18, trained on ImageNet by the timm project.

mscc run examples/pretrained/resnet18.py [--quantize int8] [IMAGE]...
"""

import argparse
import importlib.util
import time
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from PIL import Image, ImageOps
from support import fill, progress, read_weights

MODEL = "timm/resnet18.a1_in1k"
SIDE, CROP = 224, 0.95
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
RENAMES = {
    r"(bn\d|downsample\.1)\.weight": r"\1.gamma",
    r"(bn\d|downsample\.1)\.bias": r"\1.beta",
    "running_mean": "moving_mean",
    "running_var": "moving_variance",
}


def convolution(inputs, outputs, size, stride=1):
    return nn.Conv2d(inputs, outputs, size, stride, pad_mode="pad", padding=size // 2)


class Block(nn.Cell):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.conv1, self.bn1 = convolution(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = convolution(outputs, outputs, 3), nn.BatchNorm2d(outputs)
        self.downsample = nn.Identity()
        if stride != 1:
            self.downsample = nn.SequentialCell(convolution(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs))

    def construct(self, x):
        hidden = ops.relu(self.bn1(self.conv1(x)))
        return ops.relu(self.bn2(self.conv2(hidden)) + self.downsample(x))


def stage(inputs, outputs, stride):
    return nn.SequentialCell(Block(inputs, outputs, stride), Block(outputs, outputs, 1))


class ResNet18(nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = convolution(3, 64, 7, 2), nn.BatchNorm2d(64)
        self.pool = nn.MaxPool2d(3, 2, pad_mode="pad", padding=1)
        self.layer1, self.layer2 = stage(64, 64, 1), stage(64, 128, 2)
        self.layer3, self.layer4 = stage(128, 256, 2), stage(256, 512, 2)
        self.fc = nn.Dense(512, 1000)

    @ms.jit
    def construct(self, images):
        x = self.pool(ops.relu(self.bn1(self.conv1(images))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(x.mean(axis=(2, 3)))


def load(model=MODEL, width=None):
    return fill(ResNet18(), read_weights(model, RENAMES), width)


def read_image(path):
    """The middle of a picture, as a batch of one."""
    image, side = ImageOps.exif_transpose(Image.open(path)).convert("RGB"), int(SIDE / CROP)
    margin = (side - SIDE) // 2
    square = np.asarray(ImageOps.fit(image, (side, side), Image.Resampling.BICUBIC), np.float32)
    pixels = square[margin : margin + SIDE, margin : margin + SIDE] / 255
    return ((pixels - MEAN) / DEVIATION).transpose(2, 0, 1)[None]


def sample_image():
    from matplotlib import cbook

    return cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)


def class_names():
    """They come with the timm package, which is read here but not imported, since that would need PyTorch."""
    timm = importlib.util.find_spec("timm")
    if timm is None:
        print("`pip install --no-deps timm` gives the classes their names")
        return [f"class {number}" for number in range(1000)]
    folder = Path(timm.origin).parent / "data" / "_info"
    words = dict(line.split("\t") for line in (folder / "imagenet_synset_to_lemma.txt").read_text().splitlines())
    return [words[synset] for synset in (folder / "imagenet_synsets.txt").read_text().split()]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("images", nargs="*", help="default: Matplotlib's portrait of Grace Hopper")
    parser.add_argument("--model", default=MODEL, help="a folder, or a name on the Hugging Face Hub")
    parser.add_argument("--quantize", choices=["int8", "int4"], help="the weights' width; default: float32")
    options = parser.parse_args()
    images = {path: ms.Tensor(read_image(path)) for path in options.images or [sample_image()]}
    with progress(2) as begin:
        begin("loading the weights")
        network = load(options.model, options.quantize)
        begin("compiling")
        network(next(iter(images.values())))
    names = class_names()
    for path, image in images.items():
        start = time.perf_counter()
        chances = ops.softmax(network(image)[0]).asnumpy()
        print(f"{Path(path).name}, in {(time.perf_counter() - start) * 1e3:.0f} ms:")
        for number in np.argsort(-chances)[:5]:
            print(f"  {chances[number]:6.1%}  {names[number]}")


if __name__ == "__main__":
    main()
