"""Draws the chart of docs/performance.md from the JSON of a yardstick run.

python benchmarks/chart.py build/bench.json docs/speed.svg
"""

import math
import sys
from pathlib import Path

from harness.results import CLASSES, geomean, read_json
from tables import ENGINES, ranked

COLOURS = dict(zip(CLASSES, ("#2a6fb0", "#2e8b6b", "#b0702a"), strict=True))
ROW, TOP, PARITY, DOUBLING = 22, 46, 270, 110


def chart(rows):
    bottom = TOP + ROW * len(rows)
    yield f'<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{bottom + 28}" style="font: 13px sans-serif">'
    yield '<rect width="100%" height="100%" fill="white"/>'
    title = f"The fastest peer's time over mscc's; geometric mean {geomean(rows):.2f}"
    yield f'<text x="12" y="24" font-weight="bold">{title}</text>'
    for column, (kind, colour) in enumerate(COLOURS.items()):
        yield f'<text x="{490 + 90 * column}" y="24" fill="{colour}">■ {kind}</text>'
    for power in range(-1, 4):
        x = PARITY + DOUBLING * power
        yield f'<path d="M{x} {TOP - 4}V{bottom}" stroke="{"#ddd" if power else "#333"}"/>'
        yield f'<text x="{x}" y="{bottom + 16}" text-anchor="middle">{2.0**power:g}</text>'
    for position, row in enumerate(rows):
        y, length = TOP + ROW * position, DOUBLING * math.log2(row.ratio)
        yield f'<text x="12" y="{y + 13}">{row.name}</text>'
        yield f'<path d="M{PARITY} {y + 9}h{length:.0f}" stroke="{COLOURS[row.kind]}" stroke-width="16"/>'
        label = f"{row.ratio:.2f} ({ENGINES[row.fastest_peer]})"
        yield f'<text x="{PARITY + max(length, 0) + 6:.0f}" y="{y + 13}">{label}</text>'
    yield "</svg>\n"


scored = [row for row in ranked(read_json(Path(sys.argv[1]))) if row.ratio]
Path(sys.argv[2]).write_text("\n".join(chart(scored)), encoding="utf-8")
