"""Scores and prints results. A ratio is the fastest peer's time over mscc's: above 1, mscc wins."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import geometric_mean
from typing import Any

CLASSES = ("program", "fusion", "dense")
Result = dict[str, Any]  # "status" is ok, wrong, failed or timeout


@dataclass
class Row:
    name: str
    kind: str
    flops: float | None
    results: dict[str, Result] = field(default_factory=dict)

    def ok(self, engine: str) -> bool:
        return self.results.get(engine, {}).get("status") == "ok"

    def seconds(self, engine: str) -> float | None:
        return self.results[engine].get("median_s") if self.ok(engine) else None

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


def duration(seconds: float) -> str:
    if seconds < 0.9995e-3:
        return f"{seconds * 1e6:.3g}us"
    return f"{seconds * 1e3:.3g}ms" if seconds < 0.9995 else f"{seconds:.3g}s"


def disturbed(result: Result) -> bool:
    return bool(result.get("others_share", 0) > 0.1)


def cell(result: Result | None) -> str:
    if result is None:
        return "-"
    if result["status"] != "ok":
        return str(result["status"]).upper()
    value = duration(result["median_s"]) if "median_s" in result else f"ok {result['error']:.0e}"
    return f"{value}{'*' * disturbed(result)} ({result['first_s']:.1f}s)"


def times(ratio: float | None) -> str:
    return f"{ratio:.2f}x" if ratio else "-"


def print_table(rows: Sequence[Row], engines: Sequence[str], timed: bool) -> None:
    scored = timed and "mscc" in engines
    lines = [["workload", "class", *engines] + ["fastest peer"] * timed + ["ratio"] * scored]
    for row in rows:
        line = [row.name, row.kind, *(cell(row.results.get(e)) for e in engines)]
        peer = row.fastest_peer or "-"
        if row.flops and (seconds := row.seconds(peer)):
            peer += f" {row.flops / seconds / 1e9:.0f} GFLOP/s"
        lines.append(line + [peer] * timed + [times(row.ratio)] * scored)
    widths = [max(map(len, column)) for column in zip(*lines, strict=False)]
    print("median time per call" if timed else "relative error", "(time to first result)")
    for line in lines:
        print("  ".join(text.ljust(width) for text, width in zip(line, widths, strict=False)).rstrip())
    for row in rows:
        for engine, result in row.results.items():
            if result["status"] != "ok":
                print(f"{row.name}/{engine} {result['status']}: {result['note']}")
    if any(disturbed(result) for row in rows for result in row.results.values()):
        print("* other processes took over 10% of the CPUs: do not trust this time")


def print_summary(rows: Sequence[Row]) -> None:
    def mean(group: Sequence[Row]) -> str:
        return f"{times(geomean(group))} ({sum(bool(r.ratio) for r in group)} of {len(group)})"

    for kind in CLASSES:
        if group := [row for row in rows if row.kind == kind]:
            print(f"{kind} geomean {mean(group)}")
    worst = min(rows, key=lambda row: row.ratio or 0.0)
    ratio = times(worst.ratio) if worst.ratio else "no result"
    print(f"geomean {mean(rows)}, worst {ratio} ({worst.name})")
