"""`mscc cache`: shows and clears the built libraries."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from mscc.cli.units import counted, format_bytes
from mscc.toolchain import cache_folder


def _amount(stored: Sequence[cache_folder.Stored]) -> str:
    libraries = sum(not each.is_memo for each in stored)
    return f"{counted(libraries, 'library', 'libraries')}, {format_bytes(sum(each.size for each in stored))}"


def describe_folder(folder: Path) -> str:
    finished = [stored for stored in cache_folder.contents(folder) if stored.used is not None]
    return f"{folder}: {_amount(finished)} of at most {format_bytes(cache_folder.size_limit())}"


def _folders() -> tuple[list[Path], list[str]]:
    """Returns this user's folders that are in use, or have been, and what is wrong with the others."""
    current, problems = cache_folder.writable_folder()
    folders = []
    for folder in filter(Path.is_dir, cache_folder.candidate_folders()):
        try:
            cache_folder.make_private(folder)
        except OSError:
            continue
        if folder == current or cache_folder.contents(folder):
            folders.append(folder)
    return folders, [f"Cannot be used: {problem}" for problem in problems]


def show_cache() -> str:
    folders, problems = _folders()
    return "\n".join([*map(describe_folder, folders), *problems])


def clear_cache() -> str:
    lines = [f"{folder}: removed {_amount(cache_folder.clear(folder))}" for folder in _folders()[0]]
    return "\n".join(lines) or "There is no cache."
