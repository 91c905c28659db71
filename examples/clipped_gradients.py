"""Trains a digit classifier with each example's gradient clipped and noise added, as differentially private SGD does.

`vmap(grad(...))` gives one gradient for each example; the compiler turns them into batched matmuls.

    python examples/clipped_gradients.py [PLOT.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

import mscc as ms
from mscc import nn, ops

BATCH, STEPS, CLIP, NOISE = 128, 600, 1.0, 1.0

ms.set_seed(0)
network = nn.SequentialCell(nn.Dense(64, 64), nn.Tanh(), nn.Dense(64, 10))
optimizer = nn.SGD(network.trainable_params(), learning_rate=0.5)


def loss(image: ms.Tensor, label: ms.Tensor) -> ms.Tensor:
    return ops.cross_entropy(network(image[None]), label[None])


def clipped_gradients(image: ms.Tensor, label: ms.Tensor) -> tuple[list[ms.Tensor], ms.Tensor]:
    gradients = ms.grad(loss, None, optimizer.parameters)(image, label)
    norm = ops.sqrt(sum((gradient * gradient).sum() for gradient in gradients))
    scale = CLIP / ops.maximum(norm, CLIP)
    return [gradient * scale for gradient in gradients], norm


@ms.jit
def train_step(images: ms.Tensor, labels: ms.Tensor) -> ms.Tensor:
    gradients, norms = ms.vmap(clipped_gradients)(images, labels)
    optimizer([(each.sum(0) + NOISE * CLIP * ops.randn(each.shape[1:])) / BATCH for each in gradients])
    return norms


def main(plot: str = "clipped_gradients.png") -> None:
    images, labels = load_digits(return_X_y=True)
    images, rng = (images / 16).astype(np.float32), np.random.default_rng(0)
    test, train = np.split(rng.permutation(len(labels)), [360])
    batches = (rng.choice(train, BATCH, replace=False) for _ in range(STEPS))
    norms = np.array([train_step(ms.Tensor(images[rows]), ms.Tensor(labels[rows])).asnumpy() for rows in batches])
    guesses = network(ms.Tensor(images[test])).asnumpy().argmax(1)
    print(f"accuracy {np.mean(guesses == labels[test]):.3f} on {len(test)} held-out images")

    figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
    low, median, high = np.percentile(norms, [10, 50, 90], axis=1)
    axes.fill_between(range(STEPS), low, high, alpha=0.3, label="10th to 90th percentile")
    axes.semilogy(median, label="median")
    axes.axhline(CLIP, color="k", linestyle="--", label="clipped above here")
    axes.set(xlabel="step", ylabel="norm of one example's gradient")
    axes.legend()
    figure.savefig(plot)
    print(f"wrote {plot}")


if __name__ == "__main__":
    main(*sys.argv[1:])
