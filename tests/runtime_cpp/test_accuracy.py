"""The float32 functions stay within the bounds that docs/numerics.md states, on a sample of `make accuracy`."""

import re
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).with_name("accuracy.cpp")
PAGE = SOURCE.parents[2] / "docs" / "numerics.md"
ULP_LIMIT = 4


def stated_bounds(row):
    """Those of mscc's own functions. The others are libm's, and differ among systems."""
    lines = PAGE.read_text(encoding="utf-8").splitlines()
    names = re.findall(r"`(\w+)`", next(line for line in lines if line.startswith("| | `exp`")))
    cells = next(line for line in lines if line.startswith(f"| {row}")).split("|")[2:-1]
    return dict(zip(names, map(float, cells), strict=True))


@pytest.mark.parametrize(("level", "row"), [("avx2", "with FMA"), ("baseline", "without")], indirect=["level"])
def test_a_sweep_of_float32_keeps_the_stated_bounds(build_native, level, row):
    done = subprocess.run([build_native(SOURCE, level, shared=False), "2039"], capture_output=True, text=True)
    errors = {name: float(error) for name, error, *_ in map(str.split, done.stdout.splitlines())}
    assert len(errors) == 16 and max(errors.values()) <= ULP_LIMIT, done.stdout
    for name, bound in stated_bounds(row).items():
        # A baseline may have FMA, as AArch64's does.
        assert 0.5 < errors[name] <= max(bound, stated_bounds("with FMA")[name]), done.stdout
