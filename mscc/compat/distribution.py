"""The alias as `importlib.metadata` sees it. That is slow to import, so this is loaded only when it asks."""

from __future__ import annotations

import importlib.metadata
from pathlib import Path
from typing import Any

from mscc.version import API_VERSION


class Distribution(importlib.metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        return f"Metadata-Version: 2.1\nName: mindspore\nVersion: {API_VERSION}\n" if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Path:
        return Path(__file__).parents[2] / str(path)
