#!/usr/bin/env python3
"""Times ordinary single operations, compiled by mscc, against eager PyTorch. See ../README.md."""

import argparse
import contextlib
import json
import math
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from subprocess import TimeoutExpired

sys.path.append(str(Path(__file__).resolve().parents[1]))

from case import Case, load_groups
from harness import report, results, workers
from harness.results import Result, Row

HERE = Path(__file__).resolve().parent


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--peers-python", default=sys.executable, metavar="PATH", help="has torch")
    add("--mscc-python", default=sys.executable, metavar="PATH", help="has mscc")
    add("--cases", type=Path, default=HERE / "cases.py", metavar="FILE")
    add("--only", default="", metavar="TEXTS", help="the cases whose names hold one of these comma-separated texts")
    add("--gpu", action="store_true", help="run both engines on the GPU")
    add("--jobs", type=int, default=0, metavar="N", help="first fill mscc's cache with this many processes")
    add("--timeout", type=float, default=1800, metavar="S", help="per engine, for all the cases")
    results.add_options(parser)
    args = parser.parse_args()

    args.pythons = {"torch": args.peers_python, "mscc": args.mscc_python}
    if missing := [python for python in args.pythons.values() if not shutil.which(python)]:
        parser.error(f"cannot run {missing[0]}")
    args.chosen = [
        (group, case)
        for group, cases in load_groups(args.cases).items()
        for case in cases
        if any(text in case.name for text in args.only.split(","))
    ]
    if not args.chosen:
        parser.error(f"no case in {args.cases} matches {args.only!r}")
    return args


def run_engine(args: argparse.Namespace, engine: str, shares: list[list[str]], *flags: str) -> dict[str, Result]:
    """Starts one worker for each list of names, all at once, and returns the results that came in time."""
    environment, end = os.environ | workers.KEEP_FREED_MEMORY, time.monotonic() + args.timeout
    with tempfile.NamedTemporaryFile("r") as out:
        command = [args.pythons[engine], HERE / "worker.py", *flags, *["--gpu"] * args.gpu]
        command += [engine, args.cases, out.name]
        with contextlib.ExitStack() as stack, contextlib.suppress(TimeoutExpired):
            running = [stack.enter_context(workers.started(command + names, env=environment)) for names in shares]
            for process in running:
                process.wait(end - time.monotonic())
        return dict(map(json.loads, out))


def compare(case: Case, got: list[float], want: list[float]) -> Result:
    if len(got) != len(want):
        raise workers.Wrong("its shape is not PyTorch's")
    error = math.dist(got, want) / max(math.hypot(*want), 1e-300)
    if not error <= case.tolerance:
        raise workers.Wrong(f"relative error {error:.1e}, allowed {case.tolerance:.0e}")
    return {"error": error}


def checked_row(group: str, case: Case, found: dict[str, dict[str, Result]]) -> Row:
    lost = {"status": "failed", "note": "the worker died or ran out of time"}
    theirs, ours = (dict(found[engine].get(case.name, lost)) for engine in ("torch", "mscc"))
    want, got = theirs.pop("sample", None), ours.pop("sample", None)
    if want is not None and got is not None:
        ours |= workers.attempt(lambda: compare(case, got, want))
    return Row(case.name, group, results={"torch": theirs, "mscc": ours})


def main() -> int:
    args = parse_args()
    names = [case.name for _, case in args.chosen]
    if jobs := min(args.jobs, len(names)):
        run_engine(args, "mscc", [names[job::jobs] for job in range(jobs)], "--build-only")
    found = {engine: run_engine(args, engine, [names]) for engine in args.pythons}
    rows = [checked_row(group, case, found) for group, case in args.chosen]
    if args.json:
        results.write_json(args.json, rows, workers.cpu_count())
    report.print_table("median time per call", sorted(rows, key=lambda row: -(row.ratio or 0)), ["mscc", "torch"])
    report.print_summary(rows)
    return 0 if results.meets_thresholds(args, rows) else 1


if __name__ == "__main__":
    sys.exit(main())
