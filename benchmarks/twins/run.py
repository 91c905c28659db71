#!/usr/bin/env python3
"""Times pairs of programs that should cost about the same on mscc. See ../README.md."""

import argparse
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from time import perf_counter

sys.path.append(str(Path(__file__).resolve().parents[1]))

from harness import results, workers

TURNS, TURN_S = 6, 0.05
NOTABLE_RATIO = 1.5


def least_seconds(pair: Sequence[tuple[Callable[[], object], int]]) -> list[float]:
    """Each program's time for a unit of work. They take turns, so that both see the same machine."""
    best = [math.inf] * len(pair)
    for _ in range(TURNS):
        for position, (run, work) in enumerate(pair):
            run()
            count, start = 0, perf_counter()
            while count == 0 or perf_counter() - start < TURN_S:
                run()
                count += 1
            best[position] = min(best[position], (perf_counter() - start) / count / work)
    return best


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", default="", metavar="TEXTS", help="the pairs whose names hold one of these comma-separated texts")
    add("--json", type=Path, metavar="FILE", help="write the results here")
    add("--max-ratio", type=float, default=math.inf, metavar="X", help="exit 1 if any ratio is above this")
    args = parser.parse_args()

    from pairs import PAIRS  # It loads mscc, which `--help` can do without.

    names = [name for name in PAIRS if any(text in name for text in args.only.split(","))]
    if not names:
        parser.error(f"no pair matches {args.only!r}")
    pairs = {}
    for name in names:
        first, second = least_seconds(PAIRS[name]())
        pairs[name] = {"seconds_per_work": [first, second], "ratio": second / first}
        print(f"{second / first:8.2f}  {name}", flush=True)
    if args.json:
        results.write_document(args.json, {"threads": workers.cpu_count(), "pairs": pairs})
    ratio, name = max((pair["ratio"], name) for name, pair in pairs.items())
    notable = sum(pair["ratio"] > NOTABLE_RATIO for pair in pairs.values())
    print(f"{notable} of {len(pairs)} above {NOTABLE_RATIO}; worst {ratio:.1f} ({name})")
    return int(ratio > args.max_ratio)


if __name__ == "__main__":
    sys.exit(main())
