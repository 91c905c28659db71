"""Finds the templates and the runtime's C++."""

from __future__ import annotations

from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).resolve().parent


def data_directory(name: str) -> Path:
    """Find `templates` or `runtime_cpp`: inside the package when it is installed, and beside it in a checkout."""
    installed = PACKAGE_DIRECTORY / "_data" / name
    return installed if installed.is_dir() else PACKAGE_DIRECTORY.parent / name


def runtime_source(name: str) -> dict[str, str]:
    """Return one of the sources in `runtime_cpp`, under its name, as the cache takes it."""
    return {name: (data_directory("runtime_cpp") / name).read_text(encoding="utf-8")}
