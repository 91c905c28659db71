"""Finds and runs the templates."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import jinja2


def data_directory(name: str) -> Path:
    """Find `templates` or `runtime_cpp`: inside the package when it is installed, and beside it in a checkout."""
    package = Path(__file__).resolve().parent.parent
    installed = package / "_data" / name
    return installed if installed.is_dir() else package.parent / name


def runtime_source(name: str) -> dict[str, str]:
    """Return one of the sources in `runtime_cpp`, under its name, as the cache takes it."""
    return {name: (data_directory("runtime_cpp") / name).read_text(encoding="utf-8")}


@functools.cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(data_directory("templates")),
        autoescape=jinja2.select_autoescape(["html.j2"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)
