#!/usr/bin/env python3
"""Times sparse products, a solver and a graph network against SciPy and torch.sparse. See ../README.md."""

import argparse
import math
import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from harness import report, results, workers
from harness.results import Row

WORKER = Path(__file__).resolve().with_name("worker.py")
# The first peer of each case gives the reference.
PEERS = {
    "cg": ("scipy",),
    "gcn_step": ("torch",),
    "spmv": ("scipy", "torch"),
    "spmv_transposed": ("scipy",),
    "spmm": ("scipy", "torch"),
    "sddmm": ("torch",),
}
TOLERANCE = 1e-4


def checked(got: list[float], want: list[float]) -> results.Result:
    error = math.dist(got, want) / math.hypot(*want)
    if not error <= TOLERANCE:
        raise workers.Wrong(f"relative error {error:.1e}, allowed {TOLERANCE:.0e}")
    return {"error": error}


def measured(name: str, args: argparse.Namespace) -> Row:
    row, want = Row(name, "sparse"), None
    for engine in (*PEERS[name], "mscc"):
        command = [sys.executable if engine == "mscc" else args.peers_python, WORKER, engine, name]
        result = workers.run_worker(command, args.timeout, True, env=os.environ | workers.KEEP_FREED_MEMORY)
        if got := result.pop("sample", None):
            want = want or got
            result |= workers.attempt(lambda got=got, want=want: checked(got, want))
        row.results[engine] = result
    return row


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--peers-python", default=sys.executable, metavar="PATH", help="has scipy and torch")
    add("--only", default="", metavar="TEXTS", help="the cases whose names hold one of these comma-separated texts")
    add("--timeout", type=float, default=300, metavar="S", help="per engine and case")
    results.add_options(parser)
    args = parser.parse_args()

    names = [name for name in PEERS if any(text in name for text in args.only.split(","))]
    if not names:
        parser.error(f"no case matches {args.only!r}")
    rows = [measured(name, args) for name in names]
    if args.json:
        results.write_json(args.json, rows, workers.cpu_count())
    report.print_table("median time per call", rows, ["mscc", "scipy", "torch"])
    report.print_summary(rows)
    return 0 if results.meets_thresholds(args, rows) else 1


if __name__ == "__main__":
    sys.exit(main())
