"""The math functions stay within the bounds that docs/numerics.md states, on a part of the arguments measured there."""

import re
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).with_name("accuracy.cpp")
PAGE = SOURCE.parents[2] / "docs" / "numerics.md"
# This is a multiple of the page's stride, and the page's samples begin with these.
STRIDE, SAMPLES = 251 * 67, 10_000


def stated_bounds():
    """Returns the bounds with and without FMA, for each function and dtype."""
    rows = re.findall(r"^\| `(\S+)` ((?:\| [\d.]+ ){4})\|$", PAGE.read_text(encoding="utf-8"), re.MULTILINE)
    cells = {name: [float(cell) for cell in text.split("|")[1:]] for name, text in rows}
    return {(name, f"float{bits}"): row[at : at + 2] for name, row in cells.items() for bits, at in ((32, 0), (64, 2))}


@pytest.mark.parametrize("level", ["baseline", "avx2"], indirect=True)
def test_errors_keep_the_stated_bounds(build_native, level):
    program = build_native(SOURCE, level, shared=False)
    done = subprocess.run([program, str(STRIDE), str(SAMPLES)], capture_output=True, text=True)
    errors = {(name, dtype): float(error) for name, dtype, error, *_ in map(str.split, done.stdout.splitlines())}
    bounds = stated_bounds()
    assert done.returncode == 0 and {name for name, _ in errors} == {name for name, _ in bounds}, done.stdout
    for (name, dtype), error in errors.items():
        # A baseline may have FMA, as AArch64's does.
        bound = max(bounds[name, dtype]) if level.name == "baseline" else bounds[name, dtype][0]
        assert (0 if name == "fmod" else 0.45) <= error <= bound, f"{name} in {dtype}"
