"""Prints what the process holds before and after many calls, failed calls or compiles."""

import ctypes
import gc
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import mscc as ms
from mscc import Tensor, ops
from mscc.runtime import hosted


def holdings():
    gc.collect()
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    return {
        "resident_bytes": int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE"),
        "python_blocks": sys.getallocatedblocks(),
        "threads": len(os.listdir("/proc/self/task")),
        "descriptors": len(os.listdir("/proc/self/fd")),
        "libraries": len(
            {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines() if ".so" in line}
        ),
    }


weight = ms.Parameter(np.zeros(4, np.float32))
X, INDICES = Tensor(np.arange(4, dtype=np.float32)), [Tensor(1), Tensor(9)]


@ms.jit
def step(x, index):
    ops.assign_add(weight, x)
    return x[index]


@ms.jit
def positives(x):
    while x.max() > 2:
        x = x / 2
    return x[x > 0]


def call(number):
    if number % 50 == 0:
        positives(X)
    try:
        step(X, INDICES[number % 100 == 0])
    except IndexError:
        pass


def compile_anew(number):
    """From new code, as when a notebook's cell is run again."""
    names = {"__name__": "cell"}
    exec(compile(source.read_text(), str(source), "exec"), names)
    assert ms.jit(names["halve"])(X).asnumpy().tolist() == [0, 0.5, 1, 1.5]


def library_of_its_own(*arguments, build=hosted.cached_library):
    """To the loader a copy is another library, and it spares a run of the C++ compiler."""
    return shutil.copy(build(*arguments), Path(folder.name, f"{os.urandom(8).hex()}.so"))


folder = tempfile.TemporaryDirectory()
source = Path(folder.name, "cell.py")
source.write_text("def halve(x):\n    return x / 2 if x.sum() > 0 else x\n")
hosted.cached_library = library_of_its_own
action, count = {"calls": call, "compiles": compile_anew}[sys.argv[1]], int(sys.argv[2])
measures = []
for trips in (min(count // 4, 300), count):
    for number in range(trips):
        action(number)
    measures.append(holdings())
print(json.dumps({name: measures[1][name] - before for name, before in measures[0].items()}))
folder.cleanup()
