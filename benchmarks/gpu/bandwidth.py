"""Memory-bound kernels, as a share of the bandwidth of a device-to-device cudaMemcpy. The goal is 85%.

Each tensor is counted once, as read or as written. Each time is the median of whole calls, which wait for the GPU.
"""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from time import perf_counter

import numpy as np

import mscc as ms
from mscc import ops
from mscc.runtime.hosted_cuda import gpu_for
from mscc.tensors.context import cuda_target

DEVICE_TO_DEVICE = 3
# Each is written for NumPy and for mscc alike, and comes with the number of whole tensors that it moves.
KERNELS = {
    "a * x + y": (lambda library, x, y: 1.5 * x + y, 3),
    "tanh": (lambda library, x, y: library.tanh(x), 2),
    "sum": (lambda library, x, y: (x * y).sum(), 2),
    "row sums": (lambda library, x, y: x.sum(axis=1), 1),
    "column sums": (lambda library, x, y: x.sum(axis=0), 1),
    "softmax": (lambda library, x, y: softmax(library, x), 2),
}


def softmax(library, x):
    powers = library.exp(x - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def seconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(25):
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
    return statistics.median(times[5:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1 << 17, help="of 1024 floats each (default: %(default)s)")
    shape = parser.parse_args().rows, 1024
    ms.set_context(device_target="GPU")
    gpu = gpu_for(cuda_target())
    arrays = [np.random.default_rng(seed).random(shape, np.float32) for seed in (1, 2)]
    x, y = map(ms.Tensor, arrays)

    source, target = gpu.empty(shape, np.float32), gpu.empty(shape, np.float32)
    source.set(arrays[0])
    copy = seconds(lambda: gpu.copy(target.address, source.address, source.nbytes, DEVICE_TO_DEVICE, waits=True))
    print(f"{cuda_target().name}: cudaMemcpy moves {2 * source.nbytes / copy / 1e9:.0f} GB/s")
    for name, (function, tensors) in KERNELS.items():
        compiled = partial(ms.jit(partial(function, ops)), x, y)
        got, expected = compiled().asnumpy(), function(np, *arrays)
        if not np.linalg.norm(got - expected) <= 1e-3 * np.linalg.norm(expected):
            raise SystemExit(f"{name} is WRONG")
        print(f"{name:12} {tensors / 2 * copy / seconds(compiled):4.0%}")


if __name__ == "__main__":
    main()
