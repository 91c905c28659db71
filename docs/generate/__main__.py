"""Writes the API reference and the stubs. With `--check` it only lists those that are out of date."""

import sys
from pathlib import Path

from pages import pages
from stubs import stubs

ROOT = Path(__file__).parent.parent.parent

files = {ROOT / name: text for name, text in {**pages(), **stubs()}.items()}
left_over = [path for path in (*ROOT.glob("docs/reference/*"), *ROOT.glob("mscc/**/*.pyi")) if path not in files]
changed = [path for path, text in files.items() if not path.exists() or path.read_text("utf-8") != text]
if sys.argv[1:] == ["--check"]:
    stale = ", ".join(str(path.relative_to(ROOT)) for path in changed + left_over)
    sys.exit(f"run `make reference` or `python docs/generate` to update: {stale}" if stale else 0)
for path in changed:
    path.parent.mkdir(exist_ok=True)
    path.write_text(files[path], "utf-8")
for path in left_over:
    path.unlink()
