"""Compares emitted code with the files in `tests/golden/`."""

import difflib
from pathlib import Path

import pytest

GOLDEN = Path(__file__).parents[1] / "golden"


def require_golden(emitted, path):
    golden = path.read_text(encoding="utf-8")
    if changes := "".join(difflib.unified_diff(golden.splitlines(True), emitted.splitlines(True), "golden", "emitted")):
        pytest.fail(f"the emitted code changed; if that is intended, run `make golden`\n{changes}", pytrace=False)
