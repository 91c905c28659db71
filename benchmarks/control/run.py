#!/usr/bin/env python3
"""Times a quadrotor's iLQR solver, Jacobians and EKF against CasADi's generated C. See ../README.md."""

import argparse
import math
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

sys.path.append(str(Path(__file__).resolve().parents[1]))

from harness import report, results
from harness.results import Result, Row

HERE = Path(__file__).resolve().parent
CC = shlex.split(os.environ.get("CC") or "cc")
ENTRIES = {"ilqr": "f64[12], f64[30,4]", "linearize": "f64[12], f64[4]", "ekf": "f64[4], f64[10]"}
RUNS = 3


def output_of(*command: str | Path, **environment: str) -> str:
    try:
        return subprocess.check_output(command, env=os.environ | environment, text=True).strip()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"{shlex.join(map(str, command))} failed: {getattr(error, 'output', error)}")


def build_mscc(python: str, folder: Path) -> Result:
    package = folder / "quad"
    options = ["--threads=1", "--embed-weights", "--max-trips=100"]
    options += [f"--entry={name}({types})" for name, types in ENTRIES.items()]
    with tempfile.TemporaryDirectory() as cache:
        start = perf_counter()
        output_of(python, "-m", "mscc", "compile", HERE / "quadrotor.py", "-o", package, *options, MSCC_CACHE_DIR=cache)
        build_s = perf_counter() - start
    print(output_of(python, HERE / "check.py", folder), file=sys.stderr)
    linking = f"-I{package}", f"-L{package}", "-lquad", f"-Wl,-rpath,{package}"
    output_of(*CC, "-O2", HERE / "mscc_main.c", *linking, "-o", folder / "time_mscc")
    return {"version": output_of(python, "-c", "import mscc; print(mscc.__version__)"), "build_s": build_s}


def build_casadi(python: str, folder: Path) -> Result:
    start = perf_counter()
    version = output_of(python, HERE / "casadi_functions.py", folder)
    sources = folder / "casadi_functions.c", HERE / "casadi_main.c"
    output_of(*CC, "-O1", "-march=native", *sources, "-lm", "-o", folder / "time_casadi")
    return {"version": version, "build_s": perf_counter() - start}


def race(builds: dict[str, Result], folder: Path) -> list[Row]:
    """The programs take turns, so that both see the same machine."""
    runs: dict[str, list[dict[str, float]]] = {engine: [] for engine in builds}
    for _ in range(RUNS):
        for engine in builds:
            lines = map(str.split, output_of(folder / f"time_{engine}").splitlines())
            runs[engine].append({name: float(number) for name, number in lines})
    ours, theirs = runs["mscc"][0]["cost"], runs["casadi"][0]["cost"]
    if not math.isclose(ours, theirs, rel_tol=1e-7):
        sys.exit(f"the solvers disagree: mscc's cost is {ours}, and CasADi's {theirs}")

    def best(engine: str, entry: str) -> Result:
        return {"status": "ok", **builds[engine], "best_s": min(run[entry] for run in runs[engine])}

    return [Row(entry, "control", results={engine: best(engine, entry) for engine in builds}) for entry in ENTRIES]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--peers-python", default=sys.executable, metavar="PATH", help="has casadi")
    add("--mscc-python", default=sys.executable, metavar="PATH", help="has mscc")
    add("--keep", type=Path, metavar="DIR", help="build here, and keep the sources and the programs")
    results.add_options(parser)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="control-") as scratch:
        folder = (args.keep or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        builds = {"mscc": build_mscc(args.mscc_python, folder), "casadi": build_casadi(args.peers_python, folder)}
        rows = race(builds, folder)
    if args.json:
        results.write_json(args.json, rows, threads=1)
    report.print_table(f"CPU time per call, the best of {RUNS} runs", rows, list(builds))
    report.print_summary(rows)
    return 0 if results.meets_thresholds(args, rows) else 1


if __name__ == "__main__":
    sys.exit(main())
