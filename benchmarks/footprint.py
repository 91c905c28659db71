"""What it costs to ship a 48-128-128-12 policy with a run-time batch: size, start-up, memory and compile time."""

import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MODEL = """
from mindspore import nn

predict = nn.SequentialCell(nn.Dense(48, 128), nn.Tanh(), nn.Dense(128, 128), nn.Tanh(), nn.Dense(128, 12))
"""
# It reports its own peak: the one that a parent is told also counts the parent's pages from before the exec.
MAIN = r"""
#include <stdio.h>

#include "policy.h"

int main(int count, char** arguments) {
  static float x[48], y[12];
  policy_model* model;
  if (policy_create(arguments[1], &model) || policy_predict(model, 1, x, y)) return puts(policy_last_error()), 1;
  printf("%g\n", y[0]);
  FILE* status = count > 2 ? fopen("/proc/self/status", "r") : NULL;
  for (int c; status && (c = getc(status)) != EOF;) putchar(c);
  return 0;
}
"""
COMPILES, STARTS = 5, 200


def output(*command: object, **environment: str) -> str:
    return subprocess.check_output(list(map(str, command)), env={**os.environ, **environment}, text=True)


def seconds(*command: object, **environment: str) -> float:
    start = time.perf_counter()
    output(*command, **environment)
    return time.perf_counter() - start


def measure(place: Path, options: list[str]) -> dict[str, str]:
    folder, main = place / "policy", place / "main"
    (place / "model.py").write_text(MODEL)
    (place / "main.c").write_text(MAIN)
    command = [sys.executable, "-m", "mscc", "compile", place / "model.py", "-o", folder, "--entry=predict(f32[B,48])"]
    # An installed mscc has its bytecode, so the run that writes it is left out.
    python = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(place / "bytecode")}
    compiles = [
        seconds(*command, *options, MSCC_CACHE_DIR=str(place / f"cache{run}"), **python) for run in range(1 + COMPILES)
    ]

    linking = f"-I{folder}", f"-L{folder}", f"-Wl,-rpath,{folder}", "-lpolicy"
    output(*shlex.split(os.environ.get("CC") or "cc"), "-O2", place / "main.c", *linking, "-o", main)
    library, weights = folder / "libpolicy.so", folder / "weights.safetensors"
    starts = [seconds(main, weights) for _ in range(STARTS)]
    (peak,) = re.findall(r"VmHWM:\s*(\d+) kB", output(main, weights, "status"))
    return {
        "Library": f"{library.stat().st_size / 1e3:.0f} KB",
        "It needs": ", ".join(re.findall(r"NEEDED.*\[(.*)\]", output("readelf", "-d", library))),
        "Process start to first result": f"{statistics.median(starts) * 1e3:.1f} ms",
        "Resident memory": f"{int(peak) * 1024 / 1e6:.1f} MB",
        "`mscc compile`, empty cache": f"{statistics.median(compiles[1:]):.2f} s",
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name, figure in measure(Path(scratch), sys.argv[1:]).items():
            print(f"| {name} | {figure} |")
