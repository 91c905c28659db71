"""Trains a classifier of handwritten digits on any number of ranks that divides the batch. The losses are the same.

    mpiexec -n 4 mscc run examples/data_parallel.py [--epochs N] [--save FILE]

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" (E. Alpaydin and C. Kaynak).
"""

import argparse

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from mindspore.communication import get_group_size, get_rank, init
from sklearn.datasets import load_digits

BATCH, TRAINED = 48, 1440

parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
parser.add_argument("--epochs", type=int, default=10)
parser.add_argument("--save", metavar="FILE", help="a checkpoint for rank 0 to write after each epoch")
options = parser.parse_args()

init()
rank, ranks = get_rank(), get_group_size()
if BATCH % ranks:
    parser.error(f"{ranks} ranks cannot share a batch of {BATCH} equally")
ms.set_auto_parallel_context(parallel_mode=ms.ParallelMode.DATA_PARALLEL, gradients_mean=True, parameter_broadcast=True)
ms.set_seed(0)

net = nn.SequentialCell(nn.Dense(64, 256), nn.GELU(), nn.Dense(256, 10))
optimizer = nn.Momentum(net.trainable_params(), learning_rate=0.1, momentum=0.9)
train_one_step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.CrossEntropyLoss()), optimizer)
total = ops.AllReduce()


@ms.jit
def train_step(pixels, labels):
    return total(train_one_step(pixels, labels)) / ranks


# Every rank shuffles alike, and takes its own rows of each batch.
data, rng = load_digits(), np.random.default_rng(0)
pixels, labels = (data.data / 16).astype(np.float32), data.target.astype(np.int32)
trained, tested = np.split(rng.permutation(len(labels)), [TRAINED])
for epoch in range(1, options.epochs + 1):
    shares = rng.permutation(trained).reshape(-1, BATCH)[:, rank::ranks]
    losses = [train_step(ms.Tensor(pixels[rows]), ms.Tensor(labels[rows])).item() for rows in shares]
    if rank == 0:
        print(f"epoch {epoch:2}  loss {np.mean(losses):.4f}")
        if options.save:
            ms.save_checkpoint(net, options.save)
if rank == 0:
    guesses = net(ms.Tensor(pixels[tested])).argmax(axis=1).asnumpy()
    print(f"accuracy {np.mean(guesses == labels[tested]):.1%} on {len(tested)} held-out images")
