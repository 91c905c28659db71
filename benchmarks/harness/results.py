"""Scores and stores results. A ratio is the fastest peer's time over mscc's: above 1, mscc wins."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean
from typing import Any

CLASSES = ("program", "fusion", "dense")  # Those of the yardstick, in the order that they are shown.
Result = dict[str, Any]  # "status" is ok, wrong, failed or timeout; all but ok come with a "note"


def time_of(result: Result) -> float | None:
    """Seconds per call: a runner keeps either the median or the best of its runs."""
    return result.get("median_s", result.get("best_s"))


@dataclass
class Row:
    """One workload, and each engine's result on it."""

    name: str
    kind: str
    flops: float | None = None
    results: dict[str, Result] = field(default_factory=dict)

    def ok(self, engine: str) -> bool:
        return self.results.get(engine, {}).get("status") == "ok"

    def seconds(self, engine: str) -> float | None:
        return time_of(self.results[engine]) if self.ok(engine) else None

    @property
    def fastest_peer(self) -> str | None:
        times = {e: t for e in self.results if e != "mscc" and (t := self.seconds(e))}
        return min(times, key=times.__getitem__, default=None)

    @property
    def ratio(self) -> float | None:
        ours, theirs = self.seconds("mscc"), self.seconds(self.fastest_peer or "")
        return theirs / ours if ours and theirs else None


def geomean(rows: Sequence[Row]) -> float | None:
    ratios = [row.ratio for row in rows if row.ratio]
    return geometric_mean(ratios) if ratios else None


def worst(rows: Sequence[Row]) -> Row:
    """A row without a ratio is worse than any that has one."""
    return min(rows, key=lambda row: row.ratio or 0.0)


def by_class(rows: Sequence[Row]) -> dict[str, list[Row]]:
    return {kind: [row for row in rows if row.kind == kind] for kind in dict.fromkeys(row.kind for row in rows)}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the results here")
    parser.add_argument("--min-geomean", type=float, metavar="X", help="exit 1 below this geometric mean")
    parser.add_argument("--min-each", type=float, metavar="X", help="exit 1 if any ratio is below this")


def has_thresholds(args: argparse.Namespace) -> bool:
    return args.min_geomean is not None or args.min_each is not None


def meets_thresholds(args: argparse.Namespace, rows: Sequence[Row]) -> bool:
    if not has_thresholds(args):
        return True
    each = all(row.ratio and row.ratio >= (args.min_each or 0) for row in rows)
    return each and (geomean(rows) or 0) >= (args.min_geomean or 0)


def write_document(path: Path, document: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, indent=1) + "\n")


def write_json(path: Path, rows: Sequence[Row], threads: int) -> None:
    workloads = {
        r.name: {"class": r.kind, "flops": r.flops, "engines": r.results}
        | {"fastest_peer": r.fastest_peer, "ratio": r.ratio}
        for r in rows
    }
    document = {
        "threads": threads,
        "geomean": geomean(rows),
        "class_geomeans": {kind: geomean(group) for kind, group in by_class(rows).items()},
        "unscored": [r.name for r in rows if not r.ratio],
        "workloads": workloads,
    }
    write_document(path, document)


def read_json(path: Path) -> list[Row]:
    workloads = json.loads(path.read_text())["workloads"]
    return [Row(name, entry["class"], entry["flops"], entry["engines"]) for name, entry in workloads.items()]
