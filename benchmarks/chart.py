"""Turns the JSON of a yardstick run into the table and the chart of docs/performance.md.

python benchmarks/chart.py build/bench.json docs/speed.svg
"""

import json
import math
import sys
from pathlib import Path

from yardstick.report import CLASSES, duration

PEERS = {
    "jax": "JAX",
    "torch": "PyTorch",
    "inductor": "torch.compile",
    "ort": "ONNX Runtime",
    "numba": "Numba",
    "mindspore": "MindSpore",
}
COLOURS = dict(zip(CLASSES, ("#2a6fb0", "#2e8b6b", "#b0702a"), strict=True))
ROW, TOP, PARITY, DOUBLING = 22, 46, 270, 110


def table(run, rows):
    yield "| Workload | mscc | Fastest peer | Ratio | First result |\n|---|---|---|---|---|"
    for kind in CLASSES:
        for name, row in (each for each in rows if each[1]["class"] == kind):
            own, peer = row["engines"]["mscc"], row["fastest_peer"]
            ours, theirs = (duration(each["median_s"]) for each in (own, row["engines"][peer]))
            ours, theirs = (text.replace("us", " µs").replace("ms", " ms") for text in (ours, theirs))
            yield f"| `{name}` | {ours} | {PEERS[peer]}, {theirs} | {row['ratio']:.2f} | {own['first_s']:.1f} s |"
        yield f"| **Class `{kind}`** | | | **{run['class_geomeans'][kind]:.2f}** | |"
    yield f"| **All** | | | **{run['geomean']:.2f}** | |"


def chart(run, rows):
    bottom = TOP + ROW * len(rows)
    yield f'<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{bottom + 28}" style="font: 13px sans-serif">'
    yield '<rect width="100%" height="100%" fill="white"/>'
    title = f"The fastest peer's time over mscc's; geometric mean {run['geomean']:.2f}"
    yield f'<text x="12" y="24" font-weight="bold">{title}</text>'
    for column, (kind, colour) in enumerate(COLOURS.items()):
        yield f'<text x="{490 + 90 * column}" y="24" fill="{colour}">■ {kind}</text>'
    for power in range(-1, 4):
        x = PARITY + DOUBLING * power
        yield f'<path d="M{x} {TOP - 4}V{bottom}" stroke="{"#ddd" if power else "#333"}"/>'
        yield f'<text x="{x}" y="{bottom + 16}" text-anchor="middle">{2.0**power:g}</text>'
    for position, (name, row) in enumerate(rows):
        y, length = TOP + ROW * position, DOUBLING * math.log2(row["ratio"])
        yield f'<text x="12" y="{y + 13}">{name}</text>'
        yield f'<path d="M{PARITY} {y + 9}h{length:.0f}" stroke="{COLOURS[row["class"]]}" stroke-width="16"/>'
        label = f"{row['ratio']:.2f} ({PEERS[row['fastest_peer']]})"
        yield f'<text x="{PARITY + max(length, 0) + 6:.0f}" y="{y + 13}">{label}</text>'
    yield "</svg>\n"


run = json.loads(Path(sys.argv[1]).read_text())
rows = sorted(run["workloads"].items(), key=lambda item: (CLASSES.index(item[1]["class"]), -item[1]["ratio"]))
print(*table(run, rows), sep="\n")
Path(sys.argv[2]).write_text("\n".join(chart(run, rows)), encoding="utf-8")
