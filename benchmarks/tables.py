"""Prints the Markdown tables of docs/performance.md, from the JSON files that `make bench` leaves in a folder."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.report import duration
from harness.results import CLASSES, Row, by_class, geomean, read_json, worst

ENGINES = {
    "mscc": "mscc",
    "jax": "JAX",
    "torch": "PyTorch",
    "inductor": "torch.compile",
    "ort": "ONNX Runtime",
    "openvino": "OpenVINO",
    "numba": "Numba",
    "mindspore": "MindSpore",
    "casadi": "CasADi",
}
Table = Iterator[Sequence[str]]  # The first line is the heading.


def time_cell(row: Row, engine: str) -> str:
    if seconds := row.seconds(engine):
        return duration(seconds, (" µs", " ms", " s"))
    return "-" if row.ok(engine) else row.results.get(engine, {}).get("status", "-")


def wait_cell(row: Row, engine: str, key: str) -> str:
    return f"{row.results[engine][key]:.1f} s" if row.ok(engine) else "-"


def ratio_cell(ratio: float | None) -> str:
    return f"{ratio:.2f}" if ratio else "-"


def mean_cell(rows: Sequence[Row]) -> str:
    """It says so where the mean leaves rows out."""
    scored = sum(bool(row.ratio) for row in rows)
    return ratio_cell(geomean(rows)) + (f" ({scored} of {len(rows)})" if scored < len(rows) else "")


def ranked(rows: Sequence[Row]) -> list[Row]:
    """The yardstick's workloads by class, and the best of each class first."""
    return sorted(rows, key=lambda row: (CLASSES.index(row.kind), -(row.ratio or 0)))


def yardstick(rows: Sequence[Row]) -> Table:
    yield "Workload", "mscc", "Fastest peer", "Ratio", "First result"
    for kind, group in by_class(ranked(rows)).items():
        for row in group:
            peer = f"{ENGINES[row.fastest_peer]}, {time_cell(row, row.fastest_peer)}" if row.fastest_peer else "-"
            first = wait_cell(row, "mscc", "first_s")
            yield f"`{row.name}`", time_cell(row, "mscc"), peer, ratio_cell(row.ratio), first
        yield f"**Class `{kind}`**", "", "", f"**{mean_cell(group)}**", ""
    yield "**All**", "", "", f"**{mean_cell(rows)}**", ""


def operations(rows: Sequence[Row]) -> Table:
    def worst_cell(group: Sequence[Row]) -> str:
        row = worst(group)
        return f"{ratio_cell(row.ratio) if row.ratio else 'no result'} ({row.name})"

    yield "Operations", "Count", "Geometric mean", "Worst"
    for kind, group in by_class(rows).items():
        yield kind, str(len(group)), mean_cell(group), worst_cell(group)
    yield "**All**", str(len(rows)), f"**{mean_cell(rows)}**", worst_cell(rows)


def models(rows: Sequence[Row]) -> Table:
    engines = ("mscc", "ort", "openvino")
    yield "Model", *(ENGINES[engine] for engine in engines), "Ratio", "mscc's build"
    for row in rows:
        times = (time_cell(row, engine) for engine in engines)
        yield f"`{row.name}`", *times, ratio_cell(row.ratio), wait_cell(row, "mscc", "first_s")
    yield "**All**", "", "", "", f"**{mean_cell(rows)}**", ""


def control(rows: Sequence[Row]) -> Table:
    engines = ("mscc", "casadi")
    yield "Entry", *(ENGINES[engine] for engine in engines), "Ratio"
    for row in rows:
        yield f"`{row.name}`", *(time_cell(row, engine) for engine in engines), ratio_cell(row.ratio)
    yield "Building all three", *(wait_cell(rows[0], engine, "build_s") for engine in engines), ""


TABLES = {
    "bench.json": yardstick,
    "bench-operations.json": operations,
    "bench-models.json": models,
    "bench-control.json": control,
}


def markdown(table: Table) -> str:
    def line(cells: Sequence[str]) -> str:
        return "|" + "".join(f" {cell} |" if cell else " |" for cell in cells)

    heading, *body = table
    return "\n".join([line(heading), "|" + "---|" * len(heading), *map(line, body)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path("build"), help="default: %(default)s")
    folder = parser.parse_args().folder
    found = [name for name in TABLES if (folder / name).exists()]
    if not found:
        parser.error(f"{folder} has none of {', '.join(TABLES)}; `make bench` writes them")
    print(*(markdown(TABLES[name](read_json(folder / name))) for name in found), sep="\n\n")


if __name__ == "__main__":
    main()
