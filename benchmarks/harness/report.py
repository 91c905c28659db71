"""Prints results on the terminal."""

from collections.abc import Sequence

from harness.results import Result, Row, by_class, geomean, time_of, worst


def duration(seconds: float, units: Sequence[str] = ("us", "ms", "s")) -> str:
    if seconds < 0.9995e-3:
        return f"{seconds * 1e6:.3g}{units[0]}"
    return f"{seconds * 1e3:.3g}{units[1]}" if seconds < 0.9995 else f"{seconds:.3g}{units[2]}"


def disturbed(result: Result) -> bool:
    return bool(result.get("others_share", 0) > 0.1)


def cell(result: Result | None) -> str:
    if result is None:
        return "-"
    if result["status"] != "ok":
        return str(result["status"]).upper()
    value = duration(seconds) if (seconds := time_of(result)) else f"ok {result['error']:.0e}"
    first = f" ({result['first_s']:.1f}s)" if "first_s" in result else ""
    return f"{value}{'*' * disturbed(result)}{first}"


def times(ratio: float | None) -> str:
    return f"{ratio:.2f}x" if ratio else "-"


def print_table(title: str, rows: Sequence[Row], engines: Sequence[str], timed: bool = True) -> None:
    scored = timed and "mscc" in engines
    lines = [["workload", "class", *engines] + ["fastest peer"] * timed + ["ratio"] * scored]
    for row in rows:
        line = [row.name, row.kind, *(cell(row.results.get(e)) for e in engines)]
        peer = row.fastest_peer or "-"
        if row.flops and (seconds := row.seconds(peer)):
            peer += f" {row.flops / seconds / 1e9:.0f} GFLOP/s"
        lines.append(line + [peer] * timed + [times(row.ratio)] * scored)
    widths = [max(map(len, column)) for column in zip(*lines, strict=False)]
    print(title)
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

    if len(classes := by_class(rows)) > 1:
        for kind, group in classes.items():
            print(f"{kind} geomean {mean(group)}")
    last = worst(rows)
    print(f"geomean {mean(rows)}, worst {times(last.ratio) if last.ratio else 'no result'} ({last.name})")
