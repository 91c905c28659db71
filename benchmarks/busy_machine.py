"""Whether threads collapse when CPUs are scarce: times 200 short parallel regions, beside one thread."""

import argparse
import multiprocessing
import os
import time

import numpy as np

import mscc as ms
from mscc import ops


@ms.jit
def diffuse(grid):
    for _ in range(200):
        grid = ops.tanh(grid + grid.mean())
    return grid


def serve(threads, connection):
    os.environ["MSCC_NUM_THREADS"] = str(threads)
    grid = ms.Tensor(np.ones((512, 512), np.float32))
    diffuse(grid)
    while seconds := connection.recv():
        calls, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds:
            diffuse(grid)
            calls += 1
        connection.send(elapsed / calls)


def spin():
    while True:
        pass


def main():
    cpus = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rivals", type=int, nargs="*", default=[0, cpus, 3 * cpus], help="numbers of busy processes")
    context, counts = multiprocessing.get_context("spawn"), (1, cpus, 4 * cpus)
    pipes = [context.Pipe() for _ in counts]
    for threads, (_, theirs) in zip(counts, pipes, strict=True):
        context.Process(target=serve, args=(threads, theirs), daemon=True).start()

    def one_round(seconds):
        return [(ours.send(seconds), ours.recv())[1] for ours, _ in pipes]

    one_round(0.01)
    print("rivals", *(f"{f'{threads} threads':>18}" for threads in counts))
    for count in parser.parse_args().rivals:
        rivals = [context.Process(target=spin, daemon=True) for _ in range(count)]
        for rival in rivals:
            rival.start()
        times = np.median([one_round(0.5) for _ in range(5)], axis=0)
        print(f"{count:6}", *(f"{seconds * 1e3:8.1f} ms {seconds / times[0]:5.2f}x" for seconds in times), flush=True)
        for rival in rivals:
            rival.kill()


if __name__ == "__main__":
    main()
