"""Trains a small convolutional network on Fashion-MNIST. Each step, with its gradients and Adam, is one native call.

    mscc run examples/fashion_mnist.py [--data FOLDER] [--epochs N] [--save FILE]

The data is by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research.
"""

import argparse
import gzip
import math
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from tqdm import tqdm

# Where Debian's package dataset-fashion-mnist puts the four files.
DATA = Path("/usr/share/datasets/fashion-mnist")
BATCH, PEAK_RATE, LEAST_ACCURACY = 100, 0.01, 0.88


class Network(nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(1, 16, 3), nn.BatchNorm2d(16)
        self.conv2, self.bn2 = nn.Conv2d(16, 32, 3), nn.BatchNorm2d(32)
        self.pool, self.flatten = nn.MaxPool2d(2, 2), nn.Flatten()
        self.head = nn.Dense(32 * 7 * 7, 10)

    def construct(self, pixels):
        x = pixels.astype(ms.float32)[:, None] / 255
        x = ops.relu(self.bn1(self.pool(self.conv1(x))))
        x = ops.relu(self.bn2(self.pool(self.conv2(x))))
        return self.head(self.flatten(x))


def read_idx(folder, name):
    """An IDX file of bytes: its rank in the fourth byte, then its sizes, then its elements."""
    plain = folder / name
    contents = plain.read_bytes() if plain.exists() else gzip.decompress((folder / f"{name}.gz").read_bytes())
    shape = np.frombuffer(contents, ">u4", contents[3], offset=4)
    return np.frombuffer(contents, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def read_set(folder, name):
    return read_idx(folder, f"{name}-images-idx3-ubyte"), read_idx(folder, f"{name}-labels-idx1-ubyte").astype(np.int32)


def train(network, images, labels, epochs):
    rng, batches = np.random.default_rng(0), len(labels) // BATCH
    steps = epochs * batches
    rates = [PEAK_RATE * min(10 * (step + 1) / steps, 1 - step / steps) for step in range(steps)]
    optimizer, criterion = nn.Adam(network.trainable_params(), rates), nn.CrossEntropyLoss()
    loss_and_gradients = ms.value_and_grad(lambda x, y: criterion(network(x), y), None, optimizer.parameters)

    @ms.jit
    def train_step(x, y):
        loss, gradients = loss_and_gradients(x, y)
        optimizer(gradients)
        return loss

    network.set_train()
    with tqdm(total=steps, desc="compiling", unit="step") as bar:
        for epoch in range(epochs):
            total = 0.0
            for done, rows in enumerate(rng.permutation(len(labels))[: batches * BATCH].reshape(-1, BATCH), 1):
                total += train_step(ms.Tensor(images[rows]), ms.Tensor(labels[rows])).item()
                bar.set_description_str(f"epoch {epoch + 1}, loss {total / done:.3f}", refresh=False)
                bar.update()
    network.set_train(False)


def accuracy_of(network, images, labels):
    classify = ms.jit(lambda x: network(x).argmax(axis=1))
    parts = np.array_split(images, math.ceil(len(labels) / BATCH))
    return np.mean(np.concatenate([classify(ms.Tensor(part)).asnumpy() for part in parts]) == labels)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, default=DATA, help="a folder with the four IDX files, gzipped or not")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--save", metavar="FILE", help="a checkpoint to write")
    options = parser.parse_args()
    if options.epochs < 1:
        parser.error("--epochs must be at least 1")
    try:
        training, held_out = read_set(options.data, "train"), read_set(options.data, "t10k")
    except FileNotFoundError as error:
        parser.error(f"{error.filename} is missing; install Debian's dataset-fashion-mnist, or give --data")
    ms.set_seed(0)
    network = Network()
    train(network, *training, options.epochs)
    accuracy = accuracy_of(network, *held_out)
    print(f"accuracy {accuracy:.2%} on {len(held_out[1])} held-out images")
    if options.save:
        ms.save_checkpoint(network, options.save)
    if accuracy < LEAST_ACCURACY:
        raise SystemExit(f"the accuracy should be at least {LEAST_ACCURACY:.0%}")


if __name__ == "__main__":
    main()
