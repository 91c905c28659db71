"""Times a compute-bound training step on one single-threaded rank and on several, which share the same batch.

    python benchmarks/scaling.py [--ranks 2] [--mpiexec 'mpiexec -hosts a,b'] [--width 1024] [--batch 2048]

The two jobs take turns, so that a change in the machine's speed meets both.
"""

import argparse
import os
import shlex
import statistics
import subprocess
import sys
import time

LAYERS, STEPS = 4, 8

parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
parser.add_argument("--ranks", type=int, default=2)
parser.add_argument("--mpiexec", default="mpiexec", help="the launcher, with its options")
parser.add_argument("--width", type=int, default=1024)
parser.add_argument("--batch", type=int, default=2048)
parser.add_argument("--rounds", type=int, default=5)
parser.add_argument("--as-rank", action="store_true", help=argparse.SUPPRESS)
options = parser.parse_args()


def train_as_rank():
    import mscc as ms
    from mscc import communication, nn, ops

    communication.init()
    ms.set_auto_parallel_context(parallel_mode=ms.ParallelMode.DATA_PARALLEL, gradients_mean=True)
    ms.set_seed(0)
    net = nn.SequentialCell([nn.Dense(options.width, options.width, activation="tanh") for _ in range(LAYERS)])
    cell = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), nn.Momentum(net.trainable_params(), 0.01, 0.9))
    step, seconds = ms.jit(lambda x: cell(x, x)), []
    x = ops.randn(options.batch // communication.get_group_size(), options.width)
    for _ in range(2 + STEPS):
        start = time.perf_counter()
        step(x)
        seconds.append(time.perf_counter() - start)
    if communication.get_rank() == 0:
        print(statistics.median(seconds[2:]))


def seconds_per_step(ranks):
    command = [*shlex.split(options.mpiexec), "-n", str(ranks), sys.executable, __file__, *sys.argv[1:], "--as-rank"]
    return float(subprocess.check_output(command, env={**os.environ, "MSCC_NUM_THREADS": "1"}).split()[-1])


if options.as_rank:
    train_as_rank()
else:
    rounds = [(seconds_per_step(1), seconds_per_step(options.ranks)) for _ in range(options.rounds)]
    alone, together = (statistics.median(times) * 1e3 for times in zip(*rounds, strict=True))
    ratios = sorted(one / several for one, several in rounds)
    megabytes = LAYERS * options.width**2 * 4 / 1e6
    print(f"{LAYERS} layers of {options.width}, batch {options.batch}, {megabytes:.1f} MB of gradients")
    print(f"1 rank {alone:.1f} ms, {options.ranks} ranks {together:.1f} ms")
    print(f"speed-up {statistics.median(ratios):.2f} (from {ratios[0]:.2f} to {ratios[-1]:.2f})")
