"""Trains and tests `digits`, the package that `mscc compile` made from model.py. Nothing here imports mscc.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" (E. Alpaydin and C. Kaynak).
"""

import time
from pathlib import Path

import digits
import numpy as np
from sklearn.datasets import load_digits

EPOCHS, BATCH, HELD_OUT = 30, 32, 360
LEAST_ACCURACY = 0.95


def train(model, pixels, labels, rng):
    steps, seconds = 0, 0.0
    for epoch in range(1, EPOCHS + 1):
        batches = np.split(rng.permutation(len(labels)), range(BATCH, len(labels), BATCH))
        batches = [(pixels[rows], labels[rows]) for rows in batches]
        start = time.perf_counter()
        losses = [model.train_step(*batch) for batch in batches]
        seconds += time.perf_counter() - start
        steps += len(batches)
        if epoch == 1 or epoch % 10 == 0:
            print(f"epoch {epoch:2}  loss {np.mean(losses):.4f}")
    return steps, seconds


def seconds_per_image(model, pixels):
    images = np.split(pixels, len(pixels))
    start = time.perf_counter()
    for image in images:
        model.classify(image)
    return (time.perf_counter() - start) / len(images)


def main():
    data, rng = load_digits(), np.random.default_rng(0)
    pixels, labels = data.data.astype(np.float32), data.target.astype(np.int32)
    tested, trained = np.split(rng.permutation(len(labels)), [HELD_OUT])

    model = digits.Model()
    steps, seconds = train(model, pixels[trained], labels[trained], rng)
    accuracy = np.mean(model.classify(pixels[tested]) == labels[tested])

    library = Path(digits.__file__).with_name("libdigits.so")
    print(f"accuracy   {accuracy:.1%} on {HELD_OUT} held-out images")
    print(
        f"training   {steps} steps of {BATCH} images in {seconds * 1e3:.0f} ms, {seconds / steps * 1e6:.0f} us a step"
    )
    print(f"inference  {seconds_per_image(model, pixels) * 1e6:.1f} us for one image, called from Python")
    print(f"library    {library.stat().st_size / 1e3:.0f} KB, training step included")
    if accuracy < LEAST_ACCURACY:
        raise SystemExit(f"the accuracy should be at least {LEAST_ACCURACY:.0%}")


if __name__ == "__main__":
    main()
