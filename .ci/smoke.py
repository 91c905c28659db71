"""Checks an installed mscc: `@jit` and `mscc compile`, with a tensor `while`, a lambda and a closure."""

import importlib
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import mscc as ms


def power_finder(base):
    scale = lambda x: x * base  # noqa: E731

    @ms.jit
    def next_power(limit):
        power = ms.ops.ones_like(limit)
        while power < limit:
            power = scale(power)
        return power

    return next_power


next_power = power_finder(3)

if __name__ == "__main__":
    ms.set_context(jit_syntax_level=ms.STRICT)
    assert next_power(ms.Tensor(np.float32(50))).item() == 81
    with tempfile.TemporaryDirectory() as folder:
        command = ["compile", __file__, "--entry", "next_power(f32[])", "-o", f"{folder}/powers"]
        subprocess.run([sys.executable, "-m", "mscc", *command], check=True)
        sys.path.insert(0, folder)
        assert importlib.import_module("powers").next_power(100) == 243
    assert all(Path(ms.__path__[0], name).exists() for name in ("py.typed", "ops/__init__.pyi"))
    print(f"mscc works from {ms.__path__[0]}, on Python {sys.version.split()[0]} with NumPy {np.__version__}")
