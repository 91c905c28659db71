"""What a call costs when there is next to nothing to compute, beside NumPy's `a + b` in the same run."""

import importlib
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np

import mscc as ms


def add(a: ms.Tensor, b: ms.Tensor) -> ms.Tensor:
    return a + b


def main() -> None:
    a = np.ones((4, 4), np.float32)
    tensor, other, jitted, layer = ms.Tensor(a), ms.Tensor(a), ms.jit(add), ms.nn.Dense(4, 4)
    through_cell = ms.jit(lambda x: layer(x))
    with tempfile.TemporaryDirectory() as folder:
        command = ["compile", __file__, "--entry=add(f32[4,4], f32[4,4])", "-o", Path(folder, "adder")]
        subprocess.run([sys.executable, "-m", "mscc", *command], check=True, stdout=subprocess.DEVNULL)
        sys.path.insert(0, folder)
        model = importlib.import_module("adder").Model()
    calls = {
        "NumPy, a + b": lambda: a + a,
        "generated package, a + b": lambda: model.add(a, a),
        "@jit, a + b": lambda: jitted(tensor, other),
        "@jit, a captured Dense(4, 4)": lambda: through_cell(tensor),
    }
    times = {name: min(timeit.repeat(call, number=20_000, repeat=15)) / 20_000 for name, call in calls.items()}
    for name, seconds in times.items():
        print(f"{name:30} {seconds * 1e6:5.2f} us  {seconds / times['NumPy, a + b']:4.1f} x NumPy")


if __name__ == "__main__":
    main()
