"""How time and working memory grow when the yardstick's four model workloads get ten times their batch.

    mscc run benchmarks/batch_growth.py

Working memory is what the call holds from malloc once it has run, apart from its weights, so this needs glibc.
"""

import ctypes
import statistics
import sys
import time
from pathlib import Path

import mindspore as ms
import numpy as np

YARDSTICK = Path(__file__).with_name("yardstick")
sys.path.insert(0, str(YARDSTICK))
import kit  # noqa: E402


class MallocInfo(ctypes.Structure):
    _fields_ = tuple((f"field{number}", ctypes.c_size_t) for number in range(10))


def allocated():
    ask = ctypes.CDLL(None).mallinfo2
    ask.restype = MallocInfo
    info = ask()
    return info.field4 + info.field7  # In mappings of their own, and in the heap.


def prepared(name, times):
    workload = kit.load_workload(YARDSTICK / "workloads" / f"{name}.py")
    inputs = [ms.Tensor(np.concatenate([x] * times)) for x in workload.inputs(np.random.default_rng(0))]
    built = workload.build_mindspore()
    step, before = getattr(built, "step", built), allocated()
    if name == "encoder":  # It is written for one sequence.
        step, inputs = ms.jit(ms.vmap(step)), [x[:, None] for x in inputs]
    step(*inputs)
    return (lambda: step(*inputs)), allocated() - before


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


for name in ("mlp_train", "convnet_train", "encoder", "resnet18"):
    (small, little), (large, much) = prepared(name, 1), prepared(name, 10)
    ratios = [seconds(large) / statistics.median(seconds(small) for _ in range(5)) for _ in range(9)]
    memory = f"x{much / little:.1f} ({little / 1e6:.0f} to {much / 1e6:.0f} MB)"
    print(f"{name:14} time x{statistics.median(ratios):.1f}   memory {memory}")
